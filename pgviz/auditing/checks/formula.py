"""Findings from the weights of the recorded updates, and from the formula that fits them."""

from collections.abc import Iterator, Sequence

import numpy as np

from pgviz.auditing.description import format_number, format_step
from pgviz.auditing.estimator import compute_advantages, get_returns
from pgviz.auditing.findings import FIXES, Finding
from pgviz.auditing.fitting import Fit
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.traces import TraceEvents, UpdateTrace, get_loss_location

MIN_CUT_LENGTH = 20
"""The mean number of steps per return below which cutting returns at each update is a fault."""


def check_reward_ignored(batch: TraceBatch, events: TraceEvents) -> Iterator[Finding]:
    """Yield a fault if episode scores in `batch` differ. All weights in `batch` must be equal."""
    episode = batch.spans["episode"]
    has_start = np.bincount(episode, batch.t == 0) > 0
    has_end = np.bincount(episode, batch.is_done) > 0
    scores = np.bincount(episode, batch.rewards)[has_start & has_end]
    # A script that masks steps may use the rewards to select the best episodes.
    if batch.is_step_used.all() and len(scores) and np.ptp(scores) > 0.01 * np.abs(scores).max():
        yield Finding(
            "reward-ignored",
            get_loss_location(events),
            f"Every step has the weight {format_number(float(np.median(batch.weights)))}, in episodes "
            f"that scored from {format_number(scores.min())} to {format_number(scores.max())}, "
            "so nothing can be learned.",
            "Multiply each log-probability by its return: not by its reward, "
            "and not by a return divided by its episode's length.",
        )


def check_dropped_steps(traces: Sequence[UpdateTrace], events: TraceEvents) -> Iterator[Finding]:
    """Yield a fault if each of several long rollouts has a weight at only its first or last step."""
    used_steps = [
        np.unique(trace.scored_steps.step[trace.scored_steps.weights != 0]) for trace in traces
    ]
    for name, offset in (("last", -1), ("first", 0)):
        if (
            len(traces) > 2
            and all(
                len(trace.rollout) > 2 and steps.tolist() == [offset % len(trace.rollout)]
                for trace, steps in zip(traces, used_steps, strict=True)
            )
            and all(trace.rollout.rewards[1:-1].any() for trace in traces)
        ):
            yield Finding(
                "steps-dropped",
                get_loss_location(events),
                f"Only the {name} of the update's {len(traces[0].rollout):,} steps reaches the loss.",
                "Sum the loss over all steps: `loss += ...`, not `loss = ...`.",
            )


def check_fits(fits: Sequence[Fit], batch: TraceBatch, events: TraceEvents) -> Iterator[Finding]:
    """Yield the faults of all `fits`. With constant rewards, two faults can give the same weights."""
    location = get_loss_location(events)
    for index, fit in enumerate(fits):
        for code in fit.fault_codes:
            explanation, fix = _describe_fault(code, fit, batch)
            if index:
                explanation = (
                    f"Alternatively, since these rewards cannot distinguish the two: {explanation}"
                )
            yield Finding(code, location, explanation, fix)


def _describe_fault(code: str, fit: Fit, batch: TraceBatch) -> tuple[str, str]:
    spec = fit.spec
    if code == "sign":
        row = int(compute_advantages(spec, batch).argmax())
        step = batch.step[row]
        return (
            f"Good actions are made less likely. {format_step(batch, step)} did best, with a return of "
            f"{format_number(get_returns(spec, batch)[step])}, "
            f"and its weight is {format_number(batch.weights[row])}.",
            FIXES[code],
        )
    if code == "wrong-clip":
        return (
            "A step loses its gradient on both sides of the clip range, so a ratio that has moved "
            "the wrong way cannot return.",
            FIXES[code],
        )
    if code == "baseline-added":
        return "The baseline is added to the return, which raises the variance.", FIXES[code]
    if code == "no-log":
        row = int(np.where(batch.is_row_used, batch.probability, np.inf).argmin())
        return (
            "The loss has π where ln π belongs, so rare actions are underweighted. "
            f"{format_step(batch, batch.step[row])} had π = {format_number(batch.probability[row])}, "
            "and only that fraction of its weight.",
            FIXES[code],
        )
    misalignment = spec.misalignment if code == "returns-order" else None
    if not (misalignment or spec.return_rule.fault):
        return (
            "The critic's value of the next state is added after an episode has ended.",
            "Multiply it by `1 - terminated`.",
        )
    is_constant = not np.ptp(batch.rewards[batch.is_step_used])
    equivalence_note = " (or, which is the same with these rewards, summed over the past)"
    equivalence_note *= bool(is_constant and misalignment and misalignment.reverses_steps)
    actual = get_returns(spec, batch)
    expected = get_returns(spec.corrected_spec, batch)
    step = int((np.abs(actual - expected) * batch.is_step_used).argmax())
    return (
        f"Each step gets {(misalignment or spec.return_rule).description}{equivalence_note}. "
        f"{format_step(batch, step)} got {format_number(actual[step])}, "
        f"and its own return is {format_number(expected[step])}.",
        FIXES[code],
    )


