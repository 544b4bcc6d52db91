"""The learned state of a run."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from pgviz.records.batch import Array
from pgviz.settings import Settings

Triple = tuple[float, ...]
"""One value for each of the `ARM_COUNT` arms."""


@dataclass(frozen=True, eq=False)
class Parameters:
    """A parameter vector θ and its Adam state."""

    theta: Array
    mean_gradient: Array
    mean_square: Array
    adam_steps: Any = 0
    """The Adam step count: a scalar, or an array with one entry per vectorized run."""

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.theta, self.mean_gradient, self.mean_square

    @classmethod
    def from_theta(cls, theta: Array) -> Parameters:
        return cls(theta, np.zeros_like(theta), np.zeros_like(theta))


@dataclass(frozen=True, eq=False)
class CriticState:
    """V(s) = centre + scale × network(s), with one centre and one scale for each run."""

    network: Parameters
    centre: Array
    scale: Array


@dataclass(frozen=True)
class TensorLayout:
    """The name and shape of each tensor in the θ of a user's network, in order."""

    tensors: tuple[tuple[str, tuple[int, ...]], ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern_layout, (self.tensors,)

    def describe_mismatch(self, current: TensorLayout) -> str:
        """Return the differences between `current` and this layout, ignoring order, or "" if there
        are none.
        """
        old_shapes, new_shapes = dict(self.tensors), dict(current.tensors)
        differences = [
            *(f"{name} is missing" for name in old_shapes if name not in new_shapes),
            *(f"{name} is new" for name in new_shapes if name not in old_shapes),
            *(
                f"{name} has shape {new_shapes[name]}, expected {old_shapes[name]}"
                for name in old_shapes
                if new_shapes.get(name, old_shapes[name]) != old_shapes[name]
            ),
        ]
        return ", ".join(differences[:4]) + ", …" * (len(differences) > 4)

    def reorder_parameters(self, parameters: Parameters, target: TensorLayout) -> Parameters:
        """Return `parameters` permuted from this layout's tensor order to the order of `target`."""
        ends = [*accumulate(math.prod(shape) for _, shape in self.tensors)]

        def reorder_vector(vector: Array) -> Array:
            parts = dict(zip(dict(self.tensors), np.split(vector, ends[:-1]), strict=True))
            return np.concatenate([parts[name] for name, _ in target.tensors])

        theta, mean_gradient, mean_square = map(reorder_vector, parameters.arrays)
        return Parameters(theta, mean_gradient, mean_square, parameters.adam_steps)


@lru_cache(maxsize=16)
def _intern_layout(tensors: tuple[tuple[str, tuple[int, ...]], ...]) -> TensorLayout:
    """Return a cached layout, so that a run's separately unpickled checkpoints share one instance."""
    return TensorLayout(tensors)


@dataclass(frozen=True, eq=False)
class TrainState:
    """The learned state of a run. The state and the settings determine every later update."""

    update_count: int
    policy: Parameters
    critic: CriticState
    running_baseline: Array
    step_count: int = 0
    policy_layout: TensorLayout | None = None
    """The layout of a user's network. None for a built-in network, and in files before format 6."""

    @property
    def arrays(self) -> tuple[Array, ...]:
        critic = *self.critic.network.arrays, self.critic.centre, self.critic.scale
        return *self.policy.arrays, *critic, self.running_baseline

    @property
    def run_count(self) -> int:
        """The number of vectorized runs in these arrays. See `can_vectorize_runs`."""
        return len(self.running_baseline)


@dataclass(frozen=True, eq=False)
class PolicySnapshot:
    """A fixed policy and its settings, for repeated evaluation or gradient estimation."""

    settings: Settings
    state: TrainState | None = None
    p: float | None = None
    """An override of a one-parameter policy's probability."""
    probs: Triple | None = None
    """An override of a three-armed policy's probabilities."""
