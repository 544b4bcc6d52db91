"""Tests for `pgviz.runs.loading`."""

import json
import sys
import zipfile

import pytest

from pgviz.runs import loading, saving
from tests.support import sample_envs
from tests.support.helpers import ROOT, make_trained_run

METHOD_TEMPLATE = """
from pgviz.learning.method import Knob
from pgviz.methods.reinforce import Reinforce

class Custom(Reinforce):
    knobs = {{"{name}": Knob("knob", values={values}, default=1)}}
"""
CUSTOM_ENVS = "tests.support.sample_envs:Target", "tests.support.sample_envs:Delivery"
pytestmark = [
    pytest.mark.usefixtures("in_tmp_directory"),
    pytest.mark.usefixtures("clean_code_caches"),
]


@pytest.mark.parametrize("source", [("--open", "a.pgviz"), ("--replay", "a.json")])
@pytest.mark.parametrize("edit", [("friction", (1, 2, 3)), ("drag", (0, 1))])
def test_setting_removed_from_method_is_dropped_with_warning(
    report, tmp_path, capsys, source, edit
):
    (tmp_path / "custom.py").write_text(METHOD_TEMPLATE.format(name="drag", values=(1, 2, 3)))
    method = "--method", "custom.py:Custom"
    flags = "--drag", 2, "--changes", "1:drag=3", "--updates", 2, "--save", "a.pgviz"
    report("train", *method, *flags, name="a.json")
    (tmp_path / "custom.py").write_text(METHOD_TEMPLATE.format(name=edit[0], values=edit[1]))
    assert report("train", *method, *source)["updates"] >= 2
    assert "'drag' is dropped" in capsys.readouterr().err


@pytest.mark.parametrize("edit", [("friction", (1, 2, 3)), ("drag", (0, 1))])
def test_run_saved_after_hyperparameter_edit_opens(launch, report, tmp_path, edit):
    (path := tmp_path / "custom.py").write_text(
        METHOD_TEMPLATE.format(name="drag", values=(1, 2, 3))
    )
    pilot = launch(paused=True, method=f"{path}:Custom").turn_knob("drag", "up").press("u")
    path.write_text(METHOD_TEMPLATE.format(name=edit[0], values=edit[1]) + "\n")
    pilot.run_frames(2).turn_knob("lr", "up").press("u", "ctrl+s")
    (save_path,) = tmp_path.glob("*.pgviz")
    assert (
        report("train", "--open", save_path, "--method", f"{path}:Custom", "--updates", 1)[
            "updates"
        ]
        == 3
    )


def test_file_with_two_custom_envs_opens_either_and_preserves_both(report, pgviz, tmp_path):
    saving.save_snapshot(
        [[make_trained_run(2, env=env, batch=2)] for env in CUSTOM_ENVS], tmp_path / "a.pgviz"
    )
    flags = "--open", "a.pgviz", "--save", "a.pgviz", "--updates", 1
    for env, expected in zip([*CUSTOM_ENVS, *CUSTOM_ENVS], (3, 3, 4, 4), strict=True):
        assert report("train", *flags, "--env", env)["updates"] == expected
    assert pgviz("train", *flags) == 2


def test_missing_env_file_does_not_block_other_runs(report, tmp_path, capsys):
    (tmp_path / "deleted.py").write_text("from tests.support.sample_envs import Target")
    runs = [make_trained_run(1)], [make_trained_run(2, env="deleted.py:Target", batch=2)]
    saving.save_snapshot(runs, tmp_path / "a.pgviz")
    (tmp_path / "deleted.py").unlink()
    assert report("train", "--open", "a.pgviz", "--updates", 1)["updates"] == 2
    assert "is preserved on save" in capsys.readouterr().err


def test_stable_baselines3_model_is_identified(pgviz, tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "ppo.zip", "w") as archive:
        for name in ("data", "policy.pth", "_stable_baselines3_version"):
            archive.writestr(name, "")
    assert pgviz("train", "--open", "ppo.zip") == 2
    message = capsys.readouterr().err
    assert "Stable-Baselines3 model" in message
    assert "pgviz audit" in message


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fixtures").glob("*.pgviz")), ids=lambda p: p.stem
)
def test_every_format_loads_all_runs_and_resumes_training(report, tmp_path, monkeypatch, path):
    monkeypatch.chdir(ROOT)
    # format-6.pgviz stores its environment under this module name.
    monkeypatch.setitem(sys.modules, "tests.sample_envs", sample_envs)
    document = json.loads(zipfile.ZipFile(path).read("pgviz.json"))
    trees = loading.load_run_trees(path, None)
    assert sum(len(tree.runs) for tree in trees) == sum(map(len, document["timelines"]))
    for run in (tree.run for tree in trees):
        code_flags = [
            f"--{name}={value}"
            for name in ("env", "policy")
            if (value := getattr(run.initial_settings, name))
        ]
        report(
            "train", "--open", path, *code_flags, "--updates", 1, "--save", tmp_path / "new.pgviz"
        )
        resumed_run = loading.load_run_trees(tmp_path / "new.pgviz", None)[0].run
        assert resumed_run.history.returns[:-1].tolist() == run.history.returns.tolist()
        assert (resumed_run.state.policy.theta != run.state.policy.theta).any()
