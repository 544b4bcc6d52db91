"""Faulty programs, and the built-in ones of assets/bugs.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache

from pgviz.lessons.levels.bug.listing import Edit, Listing
from pgviz.utils.files import get_asset_path


@dataclass(frozen=True)
class Puzzle:
    """A program with one bug."""

    listing: Listing
    correct_code: str = ""
    """The candidate that fixes a built-in bug. It is only displayed: edits are judged by running them."""
    explanation: str = ""

    @property
    def known_fix(self) -> Edit | None:
        """The edit that restores `correct_code`, or None for a listing from a level file."""
        listing = self.listing
        fixes = (e for e in listing.iter_edits() if listing.get_candidate(e) == self.correct_code)
        return next(fixes, None)


@dataclass(frozen=True)
class BuiltInProgram:
    lr: float
    update_count: int
    puzzles: dict[str, Puzzle]
    """The puzzle for each bug's name."""


@cache
def load_built_in_programs() -> dict[str, BuiltInProgram]:
    programs = {}
    for name, table in tomllib.loads(get_asset_path("bugs.toml").read_text("utf-8")).items():
        listing = Listing.from_text(table["listing"])
        puzzles = {
            bug_name: _insert_bug(listing, bug["code"], bug["why"])
            for bug_name, bug in table["bugs"].items()
        }
        programs[name] = BuiltInProgram(table["lr"], table["updates"], puzzles)
    return programs


def _insert_bug(listing: Listing, faulty_code: str, explanation: str) -> Puzzle:
    [edit] = (edit for edit in listing.iter_edits() if listing.get_candidate(edit) == faulty_code)
    return Puzzle(listing.apply_edit(edit), listing.lines[edit.line_index].code, explanation)
