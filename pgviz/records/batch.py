"""A batch of episodes as flat arrays, and the comparison of arrays up to rounding."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MASKED_LOGIT = -1e9
"""The logit of an action that a mask excludes."""


ROUNDING_TOLERANCE = 1e-6
"""The relative tolerance for float64 rounding error."""


def is_close(first: Array, second: Array) -> bool:
    """Return whether `first` and `second` match up to rounding, which varies by machine and version."""
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    tolerance = 1e-4 if first.dtype == np.float32 else ROUNDING_TOLERANCE
    return bool(np.abs(first - second).max(initial=0) <= tolerance * np.abs(first).max(initial=0))


@dataclass(frozen=True, eq=False)
class Steps:
    """The run, episode and time index of each step in a batch.

    Episodes differ in length, so their steps are concatenated in flat arrays, ordered by run and
    then by episode. Lengths [[2, 3]] give `episode` [0 0 1 1 1] and `t` [0 1 0 1 2].
    """

    lengths: Array
    """The episode lengths, shape (runs, episodes). Only vectorized training has more than one run."""

    @cached_property
    def ends(self) -> Array:
        """The exclusive end index of each episode in the flat step arrays."""
        return self.lengths.cumsum()

    @cached_property
    def starts(self) -> Array:
        return self.ends - self.lengths.ravel()

    @cached_property
    def episode(self) -> Array:
        return self.repeat_per_step(np.arange(self.lengths.size))

    @cached_property
    def runs(self) -> tuple[Array, Array]:
        """The start index and the step count of each run."""
        return self.starts[:: self.lengths.shape[1]], self.lengths.sum(axis=1)

    @cached_property
    def run(self) -> Array:
        return np.arange(len(self.lengths)).repeat(self.runs[1])

    @cached_property
    def t(self) -> Array:
        return np.arange(self.ends[-1]) - self.repeat_per_step(self.starts)

    def repeat_per_step(self, per_episode: Array) -> Array:
        """Repeat each value of `per_episode` at every step of its episode."""
        return per_episode.repeat(self.lengths.ravel())


@dataclass(frozen=True, eq=False)
class Batch:
    """The episodes of one update."""

    steps: Steps
    observations: Array
    actions: Array
    rewards: Array
    final_observations: Array
    """The observation after each episode's last action."""
    terminated: Array
    """Whether each episode reached a terminal state. False means truncated."""
    seed: int = 0
    """The base seed: episode i's environment was reset with `seed` + i."""
    metrics: tuple[dict[str, float], ...] = ()
    """The numeric values in each episode's final `info`. Empty for a built-in world."""

    @cached_property
    def scores(self) -> Array:
        """The undiscounted sum of each episode's rewards, shape (runs, episodes)."""
        return np.add.reduceat(self.rewards, self.steps.starts).reshape(self.steps.lengths.shape)

    def slice_episodes(self, start: int, episode_count: int) -> Batch:
        """Return `episode_count` consecutive episodes from index `start`, as a single run's batch."""
        episode_slice = slice(start, start + episode_count)
        step_slice = slice(self.steps.starts[start], self.steps.ends[start + episode_count - 1])
        return Batch(
            Steps(self.steps.lengths.reshape(1, -1)[:, episode_slice]),
            self.observations[step_slice],
            self.actions[step_slice],
            self.rewards[step_slice],
            self.final_observations[episode_slice],
            self.terminated[episode_slice],
            self.seed + start,
            self.metrics[episode_slice],
        )

    def concatenate(self, *others: Batch) -> Batch:
        """Return this batch and `others` concatenated, as a single run's batch."""
        if not others:
            return self
        columns = {
            name: np.concatenate([column, *(getattr(other, name) for other in others)])
            for name, column in self._columns.items()
        }
        lengths = np.hstack([batch.steps.lengths for batch in (self, *others)])
        metrics = tuple(row for batch in (self, *others) for row in batch.metrics)
        return Batch(Steps(lengths), seed=self.seed, metrics=metrics, **columns)

    def shift_rewards(self, shift: float) -> Batch:
        """Return a batch with `shift` added to every reward."""
        return replace(self, rewards=self.rewards + shift) if shift else self

    def copy(self) -> Batch:
        """Return a batch whose arrays are safe to modify in place."""
        return replace(self, **{name: column.copy() for name, column in self._columns.items()})

    @property
    def _columns(self) -> dict[str, Any]:
        names = "observations", "actions", "rewards", "final_observations", "terminated"
        return {name: getattr(self, name) for name in names}
