"""Tests for `pgviz.training.table_rollouts`."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pgviz.training.table_rollouts import collect_table_episodes
from pgviz.worlds import WORLDS
from pgviz.worlds.corridor import CORRIDOR, RULES


@pytest.mark.parametrize("name", ["corridor", "bandit"])
@given(st.floats(0, 1), st.integers(0, 99))
def test_table_episode_matches_gymnasium_episode(name, p, seed):
    world, rng, actions, rewards = WORLDS[name], np.random.default_rng(seed), [], []
    env, is_done = gym.make(world.gym_id, max_episode_steps=200), False
    env.reset()
    while not is_done:
        actions.append(int(rng.random() < p))
        _, reward, terminated, truncated, _ = env.step(actions[-1])
        is_done, rewards = terminated or truncated, [*rewards, reward]
    batch = collect_table_episodes(world.rules, np.array([p]), 1, 200, np.random.default_rng(seed))
    assert_array_equal([batch.actions, batch.rewards], [actions, rewards])
    assert batch.terminated[0] == terminated


@given(st.floats(0, 1), st.integers(1, 300), st.integers(0, 99))
def test_batched_rollouts_match_gymnasium_corridor(p, step_limit, seed):
    batch = collect_table_episodes(
        RULES, np.array([p, 0.5]), 3, step_limit, np.random.default_rng(seed)
    )
    env = gym.make(CORRIDOR.gym_id, max_episode_steps=step_limit)
    for index, (start, end) in enumerate(zip(batch.steps.starts, batch.steps.ends, strict=True)):
        env.reset()
        steps = [env.step(action) for action in batch.actions[start:end]]
        assert [step[2] or step[3] for step in steps] == [False] * (end - start - 1) + [True]
        assert steps[-1][2] == batch.terminated[index]
        assert [step[1] for step in steps] == batch.rewards[start:end].tolist()
