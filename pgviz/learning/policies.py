"""Policies: modules that map a batch of observations to a distribution over actions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.distributions.utils import lazy_property

from pgviz.envs.adapter import get_choice_counts
from pgviz.learning.convolution import ImageEncoder
from pgviz.learning.devices import CPU
from pgviz.learning.inputs import (
    RunningStandardize,
    StripMask,
    TabularEmbedding,
    compute_centre_and_half_range,
    make_scaling_layers,
)
from pgviz.records import MASKED_LOGIT, Activation, Array

__watchdog__ = "user_calls"  # see plugins/watchdog.py

BERNOULLI_LOGIT_BASIS = torch.tensor([0.0, 1.0], dtype=torch.float64, device=CPU)
BOUND_PENALTY = 0.3
"""The penalty coefficient per standard deviation by which a Gaussian's mean is out of bounds."""


class BernoulliPolicy(nn.Module):
    """A policy that ignores the observation and takes action 1 with probability p = σ(θ)."""

    def __init__(self) -> None:
        super().__init__()
        self.theta = nn.Parameter(torch.zeros(1, dtype=torch.float64))

    def forward(self, observations: Tensor) -> Categorical:
        logits = self.theta * BERNOULLI_LOGIT_BASIS  # the softmax of (0, θ) is (1 − p, p)
        return FastCategorical.from_log_probs(logits.log_softmax(0), observations.shape)


class CategoricalPolicy(nn.Module):
    """A policy for discrete actions: π(a|s) is the softmax of the network's logits."""

    def __init__(self, network: nn.Sequential, choice_counts: tuple[int, ...] = ()) -> None:
        """Wrap `network`. For a multi-discrete action, `choice_counts` has each component's size."""
        super().__init__()
        self.network, self.choice_counts = network, choice_counts
        self.mask_layers = [layer for layer in network if isinstance(layer, StripMask)]

    def forward(self, observations: Tensor) -> Distribution:
        logits = self.network(observations)
        for layer in self.mask_layers:
            logits = layer.mask_logits(logits, observations)
        if self.choice_counts:
            return make_multi_categorical(logits, self.choice_counts)
        return FastCategorical.from_log_probs(logits.log_softmax(-1), logits.shape[:-1])

    def reset_parameters(self, rng: np.random.Generator) -> None:
        initialize_weights(self.network, rng)


def make_multi_categorical(logits: Tensor, choice_counts: tuple[int, ...]) -> Distribution:
    """Return independent categoricals of sizes `choice_counts`, each padded to the largest size."""
    max_choice_count = max(choice_counts)
    parts = [
        nn.functional.pad(part, (0, max_choice_count - part.shape[-1]), value=MASKED_LOGIT)
        for part in logits.split(list(choice_counts), dim=-1)
    ]
    components = Categorical(logits=torch.stack(parts, dim=-2), validate_args=False)
    return Independent(components, 1, validate_args=False)


def count_outputs(action_space: gym.Space[Any]) -> int:
    """Return the network's output size: one logit per choice, or one mean per action dimension."""
    return sum(get_choice_counts(action_space)) or gym.spaces.flatdim(action_space)


class GaussianPolicy(nn.Module):
    """A policy for continuous actions: a ~ N(μ(s), σ²).

    The network's output and σ are in units of half the action range. The environment receives
    the clipped action, and the loss uses the unclipped one.
    """

    centre: Tensor
    half_range: Tensor

    def __init__(
        self, network: nn.Sequential, action_space: Box, bounds_mean: bool = False
    ) -> None:
        super().__init__()
        self.network, self.bounds_mean = network, bounds_mean
        self.low, self.high = (
            torch.tensor(bound.ravel()).float() for bound in (action_space.low, action_space.high)
        )
        self.log_std = nn.Parameter(torch.zeros(gym.spaces.flatdim(action_space)))
        centre, half_range = compute_centre_and_half_range(action_space)
        self.register_buffer("centre", torch.from_numpy(centre), persistent=False)
        self.register_buffer("half_range", torch.from_numpy(half_range), persistent=False)

    def forward(self, observations: Tensor) -> Distribution:
        mean = self.centre + self.half_range * self.network(observations)
        if self.bounds_mean and mean.requires_grad:
            mean.register_hook(partial(self._add_bound_penalty, mean.detach()))
        normal = Normal(mean, self.half_range * self.log_std.exp(), validate_args=False)
        # Sum ln π over the action's dimensions.
        return Independent(normal, 1, validate_args=False)

    def _add_bound_penalty(self, mean: Tensor, loss_gradient: Tensor) -> Tensor:
        """Return `loss_gradient` plus a penalty gradient where `mean` is out of bounds.

        Far outside the bounds, all actions clip to the same value, so rewards give no gradient
        on μ. The penalty is proportional to `loss_gradient`, so its relative size is independent of the
        reward scale.
        """
        std = self.half_range * self.log_std.detach().exp()
        excess = (mean - mean.clamp(self.low, self.high)) / std
        return loss_gradient + BOUND_PENALTY * loss_gradient.abs().mean(dim=0) * excess

    def reset_parameters(self, rng: np.random.Generator) -> None:
        initialize_weights(self.network, rng)
        nn.init.constant_(self.log_std, math.log(0.5))

    def get_log_std_view(self, theta: Array) -> Array:
        """Return a view of the ln σ entries of `theta`, stored after the network's weights."""
        start = sum(parameter.numel() for parameter in self.network.parameters())
        return theta[start : start + len(self.log_std)]


