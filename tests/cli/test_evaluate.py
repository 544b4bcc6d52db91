"""Tests for the `pgviz evaluate` command."""

import numpy as np
import pytest

from pgviz.runs import saving
from pgviz.runs.run_tree import RunTree
from tests.support.builders import SAMPLE_POLICIES
from tests.support.helpers import make_trained_run


@pytest.fixture(scope="module")
def save_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "pole.pgviz"
    saving.save_snapshot(
        saving.create_snapshot([RunTree(make_trained_run(15, env="cartpole"))]), path
    )
    return path


def test_corridor_mean_score_matches_exact_value(report, capsys):
    result = report("evaluate", "--start-p", 0.5, "--episodes", 5001, "--reward-shift", 7)
    scores = np.array(result["scores"])
    assert len(scores) == 5001
    assert scores.max() == -3
    assert (result["mean"], result["spread"]) == (scores.mean(), scores.std(ddof=1))
    assert result["mean"] == pytest.approx(-12, abs=4 * result["spread"] / 5001**0.5)
    assert scores[:500].tolist() != scores[500:1000].tolist()
    captured = capsys.readouterr()
    assert "trains nothing" in captured.out
    assert "--reward-shift does not change a score" in captured.err


@pytest.mark.parametrize("p", [0.2, 0.5, 0.586])
def test_greedy_corridor_episodes_are_truncated(report, p):
    result = report("evaluate", "--start-p", p, "--greedy", "--episodes", 3)
    assert (result["scores"], result["cut_off"]) == ([-1000] * 3, 3)


def test_greedy_bandit_episode_selects_argmax_arm(report):
    result = report("evaluate", "--env", "bandit", "--start-p", 0.51, "--greedy", "--episodes", 1)
    assert (result["scores"], result["spread"], result["cut_off"]) == ([3], None, 0)


def test_saved_policy_is_evaluated_with_flag_overrides(report, save_path):
    def evaluate_saved_run(*flags):
        return report("evaluate", "--open", save_path, *flags)

    original_bytes, default_result = save_path.read_bytes(), evaluate_saved_run()
    assert default_result["updates"] == 15
    assert (
        evaluate_saved_run()["scores"]
        == default_result["scores"]
        != evaluate_saved_run("--seed", 1)["scores"]
    )
    assert evaluate_saved_run("--from-update", 1)["mean"] < default_result["mean"] / 2
    assert evaluate_saved_run("--pole-length", 0.05)["mean"] < default_result["mean"] / 2
    assert evaluate_saved_run("--greedy")["mean"] > default_result["mean"]
    truncated_result = evaluate_saved_run("--max-steps", 5)
    assert (truncated_result["mean"], truncated_result["cut_off"]) == (5, 100)
    assert save_path.read_bytes() == original_bytes


def test_custom_policy_is_evaluated_in_gymnasium_env(report):
    flags = (
        "--env",
        "Pendulum-v1",
        "--policy",
        f"{SAMPLE_POLICIES}:Squashed",
        "--max-steps",
        10,
        "--batch",
        2,
    )
    result = report("evaluate", *flags, "--episodes", 5, "--greedy")
    assert len(set(result["scores"])) == result["cut_off"] == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--episodes", 0], "at least 1 and at most 1,000,000"),
        (["--from-update", 3], "requires --open"),
        (["--open", "missing.pgviz"], "Cannot open"),
    ],
)
def test_invalid_input_is_rejected(pgviz, capsys, flags, message):
    assert pgviz("evaluate", *flags) == 2
    assert message in capsys.readouterr().err
