"""Lab panels for run groups: learning curves, and each run's position on J(p) or the simplex."""

import numpy as np

from pgviz.app.screens.lab.run_group_scene import (
    ComparisonSnapshot,
    RunGroupScene,
    RunGroupSnapshot,
)
from pgviz.runs.run_group import PercentileBand
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, RIGHT, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box, make_star_outline
from pgviz.ui.text_layout import truncate_to_width
from pgviz.ui.theme import Colour
from pgviz.views import simplex_chart
from pgviz.views.curve_chart import compute_range_with_goal, draw_goal_line, draw_update_axis
from pgviz.views.layout import Layout, Placement, Regions
from pgviz.views.panels.objective import (
    draw_objective_curve,
    make_objective_plot,
    map_objective_points,
)
from pgviz.views.scene import SetProbs
from pgviz.views.setting_labels import format_setting_change, list_setting_differences
from pgviz.worlds.one_parameter import ExactObjective
from pgviz.worlds.simplex import SimplexObjective

GROUP_TAGS = "ABCD"
STACK_COLUMN_COUNT = 5
"""The number of markers per row in a stack of collapsed runs."""


def draw_run_group_curves_panel(canvas: Canvas, box: Box, scene: RunGroupScene) -> None:
    hint = (
        "Pinned. Now turn a knob." if scene.run_group in scene.pinned else "P pins it, to compare."
    )
    if scene.comparison:
        _draw_comparison(canvas, box, scene.comparison, scene.run_group, scene.last_update)
    else:
        _draw_pinned_groups(
            canvas,
            box,
            scene.ordered_groups,
            scene.run_group,
            scene.last_update,
            canvas.filter_hint(hint),
        )


@cache_region
def _draw_pinned_groups(
    canvas: Canvas,
    box: Box,
    run_groups: tuple[RunGroupSnapshot, ...],
    active_group: RunGroupSnapshot,
    last_update: int,
    hint: str,
) -> None:
    chart, table = widgets.get_card_body(box).split_bottom(26 * len(run_groups) + 4)
    _draw_score_chart(canvas, box, chart, run_groups, active_group, last_update, GROUP_TAGS)
    rows = table.split_rows([1] * len(run_groups))
    for index, (run_group, row) in enumerate(zip(run_groups, rows, strict=True)):
        colour = canvas.theme.compared[index]
        widgets.draw_line_tag(canvas, GROUP_TAGS[index], (row.x + 11, row.centre[1]), colour)
        _draw_summary_row(
            canvas,
            row.trim_edges(left=30),
            run_group,
            _format_group_label(run_group, run_groups) or hint,
            colour,
        )


@cache_region
def _draw_comparison(
    canvas: Canvas,
    box: Box,
    comparison: ComparisonSnapshot,
    active_group: RunGroupSnapshot,
    last_update: int,
) -> None:
    theme, run_groups, result = canvas.theme, comparison.run_groups, comparison.result
    chart, lower_box = widgets.get_card_body(box).split_bottom(32 * len(run_groups) + 48)
    table, footer = lower_box.split_bottom(48)
    key_labels = "".join(binding.labels[0] for binding in comparison.apply_bindings)
    _draw_score_chart(canvas, box, chart, run_groups, active_group, last_update, key_labels)
    labels = [
        truncate_to_width(canvas, label, table.width / 3, BODY) for label in comparison.labels
    ]
    scores_x = table.x + 58 + max(canvas.measure_text(label, BODY) for label in labels)
    rows = table.split_rows([1] * len(run_groups))
    for index, (run_group, row) in enumerate(zip(run_groups, rows, strict=True)):
        colour, y, button = theme.compared[index], row.centre[1], row.trim_edges(top=2, bottom=2)
        canvas.draw_outlined_rect(
            button, theme.text if run_group is active_group else theme.grid, theme.panel, 8
        )
        canvas.add_hotspot(button, comparison.apply_bindings[index])
        widgets.draw_line_tag(canvas, key_labels[index], (row.x + 19, y), colour)
        canvas.draw_text(labels[index], (row.x + 40, y), colour, BODY)
        counts_box = canvas.draw_text(
            _format_outcome_counts(run_group), (row.right - 10, y), theme.muted, align=RIGHT
        )
        if (
            result
            and scores_x + canvas.measure_text(result.scores[index], BODY) + 28 < counts_box.x
        ):
            score_box = canvas.draw_text(result.scores[index], (scores_x, y), theme.text, BODY)
            if index == result.winner_index:
                canvas.draw_polygon(make_star_outline(8), (score_box.right + 14, y), theme.text)
    text = result.summary if result else "The verdict comes when every run has finished."
    hint = canvas.filter_hint(" Click one to use it in your run.")
    widgets.draw_paragraph(canvas, text + hint, footer.trim_edges(top=4), theme.text, BODY)


