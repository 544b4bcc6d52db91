"""A group of episodes ranked by return, with the weight that GRPO gives each one."""

import numpy as np

from pgviz.records import Episode, Update
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, SMALL, Canvas
from pgviz.ui.charts import Plot, sample_even_indices
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_fixed_number, format_rounded_number
from pgviz.ui.text_layout import truncate_to_width
from pgviz.views.scene import Scene, WorldView

MIN_ROW_HEIGHT = 19
NUMBER_WIDTH = 62


def draw_group_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    assert scene.playhead
    _draw_group_region(canvas, box, scene.view, scene.playhead.update)


def sample_ranked_episodes(update: Update, max_count: int) -> tuple[list[Episode], str]:
    """Return up to `max_count` episodes at evenly spaced ranks by descending return, and a title."""
    ranked = sorted(update.episodes, key=lambda episode: -episode.returns[0])
    episodes = [ranked[index] for index in sample_even_indices(len(ranked), max_count)]
    prefix = "The" if len(episodes) == len(update.lengths) else f"{len(episodes)} of the"
    return episodes, f"{prefix} group of {len(update.lengths):,}"


@cache_region
def _draw_group_region(canvas: Canvas, box: Box, view: WorldView, update: Update) -> None:
    theme, group_size = canvas.theme, len(update.lengths)
    header, table = widgets.get_card_body(box).split_top(22)
    episodes, title = sample_ranked_episodes(update, max(int(table.height // MIN_ROW_HEIGHT), 1))
    widgets.draw_card(canvas, box, f"{title}, ranked")
    if len(update.episodes) == group_size > 1:
        std = np.std([episode.returns[0] for episode in update.episodes], ddof=1)
        widgets.draw_corner_note(canvas, box, f"std {format_rounded_number(std)}")

    label_area, bar_area = table.trim_edges(right=NUMBER_WIDTH + 30).split_columns([64, 36], 14)
    mean = update.mean_return
    max_distance = max(abs(episode.returns[0] - mean) for episode in episodes) or 1
    plot = Plot(bar_area, (mean - max_distance, mean + max_distance), (0, 1))
    y, decimal_count = header.centre[1], 2 if abs(mean) + max_distance < 100 else 0
    canvas.draw_text("return R", (label_area.right, y), theme.muted, align=RIGHT)
    mean_label = f"mean {format_fixed_number(mean, decimal_count)}"
    canvas.draw_text(mean_label, (plot.map_x(mean), y), theme.baseline, align=CENTRE)
    canvas.draw_text("weight w", (table.right, y), theme.muted, align=RIGHT)

    for episode, row in zip(episodes, table.split_rows([1] * len(episodes)), strict=True):
        episode_return, weight = float(episode.returns[0]), float(episode.weights[0])
        y, size = row.centre[1], BODY if row.height > 22 else SMALL
        label = truncate_to_width(
            canvas, view.describe_episode(episode), label_area.width - NUMBER_WIDTH, size
        )
        canvas.draw_text(label, (row.x, y), theme.text, size)
        return_text = format_fixed_number(episode_return, decimal_count)
        canvas.draw_text(return_text, (label_area.right, y), theme.text, size, RIGHT)
        colour, bar_height = theme.get_sign_colour(weight), min(0.6 * row.height, 22)
        left, right = np.sort(plot.map_x(np.array([mean, episode_return])))
        canvas.draw_rect(Box(left, y - bar_height / 2, right - left, bar_height), colour)
        if weight:
            widgets.draw_sign_triangle(canvas, (row.right - NUMBER_WIDTH - 4, y), weight)
        canvas.draw_text(
            format_fixed_number(weight, 2 if abs(weight) < 100 else 0, "+"),
            (row.right, y),
            colour,
            size,
            RIGHT,
        )
    plot.draw_vertical_line(canvas, mean, theme.baseline, 2)
