"""An observation's images as the policy receives them, with each pixel's attribution."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pygame

from pgviz.records import Array, Episode, ImageLayout
from pgviz.ui import widgets
from pgviz.ui.canvas import CENTRE, LARGE, SMALL, Canvas, make_opaque_surface
from pgviz.ui.charts import sample_even_indices
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.sprites import Sprite
from pgviz.ui.text_layout import truncate_to_width
from pgviz.ui.theme import Colour
from pgviz.views.pixel_colours import Pixels, convert_to_pixels

LINE_HEIGHT = 22
MAX_TINT_OPACITY = 0.7
MAX_MARK_COUNT, MIN_MARKED_STRENGTH = 6, 0.3
MIN_NUMBERED_CELL_SIZE = 22
SAMPLE_COUNT = 6
NO_ATTRIBUTION_NOTE = "No pixel affects this choice"
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


class AttributionLegend(NamedTuple):
    """The colours and labels of positive attributions, marked ▲, and of negative ones, marked ▼."""

    colours: tuple[Colour, Colour]
    labels: tuple[str, str]


def draw_agent_view(
    canvas: Canvas,
    box: Box,
    episode: Episode,
    step: int,
    images: tuple[ImageLayout, ...],
    legend: AttributionLegend | None,
    sign: int = 1,
) -> None:
    """Draw the `images` of the observation at `step` in `box`, above a one-line legend.

    The scaled pixels are cached, so this may be called on every frame. It does not clear `box`.

    Args:
        images: The value of `World.images`.
        legend: The colours and labels of the attributions, or None to draw the images alone.
        sign: A factor for the attributions, which are positive where a pixel made the chosen action
            more probable. With two actions, −1 makes them refer to the action that was not chosen.
    """
    has_names = len(images) > 1
    legend = None if episode.attributions is None else legend
    images_box, legend_box = box.split_bottom(LINE_HEIGHT * bool(legend))
    columns = images_box.split_columns([image.width / image.height for image in images], gap=10)
    all_strengths = _compute_strengths(episode, step, images, sign)
    for index, (image, column) in enumerate(zip(images, columns, strict=True)):
        area = _fit_image(canvas, column.trim_edges(top=LINE_HEIGHT * has_names), image)
        size = canvas.to_pixel_rect(area).size
        sprite, pixels = _render_image(
            episode, step, images, index, sign, legend and legend.colours, size
        )
        canvas.draw_sprite(sprite, (area.x, area.y))
        is_numbered = _draw_codes(canvas, area, pixels)
        if legend:
            _draw_marks(canvas, area, image, all_strengths[index], legend.colours, is_numbered)
        if has_names:
            name = truncate_to_width(canvas, image.name, column.width, SMALL)
            position = area.centre[0], area.y - LINE_HEIGHT / 2
            canvas.draw_text(name, position, canvas.theme.muted, align=CENTRE)
    if legend and step < len(episode) and not any(map(np.any, all_strengths)):
        note = truncate_to_width(canvas, NO_ATTRIBUTION_NOTE, box.width, SMALL)
        canvas.draw_text(
            note, legend_box.trim_edges(top=4).centre, canvas.theme.muted, align=CENTRE
        )
    elif legend:
        _draw_legend(canvas, legend_box, legend)


def _fit_image(canvas: Canvas, box: Box, image: ImageLayout) -> Box:
    """Return the largest box for `image` in `box`. Large cells get an equal number of screen pixels."""
    cell_pixels = max(canvas.scale * min(box.width / image.width, box.height / image.height), 0)
    cell_size = (math.floor(cell_pixels) if cell_pixels > 5 else cell_pixels) / canvas.scale
    return Box.from_centre(box.centre, cell_size * image.width, cell_size * image.height)


def _compute_strengths(
    episode: Episode, step: int, images: tuple[ImageLayout, ...], sign: int
) -> list[Array]:
    """Return each image's attributions at `step`, divided by the largest magnitude of that step."""
    if episode.attributions is None or step >= len(episode):
        return [np.zeros(image.block_shape) for image in images]
    values = episode.attributions[step]
    ends = np.cumsum([math.prod(image.block_shape) for image in images])
    parts = np.split(sign * values / (np.abs(values).max() or 1), ends[:-1])
    return [part.reshape(image.block_shape) for part, image in zip(parts, images, strict=True)]


