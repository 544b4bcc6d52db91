"""SVG and PDF export: a canvas that records draw commands, and a matplotlib renderer for them."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pygame
from numpy.typing import NDArray
lazy import matplotlib.style
lazy from matplotlib.backends.backend_pdf import PdfPages
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import fontManager
lazy from matplotlib.patheffects import Stroke
lazy from matplotlib.transforms import Bbox, TransformedBbox

from pgviz.ui import fonts
from pgviz.ui.canvas import SMALL, Canvas
from pgviz.ui.geometry import (
    Box,
    Point,
    Points,
    make_arrow_outline,
    make_rounded_outline,
    make_triangle_outline,
)
from pgviz.ui.sprites import Sprite
from pgviz.ui.theme import Colour

TEXT_MEASURE_SCALE = 16
"""The font size multiplier for text measurement. Avoids rounding widths to integer pixels."""
MATHS_FONT = "stix"


class DrawCommand(NamedTuple):
    kind: Literal["shapes", "lines", "image", "text", "bold text", "monospace text", "tex"]
    data: Any
    colour: Colour
    size: float
    """The opacity of a shape, the width of a line or the font size of text."""
    position: Any
    clip: Any


class Drawing(NamedTuple):
    commands: list[DrawCommand]
    box: Box
    """The visible area, in the coordinates of `commands`."""


Page = list[tuple[Drawing, Box]]
"""Drawings, each with the area of the page that it is scaled to."""


class VectorCanvas(Canvas):
    """A canvas that records draw commands instead of rasterising them."""

    def __init__(self, screen: Canvas, box: Box | None = None) -> None:
        super().__init__(pygame.Surface((1, 1)), screen.theme, screen.base_scale)
        self.box = self._clip = box or screen.box
        self.has_hints = False
        self.commands: list[DrawCommand] = []

    def _record_command(
        self,
        kind: Any,
        data: Any,
        colour: Colour = (0, 0, 0),
        size: float = 1,
        position: Any = None,
    ) -> None:
        self.commands.append(DrawCommand(kind, data, colour, size, position, self._clip))

    @contextmanager
    def clip_to_box(self, box: Box) -> Iterator[None]:
        previous_clip, self._clip = self._clip, box
        yield
        self._clip = previous_clip

    def clear_rect(self, box: Box) -> None:
        """Do nothing: a figure's panels are drawn once, on an empty background."""

    def draw_rect(self, box: Box, colour: Colour) -> None:
        self.draw_translucent_rect(box, colour, 1)

    def draw_translucent_rect(self, box: Box, colour: Colour, opacity: float) -> None:
        self._record_command("shapes", [box.corners], colour, opacity)

    def draw_rects(self, edges: Points, colour: Colour) -> None:
        self._record_command("shapes", edges[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2), colour)

    def draw_rounded_rect(self, box: Box, colour: Colour, radius: float) -> None:
        radius = min(radius, box.width / 2, box.height / 2)
        self._record_command(
            "shapes", [make_rounded_outline(box.centre, box.width, box.height, radius)], colour
        )

    def draw_circle(self, centre: Point, radius: float, colour: Colour) -> None:
        self.draw_circles(np.array([centre]), radius, colour)

    def draw_circles(self, centres: Points, radius: float, colour: Colour) -> None:
        self._record_command("shapes", centres[:, None] + _make_circle_outline(radius), colour)

    def draw_ring(self, centre: Point, radius: float, colour: Colour, width: float = 1.5) -> None:
        self.draw_polyline(
            _make_circle_outline(radius - width / 2)[[*range(32), 0]] + centre, colour, width
        )

    def draw_polyline(self, points: Any, colour: Colour, width: float = 1.5) -> None:
        self._record_command("lines", [points], colour, width)

    def draw_segments(self, endpoints: Points, colour: Colour, width: float = 1.5) -> None:
        self._record_command("lines", endpoints, colour, width)

    def draw_aliased_segments(self, endpoints: Points, colour: Colour, width: float) -> None:
        self.draw_segments(endpoints, colour, width)

    def draw_polygon(self, outline: Points, position: Point, colour: Colour) -> None:
        self._record_command("shapes", [outline + position], colour)

    def draw_large_polygon(self, points: Points, colour: Colour) -> None:
        self.draw_polygon(points, (0, 0), colour)

    def draw_arrow(self, start: Point, end: Point, colour: Colour, thickness: float = 3) -> None:
        dx, dy = np.subtract(end, start)
        self.draw_polygon(make_arrow_outline(dx, dy, thickness), start, colour)

    def draw_triangle(self, base: Point, width: float, height: float, colour: Colour) -> None:
        self.draw_polygon(make_triangle_outline(width, height), base, colour)

    def draw_image(self, colours: NDArray[np.uint8], box: Box) -> None:
        self._record_command("image", colours.swapaxes(0, 1), position=box)

    def draw_sprite(self, sprite: Sprite, position: Point) -> None:
        """Record `sprite` as a raster image. Art, formulas and rendered frames are not vectorised."""
        width, height = sprite.surface.size
        pixels = np.frombuffer(pygame.image.tobytes(sprite.surface, "RGBA"), np.uint8)
        x, y, *size = np.divide((sprite.x, sprite.y, width, height), self.scale).tolist()
        self._record_command(
            "image",
            pixels.reshape(height, width, 4),
            position=Box(position[0] + x, position[1] + y, *size),
        )

    def draw_sprites(self, sprite: Sprite, positions: Points) -> None:
        for position in positions.tolist():
            self.draw_sprite(sprite, position)

    def draw_tex(self, tex: str, start: Point, colour: Colour, size: float) -> None:
        """Record the formula `tex`, with the left end of its baseline at `start`."""
        self._record_command("tex", tex, colour, size, start)

    def _draw_monospace_glyphs(self, text: str, start: Point, colour: Colour, size: float) -> None:
        self._record_command("monospace text", text, colour, size, start)

    def measure_text(self, text: str, size: float = SMALL, bold: bool = False) -> float:
        return fonts.measure_text_width(text, round(size * TEXT_MEASURE_SCALE)) / TEXT_MEASURE_SCALE

    def _draw_glyphs(
        self, text: str, start: Point, colour: Colour, size: float, bold: bool
    ) -> None:
        self._record_command("bold text" if bold else "text", text, colour, size, start)


