"""The `pgviz` and `pgviz --headless` commands: app setup, the frame loop, outputs and cleanup."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from platformdirs import user_state_path

from pgviz.analysis.report import get_tensorboard_scalars, write_curve, write_report
from pgviz.api.execution import Output
from pgviz.api.options import ScreenOptions, WindowOptions
from pgviz.api.planning import RunSetup
from pgviz.app.app import App
from pgviz.app.exports import encode_png
from pgviz.app.loop import Loop, TimedKeys, configure_low_latency
from pgviz.app.playback import SPEEDS, SpeedControl
from pgviz.app.screens.challenges.level_screen import CampaignScreen
from pgviz.app.state import Appearance
from pgviz.app.window import Window, start_display
from pgviz.app.workers import Workers
from pgviz.cli.shutdown import ShutdownHandler
from pgviz.runs import saving
from pgviz.runs.run_tree import RunTree
from pgviz.training import jobs
from pgviz.ui.bindings import format_shortcut
from pgviz.ui.canvas import DESIGN_SIZE
from pgviz.ui.fonts import find_missing_characters
from pgviz.utils.errors import RunError
from pgviz.utils.files import write_atomically
from pgviz.utils.terminal import print_stdout

HEADLESS_SECONDS = 10


def run_window(
    setup: RunSetup,
    options: WindowOptions,
    open_first_screen: Callable[[App], object] | None = None,
) -> int:
    """Run the app and return the exit status. `open_first_screen` replaces the initial run screen."""
    seconds, update_count = options.seconds, options.updates
    if options.headless and seconds is None and update_count is None:
        update_count = setup.update_count
        seconds = HEADLESS_SECONDS if update_count is None else None
    with create_app(setup.run_trees, options) as (app, shutdown):
        _configure_app(app, setup, options)
        if open_first_screen:
            open_first_screen(app)
        elif options.view == "stage" and not options.paused and app.files.check_first_launch():
            app.start_intro()
        last_update = None if update_count is None else setup.first_update + update_count
        with run_frame_loop(app, options, shutdown, seconds, last_update) as loop:
            status = _write_outputs(loop, options, shutdown)
    if is_sigterm_close_request(shutdown, options):
        return int(app.run.status in ("failed", "non-finite") or shutdown.has_write_failure)
    return status


def is_sigterm_close_request(shutdown: ShutdownHandler, options: ScreenOptions) -> bool:
    """Return whether a non-headless window received SIGTERM, a desktop's normal close request."""
    return shutdown.signal == signal.SIGTERM and not options.headless


@contextmanager
def create_app(
    run_trees: Sequence[RunTree], options: ScreenOptions, should_warm_up: bool = True
) -> Iterator[tuple[App, ShutdownHandler]]:
    """Start the display and the workers, and yield the `App` and the `ShutdownHandler`."""
    start_display(options.headless)
    TimedKeys(options.keys)  # validate --keys before starting any process
    speed_control = SpeedControl(SPEEDS[options.speed], options.paused)
    is_fullscreen = options.fullscreen and not options.headless
    appearance = Appearance(options.theme, options.reduced_motion, is_fullscreen, options.view)
    with (
        ShutdownHandler(run_trees) as shutdown,
        closing(Workers(beside_window=not options.headless)) as workers,
    ):
        app = App(run_trees, workers, speed_control, options.headless, appearance, should_warm_up)
        shutdown.on_stop = app.handle_interrupt
        if shutdown.signal:
            app.quit()
        yield app, shutdown


@contextmanager
def run_frame_loop(
    app: App,
    options: ScreenOptions,
    shutdown: ShutdownHandler,
    seconds: float | None,
    last_update: int | None = None,
) -> Iterator[Loop]:
    """Open the window and run the frame loop, then yield the loop with the window still open."""
    size = options.size or (DESIGN_SIZE if options.headless else None)
    with closing(Window(size, options.display)) as window, closing(Loop(app, window)) as loop:
        with shutdown.capture_errors():
            if options.record:
                loop.exports.start_recording(options.record)
            configure_low_latency()
            loop.run(TimedKeys(options.keys), seconds, last_update)
        yield loop


