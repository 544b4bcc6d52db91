"""The entry point of the script's process.

`sys.argv` holds the parent's listener address, the script's path and the script's arguments.
"""

import io
import multiprocessing
import os
import re
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Client, Connection
from pathlib import Path
from types import FrameType
from typing import NoReturn

from pgviz.auditing import loader
from pgviz.auditing.experiments.rerun import ScriptRerunner
from pgviz.auditing.experiments.runner import run_experiments
from pgviz.auditing.messages import AUTH_KEY_VARIABLE, TracerCommands, TracerMessage
from pgviz.auditing.trace_log import TraceLog
from pgviz.auditing.tracer.script_tracer import ScriptTracer
from pgviz.auditing.traces import ExperimentResults, Termination, UpdateStats, UpdateTrace
from pgviz.learning.compiler import defer_compiler_import
from pgviz.plugins.user_errors import format_location, locate_in_stack
from pgviz.utils import terminal
from pgviz.utils.errors import BadInputError, format_error

SEND_INTERVAL_SECONDS = 0.05
STALL_CHECK_INTERVAL_SECONDS = 0.5
STARTUP_TIMEOUT_SECONDS = 120
"""The stall timeout while a vector environment starts its workers."""
VECTOR_ENV_PATTERN = re.compile(r"(Vec|Vector|Parallel)Env\.")
EXPERIMENT_TIMEOUT_SECONDS = 120


