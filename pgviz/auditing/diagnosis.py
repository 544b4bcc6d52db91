"""Run the checks on a script's traces, and combine their findings into a `Verdict`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pgviz.auditing.checks import events as event_checks
from pgviz.auditing.checks import formula, sampling
from pgviz.auditing.checks.health import Health, check_exploration, check_health
from pgviz.auditing.description import describe_fit
from pgviz.auditing.findings import FAULT_CODES, WARNING_CODES, Finding
from pgviz.auditing.fit_selection import has_constant_weight, select_formula
from pgviz.auditing.fitting import MIN_DEGREES_OF_FREEDOM, Fit
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.trace_log import Evidence
from pgviz.auditing.traces import (
    ExperimentResults,
    Termination,
    TraceEvents,
    UpdateTrace,
    merge_events,
)
from pgviz.auditing.verdict import Verdict
from pgviz.ui.number_format import format_count

GRADIENT_FAULTS = ("double-softmax", "action-not-detached", "broadcast")
"""Codes of the faults that are sufficient to cause zero or constant weights."""
DISTORTING_FAULTS = ("broadcast", "not-sampled", "no-log", "stale-observation", "steps-dropped")
"""Codes of the faults that would be misread as another fault from the weights' responses."""
MAX_MISMATCH_FRACTION = 0.05
"""The fraction of weights that may differ from a correct formula if there are no experiments."""


def compute_verdict(evidence: Evidence) -> Verdict:
    termination = evidence.termination
    verdict = (
        _analyze_traces(evidence)
        if evidence.initial_traces
        else _diagnose_missing_updates(termination)
    )
    if termination:
        notes = (Finding(code, None, text) for code, text in termination.adaptations.items())
        verdict = replace(verdict, findings=(*verdict.findings, *notes))
        if termination.kind == "failed":
            return replace(verdict, problem=termination.message, has_failed=True)
    return verdict


def _diagnose_missing_updates(termination: Termination | None) -> Verdict:
    if termination and termination.events and termination.kind != "failed":
        duration = f"{termination.step_count:,} steps"
        return Verdict(
            findings=(event_checks.make_no_update_finding(termination.events, duration),)
        )
    return Verdict(
        problem=(termination and termination.message) or "No update of the script was traced."
    )


def _analyze_traces(evidence: Evidence) -> Verdict:
    traces, experiments = [*evidence.initial_traces, *evidence.later_traces], evidence.experiments
    events = merge_events(traces)
    scored_traces = [trace for trace in evidence.initial_traces if trace.has_scored_steps]
    # A ratio other than 1 scales and clips the weights.
    fitted_traces = [trace for trace in scored_traces if "first-ratio-not-one" not in trace.events]
    verdict, fits = select_formula(fitted_traces, events, experiments)
    fit = verdict.fit

    findings = list(_check_gradient_path(evidence.initial_traces, scored_traces, events))
    if scored_traces:
        findings += event_checks.check_old_policy(scored_traces, events)
        findings += formula.check_dropped_steps(scored_traces, events)
        findings += sampling.check_observations(scored_traces)
        is_explained = bool(fits) and len(fitted_traces) == len(scored_traces)
        findings += sampling.check_sampling(scored_traces, events, is_explained)
    formula_findings = (
        list(formula.check_fits(fits, TraceBatch(fitted_traces), events)) if fits else []
    )
    codes = {finding.code for finding in findings + formula_findings}
    if "critic-broadcast" in events and "broadcast" not in events:
        codes.remove("broadcast")  # the policy's weights are intact
    if codes.isdisjoint(DISTORTING_FAULTS):
        findings += experiments.findings
    findings += formula_findings
    if fit:
        batch = TraceBatch(fitted_traces)
        findings += formula.check_cut_returns(fit, batch, events)
        findings += formula.check_critic(fit, batch, events)
        findings += formula.check_estimator_choices(fit, events)

    health = Health.from_traces(traces, evidence.scores, verdict.properties.get("gamma"))
    if scored_traces and not any(finding.severity == "fault" for finding in findings):
        # A script that shapes its rewards may learn from episodes with equal scores.
        is_shaped = not fit and any(trace.scored_steps.weights.any() for trace in scored_traces)
        findings += check_health(health, traces, evidence.scores, uses_env_rewards=not is_shaped)
    if not any(finding.severity == "warning" for finding in findings):
        findings += check_exploration(traces[-1])
    described_fit = fit or verdict.closest_fit
    return replace(
        verdict,
        description=describe_fit(described_fit, fitted_traces) if described_fit else "",
        findings=_sort_findings(findings, fits),
        problem=""
        if _is_conclusive(verdict, bool(fits), traces)
        else _describe_problem(evidence.initial_traces, events),
        skipped_checks=_list_skipped_checks(experiments, events) if scored_traces else (),
        health=health,
    )


