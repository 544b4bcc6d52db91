"""Tests for `pgviz.methods.actor_critic` and `pgviz.methods.ppo`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from pgviz.learning.method import Episodes
from pgviz.methods import actor_critic, ppo
from pgviz.records import Clipping
from pgviz.training.update import run_update
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import make_corridor_batch, make_trained_run, make_training_setup


def make_update_arguments(**overrides):
    """Return the arguments of `run_update` after 3 updates, so that the critic is not constant."""
    run = make_trained_run(3, **overrides)
    _, agent, _ = make_training_setup(**overrides)
    return (
        agent,
        run.state,
        agent.collect_batch(run.state.policy.theta, np.random.default_rng(1)),
        run.settings,
    )


def test_gae_at_lambda_one_is_return_minus_value():
    *arguments, settings = make_update_arguments(
        env="cartpole", method="actor-critic", gae_lambda=1, normalize="none"
    )
    assert arguments[2].terminated.all()
    _, estimate = run_update(*arguments, settings)
    _, expected = run_update(
        *arguments, settings.replace_values({"method": "reinforce", "baseline": "value"})
    )
    assert np.ptp(estimate.baselines) > 0.1
    assert_allclose(estimate.weights, expected.weights, atol=1e-6)


def test_gae_at_lambda_zero_is_td_error():
    _, estimate = run_update(
        *make_update_arguments(env="lake", method="actor-critic", gae_lambda=0, normalize="none")
    )
    assert_allclose(estimate.weights, estimate.td_errors, atol=1e-9)


def test_truncation_bootstraps_and_termination_does_not():
    observations = {
        "observations": np.array([4.0, 6, 2]),
        "final_observations": np.array([10.0, 10]),
    }
    batch = replace(
        make_corridor_batch([0, 0], [0]), terminated=np.array([False, True]), **observations
    )
    settings = make_settings({"gamma": 0.5})
    td_errors = actor_critic.advantages(Episodes(batch), lambda value: value, settings).td_errors
    assert_allclose(td_errors, [-1 + 3 - 4, -1 + 5 - 6, -1 - 2])


@pytest.mark.parametrize("env", ["corridor", "cartpole", "pendulum"])
def test_first_ppo_gradient_equals_actor_critic_gradient(env):
    arguments = make_update_arguments(
        env=env, method="ppo", minibatches=1, entropy=0.01, batch=3, epochs=2, max_steps=30
    )
    actual = run_update(*arguments)[1]
    settings = arguments[3].replace_values({"method": "actor-critic"})
    expected = run_update(*arguments[:3], settings)[1]
    assert_array_equal(actual.ratios[0], 1)
    assert_allclose(actual.gradient, expected.gradient, rtol=1e-4, atol=1e-5)


def test_steps_marked_clipped_have_zero_gradient():
    ratios = torch.tensor([0.7, 1.0, 1.3, 0.7, 1.0, 1.3], requires_grad=True)
    weights = torch.tensor([2.0, 2, 2, -2, -2, -2])
    objective = ppo.clipped_objective(ratios, weights, 0.2)
    assert_allclose(objective.detach(), [1.4, 2, 2.4, -1.6, -2, -2.6])
    objective.sum().backward()
    assert_array_equal(
        ratios.grad == 0, Clipping.is_clipped(ratios.detach().numpy(), weights.numpy(), 0.2)
    )


def test_disabling_clip_increases_kl():
    clipped, unclipped = (
        make_trained_run(1, env="pendulum", clip=clip).latest_update for clip in (0.2, "off")
    )
    assert_array_equal(clipped.episodes[0].actions, unclipped.episodes[0].actions)
    assert unclipped.clipping.kl[-1] > 5 * clipped.clipping.kl[-1]
