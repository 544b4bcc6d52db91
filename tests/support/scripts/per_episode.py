"""One episode per update, with log-probabilities from the rollout and a softmax in the network."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

seed, updates = map(int, sys.argv[1:])
torch.manual_seed(seed)
env = gym.make("CartPole-v1")
env.reset(seed=seed)
policy = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2), nn.Softmax(dim=-1))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)
rewards = []

for _ in range(updates):
    state, _ = env.reset()
    log_probs, done = [], False
    rewards.clear()
    while not done:
        distribution = Categorical(policy(torch.from_numpy(state)[None]))
        action = distribution.sample()
        log_probs.append(distribution.log_prob(action))
        state, reward, terminated, truncated, _ = env.step(action.item())
        rewards.append(reward)
        done = terminated or truncated

    returns, running_sum = [], 0.0
    for reward in reversed(rewards):
        running_sum = reward + 0.99 * running_sum
        returns.insert(0, running_sum)
    returns = torch.tensor(returns)
    returns = (returns - returns.mean()) / (returns.std() + 1e-8)
    loss = -(torch.cat(log_probs) * returns[: len(log_probs)]).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
