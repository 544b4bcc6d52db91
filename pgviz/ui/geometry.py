"""Boxes, outlines and easing. Lengths are in design units: the window is at least 1280 × 720."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pygame import Rect

Point = tuple[float, float]
Points = NDArray[Any]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_centre(cls, centre: Point, width: float, height: float) -> Box:
        return cls(centre[0] - width / 2, centre[1] - height / 2, width, height)

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def corners(self) -> tuple[Point, ...]:
        left, top, right, bottom = self.x, self.y, self.right, self.bottom
        return (left, top), (right, top), (right, bottom), (left, bottom)

    def contains_point(self, point: Point) -> bool:
        return self.x <= point[0] < self.right and self.y <= point[1] < self.bottom

    def trim_edges(
        self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0
    ) -> Box:
        x, y, width, height = self
        return Box(x + left, y + top, width - left - right, height - top - bottom)

    def trim_margin(self, margin: float) -> Box:
        return self.trim_edges(margin, margin, margin, margin)

    def scale_coordinates(self, factor: float) -> Box:
        """Return the box scaled by `factor` about the origin."""
        return Box(*(value * factor for value in self))

    def split_top(self, height: float) -> tuple[Box, Box]:
        """Return the top strip of `height`, and the remainder."""
        return self._replace(height=height), self.trim_edges(top=height)

    def split_bottom(self, height: float) -> tuple[Box, Box]:
        """Return the remainder, and the bottom strip of `height`."""
        return self.split_top(self.height - height)

    def split_rows(self, weights: Sequence[float], gap: float = 0) -> list[Box]:
        spans = _split_interval(self.y, self.height, weights, gap)
        return [Box(self.x, y, self.width, height) for y, height in spans]

    def split_columns(self, weights: Sequence[float], gap: float = 0) -> list[Box]:
        spans = _split_interval(self.x, self.width, weights, gap)
        return [Box(x, self.y, width, self.height) for x, width in spans]

    def split_grid(self, column_count: int, row_count: int, gap: float = 0) -> list[Box]:
        """Return the cells of a grid in column-major order, with `gap` between columns."""
        return [
            cell
            for column in self.split_columns([1] * column_count, gap)
            for cell in column.split_rows([1] * row_count)
        ]


def _split_interval(
    start: float, length: float, weights: Sequence[float], gap: float
) -> list[Point]:
    sizes = [(length - gap * (len(weights) - 1)) * weight / sum(weights) for weight in weights]
    starts = accumulate((size + gap for size in sizes), initial=start)
    return list(zip(starts, sizes, strict=False))


def merge_rects(rects: Iterable[Rect]) -> list[Rect]:
    """Return rectangles that cover `rects`.

    Overlapping rectangles merge if their bounding box has no more pixels than they have together.
    """
    merged_rects: list[Rect] = []
    for rect in filter(None, rects):
        for index in reversed(rect.collidelistall(merged_rects)):
            other = merged_rects[index]
            union = rect.union(other)
            if union.w * union.h <= rect.w * rect.h + other.w * other.h:
                rect = union
                del merged_rects[index]
        merged_rects.append(rect)
    return merged_rects


_ARC_ANGLES = np.linspace(0, np.pi / 2, 8) + np.arange(4)[:, None] * np.pi / 2
_ARCS = np.stack([np.cos(_ARC_ANGLES), np.sin(_ARC_ANGLES)], axis=-1)
_CORNER_SIGNS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])[:, None]


def make_rounded_outline(centre: Point, width: float, height: float, radius: float) -> Points:
    corners = _CORNER_SIGNS * (width / 2 - radius, height / 2 - radius)
    return (corners + radius * _ARCS).reshape(-1, 2) + centre


def make_arrow_outline(dx: float, dy: float, thickness: float) -> Points:
    """Return an arrow from the origin to (`dx`, `dy`). A short arrow has no shaft."""
    length = math.hypot(dx, dy)
    head_length = min(2.4 * thickness, length)
    shaft_length, shaft_radius = length - head_length, min(thickness / 2, head_length * 0.3)
    half_outline = [
        (0, shaft_radius),
        (shaft_length, shaft_radius),
        (shaft_length, head_length * 0.62),
    ]
    unrotated_outline = np.array(
        [*half_outline, (length, 0), *((x, -y) for x, y in reversed(half_outline))]
    )
    return rotate_points(unrotated_outline, math.atan2(dy, dx))


def make_triangle_outline(width: float, height: float) -> Points:
    return np.array([(-width / 2, 0), (width / 2, 0), (0, -height)])


def make_star_outline(radius: float) -> Points:
    angles = np.arange(10) * np.pi / 5
    return np.c_[np.sin(angles), -np.cos(angles)] * np.tile([radius, radius * 0.45], 5)[:, None]


def rotate_points(points: Points, angle: float) -> Points:
    """Rotate `points` about the origin by `angle` radians, clockwise on screen."""
    cos, sin = math.cos(angle), math.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])


def clamp(value: float, low: float = 0.0, high: float = 1.0) -> float:
    return max(low, min(high, value))


def lerp(start: Any, end: Any, fraction: float) -> Any:
    return start + (end - start) * fraction


def ease_in_out(progress: float) -> float:
    """Return the smoothstep of `progress`, clamped to [0, 1]."""
    progress = clamp(progress)
    return progress * progress * (3 - 2 * progress)
