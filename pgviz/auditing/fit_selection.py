"""Select the formula that a `Verdict` reports, from the fits that `search` finds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgviz.auditing import search
from pgviz.auditing.description import describe_misfit
from pgviz.auditing.fitting import MIN_DEGREES_OF_FREEDOM, TOLERANCE, Fit
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.traces import ExperimentResults, TraceEvents, UpdateTrace
from pgviz.auditing.verdict import Verdict


def select_formula(
    traces: Sequence[UpdateTrace], events: TraceEvents, experiments: ExperimentResults
) -> tuple[Verdict, list[Fit]]:
    """Return a `Verdict` with the exact or the closest formula, and the fits of the first optimizer steps."""
    verdict = Verdict(experiments=experiments)
    if not traces or "broadcast" in events or has_constant_weight(traces):
        return verdict, []
    if fits := _select_fits(search.find_best_fits(traces, experiments), events, experiments):
        fit, misfit = _complete_fit(fits[0], traces)
        if experiments.findings and not fits[0].fault_codes:
            fit, misfit = None, "It matches these weights, but not their response to other rewards."
        if fit:
            return replace(verdict, fit=fit), [fit, *fits[1:]]
        return replace(verdict, closest_fit=fits[0], misfit=misfit), fits
    closest = search.find_closest_fit(traces, experiments.properties)
    if closest:
        verdict = replace(
            verdict, closest_fit=closest, misfit=describe_misfit(closest, TraceBatch(traces))
        )
    return verdict, []


def has_constant_weight(traces: Sequence[UpdateTrace]) -> bool:
    weights = np.concatenate([trace.scored_steps.weights for trace in traces])
    if len(weights) <= MIN_DEGREES_OF_FREEDOM:
        return False
    # The policy may become near-deterministic, which increases the weights' rounding error.
    confidence = np.concatenate([trace.scored_steps.confidence for trace in traces])
    median = np.median(weights)
    return bool(np.abs((weights - median) * confidence).max() < 1e-5 * abs(median))


def _select_fits(fits: list[Fit], events: TraceEvents, experiments: ExperimentResults) -> list[Fit]:
    """Return the `fits` that the experiments support. With constant rewards, several can match.

    Without experiments, a sign fault ranks last if the loss has a minus sign, and first otherwise.
    """
    if "credit" not in experiments.checks:
        return sorted(fits, key=lambda fit: ("sign" in fit.fault_codes) == ("minus-sign" in events))
    codes = {finding.code for finding in experiments.findings}
    fits = [fit for fit in fits if ("sign" in fit.fault_codes) == ("sign" in codes)]
    return sorted(fits, key=lambda fit: len(codes.symmetric_difference(fit.fault_codes)))[:1]


def _complete_fit(fit: Fit, traces: Sequence[UpdateTrace]) -> tuple[Fit | None, str]:
    """Extend `fit` to the full gradient and to later optimizer steps. Return (fit, reason for None)."""
    for trace in traces:
        scored_steps = trace.scored_steps
        if scored_steps.residual.max() > 10 * TOLERANCE * np.abs(scored_steps.weights).max() + 1e-9:
            return (
                None,
                "Part of the gradient is neither a weighted score function nor an entropy bonus.",
            )
    if (spec := search.fit_later_optimizer_steps(fit, traces)) is None:
        return None, "It matches each update's first optimizer step, but later steps do not."
    return replace(fit, spec=spec), ""
