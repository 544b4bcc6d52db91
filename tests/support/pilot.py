"""A test driver that controls the real app off screen, through pygame's event queue."""

from concurrent.futures import wait

import pygame

from pgviz.app.app import App
from pgviz.app.loop import Loop, post_key
from pgviz.app.playback import SPEEDS, SpeedControl
from pgviz.app.state import Appearance
from pgviz.app.window import Window
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.ui.canvas import Canvas
from pgviz.worlds.defaults import make_settings


class Pilot:
    """An app, its window and its frame loop. Input methods return `self`, so that calls chain.

    Drawing takes most of a frame, so each call draws only its last frame, unless `draws_every_frame`
    is true or `lockstep` is false.
    """

    def __init__(
        self,
        workers,
        speed="normal",
        paused=False,
        size=(1280, 720),
        lockstep=True,
        view="stage",
        draws_every_frame=False,
        **overrides,
    ):
        pygame.event.clear()
        self.app = App(
            [RunTree(Run(make_settings(overrides)))],
            workers,
            SpeedControl(SPEEDS[speed], paused),
            lockstep,
            Appearance(view=view),
        )
        self._draws_every_frame = draws_every_frame or not lockstep
        self.window = Window(size)
        self.loop = Loop(self.app, self.window)

    @property
    def run(self):
        return self.app.run

    @property
    def playhead(self):
        return self.app.session.playback.playhead

    def close(self):
        if self.loop.exports.recorder:
            self.app.files.request_export("recording")
            self.run_frames(1)
        self.loop.flush_pending_input()
        self.loop.close()
        self.window.close()
        pygame.event.clear()  # the queue is global, so the next app would receive unhandled input

    def run_frames(self, count, seconds=1 / 60):
        """Run `count` frames, each of which advances the clock by `seconds`."""
        for remaining_count in reversed(range(count)):
            self._run_frame(seconds, is_last=not remaining_count)
        return self

    def _run_frame(self, seconds, is_last):
        app, loop = self.app, self.loop
        loop.controls.handle_events()
        # In these cases, the app's state depends on the drawing.
        needs_drawing = (
            loop.exports.recorder
            or app.files.export_requests
            or app.appearance.zoomed_panel_index is not None
            or app.appearance.is_next_display_requested
            or app.screen.has_frames
        )
        if is_last or needs_drawing or self._draws_every_frame:
            loop.run_frame(seconds)
        else:
            app.reload_changed_files()
            loop.advance_in_lockstep(seconds)

    def advance_time(self, seconds):
        """Advance the clock by `seconds`, at 10 frames per second."""
        return self.run_frames(round(seconds * 10), 0.1)

    def fast_forward(self, seconds):
        """Advance the clock like `advance_time`, but handle input and draw only in the last frame."""
        for _ in range(round(seconds * 10) - 1):
            self.app.advance_time(0.1)
            wait(self.app.pending_jobs)
            self.app.collect_results()
        return self.run_frames(1, 0.1)

    def press(self, *keys):
        """Press and release each of `keys`, and run one frame after each."""
        for number, key in enumerate(keys, 1):
            post_key(key)
            self._run_frame(1 / 60, is_last=number == len(keys))
        return self

    def drop_file(self, path):
        pygame.event.post(pygame.Event(pygame.DROPFILE, file=str(path)))
        return self.run_frames(2)

    def turn_knob(self, knob, *keys):
        """Select `knob`, then press `keys`."""
        assert knob in self.app.screen.knob_names
        while self.app.selected_knob != knob:
            post_key("right")
            self._run_frame(1 / 60, is_last=not keys)
        return self.press(*keys)

    def post_mouse_event(self, event_type, point, **fields):
        """Post a left-button event at `point`, in design units, and run one frame."""
        scale = 1 / self.window.convert_to_design_units((1, 1))[0]
        position = point[0] * scale, point[1] * scale
        event = pygame.Event(event_type, pos=position, button=pygame.BUTTON_LEFT, **fields)
        pygame.event.post(event)
        return self.run_frames(1)

    def click(self, point):
        return self.post_mouse_event(pygame.MOUSEBUTTONDOWN, point).post_mouse_event(
            pygame.MOUSEBUTTONUP, point
        )

    def find_hotspot(self, target_or_type):
        """Return the box of the first hotspot whose target, or its type, is `target_or_type`."""
        for box, target in self.window.hotspots:
            if target == target_or_type or type(target) is target_or_type:
                return box
        raise AssertionError(f"No hotspot matches {target_or_type}.")

    def find_plot(self, target_type):
        """Return the plot of the first chart hotspot of type `target_type`."""
        return next(
            target.plot for _, target in self.window.hotspots if type(target) is target_type
        )

    def redraw(self):
        """Draw the whole window, without cached regions."""
        self.window.invalidate_canvas()
        self.loop.draw()

    def collect_text_items(self):
        """Redraw the window, and return (text, box, size, colour, clip) for each string drawn."""
        items, draw_text = [], Canvas.draw_text

        def record_text(canvas, text, position, colour, size=14, *args, **kwargs):
            box = draw_text(canvas, text, position, colour, size, *args, **kwargs)
            clip = [pixels / canvas.scale for pixels in canvas.surface.get_clip()]
            if text.strip():
                items.append((text, box, size, colour, type(box)(*clip)))
            return box

        Canvas.draw_text = record_text
        try:
            self.redraw()
        finally:
            Canvas.draw_text = draw_text
        return items

    def get_text(self):
        """Redraw the window, and return all of its text, separated by single spaces."""
        return " ".join(" ".join(item[0] for item in self.collect_text_items()).split())
