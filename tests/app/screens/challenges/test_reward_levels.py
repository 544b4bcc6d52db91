"""Tests for the screen of a reward level, driven by key and mouse events."""

import numpy as np
import pytest

from pgviz.app.screens.challenges.level_screen import PRIMARY_ACTION
from pgviz.app.screens.challenges.rewards.screen import _build_click_bindings
from pgviz.lessons.levels.rewards.lake_map import RewardDesign
from pgviz.views.worlds import lake
from tests.support.legibility import assert_text_has_contrast, assert_text_is_legible
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import open_levels as open_levels
from tests.support.levels import write_levels as write_levels
from tests.support.reward_levels import write_reward_level

SOLUTION = RewardDesign("coins", (0, 0, 0, 0, 0, 1))


@pytest.fixture
def open_reward_level(open_levels, tmp_path):
    def open_level(size=(1280, 720), **overrides):
        path = write_reward_level(tmp_path / "rewards.toml", **overrides)
        return open_levels(path=path, size=size)

    return open_level


def click_control(pilot, group, index):
    """Click the control at `index` in the `group` field of `ClickBindings`."""
    bindings = _build_click_bindings(pilot.app.screen.level)
    return pilot.click(pilot.find_hotspot(getattr(bindings, group)[index]).centre)


def test_keyboard_play_shows_farming_then_wins(open_reward_level):
    pilot = open_reward_level().press("return").fast_forward(1)
    screen = pilot.app.screen
    assert "Training 3 robots" in pilot.get_text()
    assert "circles a coin" in pilot.fast_forward(4).get_text()
    pilot.press("up", "right", "-", "down", "right", "right", "=")
    assert (screen.moves, screen.result) == (SOLUTION, None)
    assert "Why: Coins are farmed." in pilot.press("return").fast_forward(5).get_text()
    assert screen.result.outcome == screen.level.evaluate_moves(SOLUTION)


def test_mouse_play_wins(open_reward_level):
    pilot = open_reward_level()
    for group, index in ("cells", 1), ("values", 3), ("cells", 5), ("values", 4), ("modes", 1):
        click_control(pilot, group, index)
    assert pilot.app.screen.moves == RewardDesign("heights", SOLUTION.values)
    pilot.click(pilot.find_hotspot(PRIMARY_ACTION).centre).fast_forward(5)
    assert pilot.app.screen.is_won


def test_edit_cancels_training_and_survives_leaving(open_reward_level):
    pilot = open_reward_level().press("return", "5").fast_forward(4)
    assert not pilot.app.screen.attempts
    screen = pilot.press("escape", "return").app.screen
    assert screen.moves.values == (5, 1, 0, 0, 0, 0)
    assert pilot.press("d").app.screen.moves == screen.level.initial_moves


def test_pause_stops_training_and_hurry_keeps_result(open_reward_level):
    pilot = open_reward_level().press("return", "space").fast_forward(4)
    screen = pilot.app.screen
    assert screen.is_training
    pilot.press("return").fast_forward(1)
    assert screen.result.outcome == screen.level.evaluate_moves(screen.moves)


def test_thumbnail_shows_the_map_of_the_level(open_levels, tmp_path, monkeypatch):
    tile_kinds = []
    monkeypatch.setattr(lake, "draw_tile", lambda canvas, cell, kind: tile_kinds.append(kind))
    open_levels(path=write_reward_level(tmp_path / "rewards.toml"), level=None)
    assert tile_kinds == ["ice", "ice", "ice", "hole", "ice", "star"]


@pytest.mark.parametrize("size", [(1024, 768), (1280, 720)])
def test_largest_level_is_legible(open_reward_level, size):
    rows = ["SFFFFFFH", *["F" * 8] * 4, "HFFFFFFG"]
    values = [-99, *range(-4, 5), 99]
    pilot = open_reward_level(
        size, map=rows, rewards=[[-99, 99] * 4] * 6, values=values, gamma=0.95, step_reward=-0.25
    )
    assert_text_is_legible(pilot)
    assert_text_is_legible(pilot.press("m", "return").fast_forward(1))


def test_text_has_contrast_in_every_theme(open_reward_level, monkeypatch):
    pilot = open_reward_level().press("-", "return").fast_forward(4.5).press("space")
    for _ in range(3):
        assert_text_has_contrast(pilot.press("w"), monkeypatch)


@pytest.mark.usefixtures("in_tmp_directory")
def test_random_input_and_export_do_not_fail(open_reward_level, tmp_path):
    pilot, rng = open_reward_level(), np.random.default_rng(0)
    pilot.app.appearance.is_motion_reduced = True
    keys = ["left", "right", "up", "down", "-", "=", "2", "m", "d", "z", "h", "space", "return"]
    for key in rng.choice(keys, 15).tolist():
        pilot.press(key).click(tuple(rng.random(2) * (730, 480) + (0, 130)))
        pilot.press("return").run_frames(1, 0.1)
    pilot.fast_forward(4).press("shift+e").run_frames(3)
    assert list(tmp_path.glob("pgviz-*.svg"))
