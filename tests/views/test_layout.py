"""Tests for `pgviz.views.layout`."""

import pytest

from pgviz.ui.theme import THEMES
from tests.support.helpers import TEST_DRIVE_MENU_KEYS
from tests.support.legibility import WINDOW_SIZES, assert_text_has_contrast, assert_text_is_legible

SCENES = {
    "paused": ({"paused": True}, []),
    "corridor": ({}, ["up", "right", "down"]),
    "one step": ({"max_steps": 1, "normalize": "episode"}, []),
    "collapsed": (
        {"lr": 10, "gamma": 0.98, "baseline": "constant", "baseline_value": -12345.678},
        [],
    ),
    "flat objective": ({"gamma": 0, "credit": "total", "batch": 256}, []),
    "cartpole": ({"env": "cartpole", "normalize": "batch", "credit": "total"}, ["e", "l"]),
    "formula": ({"entropy": 0.01}, ["m"]),
    "bandit": ({"env": "bandit"}, []),
    "lake": ({"env": "lake", "slippery": True}, ["a", "c"]),
    "pendulum": ({"env": "pendulum", "batch": 2, "epochs": 1, "gamma_t": True}, []),
    "ppo formula": ({"method": "ppo", "entropy": 0.01}, ["m"]),
    "race": ({"env": "cartpole", "batch": 10}, ["x", "up", "a", "+"]),
    "game": ({}, ["y", "right", "left", "right"]),
    "presets": ({}, ["o", "down"]),
    "zoomed": ({}, ["z", "z", "z"]),
    "lab": ({}, ["v", "p", "o"]),
    "biased lab": (
        {"normalize": "episode", "gamma": 0.9, "entropy": 0.1, "start_p": 0.5858},
        ["v"],
    ),
    "bandit lab": ({"env": "bandit"}, ["v"]),
    "network lab": ({"env": "cartpole", "max_steps": 30}, ["v"]),
    "run group": ({}, ["v", "s", "escape", "v", "s", "u", "p", "up"]),
    "menu": ({}, ["h"]),
    "file menu": ({"env": "Acrobot-v1", "batch": 2, "max_steps": 9}, ["h", "down", "left"]),
    "gymnasium env": ({"env": "Acrobot-v1", "batch": 2, "max_steps": 9}, []),
    "more dials": ({"env": "cartpole", "pole_length": 2, "entropy": 0.01}, ["left", "left"]),
    "reward shift": ({"reward_shift": 2, "max_steps": 30}, []),
    "pendulum race": ({"env": "pendulum", "batch": 2, "epochs": 1, "max_steps": 20}, ["x"]),
    "cartpole game": ({"env": "cartpole"}, ["y", "right"]),
    "drive": ({"env": "cartpole"}, [*TEST_DRIVE_MENU_KEYS, "left", "up"]),
    "pendulum drive": (
        {"env": "pendulum", "batch": 2, "epochs": 1, "max_steps": 20},
        TEST_DRIVE_MENU_KEYS,
    ),
    "greedy drive": ({"env": "lake"}, [*TEST_DRIVE_MENU_KEYS, "g"]),
    "words": ({"env": "words"}, []),
    "words with grpo": ({"env": "words", "method": "grpo", "max_steps": 32}, ["+"]),
    "words race": ({"env": "words", "batch": 16}, ["x", "o", "+"]),
    "vote": ({"env": "words"}, ["y", "left"]),
    "intro": ({"env": "lake"}, ["h", "left", "return"]),
}
STAGE_ONLY_SCENES = {"drive", "pendulum drive", "greedy drive", "intro", "menu", "file menu"}
INSTRUMENTS_ONLY_SCENES = {
    "lab",
    "biased lab",
    "bandit lab",
    "network lab",
    "run group",
    "formula",
    "ppo formula",
}
CONTRAST_SCENES = {
    *("corridor", "bandit", "lake", "cartpole", "pendulum", "reward shift"),
    *("lab", "run group", "race", "game", "drive", "menu", "intro"),
}
"""The scenes whose text contrast is also checked, in every theme."""
KNOB_PRESS_COUNTS = {
    "baseline": 5,
    "credit": 2,
    "normalize": 3,
    "optimizer": 2,
    "gamma_t": 2,
    "speed": 1,
}
"""The number of presses of ↑ that reaches each of a knob's values."""


def iterate_views(pilot, scene):
    """Switch `pilot` to each view in which `scene` has its own layout, and yield."""
    for view, excluded in (("stage", INSTRUMENTS_ONLY_SCENES), ("instruments", STAGE_ONLY_SCENES)):
        if scene not in excluded:
            pilot.app.appearance.view = view
            yield


@pytest.mark.parametrize("scene", SCENES)
def test_text_is_legible(launch, monkeypatch, scene):
    """Check each view twice during playback, at different sizes, and once after a single step."""
    (options, keys), (small_size, large_size) = SCENES[scene], WINDOW_SIZES
    pilot = launch(size=small_size, **options).fast_forward(0.3).press(*keys)
    is_lab = "v" in keys  # the lab samples in every frame
    pilot.fast_forward(0.3 if is_lab else 0.7)
    for _ in iterate_views(pilot, scene):
        assert_text_is_legible(pilot)

    pilot.fast_forward(0.1 if is_lab else 0.6).window.resize(large_size)
    assert pilot.window.surface.size == large_size
    for _ in iterate_views(pilot, scene):
        if scene in CONTRAST_SCENES:
            for theme_name in reversed(THEMES):
                pilot.app.appearance.theme = theme_name
                assert_text_has_contrast(pilot, monkeypatch)
        else:
            assert_text_is_legible(pilot)

    pilot.press("pagedown").window.resize(small_size)
    for _ in iterate_views(pilot, scene):
        assert_text_is_legible(pilot)


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_every_knob_description_fits(launch, view):
    pilot = launch(
        paused=True, view=view, batch=2, normalize="episode", credit="total", hold=True, gamma=0.9
    )
    for name, press_count in KNOB_PRESS_COUNTS.items():
        for _ in range(press_count):
            assert_text_is_legible(pilot.turn_knob(name, "up"))
