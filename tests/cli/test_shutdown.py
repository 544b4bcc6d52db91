"""Tests for `pgviz.cli.shutdown`."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, redirect_stdout

import imageio_ffmpeg
import pytest

from pgviz.app.window import start_display
from pgviz.app.workers import Workers
from pgviz.cli.commands import run_command_line
from pgviz.cli.shutdown import ShutdownHandler
from pgviz.plugins import watchdog
from pgviz.runs import loading
from pgviz.runs.run import Run
from pgviz.ui import widgets
from tests.support.helpers import (
    CONFIGURABLE_ENV_ID,
    ROOT,
    use_preloaded_workers,
    wait_until,
)
from tests.support.pilot import Pilot

OUTPUT_FLAGS = "--save", "a.pgviz", "--report", "a.json", "--csv", "a.csv"
STALL_SECONDS = 0.5
requires_unix = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")


def raise_handled_signal(signal_number):
    """Raise `signal_number` in this process, or fail if pgviz has no handler installed for it."""
    handler = signal.getsignal(signal_number)
    assert isinstance(getattr(handler, "__self__", None), ShutdownHandler)
    signal.raise_signal(signal_number)


def call_after_third_update(monkeypatch, callback):
    """Call `callback` whenever a job leaves a run with at least 3 updates."""
    apply_progress = Run.apply_progress

    def apply_progress_and_call(run, progress):
        apply_progress(run, progress)
        if run.update_count >= 3:
            callback()

    monkeypatch.setattr(Run, "apply_progress", apply_progress_and_call)


def read_consistent_report(directory):
    """Assert that the three outputs in `directory` have one update count. Return the report."""
    report = json.loads((directory / "a.json").read_text())
    saved_run = loading.load_run_trees(directory / "a.pgviz", None)[0].run
    assert saved_run.update_count == report["updates"] > 0
    assert len((directory / "a.csv").read_text().splitlines()) == report["updates"] + 1
    return report


@requires_unix
@pytest.mark.parametrize(
    ("command", "name"),
    [("train", "SIGTERM"), ("train", "SIGHUP"), ("--headless --speed turbo", "SIGHUP")],
)
@pytest.mark.usefixtures("in_tmp_directory")
def test_signal_writes_all_outputs(pgviz, tmp_path, monkeypatch, request, command, name):
    signal_number = getattr(signal, name)
    # Under nohup, SIGHUP is ignored and pgviz installs no handler for it.
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal_number, previous_handler))
    call_after_third_update(monkeypatch, lambda: raise_handled_signal(signal_number))
    assert pgviz(*command.split(), "--updates", 1_000_000, *OUTPUT_FLAGS) == 128 + signal_number
    read_consistent_report(tmp_path)


@pytest.mark.usefixtures("in_tmp_directory")
def test_sigint_during_final_save_skips_no_output(pgviz, tmp_path, monkeypatch):
    def raise_three_sigints(_):
        for _ in range(3):
            raise_handled_signal(signal.SIGINT)

    monkeypatch.setattr(os, "fsync", raise_three_sigints)
    assert pgviz("train", "--updates", 3, *OUTPUT_FLAGS) == 130
    read_consistent_report(tmp_path)


@pytest.mark.usefixtures("in_tmp_directory")
def test_draw_error_preserves_run_and_recording(pgviz, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("pgviz.cli.window.user_state_path", lambda _: tmp_path / "autosaves")
    call_after_third_update(monkeypatch, lambda: monkeypatch.setattr(widgets, "draw_legend", None))
    assert pgviz("--speed", "turbo", "--record", "a.mp4", *OUTPUT_FLAGS) == 1
    assert read_consistent_report(tmp_path)["status"] == "failed"
    autosave_path = next((tmp_path / "autosaves").glob("*.pgviz"))
    assert loading.load_run_trees(autosave_path)[0].run.update_count >= 3
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")[0] > 1
    assert "TypeError" in capsys.readouterr().err


@pytest.mark.usefixtures("in_tmp_directory")
def test_train_survives_closed_stdout(pgviz, tmp_path, capsys):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe, redirect_stdout(pipe):
        assert pgviz("train", "--updates", 3, *OUTPUT_FLAGS) == 0
    assert read_consistent_report(tmp_path)["updates"] == 3
    assert not capsys.readouterr().err


def test_window_survives_closed_stdout_and_imports_neither_torch_nor_matplotlib(tmp_path):
    program = (
        "import atexit, sys; from pgviz.__main__ import main;"
        "atexit.register(lambda: print({'torch', 'matplotlib'} & set(sys.modules), file=sys.stderr));"
        "main()"
    )
    flags = "--headless", "--keys", "0:m 0.05:ctrl+c 0.1:ctrl+c", "--record", "a.mp4"
    with subprocess.Popen(
        [sys.executable, "-c", program, *flags, "--updates", "3", *OUTPUT_FLAGS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("set()\n", 0)
    assert read_consistent_report(tmp_path)["updates"] == 3


@pytest.mark.parametrize("command", [["train"], ["--headless", "--speed", "turbo"]])
def test_sys_exit_in_env_fails_run(report, capsys, command):
    # Environment instances are cached across runs, so each case uses different `env_kwargs`.
    kwargs = json.dumps({"fault": "exit later", "length": len(command) + 3})
    flags = "--env", CONFIGURABLE_ENV_ID, "--env-kwargs", kwargs, "--batch", 2, "--updates", 12
    assert report(*command, *flags, status=1)["status"] == "failed"
    assert "user code called sys.exit()" in capsys.readouterr().err


@pytest.fixture
def short_stall_workers(monkeypatch):
    """New workers. Their trainer and this process report a stall after `STALL_SECONDS`."""
    use_preloaded_workers(monkeypatch)
    monkeypatch.setattr(watchdog, "STALL_SECONDS", STALL_SECONDS)
    start_display(headless=True)
    with closing(Workers()) as workers:
        statement = f"from pgviz.plugins import watchdog; watchdog.STALL_SECONDS = {STALL_SECONDS}"
        workers.trainer.submit(exec, statement).result()
        yield workers


@requires_unix
@pytest.mark.parametrize(
    ("command", "name"), [("train", "SIGINT"), ("--headless --speed turbo", "SIGTERM")]
)
@pytest.mark.usefixtures("in_tmp_directory", "clean_code_caches")
def test_stall_is_reported_and_interruptible(
    short_stall_workers, tmp_path, monkeypatch, command, name
):
    signal_number, main_thread_id = getattr(signal, name), threading.get_ident()

    class SignallingStream(io.StringIO):
        def write(self, text):
            if "step has not returned" in text:
                assert isinstance(signal.getsignal(signal_number).__self__, ShutdownHandler)
                signal.pthread_kill(main_thread_id, signal_number)
            return super().write(text)

    monkeypatch.setattr("pgviz.cli.window.Workers", lambda **_: short_stall_workers)
    monkeypatch.setattr(sys, "stderr", SignallingStream())
    env_flags = "--env", CONFIGURABLE_ENV_ID, "--env-kwargs", '{"fault": "hang later"}'
    flags = "--batch", "2", "--updates", "9", "--changes", "2:lr=0.1"
    arguments = [*command.split(), *env_flags, *flags, *OUTPUT_FLAGS]
    assert run_command_line(arguments) == 128 + signal_number
    assert read_consistent_report(tmp_path)["status"] == "failed"


def test_window_shows_stalled_line_and_space_kills_trainer(short_stall_workers, request):
    source_lines = (ROOT / "tests/support/configurable_env.py").read_text().splitlines()
    line_number = 1 + next(
        index for index, text in enumerate(source_lines) if "that stalls" in text
    )
    settings = {"env": CONFIGURABLE_ENV_ID, "env_kwargs": {"fault": "hang"}, "batch": 2}
    pilot = Pilot(short_stall_workers, lockstep=False, **settings)
    request.addfinalizer(pilot.close)
    wait_until(lambda: pilot.run_frames(1).app.stall_message)
    wait_until(
        lambda: f"(configurable_env.py, line {line_number})" in pilot.run_frames(1).get_text()
    )
    stalled_process = pilot.app.workers.trainer.process
    pilot.press("space", "tab")
    wait_until(lambda: pilot.run_frames(1).run.update_count)
    assert not stalled_process.is_alive()
