"""The frame loop, and the scheduled key presses of `--keys`.

Headless mode runs the same frames on a virtual clock, in lockstep with the trainer.
"""

import gc
import math
import sys
import time
from array import array
from collections import deque
from concurrent.futures import wait
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import pygame

from pgviz import LAUNCH_TIME
from pgviz.analysis.report import make_report
from pgviz.app.app import App
from pgviz.app.controls import Controls
from pgviz.app.drawing import draw_window, get_layout_key, get_magnification
from pgviz.app.exports import Exports
from pgviz.app.window import Window
from pgviz.ui.canvas import Canvas
from pgviz.ui.theme import load_theme
from pgviz.utils.errors import BadInputError

FRAME_RATE, IDLE_FRAME_RATE = 60, 25
POLL_INTERVAL_SECONDS = 0.1
"""The timeout of each wait on pending futures, between checks for signals and stalls."""
MAX_FRAME_SECONDS = 0.1
"""The maximum time step per frame. Dragging the window can block the loop for several seconds."""
MODIFIERS = {
    "shift": pygame.KMOD_LSHIFT,
    "ctrl": pygame.KMOD_LCTRL,
    "cmd": pygame.KMOD_LMETA,
    "alt": pygame.KMOD_LALT,
}


class TimedKeys:
    """A queue of key presses parsed from `--keys`, sorted by time."""

    def __init__(self, text: str) -> None:
        presses = [_parse_timed_press(entry) for entry in text.split()]
        self.pending_presses = deque(sorted(presses, key=lambda press: press[0]))

    def post_due_keys(self, elapsed_seconds: float) -> None:
        while self.pending_presses and self.pending_presses[0][0] <= elapsed_seconds + 1e-9:
            post_key(self.pending_presses.popleft()[1])


def post_key(name: str) -> None:
    """Post press and release events for the key `name` to the pygame event queue."""
    for event_type in (pygame.KEYDOWN, pygame.KEYUP):
        pygame.event.post(pygame.Event(event_type, _parse_key_fields(name)))


def _parse_timed_press(entry: str) -> tuple[float, str]:
    time_text, _, name = entry.partition(":")
    try:
        seconds = float(time_text)
    except ValueError:
        seconds = math.nan
    if not name or not 0 <= seconds < math.inf:
        raise BadInputError(
            f"--keys entries must be SECONDS:KEY, such as 2.5:space, got {entry!r:.60}."
        )
    _parse_key_fields(name)
    return seconds, name


def _parse_key_fields(name: str) -> dict[str, object]:
    key, modifiers = name.lower(), 0
    while (prefix := key.partition("+"))[0] in MODIFIERS and prefix[2]:
        modifiers, key = modifiers | MODIFIERS[prefix[0]], prefix[2]
    try:
        code = pygame.key.key_code(key)
    except ValueError:
        raise BadInputError(
            f"--keys has an unknown key name {name!r:.60}. Use names like up, space, pagedown, r or shift+r."
        ) from None
    return {"key": code, "mod": modifiers, "unicode": key if len(key) == 1 else ""}


@cache
def configure_low_latency() -> None:
    """Configure the process, once: a second `gc.freeze` would retain the previous window's garbage."""
    import_module("numpy.ma")  # which `np.unique` would import in the middle of a frame
    gc.freeze()  # a full garbage collection of the imported objects would drop a frame
    # Each fill and copy releases the GIL, which a busy disk thread then holds for this interval.
    sys.setswitchinterval(0.0001)


