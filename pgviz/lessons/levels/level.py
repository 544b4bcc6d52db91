"""The base class of a challenge level: rules that map the player's moves to stars.

`Level.evaluate_moves` depends only on the level, its seed and the moves. The window, `--check` and
`--verify` all call it, so they cannot disagree.
"""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field

from pgviz.lessons.claims import Claim
from pgviz.lessons.lesson import StringList
from pgviz.lessons.tables import prefix_errors
from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.settings.fields import SEED_COUNT
from pgviz.ui.number_format import format_number
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import ValidatedModel
from pgviz.worlds import find_world
from pgviz.worlds.world import World

STAR_COUNT = 3

StarClaims = tuple[tuple[Claim, ...], ...]
"""The claims required for each star."""


def _validate_star_claims(value: object) -> object:
    if not (isinstance(value, list) and len(value) == STAR_COUNT and all(value)):
        raise ValueError(
            "Expected 3 entries, one per star, each a claim or a non-empty list of claims."
        )
    return value


class LevelSpec(ValidatedModel):
    """The keys of a [[card]] table that every kind has. docs/levels.md documents each key."""

    field_kind: ClassVar[str] = "key"
    title: str = Field(min_length=1, max_length=40, description="Expected the level's name.")
    text: str = Field(
        min_length=1, max_length=240, description="Expected a description of the goal."
    )
    hint: str = Field(
        min_length=1, max_length=240, description="Expected the text shown on request."
    )
    why: str = Field(
        min_length=1, max_length=240, description="Expected the text shown after three stars."
    )
    claims: Annotated[list[StringList], BeforeValidator(_validate_star_claims)] = Field(
        description="Expected the claims for each of the three stars."
    )
    seed: int = Field(1000, ge=0, le=SEED_COUNT - 1)
    stars_key: str = Field("", max_length=60)
    max_random_rate: float = Field(0.05, ge=0, le=1)

    def get_seed(self, options: LoadOptions) -> int:
        return self.seed if options.seed is None else options.seed

    def dump_rules(self) -> dict[str, Any]:
        """Return `seed` and the values of the kind's own keys, except `answer`."""
        return self.model_dump(exclude={*LevelSpec.model_fields, "answer"} - {"seed"})

    def parse_claims(self, measures: tuple[str, ...], run_count: int = 1) -> StarClaims:
        """Parse `claims`, which may refer to `measures` and count up to `run_count` runs."""
        with prefix_errors("claims"):
            return tuple(
                tuple(_parse_claim(text, measures, run_count) for text in star)
                for star in self.claims
            )


def _parse_claim(text: str, measures: tuple[str, ...], run_count: int) -> Claim:
    claim = Claim.from_text(text, measures)
    if claim.run_count is not None and not 1 <= claim.run_count <= run_count:
        raise BadInputError(
            f"The run count in claim {text!r:.80} must be from 1 to {run_count}, got {claim.run_count}."
        )
    if not claim.measures or any(name.startswith("first ") for name in claim.measures):
        raise BadInputError(
            f'A claim must reference a measure without the prefix "first", got {text!r:.80}.'
        )
    return claim


@dataclass(frozen=True)
class LoadOptions:
    """The command-line options that affect how a level file is read."""

    seed: int | None = None
    """The seed of every level, from `--seed` or `--student`. None selects the file's seeds."""
    trusted_names: tuple[str, ...] = ()
    """The environments, policies and methods that the file may import."""
    can_run_code: bool = False
    """Whether the file may contain Python programs."""


@dataclass(frozen=True)
class ClaimResult:
    """The evaluation of one claim."""

    claim: Claim
    is_satisfied: bool
    value: float
    """The value of the left operand. For a claim with a `run_count`, the number of passing runs."""


@dataclass(frozen=True)
class Outcome:
    """The result of one set of moves."""

    claim_results: tuple[tuple[ClaimResult, ...], ...]
    """The claim results for each star."""
    score: float
    """The value that orders outcomes with equal stars. `Level.score_label` names it."""

    @property
    def star_count(self) -> int:
        """The number of stars earned. Each star requires all the previous ones."""
        earned_flags = [all(result.is_satisfied for result in star) for star in self.claim_results]
        return [*earned_flags, False].index(False)


