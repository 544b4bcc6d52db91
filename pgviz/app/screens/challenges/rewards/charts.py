"""The learning curves of a reward level: the designed reward beside the true success rate."""

import numpy as np

from pgviz.app.screens.challenges.rewards.scene import Curves
from pgviz.app.screens.challenges.widgets import draw_rate_axis, draw_run_curves
from pgviz.records import Array
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, RIGHT, Canvas
from pgviz.ui.charts import Plot, Range, round_range
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_percent, format_signed_number
from pgviz.ui.theme import Colour


@cache_region
def draw_learning_curves(
    canvas: Canvas, box: Box, update_count: int, curves: Curves | None, previous: Curves | None
) -> None:
    """Plot each run and the mean of `curves`, and the mean of the `previous` attempt."""
    theme = canvas.theme
    widgets.draw_card(canvas, box)
    charts_box, legend_box = box.split_bottom(34)
    reward_box, success_box = charts_box.split_columns([1, 1])
    rewards = np.hstack([0, *(each.rewards.ravel() for each in (curves, previous) if each)])
    reward_range = round_range(rewards.min(), rewards.max())
    reward_plot = _make_plot(reward_box, update_count, reward_range)
    success_plot = _make_plot(success_box, update_count, (0, 1))
    widgets.draw_title(canvas, reward_box, "Reward collected")
    widgets.draw_title(canvas, success_box, "True success rate")
    reward_plot.draw_y_axis(canvas)
    draw_rate_axis(canvas, success_plot)
    for plot in (reward_plot, success_plot):
        plot.draw_x_labels(canvas, [(0, "0"), (update_count, str(update_count))])
        position = plot.box.centre[0], plot.box.bottom + 15
        canvas.draw_text("updates", position, theme.muted, align=CENTRE)
    legend: list[widgets.LegendEntry] = []
    if previous:
        for plot, values in (reward_plot, previous.rewards), (success_plot, previous.success_rates):
            points = plot.map_points(previous.update_counts, values.mean(axis=1))
            canvas.draw_dashed_line(points, theme.muted, 2)
        legend.append(("dashes", theme.muted, "last try"))
    if curves:
        _draw_runs(canvas, reward_plot, curves.update_counts, curves.rewards, theme.text)
        _draw_runs(canvas, success_plot, curves.update_counts, curves.success_rates, theme.goal)
        reward_text = format_signed_number(round(curves.rewards[-1].mean(), 1))
        success_text = format_percent(curves.success_rates[-1].mean(), 0)
        _draw_latest_value(canvas, reward_box, reward_text, theme.text)
        _draw_latest_value(canvas, success_box, success_text, theme.goal)
        legend += [("line", theme.fade_colour(theme.text, 0.4), "each robot")]
        legend += [("line", theme.text, "mean")]
    widgets.draw_legend(canvas, legend_box.trim_edges(top=-4), legend)
    position = legend_box.x + widgets.PADDING, legend_box.y + 15
    canvas.draw_text("Only success earns stars.", position, theme.muted)


def _make_plot(box: Box, update_count: int, y_range: Range) -> Plot:
    return Plot(widgets.get_card_body(box).trim_edges(42, 16, 4, 18), (0, update_count), y_range)


def _draw_runs(
    canvas: Canvas, plot: Plot, update_counts: Array, values: Array, colour: Colour
) -> None:
    if len(values) > 1:
        draw_run_curves(canvas, plot, update_counts, values, colour)
        canvas.draw_polyline(plot.map_points(update_counts, values.mean(axis=1)), colour, 3)


def _draw_latest_value(canvas: Canvas, box: Box, text: str, colour: Colour) -> None:
    position = box.right - widgets.PADDING, widgets.get_title_y(box)
    canvas.draw_text(text, position, colour, 22, RIGHT, bold=True)
