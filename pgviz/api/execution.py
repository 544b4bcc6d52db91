"""Execution of the plans from `planning`, with progress bars, outputs and summaries.

The window's process imports this module too, so torch and matplotlib are imported lazily.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from pgviz.analysis.diagnosis import should_measure_reference_scores
from pgviz.analysis.in_process import train_run
from pgviz.analysis.report import (
    get_tensorboard_scalars,
    make_training_report,
    write_curve,
    write_report,
)
from pgviz.api.options import EvaluateOptions, SweepOptions, TrainOptions
from pgviz.api.planning import RunSetup, TrainingPlan
from pgviz.runs import saving
from pgviz.runs.run import Run, describe_divergence
from pgviz.runs.run_group import RunGroup
from pgviz.training import jobs
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import write_atomically
from pgviz.utils.terminal import print_stderr
lazy from pgviz.analysis.sweep import Sweep
lazy from pgviz.analysis.sweep_figure import save_sweep_figure
lazy from pgviz.analysis.sweep_results import SweepResults
lazy from pgviz.training.evaluation import Evaluation, evaluate_policy
lazy from pgviz.training.tensorboard_log import TensorBoardLog

JOB_SECONDS = 0.1
"""The time budget of a training job, and so the interval of progress updates and checkpoints."""


@dataclass(frozen=True)
class Output:
    """A file to write at the end of a command."""

    path: Path | None
    """The destination, or None if this output was not requested."""
    write: Callable[[Path], object]
    kind: Literal["data", "image", "autosave"] = "data"
    has_work: bool = True
    """Whether there are results to write. If false, an existing file is not overwritten."""

    def is_permitted(self) -> bool:
        """Return whether `path` may be written. Print a warning if the write is skipped."""
        if self.has_work or not (self.path and self.path.is_file() and self.path.stat().st_size):
            return True
        print_stderr(f"No training results to write; {self.path} is not overwritten.")
        return False


def make_progress_bar(total: int, unit: str) -> tqdm[Any]:
    """Return a progress bar that is displayed only on a terminal, and cleared when closed."""
    return tqdm(total=total, unit=f" {unit}", unit_scale=total > 9999, disable=None, leave=False)


class Training:
    """The runs of a `TrainingPlan`, trained in this process."""

    def __init__(
        self,
        plan: TrainingPlan,
        job_context: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Create the runs. `job_context` is entered around each call to the trainer."""
        self.plan, self._job_context = plan, job_context
        setup = plan.setup
        self._run_tree = setup.run_trees[0]
        self._target_update = setup.first_update + plan.update_count
        if setup.from_update is not None:
            self._run_tree.set_active_run(
                self._run_tree.full_run.copy_at_checkpoint(setup.from_update)
            )
        run = self._run_tree.run
        self.members = (
            [run]
            if plan.run_count == 1
            else RunGroup(run.initial_settings, plan.run_count, run.changes).members
        )
        setup.assign_expected_returns(self.members)
        self._logs: dict[tuple[Run, int], TensorBoardLog] = {}

    def train_members(self) -> None:
        plan, setup, run = self.plan, self.plan.setup, self._run_tree.run
        if setup.from_update is not None:
            self._train_member(run, setup.from_update)
        if setup.overrides and run.update_count == setup.first_update:
            run.apply_settings(setup.overrides)
        with make_progress_bar(plan.update_count * len(self.members), "updates") as bar:
            for member in self.members:
                self._train_member(
                    member, self._target_update, plan.options.until_solved, bar.update
                )
                if should_measure_reference_scores(member):
                    with self._job_context():
                        member.reference_scores = jobs.measure_reference_scores(member.settings)

    def list_outputs(self) -> list[Output]:
        options, members = self.plan.options, self.members
        self._run_tree.store_branches()
        for message in self._run_tree.eviction_messages:
            print_stderr(message)

        def write_policy(path: Path) -> None:
            write_atomically(path, jobs.export_policy(members[0].policy_snapshot))

        def write_json(path: Path) -> None:
            write_report(make_training_report(members), path)

        run_trees, is_trained = self.plan.setup.run_trees, any(run.is_trained for run in members)
        return [
            Output(
                options.save,
                partial(saving.save_snapshot, saving.create_snapshot(run_trees)),
                has_work=any(run_tree.has_progress for run_tree in run_trees),
            ),
            Output(options.csv, partial(write_curve, members), has_work=is_trained),
            Output(options.report, write_json, has_work=is_trained),
            Output(options.export, write_policy, has_work=is_trained),
            Output(options.tensorboard, self._finish_logs),
        ]

    def _train_member(
        self,
        member: Run,
        target_update: int,
        until_solved: bool = False,
        on_progress: Callable[[int], object] = int,
    ) -> None:
        def count_next_updates() -> int:
            remaining_count = target_update - member.update_count
            if until_solved:
                return 0 if member.history.is_solved else min(remaining_count, 1)
            return remaining_count

        def record_progress(update_count: int) -> None:
            on_progress(update_count)
            if member.run_count == 1:
                self._append_to_log(member, 0)

        try:
            train_run(member, count_next_updates, record_progress, JOB_SECONDS, self._job_context)
        except BadInputError as error:
            member.failure = error

    def _append_to_log(self, member: Run, run_index: int) -> None:
        """Append the new updates of run `run_index` in `member` to that run's `TensorBoardLog`.

        Only one log is open at a time.
        """
        if not (directory := self.plan.options.tensorboard) or not member.is_trained:
            return
        if (member, run_index) not in self._logs:
            for log in [*self._logs.values()][-1:]:
                log.close()
            is_single_run = len(self.members) == member.run_count == 1
            subdirectory = "" if is_single_run else f"run-{len(self._logs)}"
            self._logs[member, run_index] = TensorBoardLog(directory / subdirectory)
        log = self._logs[member, run_index]
        if log.update_count < member.update_count:
            log.append(get_tensorboard_scalars(member, run_index, log.update_count))

    def _finish_logs(self, _: Path) -> None:
        for member in self.members:
            for index in range(member.run_count):
                self._append_to_log(member, index)
        for log in self._logs.values():
            log.close()


