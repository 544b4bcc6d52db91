"""Tests for `pgviz.app.window`."""

import pygame
import pytest

from pgviz.app.window import compute_centred_rect

PIXEL_FORMATS = {
    "ARGB, as on a Mac": (32, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)),
    "ABGR": (32, (0xFF, 0xFF00, 0xFF0000, 0xFF000000)),
    "RGBA": (32, (0xFF000000, 0xFF0000, 0xFF00, 0xFF)),
    "BGR": (32, (0xFF, 0xFF00, 0xFF0000, 0)),
    "24 bits": (24, (0xFF0000, 0xFF00, 0xFF, 0)),
    "16 bits": (16, (0xF800, 0x7E0, 0x1F, 0)),
}


def test_window_content_is_independent_of_pixel_format(launch, monkeypatch):
    size = 1024, 576

    def capture_frames(get_surface):
        pilot = launch(size=size, draws_every_frame=True)
        return [
            get_surface(pilot.press(key).run_frames(1, 0.2)).copy()
            for key in ("up", "tab", "z", "v")
        ]

    def check_format(name, depth, masks):
        surface = pygame.Surface(size, pygame.SRCALPHA * bool(masks[3]), depth, masks)
        overrides = {"get_surface": lambda _: surface, "flip": lambda _: None}
        with monkeypatch.context() as patch:
            patch.setattr(pygame, "Window", type("Window", (pygame.Window,), overrides))
            actual_frames = capture_frames(lambda _: surface)
        for expected, actual in zip(expected_frames, actual_frames, strict=True):
            surface.blit(expected, (0, 0))
            assert pygame.image.tobytes(actual, "RGBA") == pygame.image.tobytes(surface, "RGBA"), (
                name
            )

    expected_frames = capture_frames(lambda pilot: pilot.window.surface)
    for name, (depth, masks) in PIXEL_FORMATS.items():
        check_format(name, depth, masks)


@pytest.mark.parametrize(
    ("area", "min_width"),
    [
        ((0, 0, 1280, 672), 1024),  # 1080p at 150%, above a taskbar
        ((70, 25, 1370, 875), 1280),
        ((-2560, 0, 2560, 1400), 1800),
        ((0, 0, 800, 600), 700),
    ],
)
def test_new_window_and_title_bar_fit_the_usable_area(area, min_width):
    rect = compute_centred_rect(None, pygame.Rect(area))
    assert pygame.Rect(area).contains(rect.union(rect.move(0, -32)))
    assert rect.width >= min_width


def test_next_display_key_reports_a_single_display(launch):
    assert "only one display" in launch(paused=True).press("shift+f").get_text()
