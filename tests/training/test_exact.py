"""Tests for `pgviz.training.exact`, and for the sampled statistics that it is compared with."""

import math
from dataclasses import replace

import numpy as np
import pytest

from pgviz.analysis.lambda_sweep import LAMBDAS, SAMPLED_LAMBDAS, LambdaSweep
from pgviz.records import PolicySnapshot
from pgviz.training import jobs
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import make_trained_run

SHORT_LAKE = {"env": "lake", "normalize": "none", "max_steps": 6, "batch": 64, "gamma": 0.8}
ACTOR_CRITIC = {"method": "actor-critic", "gae_lambda": 0.6}


@pytest.mark.parametrize(
    "overrides",
    [
        {**ACTOR_CRITIC, "slippery": True, "holes": "2,4,9", "reward_shift": 0.5},
        {**ACTOR_CRITIC, "gamma_t": True, "entropy": 1, "kl": 0.5, "lr": 0.3},
        {**ACTOR_CRITIC, "method": "ppo", "hidden": "8", "gae_lambda": 0.1},
        {**ACTOR_CRITIC, "policy": "docs/examples/my_net.py:Net", "lr": 0.001, "holes": "1"},
        {"credit": "total", "gamma_t": True},
    ],
)
def test_exact_bias_equals_the_learners_sampled_bias(overrides):
    snapshot = make_trained_run(3, **SHORT_LAKE | overrides).policy_snapshot
    critic = replace(snapshot.state.critic, centre=snapshot.state.critic.centre + 2)  # a clear bias
    snapshot = replace(snapshot, state=replace(snapshot.state, critic=critic))
    solution = jobs.solve_policy(snapshot, np.array([snapshot.settings.gae_lambda]))
    estimates = np.vstack([jobs.sample_gradients(snapshot, 1, draw) for draw in range(100)])
    standard_error = math.sqrt(estimates.var(axis=0, ddof=1).sum() / len(estimates))
    sampled_bias = np.linalg.norm(estimates.mean(axis=0) - solution.gradient)
    assert solution.biases[0] > 6 * standard_error  # otherwise the comparison is vacuous
    assert sampled_bias == pytest.approx(solution.biases[0], abs=3 * standard_error)


def test_diagnostics_of_initial_policies_match_closed_forms():
    def diagnose(**values):
        return jobs.diagnose_policy(PolicySnapshot(make_settings(values)))

    lake = diagnose(env="lake", method="actor-critic", gamma=1, holes="1,4")
    assert (lake.entropy, lake.critic_error) == pytest.approx((math.log(4), 1))
    corridor = diagnose(start_p=0.25)
    assert corridor.entropy == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))
    assert corridor.critic_error is None
    cartpole = diagnose(env="cartpole", method="actor-critic", gamma=1, max_steps=2)
    assert (cartpole.entropy, cartpole.critic_error) == pytest.approx((math.log(2), 2.5**0.5))


def test_sweep_interpolates_the_variance_and_can_sample_the_bias():
    snapshot = make_trained_run(3, env="lake", method="actor-critic", max_steps=30).policy_snapshot
    solution, count = jobs.solve_policy(snapshot, LAMBDAS), 32
    sums = jobs.sum_lambda_gradients(snapshot, SAMPLED_LAMBDAS, count, 0)

    def compute_curves(solution):
        sweep = LambdaSweep()
        sweep.set_solution(solution)
        sweep.add_batches(count, sums)
        return sweep.curves

    exact, sampled = compute_curves(solution), compute_curves(replace(solution, biases=None))
    (total,), (squared_norm,) = jobs.sum_lambda_gradients(snapshot, np.array([0.85]), count, 0)
    variance = (squared_norm - total @ total / count) / (count - 1) / solution.gradient_norm**2
    assert exact.variances[85] == pytest.approx(variance, rel=0.01)
    assert (exact.is_bias_exact, sampled.is_bias_exact) == (True, False)
    assert sampled.squared_biases[0] ** 0.5 == pytest.approx(
        exact.squared_biases[0] ** 0.5, abs=4 * (exact.variances[0] / count) ** 0.5
    )
