"""PPO's clipped objective against the probability ratio, with the batch's steps on it."""

import math

import numpy as np

from pgviz.records import Array, Clipping, Update
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, SMALL, Canvas
from pgviz.ui.charts import Plot, sample_even_indices
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.number_format import format_number
from pgviz.views.panels.ratios import (
    FOOTER_HEIGHT,
    draw_epoch_footer,
    draw_step_markers,
    get_displayed_epoch,
    interpolate_ratios,
)
from pgviz.views.scene import Scene

SIGNS = (1, -1)
MIN_WIDE_WIDTH = 600
"""The minimum panel width for the long labels."""
PIXELS_PER_MARKER = 14
BIN_COUNT = 30


def draw_clip_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    assert scene.playhead
    _draw_clip_region(canvas, box, scene.playhead.update, get_displayed_epoch(scene.playhead))


def compute_unit_objective(ratios: Array, sign: int, epsilon: float) -> Array:
    """Return min(ρ w, clip(ρ, 1 − ε, 1 + ε) w) for the weight w = `sign`."""
    return np.minimum(sign * ratios, sign * np.clip(ratios, 1 - epsilon, 1 + epsilon))


@cache_region
def _draw_clip_region(canvas: Canvas, box: Box, update: Update, epoch: float) -> None:
    clipping = update.clipping
    assert clipping
    epsilon, plots = update.settings.epsilon, _make_plots(box, update.settings.epsilon)
    _draw_clip_static_layer(canvas, box, plots, epsilon)
    all_ratios = interpolate_ratios(clipping.ratios, epoch)
    for sign, plot in zip(SIGNS, plots, strict=True):
        ratios = all_ratios[sign * clipping.weights > 0]
        _draw_ratio_histogram(canvas, plot, ratios, sign)
        ratios = ratios[sample_even_indices(len(ratios), int(plot.box.width / PIXELS_PER_MARKER))]
        signs, visible_ratios = np.full(len(ratios), sign), ratios.clip(*plot.x_range)
        points = plot.map_points(
            visible_ratios, compute_unit_objective(visible_ratios, sign, epsilon)
        )
        is_clipped = Clipping.is_clipped(ratios, signs, epsilon)
        draw_step_markers(canvas, points, signs, is_clipped, clamp(plot.box.width / 220, 1, 1.7))
    draw_epoch_footer(canvas, box, update, epoch)


def _make_plots(box: Box, epsilon: float) -> tuple[Plot, ...]:
    """Return the plot of each of `SIGNS`, with space under the curve for the histogram."""
    half_range = 1.0 if math.isinf(epsilon) else 2.5 * epsilon
    low, high = max(1 - half_range, 0), 1 + half_range
    charts = widgets.get_card_body(box).trim_edges(top=24, bottom=FOOTER_HEIGHT + 24)
    margin = 0.25 * (high - low)
    y_ranges = (low - margin, high), (-high - margin, -low)
    return tuple(
        Plot(chart.trim_edges(left=6, right=6), (low, high), y_range)
        for chart, y_range in zip(
            charts.split_columns([1, 1], box.width / 22), y_ranges, strict=True
        )
    )


def _draw_ratio_histogram(canvas: Canvas, plot: Plot, ratios: Array, sign: int) -> None:
    counts, edges = np.histogram(ratios.clip(*plot.x_range), BIN_COUNT, plot.x_range)
    # The square root keeps the tails visible beside the first epoch's spike at ρ = 1.
    heights = 0.3 * plot.box.height * np.sqrt(counts / max(len(ratios), 1))
    xs, bottoms = plot.map_x(edges), np.full(BIN_COUNT, plot.box.bottom)
    bars = np.column_stack([xs[:-1], bottoms - heights, xs[1:] - 1, bottoms])[counts > 0]
    canvas.draw_rects(bars, canvas.theme.fade_colour(canvas.theme.get_sign_colour(sign), 0.55))


@cache_static_layer
def _draw_clip_static_layer(
    canvas: Canvas, box: Box, plots: tuple[Plot, ...], epsilon: float
) -> None:
    theme, is_wide = canvas.theme, box.width >= MIN_WIDE_WIDTH
    has_clip = not math.isinf(epsilon)
    title = "A step's objective against its ratio ρ" if is_wide else "Objective against ρ"
    widgets.draw_card(canvas, box, title)
    legend: list[widgets.LegendEntry] = [("dashes", theme.muted, "no clip")]
    legend += [("ring", theme.text, "clipped")] * is_wide
    histogram_entry: widgets.LegendEntry = "block", theme.muted, "the batch's steps"
    widgets.draw_legend(canvas, box, legend * has_clip + [histogram_entry] * is_wide)
    for sign, plot in zip(SIGNS, plots, strict=True):
        low, high = plot.x_range
        heading = "Encouraged: w > 0" if sign > 0 else "Discouraged: w < 0"
        if is_wide:
            heading += ", so ρ is pushed " + ("up" if sign > 0 else "down")
        position = plot.box.x, plot.box.y - 14
        canvas.draw_text(heading, position, theme.get_sign_colour(sign), BODY if is_wide else SMALL)
        kink = clamp(1 + sign * epsilon, low, high)
        if low < kink < high:
            _draw_flat_region(canvas, plot, kink, sign, is_wide)
        plot.draw_vertical_line(canvas, 1, theme.grid)
        canvas.draw_rect(Box(plot.box.x, plot.box.bottom, plot.box.width, 1), theme.muted)
        ratios = np.array([low, kink, high])
        canvas.draw_dashed_line(plot.map_points(ratios, sign * ratios), theme.muted)
        objective = compute_unit_objective(ratios, sign, epsilon)
        canvas.draw_polyline(plot.map_points(ratios, objective), theme.text, 1.5)
        ticks = {kink, high if sign < 0 else low, *[low, high] * is_wide}
        labels = [(tick, format_number(tick)) for tick in ticks]
        plot.draw_x_labels(canvas, [*labels, (1, "ρ = 1" if is_wide else "1")])


def _draw_flat_region(canvas: Canvas, plot: Plot, kink: float, sign: int, is_wide: bool) -> None:
    """Shade and label the ratios beyond `kink`, where the objective is constant."""
    theme = canvas.theme
    left, right = sorted(plot.map_x(np.array([kink, plot.x_range[sign > 0]])))
    region = Box(left, plot.box.y, right - left, plot.box.height)
    canvas.draw_rect(region, theme.fade_colour(theme.muted, 0.14))
    lines = ("flat:", "no gradient") if is_wide else ("flat",)
    for index, line in enumerate(lines):
        y = plot.map_y(sign * kink) + (30 if is_wide else 20) + 19 * index
        canvas.draw_text(
            line, (region.centre[0], y), theme.text, BODY if is_wide else SMALL, CENTRE
        )