@dataclass(frozen=True, eq=False)
class Level[Moves](ABC):
    """A validated level. It is pickled for worker processes.

    `Moves` is everything that the player decides in one attempt. It is immutable, and compares by value.
    """

    spec: LevelSpec
    settings: Settings
    """The level's world and seed, and the hyperparameters that it reads."""
    star_claims: StarClaims

    kind_label: ClassVar[str]
    """The activity, as the level list names it."""
    kind_symbol: ClassVar[str]
    """A few characters that distinguish the kinds' thumbnails."""
    score_label: ClassVar[str]
    is_lower_score_better: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def from_table(cls, table: dict[str, Any], options: LoadOptions) -> Self:
        """Validate a [[card]] `table`, without its `kind` key. Raise `BadInputError` if invalid."""

    @property
    @abstractmethod
    def rules(self) -> object:
        """The JSON-serializable inputs that determine the stars, apart from the claims and `--seed`.

        Excludes the display text and any `answer`.
        """

    @property
    @abstractmethod
    def initial_moves(self) -> Moves:
        """The moves of a player who does nothing."""

    @abstractmethod
    def evaluate_moves(self, moves: Moves) -> Outcome:
        """Replay `moves` in this process. Raise any training failure."""

    @abstractmethod
    def parse_moves(self, data: Any) -> Moves:
        """Invert `serialize_moves`. Raise `BadInputError` if a player could not have made the moves."""

    @abstractmethod
    def serialize_moves(self, moves: Moves) -> Any:
        """Return `moves` as JSON data."""

    @abstractmethod
    def sample_moves(self, rng: np.random.Generator) -> Moves:
        """Return the moves of a player who answers uniformly at random."""

    @abstractmethod
    def iter_solutions(self) -> Iterable[Moves]:
        """Yield a bounded number of candidates for three stars, the most likely first."""

    @abstractmethod
    def iter_alternatives(self) -> Iterable[Moves]:
        """Yield up to 200 possible answers of varied quality, with which a result is compared."""

    @property
    def world(self) -> World:
        return find_world(self.settings.env)

    @property
    def alternative_batch_size(self) -> int:
        """The number of alternatives that one background job evaluates."""
        return 50

    @property
    def check_sample_count(self) -> int:
        """The number of random answers that `--check` evaluates for each student."""
        return 10

    @property
    def has_answer(self) -> bool:
        """Whether the level file states an answer, which `iter_solutions` yields first."""
        return False

    @property
    def warnings(self) -> list[str]:
        """The defects in the level's definition that fail `--check`."""
        return []

    @cached_property
    def fingerprint(self) -> str:
        """A hash of `rules` and the claims."""
        return hash_json((self.rules, self._claim_operands))

    @property
    def stars_key(self) -> str:
        """The level's key in `stars.json`."""
        return self.spec.stars_key or self.fingerprint

    @property
    def _claim_operands(self) -> object:
        return [
            [(claim.left, claim.relation, claim.right, claim.tolerance) for claim in star]
            for star in self.star_claims
        ]

    def make_rng(self, *keys: int) -> np.random.Generator:
        """Return a generator that depends only on the seed, `rules` and `keys`."""
        return np.random.default_rng([self.settings.seed, int(hash_json(self.rules), 16), *keys])

    def make_outcome(
        self,
        score: float,
        get_measure: Callable[[str], float],
        run_scores: Array | Sequence[float] = (),
    ) -> Outcome:
        """Evaluate `star_claims`. A claim about "N runs" counts the passing `run_scores`."""

        def evaluate_claim(claim: Claim) -> ClaimResult:
            right = claim.get_operand_value(claim.right, get_measure)
            if claim.run_count is None:
                left = claim.get_operand_value(claim.left, get_measure)
                return ClaimResult(claim, bool(claim.is_satisfied(left, right)), left)
            passing_count = int(claim.is_satisfied(np.asarray(run_scores), right).sum())
            return ClaimResult(claim, passing_count >= claim.run_count, passing_count)

        return Outcome(tuple(tuple(map(evaluate_claim, star)) for star in self.star_claims), score)

    def make_failed_outcome(self) -> Outcome:
        """Return an outcome that ranks below every other."""
        return Outcome((), math.inf if self.is_lower_score_better else -math.inf)

    def get_rank(self, outcome: Outcome) -> tuple[int, float]:
        """Return a sort key for `outcome` that is higher for better outcomes."""
        return outcome.star_count, -outcome.score if self.is_lower_score_better else outcome.score

    def adapt_moves(self, previous_level: Self, moves: Moves) -> Moves:
        """Return the part of unfinished `moves` that survives an edit of `previous_level` into this one."""
        return moves if self.rules == previous_level.rules else self.initial_moves

    def format_claim(self, claim: Claim) -> str:
        return claim.text.strip(". ").replace("-", "−")

    def format_claim_value(self, result: ClaimResult) -> str:
        if result.claim.run_count is not None:
            return f"{result.value:.0f} did"
        return self.format_score(result.value)

    def format_score(self, score: float) -> str:
        return format_number(score) if math.isfinite(score) else "overflow"


def hash_json(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
