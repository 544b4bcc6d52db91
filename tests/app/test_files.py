"""Tests for `pgviz.app.files`."""

import sys
from pathlib import Path

import pygame
import pytest

from pgviz.runs import loading
from tests.support.builders import assert_same_runs


@pytest.mark.usefixtures("in_tmp_directory")
def test_saving_in_the_tour_includes_the_displayed_run_and_the_user_run(launch, tmp_path):
    pilot = launch(paused=True, env="lake", seed=7).press("u", "u", "u")
    user_run = pilot.run
    displayed_run = pilot.press("t", "u", "ctrl+s").run
    (saved,) = loading.load_run_trees(next(tmp_path.glob("*.pgviz")))
    assert_same_runs(saved.run, displayed_run)
    assert_same_runs(saved.inactive_branches[0], user_run)


def test_drop_events_for_command_line_arguments_are_ignored_at_startup(launch, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["main.py", "--env", "cartpole"])
    pilot = launch(paused=True).drop_file(Path("main.py").absolute()).drop_file("cartpole")
    assert "Cannot open" not in pilot.get_text()
    assert "Cannot open" in pilot.fast_forward(4).drop_file("main.py").get_text()


def test_ctrl_s_saves_every_world_and_branch_and_a_file_drop_loads_them(
    launch, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    first = launch(speed="turbo").run_frames(9)
    first.press("ctrl+left", "up", "u", "tab", "u", "ctrl+s", "ctrl+s")
    paths = sorted(tmp_path.glob("*.pgviz"))
    assert len(paths) == 2
    assert "Saved to" in first.get_text()

    second = launch(paused=True, seed=5).press("u")
    pygame.event.post(pygame.Event(pygame.DROPFILE, file=str(paths[0])))
    assert_same_runs(second.run_frames(2).run, first.run)
    saved_tree, loaded_tree = (
        pilot.press("shift+tab").app.session.run_tree for pilot in (first, second)
    )
    assert_same_runs(loaded_tree.run, saved_tree.run)
    assert_same_runs(second.press("g", "g").run_frames(2).run, saved_tree.inactive_branches[0])
    assert 5 in [branch.initial_settings.seed for branch in loaded_tree.inactive_branches]
