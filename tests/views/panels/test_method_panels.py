"""Tests for the panels of PPO's clip, GRPO's group and the reward model."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from pgviz.methods.ppo import clipped_objective
from pgviz.ui.number_format import format_fixed_number
from pgviz.views.panels.clip import compute_unit_objective
from tests.support.builders import SMALL_WORDS_SETTINGS
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible


@pytest.mark.parametrize("epsilon", [0.2, 3, math.inf])
@pytest.mark.parametrize("sign", [1, -1])
def test_plotted_curve_is_objective_of_ppo(sign, epsilon):
    ratios = np.linspace(0, 5, 51)
    expected = clipped_objective(torch.from_numpy(ratios), torch.tensor(sign), epsilon)
    assert_allclose(compute_unit_objective(ratios, sign, epsilon), expected)


def test_recorded_ratios_are_steps_of_batch_with_their_weights():
    update = make_trained_run(1, env="cartpole", method="ppo", batch=4).latest_update
    ratios = np.hstack([episode.ratios for episode in update.episodes])
    weights = np.concatenate([episode.weights for episode in update.episodes])
    recorded_steps = zip(update.clipping.weights, update.clipping.ratios.T.tolist(), strict=True)
    assert sorted(recorded_steps) == sorted(zip(weights, ratios.T.tolist(), strict=True))


@pytest.mark.parametrize(("clip", "has_flat_region"), [(0.2, True), (5, True), ("off", False)])
def test_clip_panel_advances_through_epochs(launch, clip, has_flat_region):
    options = {"env": "cartpole", "method": "ppo", "clip": clip, "batch": 4}
    pilot = launch(paused=True, view="instruments", **options).press("u")
    for fraction, label in ((0.1, "Epoch 1 of 4"), (0.6, "Epoch 3 of 4")):
        pilot.app.session.playback.position = fraction * len(pilot.playhead.episode)
        assert label in (text := pilot.get_text())
    assert ("flat" in text) == has_flat_region
    assert_text_is_legible(pilot)


def test_group_panel_ranks_replies_with_their_weights(launch):
    pilot = launch(paused=True, view="instruments", **SMALL_WORDS_SETTINGS, method="grpo", batch=6)
    text = pilot.press("u", "c").get_text().partition("The group of 6, ranked")[2]
    rewards = np.sort([episode.score for episode in pilot.playhead.update.episodes])[::-1]
    weights = (rewards - rewards.mean()) / rewards.std(ddof=1)
    positions = [text.index(format_fixed_number(weight, 2, "+")) for weight in weights]
    assert positions == sorted(positions)
    assert_text_is_legible(pilot)


def test_scores_panel_lists_given_word_scores(launch):
    pilot = launch(paused=True, view="instruments", **SMALL_WORDS_SETTINGS).press("u", "c")
    assert "good +1.00" in pilot.get_text()
    assert "bad −1.00" in pilot.get_text()
    assert_text_is_legible(pilot)
