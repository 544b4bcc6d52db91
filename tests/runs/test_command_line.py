"""Tests for `pgviz.runs.command_line`."""

import shlex
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgviz.runs import loading, saving
from pgviz.runs.changes import Change
from pgviz.runs.command_line import make_arguments, make_command_line
from pgviz.runs.run import Run
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import make_trained_run

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(
    st.dictionaries(st.text(), JSON_VALUES | st.sampled_from(["8", "true", "a b", 'it\'s "%x%"']))
)
def test_env_kwargs_round_trip_without_shell_metacharacters(env_kwargs):
    run = Run(make_settings({"env": "FrozenLake-v1", "env_kwargs": env_kwargs}))
    arguments = make_arguments(run, 0)
    text = dict(zip(arguments[::2], arguments[1::2], strict=False)).get("--env-kwargs")
    assert not set(text or "") & set('"`$%\n')
    assert make_settings({"env": "FrozenLake-v1", "env_kwargs": text}) == run.initial_settings


def test_windows_command_has_only_outer_quotes(monkeypatch):
    kwargs = {"desc": ["SF", "HG"], "is_slippery": False}
    run = Run(make_settings({"env": "FrozenLake-v1", "env_kwargs": kwargs}))
    monkeypatch.setattr(sys, "platform", "win32")
    assert ' --env-kwargs "desc=[SF,HG],is_slippery=false" ' in make_command_line(run, 0)
    assert shlex.split(make_command_line(run, 0))[1:] == make_arguments(run, 0)


def make_run_with_votes(vote_count):
    votes = [f"{n % 30}.1.2.3.4/5.6.7.{n % 29}" for n in range(vote_count)]
    counts = [*range(1, vote_count + 1), vote_count - 2]
    changes = [Change(update, "votes", ",".join(votes[:n])) for update, n in enumerate(counts)]
    return make_trained_run(1, changes=changes, env="words", batch=2)


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.usefixtures("clean_code_caches")
def test_command_and_file_sizes_are_linear_in_vote_count(report, tmp_path):
    run = make_run_with_votes(110)
    saving.save_snapshot([[run]], tmp_path / "a.pgviz")
    command = make_command_line(run, 1)
    assert len(command) < 40 * 110
    assert len(zipfile.ZipFile(tmp_path / "a.pgviz").read("pgviz.json")) < 100 * 110
    assert loading.load_run_trees(tmp_path / "a.pgviz")[0].run.changes == run.changes
    report("train", *shlex.split(command)[1:-1], "--updates", 0, "--save", "b.pgviz")
    assert loading.load_run_trees(tmp_path / "b.pgviz")[0].run.changes == run.changes


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.usefixtures("clean_code_caches")
def test_command_over_length_limit_opens_saved_file(launch, report, capsys):
    sentences = ". ".join(["the tea is hot"] * 10_000)
    launch(env="words", sentences=sentences, paused=True).press("u", "u", "ctrl+c").run_frames(1)
    command = capsys.readouterr().out
    assert len(command) < 500
    assert report("train", *shlex.split(command)[1:-1], "--updates", 0)["updates"] == 2


def test_copied_command_reproduces_displayed_run(launch, report, capsys):
    pilot = launch(paused=True, seed=4, gamma_t=True, gamma=0.9).press(
        "u", "]", "a", "u", "l", "u", "ctrl+c"
    )
    _, *arguments = shlex.split(capsys.readouterr().out)
    result = report("--headless", "--seconds", 0.2, *arguments)
    assert result["episode"]["weights"] == pilot.playhead.episode.weights.tolist()
    assert result["runs"][0]["p"] == pilot.run.p
