"""Tests for `pgviz.analysis.estimator`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pgviz.analysis.in_process import sample_estimates
from pgviz.records import PolicySnapshot
from pgviz.training import estimates
from pgviz.training.agent_factory import get_agent
from pgviz.training.rng import RngPurpose, make_rng
from pgviz.training.update import run_update
from pgviz.worlds import bandit
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.one_parameter import ExactObjective, compute_moments
from tests.support.helpers import make_trained_run


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"baseline": "value", "batch": 3, "entropy": 0.1},
        {"update": "per-step"},
        {"env": "cartpole", "optimizer": "sgd"},
    ],
)
def test_sgd_step_equals_learning_rate_times_estimate(overrides):
    run = make_trained_run(3, **overrides)
    settings, state, agent = run.settings, run.state, get_agent(run.settings)
    (estimate,) = estimates.sample_gradients(
        PolicySnapshot(settings, state), sample_count=1, draw_index=9
    )
    batch = agent.collect_batch(state.policy.theta, make_rng(0, 9, RngPurpose.ESTIMATES))
    next_state, _ = run_update(agent, state, batch, settings)
    assert estimate.any()
    assert_allclose(next_state.policy.theta, state.policy.theta + settings.lr * estimate, rtol=1e-6)


@pytest.mark.parametrize(
    "overrides",
    [
        {"gamma": 0.8},
        {"gamma": 0.8, "gamma_t": True, "baseline": "constant", "baseline_value": -3},
        {"max_steps": 7, "batch": 4},
        {"max_steps": 20, "reward_shift": 2},
        {"gamma": 0.8, "credit": "total", "baseline": "batch", "batch": 3},
    ],
)
def test_exact_moments_match_sampled_moments(overrides):
    estimator = sample_estimates(make_settings({"start_p": 0.35, **overrides}), 60_000)
    exact, values = estimator.exact, estimator.values
    assert values.mean == pytest.approx(exact.mean, abs=4 * values.standard_error)
    if "credit" in overrides:
        assert exact.std is None
    else:
        assert values.std == pytest.approx(exact.std, abs=4 * values.standard_error_of_std)


@given(st.floats(0.01, 0.99), st.floats(-9, 9))
def test_bandit_moments_match_closed_form(p, b):
    moments = compute_moments(ExactObjective(bandit.RULES), p)
    assert (moments.mean, moments.optimal_baseline) == pytest.approx((2 * p * (1 - p), 3 - 2 * p))
    assert moments.compute_std(b) == pytest.approx(
        abs(3 - 2 * p - b) * (p * (1 - p)) ** 0.5, abs=1e-6
    )
