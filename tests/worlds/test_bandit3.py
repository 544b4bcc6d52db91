"""Tests for `pgviz.worlds.bandit3` and `pgviz.worlds.simplex`."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from pgviz.analysis.diagnosis import diagnose_run
from pgviz.analysis.simplex_metrics import compute_simplex_metrics
from pgviz.lessons.reference import bandit3 as reference
from pgviz.runs.changes import Change
from pgviz.runs.command_line import make_arguments
from pgviz.runs.run import Run
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.simplex import (
    SimplexObjective,
    compute_exact_trail,
    compute_flow_line,
    compute_softmax,
)
from tests.support.helpers import make_trained_run

START = 0.02, 0.18, 0.8
REGULARIZED = SimplexObjective((1, 0.8, 0), START, entropy=0.3, kl=0.2)


def test_reference_values_are_reproduced():
    comparisons = [*reference.compare_exact_values(), *reference.compare_mean_estimates()]
    assert [each for each in comparisons if not each.is_within_tolerance] == []


def test_regularized_gradient_matches_finite_differences():
    def compute_objective(logits):
        probs = compute_softmax(logits)
        return probs @ (np.array([1, 0.8, 0]) - 0.3 * np.log(probs) - 0.2 * np.log(probs / START))

    logits = np.array([0.3, -1, 0.5])
    expected = [
        (compute_objective(logits + h) - compute_objective(logits - h)) / 2e-6
        for h in 1e-6 * np.eye(3)
    ]
    assert REGULARIZED.compute_gradient(compute_softmax(logits)) == pytest.approx(expected)
    assert REGULARIZED.compute_gradient(REGULARIZED.optimal_probs) == pytest.approx([0] * 3)


def test_damped_natural_gradient_solves_fisher_system():
    probs = np.array(START)
    matrix = np.diag(probs + 0.1) - np.outer(probs, probs)
    direction = replace(REGULARIZED, damping=0.1).compute_direction(probs)
    assert matrix @ direction == pytest.approx(REGULARIZED.compute_gradient(probs))


@pytest.mark.parametrize("objective", [reference.PLAIN, reference.NATURAL, REGULARIZED])
def test_flow_line_ends_at_optimum(objective):
    assert compute_flow_line(objective, START)[-1] == pytest.approx(
        objective.optimal_probs, abs=0.01
    )


def test_flow_line_follows_small_exact_updates():
    trail = compute_exact_trail(reference.PLAIN, START, 0.2)
    highest_arm_2 = compute_flow_line(reference.PLAIN, START)[:, 1].max()
    assert highest_arm_2 == pytest.approx(trail[:, 1].max(), abs=0.002)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("payouts", value) for value in ("1,2", "1,2,nan", "a,b,c", "1,2,1e9", 3, [1, True, 0])),
        *(("start_probs", value) for value in ("0,0.5,0.5", "0.5,0.5,0.5", "-1,1,1", "", "inf")),
    ],
)
def test_invalid_triple_is_rejected(name, value):
    with pytest.raises(BadInputError, match=f"{name.replace('_', '-')}.*Expected 3"):
        make_settings({"env": "bandit3", name: value})


def test_settings_and_changes_require_bandit3():
    with pytest.raises(BadInputError, match="requires --env bandit3"):
        make_settings({"payouts": "1,2,3"})
    with pytest.raises(BadInputError, match="requires --env bandit3"):
        Run(make_settings({}), [Change(1, "probs", "uniform")])
    with pytest.raises(BadInputError, match="Invalid value for probs"):
        Run(make_settings({"env": "bandit3"}), [Change(1, "probs", "1,0,0")])


@pytest.mark.parametrize(
    ("values", "goal"), [({}, 0.98), ({"payouts": [-5, 10, 0]}, 9), ({"goal": 0.5}, 0.5)]
)
def test_goal_follows_payouts(values, goal):
    assert Run(make_settings({"env": "bandit3", **values})).world.goal == goal


def test_plateau_is_neither_solved_nor_collapsed():
    run = make_trained_run(20, env="bandit3", start_probs="0.0005,0.999,0.0005")
    assert (run.status, run.history.is_solved) == ("ok", False)
    assert make_trained_run(2, env="bandit3", start_probs="1e-9,1,1e-9").status == "collapsed"


def test_lower_score_from_entropy_is_not_diagnosed():
    run = make_trained_run(
        80,
        changes=[Change(50, "entropy", 1), Change(50, "lr", 0.5)],
        env="bandit3",
        method="natural",
    )
    assert run.history.recent_scores[0] < 0.9
    assert diagnose_run(run) is None


def test_metrics_describe_run_and_exact_updates():
    run = make_trained_run(60, env="bandit3", method="natural", batch=1000)
    metrics = compute_simplex_metrics(run, run.history.probs)
    assert metrics["arm 1"] > 0.99 > metrics["highest arm 2"] > 0.5
    assert (metrics["exact updates"], metrics["best arm 1"]) == (22, 1)


def test_command_line_reproduces_run_and_report_has_probs(report, tmp_path):
    changes = [Change(3, "probs", (0.5, 0.25, 0.25))]
    run = make_trained_run(
        6, changes=changes, env="bandit3", payouts="-1,2,0", start_probs="uniform"
    )
    flags = make_arguments(run, 6)[:-3]
    result = report("train", *flags, "--updates", 6, "--csv", path := tmp_path / "curve.csv")
    assert result["runs"][0]["probs"] == run.history.probs[-1, 0].tolist()
    rows = csv.DictReader(path.read_text().splitlines())
    assert [float(row["prob_2"]) for row in rows] == run.history.probs[:, 0, 1].tolist()
