"""Record one rollout and the following optimizer steps as an `UpdateTrace`."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pgviz.auditing.tracer.env_monitor import EnvMonitor, EnvSlot, Step
from pgviz.auditing.tracer.gradient_tracker import BackwardPass, GradientTracker
from pgviz.auditing.tracer.graph import PolicyHead, find_parameters
from pgviz.auditing.tracer.policy_heads import HeadGradient
from pgviz.auditing.tracer.rollout_builder import build_rollout
from pgviz.auditing.tracer.step_matching import UNKNOWN, MatchedStep, match_step
from pgviz.auditing.tracer.tape import Tape
from pgviz.auditing.tracer.weight_reader import build_scored_steps
from pgviz.auditing.traces import (
    EnvDescription,
    EventKind,
    Termination,
    TraceEvent,
    TraceEvents,
    UpdateTrace,
    ValuePredictions,
    get_loss_location,
)
from pgviz.records import Array

MAX_PENDING_STEPS = 1_000


class UpdateRecorder:
    """A recorder of the environment steps and gradients of the current update."""

    def __init__(self, tape: Tape, gradient_tracker: GradientTracker) -> None:
        self._tape, self._gradient_tracker = tape, gradient_tracker
        self.policy_parameters: dict[int, Tensor] = {}
        """The policy's parameters, by id."""
        self._policy_ids: set[int] = set()
        """The ids of all parameters found in a policy, including a copy that only acts."""
        self._policy_snapshot: dict[int, Tensor] = {}
        self._critic_snapshots: dict[int, Tensor] = {}
        """A copy of each critic's output layer parameter, as of the last trace."""
        self._matched_steps: list[MatchedStep] = []
        self._counts_at_last_step: dict[EnvSlot, tuple[int, int]] = {}
        """The head count and conversion count at the last step of each sub-environment."""
        self._scored_states: set[int] = set()
        self._first_optimizer_step, self._has_policy_changed = 0, False

    def begin_update(self, is_recording: bool) -> None:
        tape, heads = self._tape, self._tape.heads
        self._has_policy_changed, tape.stored_byte_count = False, 0
        self._matched_steps = self._matched_steps if is_recording else []
        self._first_optimizer_step, tape.events = heads.optimizer_step_count, {}
        heads.gradients.clear()
        tape.network_inputs.clear()
        # Predictions made since the last optimizer step belong to the next update.
        for predictions in tape.predictions.values():
            predictions[:] = [
                prediction
                for prediction in predictions
                if prediction[2] == heads.optimizer_step_count
            ]
        self._gradient_tracker.reset()
        tape.nodes.prune_dead_entries()

    def discard_steps(self) -> None:
        self._matched_steps = []
        self._tape.heads.gradients.clear()

    def add_step(self, step: Step) -> None:
        tape, heads = self._tape, self._tape.heads
        head_count, conversion_count = self._counts_at_last_step.get(step.slot, (0, 0))
        new_heads = [
            heads.recent[-1 - i]
            for i in range(min(heads.head_count - head_count, len(heads.recent)))
        ]
        can_depend_on_policy = (
            tape.conversion_count > conversion_count or tape.has_converted_parameters
        )
        latest_head = heads.recent[-1] if heads.recent else None
        self._matched_steps.append(match_step(step, new_heads, latest_head, can_depend_on_policy))
        self._counts_at_last_step[step.slot] = heads.head_count, tape.conversion_count
        if not self.policy_parameters and (head := self._matched_steps[-1].head):
            self.identify_policy_parameters(head)

    def identify_policy_parameters(self, head: PolicyHead) -> None:
        if (parameters := find_parameters(head.sources)).keys() != self.policy_parameters.keys():
            self.policy_parameters = parameters
            self._policy_ids |= parameters.keys()
            self._policy_snapshot = _copy_parameters(parameters)

    @property
    def critic_indices(self) -> list[int]:
        """The indices of the critics' output parameters, in the order of first use."""
        critic_ids = self._tape.predictions.keys() - self._policy_ids
        return [index for index, key in enumerate(self._tape.parameters) if key in critic_ids]

    def pop_parameter_changes(self) -> dict[int, Tensor]:
        """Return the change in each policy parameter since the last call, or {} if none changed."""
        snapshot = self._policy_snapshot
        if all(
            torch.equal(parameter, snapshot[key])
            for key, parameter in self.policy_parameters.items()
        ):
            return {}
        self._has_policy_changed = True
        self._policy_snapshot = _copy_parameters(self.policy_parameters)
        return {key: self._policy_snapshot[key] - snapshot[key] for key in snapshot}

    def build_trace(
        self, update_number: int, env_description: EnvDescription
    ) -> UpdateTrace | None:
        if not self._matched_steps:
            return None
        tape, gradient_tracker = self._tape, self._gradient_tracker
        chronological_steps = self._matched_steps
        matched_steps = sorted(
            self._matched_steps, key=lambda matched_step: matched_step.step.slot.number
        )
        for index, matched_step in enumerate(matched_steps):
            matched_step.index = index
        critics = _collect_predictions(tape, self._policy_ids, self._first_optimizer_step)
        rollout = build_rollout(
            matched_steps,
            env_description,
            critics[-1].states.tolist() if critics else [],
            bool(tape.intervention),
        )
        scored_steps, unmatched_states = build_scored_steps(
            tape.heads.gradients,
            gradient_tracker.backward_passes,
            chronological_steps,
            rollout,
            self._first_optimizer_step,
        )
        self._record_loss_events(len(rollout), unmatched_states)
        self._record_critic_events()
        self._scored_states |= set(rollout.states[scored_steps.step].tolist())
        self._matched_steps = _select_pending_steps(chronological_steps, scored_steps.step)
        for matched_step in chronological_steps:
            matched_step.index = UNKNOWN
        has_policy_changed = self._has_policy_changed or bool(self.pop_parameter_changes())
        return UpdateTrace(
            update_number,
            env_description,
            rollout,
            scored_steps,
            critics,
            gradient_tracker.optimizer,
            gradient_tracker.lr,
            has_policy_changed,
            tape.events,
            _compute_input_magnitude(tape.network_inputs),
        )

    def _record_loss_events(self, step_count: int, unmatched_states: Array) -> None:
        tape, backward_passes = self._tape, list(self._gradient_tracker.backward_passes.values())
        for backward_pass in backward_passes:
            if broadcast := backward_pass.loss.broadcast:
                is_policy_loss = (
                    backward_pass.has_reached_policy and backward_pass.loss.is_policy_broadcast
                )
                broadcast_kind: EventKind = "broadcast" if is_policy_loss else "critic-broadcast"
                tape.record_event(broadcast_kind, *broadcast.numbers, location=broadcast.location)
            if location := backward_pass.loss.undetached_location:
                tape.record_event("baseline-has-gradient", location=location)
            if backward_pass.has_reached_policy:
                tape.events["loss"] = TraceEvent(
                    backward_pass.loss.weighting_location or backward_pass.location
                )
        if _has_unnormalized_gradients(tape.heads.gradients):
            tape.record_event("logit-as-log-prob", location=get_loss_location(tape.events))
        if missing_count := self._count_unoptimized_parameters():
            location = tape.events["step"].location
            tape.record_event(
                "missing-parameters", missing_count, len(self.policy_parameters), location=location
            )
        location = backward_passes[-1].location if backward_passes else None
        if len(unmatched_states):
            reused_count = sum(state in self._scored_states for state in unmatched_states.tolist())
            kind: EventKind = (
                "reused-steps" if 2 * reused_count > len(unmatched_states) else "unmatched"
            )
            tape.record_event(kind, len(unmatched_states), step_count, location=location)
        if not backward_passes:
            tape.record_event(
                "no-backward", location=tape.events.get("step", TraceEvent(None)).location
            )
        elif self._is_graph_cut(backward_passes):
            tape.record_event("cut-graph", location=location)
        if len(self._scored_states) > 200_000:
            self._scored_states.clear()

    def _count_unoptimized_parameters(self) -> int:
        """Count the policy's parameters that have a gradient but no optimizer, if the others have one."""
        tracker = self._gradient_tracker
        missing_ids = (tracker.reached_ids & self.policy_parameters.keys()) - tracker.optimized_ids
        # An input with `requires_grad` also counts as one of `policy_parameters`.
        count = sum(
            isinstance(self.policy_parameters[key], torch.nn.Parameter) for key in missing_ids
        )
        return count if "step" in self._tape.events else 0

    def _record_critic_events(self) -> None:
        """Record critic events. Parameter values are compared, to detect manual updates and copies too."""
        tape = self._tape
        for key in tape.predictions.keys() - self.policy_parameters.keys():
            snapshot = tape.parameters[key].detach().clone()
            if not torch.equal(snapshot, self._critic_snapshots.get(key, snapshot)):
                tape.record_event("critic-moved")
            self._critic_snapshots[key] = snapshot
            for backward_pass in self._gradient_tracker.backward_passes.values():
                if key in backward_pass.is_nonzero_by_parameter:
                    tape.record_event("critic-has-gradient", location=backward_pass.location)

    def diagnose_missing_update(
        self, kind: Literal["finished", "abandoned"], env_monitor: EnvMonitor
    ) -> Termination:
        step_count, env_description = env_monitor.step_count, env_monitor.env_description
        if failure := self._tape.failure:
            return Termination("failed", f"pgviz could not trace the script{failure}")
        if env_description and not env_description.is_traceable:
            return Termination(
                kind,
                f"The action space of {env_description.name} cannot be traced: "
                "expected `Discrete` or `Box`.",
            )
        if not step_count:
            return Termination(kind, "The script took no step in a Gymnasium environment.")
        if not self._tape.parameters:
            return Termination(
                kind,
                f"In {step_count:,} steps the script computed nothing from torch parameters, "
                "so there is no gradient to trace.",
            )
        if not self._tape.heads.head_count:
            return Termination(
                kind,
                f"In {step_count:,} steps the script made no update, and no policy was found: "
                "no softmax over the actions, and no `Normal`.",
            )
        return Termination(kind, "", step_count, self._find_no_update_cause())

    def _find_no_update_cause(self) -> TraceEvents:
        backward_passes = list(self._gradient_tracker.backward_passes.values())
        if policy_passes := [
            backward_pass for backward_pass in backward_passes if backward_pass.has_reached_policy
        ]:
            return {"never-stepped": TraceEvent(policy_passes[-1].location)}
        if not backward_passes:
            return {"no-backward": TraceEvent(None)}
        kind: EventKind = "cut-graph" if self._is_graph_cut(backward_passes) else "never-stepped"
        return {kind: TraceEvent(backward_passes[-1].location)}

    def _is_graph_cut(self, backward_passes: list[BackwardPass]) -> bool:
        """Return whether no pass reached a policy head and some policy parameter received no gradient."""
        is_connected = (
            any(backward_pass.has_reached_policy for backward_pass in backward_passes)
            or self.policy_parameters.keys() <= self._gradient_tracker.reached_ids
        )
        return not is_connected


