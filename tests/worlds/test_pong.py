"""Tests for `pgviz.worlds.pong`, and for training in it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pgviz.analysis.backprop import trace_network
from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.training import rollouts
from pgviz.training.trainer import load_policy
from pgviz.worlds import pong
from pgviz.worlds.pong import BALL, LEFT_PADDLE, RIGHT_PADDLE
from tests.support.builders import assert_same_runs
from tests.support.helpers import make_trained_run


def make_court(column, row, slope, direction):
    courts = pong.Courts(1, np.random.default_rng(0))
    courts.columns[BALL], courts.rows[BALL] = column, row
    courts.slopes[:], courts.directions[:] = slope, direction
    return courts


def follow_ball(observations):
    rows = pong.locate_objects(observations)[..., 1]
    return (rows[:, 0] > rows[:, 2]).astype(int)


def test_env_passes_gymnasium_checker():
    check_env(gym.make(pong.GYM_ID).unwrapped)


def test_ball_reflects_in_wall():
    courts = make_court(column=10, row=1.25, slope=-0.75, direction=1)
    assert not courts.advance(np.zeros(1), np.zeros(1))
    assert (courts.columns[BALL], courts.rows[BALL], courts.slopes) == (11, 1.5, 0.75)


@pytest.mark.parametrize(("column", "direction"), [(21, 1), (2, -1)])
def test_paddle_returns_ball_in_reach_and_loses_point_otherwise(column, direction):
    courts = make_court(column, row=9.5, slope=0.5, direction=direction)  # the paddles are at 8.5
    assert not courts.advance(np.zeros(1), np.zeros(1))
    assert courts.directions == -direction
    assert_allclose(courts.slopes, 0.5 * 0.5 + 0.4 * 1.5)
    courts = make_court(column, row=11, slope=0.5, direction=direction)
    assert courts.advance(np.zeros(1), np.zeros(1)) == -direction


@given(st.integers(0, 1000), st.lists(st.integers(0, 1), max_size=10))
def test_pixels_determine_positions(seed, actions):
    envs = pong.PongVectorEnv(3)
    images, _ = envs.reset(seed=seed)
    for action in actions:
        images, *_ = envs.step(np.full(3, action))
    assert images in envs.observation_space
    objects = [BALL, LEFT_PADDLE, RIGHT_PADDLE]
    expected = np.stack([envs.courts.columns[objects].T, envs.courts.rows[objects].T], axis=-1)
    assert_allclose(pong.locate_objects(images.reshape(3, -1)), expected, atol=1e-4)


def test_single_env_equals_vector_env():
    env, envs = gym.make(pong.GYM_ID), gym.make_vec(pong.GYM_ID, 1)
    observation, is_done = env.reset(seed=3)[0], False
    assert_array_equal(observation, envs.reset(seed=3)[0][0])
    while not is_done:
        action = follow_ball(observation.reshape(1, -1))
        step = env.step(int(action[0]))[:4]
        np.testing.assert_equal(step, tuple(column[0] for column in envs.step(action)[:4]))
        observation, is_done = step[0], step[2] or step[3]


def test_reset_mask_restarts_only_its_games():
    envs = pong.PongVectorEnv(2, max_episode_steps=3)
    envs.reset(seed=0)
    for _ in range(2):
        envs.step(np.zeros(2, int))
    envs.reset(options={"reset_mask": np.array([True, False])})
    assert envs.step(np.zeros(2, int))[3].tolist() == [False, True]
    assert envs.courts.columns[BALL].tolist() == [12, 14]


def test_skipping_finished_games_gives_same_batch():
    envs = pong.PongVectorEnv(24, max_episode_steps=80)
    actual = rollouts.collect_active_episodes(envs, follow_ball, seed=1)
    flat_envs = gym.wrappers.vector.FlattenObservation(envs)
    envs.step = restart_finished_games(envs)
    expected = rollouts.collect_episodes(flat_envs, follow_ball, seed=1)
    assert 0 < actual.terminated.mean() < 1
    assert_array_equal(actual.steps.lengths, expected.steps.lengths)
    np.testing.assert_equal(actual._columns, expected._columns)


def restart_finished_games(envs):
    """Return `envs.step`, changed to restart each finished game after returning its last image."""
    step = envs.step

    def step_and_restart(actions):
        result = step(actions)
        envs.reset(options={"reset_mask": result[2]})
        return result

    return step_and_restart


def test_opponent_sees_mirrored_image_and_moves_at_full_speed():
    envs, received_images = pong.PongVectorEnv(1), []
    envs.opponent = lambda images: received_images.append(images) or np.array([pong.DOWN])
    image = envs.reset(seed=0)[0][0]
    envs.step(np.array([pong.UP]))
    assert_array_equal(received_images[0].reshape(image.shape), np.fliplr(image))
    assert envs.courts.rows[LEFT_PADDLE:, 0].tolist() == [9.5, 7.5]


def test_random_policy_wins_under_a_quarter_of_points(report):
    assert (
        np.array(report("evaluate", "--env", "pong", "--episodes", 1000)["scores"]) > 0
    ).mean() < 0.25


@pytest.mark.parametrize("opponent", ["scripted", "self"])
def test_training_improves_score(opponent):
    returns = make_trained_run(25, env="pong", opponent=opponent).history.returns[:, 0]
    assert returns[-3:].mean() > returns[:3].mean() + 0.3


def test_self_play_is_scored_and_evaluated_against_script(report, tmp_path):
    flags, path = ("--env", "pong", "--batch", 3000, "--updates", 1), tmp_path / "a.pgviz"
    (scripted_score,) = report("train", *flags)["runs"][0]["returns"]
    (score,) = report("train", *flags, "--opponent", "self", "--hold", "--save", path)["runs"][0][
        "returns"
    ]
    evaluated_scores = [
        np.mean(report("evaluate", "--open", path, "--episodes", 3000, *extra)["scores"])
        for extra in ((), ("--opponent", "self"))
    ]
    assert score == pytest.approx(scripted_score, abs=0.06)
    assert evaluated_scores[0] == pytest.approx(scripted_score, abs=0.06)
    assert evaluated_scores[1] > scripted_score + 0.06  # a random opponent misses more often


def test_self_play_is_independent_of_job_size():
    assert_same_runs(
        *(
            make_trained_run(3, chunk_size=size, env="pong", opponent="self", batch=8)
            for size in (1, 3)
        )
    )


def test_attributions_and_network_trace_match_hand_calculation():
    update = make_trained_run(4, env="pong", batch=16).latest_update
    episode, step = update.picks["best"], 5
    (first, bias), (second, _) = NumpyNetwork.from_theta(
        update.theta_before, update.architecture
    ).layers
    pixels = episode.observations[step]
    logit_gradient = np.eye(2)[episode.actions[step]] - episode.policy_before[step]
    hidden_gradient = (second @ logit_gradient) * (pixels @ first + bias > 0)
    assert episode.attributions[step].any()
    assert_allclose(episode.attributions[step], pixels * (first @ hidden_gradient), atol=1e-6)
    trace = trace_network(update, episode, step)
    assert_allclose(trace.layers[0].gradients, episode.weights[step] * hidden_gradient, atol=1e-5)


def test_exported_policy_loads_into_plain_layers(pgviz, tmp_path):
    assert (
        pgviz("train", "--env", "pong", "--batch", 8, "--updates", 2, "--export", tmp_path / "a.pt")
        == 0
    )
    network = torch.nn.Sequential(torch.nn.Linear(432, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
    network.load_state_dict(torch.load(tmp_path / "a.pt"))
    policy = load_policy(make_trained_run(2, env="pong", batch=8).policy_snapshot)
    pixels = torch.from_numpy(pong.PongVectorEnv(4).reset(seed=0)[0]).flatten(1)
    assert torch.allclose(network(pixels).softmax(1), policy(pixels).probs, atol=1e-6)


def test_imitation_of_poor_teacher_is_not_reported_as_collapse():
    run = make_trained_run(4, env="pong", batch=16, demonstrations="0/00000000000", imitate_until=9)
    assert run.latest_update.picks["best"].probability_after.min() > 0.995
    assert run.status == "ok"
