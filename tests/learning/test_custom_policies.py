"""Tests for `--hidden`, `--policy` and `--export`."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from pgviz.runs import loading
from tests.support import sample_policies
from tests.support.builders import assert_same_runs
from tests.support.helpers import ROOT, make_trained_run
from tests.support.legibility import assert_text_is_legible

POLICY_FILE = "tests/support/sample_policies.py"
SMALL_BATCH = {"batch": 3, "max_steps": 12}
ENV_POLICY_PAIRS = [
    ("cartpole", "Layered"),
    ("cartpole", "BernoulliPolicy"),
    ("lake", "Probabilities"),
    ("pendulum", "NormalPolicy"),
    ("pendulum", "Squashed"),
]


@pytest.fixture(autouse=True)
def in_repository_root(monkeypatch):
    monkeypatch.chdir(ROOT)


def get_policy_reference(name):
    return f"{ROOT / POLICY_FILE}:{name}"


@pytest.mark.parametrize(
    ("text", "parameter_count"), [("5,3", 25 + 18 + 8), (" [7] ", 35 + 16), ("none", 10)]
)
def test_hidden_sets_layer_widths(report, tmp_path, text, parameter_count):
    flags = "--env", "cartpole", "--hidden", text, "--updates", 2, "--save", tmp_path / "a.pgviz"
    original = report("train", *flags, name="first.json")
    assert (
        loading.load_run_trees(tmp_path / "a.pgviz")[0].run.state.policy.theta.size
        == parameter_count
    )
    assert report("train", "--replay", tmp_path / "first.json")["runs"] == original["runs"]


def test_documented_example_policy_solves_cartpole(report):
    flags = "--env", "cartpole", "--policy", "docs/examples/my_net.py:Net", "--until-solved"
    assert report("train", *flags)["runs"][0]["solved"]


@pytest.mark.parametrize(("env", "name"), ENV_POLICY_PAIRS)
def test_custom_policy_supports_panels_rewind_race_and_lab(launch, env, name):
    overrides = {
        "env": env,
        "policy": get_policy_reference(name),
        "method": "ppo",
        "epochs": 2,
        **SMALL_BATCH,
    }
    pilot = launch(paused=True, speed="turbo", **overrides).press("u", "u", "u", "n")
    original = pilot.run
    assert_text_is_legible(pilot)
    assert_allclose(original.latest_update.episodes[0].ratios[0, ::4][:1], 1, atol=1e-5)
    assert_same_runs(original, make_trained_run(3, chunk_size=2, **overrides))
    assert_same_runs(pilot.press("home", "u", "u").run, original)
    assert pilot.run.divergence_update is None
    assert_text_is_legible(pilot.press("x", "up").run_frames(5))
    assert "cosine" in pilot.press("escape", "v").run_frames(2).get_text().lower()
    assert "stopped" not in pilot.get_text()


def test_resuming_requires_policy_flag_and_restores_buffers(pgviz, tmp_path, capsys):
    flags = "--env", "cartpole", "--batch", 3, "--max-steps", 12, "--updates", 2
    assert (
        pgviz("train", *flags, "--policy", f"{POLICY_FILE}:Layered", "--save", tmp_path / "a.pgviz")
        == 0
    )
    resume_arguments = (
        "train",
        "--open",
        tmp_path / "a.pgviz",
        "--updates",
        2,
        "--export",
        tmp_path / "a.pt",
    )
    assert pgviz(*resume_arguments) == 2
    assert "pass the reference to --policy" in capsys.readouterr().err
    assert (
        pgviz(
            *resume_arguments,
            "--policy",
            get_policy_reference("Layered"),
            "--save",
            tmp_path / "b.pgviz",
        )
        == 0
    )
    uninterrupted = make_trained_run(
        4, env="cartpole", policy=get_policy_reference("Layered"), **SMALL_BATCH
    )
    assert_same_runs(loading.load_run_trees(tmp_path / "b.pgviz", None)[0].run, uninterrupted)

    network = sample_policies.Layered(4, 2).eval()
    network.load_state_dict(torch.load(tmp_path / "a.pt", weights_only=True))
    episode = uninterrupted.latest_update.episodes[0]
    assert network.layers[2].num_batches_tracked == 4
    probabilities = network(torch.tensor(episode.observations)).softmax(1).detach()
    assert_allclose(probabilities, episode.policy_after, atol=1e-5)


@pytest.mark.parametrize(
    ("env", "widths"),
    [
        ("corridor", [1, 2]),
        ("cartpole", [4, 32, 2]),
        ("lake", [16, 4]),
        ("pendulum", [3, 64, 64, 1]),
        ("MountainCar-v0", [2, 64, 64, 3]),  # has normalized observations
        ("CliffWalking-v1", [48, 4]),
    ],
)
def test_export_loads_into_sequential_on_raw_observations(pgviz, tmp_path, env, widths):
    overrides = {"env": env, "method": "actor-critic", "lr": 0.1, **SMALL_BATCH}
    flags = [
        argument
        for name, value in overrides.items()
        for argument in (f"--{name}".replace("_", "-"), value)
    ]
    assert pgviz("train", *flags, "--updates", 3, "--export", tmp_path / "a.pt") == 0
    layers = [[nn.Linear(*pair), nn.Tanh()] for pair in zip(widths, widths[1:], strict=False)]  # noqa: RUF007
    network = nn.Sequential(*[layer for pair in layers for layer in pair][:-1])
    network.load_state_dict(torch.load(tmp_path / "a.pt", weights_only=True))

    episode = make_trained_run(3, **overrides).latest_update.episodes[0]
    observations = episode.observations
    if observations.ndim == 1:
        observations = [
            gym.spaces.flatten(gym.spaces.Discrete(widths[0]), index) for index in observations
        ]
    outputs = network(torch.tensor(np.array(observations), dtype=torch.float32)).detach()
    if env == "pendulum":
        assert_allclose(outputs, episode.policy_after[..., 0], atol=1e-5)
    else:
        assert np.ptp(episode.policy_after) > 0.01
        assert_allclose(outputs.softmax(1), episode.policy_after, atol=1e-5)


def test_window_export_matches_train_export(pgviz, tmp_path):
    for command in (["train"], ["--headless", "--speed", "turbo"]):
        assert pgviz(*command, "--updates", 3, "--export", tmp_path / f"{len(command)}.pt") == 0
    first_weights, second_weights = (torch.load(path)["0.weight"] for path in tmp_path.glob("*.pt"))
    assert torch.equal(first_weights, second_weights)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            f"--env cartpole --policy {POLICY_FILE}:WrongWidth",
            "(sample_policies.py, line 55): RuntimeError",
        ),
        (
            f"--env cartpole --policy {POLICY_FILE}:OneOutput",
            "shape (2,), expected logits or a Categorical",
        ),
        (
            f"--env pendulum --policy {POLICY_FILE}:Linear",
            "expected a distribution, such as Normal",
        ),
        (f"--env cartpole --policy {POLICY_FILE}:Missing", "no attribute 'Missing'"),
        (f"--policy {POLICY_FILE}:Linear", "requires a world with a policy network"),
        (f"--env lake --policy {POLICY_FILE}:Linear --hidden 4", "--hidden has no effect"),
        ("--env cartpole --policy nowhere.py:Net", "File 'nowhere.py' was not found"),
        ("--env cartpole --policy Net", "FILE.py:Name"),
        ("--env cartpole --hidden 64,-1", "widths from 1 to 4,096"),
        ("--env cartpole --hidden 4096,4096,4096,4096", "above the limit of 40,000,000"),
        ("--env cartpole --hidden 4096 --batch 5000", "Lower --hidden"),
        ("--runs 2 --export a.pt", "Omit --runs"),
    ],
)
def test_invalid_policy_is_rejected_with_cause(pgviz, capsys, flags, cause):
    assert pgviz("train", *flags.split()) == 2
    assert cause in capsys.readouterr().err


def test_saving_policy_file_reloads_it(launch, tmp_path):
    def write_policy(body):
        path.write_text(
            f"from torch import nn\nclass Net(nn.Sequential):\n  def __init__(self, n, m):\n    {body}"
        )

    path = tmp_path / "net.py"
    write_policy("super().__init__(nn.Linear(n, k))")
    pilot = launch(speed="turbo", env="cartpole", policy=f"{path}:Net", **SMALL_BATCH).run_frames(2)
    assert "(net.py, line 4): NameError" in pilot.get_text()
    write_policy("super().__init__(nn.Linear(n, m))  ")
    original = pilot.run_frames(4).run
    assert (original.state.policy.theta.size, original.status) == (10, "ok")
    write_policy("super().__init__(nn.Linear(n, 3), nn.Linear(3, m))")
    assert pilot.run_frames(5).run.state.policy.theta.size == 23
    assert pilot.press("g").run is original


def test_panels_do_not_assume_uniform_or_gaussian_custom_policy(launch):
    assert "50.0%" in launch(paused=True, env="cartpole").get_text()
    assert (
        "50.0%"
        not in launch(
            paused=True, env="cartpole", policy=get_policy_reference("BernoulliPolicy")
        ).get_text()
    )
    for name, is_gaussian in (("NormalPolicy", True), ("Squashed", False)):
        pilot = launch(
            paused=True, env="pendulum", policy=get_policy_reference(name), **SMALL_BATCH
        ).press("u")
        assert ("Not Gaussian" not in pilot.get_text()) == is_gaussian


def test_dropped_file_may_use_only_current_policy(launch, pgviz, tmp_path):
    flags = "--env", "cartpole", "--policy", get_policy_reference("BernoulliPolicy"), "--updates", 2
    assert pgviz("train", *flags, "--save", tmp_path / "a.pgviz") == 0
    for overrides, updates in (({}, 0), ({"policy": get_policy_reference("BernoulliPolicy")}, 2)):
        pilot = launch(paused=True, env="cartpole", **overrides)
        assert pilot.drop_file(tmp_path / "a.pgviz").run.update_count == updates
