"""Lab panels for sampled gradient estimates: histogram, cosine similarity and summary statistics."""

import numpy as np

from pgviz.analysis.running_stats import RunningStats
from pgviz.app.screens.lab.scene import EstimatesScene, EstimatorSnapshot, FallingEstimates
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas
from pgviz.ui.charts import Plot, Range
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count, format_rounded_number, format_signed_number
from pgviz.ui.text_layout import truncate_to_width
from pgviz.ui.theme import Colour
from pgviz.views.setting_labels import list_setting_differences

BIN_COUNT = 90
COLUMN_WIDTH = 110
TRAIL_LENGTH = 12
"""The length, in design units, of the line segment that animates a new estimate."""


def draw_histogram_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    _draw_histogram(
        canvas, box, scene.estimator, scene.distinct_pinned, scene.max_std, scene.falling_estimates
    )


@cache_region
def _draw_histogram(
    canvas: Canvas,
    box: Box,
    estimator: EstimatorSnapshot,
    pinned: EstimatorSnapshot | None,
    max_std: float,
    falling_estimates: FallingEstimates,
) -> None:
    theme, values, true_value = canvas.theme, estimator.values, estimator.true_value
    half_range = 3 * max_std or max(abs(true_value), 0.5)
    # Extend the axis by integer multiples of the std, so that new estimates rarely change the range.
    biases = [
        snapshot.values.mean - true_value
        for snapshot in (estimator, pinned)
        if snapshot and snapshot.values.count > 7
    ]
    shifts = np.trunc(np.array([0, *biases]) / (half_range / 3)) * half_range / 3
    x_range = (
        min(true_value + shifts.min() - half_range, -half_range / 8),
        max(true_value + shifts.max() + half_range, half_range / 8),
    )
    plot = Plot(
        widgets.get_card_body(box).trim_edges(8, 76 if pinned else 30, 8, 42), x_range, (0, 1)
    )
    _draw_histogram_axes(canvas, box, plot, estimator.exact is not None)
    if not values.count:
        if estimator.exact:
            plot.draw_vertical_line(canvas, true_value, theme.goal, 2.5)
        canvas.draw_text("No estimates yet.", (plot.box.x, plot.box.y - 14), theme.muted, BODY)
        return

    colours = theme.actions[:2] if estimator.exact else (theme.error, theme.muted)
    if falling_estimates:  # drawn first, behind the histogram bars
        _draw_falling_estimates(canvas, plot, falling_estimates, colours)
    _draw_histogram_bars(canvas, plot, values, colours, pinned.values if pinned else None)
    plot.draw_vertical_line(canvas, true_value, theme.goal, 2.5)
    label = ""
    if pinned and pinned.values.count:
        label = _format_bracket_label("now", estimator, pinned)
        pinned_label = _format_bracket_label("pinned", pinned, estimator)
        _draw_std_bracket(
            canvas, plot, pinned.values, plot.box.y - 50, theme.compared[0], pinned_label
        )
    _draw_std_bracket(canvas, plot, values, plot.box.y - 12, theme.text, label)


def _draw_falling_estimates(
    canvas: Canvas, plot: Plot, falling_estimates: FallingEstimates, colours: tuple[Colour, ...]
) -> None:
    """Draw `falling_estimates` as translucent segments, coloured by sign. Dots would resemble data
    points.
    """
    values, progress = np.transpose(falling_estimates)
    low, high = plot.x_range
    positions = plot.map_points(values, 1 - progress**2)
    segments = np.stack([positions - (0, TRAIL_LENGTH), positions], axis=1)
    is_visible = (low < values) & (values < high) & (positions[:, 1] > plot.box.y + TRAIL_LENGTH)
    for colour, sign_mask in zip(colours, (values < 0, values >= 0), strict=True):
        canvas.draw_segments(
            segments[is_visible & sign_mask], canvas.theme.fade_colour(colour, 0.4), 1.5
        )


def _draw_std_bracket(
    canvas: Canvas, plot: Plot, stats: RunningStats, y: float, colour: Colour, label: str
) -> None:
    """Draw a bracket at `y` that spans the mean of `stats` ± one standard deviation."""
    x_values = stats.mean + stats.std * np.array([-1, 0, 1])
    left, mean, right = plot.map_x(x_values.clip(*plot.x_range))
    canvas.draw_polyline([(left, y + 6), (left, y), (right, y), (right, y + 6)], colour, 2.5)
    canvas.draw_triangle((mean, y), 13, -11, colour)
    label = truncate_to_width(canvas, label, plot.box.width, BODY)
    canvas.draw_text(label, (plot.box.centre[0], y - 12), colour, BODY, CENTRE)


