"""A level whose moves are the weights w_t of θ ← θ + α Σ_t w_t ∇ ln π(a_t | s_t)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field

from pgviz.lessons.claims import Claim
from pgviz.lessons.levels.level import ClaimResult, Level, LevelSpec, LoadOptions, Outcome
from pgviz.lessons.levels.marks.lake import Lake, Marks, Trajectory
from pgviz.lessons.levels.marks.puzzle import Puzzle, generate_puzzle
from pgviz.ui.number_format import format_count, format_percent
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings

MEASURES = ("episodes", "success rate")
ALTERNATIVE_COUNT = 100


class MarksLevelSpec(LevelSpec):
    hole_count: int = Field(3, ge=1, le=5)
    slip_probability: float = Field(0.0, ge=0, le=0.5)
    max_steps: int = Field(12, ge=8, le=12)
    lr: float = Field(2.5, gt=0, le=10)
    target_success_rate: float = Field(0.8, ge=0.2, le=0.99)
    max_episodes: int = Field(10, ge=2, le=12)
    par: int = Field(4, ge=2, le=12)


@dataclass(frozen=True)
class MarksMoves:
    applied: tuple[Marks, ...] = ()
    """The marks of each episode whose update has been applied."""
    pending: Marks = ()
    """The marks of the current episode, which do not affect the outcome."""


@dataclass(frozen=True, eq=False)
class MarksLevel(Level[MarksMoves]):
    spec: MarksLevelSpec
    puzzle: Puzzle

    kind_label = "Mark the steps"
    kind_symbol = "▲▼"
    score_label = "episodes:"
    is_lower_score_better = True

    @classmethod
    def from_table(cls, table: dict[str, Any], options: LoadOptions) -> Self:
        spec = MarksLevelSpec.from_values(table)
        star_claims = spec.parse_claims(MEASURES)
        if spec.par > spec.max_episodes:
            raise BadInputError(
                f"par must be at most max_episodes = {spec.max_episodes}, got {spec.par}."
            )
        seed = spec.get_seed(options)
        lake = Lake((), spec.slip_probability, spec.max_steps)
        template = Puzzle(lake, seed, spec.lr, spec.target_success_rate, spec.max_episodes)
        rng = np.random.default_rng([seed, spec.hole_count, round(1000 * spec.slip_probability)])
        if not (puzzle := generate_puzzle(template, spec.hole_count, spec.par, rng)):
            raise BadInputError(
                f"No puzzle reaches target_success_rate = {spec.target_success_rate} in exactly "
                f"par = {spec.par} episodes with lr = {spec.lr} and seed {seed}. "
                "Change par or lr, or lower target_success_rate or slip_probability."
            )
        settings = make_settings({"env": "lake", "holes": puzzle.lake.holes, "seed": seed})
        return cls(spec, settings, star_claims, puzzle)

    @property
    def rules(self) -> object:
        return self.spec.dump_rules()

    @property
    def initial_moves(self) -> MarksMoves:
        return MarksMoves()

    @property
    def alternative_batch_size(self) -> int:
        return 4

    def evaluate_moves(self, moves: MarksMoves) -> Outcome:
        history = self.puzzle.replay_marks(moves.applied)
        success_rate = history.success_rates[-1]
        if self.puzzle.has_reached_target(history):
            episodes = score = float(len(history.marks))
        else:  # ranked below every finished attempt, by the distance from the target
            episodes = math.inf
            score = self.spec.max_episodes + 2 - success_rate / self.spec.target_success_rate
        measures = {"episodes": episodes, "success rate": success_rate}
        return self.make_outcome(score, measures.__getitem__)

    def parse_moves(self, data: Any) -> MarksMoves:
        if not (isinstance(data, list) and len(data) <= self.spec.max_episodes):
            raise BadInputError(f"Expected a list of at most {self.spec.max_episodes} episodes.")
        history = self.puzzle.create_history()
        for number, marks in enumerate(data, 1):
            if not (trajectory := history.next_trajectory):
                raise BadInputError(f"The attempt ends before episode {number}.")
            if not (
                isinstance(marks, list)
                and len(marks) == len(trajectory)
                and all(type(mark) is int and abs(mark) <= 1 for mark in marks)
            ):
                raise BadInputError(
                    f"Episode {number} must have {len(trajectory)} marks, each -1, 0 or 1."
                )
            history = self.puzzle.apply_marks(history, tuple(marks))
        return MarksMoves(history.marks)

    def serialize_moves(self, moves: MarksMoves) -> Any:
        return list(map(list, moves.applied))

    def sample_moves(self, rng: np.random.Generator) -> MarksMoves:
        return self._simulate_moves(1, rng)

    def iter_solutions(self) -> Iterator[MarksMoves]:
        yield self._simulate_moves(0, self.make_rng())

    def iter_alternatives(self) -> Iterator[MarksMoves]:
        rng = self.make_rng()
        for noise in rng.permutation(np.linspace(0.2, 1, ALTERNATIVE_COUNT) ** 2):
            yield self._simulate_moves(noise, rng)

    def format_claim(self, claim: Claim) -> str:
        if claim.measures == [claim.left] and math.isfinite(limit := float(claim.right)):
            if (claim.left, claim.relation) == ("episodes", "below"):
                target = format_percent(self.spec.target_success_rate, 0)
                return f"{target} success within {format_count(math.ceil(limit) - 1, 'episode')}"
            if (claim.left, claim.relation) == ("success rate", "above"):
                return f"finish with a success rate above {format_percent(limit, 0)}"
        return super().format_claim(claim)

    def format_claim_value(self, result: ClaimResult) -> str:
        if result.claim.left == "success rate":
            return format_success_rate(result.value)
        return self.format_score(result.value) if math.isfinite(result.value) else "not reached"

    def format_score(self, score: float) -> str:
        max_episodes = self.spec.max_episodes
        return f"over {max_episodes}" if score > max_episodes else f"{score:g}"

    def _simulate_moves(self, noise: float, rng: np.random.Generator) -> MarksMoves:
        marker = partial(_sample_noisy_marks, self.puzzle.lake, noise, rng)
        return MarksMoves(self.puzzle.simulate_player(marker).marks)


def format_success_rate(success_rate: float) -> str:
    """Round down, so that a `success_rate` below the target never reads as the target."""
    return f"{math.floor(100 * success_rate)}%"


def _sample_noisy_marks(
    lake: Lake, noise: float, rng: np.random.Generator, trajectory: Trajectory
) -> Marks:
    """Return the reference marks, each replaced with probability `noise` by a uniform one."""
    random_marks = rng.integers(-1, 2, len(trajectory))
    is_random = rng.random(len(trajectory)) < noise
    marks = np.where(is_random, random_marks, lake.compute_reference_marks(trajectory))
    return tuple(marks.tolist())
