"""`EstimatorSpec`, a candidate gradient estimator, and the computation of its per-step weights."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pgviz.auditing.return_rules import (
    TO_GO,
    TOTAL,
    Misalignment,
    ReturnRule,
    compute_discounted_sums,
    get_group_bounds,
)
from pgviz.auditing.trace_batch import CriticSource, TraceBatch
from pgviz.records import Array

Baseline = Literal[
    "none", "constant", "running", "average", "episode mean", "batch mean", "others", "all", "value"
]
"""The baseline type. `running` is a free constant per update, and `average` a moving average of scores.

`others` (leave-one-out) and `all` are means over the batch's episodes at the same time step.
"""
NormalizationScope = Literal["none", "episode", "batch", "minibatch"]
Reduction = Literal[
    "sum", "steps", "rows", "episodes", "rollout episodes", "episode means", "summed episode means"
]
BootstrapMode = Literal["", "correct", "zero on truncation", "unmasked", "next episode"]
"""How the critic's V(s′) is used at episode boundaries, or "" for no bootstrapping."""


@dataclass(frozen=True)
class EstimatorSpec:
    """An estimator of the form weight = scale × reduction × γᵗ × normalized(return − baseline)."""

    gamma: float = 1.0
    return_rule: ReturnRule = TO_GO
    misalignment: Misalignment | None = None
    critic: CriticSource | None = None
    bootstrap: BootstrapMode = ""
    gae_lambda: float = 1.0
    drops_last_step: bool = False
    """Whether a rollout's last step, whose next state is not evaluated, has a TD error of 0."""
    misaligns_baseline: bool = False
    """Whether `misalignment` moves the baseline together with the return."""
    gamma_t: Literal["", "returns", "weights"] = ""
    is_log_missing: bool = False
    reward_scale: float = 1.0
    reward_shift: float = 0.0
    terminal_reward: float = 0.0
    """The amount that the script adds to the reward of a terminal step."""

    baseline: Baseline = "none"
    is_baseline_added: bool = False
    average_rate: float = 0.0
    """The rate of the moving average, or 0 for a cumulative mean."""
    is_average_current: bool = False
    normalize: NormalizationScope = "none"
    normalizes_returns: bool = False
    """Whether returns are normalized before the baseline is subtracted."""
    is_centred: bool = True
    ddof: int = 1
    """The standard deviation's delta degrees of freedom: 1 by default in torch, and 0 in NumPy."""
    reduction: Reduction = "sum"

    clip: float | None = None
    """PPO's clip range: `math.inf` for an unclipped ratio, and None for no ratio."""
    clips_both_sides: bool = False

    @property
    def bootstraps_across_episodes(self) -> bool:
        return self.bootstrap in ("unmasked", "next episode")

    @property
    def discount_names(self) -> list[str]:
        """The names of the discount fields that affect the returns."""
        return ["gamma", "gae_lambda"] if self.bootstrap else ["gamma"]

    @property
    def corrected_spec(self) -> EstimatorSpec:
        """A copy of this spec with all faults removed."""
        return replace(
            self,
            return_rule=TOTAL if self.return_rule == TOTAL else TO_GO,
            misalignment=None,
            bootstrap="correct" if self.bootstraps_across_episodes else self.bootstrap,
            is_log_missing=False,
            is_baseline_added=False,
        )


def get_returns(spec: EstimatorSpec, batch: TraceBatch) -> Array:
    """Return the cached per-step returns, which are λ-returns if `spec` bootstraps."""
    key = (
        spec.gamma,
        spec.return_rule,
        spec.misalignment,
        spec.critic,
        spec.bootstrap,
        spec.gae_lambda,
        spec.drops_last_step,
        spec.misaligns_baseline,
        spec.gamma_t == "returns",
        spec.reward_scale,
        spec.reward_shift,
        spec.terminal_reward,
    )
    if key not in batch.cache:
        if len(batch.cache) > 200:
            batch.cache.clear()
        batch.cache[key] = _compute_returns(spec, batch)
    return batch.cache[key]


def _compute_returns(spec: EstimatorSpec, batch: TraceBatch) -> Array:
    rewards = (
        spec.reward_scale * batch.rewards
        + spec.reward_shift
        + spec.terminal_reward * batch.terminated
    )
    values = get_critic_values(spec, batch)
    if spec.bootstrap:
        td_errors = rewards + spec.gamma * _compute_next_values(spec, batch) - values
        td_errors *= ~(spec.drops_last_step & batch.is_last_step("env"))
        returns = values + spec.return_rule.function(batch, td_errors, spec.gamma * spec.gae_lambda)
    else:
        returns = spec.return_rule.function(batch, rewards, spec.gamma)
    if spec.misalignment:
        misaligned_values = values * spec.misaligns_baseline
        returns = spec.misalignment.function(batch, returns - misaligned_values) + misaligned_values
    return returns * spec.gamma**batch.t if spec.gamma_t == "returns" else returns


def get_critic_values(spec: EstimatorSpec, batch: TraceBatch) -> Array:
    return batch.get_values(spec.critic)[0] if spec.critic else np.zeros(len(batch.rewards))


def _compute_next_values(spec: EstimatorSpec, batch: TraceBatch) -> Array:
    assert spec.critic
    values, next_values = batch.get_values(spec.critic)
    if spec.bootstrap == "next episode":
        next_values = np.where(batch.is_last_step("env"), next_values, np.roll(values, -1))
    is_done = batch.terminated | (batch.truncated & (spec.bootstrap == "zero on truncation"))
    is_masked = is_done & (not spec.bootstraps_across_episodes)
    return np.nan_to_num(next_values) * ~is_masked


