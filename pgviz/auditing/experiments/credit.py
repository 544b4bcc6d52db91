"""Check that a reward raises the weight of its own step, and of earlier steps by geometrically less."""

import math
from collections import defaultdict
from typing import Literal

import numpy as np

from pgviz.auditing.description import format_number
from pgviz.auditing.experiments.audit_state import AuditState, Probe
from pgviz.auditing.experiments.responses import Response
from pgviz.records import Array

Outcome = Literal["raised", "lowered", "misplaced", "whole episode"]
SIGNED_WEIGHT_FIX = (
    "The loss has its minus sign, so check the sign of the weight: `returns - baseline`."
)


def check_credit(state: AuditState) -> None:
    control = state.control
    if not (probes := state.choose_probes()):
        return
    may_respond = np.zeros(len(control.t), bool)
    for rows, offset in probes:
        may_respond[rows[: offset + 1]] = True
    response = state.shift_rewards([rows[offset] for rows, offset in probes], may_respond)
    probes_by_outcome = defaultdict(list)
    for rows, offset in probes:
        if outcome := _classify_credit(response, rows, offset):
            probes_by_outcome[outcome].append((rows, offset))
    probed_rows = np.concatenate([rows for rows, _ in probes])
    is_moved = np.abs(response.raw) > 10 * response.noise
    if probes_by_outcome:
        state.checks.append("credit")
        _report_credit(state, response, probes_by_outcome)
    elif is_moved.any() and not is_moved[probed_rows].any() and control.weights[probed_rows].all():
        state.checks.append("credit")
        state.report_fault(
            "returns-order",
            "A reward moves no weight of its own episode, and moves those of another episode.",
        )


def _report_credit(
    state: AuditState, response: Response, probes_by_outcome: dict[Outcome, list[Probe]]
) -> None:
    outcome, probes = max(probes_by_outcome.items(), key=lambda item: len(item[1]))
    rows, offset = probes[0]
    step = state.format_step(rows[offset])
    if outcome == "misplaced":
        state.report_fault(
            "returns-order",
            f"A change in the reward of {step} of {len(rows):,} should move the weights up to "
            f"that step. {_describe_moved_steps(state, response, rows)}",
        )
        return
    if outcome == "whole episode":
        state.properties["credit"] = "total"
        slope = float(np.mean([response.raw[rows].mean() for rows, _ in probes]))
    else:
        state.properties["credit"] = "to-go"
        slope = response.direct[rows[offset]]
    state.sign = 1 if slope > 0 else -1
    if probes_by_outcome.keys() >= {"raised", "lowered"}:
        state.report_fault(
            "not-sampled",
            f"A higher reward made the action taken more likely at {len(probes_by_outcome['raised'])} "
            f"of the steps tried, and less likely at {len(probes_by_outcome['lowered'])}, "
            "so the loss scores other actions.",
            "Take the log-probability of the action that the environment received, in that state.",
        )
        return
    if slope < 0:
        state.report_fault(
            "sign",
            f"Good actions are made less likely. A higher reward at {step} lowers that step's "
            f"weight, by {format_number(-slope)} for each unit of reward.",
            SIGNED_WEIGHT_FIX if "minus-sign" in state.events else "",
        )
    for rows, offset in probes if outcome != "whole episode" else ():
        if offset and state.decay is None and response.is_batch_exact[rows].all():
            _check_decay(state, response, rows[: offset + 1])


def _describe_moved_steps(state: AuditState, response: Response, rows: Array) -> str:
    changes = np.abs(response.raw[rows] - np.median(response.raw[rows]))
    if np.abs(response.raw[rows]).min() <= response.noise:
        changes = np.abs(response.raw[rows])
    first, last = state.control.t[rows[changes > 0.5 * changes.max()][[0, -1]]] + 1
    return f"It moves {f'step {first:,}' if first == last else f'steps {first:,} to {last:,}'}."


def _check_decay(state: AuditState, response: Response, rows: Array) -> None:
    """Check the response of the weights at `rows` to the reward of the last row."""
    control, slopes = state.control, state.sign * response.direct[rows]
    if control.update[rows[-2]] == control.update[rows[-1]] and slopes[-2] < 0.01 * slopes[-1]:
        state.decay = 0.0
        return
    # Each minibatch has its own scale, and an n-step return ends abruptly.
    is_comparable = control.optimizer_step[rows] == control.optimizer_step[rows[-1]]
    is_comparable &= slopes > 100 * response.noise
    slopes, rows = slopes[is_comparable], rows[is_comparable]
    if len(rows) < 2:
        return
    tolerance = 5e-3 + 4 * response.noise / slopes.min()

    def compute_decays(values: Array) -> Array:
        return (values[:-1] / values[1:]) ** (1 / np.diff(control.t[rows]))

    def is_geometric(values: Array) -> bool:
        decays = compute_decays(values)
        return len(decays) < 2 or (np.ptp(decays) < tolerance and decays.max() < 1.02 + tolerance)

    state.decay = float(compute_decays(slopes)[-1])
    # A later probe also responds to earlier ones, through any running baseline.
    if control.episode[rows[0]] != control.episode[0] or is_geometric(slopes):
        return
    state.decay = math.nan
    if is_geometric(slopes / control.probability[rows]):
        state.report_fault(
            "no-log",
            "The loss has π where ln π belongs: each step's response to a reward is "
            "proportional to its action's probability, so rare actions are underweighted.",
        )
    else:
        shares = ", ".join(f"{share:.3g}" for share in slopes[::-1] / slopes[-1])
        state.report_fault(
            "returns-order",
            f"The reward of {state.format_step(rows[-1])} counts towards that step and the ones "
            f"before it in the proportions {shares}, where discounting gives 1, γ, γ², ….",
        )


def _classify_credit(response: Response, rows: Array, offset: int) -> Outcome | None:
    """Classify the response of the episode at `rows` to the reward of `rows[offset]`, if possible."""
    raw, direct = response.raw[rows], response.direct[rows]
    if (peak := np.abs(raw).max()) < 10 * response.noise:
        return None
    if len(rows) == 1:
        return "whole episode"
    if response.is_exact[rows].all():
        if np.abs(direct).max() < 0.02 * peak + 3 * response.noise:
            return "whole episode"
        slope, largest = direct[offset], np.abs(direct).max()
    elif len(rows) < 6:
        return None
    elif _has_scattered_credit(raw * np.sign(raw[offset]), offset):
        return "misplaced"
    else:  # baselines and normalization vary smoothly, so look for the discontinuity
        jumps = -np.diff(direct)
        slope, largest = jumps[offset], np.abs(jumps).max()
        if largest < 0.2 * peak:
            return "whole episode" if np.abs(raw).min() > 0.5 * peak else None
    return "misplaced" if abs(slope) < 0.3 * largest else "raised" if slope > 0 else "lowered"


def _has_scattered_credit(slopes: Array, offset: int) -> bool:
    """Return whether only some steps after `offset` are raised, with none lowered as by a baseline."""
    later, own = slopes[offset + 1 :], slopes[offset]
    return bool(later.max() > 0.5 * own > 5 * later.min() and slopes.min() > -0.02 * own)
