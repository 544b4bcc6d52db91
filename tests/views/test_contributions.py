"""Tests for `pgviz.views.contributions`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.views.contributions import compute_contributions, is_sum_of_step_terms
from tests.support.helpers import make_trained_run


def compute_latest_contributions(**overrides):
    update = make_trained_run(3, **overrides).latest_update
    assert is_sum_of_step_terms(update)
    return compute_contributions(update, update.picks["worst"])


def get_theta_change(terms):
    return terms.update.theta_after[0] - terms.update.theta_before[0]


def test_terms_match_worked_example():
    """Right, left, right at p = 0.2, with α = 0.1 and weights −1, 0.5 and 2."""
    update = make_trained_run(1, lr=0.1).latest_update
    episode = replace(
        update.episodes[0],
        actions=np.array([1, 0, 1]),
        weights=np.array([-1, 0.5, 2]),
        policy_before=np.tile([0.8, 0.2], (3, 1)),
    )
    terms = compute_contributions(replace(update, gradient=np.array([0.7])), episode)
    assert_allclose(terms.step_terms, [-0.08, -0.01, 0.16])
    assert (terms.remainder, terms.total) == (0, pytest.approx(0.07))
    assert_allclose(terms.interpolate_magnitudes(2.5), [[0.01, 0], [0.08, 0.08]])


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"env": "bandit"},
        {"method": "actor-critic", "optimizer": "sgd"},
        {"gamma": 0.9, "gamma_t": True, "credit": "total"},
        {"start_p": 0.001, "lr": 1e-5},
    ],
)
def test_step_terms_alone_sum_to_theta_change(overrides):
    terms = compute_latest_contributions(**overrides)
    assert get_theta_change(terms)
    assert terms.step_terms.sum() == pytest.approx(get_theta_change(terms))


@pytest.mark.parametrize("method", ["reinforce", "actor-critic"])
def test_remainder_is_the_sum_of_the_other_episodes(method):
    terms = compute_latest_contributions(batch=4, method=method, optimizer="sgd")
    others = [episode for episode in terms.update.episodes if episode is not terms.episode]
    assert len(others) == 3
    sums = [compute_contributions(terms.update, episode).step_terms.sum() for episode in others]
    assert terms.remainder == pytest.approx(sum(sums))
    assert terms.total == pytest.approx(get_theta_change(terms))


def test_remainder_is_the_entropy_term():
    terms = compute_latest_contributions(entropy=0.5)
    p, theta = terms.episode.policy_before[0, 1], terms.update.theta_before[0]
    assert terms.remainder == pytest.approx(0.002 * 0.5 * len(terms.episode) * -theta * p * (1 - p))
    assert terms.total == pytest.approx(get_theta_change(terms))


@pytest.mark.parametrize(
    "overrides",
    [
        {"optimizer": "adam"},
        {"update": "per-step"},
        {"method": "ppo", "optimizer": "sgd"},
        {"method": "natural"},
        {"method": "grpo", "optimizer": "sgd", "batch": 4, "epochs": 1},
    ],
)
def test_other_update_rules_are_not_decomposed(overrides):
    assert not is_sum_of_step_terms(make_trained_run(1, **overrides).latest_update)
