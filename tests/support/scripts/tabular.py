"""A table of logits in a custom environment whose few states repeat often."""

import sys

import gymnasium as gym
import torch


class ChainEnv(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.steps = 0
        return 0, {}

    def step(self, action):
        self.position, self.steps = max(self.position + action - 1, 0), self.steps + 1
        return self.position, self.position / 4 - 1, self.position == 4, self.steps == 40, {}


seed, updates = map(int, sys.argv[1:])
torch.manual_seed(seed)
env = ChainEnv()
policy = torch.randn(5, 3).mul(0.5).requires_grad_()
optimizer = torch.optim.SGD([policy], lr=0.003)

for _ in range(updates):
    states, actions, returns = [], [], []
    for _ in range(4):
        state, _ = env.reset()
        rewards, done = [], False
        while not done:
            action = torch.multinomial(policy[state].softmax(0), 1).item()
            states.append(state)
            actions.append(action)
            state, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
            done = terminated or truncated
        returns += [sum(rewards[t:]) for t in range(len(rewards))]

    log_probs = torch.log_softmax(policy, dim=1)[states, actions]
    loss = -(log_probs * torch.tensor(returns)).sum() / 4
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
