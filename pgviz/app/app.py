"""The application object: the screen registry, per-frame updates, and reloading of user code."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ClassVar

from pgviz.app import intro, main_menu
from pgviz.app.env_frames import FrameFetcher
from pgviz.app.files import Files
from pgviz.app.intro import Intro
from pgviz.app.keys import BLANK_KEYS, MENU_KEYS
from pgviz.app.playback import NORMAL, SpeedControl
from pgviz.app.screen import AppContext, Screen
from pgviz.app.screens.challenges.navigation import make_level_list, make_level_screen
from pgviz.app.screens.drive import DriveScreen
from pgviz.app.screens.game.pong_screen import PongGameScreen
from pgviz.app.screens.game.screen import GameScreen
from pgviz.app.screens.lab.screen import LabScreen
from pgviz.app.screens.match.screen import MatchScreen
from pgviz.app.screens.plain import PlainScreen
from pgviz.app.screens.race.screen import RaceScreen
from pgviz.app.screens.run import actions
from pgviz.app.screens.run.screen import RunScreen
from pgviz.app.screens.vote import VoteScreen
from pgviz.app.session import Sessions
from pgviz.app.state import Appearance, KnobSelection, Notices
from pgviz.app.tour import Tour
from pgviz.app.workers import JobSlot, Workers
from pgviz.lessons.lesson import read_lesson
from pgviz.plugins import user_code
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.settings import declarations
from pgviz.training import jobs
from pgviz.ui.bindings import Binding
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError, PolicyShapeError
from pgviz.utils.files import WatchedFile, get_asset_path
from pgviz.utils.terminal import pop_pending_notes
from pgviz.worlds.pong import PONG

GAME_SCREENS = {PONG.name: PongGameScreen}
"""The game screens of the worlds that extend `GameScreen`, by world name."""


class App(AppContext):
    SCREENS: ClassVar[Mapping[str, Callable[..., Screen]]] = {
        "run": lambda app: app.run_screen,
        "race": RaceScreen,
        "lab": LabScreen,
        "drive": DriveScreen,
        "game": lambda app: GAME_SCREENS.get(app.run.world.name, GameScreen)(app),
        "match": MatchScreen,
        "vote": VoteScreen,
        "challenges": make_level_list,
        "level": make_level_screen,
        "plain": PlainScreen,
    }
    """The screen factories by name. A factory takes the app and the `options` of `open_screen`."""

    def __init__(
        self,
        run_trees: Sequence[RunTree],
        workers: Workers,
        speed_control: SpeedControl,
        is_lockstep: bool,
        appearance: Appearance | None = None,
        should_warm_up: bool = True,
    ) -> None:
        self.workers = workers
        self.warm_up_job = workers.trainer.submit(jobs.import_trainer if should_warm_up else int)
        self.is_lockstep = is_lockstep
        self.speed_control = speed_control
        self.appearance = appearance or Appearance()
        self.notices = Notices()
        self.knob_selection = KnobSelection()
        self.files = Files(workers, self.notices, self)
        self.reloader = CodeReloader()
        self.frame_fetchers = FrameFetcher(workers.renderer), FrameFetcher(workers.renderer)
        self.sessions = Sessions(run_trees, workers.trainer, is_lockstep)
        self.run_screen = RunScreen(self)
        """The `RunScreen`. Training is suspended while `screen` is a different screen."""
        self.screen = self.run_screen
        self.tour: Tour | None = None
        self._last_tour: Tour | None = None
        self.intro = None
        self.menu_cursor = main_menu.MenuCursor(lambda: self.screen_bindings)
        self.clock = 0.0
        self.stage_clock = 0.0
        self.is_quitting = False
        self.is_interrupted = False

    @property
    def focused_panels(self) -> tuple[str, ...]:
        return self.tour.focused_panel_names if self.tour else ()

    @property
    def bindings(self) -> tuple[Binding, ...]:
        """The currently active key bindings."""
        if self.appearance.is_blank:
            return self.tour.blank_bindings if self.tour else BLANK_KEYS
        if self.appearance.overlay == "menu":
            return MENU_KEYS
        if self.appearance.overlay == "help":
            return *main_menu.KEYS, *self.screen_bindings
        return self.screen_bindings

    @property
    def screen_bindings(self) -> tuple[Binding, ...]:
        return self.tour.get_bindings(self.screen) if self.tour else self.screen.bindings

    @property
    def visible_run_trees(self) -> list[RunTree]:
        current_tree, *other_trees = self.sessions.run_trees
        return [self.screen.get_run_tree_to_save(current_tree), *other_trees]

    @property
    def suspended_run_trees(self) -> list[RunTree]:
        return self.tour.suspended_run_trees if self.tour else []

    @property
    def pending_jobs(self) -> list[Future[Any]]:
        """The futures that have been submitted and not yet collected."""
        futures = self.warm_up_job, *(slot.pending for slot in self._job_slots)
        return [*filter(None, futures), *self.files.pending_tasks]

    @property
    def _job_slots(self) -> list[JobSlot]:
        frame_slots = (fetcher.job_slot for fetcher in self.frame_fetchers)
        return [self.screen.job_slot, *self.screen.background_job_slots, *frame_slots]

    def advance_time(self, seconds: float) -> None:
        self.clock += seconds
        if not (self.speed_control.is_paused or self.appearance.is_motion_reduced):
            self.stage_clock += seconds
        if self.intro and self.intro.is_over:
            self.end_intro()
        elif self.intro:
            self.intro.advance_time(seconds)
        self.notices.advance_time(seconds)
        self.collect_results()
        speed = (
            intro.SPEED
            if self.intro and self.speed_control.speed is NORMAL
            else self.speed_control.speed
        )
        self.screen.advance_time(
            seconds, speed, self.speed_control.is_paused or self.appearance.is_blank
        )
        self.files.advance_time(seconds)
        for fetcher, playback in zip(self.frame_fetchers, self.screen.playbacks, strict=False):
            if playback.playhead and self.screen.has_frames:
                fetcher.advance_time(playback.playhead)

    def collect_results(self) -> None:
        """Process the results of all finished jobs and file tasks."""
        self.files.collect_results()
        for slot in self._job_slots:
            if slot.collect_result() == "restarted":
                self.notices.show_message(
                    "The trainer process exited and was restarted. No progress was lost."
                )
        if self.session.pop_solved_event():
            solved_update = self.run.history.solved_at[0]
            can_play = actions.has_match(self.run.world) and not self.tour
            hint = "Press P to play against it." if can_play else ""
            self.notices.start_celebration(
                f"Solved at update {solved_update:,}! Training goes on.", hint
            )
        self.report_warnings()

    def report_warnings(self) -> None:
        for warning in (*self.sessions.pop_warnings(), *self.files.pop_warnings()):
            self.notices.show_warning(warning)
        if notes := pop_pending_notes():
            self.notices.show_message(" ".join(notes))
        self.notices.report_stall(self.stall_message or self.workers.renderer.stall_message)

    def reload_changed_files(self) -> None:
        """Reload the lesson, policy and method files that changed on disk. Called every frame."""
        if self.tour:
            self.tour.reload_if_changed(self)
        self.reloader.reload_if_changed(self)

    def reload_user_code(self) -> None:
        """Make the trainer reimport user code in its next job, and discard stale results."""
        if self.stall_message:
            self.restart_failed_workers()
        self.workers.trainer.submit(jobs.clear_user_code_caches)
        for slot in (self.screen.job_slot, self.run_screen.job_slot):
            slot.cancel()
            slot.clear_failure()
        self.run.is_non_finite = False
        self.screen.on_code_reload()

    def open_run_trees(self, run_trees: list[RunTree]) -> None:
        self.leave_tour()
        self.return_to_run()
        has_previous_run = self.sessions.add_run_trees(run_trees)
        self.notices.show_message(
            f"Opened {self.run.world.title} at {format_count(self.run.update_count, 'update')}.",
            hint="G goes back to the run that you had." if has_previous_run else "",
        )

    def open_screen(self, name: str, **options: Any) -> Screen:
        self.switch_screen(screen := self.SCREENS[name](self, **options))
        return screen

    def switch_screen(self, screen: Screen) -> None:
        self.screen.job_slot.cancel()
        self.screen.on_leave()
        self.screen, self.intro = screen, None
        self.appearance.set_overlay(None)
        self.appearance.zoom_to_panel(None)
        self.notices.clear()
        screen.on_enter()

    def return_to_run(self) -> None:
        if self.screen is not self.run_screen and not self.screen.is_standalone:
            self.switch_screen(self.run_screen)

    def start_intro(self) -> None:
        self.appearance.set_view("stage")
        self.speed_control.set_paused(False)
        self.intro = Intro()

    def end_intro(self) -> None:
        self.intro = None

    def start_tour(self, tour: Tour | None = None) -> None:
        """Start `tour`. If `tour` is None, resume `_last_tour` or start the built-in tour."""
        if not self.tour:
            self.return_to_run()
            self.tour = tour or self._last_tour or Tour(get_asset_path("tour.toml"), read_lesson)
            self.tour.on_enter(self)

    def leave_tour(self) -> None:
        if self.tour:
            self.tour.on_leave(self)
            self.tour, self._last_tour = None, self.tour

    def pause(self) -> None:
        if not self.speed_control.is_paused:
            self.speed_control.set_paused(True)
            self.session.pause()
            for playback in self.screen.playbacks:
                playback.finish_current_step()

    def restart_failed_workers(self) -> None:
        if self.failure or self.stall_message:
            self.screen.job_slot.cancel()
            self.workers.trainer.replace_process()
            self.warm_up_job = self.workers.trainer.submit(jobs.import_trainer)
            self.workers.renderer.replace_process()
            for slot in self._job_slots:
                slot.clear_failure()

    def quit(self) -> None:
        self.is_quitting = True

    def handle_interrupt(self) -> None:
        self.is_quitting = self.is_interrupted = True


class CodeReloader:
    """A file watcher that reloads the user's policy or method when the source file changes."""

    def __init__(self) -> None:
        self.reload_count = 0
        self._files: dict[str, WatchedFile] = {}
        self._run_with_edited_policy: Run | None = None
        """The run whose `settings.policy` file changed, possibly altering the parameter shapes."""

    def reload_if_changed(self, app: App) -> None:
        policy, methods = app.run.settings.policy, declarations.list_user_methods()
        saved_names = [name for name in (*methods, policy) if name and self._has_file_changed(name)]
        if saved_names:
            for name in set(saved_names) & set(methods):
                with suppress(BadInputError):  # the trainer reports a file that was deleted
                    declarations.reload_method_info(name)
            self._drop_stale_settings(app)
            self.reload_count += 1
            if policy in saved_names:
                self._run_with_edited_policy = app.run
            app.reload_user_code()
            app.notices.show_message(
                f"Loaded {self._files[saved_names[0]].path.name} again.", "muted"
            )
        elif app.run is self._run_with_edited_policy and isinstance(app.failure, PolicyShapeError):
            app.return_to_run()
            app.session.job_slot.clear_failure()
            self._run_with_edited_policy = None
            app.session.switch_run(Run(app.run.restart_settings))
            app.notices.show_message("The policy's parameter shapes changed. Started a new run.")

    def _drop_stale_settings(self, app: App) -> None:
        """Remove setting values that the edited method no longer accepts from every run."""
        for run_tree in app.files.run_trees:
            for run in run_tree.runs:
                with suppress(BadInputError):  # the trainer reports a file that cannot be read
                    run.drop_stale_settings()

    def _has_file_changed(self, name: str) -> bool:
        if name not in self._files:
            with suppress(BadInputError):
                self._files[name] = WatchedFile(user_code.find_source_file(name))
            return False
        return self._files[name].has_changed()
