"""Measure, for one seed, whether a level can be won, and whether it can be won by guessing."""

from dataclasses import dataclass
from typing import Any

from pgviz.lessons.levels.level import STAR_COUNT, Level, Outcome
from pgviz.lessons.levels.loader import LevelSource
from pgviz.lessons.levels.submission import compute_student_seed

STUDENT_SEEDS = tuple(compute_student_seed(f"Student {number}") for number in range(1, 21))
RANDOM_ANSWER_KEY = 2**31
"""The `Level.make_rng` key of the random answers, distinct from the keys of the puzzles."""


@dataclass(frozen=True, eq=False)
class CheckTask:
    level_number: int
    source: LevelSource
    seed: int | None
    """A student's seed, or None for the seed that the level was loaded with."""


@dataclass(frozen=True)
class SeedResult:
    solution_outcomes: tuple[Outcome, ...]
    """The outcomes of `Level.iter_solutions`, up to the first with three stars."""
    initial_outcome: Outcome
    random_star_counts: tuple[int, ...]
    """Empty for the level's own seed, because only the students' random answers are counted."""

    @property
    def best_solution_outcome(self) -> Outcome:
        return max(self.solution_outcomes, key=lambda outcome: outcome.star_count)


def run_check_task(task: CheckTask) -> SeedResult:
    level = task.source.build_level(task.seed)
    rng = level.make_rng(RANDOM_ANSWER_KEY)
    sample_count = 0 if task.seed is None else level.check_sample_count
    random_star_counts = tuple(
        level.evaluate_moves(level.sample_moves(rng)).star_count for _ in range(sample_count)
    )
    initial_outcome = level.evaluate_moves(level.initial_moves)
    return SeedResult(_evaluate_solutions(level), initial_outcome, random_star_counts)


def _evaluate_solutions(level: Level[Any]) -> tuple[Outcome, ...]:
    outcomes = []
    for moves in level.iter_solutions():
        # Round-trip the moves, so that a solution is also one that a player could submit.
        outcomes.append(level.evaluate_moves(level.parse_moves(level.serialize_moves(moves))))
        if outcomes[-1].star_count == STAR_COUNT:
            break
    return tuple(outcomes)
