"""Background processes and threads, which keep blocking work out of the frame loop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Literal

from pgviz.records import Job, Progress
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.training import jobs
from pgviz.utils.errors import format_failure
from pgviz.workers.worker import Worker, WorkerDiedError

ErrorHandler = Callable[[str], object]

MAX_RESTARTS_AFTER_KILL, MAX_RESTARTS_AFTER_CRASH = 50, 2
"""The maximum worker restarts per job. The crash limit is low because crashes are usually deterministic."""


class Workers:
    def __init__(self, beside_window: bool = False) -> None:
        self.trainer = Worker(beside_window)
        self.renderer = Worker(beside_window)
        """The worker process that renders formulas, figures and environment frames."""
        self.scorer = Worker(beside_window)
        """The worker process that replays challenge moves other than the attempt on screen."""
        self.disk = ThreadPoolExecutor(max_workers=1)
        self.exporter = ThreadPoolExecutor(max_workers=1)
        """The thread pool for exports, separate from `disk` so that video encoding never delays a save."""

    def close(self) -> None:
        self.trainer.close()
        self.renderer.close()
        self.scorer.close()
        self.disk.shutdown()
        self.exporter.shutdown()


class JobSlot:
    """A container for at most one pending worker job, so that jobs cannot accumulate."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.pending: Future[Any] | None = None
        self._failure: BaseException | None = None

    @property
    def failure(self) -> BaseException | None:
        """The exception raised by the last job, or None. `is_free` is false until `clear_failure`
        is called.
        """
        return self._failure

    @failure.setter
    def failure(self, error: BaseException | None) -> None:
        self._failure = error

    @property
    def is_free(self) -> bool:
        return self.pending is None and not self.failure

    def submit[*Arguments, Result](
        self,
        on_result: Callable[[Result], object],
        function: Callable[[*Arguments], Result],
        *arguments: *Arguments,
    ) -> None:
        worker = self.worker  # a closure over `self` would be a reference cycle
        self._submit_job = lambda: worker.submit(function, *arguments)
        self._on_result: Callable[[Any], object] | None = on_result
        self.pending, self._worker_exit_count = self._submit_job(), 0

    def submit_training_job(self, run: Run, job: Job) -> None:
        """Submit `job` and apply the resulting `Progress` to `run`, a screen's temporary run.

        An exception is stored in `self.failure`, not `run.failure`, so that `run` can continue
        after a retry.
        """

        def apply_progress(progress: Progress) -> None:
            run.apply_progress(replace(progress, failure=None))
            self.failure = progress.failure

        self.submit(apply_progress, jobs.run_training_job, job)

    def collect_result(self) -> Literal["restarted"] | None:
        """Pass a finished job's result to `_on_result`, or resubmit the job on `WorkerDiedError`."""
        if not (self.pending and self.pending.done()):
            return None
        future, self.pending = self.pending, None
        error = future.exception()
        if isinstance(error, WorkerDiedError):
            self._worker_exit_count += 1
            max_restarts = MAX_RESTARTS_AFTER_KILL if error.was_killed else MAX_RESTARTS_AFTER_CRASH
            if self._worker_exit_count <= max_restarts:
                self.pending = self._submit_job()
                return "restarted"
        # Break the reference cycle, to free the owner immediately.
        on_result, self._on_result = self._on_result, None
        if error:
            self.failure = error
        elif on_result:
            on_result(future.result())
        return None

    def clear_failure(self) -> None:
        self.failure = None

    def cancel(self) -> None:
        """Discard the pending job. Workers are stateless, so no state is lost."""
        if self.pending:
            self.worker.cancel_call(self.pending)
        self.pending = self._on_result = None


class RunJobSlot(JobSlot):
    """The `JobSlot` of the user's run. The `failure` property delegates to `Run.failure`."""

    def __init__(self, worker: Worker, run_tree: RunTree) -> None:
        super().__init__(worker)
        self._run_tree = run_tree

    @property
    def failure(self) -> BaseException | None:
        return self._run_tree.run.failure

    @failure.setter
    def failure(self, error: BaseException | None) -> None:
        self._run_tree.run.failure = error


class BackgroundTasks:
    """A queue of file I/O tasks that run on a background thread, with callbacks on the main thread."""

    def __init__(self, executor: ThreadPoolExecutor, on_error: ErrorHandler) -> None:
        self._executor, self._on_error = executor, on_error
        self.pending: dict[Future[Any], tuple[str, Callable[[Any], object], ErrorHandler]] = {}

    def submit[Result](
        self,
        description: str,
        task: Callable[[], Result],
        on_done: Callable[[Result], object],
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Run `task` on the executor. On failure, report "Could not {description}" to `on_error`."""
        self.pending[self._executor.submit(task)] = description, on_done, on_error or self._on_error

    def collect_results(self) -> None:
        for future in [future for future in self.pending if future.done()]:
            description, on_done, on_error = self.pending.pop(future)
            if error := future.exception():
                on_error(format_failure(description, error))
            else:
                on_done(future.result())
