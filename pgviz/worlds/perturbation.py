"""Environments that the user can perturb with forces and impulses between the agent's steps."""

import json
import math
from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from pgviz.envs.adapter import serialize_env_kwargs
from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.worlds.cartpole import ANGLE, POLE_MASS, POSITION, STEP_SECONDS, TOTAL_MASS, TRACK_LIMIT
from pgviz.worlds.pendulum import MAX_ANGULAR_VELOCITY, compute_angle
from pgviz.worlds.world import World


class PerturbableEnv(ABC):
    """One instance of a world's vector environment, with no step limit, that accepts external forces."""

    step_seconds: float
    """The wall-clock duration of one step."""

    def __init__(self, world: World, settings: Settings) -> None:
        kwargs = json.loads(serialize_env_kwargs(world, settings))
        self._env: Any = gym.make_vec(world.gym_id, 1, **kwargs)

    @property
    def state(self) -> Array:
        """A writable view of the instance's state."""
        return self._env.state[:, 0]

    def reset(self, seed: int, observation: Array | None = None) -> Array:
        initial_observations, _ = self._env.reset(seed=seed)
        if observation is None:
            return initial_observations[0]
        self.state[:] = self._convert_observation_to_state(observation)
        return observation

    def step(self, action: Any) -> tuple[Array, float]:
        observations, rewards, *_ = self._env.step(np.array([action]))
        return observations[0], float(rewards[0])

    def has_failed(self, observation: Array) -> bool:
        return False

    @abstractmethod
    def apply_force(self, part: str, strength: float) -> None:
        """Apply a force to `part` for one step. `strength` is in [−1, 1]."""

    @abstractmethod
    def apply_impulse(self, direction: int) -> None:
        """Apply an impulse to the left (`direction` = −1) or to the right (+1)."""

    @abstractmethod
    def _convert_observation_to_state(self, observation: Array) -> Array: ...


class PerturbableCartPole(PerturbableEnv):
    step_seconds = 0.04
    MAX_FORCES = {"pole": 0.3, "cart": 8.0}  # noqa: RUF012
    """The force on each part at `strength` = 1, in newtons, just below what the 10 N motor can
    counteract.
    """
    IMPULSE = 0.02
    """The impulse at the pole's tip, in newton-seconds."""
    FAILURE_ANGLE = math.radians(50)
    """The pole angle at which `has_failed` is true. Exceeds the 12° training limit to show recoveries."""

    def has_failed(self, observation: Array) -> bool:
        return (
            abs(observation[ANGLE]) > self.FAILURE_ANGLE or abs(observation[POSITION]) > TRACK_LIMIT
        )

    def apply_force(self, part: str, strength: float) -> None:
        self._apply_impulse_to_part(part, strength * self.MAX_FORCES[part] * STEP_SECONDS)

    def apply_impulse(self, direction: int) -> None:
        self._apply_impulse_to_part("pole", direction * self.IMPULSE)

    def _apply_impulse_to_part(self, part: str, impulse: float) -> None:
        """Apply a horizontal `impulse` to the cart or the pole's tip: M Δ(ẋ, θ̇) = impulse × (1, lever)."""
        length, cos = self._env.length, math.cos(self.state[ANGLE])
        coupling = POLE_MASS * length * cos
        inertia = [[TOTAL_MASS, coupling], [coupling, 4 / 3 * POLE_MASS * length**2]]
        lever = 2 * length * cos if part == "pole" else 0
        self.state[1::2] += np.linalg.solve(inertia, [impulse, impulse * lever])

    def _convert_observation_to_state(self, observation: Array) -> Array:
        return observation.astype(float)


class PerturbablePendulum(PerturbableEnv):
    step_seconds = 0.05
    FORCE_GAIN, DAMPING, IMPULSE = 3.0, 0.35, 1.5
    """Angular velocity changes per step: per unit of `strength`, per unit of velocity, and per impulse.

    `FORCE_GAIN` exceeds the motor and gravity combined.
    """

    def apply_force(self, part: str, strength: float) -> None:
        self._add_angular_velocity(self.FORCE_GAIN * strength - self.DAMPING * self.state[1])

    def apply_impulse(self, direction: int) -> None:
        """Apply an impulse in the horizontal `direction`. The torque's sign depends on cos(angle)."""
        self._add_angular_velocity(
            -direction * math.copysign(self.IMPULSE, math.cos(self.state[0]))
        )

    def _add_angular_velocity(self, change: float) -> None:
        self.state[1] = np.clip(self.state[1] + change, -MAX_ANGULAR_VELOCITY, MAX_ANGULAR_VELOCITY)

    def _convert_observation_to_state(self, observation: Array) -> Array:
        return np.array([compute_angle(observation), observation[2]], float)


PERTURBABLE_ENVS: dict[str, type[PerturbableEnv]] = {
    "cartpole": PerturbableCartPole,
    "pendulum": PerturbablePendulum,
}
