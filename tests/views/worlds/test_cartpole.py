"""Tests for `pgviz.views.worlds.cartpole`."""

import numpy as np

from pgviz.ui.geometry import Box
from pgviz.views.worlds.cartpole import Track


def test_positive_angle_tilts_pole_right():
    ((base, tip),) = Track(Box(0, 0, 800, 200)).compute_pole_segments(
        np.zeros(1), angles=np.array([0.1])
    )
    assert tip[0] > base[0]
    assert tip[1] < base[1]
