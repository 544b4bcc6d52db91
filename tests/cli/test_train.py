"""Tests for the `pgviz train` command."""

import pytest


def test_report_contains_every_update_and_last_episode(report):
    result = report("train", "--env", "CartPole", "--updates", 3, "--batch", 4)
    assert (result["status"], result["updates"], result["episodes"]) == ("ok", 3, 12)
    assert result["steps"] == 4 * sum(result["runs"][0]["returns"])
    episode = result["episode"]
    assert (episode.pop("update"), episode.pop("terminated")) == (2, True)
    assert len(episode) == 8
    assert len({len(column) for column in episode.values()}) == 1


def test_until_solved_stops_early_or_exits_1(report):
    assert report("train", "--until-solved", "--batch", 64, "--start-p", 0.58)["updates"] == 2
    assert not report("train", "--until-solved", "--updates", 5, status=1)["runs"][0]["solved"]


def test_collapsed_run_exits_0(report):
    assert report("train", "--lr", 10, "--updates", 5)["status"] == "collapsed"


@pytest.mark.parametrize(("env", "seeds"), [("corridor", [5, 5, 5]), ("cartpole", [5, 6, 7])])
def test_multiple_runs_are_independent_and_replayable(report, tmp_path, env, seeds):
    result = report(
        "train", "--env", env, "--runs", 3, "--updates", 4, "--seed", 5, name="many.json"
    )
    assert [run["seed"] for run in result["runs"]] == seeds
    assert len({tuple(run["returns"]) for run in result["runs"]}) == 3
    assert result["episodes"] == 12 * result["settings"]["batch"]
    assert report("train", "--replay", tmp_path / "many.json")["runs"] == result["runs"]
