"""PPO in a vector environment, with shuffled minibatches and argparse."""

import argparse

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

parser = argparse.ArgumentParser()
parser.add_argument("seed", type=int)
parser.add_argument("updates", type=int)
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--mode", default="sync")
parser.add_argument("--clip", type=float, default=0.1)
args = parser.parse_args()

STEP_COUNT, ENV_COUNT = 24, 4
torch.manual_seed(args.seed)
envs = gym.make_vec(args.env, ENV_COUNT, vectorization_mode=args.mode)
if isinstance(envs.single_observation_space, gym.spaces.Discrete):
    envs = gym.wrappers.vector.FlattenObservation(envs)
observation_size, action_count = envs.single_observation_space.shape[0], envs.single_action_space.n
policy = nn.Sequential(nn.Linear(observation_size, 16), nn.Tanh(), nn.Linear(16, action_count))
critic = nn.Sequential(nn.Linear(observation_size, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.Adam([*policy.parameters(), *critic.parameters()], lr=0.01)
state = torch.tensor(envs.reset(seed=args.seed)[0]).float()

for _ in range(args.updates):
    states = torch.zeros(STEP_COUNT + 1, ENV_COUNT, observation_size)
    actions, old_log_probs, rewards, ends = torch.zeros(4, STEP_COUNT, ENV_COUNT)
    with torch.no_grad():
        for t in range(STEP_COUNT):
            distribution = Categorical(logits=policy(state))
            action = distribution.sample()
            states[t], actions[t], old_log_probs[t] = state, action, distribution.log_prob(action)
            observations, reward, terminated, truncated, _ = envs.step(action.numpy())
            state = torch.tensor(observations).float()
            rewards[t], ends[t] = torch.tensor(reward), torch.tensor(terminated | truncated)
        states[STEP_COUNT] = state
        values = critic(states).squeeze(-1)
        advantages, running_sum = torch.zeros(STEP_COUNT, ENV_COUNT), 0.0
        for t in reversed(range(STEP_COUNT)):
            not_done = 1 - ends[t]
            error = rewards[t] + 0.99 * values[t + 1] * not_done - values[t]
            advantages[t] = running_sum = error + 0.99 * 0.9 * not_done * running_sum
        targets = (advantages + values[:-1]).flatten()

    flat = states[:-1].flatten(0, 1)
    for _ in range(3):
        for rows in torch.randperm(STEP_COUNT * ENV_COUNT).chunk(2):
            distribution = Categorical(logits=policy(flat[rows]))
            log_probs = distribution.log_prob(actions.flatten()[rows])
            ratios = (log_probs - old_log_probs.flatten()[rows]).exp()
            weights = advantages.flatten()[rows]
            weights = (weights - weights.mean()) / (weights.std() + 1e-8)
            clipped = ratios.clamp(1 - args.clip, 1 + args.clip)
            loss = -torch.min(ratios * weights, clipped * weights).mean()
            loss += (critic(flat[rows]).squeeze(1) - targets[rows]).square().mean()
            optimizer.zero_grad()
            (loss - 0.01 * distribution.entropy().mean()).backward()
            optimizer.step()
