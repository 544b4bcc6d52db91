"""Read a level file, whose cards may be of any kind."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgviz.lessons.lesson import read_cards
from pgviz.lessons.levels.aim.level import AimLevel
from pgviz.lessons.levels.bug.level import BugLevel
from pgviz.lessons.levels.knobs.level import KnobLevel
from pgviz.lessons.levels.level import Level, LoadOptions
from pgviz.lessons.levels.marks.level import MarksLevel
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import get_asset_path
from pgviz.utils.validation import format_unknown_name, normalize_choice

BUILT_IN_LEVELS_FILE = "challenges.toml"
LEVEL_CLASSES: dict[str, type[Level[Any]]] = {
    "knobs": KnobLevel,
    "marks": MarksLevel,
    "rewards": RewardLevel,
    "aim": AimLevel,
    "bug": BugLevel,
}
"""The class for each value of a card's `kind` key."""


@dataclass(frozen=True)
class LevelSource:
    """A [[card]] table, from which a level can be built for any seed."""

    table: dict[str, Any]
    options: LoadOptions

    def build_level(self, seed: int | None = None) -> Level[Any]:
        """Return the level with `seed`, by default `options.seed`."""
        table = dict(self.table)
        kind = normalize_choice(str(table.pop("kind", "knobs")))
        if kind not in LEVEL_CLASSES:
            raise BadInputError(format_unknown_name("kind", kind, LEVEL_CLASSES))
        options = self.options if seed is None else replace(self.options, seed=seed)
        return LEVEL_CLASSES[kind].from_table(table, options)


@dataclass(frozen=True)
class LevelFile:
    path: Path
    options: LoadOptions
    sources: tuple[LevelSource, ...]
    levels: tuple[Level[Any], ...]

    @property
    def is_built_in(self) -> bool:
        return self.path.resolve() == get_asset_path(BUILT_IN_LEVELS_FILE).resolve()


def read_level_file(path: Path | None = None, options: LoadOptions | None = None) -> LevelFile:
    """Read `path`, by default the built-in levels."""
    path, options = path or get_asset_path(BUILT_IN_LEVELS_FILE), options or LoadOptions()

    def build_level(table: dict[str, Any]) -> tuple[LevelSource, Level[Any]]:
        source = LevelSource(table, options)
        return source, source.build_level()

    sources, levels = zip(*read_cards(path, build_level), strict=True)
    return LevelFile(path, options, sources, levels)
