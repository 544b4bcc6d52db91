"""Tests that reward labels and notices do not cover the robot or its action arrows."""

import numpy as np
import pygame
import pytest

from pgviz.ui import art, widgets
from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.theme import load_theme
from pgviz.views import effects, robot
from pgviz.views.panels.stage import StageState, draw_stage_foreground
from pgviz.views.scene import Notice, Playhead
from pgviz.views.worlds import get_world_view
from pgviz.worlds import WORLD_NAMES
from tests.support.helpers import make_trained_run

STAGE_SIZES = [(915, 316), (800, 212), (620, 270)]
OVERRIDES_BY_WORLD = {
    "corridor": {"start_p": 0.5, "max_steps": 20, "reward_shift": 0.5},
    "bandit3": {"reward_shift": 1},
    "cartpole": {"max_steps": 15},
    "pendulum": {"max_steps": 10, "epochs": 1},
    "lake": {"max_steps": 15, "reward_shift": -0.01},
}


@pytest.fixture
def drawn_rects(monkeypatch):
    """The pixel bounds that are drawn for the "agent" and for each "label"."""
    rects = {"agent": [], "label": []}

    def record_calls(owner, name, kind, is_recorded=lambda *_: True):
        draw = getattr(owner, name)

        def draw_and_record(*args, **kwargs):
            canvas = next(argument for argument in args if isinstance(argument, Canvas))
            start = len(canvas.drawn_rects)
            result = draw(*args, **kwargs)
            if is_recorded(*args):
                rects[kind] += canvas.drawn_rects[start:]
            return result

        monkeypatch.setattr(owner, name, draw_and_record)

    for name in ("draw_robot", "draw_eyes", "draw_probability_bubble"):
        record_calls(robot, name, "agent")
    record_calls(Canvas, "draw_arrow", "agent")
    record_calls(art, "draw_art", "agent", lambda _, name, *__: name == "cart")
    record_calls(effects.RewardLabel, "draw", "label")
    record_calls(widgets, "draw_banner", "label")
    return rects


def draw_stage(size, state):
    canvas = Canvas(make_opaque_surface(size), load_theme(), 1)
    draw_stage_foreground(canvas, canvas.box, state)


def assert_labels_are_clear_of_agent(rects):
    assert rects["agent"]
    assert not [label for label in rects["label"] if label.collidelist(rects["agent"]) >= 0]


@pytest.mark.parametrize("env", WORLD_NAMES)
def test_reward_labels_never_cover_the_agent(drawn_rects, env):
    run = make_trained_run(1, env=env, batch=2, **OVERRIDES_BY_WORLD.get(env, {}))
    update, view = run.latest_update, get_world_view(run.world, run.settings)
    step_count = len(update.picks["worst"])
    first_step = step_count if view.has_own_reward_animation else 0
    for size in STAGE_SIZES:
        canvas, label_count = Canvas(make_opaque_surface(size), load_theme(), 1), 0
        for position in np.linspace(first_step + 0.01, step_count + 1, 18).tolist():
            for is_fast in (False, True):
                canvas.draw_cache.clear()
                drawn_rects.update(agent=[], label=[])
                state = StageState(view, Playhead(update, "worst", position, is_fast), 0)
                draw_stage_foreground(canvas, Box(0, 0, *size), state)
                assert_labels_are_clear_of_agent(drawn_rects)
                label_count += len(drawn_rects["label"])
        assert label_count, size


@pytest.mark.parametrize("size", [*STAGE_SIZES, (1280, 316), (620, 400)])
def test_reward_shift_is_labelled_on_a_lake_of_any_size(drawn_rects, size):
    run = make_trained_run(1, env="lake", batch=2, reward_shift=-0.01)
    state = StageState(
        get_world_view(run.world, run.settings), Playhead(run.latest_update, "worst", 1), 0
    )
    draw_stage(size, state)
    assert drawn_rects["label"]
    assert_labels_are_clear_of_agent(drawn_rects)


@pytest.mark.parametrize("size", STAGE_SIZES)
def test_two_line_notice_does_not_cover_the_corridor_arrows(drawn_rects, size):
    run = make_trained_run(1)
    view, playhead = get_world_view(run.world, run.settings), Playhead(run.latest_update, "best", 1)
    draw_stage(size, StageState(view, playhead, 0, Notice(f"{'long ' * 14}\nnotice")))
    assert drawn_rects["label"]
    assert_labels_are_clear_of_agent(drawn_rects)


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_collapse_notice_does_not_cover_the_agent(launch, drawn_rects, view):
    pilot = launch(paused=True, view=view).press("[", "[", "[", "u", "pagedown")
    drawn_rects.update(agent=[], label=[])
    notices = [box for text, box, *_ in pilot.collect_text_items() if "collapsed" in text]
    assert len(notices) == 1
    drawn_rects["label"].append(pygame.Rect(notices[0]))
    assert_labels_are_clear_of_agent(drawn_rects)
