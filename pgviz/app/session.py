"""The active run of each world: rate-limited training jobs, seeking, and playback of updates."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pgviz.analysis.diagnosis import should_measure_reference_scores
from pgviz.app.playback import Playback, Speed, UpdateScheduler
from pgviz.app.workers import RunJobSlot
from pgviz.records import Progress, ReferenceScores
from pgviz.runs.run import MAX_UPDATES, Run
from pgviz.runs.run_tree import RunTree
from pgviz.settings import Trait, select_settings
from pgviz.training import jobs
from pgviz.workers.worker import Worker
from pgviz.worlds import WORLDS
from pgviz.worlds.defaults import make_settings

JOB_SECONDS = 0.08
"""The time budget of one training job, in seconds."""


class Seek(NamedTuple):
    run: Run
    """The run being recomputed in the background."""
    update_count: int
    """The target update count of the seek."""
    overrides: Mapping[str, Any] | None
    """The setting values to apply when `run` reaches `update_count`."""


class Session:
    def __init__(self, run_tree: RunTree, trainer: Worker, is_lockstep: bool) -> None:
        self.run_tree = run_tree
        self.playback = Playback()
        self.job_slot = RunJobSlot(trainer, run_tree)
        self._max_updates = MAX_UPDATES
        self._is_newly_solved = False
        self.pending_seek: Seek | None = None
        self._scheduler = UpdateScheduler(is_lockstep)
        self._requested_update_count = 0
        """The number of manually requested updates that are still pending."""
        self._should_play_through = self._needs_reference_scores = False
        self._is_stage_stale = self._is_world_stale = False

    @property
    def run(self) -> Run:
        return self.run_tree.run

    @property
    def is_busy(self) -> bool:
        has_request = self.pending_seek or (self._requested_update_count and self._can_train)
        return self.job_slot.pending is not None or bool(has_request and not self.job_slot.failure)

    @property
    def _can_train(self) -> bool:
        return self.run.can_continue and self.run.update_count < self._max_updates

    def is_advancing(self, is_paused: bool) -> bool:
        """Return whether training of `run` continues without further input."""
        return self.is_busy or (self.run.can_continue and not is_paused)

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        if is_paused and self._is_world_stale:
            self.playback = Playback(self.playback.requested_pick)
        self._is_world_stale = False
        self.playback.advance_time(seconds, speed, is_paused)
        if not is_paused:
            self._scheduler.advance_time(
                seconds, speed.rate_multiplier * self.run.world.updates_per_second
            )
            self._load_latest_update_if_idle()
        if not self.job_slot.is_free:
            return
        if self.pending_seek:
            self._submit_seek_job(self.pending_seek.run, self.pending_seek.update_count)
        elif self._needs_reference_scores:
            measure_scores = jobs.measure_reference_scores
            self.job_slot.submit(self._store_reference_scores, measure_scores, self.run.settings)
        elif self._can_train:
            self._submit_training_job(speed, is_paused)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        """Apply `values` starting at the next update. After a rewind, fork the run."""
        previous_settings = self.run.settings
        self.run.apply_settings(values)
        self.job_slot.cancel()
        self.pending_seek = None  # input is deferred during a seek, so a remaining seek has failed
        self._is_stage_stale = True
        if any(
            getattr(previous_settings, name) != getattr(self.run.settings, name)
            for name in select_settings(Trait.GEOMETRY)
        ):
            # Re-render the environment immediately after a `Trait.GEOMETRY` setting changes.
            self._is_world_stale = True
            self._scheduler.skip_delay()

    def seek_to_update(self, update_count: int, overrides: Mapping[str, Any] | None = None) -> None:
        """Rewind or advance to `update_count` updates, display that update, then apply `overrides`."""
        self.job_slot.cancel()
        self._requested_update_count = 0
        self.pending_seek = Seek(
            self.run_tree.full_run.copy_at_checkpoint(update_count), update_count, overrides
        )
        if not update_count:
            self._finish_seek()

    def switch_run(self, run: Run) -> None:
        self.run_tree.set_active_run(run)
        self.reset_playback()

    def reset_playback(self) -> None:
        """Cancel pending work and reset playback, after the run tree's current run has changed."""
        self.job_slot.cancel()
        self._needs_reference_scores = False
        self.pending_seek = None
        self._requested_update_count = 0
        self.playback = Playback(self.playback.requested_pick)
        if self.run.latest_update:
            self.playback.load_update(self.run.latest_update)

    def set_update_limit(self, update_count: int) -> None:
        self._max_updates = update_count

    def pop_solved_event(self) -> bool:
        is_newly_solved, self._is_newly_solved = self._is_newly_solved, False
        return is_newly_solved

    def pause(self) -> None:
        if not self.pending_seek:
            self.job_slot.cancel()
        self.playback.finish_current_step()

    def request_update(self, should_play_through: bool = True) -> None:
        if self._can_train:
            self._requested_update_count += 1
        self._should_play_through = should_play_through

    def step_forward(self) -> None:
        """Advance playback by one step, or to the next update if the episode has finished."""
        if not self.playback.is_finished:
            self.playback.step_forward()
        elif not self._load_latest_update_if_idle() and not self._requested_update_count:
            self.request_update(should_play_through=False)

    def _submit_training_job(self, speed: Speed, is_paused: bool) -> None:
        if self._requested_update_count or is_paused:
            update_count = min(self._requested_update_count, 1)
        else:
            is_stage_idle = self.playback.is_finished or self._is_stage_stale
            update_count = self._scheduler.consume_update_credit(speed, is_stage_idle)
        if update_count := min(update_count, self._max_updates - self.run.update_count):
            job = self.run.make_job(update_count, JOB_SECONDS, records_batch=True)
            self.job_slot.submit(self._apply_progress, jobs.run_training_job, job)

    def _submit_seek_job(self, run: Run, target_update: int) -> None:
        seconds = float("inf") if self._scheduler.is_lockstep else 2 * JOB_SECONDS
        job = run.make_job(target_update - run.update_count, seconds, records_batch=True)
        self.job_slot.submit(self._apply_seek_progress, jobs.run_training_job, job)

    def _apply_progress(self, progress: Progress) -> None:
        run, was_solved, previous_status = self.run, self.run.history.is_solved, self.run.status
        run.apply_progress(progress)
        self.run_tree.remove_prefix_branches()
        self._is_newly_solved = run.history.is_solved and not was_solved
        has_changed = self._is_stage_stale or self._is_newly_solved or run.status != previous_status
        if run.latest_update and (
            self._requested_update_count or has_changed or not self.playback.update
        ):
            self.playback.load_update(
                run.latest_update,
                should_finish=bool(self._requested_update_count) and self._should_play_through,
            )
        self._requested_update_count = max(self._requested_update_count - 1, 0)
        self._is_stage_stale = False
        self._needs_reference_scores = should_measure_reference_scores(run)

    def _store_reference_scores(self, scores: ReferenceScores) -> None:
        self.run.reference_scores, self._needs_reference_scores = scores, False

    def _apply_seek_progress(self, progress: Progress) -> None:
        assert self.pending_seek
        run, target_update, _ = self.pending_seek
        run.apply_progress(progress)
        if run.update_count >= target_update or not run.can_continue:
            self._finish_seek()

    def _finish_seek(self) -> None:
        assert self.pending_seek
        run, _, overrides = self.pending_seek
        self.switch_run(run)
        if overrides:
            self.apply_settings(overrides)

    def _load_latest_update_if_idle(self) -> bool:
        latest_update = self.run.latest_update
        if (
            latest_update is None
            or latest_update is self.playback.update
            or not self.playback.is_finished
        ):
            return False
        self.playback.load_update(latest_update)
        return True


