"""Gymnasium's CartPole-v1: keep a pole upright by driving its cart left or right.

The observation is (position, velocity, angle, angular velocity). The reward is 1 per step, until
the pole's angle exceeds 12°, the cart leaves the track, or 500 steps have passed.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv
from gymnasium.spaces import Discrete

from pgviz.envs.bulk_env import PhysicsEnv, StepResult
from pgviz.records import Array
from pgviz.settings.fields import DEFAULT_POLE_LENGTH
from pgviz.worlds.world import World

POSITION, ANGLE, ANGULAR_VELOCITY = 0, 2, 3
TRACK_LIMIT = 2.4
ANGLE_LIMIT = np.radians(12)
MAX_PLOTTED_ANGULAR_VELOCITY = 2.0
GRAVITY, POLE_MASS, TOTAL_MASS, STEP_SECONDS = 9.8, 0.1, 1.1, 0.02
MOTOR_ACCELERATIONS = np.array([-10.0, 10.0]) / TOTAL_MASS
GYM_ID = "pgviz/CartPole-v1"


class AdjustableCartPoleEnv(CartPoleEnv):
    """Gymnasium's environment with the pole's half `length` as a parameter. Its mass is unchanged."""

    def __init__(self, length: float = DEFAULT_POLE_LENGTH, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.length, self.polemass_length = length, self.masspole * length


class CartPoleVectorEnv(PhysicsEnv):
    """Many carts, stepped together. Tested equal to Gymnasium's."""

    def __init__(
        self, num_envs: int, max_episode_steps: int = 500, length: float = DEFAULT_POLE_LENGTH
    ) -> None:
        super().__init__(num_envs, CartPoleEnv().observation_space, Discrete(2), max_episode_steps)
        self.length = length
        self.state = np.zeros((4, num_envs))
        self._rewards = np.ones(num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.step_count = self.np_random.uniform(-0.05, 0.05, self.state.shape), 0
        return self.state.T.astype(np.float32), {}

    def step(self, actions: Array) -> StepResult:
        """Take one Euler step of the equations of Barto, Sutton and Anderson (1983)."""
        position, velocity, angle, angular_velocity = state = self.state
        sin, cos, lever = np.sin(angle), np.cos(angle), self.length * POLE_MASS / TOTAL_MASS
        push = MOTOR_ACCELERATIONS[actions] + lever * angular_velocity**2 * sin
        coupling = lever * cos
        angular_acceleration = (GRAVITY * sin - cos * push) / (4 / 3 * self.length - coupling * cos)
        acceleration = push - coupling * angular_acceleration
        state += STEP_SECONDS * np.array(
            [velocity, acceleration, angular_velocity, angular_acceleration]
        )

        terminated = (np.abs(position) > TRACK_LIMIT) | (np.abs(angle) > ANGLE_LIMIT)
        return state.T.astype(np.float32), self._rewards, terminated, self.count_step(), {}


gym.register(
    GYM_ID,
    f"{__name__}:AdjustableCartPoleEnv",
    max_episode_steps=500,
    vector_entry_point=f"{__name__}:CartPoleVectorEnv",
)


def _make_state_grid() -> Array:
    """Return states of shape (angles, angular velocities, 4), with the cart at rest at position 0."""
    grid = np.zeros((49, 33, 4), np.float32)
    grid[..., ANGLE] = np.linspace(-ANGLE_LIMIT, ANGLE_LIMIT, 49)[:, None]
    grid[..., ANGULAR_VELOCITY] = np.linspace(
        -MAX_PLOTTED_ANGULAR_VELOCITY, MAX_PLOTTED_ANGULAR_VELOCITY, 33
    )
    return grid


CARTPOLE = World(
    name="cartpole",
    title="CartPole",
    gym_id=GYM_ID,
    get_env_kwargs=lambda settings: {"length": settings.pole_length},
    observation_names=("position", "velocity", "angle", "spin"),
    actions=("left", "right"),
    goal=475,
    collapse_threshold=200,
    defaults={
        "lr": 0.01,
        "gamma": 0.99,
        "batch": 32,
        "optimizer": "adam",
        "baseline": "batch",
        "max_steps": 500,
    },
    safe_shift_range=(-1, np.inf),
    updates_per_second=0.9,
    is_vectorized=True,
    hidden_sizes=(32,),
    state_grid=_make_state_grid(),
)
