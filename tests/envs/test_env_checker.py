"""Tests for `pgviz.envs.env_checker`."""

import inspect
import json

import pytest

from pgviz.cli import commands
from pgviz.training import trainer
from tests.support import env_variants
from tests.support.builders import make_configurable_env_settings, train_variant
from tests.support.helpers import CONFIGURABLE_ENV_ID, ROOT


@pytest.mark.parametrize(
    ("env_kwargs", "status", "cause"),
    [
        ({"action": "mixed"}, 2, "unsupported action_space, Tuple"),
        ({"observation": "sequence"}, 2, "flattenable to an array, got Sequence"),
        ({"colour": "red"}, 2, "'colour'"),
        ({"observation": "nothing"}, 2, "configurable_env.py, line"),
        ({"fault": "nan"}, 1, "NaN or infinite reward"),
        ({"fault": "raise"}, 1, "ZeroDivisionError"),
    ],
)
def test_env_error_prints_one_line(capsys, env_kwargs, status, cause):
    arguments = ["train", "--env", CONFIGURABLE_ENV_ID, "--env-kwargs", json.dumps(env_kwargs)]
    assert commands.run_command_line(arguments) == status
    stderr = capsys.readouterr().err
    assert cause in stderr
    assert stderr.count("\n") == 1


def test_window_shows_error_location_and_keeps_running(launch):
    source = (ROOT / "tests/support/configurable_env.py").read_text().splitlines()
    line_number = 1 + next(
        index for index, text in enumerate(source) if "expected error location" in text
    )
    pilot = launch(**make_configurable_env_settings(fault="raise")).run_frames(3)
    assert f"(configurable_env.py, line {line_number}): ZeroDivisionError" in pilot.get_text()
    assert pilot.press("tab").advance_time(1).run.update_count > 0


@pytest.mark.parametrize(
    ("class_name", "method_name", "advice"),
    [
        ("OldStep", "step", "Return five"),
        ("OldReset", "reset", "seed=None, options=None"),
        ("NoOptions", "reset", "seed=None, options=None"),
        ("NoInfo", "reset", "return observation, {}"),
        ("WrongShape", "", "shape (2,)"),
        ("NoneReward", "", "None as its reward"),
        ("RewardWithGradient", "", "reward.item()"),
    ],
)
def test_invalid_env_interface_is_bad_input(
    pgviz, capsys, tmp_path, class_name, method_name, advice
):
    env_class = getattr(env_variants, class_name)
    line_number = inspect.getsourcelines(getattr(env_class, method_name, env_class))[1]
    env = f"tests.support.env_variants:{class_name}"
    assert pgviz("train", "--env", env, "--report", tmp_path / "r.json") == 2
    stderr = capsys.readouterr().err
    assert f"env_variants.py, line {line_number}: " in stderr
    assert advice in stderr
    assert not (tmp_path / "r.json").exists()


@pytest.mark.parametrize(
    "env_kwargs",
    [
        {"observation_type": type_name}
        for type_name in ("array", "list", "tensor", "float", "buffer")
    ]
    + [{"reward_type": type_name} for type_name in ("array", "tensor")],
)
def test_nonstandard_types_give_same_returns(env_kwargs):
    assert train_variant("NonstandardTypes", env_kwargs=env_kwargs) == train_variant("Lift")


def test_non_numeric_observations_are_omitted_with_warning(capsys):
    assert train_variant("WithSign") == train_variant("Lift")
    assert "omits non-numeric observations: “sign”, “lift part 0”" in capsys.readouterr().err


def test_report_status_is_failed_after_internal_error(report, monkeypatch, capsys):
    def raise_after_first_job(job):
        return trainer.run_training_job(job) if job.state is None else 1 / 0

    monkeypatch.setattr("pgviz.training.jobs.run_training_job", raise_after_first_job)
    monkeypatch.setattr("pgviz.api.execution.JOB_SECONDS", 0)
    assert report("train", "--updates", 3, status=1)["status"] == "failed"
    assert "Traceback" in capsys.readouterr().err


def test_float32_reward_threshold_is_saved(report, tmp_path):
    flags = "--env", "tests.support.configurable_env:Goal-v0", "--updates", 1
    report("train", *flags, "--batch", 2, "--save", tmp_path / "a.pgviz")
    assert report("train", "--open", tmp_path / "a.pgviz", *flags)["updates"] == 2
