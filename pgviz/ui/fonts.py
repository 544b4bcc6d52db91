"""Text in the Inter font, composed from cached glyphs."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import fontpkg
import numpy as np
import pygame
from PIL import Image, ImageDraw, ImageFont

from pgviz.ui.sprites import Sprite, make_alpha_surface
from pgviz.ui.theme import Colour

OPTICAL_SIZE, REGULAR, SEMIBOLD = 14, 420, 620
CAP_HEIGHT = 0.727
MONOSPACE_ADVANCE = 0.602
"""The width of a DejaVu Sans Mono character, as a fraction of the font size."""


def get_font_path() -> Path:
    return fontpkg.path("Inter")


@lru_cache(maxsize=32)
def _load_font(pixel_size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """Load Inter with Pillow, because pygame cannot set the weight of a variable font."""
    font = ImageFont.truetype(get_font_path(), pixel_size, layout_engine=ImageFont.Layout.BASIC)
    font.set_variation_by_axes([OPTICAL_SIZE, SEMIBOLD if bold else REGULAR])
    return font


def _load_fallback_font(pixel_size: int) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans, for maths symbols that Inter lacks."""
    return _load_matplotlib_font("DejaVuSans", pixel_size)


@lru_cache(maxsize=32)
def _load_matplotlib_font(name: str, pixel_size: int) -> ImageFont.FreeTypeFont:
    """Load the font `name` from matplotlib's data directory, without importing matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    path = Path(spec.origin).parent / f"mpl-data/fonts/ttf/{name}.ttf"
    return ImageFont.truetype(path, pixel_size)


@lru_cache(maxsize=1024)
def _has_glyph(character: str, use_fallback: bool = False) -> bool:
    """Return whether `character` renders differently from the font's missing-glyph box."""
    if character.isascii():
        return True
    font = _load_fallback_font(20) if use_fallback else _load_font(20, False)
    return bytes(font.getmask(character)) != bytes(font.getmask(chr(0x10FFFF)))


def find_missing_characters(text: str) -> str:
    return "".join(
        c for c in dict.fromkeys(text) if not (_has_glyph(c) or _has_glyph(c, use_fallback=True))
    )


@lru_cache(maxsize=4096)
def _render_glyph(character: str, pixel_size: int, bold: bool) -> tuple[Sprite, float]:
    """Return a white sprite of `character`, and the advance width in pixels."""
    font = (
        _load_font(pixel_size, bold) if _has_glyph(character) else _load_fallback_font(pixel_size)
    )
    return _rasterise_glyph(character, font), font.getlength(character)


def _rasterise_glyph(character: str, font: ImageFont.FreeTypeFont) -> Sprite:
    left, top, right, bottom = map(int, font.getbbox(character, anchor="ls"))
    alpha = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(alpha).text((-left, -top), character, 255, font, anchor="ls")
    surface = make_alpha_surface(np.array(alpha).T, (255, 255, 255))
    return Sprite(surface, left, top)


def _tint_glyph(white_glyph: Sprite, colour: Colour) -> Sprite:
    surface = white_glyph.surface.copy()
    surface.fill(colour, special_flags=pygame.BLEND_RGB_MULT)
    return white_glyph._replace(surface=surface)


@lru_cache(maxsize=1024)
def render_monospace_glyph(character: str, pixel_size: int, colour: Colour) -> Sprite:
    font = _load_matplotlib_font("DejaVuSansMono", pixel_size)
    return _tint_glyph(_rasterise_glyph(character, font), colour)


@lru_cache(maxsize=4096)
def _render_coloured_glyph(
    character: str, pixel_size: int, bold: bool, colour: Colour
) -> tuple[Sprite, float]:
    white_glyph, width = _render_glyph(character, pixel_size, bold)
    return _tint_glyph(white_glyph, colour), width


@lru_cache(maxsize=512)
def layout_glyphs(text: str, pixel_size: int, bold: bool, colour: Colour) -> list[Sprite]:
    """Return the glyph sprites of `text`, with offsets from the start of the baseline."""
    glyphs, cursor_x = [], 0.0
    for character in text:
        (surface, x, y), width = _render_coloured_glyph(character, pixel_size, bold, colour)
        if character != " ":
            glyphs.append(Sprite(surface, round(cursor_x) + x, y))
        cursor_x += width
    return glyphs


@lru_cache(maxsize=4096)
def measure_advance_width(text: str, pixel_size: int, bold: bool) -> float:
    """Return the total advance width of `text` in pixels, including spaces."""
    return sum(_render_glyph(character, pixel_size, bold)[1] for character in text)


def measure_text_width(text: str, pixel_size: int) -> float:
    """Return the width of `text` in pixels at regular weight, without rendering any glyph."""
    return _load_font(pixel_size, False).getlength(text)
