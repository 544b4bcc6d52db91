"""Search orders over the grid of a knob level's selectable values."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

Grid = Mapping[str, list[Any]]
"""The ordered values of each hyperparameter, by name."""


def iter_neighbours(grid: Grid, centre: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the points within one index of `centre` on every axis, with the fewest changes first."""
    for offsets in sorted(product((0, -1, 1), repeat=len(grid)), key=np.count_nonzero):
        point = {
            name: values[index]
            for (name, values), offset in zip(grid.items(), offsets, strict=True)
            if 0 <= (index := values.index(centre[name]) + offset) < len(values)
        }
        if len(point) == len(grid):
            yield point


def iter_shuffled_points(grid: Grid, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Yield every point of `grid` once, in random order."""
    points = list(product(*grid.values()))
    for index in rng.permutation(len(points)):
        yield dict(zip(grid, points[index], strict=True))


def iter_random_points(grid: Grid, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Yield uniformly sampled points of `grid`, without end."""
    while True:
        yield {name: values[rng.integers(len(values))] for name, values in grid.items()}
