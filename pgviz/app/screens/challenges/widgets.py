"""Widgets shared by the challenge list and level screens: stars, a button, text and chart parts."""

import numpy as np

from pgviz.app.screens.challenges.scene import Button
from pgviz.lessons.levels.level import STAR_COUNT
from pgviz.records import Array
from pgviz.ui import art, widgets
from pgviz.ui.canvas import CENTRE, SMALL, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box, Point, make_star_outline
from pgviz.ui.number_format import format_percent
from pgviz.ui.text_layout import find_wrapped_size
from pgviz.ui.theme import Colour

BUTTON_WIDTH = 230


def draw_star(
    canvas: Canvas, position: Point, radius: float, is_earned: bool, background: Colour
) -> None:
    """Draw a star, filled with gold if `is_earned` and otherwise with `background`."""
    canvas.draw_polygon(
        make_star_outline(radius), position, canvas.theme.goal if is_earned else canvas.theme.muted
    )
    fill_colour = art.get_palette(canvas.theme)["gold"] if is_earned else background
    canvas.draw_polygon(make_star_outline(max(radius - 2.8, 0.5)), position, fill_colour)


def draw_star_row(
    canvas: Canvas, centre: Point, radius: float, earned_count: int, background: Colour
) -> None:
    for index in range(STAR_COUNT):
        x = centre[0] + (index - (STAR_COUNT - 1) / 2) * 2.2 * radius
        draw_star(canvas, (x, centre[1]), radius, index < earned_count, background)


def draw_button(canvas: Canvas, bar_box: Box, button: Button) -> Box:
    """Draw `button` at the right end of `bar_box`, and return the remaining area."""
    theme = canvas.theme
    x, y = bar_box.right - widgets.PADDING - BUTTON_WIDTH / 2, bar_box.centre[1]
    box = Box.from_centre((x, y), BUTTON_WIDTH, 60)
    if canvas.has_hints:
        background, foreground = (
            (theme.text, theme.panel) if button.is_highlighted else (theme.grid, theme.text)
        )
        canvas.draw_rounded_rect(box, background, 16)
        keycap_box = widgets.draw_keycap(canvas, button.binding.labels[0], (box.x + 18, y))
        canvas.draw_text(
            button.label, ((keycap_box.right + box.right) / 2, y), foreground, 24, CENTRE, bold=True
        )
        canvas.add_hotspot(box, button.binding)
    return bar_box.trim_edges(left=widgets.PADDING + 4, right=BUTTON_WIDTH + 2 * widgets.PADDING)


def find_paragraph_size(canvas: Canvas, text: str, box: Box, max_size: int) -> float:
    sizes = range(max_size, SMALL - 1, -1)
    line_limits: dict[float, int] = {size: widgets.count_fitting_lines(box, size) for size in sizes}
    return find_wrapped_size(canvas, text, box.width, line_limits)


def draw_fitted_paragraph(
    canvas: Canvas, text: str, box: Box, colour: Colour, max_size: int, align: float = 0
) -> None:
    """Draw `text` at the largest size up to `max_size` that fits in `box`."""
    widgets.draw_paragraph(
        canvas, text, box, colour, find_paragraph_size(canvas, text, box, max_size), align
    )


def draw_rate_axis(canvas: Canvas, plot: Plot) -> None:
    """Draw the grid lines and labels of a y-axis from 0% to 100%."""
    for rate in (0, 0.5, 1):
        plot.draw_horizontal_line(canvas, rate, canvas.theme.grid)
        plot.draw_y_label(canvas, plot.map_y(rate), format_percent(rate, 0))


def draw_run_curves(canvas: Canvas, plot: Plot, xs: Array, values: Array, colour: Colour) -> None:
    """Draw a faint curve for each run in `values`, which has the shape (points, runs)."""
    paths = np.stack([plot.map_points(xs, run) for run in values.T])
    segments = np.stack([paths[:, :-1], paths[:, 1:]], axis=2).reshape(-1, 2, 2)
    canvas.draw_aliased_segments(segments, canvas.theme.fade_colour(colour, 0.3), 1)
