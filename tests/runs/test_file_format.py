"""Tests for `pgviz.runs.file_format`."""

import json

import pytest

from pgviz.runs.loading import load_run_trees
from tests.support.helpers import ROOT, make_trained_run

FIXTURES = ROOT / "tests/fixtures"
FORMAT_1_PATH = FIXTURES / "format-1.pgviz"


def test_old_corridor_report_replays_with_identical_returns(report):
    path = FIXTURES / "corridor-0.1.0.json"
    replayed = report("train", "--replay", path)
    assert replayed["runs"][0]["returns"] == json.loads(path.read_text())["runs"][0]["returns"]
    assert replayed["differs_from"] is None


def test_saved_network_resumes_with_critic_and_adam_state(report):
    result = report("train", "--open", FORMAT_1_PATH, "--env", "pendulum", "--updates", 2)
    assert result["runs"][0]["returns"][2:] == pytest.approx([-45.98037, -72.03513], abs=1e-4)


@pytest.mark.parametrize(("env", "updates"), [("corridor", 14), ("pendulum", 2)])
def test_saved_run_is_recomputed_without_divergence(report, env, updates):
    flags = "--env", env, "--from-update", updates, "--updates", 0
    assert report("train", "--open", FORMAT_1_PATH, *flags)["differs_from"] is None


@pytest.mark.parametrize("name", ["format-1.pgviz", "format-2.pgviz"])
def test_formats_1_and_2_load_with_default_task_settings(name):
    runs = [run for tree in load_run_trees(FIXTURES / name) for run in tree.runs]
    task_settings = {
        (r.settings.reward_shift, r.settings.pole_length, r.settings.holes) for r in runs
    }
    assert task_settings == {(0, 0.5, (5, 7, 11, 12))}


def test_format_3_preserves_task_settings(report):
    flags = "--open", FIXTURES / "format-3.pgviz", "--from-update", 3, "--updates", 0
    result = report("train", *flags)
    assert (result["settings"]["holes"], result["settings"]["reward_shift"]) == ([3, 6], -0.1)
    assert result["changes"] == [{"update": 2, "setting": "holes", "value": []}]
    assert result["differs_from"] is None


def test_format_1_loads_all_runs():
    corridor, pendulum = load_run_trees(FORMAT_1_PATH)
    assert [
        run.update_count for run in (corridor.run, *corridor.inactive_branches, pendulum.run)
    ] == [14, 20, 2]
    assert [(change.update, change.value) for change in corridor.run.changes] == [(10, 0.005)]
    replayed = make_trained_run(14, changes=corridor.run.changes)
    assert corridor.run.history.p == pytest.approx(replayed.history.p)
    assert corridor.run.state.running_baseline == pytest.approx(replayed.state.running_baseline)
    assert pendulum.run.state.policy.adam_steps == 80


def test_format_2_loads_all_runs():
    (corridor,) = load_run_trees(FIXTURES / "format-2.pgviz")
    assert [run.update_count for run in corridor.runs] == [3, *[1] * 14]
    assert corridor.run.history.is_inflated_by_time_limit
    assert corridor.run.history.p == pytest.approx(
        make_trained_run(3, max_steps=12, batch=64).history.p
    )


def test_format_5_preserves_corpus_and_votes(report):
    flags = "--open", FIXTURES / "format-5.pgviz", "--from-update", 4, "--updates", 0
    result = report("train", *flags)
    assert result["settings"]["sentences"] == "good film. bad film"
    assert result["differs_from"] is None
    assert result["changes"] == [{"update": 2, "setting": "votes", "value": "0.1/2"}]


def test_format_7_preserves_three_armed_trail(report):
    (tree,) = load_run_trees(path := FIXTURES / "format-7.pgviz")
    expected = make_trained_run(5, changes=tree.run.changes, env="bandit3", payouts="2,1,0")
    assert tree.run.changes[0].value == (0.5, 0.25, 0.25)
    assert tree.run.history.probs == pytest.approx(expected.history.probs, rel=1e-4)
    flags = "--open", path, "--from-update", 4, "--updates", 0
    assert report("train", *flags)["differs_from"] is None
