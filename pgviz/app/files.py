"""Saving and opening runs, copying a run's command line, and the queue of export requests."""

import os
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol

import pygame

from pgviz.app.autosave import Autosave
from pgviz.app.session import Sessions
from pgviz.app.state import Notices
from pgviz.app.workers import BackgroundTasks, Workers
from pgviz.runs import loading, saving
from pgviz.runs.command_line import is_within_shell_limit, make_command_line, make_open_command
from pgviz.runs.run_tree import RunTree
from pgviz.settings.declarations import list_user_methods
from pgviz.utils.files import reserve_output_path
from pgviz.utils.terminal import print_stdout

Export = Literal["png", "recording", "svg", "pdf"]


class RunOwner(Protocol):
    """The protocol of the object that owns the run trees that `Files` saves and opens."""

    sessions: Sessions

    @property
    def visible_run_trees(self) -> list[RunTree]:
        """The run trees of `sessions`, current first, including the current screen's temporary runs."""

    @property
    def suspended_run_trees(self) -> list[RunTree]:
        """The user's run trees that are suspended during a tour."""

    def open_run_trees(self, run_trees: list[RunTree]) -> None:
        """Add the loaded `run_trees` to `sessions`, and switch to `run_trees[0]`."""


class Files:
    def __init__(self, workers: Workers, notices: Notices, owner: RunOwner) -> None:
        self._notices, self._owner = notices, owner
        self.run_tasks = BackgroundTasks(workers.disk, notices.show_warning)
        self.export_tasks = BackgroundTasks(workers.exporter, notices.show_warning)
        self.autosave: Autosave | None = None
        self.state_directory: Path | None = None
        """The directory for state that persists between launches. None in headless mode."""
        self._save_path: Path | None = None
        self.export_requests: list[Export] = []

    @property
    def pending_tasks(self) -> list[Future[Any]]:
        return [*self.run_tasks.pending, *self.export_tasks.pending]

    @property
    def is_autosave_failing(self) -> bool:
        return bool(self.autosave and self.autosave.is_failing)

    @property
    def run_trees(self) -> list[RunTree]:
        """All run trees to save: `visible_run_trees`, then `suspended_run_trees`."""
        return [*self._owner.visible_run_trees, *self._owner.suspended_run_trees]

    @property
    def has_work(self) -> bool:
        return any(run_tree.has_progress for run_tree in self.run_trees)

    @property
    def run_trees_to_autosave(self) -> list[RunTree]:
        """All run trees, with `suspended_run_trees` first so that recovery resumes the user's run."""
        return [*self._owner.suspended_run_trees, *self._owner.visible_run_trees]

    def set_save_path(self, path: Path | None) -> None:
        """Set the file that `save_runs` writes. If `path` is None, each save creates a new file."""
        self._save_path = path

    def start_autosave(self, directory: Path) -> Autosave:
        self.state_directory, self.autosave = directory, Autosave(directory)
        return self.autosave

    def check_first_launch(self) -> bool:
        """Return whether the marker file in `state_directory` is missing, and create the file if so."""
        marker_path = self.state_directory and self.state_directory / "introduced"
        if marker_path is None or os.path.exists(marker_path):  # noqa: PTH110
            return False
        with suppress(OSError):  # the autosave reports an unwritable directory
            marker_path.parent.mkdir(parents=True, exist_ok=True)
            marker_path.touch()
        return True

    def advance_time(self, seconds: float) -> None:
        if self.autosave:
            self.autosave.advance_time(seconds, lambda: self.run_trees_to_autosave, self.run_tasks)

    def collect_results(self) -> None:
        self.run_tasks.collect_results()
        self.export_tasks.collect_results()

    def pop_warnings(self) -> list[str]:
        return self.autosave.pop_warnings() if self.autosave else []

    def save_runs(self) -> None:
        save_path = self._save_path
        if save_path and save_path.is_file() and not self.has_work:
            self._notices.show_message(
                f"No trained run to save; {save_path.name} is not overwritten."
            )
            return
        snapshot = saving.create_snapshot(self.run_trees)
        world_name = self._owner.sessions.current.run.world.name

        def write_runs() -> Path:
            with (
                nullcontext(save_path)
                if save_path
                else reserve_output_path(world_name, ".pgviz") as path
            ):
                saving.save_snapshot(snapshot, path)
            return path

        self.run_tasks.submit(
            f"save to {save_path or Path.cwd()}", write_runs, self.show_saved_notice
        )

    def show_saved_notice(self, path: Path) -> None:
        self._notices.show_message(hint=f"Saved to {path}")

    def open_file(self, path: Path, is_trusted: bool = False) -> None:
        """Load the runs in `path` on a background thread.

        Unless `is_trusted` is true, the file may import only user code that is already loaded.
        """
        sessions = self._owner.sessions
        policies = filter(
            None, (run_tree.run.initial_settings.policy for run_tree in sessions.run_trees)
        )
        trusted_names = (
            None if is_trusted else [*sessions.world_names, *policies, *list_user_methods()]
        )
        self.run_tasks.submit(
            f"open {path}",
            partial(loading.load_run_trees, path, trusted_names),
            self._owner.open_run_trees,
        )

    def open_last_autosave(self) -> None:
        """Pop the newest path from `autosave.previous_paths` and open that file."""
        if self.autosave and self.autosave.previous_paths:
            self.open_file(self.autosave.previous_paths.pop(), is_trusted=True)
        else:
            self._notices.show_message(
                "No earlier autosave exists. To open a run, drop a .pgviz file on the window."
            )

    def copy_command(self) -> None:
        session = self._owner.sessions.current
        run, update = session.run, session.playback.update
        update_count = update.number + 1 if update else run.update_count
        if is_within_shell_limit(command := make_command_line(run, update_count)):
            self._copy_to_clipboard(command)
            return
        snapshot = saving.create_snapshot([session.run_tree])

        def save_run() -> str:
            with reserve_output_path(run.world.name, ".pgviz") as path:
                saving.save_snapshot(snapshot, path)
            return make_open_command(run, update_count, path)

        self.run_tasks.submit(f"save to {Path.cwd()}", save_run, self._copy_to_clipboard)

    def _copy_to_clipboard(self, command: str) -> None:
        print_stdout(command)
        with suppress(pygame.error):  # if no clipboard is available, stdout still has `command`
            pygame.scrap.put_text(command)
        self._notices.show_message(hint=f"Copied: {command:.240}")

    def request_export(self, kind: Export) -> None:
        """Queue an export of type `kind`, to start after the next frame is drawn."""
        self._notices.clear()  # exclude the current notice from the exported image
        self.export_requests.append(kind)

    def pop_export_requests(self) -> list[Export]:
        requests, self.export_requests = self.export_requests, []
        return requests
