"""Provide `gym` 0.21 or 0.26 as a view of Gymnasium.

Every environment is a real Gymnasium environment, so the tracer receives 5-tuples. Results are
converted to the 0.21 API outside of the traced call, when the script looks up `step` or `reset`.
"""

import ast
import inspect
import multiprocessing
import sys
from abc import ABCMeta
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs import registration
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch.distributions import Distribution

from pgviz.auditing.loader.missing_names import Stub, parse_file
from pgviz.auditing.loader.rendering import SkippedRecorder
from pgviz.plugins.user_errors import get_user_file_name

TRUNCATED_KEY = "TimeLimit.truncated"
IS_OLD_BY_FEATURE = {
    "env-step-5": False,
    "env-step-4": True,
    "step-5": False,
    "step-4": True,
    "reset-pair": False,
    "gymnasium": False,
}
"""In order of precedence. A 0.26 script may unpack 4 values from its own wrapper."""
STUBBED_MODULES = ("gym.envs.classic_control.rendering", "gym.wrappers.monitoring")
RENAMED_MODULES = {
    "gym.wrappers.monitor": "gym.wrappers",
    "gym.wrappers.time_limit": "gym.wrappers",
    "gym.wrappers.normalize": "gym.wrappers",
    "gym.wrappers.record_video": "gym.wrappers",
    "gym.wrappers.record_episode_statistics": "gym.wrappers",
}


def install_hooks(cleanup: ExitStack, adaptations: dict[str, str]) -> None:
    """Serve `import gym` until `cleanup` closes. Gymnasium is patched only once `gym` is imported."""
    importer = _GymImporter(cleanup)
    sys.meta_path.insert(0, importer)
    cleanup.callback(sys.meta_path.remove, importer)
    _api.reset(adaptations)


# API detection.


class _ApiDetector:
    """The version of gym that the user code expects. Each new import can add evidence."""

    def reset(self, adaptations: dict[str, str]) -> None:
        self._adaptations, self._module_count, self._is_old = adaptations, 0, True
        # The script has not started, so none of these files is its code.
        self._files = _get_loaded_files()
        self._features: set[str] = set()

    @property
    def is_old(self) -> bool:
        """Whether the user code expects the 0.21 API rather than 0.26."""
        if self._module_count != len(sys.modules):
            self._module_count, features = len(sys.modules), self.scan_user_code()
            matches = (
                is_old for feature, is_old in IS_OLD_BY_FEATURE.items() if feature in features
            )
            self._is_old = next(matches, True)
            api = (
                "0.21 API: a seed gives other episodes than in gym" if self._is_old else "0.26 API"
            )
            self._adaptations["old-gym"] = (
                f"The script imports `gym`, and ran on Gymnasium {gymnasium.__version__} with the {api}."
            )
        return self._is_old

    def scan_user_code(self) -> set[str]:
        """Return the features of all the user code that has been loaded."""
        new_files = _get_loaded_files() - self._files
        self._files |= new_files
        for file in filter(get_user_file_name, new_files):
            self._features.update(map(_get_feature, ast.walk(parse_file(file))))
        return self._features


_api = _ApiDetector()


def _get_loaded_files() -> set[str]:
    namespaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    files = [namespace.get("__file__") for namespace in namespaces]
    files += vars(sys.modules["__main__"]).get("__cells__", [])
    return {file for file in files if isinstance(file, str)}


def _get_feature(node: ast.AST) -> str:
    """Return the package that `node` imports, or the way that it unpacks `step` or `reset`."""
    match node:
        case ast.alias(name) | ast.ImportFrom(str(name)):
            return name.partition(".")[0]
        case ast.Assign(
            [ast.Tuple(targets) | ast.List(targets)], ast.Call(ast.Attribute(env, name))
        ):
            if name == "reset" and len(targets) == 2:
                return "reset-pair"
            if name == "step" and not any(isinstance(target, ast.Starred) for target in targets):
                return f"{'env-' * ('env' in ast.unparse(env).lower())}step-{len(targets)}"
        case ast.Subscript(ast.Call(ast.Attribute(attr="reset")), ast.Constant(0)):
            return "reset-pair"
    return ""


