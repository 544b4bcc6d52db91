"""Tests for `pgviz.training.update.update_observation_statistics` and `--scaling`."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical

import pgviz
from pgviz.runs.changes import Change
from pgviz.runs.loading import load_run_trees
from tests.support.builders import WALK, get_return_curve
from tests.support.helpers import ROOT, make_trained_run


@pytest.mark.parametrize(
    ("method", "update_count", "transforms"),
    [
        ("reinforce", 9, [{"scale": 1000}, {"offset": 1000}, {"scale": 0.001, "bound": 1e6}]),
        ("ppo", 7, [{"scale": 1000, "offset": 1000}]),
    ],
)
def test_returns_are_invariant_to_observation_units_and_bounds(method, update_count, transforms):
    expected = get_return_curve(make_trained_run(update_count, env=WALK, method=method))
    assert expected[0] < -20
    assert expected[-1] > -5.5
    for transform in transforms:
        run = make_trained_run(update_count, env=WALK, method=method, env_kwargs=transform)
        assert get_return_curve(run) == pytest.approx(expected, abs=1)


def test_old_report_replays_with_legacy_defaults(report, tmp_path):
    legacy_settings = {
        "scaling": "bounds",
        "masks": False,
        "max_kl": "off",
        "min_steps": 0,
        "minibatch_steps": 1,
    }
    original = pgviz.train(
        env="Taxi-v4", method="ppo", updates=2, max_steps=20, **legacy_settings
    ).report
    for name in legacy_settings:
        del original["settings"][name]
    (path := tmp_path / "old.json").write_text(json.dumps(original))
    replayed = report("train", "--replay", path)
    assert (replayed["runs"], replayed["differs_from"]) == (original["runs"], None)
    flags = "--env", "Taxi-v4", "--method", "ppo", "--updates", 2, "--max-steps", 20
    assert replayed["runs"] != report("train", *flags)["runs"]


@pytest.mark.parametrize(
    ("name", "scaling"), [("format-3-gymnasium", "bounds"), ("format-4", "observed")]
)
def test_saved_gymnasium_run_keeps_its_scaling(report, name, scaling):
    path = ROOT / f"tests/fixtures/{name}.pgviz"
    assert load_run_trees(path)[0].run.settings.scaling == scaling
    assert (
        report("train", "--open", path, "--from-update", 2, "--updates", 1)["differs_from"] is None
    )


def test_scaling_is_saved_rewound_and_exported(report, tmp_path):
    flags = "--env", WALK, "--method", "ppo", "--batch", 4
    saved_path, export_path = tmp_path / "a.pgviz", tmp_path / "a.pt"
    transform_flags = "--env-kwargs", "scale=50,offset=300"
    uninterrupted = report("train", *flags, *transform_flags, "--updates", 6)
    report(
        "train",
        *flags,
        *transform_flags,
        "--updates",
        5,
        "--save",
        saved_path,
        "--export",
        export_path,
    )
    for rewind_flags in ([], ["--from-update", 2]):
        remaining_updates = 4 if rewind_flags else 1
        resumed = report(
            "train",
            "--open",
            saved_path,
            "--env",
            WALK,
            *rewind_flags,
            "--updates",
            remaining_updates,
        )
        assert resumed["runs"] == uninterrupted["runs"]
    network = nn.Sequential(
        nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2)
    )
    network.load_state_dict(torch.load(export_path, weights_only=True))
    episode = uninterrupted["episode"]
    probabilities = (
        Categorical(logits=network(torch.tensor(episode["observations"])))
        .log_prob(torch.tensor(episode["actions"]))
        .exp()
    )
    assert probabilities.tolist() == pytest.approx(episode["probability"], abs=1e-5)


def test_held_policy_keeps_its_scaling():
    run = make_trained_run(4, changes=[Change(2, "hold", True)], env=WALK)
    assert np.array_equal(run.latest_update.theta_before, run.latest_update.theta_after)
