"""A small convolutional network for observations that contain an image."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from pgviz.learning.inputs import (
    ImageSplitter,
    PooledStandardize,
    Standardize,
    StripMask,
    make_scaling_layers,
)
from pgviz.records import ImageLayout

CHANNEL_COUNT = 16
MAX_FEATURE_SIDE = 12
"""Strided layers shrink the image until its longer side is at most this many cells."""
REFERENCE_FEATURE_COUNT = 256


class ImageEncoder(nn.Module):
    """Convolutions over the image in a flat observation. Its other elements follow the features.

    An Adam step moves every weight by about the learning rate, so thousands of non-negative
    features would saturate the next layer at once. `gain` shrinks them to the effect of
    `REFERENCE_FEATURE_COUNT` inputs.
    """

    def __init__(self, image: ImageLayout, observation_size: int) -> None:
        super().__init__()
        self.splitter = ImageSplitter(image, observation_size)
        layers: list[nn.Module] = []
        channel_count, *sides = image.shape
        while max(sides) > MAX_FEATURE_SIDE or not layers:
            rows, columns = kernel = _choose_kernel_size(sides[0]), _choose_kernel_size(sides[1])
            stride = rows // 2, columns // 2
            layers += [
                nn.Conv2d(channel_count, CHANNEL_COUNT, kernel, stride, padding=1),
                nn.ReLU(),
            ]
            channel_count = CHANNEL_COUNT
            sides = [
                (side + 2 - size) // (size // 2) + 1
                for side, size in zip(sides, kernel, strict=True)
            ]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.feature_count = channel_count * math.prod(sides)
        self.gain = math.sqrt(REFERENCE_FEATURE_COUNT / self.feature_count)
        self.output_size = self.feature_count + len(self.splitter.other_indices)

    def forward(self, observations: Tensor) -> Tensor:
        images, others = self.splitter(observations)
        return torch.cat([self.gain * self.layers(images), others], dim=1)

    @torch.no_grad()
    def initialize_weights(self, next_layer: nn.Linear, rng: np.random.Generator) -> None:
        """Draw He-normal kernels, and enlarge the new weights of `next_layer` to offset `gain`."""
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                std = math.sqrt(2 / layer.weight[0].numel())
                layer.weight.copy_(torch.from_numpy(rng.normal(0, std, layer.weight.shape)))
        next_layer.weight[:, : self.feature_count] /= self.gain

    def export_layers(self, scaling: Standardize | None) -> tuple[dict[str, Tensor], Standardize]:
        """Return a `state_dict` of plain layers, and the scaling left for the next layer.

        Zero padding prevents folding `scaling` into the first kernel, so layer 0 is a 1 × 1
        convolution that applies it.
        """
        shift, scale = (
            (scaling.shift, scaling.scale)
            if scaling
            else (torch.zeros(self.splitter.size), torch.ones(self.splitter.size))
        )
        (image_shift, image_scale), others = self.splitter(torch.stack([shift, scale]))
        factors = 1 / image_scale[:, 0, 0]
        tensors = {
            "0.weight": factors.diag()[..., None, None],
            "0.bias": -image_shift[:, 0, 0] * factors,
        }
        for name, tensor in self.layers.state_dict().items():
            index, kind = name.split(".")
            tensors[f"{int(index) + 1}.{kind}"] = tensor.clone()
        feature_scaling = torch.tensor([[0], [1 / self.gain]]).expand(2, self.feature_count)
        shift, scale = torch.cat([feature_scaling, others], dim=1)
        return tensors, Standardize(shift.numpy(), scale.numpy())


def _choose_kernel_size(side: int) -> int:
    """Return a kernel size, whose stride is half of it rounded down, for an axis of `side` cells."""
    return 8 if side > 4 * MAX_FEATURE_SIDE else 4 if side > MAX_FEATURE_SIDE else 3


def make_convolutional_network(
    observation_space: gym.Space[Any],
    image: ImageLayout,
    hidden_sizes: Sequence[int],
    output_size: int,
    uses_running_statistics: bool = False,
    has_masks: bool = False,
    activation: str = "tanh",
) -> nn.Sequential:
    """Return input scaling, an `ImageEncoder`, and linear layers with `activation` between them."""
    size = gym.spaces.flatdim(observation_space)
    # A kernel is shared by all positions, so each channel's pixels must share one scaling.
    groups = np.arange(size)
    groups[image.indices] = image.indices[:, :1, :1]
    scaling_layers = (
        [PooledStandardize(groups)]
        if uses_running_statistics
        else [
            Standardize(layer.shift.numpy()[groups], layer.scale.numpy()[groups])
            for layer in make_scaling_layers(observation_space, False)
        ]
    )
    encoder = ImageEncoder(image, size)
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise((encoder.output_size, *hidden_sizes, output_size)):
        layers += [nn.ReLU() if activation == "relu" else nn.Tanh(), nn.Linear(fan_in, fan_out)]
    mask_layers = [StripMask(observation_space)] * has_masks
    return nn.Sequential(*mask_layers, *scaling_layers, encoder, *layers[1:])


def find_encoder(module: nn.Module) -> ImageEncoder | None:
    return next((layer for layer in module.modules() if isinstance(layer, ImageEncoder)), None)
