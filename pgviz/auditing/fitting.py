"""Least-squares fitting of an `EstimatorSpec` to a script's weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgviz.auditing.estimator import (
    Baseline,
    EstimatorSpec,
    compute_advantages,
    compute_ratio_factors,
    compute_weight_factors,
    get_reduction_factors,
)
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.records import Array

TOLERANCE = 1e-3
"""The maximum error of an accepted fit, relative to the largest weight. float32 gives about 1e-7."""
MIN_DEGREES_OF_FREEDOM = 12
"""The minimum number of weights beyond the free parameters for a fit to be accepted."""
FAULT_COST = 1.5
BASELINE_COSTS: dict[Baseline, float] = {"constant": 1, "average": 1, "running": 2.5}


@dataclass(frozen=True, eq=False)
class Fit:
    """An `EstimatorSpec` with fitted coefficients and per-row errors."""

    spec: EstimatorSpec
    scale: float
    offsets: Array
    """The fitted constant or running baseline of each row."""
    entropy: float
    errors: Array
    """The error of each row, as a fraction of the largest weight."""
    predicted_weights: Array

    @property
    def max_error(self) -> float:
        return float(np.abs(self.errors).max())

    @property
    def is_mismatched(self) -> Array:
        return np.abs(self.errors) > TOLERANCE

    @property
    def fault_codes(self) -> list[str]:
        spec = self.spec
        is_present_by_code = {
            "broadcast": spec.return_rule.fault == "broadcast",
            "no-log": spec.is_log_missing,
            "across-episodes": spec.bootstraps_across_episodes
            or spec.return_rule.fault == "across-episodes",
            "returns-order": bool(spec.misalignment) or spec.return_rule.fault == "returns-order",
            "sign": self.scale < 0,
            "wrong-clip": spec.clips_both_sides,
            "baseline-added": spec.is_baseline_added,
        }
        return [code for code, is_present in is_present_by_code.items() if is_present]

    @property
    def cost(self) -> float:
        """A complexity penalty that ranks specs of equal accuracy. Lower is more likely."""
        spec, magnitude = self.spec, abs(self.scale)
        is_integer_ratio = any(
            abs(x - round(x)) < 2e-4 * x for x in (magnitude, 1 / magnitude) if x < 1e5
        )
        penalty: float = (spec.reward_scale != 1) + (spec.terminal_reward != 0)
        penalty += 0 if abs(magnitude - 1) < 2e-4 else 0.25 if is_integer_ratio else 1.25
        penalty += 0.125 * bool(spec.gamma_t)
        return FAULT_COST * len(self.fault_codes) + BASELINE_COSTS.get(spec.baseline, 0) + penalty


def fit_estimator(spec: EstimatorSpec, batch: TraceBatch, scale: float | None = None) -> Fit:
    """Fit the scale (unless `scale` is given), any free baseline and the entropy coefficient to `batch`."""
    advantages = compute_advantages(spec, batch)
    factors = compute_weight_factors(spec, batch) * get_reduction_factors(spec.reduction, batch)
    factors = factors * compute_ratio_factors(spec, batch, advantages)
    target, predicted = batch.weights * batch.confidence, advantages * factors * batch.confidence
    max_weight = max(np.abs(target).max(), 1e-30)
    groups = batch.update[batch.step] * (spec.baseline == "running")
    offset = factors * batch.confidence
    has_offset = spec.baseline in ("constant", "running") and offset.any()
    degrees_of_freedom = np.count_nonzero(batch.confidence) - (groups.max() + 1) * has_offset

    def remove_offset(vector: Array) -> Array:
        return compute_residuals([offset], [vector], groups)[0] if has_offset else vector

    projected_target = remove_offset(target - (scale or 0) * predicted)
    scale_column = remove_offset(predicted) if scale is None else np.zeros(len(predicted))

    def solve_least_squares(*columns: Array) -> tuple[Array, Array]:
        coefficients = np.linalg.lstsq(matrix := np.stack(columns, axis=1), projected_target)[0]
        return coefficients, projected_target - matrix @ coefficients

    (coefficient,), errors = solve_least_squares(scale_column)
    entropy = 0.0
    bonus = np.zeros(len(predicted))
    if np.abs(errors).max() > 3e-6 * max_weight and batch.entropy_weights.any():
        for reduction in dict.fromkeys((spec.reduction, "sum", "rows")):
            entropy_column = batch.entropy_weights * get_reduction_factors(reduction, batch)
            coefficients, residuals = solve_least_squares(
                scale_column, remove_offset(entropy_column * batch.confidence)
            )
            if 3 * np.abs(residuals).max() < np.abs(errors).max():
                coefficient, entropy = coefficients
                errors = residuals
                bonus = entropy * entropy_column
    coefficient = float(coefficient if scale is None else scale)
    # A free baseline alone fits any weights that are constant within each update.
    is_degenerate = np.abs(coefficient * scale_column).max() < TOLERANCE * max_weight
    if scale is None and (degrees_of_freedom < MIN_DEGREES_OF_FREEDOM or is_degenerate):
        errors = np.full(len(errors), max_weight)
    offsets = np.zeros(len(predicted))
    if has_offset:
        excess = coefficient * predicted + bonus * batch.confidence - target
        squared_norms = np.maximum(np.bincount(groups, offset**2), 1e-300)
        offset_sums = np.bincount(groups, excess * offset)
        offsets = (offset_sums / squared_norms)[groups] / (coefficient or 1)
    weights = coefficient * (advantages - offsets) * factors + bonus
    return Fit(spec, coefficient or 1.0, offsets, float(entropy), errors / max_weight, weights)


def is_consistent(spec: EstimatorSpec, scale: float, batch: TraceBatch) -> bool:
    """Return whether `spec` at `scale` fits `batch`, ignoring ratios within rounding error of the clip."""
    is_at_clip_boundary = np.abs(np.abs(batch.ratios - 1) - (spec.clip or math.inf)) < 1e-5
    batch.confidence = batch.confidence * ~is_at_clip_boundary
    return not batch.weights.any() or fit_estimator(spec, batch, scale).max_error < TOLERANCE


def compute_residuals(columns: list[Array], targets: list[Array], groups: Array) -> list[Array]:
    """Return the residual of each of `targets` after least squares on `columns` within each group."""
    remaining = [*columns, *targets]
    thresholds = [1e-20 * np.bincount(groups, column**2) for column in columns]
    for threshold in thresholds:
        column, *remaining = remaining
        squared_norms = np.bincount(groups, column**2)
        squared_norms = np.where(squared_norms > threshold, squared_norms, np.inf)
        remaining = [
            x - (np.bincount(groups, x * column) / squared_norms)[groups] * column
            for x in remaining
        ]
    return remaining


def compute_norm(errors: Array) -> float:
    return math.sqrt(errors @ errors)


def refine_parameters(
    spec: EstimatorSpec, names: Sequence[str], compute_errors: Callable[[EstimatorSpec], Array]
) -> EstimatorSpec:
    """Optimize the `spec` fields in `names` by Gauss–Newton, then round to the fewest digits that fit."""

    def make_spec(parameters: Array) -> EstimatorSpec:
        values: dict[str, Any] = dict(zip(names, parameters.tolist(), strict=True))
        if "gae_lambda" in values:
            values["gae_lambda"] = min(values["gae_lambda"] / max(values["gamma"], 1e-3), 1.0)
        return replace(spec, **values)

    # The weights determine γλ much better than λ, so optimize over (γ, γλ).
    parameters = np.array([getattr(spec, name) for name in names], float)
    parameters *= [spec.gamma if name == "gae_lambda" else 1 for name in names]
    is_fraction = np.array(["reward" not in name for name in names])
    errors, perturbations = compute_errors(spec), 1e-6 * np.eye(len(names))
    for _ in range(12):
        slopes = [
            (errors - compute_errors(make_spec(parameters - perturbation))) / 1e-6
            for perturbation in perturbations
        ]
        step = np.linalg.lstsq(np.stack(slopes, axis=1), -errors, rcond=1e-7)[0]
        # If the full step overshoots, try a shorter step, then one parameter at a time.
        coordinate_steps = np.diag([-(errors @ slope) / (slope @ slope or 1) for slope in slopes])
        for delta in (step, step / 4, *coordinate_steps[: len(names) * (len(names) > 1)]):
            candidate = parameters + delta
            candidate[is_fraction] = candidate[is_fraction].clip(0, 1)
            candidate_errors = compute_errors(make_spec(candidate))
            if has_improved := compute_norm(candidate_errors) < 0.95 * compute_norm(errors):
                parameters, errors = candidate, candidate_errors
                break
        if not has_improved:
            break
    best_spec = make_spec(parameters)
    for digits in range(5) if compute_norm(errors) < 3 * TOLERANCE else ():
        rounded_spec = replace(
            best_spec, **{name: round(getattr(best_spec, name), digits) for name in names}
        )
        if compute_norm(compute_errors(rounded_spec)) <= 2 * compute_norm(errors) + 1e-7:
            return rounded_spec
    return best_spec