def _format_differences(estimator: EstimatorSnapshot, other: EstimatorSnapshot) -> str:
    labels = list_setting_differences(
        estimator.policy_snapshot.settings, other.policy_snapshot.settings
    )
    if estimator.policy_snapshot.p != other.policy_snapshot.p:
        labels.insert(0, f"p {estimator.policy_snapshot.p:.3g}")
    if estimator.update_count != other.update_count:
        labels.insert(0, f"after {format_count(estimator.update_count, 'update')}")
    return ", ".join(labels)


def _format_bracket_label(name: str, estimator: EstimatorSnapshot, other: EstimatorSnapshot) -> str:
    label = _format_differences(estimator, other)
    return f"{name}: {label}" if label else name


@cache_static_layer
def _draw_histogram_axes(canvas: Canvas, box: Box, plot: Plot, is_exact: bool) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "One update's estimate, again and again")
    true_label = "true gradient" if is_exact else "reference"
    widgets.draw_legend(
        canvas, box, [("tick", theme.goal, true_label), ("down", theme.text, "mean ± std")]
    )
    if is_exact:
        _draw_value_axis(canvas, plot, "estimate of dJ/dθ: above 0, it makes right more likely")
    else:
        _draw_value_axis(canvas, plot, "projection on the reference direction")


def _draw_value_axis(canvas: Canvas, plot: Plot, label: str) -> None:
    plot.draw_horizontal_line(canvas, 0, canvas.theme.grid)
    plot.draw_vertical_line(canvas, 0, canvas.theme.grid)
    plot.draw_x_ticks(canvas, max_count=9)
    canvas.draw_text(
        label, (plot.box.centre[0], plot.box.bottom + 34), canvas.theme.muted, align=CENTRE
    )


def _draw_histogram_bars(
    canvas: Canvas,
    plot: Plot,
    stats: RunningStats,
    colours: tuple[Colour, ...],
    pinned: RunningStats | None,
) -> None:
    """Draw the bars of `stats`, coloured by sign, and `pinned` as an outline on the same scale."""
    edges = _compute_bin_edges(plot.x_range)
    frequencies = stats.compute_bin_fractions(edges)
    pinned_frequencies = pinned.compute_bin_fractions(edges) if pinned else np.zeros(1)
    max_frequency = max(frequencies.max(), pinned_frequencies.max(), 4 / max(stats.count, 1))
    xs, tops = plot.map_x(edges), plot.map_y(frequencies / max_frequency)
    boxes = np.column_stack([xs[:-1], tops, xs[1:] - 1, np.full(len(tops), plot.box.bottom)])
    for colour, sign_mask in zip(colours, (edges[:-1] < 0, edges[:-1] >= 0), strict=True):
        canvas.draw_rects(boxes[sign_mask & (frequencies > 0)], colour)
    if pinned:
        outline = plot.map_points(
            edges.repeat(2)[1:-1], pinned_frequencies.repeat(2) / max_frequency
        )
        # The wider line separates the outline from the bars.
        canvas.draw_polyline(outline, canvas.theme.panel, 4.5)
        canvas.draw_polyline(outline, canvas.theme.compared[0], 2.2)


def _compute_bin_edges(x_range: Range) -> np.ndarray:
    """Return bin edges over `x_range` with one edge at zero, so that no bin contains both signs."""
    width = (x_range[1] - x_range[0]) / BIN_COUNT
    return width * np.arange(np.ceil(x_range[0] / width), np.floor(x_range[1] / width) + 1)


def draw_cosines_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    """Draw the histogram of cosine similarities between the estimates and the reference gradient."""
    _draw_cosine_histogram(canvas, box, scene.estimator, scene.distinct_pinned)


@cache_region
def _draw_cosine_histogram(
    canvas: Canvas, box: Box, estimator: EstimatorSnapshot, pinned: EstimatorSnapshot | None
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "Cosine with the reference")
    plot = Plot(widgets.get_card_body(box).trim_edges(8, 6, 8, 42), (-1.03, 1.03), (0, 1))
    _draw_value_axis(canvas, plot, "−1 is the opposite way, 0 is sideways, and 1 is the same way")
    if estimator.values.count:
        widgets.draw_corner_note(
            canvas, box, f"mean {estimator.cosines.mean:.2f}".replace("-", "−")
        )
        pinned_cosines = pinned.cosines if pinned else None
        _draw_histogram_bars(
            canvas, plot, estimator.cosines, (theme.error, theme.muted), pinned_cosines
        )


