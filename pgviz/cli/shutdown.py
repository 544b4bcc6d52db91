"""Graceful shutdown after normal completion, a quit key, a signal or an exception.

Every output is attempted in order, and no failure or signal skips the remaining outputs.
"""

import ctypes
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from pgviz.api.execution import Output
from pgviz.cli.summary import print_run_summary
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.utils.errors import BadInputError, RunError, format_error, format_failure
from pgviz.utils.terminal import print_stderr

CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT = 2, 5, 6
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
WRITE_TIMEOUT_SECONDS = 10
"""The minimum delay after the first signal before a second signal aborts the current write."""


@contextmanager
def defer_console_close() -> Iterator[None]:
    """Convert a Windows console close event to SIGINT, and delay termination until the block exits.

    Windows ends the process as soon as the console control handlers return. The C runtime's
    handler only schedules Python's SIGBREAK handler, which therefore never runs. Windows still
    ends the process about 5 seconds after the event. Other platforms send SIGHUP instead.
    """
    if sys.platform == "win32":
        finished_event = threading.Event()

        def handle_event(event: int) -> bool:
            """Handle `event` on a thread created by Windows. Return False to call the next handler."""
            if event not in (CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT):
                return False
            signal.raise_signal(signal.SIGINT)  # no other signal wakes the main thread from a sleep
            finished_event.wait()
            return True

        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(handle_event)
        set_handler = ctypes.WinDLL("kernel32").SetConsoleCtrlHandler
        set_handler(handler, True)
        try:
            yield
        finally:
            finished_event.set()  # set before removing `handler`; removal blocks while a handler runs
            set_handler(handler, False)
    else:
        yield


class ShutdownHandler:
    """A context manager in which a signal requests a stop instead of terminating the process."""

    def __init__(self, run_trees: Sequence[RunTree]) -> None:
        self.signal: int | None = None
        self.on_stop: Callable[[], object] = lambda: None
        """The callback to run on a signal."""
        self.has_write_failure = False
        """Whether a requested output could not be written."""
        self._error: Exception | None = None
        self._is_interruptible = False
        self._writing_path: Path | None = None
        self._signal_time: float | None = None
        self._initial_states = {run.state for tree in run_trees for run in tree.runs if run.state}
        self._previous_handlers: dict[int, Any] = {}
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        for name in SIGNALS:
            if number := getattr(signal, name, None):
                is_under_nohup = name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
                if not is_under_nohup:
                    self._previous_handlers[number] = signal.signal(number, self._on_signal)
        self._exit_stack.enter_context(defer_console_close())
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Record any exception or interrupt from the block, so that execution continues to `finish_runs`."""
        try:
            yield
        except KeyboardInterrupt:
            self.signal = self.signal or signal.SIGINT
        except Exception as error:
            self._error = self._error or error

    @contextmanager
    def allow_interrupt(self) -> Iterator[None]:
        """Raise `KeyboardInterrupt` in the block on a signal. The block must be safe to abandon."""
        self._is_interruptible = True
        try:
            if self.signal:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_interruptible = False

    def finish_runs(
        self,
        members: Sequence[Run],
        saved_runs: Sequence[Run],
        outputs: Sequence[Output],
        has_summary: bool = True,
    ) -> int:
        """Write `outputs`, print a summary of `members` if `has_summary`, and return the exit status.

        `saved_runs` lists every run contained in `outputs`.
        """
        members[0].failure = self._error or members[0].failure
        has_new_work = any(
            run.has_progress and run.state not in self._initial_states for run in saved_runs
        )
        self.write_outputs(
            output
            for output in outputs
            if output.path and (has_new_work or self._can_write_without_new_work(output, members))
        )
        if not has_summary:
            return self.finish_command(0)
        self._print_unexpected_traceback()
        return self._get_exit_status(print_run_summary(members))

    def write_outputs(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if output.path and output.is_permitted():
                is_written = self._write_output(output.path, output.write)
                self.has_write_failure |= not is_written and output.kind != "autosave"

    def finish_command(self, command_status: int) -> int:
        """Print any recorded error, and return the exit status.

        The equivalent of `finish_runs` for commands that train no `Run`.
        """
        self._print_unexpected_traceback()
        if self._error:
            print_stderr(format_error(self._error))
        return self._get_exit_status(command_status or int(bool(self._error)))

    def _print_unexpected_traceback(self) -> None:
        if self._error and not isinstance(self._error, BadInputError | RunError):
            print_stderr("".join(traceback.format_exception(self._error)).rstrip())

    def _get_exit_status(self, command_status: int) -> int:
        return 128 + self.signal if self.signal else command_status or int(self.has_write_failure)

    def _can_write_without_new_work(self, output: Output, members: Sequence[Run]) -> bool:
        """Return whether to write `output` when no new updates were trained.

        A failed or interrupted run never overwrites an existing file.
        """
        assert output.path
        has_failed = any(member.failure for member in members)
        if not (has_failed or self.signal or any(member.is_non_finite for member in members)):
            return True
        # Write a screenshot even after a failure, because the image contains the error message.
        return not output.path.is_file() and (output.kind == "image" or not has_failed)

    def _write_output(self, path: Path, write: Callable[[Path], object]) -> bool:
        self._writing_path, self._signal_time = path, None
        try:
            write(path)
        except (Exception, KeyboardInterrupt) as error:
            self._writing_path = None
            print_stderr(format_failure(f"write {path}", error))
            return False
        self._writing_path = None
        return True

    def _on_signal(self, number: int, _: object) -> None:
        self.signal = self.signal or number
        self.on_stop()
        if self._is_interruptible:
            self._is_interruptible = False
            raise KeyboardInterrupt
        if self._writing_path and self._signal_time is None:
            self._signal_time = time.monotonic()
        elif (
            self._writing_path
            and time.monotonic() - (self._signal_time or 0) > WRITE_TIMEOUT_SECONDS
        ):
            raise KeyboardInterrupt
