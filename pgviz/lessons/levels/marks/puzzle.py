"""One student's puzzle, and the episodes that a sequence of marks produces in it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgviz.lessons.levels.marks.lake import (
    Lake,
    Marks,
    Trajectory,
    make_uniform_logits,
    update_logits,
)
from pgviz.records import Array
from pgviz.worlds.lake import GOAL, START

MAX_MAP_COUNT, SEEDS_PER_MAP = 400, 50
MIN_FIRST_EPISODE_STEPS, MAX_FIRST_EPISODE_VISITS = 5, 3
MAX_CONSTANT_MARKS_SUCCESS_RATE = 0.1

Marker = Callable[[Trajectory], Marks]
"""A simulated player."""


@dataclass(frozen=True, eq=False)
class History:
    """The episodes marked so far. `logits` and `success_rates` begin with the initial policy's."""

    trajectories: tuple[Trajectory, ...]
    marks: tuple[Marks, ...]
    logits: tuple[Array, ...]
    success_rates: tuple[float, ...]
    next_trajectory: Trajectory | None
    """The episode to mark next, or None if the attempt is over."""


@dataclass(frozen=True)
class Puzzle:
    lake: Lake
    seed: int
    lr: float
    target_success_rate: float
    max_episodes: int

    def sample_trajectory(self, logits: Array, episode_index: int) -> Trajectory:
        rng = np.random.default_rng([self.seed, episode_index])
        return self.lake.sample_trajectory(logits, rng)

    def create_history(self) -> History:
        logits = make_uniform_logits()
        success_rate = self.lake.compute_success_rate(logits)
        return History((), (), (logits,), (success_rate,), self.sample_trajectory(logits, 0))

    def apply_marks(self, history: History, marks: Marks) -> History:
        """Update the policy with `marks` as the weights of `history.next_trajectory`."""
        trajectory, episode_count = history.next_trajectory, len(history.marks) + 1
        assert trajectory
        logits = update_logits(history.logits[-1], trajectory, marks, self.lr)
        success_rate = self.lake.compute_success_rate(logits)
        is_over = success_rate >= self.target_success_rate or episode_count == self.max_episodes
        return History(
            (*history.trajectories, trajectory),
            (*history.marks, marks),
            (*history.logits, logits),
            (*history.success_rates, success_rate),
            None if is_over else self.sample_trajectory(logits, episode_count),
        )

    def replay_marks(self, episode_marks: Sequence[Marks]) -> History:
        """Apply each of `episode_marks`, truncated or padded with 0 to its episode's length."""
        history = self.create_history()
        for marks in episode_marks:
            if trajectory := history.next_trajectory:
                history = self.apply_marks(history, resize_marks(marks, len(trajectory)))
        return history

    def simulate_player(self, marker: Marker) -> History:
        history = self.create_history()
        while trajectory := history.next_trajectory:
            history = self.apply_marks(history, marker(trajectory))
        return history

    def has_reached_target(self, history: History) -> bool:
        return history.success_rates[-1] >= self.target_success_rate

    def find_successful_trajectory(self, logits: Array) -> Trajectory | None:
        """Return the first of 20 sampled episodes that reaches the goal, if any does."""
        trajectories = (self.sample_trajectory(logits, self.max_episodes + k) for k in range(20))
        return next((item for item in trajectories if item.states[-1] == GOAL), None)


def resize_marks(marks: Marks, step_count: int) -> Marks:
    return (marks + (0,) * step_count)[:step_count]


def generate_puzzle(
    template: Puzzle, hole_count: int, par: int, rng: np.random.Generator
) -> Puzzle | None:
    """Return `template` with random holes and seed, or None if no candidate is acceptable.

    The reference marks take exactly `par` episodes, so that all students' puzzles are about equally hard.
    """
    for _ in range(MAX_MAP_COUNT):
        lake = _sample_lake(template.lake, hole_count, rng)
        reference_logits = 20.0 * lake.is_progress
        if lake.compute_success_rate(reference_logits) < template.target_success_rate:
            continue
        for seed in rng.integers(2**62, size=SEEDS_PER_MAP).tolist():
            puzzle = replace(template, lake=lake, seed=seed)
            if (
                _has_instructive_first_episode(puzzle)
                and _is_at_par(puzzle, par)
                and _is_unsolved_by_constant_marks(puzzle)
            ):
                return puzzle
    return None


def _sample_lake(template: Lake, hole_count: int, rng: np.random.Generator) -> Lake:
    """Return `template` with random holes that form no dead end."""
    while True:
        holes = tuple(sorted(rng.permutation(range(START + 1, GOAL))[:hole_count].tolist()))
        lake = replace(template, holes=holes)
        if lake.is_progress[lake.ice_states].any(axis=1).all():
            return lake


def _has_instructive_first_episode(puzzle: Puzzle) -> bool:
    """Return whether the first episode ends in a hole despite several good actions, one of which
    slips if the ice is slippery.
    """
    trajectory = puzzle.sample_trajectory(make_uniform_logits(), 0)
    if trajectory.final_reward >= 0 or len(trajectory) < MIN_FIRST_EPISODE_STEPS:
        return False
    if max(Counter(trajectory.states).values()) > MAX_FIRST_EPISODE_VISITS:
        return False
    marks = puzzle.lake.compute_reference_marks(trajectory)
    good_steps = [step for step, mark in enumerate(marks) if mark > 0]
    has_slip = any(map(trajectory.has_slipped, good_steps))
    return len(good_steps) >= 2 and (has_slip or not puzzle.lake.slip_probability)


def _is_at_par(puzzle: Puzzle, par: int) -> bool:
    history = replace(puzzle, max_episodes=par).simulate_player(puzzle.lake.compute_reference_marks)
    return len(history.marks) == par and puzzle.has_reached_target(history)


def _is_unsolved_by_constant_marks(puzzle: Puzzle) -> bool:
    """Return whether giving every step the same mark fails, for both +1 and −1."""
    markers: list[Marker] = [lambda steps: (1,) * len(steps), lambda steps: (-1,) * len(steps)]
    return all(
        max(puzzle.simulate_player(marker).success_rates) < MAX_CONSTANT_MARKS_SUCCESS_RATE
        for marker in markers
    )