def draw_reference_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    estimator = scene.estimator
    if estimator.has_exact_reference:
        text = _describe_bias_against_exact(estimator)
        _draw_text_card(canvas, box, "The reference is the exact gradient", text)
        return
    text = (
        "A network has no exact gradient. The reference is one estimate from "
        f"{estimator.reference_episode_count:,} "
        "separate episodes, with returns to go and the batch baseline, so it has a little noise too."
    )
    if estimator.values.count and not estimator.true_value:
        text += "\nIt is zero here, because all its episodes had the same returns."
    elif estimator.bias_description:
        text += f"\n{estimator.bias_description}"
    elif estimator.policy_snapshot.settings.normalize != "none":
        text += "\nNormalizing changes the scale, so compare the cosines and not the lengths."
    elif causes := estimator.bias_causes:
        text += f"\nThese estimates are biased by {causes[0]}."
    _draw_text_card(canvas, box, "Sampled, not exact", text)


def _describe_bias_against_exact(estimator: EstimatorSnapshot) -> str:
    settings, measurement = estimator.policy_snapshot.settings, estimator.bias_description
    if estimator.relative_bias is not None and settings.normalize == "none":
        measurement = (
            f"The estimate's exact bias is {estimator.relative_bias:.1%} of the gradient's length."
        )
    conclusion = ""
    if estimator.bias_causes:
        conclusion = f"It is biased by {', and by '.join(estimator.bias_causes)}."
    elif estimator.world.compute_exact_gradient:
        conclusion = "It has no bias, so both tend to the truth."
    return "\n".join(filter(None, (measurement, conclusion, estimator.reference_description)))


@cache_region
def _draw_text_card(canvas: Canvas, box: Box, title: str, text: str) -> None:
    widgets.draw_card(canvas, box, title)
    widgets.draw_paragraph(canvas, text, widgets.get_card_body(box), canvas.theme.muted, 15)


def draw_statistics_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    _draw_statistics_table(canvas, box, scene.estimator, scene.pinned)


@cache_region
def _draw_statistics_table(
    canvas: Canvas, box: Box, estimator: EstimatorSnapshot, pinned: EstimatorSnapshot | None
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "Figures")
    table, footer = widgets.get_card_body(box).split_bottom(42)
    columns = {"now": (_format_statistics(estimator), theme.text)}
    if pinned and pinned is not estimator:
        columns["pinned"] = _format_statistics(pinned), theme.compared[0]
    labels = list(columns["now"][0])
    rows = table._replace(height=min(table.height, 46 * len(labels))).split_rows([1] * len(labels))
    for label, row in zip(labels, rows, strict=True):
        canvas.draw_rect(row._replace(height=1), theme.grid)
        canvas.draw_text(label, (row.x, row.centre[1]), theme.muted, 15)
    font_size, x = 18 if rows[0].height > 34 else BODY, table.right
    for heading, (statistics, colour) in columns.items():
        canvas.draw_text(heading, (x, widgets.get_title_y(box)), colour, align=RIGHT)
        text_boxes = [
            canvas.draw_text(value_text, (x, row.centre[1]), colour, font_size, RIGHT)
            for value_text, row in zip(statistics.values(), rows, strict=True)
        ]
        x -= max(COLUMN_WIDTH, *(text_box.width + 16 for text_box in text_boxes))
    widgets.draw_paragraph(
        canvas, _format_pin_status(canvas, estimator, pinned), footer, theme.muted, 14
    )


def _format_statistics(estimator: EstimatorSnapshot) -> dict[str, str]:
    exact, values = estimator.exact, estimator.values
    sign_text = f"{estimator.wrong_sign_rate or 0:.1%}"
    if estimator.is_stationary and values.count:
        sign_text = (
            f"{values.negative_count / values.count:.0%} −, "
            f"{values.positive_count / values.count:.0%} +"
        )
    true_row = {
        "true gradient" if exact else "reference length": format_signed_number(estimator.true_value)
    }
    sample_rows = {
        "mean": format_signed_number(values.mean),
        "standard error": f"± {format_rounded_number(round(values.standard_error, 9))}",
        "std": format_rounded_number(round(values.std, 9)),
    }
    if exact:
        exact_std = exact.std
        sample_rows["exact std"] = (
            "unknown" if exact_std is None else format_rounded_number(round(exact_std, 6))
        )
    else:
        sample_rows["mean cosine"] = f"{estimator.cosines.mean:.2f}".replace("-", "−")
    return {
        "estimates": f"{values.count:,}",
        **true_row,
        **sample_rows,
        "each sign" if estimator.is_stationary else "wrong sign": sign_text,
    }


def _format_pin_status(
    canvas: Canvas, estimator: EstimatorSnapshot, pinned: EstimatorSnapshot | None
) -> str:
    if pinned is None:
        return canvas.filter_hint("Press P to pin this histogram, then turn a knob.")
    label = _format_differences(pinned, estimator)
    return f"Pinned: {label}." if label else canvas.filter_hint("Pinned. Now turn a knob.")