def _check_gradient_path(
    traces: Sequence[UpdateTrace], scored_traces: Sequence[UpdateTrace], events: TraceEvents
) -> Iterator[Finding]:
    """Yield the faults between the rewards and the parameters that need no formula."""
    findings = list(event_checks.check_events(events))
    yield from findings
    if any(finding.code in GRADIENT_FAULTS for finding in findings):
        return
    has_reward = any(trace.rollout.rewards.any() for trace in traces)
    is_policy_unchanged = not any(trace.has_policy_changed for trace in traces)
    has_zero_weights = "unmatched" not in events and not any(
        trace.scored_steps.weights.any() for trace in scored_traces
    )
    is_not_learning = (
        has_reward and (is_policy_unchanged or (has_zero_weights and bool(scored_traces)))
    ) or ("cut-graph" in events and has_zero_weights)
    if is_not_learning and (scored_traces or events.keys() & event_checks.NO_UPDATE_CAUSES):
        duration = format_count(len(traces), "update")
        yield event_checks.make_no_update_finding(events, duration, scored_traces)
    if scored_traces and "unmatched" not in events and has_constant_weight(scored_traces):
        yield from formula.check_reward_ignored(TraceBatch(scored_traces), events)


def _list_skipped_checks(experiments: ExperimentResults, events: TraceEvents) -> tuple[str, ...]:
    is_applicable = {
        "credit": True,
        "episode boundaries": True,
        "critic": "critic-has-gradient" in events,
        "clip": "ratio-clamp" in events,
    }
    names = [
        name for name in is_applicable if is_applicable[name] and name not in experiments.checks
    ]
    return tuple(names) if experiments.problem else ()


def _is_conclusive(verdict: Verdict, has_initial_fit: bool, traces: Sequence[UpdateTrace]) -> bool:
    """Return whether the invariants, or else a formula, account for the weights."""
    if not all(np.isfinite(trace.scored_steps.weights).all() for trace in traces):
        return False
    if verdict.fit or (verdict.experiments.checks and not verdict.experiments.problem):
        return True
    closest = verdict.closest_fit
    return bool(
        closest and not has_initial_fit and closest.is_mismatched.mean() < MAX_MISMATCH_FRACTION
    )


def _sort_findings(findings: Sequence[Finding], fits: Sequence[Fit]) -> tuple[Finding, ...]:
    """Return the first of `findings` with each code, with the likeliest root cause first."""
    codes = [
        *FAULT_CODES,
        *WARNING_CODES,
        "critic-unused",
        *(finding.code for finding in findings),
    ]
    if len(fits) > 1:
        codes = [*FAULT_CODES[: FAULT_CODES.index("no-log")], *fits[0].fault_codes, *codes]
    unique_findings = {finding.code: finding for finding in reversed(findings)}.values()
    return tuple(sorted(unique_findings, key=lambda finding: codes.index(finding.code)))


def _describe_problem(traces: Sequence[UpdateTrace], events: TraceEvents) -> str:
    weights = np.concatenate([trace.scored_steps.weights for trace in traces])
    if event := events.get("unmatched"):
        return (
            f"{event.numbers[0]:,.0f} of the states that the loss scores could not be matched with "
            "environment steps."
        )
    if not len(weights):
        return (
            "No gradient reached a softmax over the actions, or the `log_prob` of a `Normal`. "
            "Is it a policy gradient?"
        )
    if not np.isfinite(weights).all():
        return "The weights are NaN or infinite, as when one return is divided by its standard deviation."
    if not any(trace.rollout.rewards.any() for trace in traces):
        return (
            f"The script received no reward in {sum(len(trace.rollout) for trace in traces):,} steps, "
            "so its weights do not identify an estimator."
        )
    if has_constant_weight(traces):
        return (
            f"Every step has the weight {weights[0]:.4g}, regardless of its episode's return, "
            "so nothing can be learned. "
            "Are rewards used in place of returns, or is a return divided by its episode's length?"
        )
    if len(weights) < 2 * MIN_DEGREES_OF_FREEDOM:
        return f"Only {len(weights)} steps were scored, too few for a fit. Run more updates."
    return "No supported formula matches the weights, and the invariants were not checked."
