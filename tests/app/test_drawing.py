"""Tests for `pgviz.app.drawing`."""

import pygame
import pytest
from numpy.testing import assert_array_equal


def test_idle_paused_window_is_not_redrawn(launch):
    pilot = launch().fast_forward(1).press("space").advance_time(2)
    pilot.window.surface.fill("red")
    assert pygame.transform.average_color(pilot.run_frames(3).window.surface)[:3] == (255, 0, 0)


@pytest.mark.parametrize(
    "keys",
    [
        "up tab e m m ] r shift+tab space",
        "tab tab tab a c tab c z z z",
        "v p o s p up escape x up escape y left right",
        "t pagedown pagedown pagedown",
        "tab tab v o s p up right",
    ],
)
def test_cached_frames_equal_a_full_redraw(launch, keys):
    pilot = launch(size=(1366, 768), draws_every_frame=True)
    for key in keys.split():
        cached = pygame.surfarray.array3d(pilot.press(key).run_frames(2, 0.15).window.surface)
        pilot.redraw()
        assert_array_equal(cached, pygame.surfarray.array3d(pilot.window.surface))


def test_incremental_drawing_during_training_equals_a_full_redraw(launch):
    pilot = launch(speed="turbo", env="cartpole", max_steps=60, draws_every_frame=True)
    incremental = pygame.surfarray.array3d(pilot.advance_time(4).window.surface)
    pilot.redraw()
    assert_array_equal(incremental, pygame.surfarray.array3d(pilot.window.surface))