def check_estimator_choices(fit: Fit, events: TraceEvents) -> Iterator[Finding]:
    """Yield notes on the centring, baseline and truncation handling of `fit`."""
    spec, location = fit.spec, get_loss_location(events)
    if spec.normalize == "episode" or spec.baseline == "episode mean":
        yield Finding(
            "episode-normalizing",
            location,
            "Centring within an episode is biased: early and late steps tend to get weights of "
            "opposite signs, regardless of the episode's return.",
            "Compare several episodes, or use a critic.",
        )
    elif spec.baseline == "none" and not (spec.normalize != "none" and spec.is_centred):
        yield Finding(
            "no-baseline",
            location,
            "There is no baseline. The estimate is unbiased, but has unnecessarily high variance.",
            "Subtract a running mean of the returns.",
        )
    if fit.entropy < 0 < fit.scale:
        yield Finding(
            "entropy-penalty",
            location,
            f"The loss penalizes entropy, with a coefficient of {-fit.entropy:.2g}, which discourages "
            "exploration.",
            "Subtract the entropy from the loss: `loss - beta * distribution.entropy().mean()`.",
        )
    if spec.bootstrap == "zero on truncation":
        yield Finding(
            "time-limit",
            location,
            "An episode truncated by the time limit is treated as terminated, with no future value.",
            "Zero the critic's next value only when `terminated`.",
        )


def check_cut_returns(fit: Fit, batch: TraceBatch, events: TraceEvents) -> Iterator[Finding]:
    """Yield a fault if short rollouts cut most returns, and the critic does not complete them."""
    is_last = batch.is_last_step("episode")
    cut_count = np.count_nonzero(is_last & batch.is_last_step("env") & ~batch.is_done)
    is_continued = batch.t[batch.is_first_step("env")] > 0
    length = len(is_last) / is_last.sum()
    if (
        fit.spec.critic
        and not fit.spec.bootstrap
        and min(cut_count, is_continued.sum()) > is_last.sum() / 2
        and length < MIN_CUT_LENGTH
    ):
        yield Finding(
            "wrong-bootstrap",
            get_loss_location(events),
            f"Returns stop at each update, after about {length:.0f} rewards, although the episode "
            "continues.",
            "Start the sum from the critic's value of the next state, unless the episode terminated.",
        )


def check_critic(fit: Fit, batch: TraceBatch, events: TraceEvents) -> Iterator[Finding]:
    """Yield a finding for an untrained or unused critic.

    Neither is a fault: the policy gradient is valid with any fixed baseline, and a script may keep
    a critic only for logging.
    """
    gradient_event = events.get("critic-has-gradient")
    if not batch.critics or not (gradient_event or fit.spec.critic):
        return
    if "critic-moved" not in events and len(batch.traces) > 2:
        yield Finding(
            "critic-untrained",
            gradient_event.location if gradient_event else get_loss_location(events),
            f"The critic did not change in {len(batch.traces):,} updates.",
            "Check that its loss is not detached, and that an optimizer holds its parameters and "
            "takes a step.",
        )
    elif "critic-moved" in events and not fit.spec.critic:
        yield Finding(
            "critic-unused",
            get_loss_location(events),
            "A critic is trained, but the policy's weights do not depend on its values.",
            "Subtract them from the returns: `(returns - values).detach()`.",
        )
