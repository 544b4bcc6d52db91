"""The forward pass of a built-in policy network in numpy, with no torch import.

The window process uses `NumpyNetwork` to trace backpropagation. The trainer uses `NumpyNetwork`
to select actions, because torch's overhead dominates on a few dozen observations.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from pgviz.records import Architecture, Array


class NumpyNetwork:
    """Linear layers with an activation between them, equivalent to those of `policies.make_mlp`.

    Args:
        architecture: The layer sizes and input scaling.
        layers: Each layer's weights, shape (inputs, outputs), and bias. An embedding's bias is 0.
        log_std: ln σ of a Gaussian policy. Unused otherwise.
    """

    def __init__(
        self, architecture: Architecture, layers: Sequence[tuple[Array, Array]], log_std: Array
    ) -> None:
        self.layers, self.log_std = layers, log_std
        self.has_relu = architecture.activation == "relu"
        self._input_scaling, self._later_layers = architecture.input_scaling, layers[1:]
        self._embedding = layers[0][0] if architecture.has_embedding else None
        if self._embedding is not None and self._input_scaling:
            # Scaling a one-hot input is equivalent to scaling the table.
            self._embedding = self._embedding / self._input_scaling[1].item()

    @classmethod
    def from_theta(cls, theta: Array, architecture: Architecture) -> Self:
        """Create a network from views of `theta`, in the order given in docs/file-format.md."""
        layers, remaining = [], theta
        for depth, (input_size, output_size) in enumerate(pairwise(architecture.sizes)):
            weight_count = input_size * output_size
            weights = remaining[:weight_count].reshape(input_size, output_size)
            remaining = remaining[weight_count:]
            if depth == 0 and architecture.has_embedding:
                bias = np.zeros(output_size, theta.dtype)
            else:
                bias, remaining = remaining[:output_size], remaining[output_size:]
            layers.append((weights, bias))
        return cls(architecture, layers, remaining[: architecture.sizes[-1]])

    def compute_activations(self, inputs: Array) -> list[Array]:
        """Return the scaled `inputs`, each hidden layer's activations and the network's outputs.

        `inputs` is one observation or a batch, without action masks. Indices are not scaled.
        """
        if self._embedding is not None:
            outputs = self._embedding[inputs]
        else:
            if self._input_scaling:
                shift, scale = self._input_scaling
                inputs = (inputs - shift) / scale
            weights, bias = self.layers[0]
            outputs = inputs.dot(weights) + bias
        activations = [inputs]
        for weights, bias in self._later_layers:
            activations.append(
                hidden := np.maximum(outputs, 0) if self.has_relu else np.tanh(outputs)
            )
            outputs = hidden.dot(weights) + bias
        activations.append(outputs)
        return activations

    def backpropagate(self, activations: list[Array], output_gradient: Array) -> list[Array]:
        """Return the gradient of each layer's pre-activations, for one observation's `activations`."""
        gradients = [output_gradient]
        for (weights, _), hidden in zip(self.layers[:0:-1], activations[-2:0:-1], strict=True):
            slopes = hidden > 0 if self.has_relu else 1 - hidden**2
            # Cast to the weights' dtype, or numpy would copy all the weights to float64.
            gradients.insert(0, weights @ gradients[0].astype(weights.dtype) * slopes)
        return gradients
