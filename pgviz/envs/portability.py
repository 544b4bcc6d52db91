"""Rounding that makes float64 training give the same results on every CPU and operating system.

Their sums and sines differ in the last bit. Both learning and a pendulum's motion amplify such a
difference exponentially, unless it is removed after every step.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from pgviz.records import Array

RESOLUTION = 2.0**-22


def round_for_portability(values: Array) -> Array:
    """Round `values` to multiples of `RESOLUTION`, except those that would become 0, such as a divisor."""
    rounded = np.rint(values / RESOLUTION) * RESOLUTION
    return np.where(rounded, rounded, values)


class RoundState(gym.vector.VectorWrapper[Any, Any, Any]):
    """A wrapper that rounds the `state` of a `PhysicsEnv` before each step."""

    def step(self, actions: Array) -> Any:
        env: Any = self.env
        env.state = round_for_portability(env.state)
        return env.step(actions)
