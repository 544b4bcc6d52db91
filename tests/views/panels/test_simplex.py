"""Tests for the triangle of policies and the pulls' arrows."""

from dataclasses import replace

import numpy as np
import pygame
import pytest

from pgviz.lessons.reference.bandit3 import NATURAL, PLAIN
from pgviz.runs.changes import Change
from pgviz.training.trainer import run_training_job
from pgviz.ui.geometry import Box
from pgviz.ui.ternary import TernaryPlot
from pgviz.views import simplex_chart
from pgviz.views.panels.pull_arrows import compute_gradient_terms
from pgviz.views.panels.simplex import describe_plateau
from pgviz.views.scene import SetProbs, get_run_snapshot
from pgviz.worlds.simplex import SimplexObjective
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible

PLOT = TernaryPlot.from_area(Box(10, 20, 400, 400))


def find_point(pilot, probs):
    target = next(target for _, target in pilot.window.hotspots if isinstance(target, SetProbs))
    return tuple(target.plot.map_points(probs))


def test_plot_inverts_points_and_clamps_outside():
    assert PLOT.invert_points(PLOT.map_points([0.1, 0.2, 0.7])) == pytest.approx([0.1, 0.2, 0.7])
    assert PLOT.invert_points((210, -500)).tolist() == [1, 0, 0]


def test_kl_boundary_is_level_set_of_divergence_from_current_policy():
    probs = 0.02, 0.18, 0.8
    boundary = PLOT.invert_points(simplex_chart.compute_kl_boundary(PLOT, probs, 0.1))
    assert np.log(probs / boundary) @ probs == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("entropy", [0, 0.3])
def test_contour_lines_lie_on_their_levels(entropy):
    objective = SimplexObjective((1, 0.8, 0), (1 / 3,) * 3, entropy)
    levels = np.array([0.2, 0.5, 0.9])
    contours = simplex_chart.compute_contours(PLOT, objective, levels)
    for level, (_, lines) in zip(levels, contours, strict=True):
        values = objective.compute_value(PLOT.invert_points(np.vstack(lines)))
        assert values == pytest.approx(level, abs=0.003)


def test_only_plain_field_vanishes_near_corner():
    for objective, (low, high) in ((PLAIN, (0, 0.02)), (NATURAL, (0.99, 1.01))):
        points, vectors = simplex_chart.compute_field(PLOT, objective)
        nearest_index = PLOT.invert_points(points)[:, 1].argmax()
        assert low < np.hypot(*vectors[nearest_index]) < high
    assert not simplex_chart.compute_field(PLOT, replace(PLAIN, payouts=(1, 1, 1)))[1].any()


@pytest.mark.parametrize("method", ["reinforce", "natural"])
def test_pull_arrows_sum_to_estimate_and_approach_true_gradient(method):
    values = {"method": method, "batch": 5000, "entropy": 0.2, "start_probs": "0.2,0.3,0.5"}
    update = make_trained_run(1, env="bandit3", **values).latest_update
    terms, true_gradient = compute_gradient_terms(update)
    assert update.arm_totals.counts.sum() == 5000
    assert terms.sum(axis=0) == pytest.approx(update.gradient - update.gradient.mean(), abs=1e-4)
    assert np.linalg.norm(terms.sum(axis=0) - true_gradient) < 0.1 * np.linalg.norm(true_gradient)


def test_trail_is_split_at_change_of_probs():
    run = make_trained_run(8, changes=[Change(5, "probs", "0.6,0.2,0.2")], env="bandit3")
    first, second = simplex_chart.compute_trail(PLOT, get_run_snapshot(run), 8)
    assert PLOT.invert_points(first[-1]) == pytest.approx(run.history.probs[4, 0])
    assert PLOT.invert_points(second[0]) == pytest.approx([0.6, 0.2, 0.2])


def test_plateau_counts_updates_near_a_suboptimal_corner_as_the_run_grows():
    run = make_trained_run(25, env="bandit3", start_probs="0.005,0.99,0.005")
    assert describe_plateau(get_run_snapshot(run), 25) == "25 updates near arm 2"
    run.apply_progress(run_training_job(run.make_job(5)))
    descriptions = [describe_plateau(get_run_snapshot(run), stop) for stop in (19, 22, 30)]
    assert descriptions == ["", "22 updates near arm 2", "30 updates near arm 2"]
    optimal_run = make_trained_run(25, env="bandit3", start_probs="0.99,0.005,0.005")
    assert not describe_plateau(get_run_snapshot(optimal_run), 25)


def test_drag_is_recorded_replays_and_forks_after_rewind(launch):
    pilot = launch(env="bandit3").fast_forward(0.5).press("space")
    update_count = pilot.run.update_count
    pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, find_point(pilot, (0.3, 0.3, 0.4)))
    pilot.post_mouse_event(pygame.MOUSEMOTION, point := find_point(pilot, (0.6, 0.1, 0.3)))
    pilot.post_mouse_event(pygame.MOUSEBUTTONUP, point)
    assert pilot.run.changes == (Change(update_count, "probs", (0.6, 0.1, 0.3)),)
    assert "60.0%" in pilot.get_text()
    pilot.press("space").fast_forward(0.5).press("space")
    replayed = make_trained_run(pilot.run.update_count, changes=pilot.run.changes, env="bandit3")
    assert np.array_equal(replayed.history.probs, pilot.run.history.probs)

    pilot.press("home").run_frames(5)
    arm_1 = pilot.run.probs[0, 0]
    pilot.press("1")
    assert pilot.run.probs[0, 0] > 1.5 * arm_1
    assert "ghost" in pilot.get_text()


@pytest.mark.parametrize(
    "values",
    [
        {"method": "natural", "max_kl": 0.05, "entropy": 0.5, "kl": 0.1},
        {"payouts": "2,2,2", "start_probs": "0.005,0.99,0.005"},
        {"payouts": "-1000,0.1234,1000", "lr": 10},
    ],
)
def test_text_is_legible_in_both_views(launch, values):
    pilot = launch(env="bandit3", size=(1024, 576), **values).fast_forward(0.3)
    assert_text_is_legible(pilot)
    assert_text_is_legible(pilot.press("i"))


def test_race_and_cloud_start_from_dragged_policy(launch):
    pilot = launch(env="bandit3", paused=True).run_frames(1).press("x")
    race = pilot.click(find_point(pilot, (0.6, 0.1, 0.3))).fast_forward(1).app.screen
    assert race.b.probs[0, 0] > 0.6 > 0.1 > race.a.probs[0, 0]
    assert_text_is_legible(pilot)
    lab = pilot.press("s").fast_forward(0.5).app.screen
    assert lab.run_group.run_group.probs.shape == (100, 3)
    assert lab.compute_metrics(False)["arm 1"] > 0.6 > 0.1 > lab.compute_metrics(True)["arm 1"]
    assert_text_is_legible(pilot)
