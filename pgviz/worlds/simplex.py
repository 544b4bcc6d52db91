"""Exact solutions for a softmax policy over three arms, whose probabilities form a 2-simplex.

The last axis of every array indexes the arms.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from pgviz.records import ARM_COUNT, Array, Triple
from pgviz.settings import Settings

TARGET_PROBABILITY = 0.9
"""The probability of the best arm at which `compute_exact_trail` stops."""
MAX_EXACT_UPDATES = 50_000
COLLAPSE_PROBABILITY = 1e-6
"""The probability below which the best arm is not expected to recover within a run's update limit."""
MIN_DAMPING = 1e-30
"""The lower bound on the damping, which avoids 0 / 0 where a probability underflows."""
MAX_FLOW_STEPS, MAX_FLOW_STEP_LENGTH, MIN_FLOW_STEP_LENGTH = 120, 0.3, 0.005
FLOW_TOLERANCE = 0.003
"""The distance from the optimal probabilities at which a flow line ends."""


def compute_log_softmax(logits: Array) -> Array:
    shifted = np.subtract(logits, logits.max(axis=-1, keepdims=True), dtype=float)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def compute_softmax(logits: Array) -> Array:
    return np.exp(compute_log_softmax(logits))


def compute_logits(probs: ArrayLike) -> Array:
    """Return ln `probs`, which is finite even where a probability has underflowed to 0."""
    return np.log(np.maximum(probs, 1e-300))


def compute_kl(old_logits: Array, new_logits: Array) -> Array:
    """Return KL(π_old ‖ π_new), the divergence that --max-kl bounds."""
    old_log_probs = compute_log_softmax(old_logits)
    return np.vecdot(np.exp(old_log_probs), old_log_probs - compute_log_softmax(new_logits))


def compute_softmax_gradient(probs: Array, values: Array) -> Array:
    """Return π ⊙ (`values` − π · `values`), the gradient of π · `values` with respect to the logits."""
    return probs * (values - np.vecdot(probs, values)[..., None])


def solve_fisher_system(probs: Array, gradient: Array, damping: float) -> Array:
    """Return the x with sum 0 that solves (F + `damping` I) x = `gradient`, where F = diag(π) − π πᵀ."""
    diagonal = probs + max(damping, MIN_DAMPING)
    x, correction = gradient / diagonal, probs / diagonal
    return x - correction * (x.sum(axis=-1) / correction.sum(axis=-1))[..., None]


@dataclass(frozen=True)
class SimplexObjective:
    """The objective π · r + `entropy` H(π) − `kl` KL(π ‖ π_ref), and the direction that ascends it.

    A reward shift is omitted, because it changes neither the gradient nor the optimum.
    """

    payouts: Triple
    reference_probs: Triple
    entropy: float = 0.0
    kl: float = 0.0
    damping: float | None = None
    """The damping of the natural gradient, or None for the plain gradient."""

    @classmethod
    def from_settings(cls, settings: Settings) -> SimplexObjective:
        is_natural = settings.method_info.has_natural_gradient
        damping = getattr(settings, "damping", 0.0) if settings.is_effective("damping") else 0.0
        return cls(
            settings.payouts,
            settings.start_probs,
            settings.entropy * settings.is_effective("entropy"),
            settings.kl,
            damping if is_natural else None,
        )

    @property
    def is_natural(self) -> bool:
        return self.damping is not None

    @property
    def temperature(self) -> float:
        return self.entropy + self.kl

    @cached_property
    def _linear_terms(self) -> Array:
        """The c for which the objective is π · c + `temperature` H(π)."""
        return self.payouts + self.kl * compute_log_softmax(compute_logits(self.reference_probs))

    @cached_property
    def best_arms(self) -> Array:
        """A mask of the arms with the highest payout."""
        return np.equal(self.payouts, max(self.payouts))

    @cached_property
    def optimal_probs(self) -> Array:
        """The maximizer of the objective. Without regularization, tied arms are equally likely."""
        if self.temperature > 1e-12:
            return compute_softmax(self._linear_terms / self.temperature)
        return self.best_arms / self.best_arms.sum()

    def compute_value(self, probs: Array) -> Array:
        return np.vecdot(probs, self._compute_arm_values(probs))

    def compute_gradient(self, probs: Array) -> Array:
        """Return the gradient of the objective with respect to the logits."""
        return compute_softmax_gradient(probs, self._compute_arm_values(probs))

    def precondition_gradient(self, probs: Array, gradient: Array) -> Array:
        """Return the natural gradient of `gradient` if `is_natural`, and otherwise `gradient`."""
        if self.damping is None:
            return gradient
        return solve_fisher_system(probs, gradient, self.damping)

    def compute_direction(self, probs: Array) -> Array:
        """Return the change in the logits of one exact update at α = 1."""
        return self.precondition_gradient(probs, self.compute_gradient(probs))

    def is_collapsed(self, probs: Array) -> Array:
        """Return whether the best arms have negligible probability, though the optimum uses them."""
        is_negligible = probs @ self.best_arms < COLLAPSE_PROBABILITY
        return is_negligible & (self.optimal_probs @ self.best_arms > 0.5)

    def _compute_arm_values(self, probs: Array) -> Array:
        return self._linear_terms - self.temperature * compute_logits(probs)


@lru_cache(maxsize=8)
def compute_exact_trail(objective: SimplexObjective, start: Triple, lr: float) -> Array | None:
    """Return the policies of exact SGD from `start` until the best arm has `TARGET_PROBABILITY`.

    The shape is (updates + 1, arms). Return None if `MAX_EXACT_UPDATES` do not reach that probability.
    """
    logits, trail = compute_logits(start), []
    for _ in range(MAX_EXACT_UPDATES + 1):
        trail.append(probs := compute_softmax(logits))
        if probs @ objective.best_arms >= TARGET_PROBABILITY:
            return np.array(trail)
        if np.abs(direction := objective.compute_direction(probs)).max() < 1e-12:
            break
        logits = logits + lr * direction
    return None


@lru_cache(maxsize=8)
def compute_flow_line(objective: SimplexObjective, start: Triple) -> Array:
    """Return policies along the gradient flow from `start`, with shape (points, arms).

    The midpoint method steps by arc length in the logits, so a plateau takes no extra steps.
    Each midpoint is predicted from the previous one's direction, which halves the evaluations.
    """

    def compute_unit_direction(probs: Array) -> Array:
        direction = objective.compute_direction(probs)
        norm = math.hypot(*direction.tolist())
        return direction / norm if norm > 1e-14 else np.zeros(ARM_COUNT)

    points, step_length = [compute_logits(start)], MAX_FLOW_STEP_LENGTH
    direction, optimum = compute_unit_direction(np.array(start)), objective.optimal_probs.tolist()
    for _ in range(MAX_FLOW_STEPS):
        midpoint = compute_softmax(points[-1] + step_length / 2 * direction)
        midpoint_direction = compute_unit_direction(midpoint)
        if midpoint_direction @ direction > 0.95:
            points.append(points[-1] + step_length * midpoint_direction)
            if math.dist(midpoint.tolist(), optimum) < FLOW_TOLERANCE:
                points[-1] = compute_logits(midpoint)  # the full step could pass the optimum
                break
            direction = midpoint_direction
            step_length = min(1.5 * step_length, MAX_FLOW_STEP_LENGTH)
        elif (step_length := step_length / 2) < MIN_FLOW_STEP_LENGTH:  # a stationary point
            break
        else:
            direction = compute_unit_direction(compute_softmax(points[-1]))
    return compute_softmax(np.array(points))
