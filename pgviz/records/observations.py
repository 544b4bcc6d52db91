"""The layout of an environment's observations and actions."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from pgviz.records.batch import Array

MAX_ATTRIBUTION_SIDE = 32
"""The maximum number of rows or columns in which an image's attributions are recorded."""


@dataclass(frozen=True, eq=False)
class Subsampling:
    """The elements of large observations that an `Episode` records."""

    columns: Array
    """The indices of the recorded elements."""
    column_map: Array
    """For each original element, the index in `columns` of the element that represents it."""
    dtype: type[np.generic]
    stride: int
    """The distance between recorded pixels."""

    def select_columns(self, rows: Array) -> Array:
        return rows.take(self.columns, axis=1).astype(self.dtype, copy=False)


@dataclass(frozen=True)
class ObservationComponent:
    """One named component of an observation, and its position in the flattened observation."""

    name: str
    start: int
    size: int = 1
    kind: Literal["number", "one-hot", "mean"] = "number"
    offset: int = 0
    """The value that index 0 represents."""

    def with_name(self, name: str) -> ObservationComponent:
        return replace(self, name=name or self.name)

    def extract_values(self, observations: Array, subsampling: Subsampling | None = None) -> Array:
        """Return this component's value in each of `observations`, recorded with `subsampling`."""
        columns = slice(self.start, self.start + self.size)
        rows = observations.reshape(len(observations), -1)
        features = rows[:, subsampling.column_map[columns] if subsampling else columns]
        values = features.argmax(axis=1) if self.kind == "one-hot" else features.mean(axis=1)
        return values.astype(float) + self.offset


@dataclass(frozen=True)
class ImageLayout:
    """The shape of an image or a board, and its position in the flattened observation."""

    height: int
    width: int
    channel_count: int = 1
    is_channel_last: bool = False
    name: str = ""
    starts: tuple[int, ...] = (0,)
    """The index of the image's first element in each stacked frame, oldest first."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The (channels, height, width) of the image, with stacked frames as further channels."""
        return len(self.starts) * self.channel_count, self.height, self.width

    @property
    def indices(self) -> Array:
        """The index of each element in the flattened observation, as an array of `shape`."""
        return _compute_image_indices(self)

    @property
    def block_size(self) -> int:
        """The side of the square of pixels that shares one recorded attribution."""
        return math.ceil(max(self.height, self.width) / MAX_ATTRIBUTION_SIDE)

    @property
    def block_shape(self) -> tuple[int, int]:
        return math.ceil(self.height / self.block_size), math.ceil(self.width / self.block_size)

    def extract_images(self, rows: Array) -> Array:
        """Return the image in each of the flattened observations `rows`, shape (rows, *`shape`)."""
        return rows.take(self.indices, axis=1)


@lru_cache(maxsize=8)
def _compute_image_indices(image: ImageLayout) -> Array:
    offsets: Array = np.arange(image.channel_count * image.height * image.width)
    if image.is_channel_last:
        offsets = offsets.reshape(-1, image.channel_count).T
    return np.add.outer(image.starts, offsets).reshape(image.shape)


@dataclass(frozen=True)
class EnvInfo:
    """The metadata of a user's environment, with the same meaning as the matching fields of `World`."""

    goal: float
    actions: tuple[str, ...]
    bounds: tuple[tuple[float, float], ...]
    choice_counts: tuple[int, ...] = ()
    choice_starts: tuple[int, ...] = ()
    observation_components: tuple[ObservationComponent, ...] = ()
    omitted_components: tuple[str, ...] = ()
    observation_images: tuple[ImageLayout, ...] = ()

    @property
    def omitted_components_message(self) -> str:
        names = ", ".join(f"“{name}”" for name in self.omitted_components)
        return f"The policy input omits non-numeric observations: {names}." if names else ""
