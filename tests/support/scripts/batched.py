"""Batched episodes with log-probabilities recomputed by log_softmax and gather, and a running baseline."""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

seed, updates = map(int, sys.argv[1:])
torch.manual_seed(seed)
env = gym.make("Acrobot-v1", max_episode_steps=25)
env = gym.wrappers.TransformReward(env, lambda reward: reward + env.unwrapped.state[3] ** 2)
env.reset(seed=seed)
policy = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.RMSprop(policy.parameters(), lr=0.003)
baseline = 0.0

for _ in range(updates):
    states, actions, rewards, ends = [], [], [], []
    for _ in range(3):
        state, _ = env.reset()
        done = False
        while not done:
            states.append(state / 2)
            with torch.no_grad():
                probs = F.softmax(policy(torch.tensor(states[-1])), dim=-1)
            actions.append(torch.multinomial(probs, 1).item())
            state, reward, terminated, truncated, _ = env.step(actions[-1])
            done = terminated or truncated
            rewards.append(reward)
            ends.append(done)

    returns, running_sum = np.zeros(len(rewards), np.float32), 0.0
    for t in reversed(range(len(rewards))):
        running_sum = rewards[t] + 0.937 * running_sum * (not ends[t])
        returns[t] = running_sum
    weights = torch.tensor(returns) - baseline
    baseline += 0.3 * (returns.mean() - baseline)

    logits = policy(torch.tensor(np.array(states)))
    log_probs = F.log_softmax(logits, dim=1).gather(1, torch.tensor(actions)[:, None]).squeeze(1)
    loss = -(log_probs * weights).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
