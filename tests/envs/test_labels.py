"""Tests for `pgviz.envs.labels`."""

import pytest

from tests.support.helpers import make_trained_run


@pytest.mark.parametrize(
    ("env", "actions", "component_names"),
    [
        ("Blackjack-v1", ("stick", "hit"), ["player sum", "dealer", "player usable ace"]),
        ("CliffWalking-v1", ("up", "right", "down", "left"), ["state"]),
        ("MountainCar-v0", None, ["position of the car along the x-axis", "velocity of the car"]),
        ("tests.support.env_variants:Named", ("descend", "climb"), ["floor", "tired"]),
        ("tests.support.env_variants:WithMeanings", ("down", "up"), ["obs"]),
        ("tests.support.env_variants:Lift", ("0", "1"), ["obs"]),
    ],
)
def test_action_and_observation_labels_come_from_env(env, actions, component_names):
    world = make_trained_run(1, env=env, batch=2, max_steps=3).world
    assert [component.name for component in world.observation_components] == component_names
    assert actions in (None, world.actions)
