"""The base class of the built-in worlds' vector environments."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from pgviz.records import Array

StepResult = tuple[Array, Array, Array, Array, dict[str, Any]]
"""The observations, rewards, terminations, truncations and info of one step of every instance."""


class BulkEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """Instances that are stepped together by array operations, and never reset automatically."""

    def __init__(
        self,
        num_envs: int,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        step_limit: float = np.inf,
    ) -> None:
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.DISABLED}
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.flags = np.zeros(num_envs, bool), np.ones(num_envs, bool)
        """The constant arrays that give every instance the flag False, and the flag True."""
        self.step_limit, self.step_count = step_limit, 0

    def count_step(self) -> Array:
        """Increment `step_count`, which `reset` must clear, and return the truncation flags."""
        self.step_count += 1
        return self.flags[self.step_count >= self.step_limit]


class PhysicsEnv(BulkEnv):
    """A `BulkEnv` whose whole state is one array, which callers may modify between steps."""

    state: Array
    """The state variables in float64, shape (variables, instances)."""


def make_instance_rngs(seed: int | None, count: int) -> Iterator[np.random.Generator]:
    """Yield the generators of `count` Gymnasium environments that are seeded from `seed` upwards."""
    return (np.random.default_rng(None if seed is None else seed + i) for i in range(count))


def clip_values(values: Array, low: float, high: float) -> Array:
    """Equivalent to `np.clip`, whose overhead is several times larger on small arrays."""
    return np.minimum(np.maximum(values, low), high)
