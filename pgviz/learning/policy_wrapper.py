"""The wrapper that turns the output of a user's network into a distribution over actions."""

import inspect
from contextlib import nullcontext
from typing import Any

import gymnasium as gym
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn
from torch.distributions import Bernoulli, Categorical, Distribution, Independent, Normal

from pgviz.envs.adapter import get_choice_counts
from pgviz.learning.devices import CpuRedirect
from pgviz.learning.inputs import (
    ImageSplitter,
    StripMask,
)
from pgviz.learning.policies import count_outputs, make_multi_categorical
from pgviz.records import ImageLayout
from pgviz.utils.errors import RunError

__watchdog__ = "user_calls"  # see plugins/watchdog.py


class UserPolicy(nn.Module):
    """A wrapper for a user's network that maps raw float observations to logits or a distribution."""

    def __init__(
        self,
        network: nn.Module,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        image: ImageLayout | None = None,
    ) -> None:
        """Wrap `network`, which receives `image` unflattened if there is one."""
        super().__init__()
        self.network = network
        self.splitter = image and ImageSplitter(image, gym.spaces.flatdim(observation_space))
        self.input_count = 2 if image and _count_required_inputs(network) > 1 else 1
        """2 if `network.forward` takes the elements outside the image as a second argument."""
        self.one_hot_size = (
            int(observation_space.n) if isinstance(observation_space, Discrete) else 0
        )
        self.is_discrete = not isinstance(action_space, Box)
        self.output_size = count_outputs(action_space)
        self.choice_counts = get_choice_counts(action_space)
        self.strip_mask = StripMask(observation_space)
        self.redirects_device = False
        """Whether the network uses an accelerator device, and so must run under `CpuRedirect`."""

    def forward(self, recorded_observations: Tensor) -> Distribution:
        observations = self.strip_mask(recorded_observations)
        if self.one_hot_size:
            observations = nn.functional.one_hot(observations, self.one_hot_size)
        # Copy, because an in-place layer would modify the recorded episode. Splitting copies.
        observations = observations.to(torch.float32, copy=not self.splitter)
        inputs = self.splitter(observations) if self.splitter else (observations,)
        with CpuRedirect() if self.redirects_device else nullcontext():
            output = self.network(*inputs[: self.input_count])
        shape = len(observations), self.output_size
        distribution = (
            _convert_to_categorical(output, shape)
            if self.is_discrete
            else _convert_to_continuous(output, shape)
        )
        if distribution is None:
            expected = (
                "logits or a Categorical" if self.is_discrete else "a distribution, such as Normal,"
            )
            raise RunError(
                f"forward() returned {_describe_output(output)}, expected {expected} of shape {shape}"
            )
        if not isinstance(distribution, Categorical):
            return distribution
        logits = self.strip_mask.mask_logits(distribution.logits, recorded_observations)
        if self.choice_counts:
            return make_multi_categorical(logits, self.choice_counts)
        return (
            distribution
            if logits is distribution.logits
            else Categorical(logits=logits, validate_args=False)
        )


def _count_required_inputs(network: nn.Module) -> int:
    parameters = inspect.signature(network.forward).parameters.values()
    return sum(
        parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.default is parameter.empty
        for parameter in parameters
    )


def _convert_to_categorical(output: Any, shape: tuple[int, int]) -> Distribution | None:
    if isinstance(output, Bernoulli) and output.logits.numel() == shape[0]:
        output = nn.functional.pad(output.logits.reshape(-1, 1), (1, 0))
    if isinstance(output, Tensor) and output.shape == shape:
        return Categorical(logits=output, validate_args=False)
    return output if isinstance(output, Categorical) and output.param_shape == shape else None


def _convert_to_continuous(output: Any, shape: tuple[int, int]) -> Distribution | None:
    if isinstance(output, Normal) and (*output.batch_shape, 1) == shape:  # a squeezed 1-D action
        output = Normal(output.loc[:, None], output.scale[:, None])
    if not isinstance(output, Distribution) or (*output.batch_shape, *output.event_shape) != shape:
        return None
    return output if output.event_shape else Independent(output, 1)


def _describe_output(output: Any) -> str:
    if isinstance(output, Distribution):
        shape = output.param_shape if isinstance(output, Categorical) else output.batch_shape
        return f"a {type(output).__name__} of shape {tuple(shape)}"
    shape_suffix = f" of shape {tuple(output.shape)}" if isinstance(output, Tensor) else ""
    return f"a {type(output).__name__}{shape_suffix}"
