"""Track each gradient from `backward()` to the optimizer step that applies the gradient."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pgviz.auditing.tracer.graph import Node
from pgviz.auditing.tracer.patching import get_script_location
from pgviz.auditing.tracer.tape import Tape
from pgviz.plugins.user_errors import SourceLocation


@dataclass(eq=False)
class BackwardPass:
    """One call to `torch.autograd.backward` or `torch.autograd.grad`."""

    number: int
    location: SourceLocation | None
    loss: Node
    is_nonzero_by_parameter: dict[int, bool] = field(default_factory=dict)
    """Whether the gradient was nonzero, by the id of each parameter that received one."""
    has_reached_policy: bool = False
    applied_to: set[int] = field(default_factory=set)
    optimizer_step: int | None = None
    """The index of the optimizer step that applied this gradient to the policy."""
    is_ascent: bool = False
    """Whether `optimizer_step` was gradient ascent, so that `loss` is an objective to maximize."""


class GradientTracker:
    """A tracker of backward passes that detects stale, cleared and unapplied gradients."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self.backward_passes: dict[int, BackwardPass] = {}
        self._passes_in_grad: dict[int, list[BackwardPass]] = {}
        """The backward passes accumulated in `.grad`, by parameter id."""
        self._gradient_sums: dict[int, Tensor] = {}
        """The sum of gradients since the last manual update, by parameter id."""
        self.discarded_gradient_count = 0
        """The number of times that the policy's gradient was cleared without being applied."""
        self.optimized_ids: set[int] = set()
        """The ids of the parameters of every optimizer that has stepped."""
        self.optimizer = ""
        self.lr: float | None = None
        self.is_manual_ascent = tape.intervention.is_manual_ascent if tape.intervention else None

    @property
    def reached_ids(self) -> set[int]:
        """The ids of the parameters that received a gradient in this update."""
        return {
            key
            for backward_pass in self.backward_passes.values()
            for key in backward_pass.is_nonzero_by_parameter
        }

    def record_backward(
        self, run_backward: Callable[[], Any], loss: Any, is_accumulated: bool
    ) -> Any:
        tape = self._tape
        tape.heads.backward_count += 1
        loss_tensor = loss if isinstance(loss, Tensor) else loss[0]
        backward_pass = BackwardPass(
            tape.heads.backward_count,
            get_script_location(),
            tape.nodes.get_node(loss_tensor) or Node(),
        )
        self.backward_passes[backward_pass.number] = backward_pass
        self._detect_cleared_gradients(tape.parameters.values())
        previous_gradient_count = len(tape.heads.gradients)

        def on_gradient(key: int, gradient: Tensor) -> Tensor | None:
            if tape.intervention:
                backward_pass.is_nonzero_by_parameter[key] = False
                return torch.zeros_like(gradient)
            gradient = gradient.detach().to_dense()
            backward_pass.is_nonzero_by_parameter[key] = bool(gradient.any())
            self._gradient_sums[key] = gradient + self._gradient_sums.get(key, 0)
            return None

        hooks = [
            parameter.register_hook(partial(on_gradient, key))
            for key, parameter in tape.parameters.items()
            if parameter.requires_grad
        ]
        try:
            result = run_backward()
        finally:
            for hook in hooks:
                hook.remove()
        backward_pass.has_reached_policy = len(tape.heads.gradients) > previous_gradient_count
        if is_accumulated:
            for key in backward_pass.is_nonzero_by_parameter:
                self._passes_in_grad.setdefault(key, []).append(backward_pass)
        return result

    def record_optimizer_step(
        self, parameters: Iterable[Tensor], policy_ids: Iterable[int], is_ascent: bool
    ) -> None:
        """Record an optimizer step that applies the `.grad` of `parameters`."""
        parameters, policy_ids = list(parameters), set(policy_ids)
        self.optimized_ids.update(map(id, parameters))
        self._detect_cleared_gradients(parameters, is_optimizer_step=True)
        for key in map(id, parameters):
            accumulated_passes = self._passes_in_grad.get(key, [])
            is_stale = [key in backward_pass.applied_to for backward_pass in accumulated_passes]
            if any(is_stale) and not all(is_stale):
                self._tape.record_event("stale", len(accumulated_passes), sum(is_stale))
            for backward_pass in accumulated_passes:
                self._mark_pass_applied(backward_pass, key, key in policy_ids, is_ascent)
            del accumulated_passes[: max(len(accumulated_passes) - 1000, 0)]

    def record_manual_step(self, changes: dict[int, Tensor]) -> None:
        """Record `changes` that were made to the policy's parameters without an optimizer."""
        unapplied_passes = [
            backward_pass
            for backward_pass in self.backward_passes.values()
            if backward_pass.optimizer_step is None
        ]
        dot_product = squared_norm = 0.0
        for key, change in changes.items():
            gradient = self._gradient_sums.pop(key, torch.zeros_like(change))
            dot_product += (gradient * change).sum().item()
            squared_norm += gradient.square().sum().item()
            if any(
                backward_pass.optimizer_step is not None
                for backward_pass in self._get_accumulated_passes(key, unapplied_passes)
            ):
                self._tape.record_event("stale", 2, 1, location=unapplied_passes[-1].location)
        # Infer the direction only once, since a later stale gradient could flip the sign.
        if self.is_manual_ascent is None and dot_product:
            self.is_manual_ascent = dot_product > 0
        for backward_pass in unapplied_passes:
            for key in changes:
                self._mark_pass_applied(backward_pass, key, True, bool(self.is_manual_ascent))
        self.optimizer, self.lr = "", abs(dot_product) / squared_norm if squared_norm else None

    def _get_accumulated_passes(
        self, key: int, unapplied_passes: list[BackwardPass]
    ) -> list[BackwardPass]:
        """Return the passes accumulated in parameter `key`, or [] unless `unapplied_passes[-1]` is one."""
        accumulated_passes = self._passes_in_grad.get(key, [])
        return (
            accumulated_passes
            if unapplied_passes and unapplied_passes[-1] in accumulated_passes
            else []
        )

    def _mark_pass_applied(
        self, backward_pass: BackwardPass, key: int, is_policy_parameter: bool, is_ascent: bool
    ) -> None:
        backward_pass.applied_to.add(key)
        if is_policy_parameter and backward_pass.optimizer_step is None:
            backward_pass.optimizer_step = self._tape.heads.optimizer_step_count
            backward_pass.is_ascent = is_ascent
        if backward_pass.loss.undetached_location and not is_policy_parameter:
            self._tape.record_event(
                "baseline-trains-critic", location=backward_pass.loss.undetached_location
            )

    def _detect_cleared_gradients(
        self, parameters: Iterable[Tensor], is_optimizer_step: bool = False
    ) -> None:
        is_discarded = False
        for parameter in parameters:
            accumulated_passes = self._passes_in_grad.get(key := id(parameter))
            if accumulated_passes and (parameter.grad is None or not parameter.grad.any()):
                last_pass = accumulated_passes[-1]
                was_nonzero = last_pass.is_nonzero_by_parameter.get(key, False)
                is_discarded |= (
                    last_pass.has_reached_policy and not last_pass.applied_to and was_nonzero
                )
                if was_nonzero or parameter.grad is None or last_pass.applied_to:
                    accumulated_passes.clear()
        self.discarded_gradient_count += is_discarded
        if is_discarded and is_optimizer_step:
            self._tape.record_event("cleared")

    def reset(self) -> None:
        self.backward_passes, self._gradient_sums = {}, {}
        self.discarded_gradient_count = 0
