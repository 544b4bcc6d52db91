"""Tests for `pgviz.views.panels.caption`."""

import pytest

from tests.support.legibility import assert_text_is_legible


@pytest.mark.parametrize(
    "overrides",
    [
        {"optimizer": "adam"},
        {"env": "bandit", "optimizer": "adam"},
        {"env": "lake", "normalize": "batch"},
    ],
)
def test_caption_matches_sign_of_weight(launch, overrides):
    pilot = launch(paused=True, **overrides).press("u")
    for _ in range(min(len(pilot.playhead.episode), 6)):
        playhead, text = pilot.press("pagedown").advance_time(0.4).playhead, pilot.get_text()
        weight = playhead.episode.weights[playhead.step]
        action_name = pilot.run.world.actions[playhead.action]
        comparison, effect = (
            ("above", f"encourages {action_name} ▲")
            if weight > 0
            else ("below", f"discourages {action_name} ▼")
        )
        assert f"is {comparison} " in text
        assert f"so this step {effect}" in text


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_notice_does_not_cover_rules_or_caption(launch, view):
    pilot = launch(paused=True, view=view).press("g")
    assert "No inactive branch (ghost)" in pilot.get_text()
    assert "Every step costs 1" in pilot.get_text()
    assert "The return from here" in pilot.press("u", "pagedown", "g").get_text()
    assert_text_is_legible(pilot)
