"""Tests for `pgviz.worlds.one_parameter`."""

import pytest

from pgviz.analysis.in_process import sample_estimates
from pgviz.worlds import WORLDS
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.one_parameter import find_optimal_p


def test_objective_includes_reward_shift():
    def make_objective(env, shift, **overrides):
        return WORLDS[env].make_objective(
            make_settings({"env": env, "reward_shift": shift, **overrides})
        )

    assert make_objective("bandit", 100).compute_value(0.25) == pytest.approx(101.5)
    assert make_objective("bandit", 100).compute_gradient(0.25) == pytest.approx(2 * 0.25 * 0.75)
    assert make_objective("corridor", 2).compute_value([0, 0.5, 1]) == pytest.approx(
        [1000, 12, 1000]
    )
    assert find_optimal_p(make_objective("corridor", -2)) == pytest.approx(2 - 2**0.5, abs=1e-6)
    assert (
        find_optimal_p(make_objective("corridor", 2))
        == find_optimal_p(make_objective("corridor", 2, gamma=0.9))
        == 0
    )
    assert find_optimal_p(make_objective("bandit", -100)) == 1


@pytest.mark.parametrize("overrides", [{"env": "bandit"}, {"start_p": 0.3, "gamma": 0.9}])
def test_sampled_estimates_match_shifted_exact_mean_and_std(overrides):
    estimator = sample_estimates(make_settings({**overrides, "reward_shift": 5}), 40_000)
    values, exact = estimator.values, estimator.exact
    assert values.mean == pytest.approx(exact.mean, abs=4 * values.standard_error)
    assert values.std == pytest.approx(exact.std, rel=0.05)
