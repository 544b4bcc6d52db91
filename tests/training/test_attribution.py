"""Tests for `pgviz.training.attribution` and `pgviz.training.subsampling`."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from pgviz.learning.inputs import Standardize
from pgviz.training import attribution, subsampling
from pgviz.training.agent_factory import get_agent
from tests.support.helpers import make_trained_run
from tests.support.image_envs import STEP_COUNT, make_beacon_options


def train_and_load_policy(env_kwargs, **overrides):
    run = make_trained_run(3, **make_beacon_options(env_kwargs, **overrides))
    agent = get_agent(run.settings)
    agent.vector.load_theta(run.latest_update.theta_before)
    return agent.policy, run.latest_update.picks["best"], run.world.images[0]


@pytest.mark.parametrize(
    ("env_kwargs", "overrides"),
    [
        ({"encoding": "rgb"}, {"network": "mlp"}),
        ({"encoding": "dict", "has_mask": True}, {"network": "mlp", "frame_stack": 2}),
        ({"encoding": "planes"}, {"network": "conv"}),
        (
            {"is_continuous": True},
            {"network": "mlp", "lr": 0.05, "std_lr_scale": 1, "max_kl": "off"},
        ),
    ],
)
def test_attribution_matches_finite_differences(env_kwargs, overrides):
    """Moving one pixel towards the network's zero changes ln π by that fraction of its attribution."""
    policy, episode, image = train_and_load_policy(env_kwargs, **overrides)
    (scaling,) = (layer for layer in policy.modules() if isinstance(layer, Standardize))
    row, pixel_count, fraction = episode.observations[-1], image.height * image.width, 0.01
    offsets = np.zeros((pixel_count, len(row)), np.float32)
    for pixel, indices in enumerate(image.indices.reshape(-1, pixel_count).T):
        offsets[pixel, indices] = fraction * (row - scaling.shift.numpy())[indices]

    @torch.no_grad()
    def compute_log_probs(rows):
        if episode.masks is not None:
            rows = np.hstack([rows, episode.masks[[-1] * len(rows)]])
        actions = torch.from_numpy(episode.actions[[-1] * len(rows)])
        return policy(torch.from_numpy(rows)).log_prob(actions).numpy()

    expected = (compute_log_probs(row + offsets) - compute_log_probs(row - offsets)) / 2 / fraction
    assert np.abs(expected).max() > 1e-3
    assert_allclose(episode.attributions[-1], expected, atol=0.03 * np.abs(expected).max() + 3e-5)


def test_chunked_block_sums_match_plain_autograd(monkeypatch):
    monkeypatch.setattr(attribution, "CHUNK_VALUE_COUNT", 1)
    policy, episode, image = train_and_load_policy({"zoom": 8}, policy="torch.nn:Linear")
    assert image.block_shape == (20, 24)
    for step, row in enumerate(episode.observations):
        inputs = torch.tensor(row, requires_grad=True)
        policy.network(inputs).log_softmax(0)[episode.actions[step]].backward()
        expected = (row * inputs.grad.numpy()).reshape(20, 2, 24, 2).sum(axis=(1, 3))
        assert_allclose(episode.attributions[step], expected.ravel(), atol=1e-6)


@pytest.mark.parametrize("class_name", ["DetachesInput", "UsesNumpy"])
def test_non_differentiable_policy_trains_without_attributions(class_name):
    policy = f"tests.support.image_envs:{class_name}"
    run = make_trained_run(2, **make_beacon_options(policy=policy))
    assert (run.status, run.update_count) == ("ok", 2)
    assert run.latest_update.picks["best"].attributions is None


def test_large_episode_is_subsampled_to_the_budget(monkeypatch):
    options = make_beacon_options({"encoding": "dict", "zoom": 4}, frame_stack=2, network="mlp")
    original = make_trained_run(2, **options).latest_update.picks["best"]
    monkeypatch.setattr(subsampling, "MAX_EPISODE_BYTES", budget := 2000)
    run = make_trained_run(2, **options)
    episode, (image,) = run.latest_update.picks["best"], run.world.images
    assert episode.observations.nbytes <= budget < original.observations.nbytes / 20
    assert_array_equal(episode.attributions, original.attributions)
    clock = run.world.observation_components[0]
    assert clock.extract_values(episode.trajectory, episode.subsampling).tolist() == [0, 1, 2, 3, 4]
    for step in range(STEP_COUNT + 1):
        row, newest_frame = original.get_observation(step), image.indices[-3:]
        assert_array_equal(episode.get_observation(step)[newest_frame], row[newest_frame])
        assert episode.matches_observation(step, row)
        assert not episode.matches_observation(step, row + 1)
