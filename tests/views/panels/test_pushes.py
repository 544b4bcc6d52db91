"""Tests for `pgviz.views.panels.pushes` and its captions."""

import pytest

from pgviz.ui.number_format import format_signed_number
from tests.support.legibility import assert_text_is_legible


def seek_to_end(pilot):
    pilot.app.session.playback.position = len(pilot.playhead.episode) + 1
    return pilot


def test_sum_and_caption_follow_each_step(launch):
    pilot = launch(paused=True, start_p=0.5).press("u", "u")
    episode, total = pilot.playhead.episode, 0
    for step in range(min(len(episode), 6)):
        action = episode.actions[step]
        term = 0.002 * episode.weights[step] * (action - episode.policy_before[step, 1])
        total += term
        pilot.app.session.playback.seek_step(step)
        text = pilot.get_text()
        assert f"{format_signed_number(total)} so far" in text
        assert f"right × {episode.actions[: step + 1].sum()} " in text
        assert f"push to the {'right' if term > 0 else 'left'}" in text
        assert ("above the baseline ▲" in text) == (episode.weights[step] > 0)


@pytest.mark.parametrize("overrides", [{}, {"env": "bandit"}, {"batch": 100, "entropy": 0.1}])
def test_sum_ends_at_the_theta_change(launch, overrides):
    pilot = seek_to_end(launch(paused=True, **overrides).press("u"))
    update, text = pilot.playhead.update, pilot.get_text()
    change = update.theta_after[0] - update.theta_before[0]
    assert f"the update: {format_signed_number(change)}" in text
    assert f"so {'right' if change > 0 else 'left'} gets likelier" in text
    assert f"→ {pilot.run.p:.1%}" in text
    assert_text_is_legible(pilot)


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        ({"hold": True}, "but held"),
        ({"env": "bandit", "normalize": "episode"}, "Every weight is 0"),
    ],
)
def test_sum_that_does_not_move_the_policy_is_explained(launch, overrides, expected_text):
    text = seek_to_end(launch(paused=True, **overrides).press("u")).get_text()
    assert expected_text in text
    assert "likelier" not in text


def test_deterministic_policy_has_no_pushes(launch):
    pilot = launch(paused=True, env="bandit")
    pilot.app.screen.set_p(1)
    text = seek_to_end(pilot.press("u")).get_text()
    assert "the update: 0" in text
    assert "add up to nothing" in text


def test_probabilities_panel_replaces_pushes_panel_under_adam(launch):
    pilot = launch(paused=True).press("u")
    assert "Pushes add up" in pilot.get_text()
    pilot.app.screen.apply_settings({"optimizer": "adam"})
    text = pilot.press("u").get_text()
    assert "Action probabilities" in text
    assert "push" not in text.lower()


def test_fast_caption_compares_the_actions(launch):
    assert "pushes 9 times as hard" in launch().advance_time(1).get_text()
