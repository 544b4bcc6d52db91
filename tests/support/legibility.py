"""Checks of text size, clipping, overlap and colour contrast."""

import numpy as np
import pygame

from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box

WINDOW_SIZES = [(1024, 768), (1280, 720)]


def assert_text_is_legible(pilot):
    """Assert that all text on screen is at least size 14, unclipped and not overlapping."""
    text_items = pilot.collect_text_items()
    assert len(text_items) > 5
    for text, box, size, _, clip in text_items:
        assert size >= 14, text
        assert clip.trim_margin(-1).contains_point((box.x, box.y)), text
        assert clip.trim_margin(-1).contains_point((box.right, box.bottom)), text
    areas = [pygame.FRect(box.trim_margin(0.5)) for _, box, *_ in text_items]
    for index, area in enumerate(areas):
        overlapping = [text_items[other][0] for other in area.collidelistall(areas[:index])]
        assert not overlapping, (text_items[index][0], overlapping)


def to_linear_rgb(colour):
    channels = np.array(colour) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def compute_contrast_ratio(first, second):
    """Return the WCAG contrast ratio of the sRGB colours `first` and `second`."""
    min_luminance, max_luminance = sorted(
        to_linear_rgb(colour) @ [0.2126, 0.7152, 0.0722] + 0.05 for colour in (first, second)
    )
    return max_luminance / min_luminance


def assert_text_has_contrast(pilot, monkeypatch):
    """Assert that all text is legible and has a contrast of at least 4.5 with the pixels behind it."""
    draw_text, contrasts = Canvas.draw_text, []

    def record_contrast(canvas, text, position, colour, size=14, align=0, bold=False):
        width = canvas.measure_text(text, size, bold)
        area = canvas.to_pixel_rect(
            Box(position[0] - width * align, position[1] - size / 2, width, size)
        )
        if text.strip():
            background_pixels = pygame.surfarray.array3d(canvas.surface.subsurface(area)).reshape(
                -1, 3
            )
            contrasts.append(
                (compute_contrast_ratio(colour, np.median(background_pixels, axis=0)), text)
            )
        return draw_text(canvas, text, position, colour, size, align, bold)

    with monkeypatch.context() as patch:
        patch.setattr(Canvas, "draw_text", record_contrast)
        assert_text_is_legible(pilot)
    assert min(contrasts)[0] >= 4.5, min(contrasts)


# Machado, Oliveira and Fernandes (2009), at full severity, in linear RGB.
COLOUR_BLINDNESS_MATRICES = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def to_cielab(rgb):
    rgb_to_xyz = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    x, y, z = np.cbrt(rgb_to_xyz @ rgb.clip(0, 1) / rgb_to_xyz.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])
