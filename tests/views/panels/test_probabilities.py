"""Tests for `pgviz.views.panels.probabilities`."""

import pytest

from pgviz.ui.theme import THEMES, load_theme
from pgviz.views.panels.probabilities import format_probability_change


@pytest.mark.parametrize(
    ("before", "after", "expected_text", "has_change"),
    [
        (0.5, 0.52, "50.0% → 52.0%", True),
        (0.5, 0.5002, "50.00% → 50.02%", True),
        (2e-9, 1e-9, "0.0% → 0.0%", False),
        (1 - 1e-9, 1 - 2e-9, "100.0% → 100.0%", False),
    ],
)
def test_change_is_marked_only_if_visible_in_the_numbers(before, after, expected_text, has_change):
    spans, change = format_probability_change(load_theme(THEMES[0]), before, after)
    assert ("".join(text for text, _ in spans), bool(change)) == (expected_text, has_change)


def test_outvoted_note_is_shown_when_probability_change_opposes_weight(launch):
    pilot = launch(paused=True, start_p=0.5).press("u")
    episode = pilot.playhead.episode
    products = (episode.weights * episode.probability_changes)[:-1]
    for step, is_opposed in ((products.argmin(), True), (products.argmax(), False)):
        assert (products[step] < 0) == is_opposed
        pilot.app.session.playback.seek_step(step)
        assert ("outvoted" in pilot.get_text()) == is_opposed