def format_headline(members: Sequence[Run]) -> str:
    """Return a one-line summary of the runs in `members`."""
    first_member, run_count = members[0], sum(member.run_count for member in members)
    update_count = max(member.update_count for member in members)
    step_count = sum(member.step_count for member in members)
    parts = [
        f"{first_member.world.title}: {format_count(update_count, 'update')}",
        format_count(step_count, "step"),
    ]
    if recent_scores := [member.history.recent_scores for member in members if member.update_count]:
        parts.append(f"recent mean score {np.hstack(recent_scores).mean():.2f}")
    if run_count > 1:
        solved_count = sum((member.history.solved_at >= 0).sum() for member in members)
        collapsed_count = sum(member.collapsed.sum() for member in members)
        parts.append(
            f"{solved_count:,} of {run_count:,} runs solved, {collapsed_count:,} collapsed"
        )
    else:
        parts += [] if first_member.p is None else [f"p = {first_member.p:.4f}"]
        if (probs := first_member.probs) is not None:
            parts.append(f"probs = {','.join(f'{prob:.4f}' for prob in probs[0])}")
        parts.append(_describe_outcome(first_member))
    return ", ".join(parts) + "."


def _describe_outcome(run: Run) -> str:
    if compute_exact_values := run.world.compute_exact_values:
        exact_values = compute_exact_values(run.settings, run.state)
        return (
            f"KL {exact_values['kl']:.2f}, "
            f"objective {exact_values['objective']:.3f} of a best {exact_values['best_objective']:.3f}"
        )
    if run.history.is_solved:
        return f"solved at update {run.history.solved_at[0]:,}"
    return "not solved" if run.world.goal < math.inf else "no goal"


def run_sweep(sweep: Sweep, options: SweepOptions, should_stop: Callable[[], object]) -> None:
    reported_count = 0
    with make_progress_bar(sweep.total_work, "steps" if sweep.max_steps else "updates") as bar:

        def show_progress(completed_work: int) -> None:
            nonlocal reported_count
            bar.update(completed_work - bar.n)
            # The bar is disabled in a notebook or a log file, so print a line instead.
            if bar.disable and reported_count < sweep.finished_cell_count:
                reported_count = sweep.finished_cell_count
                print_stderr(f"{reported_count} of {len(sweep.cells)} combinations have finished.")
            if options.out:  # resolve the lazy import of matplotlib while the workers start
                _ = save_sweep_figure

        sweep.run_tasks(show_progress, should_stop)


def list_sweep_outputs(results: SweepResults, options: SweepOptions) -> list[Output]:
    return [
        Output(options.csv, results.write_curves),
        Output(options.report, lambda path: write_report(results.to_report(), path)),
        # The lambda keeps the import of matplotlib lazy when `--out` is not set.
        Output(options.out, lambda path: save_sweep_figure(results, path)),
    ]


def restore_run(setup: RunSetup) -> Run:
    """Return the run at `setup.first_update`, with `setup.overrides` applied."""
    training = Training(TrainingPlan(setup, 1, 0, TrainOptions.from_values({})))
    training.train_members()
    (run,) = training.members
    if run.failure:
        raise run.failure
    if run.divergence_update is not None:
        print_stderr(describe_divergence(run.divergence_update))
    return run


def evaluate_run(setup: RunSetup, options: EvaluateOptions) -> tuple[Run, Evaluation]:
    """Return the run from `restore_run`, and its `Evaluation`."""
    run = restore_run(setup)
    with make_progress_bar(options.episodes, "episodes") as bar:
        return run, evaluate_policy(
            run.policy_snapshot, options.episodes, options.greedy, bar.update
        )


def make_evaluation_report(run: Run, evaluation: Evaluation, is_greedy: bool) -> dict[str, Any]:
    scores = evaluation.scores
    return {
        "status": "ok",
        "settings": run.settings.model_dump(mode="json"),
        "updates": run.update_count,
        "greedy": is_greedy,
        "episodes": len(scores),
        "mean": float(scores.mean()),
        "spread": float(scores.std(ddof=1)) if len(scores) > 1 else None,
        "cut_off": evaluation.truncated_count,
        "scores": scores.tolist(),
    }
