"""Tests for `pgviz.workers.pool`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import (
    PGVIZ_COMMAND,
    ROOT,
    TIMEOUT_SECONDS,
    use_preloaded_workers,
    wait_until,
)
from tests.support.processes import has_exited
from tests.support.sweeps import COIN_ENV_SOURCE

pytestmark = pytest.mark.usefixtures("in_tmp_directory")
requires_unix = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")


def test_error_or_crash_in_one_combination_does_not_affect_others(
    report, tmp_path, capsys, monkeypatch
):
    use_preloaded_workers(monkeypatch)
    (tmp_path / "coin_env.py").write_text(COIN_ENV_SOURCE)
    modes = "env_kwargs=mode=raise,mode=crash,mode=ok"
    line = "sweep", "--env", "coin_env:Coin", "--vary", modes, "--runs", 1, "--updates", 2
    raised, crashed, succeeded = report(*line, "--cores", 1, status=1)["sweep"]
    assert [entry["status"] for entry in (raised, crashed, succeeded)] == ["failed", "failed", "ok"]
    assert "step failed" in raised["failure"] and len(succeeded["runs"][0]["returns"]) == 2
    assert "failed: The worker process crashed" in capsys.readouterr().out


def send_signal_during_task(command, signal_number):
    """Run `command`, signal it when a task creates the file `hanging`, and wait for its children.

    Return its exit status and standard output.
    """
    environ = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environ) as process:
        try:
            wait_until(Path("hanging").exists)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal_number)
            stdout = process.communicate(timeout=TIMEOUT_SECONDS)[0]
        finally:
            process.kill()
    assert children
    wait_until(lambda: all(map(has_exited, children)))
    return process.returncode, stdout


@requires_unix
def test_sigint_leaves_no_worker_and_preserves_finished_results(tmp_path):
    (tmp_path / "coin_env.py").write_text(COIN_ENV_SOURCE)
    line = "sweep --env coin_env:Coin --vary env_kwargs=mode=ok,mode=hang --runs 2 --updates 2"
    output_flags = "--cores 1 --report a.json --csv a.csv --out a.pdf"
    command = [*PGVIZ_COMMAND, *line.split(), *output_flags.split()]
    status, table = send_signal_during_task(command, signal.SIGINT)
    assert status == 130
    assert "mode=ok" in table and "No run finished in 1 combination" in table
    (entry,) = json.loads((tmp_path / "a.json").read_text())["sweep"]
    assert len(entry["runs"]) == 2
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 5
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


@requires_unix
def test_busy_worker_exits_when_parent_is_killed():
    program = """
from pgviz.workers.pool import Pool, serialize_user_code
task = "import pathlib, time; pathlib.Path('hanging').touch(); time.sleep(600)"
pool = Pool(exec, [task], 1, serialize_user_code(()))
pool.submit_queued_tasks()
list(pool.poll_results(600))
"""
    send_signal_during_task([sys.executable, "-c", program], signal.SIGKILL)
