"""Tests for `pgviz.app.screens.lab`."""

import tracemalloc
from concurrent.futures import wait
from itertools import combinations, product

import numpy as np
import pygame
import pytest
from numpy.testing import assert_array_equal

from pgviz.analysis.in_process import sample_estimates
from pgviz.app.screens.lab.screen import ADOPT
from pgviz.ui.theme import THEMES, load_theme
from pgviz.views.scene import SeekUpdate, SetBaseline
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import make_trained_run
from tests.support.legibility import (
    COLOUR_BLINDNESS_MATRICES,
    assert_text_is_legible,
    compute_contrast_ratio,
    to_cielab,
    to_linear_rgb,
)
from tests.support.monkey import send_random_input


def test_peak_memory_is_independent_of_sample_count():
    def measure_peak_bytes(sample_count):
        tracemalloc.start()
        sample_estimates(make_settings({"env": "bandit"}), sample_count)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    sample_estimates(make_settings({"env": "bandit"}), 1)  # lazy imports allocate once
    assert measure_peak_bytes(450_000) < 1.2 * measure_peak_bytes(45_000)


def test_baseline_reduces_std_and_preserves_the_mean(launch):
    pilot = (
        launch(paused=True, baseline="none", start_p=0.5)
        .press("v")
        .fast_forward(1)
        .press("p", "o")
        .fast_forward(1)
    )
    without_baseline = pilot.app.screen.estimates.pinned_sampler.estimator.values
    with_baseline = pilot.app.screen.sampler.estimator.values
    assert with_baseline.std < 0.7 * without_baseline.std
    assert (without_baseline.mean, with_baseline.mean) == pytest.approx(
        (2, 2), abs=4 * without_baseline.standard_error
    )
    assert "Pinned: baseline none" in pilot.get_text()


def test_normalization_bias_is_measured_and_reported(launch, monkeypatch):
    monkeypatch.setattr("pgviz.analysis.estimator.STEPS_PER_CHUNK", 75_000)
    pilot = launch(paused=True, normalize="episode", start_p=0.5).press("v").fast_forward(7)
    assert pilot.app.screen.sampler.scan.zero_crossing == pytest.approx(0.61, abs=0.012)
    assert "Biased by normalizing within each episode" in pilot.get_text()


def test_dragging_sets_the_constant_baseline(launch):
    pilot = launch(paused=True, env="bandit").press("v").advance_time(0.3)
    plot = pilot.find_plot(SetBaseline)
    pilot.post_mouse_event(
        pygame.MOUSEBUTTONDOWN, (plot.map_x(2), plot.box.centre[1])
    ).advance_time(0.3)
    assert pilot.app.screen.settings.baseline_value == 2
    assert pilot.app.screen.sampler.estimator.values.std == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_lab_does_not_modify_the_user_run(launch, env):
    pilot = launch(env=env, speed="turbo", max_steps=15).run_frames(3)
    pilot.press("v", "up", "]", "o").run_frames(4).press("s").run_frames(4).press(
        "escape"
    ).run_frames(3)
    assert pilot.run.changes == ()
    expected = make_trained_run(pilot.run.update_count, env=env, max_steps=15)
    assert_array_equal(pilot.run.state.policy.theta, expected.state.policy.theta)


def test_run_group_counts_collapsed_runs_and_persists_when_pinned(launch):
    pilot = (
        launch(paused=True, lr=0.1, speed="turbo", max_steps=100).press("v", "s").fast_forward(2)
    )
    run_group = pilot.app.screen.run_group.run_group
    assert (len(run_group.p), run_group.update_count) == (100, 400)
    assert run_group.collapsed_mask.sum() == (np.abs(run_group.p - 0.5) > 0.495).sum() > 0
    assert "α 0.1" in pilot.press("p", "d").advance_time(0.5).get_text()


def get_text_colour(pilot, label):
    return next(colour for text, _, _, colour, _ in pilot.collect_text_items() if text == label)


def test_pinned_run_group_keeps_its_colour(launch):
    pilot, colours = launch(paused=True, max_steps=30).press("v", "s"), load_theme().compared
    pilot.advance_time(0.2).press("p").turn_knob("lr", "up").advance_time(0.2)
    assert (get_text_colour(pilot, "α 0.002"), get_text_colour(pilot, "α 0.005")) == colours[:2]
    pilot.press("p", "up").advance_time(0.2)
    assert (get_text_colour(pilot, "α 0.005"), get_text_colour(pilot, "α 0.01")) == colours[1:3]
    assert_text_is_legible(pilot)


def test_pinned_histogram_is_labelled_and_its_percentages_do_not_overlap(launch):
    pilot = (
        launch(paused=True, start_p=0.5858, batch=8)
        .press("v")
        .advance_time(0.3)
        .press("p", "o")
        .advance_time(0.3)
    )
    assert get_text_colour(pilot, "pinned: baseline running") == load_theme().compared[0]
    left, right = sorted(box for text, box, *_ in pilot.collect_text_items() if "% −" in text)
    assert right.x - left.right >= 15


def test_bandit_optimal_baseline_includes_the_reward_shift(launch):
    pilot = launch(paused=True, env="bandit", reward_shift=10).press("v", "o").advance_time(0.3)
    assert "They meet at b = 13 − 2p = 12." in pilot.get_text()
    assert pilot.app.screen.sampler.estimator.values.std == pytest.approx(0, abs=1e-6)