@contextmanager
def disable_bound_penalty(policy: nn.Module) -> Iterator[None]:
    """Make forward passes in this context yield the plain gradient of the distribution."""
    if not isinstance(policy, GaussianPolicy):
        yield
        return
    bounds_mean, policy.bounds_mean = policy.bounds_mean, False
    try:
        yield
    finally:
        policy.bounds_mean = bounds_mean


def summarize_distribution(distribution: Distribution) -> Array:
    """Return the parameters of `distribution` for display.

    Discrete actions give probabilities of shape (steps, actions), or (steps, components, max
    choices) if multi-discrete. Continuous actions give means and standard deviations, (steps,
    dimensions, 2).
    """
    if isinstance(distribution, Independent) and isinstance(distribution.base_dist, Categorical):
        distribution = distribution.base_dist
    if isinstance(distribution, Categorical):
        return distribution.logits.exp().numpy()
    try:
        mean, std = distribution.mean, distribution.stddev
    except NotImplementedError:  # for example, a tanh-squashed Gaussian
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            std, mean = torch.std_mean(distribution.sample(torch.Size([200])), dim=0)
    return torch.stack([mean, std], dim=-1).numpy()


class FastCategorical(Categorical):
    """A `Categorical` that skips validation and reshaping, both slower than a small forward pass."""

    _log_probs: Tensor

    @classmethod
    def from_log_probs(cls, log_probs: Tensor, batch_shape: torch.Size) -> Self:
        """Create a distribution from `log_probs`: one row per observation, or one row shared by all."""
        distribution = cls.__new__(cls)
        distribution._log_probs, distribution._num_events = log_probs, log_probs.shape[-1]
        Distribution.__init__(distribution, batch_shape, validate_args=False)
        return distribution

    @lazy_property
    def logits(self) -> Tensor:
        return self._log_probs.expand(*self.batch_shape, -1)

    @property
    def _param(self) -> Tensor:  # type: ignore[override]
        return self.logits

    def expand(self, batch_shape: Any, _instance: Any = None) -> Self:
        return self.from_log_probs(self.logits.expand(*batch_shape, -1), torch.Size(batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        if value.dim() != 1 or value.shape != self.batch_shape:
            return super().log_prob(value)
        if self._log_probs.dim() == 1:
            return self._log_probs.index_select(0, value.long())
        return self._log_probs.gather(1, value.long().unsqueeze(1)).squeeze(1)


def make_mlp(
    observation_space: gym.Space[Any],
    hidden_sizes: Sequence[int],
    output_size: int,
    uses_running_statistics: bool = False,
    has_masks: bool = False,
    activation: Activation = "tanh",
) -> nn.Sequential:
    """Return linear layers with `activation` between them.

    If `observation_space` is `Discrete`, the first layer is an embedding.
    """
    layers: list[nn.Module] = []
    sizes = gym.spaces.flatdim(observation_space), *hidden_sizes, output_size
    for fan_in, fan_out in pairwise(sizes):
        if layers:
            layers += [nn.ReLU() if activation == "relu" else nn.Tanh(), nn.Linear(fan_in, fan_out)]
        elif isinstance(observation_space, Discrete):
            is_tabular = uses_running_statistics and not hidden_sizes
            embedding_class = TabularEmbedding if is_tabular else nn.Embedding
            layers += [embedding_class(fan_in, fan_out)]
        else:
            layers += [
                *make_scaling_layers(observation_space, uses_running_statistics),
                nn.Linear(fan_in, fan_out),
            ]
    return nn.Sequential(*[StripMask(observation_space)] * has_masks, *layers)


def convert_to_float64(network: nn.Sequential) -> nn.Sequential:
    """Convert the parameters of `network`, and make it accept float32 observations."""
    network.register_forward_pre_hook(
        lambda _, inputs: inputs[0].double() if inputs[0].is_floating_point() else None
    )
    return network.double()


@torch.no_grad()
def initialize_weights(network: nn.Sequential, rng: np.random.Generator) -> None:
    """Randomize the hidden layers of `network` and zero the output layer, giving a uniform policy."""
    for parameter in network.parameters():
        parameter.zero_()
    for layer in network:
        if isinstance(layer, RunningStandardize):
            layer.reset_statistics()
    for layer in list(network)[:-1]:
        if isinstance(layer, nn.Embedding):
            layer.weight.copy_(torch.from_numpy(rng.normal(0, 1, layer.weight.shape)))
        elif isinstance(layer, nn.Linear):
            shape = layer.in_features, layer.out_features
            layer.weight.copy_(torch.from_numpy(rng.normal(0, layer.in_features**-0.5, shape).T))
    for layer, next_layer in pairwise(network):
        if isinstance(layer, ImageEncoder) and isinstance(next_layer, nn.Linear):
            layer.initialize_weights(next_layer, rng)
