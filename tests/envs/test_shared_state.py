"""Tests for `pgviz.envs.shared_state`."""

import numpy as np
import pytest

from tests.support import env_variants
from tests.support.builders import SAMPLE_ENVS
from tests.support.helpers import make_trained_run, make_training_setup


def test_state_shared_late_in_episode_gives_correct_scores():
    assert make_trained_run(
        1, env=f"{SAMPLE_ENVS}:SharedCoins", batch=4
    ).history.returns.tolist() == [[1]]


def test_state_shared_only_after_learning_gives_correct_scores(report, capsys):
    flags = "--env", f"{SAMPLE_ENVS}:SharedAfterLearning", "--batch", 8, "--max-kl", "off"
    returns = report("train", *flags, "--updates", 33)["runs"][0]["returns"]
    assert returns[-1] == 115
    assert "share state" in capsys.readouterr().err


def test_instances_sharing_state_run_sequentially():
    run = make_trained_run(1, env="tests.support.env_variants:SharedInstance", batch=6)
    episodes = run.latest_update.episodes
    assert len(episodes) == 6
    for episode in episodes:
        lift = env_variants.Lift()
        trajectory = [
            lift.reset(seed=episode.seed)[0],
            *(lift.step(action)[0] for action in episode.actions),
        ]
        assert np.array_equal(trajectory, episode.trajectory)


@pytest.mark.parametrize("name", ["Lift", "Faulty", "SeedsNumpy", "Guarded", "TwoLevers"])
def test_independent_instances_are_vectorized(name):
    assert (
        make_training_setup(env=f"tests.support.env_variants:{name}", batch=6)[1].envs.num_envs == 6
    )
