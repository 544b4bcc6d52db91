"""Audit and grade several submissions in parallel, each in its own process."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing.util import get_temp_dir
from typing import IO

import pgviz
from pgviz.auditing.grading.fork_server import ForkServer
from pgviz.auditing.grading.gradebook import Grade
from pgviz.auditing.grading.rubric import Requirement, Scorecard
from pgviz.auditing.grading.submissions import Submission
from pgviz.auditing.messages import TracerCommands
from pgviz.auditing.process import ScriptProcess, spawn_host
from pgviz.auditing.trace_log import TraceLog
from pgviz.auditing.traces import Termination
from pgviz.utils.errors import format_error
from pgviz.workers.pool import THREAD_COUNT_VARIABLES, Pool, is_stop_requested, serialize_user_code

CAN_FORK = sys.platform == "linux"
"""Whether a process can safely fork after it imports torch."""
MAX_TAIL_BYTES, MAX_TAIL_LINES = 4_000, 30
DRAIN_TIMEOUT_SECONDS = 1
SCRIPT_VARIABLES = {
    **dict.fromkeys((*THREAD_COUNT_VARIABLES, "MKL_NUM_THREADS"), "1"),
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}


@dataclass(frozen=True)
class Grader:
    """The settings that all submissions share."""

    requirements: Sequence[Requirement]
    arguments: Sequence[str]
    commands: TracerCommands
    timeout_seconds: float

    def grade_submissions(
        self, submissions: Sequence[Submission], core_count: int, should_stop: Callable[[], object]
    ) -> Generator[Grade]:
        """Yield the grade of each of `submissions` as it finishes, until `should_stop()`."""
        get_temp_dir()  # workers inherit this socket directory; a killed worker would leak its own
        code = serialize_user_code(())
        with closing(Pool(self._grade_submission, submissions, core_count, code)) as pool:
            try:
                while not (pool.is_finished or should_stop()):
                    pool.submit_queued_tasks()
                    for submission, result in pool.poll_results():
                        if isinstance(result, Grade):
                            yield result
                        elif not should_stop():  # a stop signal may have terminated the worker
                            yield self._grade_failure(submission, format_error(result))
            finally:
                pool.stop_running_tasks()

    def _grade_submission(self, submission: Submission) -> Grade:
        """Audit `submission` in a pool worker, so that its traces never reach the parent."""
        if submission.problem:
            return self._grade_failure(submission, submission.problem)
        if CAN_FORK:
            _get_fork_server().ensure_running(is_stop_requested)
        _raise_if_stopped()
        trace_log, scorecard, tail = TraceLog(), Scorecard(self.requirements), bytearray()
        script = submission.path.absolute()
        with (
            _capture_tail(tail) as output,
            closing(
                ScriptProcess(
                    script,
                    self.arguments,
                    replace(self.commands, min_step_count=scorecard.min_step_count),
                    output=output,
                    environment=pgviz.ORIGINAL_ENVIRON | SCRIPT_VARIABLES,
                    working_directory=script.parent,
                    launch=_get_fork_server().fork_host if CAN_FORK else spawn_host,
                )
            ) as process,
        ):
            for stats in process.receive_updates(
                trace_log, self.timeout_seconds, is_stop_requested
            ):
                scorecard.add_update(stats)
                process.send_commands(
                    replace(self.commands, min_step_count=scorecard.min_step_count)
                )
        _raise_if_stopped()
        lines = tail.decode(errors="replace").splitlines()[-MAX_TAIL_LINES:]
        return Grade.from_audit(submission, trace_log, scorecard, "\n".join(lines))

    def _grade_failure(self, submission: Submission, problem: str) -> Grade:
        trace_log = TraceLog()
        trace_log.termination = Termination("failed", problem)
        return Grade.from_audit(submission, trace_log, Scorecard(self.requirements), "")


@cache
def _get_fork_server() -> ForkServer:
    return ForkServer(pgviz.ORIGINAL_ENVIRON | SCRIPT_VARIABLES)


def _raise_if_stopped() -> None:
    if is_stop_requested():
        raise KeyboardInterrupt


@contextmanager
def _capture_tail(tail: bytearray) -> Iterator[IO[bytes]]:
    """Yield a pipe whose last `MAX_TAIL_BYTES` are stored in `tail`. A file could fill the disk."""

    def drain_pipe() -> None:
        while chunk := os.read(read_end, 1 << 16):
            tail[:] = (tail + chunk)[-MAX_TAIL_BYTES:]
        os.close(read_end)

    read_end, write_end = os.pipe()
    (thread := threading.Thread(target=drain_pipe, daemon=True)).start()
    with os.fdopen(write_end, "wb") as pipe:
        yield pipe
    thread.join(DRAIN_TIMEOUT_SECONDS)  # a daemon that the script started may hold the pipe open
