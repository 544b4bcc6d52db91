"""Tests for `pgviz.ui.theme`."""

from itertools import product

import numpy as np
import pytest

from pgviz.ui.theme import THEMES, load_theme
from tests.support.legibility import (
    COLOUR_BLINDNESS_MATRICES,
    compute_contrast_ratio,
    to_cielab,
    to_linear_rgb,
)


@pytest.mark.parametrize("theme_name", THEMES)
def test_text_colours_meet_minimum_contrast(theme_name):
    theme = load_theme(theme_name)
    foregrounds = (
        theme.text,
        theme.muted,
        theme.up,
        theme.down,
        theme.goal,
        theme.error,
        theme.baseline,
    )
    for foreground, background in product(
        (*foregrounds, *theme.actions), (theme.background, theme.panel, theme.raised)
    ):
        assert compute_contrast_ratio(foreground, background) >= 4.5, (foreground, background)


@pytest.mark.parametrize("theme_name", THEMES)
@pytest.mark.parametrize("deficiency", COLOUR_BLINDNESS_MATRICES)
def test_paired_colours_stay_distinct_under_colour_blindness(theme_name, deficiency):
    theme = load_theme(theme_name)
    for pair in ((theme.up, theme.down), theme.actions[:2]):
        first, second = (
            to_cielab(COLOUR_BLINDNESS_MATRICES[deficiency] @ to_linear_rgb(colour))
            for colour in pair
        )
        assert np.linalg.norm(first - second) > 20, pair
