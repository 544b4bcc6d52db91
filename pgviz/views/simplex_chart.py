"""The triangle of all three-armed policies: contours, gradient field, corner labels and trails.

The run's panel, the race and the lab each draw their own policies over this chart.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from contourpy import contour_generator

from pgviz.records import ARM_COUNT, Array
from pgviz.ui import art, widgets
from pgviz.ui.caching import cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, LEFT, RIGHT, SMALL, Canvas
from pgviz.ui.charts import compute_ticks, sample_strided_indices
from pgviz.ui.geometry import Box, Point, Points, clamp, make_star_outline
from pgviz.ui.number_format import format_number, format_percent
from pgviz.ui.ternary import CORNER_DIRECTIONS, TernaryPlot, resample_path
from pgviz.ui.theme import Colour, mix_colours
from pgviz.views.scene import RunSnapshot
from pgviz.worlds.simplex import SimplexObjective, compute_kl, compute_logits, compute_softmax

LINE_HEIGHT = 19
CONTOUR_GRID_SIZE = 48
MAX_TRAIL_SEGMENTS, MAX_SEGMENT_POINTS = 12, 160
UNSAMPLED_UPDATE_COUNT = 2048
"""The number of updates at the start of a trail segment that are all drawn. Later ones are sampled."""


def make_simplex_plot(box: Box) -> TernaryPlot:
    """Return the plot for the card at `box`, with margins for the labels."""
    area = box.trim_edges(24, 24, 24, 2 * LINE_HEIGHT + 16)
    plot = TernaryPlot.from_area(area)
    # The title and the first arm's label require this width beside the apex.
    return plot if box.width >= 340 else TernaryPlot.from_area(area.trim_edges(top=LINE_HEIGHT))


def draw_simplex_background(
    canvas: Canvas, box: Box, objective: SimplexObjective, has_field: bool = True
) -> None:
    """Draw the static parts of the chart in `box`."""
    theme, plot = canvas.theme, make_simplex_plot(box)
    _draw_contours(canvas, plot, objective)
    if has_field:
        _draw_field(canvas, plot, objective)
    for corner, colour in zip(plot.corners, theme.actions, strict=True):
        canvas.draw_circle(tuple(corner), 5, colour)
    for arm, payout in enumerate(objective.payouts):
        position, align = _get_label_anchor(plot, arm)
        label = f"arm {arm + 1} pays {format_number(payout)}"
        canvas.draw_text(label, position, theme.actions[arm], _get_label_size(plot), align, True)

    title = "Natural gradient" if objective.is_natural else "Plain gradient"
    position = box.x + widgets.PADDING, widgets.get_title_y(box)
    canvas.draw_text(title if has_field else "All policies", position, theme.text, BODY, bold=True)
    notes = [f"contours: {_format_objective(objective)}", "square-root scale"]
    for index, note in enumerate(notes, 1):
        x, y = position[0], position[1] + index * LINE_HEIGHT + 2
        if plot.compute_coordinates((x + canvas.measure_text(note) + 4, y + 7))[1] < 0:
            canvas.draw_text(note, (x, y), theme.muted)


@cache_static_layer
def draw_simplex_card(
    canvas: Canvas, box: Box, objective: SimplexObjective, has_field: bool = True
) -> None:
    widgets.draw_card(canvas, box)
    draw_simplex_background(canvas, box, objective, has_field)


def draw_optimum(canvas: Canvas, plot: TernaryPlot, objective: SimplexObjective) -> None:
    point = tuple(plot.map_points(objective.optimal_probs))
    canvas.draw_polygon(make_star_outline(16), point, canvas.theme.goal)


def draw_side_legend(canvas: Canvas, box: Box, entries: Sequence[widgets.LegendEntry]) -> None:
    """Draw the optimum's legend and `entries` to the right of the triangle, as far as they fit."""
    theme, plot = canvas.theme, make_simplex_plot(box)
    right, y = box.right - widgets.PADDING, plot.box.y + 2 * LINE_HEIGHT
    for kind, colour, label in [("none", theme.goal, "optimum"), *entries]:
        x = right - canvas.measure_text(label) - 14
        if plot.compute_coordinates((x - 10, y + 8))[2] > 0:
            continue
        canvas.draw_text(label, (right, y), theme.muted, align=RIGHT)
        if kind == "none":
            canvas.draw_polygon(make_star_outline(8), (x, y), colour)
        widgets.draw_swatch(canvas, kind, (x, y), colour)
        y += LINE_HEIGHT


