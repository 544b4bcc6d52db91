"""Tests for recording demonstrations in the game screen, and for teaching the policy with them."""

import json

import numpy as np
import pygame
import pytest
from numpy.testing import assert_array_equal

from pgviz.app.screens.game.pong_screen import SERVE
from pgviz.runs import loading
from pgviz.runs.command_line import make_arguments
from pgviz.settings.demonstrations import MAX_STEPS, parse_demonstrations
from pgviz.worlds.demonstrations import LOSS_KEY, replay_demonstrations
from pgviz.worlds.pong import PADDLE_RANGE, locate_objects
from tests.support.legibility import assert_text_is_legible

LAKE_PATH = "down", "down", "right", "right", "down", "right"


def test_enter_imitates_and_then_reinforcement_resumes(launch):
    pilot = launch(paused=True, env="lake").press("y", "return")
    assert "nothing to imitate" in pilot.get_text()
    assert "teach" in pilot.press(*LAKE_PATH).run_frames(2).get_text()
    text = pilot.press("return").fast_forward(2).get_text()
    assert_array_equal(pilot.playhead.episode.weights, np.ones(6))
    for expected in ("your episode", "Imitation loss", "imitating", "teacher"):
        assert expected in text
    assert "Return against" not in text
    assert_text_is_legible(pilot)
    assert "teacher (you) 1" in pilot.press("i").get_text()
    assert_text_is_legible(pilot)
    assert "cross-entropy, with the teacher's action" in pilot.press("m").get_text()

    pilot.press("m").turn_knob("lr", "down").fast_forward(12)
    losses = pilot.run.history.metrics[LOSS_KEY]
    assert (np.diff(losses[:10]) < 0).all()
    assert len(losses) > 10
    assert np.isnan(losses[10:]).all()


def test_taught_run_is_saved_replayed_and_rewound(launch, pgviz, tmp_path):
    pilot = launch(paused=True).press("u", "y", "right", "left", "right").advance_time(2)
    pilot.press("left", "left", "right", "left", "right", "return").fast_forward(11).press("space")
    run, path, report = pilot.run, tmp_path / "a.pgviz", tmp_path / "a.json"
    assert run.settings.demonstrations == "0/101,1/0101"
    assert run.update_count > run.settings.imitate_until

    flags = "--headless", "--seconds", 0.2, "--save", path, "--report", report
    assert pgviz(*make_arguments(run, run.update_count), *flags) == 0
    saved_run = loading.load_run_trees(path)[0].run
    assert saved_run.settings == run.settings
    assert_array_equal(saved_run.history.metrics[LOSS_KEY], run.history.metrics[LOSS_KEY])
    assert pgviz("train", "--replay", report, "--report", tmp_path / "b.json") == 0
    assert json.loads((tmp_path / "b.json").read_text())["changes"]

    pilot.press("home", "shift+right", "shift+right").run_frames(5)
    assert "Imitation loss" in pilot.get_text()
    pilot.press("end").run_frames(5)
    assert_array_equal(pilot.run.state.policy.theta, run.state.policy.theta)
    assert pilot.press("r").run.settings.imitate_until == 0


def test_leaving_keeps_an_unfinished_episode_and_backspace_discards_it(launch):
    pilot = launch(paused=True).press("y", "left", "left", "escape")
    assert pilot.run.settings.demonstrations == "0/00"
    assert not pilot.press("y", "backspace").run.settings.demonstrations


def test_quitting_keeps_an_unfinished_episode(pgviz, tmp_path):
    keys = "0.1:y 0.2:left 0.3:right 0.4:ctrl+q"
    flags = "--headless", "--paused", "--seconds", 1, "--save", tmp_path / "a.pgviz"
    assert pgviz(*flags, "--keys", keys) == 0
    assert loading.load_run_trees(tmp_path / "a.pgviz")[0].run.settings.demonstrations == "0/01"


def test_episode_above_the_size_limit_is_reported(launch):
    pilot = launch(paused=True, env="bandit", demonstrations="0/" + "0" * MAX_STEPS)
    assert "not recorded" in pilot.press("y", "right").get_text()


def test_pong_serves_until_the_player_is_idle_for_a_point(launch):
    pilot = launch(paused=True, env="pong", max_steps=5).press("y", "up").advance_time(1.5)
    assert pilot.app.screen.attempt.step_count > 0
    pilot.press("down").fast_forward(5)
    assert len(parse_demonstrations(pilot.run.settings.demonstrations)) == 2
    assert pilot.app.screen.attempt.step_count == 0
    assert pilot.app.screen.agent_score is not None
    assert_text_is_legible(pilot)


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_pong_paddle_follows_the_mouse_and_the_replay_matches(launch, view):
    pilot = launch(paused=True, env="pong", view=view).press("y")
    box = pilot.find_hotspot(SERVE)
    point = box.centre[0], box.bottom - 1
    pilot.post_mouse_event(pygame.MOUSEMOTION, point).click(point).fast_forward(1)
    observation = np.float32(pilot.app.screen.attempt.observation)
    assert locate_objects(observation)[2, 1] == pytest.approx(PADDLE_RANGE[1], abs=1.1)
    (batch,) = replay_demonstrations(pilot.press("escape").run.settings)
    assert_array_equal(batch.final_observations[0], observation)
