"""Tests for `pgviz.app.screens.drive`."""

import numpy as np
import pygame
import pytest

from pgviz.runs.run_tree import RunTree
from pgviz.views.scene import DragPart, ToggleHole
from tests.support.helpers import TEST_DRIVE_MENU_KEYS, make_trained_run


@pytest.fixture(scope="module")
def cartpole_run():
    return make_trained_run(20, env="cartpole", method="ppo")


def open_drive(launch, run):
    pilot = launch(env=run.world.name, paused=True)
    pilot.app.sessions.add_run_trees([RunTree(run.clone())])
    return pilot.press(*TEST_DRIVE_MENU_KEYS)


def test_trained_policy_recovers_from_a_push_without_training(launch, cartpole_run):
    pilot = open_drive(launch, cartpole_run)
    assert "nothing is trained" in pilot.get_text()
    pilot.run_frames(20, 0.04).press("right")
    actions = [pilot.run_frames(1, 0.04).app.screen.attempt.action for _ in range(6)]
    assert np.mean(actions) > 0.5  # the cart moves under the pole
    attempt = pilot.run_frames(60, 0.04).app.screen.attempt
    assert attempt.step_count > 80
    assert attempt.failure_progress == 0
    assert abs(attempt.observation[2]) < 0.2
    assert pilot.press("escape").run.state is cartpole_run.state


def test_repeated_pushes_fail_the_episode_and_reset_it(launch, cartpole_run):
    pilot = open_drive(launch, cartpole_run).press(*["right"] * 12).run_frames(20, 0.04)
    assert "Lost after" in pilot.get_text()
    assert len(pilot.run_frames(50, 0.04).app.screen.scores[False]) == 1
    assert not pilot.app.screen.attempt.failure_progress


def test_dragging_the_pendulum_opens_the_drive_and_holds_it_at_the_pointer(launch):
    pilot = launch(env="pendulum", paused=True, batch=2, max_steps=20).press("u")
    displayed_observation, (x, y) = (
        pilot.playhead.observation,
        pilot.find_hotspot(DragPart("pendulum")).centre,
    )
    pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, (x + 100, y))
    assert pilot.app.screen.attempt.previous_observation == pytest.approx(displayed_observation)
    cosine, sine, _ = pilot.run_frames(60, 0.05).app.screen.attempt.observation
    assert np.arctan2(sine, cosine) == pytest.approx(-np.pi / 2, abs=0.45)
    assert not pilot.post_mouse_event(pygame.MOUSEBUTTONUP, (x, y)).app.screen.attempt.dragged_part
    assert pilot.press("escape").run.update_count == 1


def test_dragging_the_pole_pulls_it_towards_the_pointer(launch):
    angles = []
    for offset in (-150, 150):
        pilot = launch(env="cartpole", paused=True).run_frames(1)
        x, y = pilot.find_hotspot(DragPart("pole")).centre
        pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, (x, y)).post_mouse_event(
            pygame.MOUSEMOTION, (x + offset, y)
        )
        angles.append(pilot.run_frames(8, 0.04).app.screen.attempt.observation[2])
    assert angles[1] > angles[0] + 0.05


@pytest.mark.parametrize("p", [0.4, 0.59])
def test_greedy_corridor_policy_is_always_truncated(launch, p):
    pilot = launch(paused=True, start_p=p, max_steps=200).press(*TEST_DRIVE_MENU_KEYS).run_frames(2)
    assert pilot.app.screen.playbacks[0].playhead.episode.terminated
    assert "no fixed choice ever arrives" in pilot.press("g").run_frames(2).get_text()
    assert pilot.app.screen.scores[True] == ()
    assert "Reached the step limit" in pilot.run_frames(7, 1).get_text()
    assert pilot.app.screen.scores[True] == (-200,)


def test_env_settings_apply_only_to_the_drive_and_hyperparameters_are_rejected(launch):
    pilot = launch(env="cartpole", paused=True).press(*TEST_DRIVE_MENU_KEYS, "up")
    assert pilot.app.screen.settings.pole_length > pilot.run.settings.pole_length == 0.5
    pilot = launch(env="lake", paused=True).press(*TEST_DRIVE_MENU_KEYS)
    pilot.click(pilot.find_hotspot(ToggleHole(1)).centre).run_frames(2)
    assert 1 in pilot.app.screen.playbacks[0].update.settings.holes
    assert not pilot.app.screen.try_apply_settings({"lr": 1})
    assert pilot.press("escape").run.changes == ()


def test_drive_episode_has_no_batch_rank_label(launch):
    pilot = launch(env="lake", paused=True, batch=8).press("u")
    assert "of 8 tries" in pilot.get_text()
    pilot.press(*TEST_DRIVE_MENU_KEYS, "space").run_frames(10)
    assert "step 1 of" in pilot.get_text()
    assert "tries" not in pilot.get_text()
