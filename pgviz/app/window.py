"""The operating system window (invisible in headless mode) and display selection."""

import ctypes
import os
import re
import sys
from contextlib import suppress
from functools import cache

import pygame

from pgviz.ui import sdl
from pgviz.ui.canvas import (
    DESIGN_SIZE,
    Canvas,
    Hotspot,
    compute_fit_scale,
    is_opaque_rgb,
    make_opaque_surface,
)
from pgviz.ui.geometry import Box, Point, merge_rects
from pgviz.ui.sprites import Sprite
from pgviz.ui.theme import Theme
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import get_asset_path

Size = tuple[int, int]

TITLE_BAR_HEIGHT, BORDER_WIDTH = 40, 16
"""The estimated sizes of the window decorations. SDL cannot measure these before a window exists."""
LARGE_DESKTOP_FRACTION = 0.8
NO_DISPLAY_MESSAGE = (
    "Cannot open a window: no display is available. Run with --headless, or use `pgviz train`."
)
MIN_WINDOW_SIZE = (1024, 576)


class Window:
    def __init__(self, size: Size | None, display: int = 0) -> None:
        """Open a window on `display`. If `size` is None, compute a size from the display's bounds."""
        self.hotspots: list[Hotspot] = []
        self.panels: list[Box] = []
        self._size = size
        self._scale = 1.0
        self._layout_key: object = None
        self._offscreen_surface = make_opaque_surface((1, 1))
        self._overlay: Sprite | None = None
        self._open_on_display(display)

    def _open_on_display(self, display: int) -> None:
        rect = prepare_window_rect(display, self._size)
        is_windows = sys.platform == "win32"
        self._window = pygame.Window(
            "pgviz", rect.size, rect.topleft, resizable=True, allow_high_dpi=True, hidden=is_windows
        )
        if is_windows:
            sdl.disable_windows_ime(self._window)
            self._window.show()
        self._window.minimum_size = (
            min(MIN_WINDOW_SIZE[0], rect.width),
            min(MIN_WINDOW_SIZE[1], rect.height),
        )
        self._window.set_icon(pygame.image.load(get_asset_path("icon.png")))
        self._display = display
        self._canvas: Canvas | None = None
        self._is_fullscreen = self._has_hand_cursor = False

    def move_to_next_display(self) -> None:
        """Reopen on the next display. A program cannot move a window on Wayland or between X screens."""
        display = get_next_display(self._window, self._display)
        self.close()
        self._open_on_display(display)

    @property
    def surface(self) -> pygame.Surface:
        """The drawing surface, which is opaque RGB regardless of the window's pixel format."""
        window_surface = self._window.get_surface()
        # A window manager may ignore the minimum size.
        is_too_small = (
            window_surface.width < MIN_WINDOW_SIZE[0] // 4
            or window_surface.height < MIN_WINDOW_SIZE[1] // 4
        )
        if is_opaque_rgb(window_surface) and not is_too_small:
            return window_surface
        size = MIN_WINDOW_SIZE if is_too_small else window_surface.size
        if self._offscreen_surface.size != size:
            self._offscreen_surface = make_opaque_surface(size)
        return self._offscreen_surface

    def prepare_canvas(self, theme: Theme, magnification: float, layout_key: object) -> Canvas:
        """Return the canvas for this frame, cleared if `layout_key` has changed."""
        surface, canvas = self.surface, self._canvas
        if canvas and (canvas.surface is not surface or canvas.pixel_size != surface.size):
            canvas = None
        if canvas is None or self._layout_key != layout_key:
            previous_canvas = canvas
            canvas = Canvas(surface, theme, compute_fit_scale(surface) * magnification)
            if previous_canvas:
                # Reuse the surface, since allocation is slow.
                canvas.static_layer_surface = previous_canvas.static_layer_surface
            self._canvas, self._layout_key = canvas, layout_key
            surface.fill(theme.background)
        self.hotspots, self.panels = canvas.hotspots, canvas.panels = [], []
        return canvas

    def invalidate_canvas(self) -> None:
        self._canvas = None

    def mark_surface_dirty(self) -> None:
        """Add the entire surface to `dirty_rects`, after a `WINDOWEXPOSED` event."""
        if self._canvas:
            self._canvas.dirty_rects.append(self.surface.get_rect())

    def present_frame(self, overlay: Sprite | None = None) -> None:
        """Copy the dirty rectangles to the screen, with `overlay` on top. The canvas pixels are
        preserved.
        """
        if (canvas := self._canvas) is None:
            return
        self._scale, areas, canvas.dirty_rects = canvas.scale, canvas.dirty_rects, []
        if overlay is not self._overlay:
            areas += [sprite.rect for sprite in (overlay, self._overlay) if sprite]
            self._overlay = overlay
        if overlay is None:
            self._update_screen(canvas.surface, merge_rects(areas))
        elif areas:
            covered_pixels = make_opaque_surface(overlay.rect.size)
            covered_pixels.blit(canvas.surface, (0, 0), overlay.rect)
            canvas.surface.blit(overlay.surface, overlay.rect)
            self._update_screen(canvas.surface, merge_rects(areas))
            canvas.surface.blit(covered_pixels, overlay.rect)

    def _update_screen(self, source: pygame.Surface, areas: list[pygame.Rect]) -> None:
        # Xlib exits the process if an area extends beyond the window.
        areas = [*filter(None, map(source.get_rect().clip, areas))]
        if (window_surface := self._window.get_surface()) is not source:
            window_surface.blits([(source, area, area) for area in areas])
        # On X11 the CPU copies the pixels, and a full 4K window takes a quarter of the frame time.
        if areas and pygame.display.get_driver() == "x11":
            sdl.update_window_rects(self._window, areas)
        elif areas:
            self._window.flip()

    def set_fullscreen(self, is_fullscreen: bool) -> None:
        if is_fullscreen != self._is_fullscreen:
            self._is_fullscreen = is_fullscreen
            self.invalidate_canvas()
            if is_fullscreen:
                self._window.set_fullscreen(desktop=True)
            else:
                self._window.set_windowed()

    def set_title(self, title: str) -> None:
        if title != self._window.title:
            self._window.title = title

    def set_hand_cursor(self, is_enabled: bool) -> None:
        if is_enabled != self._has_hand_cursor:
            self._has_hand_cursor = is_enabled
            cursor = pygame.SYSTEM_CURSOR_HAND if is_enabled else pygame.SYSTEM_CURSOR_ARROW
            with suppress(pygame.error):  # an invisible window has no cursors
                pygame.mouse.set_cursor(cursor)

    def convert_to_design_units(self, position: Point) -> Point:
        """Convert a mouse `position` from window points (not pixels, on a HiDPI display) to design units."""
        ratio = self.surface.width / self._window.size[0] / self._scale
        return position[0] * ratio, position[1] * ratio

    def resize(self, size: Size) -> None:
        self._window.size = size

    def close(self) -> None:
        self._window.destroy()


