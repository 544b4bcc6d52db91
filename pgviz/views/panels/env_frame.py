"""The frame that a Gymnasium environment renders: an image, text or an error message."""

from pgviz.envs.rendering import NO_FRAMES_MESSAGE
from pgviz.records import Episode, ImageLayout
from pgviz.ui import widgets
from pgviz.ui.caching import cache_drawing_in_static_layer
from pgviz.ui.canvas import CENTRE, SMALL, Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.sprites import Sprite
from pgviz.views.panels.agent_view import draw_agent_view
from pgviz.views.scene import Playhead

CHARACTER_SIZE = (0.68, 1.2)
"""The width and height of a character in a text frame, at font size 1."""


def draw_rendered_frame(
    canvas: Canvas,
    frame_box: Box,
    playhead: Playhead | None,
    images: tuple[ImageLayout, ...],
    top_margin: float,
) -> None:
    """Draw `playhead.frame`. If the environment cannot render, draw `images[0]` below `top_margin`."""
    frame, error_message = (playhead.frame, playhead.frame_error) if playhead else (None, "")
    if playhead and images and NO_FRAMES_MESSAGE in error_message:
        _draw_frame_background(canvas, frame_box, "", images)
        step = playhead.step + bool(playhead.end_progress)  # the same step as the attributions
        box = frame_box.trim_edges(top=top_margin)
        _draw_observation_as_frame(canvas, box, playhead.episode, step, images[0])
    elif isinstance(frame, Sprite) and not error_message:
        _draw_frame_background(canvas, frame_box, "", frame.surface.size)
        x, y = (round(coordinate * canvas.scale) for coordinate in frame_box.centre)
        image_box = Box(x + frame.x, y + frame.y, *frame.surface.size).scale_coordinates(
            1 / canvas.scale
        )
        _draw_frame_image(canvas, image_box, frame, frame_box.centre)
    else:
        _draw_frame_background(canvas, frame_box, error_message, frame)


@cache_drawing_in_static_layer
def _draw_observation_as_frame(
    canvas: Canvas, box: Box, episode: Episode, step: int, image: ImageLayout
) -> None:
    canvas.draw_rect(box, canvas.theme.panel)
    draw_agent_view(canvas, box.trim_margin(4), episode, step, (image,), None)


@cache_drawing_in_static_layer
def _draw_frame_background(canvas: Canvas, box: Box, error_message: str, content: object) -> None:
    """Clear `box`, and draw `error_message` or a text frame.

    `content` is the frame's text, or an image's size so that a size change invalidates the cache.
    """
    canvas.draw_rect(box, canvas.theme.panel)
    if error_message:
        widgets.draw_paragraph(
            canvas, error_message, box.trim_edges(10, 10, 92, 10), canvas.theme.muted
        )
    elif isinstance(content, str):
        _draw_monospaced_text(canvas, box.trim_margin(6), content)


@cache_drawing_in_static_layer
def _draw_frame_image(canvas: Canvas, box: Box, frame: Sprite, point: Point) -> None:
    """Draw `frame` at `point`. `box` is the image's bounds, which the decorator stores."""
    canvas.draw_sprite(frame, point)


def _draw_monospaced_text(canvas: Canvas, box: Box, text: str) -> None:
    """Draw `text` on a fixed-width character grid, cropped to `box`."""
    lines = text.splitlines() or [""]
    column_count = max(1, *map(len, lines))
    max_size = min(
        box.width / column_count / CHARACTER_SIZE[0], box.height / len(lines) / CHARACTER_SIZE[1]
    )
    font_size = int(clamp(max_size, SMALL, 40))
    width, height = CHARACTER_SIZE[0] * font_size, CHARACTER_SIZE[1] * font_size
    column_count = min(column_count, int(box.width / width))
    lines = lines[: int(box.height / height)]
    for row, line in enumerate(lines):
        y = box.centre[1] + height * (row - (len(lines) - 1) / 2)
        for column, character in enumerate(line[:column_count]):
            x = box.centre[0] + width * (column - (column_count - 1) / 2)
            if not character.isspace():
                canvas.draw_text(character, (x, y), canvas.theme.text, font_size, CENTRE)
