"""Screenshots, recordings and vector figures of the window, all drawn without key hints."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path

import pygame
from PIL import Image

from pgviz.app.app import App
from pgviz.app.drawing import draw_body, draw_window, get_window_areas
from pgviz.app.files import Export
from pgviz.app.recorder import Recorder
from pgviz.app.window import Window
from pgviz.ui.bindings import format_shortcut
from pgviz.ui.canvas import RIGHT, SMALL, Canvas, make_opaque_surface
from pgviz.ui.fonts import get_font_path
from pgviz.ui.sprites import Sprite
from pgviz.ui.text_layout import truncate_to_width
from pgviz.ui.theme import Theme
from pgviz.ui.vector import VectorCanvas, render_figure
from pgviz.utils.files import reserve_output_path, write_atomically

BADGE_SIZE = (400, 30)


class Exports:
    def __init__(self, app: App, window: Window) -> None:
        self.app = app
        self.window = window
        self.recorder: Recorder | None = None
        self._requested_recording_path: Path | None = None

    @property
    def recording_path(self) -> Path | None:
        """The recording's output path, or the working directory if no path was set. None if not
        recording.
        """
        return (self._requested_recording_path or Path.cwd()) if self.recorder else None

    def process_frame(self, canvas: Canvas, seconds: float) -> None:
        """Record `canvas` as a frame of duration `seconds`, and start any requested exports."""
        if self.recorder:
            self.recorder.capture_frame(canvas.surface, seconds)
        for kind in self.app.files.pop_export_requests():
            self._start_export(kind, canvas)

    def get_badge(self, canvas: Canvas) -> Sprite | None:
        """Return the recording badge with the current key hint, or None if not recording."""
        if not self.recorder:
            return None
        notice = self.app.screen.get_notice()
        text = (notice and notice.hint) or f"Recording. {format_shortcut('R')} stops."
        return _render_badge(text, canvas.theme, canvas.base_scale, canvas.pixel_size[0])

    def start_recording(self, path: Path | None = None) -> None:
        self._requested_recording_path = path
        is_gif = bool(path and path.suffix.lower() == ".gif")
        self.recorder = Recorder(self.window.surface.size, is_gif, self.app.is_lockstep)

    def stop_recording(self) -> Callable[[], Path]:
        """Stop capturing frames, and return a blocking function that writes the video file."""
        assert self.recorder
        recorder = self.recorder
        path = self._requested_recording_path
        world_name = self.app.screen.world.name
        recorder.stop(self.window.surface)
        self.recorder = None

        def finish_recording() -> Path:
            with (
                closing(recorder),
                nullcontext(path)
                if path
                else reserve_output_path(world_name, ".mp4") as output_path,
            ):
                return recorder.save_video(output_path)

        return finish_recording

    def _start_export(self, kind: Export, window_canvas: Canvas) -> None:
        app = self.app
        if kind == "recording" and not self.recorder:
            self.start_recording()
        elif kind == "recording":
            self._submit_export(f"record to {self.recording_path}", self.stop_recording())
        elif kind == "png":
            canvas = Canvas(
                make_opaque_surface(window_canvas.pixel_size),
                window_canvas.theme,
                window_canvas.base_scale,
            )
            canvas.surface.fill(window_canvas.theme.background)
            canvas.has_hints = False
            draw_window(canvas, app)
            self._write_export("picture", kind, partial(encode_png, canvas.surface))
        else:
            vector_canvas = VectorCanvas(window_canvas)
            body = get_window_areas(vector_canvas, app).body
            draw_body(vector_canvas, body, app)
            box, background = body.trim_margin(-8), window_canvas.theme.background
            figure_job = app.workers.renderer.submit(
                render_figure, vector_canvas.commands, box, background, get_font_path(), kind
            )
            self._write_export("figure", kind, figure_job.result)

    def _write_export(self, label: str, kind: Export, get_contents: Callable[[], bytes]) -> None:
        world_name = self.app.screen.world.name

        def write_file() -> Path:
            data = get_contents()
            with reserve_output_path(world_name, f".{kind}") as path:
                write_atomically(path, data)
            return path

        self._submit_export(f"save the {label} in {Path.cwd()}", write_file)

    def _submit_export(self, description: str, write_file: Callable[[], Path]) -> None:
        files = self.app.files
        files.export_tasks.submit(description, write_file, files.show_saved_notice)


@lru_cache(maxsize=1)
def _render_badge(text: str, theme: Theme, scale: float, window_width: int) -> Sprite:
    surface = pygame.Surface([round(side * scale) for side in BADGE_SIZE], pygame.SRCALPHA)
    canvas = Canvas(surface, theme, scale)
    box, text = canvas.box, truncate_to_width(canvas, text, canvas.box.width - 44, SMALL)
    badge_box = box.trim_edges(left=box.width - canvas.measure_text(text) - 44)
    canvas.draw_rounded_rect(badge_box, theme.raised, 15)
    canvas.draw_circle((badge_box.x + 17, badge_box.centre[1]), 5, theme.error)
    canvas.draw_text(text, (badge_box.right - 14, badge_box.centre[1]), theme.text, align=RIGHT)
    return Sprite(surface, window_width - surface.width - round(14 * scale), round(8 * scale))


def encode_png(surface: pygame.Surface) -> bytes:
    """Encode `surface` as PNG with Pillow, which releases the GIL while compressing."""
    image = Image.frombytes("RGB", surface.size, pygame.image.tobytes(surface, "RGB"))
    image.save(file := BytesIO(), "png")
    return file.getvalue()
