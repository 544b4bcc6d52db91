"""A level whose moves are the predicted direction of each update."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from pydantic import Field

from pgviz.lessons.claims import Claim
from pgviz.lessons.levels.aim.rounds import Baseline, Round, compute_angle_error, generate_rounds
from pgviz.lessons.levels.level import ClaimResult, Level, LevelSpec, LoadOptions, Outcome
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings

HITS, MEAN_ERROR = "hits", "mean error"
PUZZLE_COUNT = 10_000
MAX_ERROR_DEGREES = 180
ALTERNATIVE_COUNT = 200


class AimLevelSpec(LevelSpec):
    rounds: int = Field(8, ge=4, le=12)
    batch: int = Field(1, ge=1, le=4)
    baseline: Baseline = "random"
    tolerance: int = Field(20, ge=5, le=45)


@dataclass(frozen=True)
class AimMoves:
    puzzle_index: int = 0
    """The index of the sequence of rounds. Each retry uses the next one."""
    angles: tuple[int, ...] = ()
    """The aim in each round played so far, in degrees anticlockwise from the right."""


@dataclass(frozen=True, eq=False)
class AimLevel(Level[AimMoves]):
    spec: AimLevelSpec

    kind_label = "Aim the arrow"
    kind_symbol = "↗"
    score_label = MEAN_ERROR
    is_lower_score_better = True

    @classmethod
    def from_table(cls, table: dict[str, Any], options: LoadOptions) -> Self:
        spec = AimLevelSpec.from_values(table)
        if spec.baseline == "batch" and spec.batch == 1:
            raise BadInputError('baseline = "batch" requires a batch of at least 2, got batch = 1.')
        settings = make_settings({"env": "bandit3", "seed": spec.get_seed(options)})
        return cls(spec, settings, spec.parse_claims((HITS, MEAN_ERROR)))

    @property
    def rules(self) -> object:
        return "aim", self.spec.dump_rules()

    @property
    def initial_moves(self) -> AimMoves:
        return AimMoves()

    def get_rounds(self, puzzle_index: int) -> tuple[Round, ...]:
        return _generate_puzzle(self, puzzle_index)

    def compute_errors(self, moves: AimMoves) -> tuple[int, ...]:
        """Return the error in degrees of each round that `moves` has played."""
        answers = (round_.degrees for round_ in self.get_rounds(moves.puzzle_index))
        return tuple(map(compute_angle_error, moves.angles, answers, strict=False))

    def is_hit(self, error_degrees: int) -> bool:
        return error_degrees <= self.spec.tolerance

    def evaluate_moves(self, moves: AimMoves) -> Outcome:
        errors = self.compute_errors(moves)
        errors += (MAX_ERROR_DEGREES,) * (self.spec.rounds - len(errors))
        measures = {HITS: sum(map(self.is_hit, errors)), MEAN_ERROR: sum(errors) / len(errors)}
        return self.make_outcome(measures[MEAN_ERROR], measures.__getitem__)

    def parse_moves(self, data: Any) -> AimMoves:
        match data:
            case {"puzzle": puzzle_index, "angles": list(angles)} if (
                len(data) == 2
                and _is_index(puzzle_index, PUZZLE_COUNT)
                and len(angles) <= self.spec.rounds
                and all(_is_index(angle, 360) for angle in angles)
            ):
                return AimMoves(puzzle_index, tuple(angles))
        raise BadInputError(
            f'Expected "puzzle", an integer from 0 to {PUZZLE_COUNT - 1}, '
            f'and "angles", at most {self.spec.rounds} integers from 0 to 359.'
        )

    def serialize_moves(self, moves: AimMoves) -> Any:
        return {"puzzle": moves.puzzle_index, "angles": list(moves.angles)}

    def sample_moves(self, rng: np.random.Generator) -> AimMoves:
        return AimMoves(0, tuple(rng.integers(360, size=self.spec.rounds).tolist()))

    def iter_solutions(self) -> Iterator[AimMoves]:
        yield AimMoves(0, tuple(round_.degrees for round_ in self.get_rounds(0)))

    def iter_alternatives(self) -> Iterator[AimMoves]:
        """Yield the answers of simulated players, who vary in precision and in their rate of guesses."""
        rng, answers = self.make_rng(PUZZLE_COUNT), next(self.iter_solutions()).angles
        for _ in range(ALTERNATIVE_COUNT):
            skill = rng.random()
            estimates = np.rint(rng.normal(answers, 30 - 27 * skill)).astype(int) % 360
            is_guess = rng.random(len(answers)) > skill**0.5
            angles = np.where(is_guess, self.sample_moves(rng).angles, estimates)
            yield AimMoves(0, tuple(angles.tolist()))

    def format_claim(self, claim: Claim) -> str:
        text = super().format_claim(claim)
        if len(claim.measures) > 1 or claim.left != claim.measures[0]:
            return text
        if claim.left == MEAN_ERROR:
            return f"{text}°"
        if claim.relation == "above" and 0 <= float(claim.right) < self.spec.rounds:
            min_hits = format_count(math.floor(float(claim.right)) + 1, "hit")
            return f"{min_hits} in {self.spec.rounds} rounds"
        return text

    def format_claim_value(self, result: ClaimResult) -> str:
        if result.claim.left == HITS:
            return format_count(int(result.value), "hit")
        return self.format_score(result.value)

    def format_score(self, score: float) -> str:
        return f"{score:.1f}°"


@lru_cache(maxsize=8)
def _generate_puzzle(level: AimLevel, puzzle_index: int) -> tuple[Round, ...]:
    spec = level.spec
    return generate_rounds(level.make_rng(puzzle_index), spec.rounds, spec.batch, spec.baseline)


def _is_index(value: object, length: int) -> bool:
    return type(value) is int and 0 <= value < length
