"""One execution of a watched script: rate limiting, auditing, and playback of its updates."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import Empty
from subprocess import DEVNULL

import numpy as np

from pgviz.app.playback import SLOW, TURBO, Playback, Speed
from pgviz.app.workers import JobSlot
from pgviz.auditing.analysis_job import AnalysisJob, run_analysis_job
from pgviz.auditing.diagnosis import compute_verdict
from pgviz.auditing.episodes import get_world_and_settings, has_playable_episode
from pgviz.auditing.messages import TracerCommands, TracerMessage
from pgviz.auditing.process import ScriptProcess
from pgviz.auditing.scratch import FileChanges
from pgviz.auditing.trace_log import Evidence, TraceLog
from pgviz.auditing.traces import EnvDescription, ExperimentResults, UpdateStats, UpdateTrace
from pgviz.auditing.verdict import Verdict
from pgviz.records import Update, UpdateMetrics
from pgviz.runs.history import History

STEPS_PER_SECOND = 400
"""The script's environment steps per second at normal speed. CartPole typically takes 1 to 2 minutes."""
MAX_TRACES_PER_EPISODE = 200
TURBO_UNTRACED_STEP_RATIO = 12
"""Untraced steps per traced step at turbo speed. Tracing makes an update about four times slower."""


@dataclass(frozen=True)
class Script:
    path: Path
    arguments: Sequence[str]
    max_updates: float = math.inf
    """The number of updates after which the script is stopped."""


