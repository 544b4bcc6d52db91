"""Convert a policy for use outside training: its architecture, a numpy copy and a `state_dict`."""

import numpy as np
import torch
from torch import Tensor, nn

from pgviz.learning.convolution import find_encoder
from pgviz.learning.inputs import (
    Standardize,
    StripMask,
    TabularEmbedding,
)
from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.learning.policies import BernoulliPolicy, CategoricalPolicy, GaussianPolicy
from pgviz.learning.policy_wrapper import UserPolicy
from pgviz.records import Architecture


def _get_input_layer(network: nn.Sequential) -> nn.Module:
    return next(layer for layer in network if not isinstance(layer, StripMask))


def get_architecture(policy: nn.Module) -> Architecture | None:
    """Return the layer sizes and scaling of `policy`, or None if `policy` is not a built-in MLP."""
    if not isinstance(policy, CategoricalPolicy | GaussianPolicy) or find_encoder(policy):
        return None
    input_layer = _get_input_layer(policy.network)
    shapes = [
        layer.weight.T.shape if isinstance(layer, nn.Linear) else layer.weight.shape
        for layer in policy.network
        if isinstance(layer, nn.Linear | nn.Embedding)
    ]
    input_scaling = action_scaling = None
    if isinstance(input_layer, Standardize):
        input_scaling = input_layer.shift.numpy().copy(), input_layer.scale.numpy().copy()
    if isinstance(input_layer, TabularEmbedding):
        input_scaling = np.zeros(1), np.full(1, 1 / TabularEmbedding.GAIN)
    if isinstance(policy, GaussianPolicy):
        action_scaling = policy.centre.numpy(), policy.half_range.numpy()
    sizes = shapes[0][0], *(output_size for _, output_size in shapes)
    has_relu = any(isinstance(layer, nn.ReLU) for layer in policy.network)
    has_embedding = isinstance(input_layer, nn.Embedding)
    return Architecture(
        sizes, has_embedding, input_scaling, action_scaling, "relu" if has_relu else "tanh"
    )


def convert_policy_to_numpy(policy: CategoricalPolicy | GaussianPolicy) -> NumpyNetwork:
    """Return `policy.network` as a `NumpyNetwork`, valid until the parameters of `policy` change."""
    architecture, layers = get_architecture(policy), []
    assert architecture
    for layer in policy.network:
        if isinstance(layer, nn.Linear):
            weights = np.ascontiguousarray(layer.weight.detach().numpy().T)
            layers.append((weights, layer.bias.detach().numpy()))
        elif isinstance(layer, nn.Embedding):
            layers.append(
                (layer.weight.detach().numpy(), np.zeros(layer.embedding_dim, np.float32))
            )
    log_std = policy.log_std.detach().numpy() if isinstance(policy, GaussianPolicy) else np.zeros(0)
    return NumpyNetwork(architecture, layers, log_std)


@torch.no_grad()
def export_state_dict(policy: nn.Module) -> dict[str, Tensor]:
    """Return a `state_dict` of plain layers that maps raw observations to logits or means.

    For a `UserPolicy`, return the wrapped network's `state_dict`.
    """
    if isinstance(policy, UserPolicy):
        return policy.network.state_dict()
    if isinstance(policy, BernoulliPolicy):  # the only observation flattens to [1]
        return {"0.weight": torch.tensor([[0], [policy.theta.item()]]), "0.bias": torch.zeros(2)}
    assert isinstance(policy, CategoricalPolicy | GaussianPolicy)
    layers = [
        (layer.weight, layer.bias)
        if isinstance(layer, nn.Linear)
        else (layer.weight.T, torch.zeros(layer.embedding_dim))
        for layer in policy.network
        if isinstance(layer, nn.Linear | nn.Embedding)
    ]
    input_layer = _get_input_layer(policy.network)
    scaling = input_layer if isinstance(input_layer, Standardize) else None
    tensors: dict[str, Tensor] = {}
    first_index = 0
    if encoder := find_encoder(policy):
        tensors, scaling = encoder.export_layers(scaling)
        first_index = 1 + len(encoder.layers)
    if scaling:
        weight, bias = layers[0]
        scaled_weight = weight / scaling.scale
        layers[0] = (
            scaled_weight,
            (bias - scaled_weight.double() @ scaling.shift.double()).float(),
        )
    if isinstance(input_layer, TabularEmbedding):
        layers[0] = TabularEmbedding.GAIN * layers[0][0], layers[0][1]
    if isinstance(policy, GaussianPolicy):
        weight, bias = layers[-1]
        layers[-1] = policy.half_range[:, None] * weight, policy.centre + policy.half_range * bias
    return tensors | {
        f"{first_index + 2 * depth}.{name}": tensor.clone(memory_format=torch.contiguous_format)
        for depth, layer in enumerate(layers)
        for name, tensor in zip(("weight", "bias"), layer, strict=True)
    }