def _copy_parameters(parameters: dict[int, Tensor]) -> dict[int, Tensor]:
    return {key: parameter.detach().clone() for key, parameter in parameters.items()}


def _select_pending_steps(steps: list[MatchedStep], scored_indices: Array) -> list[MatchedStep]:
    """Return the unscored `steps` that the next update may score.

    These belong to an unfinished episode, or wait in a queue for later rewards.
    """
    scored = set(scored_indices.tolist())
    last_scored_numbers = {
        step.step.slot: step.step.number for step in steps if step.index in scored
    }

    def is_pending(step: Step) -> bool:
        if step.episode == step.slot.episode and not step.slot.is_done:
            return True
        return step.slot in last_scored_numbers and step.number > last_scored_numbers[step.slot]

    pending_steps = [step for step in steps if step.index not in scored and is_pending(step.step)]
    return pending_steps[-MAX_PENDING_STEPS:] if scored else []


def _has_unnormalized_gradients(gradients: list[HeadGradient]) -> bool:
    """Return whether the loss reads logits directly. Through a softmax, their gradients sum to 0."""
    rows = [
        gradient.logit_gradients for gradient in gradients if gradient.logit_gradients is not None
    ]
    # Rounding errors dominate the gradients of a near-deterministic policy.
    if not rows or any(gradient.head.policy.max() > 0.999 for gradient in gradients):
        return False
    logit_gradients = np.concatenate(rows)
    return bool(np.abs(logit_gradients.sum(axis=1)).sum() > 0.9 * np.abs(logit_gradients).sum())


def _compute_input_magnitude(inputs: list[Array]) -> float:
    peaks = [np.abs(np.atleast_1d(array)).max(axis=-1).mean() for array in inputs if array.size]
    return float(np.mean(peaks)) if peaks else 0.0


def _collect_predictions(
    tape: Tape, policy_ids: set[int], first_optimizer_step: int
) -> tuple[ValuePredictions, ...]:
    critics = []
    for parameter_id, predictions in tape.predictions.items():
        if parameter_id not in policy_ids and predictions:
            states, values, optimizer_steps = zip(*predictions, strict=True)
            optimizer_step = (
                np.repeat(optimizer_steps, [len(state_hashes) for state_hashes in states])
                - first_optimizer_step
            )
            critics.append(
                ValuePredictions(np.concatenate(states), np.concatenate(values), optimizer_step)
            )
    return tuple(critics)
