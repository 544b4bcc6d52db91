"""Closed-form updates for many three-armed bandit runs at once, without autograd.

θ has three logits per run. The score function ∇ ln π(a) is e_a − π, where e_a is one-hot.
`World.can_vectorize_runs` selects the settings that this module supports.
"""

from dataclasses import replace

import numpy as np

from pgviz.learning.episodes import Episodes
from pgviz.learning.optimizer import UPDATE_RULES
from pgviz.learning.returns import Baseline, rescaled
from pgviz.methods.natural import STEP_FRACTIONS
from pgviz.records import ARM_COUNT, Array, Batch, Estimate, Parameters, TrainState
from pgviz.settings import Settings
from pgviz.training.trust_region import MAX_BACKTRACK_COUNT
from pgviz.worlds.simplex import (
    SimplexObjective,
    compute_kl,
    compute_log_softmax,
    compute_softmax,
    compute_softmax_gradient,
)


def sum_by_arm(batch: Batch, values: Array | None = None) -> Array:
    """Return the sum of `values` for each run and arm, or the pull counts if `values` is None."""
    bins = ARM_COUNT * batch.steps.run + batch.actions
    return np.bincount(bins, values, ARM_COUNT * len(batch.steps.lengths)).reshape(-1, ARM_COUNT)


def update_simplex_runs(
    state: TrainState, batch: Batch, settings: Settings
) -> tuple[Parameters, Estimate]:
    """Return the result of `Reinforce.update` or `Natural.update` for every run, within --max-kl."""
    episodes, objective = Episodes(batch), SimplexObjective.from_settings(settings)
    returns = episodes.rewards  # every episode has one step
    baselines = Baseline(settings, state.running_baseline, critic=lambda _: returns)(
        episodes, returns
    )
    weights = rescaled(returns - baselines, episodes, settings).numpy()

    logits = state.policy.theta.reshape(-1, ARM_COUNT)
    log_probs = compute_log_softmax(logits)
    probs, arm_weights = np.exp(log_probs), sum_by_arm(batch, weights) / settings.batch
    gradient = arm_weights - probs * arm_weights.sum(axis=1, keepdims=True)
    gradient += settings.entropy * compute_softmax_gradient(probs, -log_probs)
    direction = objective.precondition_gradient(probs, gradient)

    flat_direction = direction.ravel().astype(np.float32)
    policy = UPDATE_RULES[settings.optimizer](state.policy, flat_direction, settings.lr)
    if (max_kl := settings.max_kl) != "off":
        if objective.is_natural:
            curvatures = np.vecdot(direction, compute_softmax_gradient(probs, direction))  # sᵀ F s
            step = direction * np.sqrt(2 * max_kl / curvatures.clip(1e-300))[:, None]
            step = _search_line(logits, step, arm_weights, settings.entropy, max_kl)
            policy = state.policy
        else:
            step = _backtrack_step(logits, policy.theta.reshape(logits.shape) - logits, max_kl)
        policy = replace(policy, theta=(logits + step).ravel().astype(np.float32))
    return policy, Estimate(flat_direction, 1, returns.numpy(), baselines.numpy(), weights)


def _search_line(
    logits: Array, step: Array, arm_weights: Array, entropy: float, max_kl: float
) -> Array:
    """Return the longest of `STEP_FRACTIONS` × `step` that is within `max_kl` and improves the
    surrogate objective, or else 0.
    """
    fractions = np.array([*STEP_FRACTIONS, 0])
    trials = logits + fractions[:, None, None] * step
    log_probs = compute_log_softmax(trials)
    ratios = np.exp(log_probs - log_probs[-1], where=arm_weights != 0, out=np.zeros_like(trials))
    values = np.vecdot(ratios, arm_weights) - entropy * np.vecdot(
        compute_softmax(trials), log_probs
    )
    is_accepted = (compute_kl(logits, trials) <= max_kl) & (values > values[-1])
    is_accepted[-1] = True
    return fractions[is_accepted.argmax(axis=0), None] * step


def _backtrack_step(logits: Array, step: Array, max_kl: float) -> Array:
    """Return `step` scaled down for each run, as by `TrustRegion.backtrack_step`."""
    for _ in range(MAX_BACKTRACK_COUNT):
        kl = compute_kl(logits, logits + step)[:, None]
        if not (is_outside := kl > max_kl).any():
            break
        factors = np.maximum(0.9 * np.sqrt(max_kl / kl.clip(max_kl)), 0.05)
        step = np.where(is_outside, factors * step, step)
    return step
