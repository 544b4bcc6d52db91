"""Tests for `pgviz.training.trust_region`."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from pgviz.training.agent_factory import get_agent
from pgviz.training.agents import Agent
from tests.support.helpers import make_trained_run


@pytest.mark.parametrize("method", ["reinforce", "ppo"])
def test_update_is_backtracked_to_max_kl(method):
    def measure_kl(max_kl):
        run = make_trained_run(1, env="cartpole", method=method, lr=0.5, max_kl=max_kl)
        episodes = run.latest_update.episodes
        before, after = (
            Categorical(
                torch.from_numpy(np.vstack([getattr(episode, name) for episode in episodes]))
            )
            for name in ("policy_before", "policy_after")
        )
        return kl_divergence(before, after).mean().item()

    assert 0.003 < measure_kl(0.01) <= 0.01 < 0.03 < measure_kl("off")


@pytest.mark.parametrize(
    ("env", "method"), [("CartPole-v1", "grpo"), ("MountainCar-v0", "reinforce")]
)
def test_max_kl_bounds_consecutive_rollout_policies(monkeypatch, env, method):
    rollouts, collect_batch = [], Agent.collect_batch

    def record_rollout(agent, theta, *arguments, **keywords):
        rollouts.append((theta, batch := collect_batch(agent, theta, *arguments, **keywords)))
        return batch

    monkeypatch.setattr(Agent, "collect_batch", record_rollout)
    overrides = {} if method == "grpo" else {"baseline": "none"}
    agent = get_agent(
        make_trained_run(
            28 if method == "grpo" else 8, env=env, method=method, **overrides
        ).settings
    )

    @torch.no_grad()
    def get_policy(theta, batch):
        agent.vector.load_theta(theta)
        return agent.policy(torch.from_numpy(batch.observations))

    divergences = [
        kl_divergence(get_policy(old, batch), get_policy(new, batch)).mean().item()
        for (old, batch), (new, _) in pairwise(rollouts)
    ]
    assert 0.01 < max(divergences) <= 0.02 + 1e-6
