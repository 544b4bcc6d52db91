"""Detect the policy among a script's torch calls, and capture the gradient at the policy's output.

For any policy-gradient loss, the gradient at a step's logits is −w (onehot(a) − π) plus any
entropy term, so only the logits need to be identified.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, MultivariateNormal, Normal

from pgviz.auditing.tracer.graph import (
    Call,
    Node,
    NodeRegistry,
    PolicyHead,
    as_array,
    hash_states,
    is_parameter,
)
from pgviz.auditing.tracer.patching import get_script_location
from pgviz.auditing.traces import TraceEvent, TraceEvents
from pgviz.records import Array

PolicyForm = Literal["logits", "unnormalized", "log-odds"]
"""The conversion to probabilities: softmax, division by the sum, or sigmoid."""
SOFTMAX_OPS = {"softmax", "log_softmax", "logsumexp", "cross_entropy"}
SIGMOID_OPS = {"sigmoid", "logsigmoid", "log_sigmoid", "binary_cross_entropy_with_logits"}
POLICY_HEAD_OPS = SOFTMAX_OPS | SIGMOID_OPS | {"exp", "div", "truediv"}
"""The operations that can create a policy head."""
SQUASHING_OPS = {"relu", "relu_", "tanh", "sigmoid"}
REARRANGING_OPS = {
    "getitem",
    "gather",
    "index_select",
    "expand",
    "expand_as",
    "repeat",
    "view",
    "reshape",
    "squeeze",
    "unsqueeze",
}


@dataclass(frozen=True, eq=False)
class HeadGradient:
    """The gradient that one backward pass delivered to a policy head."""

    head: PolicyHead
    backward_number: int
    logit_gradients: Array | None = None
    weights: Array | None = None
    actions: Array | None = None
    """The scored actions. Set with `weights`, not `logit_gradients`, for a gradient captured at ln π."""


class PolicyHeadTracker:
    """A tracker of policy heads, with each head's sampled actions and gradients."""

    def __init__(
        self, nodes: NodeRegistry, indices: deque[Array], record_event: Callable[..., None]
    ) -> None:
        self._nodes, self._indices, self._record_event = nodes, indices, record_event
        self.recent: deque[PolicyHead] = deque(maxlen=256)
        self.head_count = 0
        self.gradients: list[HeadGradient] = []
        self.backward_count = self.optimizer_step_count = 0
        self._cached_normal_head: tuple[Distribution, PolicyHead] | None = None

    def inspect_call(
        self, name: str, call: Call, node: Node, output: Tensor, action_count: int
    ) -> None:
        """Process one torch call in an environment with `action_count` discrete actions."""
        source: Any = call.args[0] if call.args else call.kwargs.get("input")
        if name in ("multinomial", "bernoulli") and node.head:
            probabilities = as_array(source) if name == "multinomial" else None
            return self.record_discrete_sample(node.head, as_array(output), probabilities)
        can_create_head = (
            name in POLICY_HEAD_OPS and isinstance(source, Tensor) and source.is_floating_point()
        )
        if can_create_head and (
            form := self._detect_form(name, call, source, output, action_count)
        ):
            self._create_head(source, form, node, output, action_count)
            dim = call.kwargs.get("dim", (*call.args, None)[1])
            is_softmax = name in SOFTMAX_OPS and isinstance(dim, int)
            if node.head and is_softmax and dim % source.dim() != source.dim() - 1:
                node.head.events["softmax-across-steps"] = TraceEvent(
                    get_script_location(), (dim or 0,)
                )
        if node.head and node.head.is_table:
            self._track_table_indices(name, call, node, output)
        return None

    def record_discrete_sample(
        self, head: PolicyHead, sampled_actions: Array, probabilities: Array | None
    ) -> None:
        self._record_head_events(head)
        if head.is_table:  # the row is not yet known, and may be sampled again
            head.sampling_probabilities = None
        elif probabilities is not None and probabilities.size == head.policy.size:
            probabilities = probabilities.reshape(head.policy.shape)
            head.sampling_probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
        head.sampled_actions = (
            sampled_actions.ravel()
            if sampled_actions.size == len(head.policy) and not head.is_table
            else None
        )

    def _record_head_events(self, head: PolicyHead) -> None:
        for kind, event in head.events.items():
            self._record_event(kind, *event.numbers, location=event.location)

    def _detect_form(
        self, name: str, call: Call, source: Tensor, output: Tensor, action_count: int
    ) -> PolicyForm | None:
        """Return the `PolicyForm` of `source`, or None if `call` does not produce probabilities."""
        source_node = self._nodes.get_node(source)
        if not (source_node or is_parameter(source)):
            return None
        has_head = bool(source_node and source_node.head)
        if name in SIGMOID_OPS and action_count == 2 and not has_head:
            inputs = source_node.inputs if source_node else None
            is_column = inputs is None or source.shape == inputs.shape[:-1]
            return "log-odds" if is_column or source.shape[-1:] in ((), (1,)) else None
        if source.shape[-1:] != (action_count,):
            return None
        if name in SOFTMAX_OPS:
            return "logits"
        if name == "exp" and not has_head:  # a manual softmax
            return "logits"
        if name in ("div", "truediv") and output.shape == source.shape:
            is_normalized = (output.sum(-1) - 1).abs().max() < 1e-5 and source.min() >= 0
            return "unnormalized" if is_normalized else None
        return None

    def _create_head(
        self, source: Tensor, form: PolicyForm, node: Node, output: Tensor, action_count: int
    ) -> None:
        source_node = self._nodes.get_node(source)
        parent_head = source_node.head if source_node else None

        def compute_policy(tensor: Tensor) -> Array:
            return _compute_probabilities(as_array(tensor), form, action_count)

        policy = compute_policy(source)
        if parent_head and (
            policy.shape != parent_head.policy.shape or _is_close(policy, parent_head.policy)
        ):
            return  # duplicate of `parent_head`, as when a softmax is followed by a Categorical
        events: TraceEvents = {}
        last_call = source_node.call if source_node and form == "logits" else None
        if last_call and getattr(last_call.function, "__name__", "") in SQUASHING_OPS:
            events["squashed-logits"] = TraceEvent(get_script_location())
        inputs = source_node.inputs if source_node else None
        states, is_table = hash_states(inputs, len(policy)), inputs is None
        if is_table and np.ptp(policy, axis=0).any():
            states = hash_states(np.arange(len(policy)), len(policy))
        head = self._register_head(
            PolicyHead(
                policy, states, (source_node or source,), compute_policy, is_table, parent_head
            )
        )
        head.events = events | (parent_head.events if parent_head else {})
        if parent_head:  # calls after a head are not recorded, so recompute from the parent
            self._link_head_to_parent(
                parent_head, head, as_array(source).reshape(policy.shape), form
            )
        node.head, node.has_policy_gradient, node.call = head, True, None
        if source_node:  # later uses of these logits also derive from the head
            self._nodes.set_node(
                source, replace(source_node, head=head, has_policy_gradient=source.requires_grad)
            )
        if not output.requires_grad:
            return
        scale = as_array(source).reshape(policy.shape) if form == "unnormalized" else 1

        def on_gradient(gradient: Tensor | None) -> None:
            if gradient is not None:
                self._record_head_events(head)
                logit_gradients = as_array(gradient).reshape(len(policy), -1) * scale
                if form == "log-odds":
                    logit_gradients = np.hstack([-logit_gradients, logit_gradients])
                self.gradients.append(HeadGradient(head, self.backward_count, logit_gradients))

        if source.is_leaf:  # a hook on a parameter would receive the sum over all steps
            assert output.grad_fn
            output.grad_fn.register_hook(lambda gradients, _: on_gradient(gradients[0]))
        else:
            source.register_hook(on_gradient)

    def _link_head_to_parent(
        self, parent_head: PolicyHead, head: PolicyHead, source: Array, form: PolicyForm
    ) -> None:
        head.sources, to_parent_policy = parent_head.sources, parent_head.to_policy
        head.to_policy = None
        if form == "logits" and _is_close(source, parent_head.policy) and to_parent_policy:
            numbers = (*parent_head.policy[0], *head.policy[0])
            head.events["double-softmax"] = TraceEvent(get_script_location(), numbers)
            action_size = source.shape[1]
            head.to_policy = lambda *tensors: _compute_probabilities(
                to_parent_policy(*tensors), "logits", action_size
            )

    def _register_head(self, head: PolicyHead) -> PolicyHead:
        self.head_count += 1
        head.indices, head.number = tuple(self._indices), self.head_count
        self.recent.append(head)
        return head

    def _track_table_indices(self, name: str, call: Call, node: Node, output: Tensor) -> None:
        """Propagate `table_indices` to `node`.

        Steps share a table's rows, so each weight is captured at the call that selects the table
        entry.
        """
        assert node.head
        head, argument_nodes = node.head, [self._nodes.get_node(argument) for argument in call.args]
        tracked_indices = [
            argument_node.table_indices
            for argument_node in argument_nodes
            if argument_node and argument_node.table_indices is not None
        ]
        if (
            tracked_indices
            and name in REARRANGING_OPS
            and argument_nodes[0]
            and argument_nodes[0].table_indices is not None
        ):
            node.table_indices = call.function(
                argument_nodes[0].table_indices, *call.args[1:], **call.kwargs
            )
            if _is_action_selection(name, call):
                self._register_entry_hook(head, node.table_indices.ravel().cpu().numpy(), output)
                node.table_indices = None
        elif tracked_indices:
            if name == "broadcast_tensors" or tracked_indices[0].shape == output.shape:
                node.table_indices = tracked_indices[0].expand(output.shape)
        elif output.numel() == head.policy.size and output.shape[-1:] == head.policy.shape[-1:]:
            node.table_indices = torch.arange(output.numel(), device=output.device).reshape(
                output.shape
            )

    def _register_entry_hook(self, table: PolicyHead, entries: Array, output: Tensor) -> None:
        assert table.states is not None
        row_indices, actions = np.divmod(entries, table.policy.shape[1])
        selected, probabilities = as_array(output).ravel(), table.policy.ravel()[entries]
        is_log = _is_close(np.exp(selected), probabilities)
        if not output.requires_grad or not (is_log or _is_close(selected, probabilities)):
            return
        head = PolicyHead(
            table.policy[row_indices], table.states[row_indices], table.sources, parent=table
        )
        head.indices, head.number = tuple(self._indices), table.number

        def on_gradient(gradient: Tensor) -> None:
            weights = -as_array(gradient).ravel() * (1 if is_log else probabilities)
            self.gradients.append(HeadGradient(head, self.backward_count, None, weights, actions))

        output.register_hook(on_gradient)

    # Continuous actions have no logits, so the gradient is captured at `log_prob`.

    def record_continuous_sample(
        self, distribution: Distribution, sample: Tensor, action_size: int
    ) -> None:
        head = self._get_normal_head(distribution, action_size)
        if head and sample.numel() == head.policy.size // 2:
            head.sampled_actions = as_array(sample).reshape(-1, action_size)

    def record_log_prob(
        self, distribution: Distribution, action: Tensor, log_prob: Tensor, action_size: int
    ) -> None:
        head = self._get_normal_head(distribution, action_size)
        if (
            head is None
            or not log_prob.requires_grad
            or not (node := self._nodes.get_node(log_prob))
        ):
            return
        row_count = len(head.policy)
        if action.numel() != row_count * action_size or log_prob.numel() > row_count * action_size:
            if action.numel() == row_count * action_size:  # N actions, each against all N means
                self._record_event("broadcast", row_count)
            return
        node.head, node.has_policy_gradient = head, True
        actions = as_array(action).reshape(row_count, action_size)
        if action.requires_grad:
            self._register_mean_hook(distribution.mean, log_prob)

        def on_gradient(gradient: Tensor) -> None:
            weights = -as_array(gradient).reshape(row_count, -1).mean(axis=1)
            self.gradients.append(HeadGradient(head, self.backward_count, None, weights, actions))

        log_prob.register_hook(on_gradient)

    def _register_mean_hook(self, mean: Tensor, log_prob: Tensor) -> None:
        """Register a hook that detects an undetached `rsample` by a zero gradient at `mean`."""
        location, log_prob_gradient = get_script_location(), [0.0]

        def on_mean_gradient(gradient: Tensor) -> None:
            if (magnitude := gradient.abs().max().item()) < 1e-5 * log_prob_gradient[0]:
                self._record_event(
                    "action-has-gradient", log_prob_gradient[0], magnitude, location=location
                )

        if mean.requires_grad and not mean.is_leaf:
            log_prob.register_hook(lambda g: log_prob_gradient.__setitem__(0, g.abs().max().item()))
            mean.register_hook(on_mean_gradient)

    def _get_normal_head(self, distribution: Distribution, action_size: int) -> PolicyHead | None:
        if self._cached_normal_head and self._cached_normal_head[0] is distribution:
            return self._cached_normal_head[1]
        distribution_class, arguments = _get_constructor_arguments(distribution)
        names, tensors = list(arguments), list(arguments.values())
        sources = tuple(self._nodes.get_node(tensor) or tensor for tensor in tensors)
        nodes = [source for source in sources if isinstance(source, Node)]
        if not nodes or distribution.mean.numel() % action_size:
            return None

        def compute_policy(*values: Tensor) -> Array:
            rebuilt = distribution_class(
                **dict(zip(names, values, strict=True)), validate_args=False
            )
            pair = np.broadcast_arrays(as_array(rebuilt.mean), as_array(rebuilt.stddev))
            return np.stack(pair, axis=-1).reshape(-1, action_size, 2)

        policy = compute_policy(*tensors)
        inputs = next((node.inputs for node in nodes if node.inputs is not None), None)
        head = self._register_head(
            PolicyHead(policy, hash_states(inputs, len(policy)), sources, compute_policy)
        )
        self._cached_normal_head = distribution, head
        return head


