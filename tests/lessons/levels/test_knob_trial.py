"""Tests for `pgviz.lessons.levels.knobs.trial`."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pgviz.lessons.levels.knobs.trial import run_round_jobs
from pgviz.lessons.levels.level import LoadOptions
from pgviz.runs.run import Run
from pgviz.training.trainer import run_training_job
from tests.support.levels import (
    GENERIC_CLAIMS,
    MANUAL_P_LEVEL,
    STEP_BUDGET_LEVEL,
    read_levels,
    run_trial,
)
from tests.support.levels import write_levels as write_levels


@pytest.mark.parametrize(("p", "star_count"), [(0.95, 0), (0.9, 1), (0.5, 2), (0.59, 3), (0.7, 2)])
def test_manual_p_scores_closed_form_value(write_levels, p, star_count):
    (level,) = read_levels(write_levels(MANUAL_P_LEVEL))
    trial = run_trial(level, {"p": p})
    assert trial.compute_measure("score") == pytest.approx((2 * p - 4) / (p * (1 - p)))
    assert level.evaluate_trial(trial).star_count == star_count


def test_one_bandit_update_matches_closed_form(write_levels):
    """From p = 1/2, one update increases θ by α / 2 in every run."""
    (level,) = read_levels(write_levels({"updates": "1"}))
    trial, p = run_trial(level, {"lr": 2}), 1 / (1 + np.exp(-1))
    assert trial.scores == pytest.approx(np.repeat([[2], [1 + 2 * p]], 10, axis=1))
    assert trial.compute_measure("p") == pytest.approx(p)
    assert [star[0].value for star in level.evaluate_trial(trial).claim_results] == pytest.approx(
        [10, 1 + 2 * p, 0]
    )
    assert level.evaluate_trial(trial).star_count == 1


@pytest.mark.parametrize(
    ("claims", "star_count"),
    [
        (["3 runs end above 0", "2 runs end below 0", "1 run ends within 0.5 of 2"], 3),
        (["3 runs end above 0", "3 runs end below 0", "score is above 0"], 1),
        (["4 runs end above 0", "score is above 0", "score is above 0"], 0),
        (["score is above 0", ["score is above 0", "score is above 1"], "score is above 0"], 1),
    ],
)
def test_claims_count_runs_and_each_star_requires_previous_stars(write_levels, claims, star_count):
    (level,) = read_levels(write_levels({"claims": json.dumps(claims), "runs": "5"}))
    trial = run_trial(level, {})
    trial.scores[-1] = [-2, -1, 1, 2, 3]
    assert level.evaluate_trial(trial).star_count == star_count


def test_step_budget_excludes_update_that_exceeds_it(write_levels):
    (level,) = read_levels(write_levels(STEP_BUDGET_LEVEL | {"runs": "3"} | GENERIC_CLAIMS))
    expected = []
    for seed in range(1000, 1003):
        run = Run(level.settings.replace_values({"seed": seed}))
        while run.step_count <= 300:
            p = run.p
            run.apply_progress(run_training_job(run.make_job(1)))
        expected.append(p)
    trial = run_trial(level, {})
    assert trial.compute_measure("p") == pytest.approx(np.mean(expected))
    assert level.evaluate_moves({}) == level.evaluate_trial(trial)


def test_network_score_is_last_batch_mean_for_any_round_count(write_levels):
    path = write_levels(
        {"settings": '{ env = "cartpole", batch = 10 }', "updates": "3", "runs": "2"}
        | GENERIC_CLAIMS
    )
    (level,) = read_levels(path, LoadOptions(seed=7))
    run = Run(level.settings.replace_values({"seed": 8}))
    run.apply_progress(run_training_job(run.make_job(3)))
    scores = run_trial(level, {}).scores
    assert scores[-1, 1] == pytest.approx(run.history.returns[-1, 0])
    assert level.evaluate_moves({}).score == scores[-1].mean()


def test_non_finite_run_scores_negative_infinity(write_levels):
    trial = read_levels(write_levels(STEP_BUDGET_LEVEL))[0].create_trial({})
    trial.apply_results(run_round_jobs(trial.create_jobs()))
    while not trial.is_finished:
        trial.apply_results(
            [replace(result, is_non_finite=True) for result in run_round_jobs(trial.create_jobs())]
        )
    assert trial.compute_measure("score") == -np.inf


def test_training_removes_the_rounding_errors_in_which_cpus_differ(write_levels):
    path = write_levels({"settings": '{ env = "pong", batch = 16 }', "runs": "1"} | GENERIC_CLAIMS)
    (run,) = run_trial(read_levels(path)[0], {}).runs
    policy = run.state.policy
    noise = np.random.default_rng(0).normal(0, 1e-16, policy.theta.shape)
    perturbed_state = replace(run.state, policy=replace(policy, theta=policy.theta * (1 + noise)))
    assert (perturbed_state.policy.theta != policy.theta).any()
    job = run.make_job(5)
    expected, actual = (
        run_training_job(replace(job, state=state)).state.policy.theta
        for state in (run.state, perturbed_state)
    )
    assert (actual == expected).all()


@pytest.mark.parametrize(
    "settings",
    [
        '{ env = "pendulum", batch = 2, max-steps = 10 }',
        '{ env = "lake", method = "actor-critic" }',
        '{ env = "cartpole", method = "natural", batch = 2 }',
        '{ env = "pong", opponent = "self", batch = 2 }',
        '{ env = "MountainCar-v0", batch = 2, max-steps = 10 }',
    ],
)
def test_float64_training_agrees_with_float32(write_levels, settings):
    overrides = {"settings": settings, "runs": "1", "updates": "1", "answer": None}
    (level,) = read_levels(write_levels(overrides | GENERIC_CLAIMS))
    (run,) = run_trial(level, {}).runs
    expected = run_training_job(Run(level.settings).make_job(1))
    assert run.state.policy.theta.dtype == np.float64
    gradient = expected.latest.gradient
    assert run.latest_update.gradient == pytest.approx(gradient, abs=1e-3 * np.ptp(gradient).item())
