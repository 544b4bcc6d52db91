"""SDL features that pygame does not expose, and input method editor (IME) control.

The IME is disabled because it consumes key presses. `pygame.key.stop_text_input` is not used for
this: symbol keys are matched by `event.unicode`, which requires SDL's text input events.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from functools import cache
from itertools import chain

import pygame


def disable_linux_ime() -> None:
    """Disable Fcitx and XIM input methods. Call before `pygame.display.init` connects to them."""
    os.environ.update(XMODIFIERS="@im=none", SDL_IM_MODULE="none")


def disable_windows_ime(window: pygame.Window) -> None:
    """Remove the IME context of `window`. Call before `window` first receives focus.

    SDL stores the input context on the first focus event, restores it on each later one, and
    drops the IME's `VK_PROCESSKEY` events. Removing the context prevents all three.
    """
    if sys.platform == "win32":
        ctypes.WinDLL("imm32").ImmAssociateContext(ctypes.c_void_p(window.handle), None)


def update_window_rects(window: pygame.Window, areas: Sequence[pygame.Rect]) -> None:
    """Copy only `areas` of the surface of `window` to the screen."""
    rect_array = (ctypes.c_int * (4 * len(areas)))(*chain(*areas))
    _load_sdl().SDL_UpdateWindowSurfaceRects(_get_window_pointer(window), rect_array, len(areas))


def get_usable_bounds(display: int) -> pygame.Rect:
    """Return the bounds of `display` without its taskbar, menu bar or dock, in screen coordinates."""
    bounds = (ctypes.c_int * 4)()
    _load_sdl().SDL_GetDisplayUsableBounds(display, bounds)
    if not any(bounds):  # on X11, `display` is outside the desktop's single work area
        _load_sdl().SDL_GetDisplayBounds(display, bounds)
    return pygame.Rect(*bounds)


def get_display_index(window: pygame.Window) -> int:
    return max(_load_sdl().SDL_GetWindowDisplayIndex(_get_window_pointer(window)), 0)


def has_keycode(keycode: int) -> bool:
    """Return whether any key of the active keyboard layout produces `keycode`."""
    return bool(_load_sdl().SDL_GetScancodeFromKey(keycode))


def _get_window_pointer(window: pygame.Window) -> ctypes.c_void_p:
    return ctypes.c_void_p(_load_sdl().SDL_GetWindowFromID(window.id))


@cache
def _load_sdl() -> ctypes.CDLL:
    """Load pygame's SDL library: `SDL2.dll` on Windows, otherwise through `pygame.display`."""
    sdl = ctypes.CDLL("SDL2.dll" if sys.platform == "win32" else pygame.display.__file__)
    sdl.SDL_GetWindowFromID.restype = ctypes.c_void_p
    return sdl
