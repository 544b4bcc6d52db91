"""Measure why a correct update may not learn, and warn where a setting is the cause."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pgviz.auditing.description import format_number, format_significant
from pgviz.auditing.estimator import EstimatorSpec, get_returns
from pgviz.auditing.findings import Finding
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.traces import UpdateTrace
from pgviz.records import DETERMINISTIC_PROBABILITY, Array
from pgviz.ui.number_format import format_count

MIN_KL = 5e-9
"""The KL divergence per update at which a policy needs 10,000 updates to move by one logit."""
MIN_DISTANCE_PER_STEP = 5e-6
"""The minimum √(2 KL) per environment step, for a script that updates at every step."""
MAX_KL, MAX_KL_BEFORE_COLLAPSE = 1.0, 0.1
MAX_GAUSSIAN_KL = 50.0
"""A narrow Gaussian gives large divergences in normal training."""
MIN_HORIZON = 4.5
LARGE_INPUT, HUGE_INPUT = 10, 100


@dataclass(frozen=True)
class Health:
    """Measurements of a script's learning. The report has the same keys. None means not measured."""

    first_score: float | None
    """The mean score of the first third of the episodes."""
    last_score: float | None
    episode_length: float
    kl_per_update: float | None
    """The median KL divergence between the policies before and after an update."""
    max_kl: float | None
    initial_entropy: float | None
    """The first update's entropy as a fraction of the maximum. None for continuous actions."""
    observation_scale: float | None
    horizon: float | None
    """1 / (1 − γ), or None if γ is 1 or unknown."""
    explained_variance: float | None
    """The fraction of the returns' variance that the critic explains in the last traced update."""

    @classmethod
    def from_traces(
        cls, traces: Sequence[UpdateTrace], scores: Sequence[float], gamma: float | None
    ) -> Health:
        third = max(len(scores) // 3, 1)
        divergences = [kl for trace in traces if (kl := _compute_kl(trace)) > 0]
        t = np.concatenate([trace.rollout.t for trace in traces])
        is_done = np.concatenate([trace.rollout.is_done for trace in traces])
        return cls(
            first_score=float(np.mean(scores[:third])) if scores else None,
            last_score=float(np.mean(scores[-third:])) if scores else None,
            episode_length=float(t[is_done].mean() if is_done.any() else t.max()) + 1,
            kl_per_update=float(np.median(divergences)) if divergences else None,
            max_kl=max(divergences, default=None),
            initial_entropy=_compute_relative_entropy(traces[0].rollout.policy_before),
            observation_scale=traces[0].input_magnitude or None,
            horizon=1 / (1 - gamma) if gamma is not None and gamma < 1 else None,
            explained_variance=_compute_explained_variance(traces[-1], gamma),
        )

    def describe_measurements(self) -> str:
        length = f"{self.episode_length:,.0f}"
        parts = [
            self.first_score is not None
            and self.last_score is not None
            and f"score {format_significant(self.first_score)} → {format_significant(self.last_score)}",
            self.kl_per_update and f"KL {self.kl_per_update:.1e} per update",
            self.initial_entropy is not None and f"starting entropy {self.initial_entropy:.0%}",
            self.observation_scale and f"inputs up to {format_significant(self.observation_scale)}",
            f"horizon {self.horizon:,.0f} steps in episodes of {length}"
            if self.horizon
            else f"episodes of {length} steps",
            self.explained_variance is not None
            and f"explained variance {format_number(round(self.explained_variance, 2))}",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


def check_health(
    health: Health, traces: Sequence[UpdateTrace], scores: Sequence[float], uses_env_rewards: bool
) -> Iterator[Finding]:
    """Yield a warning for each setting that prevents learning."""
    first = traces[0]
    step_location = first.events["step"].location if "step" in first.events else None
    rate = f"a learning rate of {first.lr:.3g}" if first.lr else "its learning rate"
    scale, entropy = health.observation_scale or 0, health.initial_entropy
    is_saturated = entropy is not None and entropy < 0.5
    if scale > HUGE_INPUT or (scale > LARGE_INPUT and is_saturated):
        effect = "its first layer saturates"
        if is_saturated:
            effect = f"the policy starts with {entropy:.0%} of its maximum entropy"
        yield Finding(
            "unscaled-observations",
            None,
            f"The network's inputs reach about {format_significant(scale)}, so {effect}.",
            "Scale each feature to about 1, as with `gymnasium.wrappers.NormalizeObservation`.",
        )
        return
    is_at_goal = bool(scores) and scores[0] >= first.env_description.info.goal
    if uses_env_rewards and len(scores) >= 5 and not (np.ptp(scores) or is_at_goal or is_saturated):
        yield Finding(
            "no-reward-signal",
            None,
            f"All {len(scores):,} episodes scored {format_number(scores[0])}: the goal is never "
            "reached, so no action is better than another.",
            "Shape the reward, raise the step limit, or start with an easier environment.",
        )
        return
    steps_per_update = np.mean([len(trace.rollout) for trace in traces])
    is_slow = (
        health.max_kl
        and health.kl_per_update
        and health.kl_per_update < MIN_KL
        and math.sqrt(2 * health.max_kl) < MIN_DISTANCE_PER_STEP * steps_per_update
    )
    if health.kl_per_update and is_slow and not is_saturated:
        update_count = float(f"{1 / math.sqrt(2 * health.kl_per_update):.1g}")
        yield Finding(
            "lr-too-low",
            step_location,
            f"With {rate}, an update moves the policy by a KL divergence of "
            f"{health.kl_per_update:.1e}, so learning needs over {update_count:,.0f} updates.",
            "Raise the learning rate. Adam usually works between 0.0003 and 0.01.",
        )
    if excessive_trace := _find_excessive_update(traces, health):
        yield Finding(
            "lr-too-high",
            step_location,
            f"With {rate}, one update moved the policy by a KL divergence of "
            f"{_compute_kl(excessive_trace):.3g}. A stable update stays near 0.01.",
            "Lower the learning rate, by a factor of 10 to begin with.",
        )
    if health.horizon and health.horizon < min(MIN_HORIZON, health.episode_length / 3):
        yield Finding(
            "gamma-too-low",
            None,
            f"With γ = {format_number(1 - 1 / health.horizon)}, a step gets credit for about "
            f"{format_count(round(health.horizon), 'reward')}, in episodes of "
            f"{health.episode_length:,.0f} steps.",
            "Raise γ until 1 / (1 − γ) covers the delay of the rewards. 0.99 is usual.",
        )


def check_exploration(trace: UpdateTrace) -> Iterator[Finding]:
    policy = trace.rollout.policy_before
    if policy.ndim != 2:  # continuous actions
        return
    if (greedy_probability := policy.max(axis=1).mean()) > DETERMINISTIC_PROBABILITY:
        yield Finding(
            "stopped-exploring",
            None,
            f"By update {trace.number:,} the policy takes its greedy action with probability "
            f"{greedy_probability:.2%}.",
            "If it still scores badly, lower the learning rate or add an entropy bonus.",
        )


def _find_excessive_update(traces: Sequence[UpdateTrace], health: Health) -> UpdateTrace | None:
    """Return the update that moved the policy most, if the move was extreme or led to a collapse."""
    trace = max(traces, key=_compute_kl)
    final_entropy = _compute_relative_entropy(traces[-1].rollout.policy_after)
    if final_entropy is None:
        limit = MAX_GAUSSIAN_KL
    else:
        has_collapsed = final_entropy < 0.15 and (health.last_score or 0) <= (
            health.first_score or 0
        )
        limit = MAX_KL_BEFORE_COLLAPSE if has_collapsed else MAX_KL
    return trace if _compute_kl(trace) > limit else None


def _compute_kl(trace: UpdateTrace) -> float:
    """Return the mean KL divergence from the policy before the update to the policy after, or 0."""
    before, after = trace.rollout.policy_before, trace.rollout.policy_after
    with np.errstate(all="ignore"):
        if before.ndim == 2:
            terms = before * np.log(before.clip(1e-300) / after.clip(1e-300))
        else:
            variance_ratios = (before[..., 1] / after[..., 1]) ** 2
            distances = ((before[..., 0] - after[..., 0]) / after[..., 1]) ** 2
            terms = (variance_ratios + distances - 1 - np.log(variance_ratios)) / 2
    divergences = terms.sum(axis=1)
    divergences = divergences[np.isfinite(divergences)]
    return max(float(divergences.mean()), 0.0) if len(divergences) else 0.0


def _compute_relative_entropy(policy: Array) -> float | None:
    if policy.ndim != 2 or policy.shape[1] < 2 or np.isnan(policy).all():
        return None
    entropies = -(policy * np.log(policy.clip(1e-300))).sum(axis=1)
    return float(np.nanmean(entropies) / math.log(policy.shape[1]))


def _compute_explained_variance(trace: UpdateTrace, gamma: float | None) -> float | None:
    """Compare the critic with the observed returns, in the episodes that ended within `trace`."""
    if gamma is None or not trace.has_scored_steps:
        return None
    batch = TraceBatch([trace])
    episode = batch.spans["episode"]
    has_ended = (np.bincount(episode, batch.is_done) > 0)[episode]
    rows = has_ended & batch.is_step_used
    returns = get_returns(EstimatorSpec(gamma=gamma), batch)[rows]
    if not batch.critics or len(returns) < 3 or not returns.var():
        return None
    values, _ = next(iter(batch.critics.values()))
    return float(1 - (returns - values[rows]).var() / returns.var())
