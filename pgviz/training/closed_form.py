"""Closed-form updates of the built-in methods for thousands of one-parameter runs, without autograd.

θ has one entry per run. With p = σ(θ), the score function ∇ ln π(a) is a − p, and the gradient
of the entropy is −θ p (1 − p). Returns, baselines and advantages come from the functions that
the methods use.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgviz.learning import critic
from pgviz.learning.method import Episodes, Log, Method
from pgviz.learning.optimizer import UPDATE_RULES
from pgviz.learning.per_step import compute_per_step_baselines
from pgviz.learning.returns import Baseline, rescaled, returns_to_go, total_returns
from pgviz.methods.actor_critic import ActorCritic, advantages
from pgviz.methods.ppo import PPO
from pgviz.methods.reinforce import Reinforce
from pgviz.records import Array, Batch, Clipping, CriticState, Parameters, Steps, TrainState
from pgviz.settings import Settings
from pgviz.worlds.one_parameter import compute_sigmoid

SATURATION_THETA = 38.5
"""The threshold on |θ| above which p = σ(θ) rounds to exactly 0 or 1."""


@dataclass
class VectorizedUpdate:
    """One update of all runs. A closed form stores `policy`, `gradient` and `optimizer_steps` here."""

    state: TrainState
    batch: Batch
    settings: Settings

    def __post_init__(self) -> None:
        batch, steps = self.batch, self.batch.steps
        if self.settings.is_critic_used:  # one value per run, so the observation is the run index
            batch = replace(
                batch, observations=steps.run, final_observations=steps.run[steps.starts]
            )
        self.episodes = Episodes(batch)
        self.policy, self.optimizer_steps = self.state.policy, 1
        self.gradient: Array

    def predict_values(self, run_indices: Tensor) -> Tensor:
        critic_state = self.state.critic
        return torch.from_numpy(
            (critic_state.centre + critic_state.scale * critic_state.network.theta)[
                run_indices.numpy()
            ]
        )

    def ascend_gradient(self, weights: Tensor) -> None:
        """Take one gradient ascent step on Σ w ln π + β Σ H, where w is `weights`."""
        settings, theta, w = self.settings, self.policy.theta, weights.numpy()
        run_starts, step_counts = self.batch.steps.runs
        weight_sums = np.add.reduceat(w, run_starts)
        action_one_sums = np.add.reduceat(w * self.batch.actions, run_starts)
        gradient_sums = action_one_sums - weight_sums * (p := compute_sigmoid(theta))
        if settings.entropy:
            gradient_sums += _compute_step_gradient(theta, p, 0, 0, settings.entropy * step_counts)
        self.gradient = gradient_sums / settings.batch
        self.policy = UPDATE_RULES[settings.optimizer](self.policy, self.gradient, settings.lr)

    def fit_critic(self, targets: Array) -> CriticState:
        steps, network = self.batch.steps, self.state.critic.network
        centre, scale = critic.update_target_statistics(self.state.critic, targets, steps.run)
        standardized = (targets - centre[steps.run]) / scale[steps.run]
        for minibatch in _split_minibatches(steps, self.settings.minibatches) * critic.EPOCHS:
            errors = standardized[minibatch.steps] - network.theta[minibatch.run]
            # Sum in float32 as autograd does, because Adam amplifies rounding differences.
            gradient = np.zeros_like(network.theta)
            np.add.at(
                gradient,
                minibatch.run,
                (2 * errors / steps.runs[1][minibatch.run]).astype(np.float32),
            )
            network = minibatch.apply_gradient(network, gradient, "adam", critic.LEARNING_RATE)
        return CriticState(network, centre, scale)


def _update_reinforce(runs: VectorizedUpdate) -> Log:
    episodes, settings = runs.episodes, runs.settings
    compute_returns = returns_to_go if settings.credit == "to-go" else total_returns
    returns = compute_returns(episodes, settings.gamma)
    baseline = Baseline(settings, runs.state.running_baseline, runs.predict_values)
    if settings.update == "per-step":
        baselines = compute_per_step_baselines(baseline, episodes, returns)
        _apply_per_step_updates(runs, weights := rescaled(returns - baselines, episodes, settings))
    else:
        baselines = baseline(episodes, returns)
        raw_weights = torch.from_numpy(returns.numpy() - baselines.numpy())  # faster than in torch
        runs.ascend_gradient(weights := rescaled(raw_weights, episodes, settings))
    return Log(returns, baselines, weights)


def _update_actor_critic(runs: VectorizedUpdate) -> Log:
    log = advantages(runs.episodes, runs.predict_values, runs.settings)
    runs.ascend_gradient(log.weights)
    return log


def _update_ppo(runs: VectorizedUpdate) -> Log:
    settings, batch = runs.settings, runs.batch
    log = advantages(runs.episodes, runs.predict_values, settings)
    minibatches = _split_minibatches(batch.steps, settings.minibatches)
    # A run with fewer steps than minibatches has one minibatch per step.
    scale = np.minimum(batch.steps.runs[1], len(minibatches)) / settings.batch
    sign = 2 * batch.actions - 1
    old_probabilities = compute_sigmoid(sign * runs.policy.theta[batch.steps.run])
    ratios, gradients = np.ones((settings.epochs, len(old_probabilities)), np.float32), []
    for epoch in range(settings.epochs):
        for minibatch in minibatches:
            theta, weights = runs.policy.theta[minibatch.run], log.weights.numpy()[minibatch.steps]
            ratios[epoch, minibatch.steps] = ratio = (
                compute_sigmoid(sign[minibatch.steps] * theta) / old_probabilities[minibatch.steps]
            )
            effective_weights = np.where(
                Clipping.is_clipped(ratio, weights, settings.epsilon), 0, ratio * weights
            )
            step_gradients = _compute_step_gradient(
                theta,
                compute_sigmoid(theta),
                batch.actions[minibatch.steps],
                effective_weights,
                settings.entropy,
            )
            gradients.append(
                scale * np.bincount(minibatch.run, step_gradients, minlength=len(scale))
            )
            runs.policy = minibatch.apply_gradient(
                runs.policy, gradients[-1], settings.optimizer, settings.lr
            )
    runs.gradient, runs.optimizer_steps = gradients[0], len(gradients)
    return replace(log, ratios=torch.from_numpy(ratios))


CLOSED_FORMS: dict[type[Method], Callable[[VectorizedUpdate], Log]] = {
    Reinforce: _update_reinforce,
    ActorCritic: _update_actor_critic,
    PPO: _update_ppo,
}
"""The closed-form update function by method class. Other methods use `update_runs_sequentially`."""


def _compute_step_gradient(theta: Any, p: Any, action: Any, weight: Any, beta: Any) -> Any:
    """Return w ∇ ln π(a) + β ∇H, for scalars or arrays."""
    return weight * (action - p) - beta * theta * p * (1 - p)


def _apply_per_step_updates(runs: VectorizedUpdate, weights: Tensor) -> None:
    settings, batch, initial_theta = runs.settings, runs.batch, runs.policy.theta
    thetas = initial_theta.tolist()
    learning_rate = settings.lr / settings.batch
    beta = settings.entropy
    # Skip runs beyond `SATURATION_THETA`: their episodes are the longest and their gradients are 0.
    is_unsaturated = (np.abs(initial_theta) < SATURATION_THETA)[batch.steps.run]
    columns = (
        column[is_unsaturated].tolist()
        for column in (batch.steps.run, batch.actions, weights.numpy())
    )
    for run, action, weight in zip(*columns, strict=True):
        theta = thetas[run]
        p = 0.5 + 0.5 * math.tanh(theta / 2)  # σ(θ), with no overflow
        thetas[run] = theta + learning_rate * _compute_step_gradient(theta, p, action, weight, beta)
    runs.policy = replace(runs.policy, theta=np.array(thetas))
    runs.gradient = (runs.policy.theta - initial_theta) / settings.lr
    runs.optimizer_steps = len(weights)


@dataclass(frozen=True, eq=False)
class _Minibatch:
    steps: Array
    run: Array
    """The run index of each step in `steps`."""
    is_present: Array
    """Whether each run has a step in this minibatch."""

    def apply_gradient(
        self, parameters: Parameters, gradient: Array, rule: str, lr: float
    ) -> Parameters:
        """Apply `gradient` with the optimizer `rule` where `is_present`. `adam_steps` may then vary
        by run.
        """
        updated = UPDATE_RULES[rule](parameters, gradient, lr)
        if self.is_present.all():
            return updated
        pairs = zip(vars(updated).values(), vars(parameters).values(), strict=True)
        return Parameters(*(np.where(self.is_present, *pair) for pair in pairs))


def _split_minibatches(steps: Steps, minibatch_count: int) -> list[_Minibatch]:
    """Split each run's `steps` into `minibatch_count` parts, as `Episodes.minibatches` does."""
    run_starts, step_counts = steps.runs
    assignments = (np.arange(step_counts.sum()) - run_starts[steps.run]) % minibatch_count
    parts = [
        np.flatnonzero(assignments == part)
        for part in range(min(minibatch_count, step_counts.max()))
    ]
    return [
        _Minibatch(part, steps.run[part], step_counts > index) for index, part in enumerate(parts)
    ]