class Sessions:
    """A registry with one `Session` per visited world. `current` is the active session."""

    def __init__(self, run_trees: Sequence[RunTree], trainer: Worker, is_lockstep: bool) -> None:
        self._trainer, self._is_lockstep = trainer, is_lockstep
        self._sessions_by_world: dict[str, Session] = {}
        for run_tree in run_trees:
            self._add_session(run_tree)
        self.current = next(iter(self._sessions_by_world.values()))

    @property
    def world_names(self) -> list[str]:
        return list(self._sessions_by_world)

    @property
    def available_world_names(self) -> list[str]:
        """The names of the built-in worlds, and of any other environments that have a run."""
        return list(WORLDS | self._sessions_by_world)

    @property
    def run_trees(self) -> list[RunTree]:
        """The run trees of all sessions, the current one first."""
        other_sessions = (
            session for session in self._sessions_by_world.values() if session is not self.current
        )
        return [session.run_tree for session in (self.current, *other_sessions)]

    def pop_warnings(self) -> list[str]:
        warnings: list[str] = []
        for session in self._sessions_by_world.values():
            warnings += session.run_tree.eviction_messages
            session.run_tree.eviction_messages.clear()
        return warnings

    def cycle_world(self, direction: int) -> None:
        names = self.available_world_names
        self.select_world(
            names[(names.index(self.current.run.world.name) + direction) % len(names)]
        )

    def select_world(self, name: str) -> None:
        run = self.current.run
        self.current.job_slot.cancel()
        if name not in self._sessions_by_world:
            self._add_session(
                RunTree(Run(make_settings({"env": name, "seed": run.initial_settings.seed})))
            )
        self.current = self._sessions_by_world[name]

    def start_run(self, run: Run) -> None:
        """Switch to `run`, and store the previous run of `run.world` as an inactive branch."""
        if session := self._sessions_by_world.get(run.world.name):
            session.switch_run(run)
        self.current = session or self._add_session(RunTree(run))

    def store_run(self, run: Run) -> None:
        """Add `run` without changing `current`, as an inactive branch if `run.world` has a session."""
        if session := self._sessions_by_world.get(run.world.name):
            session.run_tree.store_branches(run)
        else:
            self._add_session(RunTree(run))

    def add_run_trees(self, run_trees: Sequence[RunTree]) -> bool:
        """Add the loaded `run_trees` and switch to `run_trees[0]`.

        Return whether that world's previous run was stored as an inactive branch.
        """
        replaced_session = self._sessions_by_world.get(run_trees[0].run.world.name)
        for run_tree in reversed(run_trees):
            if previous_session := self._sessions_by_world.get(run_tree.run.world.name):
                previous_session.job_slot.cancel()
                run_tree.store_branches(
                    *previous_session.run_tree.inactive_branches, previous_session.run
                )
                run_tree.unopened_runs += previous_session.run_tree.unopened_runs
            self.current = self._add_session(run_tree)
        return (
            replaced_session is not None
            and replaced_session.run in self.current.run_tree.inactive_branches
        )

    def _add_session(self, run_tree: RunTree) -> Session:
        session = Session(run_tree, self._trainer, self._is_lockstep)
        self._sessions_by_world[run_tree.run.world.name] = session
        return session