class ScriptHost:
    """A `TraceListener` that forwards updates to the parent process and pauses the script on command."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._send_lock = connection, threading.Lock()
        self._commands: TracerCommands = connection.recv()
        self._commands_changed = threading.Condition()
        self._trace_log = TraceLog()
        self._pending_updates: list[tuple[UpdateStats, UpdateTrace | None]] = []
        self._last_send_time, self._delivered_trace_count = 0.0, 0
        self._is_paused = False
        self._rerunner = ScriptRerunner()
        self.tracer = ScriptTracer(self)

    def run_script(self, script: str) -> None:
        for thread_target in (self._receive_commands, self._watch_for_stalls):
            threading.Thread(target=thread_target, daemon=True).start()
        error = None
        with self.tracer:
            try:
                loader.run_script(script)
            except BaseException as script_error:
                error = script_error
            termination = self.tracer.finish_tracing(error)
        if termination.kind == "failed" and not isinstance(
            error, SystemExit | EOFError | BadInputError | ModuleNotFoundError
        ):
            _print_traceback(error)
        self._send_termination(termination)

    def should_trace_next_update(self) -> bool:
        trace_log, commands = self._trace_log, self._commands
        is_last = trace_log.update_count + 2 >= commands.stop_at
        return (
            is_last
            or trace_log.should_trace_next_update
            or commands.is_trace_requested(self._delivered_trace_count)
        )

    def on_update(self, stats: UpdateStats, trace: UpdateTrace | None) -> None:
        trace_log = self._trace_log
        trace_log.add_update(stats, trace)
        trace_log.later_traces.clear()
        self._pending_updates.append((stats, trace))
        if trace:
            self._delivered_trace_count = self._commands.requested_trace_count
        if self._commands.should_stop(trace_log):
            self._stop_script(Termination("stopped"))
        if (
            trace
            or self._should_pause()
            or time.monotonic() > self._last_send_time + SEND_INTERVAL_SECONDS
        ):
            self._send_message()
        if self._should_pause():
            terminal.flush_streams()
            with self._commands_changed:
                self._is_paused = True
                self._commands_changed.wait_for(lambda: not self._should_pause())
                self._is_paused = False

    def on_trace_abandoned(self, termination: Termination) -> None:
        if self._commands.should_stop_without_updates or termination.kind == "failed":
            self._stop_script(termination)
        self._send_message(termination=termination)

    def _should_pause(self) -> bool:
        is_trace_pending = self._commands.requested_trace_count > self._delivered_trace_count
        return self._trace_log.update_count >= self._commands.pause_at and not is_trace_pending

    def _send_message(
        self, termination: Termination | None = None, stall_message: str | None = None
    ) -> None:
        with self._send_lock:
            updates, self._pending_updates = self._pending_updates, []
            self._last_send_time = time.monotonic()
            try:
                env_description = self.tracer.env_monitor.env_description
                self._connection.send(
                    TracerMessage(
                        updates,
                        termination,
                        stall_message,
                        env_description if termination else None,
                    )
                )
            except OSError:
                _exit_process()

    def _stop_script(self, termination: Termination) -> NoReturn:
        self.tracer.__exit__()
        self._send_termination(termination)
        _exit_process()

    def _send_termination(self, termination: Termination) -> None:
        """Send `termination`, with the results of the experiments if they were requested."""
        terminal.flush_streams()
        termination = replace(termination, adaptations=dict(loader.adaptations))
        traces = self._trace_log.initial_traces
        if self._commands.should_run_experiments and any(
            trace.has_scored_steps for trace in traces
        ):
            self._send_message()
            termination = replace(termination, experiments=self._run_experiments(termination))
        self._send_message(termination=termination)

    def _run_experiments(self, termination: Termination) -> ExperimentResults:
        def on_timeout() -> None:
            problem = f"its reruns took over {EXPERIMENT_TIMEOUT_SECONDS} seconds"
            self._send_message(replace(termination, experiments=ExperimentResults(problem=problem)))
            _exit_process()

        self._is_paused = True  # the timer replaces the stall check
        with Path(os.devnull).open("w") as null_device:
            for descriptor in (1, 2):
                os.dup2(null_device.fileno(), descriptor)
        (timer := threading.Timer(EXPERIMENT_TIMEOUT_SECONDS, on_timeout)).start()
        try:
            traces = self._trace_log.initial_traces
            return run_experiments(self._rerunner, traces, self.tracer.is_manual_ascent)
        except Exception as error:
            return ExperimentResults(problem=f"pgviz could not rerun it: {format_error(error)}")
        finally:
            timer.cancel()

    def _receive_commands(self) -> None:
        with suppress(EOFError, OSError):  # the parent closed the connection or exited
            while not (commands := self._connection.recv()).should_exit:
                with self._commands_changed:
                    self._commands = commands
                    self._commands_changed.notify()
        _exit_process()

    def _watch_for_stalls(self) -> None:
        tracer, main_thread_id = self.tracer, threading.main_thread().ident or 0
        last_progress, last_progress_time, is_stall_reported = None, time.monotonic(), False
        while True:
            time.sleep(STALL_CHECK_INTERVAL_SECONDS)
            # A backward pass counts as progress only if the script's environment is traced.
            backward_count = tracer.backward_count if tracer.traced_call_count else 0
            progress = tracer.traced_call_count, backward_count, len(sys.modules)
            if progress != last_progress or self._is_paused:
                last_progress, last_progress_time = progress, time.monotonic()
                if is_stall_reported:
                    is_stall_reported = False
                    self._send_message(stall_message="")
            elif not is_stall_reported:
                frame = sys._current_frames().get(main_thread_id)
                stack = list(traceback.walk_stack(frame)) if frame else []
                if message := self._describe_stall(time.monotonic() - last_progress_time, stack):
                    is_stall_reported = True
                    self._send_message(stall_message=message)

    def _describe_stall(self, idle_seconds: float, stack: list[tuple[FrameType, int]]) -> str:
        """Return the reason that the script made no progress, or "" if it may still make some."""
        tracer, timeout = self.tracer, self._commands.stall_timeout_seconds
        if tracer.traced_call_count <= 1 and any(
            VECTOR_ENV_PATTERN.search(frame.f_code.co_qualname) for frame, _ in stack
        ):
            timeout = max(timeout, STARTUP_TIMEOUT_SECONDS)
        if idle_seconds <= timeout:
            return ""
        duration = f"{timeout:g} seconds{format_location(locate_in_stack(stack))}"
        if not tracer.traced_call_count and (
            tracer.env_monitor.call_count or multiprocessing.active_children()
        ):
            return (
                f"The script's main thread took no environment step for {duration}. "
                "Other threads and processes are not traced."
            )
        if not tracer.traced_call_count and tracer.backward_count:
            return (
                f"The script trained for {duration} without a step in a Gymnasium environment. "
                "Its environment must subclass `gymnasium.Env`."
            )
        return f"The script has made no `step()` or `backward()` call for {duration}."


def _exit_process() -> NoReturn:
    """Exit without unwinding, so that no `finally` in the script overwrites a trained policy."""
    children = multiprocessing.active_children()
    sys.setswitchinterval(1)  # keep the script's thread from running after `children` are killed
    for child in children:
        child.kill()
    os._exit(0)


def _print_traceback(error: BaseException | None) -> None:
    """Print the traceback of `error`, omitting the frames of the tracer and `runpy`."""
    assert error
    summary = traceback.TracebackException.from_exception(error)
    package_directory = str(Path(__file__).parent)
    frames = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((package_directory, "<frozen runpy"))
    ]
    summary.stack = traceback.StackSummary.from_list(frames)
    sys.stderr.write("".join(summary.format()))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a kill would lose output buffered for a pipe
        sys.stdout.reconfigure(line_buffering=True)
    # Stopping the script abandons its semaphores. multiprocessing removes them, and would warn.
    sys.warnoptions.append("ignore:resource_tracker:UserWarning")
    defer_compiler_import()
    address, *sys.argv = sys.argv[1:]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    connection = Client(address, authkey=bytes.fromhex(os.environ.pop(AUTH_KEY_VARIABLE)))
    ScriptHost(connection).run_script(sys.argv[0])
