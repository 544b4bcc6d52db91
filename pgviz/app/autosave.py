"""Periodic saving of the user's runs, for recovery after a crash."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from pgviz.app.workers import BackgroundTasks
from pgviz.runs import loading, saving
from pgviz.runs.run_tree import RunTree
from pgviz.utils.errors import BadInputError

INTERVAL_SECONDS = 5.0
MAX_BYTES_PER_SECOND = 1_000_000
"""The maximum average write rate. Large files extend the interval beyond `INTERVAL_SECONDS`."""
MAX_DIRECTORY_BYTES = 1_000_000_000
"""The total size limit for the autosaves of earlier launches."""


class Autosave:
    """The periodic writer of an autosave file. `path` is unique per launch, to preserve earlier files."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{os.getpid()}.pgviz"
        self.previous_paths = sorted(directory.glob("*.pgviz"))
        """The autosave paths of earlier launches, oldest first."""
        self.is_failing = False
        self._warnings: list[str] = []
        """Warnings that have not been displayed yet."""
        self._has_evicted = False
        self._saved_state: object = None
        self._seconds_until_save = INTERVAL_SECONDS

    def advance_time(
        self, seconds: float, get_run_trees: Callable[[], list[RunTree]], tasks: BackgroundTasks
    ) -> None:
        if not self._has_evicted:
            self._has_evicted = True
            evict_files = partial(_evict_old_files, tuple(self.previous_paths))
            tasks.submit(
                f"remove old autosaves from {self.path.parent}", evict_files, self._on_eviction_done
            )
        self._seconds_until_save -= seconds
        if self._seconds_until_save <= 0:
            self._seconds_until_save = INTERVAL_SECONDS
            if snapshot := self._create_snapshot_if_changed(get_run_trees()):
                # Block further saves until `write_snapshot` completes.
                self._seconds_until_save = float("inf")
                write_snapshot = partial(self._write_snapshot, snapshot)
                tasks.submit(
                    f"autosave to {self.path}",
                    write_snapshot,
                    self._on_save_done,
                    self._on_save_error,
                )

    def pop_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def close(self, run_trees: Sequence[RunTree]) -> None:
        self._saved_state = None
        if snapshot := self._create_snapshot_if_changed(run_trees):
            self._write_snapshot(snapshot)

    def _create_snapshot_if_changed(self, run_trees: Sequence[RunTree]) -> saving.Snapshot:
        runs = [run for run_tree in run_trees for run in run_tree.runs]
        state = [(run, run.update_count, run.changes) for run in runs]
        if state == self._saved_state or not any(run.has_progress for run in runs):
            return []
        self._saved_state = state
        return saving.create_snapshot(run_trees)

    def _write_snapshot(self, snapshot: saving.Snapshot) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        saving.save_snapshot(snapshot, self.path)
        return self.path.stat().st_size

    def _on_save_done(self, byte_count: int) -> None:
        self.is_failing = False
        self._seconds_until_save = max(INTERVAL_SECONDS, byte_count / MAX_BYTES_PER_SECOND)

    def _on_save_error(self, message: str) -> None:
        if not self.is_failing:
            self._warnings.append(f"{message} Retrying every {INTERVAL_SECONDS:g} s.")
        self.is_failing, self._seconds_until_save, self._saved_state = True, INTERVAL_SECONDS, None

    def _on_eviction_done(self, deleted_paths: list[Path]) -> None:
        self.previous_paths = [path for path in self.previous_paths if path not in deleted_paths]
        self._warnings += [
            f"Autosaves exceeded {MAX_DIRECTORY_BYTES / 1e6:,g} MB. "
            f"Deleted {path.name}, which had the shortest playback time."
            for path in deleted_paths
        ]


def _evict_old_files(paths: Sequence[Path]) -> list[Path]:
    """Delete files in `paths`, shortest replay time first, until the total fits `MAX_DIRECTORY_BYTES`.

    The file with the longest replay time and unreadable files are exempt. Return the deleted paths.
    """
    sizes = {path: path.stat().st_size for path in paths if path.exists()}
    excess_bytes = sum(sizes.values()) - MAX_DIRECTORY_BYTES
    if excess_bytes <= 0:
        return []
    costs, deleted_paths = {}, []
    for path in sizes:
        with suppress(BadInputError):
            costs[path] = loading.estimate_replay_seconds(path)
    for path in sorted(costs, key=costs.__getitem__)[:-1]:
        if excess_bytes > 0:
            path.unlink(missing_ok=True)
            excess_bytes -= sizes[path]
            deleted_paths.append(path)
    return deleted_paths
