"""Tests for `pgviz.learning.critic`."""

import numpy as np

from pgviz.learning.method import Episodes
from pgviz.training.trainer import use_training_context
from tests.support.helpers import make_training_setup


def test_critic_fits_state_dependent_values():
    settings, agent, state = make_training_setup(env="cartpole")
    batch = agent.collect_batch(state.policy.theta, np.random.default_rng(0))
    episodes = Episodes(batch)
    targets = 100 + 20 * episodes.observations[:, 3].double()
    agent.critic.load_state(state.critic, settings.minibatches)
    with use_training_context():
        for _ in range(40):
            agent.critic.fit(episodes, targets)
    assert (agent.critic(episodes.observations) - targets).abs().mean() < 0.1 * targets.std()
