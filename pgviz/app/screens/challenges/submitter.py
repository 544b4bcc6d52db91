"""Keep the best moves of each level in the student's submission file.

The file holds no stars, so its entries are replayed in the background to display and compare them.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pgviz.app.screen import AppContext
from pgviz.app.workers import JobSlot
from pgviz.lessons.levels.level import Level, Outcome
from pgviz.lessons.levels.submission import Entry, Submission, update_submission_file
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError, RunError, format_failure


class Submitter:
    def __init__(self, path: Path, submission: Submission) -> None:
        self.path, self.student = path, submission.student
        self._entries = {entry.checksum: entry for entry in submission.levels}
        self._superseded_checksums: frozenset[str] = frozenset()
        self._best: dict[str, tuple[Entry, Outcome]] = {}
        """The best replayed entry of each level, by the level's fingerprint."""
        self._queue: list[tuple[Level[Any], Entry]] = []
        self._rejections: list[tuple[str, str]] = []
        """The level title and the reason of each invalid entry, reported together after the last replay."""
        self.is_replaying = False
        self.is_saved = True

    def get_star_count(self, level: Level[Any]) -> int:
        best = self._best.get(level.fingerprint)
        return best[1].star_count if best else 0

    def queue_replays(self, levels: Sequence[Level[Any]]) -> None:
        """Queue the entries of those `levels` that have no result yet."""
        indices = ((entry.find_level_index(levels), entry) for entry in self._entries.values())
        self._queue = [
            (levels[index], entry)
            for index, entry in indices
            if index is not None and levels[index].fingerprint not in self._best
        ]

    def submit_next_replay(self, app: AppContext, job_slot: JobSlot) -> None:
        if job_slot.is_free:
            self.is_replaying = bool(self._queue)
        if self._queue and job_slot.is_free:
            level, entry = self._queue.pop(0)
            on_result = partial(self._apply_replay, app, level, entry)
            job_slot.submit(on_result, replay_entry, level, entry, self.student)

    def record_attempt(
        self, app: AppContext, level: Level[Any], moves: Any, outcome: Outcome
    ) -> None:
        self._keep_better_entry(level, Entry.from_moves(self.student, level, moves), outcome)
        self.is_saved = False
        app.files.run_tasks.submit(
            f"save your moves to {self.path}", self._make_writer(), self._mark_saved
        )

    def write_file(self) -> None:
        try:
            self._make_writer()()
        except (BadInputError, OSError) as error:
            raise RunError(format_failure(f"save your moves to {self.path}", error)) from None

    def _mark_saved(self, _: None) -> None:
        self.is_saved = True

    def _make_writer(self) -> partial[None]:
        entries = tuple(self._entries.values())
        return partial(
            update_submission_file, self.path, self.student, entries, self._superseded_checksums
        )

    def _apply_replay(
        self, app: AppContext, level: Level[Any], entry: Entry, result: Outcome | str
    ) -> None:
        if isinstance(result, str):
            self._rejections.append((level.spec.title, result))
            result = level.make_failed_outcome()
        self._keep_better_entry(level, entry, result)
        if self._rejections and not self._queue:
            (title, reason), *others = self._rejections
            self._rejections = []
            suffix = f" and {format_count(len(others), 'other level')}" * bool(others)
            app.notices.show_warning(
                f"The saved moves of {title!r}{suffix} earn no stars. {reason} Play again."
            )

    def _keep_better_entry(self, level: Level[Any], entry: Entry, outcome: Outcome) -> None:
        candidates = [*filter(None, [self._best.get(level.fingerprint)]), (entry, outcome)]
        best = max(candidates, key=lambda candidate: level.get_rank(candidate[1]))
        self._best[level.fingerprint] = best
        worse_checksums = {other.checksum for other, _ in candidates} | self._superseded_checksums
        self._superseded_checksums = frozenset(worse_checksums - {best[0].checksum})
        self._entries = {
            checksum: other
            for checksum, other in (self._entries | {best[0].checksum: best[0]}).items()
            if checksum not in self._superseded_checksums
        }


def replay_entry(level: Level[Any], entry: Entry, student: str) -> Outcome | str:
    """Return the outcome of `entry`, or the reason that it has none."""
    if not entry.has_valid_checksum(student):
        return "They were edited, or were played under another name."
    try:
        return level.evaluate_moves(level.parse_moves(entry.moves))
    except (BadInputError, RunError) as error:
        return str(error)
