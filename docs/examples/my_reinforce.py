"""A typical first REINFORCE script, with one silent bug. Run `pgviz audit` on it to find the bug."""

import gymnasium as gym
import torch
from torch import nn

torch.manual_seed(0)
env = gym.make("CartPole-v1")
env.reset(seed=0)
policy = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.003)
baseline = 0.0

for episode in range(1, 601):
    state, _ = env.reset()
    log_probs, rewards, done = [], [], False
    while not done:
        distribution = torch.distributions.Categorical(logits=policy(torch.tensor(state)))
        action = distribution.sample()
        log_probs.append(distribution.log_prob(action))
        state, reward, terminated, truncated, _ = env.step(action.item())
        rewards.append(reward)
        done = terminated or truncated

    returns, return_to_go = [], 0.0
    for reward in reversed(rewards):
        return_to_go = reward + 0.99 * return_to_go
        returns.insert(0, return_to_go)

    loss = (torch.stack(log_probs) * (torch.tensor(returns) - baseline)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    baseline += 0.05 * (sum(returns) / len(returns) - baseline)
    if episode % 50 == 0:
        print(f"episode {episode}: score {sum(rewards):.0f}")
