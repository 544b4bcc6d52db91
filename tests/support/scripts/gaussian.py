"""Clamped continuous actions with a state-independent σ, and GAE from a separate critic."""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Normal

seed, updates = map(int, sys.argv[1:])
torch.manual_seed(seed)
env = gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1", max_episode_steps=30))
env.reset(seed=seed)
policy = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
critic = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
log_std = nn.Parameter(torch.zeros(1))
optimizer = torch.optim.Adam([*policy.parameters(), log_std], lr=0.003)
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=0.01)

for _ in range(updates):
    states, next_states, log_probs, rewards, ends = [], [], [], [], []
    for _ in range(2):
        state, _ = env.reset()
        done = False
        while not done:
            distribution = Normal(2 * policy(torch.tensor(state)).tanh(), log_std.exp())
            action = distribution.sample()
            log_probs.append(distribution.log_prob(action).sum())
            states.append(state)
            state, reward, _, done, _ = env.step(action.detach().clamp(-2, 2).numpy())
            next_states.append(state)
            rewards.append(float(reward))
            ends.append(done)

    values = critic(torch.tensor(np.array(states))).squeeze(1)
    next_values = critic(torch.tensor(np.array(next_states))).squeeze(1).detach()
    errors = torch.tensor(rewards) + 0.97 * next_values - values
    advantages, running_sum = [], 0.0
    for t in reversed(range(len(rewards))):
        running_sum = errors[t] + 0.97 * 0.85 * running_sum * (not ends[t])
        advantages.insert(0, running_sum)
    advantages = torch.stack(advantages)

    loss = -(torch.stack(log_probs) * advantages.detach()).sum() / 2
    optimizer.zero_grad()
    critic_optimizer.zero_grad()
    (loss + errors.square().mean()).backward()
    optimizer.step()
    critic_optimizer.step()
