"""Small learnable tasks with known optimal scores."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete


class Walk(gym.Env):
    """A walk to cell 0 from up to 8 cells away. The optimal mean score is −4.5."""

    def __init__(self, scale=1.0, offset=0.0, bound=np.inf):
        self.scale, self.offset = scale, offset
        self.observation_space = Box(-bound, bound, (1,))
        self.action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = int(self.np_random.choice([*range(-8, 0), *range(1, 9)]))
        self.step_count = 0
        return self.get_observation(), {}

    def step(self, action):
        self.position = min(max(self.position + 2 * int(self.get_move(action)) - 1, -20), 20)
        self.step_count += 1
        return self.get_observation(), -1.0, self.position == 0, self.step_count == 40, {}

    def get_move(self, action):
        return action

    def get_observation(self):
        return np.float32([self.position * self.scale + self.offset])


class Levers(Walk):
    """A `Walk` with two action components, of which only the second has an effect."""

    def __init__(self, is_binary=False):
        super().__init__()
        self.action_space = MultiBinary(2) if is_binary else MultiDiscrete([3, 2], start=[4, 0])

    def get_move(self, action):
        assert self.action_space.contains(action)
        return int(action[1])


class Queue(gym.Env):
    """Four customers, each to be served once. Waiting customer i costs i per step, so the optimum is −4."""

    def __init__(self, mask_source="info", is_discrete=False):
        self.mask_source, self.is_discrete = mask_source, is_discrete
        self.observation_space = Discrete(16) if is_discrete else MultiBinary(4)
        self.action_space = Discrete(4)
        if mask_source == "method":
            self.action_masks = lambda: self.waiting.astype(bool).tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waiting = np.ones(4, np.int8)
        return self.get_observation()

    def step(self, action):
        if not self.waiting[action]:
            raise ValueError("served twice")
        self.waiting[action] = 0
        observation, info = self.get_observation()
        return observation, -float(self.waiting @ np.arange(4)), not self.waiting.any(), False, info

    def get_observation(self):
        observation = (
            int(self.waiting @ 2 ** np.arange(4)) if self.is_discrete else self.waiting.copy()
        )
        return observation, {
            "action_mask": self.waiting.copy()
        } if self.mask_source == "info" else {}


class Shift(gym.Env):
    """An episode whose only reward is `final_reward`, after `length` steps. It is endless if
    `length` is 0.
    """

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, length=1200, final_reward=1):
        self.length, self.final_reward = length, final_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        terminated = self.step_count == self.length
        return (
            np.float32([self.step_count / (self.length or np.inf)]),
            self.final_reward * terminated,
            terminated,
            False,
            {},
        )