def _draw_score_chart(
    canvas: Canvas,
    box: Box,
    chart: Box,
    run_groups: tuple[RunGroupSnapshot, ...],
    active_group: RunGroupSnapshot,
    last_update: int,
    tags: str,
) -> None:
    theme, goal = canvas.theme, active_group.world.goal
    means = np.concatenate([run_group.band.mean for run_group in run_groups])
    y_range = compute_range_with_goal(goal, means, 1.1 * means.clip(max=0), active_group.band.high)
    plot = Plot(chart.trim_edges(54, 8, 8, 30), (0, last_update), y_range)
    _draw_score_axes(canvas, box, plot, active_group.run_count, goal)
    if active_group.update_count > 1:
        _draw_score_band(
            canvas, plot, active_group.band, theme.compared[run_groups.index(active_group)]
        )
    draw_goal_line(canvas, plot, goal)

    lines = [
        plot.map_points(run_group.band.updates, run_group.band.mean) for run_group in run_groups
    ]
    for points, colour in zip(lines, theme.compared, strict=False):
        canvas.draw_polyline(points, colour, 3)
    for index, points in enumerate(lines):
        tag_points = points[points[:, 0] >= plot.map_x(last_update * (index + 1) / 6)]
        if len(run_groups) > 1 and len(tag_points):
            widgets.draw_line_tag(canvas, tags[index], tuple(tag_points[0]), theme.compared[index])


def _format_outcome_counts(run_group: RunGroupSnapshot) -> str:
    return f"{run_group.solved.sum()} ever solved, {run_group.collapsed.sum()} collapsed"


def _format_group_label(
    run_group: RunGroupSnapshot, run_groups: tuple[RunGroupSnapshot, ...]
) -> str:
    """Format the settings that distinguish `run_group` within `run_groups`. Return "" for a single group."""
    if len(run_groups) == 1:
        return ""
    labels = [
        label
        for other in run_groups
        for label in list_setting_differences(run_group.settings, other.settings)
    ]
    if any(other.start_p != run_group.start_p for other in run_groups):
        labels.insert(0, f"from p {run_group.start_p:.3g}")
    if any(other.start_probs != run_group.start_probs for other in run_groups):
        labels.insert(0, f"from {format_setting_change('probs', run_group.start_probs)}")
    return ", ".join(dict.fromkeys(labels)) or "the same settings"


def _draw_score_band(canvas: Canvas, plot: Plot, band: PercentileBand, colour: Colour) -> None:
    xs = np.arange(plot.map_x(0), plot.map_x(band.updates[-1]), 2.0)
    update_indices = plot.invert_x(xs)
    high, low = (
        plot.map_y(np.interp(update_indices, band.updates, edge)) for edge in (band.high, band.low)
    )
    canvas.draw_rects(
        np.column_stack([xs, high, xs + 2, low]), canvas.theme.fade_colour(colour, 0.16)
    )


def _draw_summary_row(
    canvas: Canvas, row: Box, run_group: RunGroupSnapshot, name: str, colour: Colour
) -> None:
    counts_text, anchor = _format_outcome_counts(run_group), (row.right, row.centre[1])
    counts_left = canvas.draw_text(counts_text, anchor, canvas.theme.text, BODY, RIGHT).x
    widgets.draw_paragraph(canvas, name, row._replace(width=counts_left - row.x - 14), colour, BODY)


@cache_static_layer
def _draw_score_axes(canvas: Canvas, box: Box, plot: Plot, run_count: int, goal: float) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, f"Score of {run_count} runs")
    band_label = "middle 80%" if run_count >= 10 else "worst to best"
    legend_entries: list[widgets.LegendEntry] = [
        ("line", theme.muted, "mean"),
        ("block", theme.fade_colour(theme.muted, 0.4), band_label),
    ]
    widgets.draw_legend(canvas, box, [*legend_entries, *draw_goal_line(canvas, plot, goal)])
    plot.draw_y_axis(canvas)
    draw_update_axis(canvas, plot, max_count=6)


def draw_run_group_objective_panel(canvas: Canvas, box: Box, scene: RunGroupScene) -> None:
    _draw_run_positions(canvas, box, scene.run_group, scene.ordered_groups.index(scene.run_group))


