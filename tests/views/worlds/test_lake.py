"""Tests for `pgviz.views.worlds.lake`."""

import re

import numpy as np
import pygame
import pytest

from pgviz.views.scene import ToggleHole
from tests.support.helpers import make_trained_run


def test_clicking_cell_toggles_hole_immediately_and_reproducibly(launch):
    pilot = launch(env="lake").advance_time(1.5)
    cell = pilot.find_hotspot(ToggleHole(1))
    pilot.click(cell.centre)
    assert pilot.playhead.update.settings.holes == (1, 5, 7, 11, 12)
    pilot.click(pilot.find_hotspot(ToggleHole(5)).centre).advance_time(1)
    assert pilot.run.settings.holes == (1, 7, 11, 12)
    replayed_run = make_trained_run(pilot.run.update_count, changes=pilot.run.changes, env="lake")
    assert np.array_equal(replayed_run.history.returns, pilot.run.history.returns)


@pytest.mark.parametrize("view", ["stage", "instruments"])
@pytest.mark.parametrize("size", [(1280, 720), (1024, 768)])
def test_grid_fills_stage_without_covering_labels(launch, view, size):
    pilot = launch(env="lake", paused=True, view=view, size=size).press("u")
    first, *others = (
        pygame.FRect(box) for box, target in pilot.window.hotspots if isinstance(target, ToggleHole)
    )
    grid = first.unionall(others)
    assert grid.width > 0.55 * {"stage": 1280, "instruments": 800}[view]
    labels = [
        box
        for text, box, *_ in pilot.collect_text_items()
        if re.search(r"step \d+ of|tries|click the ice", text)
    ]
    assert len(labels) == 3
    assert grid.collidelist(labels) < 0


def test_changing_holes_clears_displayed_episode(launch):
    pilot = launch(env="lake", paused=True).press("u")
    assert pilot.click(pilot.find_hotspot(ToggleHole(1)).centre).playhead is None
