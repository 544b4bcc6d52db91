"""Tests for `pgviz.worlds.corridor`."""

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pgviz.worlds.corridor import CORRIDOR, RULES
from pgviz.worlds.one_parameter import ExactObjective, find_optimal_p


def test_corridor_passes_gymnasium_env_checker():
    env = gym.make(CORRIDOR.gym_id)
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps == 1000


def test_corridor_transitions_and_rewards():
    env = gym.make(CORRIDOR.gym_id)
    env.reset(seed=0)
    steps = [env.step(action) for action in (0, 1, 1, 1, 0, 0, 0, 1)]
    assert [info["cell"] for *_, info in steps] == [0, 1, 0, 1, 2, 1, 2, 3]
    assert [step[:3] for step in steps] == [(0, -1, False)] * 7 + [(0, -1, True)]


@given(st.floats(0.01, 0.99))
def test_exact_objective_matches_closed_form(p):
    objective = ExactObjective(RULES)
    assert objective.compute_value(p) == pytest.approx(2 * (p - 2) / (p * (1 - p)))
    assert objective.compute_gradient(p) == pytest.approx(
        2 * (p * p - 4 * p + 2) / (p * (1 - p)), abs=1e-6
    )


def test_optimal_p_and_objective_at_extremes():
    assert find_optimal_p(ExactObjective(RULES)) == pytest.approx(2 - 2**0.5, abs=1e-6)
    assert_allclose(ExactObjective(RULES, step_limit=1000).compute_value([0, 1]), [-1000, -1000])
