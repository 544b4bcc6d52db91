"""No module or optimizer: softmax, logarithm and update are explicit, and NumPy samples the action."""

import sys

import gymnasium as gym
import numpy as np
import torch

seed, updates = map(int, sys.argv[1:])
np.random.seed(seed)  # noqa: NPY002
env = gym.make("CartPole-v1")
env.reset(seed=seed)
theta = torch.tensor(np.random.randn(4, 2), dtype=torch.float32, requires_grad=True)  # noqa: NPY002


def policy(state):
    preferences = torch.exp(torch.tensor(state) @ theta)
    return preferences / preferences.sum()


for _ in range(updates):
    state, _ = env.reset()
    action_probs, rewards, done = [], [], False
    while not done:
        probs = policy(state)
        p = probs.detach().numpy().astype(float)
        action = np.random.choice(2, p=p / p.sum())  # noqa: NPY002
        action_probs.append(probs[action])
        state, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
        done = terminated or truncated

    running_sum = 0.0
    for t in reversed(range(len(rewards))):
        running_sum = rewards[t] + 0.98 * running_sum
        objective = 0.98**t * running_sum * torch.log(action_probs[t])
        objective.backward()
    with torch.no_grad():
        theta += 0.001 * theta.grad
    theta.grad = None
