"""A student's submission file: a name, and the best moves in each level.

The file holds no stars. They are computed by replaying the moves with the seed of the name.
"""

import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from pgviz.lessons.levels.level import Level, hash_json
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import write_atomically

MAX_FILE_SIZE = 1_000_000
MAX_NAME_LENGTH = 100
MAX_ENTRIES_PER_LEVEL = 4
"""A level has several entries only if the window closed before it could compare them."""


def normalize_name(student: str) -> str:
    """Return `student` without differences of case, spacing or Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", student).casefold().split())


def compute_student_seed(student: str) -> int:
    return int(hash_json(normalize_name(student)), 16) % 2**62


class Entry(BaseModel):
    """The moves of one attempt."""

    model_config = ConfigDict(frozen=True, extra="allow")

    title: str
    fingerprint: str
    moves: JsonValue
    checksum: str
    """Binds `moves` to the student, because some moves, such as a learning rate, suit any seed."""

    @classmethod
    def from_moves(cls, student: str, level: Level[Any], moves: Any) -> Self:
        data = json.loads(json.dumps(level.serialize_moves(moves)))
        checksum = _compute_checksum(student, level.fingerprint, data)
        return cls(
            title=level.spec.title, fingerprint=level.fingerprint, moves=data, checksum=checksum
        )

    def find_level_index(self, levels: Sequence[Level[Any]]) -> int | None:
        """Return the index of this entry's level. A level that was edited matches by title."""
        scores = [
            (level.fingerprint == self.fingerprint, level.spec.title == self.title)
            for level in levels
        ]
        return scores.index(max(scores)) if any(max(scores)) else None

    def has_valid_checksum(self, student: str) -> bool:
        return self.checksum == _compute_checksum(student, self.fingerprint, self.moves)


def _compute_checksum(student: str, fingerprint: str, moves: JsonValue) -> str:
    return hash_json([normalize_name(student), fingerprint, moves])


class Submission(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")

    format: Literal["pgviz submission 1"]
    student: str = Field(pattern=r"\S", max_length=MAX_NAME_LENGTH)
    levels: tuple[Entry, ...]

    @classmethod
    def from_student(cls, student: str) -> Self:
        return cls(format="pgviz submission 1", student=student, levels=())

    @property
    def unknown_keys(self) -> list[str]:
        """The keys that pgviz does not write, such as an added star count."""
        models: list[BaseModel] = [self, *self.levels]
        return sorted({key for model in models for key in model.model_extra or ()})


def read_submission(path: Path) -> Submission:
    try:
        if not path.is_file():
            raise BadInputError("The path is not a regular file.")
        if (size := path.stat().st_size) > MAX_FILE_SIZE:
            raise BadInputError(f"File size is {size:,} bytes; the maximum is 1 MB.")
        return Submission.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise BadInputError(f"{error.strerror}.") from None
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"][:3])) or "the top level"
        raise BadInputError(
            f"The file is not a pgviz submission. At {location:.60}: {details['msg']}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"The file is not valid JSON: {error}.") from None


def update_submission_file(
    path: Path, student: str, entries: Sequence[Entry], superseded_checksums: frozenset[str]
) -> None:
    """Add `entries` to `path`, and remove those with `superseded_checksums`.

    `path` is reread on each call to preserve the entries of another window or level file.
    """
    submission = read_own_submission(path, student)
    entries_by_checksum = {entry.checksum: entry for entry in (*submission.levels, *entries)}
    levels = tuple(
        entry for key, entry in entries_by_checksum.items() if key not in superseded_checksums
    )
    text = submission.model_copy(update={"levels": levels}).model_dump_json(indent=1)
    write_atomically(path, f"{text}\n".encode())


def read_own_submission(path: Path, student: str | None) -> Submission:
    """Return the submission in `path`, or an empty one if `path` is missing or empty.

    Raise `BadInputError` if the file is damaged or is not `student`'s, so that it is not overwritten.
    """
    if not (path.exists() and path.stat().st_size):
        if student is None:
            raise BadInputError("A new submission requires --student NAME.")
        return Submission.from_student(student)
    submission = read_submission(path)
    if student and normalize_name(student) != normalize_name(submission.student):
        raise BadInputError(
            f"The file belongs to {submission.student!r}, not to {student!r}. "
            "Correct --student, or choose another file."
        )
    return submission
