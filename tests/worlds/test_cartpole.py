"""Tests for `pgviz.worlds.cartpole`."""

import gymnasium as gym
import numpy as np
from numpy.testing import assert_allclose

from tests.support.helpers import make_training_setup


def test_vectorized_rollouts_match_single_env_and_skip_reset_steps():
    _, agent, state = make_training_setup(env="cartpole", batch=8, max_steps=22)
    batch = agent.collect_batch(state.policy.theta, np.random.default_rng(0))
    assert (batch.rewards == 1).all()
    assert 0 < batch.terminated.sum() < 8
    assert (batch.steps.lengths[0][~batch.terminated] == 22).all()
    for index, (start, end) in enumerate(zip(batch.steps.starts, batch.steps.ends, strict=True)):
        env = gym.make("CartPole-v1").unwrapped
        env.reset()
        env.state = batch.observations[start].astype(float)
        steps = [env.step(int(action)) for action in batch.actions[start:end]]
        trajectory = [*batch.observations[start + 1 : end], batch.final_observations[index]]
        assert_allclose([step[0] for step in steps], trajectory, atol=1e-4)
        assert steps[-1][2] == batch.terminated[index]
