"""A screen's position in a run. Seeking recomputes a copy, so the run itself never changes."""

from dataclasses import dataclass
from itertools import pairwise

from pgviz.app.session import JOB_SECONDS
from pgviz.app.workers import JobSlot
from pgviz.runs.run import Run


@dataclass(frozen=True)
class RunPosition:
    update_count: int
    max_update_count: int
    critic_update_count: int
    """The number of updates so far that trained the critic."""


class RunSeeker:
    def __init__(
        self, run: Run, job_slot: JobSlot, is_lockstep: bool, needs_latest_update: bool = False
    ) -> None:
        """Start at the last update of `run`.

        With `needs_latest_update`, recompute `Run.latest_update` where a loaded run lacks it.
        """
        self.run = run
        """The run at the current position."""
        self._full_run = run.original_run or run
        self._job_slot = job_slot
        self._job_seconds = float("inf") if is_lockstep else 2 * JOB_SECONDS
        self._pending_run: Run | None = None
        self.target_update_count = run.update_count
        self.position = self._compute_position()
        self._needs_latest_update = needs_latest_update
        if not self._can_start_from(run):
            self._restart_seek()

    @property
    def is_seeking(self) -> bool:
        return self._pending_run is not None

    def start_seek(self, update_count: int) -> None:
        """Start moving to `update_count` updates, which may exceed the run's length."""
        if update_count != self.target_update_count:
            self.target_update_count = update_count
            self._restart_seek()

    def _restart_seek(self) -> None:
        self._job_slot.cancel()
        known_runs = (self._full_run, self.run, self._pending_run)
        start_runs = [
            self._full_run.copy_at_checkpoint(self.target_update_count),
            *(run for run in known_runs if run and self._can_start_from(run)),
        ]
        self._pending_run = max(start_runs, key=lambda run: run.update_count).clone()
        self._pending_run.failure = None  # the job slot owns this screen's failures

    def _can_start_from(self, run: Run) -> bool:
        if self._needs_latest_update and run.is_trained and not run.latest_update:
            return run.update_count < self.target_update_count
        return run.update_count <= self.target_update_count

    def advance_seek(self) -> bool:
        """Submit the seek's next job, or finish the seek and return True."""
        if not ((run := self._pending_run) and self._job_slot.is_free):
            return False
        if run.can_continue and (remaining_count := self.target_update_count - run.update_count):
            self._job_slot.submit_training_job(
                run, run.make_job(remaining_count, self._job_seconds)
            )
            return False
        self.run, self._pending_run, self.target_update_count = run, None, run.update_count
        if run.update_count > self._full_run.update_count:
            self._full_run = run
        self.position = self._compute_position()
        return True

    def _compute_position(self) -> RunPosition:
        run = self.run
        switches = [
            change.update
            for change in run.get_changes_before(run.update_count)
            if change.setting in ("method", "baseline")
        ]
        critic_update_count = sum(
            end - start
            for start, end in pairwise([0, *switches, run.update_count])
            if run.get_settings_at(start).is_critic_used
        )
        if not (run.state and run.state.critic.network.adam_steps):
            critic_update_count = 0  # a custom method may never fit its critic
        max_update_count = max(run.update_count, self._full_run.update_count)
        return RunPosition(run.update_count, max_update_count, critic_update_count)
