"""Tests for `pgviz.training.evaluation`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgviz.envs.adapter import decode_actions, make_env, serialize_env_kwargs
from pgviz.records import PolicySnapshot
from pgviz.training import jobs
from pgviz.worlds.defaults import make_settings
from tests.support.builders import SAMPLE_POLICIES
from tests.support.helpers import make_trained_run

POLICY_SETTINGS = [
    {"env": "corridor", "start_p": 0.7},
    {"env": "lake", "batch": 4},
    {"env": "cartpole", "batch": 4},
    {"env": "pendulum", "batch": 2, "epochs": 1},
    {"env": "cartpole", "batch": 4, "policy": f"{SAMPLE_POLICIES}:Layered"},
    {"env": "pendulum", "batch": 2, "epochs": 1, "policy": f"{SAMPLE_POLICIES}:NormalPolicy"},
]


@pytest.mark.parametrize("overrides", POLICY_SETTINGS)
def test_select_action_matches_recorded_greedy_episode(overrides):
    snapshot = make_trained_run(2, max_steps=30, **overrides).policy_snapshot
    update = jobs.record_episode(snapshot, True, 0)
    episode = update.picks["best"]
    assert update.settings.hold
    assert_array_equal(update.theta_after, snapshot.state.policy.theta)
    for t in (0, len(episode) - 1):
        action, distribution = jobs.select_action(snapshot, episode.observations[t], True, t)
        assert_allclose(distribution, episode.policy_before[t], atol=1e-5)
        assert_allclose(
            action, distribution.argmax() if distribution.ndim == 1 else distribution[:, 0]
        )
        assert_allclose(action, episode.actions[t], atol=1e-5)


def test_draw_index_selects_independent_reproducible_sample():
    snapshot = PolicySnapshot(make_settings({}), p=0.8)
    actions = [
        jobs.select_action(snapshot, np.array(0), False, draw_index)[0] for draw_index in range(300)
    ]
    assert np.mean(actions) == pytest.approx(0.8, abs=4 * 0.4 / 300**0.5)
    assert [
        jobs.select_action(snapshot, np.array(0), False, draw_index)[0] for draw_index in range(20)
    ] == actions[:20]


def test_recorded_episode_replays_from_its_seed():
    run = make_trained_run(0, env="Acrobot-v1", batch=2, max_steps=8)
    first, second = (
        jobs.record_episode(run.policy_snapshot, False, attempt).picks["typical"]
        for attempt in (0, 1)
    )
    assert first.seed != second.seed
    env = make_env(run.world.gym_id, serialize_env_kwargs(run.world, run.settings))
    trajectory = [env.reset(seed=second.seed)[0]]
    trajectory += [
        env.step(action)[0] for action in decode_actions(env.action_space, second.actions)
    ]
    assert_array_equal(trajectory, second.trajectory)