def compute_baselines(spec: EstimatorSpec, batch: TraceBatch, returns: Array) -> Array:
    """Return the per-step baselines. `constant` and `running` give 0, and are fitted separately."""
    match spec.baseline:
        case "value":
            return get_critic_values(spec, batch)
        case "episode mean" | "batch mean":
            groups = batch.spans["episode" if spec.baseline == "episode mean" else "update"]
            return _compute_group_means(returns, groups, batch.is_step_used)
        case "others" | "all":
            return compute_timestep_baselines(spec, batch, returns)
        case "average":
            return _compute_moving_average(spec, batch, returns)
    return np.zeros(len(returns))


def compute_timestep_baselines(spec: EstimatorSpec, batch: TraceBatch, returns: Array) -> Array:
    """Return the mean of `returns` across episodes at each time step.

    An episode that has ended contributes 0 to the `others` baseline, and is excluded from `all`.
    """
    t = np.arange(len(returns)) - get_group_bounds(batch.spans["episode"])[0]
    is_total = spec.return_rule.name == "total"
    mask = batch.is_step_used & (t == 0) if is_total else batch.is_step_used
    time_groups = batch.update * (t.max() + 1) + t * (not is_total)
    if spec.baseline == "all":
        return _compute_group_means(returns, time_groups, mask)
    other_sums = np.bincount(time_groups, returns * mask)[time_groups] - returns
    return other_sums / np.maximum(batch.episode_counts - 1, 1)


def _compute_moving_average(spec: EstimatorSpec, batch: TraceBatch, returns: Array) -> Array:
    """Return the moving average of each update's mean score, initialized to 0."""
    is_first = batch.is_first_step("episode")
    scores = _compute_group_means(returns, batch.update, is_first)[batch.is_last_step("update")]
    if spec.average_rate:
        groups = np.zeros(len(scores))
        sums = compute_discounted_sums(groups, scores[::-1], 1 - spec.average_rate)[::-1]
        averages = spec.average_rate * sums
    else:
        averages = scores.cumsum() / np.arange(1, len(scores) + 1)
    return np.append(0, averages)[batch.update + spec.is_average_current]


def _compute_group_means(values: Array, groups: Array, mask: Array) -> Array:
    totals, sizes = np.bincount(groups, values * mask), np.bincount(groups, mask)
    return (totals / np.maximum(sizes, 1))[groups]


def _normalize_groups(spec: EstimatorSpec, values: Array, groups: Array, mask: Array) -> Array:
    deviations = values - _compute_group_means(values, groups, mask)
    sizes = np.maximum(np.bincount(groups, mask) - spec.ddof, 1)
    std = np.sqrt(np.bincount(groups, deviations**2 * mask) / sizes)[groups]
    return (deviations if spec.is_centred else values) / (std + 1e-8)


def compute_advantages(spec: EstimatorSpec, batch: TraceBatch) -> Array:
    """Return normalized(return − baseline) for each scored row."""

    def compute_normalized_rows(values: Array) -> Array:
        if spec.normalize == "minibatch":
            return _normalize_groups(
                spec, values[batch.step], batch.optimizer_step, batch.is_row_used
            )
        if spec.normalize != "none":
            groups = batch.spans["episode" if spec.normalize == "episode" else "update"]
            values = _normalize_groups(spec, values, groups, batch.is_step_used)
        return values[batch.step]

    returns = get_returns(spec, batch)
    baselines = compute_baselines(spec, batch, returns) * (-1 if spec.is_baseline_added else 1)
    if spec.normalizes_returns:
        return compute_normalized_rows(returns) - baselines[batch.step]
    return compute_normalized_rows(returns - baselines)


def compute_weight_factors(spec: EstimatorSpec, batch: TraceBatch) -> Array:
    """Return the multiplier of each scored row's advantage, excluding the loss reduction."""
    factors = batch.probability if spec.is_log_missing else np.ones(len(batch.step))
    return factors * spec.gamma ** batch.t[batch.step] if spec.gamma_t == "weights" else factors


def get_reduction_factors(reduction: Reduction, batch: TraceBatch) -> Array:
    """Return the cached factor that `reduction` applies to each scored row."""
    if reduction not in batch.cache:
        optimizer_step, episode = batch.optimizer_step, batch.spans["episode"][batch.step]
        episode_lengths = np.bincount(episode, batch.is_row_used)[episode]
        episode_counts = batch.episode_counts[batch.step]
        episodes_per_update = np.bincount(batch.update, batch.is_last_step("episode"))
        rollout_episode_counts = episodes_per_update[batch.update][batch.step]
        divisors: dict[Reduction, Array] = {
            "sum": np.ones(len(optimizer_step)),
            "steps": np.bincount(optimizer_step, batch.is_row_used)[optimizer_step],
            "rows": np.bincount(optimizer_step)[optimizer_step],
            "episodes": episode_counts,
            "rollout episodes": rollout_episode_counts,
            "episode means": episode_lengths * episode_counts,
            "summed episode means": episode_lengths,
        }
        batch.cache |= {name: 1 / np.maximum(divisor, 1) for name, divisor in divisors.items()}
    return batch.cache[reduction]


def compute_ratio_factors(spec: EstimatorSpec, batch: TraceBatch, advantages: Array) -> Array:
    """Return PPO's ratio ρ for each row, or 0 where clipping zeroes the gradient."""
    if spec.clip is None:
        return np.ones(len(advantages))
    is_above, is_below = batch.ratios > 1 + spec.clip, batch.ratios < 1 - spec.clip
    is_clipped = (
        is_above | is_below
        if spec.clips_both_sides
        else np.where(advantages > 0, is_above, is_below)
    )
    return batch.ratios * ~is_clipped
