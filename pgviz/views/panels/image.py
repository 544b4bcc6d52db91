"""A lesson card's image."""

import pygame
from PIL import Image

from pgviz.lessons.images import CardImage
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.sprites import Sprite


def draw_card_image(canvas: Canvas, box: Box, image: CardImage) -> None:
    """Draw `image` at the largest size that fits in `box` without distortion."""
    width = min(box.width, box.height * image.aspect_ratio)
    area = Box.from_centre(box.centre, width, width / image.aspect_ratio)
    # `pygame.transform.smoothscale` would darken white, which shows against a white page.
    scaled = Image.fromarray(image.pixels).resize(canvas.to_pixel_rect(area).size)
    surface = pygame.image.frombuffer(scaled.tobytes(), scaled.size, "RGB")
    canvas.draw_sprite(Sprite(surface, 0, 0), (area.x, area.y))


@cache_region
def draw_image_panel(canvas: Canvas, box: Box, image: CardImage | None) -> None:
    """Draw `image` in a panel, which is empty until the image is decoded."""
    widgets.draw_card(canvas, box)
    if image:
        draw_card_image(canvas, box.trim_margin(widgets.GAP), image)
