"""A level whose moves are single-line edits of programs that have one bug each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from pydantic import Field

from pgviz.lessons.claims import Claim
from pgviz.lessons.lesson import StringList
from pgviz.lessons.levels.bug.listing import Edit, Listing
from pgviz.lessons.levels.bug.puzzles import Puzzle, load_built_in_programs
from pgviz.lessons.levels.level import Level, LevelSpec, LoadOptions, Outcome
from pgviz.lessons.tables import prefix_errors
from pgviz.training import jobs
from pgviz.training.programs.records import CHECKPOINT_COUNT, Fault
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_unknown_name, normalize_choice
from pgviz.worlds.defaults import make_settings

MEASURES = "fixed bugs", "wrong guesses", "points"
LAKE_SETTINGS = {"env": "lake", "holes": (3, 12), "gamma": 0.9, "batch": 16, "max_steps": 20}
MAX_ATTEMPT_INDEX = 9999
ALTERNATIVE_COUNT = 100


class BugLevelSpec(LevelSpec):
    program: str = "reinforce"
    bugs: StringList = Field([])
    listings: StringList = Field([], max_length=20)
    rounds: int = Field(3, ge=1, le=6)
    tries: int = Field(3, ge=1, le=5)
    lr: float | None = Field(None, ge=0.01, le=100)
    updates: int | None = Field(None, ge=CHECKPOINT_COUNT, le=1000)


@dataclass(frozen=True)
class BugMoves:
    attempt_index: int = 0
    """The number of restarts. Each selects other puzzles."""
    tried_edits: tuple[tuple[Edit, ...], ...] = ((),)
    """The edits tried in each round that has begun. Each applies to the round's original program."""

    def add_edit(self, edit: Edit) -> Self:
        return replace(self, tried_edits=(*self.tried_edits[:-1], (*self.tried_edits[-1], edit)))

    def add_round(self) -> Self:
        return replace(self, tried_edits=(*self.tried_edits, ()))


