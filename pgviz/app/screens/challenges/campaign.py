"""Challenge progress: the loaded levels, and the player's attempts and stars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges.comparison import Comparison
from pgviz.app.screens.challenges.stars_file import (
    MergeResult,
    Stars,
    merge_best_stars,
    update_stars_file,
)
from pgviz.app.screens.challenges.submitter import Submitter
from pgviz.app.workers import JobSlot
from pgviz.lessons.levels.level import Level, Outcome
from pgviz.lessons.levels.loader import LevelFile, read_level_file
from pgviz.lessons.levels.submission import normalize_name
from pgviz.utils.errors import BadInputError, format_failure
from pgviz.utils.files import WatchedFile

MAX_KEPT_ATTEMPTS = 20


@dataclass(frozen=True, eq=False)
class Attempt:
    """A finished attempt at a level."""

    moves: Any
    outcome: Outcome
    details: Any = None
    """The data that the level's screen draws for an earlier attempt, such as a learning curve."""


class Campaign:
    def __init__(
        self, level_file: LevelFile, student: str | None = None, submitter: Submitter | None = None
    ) -> None:
        self._file, self._options = WatchedFile(level_file.path), level_file.options
        # The built-in file's path depends on the installation, so its stars use a fixed key.
        file_key = "built-in" if level_file.is_built_in else str(level_file.path.resolve())
        self._stars_key = f"{file_key} for {normalize_name(student)}" if student else file_key
        self.levels, self.student, self.submitter = level_file.levels, student, submitter
        if submitter:
            submitter.queue_replays(self.levels)
        self.index = 0
        self.drafts: dict[Level[Any], Any] = {}
        """The current moves in each level, which are restored when the level is reopened."""
        self._stars: Stars = {}
        self._attempts: dict[str, tuple[Attempt, ...]] = {}
        self._comparisons: dict[str, Comparison] = {}
        self._job_slot: JobSlot | None = None

    @property
    def level(self) -> Level[Any]:
        return self.levels[self.index]

    @property
    def stars(self) -> tuple[int, ...]:
        """The maximum stars earned in each level."""
        if self.submitter:  # only the stars that the submission will earn
            return tuple(map(self.submitter.get_star_count, self.levels))
        return tuple(self._stars.get(level.stars_key, 0) for level in self.levels)

    def get_job_slot(self, app: AppContext) -> JobSlot:
        """Return the slot for background replays, which outlives the screens."""
        self._job_slot = self._job_slot or JobSlot(app.workers.scorer)
        return self._job_slot

    def submit_background_job(self, app: AppContext, compared_level: Level[Any] | None) -> None:
        """Replay an entry of the submission, or else more alternatives for `compared_level`."""
        job_slot = self.get_job_slot(app)
        if failure := job_slot.failure:
            job_slot.clear_failure()
            app.notices.show_warning(format_failure("replay other answers", failure))
        if self.submitter:
            self.submitter.submit_next_replay(app, job_slot)
        if compared_level:
            self.get_comparison(compared_level).submit_next_batch(job_slot, app.clock)

    def get_attempts(self, level: Level[Any]) -> tuple[Attempt, ...]:
        """Return the attempts at `level` since the window opened, oldest first."""
        return self._attempts.get(level.fingerprint, ())

    def get_comparison(self, level: Level[Any]) -> Comparison:
        if level.fingerprint not in self._comparisons:
            self._comparisons[level.fingerprint] = Comparison(level)
        return self._comparisons[level.fingerprint]

    def record_attempt(self, app: AppContext, level: Level[Any], attempt: Attempt) -> None:
        other_attempts = [
            other for other in self.get_attempts(level) if other.moves != attempt.moves
        ]
        self._attempts[level.fingerprint] = (*other_attempts, attempt)[-MAX_KEPT_ATTEMPTS:]
        if self.submitter:
            self.submitter.record_attempt(app, level, attempt.moves, attempt.outcome)
        if stars := attempt.outcome.star_count:
            self._stars = merge_best_stars(self._stars, {level.stars_key: stars})
            self.sync_stars(app)

    def sync_stars(self, app: AppContext) -> None:
        """Merge `_stars` with the contents of `stars.json`, and update both."""
        if (directory := app.files.state_directory) is None:
            return
        path = directory / "stars.json"

        def apply_merged_stars(merge_result: MergeResult) -> None:
            self._stars = merge_best_stars(self._stars, merge_result.stars)
            if merge_result.corrupt_file_path:
                app.notices.show_warning(
                    f"Cannot load the saved stars: {path.name} is corrupt. "
                    f"The file was renamed to {merge_result.corrupt_file_path}."
                )

        def report_save_error(message: str) -> None:
            app.notices.show_warning(
                f"{message} New stars are kept in memory only, and are lost on exit."
            )

        merge_with_file = partial(update_stars_file, path, self._stars_key, self._stars)
        app.files.run_tasks.submit(
            f"save your stars to {path}", merge_with_file, apply_merged_stars, report_save_error
        )

    def reload_levels_if_changed(self, app: AppContext) -> bool:
        """Reload `levels` if the levels file changed and is valid. Return True if reloaded."""
        if not self._file.has_changed():
            return False
        try:
            levels = read_level_file(self._file.path, self._options).levels
        except BadInputError as error:
            app.notices.show_message(str(error), "error", seconds=20)
            return False
        self.drafts = {
            level: level.adapt_moves(previous, self.drafts[previous])
            for level, previous in _match_levels(levels, self.levels).items()
            if previous in self.drafts and type(previous) is type(level)
        }
        self.levels, self.index = levels, min(self.index, len(levels) - 1)
        if self.submitter:
            self.submitter.queue_replays(levels)
        return True


def _match_levels(
    levels: Sequence[Level[Any]], previous_levels: Sequence[Level[Any]]
) -> dict[Level[Any], Level[Any]]:
    """Map `levels` to `previous_levels`, matching by title, then fingerprint, then index."""
    matches = {}
    for index, level in enumerate(levels):
        similarities = {
            previous: (
                previous.spec.title == level.spec.title,
                previous.fingerprint == level.fingerprint,
                previous_index == index and len(previous_levels) == len(levels),
            )
            for previous_index, previous in enumerate(previous_levels)
        }
        best_match = max(similarities, key=similarities.__getitem__)
        if any(similarities[best_match]):
            matches[level] = best_match
    return matches