class Loop:
    def __init__(self, app: App, window: Window) -> None:
        self.app = app
        self.window = window
        self.controls = Controls(app, window)
        self.exports = Exports(app, window)
        self._idle_frame_count = 0
        self.work_seconds = array("f")
        self.draw()
        self.first_frame_seconds = time.perf_counter() - LAUNCH_TIME

    def run(self, keys: TimedKeys, seconds: float | None, last_update: int | None = None) -> None:
        """Run frames until the app quits, `seconds` have elapsed or the update count reaches
        `last_update`.
        """
        app, clock = self.app, pygame.Clock()
        start_time, elapsed_seconds = time.perf_counter(), 0.0
        while not app.is_quitting and (seconds is None or elapsed_seconds < seconds - 1e-9):
            if app.is_lockstep:
                frame_seconds, elapsed_seconds = 1 / FRAME_RATE, elapsed_seconds + 1 / FRAME_RATE
            else:
                frame_rate = FRAME_RATE if self._idle_frame_count < FRAME_RATE else IDLE_FRAME_RATE
                frame_seconds = clock.tick(frame_rate) / 1000
                elapsed_seconds = time.perf_counter() - start_time
            keys.post_due_keys(elapsed_seconds)
            if last_update is not None:
                app.session.set_update_limit(last_update)
            self.run_frame(min(frame_seconds, MAX_FRAME_SECONDS))
            is_complete = last_update is not None and app.run.update_count >= last_update
            if is_complete and not app.session.pending_seek:
                self._end_on_last_update()
            has_pending_work = (
                app.screen.is_advancing_run or keys.pending_presses or self.controls.deferred_events
            )
            # Without pending work or a time limit, a headless loop would never end.
            if app.is_lockstep and seconds is None and not has_pending_work:
                return

    def flush_pending_input(self) -> None:
        """Handle deferred input, and wait for pending saves and loads."""
        self.controls.flush_deferred_events()
        wait(self.app.files.run_tasks.pending)
        self.app.files.run_tasks.collect_results()
        self.app.report_warnings()

    def close(self) -> None:
        """Wait for pending exports, and discard any recording that was not stopped."""
        tasks, renderer = self.app.files.export_tasks, self.app.workers.renderer
        while wait(tasks.pending, POLL_INTERVAL_SECONDS).not_done:
            if renderer.stall_message:
                renderer.replace_process()
        tasks.collect_results()
        if self.exports.recorder:
            self.exports.recorder.close()

    def run_frame(self, seconds: float) -> None:
        app, start_time = self.app, time.perf_counter()
        self.controls.handle_events()
        app.reload_changed_files()
        if app.is_lockstep:
            start_time += self.advance_in_lockstep(seconds)
        canvas = self.draw()
        self.exports.process_frame(canvas, seconds)
        if not app.is_lockstep:  # after drawing, so that new jobs run while the loop sleeps
            app.advance_time(seconds)
        self.work_seconds.append(time.perf_counter() - start_time)

    def advance_in_lockstep(self, seconds: float) -> float:
        """Advance the clock by `seconds`, and finish all pending jobs. Return the seconds spent waiting."""
        app = self.app
        app.advance_time(seconds)
        start_time = time.perf_counter()
        while wait(app.pending_jobs, POLL_INTERVAL_SECONDS).not_done and not app.is_interrupted:
            app.report_warnings()
        wait_seconds = time.perf_counter() - start_time
        app.collect_results()
        return wait_seconds

    def draw(self) -> Canvas:
        app, window, appearance = self.app, self.window, self.app.appearance
        if appearance.pop_display_request():
            window.move_to_next_display()
        window.set_fullscreen(appearance.is_fullscreen)
        is_recording = bool(self.exports.recorder)
        window.set_title("pgviz (recording)" if is_recording else "pgviz")
        canvas = window.prepare_canvas(
            load_theme(appearance.theme),
            get_magnification(app),
            (get_layout_key(app), is_recording),
        )
        canvas.has_hints = not is_recording
        draw_window(canvas, app)
        zoomed_index = canvas.zoomed_panel_index
        if zoomed_index is not None and zoomed_index >= len(canvas.panels):
            appearance.zoom_to_panel(None)  # the zoom index is past the last panel
            return self.draw()
        self._idle_frame_count = (
            0
            if canvas.dirty_rects or not app.speed_control.is_paused
            else self._idle_frame_count + 1
        )
        if recorder := self.exports.recorder:
            recorder.add_dirty_rects(canvas.dirty_rects)
        window.present_frame(None if appearance.is_blank else self.exports.get_badge(canvas))
        return canvas

    def build_report(self) -> dict[str, Any]:
        """Return the run's report, extended with the screen's entries and the frame timings."""
        app, playhead = self.app, self.app.session.playback.playhead
        report = make_report([app.run], (playhead.update, playhead.episode) if playhead else None)
        report |= app.screen.build_report()
        if app.tour:
            report["card"] = app.tour.index + 1
        return report | self.get_timings()

    def get_timings(self) -> dict[str, Any]:
        milliseconds = 1000 * np.array(self.work_seconds or [0.0])
        median, p99 = np.percentile(milliseconds, [50, 99]).tolist()
        return {
            "first_frame_seconds": self.first_frame_seconds,
            "frame_ms": {"median": median, "p99": p99},
        }

    def wait_for_frame(self) -> None:
        """Wait for the environment's frame, so that a final headless screenshot includes it."""
        app = self.app
        playhead = next((playback.playhead for playback in app.screen.playbacks), None)
        if app.is_lockstep and playhead and app.screen.has_frames:
            self.draw()  # `draw` sets `FrameFetcher.size`
            app.frame_fetchers[0].wait_for_frame(playhead)

    def _end_on_last_update(self) -> None:
        """Seek to the middle of the last update's episode, for the screenshot and report, and quit."""
        playback = self.app.session.playback
        if latest_update := self.app.run.latest_update:
            playback.load_update(latest_update)
            playback.seek_step(playback.episode_length // 2)
            self.wait_for_frame()
        self.app.quit()
