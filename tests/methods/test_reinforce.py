"""Tests for `pgviz.methods.reinforce`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.training.update import run_update
from tests.support.helpers import make_corridor_batch, make_training_setup


def compute_estimate(batch, **overrides):
    settings, agent, state = make_training_setup(batch=batch.steps.lengths.shape[1], **overrides)
    return run_update(agent, state, batch, settings)[1]


@pytest.mark.parametrize(
    ("overrides", "weights"),
    [
        ({"baseline": "none"}, [-3, -2, -1, -1, -2, -1]),
        ({"baseline": "running"}, [-3, -2, -1, -1, -2, -1]),
        ({"baseline": "none", "credit": "total"}, [-3, -3, -3, -1, -2, -2]),
        ({"baseline": "constant", "baseline_value": -2}, [-1, 0, 1, 1, 0, 1]),
        ({"baseline": "batch"}, [-1.5, -1.5, -1, 1.5, 0, 0]),
        ({"baseline": "batch", "credit": "total"}, [-1.5, -1.5, -1.5, 1.5, 0, 0]),
        ({"baseline": "none", "gamma": 0.5}, [-1.75, -1.5, -1, -1, -1.5, -1]),
        (
            {"baseline": "none", "gamma": 0.5, "gamma_t": True},
            [-1.75, -0.75, -0.25, -1, -1.5, -0.5],
        ),
        ({"normalize": "episode"}, [-1, 0, 1, 0, -(0.5**0.5), 0.5**0.5]),
        ({"normalize": "batch"}, np.array([-4, -1, 2, 2, -1, 2]) / 6**0.5),
    ],
)
def test_weights_and_gradient_match_manual_calculation(overrides, weights):
    estimate = compute_estimate(
        make_corridor_batch([1, 0, 1], [1], [0, 0]), start_p=0.25, **overrides
    )
    scores = np.array([0.75, -0.25, 0.75, 0.75, -0.25, -0.25])
    assert_allclose(estimate.weights, weights, atol=1e-7)
    assert_allclose(estimate.gradient, [scores @ weights / 3], atol=1e-7)


def test_entropy_bonus_adds_closed_form_gradient_per_step():
    batch, p = make_corridor_batch([1, 0, 1], [1]), 0.2
    bonus = (
        compute_estimate(batch, start_p=p, entropy=0.5).gradient
        - compute_estimate(batch, start_p=p).gradient
    )
    assert_allclose(bonus, [0.5 * 4 / 2 * np.log((1 - p) / p) * p * (1 - p)])


@pytest.mark.parametrize(
    ("batch", "overrides"),
    [
        (make_corridor_batch([1]), {"normalize": "episode"}),
        (make_corridor_batch([1]), {"normalize": "batch"}),
        (
            make_corridor_batch([1] * 37, [0] * 11),
            {"credit": "total", "normalize": "episode", "gamma": 0.99},
        ),
        (make_corridor_batch(*[[1, 0] * 250] * 31), {"baseline": "batch", "gamma": 0.99}),
        (
            make_corridor_batch(*[[1, 0] * 250] * 31),
            {"baseline": "batch", "gamma": 0.99, "normalize": "batch"},
        ),
    ],
)
def test_degenerate_batch_has_exactly_zero_weights(batch, overrides):
    assert not compute_estimate(batch, **overrides).weights.any()


def test_normalization_cancels_constant_baseline():
    batch = make_corridor_batch([1, 0, 1, 1], [0, 1])
    low, high = (
        compute_estimate(batch, baseline="constant", baseline_value=b, normalize="episode").weights
        for b in (-50, 3)
    )
    assert_allclose(low, high)
