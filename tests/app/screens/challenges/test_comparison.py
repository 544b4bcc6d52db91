"""Tests for `pgviz.app.screens.challenges.comparison`."""

from tests.support.levels import open_levels as open_levels
from tests.support.levels import run_attempt
from tests.support.levels import write_levels as write_levels
from tests.support.programs import BUG_LEVEL


def test_result_is_ranked_among_the_other_knob_values(open_levels):
    """The score increases with the learning rate, and 0.1 is the 13th of its 19 values."""
    pilot = open_levels({"updates": "1", "answer": None})
    assert "Better than" not in pilot.get_text()
    run_attempt(pilot)
    assert "Better than 12 of 19 simulated answers" in pilot.run_frames(4, 0.3).get_text()


def test_result_of_another_kind_is_ranked(open_levels):
    pilot = open_levels(BUG_LEVEL | {"rounds": "1", "tries": "1", "bugs": '"no-step"'})
    pilot.press("return", "return").fast_forward(4)
    assert "Better than" in pilot.get_text()
