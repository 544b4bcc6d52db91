"""Antialiased shapes as cached surfaces with an alpha channel. Lengths are in pixels."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pygame
from numpy.typing import NDArray

from pgviz.ui.geometry import Points, make_arrow_outline, make_triangle_outline
from pgviz.ui.theme import Colour

GLOW_OPACITY = 0.42
MIN_DIRECT_THICKNESS = 8
"""The thickness from which an arrow is filled directly, since an error of half a pixel is invisible."""


class Sprite(NamedTuple):
    """A surface, and the (`x`, `y`) offset of its top left corner from the draw position."""

    surface: pygame.Surface
    x: int
    y: int

    @property
    def rect(self) -> pygame.Rect:
        return self.surface.get_rect(topleft=(self.x, self.y))


def make_alpha_surface(alpha: NDArray[np.generic], colour: Colour) -> pygame.Surface:
    """Return a `colour` surface with the opacity `alpha`, a (width, height) array from 0 to 255."""
    surface = pygame.Surface(alpha.shape, pygame.SRCALPHA)
    surface.fill(colour)
    pygame.surfarray.pixels_alpha(surface)[:] = alpha
    return surface


@lru_cache(maxsize=16)
def make_translucent_strip(width: int, colour: Colour, opacity: float) -> pygame.Surface:
    surface = pygame.Surface((width, 16), pygame.SRCALPHA)
    surface.fill((*colour, round(255 * opacity)))
    return surface


@lru_cache(maxsize=512)
def make_disc(diameter: int, colour: Colour) -> Sprite:
    offsets = np.arange(diameter) + 0.5 - diameter / 2
    coverage = (diameter / 2 + 0.5 - np.hypot(offsets[:, None], offsets)).clip(0, 1)
    return Sprite(make_alpha_surface(coverage * 255, colour), -(diameter // 2), -(diameter // 2))


@lru_cache(maxsize=16)
def make_glow(diameter: int, colour: Colour) -> Sprite:
    """Return a translucent disc whose opacity falls from the centre to 0 at the edge."""
    squares = np.linspace(-1, 1, diameter, dtype=np.float32) ** 2
    falloff = np.maximum(1 - np.sqrt(squares[:, None] + squares), 0)
    alpha = 255 * GLOW_OPACITY * falloff * np.sqrt(falloff)
    return Sprite(make_alpha_surface(alpha.T, colour), -(diameter // 2), -(diameter // 2))


@lru_cache(maxsize=512)
def make_arrow(dx: int, dy: int, thickness: float, colour: Colour) -> Sprite:
    if min(thickness, math.hypot(dx, dy) / 2) < MIN_DIRECT_THICKNESS:
        return make_polygon(make_arrow_outline(dx, dy, thickness), colour)
    outline = make_arrow_outline(dx, dy, thickness - 1)  # `fill_polygon` adds about a pixel
    corner = np.floor(outline.min(axis=0)) - 2
    surface = pygame.Surface((outline.max(axis=0) - corner + 3).tolist(), pygame.SRCALPHA)
    surface.fill((*colour, 0))
    fill_polygon(surface, outline - corner, colour)
    return Sprite(surface, int(corner[0]), int(corner[1]))


@lru_cache(maxsize=512)
def make_triangle(width: int, height: int, colour: Colour) -> Sprite:
    return make_polygon(make_triangle_outline(width, height), colour)


def fill_polygon(surface: pygame.Surface, points: Points, colour: Colour) -> pygame.Rect:
    """Fill `points`, and cover the jagged edges with antialiased lines. Return the changed area."""
    vertices = (points - 0.5).tolist()
    area = pygame.draw.polygon(surface, colour, np.rint(vertices).tolist())
    for start, end in pairwise([*vertices, vertices[0]]):
        pygame.draw.aaline(surface, colour, start, end, 2)
    return area.inflate(4, 4).clip(surface.get_clip())


def make_polygon(outline: Points, colour: Colour) -> Sprite:
    return _rasterise_polygon(outline.astype(np.float32).tobytes(), colour)


@lru_cache(maxsize=512)
def _rasterise_polygon(packed_points: bytes, colour: Colour) -> Sprite:
    """Rasterise `packed_points` with supersampling, since pygame does not antialias polygons."""
    points = np.frombuffer(packed_points, np.float32).reshape(-1, 2)
    corner = np.floor(points.min(axis=0))
    width, height = (np.ceil(points.max(axis=0) - corner) + 1).tolist()
    factor = 4 if width * height < 1500 else 3 if width * height < 8000 else 2
    supersampled = pygame.Surface((width * factor, height * factor), pygame.SRCALPHA)
    supersampled.fill((*colour, 0))
    pygame.draw.polygon(supersampled, colour, ((points - corner) * factor).tolist())
    return Sprite(
        pygame.transform.smoothscale(supersampled, (width, height)), int(corner[0]), int(corner[1])
    )
