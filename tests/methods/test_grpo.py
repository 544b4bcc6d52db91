"""Tests for `pgviz.methods.grpo`."""

import numpy as np
import pytest
import torch

from pgviz.records import PolicySnapshot
from pgviz.training import estimates
from pgviz.training.update import apply_batch_update
from pgviz.worlds import words
from pgviz.worlds.defaults import make_settings
from tests.support.builders import SMALL_WORDS_SETTINGS
from tests.support.helpers import make_corridor_batch, make_trained_run, make_training_setup


def test_pendulum_start_is_shared_in_training_but_not_evaluation(report):
    run = make_trained_run(1, env="pendulum", method="grpo", max_steps=2)
    assert len({episode.observations[0].tobytes() for episode in run.latest_update.episodes}) == 1
    flags = "--env", "pendulum", "--method", "grpo", "--max-steps", 1, "--episodes", 8, "--greedy"
    assert len(set(report("evaluate", *flags)["scores"])) == 8


def test_reinforce_is_rloo_with_kl_penalty_in_reward():
    run = make_trained_run(8, **SMALL_WORDS_SETTINGS, batch=16)
    model, update = words.get_language_model(run.settings), run.latest_update
    penalized_returns = np.array(
        [
            episode.score
            - 0.5
            * (
                np.log(episode.probability)
                - model.reference_log_probabilities[episode.observations % 5, episode.actions]
            ).sum()
            for episode in update.episodes
        ]
    )
    leave_one_out_means = (penalized_returns.sum() - penalized_returns) / 15
    for episode, weight in zip(
        update.episodes, penalized_returns - leave_one_out_means, strict=True
    ):
        assert episode.weights == pytest.approx(weight, abs=1e-5)


def test_rloo_is_unbiased_and_grpo_is_biased():
    state = make_trained_run(40, **SMALL_WORDS_SETTINGS | {"kl": 0.1}).state

    def compute_relative_error(**overrides):
        snapshot = PolicySnapshot(make_settings(SMALL_WORDS_SETTINGS | overrides), state)
        exact = estimates.compute_reference_gradient(snapshot, 0)
        return np.linalg.norm(
            estimates.sample_gradients(snapshot, 300, 0).mean(axis=0) - exact
        ) / np.linalg.norm(exact)

    assert compute_relative_error() < 0.15 < 0.3 < compute_relative_error(method="grpo")


@pytest.mark.parametrize("divide_by_std", [False, True])
@pytest.mark.parametrize("divide_by_length", [False, True])
def test_grpo_matches_manual_calculation(divide_by_std, divide_by_length, monkeypatch):
    """Use three corridor episodes of 1, 2 and 3 steps, at p = 0.25 with a reference policy of p = 0.5."""
    overrides = {
        "divide_by_std": divide_by_std,
        "divide_by_length": divide_by_length,
        "kl": 0.2,
        "start_p": 0.5,
    }
    settings, agent, state = make_training_setup(method="grpo", batch=3, **overrides)
    state.policy.theta[:] = np.log(1 / 3)
    group, losses, backward = ([1], [0, 1], [0, 0, 0]), [], torch.Tensor.backward
    monkeypatch.setattr(
        torch.Tensor, "backward", lambda loss: (losses.append(loss.item()), backward(loss))
    )
    rewards = np.array([-2.0, -2, -2, -2, -2, -2])
    estimate = apply_batch_update(
        agent, state, make_corridor_batch(*group, rewards=rewards), settings, False
    )[2]

    weights = np.array([2, 0, -2]) / (2 if divide_by_std else 1)  # the returns are −2, −4 and −6
    score, q = {0: -0.25, 1: 0.75}, {0: 0.5 / 0.75, 1: 0.5 / 0.25}
    loss = gradient = 0
    for weight, actions in zip(weights, group, strict=True):
        step_weight = 1 / (3 * (len(actions) if divide_by_length else 1))
        for a in actions:
            loss -= step_weight * (weight - 0.2 * (q[a] - 1 - np.log(q[a])))
            gradient += step_weight * (weight + 0.2 * (q[a] - 1)) * score[a]
    assert (losses[0], estimate.gradient[0]) == pytest.approx((loss, gradient), rel=1e-6)


@pytest.mark.parametrize(
    ("env", "updates"), [("corridor", 60), ("bandit", 40), ("lake", 40), ("cartpole", 30)]
)
def test_grpo_learns_in_other_worlds(env, updates):
    run = make_trained_run(updates, env=env, method="grpo")
    initial_return, final_return = run.history.returns[:3].mean(), run.history.returns[-3:].mean()
    assert (
        run.settings.batch,
        final_return - initial_return > 0.25 * (run.world.goal - initial_return),
    ) == (16, True)
