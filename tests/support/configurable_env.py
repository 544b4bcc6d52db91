"""An environment with selectable observation and action spaces, and an optional fault."""

import secrets
import sys
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

OBSERVATION_SPACES = {
    "shifted": spaces.Discrete(4, start=-2),
    "image": spaces.Box(0, 255, (4, 4, 3), np.uint8),
    "large_image": spaces.Box(0, 255, (1000, 1000), np.uint8),
    "scalar": spaces.Box(-np.inf, np.inf, (), np.float64),
    "nested": spaces.Dict(
        a=spaces.MultiDiscrete([2, 3]), b=spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(2)])
    ),
    "text": spaces.Text(3),
    "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
    "sequence": spaces.Sequence(spaces.Discrete(2)),
}
ACTION_SPACES = {
    "shifted": spaces.Discrete(3, start=10),
    "single": spaces.Discrete(1),
    "many": spaces.Discrete(300),
    "matrix": spaces.Box(-1, 3, (2, 2), np.float64),
    "integer": spaces.Box(0, 5, (2,), np.int32),
    "unbounded": spaces.Box(np.array([-np.inf, 2], np.float32), np.inf),
    "scalar": spaces.Box(0, 1, ()),
    "multi_discrete": spaces.MultiDiscrete([2, 3], start=[-1, 9]),
    "multi_binary": spaces.MultiBinary([3, 4]),
    "mixed": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]),
}


class ConfigurableEnv(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self, observation="shifted", action="shifted", fault="", length=5, render_mode=None
    ):
        self.observation_space = OBSERVATION_SPACES[observation]
        self.action_space = ACTION_SPACES[action]
        self.fault, self.length, self.render_mode = fault, length, render_mode
        self.total_step_count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._sample_observation(), {}

    def step(self, action):
        assert action in self.action_space, action
        self.t += 1
        if self.fault == "hang":
            time.sleep(600)  # the line that stalls
        self.total_step_count += 1
        if self.total_step_count > 20 and self.fault == "exit later":
            sys.exit()
        if self.total_step_count > 150 and self.fault == "hang later":
            time.sleep(600)
        if self.t == 3 and self.fault == "raise":
            return 1 / 0  # expected error location
        reward = np.nan if self.t == 3 and self.fault == "nan" else float(self.np_random.random())
        return self._sample_observation(), reward, self.t == self.length, False, {}

    def render(self):
        return np.full((6, 8, 3), (255, 0, 10 * self.t), np.uint8)

    def _sample_observation(self):
        seed = secrets.randbits(30) if self.fault == "unseeded" else self.np_random.integers(2**30)
        if isinstance(space := self.observation_space, spaces.Discrete):  # seeding is slow
            return space.start + seed % space.n
        self.observation_space.seed(int(seed))
        return self.observation_space.sample()


gym.register("Odd-v0", ConfigurableEnv, disable_env_checker=True)
gym.register("Goal-v0", ConfigurableEnv, reward_threshold=np.float32(4), disable_env_checker=True)