def make_image_outputs(
    loop: Loop, options: ScreenOptions, has_work: bool = True
) -> tuple[Output, Output]:
    """Return the outputs for `--screenshot` and `--record`."""

    def save_screenshot(path: Path) -> None:
        write_atomically(path, encode_png(loop.draw().surface))

    def save_recording(_: Path) -> None:
        print_stdout(f"Recorded {loop.exports.stop_recording()()}")

    return (
        Output(options.screenshot, save_screenshot, "image", has_work),
        Output(loop.exports.recording_path, save_recording, "image", has_work),
    )


def _configure_app(app: App, setup: RunSetup, options: WindowOptions) -> None:
    setup.assign_expected_returns([app.run])
    app.files.set_save_path(options.save)
    if setup.from_update is not None:
        app.session.seek_to_update(setup.from_update, overrides=setup.overrides)
    elif setup.overrides:
        app.session.apply_settings(setup.overrides)
    if not options.headless:
        autosave = app.files.start_autosave(user_state_path("pgviz"))
        if autosave.previous_paths and not options.open:
            hint = f"Press {format_shortcut('O')} to continue your last run."
            app.notices.show_message(tone="muted", hint=hint, seconds=8)
    if missing_characters := find_missing_characters(app.run.settings.sentences or ""):
        app.notices.show_warning(
            f"Missing glyphs are drawn as boxes: no font has {missing_characters[:12]}.", "text"
        )
    if setup.unused_setting_warnings:
        app.notices.show_warning(" ".join(setup.unused_setting_warnings), "text")


def _write_outputs(loop: Loop, options: WindowOptions, shutdown: ShutdownHandler) -> int:
    """Write every requested output and return the exit status."""
    app, autosave = loop.app, loop.app.files.autosave
    with shutdown.capture_errors():
        loop.flush_pending_input()
    run = app.run
    run.failure = (
        run.failure or app.failure or (RunError(app.stall_message) if app.stall_message else None)
    )

    def write_autosave(_: Path) -> None:
        assert autosave
        autosave.close(app.files.run_trees_to_autosave)

    def call_trainer[*Arguments, Result](
        function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        if app.stall_message:
            app.workers.trainer.replace_process()
        return app.workers.trainer.submit(function, *arguments).result()

    def export_policy(path: Path) -> None:
        write_atomically(path, call_trainer(jobs.export_policy, run.policy_snapshot))

    def write_log(directory: Path) -> None:
        call_trainer(
            jobs.write_tensorboard_log, directory.absolute(), get_tensorboard_scalars(run, 0)
        )

    def save_runs(path: Path) -> None:
        saving.save_snapshot(saving.create_snapshot(app.files.run_trees), path)

    # A tour card, a level or the lab produces results even if `run` is untrained.
    has_results = run.has_progress or app.screen is not app.run_screen or app.tour is not None
    outputs = (
        Output(options.save, save_runs, has_work=app.files.has_work),
        Output(autosave.path if autosave else None, write_autosave, "autosave"),
        Output(options.csv, partial(write_curve, [run]), has_work=run.is_trained),
        Output(
            options.report,
            lambda path: write_report(loop.build_report(), path),
            has_work=has_results,
        ),
        *make_image_outputs(loop, options, has_work=has_results or options.headless),
        # `export_policy` and `write_log` are last because they may wait for a trainer restart.
        Output(options.export, export_policy, has_work=run.is_trained),
        Output(options.tensorboard if run.is_trained else None, write_log),
    )
    all_runs = [saved_run for run_tree in app.files.run_trees for saved_run in run_tree.runs]
    is_run_unused = isinstance(app.screen, CampaignScreen) and not (run.has_progress or run.failure)
    return shutdown.finish_runs([run], all_runs, outputs, has_summary=not is_run_unused)
