"""Convert an image or a board to display colours. The encoding is inferred from the values."""

from typing import NamedTuple

import numpy as np

from pgviz.records import Array

MAX_CODE = 32
"""The largest magnitude at which integers are read as a board's codes instead of brightness."""
ZERO_LEVEL = 44
"""The grey level of 0 on a board or in a signed image, above that of the negative values."""
CODE_LEVELS = 96, 232


class Pixels(NamedTuple):
    colours: Array
    """RGB bytes, shape (height, width, 3)."""
    codes: Array | None = None
    """A board's number for each cell, or 0 for an empty cell. None for an image."""
    code_offset: int = 0
    """The number added to `codes` for display."""


def convert_to_pixels(image: Array, samples: Array) -> Pixels:
    """Return the colours of `image`, shape (channels, height, width).

    `samples` holds images of the same episode, so that all steps have the same encoding and range.
    """
    low, high = min(float(samples.min()), 0), max(float(samples.max()), 0)
    channel_count = len(image)
    if max(-low, high) <= MAX_CODE and (samples == samples.round()).all():
        if channel_count > 1 and (low, high) == (0, 1):  # one-hot planes, labelled by index
            # Where planes overlap, show the sparsest: a player, not the floor under it.
            order = samples.sum(axis=(0, 2, 3)).argsort(kind="stable")
            codes = (order[image[order].argmax(axis=0)] + 1) * image.any(axis=0)
            return _convert_codes(codes, 0, channel_count)._replace(code_offset=-1)
        pixels = _convert_codes(image[0].astype(int), low, high)
        return pixels._replace(codes=None) if (low, high) == (0, 1) else pixels
    if channel_count != 3:
        image = image.mean(axis=0, keepdims=True)
    if low < 0:
        levels = np.interp(image, (low, 0, high or 1), (0, ZERO_LEVEL, 255))
    else:
        levels = (image * (255 / high)).clip(0, 255)
    colours = levels.astype(np.uint8).transpose(1, 2, 0)
    return Pixels(np.broadcast_to(colours, (*colours.shape[:2], 3)))


def _convert_codes(codes: Array, low: float, high: float) -> Pixels:
    """Return a board in greys, which leaves hue to the attributions."""
    levels = np.where(codes, np.interp(codes, (low, high), CODE_LEVELS), ZERO_LEVEL)
    return Pixels(levels.astype(np.uint8)[..., None].repeat(3, axis=2), codes)
