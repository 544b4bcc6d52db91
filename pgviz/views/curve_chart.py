"""The parts shared by every plot of score against update index."""

import math

import numpy as np

from pgviz.records import Array
from pgviz.runs.history import EPISODES_TO_SOLVE
from pgviz.ui import widgets
from pgviz.ui.canvas import Canvas
from pgviz.ui.charts import Plot, Range, compute_ticks, round_range, sample_strided_indices
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_number
from pgviz.views.scene import RunSnapshot
from pgviz.worlds.demonstrations import LOSS_KEY, compute_teacher_score

MAX_POINTS = 200


def compute_smoothed_returns(
    run: RunSnapshot,
    first_update: int = 0,
    max_points: int = MAX_POINTS,
    last_update: float = math.inf,
) -> tuple[Array, Array]:
    """Return up to `max_points` update indices of `run`, and the moving-average return at each index.

    The window size is the larger of `EPISODES_TO_SOLVE` and 1% of the episode count.
    """
    update_count = int(min(run.update_count, last_update + 1))
    indices = first_update + sample_strided_indices(update_count - first_update, max_points)
    window_size = max(
        EPISODES_TO_SOLVE, run.history.episode_count * update_count // (100 * run.update_count or 1)
    )
    return indices, run.history.compute_moving_averages(indices, window_size)[:, 0]


def compute_range_with_goal(goal: float, *scores: Array) -> Range:
    """Return a range that includes zero, all `scores`, and a finite `goal`."""
    values = np.concatenate([[0, goal if goal < math.inf else 0], *scores])
    return round_range(values.min(), values.max())


def draw_update_axis(canvas: Canvas, plot: Plot, max_count: int) -> None:
    first_tick, *other_ticks = compute_ticks(plot.x_range, max_count)
    plot.draw_x_labels(
        canvas,
        [
            (first_tick, f"update {format_number(first_tick)}"),
            *((x, format_number(x)) for x in other_ticks),
        ],
    )


def draw_goal_line(canvas: Canvas, plot: Plot, goal: float) -> list[widgets.LegendEntry]:
    """Draw a horizontal line at `goal` and return the legend entries. Return [] if `goal` is infinite."""
    if goal == math.inf:
        return []
    plot.draw_dashed_horizontal_line(canvas, goal, canvas.theme.goal)
    return [("dashes", canvas.theme.goal, f"goal {format_number(goal)}")]


def draw_imitation_bands(canvas: Canvas, plot: Plot, run: RunSnapshot) -> None:
    is_imitation = ~np.isnan(run.history.metrics.get(LOSS_KEY, np.zeros(0)))
    edges = np.flatnonzero(np.diff(is_imitation, prepend=False, append=False))
    for left, right in plot.map_x(edges).reshape(-1, 2).tolist():
        band = plot.box._replace(x=left, width=right - left)
        canvas.draw_translucent_rect(band, canvas.theme.muted, 0.18)


def list_teacher_scores(run: RunSnapshot) -> Array:
    """Return the teacher's mean score as an array, which is empty if there is no teacher."""
    score = compute_teacher_score(run.settings)
    return np.array([] if score is None else [score])


def draw_teacher_line(
    canvas: Canvas, plot: Plot, score: float, label: str, curve_points: Array, goal: float
) -> None:
    """Draw a line at the teacher's mean `score`, with `label` where it best avoids the curve and `goal`."""
    y, area, width = plot.map_y(score), plot.box, canvas.measure_text(label)
    plot.draw_horizontal_line(canvas, score, canvas.theme.muted)
    candidates = [
        Box(left, top, width, 16)
        for top in (y + 2, y - 18)
        for left in (area.right - width - 4, area.x + 6)
        if area.y - 10 <= top <= area.bottom - 6
    ]

    def measure_overlap(box: Box) -> tuple[bool, int]:
        covered_points = filter(box.trim_margin(-3).contains_point, curve_points.tolist())
        return box.y < plot.map_y(goal) < box.bottom, len([*covered_points])

    if label_box := min(candidates, key=measure_overlap, default=None):
        canvas.draw_text(label, (label_box.x, label_box.centre[1]), canvas.theme.muted)
