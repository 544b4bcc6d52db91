"""Antialiased shapes and text, positioned in design units and drawn at native resolution."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pygame
from numpy.typing import NDArray

from pgviz.ui import fonts, sprites
from pgviz.ui.geometry import Box, Point, Points, make_rounded_outline
from pgviz.ui.sprites import Sprite
from pgviz.ui.theme import Colour, Theme

DESIGN_SIZE = (1280, 720)
SMALL, BODY, LARGE = 14, 16, 22
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0

RGB_MASKS = (0xFF0000, 0xFF00, 0xFF, 0)
MAX_SEPARATE_RECTS = 64
"""The most sprites of one call whose areas are restored separately, instead of as one bounding box."""

TextSpan = tuple[str, Colour]


def make_opaque_surface(size: Sequence[int]) -> pygame.Surface:
    """Return a surface with no alpha channel, so that blits copy its pixels instead of blending."""
    return pygame.Surface(size, 0, 32, RGB_MASKS)


def is_opaque_rgb(surface: pygame.Surface) -> bool:
    return (surface.get_bytesize(), surface.get_masks()) == (4, RGB_MASKS)


def compute_fit_scale(surface: pygame.Surface) -> float:
    """Return the pixels per design unit at which `DESIGN_SIZE` fits in `surface`."""
    return min(surface.width / DESIGN_SIZE[0], surface.height / DESIGN_SIZE[1])


class Hotspot(NamedTuple):
    """A clickable region. `target` is the binding or drag target that the app dispatches."""

    box: Box
    target: Any


class Canvas:
    def __init__(self, surface: pygame.Surface, theme: Theme, scale: float = 0) -> None:
        self.surface = surface
        self.theme = theme
        width, height = self.pixel_size = surface.get_size()
        self.scale = self.base_scale = scale or compute_fit_scale(surface)
        self.box = Box(0, 0, width / self.scale, height / self.scale)
        self.hotspots: list[Hotspot] = []
        self.draw_cache: dict[Any, Any] = {}
        """The storage for the decorators in `pgviz.ui.caching`."""
        self.drawn_rects: list[pygame.Rect] = []
        """The bounding rectangles of the drawn shapes, used to restore only those areas."""
        self.panels: list[Box] = []
        """The boxes of the panels drawn in this frame, in order."""
        self.zoomed_panel_index: int | None = None
        """The index of the panel that fills the window, if any."""
        self.has_hints = True
        """Whether keyboard hints are drawn. False in exports."""
        self.background_image: Sprite | None = None
        """The image behind the panels, aligned with the window's top left corner."""
        self.dirty_rects = [surface.get_rect()]
        """The areas changed since the last display update."""

    @cached_property
    def static_layer_surface(self) -> pygame.Surface:
        """The static layers behind the animated content of all panels."""
        return make_opaque_surface(self.pixel_size)

    def to_pixel_rect(self, box: Box) -> pygame.Rect:
        left, top = round(box.x * self.scale), round(box.y * self.scale)
        right, bottom = round(box.right * self.scale), round(box.bottom * self.scale)
        return pygame.Rect(left, top, max(right - left, 1), max(bottom - top, 1))

    def zoom_to_panel(self, panel: Box) -> Box:
        """Increase `scale` so that `panel` fills the window, and return the panel's new box."""
        zoom = min(self.box.width / (panel.width + 8), self.box.height / (panel.height + 8))
        self.scale = self.base_scale * zoom
        return Box(0, 0, self.box.width / zoom, self.box.height / zoom).trim_margin(4)

    def filter_hint(self, text: str) -> str:
        """Return `text` if hints are enabled, or else an empty string."""
        return text if self.has_hints else ""

    def add_hotspot(self, box: Box, target: Any) -> None:
        self.hotspots.append(Hotspot(box, target))

    @contextmanager
    def clip_to_box(self, box: Box) -> Iterator[None]:
        previous_clip = self.surface.get_clip()
        self.surface.set_clip(self.to_pixel_rect(box).clip(previous_clip))
        try:
            yield
        finally:
            self.surface.set_clip(previous_clip)

    def set_background(self, sprite: Sprite) -> None:
        """Draw `sprite` as the background that `clear_rect` restores. Call before drawing any panel."""
        if self.background_image is None:
            self.background_image = sprite
            self.draw_sprite(sprite, (0, 0))

    def clear_rect(self, box: Box) -> None:
        """Restore the window's background in `box`."""
        if (
            self.background_image
            and (area := self._get_visible_rect(box)).y < self.background_image.surface.height
        ):
            self.drawn_rects.append(self.surface.blit(self.background_image.surface, area, area))
        else:
            self.draw_rect(box, self.theme.background)

    def draw_rect(self, box: Box, colour: Colour) -> None:
        self.drawn_rects.append(self.surface.fill(colour, self._get_visible_rect(box)))

    def draw_rects(self, edges: Points, colour: Colour) -> None:
        """Fill one rectangle for each (left, top, right, bottom) row of `edges`."""
        pixels = np.rint(edges * self.scale)
        pixels[:, 2:] = np.maximum(pixels[:, 2:] - pixels[:, :2], 1)
        self._record_drawn_rects([self.surface.fill(colour, area) for area in pixels.tolist()])

    def draw_translucent_rect(self, box: Box, colour: Colour, opacity: float) -> None:
        area = self._get_visible_rect(box)
        self.drawn_rects.append(area)
        # One cached strip is blitted repeatedly, which takes one pass over the pixels.
        strip = sprites.make_translucent_strip(self.pixel_size[0], colour, opacity)
        self.surface.blits(
            [
                (strip, (area.x, y), (0, 0, area.width, min(strip.height, area.bottom - y)))
                for y in range(area.y, area.bottom, strip.height)
            ],
            doreturn=False,
        )

    def draw_rounded_rect(self, box: Box, colour: Colour, radius: float) -> None:
        area = self.to_pixel_rect(box)
        self.drawn_rects.append(area)
        pixel_radius = min(round(radius * self.scale), area.width // 2, area.height // 2)
        if pixel_radius > 0:
            disc = sprites.make_disc(2 * pixel_radius, colour).surface
            for x, source_x in ((area.left, 0), (area.right - pixel_radius, pixel_radius)):
                for y, source_y in ((area.top, 0), (area.bottom - pixel_radius, pixel_radius)):
                    self.surface.blit(
                        disc, (x, y), (source_x, source_y, pixel_radius, pixel_radius)
                    )
        x, y, width, height = area
        for band in (
            (x + pixel_radius, y, width - 2 * pixel_radius, pixel_radius),
            (x, y + pixel_radius, width, height - 2 * pixel_radius),
            (x + pixel_radius, y + height - pixel_radius, width - 2 * pixel_radius, pixel_radius),
        ):
            self.surface.fill(colour, self.surface.get_clip().clip(band))

    def draw_outlined_rect(
        self,
        box: Box,
        border_colour: Colour,
        fill_colour: Colour,
        radius: float,
        width: float = 1.5,
    ) -> None:
        self.draw_rounded_rect(box, border_colour, radius)
        # Inset by an integer pixel count, so that all four borders have the same thickness.
        border_pixels = max(1, round(width * self.scale))
        inner_rect = self.to_pixel_rect(box).inflate(-2 * border_pixels, -2 * border_pixels)
        self.draw_rounded_rect(
            Box(*inner_rect).scale_coordinates(1 / self.scale), fill_colour, radius - width
        )

    def draw_sprite(self, sprite: Sprite, position: Point) -> None:
        surface, x, y = sprite
        corner = round(position[0] * self.scale) + x, round(position[1] * self.scale) + y
        self.drawn_rects.append(self.surface.blit(surface, corner))

    def draw_sprites(self, sprite: Sprite, positions: Points) -> None:
        corners = np.rint(positions * self.scale + (sprite.x, sprite.y)).tolist()
        areas = self.surface.blits([(sprite.surface, corner) for corner in corners]) or []
        if len(areas) <= MAX_SEPARATE_RECTS:  # the bounding box of confetti is the whole stage
            self.drawn_rects += areas
        else:
            self._record_drawn_rects(areas)

    def draw_circle(self, centre: Point, radius: float, colour: Colour) -> None:
        self.draw_sprite(sprites.make_disc(self._to_stroke_pixels(2 * radius), colour), centre)

    def draw_circles(self, centres: Points, radius: float, colour: Colour) -> None:
        self.draw_sprites(sprites.make_disc(self._to_stroke_pixels(2 * radius), colour), centres)

    def draw_glow(self, centre: Point, radius: float, colour: Colour) -> None:
        self.draw_sprite(sprites.make_glow(self._to_stroke_pixels(2 * radius), colour), centre)

    def draw_ring(self, centre: Point, radius: float, colour: Colour, width: float = 1.5) -> None:
        pixel_centre = (np.multiply(centre, self.scale) - 0.5).tolist()  # pygame rejects np.float32
        pixel_radius, stroke = radius * self.scale, self._to_stroke_pixels(width)
        self.drawn_rects.append(
            pygame.draw.aacircle(self.surface, colour, pixel_centre, pixel_radius, stroke)
        )

    def draw_polyline(
        self, points: Points | Sequence[Point], colour: Colour, width: float = 1.5
    ) -> None:
        self.draw_segments(np.array([points[:-1], points[1:]]).swapaxes(0, 1), colour, width)

    def draw_segments(self, endpoints: Points, colour: Colour, width: float = 1.5) -> None:
        """Draw separate lines. `endpoints` has shape (line count, 2 ends, 2 coordinates)."""
        stroke, lines = self._to_stroke_pixels(width), (endpoints * self.scale - 0.5).tolist()
        self._record_drawn_rects(
            [pygame.draw.aaline(self.surface, colour, start, end, stroke) for start, end in lines]
        )

    def draw_aliased_segments(self, endpoints: Points, colour: Colour, width: float) -> None:
        """Draw `endpoints` without antialiasing. Faster than `draw_segments`, for low-contrast lines."""
        stroke, lines = self._to_stroke_pixels(width), (endpoints * self.scale).tolist()
        draw = pygame.draw.line if stroke > 1 else pygame.draw.aaline
        self._record_drawn_rects(
            [draw(self.surface, colour, start, end, stroke) for start, end in lines]
        )

    def draw_dashed_line(
        self, points: Points | Sequence[Point], colour: Colour, width: float = 1.5
    ) -> None:
        """Draw a dashed line through `points`. The x coordinates must be increasing."""
        xs, ys = np.transpose(points)
        starts = np.arange(xs[0], xs[-1], 9)
        dashes = np.column_stack([starts, np.minimum(starts + 5, xs[-1])])
        self.draw_segments(np.dstack([dashes, np.interp(dashes, xs, ys)]), colour, width)

    def draw_polygon(self, outline: Points, position: Point, colour: Colour) -> None:
        """Fill `outline` with its origin at `position`."""
        self.draw_sprite(sprites.make_polygon(outline * self.scale, colour), position)

    def draw_large_polygon(self, points: Points, colour: Colour) -> None:
        """Fill `points` without a cached sprite. The shape grows by up to one pixel on each side."""
        self.drawn_rects.append(sprites.fill_polygon(self.surface, points * self.scale, colour))

    def draw_arrow(self, start: Point, end: Point, colour: Colour, thickness: float = 3) -> None:
        dx = round((end[0] - start[0]) * self.scale)
        dy = round((end[1] - start[1]) * self.scale)
        self.draw_sprite(sprites.make_arrow(dx, dy, thickness * self.scale, colour), start)

    def draw_triangle(self, base: Point, width: float, height: float, colour: Colour) -> None:
        """Draw a triangle that points up from `base`, or down if `height` is negative."""
        pixel_width, pixel_height = round(width * self.scale), round(height * self.scale)
        self.draw_sprite(sprites.make_triangle(pixel_width, pixel_height, colour), base)

    def round_corners(self, box: Box, radius: float) -> None:
        """Mask the corners of `box` with the background colour."""
        arc = make_rounded_outline((radius, radius), 2 * radius, 2 * radius, radius)[16:24]
        corner = np.vstack([arc, (0, -1), (-1, -1), (-1, 0)])
        for position, mirror in zip(box.corners, ((1, 1), (-1, 1), (-1, -1), (1, -1)), strict=True):
            self.draw_polygon(corner * mirror, position, self.theme.background)

    def draw_image(self, colours: NDArray[np.uint8], box: Box) -> None:
        """Draw the (x, y, RGB) array `colours`, scaled to `box` with interpolation."""
        area = self.to_pixel_rect(box)
        source = make_opaque_surface(colours.shape[:2])
        pygame.surfarray.blit_array(source, colours)
        # Interpolate at one pixel per design unit: a higher resolution is slower and looks identical.
        interpolated = pygame.transform.smoothscale(source, (round(box.width), round(box.height)))
        self.drawn_rects.append(
            self.surface.blit(pygame.transform.scale(interpolated, area.size), area)
        )

    def draw_alpha_mask(self, alpha: NDArray[np.uint8], corner: Point, colour: Colour) -> None:
        """Alpha-blend `colour` at `corner` using `alpha`, a (height, width) opacity array."""
        self.draw_sprite(Sprite(sprites.make_alpha_surface(alpha.T, colour), 0, 0), corner)

    def measure_text(self, text: str, size: float = SMALL, bold: bool = False) -> float:
        return fonts.measure_advance_width(text, round(size * self.scale), bold) / self.scale

    def draw_text(
        self,
        text: str,
        position: Point,
        colour: Colour,
        size: float = SMALL,
        align: float = LEFT,
        bold: bool = False,
    ) -> Box:
        """Draw one line of `text`, cap height centred on `position`, and return the bounding box."""
        width = self.measure_text(text, size, bold)
        box = Box(position[0] - width * align, position[1] - size / 2, width, size)
        baseline = position[1] + size * fonts.CAP_HEIGHT / 2
        self._draw_glyphs(text, (box.x, baseline), colour, size, bold)
        return box

    def draw_spans(
        self,
        spans: Sequence[TextSpan],
        position: Point,
        size: float = SMALL,
        align: float = LEFT,
        bold: bool = False,
    ) -> None:
        """Draw `spans` of differently coloured text as one line."""
        x = position[0] - align * sum(self.measure_text(text, size, bold) for text, _ in spans)
        for text, colour in spans:
            x = self.draw_text(text, (x, position[1]), colour, size, bold=bold).right

    def draw_monospace_text(self, text: str, position: Point, colour: Colour, size: float) -> None:
        """Draw `text` left-aligned, with `size * fonts.MONOSPACE_ADVANCE` units per character."""
        baseline = position[1] + size * fonts.CAP_HEIGHT / 2
        self._draw_monospace_glyphs(text, (position[0], baseline), colour, size)

    def _draw_monospace_glyphs(self, text: str, start: Point, colour: Colour, size: float) -> None:
        for index, character in enumerate(text):
            glyph = fonts.render_monospace_glyph(character, round(size * self.scale), colour)
            self.draw_sprite(glyph, (start[0] + index * size * fonts.MONOSPACE_ADVANCE, start[1]))

    def _draw_glyphs(
        self, text: str, start: Point, colour: Colour, size: float, bold: bool
    ) -> None:
        left, baseline = round(start[0] * self.scale), round(start[1] * self.scale)
        glyphs = fonts.layout_glyphs(text, round(size * self.scale), bold, colour)
        blits = [(glyph, (left + x, baseline + y)) for glyph, x, y in glyphs]
        self._record_drawn_rects(self.surface.blits(blits) or [])

    def _record_drawn_rects(self, areas: list[pygame.Rect]) -> None:
        if areas:
            self.drawn_rects.append(areas[0].unionall(areas))

    def _get_visible_rect(self, box: Box) -> pygame.Rect:
        return self.to_pixel_rect(box).clip(self.surface.get_clip())

    def _to_stroke_pixels(self, width: float) -> int:
        return max(1, round(width * self.scale))
