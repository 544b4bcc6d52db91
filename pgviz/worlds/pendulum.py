"""Gymnasium's Pendulum-v1: swing up and balance an underactuated pendulum.

The observation is (cos angle, sin angle, angular velocity ω), with angle 0 upright and positive
anticlockwise. The action is a torque in [−2, 2]. The reward on each of 200 steps is
−(angle² + 0.1 ω² + 0.001 torque²).
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from pgviz.envs.bulk_env import PhysicsEnv, StepResult, clip_values, make_instance_rngs
from pgviz.records import Array
from pgviz.worlds.world import UNBOUNDED_SHIFT_RANGE, World

MAX_ANGULAR_VELOCITY, MAX_TORQUE = 8.0, 2.0
STEP_SECONDS = 0.05
GRAVITY_GAIN, TORQUE_GAIN = 15.0, 3.0
"""The angular acceleration per unit of sin(angle) and of torque: 3g / 2l and 3 / ml², for a 1 m, 1 kg rod."""
GYM_ID = "pgviz/Pendulum-v1"


class PendulumVectorEnv(PhysicsEnv):
    """Many pendulums, stepped together. Tested equal to Gymnasium's, which steps one at a time."""

    def __init__(
        self, num_envs: int, max_episode_steps: int = 200, shared_start: bool = False
    ) -> None:
        high = np.array([1, 1, MAX_ANGULAR_VELOCITY], np.float32)
        super().__init__(
            num_envs, Box(-high, high), Box(-MAX_TORQUE, MAX_TORQUE, (1,)), max_episode_steps
        )
        self._shared_start = shared_start
        self.state = np.zeros((2, num_envs))
        """The angles and the angular velocities."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Reset instance i with `seed` + i, or with `seed` if `shared_start` is set."""
        rngs = make_instance_rngs(seed, 1 if self._shared_start else self.num_envs)
        self.state[:] = np.transpose([rng.uniform((-np.pi, -1), (np.pi, 1)) for rng in rngs])
        self.step_count = 0
        return make_observations(*self.state), {}

    def step(self, actions: Array) -> StepResult:
        angles, velocities = self.state
        torques = clip_values(actions[:, 0], -MAX_TORQUE, MAX_TORQUE).astype(np.float32)
        wrapped_angles = (angles + np.pi) % (2 * np.pi) - np.pi
        costs = wrapped_angles**2 + 0.1 * velocities**2 + 0.001 * torques**2
        accelerations = GRAVITY_GAIN * np.sin(angles) + TORQUE_GAIN * torques
        velocities = velocities + accelerations * STEP_SECONDS
        velocities = clip_values(velocities, -MAX_ANGULAR_VELOCITY, MAX_ANGULAR_VELOCITY)
        angles = angles + velocities * STEP_SECONDS
        self.state = np.array([angles, velocities])
        terminated, truncated = self.flags[False], self.count_step()
        return make_observations(angles, velocities), -costs, terminated, truncated, {}


gym.register(
    GYM_ID,
    "gymnasium.envs.classic_control:PendulumEnv",
    max_episode_steps=200,
    vector_entry_point=f"{__name__}:PendulumVectorEnv",
)


def make_observations(angles: Array, velocities: Array) -> Array:
    observations = np.empty((*angles.shape, 3), np.float32)
    observations[..., 0], observations[..., 1] = np.cos(angles), np.sin(angles)
    observations[..., 2] = velocities
    return observations


def compute_angle(observations: Array) -> Array:
    return np.arctan2(observations[..., 1], observations[..., 0])


def _make_state_grid() -> Array:
    angle, angular_velocity = np.meshgrid(
        np.linspace(-np.pi, np.pi, 49),
        np.linspace(-MAX_ANGULAR_VELOCITY, MAX_ANGULAR_VELOCITY, 33),
        indexing="ij",
    )
    return make_observations(angle, angular_velocity)


PENDULUM = World(
    name="pendulum",
    title="Pendulum",
    gym_id=GYM_ID,
    get_env_kwargs=lambda settings: {"shared_start": True} if settings.shared_start else {},
    observation_names=("cos", "sin", "spin"),
    actions=("torque",),
    bounds=((-MAX_TORQUE, MAX_TORQUE),),
    goal=-250,
    collapse_threshold=-600,
    defaults={
        "method": "ppo",
        "lr": 0.01,
        "gamma": 0.95,
        "batch": 16,
        "optimizer": "adam",
        "baseline": "value",
        "max_steps": 200,
        "minibatches": 4,
    },
    safe_shift_range=UNBOUNDED_SHIFT_RANGE,
    updates_per_second=0.6,
    is_vectorized=True,
    hidden_sizes=(64, 64),
    state_grid=_make_state_grid(),
)
