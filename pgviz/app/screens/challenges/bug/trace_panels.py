"""The panels that a program produces: its learning curve, its policy and one episode's numbers."""

from collections.abc import Sequence

import numpy as np

from pgviz.records import Array
from pgviz.training.programs.records import CHECKPOINT_COUNT, STEP_REWARD, Checkpoint, EpisodeTrace
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import CENTRE, Canvas, TextSpan
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count, format_fixed_number, format_number
from pgviz.ui.theme import Theme
from pgviz.views import robot
from pgviz.views.scene import ChartTarget
from pgviz.views.worlds import lake
from pgviz.views.worlds.lake import LakeView

SCORE_RANGE = -2, 1
TARGET_SCORE = 5 * STEP_REWARD + 1
"""The score of the shortest path: five steps on ice, then the goal."""
MAX_STEP_COLUMNS = 10
ROW_LABELS = "action", "reward", "return", "baseline", "weight", "probability %"
STEP_SECONDS, END_STEP_COUNT = 0.3, 3


class SelectCheckpoint(ChartTarget):
    """A mouse target whose x-coordinate selects a checkpoint."""


@cache_region
def draw_curve_panel(
    canvas: Canvas,
    box: Box,
    checkpoints: Sequence[Checkpoint],
    unedited_checkpoints: Sequence[Checkpoint],
    selected_index: int | None,
    update_count: int,
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "Mean score")
    area = widgets.get_card_body(box).trim_edges(26, 8, 2, 24)
    plot = Plot(area, (0, CHECKPOINT_COUNT - 1), SCORE_RANGE)
    plot.draw_y_axis(canvas)
    labels = [(0, "0"), (CHECKPOINT_COUNT - 1, format_count(update_count, "update"))]
    plot.draw_x_labels(canvas, labels)
    plot.draw_dashed_horizontal_line(canvas, TARGET_SCORE, theme.goal)
    canvas.draw_text("best", (area.x + 2, plot.map_y(TARGET_SCORE) - 10), theme.goal)
    if len(unedited_checkpoints) > 1:
        canvas.draw_polyline(_map_scores(plot, unedited_checkpoints), theme.muted, 1)
        widgets.draw_legend(canvas, box, [("line", theme.muted, "before")])
    points = _map_scores(plot, checkpoints)
    canvas.draw_polyline(points, theme.text, 3)
    if selected_index is not None:
        canvas.draw_circle(tuple(points[selected_index]), 5.5, theme.text)
    canvas.add_hotspot(widgets.get_card_body(box), SelectCheckpoint(plot))


def _map_scores(plot: Plot, checkpoints: Sequence[Checkpoint]) -> Array:
    scores = np.array([checkpoint.mean_score for checkpoint in checkpoints])
    return plot.map_points(np.arange(len(scores)), scores)


@cache_region
def draw_policy_panel(
    canvas: Canvas, box: Box, view: LakeView, episode: EpisodeTrace | None, seconds: float
) -> None:
    """Draw the policy's action probabilities, and the robot `seconds` into a loop of `episode`."""
    _draw_policy(canvas, box, view, episode)
    cells = lake.split_grid(_get_grid_box(box))
    step_count = len(episode.actions) if episode else 0
    position = min(seconds / STEP_SECONDS % (step_count + END_STEP_COUNT), step_count)
    if episode is None:
        pose = lake.compute_hop_pose(cells[0], cells[0], 0, 0)
    else:
        step = min(int(position), step_count - 1)
        start, end = episode.trajectory[step : step + 2]
        pose = lake.compute_hop_pose(
            cells[start], cells[end], episode.actions[step], position - step
        )
    robot.draw_robot(canvas, pose, canvas.theme.goal)


@cache_static_layer
def _draw_policy(canvas: Canvas, box: Box, view: LakeView, episode: EpisodeTrace | None) -> None:
    title = f"Policy at update {episode.update_index + 1}" if episode else "Policy"
    widgets.draw_card(canvas, box, title)
    grid = _get_grid_box(box)
    cells = lake.split_grid(grid)
    lake.draw_tiles(canvas, cells, view.holes)
    if episode:
        for cell in view.ice_cells:
            for action, length in enumerate(np.sqrt(episode.probs_before[cell]).tolist()):
                colour = view.get_action_colour(canvas.theme, action)
                lake.draw_action_arrow(canvas, cells[cell], action, length, colour)
    caption = f"Star +1, hole −1, ice {format_number(STEP_REWARD)}.\nLonger arrows are likelier."
    caption_box = Box(box.x + 4, grid.bottom, box.width - 8, box.bottom - grid.bottom - 4)
    widgets.draw_paragraph(canvas, caption, caption_box, canvas.theme.muted, 14, CENTRE)


def _get_grid_box(box: Box) -> Box:
    area = box.trim_edges(10, widgets.TITLE_HEIGHT + 4, 10, 48)
    side = min(area.width, area.height)
    return Box.from_centre(area.centre, side, side)


@cache_region
def draw_episode_panel(canvas: Canvas, box: Box, view: LakeView, episode: EpisodeTrace) -> None:
    """Draw a table of the program's values for the last `MAX_STEP_COLUMNS` steps of `episode`."""
    theme, steps = canvas.theme, range(len(episode.actions))[-MAX_STEP_COLUMNS:]
    subject = f"The last {len(steps)} steps of an episode" if steps.start else "An episode"
    widgets.draw_card(canvas, box, f"{subject} in update {episode.update_index + 1}")
    widgets.draw_corner_note(canvas, box, canvas.filter_hint("← → or click the curve for others"))
    body = box.trim_edges(widgets.PADDING, widgets.TITLE_HEIGHT - 2, 8, 6)
    ys = [row.centre[1] for row in body.split_rows([1] * len(ROW_LABELS))]
    for label, y in zip(ROW_LABELS, ys, strict=True):
        canvas.draw_text(label, (body.x, y), theme.muted)
    columns = body.trim_edges(left=92).split_columns([1] * MAX_STEP_COLUMNS)
    for step, column in zip(steps, columns, strict=False):
        x = column.centre[0]
        view.draw_action_glyph(canvas, (x, ys[0]), episode.actions[step], 17)
        for (text, colour), y in zip(
            _format_step(canvas.theme, episode, step), ys[1:], strict=True
        ):
            canvas.draw_text(text, (x, y), colour, align=CENTRE)


def _format_step(theme: Theme, episode: EpisodeTrace, step: int) -> list[TextSpan]:
    """Return the reward, return, baseline, weight and probability change of `step`."""
    index = episode.trajectory[step], episode.actions[step]
    before, after = (
        round(100 * probs[index]) for probs in (episode.probs_before, episode.probs_after)
    )
    return_text = "?" if episode.returns is None else _format_value(episode.returns[step])
    weight_span = "?", theme.text
    if episode.weights is not None:
        weight = episode.weights[step]
        arrow = "▲" if weight > 0 else "▼" if weight < 0 else ""
        weight_span = arrow + _format_value(abs(weight)), theme.get_sign_colour(weight)
    return [
        (_format_value(episode.rewards[step]), theme.text),
        (return_text, theme.text),
        (_format_value(episode.baselines[step]), theme.text),
        weight_span,
        (f"{before}→{after}", theme.get_sign_colour(after - before)),
    ]


def _format_value(value: float) -> str:
    return format_fixed_number(value, 2) if abs(value) < 100 else f"{value:.0e}"
