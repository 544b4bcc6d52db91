"""A run on the triangle of all three-armed policies, beside the displayed update's pulls."""

from typing import NamedTuple

import numpy as np

from pgviz.records import Triple, Update
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, lerp
from pgviz.ui.number_format import format_count, format_number
from pgviz.ui.ternary import split_into_dashes
from pgviz.views import simplex_chart as chart
from pgviz.views.panels.pull_arrows import draw_pull_arrows
from pgviz.views.scene import RunSnapshot, Scene, SetProbs
from pgviz.worlds.simplex import SimplexObjective, compute_flow_line, compute_softmax

MIN_PULLS_WIDTH, MIN_CHART_WIDTH = 200, 340
MIN_PLATEAU_UPDATES = 20


class PolicyMarker(NamedTuple):
    """The policy at the displayed update, which can be older than the trainer's latest."""

    before: Triple
    current: Triple
    """The policy between `before` and the result of the update, during the update animation."""
    update_count: int
    """The number of updates before `before`."""


def draw_simplex_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    run, playhead = scene.run, scene.playhead
    assert run.probs
    marker, update = PolicyMarker(run.probs, run.probs, run.update_count), None
    if playhead and not run.has_manual_probs:
        update = playhead.update
        before, after = compute_softmax(np.array([update.theta_before, update.theta_after]))
        current = lerp(before, after, round(playhead.update_progress, 1))
        marker = PolicyMarker(tuple(before), tuple(current), min(update.number, run.update_count))
    is_loading = bool(scene.loading_message)
    _draw_region(canvas, box, run, scene.inactive_branches, None if is_loading else marker, update)


def split_chart_and_pulls(box: Box) -> tuple[Box, Box | None]:
    """Return the boxes of the triangle and of the pulls. The second is None if `box` is too narrow."""
    chart_width = max(MIN_CHART_WIDTH, 1.15 * box.height)
    if box.width - chart_width < MIN_PULLS_WIDTH:
        return box, None
    chart_width = max(chart_width, 0.56 * box.width)
    return box._replace(width=chart_width), box.trim_edges(chart_width + 12, 10, 14, 8)


@cache_region
def _draw_region(
    canvas: Canvas,
    box: Box,
    run: RunSnapshot,
    inactive_branches: tuple[RunSnapshot, ...],
    marker: PolicyMarker | None,
    update: Update | None,
) -> None:
    theme, objective = canvas.theme, SimplexObjective.from_settings(run.settings)
    chart_box, pulls_box = split_chart_and_pulls(box)
    plot = chart.make_simplex_plot(chart_box)
    _draw_static_layer(canvas, box, objective, inactive_branches[-len(theme.compared) :])
    canvas.add_hotspot(chart_box, SetProbs(plot))
    if marker is None:
        return
    flow_line = plot.map_points(compute_flow_line(objective, marker.before))
    canvas.draw_segments(split_into_dashes(flow_line), theme.goal, 2)
    chart.draw_trail(canvas, plot, run, run.update_count, theme.text, 1.5)
    chart.draw_trail(canvas, plot, run, marker.update_count, theme.text, 3)
    legend: list[widgets.LegendEntry] = [("dashes", theme.goal, "exact path")]
    if (max_kl := run.settings.max_kl) != "off":
        canvas.draw_polyline(
            chart.compute_kl_boundary(plot, marker.before, max_kl), theme.text, 1.5
        )
        legend.insert(0, ("ring", theme.text, f"KL {format_number(max_kl)}"))
    legend.append(("line", theme.text, "run"))
    legend += [("line", theme.compared[0], "ghost")] * bool(inactive_branches)
    chart.draw_side_legend(canvas, chart_box, legend)
    chart.draw_optimum(canvas, plot, objective)
    chart.draw_marker(canvas, plot.map_points(marker.current), theme.text)
    chart.draw_corner_probabilities(canvas, plot, marker.current)
    if plateau := describe_plateau(run, marker.update_count):
        chart.draw_footer(canvas, plot, plateau, theme.text)
    else:
        chart.draw_footer(canvas, plot, canvas.filter_hint("drag the dot"), theme.muted)
    if pulls_box:
        draw_pull_arrows(canvas, pulls_box, update)


def describe_plateau(run: RunSnapshot, stop: int) -> str:
    """Describe the updates before `stop` that were spent near a suboptimal corner, or return ""."""
    assert run.corner_counts is not None
    counts = run.corner_counts[stop] * ~SimplexObjective.from_settings(run.settings).best_arms
    if counts.max() < MIN_PLATEAU_UPDATES:
        return ""
    return f"{format_count(counts.max(), 'update')} near arm {counts.argmax() + 1}"


@cache_static_layer
def _draw_static_layer(
    canvas: Canvas, box: Box, objective: SimplexObjective, branches: tuple[RunSnapshot, ...]
) -> None:
    chart_box, pulls_box = split_chart_and_pulls(box)
    if canvas.background_image:
        canvas.clear_rect(box)
        canvas.draw_rounded_rect(box.trim_edges(right=4), canvas.theme.panel, 10)
    else:
        widgets.draw_card(canvas, box)
    chart.draw_simplex_background(canvas, chart_box, objective)
    if pulls_box:
        canvas.draw_rect(Box(chart_box.right, box.y + 12, 1, box.height - 24), canvas.theme.grid)
    plot = chart.make_simplex_plot(chart_box)
    # The colours match those of the branches on the learning curve.
    for branch, colour in zip(reversed(branches), canvas.theme.compared, strict=False):
        chart.draw_trail(canvas, plot, branch, branch.update_count, colour, 1.5)