@cache_region
def _draw_run_positions(canvas: Canvas, box: Box, run_group: RunGroupSnapshot, index: int) -> None:
    theme, objective = canvas.theme, run_group.world.make_objective(run_group.settings)
    plot, colour = make_objective_plot(widgets.get_card_body(box), objective), theme.compared[index]
    _draw_objective_background(canvas, box, plot, objective, run_group.world.actions[1])
    p = run_group.p if run_group.update_count else np.full(run_group.run_count, run_group.start_p)
    # Vertical jitter keeps runs with similar p from overlapping.
    jitter = np.outer(np.arange(len(p)) * 0.618 % 1, (0, 14))
    positions = map_objective_points(plot, objective, p) - jitter
    collapsed = run_group.collapsed[: len(p)]
    canvas.draw_circles(positions[~collapsed], 3.2, colour)
    for edge in (0, 1):
        _draw_collapsed_stack(canvas, plot, edge, int((collapsed & (p.round() == edge)).sum()))
    collapsed_entry: widgets.LegendEntry = "block", theme.error, f"{collapsed.sum()} collapsed"
    widgets.draw_legend(canvas, box, [("dot", colour, "a run"), collapsed_entry])


def _draw_collapsed_stack(canvas: Canvas, plot: Plot, edge: int, run_count: int) -> None:
    """Draw `run_count` markers for collapsed runs at p = `edge`, stacked to avoid overlap."""
    rows, columns = np.divmod(np.arange(run_count), STACK_COLUMN_COUNT)
    xs, ys = plot.map_x(edge) + (1 - 2 * edge) * (6 + 12 * columns), plot.box.bottom - 6 - 12 * rows
    canvas.draw_rects(np.column_stack([xs - 5, ys - 5, xs + 5, ys + 5]), canvas.theme.error)


@cache_static_layer
def _draw_objective_background(
    canvas: Canvas, box: Box, plot: Plot, objective: ExactObjective, action_name: str
) -> None:
    widgets.draw_card(canvas, box, "Climbing J(p)")
    draw_objective_curve(canvas, plot, objective, (), action_name)


def draw_run_group_simplex_panel(canvas: Canvas, box: Box, scene: RunGroupScene) -> None:
    tags = "123" if scene.comparison else GROUP_TAGS
    _draw_run_clouds(canvas, box, scene.ordered_groups, scene.run_group, tags)


@cache_region
def _draw_run_clouds(
    canvas: Canvas,
    box: Box,
    run_groups: tuple[RunGroupSnapshot, ...],
    active_group: RunGroupSnapshot,
    tags: str,
) -> None:
    """Draw one point per run of `run_groups`, over the objective and field of `active_group`."""
    theme, plot = canvas.theme, simplex_chart.make_simplex_plot(box)
    objective = SimplexObjective.from_settings(active_group.settings)
    simplex_chart.draw_simplex_card(canvas, box, objective)
    canvas.add_hotspot(box, SetProbs(plot))
    simplex_chart.draw_optimum(canvas, plot, objective)
    for run_group, colour, tag in zip(run_groups, theme.compared, tags, strict=False):
        points = plot.map_points(run_group.probs)
        canvas.draw_ring(tuple(plot.map_points(run_group.start_probs)), 7, colour, 2)
        canvas.draw_circles(points, 4, theme.panel)
        canvas.draw_circles(points, 3, colour)
        if len(run_groups) > 1:
            simplex_chart.draw_tag(canvas, plot, np.median(points, axis=0), tag, colour)
    colour = theme.compared[run_groups.index(active_group)]
    simplex_chart.draw_side_legend(
        canvas, box, [("dot", colour, "a run"), ("ring", colour, "start")]
    )
    simplex_chart.draw_corner_probabilities(canvas, plot, active_group.probs.mean(axis=0))
    simplex_chart.draw_footer(canvas, plot, f"means of {active_group.run_count} runs", theme.muted)


def _compute_run_group_regions(body: Box, scene: RunGroupScene) -> Regions:
    if not (scene.run_group.world.is_one_parameter or scene.run_group.world.has_simplex):
        return {"curves": body}
    objective_box, curves_box = body.split_columns([44, 56], widgets.GAP)
    return {"hill": objective_box, "curves": curves_box}


RUN_GROUP_LAYOUT: Layout[RunGroupScene] = Layout(
    compute_regions=_compute_run_group_regions,
    placements=(
        Placement(
            draw_run_group_objective_panel,
            "hill",
            condition=lambda scene: scene.run_group.world.is_one_parameter,
        ),
        Placement(
            draw_run_group_simplex_panel,
            "hill",
            condition=lambda scene: scene.run_group.world.has_simplex,
        ),
        Placement(draw_run_group_curves_panel, "curves"),
    ),
)
