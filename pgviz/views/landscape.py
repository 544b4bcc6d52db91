"""The landscape behind every stage: sky, stars, moon, mountains, trees and ground."""

from functools import lru_cache

import numpy as np

from pgviz.ui import art
from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.sprites import Sprite
from pgviz.ui.theme import Colour, Theme, mix_colours
from pgviz.views.scene import WorldView

STAR_SAMPLES = np.random.default_rng(3).random((3, 90))
TREE_X_FRACTIONS = (0.035, 0.068, 0.255, 0.29, 0.405, 0.432, 0.66, 0.688, 0.875, 0.91, 0.95)
TREE_HEIGHTS = (0.9, 0.62, 0.5, 0.8, 0.95, 0.55, 0.72, 0.48, 0.66, 1.0, 0.58)
RIDGE_WIDTH = 1280
RIDGES = {
    "far": (
        (0, 62, 150, 236, 340, 420, 520, 640, 716, 790, 900, 1010, 1090, 1190, 1280),
        (112, 146, 104, 134, 92, 118, 78, 126, 98, 116, 72, 132, 102, 158, 116),
    ),
    "near": (
        (0, 70, 176, 290, 380, 470, 590, 700, 800, 884, 990, 1100, 1200, 1280),
        (62, 84, 48, 80, 52, 72, 36, 70, 44, 82, 50, 78, 52, 74),
    ),
}
"""The x-coordinates and heights of each mountain range, by its colour name in the art palette."""


def get_landscape_sprite(canvas: Canvas, box: Box, stage_box: Box, view: WorldView) -> Sprite:
    """Return a landscape the size of `box`, with the horizon of `view` in `stage_box`."""
    size, horizon = canvas.to_pixel_rect(box).size, view.get_horizon_y(stage_box) - box.y
    if moon := view.get_moon_box(stage_box):
        moon = moon._replace(x=moon.x - box.x, y=moon.y - box.y)
    return _render_landscape(size, canvas.scale, canvas.theme, horizon, view.ground_colour, moon)


@lru_cache(maxsize=4)
def _render_landscape(
    size: tuple[int, int], scale: float, theme: Theme, horizon: float, ground: str, moon: Box | None
) -> Sprite:
    """Return a landscape of `size` pixels. `ground` is a colour name in the art palette."""
    canvas, colours = Canvas(make_opaque_surface(size), theme, scale), art.get_palette(theme)
    sky, land = canvas.box.split_top(horizon)
    _draw_vertical_gradient(
        canvas, sky, colours["sky_top"], colours["sky_middle"], colours["sky_low"]
    )
    _draw_stars(canvas, sky)
    if moon:
        canvas.draw_glow(moon.centre, 1.56 * moon.width, colours["moon"])
        art.draw_art(canvas, "moon", moon.centre, moon.width / 70)
    height_scale = min(sky.height / 340, 1.3)
    for colour_name, (xs, heights) in RIDGES.items():
        outline = np.c_[(0, *xs, RIDGE_WIDTH), (0, *heights, 0)]
        outline = outline * (sky.width / RIDGE_WIDTH, -height_scale) + (0, horizon + 1)
        canvas.draw_large_polygon(outline, colours[colour_name])
    for x_fraction, height in zip(TREE_X_FRACTIONS, TREE_HEIGHTS, strict=True):
        art.draw_art(canvas, "tree", (x_fraction * sky.width, horizon + 1), height * height_scale)
    _draw_vertical_gradient(
        canvas, land, colours[ground], mix_colours(colours[ground], colours["soil"], 0.45)
    )
    return Sprite(canvas.surface, 0, 0)


def _draw_vertical_gradient(canvas: Canvas, box: Box, *stops: Colour) -> None:
    """Fill `box` with a gradient through `stops` from top to bottom, one pixel row at a time."""
    area = canvas.to_pixel_rect(box)
    row_fractions, stop_fractions = np.linspace(0, 1, area.height), np.linspace(0, 1, len(stops))
    rows = np.transpose(
        [np.interp(row_fractions, stop_fractions, channel) for channel in np.transpose(stops)]
    )
    for y, colour in enumerate(rows.round().astype(int).tolist(), area.y):
        canvas.surface.fill(colour, (area.x, y, area.width, 1))


def _draw_stars(canvas: Canvas, sky: Box) -> None:
    """Draw stars in `sky`, except behind the header, where a star would resemble punctuation."""
    colours = art.get_palette(canvas.theme)
    if colours["stars"] == colours["sky_middle"]:
        return
    for x_fraction, y_fraction, brightness in STAR_SAMPLES.T.tolist():
        if (y := sky.height * 0.62 * y_fraction) > 72:
            colour = mix_colours(
                colours["sky_middle"], colours["stars"], 0.25 + round(0.7 * brightness, 1)
            )
            canvas.draw_circle((x_fraction * sky.width, y), 0.7 + 0.7 * brightness, colour)
