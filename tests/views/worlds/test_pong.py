"""Tests for `pgviz.views.worlds.pong`, and for the panels beside its stage."""

import numpy as np
import pytest

from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.records import Architecture
from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.number_format import format_signed_number
from pgviz.ui.theme import load_theme
from pgviz.views import pong_court
from pgviz.views.panels import gallery, pong_pixels
from pgviz.views.scene import LiveEpisode
from pgviz.views.worlds.pong import PongView
from pgviz.worlds import pong
from pgviz.worlds.defaults import make_settings
from tests.support.legibility import assert_text_has_contrast, assert_text_is_legible


def launch_pong(launch, **options):
    return launch(env="pong", paused=True, **{"batch": 8} | options).press("u", "u")


def finish_episode(pilot):
    return pilot.run_frames(2, 30)


def test_reward_travels_back_to_first_step_and_is_discounted(launch):
    pilot = launch_pong(launch, gamma=0.9).run_frames(1, 30)
    episode = pilot.playhead.episode
    assert ("Won the point" if episode.score > 0 else "Lost the point") in pilot.get_text()
    assert format_signed_number(episode.score) in pilot.get_text().split()
    first_return = round(episode.score * 0.9 ** (len(episode) - 1), 2)
    assert format_signed_number(first_return) in finish_episode(pilot).get_text().split()


def test_reduced_motion_shows_finished_reward_path(launch):
    pilot = launch_pong(launch)
    pilot.app.appearance.is_motion_reduced = True
    first_return = round(float(pilot.playhead.episode.returns[0]), 2)
    assert format_signed_number(first_return) in pilot.run_frames(1, 30).get_text().split()


def test_truncated_point_is_out_of_time(launch):
    assert "Out of time" in finish_episode(launch_pong(launch, max_steps=5)).get_text()


def test_self_play_labels_opponent_and_score(launch):
    pilot = launch_pong(launch, opponent="self")
    for key in ("i", "i", "x"):
        text = pilot.press(key).run_frames(3).get_text()
        assert "its mirror image" in text
        assert "score: against the scripted opponent" in text
        assert_text_is_legible(pilot)


def test_attributions_are_signed_towards_up(launch, monkeypatch):
    pilot, signs = launch_pong(launch), {}

    def record_sign(canvas, box, episode, step, images, legend, sign):
        assert "up" in legend.labels[0]
        signs[pilot.run.world.actions[episode.actions[step]]] = sign

    monkeypatch.setattr(pong_pixels, "draw_agent_view", record_sign)
    for _ in range(20):
        pilot.press("pagedown")
    assert signs == {"up": 1, "down": -1}


@pytest.mark.parametrize("size", [(1024, 768), (1280, 720)])
def test_every_panel_mode_is_legible(launch, monkeypatch, size):
    pilot = finish_episode(launch_pong(launch, method="actor-critic", size=size))
    assert_text_has_contrast(pilot.press("w"), monkeypatch)
    for title in ("What it has learned", "What the critic expects", "pixel ", "What it sees"):
        assert title in pilot.press("c").get_text()
        assert_text_is_legible(pilot)


@pytest.mark.parametrize(
    ("options", "expected_text", "image_counts"),
    [
        ({}, "first-layer", range(4, 7)),
        ({"hidden": "none"}, "the only layer", [2]),
        ({"hidden": "1"}, "first-layer", [1]),
        ({"hidden": "16,8"}, "first-layer", range(3, 7)),
        ({"policy": "tests.support.sample_policies:Linear"}, "your own is not drawn", [0]),
    ],
)
def test_gallery_supports_any_network(launch, monkeypatch, options, expected_text, image_counts):
    pilot, images = launch_pong(launch, **options), []
    monkeypatch.setattr(Canvas, "draw_image", lambda _, colours, box: images.append(colours))
    assert expected_text in pilot.get_text()
    assert len(images) in image_counts


def test_gallery_shows_strongest_voters_and_changes_one_image_at_a_time():
    def select_units(votes):
        layers = [(np.eye(8), np.zeros(8)), (np.c_[votes, np.zeros(8)], np.zeros(2))]
        network = NumpyNetwork(Architecture((8, 8, 2), False, None, None), layers, np.zeros(0))
        return np.argmax(gallery.select_unit_weights(network, 2), axis=-1).tolist()

    assert select_units([1, 2, -1, -3, -2, 4, 3, -1]) == [[1, 5], [3, 4]]
    assert select_units([9, 2, -1, -3, -2, 4, 3, -1]) == [[0, 5], [3, 4]]


def test_smoothing_keeps_paddle_columns_separate():
    image = np.zeros((5, 6))
    image[2, 1] = 16
    smoothed = gallery.smooth_image(image)
    assert smoothed[1:4, :4].tolist() == [[0, 3, 1, 0], [0, 6, 2, 0], [0, 3, 1, 0]]


def test_live_episode_is_drawn_between_its_observations(monkeypatch):
    courts, positions = pong.Courts(1, np.random.default_rng(0)), []
    first = tuple(courts.render_pixels().flat)
    courts.advance(np.zeros(1), np.ones(1))
    live_episode = LiveEpisode(first, tuple(courts.render_pixels().flat), pong.DOWN, 0.5, 1, 0)
    monkeypatch.setattr(
        pong_court, "draw_players", lambda _, court, rows, *rest: positions.append(rows)
    )
    canvas = Canvas(make_opaque_surface((640, 360)), load_theme())
    PongView(pong.PONG, make_settings({"env": "pong"})).draw_live_foreground(
        canvas, canvas.box, live_episode
    )
    assert positions[0] == pytest.approx([8.5, 9])