@dataclass(frozen=True)
class Review:
    """The result of running every edit in `moves`."""

    moves: BugMoves
    faults: tuple[tuple[Fault | None, ...], ...]
    """For each round, the fault that remains after each edit, up to the first fix, which has None."""
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class BugLevel(Level[BugMoves]):
    spec: BugLevelSpec
    pool: tuple[Puzzle, ...]
    update_count: int

    kind_label = "Find the bug"
    kind_symbol = "def"
    score_label = "points"

    @classmethod
    def from_table(cls, table: dict[str, Any], options: LoadOptions) -> Self:
        spec, programs = BugLevelSpec.from_values(table), load_built_in_programs()
        if (program := programs.get(normalize_choice(spec.program))) is None:
            raise BadInputError(format_unknown_name("program", spec.program, programs))
        pool = _select_bugs(spec, program.puzzles) + _parse_listings(spec.listings, options)
        if spec.rounds > len(pool):
            raise BadInputError(
                f"rounds can be at most {len(pool)}, the number of bugs and listings, "
                f"got {spec.rounds}."
            )
        seed = spec.get_seed(options)
        settings = make_settings({**LAKE_SETTINGS, "lr": spec.lr or program.lr, "seed": seed})
        update_count = spec.updates or program.update_count
        return cls(spec, settings, spec.parse_claims(MEASURES), pool, update_count)

    @cached_property
    def rules(self) -> object:
        listings = [
            [(line.indent, line.code, line.candidates) for line in puzzle.listing.lines]
            for puzzle in self.pool
        ]
        return "bug", listings, self.spec.rounds, self.spec.tries, self.settings.lr, self.spec.seed

    @property
    def initial_moves(self) -> BugMoves:
        return BugMoves()

    @property
    def warnings(self) -> list[str]:
        """A warning for each of `spec.listings` that has no bug, or no fix. Runs the listings."""
        warnings = []
        for number, text in enumerate(self.spec.listings, 1):
            listing = Listing.from_text(text)
            if not jobs.find_program_fault(listing.source, self.settings):
                warnings.append(f"Listing {number} has no bug: it already implements REINFORCE.")
            elif not self._find_fix(listing):
                trace = jobs.train_program(listing.source, self.settings, self.update_count, 1)
                warning = f"No candidate makes listing {number} implement REINFORCE."
                warnings.append(f"{warning} {trace.error_message}".strip())
        return warnings

    def get_puzzles(self, attempt_index: int) -> tuple[Puzzle, ...]:
        """Return the puzzle of each round. This runs no code."""
        return _sample_puzzles(self, attempt_index)

    def _find_fault(self, listing: Listing, edit: Edit) -> Fault | None:
        return jobs.find_program_fault(listing.apply_edit(edit).source, self.settings)

    def _find_fix(self, listing: Listing) -> Edit | None:
        edits = listing.iter_edits()
        return next((edit for edit in edits if not self._find_fault(listing, edit)), None)

    def review_moves(self, moves: BugMoves) -> Review:
        rounds = zip(self.get_puzzles(moves.attempt_index), moves.tried_edits, strict=False)
        faults = tuple(tuple(self._iter_faults(puzzle.listing, edits)) for puzzle, edits in rounds)
        # A fix earns one point, plus one for each unused try.
        points = [self.spec.tries + 1 - len(row) for row in faults if None in row]
        wrong_count = sum(map(len, faults)) - len(points)
        measures = dict(zip(MEASURES, (len(points), wrong_count, sum(points)), strict=True))
        return Review(moves, faults, self.make_outcome(sum(points), measures.__getitem__))

    def _iter_faults(self, listing: Listing, edits: Sequence[Edit]) -> Iterator[Fault | None]:
        for edit in edits:
            yield (fault := self._find_fault(listing, edit))
            if not fault:
                return

    def evaluate_moves(self, moves: BugMoves) -> Outcome:
        return self.review_moves(moves).outcome

    def serialize_moves(self, moves: BugMoves) -> Any:
        tried_edits = [[list(edit) for edit in edits] for edits in moves.tried_edits]
        return {"deal": moves.attempt_index, "edits": tried_edits}

    def parse_moves(self, data: Any) -> BugMoves:
        if not (isinstance(data, dict) and data.keys() == {"deal", "edits"}):
            raise BadInputError('Expected moves with the keys "deal" and "edits".')
        attempt_index, rounds = data["deal"], data["edits"]
        if not (type(attempt_index) is int and 0 <= attempt_index <= MAX_ATTEMPT_INDEX):
            raise BadInputError(f"deal must be an integer from 0 to {MAX_ATTEMPT_INDEX}.")
        if not (isinstance(rounds, list) and 1 <= len(rounds) <= self.spec.rounds):
            raise BadInputError(f"edits must be a list of 1 to {self.spec.rounds} rounds.")
        listings = (puzzle.listing for puzzle in self.get_puzzles(attempt_index))
        return BugMoves(
            attempt_index, tuple(map(self._parse_edits, listings, rounds, strict=False))
        )

    def _parse_edits(self, listing: Listing, data: Any) -> tuple[Edit, ...]:
        if not (isinstance(data, list) and len(data) <= self.spec.tries):
            raise BadInputError(f"A round must be a list of at most {self.spec.tries} edits.")
        unused_edits = [list(edit) for edit in listing.iter_edits()]
        for pair in data:
            if pair not in unused_edits or any(type(index) is not int for index in pair):
                raise BadInputError(
                    "An edit must be a valid [line, candidate] pair, unique in its round."
                )
            unused_edits.remove(pair)
        return tuple(Edit(*pair) for pair in data)

    def sample_moves(self, rng: np.random.Generator) -> BugMoves:
        return self._simulate_player(rng, fix_probability=0)

    def iter_solutions(self) -> Iterator[BugMoves]:
        puzzles = self.get_puzzles(0)
        fixes = (puzzle.known_fix or self._find_fix(puzzle.listing) for puzzle in puzzles)
        yield BugMoves(0, tuple((fix,) if fix else () for fix in fixes))

    def iter_alternatives(self) -> Iterator[BugMoves]:
        rng = self.make_rng(1)
        for fix_probability in np.linspace(0, 0.7, ALTERNATIVE_COUNT).tolist():
            yield self._simulate_player(rng, fix_probability)

    @property
    def alternative_batch_size(self) -> int:
        return 20

    def _simulate_player(self, rng: np.random.Generator, fix_probability: float) -> BugMoves:
        """Return edits that are each the known fix with `fix_probability`, and otherwise random."""
        rounds = []
        for puzzle in self.get_puzzles(0):
            edits, fix = list(puzzle.listing.iter_edits()), puzzle.known_fix
            tried_edits: list[Edit] = []
            for index in rng.permutation(len(edits))[: self.spec.tries]:
                tried_edits.append(fix if fix and rng.random() < fix_probability else edits[index])
                if tried_edits[-1] == fix:
                    break
            rounds.append(tuple(tried_edits))
        return BugMoves(0, tuple(rounds))

    def format_claim(self, claim: Claim) -> str:
        if claim.measures == [claim.left] and math.isfinite(limit := float(claim.right)):
            match claim.left, claim.relation:
                case "fixed bugs", "above":
                    return f"fix {math.floor(limit) + 1} of {self.spec.rounds} bugs"
                case "wrong guesses", "below":
                    count = math.ceil(limit) - 1
                    noun = "guess" if count == 1 else "guesses"
                    return f"make at most {count} wrong {noun}" if count else "make no wrong guess"
        return super().format_claim(claim)


@lru_cache(maxsize=8)
def _sample_puzzles(level: BugLevel, attempt_index: int) -> tuple[Puzzle, ...]:
    rng = level.make_rng(0, attempt_index)
    shuffled = [level.pool[index] for index in rng.permutation(len(level.pool))]
    # Prefer bugs on different lines: seeing a line's correct code would give the next bug away.
    codes = [puzzle.correct_code for puzzle in shuffled]
    indices = sorted(range(len(codes)), key=lambda i: bool(codes[i]) and codes[i] in codes[:i])
    return tuple(
        replace(shuffled[index], listing=shuffled[index].listing.shuffle_candidates(rng))
        for index in indices[: level.spec.rounds]
    )


def _select_bugs(spec: BugLevelSpec, puzzles: dict[str, Puzzle]) -> tuple[Puzzle, ...]:
    """Return the puzzles of `spec.bugs`, or all of `puzzles` if `spec` has no bugs or listings."""
    names = [*map(normalize_choice, spec.bugs)] if spec.bugs or spec.listings else [*puzzles]
    for name in names:
        if name not in puzzles:
            raise BadInputError(format_unknown_name("bug", name, puzzles))
    return tuple(puzzles[name] for name in dict.fromkeys(names))


def _parse_listings(texts: Sequence[str], options: LoadOptions) -> tuple[Puzzle, ...]:
    if texts and not options.can_run_code:
        raise BadInputError(
            "listings contains Python code, which would run with your permissions. "
            "If you trust this file, pass --run-code."
        )
    puzzles = []
    for number, text in enumerate(texts, 1):
        with prefix_errors(f"listing {number}"):
            puzzles.append(Puzzle(Listing.from_text(text)))
    return tuple(puzzles)
