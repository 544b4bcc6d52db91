"""Create an agent's vector environment, and determine its step limit and batch size."""

import json
import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from pgviz.envs import isolation, labels
from pgviz.envs.adapter import get_step_limit, make_env
from pgviz.envs.env_checker import Env
from pgviz.envs.isolation import use_global_seed, use_headless_sdl
from pgviz.envs.vector_env import AdapterOptions, EpisodicVectorEnv
from pgviz.records import Array, EnvInfo
from pgviz.settings.fields import MAX_STEP_LIMIT
from pgviz.settings.model import DEFAULT_STEP_LIMIT
from pgviz.training.actors import list_constant_actions, make_fixed_actor
from pgviz.utils.errors import BadInputError
from pgviz.utils.terminal import print_note
from pgviz.worlds.world import World

LENGTH_MARGIN = 4
"""The ratio of the step limit to the longest measured episode, if episode lengths vary."""
NOTIFY_AFTER_STEP_COUNT = 20_000
MAX_OBSERVATION_VALUE_COUNT = 250_000_000
MIN_REDUCED_BATCH_SIZE = 2
"""The lower bound on an automatically reduced batch size. The batch baseline requires two episodes."""

measured_step_limits: dict[object, int] = {}


def make_vector_env(
    world: World,
    env_arguments: str,
    env_count: int,
    max_steps: int,
    options: AdapterOptions,
    is_reducible: bool,
) -> Any:
    """Create `env_count` instances, or fewer if `is_reducible` and `MAX_OBSERVATION_VALUE_COUNT` is
    exceeded.
    """
    if world.is_vectorized:
        kwargs = json.loads(env_arguments) | {"max_episode_steps": max_steps}
        return gym.make_vec(world.gym_id, env_count, **kwargs)
    created_envs: list[Env] = []

    def create_env() -> Env:
        created_envs.append(make_env(world.gym_id, env_arguments))
        return created_envs[-1]

    try:
        with use_headless_sdl():
            first_env = EpisodicVectorEnv([create_env()], options)
            # Measure on `spare_envs`, so that the training instances are unaffected.
            env_module = type(created_envs[0].unwrapped).__module__
            is_gymnasium_builtin = env_module.startswith("gymnasium.envs.")
            spare_envs = [] if is_gymnasium_builtin else [create_env(), create_env()]
            first_env.step_limit = get_step_limit(created_envs[0]) or _choose_step_limit(
                first_env, spare_envs, world.title, key=(world.gym_id, env_arguments, options)
            )
            env_count = _limit_batch_size(world, first_env, env_count, is_reducible)
            vector_env = first_env.with_envs(
                [created_envs[0], *(create_env() for _ in range(env_count - 1))]
            )
    except BaseException:
        isolation.close_envs(created_envs)
        raise
    vector_env.spare_envs = spare_envs
    isolation.register_finalizer(vector_env, created_envs)
    if vector_env.omitted_components:
        print_note(f"{world.title}: {get_vector_env_info(vector_env).omitted_components_message}")
    return vector_env


def _choose_step_limit(
    first_env: EpisodicVectorEnv, spare_envs: list[Env], title: str, key: object
) -> int:
    if not spare_envs:  # Gymnasium registers a limit wherever episodes have a fixed length
        return DEFAULT_STEP_LIMIT
    if key not in measured_step_limits:
        capacity = MAX_OBSERVATION_VALUE_COUNT // (
            MIN_REDUCED_BATCH_SIZE * first_env.observation_size
        )
        spare_env = first_env.with_envs(spare_envs[:1])
        measured_step_limits[key] = measure_step_limit(spare_env, title, capacity)
    return measured_step_limits[key]


def measure_step_limit(env: EpisodicVectorEnv, title: str, capacity: int) -> int:
    """Return a step limit that no episode reaches, if `env` terminates under every policy.

    Two constant policies and a random one are tried. `capacity` is the maximum episode length
    that fits in memory.
    """
    env.step_limit = max_length = min(MAX_STEP_LIMIT, capacity)
    constants, lengths = list_constant_actions(env), []
    for seed, constant in enumerate([constants[0], constants[-1], None]):
        try:
            length = _measure_episode_length(env, constant, seed, title)
        except Exception, SystemExit:  # training reports any recurring error
            continue
        if length is None:
            print_note(
                f"{title} has no step limit and does not always terminate, so episodes are "
                f"truncated at {DEFAULT_STEP_LIMIT:,} steps. Set --max-steps to override the limit."
            )
            return DEFAULT_STEP_LIMIT
        lengths.append(length)
    margin = LENGTH_MARGIN if len(set(lengths)) > 1 else 1
    return max(DEFAULT_STEP_LIMIT, min(margin * max(lengths, default=0), max_length))


def _measure_episode_length(
    env: EpisodicVectorEnv, constant: Array | None, seed: int, title: str
) -> int | None:
    """Return one episode's length, or None if `env.step_limit` is reached or the transitions stay
    constant.
    """
    actor, last_change_step = make_fixed_actor(env, np.random.default_rng(seed), constant), 0
    with use_global_seed(seed):
        observations, _ = env.reset(seed=seed)
        previous_transition = None
        for step in range(1, env.step_limit + 1):
            observations, rewards, terminated, truncated, _ = env.step(actor(observations))
            if terminated[0] or (truncated[0] and step < env.step_limit):
                return step
            if (transition := (observations.tobytes(), rewards[0])) != previous_transition:
                previous_transition, last_change_step = transition, step
            elif step - last_change_step >= DEFAULT_STEP_LIMIT:
                break
            if step == NOTIFY_AFTER_STEP_COUNT:
                print_note(
                    f"Measuring the episode length of {title}. Set --max-steps to skip the measurement."
                )
    return None


def _limit_batch_size(
    world: World, first_env: EpisodicVectorEnv, env_count: int, is_reducible: bool
) -> int:
    capacity = MAX_OBSERVATION_VALUE_COUNT // (first_env.observation_size * first_env.step_limit)
    if env_count <= capacity:
        return env_count
    description = (
        f"{env_count:,} episodes of {world.title}, with up to {first_env.step_limit:,} steps of "
        f"{first_env.observation_size:,} values, exceed the limit of {MAX_OBSERVATION_VALUE_COUNT:,} values"
    )
    if not is_reducible or capacity < MIN_REDUCED_BATCH_SIZE:
        raise BadInputError(f"{description}. Lower --batch or --max-steps.")
    print_note(f"{description}, so the batch size is reduced to {capacity:,}.")
    return capacity


def get_registered_step_limit(world: World, envs: Any) -> float:
    """Return the `max_episode_steps` registered with Gymnasium, or infinity."""
    spec = gym.registry.get(world.gym_id if world.is_built_in else envs.spec.id)
    return (spec and spec.max_episode_steps) or math.inf


def get_vector_env_info(envs: Any) -> EnvInfo:
    """Return the `EnvInfo` of `envs`, or an empty placeholder if `envs` is not an `EpisodicVectorEnv`."""
    if not isinstance(envs, EpisodicVectorEnv):
        return EnvInfo(math.inf, (), ())
    info = replace(labels.get_env_info(envs.envs[0]), observation_images=envs.images)
    if stack := envs.frame_stack:
        components = tuple(map(stack.map_component_to_newest_frame, info.observation_components))
        return replace(info, observation_components=components)
    return info
