"""One attempt at a level: train several runs, each for the same budget, and score them.

The budget is divided into rounds so that progress can be displayed. The result does not depend on
how the work is divided into jobs.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pgviz.analysis.in_process import train_run
from pgviz.records import Array, Job, Progress
from pgviz.runs.changes import Change
from pgviz.runs.run import Run
from pgviz.runs.run_group import RunGroup
from pgviz.settings import Settings
from pgviz.settings.model import get_next_seed
from pgviz.training import jobs
from pgviz.worlds import find_world
from pgviz.worlds.one_parameter import ExactObjective, find_optimal_p

SCORED_EPISODE_COUNT = 10


class Trial:
    """The runs and per-round scores of one attempt at a level."""

    def __init__(
        self,
        settings: Settings,
        changes: Sequence[Change],
        run_count: int,
        round_budgets: Array,
        budget_unit: str,
    ) -> None:
        self._has_step_budget = budget_unit == "step"
        if self._has_step_budget:  # vectorized runs share one step count, so use separate runs
            seeds = (get_next_seed(settings.seed, index) for index in range(run_count))
            self.runs = [Run(settings.replace_values({"seed": seed}), changes) for seed in seeds]
        else:
            self.runs = RunGroup(settings, run_count, changes).members
        for run in self.runs:  # so that a submission earns the same stars on the teacher's machine
            run.is_float64 = True
        world = find_world(settings.env)
        self._objective = (
            ExactObjective(world.get_rules(), step_limit=settings.effective_max_steps)
            if world.is_one_parameter
            else None
        )
        self._start_p = self.runs[0].p
        self.round_budgets = round_budgets
        self.scores = np.zeros((0, run_count))
        """The scores of the completed rounds, with shape (rounds, runs)."""
        self.cumulative_means = self.scores
        """The mean score of all episodes so far, shaped like `scores`. For display only."""

    @property
    def is_finished(self) -> bool:
        return len(self.scores) == len(self.round_budgets)

    def create_jobs(self) -> list[Job]:
        return [
            run.make_job(self._count_remaining_updates(run), records_batch=True)
            for run in self._pending_runs
        ]

    def apply_results(self, results: Sequence[Progress]) -> BaseException | None:
        """Apply the `results` of `create_jobs`, and return any failure. Failed jobs can be retried."""
        for run, progress in zip(self._pending_runs, results, strict=True):
            run.apply_progress(replace(progress, failure=None))
        self._score_finished_rounds()
        return next((progress.failure for progress in results if progress.failure), None)

    def train_to_end(self) -> None:
        """Train every run for the whole budget in this process. Raise any failure."""
        while not self.is_finished:
            for run in self._pending_runs:
                count_updates = partial(self._count_remaining_updates, run)
                train_run(run, count_updates, on_progress=lambda _: None, job_seconds=math.inf)
                if run.failure:
                    raise run.failure
            self._score_finished_rounds()

    def _score_finished_rounds(self) -> None:
        while not (self.is_finished or self._pending_runs):
            scores = [self._compute_scores(run, self._round_budget) for run in self.runs]
            averages = [
                self._average_recent_scores(run, self._round_budget, sys.maxsize)
                for run in self.runs
            ]
            self.scores = np.vstack([self.scores, np.concatenate(scores)])
            self.cumulative_means = np.vstack([self.cumulative_means, np.concatenate(averages)])

    def compute_measure(self, name: str) -> float:
        match name:
            case "score":
                return float(self.scores[-1].mean())
            case "goal":
                return self.runs[0].world.goal
            case "p":
                final_p = [self._get_p_at_budget(run, self.round_budgets[-1]) for run in self.runs]
                return float(np.concatenate(final_p).mean())
            case "best":
                assert self._objective
                return find_optimal_p(self._objective)
        raise ValueError(name)

    @property
    def _round_budget(self) -> int:
        return int(self.round_budgets[len(self.scores)])

    @property
    def _pending_runs(self) -> list[Run]:
        """The runs that have not finished the current round. Scoring round 0 requires one update."""
        budget = max(self._round_budget, 1)
        return [
            run for run in self.runs if run.can_continue and self._get_used_budget(run) < budget
        ]

    def _get_used_budget(self, run: Run) -> int:
        return run.step_count if self._has_step_budget else run.update_count

    def _count_remaining_updates(self, run: Run) -> int:
        """Return the number of updates that remain for `run` in the current round.

        For a step budget the count is an estimate, and updates beyond the budget are not scored.
        """
        if not run.update_count:
            return 1
        used_budget = self._get_used_budget(run)
        return math.ceil((self._round_budget - used_budget) * run.update_count / used_budget)

    def _count_updates_within_budget(self, run: Run, budget: int) -> int:
        if self._has_step_budget:
            return int(run.history.cumulative_steps.searchsorted(budget, side="right")) - 1
        return min(budget, run.update_count)

    def _get_p_at_budget(self, run: Run, budget: int) -> Array:
        update_count = self._count_updates_within_budget(run, budget)
        return (
            run.history.p[update_count - 1]
            if update_count
            else np.full(run.run_count, self._start_p)
        )

    def _compute_scores(self, run: Run, budget: int) -> Array:
        """Return the scores of `run` at `budget`: exact if possible, else the mean of recent episodes."""
        if self._get_used_budget(run) < max(budget, 1):  # training stopped on a non-finite value
            return np.full(run.run_count, -np.inf)
        if self._objective:
            return self._objective.compute_value(self._get_p_at_budget(run, budget))
        # Report the judge's score, because the training reward is only a proxy.
        if compute_values := run.world.compute_exact_values:
            return np.array([compute_values(run.settings, run.state if budget else None)["judge"]])
        return self._average_recent_scores(run, budget, SCORED_EPISODE_COUNT)

    def _average_recent_scores(self, run: Run, budget: int, episode_count: int) -> Array:
        if not run.update_count:
            return np.full(run.run_count, -np.inf)
        last_update = max(self._count_updates_within_budget(run, budget) - 1, 0)
        return run.history.compute_moving_averages(np.array([last_update]), episode_count)[0]


def run_round_jobs(round_jobs: Sequence[Job]) -> list[Progress]:
    """Run all of a round's `round_jobs` in one call to the worker process."""
    return [jobs.run_training_job(job) for job in round_jobs]
