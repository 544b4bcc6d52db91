"""Persistence of each level's best star count in `stars.json`."""

import json
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from pgviz.lessons.levels.level import STAR_COUNT
from pgviz.utils.files import write_atomically

Stars = dict[str, Annotated[int, Field(strict=True, ge=0, le=STAR_COUNT)]]
"""The maximum stars earned in each level, by `Level.stars_key`."""
STARS_FILE_SCHEMA = TypeAdapter(dict[str, Stars])
"""The schema of `stars.json`: a mapping from levels file to `Stars`."""


class MergeResult(NamedTuple):
    stars: Stars
    corrupt_file_path: Path | None
    """The path to which an invalid stars file was renamed, if any."""


def merge_best_stars(first: Stars, second: Stars) -> Stars:
    return {level: max(first.get(level, 0), second.get(level, 0)) for level in first | second}


def update_stars_file(path: Path, levels_file: str, earned_stars: Stars) -> MergeResult:
    """Merge `earned_stars` into the stars stored in `path` under the key `levels_file`.

    Runs on the disk I/O thread. `path` is reread on each call to preserve stars saved by another
    window.
    """
    contents: dict[str, Stars] = {}
    corrupt_file_path = None
    try:
        contents = STARS_FILE_SCHEMA.validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except FileNotFoundError:
        pass
    except ValidationError:
        candidate_paths = (path.with_stem(f"{path.stem}-damaged-{number}") for number in count(1))
        corrupt_file_path = path.rename(
            next(other for other in candidate_paths if not other.exists())
        )
    stored_stars = contents.get(levels_file, {})
    if (stars := merge_best_stars(stored_stars, earned_stars)) != stored_stars:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(contents | {levels_file: stars}, indent=1).encode())
    return MergeResult(stars, corrupt_file_path)
