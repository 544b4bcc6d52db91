"""Tests for `pgviz.learning.policies`."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.distributions import Categorical, kl_divergence

import pgviz
from pgviz.learning.policies import FastCategorical
from pgviz.training.actors import make_torch_actor
from tests.support.builders import LEVERS, QUEUE, SAMPLE_ENVS, get_return_curve
from tests.support.helpers import make_trained_run, make_training_setup


@pytest.mark.parametrize(
    ("method", "env_kwargs"),
    [
        ("reinforce", {}),
        ("reinforce", {"mask_source": "method"}),
        ("ppo", {}),
        ("ppo", {"is_discrete": True}),
    ],
)
def test_masked_actions_are_never_sampled_and_optimum_is_learned(method, env_kwargs):
    run = make_trained_run(
        6 if method == "ppo" else 10, env=QUEUE, method=method, env_kwargs=env_kwargs
    )
    assert (run.status, get_return_curve(run)[0] < -8, get_return_curve(run)[-1] > -4.6) == (
        "ok",
        True,
        True,
    )
    episode = run.latest_update.picks["typical"]
    assert episode.masks.sum(axis=1).tolist() == [4, 3, 2, 1]
    assert not episode.policy_before[~episode.masks].any()
    assert episode.trajectory.shape == ((5,) if env_kwargs.get("is_discrete") else (5, 4))


def test_masks_apply_to_custom_and_greedy_policies_unless_disabled(report):
    class LinearPolicy(nn.Linear):
        pass

    assert pgviz.train(env=QUEUE, policy=LinearPolicy, updates=3, batch=8).report["status"] == "ok"
    assert len(report("evaluate", "--env", QUEUE, "--greedy", "--episodes", 3)["scores"]) == 3
    assert "served twice" in str(make_trained_run(1, env=QUEUE, masks=False).failure)


@pytest.mark.parametrize(("method", "is_binary"), [("reinforce", True), ("ppo", False)])
def test_multi_component_action_is_learned(method, is_binary):
    run = make_trained_run(
        6 if method == "ppo" else 9, env=LEVERS, method=method, env_kwargs={"is_binary": is_binary}
    )
    episode = run.latest_update.picks["typical"]
    assert get_return_curve(run)[-1] > -6
    assert run.world.choice_counts == ((2, 2) if is_binary else (3, 2))
    component_probabilities = np.take_along_axis(
        episode.policy_before, episode.actions[..., None], axis=-1
    )
    assert component_probabilities[..., 0].prod(axis=1) == pytest.approx(
        episode.probability, rel=1e-5
    )


@pytest.mark.parametrize("shape", [(5, 3), (3,)])
def test_fast_categorical_matches_torch(shape):
    logits = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    fast = FastCategorical.from_log_probs(logits.log_softmax(-1), torch.Size([5]))
    reference = Categorical(logits=logits.expand(5, 3))
    for actions in (torch.tensor([0, 2, 1, 1, 0]), torch.tensor(1), reference.enumerate_support()):
        assert_allclose(fast.log_prob(actions), reference.log_prob(actions), atol=1e-6)
    assert_allclose(fast.entropy(), reference.entropy(), atol=1e-6)
    assert_allclose(kl_divergence(fast, reference), 0, atol=1e-6)
    assert fast.expand((2, 5)).sample().shape == (2, 5)


def test_actor_samples_policy_probabilities():
    _, agent, state = make_training_setup(env="cartpole")
    rng = np.random.default_rng(0)
    theta = rng.normal(0, 0.3, state.policy.theta.shape).astype(np.float32)
    states = np.full((20_000, 4), 0.4, np.float32)
    agent.vector.load_theta(theta)
    probability = agent.policy(torch.tensor(states)).probs[0, 1].item()
    assert abs(probability - 0.5) > 0.05
    assert make_torch_actor(agent.policy, rng)(states).mean() == pytest.approx(
        probability, abs=0.015
    )


def test_gaussian_log_prob_uses_raw_action_and_env_gets_clipped_action():
    run = make_trained_run(2, env="pendulum", batch=2)
    episode = run.latest_update.episodes[0]
    torque, (mean, sigma) = episode.actions[:, 0], episode.policy_before[:, 0].T
    assert np.abs(torque).max() > 2
    assert_allclose(
        episode.probability,
        np.exp(-(((torque - mean) / sigma) ** 2) / 2) / sigma / (2 * np.pi) ** 0.5,
        rtol=1e-4,
    )
    cos, sin, angular_velocity = episode.observations.T
    assert_allclose(
        -episode.rewards,
        np.arctan2(sin, cos) ** 2 + 0.1 * angular_velocity**2 + 0.001 * torque.clip(-2, 2) ** 2,
        atol=1e-4,
    )
    assert sigma[0] != 1


def test_gaussian_mean_does_not_saturate_outside_action_bounds():
    returns = make_trained_run(150, env=f"{SAMPLE_ENVS}:Bakery").history.returns[:, 0]
    assert returns[-20:].mean() > 300  # ordering nothing scores 0, and the best policy 1,000
