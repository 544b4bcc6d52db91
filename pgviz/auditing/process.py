"""Run a script in a child process and exchange `TracerCommands` and `TracerMessage` objects."""

import math
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Protocol

import pgviz
from pgviz.auditing.messages import AUTH_KEY_VARIABLE, TracerCommands, TracerMessage
from pgviz.auditing.scratch import INSTALLED_FLAG, FileChanges, ScratchDirectory
from pgviz.auditing.trace_log import TraceLog
from pgviz.auditing.traces import Termination, UpdateStats

SHUTDOWN_TIMEOUT_SECONDS, EXIT_TIMEOUT_SECONDS = 1.0, 0.5
POLL_INTERVAL_SECONDS = 0.1
"""The longest blocking wait. Windows delivers Ctrl-C only between waits."""
HEADLESS_VARIABLES = {
    "MPLBACKEND": "Agg",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}
"""The variables that prevent the script from blocking on a window."""
# The child imports pgviz from the parent's installation. `host.main` then resets `sys.path[0]`.
# The child ignores SIGINT from startup, including while it imports torch: the parent handles Ctrl-C.
BOOTSTRAP_CODE = (
    f"import sys; sys.path[0] = {str(Path(pgviz.__file__).parents[1])!a}; "
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"hasattr(sys, {INSTALLED_FLAG!r}) or "
    "sys.exit('pgviz: could not redirect file writes: the sitecustomize hook was not installed.')"
)
# Garbage collection would only slow the imports down.
HOST_CODE = f"import gc; gc.disable(); from {__package__}.host import main; gc.freeze(); gc.enable(); main()"

type OutputFile = IO[bytes] | int | None
"""The destination of stdout and stderr: a file, `subprocess.DEVNULL`, or None for pgviz's streams."""


@dataclass(frozen=True)
class LaunchRequest:
    """The initial state of a process that runs `host.main`."""

    arguments: list[str]
    environment: dict[str, str]
    working_directory: Path
    overlay_arguments: tuple[Any, ...]
    """The arguments of the `Overlay`. A new interpreter gets them through `environment` instead."""


class ChildProcess(Protocol):
    """The methods of `subprocess.Popen` that `ScriptProcess` requires."""

    def wait(self, timeout: float | None = None) -> int: ...

    def kill(self) -> None: ...


def spawn_host(request: LaunchRequest, output: OutputFile) -> ChildProcess:
    """Run `host.main` in a new interpreter."""
    return subprocess.Popen(
        [sys.executable, "-c", f"{BOOTSTRAP_CODE}; {HOST_CODE}", *request.arguments],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        cwd=request.working_directory,
        env=request.environment,
    )


class ScriptProcess:
    """A child process that runs `script`, and writes its stdout and stderr to `output`.

    The process exits on `close` or when pgviz exits. File writes go to a scratch directory, and
    are discarded unless `keep_files` is set. The default `environment` is the user's, since a
    thread count can change a sum's last bit.
    """

    def __init__(
        self,
        script: Path,
        arguments: Sequence[str],
        commands: TracerCommands,
        keep_files: bool = False,
        *,
        output: OutputFile = None,
        environment: Mapping[str, str] = pgviz.ORIGINAL_ENVIRON,
        working_directory: Path = Path(),
        launch: Callable[[LaunchRequest, Any], ChildProcess] = spawn_host,
    ) -> None:
        self._scratch = ScratchDirectory(
            script, {**environment, **HEADLESS_VARIABLES}, keep_files, working_directory
        )
        self.messages: SimpleQueue[TracerMessage] = SimpleQueue()
        self._commands, self._commands_lock = commands, threading.Lock()
        self._connection: Connection | None = None
        self._start_time = math.inf
        """The time at which the child had imported torch and started the script."""
        self._auth_key = secrets.token_bytes(16)
        self._listener = Listener(authkey=self._auth_key)
        request = LaunchRequest(
            [str(self._listener.address), str(script), *arguments],
            self._scratch.environment | {AUTH_KEY_VARIABLE: self._auth_key.hex()},
            working_directory.absolute(),
            self._scratch.overlay_arguments,
        )
        self._process = launch(request, output)
        self._receiver_thread = threading.Thread(target=self._receive_messages, daemon=True)
        self._receiver_thread.start()
        threading.Thread(target=self._unblock_listener_on_exit, daemon=True).start()

    def send_commands(self, commands: TracerCommands) -> None:
        with self._commands_lock, suppress(OSError):
            has_changed, self._commands = commands != self._commands, commands
            if has_changed and self._connection:
                self._connection.send(commands)

    def receive_updates(
        self, trace_log: TraceLog, timeout_seconds: float, should_stop: Callable[[], object]
    ) -> Iterator[UpdateStats]:
        """Add each update to `trace_log` and yield it, until the script ends or `should_stop()`.

        A stall, or a run time above `timeout_seconds`, sets a failed `trace_log.termination`.
        """
        while not (trace_log.termination or should_stop()):
            try:
                message = self.messages.get(timeout=POLL_INTERVAL_SECONDS)
            except Empty:
                message = TracerMessage()
            for stats, trace in message.updates:
                trace_log.add_update(stats, trace)
                yield stats
            if message.termination:
                trace_log.termination = message.termination
            elif message.stall_message:
                advice = "For a slow script, increase the --patience timeout."
                trace_log.termination = Termination("failed", f"{message.stall_message} {advice}")
            elif time.monotonic() - self._start_time > timeout_seconds:
                trace_log.termination = Termination(
                    "failed",
                    f"The script timed out after {timeout_seconds:g} seconds. "
                    "For a slow script, increase --timeout.",
                )

    def close(self, has_script_finished: bool = False) -> FileChanges:
        """Stop the process. If `has_script_finished`, first wait briefly for it to close its files."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SHUTDOWN_TIMEOUT_SECONDS if has_script_finished else 0)
        if self._connection:  # after `kill`, each of the script's workers would print a traceback
            self.send_commands(TracerCommands(should_exit=True))
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.wait()
        return self._scratch.close()

    def _receive_messages(self) -> None:
        has_ended = False
        with suppress(EOFError, OSError, AuthenticationError):
            with self._listener:
                connection = self._listener.accept()
            with self._commands_lock:
                self._connection, self._start_time = connection, time.monotonic()
                connection.send(self._commands)
            while True:
                message: TracerMessage = connection.recv()
                self.messages.put(message)
                has_ended |= bool(message.termination and message.termination.kind != "abandoned")
        status = self._process.wait()
        if not has_ended:
            reason = f"The script's process exited unexpectedly with status {status}."
            self.messages.put(TracerMessage(termination=Termination("failed", reason)))

    def _unblock_listener_on_exit(self) -> None:
        """Wait for the child process to exit, and unblock `accept` if the child never connected."""
        self._process.wait()
        if self._connection is None:
            with suppress(OSError, EOFError, AttributeError):
                Client(self._listener.address, authkey=self._auth_key).close()
