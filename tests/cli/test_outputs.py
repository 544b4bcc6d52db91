"""Output files: path validation, write failures and protection of existing files."""

import errno
import json
import os

import pytest

from pgviz.runs import loading
from tests.support.helpers import CONFIGURABLE_ENV_ID, ROOT

OUTPUT_FLAGS = "--save", "a.pgviz", "--report", "a.json", "--csv", "a.csv"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize("command", [["train"], ["--headless", "--screenshot", "a.png"]])
@pytest.mark.parametrize(("kwargs", "status"), [({"colour": "red"}, 2), ({"fault": "raise"}, 1)])
def test_run_that_fails_to_start_overwrites_no_file(pgviz, tmp_path, command, kwargs, status):
    line = (
        *command,
        "--env",
        CONFIGURABLE_ENV_ID,
        "--env-kwargs",
        json.dumps(kwargs),
        "--updates",
        2,
        *OUTPUT_FLAGS,
    )
    (tmp_path / "a.png").write_text("original")
    assert pgviz(*line) == status
    assert read_files(tmp_path) == {"a.png": b"original"}
    for name in OUTPUT_FLAGS[1::2]:
        (tmp_path / name).write_text("original")
    assert pgviz(*line) == status
    assert set(read_files(tmp_path).values()) == {b"original"}


@pytest.mark.usefixtures("in_tmp_directory")
def test_tour_outputs_contain_run_of_current_card(report):
    result = report("tour", "--headless", "--card", 9, "--seconds", 0.1, "--save", "a.pgviz")
    run = loading.load_run_trees(ROOT.cwd() / "a.pgviz")[0].run
    assert (run.world.name, run.update_count) == ("cartpole", result["updates"])


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --settings s --report s", "--settings and --report name the same file"),
        ("gradient --settings s --report ./s", "--settings and --report name the same file"),
        ("train --settings s --csv link", "--settings and --csv name the same file"),
        ("tour l --headless --save l", "the lesson and --save name the same file"),
        ("train --settings s --report s.toml", "should end in .json"),
        ("train --save policy.pt", "should end in .pgviz"),
        ("train --csv my_env.py", "should end in .csv"),
    ],
)
def test_conflicting_output_path_or_wrong_suffix_is_rejected(pgviz, tmp_path, capsys, line, cause):
    (tmp_path / "s").write_text("seed = 1")
    (tmp_path / "l").write_text("[[card]]\ntext = 'Hello.'")
    (tmp_path / "link").hardlink_to(tmp_path / "s")
    original_files = read_files(tmp_path)
    assert pgviz(*line.split()) == 2
    assert cause in capsys.readouterr().err
    assert read_files(tmp_path) == original_files


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize("command", [["train"], ["--headless", "--record", "a.mp4"]])
def test_write_failure_does_not_skip_other_outputs(pgviz, tmp_path, monkeypatch, capsys, command):
    def fail_first_fsync(_):
        monkeypatch.setattr(os, "fsync", fsync)
        raise OSError(errno.ENOSPC, "No space left on device")

    fsync = os.fsync
    monkeypatch.setattr(os, "fsync", fail_first_fsync)
    assert pgviz(*command, "--updates", 2, *OUTPUT_FLAGS) == 1
    assert "Could not write a.pgviz: No space left" in capsys.readouterr().err
    assert read_files(tmp_path).keys() == {"a.json", "a.csv", *command[2:]}
