"""The return G, the baseline b and the weight of each step."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from pgviz.records import Array, Episode
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import Canvas
from pgviz.ui.charts import Plot, Range, round_range, sample_even_indices
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_rounded_number, format_signed_number
from pgviz.ui.theme import Colour
from pgviz.views.panels import step_axis
from pgviz.views.panels.loss import draw_loss_region, find_loss_curve
from pgviz.views.panels.step_axis import ReferenceScale
from pgviz.views.scene import Scene

TITLE = "Return against the baseline"
DESCRIPTION = "Each step's return, minus the baseline, is that step's weight."
MAX_BARS = 200


def draw_returns_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    if loss_curve := find_loss_curve(scene):
        draw_loss_region(canvas, box, loss_curve)
    elif playhead := scene.playhead:
        _draw_returns_region(
            canvas, box, playhead.episode, playhead.step, step_axis.get_reference_scale(scene)
        )
    else:
        widgets.draw_placeholder_panel(canvas, box, TITLE, scene.loading_message or DESCRIPTION)


@cache_region
def _draw_returns_region(
    canvas: Canvas, box: Box, episode: Episode, step: int, reference_scale: ReferenceScale
) -> None:
    theme = canvas.theme
    _draw_returns_static_layer(canvas, box, episode, reference_scale)
    plot = _make_return_plots(box, episode, reference_scale)[0]
    step_axis.draw_playhead(canvas, replace(plot, box=step_axis.get_steps_area(box)), step)
    page = step_axis.get_step_page(step, len(episode))
    if len(page) < len(episode):  # mark the step range that the signs panel displays
        left, right, y = plot.map_x(page.start), plot.map_x(page.stop), box.bottom - 6
        canvas.draw_polyline([(left, y - 5), (left, y), (right, y), (right, y - 5)], theme.text)
    canvas.draw_circle((plot.map_x(step + 0.5), plot.map_y(episode.returns[step])), 4.5, theme.text)
    weight = episode.weights[step]
    entries: list[widgets.LegendEntry] = [
        ("line", theme.text, f"return G  {format_rounded_number(episode.returns[step])}"),
        ("dashes", theme.baseline, f"baseline b  {format_rounded_number(episode.baselines[step])}"),
        ("block", theme.get_sign_colour(weight), f"weight  {format_signed_number(weight)}"),
    ]
    if episode.td_errors is not None:
        entries[:2] = [
            ("line", theme.text, f"λ-return  {format_rounded_number(episode.returns[step])}"),
            ("dashes", theme.baseline, f"V(s)  {format_rounded_number(episode.baselines[step])}"),
            ("block", theme.muted, f"δ  {format_signed_number(episode.td_errors[step])}"),
        ]
    # For an audited script, show the expected weight instead of the baseline.
    if episode.expected_weights is not None and episode.is_rescaled:
        entries[1] = (
            "none",
            theme.text,
            f"calls for  {format_signed_number(episode.expected_weights[step])}",
        )
    widgets.draw_legend(
        canvas, box, entries, min_label_width=122 if episode.td_errors is None else 112
    )


@lru_cache(maxsize=1)
def _make_return_plots(box: Box, episode: Episode, reference_scale: ReferenceScale) -> list[Plot]:
    """Return the plot of G and b, followed by one plot for each secondary series."""
    area = step_axis.get_steps_area(box).trim_edges(top=7, bottom=4)
    x_range = (0, len(episode))
    y_range = compute_return_range(episode, reference_scale.advantage)
    series = _get_secondary_series(episode).values()
    main_row, *secondary_rows = area.split_rows([5, *[3] * len(series)], gap=6)
    # Cap each y limit at 3 times the 90th percentile, to exclude a large terminal TD error.
    sorted_magnitudes = [np.sort(np.abs(values)) for values in series]
    limits = [
        min(magnitudes[-1], 3 * magnitudes[len(magnitudes) * 9 // 10]) or magnitudes[-1] or 1.0
        for magnitudes in sorted_magnitudes
    ]
    if episode.is_rescaled:
        limits[-1] = episode.max_abs_weight + reference_scale.weight
    return [
        Plot(main_row, x_range, y_range),
        *(
            Plot(row, x_range, (-limit, limit))
            for row, limit in zip(secondary_rows, limits, strict=True)
        ),
    ]


def compute_return_range(episode: Episode, typical_advantage: float) -> Range:
    """Return the y range, padded by `typical_advantage` so that small advantages appear small."""
    values = np.concatenate([episode.returns, episode.baselines])
    min_span = np.abs(episode.returns - episode.baselines).max() + typical_advantage / 2
    padding = max(min_span - np.ptp(values), 0) / 2
    return round_range(values.min() - padding, values.max() + padding)


def _get_secondary_series(episode: Episode) -> dict[str, Array]:
    """Return the series of `episode` that require a separate y scale, keyed by label."""
    errors = {} if episode.td_errors is None else {"TD δ": episode.td_errors}
    return errors | ({"weight": episode.weights} if episode.is_rescaled else {})


@cache_static_layer
def _draw_returns_static_layer(
    canvas: Canvas, box: Box, episode: Episode, reference_scale: ReferenceScale
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, TITLE if episode.td_errors is None else "Return against V(s)")
    plot, *secondary_plots = _make_return_plots(box, episode, reference_scale)
    plot.draw_y_axis(canvas)
    for secondary_plot, (label, values) in zip(
        secondary_plots, _get_secondary_series(episode).items(), strict=True
    ):
        secondary_plot.draw_horizontal_line(canvas, 0, theme.grid)
        secondary_plot.draw_y_label(canvas, secondary_plot.map_y(0) + 2, label)
        if values is episode.weights:
            draw_weight_bars(canvas, secondary_plot, episode)
        else:
            _draw_step_bars(
                canvas, secondary_plot, np.zeros(len(episode)), values, (theme.muted, theme.muted)
            )
    draw_returns_and_baselines(canvas, plot, episode)


def draw_weight_bars(canvas: Canvas, plot: Plot, episode: Episode) -> None:
    _draw_step_bars(
        canvas, plot, np.zeros(len(episode)), episode.weights, (canvas.theme.up, canvas.theme.down)
    )
    if episode.expected_weights is not None:
        xs, steps = _sample_line_points(episode)
        canvas.draw_polyline(
            plot.map_points(xs, episode.expected_weights[steps]), canvas.theme.text, 2
        )


def draw_returns_and_baselines(canvas: Canvas, plot: Plot, episode: Episode) -> None:
    """Draw the returns and baselines of `episode`, joined by weight bars unless `episode.is_rescaled`."""
    theme = canvas.theme
    if not episode.is_rescaled:
        _draw_step_bars(canvas, plot, episode.baselines, episode.weights, (theme.up, theme.down))
    xs, steps = _sample_line_points(episode)
    canvas.draw_dashed_line(plot.map_points(xs, episode.baselines[steps]), theme.baseline, 2)
    canvas.draw_polyline(plot.map_points(xs, episode.returns[steps]), theme.text, 2)


def _sample_line_points(episode: Episode) -> tuple[Array, Array]:
    """Return the x values and step indices for plotting `episode`. A one-step episode has two x values."""
    steps = sample_even_indices(len(episode), MAX_BARS // 2)
    return (np.array([0.35, 0.65]), steps.repeat(2)) if len(steps) == 1 else (steps + 0.5, steps)


def _draw_step_bars(
    canvas: Canvas, plot: Plot, base: Array, heights: Array, colours: tuple[Colour, ...]
) -> None:
    """Draw one bar per step, offset from `base`. A multi-step bin shows the minimum and maximum of
    `heights`.
    """
    edges = sample_even_indices(len(base) + 1, MAX_BARS + 1)
    starts, bin_widths = edges[:-1], np.diff(plot.map_x(edges))
    widths = (
        np.minimum(bin_widths * 0.62, 44 if len(base) > 1 else 110)
        if bin_widths.min() > 5
        else bin_widths
    )
    lefts = plot.map_x(starts) + (bin_widths - widths) / 2
    for extremum, colour in zip((np.maximum, np.minimum), colours, strict=True):
        extremes = extremum(extremum.reduceat(heights, starts), 0)
        ends = np.sort([plot.map_y(base[starts]), plot.map_y(base[starts] + extremes)], axis=0)
        canvas.draw_rects(
            np.column_stack([lefts, ends[0], lefts + widths, ends[1]])[extremes != 0], colour
        )