def start_display(headless: bool) -> None:
    """Initialise only pygame's video subsystem. `pygame.init()` warns if no audio device exists."""
    if headless:
        os.environ["SDL_VIDEODRIVER"] = "dummy"
    os.environ.setdefault("SDL_WINDOWS_DPI_SCALING", "1")  # native resolution on a scaled display
    os.environ["SDL_VIDEO_X11_WMCLASS"] = "pgviz"
    sdl.disable_linux_ime()
    try:
        pygame.display.init()
    except pygame.error:
        raise BadInputError(NO_DISPLAY_MESSAGE) from None
    driver = pygame.display.get_driver()
    if driver in ("dummy", "offscreen") and "SDL_VIDEODRIVER" not in os.environ:
        raise BadInputError(NO_DISPLAY_MESSAGE)
    if driver == "x11":  # X11 can display the surface directly, without OpenGL
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")


def count_displays() -> int:
    return _count_x_screens() if _has_separate_x_screens() else pygame.display.get_num_displays()


def get_next_display(window: pygame.Window, initial_display: int) -> int:
    """Return the index of the display after the display that currently contains `window`."""
    display = initial_display if _has_separate_x_screens() else sdl.get_display_index(window)
    return (display + 1) % count_displays()


def prepare_window_rect(display: int, size: Size | None) -> pygame.Rect:
    """Return the rectangle of a new window on `display`, switching X screen if necessary."""
    if display >= count_displays():
        raise BadInputError(
            f"--display must be less than the display count ({count_displays()}), got --display {display}."
        )
    if _has_separate_x_screens():
        _restart_on_x_screen(display)
        display = 0
    return compute_centred_rect(size, sdl.get_usable_bounds(display))


def compute_centred_rect(size: Size | None, area: pygame.Rect) -> pygame.Rect:
    """Return a rectangle of `size` centred in `area`, with the top left corner clamped to `area`."""
    width, height = size or _compute_default_size(area)
    free_width, free_height = max(area.width - width, 0), max(area.height - height, 0)
    top = min(free_height, (free_height + TITLE_BAR_HEIGHT) // 2)
    return pygame.Rect(area.x + free_width // 2, area.y + top, width, height)


def _compute_default_size(area: pygame.Rect) -> Size:
    width, height = DESIGN_SIZE
    max_scale = min(
        (area.width - BORDER_WIDTH) / width,
        (area.height - TITLE_BAR_HEIGHT - BORDER_WIDTH) / height,
    )
    scale = min(max_scale, max(1, LARGE_DESKTOP_FRACTION * max_scale))
    return round(width * scale), round(height * scale)


def _has_separate_x_screens() -> bool:
    """Return whether the X11 server has several screens.

    Every X screen has the origin (0, 0), so SDL cannot select an X screen by window position.
    """
    return pygame.display.get_driver() == "x11" and _count_x_screens() > 1


@cache
def _count_x_screens() -> int:
    """Count the X screens. The connection stays open, or a bare X server would reset on video restart."""
    xlib = ctypes.CDLL("libX11.so.6")
    xlib.XOpenDisplay.restype = ctypes.c_void_p
    return xlib.XScreenCount(ctypes.c_void_p(xlib.XOpenDisplay(None)))


def _restart_on_x_screen(screen: int) -> None:
    """Restart video on `screen`. With XRandR disabled, SDL lists only the screen in `DISPLAY`."""
    pygame.display.quit()
    server = re.sub(r"\.\d+$", "", os.environ["DISPLAY"])
    os.environ.update(DISPLAY=f"{server}.{screen}", SDL_VIDEO_X11_XRANDR="0")
    pygame.display.init()
