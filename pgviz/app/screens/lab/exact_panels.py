"""Lab panels for one-parameter worlds, where the estimator's bias and variance are known exactly."""

import math

import numpy as np

from pgviz.analysis.estimator import ExactStatistics, has_closed_form_moments
from pgviz.app.screens.lab.scene import EstimatesScene, ScanSnapshot
from pgviz.records import PolicySnapshot
from pgviz.settings import Settings
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, LARGE, LEFT, RIGHT, Canvas
from pgviz.ui.charts import Plot, Range, compute_ticks, round_range
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.number_format import format_number, format_rounded_number
from pgviz.views.scene import SetBaseline, SetProbability
from pgviz.worlds.world import World


def draw_bias_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    """Plot the mean gradient estimate and the true gradient against p."""
    assert scene.scan
    estimator = scene.estimator
    explanation = (
        f"Unbiased at p = {estimator.policy_snapshot.p:.3g}: on average, it is the true gradient."
    )
    if causes := estimator.bias_causes:
        explanation = f"Biased by {' and by '.join(causes)}."
    is_biased = estimator.has_significant_bias if estimator.bias_description else bool(causes)
    _draw_bias_chart(
        canvas,
        box,
        scene.scan,
        estimator.policy_snapshot,
        estimator.bias_description or explanation,
        is_biased,
    )


@cache_region
def _draw_bias_chart(
    canvas: Canvas,
    box: Box,
    scan: ScanSnapshot,
    policy_snapshot: PolicySnapshot,
    explanation: str,
    is_biased: bool,
) -> None:
    settings, p = policy_snapshot.settings, policy_snapshot.p
    assert p is not None
    theme, probabilities = canvas.theme, scan.probabilities
    widgets.draw_card(canvas, box, "Mean against p")
    chart, footer = widgets.get_card_body(box).split_bottom(40)
    # Normalization changes the scale of the estimates, so only the zero crossings are comparable.
    means, crossing_p, scale = scan.means, scan.crossing_p, 1.0
    max_gradient = np.abs(scan.objective.compute_gradient(probabilities)).max()
    needs_rescaling = settings.normalize != "none" or (
        not settings.method_info.is_built_in and np.abs(means).max() > 10 * max_gradient
    )
    if needs_rescaling and np.abs(means).max() > 0 and max_gradient:
        scale = float(f"{max_gradient / np.abs(means).max():.1g}")
    interior = slice(2, -2)
    if needs_rescaling and all(
        probabilities[2] <= marked_p <= probabilities[-3]
        for marked_p in (crossing_p or 0, scan.best_p)
    ):
        probabilities, means = probabilities[interior], means[interior]
    dense_probabilities = np.linspace(probabilities[0], probabilities[-1], 25)
    true_gradients = scan.objective.compute_gradient(dense_probabilities)
    y_values = np.concatenate([[0], true_gradients, scale * means])
    x_range = probabilities[0], probabilities[-1]
    plot = Plot(
        chart.trim_edges(44, 8, 8, 22), x_range, round_range(y_values.min(), y_values.max())
    )
    label = "sampled" if scale == 1 else f"sampled × {format_number(scale)}"
    widgets.draw_legend(canvas, box, [("line", theme.goal, "true"), ("dot", theme.text, label)])
    plot.draw_y_axis(canvas)
    plot.draw_horizontal_line(canvas, 0, theme.muted)
    tick_values = probabilities[::2]
    plot.draw_x_labels(
        canvas, [(x, f"p = {x:.2g}" if x == tick_values[0] else f"{x:.2g}") for x in tick_values]
    )
    canvas.add_hotspot(plot.box, SetProbability(plot))
    if probabilities[0] <= p <= probabilities[-1]:
        plot.draw_vertical_line(canvas, p, theme.actions[1])
    canvas.draw_polyline(plot.map_points(dense_probabilities, true_gradients), theme.goal, 2.5)
    if scan.draw_count:
        canvas.draw_polyline(plot.map_points(probabilities, scale * means), theme.text, 1.5)
        canvas.draw_circles(plot.map_points(probabilities, scale * means), 3.5, theme.text)
    if crossing_p is not None:
        _draw_zero_crossings(canvas, plot, scan.best_p, crossing_p)
    colour = theme.text if is_biased else theme.muted
    widgets.draw_paragraph(canvas, explanation, footer, colour, 14)