def test_reference_gradient_is_recomputed_when_the_reward_shift_changes(launch):
    pilot = launch(paused=True, env="cartpole", max_steps=20).press("v").run_frames(3)
    before = pilot.app.screen.sampler.estimator.true_gradient
    pilot.app.screen.apply_settings({"reward_shift": 2})
    assert pilot.run_frames(3).app.screen.sampler.estimator.true_gradient == pytest.approx(
        3 * before, rel=0.01
    )


def test_long_inactive_branch_is_labelled_and_does_not_set_the_x_range(launch):
    pilot = launch(paused=True, env="bandit")
    pilot.app.appearance.view = "instruments"
    pilot.app.session.seek_to_update(200)
    pilot.run_frames(2).press("r", "up").app.session.seek_to_update(30)
    plot = pilot.run_frames(2).find_plot(SeekUpdate)
    assert pilot.run.update_count == 30
    assert plot.x_range[1] <= 75
    assert get_text_colour(pilot, "α 0.1") == load_theme().compared[0]


@pytest.mark.parametrize("name", THEMES)
def test_comparison_colours_are_distinct_and_legible(name):
    theme = load_theme(name)
    role_colours = (
        theme.text,
        theme.muted,
        theme.up,
        theme.down,
        theme.baseline,
        theme.goal,
        theme.error,
    )

    def compute_distance(pair, vision_matrix):
        first, second = (to_cielab(vision_matrix @ to_linear_rgb(colour)) for colour in pair)
        return np.linalg.norm(first - second)

    for pair in (
        *combinations(theme.compared, 2),
        *product(theme.compared, role_colours + theme.actions),
    ):
        assert compute_distance(pair, np.eye(3)) > 20, pair
        assert (
            min(
                compute_distance(pair, vision_matrix)
                for vision_matrix in COLOUR_BLINDNESS_MATRICES.values()
            )
            > 10
        ), pair
    for foreground, background in product(
        theme.compared, (theme.background, theme.panel, theme.raised)
    ):
        assert compute_contrast_ratio(foreground, background) >= 4.5, (foreground, background)


def start_comparison(launch, knob="lr", **overrides):
    return launch(**overrides).press("v", "s").turn_knob(knob, "c")


def finish_comparison(pilot):
    for _ in range(2000):
        if pilot.app.screen.is_finished(0):
            return pilot.run_frames(1)
        pilot.app.advance_time(1)
        wait(pilot.app.pending_jobs)
    raise AssertionError("The run groups did not finish in 2,000 iterations.")


@pytest.mark.parametrize(
    ("knob", "overrides", "values"),
    [
        ("lr", {"lr": 0.003}, [0.002, 0.003, 0.005]),
        ("batch", {"batch": 1}, [1, 2, 4]),
        ("batch", {"batch": 2, "baseline": "batch"}, [2, 4, 8]),
        ("credit", {}, ["total", "to-go"]),
        ("method", {}, ["natural", "reinforce", "actor-critic"]),
    ],
)
def test_comparison_uses_the_nearest_valid_values(launch, knob, overrides, values):
    pilot = start_comparison(launch, knob, max_steps=10, **overrides)
    assert pilot.app.screen.comparison.values == values


def test_comparison_reports_a_winner_and_a_click_adopts_a_value(launch):
    pilot = start_comparison(launch, env="bandit", lr=0.01, size=(1024, 768))
    assert "Winner" not in pilot.advance_time(1).get_text()
    assert_text_is_legible(pilot)
    colours = {get_text_colour(pilot, label) for label in ("α 0.005", "α 0.01", "α 0.02")}
    assert len(colours) == 3
    assert "Winner: α 0.02 " in finish_comparison(pilot).get_text()
    assert_text_is_legible(pilot)
    assert pilot.run.settings.lr == 0.01

    pilot.click(pilot.find_hotspot(ADOPT[2]).centre)
    assert pilot.app.screen.settings.lr == pilot.run.settings.lr == 0.02
    assert "your run has α 0.02" in pilot.get_text()
    assert pilot.press("c").app.screen.comparison.values == [0.01, 0.02, 0.05]
    assert pilot.press("c").app.screen.comparison is None


def test_equivalent_values_have_no_winner(launch):
    pilot = finish_comparison(start_comparison(launch, "credit", env="bandit"))
    assert "No winner" in pilot.get_text()
    assert_text_is_legible(pilot)


def test_value_that_is_invalid_for_the_user_run_applies_only_to_the_lab(launch):
    pilot = (
        launch(max_steps=10)
        .press("v", "s")
        .turn_knob("method", "down", "down")
        .turn_knob("clip", "c", "1")
    )
    assert (pilot.app.screen.settings.clip, pilot.run.settings.clip) == (0.1, 0.2)
    assert "but not to your run" in pilot.app.notices.current.text


def test_new_seed_restarts_a_comparison_and_a_knob_change_ends_it(launch):
    lab = (pilot := start_comparison(launch).press("shift+r")).app.screen
    assert [paced_group.settings.seed for paced_group in lab.comparison.run_groups] == [1, 1, 1]
    assert pilot.press("up").app.screen.comparison is None


def test_random_input_during_a_comparison_raises_no_exception(launch, in_tmp_directory):
    pilot = launch(env="bandit")
    for seed in range(3):
        pilot.app.appearance.clear_blank_screen()
        pilot.press("escape", "escape", "escape", "v", "c")
        assert pilot.app.screen.comparison
        send_random_input(pilot, 12, seed)
