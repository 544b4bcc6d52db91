"""Find the images and boards in an observation space."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete, Tuple

from pgviz.envs.labels import MAX_GRID_SIZE, iter_named_subspaces
from pgviz.records import ImageLayout

MAX_IMAGE_COUNT, MIN_IMAGE_SIDE = 3, 3


def find_images(space: gym.Space[Any]) -> tuple[ImageLayout, ...]:
    """Return the `MAX_IMAGE_COUNT` largest images in a flattened observation, largest first."""
    images = sorted(_iter_images(space, "", 0), key=lambda image: -math.prod(image.shape))
    return tuple(images[:MAX_IMAGE_COUNT])


def _iter_images(space: gym.Space[Any], name: str, start: int) -> Iterator[ImageLayout]:
    if isinstance(space, Dict | Tuple):
        for part, part_name, part_start in iter_named_subspaces(space, name, start):
            yield from _iter_images(part, part_name, part_start)
    elif (image := _infer_layout(space)) and min(image.height, image.width) >= MIN_IMAGE_SIDE:
        starts = tuple(start + frame_start for frame_start in image.starts)
        yield replace(image, name=name, starts=starts)


def _infer_layout(space: gym.Space[Any]) -> ImageLayout | None:
    shape = space.shape or ()
    if isinstance(space, MultiDiscrete):  # each cell flattens to a one-hot vector
        if len(shape) != 2 or np.ptp(space.nvec):
            return None
        return ImageLayout(shape[0], shape[1], int(space.nvec.max()), is_channel_last=True)
    if not (2 <= len(shape) <= 4 and _has_pixel_values(space)):
        return None
    if len(shape) == 2:
        return ImageLayout(shape[0], shape[1])
    first, middle, last = shape[-3:]
    frame_size = first * middle * last
    starts = tuple(range(0, math.prod(shape), frame_size))  # a fourth axis stacks frames
    # Two equal axes are the height and the width. Otherwise the channels are the shorter end.
    if first == middle or (middle != last and last <= first):
        return ImageLayout(first, middle, last, is_channel_last=True, starts=starts)
    return ImageLayout(middle, last, first, starts=starts)


def _has_pixel_values(space: gym.Space[Any]) -> bool:
    """Return False for a small table of unrelated measurements, which is clearer as traces."""
    if not isinstance(space, Box):
        return isinstance(space, MultiBinary)
    has_common_bounds = space.is_bounded() and not (
        np.ptp(space.low * 1.0) or np.ptp(space.high * 1.0)
    )
    return space.dtype.kind != "f" or space.low.size > MAX_GRID_SIZE or has_common_bounds
