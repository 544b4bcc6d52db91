"""Tests for `pgviz.methods.natural`."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from pgviz.methods.natural import solve_conjugate_gradient
from pgviz.ui.typeset import typeset_formula
from pgviz.views.formulas import build_formulas
from tests.support.builders import LEVERS, QUEUE, SAMPLE_POLICIES
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible


def get_first_updates(damping, **overrides):
    """Return the first update of REINFORCE and of the natural gradient, from the same episodes."""
    return (
        make_trained_run(1, **overrides, **method).latest_update
        for method in ({}, {"method": "natural", "damping": damping})
    )


def compute_mean_kl(update):
    before, after = (
        np.concatenate([getattr(episode, name) for episode in update.episodes])
        for name in ("policy_before", "policy_after")
    )
    return (before * np.log(before / after)).sum(axis=1).mean()


def test_conjugate_gradient_solves_linear_system():
    matrix = torch.tensor([[4.0, 1.0], [1.0, 3.0]])
    solution = solve_conjugate_gradient(lambda v: matrix @ v, torch.tensor([1.0, 2.0]))
    assert_allclose(solution, [1 / 11, 7 / 11], rtol=1e-5)
    assert not solve_conjugate_gradient(lambda v: matrix @ v, torch.zeros(2)).any()


def test_one_parameter_gradient_is_divided_by_fisher_information():
    plain, natural = get_first_updates(0.01)
    assert_allclose(natural.gradient, plain.gradient / (0.1 * 0.9 + 0.01))
    assert_allclose(natural.theta_after - natural.theta_before, 0.0005 * natural.gradient)


def test_network_direction_matches_explicit_fisher_matrix():
    plain, natural = get_first_updates(0.1, env="cartpole", hidden="none", batch=4)
    observations = np.concatenate([episode.observations for episode in plain.episodes])
    features = np.column_stack([observations, np.ones(len(observations))])
    # For a uniform softmax over linear logits, F = E[x xᵀ] ⊗ (diag π − π πᵀ).
    fisher = np.kron(features.T @ features / len(features), [[0.25, -0.25], [-0.25, 0.25]])
    expected = np.linalg.solve(fisher + 0.1 * np.eye(10), plain.gradient)
    assert_allclose(natural.gradient, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("max_kl", [0.001, 0.05])
@pytest.mark.parametrize("env", ["cartpole", "lake"])
def test_trpo_step_reaches_but_never_exceeds_max_kl(env, max_kl):
    for update_count in (1, 3):
        run = make_trained_run(update_count, env=env, method="natural", max_kl=max_kl, batch=64)
        assert 0.5 * max_kl < compute_mean_kl(run.latest_update) <= 1.001 * max_kl


def test_trpo_step_is_zero_when_every_weight_is_zero():
    update = make_trained_run(
        1, env="cartpole", method="natural", max_kl=0.01, max_steps=3
    ).latest_update
    assert update.all_weights_zero
    assert (update.theta_after == update.theta_before).all()


@pytest.mark.parametrize(
    "overrides",
    [
        {"env": "pendulum"},
        {"env": LEVERS},
        {"env": QUEUE},
        {"env": "cartpole", "policy": f"{SAMPLE_POLICIES}:Layered", "baseline": "value"},
        {"env": "cartpole", "entropy": 0.1},
    ],
)
def test_every_policy_type_is_updated(overrides):
    run = make_trained_run(2, method="natural", batch=4, max_steps=40, **overrides)
    assert (run.status, run.latest_update.gradient.any()) == ("ok", True)


def test_learning_rate_is_refused_and_hidden_with_trpo_step(pgviz, launch, capsys):
    assert pgviz("train", "--env", "lake", "--method", "natural", "--max-kl", 0.01, "--lr", 1) == 2
    assert "--lr requires --max-kl off" in capsys.readouterr().err
    pilot = launch(paused=True, env="lake", method="natural", max_kl=0.01).press("u", "up", "u")
    assert "learning rate" not in pilot.get_text()
    assert "max KL" in pilot.get_text()
    assert "TRPO's step" in pilot.press("m").get_text()
    assert all(
        typeset_formula(formula.tex, 20).is_valid for formula in build_formulas(pilot.run.settings)
    )
    assert_text_is_legible(pilot)
