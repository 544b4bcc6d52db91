"""Describe a fitted estimator as text, as a formula and as report fields."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgviz.auditing.estimator import Baseline, EstimatorSpec, NormalizationScope, Reduction
from pgviz.auditing.fitting import Fit
from pgviz.auditing.trace_batch import TraceBatch, has_per_step_updates
from pgviz.auditing.traces import UpdateTrace
from pgviz.ui.number_format import format_count

BASELINES: dict[Baseline, tuple[str, str, str]] = {
    "none": ("none", "", ""),
    "constant": ("constant", "minus a constant {b}", "b"),
    "running": ("running", "minus a running baseline", "b"),
    "average": ("running", "minus a moving average of the scores", "b"),
    "episode mean": ("batch", "minus the episode's mean", "mean(G)"),
    "batch mean": ("batch", "minus the batch's mean", "mean(G)"),
    "others": ("batch", "minus the other episodes' mean at that step", "b_t"),
    "all": ("batch", "minus the batch's mean at that step", "b_t"),
    "value": ("value", "minus the critic's value", "V(s_t)"),
}
"""For each baseline: the closest value of pgviz's `baseline` setting, a description and a symbol."""
SCOPE_DESCRIPTIONS: dict[NormalizationScope, str] = {
    "episode": "within each episode",
    "batch": "over the batch",
    "minibatch": "within each minibatch",
}
CHECKED_INPUTS = {
    "credit": "rewards",
    "episode boundaries": "episode boundaries",
    "critic": "the critic's values",
    "clip": "PPO's ratio",
}
"""The input that each experiment changes."""
REDUCTION_SYMBOLS: dict[Reduction, str] = {
    "sum": "Σ_t",
    "steps": "mean_t",
    "rows": "mean_t",
    "episodes": "(1/N) Σ_episodes Σ_t",
    "rollout episodes": "(1/N) Σ_episodes Σ_t",
    "episode means": "(1/N) Σ_episodes mean_t",
    "summed episode means": "Σ_episodes mean_t",
}


def format_number(value: float) -> str:
    return f"{value + 0.0:.4g}".replace("-", "−")


def format_significant(value: float, digit_count: int = 3) -> str:
    """Format `value` with `digit_count` significant digits, as in 1230 and not 1.23e+03."""
    return format_number(float(f"{value:.{digit_count}g}"))


def describe_fit(fit: Fit, traces: Sequence[UpdateTrace]) -> str:
    """Describe the weights, optimizer steps and optimizer of `fit` in one line.

    Example: "returns to go, γ = 0.99, normalized within each episode, Adam at 0.01".
    """
    parts = (
        describe_weights(fit),
        _describe_optimizer_steps(fit.spec, traces),
        _describe_optimizer(traces[0]),
    )
    return ", ".join(filter(None, parts))


def describe_checks(checks: Sequence[str]) -> str:
    *others, last = (CHECKED_INPUTS[name] for name in CHECKED_INPUTS if name in checks)
    inputs = f"{', '.join(others)} and {last}" if others else last
    return f"In reruns, the weights respond correctly to {inputs}."


def describe_misfit(fit: Fit, batch: TraceBatch) -> str:
    """Describe the steps of `batch` at which the script's weights differ from those of `fit`."""
    rows = np.flatnonzero(fit.is_mismatched)
    steps, worst_row = batch.step[rows], int(np.abs(fit.errors).argmax())
    patterns = {
        ", each the last of its episode": batch.is_done[steps],
        ", each the last of its rollout": batch.is_last_step("env")[steps],
        ", each the first of its episode": batch.t[steps] == 0,
    }
    pattern = next(
        (text for text, is_match in patterns.items() if len(rows) and is_match.all()), ""
    )
    explained_fraction = max(
        1 - np.var(batch.weights - fit.predicted_weights) / (batch.weights.var() or 1), 0
    )
    return (
        f"It explains {math.floor(100 * explained_fraction)}% of the weights' variance, and differs at "
        f"{len(rows):,} of {len(batch.step):,} steps{pattern}. "
        f"{format_step(batch, batch.step[worst_row])} differs most: the script has "
        f"{format_number(batch.weights[worst_row])}, "
        f"and the formula {format_number(fit.predicted_weights[worst_row])}."
    )


def format_step(batch: TraceBatch, step: int) -> str:
    update_number = batch.traces[int(batch.update[step])].number
    return f"Step {batch.t[step] + 1:,} of an episode in update {update_number:,}"


