"""The SVG images in assets/art, recoloured for a theme and rasterised once per size."""

import math
import re
import tomllib
from functools import cache, lru_cache
from io import BytesIO

import numpy as np
import pygame

from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, rotate_points
from pgviz.ui.sprites import Sprite
from pgviz.ui.theme import THEMES, Colour, Theme, parse_colour
from pgviz.utils.files import get_asset_path

TINT_PLACEHOLDER = "#ff00ff"
"""The placeholder colour in SVG sources, replaced by the `tint` argument."""
NO_TINT = (0, 0, 0)


@cache
def get_palette(theme: Theme) -> dict[str, Colour]:
    """Return the art colours of `theme`, by name."""
    return {name: parse_colour(code) for name, code in _load_palettes()[theme.name].items()}


def get_source_colours() -> dict[str, str]:
    """Return the hex colours used in the SVG sources, by name."""
    return _load_palettes()[THEMES[0]]


def draw_art(
    canvas: Canvas,
    name: str,
    position: Point,
    size: float | Point,
    tint: Colour = NO_TINT,
    angle: float = 0.0,
) -> None:
    """Draw the image `name` with its origin at `position`. `get_art_sprite` documents the other
    arguments.
    """
    canvas.draw_sprite(get_art_sprite(canvas, name, size, tint, angle), position)


def get_art_sprite(
    canvas: Canvas, name: str, size: float | Point, tint: Colour = NO_TINT, angle: float = 0.0
) -> Sprite:
    """Return the image `name` as a sprite, rotated clockwise by `angle` radians.

    `size` is in design units per SVG unit, either one number or an (x, y) pair.
    """
    x_scale, y_scale = size if isinstance(size, tuple) else (size, size)
    scale = x_scale * canvas.scale, y_scale * canvas.scale
    return _rasterise_art(name, canvas.theme, scale, tint, angle)


def rasterise_svg(shapes: str, bounds: Box, theme: Theme, tint: Colour = NO_TINT) -> Sprite:
    """Rasterise the SVG elements `shapes` within `bounds`. Coordinates are in pixels."""
    x, y = math.floor(bounds.x), math.floor(bounds.y)
    width, height = math.ceil(bounds.right) - x, math.ceil(bounds.bottom) - y
    source_palette, theme_palette = get_source_colours(), _load_palettes()[theme.name]
    replacements = {source_palette[name]: theme_palette[name] for name in source_palette}
    replacements[TINT_PLACEHOLDER] = f"#{bytes(tint).hex()}"

    def convert_colour(match: re.Match[str]) -> str:
        return f"#{bytes.fromhex(replacements[match[0]][1:])[::-1].hex()}"

    # SDL rasterises to RGBA, but blitting is 25 times faster in the canvas's order, BGRA. So red
    # and blue are swapped in the source, and the pixels are reinterpreted without conversion.
    shapes = re.sub("#[0-9a-f]{6}", convert_colour, shapes)
    source = f'<svg width="{width}" height="{height}"><g transform="translate({-x} {-y})">{shapes}</g></svg>'
    surface = pygame.image.load(BytesIO(source.encode()), "art.svg")
    return Sprite(pygame.image.frombuffer(surface.get_buffer(), surface.size, "BGRA"), x, y)


@lru_cache(maxsize=192)
def _rasterise_art(name: str, theme: Theme, scale: Point, tint: Colour, angle: float) -> Sprite:
    view_box, shapes = _load_svg(name)
    corners = rotate_points(np.array(view_box.corners) * scale, angle)
    bounds = Box(*corners.min(axis=0), *np.ptp(corners, axis=0))
    transform = f"rotate({math.degrees(angle):.3f}) scale({scale[0]:.5f} {scale[1]:.5f})"
    return rasterise_svg(f'<g transform="{transform}">{shapes}</g>', bounds, theme, tint)


@cache
def _load_svg(name: str) -> tuple[Box, str]:
    text = get_asset_path(f"art/{name}.svg").read_text(encoding="utf-8")
    match = re.search(r'viewBox="([^"]+)">(.*)</svg>', text, re.DOTALL)
    assert match
    return Box(*map(float, match[1].split())), match[2]


@cache
def _load_palettes() -> dict[str, dict[str, str]]:
    return tomllib.loads(get_asset_path("art/colours.toml").read_text(encoding="utf-8"))
