"""Tests for `pgviz.ui.canvas`."""

import numpy as np
import pygame
from hypothesis import given
from hypothesis import strategies as st

from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.theme import load_theme

COORDINATES, SIDES = st.integers(-8, 24), st.integers(0, 30)


@given(st.builds(Box, COORDINATES, COORDINATES, SIDES, SIDES), st.sampled_from([0.13, 0.55, 1]))
def test_translucent_rect_blends_each_pixel_once(box, opacity):
    canvas = Canvas(make_opaque_surface((20, 40)), load_theme(), scale=1)
    noise = np.random.default_rng(0).integers(256, size=(20, 40, 3))
    pygame.surfarray.blit_array(canvas.surface, noise)
    expected, area = noise.astype(float), canvas.to_pixel_rect(box)
    pixels = expected[max(area.x, 0) : max(area.right, 0), max(area.y, 0) : max(area.bottom, 0)]
    pixels += opacity * ((250, 120, 7) - pixels)
    canvas.draw_translucent_rect(box, (250, 120, 7), opacity)
    assert np.abs(pygame.surfarray.array3d(canvas.surface) - expected).max() <= 2
