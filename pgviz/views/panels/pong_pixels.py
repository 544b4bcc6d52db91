"""The pixels that Pong's policy receives, marked by whether each pushes towards up or down."""

from pgviz.records import Episode
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box
from pgviz.views.panels.agent_view import AttributionLegend, draw_agent_view
from pgviz.views.robot import brighten_colour
from pgviz.worlds.pong import DOWN, HEIGHT, PONG, UP, WIDTH

TITLE = "What it sees"
NOTE_HEIGHT = 22


@cache_region
def draw_pixels_panel(canvas: Canvas, box: Box, episode: Episode, step: int) -> None:
    """Draw the observation at `step` of `episode`."""
    theme, body = canvas.theme, widgets.get_card_body(box).trim_edges(-6, 0, -6, NOTE_HEIGHT)
    _draw_static_layer(canvas, box)
    legend = AttributionLegend(
        (brighten_colour(theme.actions[UP]), brighten_colour(theme.actions[DOWN])),
        ("votes up", "votes down"),
    )
    sign = 1 if episode.actions[step] == UP else -1
    draw_agent_view(canvas, body, episode, step, PONG.images, legend, sign)


@cache_static_layer
def _draw_static_layer(canvas: Canvas, box: Box) -> None:
    widgets.draw_card(canvas, box, TITLE)
    widgets.draw_corner_note(canvas, box, f"{WIDTH} × {HEIGHT} pixels")
    _, footer = widgets.get_card_body(box).split_bottom(NOTE_HEIGHT)
    canvas.draw_text(
        "dark spot: the ball one step ago", footer.centre, canvas.theme.muted, align=CENTRE
    )
