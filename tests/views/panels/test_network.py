"""Tests for `pgviz.views.panels.network`."""

import numpy as np
import pygame
import pytest

from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.theme import load_theme
from pgviz.views.panels.network import can_inspect_policy, draw_network_panel
from pgviz.views.scene import Playhead, Scene, get_run_snapshot
from pgviz.views.worlds import get_world_view
from tests.support.networks import POLICY_SETTINGS, get_trained_run

PANEL_BOX = Box(10, 10, 450, 230)


def render_panel(canvas, run, position):
    playhead = Playhead(run.latest_update, "best", position)
    scene = Scene(
        view=get_world_view(run.world, run.settings),
        run=get_run_snapshot(run),
        playhead=playhead,
        stage_playhead=playhead,
        clock=0,
    )
    draw_network_panel(canvas, PANEL_BOX, scene)
    return pygame.surfarray.array3d(canvas.surface)


class TextRecordingCanvas(Canvas):
    def __init__(self):
        super().__init__(make_opaque_surface((470, 250)), load_theme(), scale=1)
        self.text_items = []

    def draw_text(self, text, *args, **kwargs):
        self.text_items.append((text, box := super().draw_text(text, *args, **kwargs)))
        return box


def test_panel_shows_values_of_current_step():
    run, canvas = get_trained_run("cartpole"), TextRecordingCanvas()
    render_panel(canvas, run, 3)
    episode, panel_text = (
        run.latest_update.picks["best"],
        " ".join(text for text, _ in canvas.text_items),
    )
    action, probability = episode.actions[2], episode.probability[2]
    logit_gradient = episode.weights[2] * (1 - probability)
    assert f"spin {episode.observations[2, 3]:+.2f}".replace("-", "−") in panel_text
    assert f"{run.world.actions[action]} {probability:.2f} {logit_gradient:+.2f}" in panel_text
    assert "4–32–2, showing 8 units a layer" in panel_text


@pytest.mark.parametrize("policy_name", POLICY_SETTINGS)
def test_text_fits_and_animation_leaves_no_stale_pixels(policy_name):
    run, animated_canvas, static_canvas = (
        get_trained_run(policy_name),
        TextRecordingCanvas(),
        TextRecordingCanvas(),
    )
    frames = [
        render_panel(animated_canvas, run, position) for position in (0, 0.3, 0.7, 1.4, 1.8, 2)
    ]
    assert np.array_equal(frames[-1], render_panel(static_canvas, run, 2))
    assert can_inspect_policy(run.latest_update) == (policy_name != "the user's")
    assert can_inspect_policy(run.latest_update) != np.array_equal(frames[1], frames[2])

    areas = [pygame.FRect(box.trim_margin(0.5)) for _, box in static_canvas.text_items]
    for (text, _), area in zip(static_canvas.text_items, areas, strict=True):
        assert pygame.FRect(PANEL_BOX).contains(area), text
        assert len(area.collidelistall(areas)) == 1, text
