"""Tests for `pgviz.training.actors`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.training import rollouts
from pgviz.training.actors import make_numpy_actor, make_torch_actor
from tests.support.helpers import make_training_setup


@pytest.mark.parametrize("env", ["cartpole", "lake", "pendulum", "MountainCar-v0"])
def test_numpy_actor_matches_torch_actor(env):
    _, agent, state = make_training_setup(env=env, batch=8, max_steps=30)
    agent.vector.load_theta(np.random.default_rng(0).normal(0, 0.3, state.policy.theta.shape))
    numpy_batch, torch_batch = (
        rollouts.collect_episodes(
            agent.envs, make_actor(agent.policy, np.random.default_rng(1)), seed=2
        )
        for make_actor in (make_numpy_actor, make_torch_actor)
    )
    assert len(np.unique(numpy_batch.actions)) > 1
    assert_allclose(numpy_batch.actions, torch_batch.actions, atol=1e-3)
