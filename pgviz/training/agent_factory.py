"""Build and cache the `Agent` for a set of settings."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from torch import nn

from pgviz.envs.adapter import get_choice_counts, serialize_env_kwargs
from pgviz.envs.bulk_env import PhysicsEnv
from pgviz.envs.portability import RoundState
from pgviz.envs.vector_env import AdapterOptions
from pgviz.learning import policies
from pgviz.learning.convolution import (
    ImageEncoder,
    make_convolutional_network,
)
from pgviz.learning.critic import Critic
from pgviz.learning.devices import discard_default_device
from pgviz.learning.optimizer import ParameterVector
from pgviz.learning.policies import CategoricalPolicy, GaussianPolicy
from pgviz.records import (
    ImageLayout,
)
from pgviz.settings import Settings
from pgviz.training.agents import Agent
from pgviz.training.env_pool import (
    get_registered_step_limit,
    get_vector_env_info,
    make_vector_env,
    measured_step_limits,
)
from pgviz.training.user_policy import MAX_PARAMETER_COUNT, build_user_policy
from pgviz.utils.errors import BadInputError
from pgviz.utils.terminal import print_note
from pgviz.worlds import find_world
from pgviz.worlds.world import StepLimit, World

__watchdog__ = "user_calls"  # see plugins/watchdog.py


class AgentConfig(NamedTuple):
    """The settings that determine an agent's networks and environments."""

    hidden: tuple[int, ...] | None
    is_convolutional: bool
    policy: str | None
    uses_running_statistics: bool
    adapter: AdapterOptions
    has_default_batch: bool
    """Whether the batch size is the default, and so may be reduced to fit in memory."""
    is_self_play: bool
    is_float64: bool


def get_agent(settings: Settings, is_float64: bool = False) -> Agent:
    """Return the agent for `settings`, built on a cache miss."""
    world = find_world(settings.env)
    config = AgentConfig(
        settings.hidden,
        settings.network == "conv",
        settings.policy,
        settings.scaling == "observed",
        AdapterOptions.from_settings(settings),
        not world.is_built_in
        and settings.batch == world.get_defaults(settings.method_info)["batch"],
        settings.opponent == "self",
        is_float64 and _supports_float64(world, settings),
    )
    return _build_agent(
        world,
        serialize_env_kwargs(world, settings),
        settings.batch,
        settings.effective_max_steps,
        config,
        world.resolve_goal(settings),
    )


def _supports_float64(world: World, settings: Settings) -> bool:
    """Return whether the policy is a randomly initialized MLP, and no user code receives its tensors."""
    has_mlp = not (
        world.is_one_parameter or world.make_initial_logits or settings.network == "conv"
    )
    return has_mlp and not settings.policy and settings.method_info.is_built_in


def get_agent_with_batch_size(episode_count: int, settings: Settings) -> Agent:
    return get_agent(settings.model_copy(update={"batch": episode_count}))


def clear_agent_cache() -> None:
    _build_agent.cache_clear()
    measured_step_limits.clear()


@lru_cache(maxsize=6)
def _build_agent(
    world: World,
    env_arguments: str,
    env_count: int,
    max_steps: int,
    config: AgentConfig,
    goal: float | None,
) -> Agent:
    envs: Any = None
    hidden_sizes = world.hidden_sizes if config.hidden is None else config.hidden
    policy_name = config.policy
    observation_space: gym.Space[Any] = Discrete(1)
    if not world.is_one_parameter:
        with discard_default_device():
            envs = make_vector_env(
                world, env_arguments, env_count, max_steps, config.adapter, config.has_default_batch
            )
        if config.is_float64 and isinstance(envs, PhysicsEnv):
            envs = RoundState(envs)
        env_count = envs.num_envs
        observation_space = envs.single_observation_space
        max_steps = max_steps if world.is_vectorized else envs.step_limit
        world = world.with_env_info(get_vector_env_info(envs))
        if (
            config.hidden is None
            and config.uses_running_statistics
            and isinstance(observation_space, Discrete)
        ):
            hidden_sizes = ()  # state indices have no features to generalize over
    make_layers: Callable[..., nn.Sequential] = partial(policies.make_mlp, observation_space)
    image = _get_convolved_image(world) if config.is_convolutional else None
    if image:
        make_layers = partial(make_convolutional_network, observation_space, image)
        hidden_sizes = hidden_sizes[:1] if config.hidden is None else hidden_sizes
    if envs is not None:
        _validate_network_size(world, envs, hidden_sizes, image)

    def make_network(output_size: int) -> nn.Sequential:
        options = config.uses_running_statistics, config.adapter.masks, world.activation
        network = make_layers(hidden_sizes, output_size, *options)
        return policies.convert_to_float64(network) if config.is_float64 else network

    policy: nn.Module
    if world.is_one_parameter:
        policy = policies.BernoulliPolicy()
    elif policy_name:
        policy = build_user_policy(policy_name, envs, world.images, np.random.default_rng(0))
        if policy.splitter and policy.input_count == 1 and len(policy.splitter.other_indices):
            print_note(
                f"{policy_name} receives only the image. For the observation's other "
                f"{len(policy.splitter.other_indices):,} numbers, define forward(images, features)."
            )
    else:
        action_space = envs.single_action_space
        network = make_network(policies.count_outputs(action_space))
        policy = (
            GaussianPolicy(network, action_space, bounds_mean=not world.is_built_in)
            if isinstance(action_space, Box)
            else CategoricalPolicy(network, get_choice_counts(action_space))
        )
    if config.is_float64:
        policy.double()  # a Gaussian's ln σ is outside its network
    vector, critic = ParameterVector(policy), Critic(make_network(1))
    vector.is_rounded = critic.vector.is_rounded = config.is_float64
    step_limit = StepLimit(max_steps, get_registered_step_limit(world, envs))
    return Agent(
        world.with_goal(goal),
        policy,
        vector,
        critic,
        envs,
        env_count,
        step_limit,
        policy_name,
        config.is_self_play,
    )


def _get_convolved_image(world: World) -> ImageLayout:
    if not world.images:
        raise BadInputError(
            f"--network conv requires an image or a board in the observation, but {world.title} "
            "has none. Use --network mlp.",
            setting="network",
        )
    return world.images[0]


def _validate_network_size(
    world: World, envs: Any, hidden_sizes: tuple[int, ...], image: ImageLayout | None
) -> None:
    input_size, output_size = map(
        gym.spaces.flatdim, (envs.single_observation_space, envs.single_action_space)
    )
    if image:
        input_size = ImageEncoder(image, input_size).output_size
    parameter_count = sum(
        (fan_in + 1) * fan_out
        for fan_in, fan_out in pairwise((input_size, *hidden_sizes, output_size))
    )
    if parameter_count > MAX_PARAMETER_COUNT:
        raise BadInputError(
            f"A network for {world.title} would have {parameter_count:,} parameters, above the limit of "
            f"{MAX_PARAMETER_COUNT:,}. Reduce --hidden or the observation size"
            f"{', or use --network conv' if world.images and not image else ''}."
        )
