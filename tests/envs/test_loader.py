"""Tests for `pgviz.envs.loader`."""

import sys

import gymnasium as gym
import numpy as np
import pytest

import pgviz as api
from pgviz.cli import commands
from pgviz.plugins import user_code
from pgviz.runs.command_line import make_arguments
from pgviz.training import trainer
from pgviz.worlds import find_world
from tests.support.builders import train_variant
from tests.support.helpers import CONFIGURABLE_ENV_ID, ROOT, make_trained_run

LIFT_SOURCE = """
import gymnasium as gym
from tests.support import env_variants

class Lift(env_variants.Lift):
    pass
"""
REGISTERED_SOURCE = LIFT_SOURCE + "gym.register('Lift-v0', {}, max_episode_steps=2)\n"


def test_replay_imports_code_only_if_env_flag_names_it(report, tmp_path, capsys):
    original = report("train", "--env", CONFIGURABLE_ENV_ID, "--updates", 2, name="odd.json")
    assert commands.run_command_line(["train", "--replay", str(tmp_path / "odd.json")]) == 2
    assert "--env" in capsys.readouterr().err
    assert (
        report("train", "--replay", tmp_path / "odd.json", "--env", CONFIGURABLE_ENV_ID)["runs"]
        == original["runs"]
    )


def test_documented_example_env_is_solved(report, monkeypatch):
    monkeypatch.chdir(ROOT / "docs/examples")
    result = report("train", "--env", "my_world:Target-v0", "--until-solved")
    assert np.mean(result["runs"][0]["returns"][:3]) < -10


def test_missing_box2d_error_has_install_command(monkeypatch):
    def make_lander():
        raise gym.error.DependencyNotInstalled("Box2D is not installed, run `pip install swig`")

    with pytest.raises(ValueError, match="Box2D") as error:
        api.train(env=make_lander)
    assert "pip install --no-build-isolation box2d-py" in str(error.value)


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Return a function that writes a module into a new working directory, and undo its imports
    afterwards.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    registry, modules = dict(gym.registry), set(sys.modules)

    def write_file(name, source=LIFT_SOURCE):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
        trainer.clear_user_code_caches()

    yield write_file
    gym.registry.clear()
    gym.registry.update(registry)
    for name in set(sys.modules) - modules:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("file", "env"),
    [
        ("Lift.py", "Lift.py"),
        ("my worlds/lift.py", "my worlds/lift.py:Lift"),
        ("lift.py", "lift:Lift"),
        ("worlds/lift.py", "worlds.lift:Lift"),
    ],
)
def test_unregistered_class_is_loaded(write_module, file, env):
    write_module(file)
    assert make_trained_run(2, env=env, batch=6).history.returns.tolist() == train_variant("Lift")


@pytest.mark.parametrize(
    ("file", "env", "entry_point"),
    [
        ("worlds/shaft.py", "worlds/shaft.py", "Lift"),
        ("worlds/tower.py", "worlds/tower.py", "'tower:Lift'"),
        ("worlds/block.py", "worlds/block.py:Lift-v0", "lambda: Lift()"),
        ("main.py", "main:Lift-v0", "'main:Lift'"),
        ("2_lift.py", "2_lift:Lift-v0", "Lift"),
    ],
)
def test_registered_env_keeps_step_limit_for_any_file_name(write_module, file, env, entry_point):
    sys.path.insert(0, str(ROOT))  # contains pgviz's main.py
    write_module(file, REGISTERED_SOURCE.format(entry_point))
    assert make_trained_run(1, env=env, batch=6).latest_update.lengths.max() == 2


def test_file_in_package_can_use_relative_imports(write_module):
    write_module("building/__init__.py", "")
    write_module("building/base.py")
    write_module("building/top.py", "from .base import Lift\nclass Express(Lift): pass")
    assert make_trained_run(1, env="building/top.py", batch=2).status == "ok"


@pytest.mark.parametrize(
    ("source", "env", "message"),
    [
        (
            LIFT_SOURCE + "class Hoist(env_variants.Lift): pass",
            "a.py",
            "2 environments: Hoist, Lift",
        ),
        (LIFT_SOURCE, "a.py:Lyft", "Lift"),
        ("x = 1", "a.py", "no subclass of gymnasium.Env"),
        (LIFT_SOURCE, "b.py", "File 'b.py' was not found"),
        ("\nimport gym", "a.py", "a.py, line 2: the legacy gym package"),
    ],
)
def test_unresolvable_env_reference_prints_error_message(
    write_module, pgviz, capsys, source, env, message
):
    write_module("a.py", source)
    assert pgviz("train", "--env", env) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["Old-v0", "Old"])
def test_legacy_gym_env_error_suggests_gymnasium(write_module, pgviz, capsys, name):
    write_module("gym/core.py", "class Env: pass")
    write_module("gym/__init__.py", "from gym.core import Env\ndef register(*_): pass")
    write_module(
        "old.py", "import os\nimport gym\nclass Old(gym.Env): pass\ngym.register('Old-v0', Old)"
    )
    assert pgviz("train", "--env", f"old.py:{name}") == 2
    stderr = capsys.readouterr().err
    assert "old.py, line 2" in stderr
    assert "import gymnasium as gym" in stderr


def test_windows_path_is_not_split_at_drive_colon():
    assert user_code.split_reference(r"C:\x\a.py:Walk") == (r"C:\x\a.py", "Walk")
    assert user_code.split_reference(r"C:\x\A.PY") == (r"C:\x\A.PY", "")
    assert user_code.require_trusted("env", r"C:\x\a.py:Walk", ["b/a.py:Walk"]) == "b/a.py:Walk"


def test_saved_env_file_is_imported_only_if_env_flag_names_it(
    write_module, pgviz, report, tmp_path, capsys
):
    write_module("w/lift.py", LIFT_SOURCE + "open('ran', 'w').close()")
    find_world("w/lift.py")
    assert not (tmp_path / "ran").exists()
    flags = "--env", "w/lift.py", "--batch", 4
    original = report("train", *flags, "--updates", 2, "--save", "a.pgviz", name="a.json")
    arguments = make_arguments(make_trained_run(2, env="w/lift.py", batch=4), 2)
    (tmp_path / "a.toml").write_text('env = "w/lift.py "')
    (tmp_path / "ran").unlink()
    trainer.clear_user_code_caches()
    for source in (("--open", "a.pgviz"), ("--replay", "a.json"), ("--settings", "a.toml")):
        assert pgviz("train", *source) == 2
        assert "pass the reference to --env" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()

    assert report("train", "--replay", "a.json", *flags[:2])["runs"] == original["runs"]
    assert report("train", *arguments[:-1], "--updates", 0)["runs"] == original["runs"]
    assert len(report("evaluate", "--open", "a.pgviz", *flags[:2], "--episodes", 5)["scores"]) == 5
