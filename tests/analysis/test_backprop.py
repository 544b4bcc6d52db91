"""Tests for `pgviz.analysis.backprop`."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from pgviz.analysis.backprop import trace_network, trace_sigmoid
from pgviz.training.agent_factory import get_agent
from tests.support.networks import NETWORK_SETTINGS, get_trained_run


def compute_objective(update, episode, step):
    """Return w ln π(a|s) at `step` from the torch policy, its distribution, and the agent."""
    agent = get_agent(update.settings)
    agent.vector.load_theta(update.theta_before)
    agent.policy.zero_grad()
    observation = episode.observations[step : step + 1]
    if episode.masks is not None:
        observation = np.c_[observation, episode.masks[step : step + 1]].astype(np.float32)
    distribution = agent.policy(torch.from_numpy(observation))
    log_prob = distribution.log_prob(torch.from_numpy(episode.actions[step : step + 1]))
    return episode.weights[step] * log_prob.sum(), distribution, agent


def assert_close(actual, expected):
    assert np.abs(expected).max() > 0
    assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", NETWORK_SETTINGS)
def test_activations_and_gradients_match_torch(name):
    update = get_trained_run(name).latest_update
    episode = update.episodes[0]
    trace = trace_network(update, episode, step := len(episode) - 1)
    assert_close(trace.policy, episode.policy_before[step])

    value, distribution, agent = compute_objective(update, episode, step)
    if update.is_normal:
        normal = distribution.base_dist
        output_gradients = torch.autograd.grad(value, [normal.loc, normal.scale], retain_graph=True)
        assert_close(trace.gradients, torch.stack(output_gradients, dim=-1)[0].numpy())
    value.backward()
    network = agent.policy.network
    layer_indices = [
        i for i, layer in enumerate(network) if isinstance(layer, nn.Linear | nn.Embedding)
    ]
    for layer_trace, index in zip(trace.layers, layer_indices, strict=True):
        activations = network[: index + 2](torch.from_numpy(episode.observations[step : step + 1]))
        assert_allclose(layer_trace.outputs, activations[0].detach().numpy(), atol=1e-5)
        gradient = network[index].weight.grad.numpy()
        is_linear = isinstance(network[index], nn.Linear)
        assert_close(
            np.outer(layer_trace.inputs, layer_trace.gradients),
            gradient.T if is_linear else gradient,
        )


def test_one_parameter_step_gradients_sum_to_update_gradient():
    update = get_trained_run("corridor").latest_update
    traces = [
        trace_sigmoid(update, episode, t)
        for episode in update.episodes
        for t in range(len(episode))
    ]
    assert sum(trace.theta_gradient for trace in traces) / 2 == pytest.approx(update.gradient[0])
    assert_allclose(
        [t.probability_gradient * t.slope for t in traces], [t.theta_gradient for t in traces]
    )
