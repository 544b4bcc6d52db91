"""A level's trial, rate-limited for display, with episode playback for one selected run."""

from dataclasses import replace
from itertools import cycle
from typing import get_args

import numpy as np

from pgviz.app.playback import NORMAL, TURBO, Playback
from pgviz.app.workers import JobSlot
from pgviz.lessons.levels.knobs.trial import Trial, run_round_jobs
from pgviz.records import Pick, Progress
from pgviz.runs.run import Run

MIN_DURATION_SECONDS = 3.5


class PacedTrial:
    def __init__(self, trial: Trial, job_slot: JobSlot) -> None:
        self.trial, self._job_slot = trial, job_slot
        self.position = 0.0
        """The playback position in rounds, clamped to the last completed round."""
        self.playback = Playback()
        self.displayed_run_index = 0
        """The index in `trial.runs` of the run displayed in the stage panel."""
        self._picks = cycle(get_args(Pick))
        self._is_fast_forwarding = False

    @property
    def is_over(self) -> bool:
        return self.trial.is_finished and self.position >= len(self.trial.round_budgets) - 1

    @property
    def displayed_run(self) -> Run:
        return self.trial.runs[self.displayed_run_index]

    def enable_fast_forward(self) -> None:
        self._is_fast_forwarding = True

    def advance_time(self, seconds: float, is_paused: bool) -> None:
        self.playback.advance_time(seconds, NORMAL if self.is_over else TURBO, is_paused)
        if is_paused:
            return
        if not self.is_over:
            self._advance_position(seconds)
        if self.playback.is_finished:
            self._show_episode()

    def _advance_position(self, seconds: float) -> None:
        trial, finished_round_count = self.trial, len(self.trial.scores)
        round_increment = (
            np.inf
            if self._is_fast_forwarding
            else seconds * len(trial.round_budgets) / MIN_DURATION_SECONDS
        )
        self.position = min(self.position + round_increment, max(finished_round_count - 1, 0))
        # Limit the lookahead, so that the stage panel and the curves show the same policy.
        if (
            self._job_slot.is_free
            and not trial.is_finished
            and finished_round_count < self.position + 4
        ):
            self._job_slot.submit(self._apply_results, run_round_jobs, trial.create_jobs())
        if self.is_over:
            # Select the median run. Batched runs record episodes only for run 0, so they keep index 0.
            if len(trial.runs) == len(final_scores := trial.scores[-1]):
                self.displayed_run_index = int(
                    final_scores.argsort(kind="stable")[len(final_scores) // 2]
                )
            self._show_episode()

    def _apply_results(self, results: list[Progress]) -> None:
        self._job_slot.failure = self.trial.apply_results(results)

    def _show_episode(self) -> None:
        """Play an episode of the latest update. Once `is_over`, cycle through the `Pick` values."""
        if update := self.displayed_run.latest_update:
            # A batched update has run 0's episodes but every run's θ.
            if self.displayed_run.run_count > 1:
                before, after = update.theta_before[:1], update.theta_after[:1]
                update = replace(update, theta_before=before, theta_after=after)
            self.playback = Playback(next(self._picks) if self.is_over else "typical")
            self.playback.load_update(update)
