"""Tests for `pgviz.app.screens.game`."""

import numpy as np
from numpy.testing import assert_array_equal


def test_human_episode_uses_the_agent_baseline_and_does_not_train(launch):
    pilot = launch(paused=True).press("u", "u")
    state = pilot.run.state
    game = pilot.press("y", "left", "right", "left", "right").run_frames(2).app.screen
    episode = game.playback.playhead.episode
    assert (game.scores, episode.actions.tolist()) == ((-4,), [0, 1, 0, 1])
    assert_array_equal(episode.weights, np.array([-4, -3, -2, -1]) - state.running_baseline)
    assert "Scoreboard" in pilot.get_text()
    assert pilot.press("escape").run.state is state


def test_cartpole_starts_on_the_first_key_and_terminates(launch):
    pilot = launch(paused=True, env="cartpole").press("y").advance_time(1)
    assert pilot.app.screen.attempt.step_count == 0
    for _ in range(15):
        pilot.press("right").advance_time(0.2)
    (score,) = pilot.app.screen.scores
    assert 7 <= score <= 12 < pilot.app.screen.agent_score
    assert (pilot.app.screen.playback.playhead.episode.weights < 0).all()
