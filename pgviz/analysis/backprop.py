"""Trace the forward and backward pass for one step, in numpy because the window does not import torch.

Each *gradient* here is w_t ∂ ln π(a_t | s_t) / ∂x, for some intermediate value x.
"""

from dataclasses import dataclass

import numpy as np

from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.records import MASKED_LOGIT, Architecture, Array, Episode, Update
from pgviz.worlds.simplex import compute_softmax


@dataclass(frozen=True, eq=False)
class LayerTrace:
    inputs: Array
    """The layer's inputs after scaling. An index is one-hot encoded."""
    weights: Array
    """The weight matrix, shape (inputs, outputs)."""
    outputs: Array
    """The activations. In the last layer: logits, or means in units of half the action range."""
    gradients: Array
    """The gradient of each pre-activation, equal to the bias gradient. A weight's gradient is this
    value times the weight's input.
    """


@dataclass(frozen=True, eq=False)
class NetworkTrace:
    layers: tuple[LayerTrace, ...]
    policy: Array
    """A row of `Episode.policy_before`, with a multi-discrete action's components concatenated."""
    gradients: Array
    """The gradient of each logit, or of each μ and σ, in the shape of `policy`."""


@dataclass(frozen=True)
class SigmoidTrace:
    """The backward pass of a one-parameter policy, p = σ(θ)."""

    theta: float
    probability_gradient: float
    """The gradient of the chosen action's probability: w / π."""
    slope: float
    """The derivative of the chosen action's probability with respect to θ: ±p(1 − p)."""
    theta_gradient: float
    """The gradient of θ, `probability_gradient` × `slope` = w (a − p)."""


def trace_sigmoid(update: Update, episode: Episode, step: int) -> SigmoidTrace:
    action, weight = int(episode.actions[step]), float(episode.weights[step])
    probabilities = episode.policy_before[step].tolist()
    p_chosen, p_other, sign = probabilities[action], probabilities[1 - action], 2 * action - 1
    # With keyboard control, the chosen action may have π = 0.
    probability_gradient = weight / max(p_chosen, 1e-300)
    theta = float(update.theta_before[0])
    return SigmoidTrace(
        theta, probability_gradient, sign * p_chosen * p_other, sign * weight * p_other
    )


def trace_network(
    update: Update, episode: Episode, step: int, choice_counts: tuple[int, ...] = ()
) -> NetworkTrace:
    """Trace `step` of `episode` at `update.theta_before`.

    `choice_counts` is the size of each component of a multi-discrete action.
    """
    architecture = update.architecture
    assert architecture
    network = NumpyNetwork.from_theta(update.theta_before, architecture)
    parameters, log_std, observation = network.layers, network.log_std, episode.observations[step]
    activations = network.compute_activations(observation)
    if architecture.has_embedding:
        activations[0] = _encode_one_hot(observation, architecture)

    action, weight = episode.actions[step], float(episode.weights[step])
    if architecture.action_scaling:
        centre, half_range = architecture.action_scaling
        mean, std = centre + half_range * activations[-1], half_range * np.exp(log_std, dtype=float)
        z = (action - mean) / std
        policy, score = np.c_[mean, std], np.c_[z / std, (z**2 - 1) / std]
        output_score = score[:, 0] * half_range
    else:
        is_allowed = True if episode.masks is None else episode.masks[step]
        logits = np.where(is_allowed, activations[-1], MASKED_LOGIT)
        component_logits = np.split(logits, np.cumsum(choice_counts, dtype=int)[:-1])
        policy = np.concatenate([*map(compute_softmax, component_logits)])
        is_chosen = np.isin(np.arange(len(policy)), get_logit_indices(action, choice_counts))
        score = (is_chosen - policy) * is_allowed
        output_score = score
    layer_scores = network.backpropagate(activations, output_score)
    layers = (
        LayerTrace(
            activations[layer_index],
            weights,
            activations[layer_index + 1],
            weight * layer_scores[layer_index].astype(float),
        )
        for layer_index, (weights, _) in enumerate(parameters)
    )
    return NetworkTrace(tuple(layers), policy, weight * score)


def get_logit_indices(action: Array | int, choice_counts: tuple[int, ...]) -> Array:
    """Return the index of the logit that `action` selects, one for each of `choice_counts`."""
    return np.ravel(action) + np.cumsum((0, *choice_counts[:-1]))


def _encode_one_hot(index: Array, architecture: Architecture) -> Array:
    """Return the one-hot encoding of `index`, scaled so that a linear layer equals the embedding lookup."""
    one_hot = (np.arange(architecture.sizes[0]) == index).astype(np.float32)
    return one_hot / architecture.input_scaling[1] if architecture.input_scaling else one_hot
