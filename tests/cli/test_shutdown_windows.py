"""Console close events on Windows, which end the process when its control handlers return."""

import ctypes
import signal
import sys
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from pgviz.app.loop import Loop
from pgviz.cli.shutdown import ShutdownHandler
from pgviz.runs import loading
from pgviz.training import jobs
from pgviz.workers.worker import WorkerDiedError
from tests.support.helpers import TIMEOUT_SECONDS

CTRL_C, CTRL_BREAK, CTRL_CLOSE, CTRL_LOGOFF, CTRL_SHUTDOWN = 0, 1, 2, 5, 6


class FakeConsole:
    def __init__(self, save_path):
        self.save_path = save_path
        self.handlers = []
        self.saved_update_count = None
        """The update count in `save_path` when Windows would end the process."""
        self.thread = None

    def set_handler(self, handler, is_added):
        (self.handlers.append if is_added else self.handlers.remove)(handler)
        return True

    def send_event(self, event):
        self.thread = threading.Thread(target=self._call_handlers, args=[event], daemon=True)
        self.thread.start()

    def get_saved_update_count(self):
        self.thread.join(TIMEOUT_SECONDS)
        return self.saved_update_count

    def _call_handlers(self, event):
        is_handled = any(handler(event) for handler in self.handlers[::-1])
        if self.save_path.exists():
            self.saved_update_count = loading.load_run_trees(self.save_path)[0].run.update_count
        if not is_handled:
            signal.raise_signal(signal.SIGINT)  # ends the command under test


@pytest.fixture
def console(monkeypatch, tmp_path):
    """Fake Windows only while `ShutdownHandler` installs its handlers."""
    console, enter = FakeConsole(tmp_path / "run.pgviz"), ShutdownHandler.__enter__
    libraries = {"kernel32": SimpleNamespace(SetConsoleCtrlHandler=console.set_handler)}

    def enter_on_windows(shutdown_handler):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "win32")
            patch.setattr(ctypes, "WinDLL", libraries.get, raising=False)
            patch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
            return enter(shutdown_handler)

    monkeypatch.setattr(ShutdownHandler, "__enter__", enter_on_windows)
    return console


@pytest.mark.parametrize("event", [CTRL_CLOSE, CTRL_LOGOFF, CTRL_SHUTDOWN])
def test_train_is_interrupted_during_job_and_saves(pgviz, console, monkeypatch, event):
    run_job, update_counts = jobs.run_training_job, []

    def block_second_job(job):
        if not update_counts:
            progress = run_job(job)
            update_counts.append(len(progress.update_metrics))
            return progress
        console.send_event(event)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.01)
        pytest.fail("The job was not interrupted.")

    monkeypatch.setattr(jobs, "run_training_job", block_second_job)
    pgviz("train", "--updates", 1_000_000, "--save", console.save_path)
    assert console.get_saved_update_count() == update_counts[0]
    assert console.handlers == []


def test_window_saves_without_waiting_for_trainer_restart(pgviz, console, workers, monkeypatch):
    run_frame = Loop.run_frame

    def submit_to_dead_trainer(*_):
        future = Future()
        if console.thread is None:  # later calls go to a new process, which never finishes loading
            future.set_exception(WorkerDiedError("Its process ended."))
            console.send_event(CTRL_CLOSE)
        return future

    def kill_trainer_after_three_updates(loop, seconds):
        if loop.app.run.update_count == 3:
            monkeypatch.setattr(workers.trainer, "submit", submit_to_dead_trainer)
        run_frame(loop, seconds)

    monkeypatch.setattr(Loop, "run_frame", kill_trainer_after_three_updates)
    pgviz("--headless", "--speed", "turbo", "--updates", 100, "--save", console.save_path)
    assert console.get_saved_update_count() == 3


def test_ctrl_c_and_ctrl_break_are_passed_to_signal_handlers(console):
    with ShutdownHandler(()) as shutdown_handler:
        (handle_event,) = console.handlers
        assert (handle_event(CTRL_C), handle_event(CTRL_BREAK)) == (0, 0)
    assert shutdown_handler.signal is None
