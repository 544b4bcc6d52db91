"""Tests for `pgviz.app.app`."""

import pytest

from tests.support.helpers import TEST_DRIVE_MENU_KEYS
from tests.support.monkey import send_random_input


@pytest.mark.usefixtures("in_tmp_directory")
def test_random_input_raises_no_exception(launch):
    pilot = launch(draws_every_frame=True)
    send_random_input(pilot, 350, seed=0)
    assert len(pilot.loop.work_seconds) > 100


@pytest.mark.parametrize(
    ("env", "keys"),
    [
        *((env, TEST_DRIVE_MENU_KEYS) for env in ("cartpole", "pendulum", "lake")),
        ("bandit", ["h"]),
        ("lake", ["h", "left", "return"]),
    ],
)
def test_random_input_in_drive_menu_and_intro_raises_no_exception(
    launch, in_tmp_directory, env, keys
):
    pilot = launch(env=env, batch=2, max_steps=10, draws_every_frame=True)
    for seed in range(2):
        send_random_input(pilot.press(*keys), 25, seed)
        pilot.press("escape", "escape", "escape")
    assert len(pilot.loop.work_seconds) > 20