@lru_cache(maxsize=4)
def _render_image(
    episode: Episode,
    step: int,
    images: tuple[ImageLayout, ...],
    index: int,
    sign: int,
    colours: tuple[Colour, Colour] | None,
    size: tuple[int, int],
) -> tuple[Sprite, Pixels]:
    """Return `images[index]` tinted by its attributions and scaled to `size`, and its pixels."""
    image = images[index]
    pixels = convert_to_pixels(
        _get_newest_frames(episode, image, [step])[0], _sample_frames(episode, image)
    )
    tinted = pixels.colours
    if colours:
        strengths = _compute_strengths(episode, step, images, sign)[index].astype(np.float32)
        strengths = strengths.repeat(image.block_size, axis=0).repeat(image.block_size, axis=1)
        strengths = strengths[: image.height, : image.width, None]
        tints = np.where(strengths > 0, *np.array(colours, np.float32))
        tinted = tinted + MAX_TINT_OPACITY * np.abs(strengths) * (tints - tinted)
    surface = make_opaque_surface((image.width, image.height))
    pygame.surfarray.blit_array(surface, tinted.astype(np.uint8).swapaxes(0, 1))
    # Nearest-neighbour scaling keeps pixels crisp, but would drop some when it shrinks an image.
    scale = pygame.transform.scale if size[0] >= image.width else pygame.transform.smoothscale
    return Sprite(scale(surface, size), 0, 0), pixels._replace(colours=tinted)


def _get_newest_frames(episode: Episode, image: ImageLayout, steps: Iterable[int]) -> Array:
    rows = np.array([episode.get_observation(step) for step in steps])
    return replace(image, starts=image.starts[-1:]).extract_images(rows)


@lru_cache(maxsize=4)
def _sample_frames(episode: Episode, image: ImageLayout) -> Array:
    return _get_newest_frames(episode, image, sample_even_indices(len(episode) + 1, SAMPLE_COUNT))


def _draw_codes(canvas: Canvas, area: Box, pixels: Pixels) -> bool:
    """Number the non-empty cells of a board if they are large enough, and return whether they are."""
    if pixels.codes is None or (cell := area.height / len(pixels.codes)) < MIN_NUMBERED_CELL_SIZE:
        return False
    font_size = int(clamp(0.36 * cell, SMALL, LARGE))
    for row, column in np.argwhere(pixels.codes).tolist():
        centre = area.x + cell * (column + 0.5), area.y + cell * (row + 0.5)
        colour = _get_contrasting_colour(pixels.colours[row, column])
        canvas.draw_text(
            str(pixels.codes[row, column] + pixels.code_offset), centre, colour, font_size, CENTRE
        )
    return True


def _get_contrasting_colour(colour: Colour | Array) -> Colour:
    return BLACK if np.dot(colour, (0.21, 0.72, 0.07)) > 116 else WHITE


def _draw_marks(
    canvas: Canvas,
    area: Box,
    image: ImageLayout,
    strengths: Array,
    colours: tuple[Colour, Colour],
    is_numbered: bool,
) -> None:
    """Mark the largest attributions with triangles, so that colour alone never carries the sign."""
    cell = area.width / image.width * image.block_size
    size = clamp(0.25 * cell, 7, 13)
    offset = cell - 0.5 * size - 3 if is_numbered else cell / 2  # a corner leaves the number clear
    inner_area = area.trim_margin(size / 2 + 3)
    for index in np.argsort(-np.abs(strengths), axis=None)[:MAX_MARK_COUNT].tolist():
        row, column = divmod(index, strengths.shape[1])
        if abs(strength := float(strengths[row, column])) < MIN_MARKED_STRENGTH:
            break
        x = clamp(area.x + cell * column + offset, inner_area.x, inner_area.right)
        y = clamp(area.y + cell * (row + 1) - offset, inner_area.y, inner_area.bottom)
        fill = colours[strength < 0]
        for side, colour in ((size + 5, _get_contrasting_colour(fill)), (size, fill)):
            height = math.copysign(0.87 * side, strength)
            canvas.draw_triangle((x, y + height / 3), side, height, colour)


def _draw_legend(canvas: Canvas, box: Box, legend: AttributionLegend) -> None:
    swatch_width, gap, y = 17, 12, box.centre[1] + 2
    text_width = box.width - gap - 2 * swatch_width
    max_width = max(text_width / 2, text_width - min(map(canvas.measure_text, legend.labels)))
    labels = [truncate_to_width(canvas, label, max_width, SMALL) for label in legend.labels]
    x = box.centre[0] - (sum(map(canvas.measure_text, labels)) + gap) / 2 - swatch_width
    kinds: tuple[widgets.SwatchKind, ...] = "up", "down"
    for kind, colour, label in zip(kinds, legend.colours, labels, strict=True):
        widgets.draw_swatch(canvas, kind, (x + 6, y), colour)
        x = canvas.draw_text(label, (x + swatch_width, y), canvas.theme.muted).right + gap
