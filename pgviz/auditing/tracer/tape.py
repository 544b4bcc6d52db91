"""Record a script's torch calls between the parameters and the loss.

Detection does not depend on the source code. A policy is any parameter-dependent tensor that is
normalized over the actions, and a critic is any layer with one output per state.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pgviz.auditing.tracer.graph import (
    Call,
    Node,
    NodeRegistry,
    RandomState,
    as_array,
    hash_states,
    is_parameter,
    iter_tensors,
    map_nested,
)
from pgviz.auditing.tracer.intervention import VALUE_SHIFT, Intervention
from pgviz.auditing.tracer.patching import get_script_location
from pgviz.auditing.tracer.policy_heads import POLICY_HEAD_OPS, PolicyHeadTracker
from pgviz.auditing.traces import EventKind, TraceEvent, TraceEvents
from pgviz.plugins.user_errors import SourceLocation, format_location
from pgviz.records import Array
from pgviz.utils.errors import RunError, format_error

CONVERSION_OPS = {
    "item",
    "numpy",
    "tolist",
    "__array__",
    "__int__",
    "__index__",
    "__float__",
    "__bool__",
}
PRODUCT_OPS = {"mul", "multiply", "rmul", "imul", "dot", "inner", "matmul"}
SUM_OPS = {"add", "radd", "sub", "rsub"}
REGRESSION_LOSS_OPS = {"mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"}
BROADCASTING_OPS = SUM_OPS | REGRESSION_LOSS_OPS | {"mul", "rmul", "div", "truediv"}
INDEXING_OPS = {"getitem", "index_select"}
SHAPE_OPS = {"to", "type_as", "expand_as", "view_as", "broadcast_tensors"}
"""Operations that use only the dtype or shape of a data argument."""
RANDOM_OP_PATTERN = re.compile("dropout|rand|normal|rrelu")
"""A match for operations that may draw random numbers inside a network."""
LAYER_OPS = {"linear", "matmul", "rmatmul", "mm", "addmm", "conv1d", "conv2d"}
RATIO_OPS = {"exp", "div", "truediv"}
CLAMP_OPS = {"clamp", "clip"}
RATIO_TOLERANCE = 5e-3
MAX_STORED_BYTES = 500_000_000
CONCATENATION_OPS = {"stack", "cat", "concat", "vstack"}


class Tape(TorchFunctionMode):
    """A torch function mode that builds the `Node` graph and detects trace events."""

    def __init__(
        self,
        get_action_count: Callable[[], int | None],
        is_in_env_call: Callable[[], bool],
        intervention: Intervention | None,
    ) -> None:
        """Create a tape.

        `get_action_count` returns 0 for continuous actions, and None before any environment exists.
        """
        super().__init__()
        self._get_action_count = get_action_count
        self._is_in_env_call = is_in_env_call
        self.intervention = intervention
        self._is_suspended = False
        self.nodes = NodeRegistry()
        self.events: TraceEvents = {}
        self.indices: deque[Array] = deque(maxlen=6)
        self.heads = PolicyHeadTracker(self.nodes, self.indices, self.record_event)
        self.parameters: dict[int, Tensor] = {}
        self.predictions: dict[int, list[tuple[Array, Array, int]]] = {}
        """Lists of (state hashes, values, optimizer step count), by output parameter id."""
        self.network_inputs: list[Array] = []
        """The data that first layers received in this update."""
        self.conversion_count = 0
        """The number of times that a network output was converted to a Python or NumPy value."""
        self.has_converted_parameters = False
        self.stored_byte_count = 0
        self.failure = ""
        """A description of the tracer's first internal error, or ""."""

    def record_event(
        self, kind: EventKind, *numbers: float, location: SourceLocation | None = None
    ) -> None:
        if kind not in self.events:
            self.events[kind] = TraceEvent(location or get_script_location(), numbers)

    @property
    def is_active(self) -> bool:
        return not (self._is_suspended or self._is_in_env_call())

    @contextmanager
    def suspend_recording(self) -> Iterator[None]:
        was_suspended, self._is_suspended = self._is_suspended, True
        try:
            yield
        finally:
            self._is_suspended = was_suspended

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Record an exception in `failure`, so that a tracer error stops tracing but never the script."""
        try:
            yield
        except Exception as error:
            self._record_failure(error)

    def _record_failure(self, error: Exception) -> None:
        location_suffix = format_location(get_script_location())
        self.failure = self.failure or f"{location_suffix}: {format_error(error)}"

    def set_suspended(self, is_suspended: bool) -> None:
        self._is_suspended = is_suspended

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # Inside `vmap`, tensors have no readable data.
        if not self.is_active or torch._C._are_functorch_transforms_active():
            return function(*args, **kwargs)
        name = getattr(function, "__name__", "")
        random_state = None
        if (
            RANDOM_OP_PATTERN.search(name)
            and (tensor := next(iter_tensors(args), None)) is not None
        ):
            random_state = RandomState.from_device(tensor.device)
        result = function(*args, **kwargs)
        try:
            return self._dispatch_call(
                name, Call(function, args, kwargs, None, random_state), result
            )
        except Exception as error:
            self._record_failure(error)
            return result

    def _dispatch_call(self, name: str, call: Call, result: Any) -> Any:
        """Record `call`, and return `result` as changed by any `intervention`."""
        if name in CONVERSION_OPS:
            self._record_conversion(call.args[0])
        elif name == "__get__" and call.function.__self__.__name__ == "grad":
            pass  # no policy derives from a gradient, and gradient clipping makes many calls
        elif name == "copy_" and call.args[0]._base is not None:  # as in `buffer[t].copy_(value)`
            self._record_assignment(call.args[0]._base, call.args[1])
        elif isinstance(result[0] if isinstance(result, tuple) and result else result, Tensor):
            return self._record_call(name.strip("_"), call, result)
        elif name == "__setitem__":
            self._record_assignment(call.args[0], call.args[2])
        return result

    def _record_assignment(self, buffer: Tensor, value: Any) -> None:
        if (node := self.nodes.get_node(value)) and not is_parameter(buffer):
            parents = [node, *filter(None, [self.nodes.get_node(buffer)])]
            self.nodes.set_node(buffer, self._merge_nodes(parents))

    def _record_conversion(self, tensor: Tensor) -> None:
        if node := self.nodes.get_node(tensor):
            self.conversion_count += 1
            self.has_converted_parameters |= node.inputs is None and tensor.numel() > 1

    def _record_call(self, name: str, call: Call, result: Any) -> Any:
        parents, parameters, data = [], [], []
        for tensor in iter_tensors((*call.args, *call.kwargs.values())):
            if node := self.nodes.get_node(tensor):
                parents.append(node)
            elif is_parameter(tensor):
                parameters.append(tensor)
            else:
                data.append(tensor)
        if name in INDEXING_OPS:
            self._record_index(call.args[-1])
        if not (parents or parameters):
            return result
        self.parameters.update((id(parameter), parameter) for parameter in parameters)
        outputs = result if isinstance(result, tuple) else (result,)
        for index, output in enumerate(outputs):
            if not isinstance(output, Tensor) or any(
                output is parameter for parameter in parameters
            ):
                continue
            node = self._merge_nodes(parents)
            node.inputs = self._infer_inputs(name, call, parents, data, output)
            if self.intervention and output is result:
                output = result = self._intervene(self.intervention, name, parameters, node, output)
            if name in LAYER_OPS and data and not parents and node.inputs is not None:
                self.network_inputs.append(node.inputs)
            if node.head is None:
                args = tuple([map_nested(self._copy_argument, argument) for argument in call.args])
                kwargs = map_nested(self._copy_argument, call.kwargs) if call.kwargs else {}
                output_index = index if isinstance(result, tuple) else None
                node.call = Call(call.function, args, kwargs, output_index, call.random_state)
            if (
                (action_count := self._get_action_count())
                and (node.head or name in POLICY_HEAD_OPS)
                and output.numel()
            ):
                self.heads.inspect_call(name, call, node, output, action_count)
            node.has_policy_gradient = node.has_policy_gradient and output.requires_grad
            self._detect_events(name, call, node, output)
            if parameters and node.head is None:
                self._record_predictions(parameters[-1], node, output)
            self.nodes.set_node(output, node)
        return result

    def _intervene(
        self,
        intervention: Intervention,
        name: str,
        parameters: list[Tensor],
        node: Node,
        output: Tensor,
    ) -> Tensor:
        """Return `output`, shifted if it holds a critic's values, or scaled if it holds PPO's ratios."""
        if intervention.value_states and parameters:
            is_critic = (
                list(self.parameters).index(id(parameters[-1])) in intervention.critic_indices
            )
            if is_critic and (states := _hash_predicted_states(node, output)) is not None:
                shifts = VALUE_SHIFT * np.isin(states, list(intervention.value_states))
                return output + output.new_tensor(shifts).reshape(output.shape)
        factors = intervention.ratio_factors
        is_candidate = name in RATIO_OPS and node.has_policy_gradient and output.requires_grad
        if factors and is_candidate and (output - 1).abs().max() < RATIO_TOLERANCE:
            return output * factors[self.heads.optimizer_step_count % len(factors)]
        return output

    def _copy_argument(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value.copy() if isinstance(value, np.ndarray) else value
        if (node := self.nodes.get_node(value)) or is_parameter(value):
            return node or value
        self.stored_byte_count += value.numel() * value.element_size()
        if self.stored_byte_count > MAX_STORED_BYTES:
            raise RunError(
                f"Network inputs of one update total {self.stored_byte_count / 1e6:,.1f} MB; "
                f"the maximum is {MAX_STORED_BYTES // 10**6} MB."
            )
        return value.detach().clone()

    def _merge_nodes(self, parents: list[Node]) -> Node:
        node = Node()
        for parent in parents:
            node.head = node.head or parent.head
            node.has_policy_gradient |= parent.has_policy_gradient
            node.weighting_location = node.weighting_location or parent.weighting_location
            node.undetached_location = node.undetached_location or parent.undetached_location
            node.broadcast = node.broadcast or parent.broadcast
            node.is_policy_broadcast |= parent.is_policy_broadcast
            node.inputs = parent.inputs if node.inputs is None else node.inputs
        return node

    def _infer_inputs(
        self, name: str, call: Call, parents: list[Node], data: list[Tensor], output: Tensor
    ) -> Array | None:
        """Return the network input of `call`: the first data tensor combined with a parameter."""
        parent_inputs = [parent.inputs for parent in parents if parent.inputs is not None]
        if name in CONCATENATION_OPS and len(parent_inputs) == len(parents) > 1:
            is_by_row = call.kwargs.get("dim", (*call.args, 0)[1]) == 0
            if (
                is_by_row
                and not parents[0].head
                and len({inputs.shape[1:] for inputs in parent_inputs}) == 1
            ):
                return np.concatenate(parent_inputs)
        index = _get_row_index(call.args[-1]) if name in INDEXING_OPS else None
        if parent_inputs and index is not None and not parents[0].head:
            is_row = parent_inputs[0].ndim > 1 and len(parent_inputs[0]) == len(call.args[0])
            return parent_inputs[0][index[0]] if is_row else parent_inputs[0]
        if parent_inputs:
            return parent_inputs[0]
        if any(parent.head for parent in parents):
            return None
        if index is not None:
            return np.stack(np.broadcast_arrays(*index), axis=-1)
        return (
            data[0].detach().cpu().float().numpy().copy()
            if data and name not in SHAPE_OPS
            else None
        )

    def _record_index(self, index: Any) -> None:
        if isinstance(index, Tensor | np.ndarray | list) and (row_index := _get_row_index(index)):
            rows = row_index[0]
            self.indices.append(np.flatnonzero(rows) if rows.dtype == bool else rows.ravel())

    def _record_predictions(self, parameter: Tensor, node: Node, output: Tensor) -> None:
        if (states := _hash_predicted_states(node, output)) is not None:
            prediction = states, as_array(output).ravel(), self.heads.optimizer_step_count
            self.predictions.setdefault(id(parameter), []).append(prediction)

    def _detect_events(self, name: str, call: Call, node: Node, output: Tensor) -> None:
        if "dropout" in name and call.random_state and not call.random_state.is_current:
            self.record_event("dropout")
        if name in CLAMP_OPS and node.has_policy_gradient:
            self._record_clamp(call, node)
        if len(call.args) < 2:
            return
        operands = call.args[:2]
        # Broadcasting a sum of loss terms is harmless, because mean(a + b) = mean(a) + mean(b).
        is_loss_sum = name in SUM_OPS and node.weighting_location
        if name in BROADCASTING_OPS and not is_loss_sum and self._is_square_broadcast(*operands):
            node.broadcast = TraceEvent(get_script_location(), (operands[0].numel(),))
            node.is_policy_broadcast = node.has_policy_gradient
        if name not in PRODUCT_OPS or not output.requires_grad:
            return
        for score, weight in (operands, operands[::-1]):
            score_node, weight_node = self.nodes.get_node(score), self.nodes.get_node(weight)
            if (
                score_node
                and score_node.has_policy_gradient
                and not (weight_node and weight_node.has_policy_gradient)
            ):
                node.weighting_location = node.weighting_location or get_script_location()
                node.is_policy_broadcast |= bool(weight_node and weight_node.broadcast)
                if weight_node and weight.requires_grad:
                    node.undetached_location = node.undetached_location or get_script_location()
                if not score_node.weighting_location:
                    self._record_loss_sign(score, output)

    def _record_clamp(self, call: Call, node: Node) -> None:
        """Record the input of a clamp to an interval around 1, which is PPO's clip."""
        arguments = dict(zip(("input", "min", "max"), call.args, strict=False)) | call.kwargs
        low, high = arguments.get("min"), arguments.get("max")
        if not (np.isscalar(low) and np.isscalar(high) and 0 < low < 1 < high < 2):  # type: ignore[operator]
            return
        ratios = np.sort(as_array(arguments["input"]).ravel())
        deviations = np.abs(ratios - 1)
        if "ratio-clamp" not in self.events and np.mean(deviations > RATIO_TOLERANCE) > 0.15:
            kind: EventKind = "product-clamp" if node.weighting_location else "first-ratio-not-one"
            self.record_event(kind, ratios[0], ratios[-1])
        if deviations.max() > 1e-5:
            self.record_event("ratio-moved")
        self.record_event("ratio-clamp", low, high)  # type: ignore[arg-type]

    def _is_square_broadcast(self, left: Any, right: Any) -> bool:
        """Return whether `left` and `right` broadcast from N to N × N, with N > max(action count, 2)."""
        if (
            not (isinstance(left, Tensor) and isinstance(right, Tensor))
            or left.shape == right.shape
        ):
            return False
        element_count = left.numel()
        has_equal_size = element_count == right.numel() > max(self._get_action_count() or 0, 2)
        return (
            has_equal_size
            and torch.broadcast_shapes(left.shape, right.shape).numel() == element_count**2
        )

    def _record_loss_sign(self, score: Tensor, product: Tensor) -> None:
        """Record whether the loss negates `product`, which distinguishes `sign` from `returns-order`."""
        if self.events.keys() & {"plus-sign", "minus-sign", "loss"}:
            return
        self.record_event("loss")
        is_negated, location = score.sum().item() > 0, self.events["loss"].location

        def on_gradient(gradient: Tensor) -> None:
            has_minus = is_negated != (gradient.sum().item() < 0)
            self.record_event("minus-sign" if has_minus else "plus-sign", location=location)

        product.register_hook(on_gradient)


def _hash_predicted_states(node: Node, output: Tensor) -> Array | None:
    """Return the state hash of each element of `output`, or None unless there is one output per state."""
    if node.inputs is None or not output.is_floating_point():
        return None
    has_one_output = output.shape[-1:] in ((), (1,)) or output.shape == node.inputs.shape[:-1]
    return hash_states(node.inputs, output.numel()) if has_one_output else None


def _get_row_index(index: Any) -> tuple[Array, ...] | None:
    """Return the leading integers or arrays of the subscript `index`, or None if there are none."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if not isinstance(part, Tensor | np.ndarray | np.integer | int | list):
            break
        parts.append(np.array(part.cpu().numpy() if isinstance(part, Tensor) else part))
    return tuple(parts) or None
