"""The rounds of an aiming level: REINFORCE updates, as moves of a point in a triangle.

A point is a complex number, with the triangle's centre at 0 and its corners on the unit circle.
The policy softmax(θ) is drawn at Σ θ_a c_a / 3, where c_a is the corner of arm a. On this logit scale:

- An update moves the point in a straight line, and the moves of several pulls add exactly.
- A pull's ∇ ln π(a) maps to (c_a − Σ π_k c_k) / 3. The factor 1/3 makes the point equal Σ π_k c_k to
  first order in θ, so that a pull moves it almost directly towards c_a, or away from it.
"""

import cmath
import math
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pgviz.records import ARM_COUNT, Array
from pgviz.ui.ternary import CORNER_DIRECTIONS
from pgviz.worlds.simplex import compute_softmax

Baseline = Literal["random", "batch", "none"]

CORNERS = tuple(complex(x, -y) for x, y in CORNER_DIRECTIONS)
"""The corner of each arm, with the imaginary axis pointing up."""
LEARNING_RATE = 0.3
MAX_PAYOUT = 9
MAX_BASELINE_EXCESS = 2
"""The amount by which a random baseline can exceed the best payout."""
MIN_STEP_LENGTH, MAX_STEP_LENGTH = 0.19, 0.45
MAX_EDGE_OFFSET, MAX_CORNER_OFFSET = 0.38, 0.5
"""The limits on the point's offset towards an edge, which is at 0.5, and a corner, which is at 1."""
MIN_CORNER_DEGREES = 20
"""The angle between a batch's update and its best arm's corner that `_is_instructive` must exceed."""
MAX_DRAWS = 300


def project_logits(logits: Array) -> complex:
    return complex(np.dot(logits, CORNERS)) / 3


def compute_degrees(vector: complex) -> int:
    """Return the direction of `vector` in whole degrees from 0 to 359, anticlockwise from the right."""
    return round(math.degrees(cmath.phase(vector))) % 360


def compute_angle_error(first_degrees: int, second_degrees: int) -> int:
    return abs((first_degrees - second_degrees + 180) % 360 - 180)


@dataclass(frozen=True)
class Pull:
    arm: int
    payout: int
    baseline: float

    @property
    def weight(self) -> float:
        return self.payout - self.baseline


@dataclass(frozen=True, eq=False)
class Round:
    """One update of the policy softmax(`logits`), from a batch of `pulls`."""

    logits: Array
    probs: Array
    payouts: tuple[int, ...]
    pulls: tuple[Pull, ...]

    @cached_property
    def arm_weights(self) -> dict[int, float]:
        """The total weight of each pulled arm, in order of first pull."""
        weights: dict[int, float] = {}
        for pull in self.pulls:
            weights[pull.arm] = weights.get(pull.arm, 0) + pull.weight
        return weights

    @cached_property
    def arm_steps(self) -> dict[int, Array]:
        """Each pulled arm's term of Δθ = α (1/N) Σ (r − b) ∇ ln π(a), where ∇ ln π(a) = e_a − π."""
        return {
            arm: LEARNING_RATE * weight / len(self.pulls) * (np.eye(ARM_COUNT)[arm] - self.probs)
            for arm, weight in self.arm_weights.items()
        }

    @cached_property
    def next_logits(self) -> Array:
        return self.logits + sum(self.arm_steps.values())

    @cached_property
    def start(self) -> complex:
        return project_logits(self.logits)

    @cached_property
    def end(self) -> complex:
        return project_logits(self.next_logits)

    @cached_property
    def degrees(self) -> int:
        """The direction of the update, which is the round's answer."""
        return compute_degrees(self.end - self.start)

    def compute_corner_degrees(self, arm: int) -> int:
        return compute_degrees(CORNERS[arm] - self.start)


