"""Tests for `pgviz.app.screens.match`."""

import numpy as np
import pygame
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgviz.app.screens.match import decisions, rules
from pgviz.app.screens.match.screen import CONFIRM
from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.runs.run_tree import RunTree
from pgviz.training.attribution import compute_attributions
from pgviz.training.trainer import load_policy
from pgviz.ui import sdl
from pgviz.views.scene import SeekUpdate
from pgviz.worlds import pong
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_has_contrast, assert_text_is_legible


@pytest.fixture(scope="module")
def pong_run():
    return make_trained_run(10, env="pong", batch=8)


@pytest.fixture
def pilot(launch, pong_run):
    pilot = launch(env="pong", paused=True)
    pilot.app.sessions.add_run_trees([RunTree(pong_run.clone())])
    return pilot.press("p").run_frames(3)


def post_key_event(pilot, event_type, key):
    pygame.event.post(pygame.Event(event_type, key=key, mod=0, unicode=""))
    return pilot


def test_match_waits_for_user_and_says_that_nothing_is_trained(pilot, monkeypatch):
    text = pilot.advance_time(2).get_text()
    for expected_text in ("First to 5", "nothing is trained", "after 10 updates", "votes up"):
        assert expected_text in text
    assert_text_has_contrast(pilot.press("w"), monkeypatch)
    assert pilot.click(pilot.find_hotspot(CONFIRM).centre).app.screen.match.phase == "serve"


def test_held_key_moves_paddle_in_every_frame_until_released(pilot):
    match = post_key_event(pilot, pygame.KEYDOWN, pygame.K_UP).app.screen.match
    rows = [match.paddle_row, *(pilot.run_frames(1) and match.paddle_row for _ in range(6))]
    assert (np.diff(rows) < 0).all()
    post_key_event(pilot, pygame.KEYUP, pygame.K_UP).run_frames(3)
    assert match.paddle_row == rows[-1]
    pilot.press("down")
    assert match.paddle_row > rows[-1]


@pytest.mark.parametrize("keys", [(), ("z",)])
def test_paddle_follows_pointer(pilot, keys):
    court, match = pilot.press(*keys).find_hotspot(CONFIRM), pilot.app.screen.match
    for fraction in (0.25, 0.75):
        point = court.x, court.y + fraction * court.height
        pilot.post_mouse_event(pygame.MOUSEMOTION, point).advance_time(0.3)
        assert match.paddle_row == pytest.approx(fraction * (pong.HEIGHT + 1) - 1, abs=0.2)


@pytest.mark.parametrize("key", ["space", "?"])
def test_pause_and_menu_stop_the_ball(pilot, key):
    match = pilot.press("return").advance_time(1.3).press(key).app.screen.match
    position = match.ball_position
    assert pilot.advance_time(0.5) and match.ball_position == position
    assert pilot.press(key).advance_time(0.2) and match.ball_position > position


def test_match_ends_at_winning_score_and_offers_rematch_without_training(pilot, pong_run):
    match = pilot.press("return").app.screen.match
    while match.phase != "over":
        pilot.fast_forward(5)
    assert max(match.scores) == rules.WINNING_SCORE
    assert ("You win" if match.scores[0] > match.scores[1] else "agent wins") in pilot.get_text()
    assert_text_is_legible(pilot)
    assert pilot.press("return").app.screen.match.scores == (0, 0)
    assert pilot.press("escape").run.state is pong_run.state


def test_rewind_chooses_opponent_and_leaves_run_unchanged(pilot, pong_run):
    screen = pilot.press("shift+left", "ctrl+left").run_frames(4).app.screen
    expected_state = make_trained_run(8, env="pong", batch=8).state
    assert_allclose(screen.opponent.state.policy.theta, expected_state.policy.theta, atol=1e-5)
    assert "after 8 updates" in pilot.get_text()
    assert "after 0 updates" in pilot.press("home", "return").advance_time(1.5).get_text()
    assert screen.match.decision
    chart = pilot.find_hotspot(SeekUpdate)
    assert "after 5 updates" in pilot.click((chart.x + chart.width / 4, chart.y + 5)).get_text()
    assert "after 10 updates" in pilot.press("end", "shift+right").run_frames(4).get_text()
    assert pilot.press("p").run.state is pong_run.state
    assert_array_equal(pilot.run.history.returns, pong_run.history.returns)


def test_rewound_run_is_opponent_and_later_updates_are_reachable(pilot):
    pilot.press("escape", "home").run_frames(3).press("p")
    assert "after 1 update " in pilot.get_text()
    assert pilot.press("end").run_frames(4).app.screen.opponent.update_count == 10


def test_loaded_run_plays_with_attributions_after_each_seek(launch, pong_run):
    loaded_run, pilot = pong_run.clone(), launch(env="pong", paused=True)
    loaded_run.latest_update = None
    pilot.app.sessions.add_run_trees([RunTree(loaded_run)])
    for keys in (["p"], ["home", "home", "end"]):
        screen = pilot.press(*keys).run_frames(3).app.screen
        assert screen.opponent.update_count == 10
        assert screen.match.next_decision.attributions is not None


def test_users_policy_plays_through_trainer(launch):
    policy = "tests.support.sample_policies:Linear"
    pilot = launch(env="pong", paused=True, batch=4, policy=policy).press("u", "p", "return")
    assert pilot.advance_time(1.8).app.screen.match.ball_position > 3
    assert not pilot.app.failure


def test_solving_pong_offers_match(launch):
    pilot = launch(env="pong", paused=True, goal=-0.99).press("u", "u")
    assert "Press P to play against it" in pilot.get_text()


@pytest.mark.parametrize(("offset", "expected_scores"), [(0, (0, 0)), (6, (0, 1))])
def test_paddle_position_when_ball_arrives_decides_point(offset, expected_scores):
    match = rules.Match(np.random.default_rng(0))
    match.start()
    while not match.reward and len(match.ball_path) < 36:
        column, row = match.ball_path[-1]
        action = int(row > match.agent_row)
        match.next_decision = decisions.make_decision(match.observation, action, np.full(2, 0.5))
        if column == pong.BALL_COLUMNS[0]:  # move only during the last step
            match.move_paddle(row + offset * np.sign(pong.HEIGHT / 2 - row), np.inf)
        match.advance_time(0.25, 1)
    assert match.scores == expected_scores


def test_decision_matches_autograd(pong_run):
    network = NumpyNetwork.from_theta(
        pong_run.state.policy.theta, pong_run.latest_update.architecture
    )
    rng, policy = np.random.default_rng(0), load_policy(pong_run.policy_snapshot)
    for observation in pong_run.latest_update.picks["best"].observations[:8]:
        decision = decisions.sample_decision(network, observation, rng)
        expected = compute_attributions(policy, decision.observations, decision.actions)
        assert expected.any()
        assert_allclose(decision.attributions, expected, atol=1e-5)


def test_confetti_updates_only_areas_inside_window(pilot, monkeypatch):
    areas, match = [], pilot.press("return").advance_time(1.3).app.screen.match
    monkeypatch.setattr(pygame.display, "get_driver", lambda: "x11")
    monkeypatch.setattr(sdl, "update_window_rects", lambda _, rects: areas.extend(rects))
    match.scores, match.reward, match.phase = (rules.WINNING_SCORE, 0), -1, "over"
    assert "You win 5–0" in pilot.run_frames(9, 0.45).get_text()
    assert areas
    assert all(map(pilot.window.surface.get_rect().contains, areas))