def _draw_zero_crossings(canvas: Canvas, plot: Plot, best_p: float, crossing_p: float) -> None:
    """Mark the zeros of the true gradient (`best_p`) and of the mean estimate (`crossing_p`).

    Both curves are decreasing, so the labels are drawn in the empty bottom left and top right corners.
    """
    theme, zero_y = canvas.theme, plot.map_y(0)
    markers = (
        (best_p, f"the top: {best_p:.3f}", theme.goal),
        (crossing_p, f"settles near {crossing_p:.2f}", theme.text),
    )
    font_size = LARGE if plot.box.width > 600 else 15
    label_anchors = (plot.box.bottom, RIGHT, -1), (plot.box.y, LEFT, 1)
    for (p, label, colour), (end_y, align, side) in zip(markers, label_anchors, strict=True):
        x, width = plot.map_x(p), canvas.measure_text(label, font_size)
        if plot.box.x <= x <= plot.box.right:
            canvas.draw_polyline([(x, zero_y), (x, end_y)], colour, 1.5)
            canvas.draw_ring((x, zero_y), 7, colour, 2.5)
        left = clamp(x + 8 * side - align * width, plot.box.x, plot.box.right - width)
        canvas.draw_text(label, (left, end_y + 0.7 * font_size * side), colour, font_size)


def _compute_baseline_range(exact: ExactStatistics) -> Range:
    baselines = 0, exact.value, 2.2 * exact.moments.optimal_baseline, exact.b or 0
    margin = (max(baselines) - min(baselines)) / 12
    return round_range(min(baselines) - margin, max(baselines) + margin)


def _draw_baseline_axes(
    canvas: Canvas, box: Box, exact: ExactStatistics, y_range: Range
) -> tuple[Plot, Box]:
    """Draw axes with the baseline b on the x-axis, and return the plot and the footer box."""
    chart, footer = widgets.get_card_body(box).split_bottom(40)
    plot = Plot(chart.trim_edges(44, 8, 8, 22), _compute_baseline_range(exact), y_range)
    plot.draw_y_axis(canvas)
    tick_values = compute_ticks(plot.x_range, max_count=6 if box.width > 400 else 4)
    plot.draw_x_labels(
        canvas,
        [
            (b, f"b = {format_number(b)}" if b == tick_values[0] else format_number(b))
            for b in tick_values
        ],
    )
    canvas.add_hotspot(plot.box, SetBaseline(plot))
    return plot, footer


def draw_std_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    """Plot the estimator's standard deviation against the baseline b."""
    estimator, values = scene.estimator, scene.estimator.values
    assert estimator.exact
    std = float(f"{values.std:.2g}") if values.count else None  # rounded to limit redraws
    _draw_std_chart(canvas, box, estimator.policy_snapshot.settings, estimator.exact, std)