def _make_circle_outline(radius: float) -> Points:
    return make_rounded_outline((0, 0), 2 * radius, 2 * radius, radius)


@contextmanager
def use_default_style(overrides: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Use matplotlib's default style plus `overrides`. The user's matplotlibrc may require TeX."""
    with matplotlib.style.context(["default", dict(overrides or {})]):
        yield


@use_default_style()
def render_figure(
    commands: list[DrawCommand],
    box: Any,
    background: Colour,
    font_path: Path,
    file_format: str,
) -> bytes:
    """Render `commands` as a `file_format` file, at one point per design unit.

    This function imports matplotlib, so it must run in a worker.
    """
    figure = _make_figure([(Drawing(commands, box), box)], box, background, font_path)
    figure.savefig(file := BytesIO(), format=file_format, dpi=144)
    return file.getvalue()


@use_default_style({"pdf.fonttype": 42})  # TrueType keeps any character searchable
def render_document(pages: Iterable[Page], box: Box, font_path: Path, title: str) -> bytes:
    """Render `pages` as a PDF whose page area is `box`, in points."""
    with (
        warnings.catch_warnings(),
        PdfPages(file := BytesIO(), metadata={"Title": title}) as document,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the caller reports these
        for page in pages:
            document.savefig(_make_figure(page, box, (255, 255, 255), font_path), dpi=180)
    return file.getvalue()


def _make_figure(page: Page, page_box: Box, background: Colour, font_path: Path) -> Figure:
    _register_font(font_path)
    width, height = page_box.width, page_box.height
    figure = Figure((width / 72, height / 72), facecolor=_to_hex(background))
    for (commands, box), area in page:
        left, bottom = (area.x - page_box.x) / width, (page_box.bottom - area.bottom) / height
        axes = figure.add_axes((left, bottom, area.width / width, area.height / height))
        axes.set_axis_off()
        for z_order, command in enumerate(commands):
            clip = TransformedBbox(Bbox.from_bounds(*command.clip), axes.transData)
            # "bold text" draws only an outline. The text itself is separate, to remain selectable.
            for kind in ("bold text", "text") if command.kind == "bold text" else (command.kind,):
                artist = _add_artist(axes, command._replace(kind=kind), area.width / box.width)
                artist.set(zorder=z_order, clip_box=clip)
        axes.set(xlim=(box.x, box.right), ylim=(box.bottom, box.y))
    return figure


@cache
def _register_font(path: Path) -> None:
    fontManager.addfont(path)


def _add_artist(axes: Any, command: DrawCommand, scale: float) -> Any:
    colour, size = _to_hex(command.colour), command.size * scale
    match command.kind:
        case "shapes":
            shapes = PolyCollection(
                command.data, facecolors=colour, linewidths=0, alpha=command.size
            )
            return axes.add_collection(shapes, autolim=False)
        case "lines":
            lines = LineCollection(command.data, colors=colour, linewidths=size, joinstyle="round")
            return axes.add_collection(lines, autolim=False)
        case "image":
            box = command.position
            extent = box.x, box.right, box.bottom, box.y
            return axes.imshow(command.data, extent=extent, aspect="auto", interpolation="bilinear")
        case "tex":
            return axes.text(
                *command.position,
                f"${command.data}$",
                color=colour,
                size=size,
                math_fontfamily=MATHS_FONT,
            )
    text = axes.text(
        *command.position,
        command.data,
        color=colour,
        family="DejaVu Sans Mono" if command.kind == "monospace text" else ["Inter", "DejaVu Sans"],
        fontfeatures=["-calt", "-kern", "-liga"],  # the canvas measures text without these
        size=size,
        parse_math=False,
    )
    if command.kind == "bold text":  # matplotlib cannot set a variable font's weight
        text.set_path_effects([Stroke(linewidth=size / 25, foreground=colour)])
    return text


def _to_hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