class ScriptSession:
    """One process of `script`. With `is_lockstep`, each frame waits for the process, as in a headless run."""

    def __init__(self, script: Script, job_slot: JobSlot, is_lockstep: bool) -> None:
        self._script, self._job_slot, self._is_lockstep = script, job_slot, is_lockstep
        self.trace_log, self.playback = TraceLog(), Playback()
        self.history = History(math.inf, 1)
        self.env_description: EnvDescription | None = None
        self.verdict = Verdict()
        self.is_verdict_final = False
        """Whether the verdict is based on enough updates to report a fault."""
        self.stall_message = ""
        self._pending_stats: list[UpdateStats] = []
        self._trace_buffer: list[UpdateTrace] = []
        self._playback_traces: Sequence[UpdateTrace] = ()
        self._next_update: Update | None = None
        self._is_verdict_stale = self._is_verdict_pending = False
        self._is_stepping = self._has_stopped = self._is_buffering = False
        self._update_limit: float = 1
        self._requested_trace_count = self._received_trace_count = 0
        """The numbers of update traces requested and received for playback."""
        self._step_budget, self._next_trace_step = 0.0, 0
        self._process = ScriptProcess(
            script.path, script.arguments, self._build_commands(False), keep_files=True
        )
        self._experiment_process: ScriptProcess | None = None
        """A second copy of the script, which runs the experiments while the first continues to train."""
        self._has_experiments = False

    @property
    def is_over(self) -> bool:
        """Whether the script has ended and all of its data has been analyzed."""
        is_idle = not (
            self._job_slot.pending
            or self._playback_traces
            or self._is_verdict_stale
            or self._experiment_process
        )
        return self._has_stopped and (is_idle or bool(self._job_slot.failure))

    def compute_final_verdict(self) -> Verdict:
        """Return the verdict on all received updates. The displayed verdict may be older."""
        if self.is_verdict_final and not (self._is_verdict_stale or self._is_verdict_pending):
            return self.verdict
        return compute_verdict(self.trace_log.copy_evidence())

    def close(self) -> FileChanges:
        self._job_slot.cancel()
        if self._experiment_process:
            self._finish_experiments(
                ExperimentResults(problem="pgviz quit before the reruns ended")
            )
        return self._process.close(self.trace_log.has_script_finished)

    def advance_time(
        self, seconds: float, speed: Speed, is_paused: bool, should_quit: Callable[[], bool]
    ) -> None:
        self._poll_messages(should_quit)
        self._poll_experiments(should_quit)
        self.playback.advance_time(seconds, speed, is_paused)
        if self._next_update and (
            self.playback.update is None
            or (self.playback.is_finished and (self._is_stepping or not is_paused))
        ):
            self.show_next_update()
        self._submit_analysis_job()
        self._throttle_script(seconds, speed, is_paused)

    def show_next_update(self) -> None:
        if self._next_update:
            self.playback.load_update(self._next_update)
            self._next_update, self._is_stepping = None, False

    def step_forward(self) -> None:
        """Advance playback by one step, or to the next update if the episode has finished."""
        if self.playback.is_finished:
            self._is_stepping = True
        else:
            self.playback.step_forward()

    def _throttle_script(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        update_count, playback = self.trace_log.update_count, self.playback
        is_episode_ending = playback.update is None or playback.position >= playback.episode_length
        needs_episode = (
            self._is_stepping or playback.update is None or (is_episode_ending and not is_paused)
        )
        is_episode_pending = self._next_update or self._playback_traces or self._job_slot.pending
        is_throttled = (
            speed is TURBO and not is_paused and self.trace_log.step_count < self._next_trace_step
        )
        if (
            needs_episode
            and not (is_episode_pending or is_throttled)
            and self._requested_trace_count == self._received_trace_count
        ):
            self._requested_trace_count += 1
        if is_paused or speed is SLOW:  # the script advances only to produce a requested trace
            self._update_limit = min(self._update_limit, update_count + self._is_lockstep)
            self._step_budget = self.trace_log.step_count
        elif speed is TURBO or not self.trace_log.has_enough_data:
            self._update_limit = update_count + 1 if self._is_lockstep else math.inf
            self._step_budget = self.trace_log.step_count
        else:
            self._step_budget += seconds * STEPS_PER_SECOND * speed.rate_multiplier
            self._step_budget = min(self._step_budget, self.trace_log.step_count + STEPS_PER_SECOND)
            steps_per_update = max(self.trace_log.step_count / max(update_count, 1), 1)
            self._update_limit = update_count + max(
                math.ceil((self._step_budget - self.trace_log.step_count) / steps_per_update), 0
            )
        # An episode that spans several updates requires a trace of every one of those updates.
        self._process.send_commands(
            self._build_commands(is_paused or speed is SLOW or self._is_buffering)
        )

    def _build_commands(self, should_trace_all: bool) -> TracerCommands:
        return TracerCommands(
            self._update_limit,
            self._script.max_updates,
            should_run_experiments=False,
            requested_trace_count=self._requested_trace_count,
            should_trace_all=should_trace_all,
        )

    def _poll_messages(self, should_quit: Callable[[], bool]) -> None:
        """Process the tracer's messages. In lockstep, block until `_update_limit` is reached."""
        while True:
            is_running = (
                self.trace_log.update_count < self._update_limit
                or self._requested_trace_count > self._received_trace_count
            )
            should_block = (
                self._is_lockstep
                and is_running
                and not (self.trace_log.termination or self.stall_message or should_quit())
            )
            try:
                self._handle_message(self._process.messages.get(block=should_block, timeout=0.1))
            except Empty:
                if not should_block:
                    return

    def _poll_experiments(self, should_quit: Callable[[], bool]) -> None:
        """Start the experiments once the script is known to update, and collect their results."""
        trace_log, script = self.trace_log, self._script
        if trace_log.initial_traces and not (self._has_experiments or self._experiment_process):
            commands = TracerCommands(
                stop_at=script.max_updates,
                should_stop_on_enough_data=True,
                should_stop_without_updates=True,
            )
            self._experiment_process = ScriptProcess(
                script.path, script.arguments, commands, output=DEVNULL
            )
        while process := self._experiment_process:
            is_awaited = trace_log.has_enough_data or self._has_stopped
            should_block = self._is_lockstep and is_awaited and not should_quit()
            try:
                message = process.messages.get(block=should_block, timeout=0.1)
            except Empty:
                if should_block:
                    continue
                return
            if message.termination or message.stall_message:
                results = message.termination and message.termination.experiments
                self._finish_experiments(
                    results or ExperimentResults(problem="a second run of it failed")
                )

    def _finish_experiments(self, results: ExperimentResults) -> None:
        assert self._experiment_process
        # Closing waits for the process, which would drop frames.
        threading.Thread(target=self._experiment_process.close).start()
        self._experiment_process, self._has_experiments = None, True
        self.trace_log.experiments, self._is_verdict_stale = results, True

    def _handle_message(self, message: TracerMessage) -> None:
        trace_log = self.trace_log
        for update_stats, trace in message.updates:
            # Traces requested only for playback are too numerous to audit.
            should_audit = trace_log.should_trace_next_update
            trace_log.add_update(update_stats, trace if should_audit else None)
            self._is_verdict_stale |= bool(trace and should_audit)
            self._pending_stats.append(update_stats)
            self._buffer_trace(trace)
        if message.updates:
            self._extend_history()
            if trace_log.termination and trace_log.termination.kind == "abandoned":
                trace_log.termination = None  # the timeout was premature
        if message.termination:
            trace_log.termination, self._is_verdict_stale = message.termination, True
            self._has_stopped = message.termination.kind != "abandoned"
            self.env_description = self.env_description or message.env_description
            self._playback_traces = self._playback_traces or self._trace_buffer
            self._trace_buffer = []
        if message.stall_message is not None:
            self.stall_message = message.stall_message

    def _buffer_trace(self, trace: UpdateTrace | None) -> None:
        if trace is None:
            self._trace_buffer = []
            return
        # `_is_buffering` persists across an untraced update, since an update can precede the trace request.
        self._is_buffering |= self._requested_trace_count > self._received_trace_count
        self.env_description = self.env_description or trace.env_description
        self._received_trace_count = self._requested_trace_count
        self._trace_buffer.append(trace)
        if (
            has_playable_episode(self._trace_buffer)
            or len(self._trace_buffer) >= MAX_TRACES_PER_EPISODE
        ):
            step_count = sum(len(buffered_trace.rollout) for buffered_trace in self._trace_buffer)
            self._next_trace_step = max(
                self._next_trace_step,
                self.trace_log.step_count + TURBO_UNTRACED_STEP_RATIO * step_count,
            )
            self._playback_traces = self._trace_buffer
            self._trace_buffer = []
            self._is_buffering = False

    def _extend_history(self) -> None:
        pending_stats = self._pending_stats
        if self.env_description and (
            len(self.history) or any(stats.scores for stats in pending_stats)
        ):
            score_totals = np.array([[sum(stats.scores)] for stats in pending_stats], float)
            episode_counts = np.array([len(stats.scores) for stats in pending_stats])
            step_counts = np.array([stats.step_count for stats in pending_stats])
            self.history.goal = get_world_and_settings(self.env_description)[0].goal
            self.history.extend(
                UpdateMetrics(
                    score_totals,
                    np.zeros((0, 1)),
                    episode_counts,
                    step_counts,
                    np.zeros_like(score_totals, np.float32),
                )
            )
            self._pending_stats = []

    def _submit_analysis_job(self) -> None:
        if not (self._job_slot.is_free and (self._playback_traces or self._is_verdict_stale)):
            return
        trace_log, is_stale = self.trace_log, self._is_verdict_stale
        is_final = trace_log.has_enough_data or bool(trace_log.termination)
        is_waiting = self._experiment_process is not None
        job = AnalysisJob(
            None if is_stale else self.verdict,
            trace_log.copy_evidence() if is_stale else Evidence(),
            self._playback_traces,
        )
        self._playback_traces = ()
        self._is_verdict_stale = False
        self._is_verdict_pending = is_stale

        def store_result(result: tuple[Verdict, Update | None]) -> None:
            self.verdict = result[0] if is_stale else self.verdict
            self._next_update = result[1] or self._next_update
            # Only a fault or a matching formula is conclusive before the experiments end.
            is_conclusive = not is_waiting or self.verdict.has_failed or self.verdict.status != 2
            self.is_verdict_final, self._is_verdict_pending = is_final and is_conclusive, False

        self._job_slot.submit(store_result, run_analysis_job, job)
