"""Tests for `pgviz.app.playback`."""

import numpy as np
from numpy.testing import assert_array_equal

from tests.support.helpers import make_trained_run


def test_pause_stops_playback_and_training(launch):
    pilot = launch().fast_forward(1).press("space").fast_forward(1)
    paused_state = pilot.playhead, pilot.run.update_count
    assert (pilot.fast_forward(2).playhead, pilot.run.update_count) == paused_state
    assert pilot.press("space").fast_forward(1).run.update_count > paused_state[1]


def test_page_down_advances_through_every_step_to_the_next_update(launch):
    pilot = launch(paused=True, max_steps=3)
    positions = []
    for _ in range(7):
        playhead = pilot.press("pagedown").fast_forward(1.7).playhead
        positions.append((playhead.update.number, playhead.position))
    assert positions == [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (1, 1)]
    assert pilot.press("n").fast_forward(1).press("pageup").playhead.step == 0


def test_speed_does_not_change_results(launch):
    expected = make_trained_run(6, max_steps=5).history.p
    for speed, seconds in (("slow", 40), ("normal", 2), ("turbo", 1)):
        assert_array_equal(
            launch(speed=speed, max_steps=5).fast_forward(seconds).run.history.p[:6], expected
        )


def test_slow_speed_shows_every_update_for_a_bounded_time(launch):
    pilot = launch(speed="slow", start_p=0.9999)
    update_numbers = [pilot.fast_forward(0.5).playhead.update.number for _ in range(50)]
    assert sorted(set(update_numbers)) == [0, 1, 2] == list(range(pilot.run.update_count))
    assert update_numbers.count(1) <= 24


def test_episode_key_cycles_through_median_best_and_worst(launch):
    pilot = launch(paused=True, env="cartpole", batch=128).press("u")
    median, best, worst = (pilot.press(key).playhead.episode.score for key in "eee")
    lengths = pilot.playhead.update.lengths
    assert (worst, median, best) == (lengths.min(), np.sort(lengths)[64], lengths.max())
