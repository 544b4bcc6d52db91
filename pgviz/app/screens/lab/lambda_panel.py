"""The lab's panel of bias and variance against GAE's λ, with the best λ at each visited update."""

import numpy as np

from pgviz.analysis.bias import MIN_DETECTABLE_EFFECT
from pgviz.analysis.lambda_sweep import LAMBDAS, LambdaCurves
from pgviz.app.screens.lab.curve_labels import LabelPlacer, resample_curve
from pgviz.app.screens.lab.scene import EstimatesScene, LambdaScene, SetLambda
from pgviz.app.seeker import RunPosition
from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box, Points, clamp
from pgviz.ui.number_format import format_count, format_number, format_rounded_number
from pgviz.ui.text_layout import wrap_text
from pgviz.ui.theme import Colour
from pgviz.views.scene import SeekUpdate

TITLE = "λ trades bias for variance"
Y_LABEL, SHORT_Y_LABEL = (
    "squared error of one estimate (1 = the gradient's size)",
    "relative squared error of one estimate",
)
SIDE_WIDTH, MIN_WIDTH_FOR_SIDE = 236, 700
LINE_HEIGHT, DASH_LENGTH = 19, 5
MIN_VISIBLE_FRACTION = 0.01
"""The smallest fraction of the y-axis at which a bias at λ = 1 is visible, and so is explained."""


