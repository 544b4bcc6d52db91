"""A Linux process that imports torch once, and forks a child for each script.

A pool worker does not fork directly. It has threads, and its modules have bound unpatched file
functions, as in `tarfile.bltn_open`. The server installs the file hooks before any import, as a
spawned child does, so a forked child only points the overlay at its own scratch directory.
"""

import atexit
import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import IO

import numpy as np
lazy import torch

from pgviz.auditing.process import (
    BOOTSTRAP_CODE,
    HEADLESS_VARIABLES,
    HOST_CODE,
    POLL_INTERVAL_SECONDS,
    LaunchRequest,
)
from pgviz.auditing.scratch import INSTALLED_FLAG, ScratchDirectory

EXIT_POLL_INTERVAL_SECONDS = 0.02
# `os._exit` skips the slow teardown of torch.
SERVER_CODE = (
    f"{BOOTSTRAP_CODE}; import gc; gc.disable(); import pgviz.auditing.host; "
    f"from {__name__} import serve_requests; serve_requests(); "
    f"{HOST_CODE}; import os; os._exit(0)"
)
SERVER_VARIABLES = {**HEADLESS_VARIABLES, "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
"""Without the NVML check, `torch.cuda.is_available` makes CUDA unusable in a forked child."""


class ForkServer:
    """The client of one server process, which exits when the client's process does."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {**environment, **SERVER_VARIABLES}
        self._process: subprocess.Popen[bytes] | None = None

    def ensure_running(self, should_stop: Callable[[], object]) -> None:
        """Start the server unless it is running, and wait until it is ready or `should_stop()`."""
        if self._process and self._process.poll() is None:
            return
        self._connection, server_connection = Pipe()
        with closing(ScratchDirectory(Path(__file__), self._environment, False)) as scratch:
            with server_connection:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", SERVER_CODE],
                    stdin=server_connection.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=scratch.environment,
                    start_new_session=True,  # to outlive a signal to pgviz's group, and kill the child
                )
            while not self._connection.poll(POLL_INTERVAL_SECONDS):
                if should_stop():
                    self._process.kill()
                    self._process.wait()
                    return
            self._connection.recv()

    def fork_host(self, request: LaunchRequest, output: IO[bytes]) -> ForkedProcess:
        """Run `host.main` in a child of the server. The previous child must have exited."""
        assert self._process
        self._connection.send(request)
        send_handle(self._connection, output.fileno(), self._process.pid)
        return ForkedProcess(self._connection, self._process)


class ForkedProcess:
    """A `ChildProcess` whose process id and exit status arrive from `server` on `connection`."""

    def __init__(self, connection: Connection, server: subprocess.Popen[bytes]) -> None:
        self._pid: int = connection.recv()
        self._status: Future[int] = Future()
        threading.Thread(target=self._receive_status, args=(connection, server)).start()

    def wait(self, timeout: float | None = None) -> int:
        try:
            return self._status.result(timeout)
        except TimeoutError:
            raise subprocess.TimeoutExpired("script", timeout or 0) from None

    def kill(self) -> None:
        if not self._status.done():
            _kill_process_group(self._pid)

    def _receive_status(self, connection: Connection, server: subprocess.Popen[bytes]) -> None:
        try:
            status = connection.recv()
        except EOFError, OSError:  # the server was killed
            self.kill()
            status = server.wait()
        self._status.set_result(status)


def serve_requests() -> None:
    """Fork for each `LaunchRequest` on stdin. Only a forked child returns from this function."""
    connection = Connection(os.dup(0))
    with Path(os.devnull).open("rb") as null_device:
        os.dup2(null_device.fileno(), 0)
    gc.freeze()  # a child's garbage collection would copy every shared page
    atexit.register(gc.unfreeze)  # otherwise native libraries print leak reports
    with connection, suppress(EOFError, OSError):
        connection.send("ready")
        while True:
            request, output = connection.recv(), recv_handle(connection)
            if not (pid := os.fork()):
                return _prepare_child(request, output)
            os.close(output)
            connection.send(_wait_for_child(pid, connection))
    os._exit(0)


def _prepare_child(request: LaunchRequest, output: int) -> None:
    os.setsid()
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    os.close(output)
    getattr(sys, INSTALLED_FLAG).__init__(*request.overlay_arguments)
    os.chdir(request.working_directory)
    os.environ.update(request.environment)
    sys.argv[1:] = request.arguments
    np.random.seed()  # noqa: NPY002 (`random` reseeds itself after a fork)
    torch.seed()


def _wait_for_child(pid: int, connection: Connection) -> int:
    """Send `pid`, wait until the child exits or the client disconnects, and return the exit status."""
    flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
    with suppress(OSError):
        connection.send(pid)
        while not (os.waitid(os.P_PID, pid, flags) or connection.poll(EXIT_POLL_INTERVAL_SECONDS)):
            pass
    _kill_process_group(pid)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _kill_process_group(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)  # the child may not have created its group yet
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
