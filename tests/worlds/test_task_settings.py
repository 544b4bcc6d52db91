"""Tests for the settings that change the task: reward shift, pole length and lake holes."""

import json
import shlex

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.envs.adapter import make_env, serialize_env_kwargs
from pgviz.runs.changes import Change
from pgviz.runs.command_line import make_command_line
from pgviz.worlds import WORLDS, lake
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import make_trained_run, make_training_setup


def make_world_env(**overrides):
    settings = make_settings(overrides)
    world = WORLDS[settings.env]
    return make_env(world.gym_id, serialize_env_kwargs(world, settings))


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("method", ["reinforce", "actor-critic", "ppo"])
def test_reward_shift_affects_returns_but_not_scores(method, runs):
    run = make_trained_run(1, runs, method=method, reward_shift=3, start_p=0.5, gae_lambda=1)
    episode = run.latest_update.episodes[0]
    assert (episode.rewards == -1).all()
    assert run.history.returns[0, 0] == episode.score == -len(episode)
    assert_allclose(episode.returns, 2 * np.arange(len(episode), 0, -1))


def test_reward_shift_affects_critic_targets():
    run = make_trained_run(
        1, env="pendulum", method="reinforce", gamma=0, batch=2, reward_shift=100
    )
    rewards = np.concatenate([episode.rewards for episode in run.latest_update.episodes])
    assert run.state.critic.centre == pytest.approx(rewards.mean() + 100)


def test_running_baseline_converges_after_reward_shift():
    changes = [Change(100, "reward_shift", 100)]
    run = make_trained_run(300, changes=changes, env="bandit", baseline="running", hold=True)
    assert run.state.running_baseline == pytest.approx(102, abs=0.6)


def integrate_cartpole(state, action, half_length):
    """Return `state` after one Euler step of Barto, Sutton and Anderson's 1 kg cart and 0.1 kg pole."""
    _, velocity, angle, angular_velocity = state
    force_per_mass = (
        (10 if action else -10) + 0.1 * half_length * angular_velocity**2 * np.sin(angle)
    ) / 1.1
    angular_acceleration = (9.8 * np.sin(angle) - np.cos(angle) * force_per_mass) / (
        half_length * (4 / 3 - 0.1 * np.cos(angle) ** 2 / 1.1)
    )
    acceleration = force_per_mass - 0.1 * half_length * angular_acceleration * np.cos(angle) / 1.1
    return state + 0.02 * np.array([velocity, acceleration, angular_velocity, angular_acceleration])


@pytest.mark.parametrize("half_length", [0.1, 0.5, 2])
def test_single_and_vectorized_cartpole_match_equations_of_motion(half_length):
    _, agent, state = make_training_setup(env="cartpole", batch=2, pole_length=half_length)
    batch = agent.collect_batch(state.policy.theta, np.random.default_rng(0)).slice_episodes(0, 1)
    steps = zip(batch.observations[:-1], batch.actions, strict=False)
    assert_allclose(
        [integrate_cartpole(*step, half_length) for step in steps],
        batch.observations[1:],
        atol=1e-5,
    )

    env = make_world_env(env="cartpole", pole_length=half_length)
    env.reset(seed=0)
    env.unwrapped.state = initial_state = np.array([0, 1, 0.1, 2])
    assert_allclose(env.step(1)[0], integrate_cartpole(initial_state, 1, half_length), atol=1e-6)


def test_holes_setting_defines_lake_map():
    assert lake.make_map(make_settings({"env": "lake"})) == lake.DEFAULT_MAP
    env = make_world_env(env="lake", holes="2")
    env.reset(seed=0)
    assert [env.step(action)[:3] for action in (1, 2, 2, 3)] == [
        (4, 0, False),
        (5, 0, False),
        (6, 0, False),
        (2, -1, True),
    ]


def test_unreachable_lake_goal_is_not_collapse():
    assert lake.is_goal_reachable(make_settings({"env": "lake", "holes": "1,5,9,7,11"}))
    run = make_trained_run(40, env="lake", holes="1,4", lr=1, batch=4, max_steps=10)
    assert run.latest_update.episodes[0].policy_after.max() > 0.999
    assert (run.status, run.history.is_solved) == ("ok", False)


@pytest.mark.parametrize(
    ("overrides", "changes"),
    [
        ({"env": "lake", "holes": "1,2"}, [Change(1, "holes", ()), Change(2, "holes", (4, 6))]),
        ({"env": "cartpole", "reward_shift": -3}, [Change(1, "pole_length", 0.1)]),
    ],
)
def test_task_changes_round_trip_through_command_report_and_file(
    report, tmp_path, overrides, changes
):
    run = make_trained_run(4, changes=changes, batch=4, **overrides)
    returns = run.history.returns[:, 0].tolist()
    assert returns != make_trained_run(4, batch=4, **overrides).history.returns[:, 0].tolist()

    flags = shlex.split(make_command_line(run, 0))[1:-1]
    saved_path, report_path = tmp_path / "a.pgviz", tmp_path / "a.json"
    original = report("train", *flags, "--updates", 4, "--save", saved_path)
    report_path.write_text(json.dumps(original))
    replayed = report("train", "--replay", report_path)
    opened = report("train", "--open", saved_path, "--from-update", 1, "--updates", 3)
    for result in (original, replayed, opened):
        assert result["runs"][0]["returns"] == returns
        assert (result["settings"], result["changes"]) == (
            original["settings"],
            original["changes"],
        )
