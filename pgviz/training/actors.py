"""Actors: functions from a batch of observations to a batch of actions."""

import sys
from collections.abc import Callable

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from pgviz.envs.adapter import get_choice_counts
from pgviz.envs.vector_env import EpisodicVectorEnv
from pgviz.learning.inputs import StripMask, compute_centre_and_half_range
from pgviz.learning.policies import CategoricalPolicy, GaussianPolicy, summarize_distribution
from pgviz.learning.policy_export import convert_policy_to_numpy
from pgviz.records import MASKED_LOGIT, Array

Actor = Callable[[Array], Array]
MAX_DISCRETE_CONSTANT_COUNT, BOX_CONSTANT_COUNT = 8, 5


def make_torch_actor(policy: nn.Module, rng: np.random.Generator, greedy: bool = False) -> Actor:
    """Return an actor that samples from `policy` with `rng`, or acts greedily if `greedy`."""

    @torch.no_grad()
    def select_actions(observations: Array) -> Array:
        distribution = policy(torch.from_numpy(observations))
        return get_greedy_actions(distribution) if greedy else sample_actions(distribution, rng)

    return select_actions


def sample_actions(distribution: Distribution, rng: np.random.Generator) -> Array:
    """Sample from `distribution` with `rng`, or with torch's RNG for an unsupported distribution type."""
    match distribution:
        case Categorical(logits=logits) | Independent(base_dist=Categorical(logits=logits)):
            # The Gumbel-max trick gives an exact sample.
            return (logits.numpy() + rng.gumbel(size=logits.shape)).argmax(axis=-1)
        case Independent(base_dist=Normal(loc=mean, scale=std)):
            return mean.numpy() + std.numpy() * rng.standard_normal(mean.shape, np.float32)
    return distribution.sample().numpy()


def get_greedy_actions(distribution: Distribution) -> Array:
    """Return the most probable actions (the first of a tie), or the means of continuous actions."""
    match distribution:
        case Categorical(logits=logits) | Independent(base_dist=Categorical(logits=logits)):
            return logits.numpy().argmax(axis=-1)
    return summarize_distribution(distribution)[..., 0]


def make_numpy_actor(policy: CategoricalPolicy | GaussianPolicy, rng: np.random.Generator) -> Actor:
    """Return a faster equivalent of `make_torch_actor`: the same `rng` gives the same actions."""
    network = convert_policy_to_numpy(policy)
    compute_activations = network.compute_activations
    first_layer = next(iter(policy.network))
    mask_layer = first_layer if isinstance(first_layer, StripMask) else None

    def compute_outputs(observations: Array) -> Array:
        if mask_layer is not None and observations.ndim > 1:
            observations = observations[:, : mask_layer.size]
            if mask_layer.is_index:
                observations = observations[:, 0].astype(int)
        return compute_activations(observations)[-1]

    def sample_categorical(observations: Array) -> Array:
        logits = compute_outputs(observations)
        if observations.ndim > 1 and observations.shape[1] > mask_start:
            logits = np.where(observations[:, mask_start:], logits, MASKED_LOGIT)
        return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)

    if isinstance(policy, CategoricalPolicy):
        mask_start = sys.maxsize if mask_layer is None else mask_layer.size
        return sample_categorical
    centre, half_range = policy.centre.numpy(), policy.half_range.numpy()
    std = np.exp(network.log_std)

    def sample_gaussian(observations: Array) -> Array:
        mean = compute_outputs(observations)
        return centre + half_range * (mean + std * rng.standard_normal(mean.shape, np.float32))

    return sample_gaussian


def list_constant_actions(envs: EpisodicVectorEnv) -> list[Array]:
    """Return evenly spaced actions from the action space of `envs`, in ascending order."""
    space = envs.single_action_space
    if isinstance(space, Box):
        centre, half_range = compute_centre_and_half_range(space)
        return [centre + half_range * level for level in np.linspace(-1, 1, BOX_CONSTANT_COUNT)]
    if isinstance(space, Discrete):
        action_count = int(space.n)
        constant_count = min(action_count, MAX_DISCRETE_CONSTANT_COUNT)
        return [*np.linspace(0, action_count - 1, constant_count).round().astype(int)]
    highest_action = np.array(get_choice_counts(space)) - 1
    return [0 * highest_action, highest_action]


def make_fixed_actor(
    envs: EpisodicVectorEnv, rng: np.random.Generator, constant: Array | None = None
) -> Actor:
    """Return an actor that ignores observations but respects action masks.

    The actor returns `constant`, or a uniformly random action if `constant` is None or masked.
    """
    space = envs.single_action_space
    if isinstance(space, Box):
        centre, half_range = compute_centre_and_half_range(space)
        if constant is not None:
            return lambda observations: np.tile(constant, (len(observations), 1))
        return lambda observations: (
            centre + half_range * rng.uniform(-1, 1, (len(observations), len(centre)))
        )

    choice_counts = get_choice_counts(space) or (gym.spaces.flatdim(space),)
    ends = np.cumsum(choice_counts)
    component_slices = [
        slice(end - choice_count, end)
        for end, choice_count in zip(ends.tolist(), choice_counts, strict=True)
    ]
    preference = np.zeros(ends[-1])
    if constant is not None:
        preference[ends - choice_counts + constant] = 1

    def select_actions(observations: Array) -> Array:
        scores = preference + rng.random((len(observations), len(preference)))
        if (masks := observations.reshape(len(observations), -1)[:, envs.observation_size :]).size:
            scores += 2 * masks
        actions = [scores[:, part].argmax(axis=1) for part in component_slices]
        return actions[0] if isinstance(space, Discrete) else np.stack(actions, axis=1)

    return select_actions
