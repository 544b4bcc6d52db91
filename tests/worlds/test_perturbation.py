"""Tests for `pgviz.worlds.perturbation`."""

import numpy as np
import pytest

from pgviz.worlds import find_world
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.perturbation import PERTURBABLE_ENVS


def make_perturbable_env(name, state, **overrides):
    env = PERTURBABLE_ENVS[name](find_world(name), make_settings({"env": name, **overrides}))
    env.reset(0, np.array(state, np.float32))
    return env


@pytest.mark.parametrize("length", [0.5, 1.5])
def test_drag_force_on_cart_equals_motor_force(length):
    """Compare a motor force of −10 N plus a drag force of 20 N with a motor force of 10 N."""
    pulled, pushed = (
        make_perturbable_env("cartpole", [0, 0, 0.1, 0], pole_length=length) for _ in range(2)
    )
    pulled.apply_force("cart", 20 / pulled.MAX_FORCES["cart"])
    assert pulled.step(0)[0][[1, 3]] == pytest.approx(pushed.step(1)[0][[1, 3]], rel=2e-3)


def test_impulse_on_pole_tip_adds_total_momentum():
    env = make_perturbable_env("cartpole", [0, 0, 0, 0])
    env.apply_impulse(1)
    _, velocity, _, angular_velocity = env.state
    assert angular_velocity > 0
    assert 1.1 * velocity + 0.1 * 0.5 * angular_velocity == pytest.approx(env.IMPULSE)


@pytest.mark.parametrize("angle", [0, np.pi])
def test_rightward_impulse_moves_pendulum_right(angle):
    env = make_perturbable_env("pendulum", [np.cos(angle), np.sin(angle), 0])
    env.apply_impulse(1)
    (_, sine, _), _ = env.step([0.0])
    assert -sine > 0.01  # the x-coordinate on screen
