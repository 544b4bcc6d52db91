"""Tests that the vector environments of CartPole, the pendulum and the lake agree with Gymnasium's own."""

import gymnasium as gym
import numpy as np
import pytest

from pgviz.training.agent_factory import get_agent
from pgviz.training.rollouts import collect_episodes
from pgviz.worlds import cartpole, lake, pendulum
from pgviz.worlds.defaults import make_settings


@pytest.mark.parametrize("length", [0.1, 0.5, 2])
def test_cartpole_steps_match_gymnasium(length):
    envs = gym.make_vec(cartpole.GYM_ID, 20, length=length, max_episode_steps=60)
    observations, _ = envs.reset(seed=3)
    assert (observations == gym.make_vec("CartPole-v1", 20).reset(seed=3)[0]).all()
    envs.state[0, :5] = 2.35  # so that some carts leave the track
    references = [gym.make(cartpole.GYM_ID, length=length, max_episode_steps=60) for _ in range(20)]
    for env, state in zip(references, envs.state.T, strict=True):
        env.reset()
        env.unwrapped.state = state.copy()
    active_indices, endings = set(range(20)), set()
    while active_indices:
        # Half of the carts balance, and the others always push right.
        actions = ((observations[:, 2:].sum(axis=1) > 0) | (np.arange(20) % 2)).astype(int)
        observations, *columns, _ = envs.step(actions)
        for index in sorted(active_indices):
            expected_observation, *expected, _ = references[index].step(actions[index])
            assert observations[index] == pytest.approx(expected_observation, abs=1e-6)
            assert [column[index] for column in columns] == expected
            if any(expected[1:]):
                active_indices.remove(index)
                endings.add("terminated" if expected[1] else "truncated")
    assert "terminated" in endings
    assert "truncated" in endings or length == 0.1


def test_pendulum_episodes_match_gymnasium():
    envs, reference = gym.make_vec(pendulum.GYM_ID, 8), gym.make_vec("Pendulum-v1", 8)
    assert envs.single_observation_space == reference.single_observation_space
    assert envs.single_action_space == reference.single_action_space
    assert (envs.reset(seed=5)[0] == reference.reset(seed=5)[0]).all()
    # Random torques, biased so that some exceed the bounds and some pendulums reach the speed limit.
    rng, max_speed = np.random.default_rng(0), 0
    for _ in range(200):
        actions = (rng.normal(size=(8, 1)) + np.sign(envs.state[1:].T)).astype(np.float32)
        actual, expected = envs.step(actions), reference.step(actions)
        for column, expected_column in zip(actual[:4], expected, strict=False):
            np.testing.assert_allclose(column, expected_column, atol=1e-5)
        max_speed = max(max_speed, np.abs(actual[0][:, 2]).max())
    assert actual[3].all()
    assert max_speed == pendulum.MAX_ANGULAR_VELOCITY


@pytest.mark.parametrize(("shared_start", "start_count"), [(False, 16), (True, 1)])
def test_shared_start_gives_a_batch_of_pendulums_one_initial_state(shared_start, start_count):
    agent = get_agent(make_settings({"env": "pendulum", "batch": 16, "shared_start": shared_start}))
    assert len(np.unique(agent.envs.reset(seed=0)[0], axis=0)) == start_count


@pytest.mark.parametrize("slippery", [False, True])
@pytest.mark.parametrize("holes", [(5, 7, 11, 12), ()])
def test_lake_episodes_match_gymnasium(slippery, holes):
    settings = make_settings({"env": "lake", "slippery": slippery, "holes": holes})
    kwargs = {**lake.get_env_kwargs(settings), "max_episode_steps": 90}
    rng = np.random.default_rng(0)
    envs = gym.make_vec(lake.GYM_ID, 30, **kwargs)
    batch = collect_episodes(envs, lambda cells: rng.integers(4, size=len(cells)), seed=7)
    reference = gym.make("FrozenLake-v1", **kwargs)
    for index in range(30):
        episode = batch.slice_episodes(index, 1)
        start = reference.reset(seed=7 + index)[0]
        cells, rewards, terminations, truncations, _ = zip(
            *map(reference.step, episode.actions.tolist()), strict=True
        )
        assert [*episode.observations, *episode.final_observations] == [start, *cells]
        assert episode.rewards.tolist() == list(rewards)
        assert episode.terminated[0] == terminations[-1]
        assert np.flatnonzero(np.logical_or(terminations, truncations)) == [len(cells) - 1]
    assert batch.terminated.any()
    assert holes or not batch.terminated.all()