@cache_region
def _draw_std_chart(
    canvas: Canvas, box: Box, settings: Settings, exact: ExactStatistics, std: float | None
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "Std against b")
    widgets.draw_legend(
        canvas, box, [("line", theme.baseline, "exact"), ("ring", theme.text, "sampled")]
    )
    sqrt_batch_size, best_baseline = math.sqrt(settings.batch), exact.moments.optimal_baseline
    baselines = np.sort([*np.linspace(*_compute_baseline_range(exact), 60), best_baseline])
    exact_stds = exact.moments.compute_std(baselines) / sqrt_batch_size
    plot, footer = _draw_baseline_axes(
        canvas, box, exact, round_range(0, max(exact_stds.max(), std or 0, 1e-3))
    )
    canvas.draw_polyline(plot.map_points(baselines, exact_stds), theme.baseline, 2)

    # `exact.value` and `best_baseline` are similar, so align their labels in opposite directions.
    for b, label, colour, align, is_optional in (
        (0, "0", theme.muted, CENTRE, True),
        (exact.value, "J", theme.text, RIGHT if exact.value < best_baseline else LEFT, False),
        (best_baseline, "best", theme.goal, LEFT if exact.value < best_baseline else RIGHT, False),
    ):
        x, y = plot.map_x(b), plot.map_y(exact.moments.compute_std(b) / sqrt_batch_size)
        canvas.draw_circle((x, y), 4, colour)
        if (
            is_optional
            and min(abs(plot.map_x(other) - x) for other in (best_baseline, exact.value)) < 45
        ):
            continue
        canvas.draw_text(
            label, (x + 8 * (0.5 - align), max(y - 18, plot.box.y)), colour, align=align
        )

    if std is not None and exact.b is not None:
        canvas.draw_ring((plot.map_x(exact.b), plot.map_y(std)), 8, theme.text, 2)
    elif std is not None:  # the baseline is not a scalar
        plot.draw_dashed_horizontal_line(canvas, std, theme.text)
    current_text = "" if exact.b is None else f" Now b = {format_rounded_number(exact.b)}."
    note = canvas.filter_hint("Drag to set b, or press O for the best.")
    if not has_closed_form_moments(settings):
        note = "The curve is for plain returns to go; yours is only sampled."
    text = (
        f"The best b is {format_rounded_number(best_baseline)}, "
        f"and J is {format_rounded_number(exact.value)}.{current_text}\n{note}"
    )
    widgets.draw_paragraph(canvas, text, footer, theme.muted, 14)


def draw_two_estimates_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    estimator = scene.estimator
    assert estimator.exact
    _draw_two_estimates_chart(
        canvas, box, estimator.world, estimator.policy_snapshot, estimator.exact
    )


@cache_region
def _draw_two_estimates_chart(
    canvas: Canvas, box: Box, world: World, policy_snapshot: PolicySnapshot, exact: ExactStatistics
) -> None:
    """Plot the bandit's two possible estimates, (reward − b) × ∇ log π, against b."""
    theme, settings, p = canvas.theme, policy_snapshot.settings, policy_snapshot.p
    assert world.is_one_parameter and p is not None
    widgets.draw_card(canvas, box, "The two estimates")
    widgets.draw_legend(canvas, box, widgets.make_legend_entries(theme, "line", world.actions))

    rewards = world.make_objective(settings).rewards[0]

    def compute_estimates(b: float) -> np.ndarray:
        return (rewards - b) * (np.arange(2) - p)

    x_range = _compute_baseline_range(exact)
    endpoints = np.array([compute_estimates(b) for b in x_range])
    plot, footer = _draw_baseline_axes(
        canvas, box, exact, round_range(endpoints.min(), endpoints.max())
    )
    for action, colour in enumerate(theme.actions[:2]):
        canvas.draw_polyline(plot.map_points(np.array(x_range), endpoints[:, action]), colour, 2)
        if exact.b is not None:
            canvas.draw_circle(
                (plot.map_x(exact.b), plot.map_y(compute_estimates(exact.b)[action])), 5, colour
            )
    best_baseline = exact.moments.optimal_baseline
    canvas.draw_ring((plot.map_x(best_baseline), plot.map_y(exact.gradient)), 8, theme.goal, 2)
    note = "There, either pull gives exactly the true gradient."
    if settings.normalize != "none" or settings.entropy:
        note = "Normalizing and entropy come after this."
    if not settings.method_info.is_built_in:
        note = "These are plain REINFORCE's, not your method's."
    formula = f"{format_number(rewards[1])} − 2p = {format_rounded_number(best_baseline)}"
    text = f"They meet at b = {formula}. {note}"
    if p in (0, 1):
        text = "A certain policy only ever gives 0."
    widgets.draw_paragraph(canvas, text, footer, theme.muted, 14)
