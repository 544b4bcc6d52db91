"""The compact learning curve in the stage view's header."""

import math

import numpy as np

from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, Canvas
from pgviz.ui.charts import Plot, round_range
from pgviz.ui.geometry import Box, make_star_outline
from pgviz.ui.number_format import format_number, format_rounded_number
from pgviz.views.curve_chart import (
    compute_smoothed_returns,
    draw_imitation_bands,
    draw_teacher_line,
    list_teacher_scores,
)
from pgviz.views.episode_metrics import (
    compute_mean_length,
    find_length_curve,
)
from pgviz.views.scene import RunSnapshot, Scene, SeekUpdate

COMPACT_POINT_COUNT = 64


def draw_score_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    displayed_update = (
        scene.playhead.update.number if scene.playhead else scene.run.update_count - 1
    )
    _draw_score_region(canvas, box, scene.run, min(displayed_update, scene.run.update_count - 1))


@cache_region
def _draw_score_region(canvas: Canvas, box: Box, run: RunSnapshot, displayed_update: int) -> None:
    """Draw the compact learning curve. Updates after `displayed_update` are faded and unlabelled,
    but clickable.
    """
    theme, goal = canvas.theme, run.world.goal
    current_value = (
        run.history.compute_moving_averages(np.array([displayed_update]))[0, 0]
        if displayed_update >= 0
        else -math.inf
    )
    is_solved = 0 <= run.history.solved_at[0] <= displayed_update and current_value >= goal
    frame, full_run = box.trim_edges(top=9, bottom=3), run.original_run or run
    indices, means = compute_smoothed_returns(full_run, max_points=COMPACT_POINT_COUNT)
    score_text = None
    if displayed_update >= 0 and (length_curve := find_length_curve(full_run)):
        indices, means = length_curve
        score_text = format_rounded_number(current_value)
        current_value = compute_mean_length(run, displayed_update)
        goal = math.inf
    teacher_scores = list_teacher_scores(run)
    values = np.concatenate([means, [goal] * (goal < math.inf), teacher_scores])
    y_range = round_range(values.min(), values.max()) if len(means) else (goal - 1, goal)
    area = frame.trim_edges(left=132, top=10, right=96, bottom=10)
    plot = Plot(area, round_range(0, max(20, full_run.update_count)), y_range)
    _draw_score_static_layer(
        canvas,
        box,
        frame,
        plot.map_y(goal) if goal < math.inf else None,
        area,
        goal,
        bool(is_solved),
        score_text,
    )
    canvas.add_hotspot(area.trim_margin(-10), SeekUpdate(plot))
    if displayed_update < 0:
        canvas.draw_text("–", (frame.x + 16, frame.y + 43), theme.text, 26, bold=True)
        return

    draw_imitation_bands(canvas, plot, run)
    points = plot.map_points(indices, means)
    for teacher_score in teacher_scores.tolist():
        draw_teacher_line(canvas, plot, teacher_score, "teacher", points, goal)
    current_point = plot.map_points(displayed_update, current_value)
    past_changes = (change for change in run.changes if change.update <= displayed_update)
    changes_by_x = {round(plot.map_x(change.update)): change for change in past_changes}
    for change in changes_by_x.values():
        plot.draw_vertical_line(canvas, change.update, theme.grid, 1.5)
    canvas.draw_polyline(
        np.vstack([current_point, points[indices > displayed_update]]),
        theme.fade_colour(theme.muted, 0.45),
        1.5,
    )
    canvas.draw_polyline(
        np.vstack([points[indices < displayed_update], current_point]), theme.text, 2.2
    )
    canvas.draw_circles(current_point, 4.5, theme.text)
    canvas.draw_text(
        format_rounded_number(current_value),
        (frame.x + 16, frame.y + 43),
        theme.text,
        26,
        bold=True,
    )


@cache_static_layer
def _draw_score_static_layer(
    canvas: Canvas,
    box: Box,
    frame: Box,
    goal_y: float | None,
    area: Box,
    goal: float,
    is_solved: bool,
    score_text: str | None,
) -> None:
    """Draw the frame and labels. If `score_text` is not None, the curve shows episode length."""
    theme = canvas.theme
    canvas.clear_rect(box)
    canvas.draw_rounded_rect(frame, theme.background, 14)
    title = "average score" if score_text is None else "episode length"
    canvas.draw_text(title, (frame.x + 16, frame.y + 17), theme.muted, 15)
    if score_text is not None:
        x, text_colour = area.right + 12, theme.goal if is_solved else theme.text
        canvas.draw_text(
            "solved" if is_solved else "score",
            (x, frame.y + 17),
            text_colour if is_solved else theme.muted,
            15,
        )
        canvas.draw_text(score_text, (x, frame.y + 43), text_colour, 20, bold=True)
    if goal_y is not None:
        canvas.draw_dashed_line([(area.x, goal_y), (area.right, goal_y)], theme.goal)
        x = area.right + 12
        canvas.draw_polygon(make_star_outline(8), (x + 8, frame.y + 19), theme.goal)
        canvas.draw_text(
            "solved" if is_solved else "goal", (x + 21, frame.y + 19), theme.goal, BODY
        )
        canvas.draw_text(format_number(goal), (x, frame.y + 43), theme.goal, 20, bold=True)
