"""The agent's decisions in a match, each recorded as an episode of one step for the panels."""

import numpy as np

from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.records import Array, Episode
from pgviz.worlds.simplex import compute_softmax


def sample_decision(network: NumpyNetwork, observation: Array, rng: np.random.Generator) -> Episode:
    """Sample an action from `network`, with attributions equal to those of `compute_attributions`."""
    activations = network.compute_activations(observation)
    probabilities = compute_softmax(activations[-1].astype(float))
    action = int(rng.random() >= probabilities[0])
    logit_gradient = np.eye(2)[action] - probabilities
    pixel_gradient = network.layers[0][0] @ network.backpropagate(activations, logit_gradient)[0]
    return make_decision(observation, action, probabilities, observation * pixel_gradient)


def make_decision(
    observation: Array, action: int, probabilities: Array, attributions: Array | None = None
) -> Episode:
    """Return an episode of one step, from which nothing is learned."""
    zeros = np.zeros(1)
    return Episode(
        observations=observation[None],
        actions=np.array([action]),
        rewards=zeros,
        returns=zeros,
        baselines=zeros,
        weights=zeros,
        policy_before=probabilities[None],
        policy_after=probabilities[None],
        probability=probabilities[[action]],
        probability_after=probabilities[[action]],
        td_errors=None,
        ratios=None,
        final_observation=observation,
        terminated=False,
        seed=0,
        attributions=None if attributions is None else attributions[None],
    )