def draw_corner_probabilities(canvas: Canvas, plot: TernaryPlot, probs: Iterable[float]) -> None:
    for arm, prob in enumerate(probs):
        (x, y), align = _get_label_anchor(plot, arm)
        size = _get_label_size(plot)
        canvas.draw_text(format_percent(prob), (x, y + LINE_HEIGHT), canvas.theme.text, size, align)


def draw_footer(canvas: Canvas, plot: TernaryPlot, text: str, colour: Colour) -> None:
    """Draw `text` between the probabilities of the bottom corners, if it fits."""
    if canvas.measure_text(text) < max(plot.box.width + 20, 290) - 124:
        y = _get_label_anchor(plot, 1)[0][1] + LINE_HEIGHT
        canvas.draw_text(text, (plot.box.centre[0], y), colour, align=CENTRE)


def draw_marker(canvas: Canvas, point: Points, colour: Colour) -> None:
    canvas.draw_circle(tuple(point), 9, canvas.theme.panel)
    canvas.draw_circle(tuple(point), 7, colour)


def draw_tag(canvas: Canvas, plot: TernaryPlot, point: Points, tag: str, colour: Colour) -> None:
    """Draw `tag` beside `point`, towards the centre. Each tag has its own distance, to avoid overlap."""
    dx, dy = plot.corners.mean(axis=0) - point
    angle, distance = np.arctan2(dy, dx), 30 + 25 * ((ord(tag) - 1) % 4)
    position = point + distance * np.array([np.cos(angle), np.sin(angle)])
    canvas.draw_polyline(np.array([point, position]), colour, 1)
    widgets.draw_line_tag(canvas, tag, tuple(position), colour)


def draw_trail(
    canvas: Canvas, plot: TernaryPlot, run: RunSnapshot, stop: int, colour: Colour, width: float
) -> None:
    """Draw the policies of the first `stop` updates of `run`."""
    for points in compute_trail(plot, run, stop):
        canvas.draw_polyline(points, colour, width)
        canvas.draw_circle(tuple(points[0]), width + 1, colour)


@lru_cache(maxsize=16)
def compute_trail(plot: TernaryPlot, run: RunSnapshot, stop: int) -> list[Points]:
    """Return the trail of the first `stop` updates, split at each `probs` change."""
    starts = {0: run.settings.start_probs} | {
        change.update: change.value for change in run.changes if change.setting == "probs"
    }
    updates, segments = [update for update in starts if update < stop], []
    for first, end in [*zip(updates, [*updates[1:], stop], strict=False)][-MAX_TRAIL_SEGMENTS:]:
        probs = run.history.probs[first:end, 0]
        head, tail = probs[:UNSAMPLED_UPDATE_COUNT], probs[UNSAMPLED_UPDATE_COUNT:]
        sampled = np.vstack([starts[first], head, tail[sample_strided_indices(len(tail), 512)]])
        segments.append(resample_path(plot.map_points(sampled), 4, MAX_SEGMENT_POINTS))
    return segments


@lru_cache(maxsize=8)
def compute_kl_boundary(plot: TernaryPlot, probs: tuple[float, ...], max_kl: float) -> Points:
    """Return the closed curve of the policies π for which KL(`probs` ‖ π) = `max_kl`.

    The divergence increases along each ray in the logits, so bisection finds one point per ray.
    """
    angles = np.linspace(0, 2 * np.pi, 97)
    # Whiten by the Fisher information, so that the points are evenly spaced around a thin set.
    rays = np.c_[np.cos(angles), np.sin(angles)] @ CORNER_DIRECTIONS.T
    rays /= np.sqrt(np.maximum(probs, 0.01))
    logits, low, high = compute_logits(probs), np.full(len(rays), -10.0), np.full(len(rays), 10.0)
    for _ in range(18):
        middle = (low + high) / 2
        boundary = logits + np.exp(middle)[:, None] * rays
        is_inside = compute_kl(logits, boundary) <= max_kl
        low, high = np.where(is_inside, middle, low), np.where(is_inside, high, middle)
    return plot.map_points(compute_softmax(boundary))


def compute_field(plot: TernaryPlot, objective: SimplexObjective) -> tuple[Points, Points]:
    """Return grid points, and a vector at each with a norm of at most 1.

    A vector points where the policy moves. Its norm is proportional to the step in the logits.
    """
    count = round(clamp(plot.box.width / 34, 5, 12))
    indices = np.array([(i, j, count - 1 - i - j) for i in range(count) for j in range(count - i)])
    points = (indices + 0.6) / (count + 0.8) @ plot.corners
    probs = plot.invert_points(points)
    steps = objective.compute_direction(probs)
    norms = np.linalg.norm(steps, axis=1, keepdims=True)
    if norms.max() < 1e-9:
        return points, np.zeros_like(points)
    unit_steps = steps / norms.clip(1e-300)
    offsets = plot.map_points(compute_softmax(compute_logits(probs) + 1e-4 * unit_steps)) - points
    return points, offsets / np.hypot(*offsets.T).clip(1e-300)[:, None] * norms / norms.max()


