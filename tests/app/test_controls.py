"""Tests for `pgviz.app.controls`."""

import pygame
import pytest
from numpy.testing import assert_array_equal

from pgviz.runs.changes import Change
from pgviz.views.scene import ExpandKnobs, SetProbability


def test_knob_change_applies_from_the_next_update_and_is_labelled(launch):
    pilot = launch(paused=True).press("u", "u", "up", "u")
    assert pilot.run.changes == (Change(2, "lr", 0.005),)
    assert (pilot.playhead.update.number, pilot.playhead.update.settings.lr) == (2, 0.005)
    assert "α 0.005" in pilot.get_text()


def test_advanced_knobs_are_collapsed_until_expanded_selected_or_changed(launch):
    pilot = launch(view="instruments", paused=True)
    assert "4 more…" in pilot.get_text()
    assert "entropy" not in pilot.get_text()
    expand_button = pilot.find_hotspot(ExpandKnobs).centre
    pilot.post_mouse_event(pygame.MOUSEMOTION, expand_button).post_mouse_event(
        pygame.MOUSEWHEEL, expand_button, y=1
    )
    assert pilot.run.changes == ()
    assert "entropy" in pilot.click(expand_button).get_text()
    assert (
        "entropy"
        in launch(view="instruments", paused=True).press("right", "right", "right").get_text()
    )
    assert "entropy β 0.1" in launch(view="instruments", paused=True, entropy=0.1).get_text()


def test_reverted_knob_change_is_not_recorded(launch):
    assert launch(paused=True).press("u", "up", "down").run.changes == ()


def test_knobs_cannot_select_the_batch_baseline_with_one_episode(launch):
    pilot = launch(paused=True).turn_knob("baseline", "up")
    assert pilot.run.settings.baseline == "value"
    pilot = launch(paused=True, batch=2, baseline="batch").turn_knob("batch", "down")
    assert pilot.run.settings.batch == 2
    assert "at least 2 episodes" in pilot.get_text()


def test_defaults_key_resets_all_hyperparameters(launch):
    pilot = launch(paused=True)
    for name in pilot.app.screen.knob_names[:-2]:
        if name in pilot.app.screen.knob_names:
            pilot.turn_knob(name, "down" if name == "gamma" else "up")
    assert len(pilot.run.changes) >= 7
    assert pilot.press("d").run.settings == pilot.run.initial_settings


def test_restart_keeps_settings_and_pause_and_only_shift_changes_the_seed(launch):
    pilot = launch(paused=True).press("up", "u", "u")
    first_p_history = pilot.run.history.p.copy()
    assert pilot.press("r").advance_time(1).run.update_count == 0
    assert_array_equal(pilot.press("u", "u").run.history.p, first_p_history)
    assert pilot.press("shift+r", "u", "u").run.p != first_p_history[-1]


def test_p_can_be_set_to_0_or_1_and_policy_collapse_is_reported(launch):
    pilot = launch(paused=True).press("[", "[", "[", "u")
    assert (pilot.run.p, len(pilot.playhead.episode)) == (0, 1000)
    assert "collapsed: only left is sampled" in pilot.get_text()
    assert "collapsed" not in pilot.press("]").get_text()
    objective_plot = pilot.find_hotspot(SetProbability)
    pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, objective_plot.centre).post_mouse_event(
        pygame.MOUSEMOTION, (1279, 5)
    )
    assert pilot.run.p == 1


def test_knob_selection_persists_across_method_and_screen_changes(launch):
    assert launch(paused=True).press("a", "v", "escape", "up").run.settings.lr == 0.005


@pytest.mark.usefixtures("in_tmp_directory")
def test_zoom_cycles_through_panels_and_scales_mouse_coordinates(launch):
    pilot = launch(paused=True, view="instruments").press("u", "z", "z")
    assert "Return against" in pilot.get_text()
    assert "Learning curve" not in pilot.get_text()
    box, _ = pilot.window.hotspots[0]
    pilot.post_mouse_event(pygame.MOUSEMOTION, (box.right - 1, box.centre[1]))
    assert pilot.playhead.step == len(pilot.playhead.episode) - 1
    assert pilot.press(*"zzzzz").app.appearance.zoomed_panel_index is None


@pytest.mark.usefixtures("in_tmp_directory")
def test_period_key_blanks_the_screen_and_suspends_training(launch):
    pilot = launch(speed="turbo").run_frames(2).press(".", "up").run_frames(5)
    assert not pygame.surfarray.array3d(pilot.window.surface).any()
    assert (pilot.run.update_count, pilot.run.changes) == (2, ())
    assert "Gradient sign" in pilot.press("pagedown").get_text()


@pytest.mark.usefixtures("in_tmp_directory")
def test_reduced_motion_disables_animation_within_a_step(launch):
    pilot = launch(speed="slow", max_steps=5)
    pilot.app.appearance.is_motion_reduced = True
    before = pygame.surfarray.array3d(pilot.run_frames(5).window.surface)
    assert (before == pygame.surfarray.array3d(pilot.run_frames(9).window.surface)).all()


def test_method_change_keeps_the_policy_and_shows_only_applicable_knobs(launch):
    pilot = launch(paused=True, env="cartpole", max_steps=30).press("down", "u")
    theta = pilot.run.state.policy.theta
    update = pilot.press("a", "a", "u").playhead.update
    assert_array_equal(update.theta_before, theta)
    assert (update.settings.method, update.settings.lr, update.settings.normalize) == (
        "ppo",
        0.005,
        "batch",
    )
    assert {"clip", "epochs", "gae_lambda", "baseline", "credit"} & set(
        pilot.app.screen.knob_names
    ) == {
        "clip",
        "epochs",
        "gae_lambda",
    }
    assert "Objective against ρ" in pilot.press("i").get_text()
    assert "Probability ratio" in pilot.press("c").get_text()
    assert "The critic's V(s)" in pilot.press("c", "c").get_text()
    assert pilot.press("a", "d").run.settings == pilot.run.initial_settings
