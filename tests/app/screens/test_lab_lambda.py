"""Tests for the lab's λ panel, training progress and rewinding."""

import pygame
import pytest
from numpy.testing import assert_array_equal

from pgviz.app.screens.lab.scene import SetLambda
from pgviz.views.scene import SeekUpdate
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible

LAKE = {"env": "lake", "method": "actor-critic", "batch": 4}


def open_lab(launch, update_count, **overrides):
    """Train the user's run for `update_count` updates, and open the lab."""
    pilot = launch(paused=True, **overrides)
    pilot.app.session.seek_to_update(update_count)
    return pilot.run_frames(3).press("v").run_frames(6)


def get_metrics(pilot, is_first=False):
    return pilot.app.screen.compute_metrics(is_first)


def get_frozen_state(pilot):
    return pilot.app.screen.sampler.estimator.policy_snapshot.state


def assert_states_are_equal(state, expected_state):
    for array, expected_array in zip(state.arrays, expected_state.arrays, strict=True):
        assert_array_equal(array, expected_array)


def test_dragging_sets_lambda_and_keeps_the_curves(launch):
    pilot = open_lab(launch, 0, size=(1024, 576), **LAKE)
    text, plot = pilot.get_text(), pilot.find_plot(SetLambda)
    assert "the critic is untrained" in text
    assert "Shown without normalizing" in text
    assert "not ∇J" in text
    assert_text_is_legible(pilot)
    pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, (plot.map_x(0.9), plot.box.centre[1]))
    pilot.post_mouse_event(pygame.MOUSEMOTION, (plot.map_x(0.5), plot.box.centre[1]))
    assert "best λ" in pilot.get_text()
    assert (pilot.app.screen.settings.gae_lambda, pilot.run.settings.gae_lambda) == (0.5, 0.95)
    assert get_metrics(pilot.run_frames(2))["bias"] == pytest.approx(6.0716, abs=1e-3)


def test_rewinding_loads_the_earlier_critic_and_leaves_the_run_unchanged(launch):
    pilot = open_lab(launch, 6, entropy=0.05, **LAKE).press("down").run_frames(4)
    run, state, trained = pilot.run, pilot.run.state, get_metrics(pilot)
    assert "bonus β = 0.05 · critic trained" in pilot.get_text()

    pilot.press("p", "shift+left", "shift+left").run_frames(8)
    assert_states_are_equal(
        get_frozen_state(pilot), make_trained_run(4, entropy=0.05, **LAKE).state
    )
    assert pilot.app.screen.settings.gae_lambda == 0.9
    assert "After 4 of 6 updates" in pilot.get_text()
    assert "pinned: after 6 updates" in pilot.get_text()
    assert_text_is_legible(pilot)

    untrained = get_metrics(pilot.press("shift+p", "home").run_frames(6))
    assert untrained["critic error"] > 2 * trained["critic error"]
    assert untrained["entropy"] > trained["entropy"]
    lab = pilot.app.screen
    best_lambdas = lab.estimates.make_scene(lab.seeker.position, False).sweep.best_lambdas
    assert [update_count for update_count, _ in best_lambdas] == [0, 4, 6]

    slider = pilot.find_plot(SeekUpdate)
    pilot.click((slider.map_x(3), slider.box.centre[1])).run_frames(2)
    assert get_frozen_state(pilot).update_count == 3
    assert (pilot.run, run.state, run.update_count, run.changes) == (run, state, 6, ())
    assert not pilot.app.session.run_tree.inactive_branches


def test_critic_of_a_reinforce_run_is_reported_as_untrained(launch):
    pilot = open_lab(launch, 3, env="lake")
    assert "no critic" in pilot.get_text()
    assert get_metrics(pilot)["bias"] == pytest.approx(0, abs=1e-9)
    assert get_metrics(pilot)["best lambda"] is None
    assert "the critic is untrained" in pilot.press("a").run_frames(2).get_text()


@pytest.mark.parametrize("env", ["corridor", "cartpole", "lake"])
def test_lab_opens_beyond_the_end_of_the_run(launch, env):
    values = {"env": env, "method": "actor-critic", "max_steps": 20}
    pilot = launch(paused=True, **values).run_frames(1)
    lab = pilot.app.open_screen("lab", update_count=3)
    lab.compare_settings({"gae_lambda": 0})
    text = pilot.get_text()
    assert "Loading the run after 3 updates" in text
    assert "untrained" not in text
    assert not lab.is_finished(0)

    assert "After 3 updates" in pilot.run_frames(12).get_text()
    assert_text_is_legible(pilot)
    expected_state = make_trained_run(3, **values).state
    for sampler, gae_lambda in ((lab.sampler, 0), (lab.estimates.pinned_sampler, 0.95)):
        assert_states_are_equal(sampler.estimator.policy_snapshot.state, expected_state)
        assert sampler.estimator.policy_snapshot.settings.gae_lambda == gae_lambda
    assert pilot.run.update_count == 0


def test_zero_gradient_is_explained(launch):
    pilot = open_lab(launch, 0, max_steps=1, **LAKE)
    assert "an error relative to it is undefined" in pilot.get_text()
    assert get_metrics(pilot)["bias"] is None
