"""Reach a target on a line. Run from this directory: `pgviz --env my_world:Target-v0`."""

import gymnasium as gym
import numpy as np


class Target(gym.Env):
    def __init__(self, stride=0.1):
        self.stride = stride
        self.observation_space = gym.spaces.Box(-3, 3, (1,))  # the signed distance to the target
        self.action_space = gym.spaces.Discrete(3, start=-1)  # back, stay, forward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # use only self.np_random, so that runs are reproducible
        self.distance = self.np_random.uniform(-1, 1)
        return np.array([self.distance], np.float32), {}

    def step(self, action):
        self.distance = np.clip(self.distance - action * self.stride, -3, 3)
        terminated = bool(abs(self.distance) < self.stride)
        return np.array([self.distance], np.float32), -1.0, terminated, False, {}


gym.register("Target-v0", Target, max_episode_steps=50, reward_threshold=-6)
