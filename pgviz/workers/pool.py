"""A pool of worker processes that can use the classes and environment ids of the calling process."""

import marshal
import os
import pickle
import signal
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from ctypes import c_bool, c_longlong
from functools import cache, partial
from io import BytesIO
from operator import getitem
from types import CodeType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium as gym

from pgviz.plugins import user_code, user_errors
from pgviz.settings import declarations
from pgviz.utils.errors import BadInputError, RunError, format_error
from pgviz.utils.terminal import flush_streams, print_stderr
from pgviz.workers.worker import SPAWN_CONTEXT, Worker

POLL_INTERVAL_SECONDS = 0.1
STOP_TIMEOUT_SECONDS = 5
THREAD_COUNT_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"

_progress_counter = c_longlong()
"""The worker process's progress counter, in memory shared with the parent process."""
_stop_flag = c_bool()
"""The flag that `Pool.stop_running_tasks` sets, also in shared memory."""


def count_usable_cores() -> int:
    return os.process_cpu_count() or 1


def report_progress(amount: int) -> None:
    """Add `amount` to `Pool.total_progress`. Must be called in a worker process."""
    _progress_counter.value += amount


def is_stop_requested() -> bool:
    """Return whether the running task should clean up and return. Must be called in a worker process."""
    return _stop_flag.value


class Pool[Task, Result]:
    """One `Worker` per core, to run `function` on each of `tasks`. A crash fails only one task.

    `code` is the result of `serialize_user_code`, which each process loads before its first task.
    """

    def __init__(
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        core_count: int,
        code: bytes,
    ) -> None:
        self._function, self._queued_tasks, self._code = function, deque(tasks), code
        self._progress_counters = [
            SPAWN_CONTEXT.RawValue(c_longlong) for _ in range(min(core_count, len(tasks)))
        ]
        self._stop_flag = SPAWN_CONTEXT.RawValue(c_bool)
        self._workers = [
            Worker(
                initializer=partial(_set_shared_values, counter, self._stop_flag),
                on_stall=_print_stall,
                is_daemon=False,  # an environment may start child processes
            )
            for counter in self._progress_counters
        ]
        self._running_tasks: dict[Future[Result], tuple[Worker, Task]] = {}

    @property
    def total_progress(self) -> int:
        """The sum of the amounts that tasks have passed to `report_progress`."""
        return sum(counter.value for counter in self._progress_counters)

    @property
    def is_finished(self) -> bool:
        return not (self._queued_tasks or self._running_tasks)

    def submit_queued_tasks(self) -> None:
        """Submit the next queued task to each idle worker."""
        busy_workers = [worker for worker, _ in self._running_tasks.values()]
        for worker in self._workers:
            if self._queued_tasks and worker not in busy_workers:
                if not worker.is_alive:
                    with _configure_spawn():
                        worker.start()
                task = self._queued_tasks.popleft()
                future = worker.submit(_run_task, self._code, self._function, task)
                self._running_tasks[future] = worker, task

    def poll_results(
        self, timeout_seconds: float = POLL_INTERVAL_SECONDS
    ) -> Iterator[tuple[Task, Result | Exception]]:
        """Yield (task, result or error) for each finished task. Block for up to `timeout_seconds`."""
        for future in wait(self._running_tasks, timeout_seconds, FIRST_COMPLETED).done:
            _, task = self._running_tasks.pop(future)
            error = future.exception()
            yield task, error if isinstance(error, Exception) else future.result()

    def stop_running_tasks(self) -> None:
        """Set `is_stop_requested`, and wait up to `STOP_TIMEOUT_SECONDS` for the tasks to return."""
        self._stop_flag.value = True
        wait(self._running_tasks, STOP_TIMEOUT_SECONDS)

    def close(self) -> None:
        """Kill all workers immediately, including those that are running a task."""
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            worker.close()


def iter_task_results[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], core_count: int
) -> Iterator[tuple[Task, Result | Exception]]:
    """Run `function` on `tasks` in a new `Pool`, and yield (task, result or error) as each finishes."""
    with closing(Pool(function, tasks, core_count, serialize_user_code(()))) as pool:
        while not pool.is_finished:
            pool.submit_queued_tasks()
            yield from pool.poll_results()


@contextmanager
def _configure_spawn() -> Iterator[None]:
    """Make processes spawned in the block single-threaded, with SIGINT blocked during startup.

    The processes also skip importing `__main__`, so a script needs no `if __name__ == "__main__"` guard.
    """
    main_module = sys.modules["__main__"]
    original_values = {name: os.environ.get(name) for name in THREAD_COUNT_VARIABLES}
    if sys.platform != "win32":
        signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        sys.modules["__main__"] = ModuleType("__main__")
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
        yield
    finally:
        sys.modules["__main__"] = main_module
        for name, value in original_values.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)


def serialize_user_code(env_ids: Iterable[str]) -> bytes:
    """Pickle the registered user objects, the user method names and the specs of `env_ids` for a worker."""
    specs = {name: gym.registry[name] for name in env_ids if name in gym.registry}
    classes = [
        *user_code.registered_objects.values(),
        *(spec.entry_point for spec in specs.values()),
    ]
    modules = {sys.modules.get(getattr(user_class, "__module__", "")) for user_class in classes}
    with ExitStack() as stack:
        for module in modules:
            if module and not _is_importable(module.__name__):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            methods = declarations.list_user_methods()
            _UserCodePickler(file := BytesIO()).dump((user_code.registered_objects, specs, methods))
            return file.getvalue()
        except Exception as error:
            names = ", ".join([*user_code.registered_objects, *specs])
            raise BadInputError(
                f"Failed to pickle {names:.80} for a worker process. {format_error(error)} "
                "Define the class in a file and pass FILE.py:Name."
            ) from None


class _UserCodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.LazyImportType):  # a lazy global, which is not picklable
            return getitem, ([value.resolve()], 0)
        if isinstance(value, CodeType):  # cloudpickle would drop `co_filename`
            cell_name = user_errors.get_cell_name(value.co_filename)
            return _restore_code, (marshal.dumps(value), cell_name)
        return super().reducer_override(value)


def _restore_code(serialized: bytes, cell_name: str) -> CodeType:
    code = marshal.loads(serialized)
    user_errors.inherited_cell_names[code.co_filename] = cell_name
    return code


def _is_importable(module: str) -> bool:
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _set_shared_values(counter: c_longlong, stop_flag: c_bool) -> None:
    global _progress_counter, _stop_flag
    _progress_counter, _stop_flag = counter, stop_flag


def _run_task[Result](code: bytes, function: Callable[[Any], Result], task: object) -> Result:
    try:
        _load_user_code(code)
        return function(task)
    except BadInputError, RunError:
        raise
    except BaseException as error:  # includes SystemExit, which would end the worker
        raise RunError(format_error(error)) from None
    finally:
        flush_streams()  # the process will be killed, which discards buffered output


def _print_stall(description: str) -> None:
    print_stderr(f"{description} Ctrl-C stops the command.")


@cache
def _load_user_code(code: bytes) -> None:
    classes, specs, methods = pickle.loads(code)
    user_code.registered_objects.update(classes)
    gym.registry.update(specs)
    declarations.load_named_methods(methods)
