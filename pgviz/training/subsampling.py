"""Shrink the recorded observations of long episodes of large images, which the window receives."""

from itertools import count

import numpy as np

from pgviz.records import Array, ImageLayout, Subsampling

MAX_EPISODE_BYTES = 24_000_000
"""The budget for the images of one recorded episode."""


def plan_subsampling(
    rows: Array, images: tuple[ImageLayout, ...], step_count: int
) -> Subsampling | None:
    """Return how to fit `step_count` of the observations `rows` in the budget, or None if they fit.

    Only the newest frame of each image is kept, at the smallest stride that fits.
    """
    if step_count * rows[0].nbytes <= MAX_EPISODE_BYTES:
        return None
    with np.errstate(invalid="ignore"):
        is_bytes = all((row == row.astype(np.uint8)).all() for row in rows)
    dtype = np.uint8 if is_bytes else np.float32
    capacity = max(MAX_EPISODE_BYTES // (step_count * dtype().nbytes), 1)
    for stride in count(1):
        sources, kept_count = np.arange(rows.shape[1]), 0
        for image in images:
            kept = image.indices[-image.channel_count :, ::stride, ::stride]
            enlarged = kept.repeat(stride, axis=1).repeat(stride, axis=2)
            frame = enlarged[:, : image.height, : image.width]
            sources[image.indices] = np.tile(frame, (len(image.starts), 1, 1))
            kept_count += kept.size
        if kept_count <= capacity or all(stride >= max(image.shape[1:]) for image in images):
            break
    columns, column_map = np.unique(sources, return_inverse=True)
    return Subsampling(columns, column_map.astype(np.int32), dtype, stride)
