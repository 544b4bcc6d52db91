"""Replay submissions on every core, and tabulate their stars."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pgviz.lessons.levels.level import STAR_COUNT, Outcome
from pgviz.lessons.levels.loader import LevelFile, LevelSource
from pgviz.lessons.levels.submission import (
    MAX_ENTRIES_PER_LEVEL,
    Submission,
    compute_student_seed,
    normalize_name,
    read_submission,
)
from pgviz.utils.errors import BadInputError, format_error
from pgviz.utils.files import format_csv_cell, open_csv_writer
from pgviz.workers.pool import iter_task_results

MAX_SUBMISSIONS = 5000


@dataclass
class Verdict:
    """The result of one submission file."""

    path: Path
    student: str = ""
    stars: Counter[int] = field(default_factory=Counter)
    """The stars earned in each level, by level index."""
    problems: list[str] = field(default_factory=list)
    """The reasons that the file does not verify."""
    notes: list[str] = field(default_factory=list)
    """Remarks that do not affect `is_verified`."""

    @property
    def is_verified(self) -> bool:
        return not self.problems

    @property
    def remarks(self) -> str:
        return " ".join(dict.fromkeys([*self.problems, *self.notes]))


@dataclass(frozen=True, eq=False)
class Replay:
    """The task of replaying one entry. `verdict_index` and `level_index` identify the result's cell."""

    verdict_index: int
    level_index: int
    source: LevelSource
    seed: int
    moves_data: Any


def run_replay(replay: Replay) -> Outcome:
    level = replay.source.build_level(replay.seed)
    return level.evaluate_moves(level.parse_moves(replay.moves_data))


class Verification:
    """The verdicts on `paths`. If `level_index` is given, the other levels are ignored."""

    def __init__(
        self, level_file: LevelFile, paths: Sequence[Path], level_index: int | None = None
    ) -> None:
        self._level_file = level_file
        self._level_indices = (
            range(len(level_file.levels)) if level_index is None else [level_index]
        )
        self.verdicts = [Verdict(path) for path in paths]
        self.replays: list[Replay] = []
        for index, verdict in enumerate(self.verdicts):
            try:
                self.replays += self._iter_replays(index, read_submission(verdict.path))
            except BadInputError as error:
                verdict.problems.append(str(error))
        # Later levels are usually slower, and starting them first keeps every core busy to the end.
        self.replays.sort(key=lambda replay: -replay.level_index)
        self._note_duplicate_students()

    @property
    def max_star_count(self) -> int:
        return STAR_COUNT * len(self._level_indices)

    def run_replays(self, core_count: int, on_progress: Callable[[], object]) -> None:
        for replay, result in iter_task_results(run_replay, self.replays, core_count):
            verdict, index = self.verdicts[replay.verdict_index], replay.level_index
            if isinstance(result, Exception):
                verdict.problems.append(f"Level {index + 1}: {format_error(result):.200}")
            else:
                verdict.stars[index] = max(verdict.stars[index], result.star_count)
            on_progress()
        for verdict in self.verdicts:
            verdict.problems.sort()  # results arrive in any order

    def write_csv(self, path: Path) -> None:
        levels, indices = self._level_file.levels, self._level_indices
        header = ["student", "stars", "max_stars", "verified", "remarks", "path"]
        rows: list[list[str | float]] = [
            [*header, *(f"{index + 1}. {levels[index].spec.title}" for index in indices)]
        ]
        for verdict in self.verdicts:
            totals = verdict.stars.total(), self.max_star_count
            status = str(verdict.is_verified).lower(), verdict.remarks, str(verdict.path)
            rows.append([verdict.student, *totals, *status, *(verdict.stars[k] for k in indices)])
        # Without a byte order mark, Excel decodes the file in the locale's encoding.
        with open_csv_writer(path, "utf-8-sig") as writer:
            writer.writerows(map(format_csv_cell, row) for row in rows)

    def _iter_replays(self, verdict_index: int, submission: Submission) -> Iterator[Replay]:
        verdict, levels = self.verdicts[verdict_index], self._level_file.levels
        verdict.student = student = submission.student
        if keys := submission.unknown_keys:
            verdict.problems.append(f"The file was edited: pgviz writes no key {keys[0]!r:.40}.")
        entry_counts: Counter[int] = Counter()
        indices = [entry.find_level_index(levels) for entry in submission.levels]
        has_known_level = any(index is not None for index in indices)
        for entry, index in zip(submission.levels, indices, strict=True):
            if index is None:
                remarks = verdict.notes if has_known_level else verdict.problems
                remarks.append(f"The level {entry.title!r:.50} is not in this level file.")
            elif index not in self._level_indices:
                continue
            elif not entry.has_valid_checksum(student):
                verdict.problems.append("Moves were edited, or were played under another name.")
            elif entry_counts[index] == MAX_ENTRIES_PER_LEVEL:
                verdict.notes.append(f"Level {index + 1}: surplus entries were ignored.")
            else:
                entry_counts[index] += 1
                if entry.fingerprint != levels[index].fingerprint:
                    verdict.notes.append(f"Level {index + 1} has changed since it was played.")
                source, seed = self._level_file.sources[index], compute_student_seed(student)
                yield Replay(verdict_index, index, source, seed, entry.moves)

    def _note_duplicate_students(self) -> None:
        groups = defaultdict(list)
        for verdict in self.verdicts:
            groups[normalize_name(verdict.student)].append(verdict)
        for name, group in groups.items():
            for verdict in group if name and len(group) > 1 else ():
                verdict.notes.append(f"{len(group)} files have this student's name.")


def find_submission_files(paths: Sequence[Path]) -> list[Path]:
    """Return the files in `paths`, and the .json files under each directory, without duplicates."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise BadInputError(f"--verify: {str(path)!r} was not found.")
        for file in _iter_json_files(path) if path.is_dir() else [path]:
            files.setdefault(os.path.realpath(file), file)
            if len(files) > MAX_SUBMISSIONS:
                raise BadInputError(f"--verify accepts at most {MAX_SUBMISSIONS:,} files.")
    if not files:
        raise BadInputError(f"--verify: there is no .json file in {str(paths[0])!r}.")
    return list(files.values())


def _iter_json_files(directory: Path) -> Iterator[Path]:
    """Yield the .json files under `directory`, except hidden ones such as macOS's `._` metadata."""
    for parent, directory_names, file_names in directory.walk():
        directory_names[:] = sorted(name for name in directory_names if not name.startswith("."))
        for name in sorted(file_names):
            if name.lower().endswith(".json") and not name.startswith("."):
                yield parent / name
