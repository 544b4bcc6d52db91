"""Check an environment against the Gymnasium API, with errors that state the fix."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pgviz.plugins.user_errors import UserCodeError

Env = gym.Env[Any, Any]


def get_signature(method: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `method` with unevaluated annotations, which may use type-only imports."""
    return inspect.signature(method, annotation_format=Format.STRING)


def check_reset_signature(env: Env) -> None:
    try:
        get_signature(env.reset).bind(seed=0, options=None)
    except TypeError:
        raise _make_method_error(
            env,
            "reset",
            f"must accept seed and options, got the signature {get_signature(env.reset)!s:.60}. "
            "Write `def reset(self, seed=None, options=None)`, call "
            "`super().reset(seed=seed)`, and return (observation, info)",
        ) from None


def check_reset_result(env: Env, result: Any) -> tuple[Any, Any]:
    """Validate the `result` of `env.reset`, and return (observation, info)."""
    if not (_has_length(result, 2) and isinstance(result[1], dict | None)):
        raise _make_method_error(
            env,
            "reset",
            f"must return two values, an observation and an info dict, got {_describe_value(result)}. "
            "Write `return observation, {}`",
        )
    return result[0], result[1]


def check_step_result(env: Env, result: Any) -> tuple[Any, float, bool, bool, Any]:
    """Validate and return the `result` of `env.step`, with a float reward and bool flags."""
    if not _has_length(result, 5):
        raise _make_method_error(
            env,
            "step",
            f"returned {_describe_value(result)}. "
            "Return five values: observation, reward, terminated, truncated, info",
        )
    observation, reward, terminated, truncated, info = result
    if getattr(reward, "requires_grad", False):
        raise _make_method_error(
            env,
            "step",
            "returned a reward tensor with requires_grad=True. Return `reward.item()` instead",
        )
    try:
        scalar_reward = float(np.asarray(reward).item())
    except TypeError, ValueError:
        raise _make_method_error(
            env, "step", f"returned {_describe_value(reward)} as its reward. Return a scalar"
        ) from None
    try:
        return observation, scalar_reward, bool(terminated), bool(truncated), info
    except ValueError, RuntimeError:
        raise _make_method_error(
            env,
            "step",
            "must return a single bool for each of terminated and truncated, "
            f"got {_describe_value(terminated)} and {_describe_value(truncated)}",
        ) from None


def make_observation_error(env: Env, method: str, observation: Any) -> UserCodeError:
    """Return the error for an `observation` from `method` that is outside the observation space."""
    return _make_method_error(
        env,
        method,
        f"returned {_describe_value(observation)} as its observation, which does not match "
        f"{' '.join(str(env.observation_space).split()):.100}. "
        "Change the observation or observation_space",
    )


def _make_method_error(env: Env, method: str, message: str) -> UserCodeError:
    """Return an error located at `method` of the outermost non-Gymnasium wrapper or class of `env`.

    If `method` is inherited, the location is the class definition.
    """
    while isinstance(env, gym.Wrapper) and type(env).__module__.startswith("gymnasium."):
        env = env.env
    env_class = type(env)
    return UserCodeError.from_definition(
        vars(env_class).get(method, env_class), f"{env_class.__name__}.{method} {message}"
    )


def _has_length(result: Any, length: int) -> bool:
    return isinstance(result, tuple | list) and len(result) == length


def _describe_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"{len(value):,} values"
    if shape := tuple(getattr(value, "shape", ())):
        return f"an array of shape {shape}"
    return f"the keys {list(value)!r:.80}" if isinstance(value, dict) else f"{value!r:.40}"
