"""Tests for `pgviz.views.panels.stage`."""

import re

import numpy as np
import pytest

from pgviz.ui.canvas import Canvas
from pgviz.views.scene import SetProbability
from pgviz.worlds import WORLD_NAMES


def get_pixels(pilot):
    return np.frombuffer(pilot.window.surface.get_buffer().raw, np.uint32)


def test_all_panels_show_same_update_while_trainer_is_ahead(launch):
    pilot = launch().advance_time(3)
    playhead = pilot.playhead
    probability = playhead.episode.policy_before[0, 1]
    assert abs(pilot.run.p - probability) > 0.02
    text = pilot.get_text()
    assert set(re.findall(r"right (?:chosen )?([\d.]+%)", text)) == {f"{probability:.1%}"}
    assert f"update {playhead.update.number}" in text
    assert f"p = {probability:.3f}" in pilot.press("i").get_text()


def test_manual_p_is_labelled_until_next_update(launch):
    pilot = launch(paused=True).press("u")
    objective_plot = next(
        target.plot for _, target in pilot.window.hotspots if isinstance(target, SetProbability)
    )
    assert (
        "right set to 70.0%"
        in pilot.click((objective_plot.map_x(0.7), objective_plot.box.centre[1])).get_text()
    )
    assert "set to" not in pilot.press("u").get_text()


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_weight_arrow_scale_is_consistent_across_episodes(launch, monkeypatch, view):
    pilot = launch(env="bandit", paused=True, view=view)
    max_heights, draw_triangle = {}, Canvas.draw_triangle

    def record_height(canvas, base, width, height, colour):
        weight = pilot.playhead.episode.weights[0]
        if width > 20:
            max_heights[weight] = max(max_heights.get(weight, 0), height)
        draw_triangle(canvas, base, width, height, colour)

    monkeypatch.setattr(Canvas, "draw_triangle", record_height)
    for _ in range(8):
        pilot.press("u")
    assert max_heights[3] > 1.3 * max_heights[1]


def test_stage_shows_only_best_and_worst_episodes_of_batch(launch):
    pilot, picks = launch(env="cartpole", paused=True, max_steps=200), set()
    for _ in range(4):
        playhead = pilot.press("u").playhead
        lengths = playhead.update.lengths
        assert (
            len(playhead.episode) == {"best": lengths.max(), "worst": lengths.min()}[playhead.pick]
        )
        assert f"{playhead.pick} of 32" in pilot.get_text()
        picks.add(playhead.pick)
    assert picks == {"best", "worst"}


def test_rewards_are_animated_and_added_to_score(launch):
    pilot = launch(paused=True).press("u", "pagedown").advance_time(1)
    pilot.press("pagedown").advance_time(1).press("pagedown").advance_time(1)
    step_count = pilot.playhead.completed_step_count
    assert f"score −{step_count} step {step_count} of" in pilot.get_text()
    reward_boxes = [
        box for text, box, *_ in pilot.collect_text_items() if text == "−1" and box.y < 380
    ]
    assert len({round(box.y) for box in reward_boxes}) >= 2


@pytest.mark.parametrize("env", WORLD_NAMES)
def test_incremental_redraw_matches_full_redraw(launch, env):
    overrides = {"epochs": 1} if env == "pendulum" else {}
    pilot = launch(speed="turbo", env=env, batch=2, max_steps=8, **overrides)
    for _ in range(2):
        for _ in range(5):
            pilot.run_frames(1, 0.14)
        incremental_pixels = get_pixels(pilot)
        pilot.redraw()
        assert np.array_equal(incremental_pixels, get_pixels(pilot))


@pytest.mark.parametrize("env", ["cartpole", "lake", "bandit"])
def test_reduced_motion_disables_end_animation(launch, env):
    pilot = launch(speed="slow", env=env, batch=2, max_steps=2)
    pilot.app.appearance.is_motion_reduced = True
    while not (pilot.playhead and pilot.playhead.end_progress):
        pilot.advance_time(0.2)
    assert np.array_equal(get_pixels(pilot), get_pixels(pilot.advance_time(1)))


def test_grouped_reward_shows_step_count_and_new_world_shows_objective(launch):
    pilot = launch().advance_time(2)
    assert "−1 × 10" in pilot.get_text()
    assert "Keep the pole up" in pilot.press("tab").advance_time(1).get_text()


def test_c_key_opens_network_panel_from_stage(launch):
    assert "Inside the" in launch(env="cartpole", paused=True).press("u", "c").get_text()
