"""Find the simplest `EstimatorSpec` that reproduces a script's weights.

An exhaustive search over specs and γ would take minutes, so there are two phases. Phase 1 finds
the return rule, allowing an arbitrary scale and shift per episode. Phase 2 requires that scale
and shift to equal a known baseline and normalization.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, get_args

import numpy as np

from pgviz.auditing import return_rules
from pgviz.auditing.estimator import (
    Baseline,
    EstimatorSpec,
    NormalizationScope,
    Reduction,
    compute_timestep_baselines,
    compute_weight_factors,
    get_critic_values,
    get_reduction_factors,
    get_returns,
)
from pgviz.auditing.fitting import (
    MIN_DEGREES_OF_FREEDOM,
    TOLERANCE,
    Fit,
    compute_norm,
    compute_residuals,
    fit_estimator,
    is_consistent,
    refine_parameters,
)
from pgviz.auditing.trace_batch import TraceBatch, has_per_step_updates
from pgviz.auditing.traces import ExperimentResults, UpdateTrace, merge_events
from pgviz.records import Array

EXACT_TOLERANCE = 2e-5
COMMON_GAMMAS = (1.0, 0.99, 0.999, 0.995, 0.98, 0.97, 0.95, 0.9, 0.8, 0.5)
COMMON_LAMBDAS = (1.0, 0.95, 0.0, 0.8)
COMMON_CLIP_RANGES = (0.2, 0.1, 0.15, 0.25, 0.3, 0.05, 0.4, 0.5)
MAX_CANDIDATES = 60
"""The maximum number of specs passed to phase 2. Only uninformative weights reach this limit."""


def find_best_fits(traces: Sequence[UpdateTrace], experiments: ExperimentResults) -> list[Fit]:
    """Return the lowest-cost fits among the most accurate, one for each distinct set of faults."""
    batch, fits = TraceBatch(traces), list[Fit]()
    if not batch.has_usable_weights:
        return []
    fingerprints: set[bytes] = set()
    for templates in (_iter_correct_templates(batch), _iter_faulty_templates(batch, experiments)):
        specs = (spec for template in templates for spec in _fit_discounts(template, batch))
        for spec in specs:
            if (
                len(fingerprints) < MAX_CANDIDATES
                and (key := _compute_fingerprint(spec, batch)) not in fingerprints
            ):
                fingerprints.add(key)
                fits += _find_exact_fits(spec, batch)
        if any(fit.cost < 1 and fit.max_error < EXACT_TOLERANCE for fit in fits):
            break
    simplest_fit = min(fits, key=lambda fit: fit.cost, default=None)
    if not simplest_fit or (simplest_fit.spec.baseline == "constant" and simplest_fit.cost > 2):
        fits += _fit_shaped_rewards(batch, experiments.properties)
    if not fits:
        return []
    min_error = min(fit.max_error for fit in fits)
    fits = [fit for fit in fits if fit.max_error <= max(10 * min_error, EXACT_TOLERANCE)]
    min_cost = min(fit.cost for fit in fits)
    fit_by_faults: dict[tuple[str, ...], Fit] = {}
    for fit in fits:
        if fit.cost == min_cost:
            fit_by_faults.setdefault(tuple(fit.fault_codes), _detect_added_baseline(fit, batch))
    return list(fit_by_faults.values())


def _detect_added_baseline(fit: Fit, batch: TraceBatch) -> Fit:
    """Mark the running baseline of `fit` as added if it starts at 0 and then opposes the returns."""
    if fit.spec.baseline != "running":
        return fit
    updates, first_rows = np.unique(batch.update[batch.step], return_index=True)
    returns = get_returns(fit.spec, batch)
    means = (np.bincount(batch.update, returns) / np.bincount(batch.update))[updates][:-1]
    baselines = fit.offsets[first_rows]
    is_added = len(means) >= 3 and (baselines[1:] * means < 0).all()
    is_added = is_added and abs(baselines[0]) < 0.01 * abs(baselines[1])
    return replace(fit, spec=replace(fit.spec, is_baseline_added=bool(is_added)))


def find_closest_fit(traces: Sequence[UpdateTrace], hints: Mapping[str, Any]) -> Fit | None:
    """Return the correct estimator that best matches the weights. `hints` holds measured properties."""
    batch = TraceBatch(traces)
    if not batch.has_usable_weights:
        return None
    specs = [
        replace(template, gamma=gamma, gae_lambda=hints.get("gae_lambda", 1.0))
        for template in _iter_correct_templates(batch)
        if not template.gamma_t
        for gamma in ([hints["gamma"]] if "gamma" in hints else COMMON_GAMMAS[:2])
    ]
    fits = [fit for spec in specs for fit in _fit_variants(spec, batch)]
    # A free baseline in each update fits almost anything, so prefer the baseline that was measured.
    baseline = hints.get("baseline") if hints else "running"
    fits = [
        fit
        for fit in fits
        if (fit.spec.baseline != "running" or baseline == "running")
        and (fit.spec.critic or baseline != "value" or not batch.critics)
    ]
    closest = min(
        fits,
        key=lambda fit: (
            np.abs(fit.errors).mean()
            * (10 + bool(fit.spec.bootstrap) + abs(math.log(abs(fit.scale))))
        ),
    )
    names = [name for name in closest.spec.discount_names if name not in hints]
    # Refit without the worst rows, so that a few outliers do not distort the coefficients.
    confidence = batch.confidence
    for _ in range(3):
        residuals = np.abs(closest.predicted_weights - batch.weights)
        batch.confidence = confidence * (residuals <= np.quantile(residuals, 0.85))
        closest = (
            _refine_fit(closest.spec, names, batch) if names else fit_estimator(closest.spec, batch)
        )
    errors = (batch.weights - closest.predicted_weights) * confidence
    spec = replace(closest.spec, clip=_get_clamp_range(traces))
    return replace(closest, spec=spec, errors=errors / np.abs(batch.weights).max())


def fit_later_optimizer_steps(
    initial_fit: Fit, traces: Sequence[UpdateTrace]
) -> EstimatorSpec | None:
    """Extend `initial_fit` to later optimizer steps, with or without PPO's ratio and clip.

    Return None if no variant fits.
    """
    batches = [
        TraceBatch([trace], [trace.scored_steps.optimizer_step == optimizer_step])
        for trace in traces
        if not has_per_step_updates(trace)
        for optimizer_step in _subsample_steps(
            np.unique(trace.scored_steps.optimizer_step)[1:].tolist()
        )
    ]
    if not batches or initial_fit.spec.return_rule.needs_history:
        return initial_fit.spec
    clipped_deviations = [
        np.abs(batch.ratios - 1)[batch.is_row_used & (batch.weights == 0)] for batch in batches
    ]
    clips = (
        _get_clamp_range(traces) or math.inf,
        math.inf,
        *COMMON_CLIP_RANGES,
        np.concatenate(clipped_deviations).min(initial=1) - 1e-6,
        None,
    )
    critic = initial_fit.spec.critic
    critics = [critic, critic._replace(is_latest=not critic.is_latest)] if critic else [None]
    for clips_both_sides, clip, critic_source in product((False, True), clips, critics):
        spec = replace(
            initial_fit.spec, clip=clip, clips_both_sides=clips_both_sides, critic=critic_source
        )
        if all(is_consistent(spec, initial_fit.scale, batch) for batch in batches):
            return spec
    return None


def _get_clamp_range(traces: Sequence[UpdateTrace]) -> float | None:
    clamp = merge_events(traces).get("ratio-clamp")
    return round(clamp.numbers[1] - 1, 6) if clamp else None


def _subsample_steps(optimizer_steps: list[int]) -> list[int]:
    """Subsample `optimizer_steps` backwards from the last step, where PPO's ratios deviate most."""
    return optimizer_steps[:: -max(len(optimizer_steps) // 6, 1)]


# Phase 1: the return rule, γ and λ.


def _iter_correct_templates(batch: TraceBatch) -> Iterator[EstimatorSpec]:
    for gamma_t, critic in product(("", "weights", "returns"), (None, *batch.critics)):
        base_spec = EstimatorSpec(critic=critic, gamma_t=gamma_t)  # type: ignore[arg-type]
        yield base_spec
        yield replace(base_spec, return_rule=return_rules.TOTAL)
        if critic and gamma_t != "returns":
            yield replace(base_spec, bootstrap="correct")
            if np.isnan(
                batch.get_values(critic)[1][batch.is_last_step("env") & ~batch.terminated]
            ).any():
                yield replace(base_spec, bootstrap="correct", drops_last_step=True)
            if batch.truncated.any():
                yield replace(base_spec, bootstrap="zero on truncation")


def _iter_faulty_templates(
    batch: TraceBatch, experiments: ExperimentResults
) -> Iterator[EstimatorSpec]:
    """Yield specs with one return fault, a missing logarithm, or both. A sign fault is a negative scale."""
    codes = {finding.code for finding in experiments.findings}
    may_be_misaligned = "credit" not in experiments.checks or "returns-order" in codes
    for template in _iter_correct_templates(batch):
        yield replace(template, is_log_missing=True)
    for template in _iter_correct_templates(batch):
        if template.return_rule is return_rules.TOTAL or template.gamma_t == "returns":
            continue
        is_basic_template = not (template.gamma_t or template.bootstrap)
        for faulty_spec in _iter_return_faults(template, may_be_misaligned):
            yield faulty_spec
            if is_basic_template:
                yield replace(faulty_spec, is_log_missing=True)


def _iter_return_faults(
    template: EstimatorSpec, may_be_misaligned: bool
) -> Iterator[EstimatorSpec]:
    baseline_flags = (False, True) if template.critic else (False,)
    misalignments = return_rules.MISALIGNMENTS if may_be_misaligned else ()
    for misalignment, misaligns_baseline in product(misalignments, baseline_flags):
        yield replace(template, misalignment=misalignment, misaligns_baseline=misaligns_baseline)
    td_error_rules = return_rules.PAST_SUM, *return_rules.CROSS_EPISODE_RULES
    for rule in td_error_rules if template.bootstrap else return_rules.FAULTY_RULES:
        yield replace(template, return_rule=rule)
    if template.bootstrap:
        for rule, bootstrap in product(
            (return_rules.TO_GO, *return_rules.CROSS_EPISODE_RULES), ("unmasked", "next episode")
        ):
            yield replace(template, return_rule=rule, bootstrap=bootstrap)  # type: ignore[arg-type]


def _compute_fingerprint(spec: EstimatorSpec, batch: TraceBatch) -> bytes:
    """Return a key that is equal for specs that are indistinguishable on `batch`."""
    parts = (
        get_returns(spec, batch),
        get_critic_values(spec, batch),
        compute_weight_factors(spec, batch),
    )
    return np.concatenate(parts).round(9).tobytes()


def _fit_discounts(template: EstimatorSpec, batch: TraceBatch) -> list[EstimatorSpec]:
    """Return a copy of `template` for each (γ, λ) pair that may fit `batch`."""
    sample_spec = replace(template, gamma=0.9, gae_lambda=0.9)
    if (
        key := (template.return_rule.name, _compute_fingerprint(sample_spec, batch))
    ) in batch.cache:
        return []
    batch.cache[key] = np.zeros(0)
    is_one_step = np.bincount(batch.spans["episode"]).max() == 1
    lambdas = (1.0,) if not template.bootstrap else (0.0,) if is_one_step else COMMON_LAMBDAS
    gammas = COMMON_GAMMAS[1:7:5] if template.bootstrap else COMMON_GAMMAS
    grid = [
        replace(template, gamma=gamma, gae_lambda=gae_lambda)
        for gamma, gae_lambda in product(gammas, lambdas)
    ]
    groups, is_finest = _choose_groups(template, batch)
    target = batch.weights * batch.confidence
    nuisance_columns = [batch.confidence, batch.entropy_weights * batch.confidence]
    target_norm = np.linalg.norm(compute_residuals(nuisance_columns, [target], groups)[0])
    if target_norm < 1e-5 * np.linalg.norm(target):  # one weight per episode does not determine γ
        predicts_constant_weights = template.return_rule.name == "total" and not (
            template.gamma_t or template.is_log_missing
        )
        return grid if predicts_constant_weights or is_one_step else []

    def compute_errors(spec: EstimatorSpec) -> Array:
        return (
            compute_residuals(_build_design_columns(spec, batch), [target], groups)[0] / target_norm
        )

    nearest_spec = min(
        grid if template.bootstrap else grid[:2] + grid[6::2],
        key=lambda spec: compute_norm(compute_errors(spec)),
    )
    best_spec = refine_parameters(nearest_spec, template.discount_names, compute_errors)
    candidates = [best_spec] if compute_norm(compute_errors(best_spec)) < 3 * TOLERANCE else []
    is_gamma_insensitive = (
        candidates
        and compute_norm(compute_errors(replace(best_spec, gamma=0.9 * best_spec.gamma)))
        < 3 * TOLERANCE
    )
    is_standard = not (
        template.critic or template.misalignment or template.return_rule.fault or template.gamma_t
    )
    return (
        candidates + grid if is_gamma_insensitive or (is_standard and not is_finest) else candidates
    )


def _choose_groups(template: EstimatorSpec, batch: TraceBatch) -> tuple[Array, bool]:
    """Return the finest row grouping with enough degrees of freedom, and whether no finer one exists."""
    episode = batch.spans["episode"][batch.step]
    parameter_count = len(_build_design_columns(template, batch))
    pair_keys = batch.optimizer_step * (episode.max() + 1) + episode
    _, intersections = np.unique(pair_keys, return_inverse=True)
    # Small groups make the search over γ and λ ill-conditioned, and GAE is rarely scaled per episode.
    for groups in (
        (batch.optimizer_step, intersections, episode)
        if template.bootstrap
        else (intersections, batch.optimizer_step, episode)
    ):
        row_counts = np.bincount(groups, batch.is_row_used)
        if (row_counts - parameter_count).clip(0).sum() >= 2 * MIN_DEGREES_OF_FREEDOM:
            return groups, groups is intersections
    return np.zeros(len(episode), int), False


def _build_design_columns(spec: EstimatorSpec, batch: TraceBatch) -> list[Array]:
    returns = get_returns(spec, batch)
    per_step = [np.ones(len(returns)), returns]
    if spec.critic:
        per_step.append(get_critic_values(spec, batch))
    elif batch.episode_counts.max() > 1:
        per_step += [
            compute_timestep_baselines(replace(spec, baseline=baseline), batch, returns)
            for baseline in ("others", "all")
        ]
    factors = compute_weight_factors(spec, batch) * batch.confidence
    return [
        *(column[batch.step] * factors for column in per_step),
        batch.entropy_weights * batch.confidence,
    ]


# Phase 2: the baseline, normalization and reduction.


def _iter_baseline_variants(spec: EstimatorSpec, batch: TraceBatch) -> Iterator[EstimatorSpec]:
    scopes: list[NormalizationScope] = ["episode"]
    baselines: list[Baseline] = ["value" if spec.critic else "none"]
    offsets: list[Baseline] = ["episode mean", "constant", "running"]
    if batch.episode_counts.max() > 1:
        # The batch's scope and mean come first, so they are preferred if all episodes are equal.
        scopes.insert(0, "batch")
        baselines += [] if spec.critic else ["others", "all"]
        offsets.insert(0, "batch mean")
    if len(batch.step) < np.count_nonzero(batch.is_step_used):
        scopes.append("minibatch")
    for baseline in baselines:
        yield (base_spec := replace(spec, baseline=baseline))
        for scope, normalizes_returns, is_centred, ddof in product(
            scopes, (False, True) if spec.critic else (False,), (True, False), (1, 0)
        ):
            yield replace(
                base_spec,
                normalize=scope,
                normalizes_returns=normalizes_returns,
                is_centred=is_centred,
                ddof=ddof,
            )
    if spec.critic:
        yield replace(spec, baseline="value", is_baseline_added=True)
        return
    for baseline in offsets:
        yield replace(spec, baseline=baseline)
    if np.count_nonzero(np.diff(get_returns(spec, batch))) < batch.spans["episode"][-1] + 1:
        for average_rate, is_current in product((0.1, 0.05, 0.01, 0.0), (False, True)):
            yield replace(
                spec, baseline="average", average_rate=average_rate, is_average_current=is_current
            )


def _fit_variants(spec: EstimatorSpec, batch: TraceBatch) -> list[Fit]:
    reduction_by_factors = {
        get_reduction_factors(name, batch).tobytes(): name for name in reversed(get_args(Reduction))
    }
    reductions = [name for name in get_args(Reduction) if name in reduction_by_factors.values()]
    return [
        fit_estimator(replace(variant, reduction=reduction), batch)
        for variant in _iter_baseline_variants(spec, batch)
        for reduction in reductions
    ]


def _find_exact_fits(spec: EstimatorSpec, batch: TraceBatch) -> list[Fit]:
    fits = _fit_variants(spec, batch)
    if not (exact_fits := [fit for fit in fits if fit.max_error < EXACT_TOLERANCE]):
        for nearest_fit in sorted(fits, key=lambda fit: fit.max_error)[:2]:
            has_rate = bool(nearest_fit.spec.average_rate)
            names = spec.discount_names + ["average_rate"] * has_rate
            if nearest_fit.max_error < (0.5 if has_rate else 0.1):
                fits.append(_refine_fit(nearest_fit.spec, names, batch))
    return exact_fits or [fit for fit in fits if fit.max_error < TOLERANCE]


def _refine_fit(spec: EstimatorSpec, names: Sequence[str], batch: TraceBatch) -> Fit:
    return fit_estimator(
        refine_parameters(spec, names, lambda candidate: fit_estimator(candidate, batch).errors),
        batch,
    )


def _fit_shaped_rewards(batch: TraceBatch, hints: Mapping[str, Any]) -> list[Fit]:
    """Fit specs that add a terminal reward, use only that reward, or scale and shift the rewards."""
    fits = []
    for template in _iter_correct_templates(batch):
        if template.gamma_t or template.return_rule is return_rules.TOTAL:
            continue
        template = replace(
            template, gamma=hints.get("gamma", 0.99), gae_lambda=hints.get("gae_lambda", 0.95)
        )
        # Each initial spec, with its free reward parameters.
        starts: list[tuple[EstimatorSpec, list[str]]] = []
        if batch.terminated.any():
            starts += [
                (replace(template, reward_scale=scale, terminal_reward=reward), ["terminal_reward"])
                for scale, reward in ((1.0, -10.0), (1.0, -1.0), (0.0, -1.0))
            ]
        if template.critic:
            starts += [
                (replace(template, reward_scale=scale), ["reward_scale", "reward_shift"])
                for scale in (0.01, 0.1)
            ]
        for initial_spec, shaping_names in starts:
            variant_fits = _fit_variants(initial_spec, batch)
            nearest_fits = sorted(variant_fits, key=lambda fit: fit.max_error)[:3]
            plain_fits = [fit for fit in variant_fits if fit.spec.normalize == "none"][:2]
            for nearest_fit in dict.fromkeys(plain_fits + nearest_fits):
                fits.append(
                    _refine_fit(nearest_fit.spec, template.discount_names + shaping_names, batch)
                )
    return [fit for fit in fits if fit.max_error < TOLERANCE]
