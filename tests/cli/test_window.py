"""Tests for `pgviz.cli.window`."""

import gc
import os
import subprocess
import sys

import pygame
import pytest

from pgviz.cli import commands
from tests.support.helpers import PGVIZ_COMMAND

TIMING_KEYS = ("train_seconds", "first_frame_seconds", "frame_ms")
KEYS = "0.03:up 0.06:] 0.1:right 0.1:right 0.1:down 0.13:+ 0.2:l 0.25:l"


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_headless_run_is_deterministic_and_replayable(report, tmp_path, env):
    command = "--headless", "--env", env, "--seconds", 0.3, "--keys", KEYS, "--seed", 7
    first, second = report(*command, name="first.json"), report(*command)
    assert all(first.pop(key) and second.pop(key) for key in TIMING_KEYS)
    assert first == second
    assert len(first["changes"]) >= 4
    for replay_command in (["train"], ["--headless", "--speed", "turbo"]):
        replayed = report(*replay_command, "--replay", tmp_path / "first.json")
        assert (replayed["runs"], replayed["changes"]) == (first["runs"], first["changes"])


def test_second_launch_in_one_process_freezes_no_objects(report):
    report("--headless", "--seconds", 0)
    marker = []
    report("--headless", "--seconds", 0)
    assert any(tracked is marker for tracked in gc.get_objects())  # which omits frozen objects


def test_headless_run_stops_at_time_or_update_limit(report):
    assert report("--headless", "--speed", "turbo", "--seconds", 0.1)["updates"] == 6
    assert report("--headless", "--updates", 3)["episode"]["update"] == 2
    assert report("--headless", "--updates", 3, "--paused", name="paused.json")["updates"] == 0


def test_headless_runs_without_display_from_any_directory(tmp_path):
    arguments = ["--headless", "--seconds", "0", "--size", "1100x700", "--screenshot", "a b.png"]
    env = os.environ if sys.platform == "win32" else {}  # Windows requires its variables
    process = subprocess.run(
        [*PGVIZ_COMMAND, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert pygame.image.load(tmp_path / "a b.png").size == (1100, 700)


@pytest.mark.usefixtures("in_tmp_directory")
def test_invalid_display_index_is_rejected(report, capsys):
    assert commands.run_command_line(["--headless", "--display", "7"]) == 2
    assert "display count (1), got --display 7" in capsys.readouterr().err
