"""Tests for `pgviz.learning.per_step`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.training.update import run_update
from tests.support.helpers import make_corridor_batch, make_training_setup


def test_per_step_update_matches_sutton_barto_pseudocode():
    actions, theta, b = [1, 0, 0, 1], 0.0, 0.0
    for t, action in enumerate(actions):
        delta = -(len(actions) - t) - b
        b += 0.25 * delta
        theta += 0.3 * delta * (action - 1 / (1 + np.exp(-theta)))
    settings, agent, state = make_training_setup(
        update="per-step", lr=0.3, baseline_rate=0.25, start_p=0.5
    )
    state, _ = run_update(agent, state, make_corridor_batch(actions), settings)
    assert_allclose([*state.policy.theta, *state.running_baseline], [theta, b])


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_per_step_update_matches_summed_at_tiny_learning_rate(env):
    settings, agent, state = make_training_setup(
        env=env, optimizer="sgd", baseline="none", batch=2, entropy=0.3, lr=1e-8
    )
    batch = agent.collect_batch(state.policy.theta, np.random.default_rng(0))
    summed, per_step = (
        run_update(agent, state, batch, settings.replace_values({"update": kind}))[1].gradient
        for kind in ("summed", "per-step")
    )
    assert_allclose(per_step, summed, rtol=1e-3, atol=1e-3)
