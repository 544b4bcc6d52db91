"""SGD and Adam, with the interface and constants of `torch.optim`.

Between updates a run is stored as numpy arrays, which can be saved, rewound and sent to another
process, so this optimizer reads and writes such arrays. It also avoids the one second of imports
that a `torch.optim` class triggers.
"""

import numpy as np
from torch import Tensor, nn

from pgviz.envs.portability import round_for_portability
from pgviz.learning.inputs import RunningStandardize
from pgviz.records import Array, Parameters

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


def apply_sgd(parameters: Parameters, gradient: Array, lr: float | Array) -> Parameters:
    """Return `parameters` after a gradient ascent step: θ ← θ + α g, with α = `lr` and g = `gradient`."""
    return Parameters(
        parameters.theta + lr * gradient,
        parameters.mean_gradient,
        parameters.mean_square,
        parameters.adam_steps,
    )


def apply_adam(parameters: Parameters, gradient: Array, lr: float | Array) -> Parameters:
    """Return `parameters` after an Adam step (Kingma and Ba, 2015) that ascends `gradient`.

    The moments m and v are those of the loss gradient, −`gradient`, and θ ← θ − α m̂ / (√v̂ + ε).
    """
    step_count = parameters.adam_steps + 1
    mean_gradient = BETA_1 * parameters.mean_gradient - (1 - BETA_1) * gradient
    mean_square = BETA_2 * parameters.mean_square + (1 - BETA_2) * gradient**2
    # Bias correction: both moments are initialized to 0.
    corrected_mean = mean_gradient / (1 - BETA_1**step_count)
    denominator = np.sqrt(mean_square / (1 - BETA_2**step_count)) + EPSILON
    theta = parameters.theta - lr * corrected_mean / denominator
    theta = theta.astype(parameters.theta.dtype, copy=False)
    return Parameters(theta, mean_gradient, mean_square, step_count)


UPDATE_RULES = {"sgd": apply_sgd, "adam": apply_adam}


def to_numpy(tensor: Tensor) -> Array:
    return (tensor.detach() if tensor.requires_grad else tensor).numpy()


class ParameterVector:
    """A module's parameters and buffers as one flat array θ, in the order used in saved runs."""

    def __init__(self, module: nn.Module) -> None:
        tensors_by_name = module.state_dict(keep_vars=True)
        statistic_ids = {
            id(buffer)
            for layer in module.modules()
            if isinstance(layer, RunningStandardize)
            for buffer in layer.buffers()
        }
        sorted_names = sorted(
            tensors_by_name,
            key=lambda name: (id(tensors_by_name[name]) in statistic_ids, name == "log_std"),
        )
        self.tensors = list(
            {id(tensors_by_name[name]): tensors_by_name[name] for name in sorted_names}.values()
        )
        # Use a tied tensor's lexicographically first name, to be independent of definition order.
        self.names = [
            min(name for name in tensors_by_name if tensors_by_name[name] is tensor)
            for tensor in self.tensors
        ]
        self.size = sum(tensor.numel() for tensor in self.tensors)
        linear_weight_ids = {
            id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Linear)
        }
        # Saved runs store weights as (inputs, outputs), and torch as (outputs, inputs).
        self._transpose_flags = [id(tensor) in linear_weight_ids for tensor in self.tensors]
        self._dtype = next(module.parameters()).detach().numpy().dtype
        self.is_rounded = False
        """Whether `load_theta` applies `round_for_portability`."""
        self._addresses: list[int] = []
        self._cached_views: list[Array] = []

    def to_array(self) -> Array:
        return np.concatenate(self._get_views(), axis=None, dtype=self._dtype)

    def get_gradient(self) -> Array:
        parts = []
        for tensor, is_transposed in zip(self.tensors, self._transpose_flags, strict=True):
            part = np.zeros(tensor.shape) if tensor.grad is None else to_numpy(tensor.grad)
            parts.append(part.T if is_transposed else part)
        return np.concatenate(parts, axis=None, dtype=self._dtype)

    def load_theta(self, theta: Array) -> None:
        if self.is_rounded:
            theta = round_for_portability(theta)
        start = 0
        for view in self._get_views():
            view[...] = theta[start : start + view.size].reshape(view.shape)
            start += view.size

    def _get_views(self) -> list[Array]:
        """Return numpy views of the tensors, rebuilt if a method has replaced a tensor's storage."""
        if (addresses := [tensor.data_ptr() for tensor in self.tensors]) != self._addresses:
            arrays = zip(
                (tensor.detach().numpy() for tensor in self.tensors),
                self._transpose_flags,
                strict=True,
            )
            self._cached_views = [
                array.T if is_transposed else array for array, is_transposed in arrays
            ]
            self._addresses = addresses
        return self._cached_views


class Optimizer:
    """SGD or Adam on the parameters of one module, for the duration of one update."""

    def __init__(
        self, vector: ParameterVector, initial_parameters: Parameters, rule: str, lr: float | Array
    ) -> None:
        """Load `initial_parameters` into the module of `vector`. `rule` is "sgd" or "adam"."""
        self._vector = vector
        self._state = initial_parameters
        self._rule = UPDATE_RULES[rule]
        self._lr = lr
        vector.load_theta(initial_parameters.theta)
        self.zero_grad()
        self.step_count = 0
        self.first_gradient: Array | None = None
        self.summed_gradient: Array | float = 0.0
        """The sum of the negated loss gradient over all `step` calls. `first_gradient` is the first term."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        for tensor in self._vector.tensors:
            tensor.grad = None

    def step(self) -> None:
        gradient = -self._vector.get_gradient()
        self._state = self._rule(self.get_parameters(), gradient, self._lr)
        self._vector.load_theta(self._state.theta)
        if self.step_count:
            self.summed_gradient = self.summed_gradient + gradient
        else:
            self.first_gradient = self.summed_gradient = gradient
        self.step_count += 1

    def get_parameters(self) -> Parameters:
        """Return θ and the Adam state. θ is read from the module, because a method may assign θ directly."""
        state = self._state
        return Parameters(
            self._vector.to_array(), state.mean_gradient, state.mean_square, state.adam_steps
        )
