"""Input layers that scale recorded observations to the non-saturating range of tanh."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from pgviz.records import MASKED_LOGIT, Array, ImageLayout

MAX_SCALED_MAGNITUDE = 5
"""The upper bound on the absolute value of any past observation after standardization."""
CONSTANT_FEATURE_SCALE = 1e30
"""The `scale` of a feature with zero variance. Dividing by this value maps the feature to 0."""
MAX_NARROW_WIDTH = 16
"""The width up to which numpy reduces columns several times faster if they are contiguous."""


class Standardize(nn.Module):
    """A layer that computes (x − shift) / scale for each feature."""

    shift: Tensor
    scale: Tensor

    def __init__(self, shift: Array, scale: Array, is_persistent: bool = False) -> None:
        super().__init__()
        self.register_buffer("shift", torch.from_numpy(shift), persistent=is_persistent)
        self.register_buffer("scale", torch.from_numpy(scale), persistent=is_persistent)

    def forward(self, observations: Tensor) -> Tensor:
        return (observations - self.shift).div_(self.scale)


class RunningStandardize(Standardize):
    """A layer that standardizes each feature by the running mean and standard deviation.

    The buffers are part of θ, so the statistics are saved, rewound and exported with the weights.
    """

    std: Tensor
    low: Tensor
    high: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__(np.zeros(size, np.float32), np.ones(size, np.float32), is_persistent=True)
        for name in ("std", "low", "high"):
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("count", torch.zeros(1))

    def reset_statistics(self) -> None:
        for buffer in self.buffers():
            buffer.zero_()
        self.scale += 1

    def update_statistics(self, observations: Array, next_layer: nn.Linear | None = None) -> None:
        """Merge `observations` into the statistics. Rescale any `next_layer` so that outputs are
        unchanged.
        """
        old_shift, old_scale = self.shift.double(), self.scale.double()
        self._merge_statistics(observations)
        if next_layer:
            with torch.no_grad():
                raw_weight = next_layer.weight / old_scale
                next_layer.bias.add_(raw_weight @ (self.shift - old_shift))
                next_layer.weight.copy_(raw_weight * self.scale)

    def _merge_statistics(self, observations: Array) -> None:
        """Merge `observations` with the parallel algorithm of Chan, Golub and LeVeque (1979)."""
        if observations.shape[1] <= MAX_NARROW_WIDTH:
            observations = np.asfortranarray(observations)
        mean, std, low, high = (
            buffer.numpy() for buffer in (self.shift, self.std, self.low, self.high)
        )
        old_count, new_count = self.count.item(), len(observations)
        new_fraction = new_count / (old_count + new_count)
        mean_difference = observations.mean(axis=0, dtype=float) - mean
        variance = (1 - new_fraction) * (std.astype(float) ** 2 + new_fraction * mean_difference**2)
        std[:] = np.sqrt(variance + new_fraction * _compute_column_variances(observations))
        mean += new_fraction * mean_difference
        low[:] = np.minimum(observations.min(axis=0), low if old_count else np.inf)
        high[:] = np.maximum(observations.max(axis=0), high if old_count else -np.inf)
        self._pool_statistics(mean, std, low, high)
        scale = np.maximum(std, np.maximum(high - mean, mean - low) / MAX_SCALED_MAGNITUDE)
        self.scale.numpy()[:] = np.where(low < high, scale, CONSTANT_FEATURE_SCALE)
        self.count += new_count

    def _pool_statistics(self, mean: Array, std: Array, low: Array, high: Array) -> None:
        """Combine the statistics of related features in place. Here all features are independent."""


class PooledStandardize(RunningStandardize):
    """A `RunningStandardize` in which features with the same entry in `groups` share statistics."""

    def __init__(self, groups: Array) -> None:
        super().__init__(len(groups))
        self._groups = np.unique(groups, return_inverse=True)[1]

    def update_statistics(self, observations: Array, next_layer: nn.Linear | None = None) -> None:
        """Merge `observations`, unless `next_layer` requests unchanged outputs.

        A zero-padded convolution cannot compensate for a new shift.
        """
        if next_layer is None:
            super().update_statistics(observations)

    def _pool_statistics(self, mean: Array, std: Array, low: Array, high: Array) -> None:
        groups, sizes = self._groups, np.bincount(self._groups)
        pooled_mean = (np.bincount(groups, mean) / sizes)[groups]
        variance = std.astype(float) ** 2 + (mean - pooled_mean) ** 2
        std[:], mean[:] = np.sqrt(np.bincount(groups, variance) / sizes)[groups], pooled_mean
        order, starts = groups.argsort(kind="stable"), sizes.cumsum() - sizes
        low[:] = np.minimum.reduceat(low[order], starts)[groups]
        high[:] = np.maximum.reduceat(high[order], starts)[groups]


def _compute_column_variances(observations: Array) -> Array:
    """Return the per-column variance of `observations`, in chunks to avoid a float64 copy of the batch."""
    blocks = np.array_split(observations, 1 + observations.size // 4_000_000, axis=1)
    return np.concatenate([block.var(axis=0, dtype=float) for block in blocks])


class TabularEmbedding(nn.Embedding):
    """A tabular policy or critic: one row of outputs per state.

    Each output depends on one weight, versus many in an MLP. `GAIN` scales the outputs so that
    the same learning rate applies to both.
    """

    GAIN = 16

    def forward(self, input: Tensor) -> Tensor:
        return self.GAIN * super().forward(input)


class StripMask(nn.Module):
    """A layer that strips the action mask, if any, from the end of each recorded observation."""

    def __init__(self, observation_space: gym.Space[Any]) -> None:
        super().__init__()
        self.is_index = isinstance(observation_space, Discrete)
        self.size = 1 if self.is_index else gym.spaces.flatdim(observation_space)

    def forward(self, observations: Tensor) -> Tensor:
        if observations.dim() == 1:
            return observations
        return observations[:, 0].long() if self.is_index else observations[:, : self.size]

    def mask_logits(self, logits: Tensor, observations: Tensor) -> Tensor:
        """Return `logits` with `MASKED_LOGIT` for each action that the mask in `observations` excludes."""
        if observations.dim() == 1 or observations.shape[1] == self.size:
            return logits
        return logits.masked_fill(observations[:, self.size :] == 0, MASKED_LOGIT)


class ImageSplitter(nn.Module):
    """A layer that splits flat observations into (batch, channels, height, width) and the rest."""

    def __init__(self, image: ImageLayout, size: int) -> None:
        super().__init__()
        self.shape, self.size = image.shape, size
        self.image_indices = torch.from_numpy(image.indices.flatten())
        self.other_indices = torch.from_numpy(np.delete(np.arange(size), image.indices.ravel()))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        images = observations.gather(1, self.image_indices.expand(len(observations), -1))
        return images.view(-1, *self.shape), observations[:, self.other_indices]


def compute_centre_and_half_range(box: Box) -> tuple[Array, Array]:
    """Return the centre and half range of `box`.

    An unbounded dimension has half range 1, and is centred on the allowed value nearest to 0.
    """
    low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
    is_bounded = (np.abs(low) < 1e9) & (np.abs(high) < 1e9) & (low < high)
    nearest_zero = np.clip(0, low, high)
    low = np.where(is_bounded, low, nearest_zero - 1)
    high = np.where(is_bounded, high, nearest_zero + 1)
    return ((low + high) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)


def make_scaling_layers(
    observation_space: gym.Space[Any], uses_running_statistics: bool
) -> list[Standardize]:
    """Return the standardization layers, zero or one, for `observation_space`.

    Unless `uses_running_statistics`, only features with very narrow or very wide bounds are scaled.
    """
    if uses_running_statistics:
        return [RunningStandardize(gym.spaces.flatdim(observation_space))]
    flat_space = gym.spaces.flatten_space(observation_space)
    assert isinstance(flat_space, Box)
    centre, half_range = compute_centre_and_half_range(flat_space)
    needs_scaling = (half_range < 0.25) | (half_range + np.abs(centre) > 30)
    if not needs_scaling.any():
        return []
    return [Standardize(centre * needs_scaling, np.where(needs_scaling, half_range, np.float32(1)))]
