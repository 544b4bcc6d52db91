"""Tests for `pgviz.train`."""

import random
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pgviz
from pgviz.methods.reinforce import Reinforce
from tests.support.helpers import ROOT


def test_import_loads_no_heavy_dependency():
    program = "import sys, pgviz; print({'torch', 'numpy', 'pygame'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "set()\n"
    )


def test_results_match_command_for_typed_and_string_arguments(report):
    flags = "--env cartpole --method ppo --hidden 8,8 --lr 0.03 --gamma-t --batch 4 --updates 3"
    expected = report("train", *flags.split())
    for arguments in (
        {"hidden": [8, 8], "lr": 0.03, "gamma_t": True, "batch": np.int64(4), "updates": 3},
        {"hidden": "8,8", "lr": "0.03", "gamma_t": "true", "batch": "4", "updates": "3"},
    ):
        result = pgviz.train(env="CartPole", method="PPO", **arguments)
        assert result.returns == expected["runs"][0]["returns"]
        assert result.report | {"train_seconds": 0} == expected | {"train_seconds": 0}


def test_result_provides_policy_plot_and_save_file(report, tmp_path):
    result = pgviz.train(env="cartpole", updates=3, changes="1:lr=0.05")
    pgviz.train(env="cartpole", updates=1, seed=1)  # must not affect `result`
    episode = {name: torch.tensor(column) for name, column in result.report["episode"].items()}
    probabilities = (
        result.policy(episode["observations"]).log_prob(episode["actions"]).exp().detach()
    )
    assert_allclose(probabilities, episode["probability_after"], rtol=1e-5)
    assert list(result.plot().axes[0].lines[0].get_ydata()) == result.returns
    assert result._repr_png_().startswith(b"\x89PNG")
    assert repr(result).startswith("CartPole: 3 updates")
    result.save(tmp_path / "a.pgviz")
    assert (
        report("train", "--open", tmp_path / "a.pgviz", "--updates", 0)["runs"]
        == result.report["runs"]
    )


def test_runs_preset_and_export_arguments_are_accepted(tmp_path):
    assert np.shape(pgviz.train(runs=3, updates=2).returns) == (3, 2)
    result = pgviz.train(preset="fast", until_solved=True, export=tmp_path / "a.pt")
    assert result.report["runs"][0]["solved"]
    assert torch.load(tmp_path / "a.pt")["0.weight"].shape == (32, 4)


def test_notebook_classes_can_be_used_and_redefined():
    def run_cell(reward_scale):
        class Guess(gym.Env):
            observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                return np.ones(1, np.float32), {}

            def step(self, action):
                return np.ones(1, np.float32), reward_scale * float(action), True, False, {}

        class Net(nn.Linear):
            pass

        class CustomMethod(Reinforce):
            title = "custom"

        result = pgviz.train(
            env=Guess, policy=Net, method=CustomMethod, updates=15, lr=0.5, batch=8
        )
        assert isinstance(result.policy, Net)
        return result.returns[-1]

    assert (run_cell(1), run_cell(5)) == (1, 5)


def test_global_random_state_and_torch_settings_are_isolated(request):
    def get_global_state():
        settings = torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),  # noqa: NPY002
            torch.get_rng_state().tolist(),
        )
        return settings, generators, np.geterr()

    arguments = {"env": "cartpole", "policy": "tests.support.sample_policies:Layered", "updates": 2}
    expected_returns, thread_count = pgviz.train(**arguments).returns, torch.get_num_threads()
    request.addfinalizer(
        lambda: (torch.set_default_dtype(torch.float32), torch.set_num_threads(thread_count))
    )
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(3)
    with torch.no_grad():
        initial_state = get_global_state()
        assert pgviz.train(**arguments).returns == expected_returns
        assert get_global_state() == initial_state


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"lr": -1}, "above 0"),
        ({"clip": 0.1}, "requires --method ppo"),
        ({"env": "cartpol"}, "Did you mean 'cartpole'"),
        ({"env": "cartpole", "policy": nn.Linear(4, 2)}, "a class"),
        ({"env": gym.spaces.Discrete(2)}, "a class"),
        ({"env": "cartpole", "policy": nn.Tanh}, "cannot be created"),
        ({"method": 3}, "a name"),
    ],
)
def test_invalid_input_raises_value_error(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        pgviz.train(**arguments)


def test_failed_run_raises_runtime_error_with_cause():
    with pytest.raises(RuntimeError, match=r"configurable_env.py, line \d+\): ZeroDivisionError"):
        pgviz.train(env="tests.support.configurable_env:Odd-v0", env_kwargs={"fault": "raise"})