def _get_constructor_arguments(distribution: Any) -> tuple[Any, dict[str, Tensor]]:
    if isinstance(distribution, MultivariateNormal):
        scale_tril = distribution._unbroadcasted_scale_tril
        return MultivariateNormal, {"loc": distribution.loc, "scale_tril": scale_tril}
    return Normal, {"loc": distribution.loc, "scale": distribution.scale}


def _is_action_selection(name: str, call: Call) -> bool:
    """Return whether `call` indexes the last dimension."""
    if name != "getitem":
        return name == "gather"
    parts = call.args[1] if isinstance(call.args[1], tuple) else (call.args[1],)
    reaches_last = len(parts) == call.args[0].dim() or parts[0] is Ellipsis
    return reaches_last and not (parts[-1] is None or isinstance(parts[-1], slice))


def _compute_probabilities(values: Array, form: PolicyForm, action_count: int) -> Array:
    if form == "log-odds":
        values = np.stack([np.zeros(values.size), values.ravel()], axis=1)
    values = values.reshape(-1, action_count)
    if form != "unnormalized":
        values = np.exp(values - values.max(axis=1, keepdims=True))
    return values / values.sum(axis=1, keepdims=True)


def _is_close(left: Array, right: Array) -> bool:
    return bool(np.abs(left - right).max() < 1e-5)
