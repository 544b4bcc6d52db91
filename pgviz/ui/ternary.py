"""A ternary plot: a map from three probabilities to a point in an equilateral triangle."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pgviz.ui.geometry import Box, Points

HEIGHT_PER_SIDE = math.sqrt(3) / 2
CORNER_DIRECTIONS = np.array([(0, -1), (HEIGHT_PER_SIDE, 0.5), (-HEIGHT_PER_SIDE, 0.5)])
"""The unit vectors from the centre to the corners: top, bottom right and bottom left."""


@dataclass(frozen=True)
class TernaryPlot:
    """A triangle in which a point's barycentric coordinates are proportional to √π.

    The square root magnifies the edges and corners, where a softmax policy spends most updates.
    """

    box: Box
    """The triangle's bounding box."""

    @classmethod
    def from_area(cls, area: Box) -> TernaryPlot:
        """Return the largest plot that is centred in `area`."""
        side = max(min(area.width, area.height / HEIGHT_PER_SIDE), 20)
        return cls(Box.from_centre(area.centre, side, side * HEIGHT_PER_SIDE))

    @cached_property
    def corners(self) -> Points:
        box = self.box
        return np.array([(box.centre[0], box.y), (box.right, box.bottom), (box.x, box.bottom)])

    def map_points(self, probs: ArrayLike) -> Points:
        roots = np.sqrt(np.asarray(probs))
        return roots / roots.sum(axis=-1, keepdims=True) @ self.corners

    def compute_coordinates(self, points: ArrayLike) -> Points:
        """Return the barycentric coordinates of `points`. One is negative outside the triangle."""
        offsets = np.asarray(points) - self.corners.mean(axis=0)
        return 1 / 3 + offsets @ CORNER_DIRECTIONS.T / self.box.height

    def invert_points(self, points: ArrayLike) -> Points:
        """Return the probabilities at `points`. A point outside the triangle maps to its boundary."""
        squares = self.compute_coordinates(points).clip(0) ** 2
        return squares / squares.sum(axis=-1, keepdims=True)


def resample_path(points: Points, spacing: float, max_count: int) -> Points:
    """Return about `max_count` or fewer of `points`, at least `spacing` apart along the path."""
    distances = np.hypot(*np.diff(points, axis=0, prepend=points[:1]).T).cumsum()
    _, indices = np.unique(distances // max(spacing, distances[-1] / max_count), return_index=True)
    return points[[*indices, -1]]


def split_into_dashes(points: Points, period: float = 10) -> Points:
    """Return dashes along the path `points`, with shape (dashes, 2 ends, 2 coordinates)."""
    distances = np.hypot(*np.diff(points, axis=0, prepend=points[:1]).T).cumsum()
    ends = np.arange(0, distances[-1], period)[:, None] + (0, period / 2)
    return np.dstack([np.interp(ends, distances, column) for column in points.T])