# Conversion of calls.


class _NewApiView(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A view of `env` that returns Gymnasium's results, whichever API its bound `method` has."""

    def __init__(self, env: gymnasium.Env[Any, Any], method: Callable[..., Any]) -> None:
        super().__init__(env)
        self._method = method

    def step(self, *args: Any, **kwargs: Any) -> Any:
        result = self._method(*args, **kwargs)
        if len(result) != 4:
            return result
        observation, reward, done, info = result
        if done and isinstance(info, dict) and info.get(TRUNCATED_KEY):
            return observation, reward, False, True, info
        return observation, reward, done, False, info

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        kwargs = {name: value for name, value in kwargs.items() if value is not None}
        if "seed" in kwargs and not inspect.signature(self._method).parameters:
            self.env.seed(kwargs.pop("seed"))  # type: ignore[attr-defined]
        result = self._method(*args, **kwargs)
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})


def _call_old_step(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = step(*args, **kwargs)
    if len(result) != 5:
        return result
    observation, reward, terminated, truncated, info = result
    if truncated:
        info = {**info, TRUNCATED_KEY: not terminated}
    return observation, reward, terminated or truncated, info


def _call_old_reset(
    reset: Callable[..., Any], /, *args: Any, return_info: bool = False, **kwargs: Any
) -> Any:
    result = reset(*args, **kwargs)
    return result if return_info else result[0]


OLD_CALLS: dict[str, Callable[..., Any]] = {"step": _call_old_step, "reset": _call_old_reset}


def _get_env_attribute(env: Any, name: str) -> Any:
    """Return the attribute `name` of `env`, in the API that the calling code expects."""
    value = object.__getattribute__(env, name)
    if name not in ("step", "reset", "render") or not callable(value):
        return value
    is_caller_new = _is_new_code(sys._getframe(1).f_globals.get("__name__"))
    if name == "render":
        is_replaced = not is_caller_new and _is_new_code(getattr(value, "__module__", None))
        return partial(_render, env) if is_replaced else value
    if not _api.is_old:
        return value
    method = getattr(_NewApiView, name).__get__(_NewApiView(env, value))
    return method if is_caller_new else partial(OLD_CALLS[name], method)


def _is_new_code(module_name: str | None) -> bool:
    return (module_name or "").startswith(("gymnasium.", "pgviz."))


def _render(env: Any, *args: Any, **kwargs: Any) -> Any:
    """Render `env` with gym's `mode` argument. The default mode, "human", is skipped."""
    if env.render_mode and not (args or kwargs):
        return env.render()
    base_env = env.unwrapped
    if not _is_new_code(base_env.render.__module__):
        return base_env.render(*args, **kwargs)
    mode = args[0] if args else kwargs.get("mode", "human")
    if mode == "human":
        return None
    with patch.object(base_env, "render_mode", mode):
        return type(base_env).render(base_env)


def _get_inner_attribute(wrapper: Any, name: str) -> Any:
    if name == "env" or name.startswith("__"):
        raise AttributeError(f"{type(wrapper).__name__!r} object has no attribute {name!r}")
    return getattr(wrapper.env, name)


def _seed_env(env: Any, seed: int | None = None) -> list[int]:
    if isinstance(env, gymnasium.Wrapper):
        return env.env.seed(seed)  # type: ignore[attr-defined]
    env.np_random, seed = seeding.np_random(seed)
    return [seed]


class _OldClassMeta(ABCMeta):
    def __instancecheck__(cls, instance: Any) -> bool:
        """Accept the instances of the Gymnasium class that `cls` was made from, as `make` returns."""
        is_generated = cls.__module__ == __name__
        return type.__instancecheck__(cls.__bases__[0] if is_generated else cls, instance)


@cache
def _make_old_class(env_class: type) -> type:
    """Return a subclass of `env_class` in which `super().step` and `reset` have the script's API."""

    def make_method(name: str) -> Callable[..., Any]:
        def call_method(env: Any, *args: Any, **kwargs: Any) -> Any:
            method = partial(getattr(env_class, name), env)
            if _api.is_old:
                return OLD_CALLS[name](method, *args, **kwargs)
            return method(*args, **kwargs)

        call_method.__name__ = name
        return call_method

    namespace = {name: make_method(name) for name in OLD_CALLS} | {"__module__": __name__}
    return _OldClassMeta(env_class.__name__, (env_class,), namespace)


class _OldVectorEnv(SyncVectorEnv):
    """A vector environment that resets in the step that ends an episode, and has gym's `info`."""

    def __init__(self, env_fns: Any, *_: Any, copy: bool = True, **__: Any) -> None:
        super().__init__(list(env_fns), copy, autoreset_mode=AutoresetMode.SAME_STEP)
        # Instance attributes, so that the conversion is outside of the tracer's patch on the class.
        vars(self).update(step=self._call_step, reset=self._call_reset)

    def seed(self, seeds: Any = None) -> None:
        if not isinstance(seeds, list):
            seeds = [None if seeds is None else seeds + index for index in range(self.num_envs)]
        for env, seed in zip(self.envs, seeds, strict=True):
            env.seed(seed)  # type: ignore[attr-defined]

    def _call_reset(self, **kwargs: Any) -> Any:
        result = type(self).reset(self, **kwargs)
        return result[0] if _api.is_old else result

    def _call_step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = type(self).step(self, actions)
        dones = terminated | truncated
        final_observations, final_info = info.pop("final_obs", None), info.pop("final_info", {})
        infos = [_get_sub_info(final_info if done else info, i) for i, done in enumerate(dones)]
        if _api.is_old:
            for index in np.flatnonzero(dones):
                infos[index]["terminal_observation"] = final_observations[index]
                if truncated[index]:
                    infos[index][TRUNCATED_KEY] = not terminated[index]
            return observations, rewards, dones, infos
        if dones.any():
            info["final_info"] = np.where(dones, np.array(infos), np.array(None))
            info["final_observation"] = final_observations
            info["_final_observation"] = info.pop("_final_obs")
        return observations, rewards, terminated, truncated, info


def _get_sub_info(info: dict[str, Any], index: int) -> dict[str, Any]:
    """Return the `info` of sub-environment `index`. `info["_key"]` is the mask of `info["key"]`."""
    return {
        key: _get_sub_info(value, index) if isinstance(value, dict) else value[index]
        for key, value in info.items()
        if f"_{key}" in info and info[f"_{key}"][index]
    }


# The `gym` package.


def _make_env(id: Any, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    if _api.is_old:  # with only `TimeLimit` around it, `env.env` is the unwrapped environment
        spec = registration._find_spec(id) if isinstance(id, str) else id
        id = replace(spec, order_enforce=False, disable_env_checker=True)
    return gymnasium.make(id, **kwargs)


def _make_vector_env(
    id: str, num_envs: int = 1, asynchronous: bool = True, wrappers: Any = None, **kwargs: Any
) -> _OldVectorEnv:
    def make_sub_env() -> gymnasium.Env[Any, Any]:
        env = _make_env(id, **kwargs)
        for wrapper in [wrappers] if callable(wrappers) else wrappers or ():
            env = wrapper(env)
        return env

    return _OldVectorEnv([make_sub_env] * num_envs)


def _register_env(id: str, entry_point: Any = None, *args: Any, **kwargs: Any) -> None:
    if isinstance(entry_point, str) and entry_point.startswith("gym."):
        entry_point = _get_gymnasium_name(entry_point)
    gymnasium.register(id, entry_point, *args, **kwargs)


def _make_generator(seed: int | None = None) -> tuple[Any, int]:
    generator, seed = seeding.np_random(seed)
    return np.random.RandomState(generator.bit_generator) if _api.is_old else generator, seed


REGISTRATION = {"make": _make_env, "register": _register_env}
OVERRIDES: dict[str, dict[str, Any]] = {
    "gym": REGISTRATION,
    "gym.envs": REGISTRATION,
    "gym.envs.registration": REGISTRATION,
    "gym.logger": {
        "set_level": partial(setattr, gymnasium.logger, "min_level"),
        "DEBUG": 10,
        "INFO": 20,
        "DISABLED": 50,
        "info": Stub(),
        "debug": Stub(),
    },
    "gym.utils.seeding": {"np_random": _make_generator},
    "gym.vector": {
        "make": _make_vector_env,
        "SyncVectorEnv": _OldVectorEnv,
        "AsyncVectorEnv": _OldVectorEnv,
    },
    "gym.wrappers": {
        "Monitor": SkippedRecorder,
        "RecordVideo": SkippedRecorder,
        "FrameStack": lambda env, num_stack: wrappers.FrameStackObservation(env, num_stack),
        "GrayScaleObservation": wrappers.GrayscaleObservation,
        "TransformObservation": lambda env, f: wrappers.TransformObservation(env, f, None),
        "TransformReward": lambda env, f: wrappers.TransformReward(env, f),
        "RecordEpisodeStatistics": lambda env, deque_size=100: wrappers.RecordEpisodeStatistics(
            env, deque_size
        ),
        # Gymnasium's wrapper declares an unbounded action space, and gym's keeps the bounds.
        "ClipAction": lambda env: wrappers.TransformAction(
            env, partial(np.clip, min=env.action_space.low, max=env.action_space.high), None
        ),
    },
}


def _get_gymnasium_name(name: str) -> str:
    return "gymnasium" + name.removeprefix("gym")


def _get_module_attribute(module_name: str, name: str) -> Any:
    if name == "__version__":
        return "0.21.0" if _api.is_old else "0.26.2"
    if f"{module_name}.{name}" in (*STUBBED_MODULES, *RENAMED_MODULES):
        return import_module(f"{module_name}.{name}")
    value = getattr(import_module(_get_gymnasium_name(module_name)), name)
    if isinstance(value, ModuleType) and value.__name__.startswith("gymnasium."):
        return import_module(value.__name__.replace("gymnasium", "gym", 1))
    is_env_class = isinstance(value, type) and gymnasium.Env in value.__mro__[1:]
    return _make_old_class(value) if is_env_class else value


def _make_array(make_array: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return make_array(*args, **kwargs)
    except ValueError as error:
        is_user_call = get_user_file_name(sys._getframe(1).f_code.co_filename)
        if is_user_call and "inhomogeneous" in str(error) and len(args) + len(kwargs) == 1:
            return make_array(*args, dtype=object)
        raise


class _GymImporter:
    """A finder and loader for `gym` and its submodules. It takes precedence over an installed `gym`."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name == "gym":  # a library's optional import must not affect a Gymnasium script
            is_found = "gym" in _api.scan_user_code()
        else:
            is_found = name.startswith("gym.") and bool(
                name.startswith(STUBBED_MODULES)
                or name in RENAMED_MODULES
                or find_spec(_get_gymnasium_name(name))
            )
        return ModuleSpec(name, self, is_package=True) if is_found else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._cleanup.callback(sys.modules.pop, module.__name__, None)
        name = RENAMED_MODULES.get(module.__name__, module.__name__)
        is_stubbed = name.startswith(STUBBED_MODULES)
        get_attribute = Stub().__getattr__ if is_stubbed else partial(_get_module_attribute, name)
        vars(module).update(OVERRIDES.get(name, {}), __getattr__=get_attribute, __file__=None)
        if name == "gym":
            self._patch_gymnasium()

    def _patch_gymnasium(self) -> None:
        for owner, name, value in (
            (gymnasium.Env, "__getattribute__", _get_env_attribute),
            (gymnasium.Env, "seed", _seed_env),
            (gymnasium.Env, "reward_range", (-np.inf, np.inf)),
            (gymnasium.Wrapper, "__getattr__", _get_inner_attribute),
            # The NumPy and torch of gym's time accepted ragged lists, and actions that are not tensors.
            (np, "array", partial(_make_array, np.array)),
            (Distribution, "_validate_args", False),
        ):
            self._cleanup.enter_context(patch.object(owner, name, value, create=True))
        if sys.platform == "linux":  # the default until Python 3.14. Only a fork inherits `gym`
            context = multiprocessing.context._default_context
            fork_context = multiprocessing.get_context("fork")
            self._cleanup.enter_context(patch.object(context, "_default_context", fork_context))
