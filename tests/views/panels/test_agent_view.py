"""Tests for `pgviz.views.panels.agent_view` and `pgviz.views.pixel_colours`."""

import numpy as np
import pytest

from pgviz.runs.loading import load_run_trees
from pgviz.runs.run_tree import RunTree
from pgviz.runs.saving import create_snapshot, save_snapshot
from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.theme import load_theme
from pgviz.views.panels.agent_view import AttributionLegend, draw_agent_view
from pgviz.views.pixel_colours import convert_to_pixels
from tests.support.helpers import make_trained_run
from tests.support.image_envs import make_beacon_options
from tests.support.legibility import assert_text_is_legible


def test_board_replaces_frames_and_shows_attributions_once_they_exist(launch):
    pilot = launch(paused=True, **make_beacon_options({"encoding": "board"})).press("n")
    text = pilot.advance_time(0.3).get_text()
    assert "No pixel affects this choice" in text
    assert text.split().count("7") >= 2  # the lit cell, in both pictures
    assert "render mode" not in text
    assert f"favours action {pilot.press(*'uun').playhead.action} opposes it" in pilot.get_text()
    assert_text_is_legible(pilot)


def test_convolutional_run_shows_every_panel(launch):
    options = make_beacon_options({"encoding": "dict"}, network="conv", method="ppo", frame_stack=2)
    pilot = launch(paused=True, **options).press(*"uun")
    assert "clock" in pilot.get_text()
    assert "mean of" not in pilot.get_text()
    for key in "iccccc":
        assert_text_is_legible(pilot.press(key))
        assert "Inside the policy" not in pilot.get_text()


def test_constant_goal_is_shown_among_many_varying_numbers(launch):
    pilot = launch(paused=True, **make_beacon_options(env="tests.support.image_envs:Reach"))
    assert "goal 0 goal 1 arm 0" in pilot.press("n").get_text()


def test_layout_survives_saving(tmp_path):
    run = make_trained_run(1, **make_beacon_options({"encoding": "dict"}, frame_stack=2))
    save_snapshot(create_snapshot([RunTree(run)]), path := tmp_path / "run.pgviz")
    assert load_run_trees(path, None)[0].run.world.images == run.world.images != ()


@pytest.mark.parametrize("sign", [1, -1])
def test_largest_attribution_is_marked_by_shape_at_its_pixel(workers, monkeypatch, sign):
    run = make_trained_run(3, **make_beacon_options())
    episode, triangles = run.latest_update.picks["best"], []
    canvas = Canvas(make_opaque_surface((600, 522)), load_theme(), scale=1)
    monkeypatch.setattr(canvas, "draw_triangle", lambda *arguments: triangles.append(arguments))
    legend = AttributionLegend(canvas.theme.actions[:2], ("up", "down"))
    draw_agent_view(canvas, canvas.box, episode, 0, run.world.images, legend, sign)
    (x, y), _, height, colour = triangles[1]  # the first is its outline
    index = np.abs(episode.attributions[0]).argmax()
    assert (y // 100, x // 100) == divmod(index, 6)
    assert np.sign(height) == sign * np.sign(episode.attributions[0, index])
    assert colour == legend.colours[height < 0]


@pytest.mark.parametrize("max_value", [255, 1])
def test_rgb_keeps_its_colours(max_value):
    colours = np.array([[[255, 0, 51], [0, 102, 0]]])
    image = colours.transpose(2, 0, 1) * max_value / 255
    assert np.allclose(convert_to_pixels(image, image[None]).colours, colours, atol=1)


def test_overlapping_planes_show_the_sparsest():
    planes = np.array([[[1, 1, 1, 0]], [[0, 1, 0, 0]]])
    pixels = convert_to_pixels(planes, planes[None])
    assert (pixels.codes + pixels.code_offset).tolist() == [[0, 1, 0, -1]]
