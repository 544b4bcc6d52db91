"""REINFORCE's learning curve on a puzzle's lake, with which the player is compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pgviz.lessons.levels.marks.lake import Lake, make_uniform_logits, update_logits
from pgviz.lessons.levels.marks.puzzle import Puzzle
from pgviz.records import Array

LEARNING_RATES = (1.0, 2.0, 4.0)
RUN_COUNT = 9
MAX_EPISODES = 600


@dataclass(frozen=True, eq=False)
class ReinforceCurve:
    success_rates: Array
    """The median over `RUN_COUNT` runs, after 0, 1, 2, … episodes."""

    @property
    def episode_count(self) -> int:
        return len(self.success_rates) - 1


@lru_cache(maxsize=8)
def compute_reinforce_curve(puzzle: Puzzle) -> ReinforceCurve:
    """Return the curve of the learning rate whose median run is the first to reach the target.

    If none does within `MAX_EPISODES`, return the curve that ends highest.
    """
    run_groups = [
        [
            iter_success_rates(puzzle.lake, lr, np.random.default_rng([puzzle.seed, 1, index + 1]))
            for index in range(RUN_COUNT)
        ]
        for lr in LEARNING_RATES
    ]
    medians: list[Array] = []
    while len(medians) <= MAX_EPISODES:
        medians.append(np.median([list(map(next, runs)) for runs in run_groups], axis=1))
        if medians[-1].max() >= puzzle.target_success_rate:
            break
    return ReinforceCurve(np.array(medians)[:, medians[-1].argmax()])


def iter_success_rates(lake: Lake, lr: float, rng: np.random.Generator) -> Iterator[float]:
    """Run REINFORCE, and yield the exact success rate before each episode."""
    logits = make_uniform_logits()
    while True:
        yield lake.compute_success_rate(logits)
        trajectory = lake.sample_trajectory(logits, rng)
        logits = update_logits(logits, trajectory, trajectory.compute_returns(), lr)