def generate_rounds(
    rng: np.random.Generator, round_count: int, batch_size: int, baseline: Baseline
) -> tuple[Round, ...]:
    """Return `round_count` consecutive updates from a random policy, by rejection sampling."""
    while True:
        rounds = tuple(_iter_rounds(rng, round_count, batch_size, baseline))
        if len(rounds) == round_count:
            return rounds


def _iter_rounds(
    rng: np.random.Generator, round_count: int, batch_size: int, baseline: Baseline
) -> Iterator[Round]:
    """Yield up to `round_count` rounds, and stop early if `MAX_DRAWS` candidates are all rejected.

    Only single pulls with a "random" `baseline` keep their payouts. Elsewhere, fixed payouts would move
    the policy the same way in every round, so they are drawn again.
    """
    has_fixed_payouts = baseline == "random" and batch_size == 1
    logits, payouts = rng.random(ARM_COUNT) - 0.5, _sample_payouts(rng)
    # The first round has a positive weight, and half of all the rounds have a negative one.
    signs = [1, *np.where(rng.permutation(round_count - 1) < round_count // 2, -1, 1)]
    previous_arms: Set[int] = set()
    for index, sign in enumerate(signs if has_fixed_payouts else [1] * round_count):
        probs = compute_softmax(logits)
        has_all_arms = baseline == "batch" and index >= round_count / 2
        arm_count = min(batch_size, ARM_COUNT if has_all_arms else 2)
        for _ in range(MAX_DRAWS):
            payouts = payouts if has_fixed_payouts else _sample_payouts(rng)
            pulls = _sample_pulls(rng, probs, payouts, batch_size, baseline)
            candidate = Round(logits, probs, payouts, pulls)
            # The same pair of arms would move the point along the same line again.
            is_repeat = arm_count == 2 and candidate.arm_weights.keys() == previous_arms
            if (
                not is_repeat
                and _is_instructive(candidate, arm_count, sign)
                and _is_visible(candidate)
            ):
                break
        else:
            return
        yield candidate
        logits, previous_arms = candidate.next_logits, candidate.arm_weights.keys()


def _sample_payouts(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple((1 + rng.permutation(MAX_PAYOUT)[:ARM_COUNT]).tolist())


def _sample_pulls(
    rng: np.random.Generator,
    probs: Array,
    payouts: tuple[int, ...],
    batch_size: int,
    baseline: Baseline,
) -> tuple[Pull, ...]:
    arms = probs.cumsum()[:-1].searchsorted(rng.random(batch_size)).tolist()
    rewards = [payouts[arm] for arm in arms]
    if baseline == "batch":  # the mean of the other pulls, as with --baseline batch
        baselines = [(sum(rewards) - reward) / (batch_size - 1) for reward in rewards]
    else:
        value = int(rng.integers(max(payouts) + MAX_BASELINE_EXCESS)) + 1
        baselines = [value * (baseline == "random")] * batch_size
    return tuple(map(Pull, arms, rewards, baselines, strict=True))


def _is_instructive(candidate: Round, arm_count: int, sign: int) -> bool:
    """Return whether `candidate` pulls `arm_count` arms, and tests the intended rule.

    A single pull must have a weight of `sign`. A batch must not point at its best arm's corner.
    """
    if len(candidate.arm_weights) != arm_count:
        return False
    if arm_count == 1:
        return candidate.pulls[0].weight * sign > 0
    best_arm = max(candidate.pulls, key=lambda pull: pull.payout).arm
    corner_degrees = candidate.compute_corner_degrees(best_arm)
    return compute_angle_error(candidate.degrees, corner_degrees) > MIN_CORNER_DEGREES


def _is_visible(candidate: Round) -> bool:
    """Return whether the move of `candidate` is long enough to see, and ends inside the triangle."""
    offsets = [(candidate.end / corner).real for corner in CORNERS]
    is_inside = all(-MAX_EDGE_OFFSET < offset < MAX_CORNER_OFFSET for offset in offsets)
    return is_inside and MIN_STEP_LENGTH < abs(candidate.end - candidate.start) < MAX_STEP_LENGTH
