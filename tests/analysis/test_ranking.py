"""Tests for `pgviz.analysis.ranking`."""

from itertools import product

import numpy as np
import pytest

from pgviz.analysis.ranking import (
    LearningCurve,
    Ranking,
    compute_t_critical,
    extract_curves,
    rank_candidates,
)
from tests.support.helpers import make_trained_run


@pytest.mark.parametrize(
    ("degrees_of_freedom", "t"), [(1, 12.706), (2, 4.303), (4, 2.776), (9999, 1.960)]
)
def test_critical_values_match_student_t_table(degrees_of_freedom, t):
    assert compute_t_critical(degrees_of_freedom) == pytest.approx(t, abs=1e-3)


SCORE_SAMPLERS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "correlated by seed": lambda rng, shape: rng.normal(size=shape) + 3 * rng.normal(size=shape[1]),
    "bernoulli": lambda rng, shape: 500.0 * (rng.random(shape) < 0.5),
    "rare collapses": lambda rng, shape: rng.normal(size=shape) - 1000 * (rng.random(shape) < 0.1),
}


@pytest.mark.parametrize(
    ("distribution", "shape"),
    [
        *product(SCORE_SAMPLERS, [(2, 3), (2, 5)]),  # a false winner is likeliest among two
        ("bernoulli", (2, 2)),
        ("normal", (6, 5)),
        ("rare collapses", (3, 20)),
    ],
)
def test_false_positive_rate_is_within_significance_level(distribution, shape):
    rng = np.random.default_rng(0)
    has_winner = [
        Ranking(SCORE_SAMPLERS[distribution](rng, shape)).winner is not None for _ in range(1000)
    ]
    assert np.mean(has_winner) < 0.07  # 5% plus three standard errors


def test_paired_comparison_detects_difference_despite_seed_variance():
    seed_effects = np.array([0, 100, 200, 300, 400.0])
    scores = np.array([seed_effects, seed_effects + np.array([5, 6, 4, 5, 6]), seed_effects - 50])
    assert (Ranking(scores).order, Ranking(scores).winner) == ([1, 0, 2], 1)


def test_winner_must_also_beat_high_variance_third_candidate():
    scores = np.array([[10, 10.1, 9.9], [9, 9.1, 8.8], [30, -20, 5]])
    assert (Ranking(scores).winner, Ranking(scores).tied_indices) == (None, [2])


def make_curve(steps, scores):
    return LearningCurve(
        np.ones(len(steps)), np.array(steps), *[np.array(scores, float)] * 2, np.zeros(0)
    )


def test_ranking_at_equal_steps_ignores_extra_steps_of_larger_batch():
    small, large = make_curve([10, 20, 30], [1, 2, 3]), make_curve([20, 40, 60], [1, 2, 9])
    by_updates = rank_candidates([[small], [large]], LearningCurve.get_score_at_steps, False)
    assert by_updates.means.tolist() == [3, 9]
    by_steps = rank_candidates([[small], [large]], LearningCurve.get_score_at_steps, True)
    assert (by_steps.at_steps, by_steps.means.tolist()) == (30, [3, 2])
    assert large.compute_mean_score(30) == pytest.approx((20 * 1 + 10 * 2) / 30)


@pytest.mark.parametrize("env", ["corridor", "bandit"])
def test_vectorized_runs_have_separate_step_counts(env):
    run = make_trained_run(5, runs=4, env=env, batch=2, reward_shift=0.5)
    curves = extract_curves(run)
    assert sum(curve.steps[-1] for curve in curves) == run.step_count
    for curve in curves:
        lengths = -curve.returns if env == "corridor" else np.ones(5)
        assert curve.steps.tolist() == (2 * lengths).cumsum().tolist()
