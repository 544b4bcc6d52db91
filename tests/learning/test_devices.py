"""Tests for `pgviz.learning.devices`."""

import pytest
import torch
from torch import nn

import pgviz as api


def make_policy_class(device):
    class Net(nn.Module):
        def __init__(self, n_observations, n_actions):
            super().__init__()
            self.layer = nn.Linear(n_observations, n_actions)
            self.to(device)

        def forward(self, observations):
            return self.layer(observations.to(device))

    return Net


@pytest.mark.parametrize("device", ["cuda", "mps", torch.device("cuda", 0), "meta"], ids=str)
def test_policy_moved_to_accelerator_trains_on_cpu(device):
    def get_returns(device):
        try:
            return api.train(env="cartpole", updates=3, policy=make_policy_class(device)).returns
        except (ValueError, RuntimeError, TypeError) as error:
            return str(error)

    assert get_returns(device) == get_returns("cpu")


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_default_device_is_ignored_and_restored(env):
    expected = api.train(env=env, updates=2).returns
    torch.set_default_device("meta")
    try:
        returns = api.train(env=env, updates=2).returns
    except (RuntimeError, TypeError) as error:
        returns = str(error)
    finally:
        device = torch.empty(0).device
        torch.set_default_device(None)
    assert (returns, device.type) == (expected, "meta")


@pytest.mark.usefixtures("isolated_imports")
def test_policy_file_setting_default_device_trains(pgviz, tmp_path):
    source = "import torch\ntorch.set_default_device('meta')\nNet = torch.nn.Linear"
    (tmp_path / "device_net.py").write_text(source)
    try:
        flags = "--env", "cartpole", "--policy", "device_net.py:Net", "--updates", 1
        assert pgviz("train", *flags) == 0
    finally:
        torch.set_default_device(None)