def draw_lambda_panel(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    assert scene.sweep
    settings = scene.estimator.policy_snapshot.settings
    _draw_panel(canvas, box, scene.sweep, settings, scene.position)


@cache_region
def _draw_panel(
    canvas: Canvas, box: Box, sweep: LambdaScene, settings: Settings, position: RunPosition
) -> None:
    widgets.draw_card(canvas, box, TITLE)
    body, curves = widgets.get_card_body(box), sweep.curves
    has_side = box.width >= MIN_WIDTH_FOR_SIDE
    chart = body.trim_edges(right=SIDE_WIDTH + 24) if has_side else body
    if curves:
        _draw_chart(canvas, chart, curves, settings)
    else:
        text = "No estimates yet."
        if sweep.is_gradient_zero:
            text = "The exact gradient is zero here, so an error relative to it is undefined."
        widgets.draw_paragraph(canvas, text, chart, canvas.theme.muted, BODY, CENTRE)
    if has_side:
        side = box.trim_edges(box.width - widgets.PADDING - SIDE_WIDTH, 8, widgets.PADDING, 8)
        readout, trail = side.split_top(7 * LINE_HEIGHT + 22)
        if curves:
            _draw_readout(canvas, readout, curves, settings.gae_lambda)
        _draw_trail(canvas, trail, sweep.best_lambdas, position)


def _draw_chart(canvas: Canvas, box: Box, curves: LambdaCurves, settings: Settings) -> None:
    theme, totals = canvas.theme, curves.totals
    # The variance at λ = 1 can be many times the minimum, and would flatten the rest.
    max_error = min(1.05 * totals.max(), max(1.3 * totals[0], 3 * totals.min()))
    y_range = 0, float(max_error) or 1.0
    note = _describe_caveats(curves, settings, y_range[1])
    line_count = len(wrap_text(canvas, note, box.width, 14, max_lines=3)) if note else 0
    chart, footer = box.split_bottom(line_count * LINE_HEIGHT + 1)
    widgets.draw_paragraph(canvas, note, footer, theme.muted, 14)
    y_label = Y_LABEL if canvas.measure_text(Y_LABEL) <= box.width else SHORT_Y_LABEL
    canvas.draw_text(y_label, (box.x, box.y + 7), theme.muted)
    plot = Plot(chart.trim_edges(40, 46, 8, 44), (0, 1), y_range)
    plot.draw_y_axis(canvas)
    plot.draw_x_labels(
        canvas, [(0, "λ = 0"), (0.25, "0.25"), (0.5, "0.5"), (0.75, "0.75"), (1, "λ = 1")]
    )
    label_y = plot.box.bottom + 34
    canvas.draw_text("trust the critic", (plot.box.x - 4, label_y), theme.text)
    canvas.draw_text("trust the returns", (plot.box.right + 4, label_y), theme.text, align=RIGHT)
    canvas.add_hotspot(plot.box.trim_edges(-10, -26, -10), SetLambda(plot))

    _draw_current_lambda(canvas, plot, settings.gae_lambda)
    bias, variance, total = (
        _map_visible_points(plot, values)
        for values in (curves.squared_biases, curves.variances, totals)
    )
    canvas.draw_polyline(total, theme.text, 4)
    canvas.draw_polyline(bias, theme.baseline, 2.5)
    dash_ends = resample_curve(variance, DASH_LENGTH)
    canvas.draw_segments(np.stack([dash_ends[:-1:2], dash_ends[1::2]], axis=1), theme.muted, 2.5)
    best_point = plot.map_x(curves.best_lambda), plot.map_y(totals.min())
    canvas.draw_ring(best_point, 9, theme.goal, 3)

    current_line = plot.map_points(np.full(2, settings.gae_lambda), np.array(plot.y_range))
    labels = LabelPlacer(canvas, plot.box, [bias, variance, total, current_line])
    labels.draw_label(
        f"best λ = {curves.best_lambda:.2f}", np.array([best_point]), best_point[0], theme.goal, 12
    )
    labels.draw_label("bias²", bias, plot.map_x(0.1), theme.baseline)
    labels.draw_label("variance", variance, plot.map_x(0.8), theme.muted)
    labels.draw_label("total", total, plot.map_x(0.1), theme.text)


def _map_visible_points(plot: Plot, values: Array) -> Points:
    """Return the points of `values` against λ, up to where the curve leaves the top of `plot`."""
    top = plot.y_range[1]
    last = np.flatnonzero(values <= top)[-1]
    lambdas = LAMBDAS[: last + 2].copy()
    if last + 1 < len(values):
        lambdas[-1] = np.interp(top, values[last : last + 2], lambdas[-2:])
    return plot.map_points(lambdas, values[: last + 2])


def _draw_current_lambda(canvas: Canvas, plot: Plot, value: float) -> None:
    theme, label = canvas.theme, f"now λ = {format_number(value)}"
    plot.draw_vertical_line(canvas, value, theme.text, 1.5)
    width = canvas.measure_text(label) + 20
    left = clamp(plot.map_x(value) - width / 2, plot.box.x - 8, plot.box.right + 8 - width)
    handle = Box(left, plot.box.y - 24, width, 24)
    canvas.draw_outlined_rect(handle, theme.text, theme.raised, 8)
    canvas.draw_text(label, handle.centre, theme.text, align=CENTRE)


def _describe_caveats(curves: LambdaCurves, settings: Settings, max_error: float) -> str:
    notes = []
    if settings.normalize != "none" and settings.is_effective("normalize"):
        notes.append("Shown without normalizing.")
    causes = {
        "the step limit": curves.truncation_probability > MIN_DETECTABLE_EFFECT,
        "the entropy bonus": settings.entropy > 0,
        "the KL penalty": settings.kl > 0,
    }
    names = " and ".join(name for name, is_active in causes.items() if is_active)
    is_visible = curves.squared_biases[-1] > MIN_VISIBLE_FRACTION * max_error
    if names and is_visible and curves.is_bias_exact:
        notes.append(f"Bias at λ = 1 is from {names}.")
    return " ".join(notes)


def _draw_readout(canvas: Canvas, box: Box, curves: LambdaCurves, current_lambda: float) -> None:
    """Draw the legend, with each curve's meaning and its value at `current_lambda`."""
    theme, y = canvas.theme, box.y + 11
    canvas.draw_text(f"At λ = {format_number(current_lambda)}", (box.x, y), theme.text, bold=True)
    bias_source = "exact" if curves.is_bias_exact else "sampled"
    rows: tuple[tuple[widgets.SwatchKind, Colour, str, str, Array], ...] = (
        (
            "line",
            theme.baseline,
            f"bias², {bias_source}",
            "error of the mean estimate",
            curves.squared_biases,
        ),
        (
            "dashes",
            theme.muted,
            "variance, sampled",
            f"noise, over {curves.batch_count} batches",
            curves.variances,
        ),
        ("line", theme.text, "total", "mean squared error", curves.totals),
    )
    for swatch, colour, name, meaning, values in rows:
        y += LINE_HEIGHT + 4
        value = round(float(np.interp(current_lambda, LAMBDAS, values)), 4)
        widgets.draw_swatch(canvas, swatch, (box.x + 8, y), colour)
        canvas.draw_text(name, (box.x + 24, y), colour, bold=True)
        canvas.draw_text(format_rounded_number(value), (box.right, y), colour, BODY, RIGHT)
        y += LINE_HEIGHT - 1
        canvas.draw_text(meaning, (box.x + 24, y), theme.muted)


def _draw_trail(
    canvas: Canvas, box: Box, best_lambdas: tuple[tuple[int, float], ...], position: RunPosition
) -> None:
    """Plot the best λ against the update count, at each update that the lab has visited."""
    theme, max_count = canvas.theme, position.max_update_count
    if not max_count:
        return
    canvas.draw_rect(box._replace(height=1), theme.grid)
    canvas.draw_text("Best λ in training", (box.x, box.y + 16), theme.text, bold=True)
    plot = Plot(box.trim_edges(22, 38, 8, 24), (0, max_count), (0, 1))
    for value in plot.y_range:
        plot.draw_horizontal_line(canvas, value, theme.grid)
        plot.draw_y_label(canvas, plot.map_y(value), format_number(value))
    plot.draw_x_labels(canvas, [(0, "0"), (max_count, format_count(max_count, "update"))])
    plot.draw_vertical_line(canvas, position.update_count, theme.muted)
    canvas.add_hotspot(plot.box.trim_margin(-8), SeekUpdate(plot))
    if len(best_lambdas) < 2:
        hint = canvas.filter_hint("click to rewind")
        canvas.draw_text(hint, (box.right, box.y + 16), theme.muted, align=RIGHT)
    else:
        canvas.draw_polyline(plot.map_points(*np.transpose(best_lambdas)), theme.goal, 1.5)
    for update_count, best_lambda in best_lambdas:
        point = plot.map_x(update_count), plot.map_y(best_lambda)
        canvas.draw_circle(point, 3.5, theme.goal)
        if update_count == position.update_count:
            canvas.draw_ring(point, 7, theme.goal, 2)
