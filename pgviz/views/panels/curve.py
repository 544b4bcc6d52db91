"""The learning curve, with the goal, setting changes, inactive branches and the displayed update."""

from itertools import chain, repeat

import numpy as np

from pgviz.envs.metrics import SUCCESS_KEY
from pgviz.records import Array
from pgviz.runs.changes import Change
from pgviz.settings import Settings
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import RIGHT, SMALL, Canvas
from pgviz.ui.charts import Plot, Range, round_range
from pgviz.ui.geometry import Box, make_star_outline
from pgviz.ui.number_format import format_rounded_number
from pgviz.ui.text_layout import truncate_to_width
from pgviz.views.curve_chart import (
    MAX_POINTS,
    compute_range_with_goal,
    compute_smoothed_returns,
    draw_goal_line,
    draw_imitation_bands,
    draw_teacher_line,
    draw_update_axis,
    list_teacher_scores,
)
from pgviz.views.episode_metrics import (
    LengthCurve,
    find_length_curve,
    format_metrics,
)
from pgviz.views.imitation import get_teacher_name
from pgviz.views.scene import RunSnapshot, Scene, SeekUpdate
from pgviz.views.setting_labels import format_setting_change, list_setting_differences
from pgviz.worlds.demonstrations import LOSS_KEY

MAX_BRANCH_POINTS = 100
MAX_METRIC_LABELS = 2
MAX_DRAWN_BRANCHES = 12
"""The maximum number of inactive branches drawn. More branches would obscure the active run."""
Branches = tuple[RunSnapshot, ...]


def draw_curve_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    displayed_update = scene.playhead.update.number if scene.playhead else None
    _draw_curve_region(canvas, box, scene.run, scene.inactive_branches, displayed_update)


@cache_region
def _draw_curve_region(
    canvas: Canvas, box: Box, run: RunSnapshot, branches: Branches, displayed_update: int | None
) -> None:
    theme, history, goal = canvas.theme, run.history, run.world.goal
    indices, smoothed_scores = compute_smoothed_returns(run)
    scores = history.compute_returns(indices)[:, 0]
    area = widgets.get_card_body(box).trim_edges(left=54, top=8, right=4, bottom=22)
    plot = Plot(
        area,
        _compute_update_range(run, branches),
        _compute_score_range(run, scores, smoothed_scores),
    )
    _draw_curve_static_layer(canvas, box, plot, goal, branches, run.settings)
    canvas.add_hotspot(area, SeekUpdate(plot))
    changes = [change for change in run.changes if change.update <= run.update_count]
    changes_by_x = _map_changes_to_x(plot, changes)
    if (losses := history.metrics.get(LOSS_KEY, np.zeros(0))).size and not np.isnan(losses[0]):
        changes_by_x[round(plot.map_x(0))] = Change(0, "imitate_until", 1)  # labels the shading
    draw_imitation_bands(canvas, plot, run)
    for teacher_score in list_teacher_scores(run).tolist():
        label = f"teacher ({get_teacher_name(run.settings)}) {format_rounded_number(teacher_score)}"
        draw_teacher_line(
            canvas, plot, teacher_score, label, plot.map_points(indices, smoothed_scores), goal
        )
    for change in changes_by_x.values():
        plot.draw_vertical_line(canvas, change.update, theme.fade_colour(theme.muted, 0.55))
    if run.update_count:
        canvas.draw_circles(
            plot.map_points(indices, scores), 1.7, theme.fade_colour(theme.muted, 0.6)
        )
        canvas.draw_polyline(plot.map_points(indices, smoothed_scores), theme.text, 3)
    if length_curve := find_length_curve(run):
        _draw_episode_lengths(canvas, plot, length_curve)
    elif history.metrics.keys() - {LOSS_KEY} and run.update_count:
        update = run.update_count - 1 if displayed_update is None else displayed_update
        _draw_info_metrics(canvas, plot, run, indices, update)
    _draw_change_labels(canvas, plot, changes_by_x)
    if (solved_update := history.solved_at[0]) >= 0:
        canvas.draw_polygon(
            make_star_outline(9), (plot.map_x(solved_update), plot.map_y(goal)), theme.goal
        )
    if displayed_update is not None:
        score = history.compute_returns(np.array([displayed_update]))[0, 0]
        canvas.draw_ring((plot.map_x(displayed_update), plot.map_y(score)), 6, theme.text)


def _draw_episode_lengths(canvas: Canvas, plot: Plot, length_curve: LengthCurve) -> None:
    """Draw `length_curve` on a separate y scale, labelled with the first and last values."""
    theme, (updates, means) = canvas.theme, length_curve
    length_plot = Plot(plot.box.trim_edges(top=12), plot.x_range, (0, means.max()))
    canvas.draw_dashed_line(length_plot.map_points(updates, means), theme.text, 2)
    label = f"episode length {format_rounded_number(means[0])} → {format_rounded_number(means[-1])}"
    _draw_line_label(canvas, plot, plot.box.y + plot.box.height / 3, ("dashes", theme.text, label))


def _draw_line_label(canvas: Canvas, plot: Plot, y: float, entry: widgets.LegendEntry) -> None:
    """Draw the swatch and label of `entry` at the right edge of `plot`."""
    kind, colour, label = entry
    left = canvas.draw_text(label, (plot.box.right, y), colour, align=RIGHT).x
    widgets.draw_swatch(canvas, kind, (left - 14, y), colour)


