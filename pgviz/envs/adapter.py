"""Create Gymnasium environments, and convert their observations and actions to and from arrays."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from pgviz.envs.env_checker import Env, check_reset_signature
from pgviz.envs.isolation import seed_global_rngs, use_global_seed
from pgviz.envs.loader import resolve_env_spec
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.utils.errors import BadInputError, RunError

__watchdog__ = "all_calls"  # see plugins/watchdog.py

BOX2D_INSTALL_MESSAGE = (
    "Box2D is not installed and has no wheel for this Python version. With a C++ compiler, run "
    "`pip install swig setuptools`, then `pip install --no-build-isolation box2d-py`"
)
"""The Box2D install instructions. Gymnasium's fail, because an isolated build cannot run pip's `swig`."""


class EnvDefinition(Protocol):
    """The `World` attributes that determine the keyword arguments for `gymnasium.make`."""

    @property
    def get_env_kwargs(self) -> Callable[[Settings], Mapping[str, Any]] | None: ...


def serialize_env_kwargs(world: EnvDefinition, settings: Settings) -> str:
    """Return the keyword arguments for `gymnasium.make` as JSON, which also serves as a cache key."""
    env_kwargs = (
        world.get_env_kwargs(settings)
        if world.get_env_kwargs
        else json.loads(settings.env_kwargs or "{}")
    )
    step_limit = settings.max_steps or env_kwargs.get("max_episode_steps")
    return json.dumps({**env_kwargs, "max_episode_steps": step_limit})


def make_env(gym_id: str, arguments: str, **extra_kwargs: Any) -> Env:
    """Create `gym_id` with the JSON `arguments`, and validate the spaces and the `reset` signature.

    The global RNGs are seeded first, so every instance gets the same random numbers at import
    time and in `__init__`.
    """
    with wrap_user_errors(f"{gym_id} cannot be created", BadInputError), use_global_seed(0):
        spec = resolve_env_spec(gym_id, has_arguments=len(json.loads(arguments)) > 1)
        seed_global_rngs(0)
        # Gymnasium's checker would fail before `env_checker`, without a source location.
        try:
            env = gym.make(
                spec, **json.loads(arguments) | extra_kwargs | {"disable_env_checker": True}
            )
        except gym.error.DependencyNotInstalled as error:
            if "Box2D" not in str(error):
                raise
            raise RunError(BOX2D_INSTALL_MESSAGE) from error
        action_space = env.action_space
        numeric_space = extract_numeric_space(env.observation_space)[0]
    if not isinstance(action_space, Discrete | Box | MultiDiscrete | MultiBinary):
        raise BadInputError(
            f"{gym_id} has an unsupported action_space, {action_space!s:.80}. "
            "Supported action spaces are Discrete, Box, MultiDiscrete and MultiBinary."
        )
    if numeric_space is None:
        raise BadInputError(
            f"The observation_space of {gym_id} must be flattenable to an array, "
            f"got {env.observation_space!s:.80}."
        )
    check_reset_signature(strip_default_wrappers(env))
    return env


def strip_default_wrappers(env: Env) -> Env:
    """Return `env` without the `TimeLimit` and `OrderEnforcing` wrappers of `gymnasium.make`."""
    for wrapper in (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing):
        if isinstance(env, gym.Wrapper) and type(env) is wrapper:
            env = env.env
    return env


def extract_numeric_space(
    space: Any, name: str = ""
) -> tuple[gym.Space[Any] | None, tuple[str, ...]]:
    """Return the subspace of `space` that flattens to an array, and the names of the omitted parts."""
    with suppress(NotImplementedError, AttributeError):  # raised by a custom Space subclass
        if space.is_np_flattenable:
            return space, ()
    if not isinstance(space, Dict | Tuple):
        return None, (name,)
    numeric_parts: list[Any] = []
    omitted_names: tuple[str, ...] = ()
    for key, part in space.items() if isinstance(space, Dict) else enumerate(space):
        label = key if isinstance(key, str) else f"part {key}"
        numeric_space, omitted_in_part = extract_numeric_space(part, f"{name} {label}".strip())
        numeric_parts += [(key, numeric_space)] * (numeric_space is not None)
        omitted_names += omitted_in_part
    # A Dict space indexes an observation by key, which also works for tuple indices.
    return Dict(numeric_parts) if numeric_parts else None, omitted_names


def get_step_limit(env: Env) -> int | None:
    """Return `max_episode_steps` of the outermost `TimeLimit` wrapper of `env`, or None."""
    while isinstance(env, gym.Wrapper) and not isinstance(env, gym.wrappers.TimeLimit):
        env = env.env
    return env._max_episode_steps if isinstance(env, gym.wrappers.TimeLimit) else None


def encode_observation(space: gym.Space[Any], observation: Any) -> Array:
    """Return `observation` as a zero-based index or a flat vector.

    The result is always a copy, since environments may reuse their arrays.
    """
    if isinstance(space, Discrete):
        index = int(observation) - int(space.start)
        if not 0 <= index < int(space.n):
            raise RunError(
                f"observation must be in the observation space {space}, got {observation}"
            )
        return np.array(index)
    if type(observation) is np.ndarray and type(space) is Box and observation.dtype == space.dtype:
        return observation.astype(np.float32).ravel()  # fast path for the common case
    return np.array(gym.spaces.flatten(space, observation), np.float32)


def get_choice_counts(space: gym.Space[Any]) -> tuple[int, ...]:
    """Return the number of choices for each component of a MultiDiscrete or MultiBinary `space`."""
    if isinstance(space, MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    return (2,) * gym.spaces.flatdim(space) if isinstance(space, MultiBinary) else ()


def get_action_mask(env: Env, info: Any) -> Array | None:
    """Return the action mask from `info["action_mask"]` or `env.action_masks()`, or None."""
    space = env.action_space
    mask = info.get("action_mask") if isinstance(info, dict) else None
    if mask is None and env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")()
    if mask is None or isinstance(space, Box):
        return None
    flat_mask = (
        np.concatenate(mask, axis=None)
        if isinstance(mask, tuple) and np.ndim(mask[0])
        else np.ravel(mask)
    )
    if isinstance(space, MultiBinary) and len(flat_mask) == gym.spaces.flatdim(space):
        # Gymnasium's mask values: 0 forces bit 0, 1 forces bit 1, and 2 or True allows both.
        can_be_off = (flat_mask != 1) | (flat_mask.dtype == bool)
        flat_mask = np.column_stack([can_be_off, flat_mask != 0]).ravel()
    expected_size = int(space.n) if isinstance(space, Discrete) else sum(get_choice_counts(space))
    if len(flat_mask) != expected_size:
        raise RunError(
            f"the action mask has {len(flat_mask)} entries, but {space} requires {expected_size}"
        )
    return flat_mask != 0


def decode_actions(space: gym.Space[Any], actions: Array) -> list[Any]:
    """Convert `actions` to members of `space`: add `space.start` if discrete, else clip to the bounds."""
    if isinstance(space, Discrete):
        indices = actions.astype(space.start.dtype, copy=False)
        return list(indices + space.start if space.start else indices)
    if isinstance(space, MultiDiscrete | MultiBinary):
        start = space.start if isinstance(space, MultiDiscrete) else 0
        return list((start + actions.reshape(-1, *space.shape)).astype(space.dtype))
    assert isinstance(space, Box)
    actions = actions if space.dtype.kind == "f" else actions.round()
    clipped = actions.reshape(-1, *space.shape).clip(space.low, space.high)
    return [np.asarray(action) for action in clipped.astype(space.dtype)]
