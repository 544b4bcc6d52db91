"""Tests for `pgviz.app.loop`."""

from concurrent.futures import wait

import pygame
import pytest

from pgviz.app.loop import post_key
from pgviz.runs.changes import Change
from pgviz.views.scene import TurnKnob
from tests.support.helpers import make_trained_run, wait_until


def summarize_state(pilot):
    runs = [run for run_tree in pilot.app.files.run_trees for run in run_tree.runs]
    screen = pilot.app.screen
    return (
        [(run.initial_settings, run.changes, run.update_count) for run in runs],
        type(screen),
        screen.settings,
    )


def wait_until_idle(pilot):
    while any(not job.done() for job in pilot.app.pending_jobs) or pilot.app.session.is_busy:
        wait(pilot.app.pending_jobs)
        pilot.run_frames(1)
    return pilot.run_frames(1)


@pytest.mark.parametrize(
    "keys",
    [
        "home up r u u home",
        "home up up up",
        "home ] ] u",
        "home a d u end",
        "shift+left v up",
        "home g",
        "home u u up shift+r",
    ],
)
def test_keys_during_a_seek_have_the_same_effect_as_after_it(launch, keys):
    trained_run = make_trained_run(4, changes=[Change(2, "lr", 0.001)], max_steps=20)

    def launch_trained_app(lockstep):
        pilot = launch(paused=True, lockstep=lockstep, max_steps=20)
        pilot.app.session.switch_run(trained_run.clone())
        return pilot

    sequential = launch_trained_app(lockstep=True)
    for key in keys.split():
        wait_until_idle(sequential.press(key))
    batched = launch_trained_app(lockstep=False)
    for group in keys.replace(" u ", " u |").replace("|u ", "|u |").split("|"):
        for key in group.split():
            post_key(key)
        wait_until_idle(wait_until_idle(batched.run_frames(1)))
    assert summarize_state(batched) == summarize_state(sequential)


def test_clicks_are_deferred_during_a_seek_but_quit_is_not(launch):
    pilot = wait_until_idle(launch(paused=True, lockstep=False).press("u", "u", "u"))
    up_button = pilot.find_hotspot(TurnKnob("lr", 1)).centre
    post_key("home")
    for _ in range(2):
        pygame.event.post(
            pygame.Event(pygame.MOUSEBUTTONDOWN, pos=up_button, button=pygame.BUTTON_LEFT)
        )
    assert pilot.press("ctrl+q").app.is_quitting
    wait_until(lambda: pilot.run_frames(1).run.changes)
    assert pilot.run.changes == (Change(1, "lr", 0.01),)
