"""A sample environment and a grid builder for sweep tests."""

from pgviz.analysis.sweep_grid import parse_vary_arguments
from pgviz.api.planning import plan_sweep

COIN_ENV_SOURCE = """
import os, pathlib, time
import gymnasium as gym
import numpy as np

class Coin(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, mode="ok"):
        self.mode = mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.mode == "crash":
            os._exit(1)
        if self.mode == "raise":
            raise KeyError("step failed")
        if self.mode == "hang":
            pathlib.Path("hanging").touch()
            time.sleep(600)
        return np.zeros(1, np.float32), float(action), True, False, {}
"""


def make_sweep(*axes, **flags):
    """Return an untrained sweep over `axes`, each in the syntax of `--vary`."""
    return plan_sweep(flags, parse_vary_arguments(axes))[0]
