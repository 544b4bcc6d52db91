"""Tests for `pgviz.learning.returns`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pgviz.learning.method import Episodes
from pgviz.learning.returns import returns_to_go, update_running_mean
from pgviz.records import Steps
from tests.support.helpers import make_corridor_batch

EPISODE_VALUES = st.lists(
    st.lists(st.floats(-9, 9), min_size=1, max_size=40), min_size=1, max_size=5
)


def make_steps(rewards):
    return Steps(np.array([[len(episode) for episode in rewards]]))


@given(EPISODE_VALUES, st.floats(0, 1))
def test_returns_to_go_match_discounted_sums(rewards, gamma):
    expected = [
        sum(gamma**k * r for k, r in enumerate(episode[t:]))
        for episode in rewards
        for t in range(len(episode))
    ]
    assert_allclose(
        returns_to_go(
            Episodes(make_corridor_batch(*rewards, rewards=np.concatenate(rewards))), gamma
        ),
        expected,
        atol=1e-9,
    )


@given(EPISODE_VALUES, st.floats(0.001, 1), st.floats(-50, 50))
def test_running_mean_updates_once_per_step(returns, rate, initial_mean):
    b = initial_mean
    for g in np.concatenate(returns):
        b += rate * (g - b)
    actual = update_running_mean(
        np.array([initial_mean]), np.concatenate(returns), rate, make_steps(returns)
    )
    assert_allclose(actual, [b], atol=1e-9)
