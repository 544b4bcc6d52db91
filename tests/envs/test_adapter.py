"""Tests for `pgviz.envs.adapter`."""

import gymnasium as gym
import numpy as np
import pytest

from pgviz.training import frame_replay
from tests.support import configurable_env
from tests.support.builders import SAMPLE_ENVS, make_configurable_env_settings
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible


@pytest.mark.parametrize(
    "observation", sorted(configurable_env.OBSERVATION_SPACES.keys() - {"sequence", "large_image"})
)
def test_flattenable_observation_space_trains(observation):
    run = make_trained_run(
        2, method="ppo", **make_configurable_env_settings(observation=observation)
    )
    assert (run.status, run.step_count) == ("ok", 20)


@pytest.mark.parametrize("action", sorted(configurable_env.ACTION_SPACES.keys() - {"mixed"}))
def test_supported_action_space_trains_and_renders(launch, action):
    pilot = launch(
        paused=True, method="ppo", **make_configurable_env_settings(action=action)
    ).press("u", "u", "n")
    assert (pilot.run.status, pilot.run.step_count) == ("ok", 20)
    assert_text_is_legible(pilot)


def test_terminating_env_is_not_truncated():
    run = make_trained_run(1, env=f"{SAMPLE_ENVS}:PriceHistory", batch=2)
    assert run.latest_update.lengths.tolist() == [1700, 1700]


def test_endless_env_gets_default_step_limit(report, capsys):
    result = report("train", "--env", f"{SAMPLE_ENVS}:Endless", "--batch", 2, "--updates", 1)
    assert result["steps"] == 2000
    assert "truncated at 1,000 steps" in capsys.readouterr().err


def test_reset_options_are_passed_to_reset(report):
    flags = (
        "--env",
        f"{SAMPLE_ENVS}:Target",
        "--reset-options",
        "target=1",
        "--batch",
        32,
        "--lr",
        0.3,
    )
    assert report("train", *flags, "--updates", 25)["runs"][0]["returns"][-1] > 0.9


def test_multibinary_action_mask_is_applied():
    run = make_trained_run(1, env=f"{SAMPLE_ENVS}:Relays", batch=32)
    assert run.failure is None
    assert {episode.score for episode in run.latest_update.episodes} == {10, 11}


def test_atari_sized_observations_reduce_default_batch(report, capsys):
    flags = "--env", f"{SAMPLE_ENVS}:Screen", "--min-steps", 0, "--hidden", 2, "--updates", 1
    assert report("train", *flags)["episodes"] == 2
    assert "batch size is reduced to 2" in capsys.readouterr().err


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Taxi-v4"])
def test_frame_stack_matches_gymnasium_wrapper(report, env_id):
    flags = "--env", env_id, "--frame-stack", 3, "--batch", 2, "--max-steps", 9
    assert report("train", *flags, "--updates", 1)["status"] == "ok"
    episode = make_trained_run(
        1, env=env_id, frame_stack=3, batch=2, max_steps=9
    ).latest_update.episodes[1]
    env = gym.wrappers.FrameStackObservation(gym.wrappers.FlattenObservation(gym.make(env_id)), 3)
    expected = [
        env.reset(seed=episode.seed)[0],
        *(env.step(action)[0] for action in episode.actions),
    ]
    assert np.array_equal(episode.trajectory, np.reshape(expected, (len(expected), -1)))


def test_stacked_episode_replays_and_components_use_newest_frame():
    run = make_trained_run(1, env="FrozenLake-v1", frame_stack=2, batch=2)
    episode = run.latest_update.episodes[0]
    assert len(frame_replay.render_frames(run.settings, episode, [len(episode)], (9, 9))) == 1
    assert np.array_equal(
        run.world.observation_components[0].extract_values(episode.trajectory),
        episode.trajectory[:, 16:].argmax(1),
    )
