"""Tests for `pgviz.worlds.defaults`."""

import pytest

from tests.support.helpers import make_trained_run


@pytest.mark.parametrize(
    ("env", "method"),
    [
        ("cartpole", "actor-critic"),
        ("cartpole", "ppo"),
        ("lake", "reinforce"),
        ("pendulum", "ppo"),
        ("bandit", "reinforce"),
    ],
)
def test_defaults_solve_world(env, method):
    assert make_trained_run(300, env=env, method=method, until_solved=True).history.is_solved
