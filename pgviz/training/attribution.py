"""Attribute a policy's choices to the pixels of its observations."""

import math

import numpy as np
import torch
from torch import nn

from pgviz.learning.inputs import Standardize
from pgviz.learning.policies import disable_bound_penalty
from pgviz.learning.policy_wrapper import UserPolicy
from pgviz.records import Array, ImageLayout

CHUNK_VALUE_COUNT = 2_000_000
"""The number of observation elements differentiated at once, which bounds the memory used."""


@torch.enable_grad()
def compute_attributions(policy: nn.Module, observations: Array, actions: Array) -> Array:
    """Return (x − x₀) · ∂ ln π(a|x) / ∂x for each element x of `observations`, with a from `actions`.

    x₀ is the value that the policy's input scaling maps to 0, or 0 if there is no scaling. A
    positive result means that the element made the chosen action more probable.
    """
    inputs = torch.tensor(observations, requires_grad=True)
    with disable_bound_penalty(policy):
        log_probs = policy(inputs).log_prob(torch.from_numpy(actions))
    (gradient,) = torch.autograd.grad(log_probs.sum(), inputs)  # the steps are independent
    zero = np.zeros(observations.shape[1], np.float32)
    for layer in policy.modules():
        if isinstance(layer, Standardize):
            zero[: len(layer.shift)] = layer.shift.numpy()
    return (observations - zero) * gradient.numpy()


def compute_image_attributions(
    policy: nn.Module, observations: Array, actions: Array, images: tuple[ImageLayout, ...]
) -> Array | None:
    """Return `Episode.attributions`, or None if a user's `policy` is not differentiable in its input."""
    chunk_count = min(math.ceil(observations.size / CHUNK_VALUE_COUNT), len(observations))
    chunks = []
    for rows, row_actions in zip(
        np.array_split(observations, chunk_count), np.array_split(actions, chunk_count), strict=True
    ):
        try:
            values = compute_attributions(policy, rows, row_actions)
        except Exception:
            # The same forward pass succeeded in training, so only the input's gradient is at fault.
            if isinstance(policy, UserPolicy):
                return None
            raise
        chunks.append(np.hstack([_sum_blocks(values, image) for image in images]))
    return np.nan_to_num(np.vstack(chunks), posinf=0, neginf=0)


def _sum_blocks(values: Array, image: ImageLayout) -> Array:
    """Sum each row of `values` over the channels of `image` and over each of its blocks."""
    sums = image.extract_images(values).sum(axis=1)
    for axis in (1, 2):
        sums = np.add.reduceat(sums, range(0, sums.shape[axis], image.block_size), axis=axis)
    return sums.reshape(len(values), -1)