def _draw_info_metrics(
    canvas: Canvas, plot: Plot, run: RunSnapshot, indices: Array, update: int
) -> None:
    """Draw the success rate from 0 to 1 over the plot's height, and label the metrics of `update`."""
    theme, metrics = canvas.theme, run.history.metrics
    has_rate = SUCCESS_KEY in metrics
    if has_rate:
        rate_plot = Plot(plot.box, plot.x_range, (0, 1))
        canvas.draw_dashed_line(
            rate_plot.map_points(indices, metrics[SUCCESS_KEY][indices].clip(0, 1)), theme.text, 2
        )
    means = {name: float(values[update]) for name, values in metrics.items()}
    for index, label in enumerate(format_metrics(means)[:MAX_METRIC_LABELS]):
        y = plot.box.y + plot.box.height / 2 + 18 * index
        kind: widgets.SwatchKind = "dashes" if has_rate and index == 0 else "none"
        _draw_line_label(canvas, plot, y, (kind, theme.text, label))


def _compute_update_range(run: RunSnapshot, branches: Branches) -> Range:
    """Return the x range, covering `run.original_run` or else `branches` up to twice `run.update_count`."""
    max_branch_length = max((branch.update_count for branch in branches), default=0)
    extended_length = (
        run.original_run.update_count
        if run.original_run
        else min(max_branch_length, 2 * run.update_count)
    )
    return round_range(0, max(20, run.update_count, extended_length))


def _compute_score_range(run: RunSnapshot, scores: Array, smoothed_scores: Array) -> Range:
    """Return the y range, excluding the lowest 5% of `scores` as outliers."""
    # In a long run, truncate `scores` to a multiple of 50 so that the y range changes less often.
    stable_scores = scores[: len(scores) // 50 * 50] if run.update_count > MAX_POINTS else scores
    inliers, max_score = np.sort(stable_scores)[len(stable_scores) // 20 :], np.sort(scores)[-1:]
    original_scores = (
        compute_smoothed_returns(run.original_run, max_points=MAX_BRANCH_POINTS)[1]
        if run.original_run
        else smoothed_scores
    )
    return compute_range_with_goal(
        run.world.goal,
        inliers,
        max_score,
        smoothed_scores,
        original_scores,
        list_teacher_scores(run),
    )


@cache_static_layer
def _draw_curve_static_layer(
    canvas: Canvas, box: Box, plot: Plot, goal: float, branches: Branches, settings: Settings
) -> None:
    theme = canvas.theme
    widgets.draw_card(
        canvas, box, "Against the script" if settings.opponent == "self" else "Learning curve"
    )
    plot.draw_y_axis(canvas)
    draw_update_axis(
        canvas, plot, max_count=5 if plot.x_range[1] < 1e5 and plot.box.width > 280 else 3
    )
    entries: list[widgets.LegendEntry] = [("line", theme.text, "score")]
    entries.append(
        ("line", theme.compared[0], "ghost" + canvas.filter_hint(" (G)"))
        if branches
        else ("ring", theme.text, "on stage")
    )
    if box.width < 440:  # only two legend entries fit
        del entries[0]
    widgets.draw_legend(canvas, box, [*entries, *draw_goal_line(canvas, plot, goal)])
    _draw_inactive_branches(canvas, plot, branches, settings)


def _draw_inactive_branches(
    canvas: Canvas, plot: Plot, branches: Branches, settings: Settings
) -> None:
    """Draw the curves of `branches`.

    The most recent branches have distinct colours and labels that list the differences from
    `settings`.
    """
    theme, faded_colour = canvas.theme, canvas.theme.fade_colour(canvas.theme.muted, 0.5)
    latest_first = list(
        zip(reversed(branches), chain(theme.compared, repeat(faded_colour)), strict=False)
    )
    for branch, colour in reversed(latest_first):
        curve = compute_smoothed_returns(
            branch, max_points=MAX_BRANCH_POINTS, last_update=plot.x_range[1]
        )
        canvas.draw_polyline(plot.map_points(*curve), colour, 1.5)
    # Draw labels at the bottom right, above the change labels, to avoid an increasing curve.
    y = plot.box.bottom - 30
    for branch, colour in latest_first[: len(theme.compared)]:
        name = ", ".join(list_setting_differences(branch.settings, settings))
        if name and y > plot.box.y + plot.box.height / 3:
            label = truncate_to_width(canvas, name, plot.box.width / 2, SMALL)
            _draw_line_label(canvas, plot, y, ("line", colour, label))
            y -= 18


def _map_changes_to_x(plot: Plot, changes: list[Change]) -> dict[int, Change]:
    """Return `changes` keyed by screen x-coordinate, keeping only the last of any overlapping changes."""
    # Sort "method" last, because a method change implies the other changes at the same update.
    changes.sort(key=lambda change: (change.update, change.setting == "method"))
    distinct_changes = {round(plot.map_x(change.update) / 6): change for change in changes}
    return {round(plot.map_x(change.update)): change for change in distinct_changes.values()}


def _draw_change_labels(canvas: Canvas, plot: Plot, changes_by_x: dict[int, Change]) -> None:
    """Label the changes in `changes_by_x`, latest first, skipping labels that do not fit."""
    theme = canvas.theme
    max_right = plot.box.right
    for x, change in reversed(changes_by_x.items()):
        label = format_setting_change(change.setting, change.value)
        width = canvas.measure_text(label) + 8
        left = x + 1 if x + width < max_right else x - width
        if left >= plot.box.x and left + width <= max_right:
            label_box = Box(left, plot.box.bottom - 20, width, 19)
            canvas.draw_rect(label_box, theme.panel)
            canvas.draw_text(label, (left + 4, label_box.centre[1]), theme.muted)
            max_right = min(left, x) - 16
