"""Tests for `pgviz.worlds.tabular_mdp`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.lessons.reference.lake import compare_gae_biases
from pgviz.worlds import lake
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.tabular_mdp import PolicySolver, TabularMdp


def test_published_biases_are_reproduced():
    assert all(comparison.is_within_tolerance for comparison in compare_gae_biases())


def test_two_step_episode_matches_a_hand_calculation():
    # In the only state, action 0 continues with reward 0, and action 1 terminates with reward 1.
    mdp = TabularMdp(np.array([[[1.0], [0.0]]]), np.array([[0.0, 1.0]]), 0, step_limit=2)
    solver = PolicySolver(mdp, np.log([[0.5, 0.5]]), gamma=1)
    assert (solver.visit_counts[0], solver.truncation_probability) == (1.5, 0.25)
    assert solver.values == pytest.approx([1])
    # J = 1 − (1 − p)², and dp/dθ = 1/4.
    assert_allclose(solver.compute_gradient(1), [[-0.25, 0.25]])
    # With V = 3, δ = (0, −2). At λ = 1 the first step's advantages are (−1, −2).
    means = solver.compute_gae_means(np.array([3.0]), np.array([0.0, 1.0]), 1)
    assert_allclose(means[:, 0, 1], [-0.75, -0.5])


def test_discounted_gradient_matches_finite_differences():
    settings = make_settings({"env": "lake", "slippery": True, "holes": "3,6", "max_steps": 12})
    mdp = lake.make_mdp(settings)
    mdp = replace(mdp, rewards=mdp.rewards - 0.1)
    logits, direction = np.random.default_rng(0).normal(size=(2, 16, 4))

    def compute_return(logits):
        solver = PolicySolver(mdp, logits, 0.9)
        rewards = solver.state_distributions @ (solver.probs * mdp.rewards).sum(axis=1)
        return 0.9 ** np.arange(12) @ rewards

    change = compute_return(logits + 1e-5 * direction) - compute_return(logits - 1e-5 * direction)
    gradient = PolicySolver(mdp, logits, 0.9).compute_gradient(0.9)
    assert (gradient * direction).sum() == pytest.approx(change / 2e-5, rel=1e-6)
