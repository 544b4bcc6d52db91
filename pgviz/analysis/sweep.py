"""Train several runs of each combination of settings in a process pool."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pgviz.analysis.diagnosis import should_measure_reference_scores
from pgviz.analysis.in_process import train_run
from pgviz.analysis.ranking import LearningCurve, compute_cumulative_steps, extract_curves
from pgviz.analysis.report import make_report
from pgviz.analysis.sweep_grid import Combination, Grid
from pgviz.runs.changes import Change
from pgviz.runs.run import Run, Status
from pgviz.runs.run_group import RunGroup
from pgviz.settings import Settings
from pgviz.training import jobs
from pgviz.utils.errors import BadInputError
from pgviz.workers.pool import Pool, report_progress, serialize_user_code


@dataclass(frozen=True)
class Task:
    """One member of a combination's run group: a network's run, or vectorized one-parameter runs."""

    cell_index: int
    first_run: int
    run_count: int
    initial_settings: Settings
    changes: tuple[Change, ...]
    max_updates: int
    max_steps: int | None


@dataclass(frozen=True)
class TaskResult:
    status: Status
    curves: Sequence[LearningCurve]
    summaries: Sequence[dict[str, Any]]
    """The report entry of each run, in the order of `curves`."""
    collapsed_count: int
    goal: float
    failure: BaseException | None


def train_task(task: Task) -> TaskResult:
    """Train the runs of `task`. Called in a worker process."""
    run, reported_progress = Run(task.initial_settings, task.changes, task.run_count), 0

    def report_progress_delta(_: int) -> None:
        nonlocal reported_progress
        current_progress = _compute_progress(
            task, run.update_count, run.step_count // run.run_count
        )
        report_progress(current_progress - reported_progress)
        reported_progress = current_progress

    train_run(run, lambda: _count_next_updates(run, task), report_progress_delta)
    report_progress(_compute_total_progress(task) - reported_progress)
    if should_measure_reference_scores(run):
        run.reference_scores = jobs.measure_reference_scores(run.settings)
    summaries, collapsed_count = make_report([run], None)["runs"], int(run.collapsed.sum())
    return TaskResult(
        run.status, extract_curves(run), summaries, collapsed_count, run.world.goal, run.failure
    )


def _count_next_updates(run: Run, task: Task) -> int:
    """Return how many updates one job can run without passing `task.max_updates`, or the update
    that reaches `task.max_steps`.
    """
    remaining_updates = task.max_updates - run.update_count
    if task.max_steps is None or not remaining_updates:
        return remaining_updates
    if not (run.world.is_one_parameter or run.world.has_simplex) or not run.update_count:
        return int(run.step_count < task.max_steps)
    remaining_steps = task.max_steps - int(compute_cumulative_steps(run)[-1].min())
    max_steps_per_update = run.settings.batch * run.settings.effective_max_steps
    return min(remaining_updates, max(math.ceil(remaining_steps / max_steps_per_update), 0))


def _compute_progress(task: Task, update_count: int, step_count: int) -> int:
    """Return the progress of `task`: in steps if `task.max_steps` is set, and otherwise in updates."""
    return task.run_count * (min(step_count, task.max_steps) if task.max_steps else update_count)


def _compute_total_progress(task: Task) -> int:
    return _compute_progress(task, task.max_updates, task.max_steps or 0)


@dataclass(eq=False)
class Cell:
    """One combination of settings, and the results of its finished tasks."""

    combination: Combination
    run_count: int
    task_results: dict[int, TaskResult] = field(default_factory=dict)
    """The task results, keyed by the index of their first run."""
    failure: BaseException | None = None

    @property
    def curves(self) -> list[LearningCurve | None]:
        """The learning curve of each run, or None for an unfinished run."""
        curves: list[LearningCurve | None] = [None] * self.run_count
        for first_run, result in self.task_results.items():
            curves[first_run : first_run + len(result.curves)] = result.curves
        return curves

    @property
    def summaries(self) -> list[dict[str, Any]]:
        return [
            summary
            for first_run in sorted(self.task_results)
            for summary in self.task_results[first_run].summaries
        ]

    @property
    def status(self) -> str:
        statuses = {result.status for result in self.task_results.values()}
        if self.failure:
            return "failed"
        if "non-finite" in statuses:
            return "non-finite"
        if None in self.curves:
            return "unfinished"
        return "ok" if "ok" in statuses else "collapsed"

    @property
    def is_ranked(self) -> bool:
        return bool(self.task_results) and self.status not in ("failed", "non-finite")


class Sweep:
    def __init__(
        self, grid: Grid, run_count: int, max_updates: int, max_steps: int | None, core_count: int
    ) -> None:
        self.grid = grid
        self.run_count = run_count
        self.max_updates = max_updates
        self.max_steps = max_steps
        self.cells = [Cell(combination, run_count) for combination in grid.combinations]
        self._core_count = core_count
        self._user_code = serialize_user_code(
            {cell.combination.initial_settings.env for cell in self.cells}
        )
        self.tasks: list[Task] = []
        for index, combination in enumerate(grid.combinations):
            first_run = 0
            for run in RunGroup(
                combination.initial_settings, run_count, combination.changes
            ).members:
                task = Task(
                    index,
                    first_run,
                    run.run_count,
                    run.initial_settings,
                    run.changes,
                    max_updates,
                    max_steps,
                )
                self.tasks.append(task)
                first_run += run.run_count

    @property
    def total_work(self) -> int:
        """The total updates of all runs, or the total steps if `max_steps` is set."""
        return sum(map(_compute_total_progress, self.tasks))

    @property
    def finished_cell_count(self) -> int:
        return sum(cell.status != "unfinished" for cell in self.cells)

    @property
    def has_results(self) -> bool:
        return any(len(curve.steps) for cell in self.cells for curve in cell.curves if curve)

    @property
    def input_error(self) -> BadInputError | None:
        """The input error that prevented all training, such as an environment that cannot be created."""
        failures = [cell.failure for cell in self.cells]
        if self.has_results or not all(failures):
            return None
        return next((error for error in failures if isinstance(error, BadInputError)), None)

    def run_tasks(
        self, on_progress: Callable[[int], object], should_stop: Callable[[], object]
    ) -> None:
        """Run the tasks until `should_stop()` is true, passing the completed update or step count
        to `on_progress`. Finished runs are retained after an exception.
        """
        with closing(Pool(train_task, self.tasks, self._core_count, self._user_code)) as pool:
            while not (pool.is_finished or should_stop()):
                pool.submit_queued_tasks()
                on_progress(pool.total_progress)
                for task, result in pool.poll_results():
                    cell = self.cells[task.cell_index]
                    if isinstance(result, TaskResult):
                        cell.task_results[task.first_run] = result
                        cell.failure = cell.failure or result.failure
                    elif not should_stop():  # a stop signal may have terminated the worker
                        cell.failure = cell.failure or result
