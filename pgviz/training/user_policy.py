"""Construct a user's --policy, and determine whether it takes flat observations or images."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import nn

from pgviz.learning.devices import CpuRedirect, discard_default_device
from pgviz.learning.policies import count_outputs
from pgviz.learning.policy_wrapper import UserPolicy
from pgviz.plugins import user_code
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import ImageLayout
from pgviz.training.rng import seed_torch_and_global_rngs
from pgviz.utils.errors import BadInputError, RunError

__watchdog__ = "user_calls"  # see plugins/watchdog.py

MAX_PARAMETER_COUNT = 40_000_000
"""The maximum parameter count of a policy. With the critic and Adam state, a run then uses about
1,000 MB.
"""
SHAPE_PARAMETER = "observation_shape"


def build_user_policy(
    name: str, envs: Any, images: tuple[ImageLayout, ...], rng: np.random.Generator
) -> UserPolicy:
    """Build the policy `name` in eval mode, so that acting and training use the same distribution."""
    with wrap_user_errors(f"{name} cannot be created", BadInputError), discard_default_device():
        factory = user_code.load_object(name)
    seed_torch_and_global_rngs(rng)
    with CpuRedirect() as redirect:
        policy = _PolicyBuilder(name, factory, envs, images[0] if images else None).build_policy()
    policy.redirects_device = redirect.has_redirected
    parameter_count = sum(parameter.numel() for parameter in policy.parameters())
    if not 0 < parameter_count <= MAX_PARAMETER_COUNT:
        with wrap_user_errors(f"{name} cannot be created", BadInputError):
            raise RunError(
                f"expected 1 to {MAX_PARAMETER_COUNT:,} parameters, got {parameter_count:,}"
            )
    return policy


class _PolicyBuilder:
    def __init__(
        self, name: str, factory: Callable[..., Any], envs: Any, image: ImageLayout | None
    ) -> None:
        self.name, self.factory, self.image = name, factory, image
        self.spaces = envs.single_observation_space, envs.single_action_space
        self.sizes = gym.spaces.flatdim(self.spaces[0]), count_outputs(self.spaces[1])

    def build_policy(self) -> UserPolicy:
        """Return the policy with the input that it accepts, found by a trial forward pass."""
        if arguments := self._bind_shape_arguments():
            try:
                return self._wrap_network(self._create_network(**arguments), self.image)
            except BadInputError:
                with suppress(BadInputError):  # the parameter may expect the flat size
                    return self._wrap_network(self._create_network(*self.sizes), None)
                raise
        network = self._create_network(*self.sizes)
        try:
            # Flat input comes first: a network that reshapes it could misread an image silently.
            return self._wrap_network(network, None)
        except BadInputError:
            if not (self.image and _has_convolution(network)):
                raise
        return self._wrap_network(network, self.image)

    def _bind_shape_arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments if it names `SHAPE_PARAMETER`, or else none."""
        try:
            names = [
                name
                for name, parameter in inspect.signature(self.factory).parameters.items()
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            ]
        except TypeError, ValueError:
            return {}
        if SHAPE_PARAMETER not in names:
            return {}
        # The shape replaces the input size if it is one of the first two parameters.
        sizes = self.sizes[1:] if SHAPE_PARAMETER in names[:2] else self.sizes
        names.remove(SHAPE_PARAMETER)
        shape = self.image.shape if self.image else self.sizes[:1]
        return dict(zip(names, sizes, strict=False)) | {SHAPE_PARAMETER: shape}

    def _create_network(self, *args: Any, **kwargs: Any) -> nn.Module:
        with wrap_user_errors(f"{self.name} cannot be created", BadInputError):
            if not isinstance(network := self.factory(*args, **kwargs), nn.Module):
                raise RunError(f"expected an nn.Module, got {type(network).__name__}")
            return network.float().cpu()

    def _wrap_network(self, network: nn.Module, image: ImageLayout | None) -> UserPolicy:
        problem = "cannot be created"
        if image:
            problem = (
                f"failed on images of shape (batch, channels, height, width) = {(2, *image.shape)}"
            )
        elif _has_convolution(network) and not self.image:
            problem = (
                "has a Conv2d, but the observation contains no image. "
                f"It failed on flat input of shape {(2, self.sizes[0])}"
            )
        with wrap_user_errors(f"{self.name} {problem}", BadInputError):
            policy = UserPolicy(network, *self.spaces, image).eval()
            is_index = isinstance(self.spaces[0], Discrete)
            policy(torch.zeros(2, dtype=torch.int64) if is_index else torch.zeros(2, self.sizes[0]))
        return policy


def _has_convolution(network: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) for layer in network.modules())
