"""Reference values of the corridor and the two-armed bandit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pgviz.analysis import book
from pgviz.analysis.in_process import sample_estimates
from pgviz.lessons.presets import load_presets
from pgviz.lessons.reference.comparison import TOLERANCE_STANDARD_ERRORS, Comparison
from pgviz.records import Job
from pgviz.training.agent_factory import get_agent
from pgviz.training.trainer import run_training_job
from pgviz.worlds import bandit, corridor
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.one_parameter import (
    ExactObjective,
    compute_logit,
    compute_moments,
    compute_sigmoid,
    find_optimal_p,
)

SAMPLE_COUNT = 100_000


def compare_exact_values() -> Iterator[Comparison]:
    objective = ExactObjective(corridor.RULES)
    for p, value, gradient in ((0.1, -42.222, 35.778), (0.5, -12, 2), (0.8, -15, -7)):
        yield Comparison(f"J({p})", value, float(objective.compute_value(p)), 5e-4)
        yield Comparison(f"dJ/dθ at p = {p}", gradient, float(objective.compute_gradient(p)), 5e-4)
    yield Comparison("best p", 0.5858, find_optimal_p(objective), 5e-5)
    yield Comparison(
        "J at the best p", -11.657, float(objective.compute_value(find_optimal_p(objective))), 5e-4
    )
    for p, value in zip(corridor.EPSILON_GREEDY_PROBABILITIES, (-82.11, -44.21), strict=True):
        yield Comparison(f"ε-greedy, p = {p}", value, float(objective.compute_value(p)), 5e-3)

    discounted = ExactObjective(corridor.RULES, gamma=0.9)
    yield Comparison("J(0.5) at γ = 0.9", -6.1408, float(discounted.compute_value(0.5)), 5e-5)
    yield Comparison(
        "dJ/dθ at p = 0.5, γ = 0.9", 0.4862, float(discounted.compute_gradient(0.5)), 5e-5
    )
    yield Comparison("best p at γ = 0.9", 0.597, find_optimal_p(discounted), 5e-4)


def compare_sampled_returns() -> Iterator[Comparison]:
    """Compare J with the mean score of sampled episodes."""
    agent = get_agent(make_settings({"batch": 5000}))
    for p, value in ((0.05, -82.11), (0.5858, -11.657), (0.95, -44.21)):
        scores = agent.collect_batch(np.full(4, compute_logit(p)), np.random.default_rng(0)).scores
        error = scores.std() / np.sqrt(scores.size)
        yield Comparison(
            f"mean score at p = {p}", value, scores.mean(), TOLERANCE_STANDARD_ERRORS * error
        )


def compare_published_run() -> Iterator[Comparison]:
    """Compare p with the published run, which uses α = 0.005 and one random number per step from
    `default_rng(0)`.
    """
    published = {50: 0.5561, 100: 0.5088, 150: 0.5814, 200: 0.6037, 250: 0.6154, 300: 0.5207}
    settings = make_settings(load_presets()["published"].settings)
    p = run_training_job(Job(settings, update_count=300)).update_metrics.p[:, 0]
    for episode, value in published.items():
        yield Comparison(f"p after {episode} episodes", value, p[episode - 1], 5e-5)


def compare_corridor_stds() -> Iterator[Comparison]:
    table = {  # p: (std at b = 0, std at b = J, optimal b, std at the optimal b)
        0.1: (116.35, 74.01, -46.23, 73.60),
        0.5: (27.07, 16.64, -12.33, 16.63),
        2 - 2**0.5: (25.74, 15.79, -12.10, 15.78),
        0.8: (34.02, 21.27, -17.29, 20.97),
    }
    objective = ExactObjective(corridor.RULES)
    for p, (std_at_zero, std_at_j, best_b, std_at_best) in table.items():
        yield Comparison(
            f"p = {p:.4g}: best b", best_b, compute_moments(objective, p).optimal_baseline, 0.005
        )
        cases = (
            ("0", 0, std_at_zero),
            ("J", objective.compute_value(p), std_at_j),
            ("best", best_b, std_at_best),
        )
        for name, b, std in cases:
            case = {"start_p": p, "baseline_value": b}
            yield from _compare_stds(f"p = {p:.4g}, b = {name}", std, 0.005, case)

    optimum = {"start_p": 2 - 2**0.5}
    yield from _compare_stds("best p, b = −50", 65.7, 0.3, {**optimum, "baseline_value": -50})
    yield from _compare_stds("best p, total credit", 41.9, 0.3, {**optimum, "credit": "total"})
    for name, mean, values in (
        ("best p, normalized by episode", 0.063, {**optimum, "normalize": "episode"}),
        ("p = 0.5, γ = 0.9, no γᵗ", 1.0482, {"start_p": 0.5, "gamma": 0.9}),
        ("p = 0.5, γ = 0.9, with γᵗ", 0.4862, {"start_p": 0.5, "gamma": 0.9, "gamma_t": True}),
    ):
        stats = sample_estimates(make_settings(values), SAMPLE_COUNT).values
        yield Comparison(
            f"{name}: mean", mean, stats.mean, TOLERANCE_STANDARD_ERRORS * stats.standard_error
        )


def compare_bandit_stds() -> Iterator[Comparison]:
    p, objective = float(compute_sigmoid(np.array(0.4))), ExactObjective(bandit.RULES)
    yield Comparison("dJ/dθ", 0.4805, float(objective.compute_gradient(p)), 5e-5)
    yield Comparison("best b", 1.803, compute_moments(objective, p).optimal_baseline, 5e-4)
    for b, std in ((0, 0.8836), (2, 0.0967), (1 + 2 * p, 0.1935), (6, 2.0574), (3 - 2 * p, 0)):
        values = {"env": "bandit", "start_p": p, "baseline_value": b}
        yield from _compare_stds(f"b = {b:.4g}", std, 5e-5, values)


def _compare_stds(
    name: str, published: float, precision: float, values: dict[str, Any]
) -> Iterator[Comparison]:
    estimator = sample_estimates(make_settings({**values, "baseline": "constant"}), SAMPLE_COUNT)
    if estimator.exact and estimator.exact.std is not None:
        yield Comparison(f"{name}: exact std", published, estimator.exact.std, precision)
    tolerance = precision + TOLERANCE_STANDARD_ERRORS * estimator.values.standard_error_of_std
    yield Comparison(f"{name}: sampled std", published, estimator.values.std, tolerance)


def compare_book_figures() -> Iterator[Comparison]:
    """Compare mean returns around four episode indices with earlier simulations of at least 2,000 runs."""
    episodes = 100, 200, 400, 1000
    for experiment, update_mode, collapse_rate, values in (
        (book.Experiment(-14), "summed", 0, (-46.1, -33.2, -22.9, -14.9)),
        (book.Experiment(-13), "summed", 0, (-33.3, -22.8, -16.2, -12.4)),
        (book.Experiment(-12), "summed", 0, (-22.8, -16.2, -12.8, -11.8)),
        (book.Experiment(-12), "per-step", 0.03, (-61.4, -54.3, -50.5, -47.0)),
        (book.Experiment(-9, -6), "per-step", 0.001, (-14.2, -13.5, -13.5, -13.1)),
    ):
        # Detecting the plateau that collapsed runs cause requires a larger sample.
        run_count = 800 if collapse_rate > 0.01 else 400
        run_group = book.train_run_group(experiment.make_settings(update_mode, seed=0), run_count)
        name, returns = f"α = 2^{experiment.alpha_power}, {update_mode}", run_group.returns
        if collapse_rate > 0.01:
            error = np.sqrt(collapse_rate * (1 - collapse_rate) / run_count)
            collapsed_fraction = run_group.collapsed_mask.mean()
            yield Comparison(
                f"{name}, fraction collapsed",
                collapse_rate,
                collapsed_fraction,
                TOLERANCE_STANDARD_ERRORS * error,
            )
        for episode, value in zip(episodes, values, strict=True):
            window_means = returns[episode - 10 : episode + 10].mean(axis=0)
            # A collapsed run scores −1,000, so include that variance even if no sampled run collapsed.
            variance = max(window_means.var(), collapse_rate * 1000**2)
            error = np.sqrt(variance / run_count + variance / 2000)
            tolerance = 0.05 + TOLERANCE_STANDARD_ERRORS * error
            yield Comparison(f"{name}, episode {episode}", value, window_means.mean(), tolerance)
