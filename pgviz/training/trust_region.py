"""Limit the KL divergence of a policy update with a backtracking line search."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Array, Batch, Parameters
from pgviz.training.agents import Agent

SAMPLE_SIZE = 1024
"""The number of evenly spaced steps used if `is_sampled`. `finish_update` rechecks the KL on all steps."""
MAX_BACKTRACK_COUNT = 20


class TrustRegion:
    """The policies whose mean KL(π_old ‖ π) over a batch's steps is at most `max_kl`."""

    def __init__(
        self,
        agent: Agent,
        old_parameters: Parameters,
        batch: Batch,
        max_kl: float,
        is_sampled: bool = False,
    ) -> None:
        steps = slice(None, None, math.ceil(len(batch.rewards) / SAMPLE_SIZE) if is_sampled else 1)
        self._agent, self._old_parameters, self._max_kl = agent, old_parameters, max_kl
        self._observations = torch.from_numpy(batch.observations[steps])
        self._actions = torch.from_numpy(batch.actions[steps])
        self._old_policy = self._run_policy(old_parameters.theta)

    def __contains__(self, parameters: Parameters) -> bool:
        return not self._measure_kl(parameters.theta) > self._max_kl  # the trainer reports NaN

    def backtrack_step(self, proposed: Parameters) -> Parameters:
        """Return `proposed` with the step from the old parameters scaled down until the KL is at
        most `max_kl`.
        """
        old_theta, theta, step_fraction = self._old_parameters.theta, proposed.theta, 1.0
        for _ in range(MAX_BACKTRACK_COUNT):
            if not (kl := self._measure_kl(theta)) > self._max_kl:
                return replace(proposed, theta=theta)
            # Near π_old, the KL divergence is quadratic in the step length.
            step_fraction *= max(0.9 * math.sqrt(self._max_kl / kl), 0.05)
            theta = old_theta + step_fraction * (proposed.theta - old_theta)
        return replace(proposed, theta=old_theta)

    def _measure_kl(self, theta: Array) -> float:
        return _compute_mean_kl(self._old_policy, self._run_policy(theta), self._actions)

    @torch.no_grad()
    def _run_policy(self, theta: Array) -> Distribution:
        self._agent.vector.load_theta(theta)
        with wrap_user_errors(f"{self._agent.title} failed"):
            return self._agent.policy(self._observations)


def _compute_mean_kl(before: Distribution, after: Distribution, actions: Tensor) -> float:
    try:
        return kl_divergence(before, after).mean().item()
    except NotImplementedError:  # no analytic KL for this distribution: use a sample estimate
        log_ratios = after.log_prob(actions) - before.log_prob(actions)
        return (log_ratios.exp() - 1 - log_ratios).mean().item()
