"""Tests for `pgviz.training.update`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.training.update import run_update
from tests.support.helpers import make_corridor_batch, make_training_setup


@pytest.mark.parametrize("baseline", ["none", "running", "batch", "value"])
@pytest.mark.parametrize("normalize", ["none", "episode", "batch"])
def test_vectorized_runs_match_individual_runs(baseline, normalize):
    actions = [[1, 0, 1], [0], [0, 0, 1, 1, 1], [1, 1]]

    def train_theta(episodes, runs):
        settings, agent, state = make_training_setup(
            runs, batch=2, baseline=baseline, normalize=normalize, lr=0.1, entropy=0.2
        )
        for _ in range(3):
            state, _ = run_update(agent, state, make_corridor_batch(*episodes, runs=runs), settings)
        return state.policy.theta

    assert_allclose(
        train_theta(actions, 2), [*train_theta(actions[:2], 1), *train_theta(actions[2:], 1)]
    )


def test_hold_preserves_policy_and_optimizer_state():
    settings, agent, state = make_training_setup(hold=True, optimizer="adam")
    state = replace(state, running_baseline=np.array([-9.0]))
    assert (
        run_update(agent, state, make_corridor_batch([1, 0, 1]), settings)[0].policy is state.policy
    )
