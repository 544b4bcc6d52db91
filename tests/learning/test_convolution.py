"""Tests for `pgviz.learning.convolution`, and for users' policies that take images."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import pgviz
from pgviz.learning.convolution import find_encoder
from pgviz.learning.inputs import PooledStandardize
from pgviz.learning.policy_export import export_state_dict
from pgviz.runs.loading import load_run_trees
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.training.agent_factory import get_agent
from pgviz.training.trainer import load_policy
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import make_trained_run
from tests.support.image_envs import make_beacon_options

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"
LARGE_IMAGE = {"encoding": "rgb", "zoom": 10}


@pytest.mark.parametrize("method", BUILT_IN_METHODS)
def test_every_method_updates_the_kernels_within_max_kl(method):
    options = make_beacon_options({"encoding": "dict"}, network="conv", method=method, max_kl=0.01)
    run = make_trained_run(3, **options)
    update = run.latest_update
    assert run.status == "ok", run.failure
    assert (update.theta_before[:100] != update.theta_after[:100]).any()
    before = np.vstack([episode.policy_before for episode in update.episodes])
    after = np.vstack([episode.policy_after for episode in update.episodes])
    assert 0 < (before * np.log(before / after)).sum(axis=1).mean() <= 0.0101


def test_convolutional_policy_learns_and_is_returned():
    options = make_beacon_options(
        {"encoding": "planes"}, network="conv", batch=32, gamma=0, max_kl=0.1
    )
    result = pgviz.train(updates=15, **options)
    assert np.mean(result.returns[-3:]) > 3.2  # a random policy scores 2
    assert result.policy(torch.zeros(2, 60)).probs.shape == (2, 3)


@pytest.mark.parametrize(
    ("env_kwargs", "overrides"),
    [
        (LARGE_IMAGE, {}),
        ({"encoding": "dict"}, {"frame_stack": 2, "hidden": "none"}),
        ({"encoding": "rgb", "is_continuous": True}, {"scaling": "bounds", "hidden": "8,8"}),
    ],
)
def test_export_loads_into_the_documented_layers(tmp_path, env_kwargs, overrides):
    run = make_trained_run(3, **make_beacon_options(env_kwargs, network="conv", **overrides))
    policy, (image,) = load_policy(run.policy_snapshot), run.world.images
    torch.save(export_state_dict(policy), path := tmp_path / "policy.pt")
    encoder, head = runpy.run_path(EXAMPLES / "load_conv_policy.py")["load_conv_policy"](path)
    rows = run.latest_update.picks["best"].observations
    others = torch.from_numpy(np.delete(rows, image.indices.ravel(), axis=1))
    with torch.no_grad():
        outputs = head(
            torch.hstack([encoder(torch.from_numpy(image.extract_images(rows))), others])
        )
        distribution = policy(torch.from_numpy(rows))
    if run.world.bounds:
        assert_allclose(outputs, distribution.mean, atol=1e-5)
    else:
        assert_allclose(outputs.softmax(1), distribution.probs, atol=1e-5)


def test_pooled_statistics_equal_those_of_all_pixels_so_far():
    rows = np.random.default_rng(0).normal([0, 5, 9], 2, (40, 3)).astype(np.float32)
    layer = PooledStandardize(np.array([0, 1, 0]))
    for batch in np.split(rows, [10]):
        layer.update_statistics(batch)
    groups = rows[:, ::2], rows[:, 1], rows[:, ::2]
    assert_allclose(layer.shift, [group.mean() for group in groups], rtol=1e-5)
    assert_allclose(layer.std, [group.std() for group in groups], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "is_convolutional"),
    [
        (make_beacon_options(LARGE_IMAGE), False),
        (make_beacon_options(LARGE_IMAGE, network="conv"), True),
        ({"env": "pong"}, False),
        ({"env": "pong", "network": "conv"}, True),
    ],
)
def test_network_selection(options, is_convolutional):
    agent = get_agent(make_settings(options))
    assert agent.is_convolutional == bool(find_encoder(agent.critic)) == is_convolutional


def test_convolution_requires_an_image():
    with pytest.raises(BadInputError, match="--network conv requires an image"):
        get_agent(make_settings({"env": "cartpole", "network": "conv"}))


@pytest.mark.parametrize("name", ["format-3-gymnasium", "format-7"])
def test_old_saved_runs_keep_their_networks(name):
    for run_tree in load_run_trees(ROOT / f"tests/fixtures/{name}.pgviz"):
        run = run_tree.run
        assert run.settings.network == "mlp"
        assert get_agent(run.settings).vector.size == run.state.policy.theta.size


@pytest.mark.parametrize(
    ("class_name", "encoding"),
    [("StartsWithConvolution", "rgb"), ("ReshapesFlatInput", "rgb"), ("TakesFeatures", "dict")],
)
def test_user_convolution_receives_the_image_channel_first(class_name, encoding):
    policy = f"tests.support.image_envs:{class_name}"
    run = make_trained_run(1, **make_beacon_options({"encoding": encoding}, policy=policy))
    rows, received = run.latest_update.picks["best"].observations, []
    policy = load_policy(run.policy_snapshot)
    with policy.network[0].register_forward_pre_hook(lambda _, inputs: received.extend(inputs)):
        policy(torch.from_numpy(rows))
    assert_array_equal(received[0], rows[:, -90:].reshape(-1, 5, 6, 3).transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    "policy",
    [f"{EXAMPLES}/my_conv_net.py:ConvNet", "tests.support.image_envs:NamesFlatSizeAsShape"],
    ids=["shape", "flat size"],
)
def test_policy_that_names_observation_shape_trains_in_pong(policy):
    run = make_trained_run(1, env="pong", batch=2, policy=policy)
    assert run.latest_update.picks["best"].attributions.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (make_beacon_options(), r"height, width\) = \(2, 1, 5, 6\)"),
        ({"env": "cartpole"}, "the observation contains no image"),
    ],
)
def test_mismatched_convolution_reports_the_input_shape(options, message):
    policy = "tests.support.image_envs:StartsWithConvolution"
    with pytest.raises(BadInputError, match=message):
        get_agent(make_settings(options | {"policy": policy}))
