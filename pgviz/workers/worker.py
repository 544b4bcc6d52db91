"""A worker process that runs function calls asynchronously and never outlives its parent."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from pgviz.envs import isolation
from pgviz.plugins import watchdog
from pgviz.utils import terminal
from pgviz.utils.errors import BadInputError, RunError, format_error

CANCEL_TIMEOUT_SECONDS = 8.0
"""The timeout after which a cancelled call that is still running has its process killed."""
SHUTDOWN_TIMEOUT_SECONDS = 2.0
"""The timeout for a worker process to close its environments and exit."""
PICKLE_PROTOCOL = 4
"""The protocol for all messages. Protocol 5 keeps buffer views that triple a small checkpoint's memory."""
SPAWN_CONTEXT = multiprocessing.get_context("spawn")


class WorkerDiedError(RunError):
    """The worker process exited before it returned a result."""

    was_killed = False
    """Whether the cause was SIGKILL or SIGTERM rather than a crash."""


class Worker:
    """One spawned process, started by the first call and respawned by the first call after a crash.

    `ProcessPoolExecutor` would outlive a killed parent, and cannot stop a running call.

    Args:
        is_low_priority: Whether to raise the process's niceness and exclude the first CPU core.
        initializer: A picklable function that each new process calls first.
        on_stall: Called on a background thread with the description of each stall.
        is_daemon: Whether the process is daemonic, which forbids `multiprocessing` children.
    """

    def __init__(
        self,
        is_low_priority: bool = False,
        *,
        initializer: Callable[[], object] | None = None,
        on_stall: Callable[[str], object] | None = None,
        is_daemon: bool = True,
    ) -> None:
        self._is_low_priority, self._is_daemon = is_low_priority, is_daemon
        self._initializer, self._on_stall = initializer, on_stall
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._start_lock = threading.Lock()
        self._keepalive_pipe: Connection | None = None
        self._is_closed = False
        self.process: BaseProcess | None = None
        self.stall_message = ""
        """The watchdog's message for the running call, or "" if the call is not stalled."""

    @property
    def is_alive(self) -> bool:
        return (process := self.process) is not None and process.is_alive()

    def start(self) -> None:
        """Spawn the process from the calling thread. The worker must be idle and not alive."""
        self._pipe, child_pipe = SPAWN_CONTEXT.Pipe()
        child_keepalive_pipe, self._keepalive_pipe = SPAWN_CONTEXT.Pipe(duplex=False)
        arguments = child_pipe, child_keepalive_pipe, self._is_low_priority, self._initializer
        process = SPAWN_CONTEXT.Process(target=_serve_calls, args=arguments, daemon=self._is_daemon)
        with child_pipe, child_keepalive_pipe:
            process.start()
            self.process = process

    def submit[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        """Queue `function(*arguments)`. Calls run one at a time, in order."""
        return self._executor.submit(self._call_function_in_process, function, arguments)

    def cancel_call(self, future: Future[Any]) -> None:
        """Cancel `future`. If the call is running, kill the process after `CANCEL_TIMEOUT_SECONDS`."""
        if not future.cancel():
            timer = threading.Timer(CANCEL_TIMEOUT_SECONDS, self.kill)
            timer.daemon = True
            timer.start()
            future.add_done_callback(lambda _: timer.cancel())

    def replace_process(self) -> None:
        """Discard the process, so that the next call spawns a new process and reimports user code."""
        if self.stall_message:
            self.stall_message = ""
            self.kill()
        self._executor.submit(self._discard_process)

    def kill(self) -> None:
        """Kill the process immediately. A running call raises `WorkerDiedError`."""
        if process := self.process:
            process.kill()

    def close(self) -> None:
        """Stop the process, cancel queued calls and wait for the process to exit."""
        with self._start_lock:
            self._is_closed = True
            self._stop_process()
        self._executor.shutdown(cancel_futures=True)
        if self.process:
            self.process.join()

    def _discard_process(self) -> None:
        self._stop_process()
        self.process = None

    def _stop_process(self) -> None:
        """Close the keepalive pipe to request an exit. Kill the process after `SHUTDOWN_TIMEOUT_SECONDS`."""
        if self._keepalive_pipe:
            self._keepalive_pipe.close()
        if process := self.process:
            process.join(SHUTDOWN_TIMEOUT_SECONDS)
            process.kill()

    def _call_function_in_process[Result](
        self, function: Callable[..., Result], arguments: tuple[Any, ...]
    ) -> Result:
        with self._start_lock:
            if self.process is None and not self._is_closed:
                self.start()
        try:
            self._pipe.send_bytes(pickle.dumps((function, arguments), PICKLE_PROTOCOL))
            while isinstance(message := self._pipe.recv(), str):
                self.stall_message = message
                if message and self._on_stall:
                    self._on_stall(message)
        except EOFError, OSError:
            exit_code = None
            if process := self.process:
                process.join(1)
                exit_code, self.process = process.exitcode, None
            suffix = "" if exit_code is None else f" (exit code {exit_code})"
            worker_error = WorkerDiedError(f"The worker process crashed or was killed{suffix}.")
            worker_error.was_killed = exit_code in (-9, -15)
            raise worker_error from None
        finally:
            self.stall_message = ""
        result, error, notes = message
        terminal.pending_notes.extend(notes)
        if error:
            raise error
        return result


def _serve_calls(
    pipe: Connection,
    keepalive_pipe: Connection,
    is_low_priority: bool,
    initializer: Callable[[], object] | None,
) -> None:
    """Run the calls received on `pipe`. Send stalls as strings and results as tuples."""
    # SIGINT and SIGHUP reach the whole process group. Only the parent handles the signals.
    for name in ("SIGINT", "SIGHUP"):
        if signal_number := getattr(signal, name, None):
            signal.signal(signal_number, signal.SIG_IGN)
    call_lock, send_lock = threading.Lock(), threading.Lock()
    threading.Thread(
        target=_exit_on_disconnect, args=(keepalive_pipe, call_lock), daemon=True
    ).start()
    if is_low_priority:
        _lower_priority()
    if initializer:
        initializer()

    def send_message(message: object) -> None:
        with send_lock:
            pipe.send_bytes(pickle.dumps(message, PICKLE_PROTOCOL))

    with suppress(EOFError, OSError), watchdog.watch_for_stalls(send_message):
        while True:
            function, arguments = pipe.recv()
            response: tuple[Any, Exception | None]
            try:
                with call_lock:
                    response = function(*arguments), None
            except (BadInputError, RunError) as error:
                response = None, error
            except Exception as error:  # the parent may be unable to unpickle a user's exception
                response = None, RunError(format_error(error))
            send_message((*response, terminal.pop_pending_notes()))


def _lower_priority() -> None:
    """Raise this process's niceness and remove the first core from its affinity.

    Niceness alone is not enough: two busy workers on two cores would each take 4 ms of a frame.
    """
    if sys.platform != "win32":
        os.nice(5)
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[1:] or cores)


def _exit_on_disconnect(keepalive_pipe: Connection, call_lock: threading.Lock) -> None:
    """Close all environments and exit when the parent closes `keepalive_pipe` or dies."""
    with suppress(EOFError, OSError):
        keepalive_pipe.recv()
    if isolation.has_open_envs():
        threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, os._exit, [0]).start()
        call_lock.acquire(timeout=SHUTDOWN_TIMEOUT_SECONDS / 8)  # prefer to close between calls
        isolation.close_all_envs()
        terminal.flush_streams()
    os._exit(0)