def _draw_field(canvas: Canvas, plot: TernaryPlot, objective: SimplexObjective) -> None:
    points, vectors = compute_field(plot, objective)
    colour, max_length = canvas.theme.muted, 0.8 * np.hypot(*(points[1] - points[0]))
    for point, offset in zip(points, vectors * max_length / 2, strict=True):
        if np.hypot(*offset) < 2:
            canvas.draw_circle(tuple(point), 1.2, colour)
        else:
            canvas.draw_arrow(tuple(point - offset), tuple(point + offset), colour, max_length / 11)


def _draw_contours(canvas: Canvas, plot: TernaryPlot, objective: SimplexObjective) -> None:
    """Shade the triangle by the value of `objective`, and draw and label its level sets."""
    theme, edge_colour = canvas.theme, art.get_palette(canvas.theme)["hill_edge"]
    lowest = objective.compute_value(np.eye(ARM_COUNT)).min()  # the objective is concave
    highest = float(objective.compute_value(objective.optimal_probs))
    if highest - lowest > 1e-9 * max(abs(highest), 1):
        levels = np.array(compute_ticks((lowest, highest), 11))
        canvas.draw_large_polygon(plot.corners, mix_colours(theme.panel, edge_colour, 0.03))
        for level, (region, lines) in zip(
            levels, compute_contours(plot, objective, levels), strict=True
        ):
            shade = 0.03 + 0.2 * (level - lowest) / (highest - lowest)
            for outline in region:
                canvas.draw_large_polygon(
                    outline, mix_colours(theme.panel, edge_colour, shade + 0.02)
                )
            for line in lines:
                canvas.draw_polyline(line, mix_colours(theme.panel, edge_colour, shade + 0.2), 1)
        _draw_contour_labels(canvas, plot, objective, levels)
    outline_colour = mix_colours(theme.panel, edge_colour, 0.7)
    canvas.draw_polyline(plot.corners[[0, 1, 2, 0]], outline_colour, 1.5)


def compute_contours(
    plot: TernaryPlot, objective: SimplexObjective, levels: Array
) -> list[tuple[list[Points], list[Points]]]:
    """Return, for each of `levels`, the outlines of the region above it, and its contour lines."""
    apex, right, left = plot.corners
    base = np.linspace(left, right, CONTOUR_GRID_SIZE)
    grid = np.linspace(apex, base, CONTOUR_GRID_SIZE)
    values = objective.compute_value(plot.invert_points(grid))
    generator: Any = contour_generator(grid[..., 0], grid[..., 1], values)
    return [(generator.filled(level, np.inf)[0], generator.lines(level)) for level in levels]


def _draw_contour_labels(
    canvas: Canvas, plot: TernaryPlot, objective: SimplexObjective, levels: Array
) -> None:
    """Label each of `levels` where it crosses the left edge, from the bottom up."""
    points = np.linspace(plot.corners[2], plot.corners[0], 200)
    indices = levels.searchsorted(objective.compute_value(plot.invert_points(points)), "right")
    max_y = plot.box.bottom - 0.16 * plot.box.height
    for index in np.flatnonzero(np.diff(indices)):
        (x, y), label = points[index], format_number(levels[indices[index : index + 2].min()])
        has_space = canvas.measure_text(label) < x - plot.box.x + 8
        if plot.box.y + 3 * LINE_HEIGHT + 8 < y < max_y and has_space:
            canvas.draw_text(label, (x - 9, y - 3), canvas.theme.muted, align=RIGHT)
            max_y = y - 1.5 * LINE_HEIGHT


def _format_objective(objective: SimplexObjective) -> str:
    return "J" + " + βH" * (objective.entropy > 0) + " − KL" * (objective.kl > 0)


def _get_label_size(plot: TernaryPlot) -> int:
    return round(clamp(plot.box.width / 18, SMALL, 18))


def _get_label_anchor(plot: TernaryPlot, arm: int) -> tuple[Point, float]:
    """Return the position and alignment of the label of `arm`."""
    x, y = plot.corners[arm]
    overhang = max(10, (290 - plot.box.width) / 2)
    anchors = (
        ((x + 26, y - 5), LEFT),
        ((x + overhang, y + 20), RIGHT),
        ((x - overhang, y + 20), LEFT),
    )
    return anchors[arm]
