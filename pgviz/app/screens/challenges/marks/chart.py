"""The chart of a `MarksLevel`: the player's success rate after each episode, and REINFORCE's."""

import numpy as np

from pgviz.app.screens.challenges.widgets import draw_rate_axis
from pgviz.lessons.levels.marks.level import format_success_rate
from pgviz.lessons.levels.marks.puzzle import History, Puzzle
from pgviz.lessons.levels.marks.reinforce import RUN_COUNT, ReinforceCurve
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import RIGHT, Canvas
from pgviz.ui.charts import Plot, compute_ticks, sample_even_indices
from pgviz.ui.geometry import Box, ease_in_out
from pgviz.ui.number_format import format_count, format_number, format_percent

MAX_POINT_COUNT = 80


@cache_region
def draw_success_chart(
    canvas: Canvas,
    box: Box,
    puzzle: Puzzle,
    history: History,
    reinforce: ReinforceCurve | None,
    zoom_progress: float,
) -> None:
    """Draw both curves. `zoom_progress` widens the x-axis from the player's episodes to REINFORCE's."""
    theme = canvas.theme
    widgets.draw_card(canvas, box, "How often the robot reaches the star")
    header, body = widgets.get_card_body(box).split_top(44)
    _draw_legend(canvas, header, history, reinforce)
    ratio = max(reinforce.episode_count / puzzle.max_episodes, 1) if reinforce else 1
    episode_limit = puzzle.max_episodes * ratio ** ease_in_out(zoom_progress)
    plot = Plot(body.trim_edges(46, 14, 8, 22), (0, episode_limit), (0, 1))
    draw_rate_axis(canvas, plot)
    ticks = [tick for tick in compute_ticks((0, episode_limit), 6) if tick < 0.72 * episode_limit]
    x_labels = [(tick, format_number(tick)) for tick in ticks if tick % 1 == 0]
    plot.draw_x_labels(
        canvas, [*x_labels, (episode_limit, format_count(round(episode_limit), "episode"))]
    )
    target = puzzle.target_success_rate
    plot.draw_dashed_horizontal_line(canvas, target, theme.goal)
    position = plot.box.x + 0.85 * plot.box.width, plot.map_y(target) - 11
    canvas.draw_text(f"target {format_percent(target, 0)}", position, theme.goal, align=RIGHT)
    if reinforce and reinforce.episode_count:
        rates = reinforce.success_rates[: int(episode_limit + 1e-6) + 1]
        episodes = sample_even_indices(len(rates), MAX_POINT_COUNT)
        canvas.draw_polyline(plot.map_points(episodes, rates[episodes]), theme.compared[1], 2)
    points = plot.map_points(np.arange(len(history.success_rates)), np.array(history.success_rates))
    if history.marks:
        canvas.draw_polyline(points, theme.text, 2.5)
    canvas.draw_circles(points, 4, theme.text)


def _draw_legend(
    canvas: Canvas, box: Box, history: History, reinforce: ReinforceCurve | None
) -> None:
    theme = canvas.theme
    rate, episodes = format_success_rate(history.success_rates[-1]), len(history.marks)
    entries: list[widgets.LegendEntry] = [
        ("dot", theme.text, f"You: {rate} after {format_count(episodes, 'episode')}"),
        ("line", theme.compared[1], f"REINFORCE: {_describe_curve(reinforce)}"),
    ]
    for row, (kind, colour, text) in zip(box.split_rows([1, 1]), entries, strict=True):
        widgets.draw_swatch(canvas, kind, (row.x + 8, row.centre[1]), colour)
        canvas.draw_text(text, (row.x + 24, row.centre[1]), theme.text, 15)


def _describe_curve(curve: ReinforceCurve | None) -> str:
    if not curve:
        return "training on this lake…"
    rate = format_success_rate(curve.success_rates[-1])
    return f"{rate} after {format_count(curve.episode_count, 'episode')} (median of {RUN_COUNT})"