def describe_weights(fit: Fit) -> str:
    """Describe the returns, baseline, normalization and entropy term of `fit`."""
    spec = fit.spec
    parts = [_describe_returns(spec), f"γ = {format_number(spec.gamma)}"]
    if spec.bootstrap:
        parts.append(f"λ = {format_number(spec.gae_lambda)}")
    if spec.reward_scale != 1:
        shift = f" plus {format_number(spec.reward_shift)}" * bool(spec.reward_shift)
        parts.append(f"rewards times {format_number(spec.reward_scale)}{shift}")
    if spec.terminal_reward:
        parts.append(f"{format_number(spec.terminal_reward)} added to the terminal reward")
    baseline = "" if spec.bootstrap else BASELINES[spec.baseline][1]
    baseline = baseline.replace("minus", "plus") if spec.is_baseline_added else baseline
    scaling = "normalized" if spec.is_centred else "divided by their standard deviation"
    adjustments = [
        baseline.format(b=format_number(fit.offsets[0])),
        f"{scaling} {SCOPE_DESCRIPTIONS[spec.normalize]}" if spec.normalize != "none" else "",
    ]
    parts += adjustments[::-1] if spec.normalizes_returns else adjustments
    parts.append("times γᵗ" if spec.gamma_t else "")
    if fit.entropy:
        kind = "bonus" if fit.entropy > 0 else "penalty"
        parts.append(f"an entropy {kind} of {format_significant(abs(fit.entropy), 2)}")
    return ", ".join(filter(None, parts))


def _describe_return_fault(spec: EstimatorSpec) -> str:
    """Describe the value that a faulty `spec` gives each step in place of its return, or return ""."""
    if spec.misalignment or spec.return_rule.fault:
        return (spec.misalignment or spec.return_rule).description
    if spec.bootstraps_across_episodes:
        return "a return that bootstraps past its episode's end"
    return ""


def _describe_returns(spec: EstimatorSpec) -> str:
    if fault := _describe_return_fault(spec):
        return f"each step gets {fault}"
    if not spec.bootstrap:
        return "returns to go" if spec.return_rule.name == "to-go" else "the whole episode's return"
    return "the critic's TD errors" if spec.gae_lambda == 0 else "advantages from the critic (GAE)"


def _describe_optimizer_steps(spec: EstimatorSpec, traces: Sequence[UpdateTrace]) -> str:
    scored_steps = traces[0].scored_steps
    if (optimizer_step_count := len(np.unique(scored_steps.optimizer_step))) == 1:
        return ""
    if has_per_step_updates(traces[0]):
        return "one optimizer step for each time step"
    epoch_count = max(round(len(scored_steps.step) / len(np.unique(scored_steps.step))), 1)
    schedule = format_count(epoch_count, "epoch")
    if optimizer_step_count > epoch_count:
        schedule += f" of {round(optimizer_step_count / epoch_count)} minibatches"
    if spec.clip is None:
        return f"{schedule} with no probability ratio"
    clip = "never clipped" if spec.clip == math.inf else f"clipped at {format_number(spec.clip)}"
    return f"{schedule} with PPO's ratio {clip}"


def _describe_optimizer(trace: UpdateTrace) -> str:
    name = trace.optimizer or "manual updates"
    return name if trace.lr is None else f"{name} at {format_significant(trace.lr)}"


def format_loss(fit: Fit) -> str:
    spec = fit.spec
    returns = "G_t" if spec.return_rule.name == "to-go" else "G_0"
    returns = "X_t" if (fault := _describe_return_fault(spec)) else returns
    returns = f"γᵗ {returns}" if spec.gamma_t == "returns" else returns
    baseline = BASELINES[spec.baseline][2]
    baseline = baseline and f" {'+' if spec.is_baseline_added else '−'} {baseline}"

    def format_normalized(expression: str) -> str:
        if spec.normalize == "none":
            return expression
        return f"({expression} − mean) / sd" if spec.is_centred else f"({expression}) / sd"

    if spec.bootstrap and not (spec.normalizes_returns or fault or spec.is_baseline_added):
        weight = format_normalized("δ_t" if spec.gae_lambda == 0 else "Σ_k (γλ)^k δ_t+k")
    elif spec.normalizes_returns:
        weight = format_normalized(returns) + baseline
    else:
        weight = format_normalized(returns + baseline)
    weight = f"γᵗ ({weight})" if spec.gamma_t == "weights" else weight
    coefficient = "" if abs(abs(fit.scale) - 1) < 1e-3 else f"{format_number(abs(fit.scale))} "
    score = "π(a_t|s_t)" if spec.is_log_missing else "ln π(a_t|s_t)" if spec.clip is None else "ρ_t"
    term = f"w_t {score}" if spec.clip in (None, math.inf) else "min(ρ_t w_t, clip(ρ_t) w_t)"
    term = "clip(ρ_t) w_t" if spec.clips_both_sides else term
    loss = f"{'−' if fit.scale > 0 else '+'}{coefficient}{REDUCTION_SYMBOLS[spec.reduction]} {term}"
    return f"loss = {loss},  w_t = {weight}" + f",  X_t = {fault}" * bool(fault)


def get_recovered_settings(fit: Fit) -> dict[str, Any]:
    """Return the report's `recovered` object, keyed by the names of pgviz's settings."""
    spec = fit.spec
    return {
        "gamma": spec.gamma,
        "credit": spec.return_rule.name,
        "baseline": BASELINES[spec.baseline][0],
        "normalize": "batch" if spec.normalize == "minibatch" else spec.normalize,
        "misfit": fit.max_error,
        "gae_lambda": spec.gae_lambda if spec.bootstrap else None,
        "gamma_t": bool(spec.gamma_t),
        "entropy": fit.entropy,
        "clip": None if spec.clip == math.inf else spec.clip,
        "scale": fit.scale,
    }
