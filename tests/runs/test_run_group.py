"""Tests for `pgviz.runs.run_group`."""

import hypothesis
import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pgviz.training.update import run_update
from tests.support.helpers import make_corridor_batch, make_training_setup


@hypothesis.settings(max_examples=20)
@hypothesis.given(
    st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=6), min_size=2, max_size=4),
    st.sampled_from(["reinforce", "actor-critic", "ppo"]),
    st.sampled_from(["sgd", "adam"]),
    st.integers(2, 5),
)
def test_vectorized_runs_match_independent_runs_for_any_minibatch_count(
    episodes, method, optimizer, minibatches
):
    def train_parameters(*run_episodes):
        overrides = {"method": method, "optimizer": optimizer, "minibatches": minibatches}
        settings, agent, state = make_training_setup(
            len(run_episodes), baseline="value", epochs=2, lr=0.05, **overrides
        )
        for _ in range(2):
            state, _ = run_update(
                agent, state, make_corridor_batch(*run_episodes, runs=len(run_episodes)), settings
            )
        return [state.policy.theta, state.critic.network.theta]

    assert_allclose(
        train_parameters(*episodes),
        np.hstack([train_parameters(episode) for episode in episodes]),
        atol=1e-4,
    )


def test_runs_remain_distinct_after_seed_change(report):
    result = report("train", "--env", "lake", "--runs", 2, "--changes", "0:seed=5", "--updates", 9)
    assert result["runs"][0]["returns"] != result["runs"][1]["returns"]
