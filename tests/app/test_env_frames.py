"""Tests for `pgviz.app.env_frames`."""

import pygame

from tests.support.builders import make_configurable_env_settings


def test_stage_frame_matches_the_playhead_step(launch):
    pilot = launch(paused=True, **make_configurable_env_settings()).press("n")
    for step in (1, 2):
        frame = (
            pilot.press("n")
            .advance_time(0.5)
            .app.frame_fetchers[0]
            .attach_frame(pilot.playhead)
            .frame
        )
        assert pygame.transform.average_color(frame.surface)[:3] == (255, 0, 10 * step)


def test_frames_of_a_diverged_replay_are_rejected(launch):
    pilot = launch(
        **make_configurable_env_settings(fault="unseeded", observation="image")
    ).run_frames(4)
    assert "diverged at step" in pilot.get_text()
