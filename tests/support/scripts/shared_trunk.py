"""An actor and a critic with a shared trunk, and an entropy bonus."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.actor, self.critic = nn.Linear(4, 32), nn.Linear(32, 2), nn.Linear(32, 1)

    def act(self, state):
        hidden = self.trunk(torch.FloatTensor(state)).relu()
        return Categorical(logits=self.actor(hidden)), self.critic(hidden)


seed, updates = map(int, sys.argv[1:])
torch.manual_seed(seed)
env = gym.make("CartPole-v1")
env.reset(seed=seed)
policy = ActorCritic()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.02)
running_sum = 0.0

for _ in range(updates):
    state, _ = env.reset()
    log_probs, entropies, values, rewards, done = [], [], [], [], False
    while not done:
        distribution, value = policy.act(state)
        action = distribution.sample()
        log_probs.append(distribution.log_prob(action))
        entropies.append(distribution.entropy())
        values.append(value)
        state, reward, terminated, truncated, _ = env.step(action.item())
        rewards.append(reward)
        done = terminated or truncated

    returns, running_sum = [], 0.0
    for reward in reversed(rewards):
        running_sum = reward + 0.95 * running_sum
        returns.append(running_sum)
    advantages = torch.tensor(returns[::-1]) - torch.cat(values)
    actor_loss = -(torch.stack(log_probs) * advantages.detach()).mean()
    loss = actor_loss + advantages.square().mean() - 0.05 * torch.stack(entropies).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
