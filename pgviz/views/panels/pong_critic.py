"""The critic's value of each state of a Pong point, drawn along the ball's path."""

import numpy as np

from pgviz.records import Episode
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_signed_number
from pgviz.views.pong_court import locate_episode
from pgviz.worlds.pong import HEIGHT, WIDTH

TITLE = "What the critic expects"
TRAIL_STEPS = 42
"""The number of steps shown, which is one crossing of the court in each direction."""
MIN_RADIUS, MAX_RADIUS = 3, 8
LEGEND_HEIGHT = 30


@cache_region
def draw_critic_path_panel(canvas: Canvas, box: Box, episode: Episode, step: int) -> None:
    theme, field = canvas.theme, _get_field(box).trim_margin(MAX_RADIUS)
    _draw_static_layer(canvas, box)
    value_text = format_signed_number(round(float(episode.baselines[step]), 2))
    widgets.draw_corner_note(canvas, box, f"V(s) = {value_text}")
    steps = slice(max(step - TRAIL_STEPS, 0), step + 1)
    fractions = locate_episode(episode)[steps, 0] / (WIDTH - 1, HEIGHT - 1)
    points, values = field[:2] + fractions * field[2:], episode.baselines[steps]
    radii = np.interp(np.abs(values), (0, 1), (MIN_RADIUS, MAX_RADIUS))
    for point, value, radius in zip(points.tolist(), values, radii.tolist(), strict=True):
        (canvas.draw_ring if value < 0 else canvas.draw_circle)(point, radius, theme.baseline)
    canvas.draw_ring(point, MAX_RADIUS + 3, theme.text)


def _get_field(box: Box) -> Box:
    return widgets.get_card_body(box).trim_edges(bottom=LEGEND_HEIGHT - 6)


@cache_static_layer
def _draw_static_layer(canvas: Canvas, box: Box) -> None:
    colour = canvas.theme.baseline
    widgets.draw_card(canvas, box, TITLE)
    canvas.draw_rounded_rect(_get_field(box), canvas.theme.background, 8)
    entries: list[widgets.LegendEntry] = [
        ("none", colour, "along the ball's path:"),
        ("dot", colour, "V > 0"),
        ("ring", colour, "V < 0"),
    ]
    widgets.draw_legend(canvas, box.split_bottom(LEGEND_HEIGHT + 6)[1], entries)
