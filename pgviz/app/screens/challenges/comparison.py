"""Background evaluation of other possible answers, with which the player's result is compared."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from typing import Any

from pgviz.app.workers import JobSlot
from pgviz.lessons.levels.level import Level, Outcome
from pgviz.utils.errors import BadInputError, RunError

MIN_JOB_INTERVAL_SECONDS = 0.25
"""The interval between batches, which animates the comparison and bounds a headless run's work."""


class Comparison:
    def __init__(self, level: Level[Any]) -> None:
        self._level = level
        self._batches: Iterator[Sequence[Any]] = batched(
            level.iter_alternatives(), level.alternative_batch_size, strict=False
        )
        self._next_job_time = 0.0
        self.outcomes: tuple[Outcome, ...] = ()

    def submit_next_batch(self, job_slot: JobSlot, clock: float) -> None:
        if job_slot.is_free and clock >= self._next_job_time and (batch := next(self._batches, ())):
            self._next_job_time = clock + MIN_JOB_INTERVAL_SECONDS
            job_slot.submit(self._add_outcomes, partial(evaluate_batch, self._level), batch)

    def _add_outcomes(self, outcomes: list[Outcome]) -> None:
        self.outcomes += tuple(outcomes)


def evaluate_batch(level: Level[Any], batch: Sequence[Any]) -> list[Outcome]:
    """Return the outcomes of the moves in `batch`, omitting any whose training fails."""
    outcomes = []
    for moves in batch:
        with suppress(BadInputError, RunError):
            outcomes.append(level.evaluate_moves(moves))
    return outcomes
