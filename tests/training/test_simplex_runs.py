"""Tests for `pgviz.training.simplex_runs`: the vectorized path equals the plain one."""

from dataclasses import replace

import numpy as np
import pytest

from pgviz.records import Job, Parameters
from pgviz.runs.changes import Change
from pgviz.runs.run_group import RunGroup
from pgviz.training.agent_factory import get_agent
from pgviz.training.table_rollouts import collect_pulls
from pgviz.training.trainer import run_training_job
from pgviz.training.update import run_update
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.simplex import compute_softmax

LOGITS = np.log([(0.02, 0.18, 0.8), (0.3, 0.3, 0.4), (0.1, 0.85, 0.05)]).astype(np.float32)


@pytest.mark.parametrize("method", ["reinforce", "natural"])
@pytest.mark.parametrize(
    "values",
    [
        {},
        {"entropy": 0.3, "baseline": "none", "reward_shift": 2},
        {"optimizer": "adam", "baseline": "running"},
        {"normalize": "batch"},
        {"max_kl": 0.002, "damping": 0.1},
        {"max_kl": 0.5, "entropy": 0.1, "lr": 10},
    ],
)
def test_vectorized_update_equals_method(method, values):
    settings = make_settings({"env": "bandit3", "method": method, **values})
    agent = get_agent(settings)
    batch = agent.collect_batch(LOGITS.ravel(), np.random.default_rng(0))

    def update_policy(logits, batch):
        state = agent.make_initial_state(settings, len(logits))
        state = replace(state, policy=Parameters.from_theta(logits.ravel()))
        theta = run_update(agent, state, batch, settings)[0].policy.theta
        return compute_softmax(theta.reshape(-1, 3))

    expected = [
        update_policy(LOGITS[[index]], batch.slice_episodes(64 * index, 64))[0]
        for index in range(3)
    ]
    assert update_policy(LOGITS, batch) == pytest.approx(np.array(expected), abs=1e-4)


def test_vectorized_rollout_equals_environment():
    agent, rng = get_agent(make_settings({"env": "bandit3"})), np.random.default_rng(0)
    expected = agent.collect_batch(LOGITS[1], np.random.default_rng(0))
    rng.integers(2**31)  # the plain path first draws the environments' seed
    batch = collect_pulls(np.array([1, 0.8, 0]), LOGITS[1], 64, rng)
    for name in ("observations", "actions", "rewards", "terminated"):
        assert np.array_equal(getattr(batch, name), getattr(expected, name))


def test_default_runs_stall_near_second_arm_and_then_escape():
    job = Job(make_settings({"env": "bandit3"}), update_count=1200, run_count=20)
    progress = run_training_job(job)
    probs = progress.update_metrics.probs
    assert 500 < np.median((probs[..., 1] > 0.9).sum(axis=0)) < 1000
    assert np.median(probs[-1, :, 0]) > 0.9
    assert not progress.collapsed.any()


def test_runs_are_separate_if_any_update_lacks_closed_form():
    settings = make_settings({"env": "bandit3"})
    assert len(RunGroup(settings, 4).members) == 1
    assert len(RunGroup(settings, 4, [Change(5, "baseline", "value")]).members) == 4
