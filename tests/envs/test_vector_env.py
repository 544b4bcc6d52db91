"""Tests for `pgviz.envs.vector_env`."""

import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

import pgviz as api
from pgviz.training import frame_replay, rollouts, trainer
from pgviz.utils.errors import BadInputError
from pgviz.workers.worker import Worker
from tests.support import env_variants
from tests.support.builders import has_closed_all_envs
from tests.support.helpers import make_trained_run, make_training_setup


@pytest.mark.parametrize(
    "env", ["FrozenLake-v1", "Acrobot-v1", "tests.support.env_variants:SeedsNumpy"]
)
def test_rollouts_match_gymnasium_sync_vector_env(env):
    def make_env():
        instance = env_variants.SeedsNumpy() if ":" in env else gym.make(env)
        return gym.wrappers.TimeLimit(instance, 2 if ":" in env else 9)

    # Gymnasium keeps stepping finished instances, which would consume global random numbers.
    reference_envs = gym.vector.SyncVectorEnv([make_env] * 3)
    episodic_envs = make_training_setup(env=env, batch=3, max_steps=2 if ":" in env else 9)[1].envs
    batches = [
        rollouts.collect_episodes(envs, lambda _: np.array([0, 1, 0]), 5)
        for envs in (episodic_envs, reference_envs)
    ]
    for name in ("observations", "rewards", "terminated", "final_observations"):
        assert np.array_equal(*(getattr(batch, name) for batch in batches))


def test_api_and_worker_close_all_envs(tmp_path):
    overrides = {
        "env": "tests.support.env_variants:LifecycleLogger",
        "env_kwargs": {"log_path": str(log_path := tmp_path / "log")},
    }
    api.train(updates=1, batch=2, **overrides)
    assert has_closed_all_envs(log_path)

    worker = Worker()
    worker.submit(frame_replay.render_frames, *make_render_arguments(**overrides)).result()
    trainer.clear_user_code_caches()
    assert not has_closed_all_envs(log_path)
    worker.close()
    assert has_closed_all_envs(log_path)


def make_render_arguments(**overrides):
    run = make_trained_run(1, batch=2, **overrides)
    return run.settings, run.latest_update.episodes[0], [0], (9, 9)


def test_preallocated_batch_is_equal_and_not_copied(monkeypatch):
    _, agent, state = make_training_setup(
        env="tests.support.env_variants:ImageObservations", batch=4, max_steps=45, hidden="4"
    )

    def collect_batch():
        return agent.collect_batch(state.policy.theta, np.random.default_rng(0))

    # Sampled at each call, since tracemalloc's peak counts an array twice when it is resized in place.
    traced_bytes = []
    expected = collect_batch()
    monkeypatch.setattr(rollouts, "PREALLOCATION_THRESHOLD_BYTES", 0)
    tracemalloc.start()
    sys.setprofile(lambda *_: traced_bytes.append(tracemalloc.get_traced_memory()[0]))
    preallocated = collect_batch()
    sys.setprofile(None)
    tracemalloc.stop()
    assert np.array_equal(expected.observations, preallocated.observations)
    assert np.array_equal(expected.final_observations, preallocated.final_observations)
    assert max(traced_bytes) < 1.6 * preallocated.observations.nbytes


def test_oversized_image_batch_is_rejected_before_rollout():
    with pytest.raises(BadInputError, match="Lower --batch or --max-steps"):
        make_training_setup(env="tests.support.env_variants:ImageObservations", batch=32)
