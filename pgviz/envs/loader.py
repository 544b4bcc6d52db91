"""Resolve `FILE.py`, `FILE.py:Name` or `module:Name` to an environment spec. Executes user code."""

import inspect
import re
import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from pgviz.envs.env_checker import get_signature
from pgviz.plugins import user_code
from pgviz.plugins.user_errors import UserCodeError
from pgviz.utils.errors import format_error
from pgviz.utils.validation import format_unknown_name

MAX_LISTED_NAMES = 12
LEGACY_GYM_MESSAGE = (
    "the legacy gym package is not supported. Write `import gymnasium as gym`, "
    "make reset(self, seed=None, options=None) return (observation, info), "
    "and make step return (observation, reward, terminated, truncated, info)"
)

_specs_by_module: WeakKeyDictionary[ModuleType, dict[str, EnvSpec]] = WeakKeyDictionary()
"""The specs that each module registered. `gym.registry` keeps only the last spec for an id."""


def resolve_env_spec(gym_id: str, has_arguments: bool = False) -> str | EnvSpec:
    """Return the id or spec to pass to `gymnasium.make`. `has_arguments` is whether --env-kwargs is set."""
    if not user_code.is_code_reference(gym_id):
        return gym_id
    module_spec, name = user_code.split_reference(gym_id)
    if (registered_object := user_code.registered_objects.get(gym_id)) is not None:
        return _make_spec(name if name.isidentifier() else "Env", registered_object)
    module, specs = _load_module(module_spec, name)
    if not (name or specs or _find_env_classes(module)) or not _is_defined(name, module):
        _call_register_functions(module)
    name = name or _find_single_env(module, module_spec, specs)
    source = getattr(module, name, None)
    if name in specs:
        return specs[name]
    if any(base.__module__ == "gym.core" for base in getattr(source, "__mro__", ())):
        _reject_legacy_gym(module)
    if inspect.isclass(source) and not has_arguments and _list_required_parameters(source):
        source = _find_instance(source, module, module_spec)
    if callable(source) or isinstance(source, gym.Env):
        return _make_spec(name, source)
    if _is_registered(name):
        return name
    _reject_legacy_gym(module)
    valid_names = [*specs, *_find_env_classes(module)]
    hint = (
        format_unknown_name("environment", name, valid_names)
        if valid_names
        else f"The module has no attribute {name!r:.60}."
    )
    raise UserCodeError(f"{module_spec}: {hint}")


def _load_module(module_spec: str, name: str) -> tuple[ModuleType, dict[str, EnvSpec]]:
    """Return the module for `module_spec`, and the environment specs that the module registered, by id."""
    previous_registry = dict(gym.registry)
    try:
        with warnings.catch_warnings():  # reloading a file registers the same ids again
            warnings.filterwarnings("ignore", ".*Overriding environment")
            module = user_code.load_module(module_spec, name)
    except ModuleNotFoundError as error:
        if error.name == "gym":
            raise UserCodeError.from_exception(error, LEGACY_GYM_MESSAGE) from None
        raise
    return module, _record_registrations(module, previous_registry)


def _record_registrations(
    module: ModuleType, previous_registry: dict[str, EnvSpec]
) -> dict[str, EnvSpec]:
    specs = _specs_by_module.setdefault(module, {})
    for key, spec in gym.registry.items():
        if spec is not previous_registry.get(key):
            specs[key] = _bind_entry_point(module, spec)
    return specs


def _is_registered(name: str) -> bool:
    return any(name in (key, key.rpartition("-v")[0]) for key in gym.registry)


def _is_defined(name: str, module: ModuleType) -> bool:
    return not name or hasattr(module, name) or _is_registered(name)


def _call_register_functions(module: ModuleType) -> None:
    """Call the `register*()` functions of `module`, as some packages do not register on import."""
    previous_registry = dict(gym.registry)
    for name, function in inspect.getmembers(module, inspect.isfunction):
        if name.lstrip("_").startswith("register") and not _list_required_parameters(function):
            function()
    _record_registrations(module, previous_registry)


def _list_required_parameters(function: Any) -> list[str]:
    return [
        name
        for name, parameter in get_signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _find_instance(env_class: type, module: ModuleType, module_spec: str) -> Any:
    """Return the first top-level instance of `env_class` in `module`, or raise `UserCodeError`."""
    for name in user_code.find_instances(module, env_class.__name__):
        if isinstance(instance := getattr(_load_module(module_spec, name)[0], name, None), gym.Env):
            return instance
    parameters = _list_required_parameters(env_class)
    raise UserCodeError.from_definition(
        env_class,
        f"{env_class.__name__} requires the arguments {', '.join(parameters)}. Pass the arguments with "
        f"--env-kwargs, or write `def make_env(): return {env_class.__name__}(...)` and pass "
        "that function, as in FILE.py:make_env",
    )


def _make_spec(name: str, source: Any) -> EnvSpec:
    """Return a spec for `source`: a class, a factory function, or an instance to copy."""
    if not isinstance(source, gym.Env):
        return EnvSpec(name, entry_point=source)

    def copy_instance(*, render_mode: str | None = None, **arguments: Any) -> Any:
        if arguments:
            raise UserCodeError(
                f"--env-kwargs requires a class or function, got the instance {name}. "
                "Pass the class to --env."
            )
        try:
            env = deepcopy(source)
        except Exception as error:
            raise UserCodeError(
                f"The instance {name} cannot be copied. {format_error(error)} Write a function that "
                "returns a new instance, and pass the function to --env, as in FILE.py:make_env."
            ) from None
        with suppress(AttributeError):  # render_mode may be a read-only property
            env.unwrapped.render_mode = render_mode
        return env

    threshold = source.spec.reward_threshold if source.spec else None
    return EnvSpec(name, entry_point=copy_instance, reward_threshold=threshold)


def _bind_entry_point(module: ModuleType, spec: EnvSpec) -> EnvSpec:
    """Resolve `spec.entry_point`, such as "main:Walk", in `module`. An import could load another file."""
    if isinstance(spec.entry_point, str):
        module_spec, _, name = spec.entry_point.partition(":")
        if module_spec in ("__main__", Path(module.__file__ or "").stem) and hasattr(module, name):
            return replace(spec, entry_point=getattr(module, name))
    return spec


def _find_env_classes(module: ModuleType) -> dict[str, Any]:
    """Return the environment classes that `module` defines, excluding imported ones."""
    return {
        name: env_class
        for name, env_class in inspect.getmembers(module, inspect.isclass)
        if env_class.__module__ == module.__name__
        and issubclass(env_class, gym.Env)
        and not issubclass(env_class, gym.Wrapper)
    }


def _find_single_env(module: ModuleType, module_spec: str, specs: dict[str, EnvSpec]) -> str:
    """Return the id or class name of the only environment in `module`. Raise if the count is not 1.

    A registered class is counted once, by id. Base classes are excluded.
    """
    classes = _find_env_classes(module)
    local_ids = [key for key, spec in specs.items() if spec.entry_point in classes.values()]
    registered_classes = [specs[key].entry_point for key in local_ids]
    bases = {base for env_class in classes.values() for base in env_class.__mro__[1:]}
    unregistered_names = [
        name
        for name, env_class in classes.items()
        if env_class not in registered_classes and env_class not in bases
    ]
    # If no local class is an entry point, the specs use a factory function or an import string.
    names = [*local_ids, *unregistered_names] if local_ids or not specs else [*specs]
    if (
        not local_ids
        and len(unregistered_names) == 1
        and all(map(inspect.isclass, _get_entry_points(specs)))
    ):
        names = unregistered_names  # the ids were registered by imported modules
    if len(names) == 1:
        return names[0]
    if not names:
        _reject_legacy_gym(module)
        raise UserCodeError(
            f"{module_spec} defines no subclass of gymnasium.Env and registers no environment id."
        )
    listing = ", ".join(names[:MAX_LISTED_NAMES]) + ", …" * (len(names) > MAX_LISTED_NAMES)
    raise UserCodeError(
        f"{module_spec} has {len(names):,} environments: {listing}. "
        f"Select one, as in {module_spec}:{names[0]}."
    )


def _get_entry_points(specs: dict[str, EnvSpec]) -> list[Any]:
    return [spec.entry_point for spec in specs.values()]


def _reject_legacy_gym(module: ModuleType) -> None:
    """Raise `UserCodeError` if the source of `module` imports the legacy `gym` package."""
    path = Path(module.__file__ or "")
    lines = path.read_bytes().splitlines() if path.is_file() else []
    for line_number, line in enumerate(lines, start=1):
        if re.match(rb"\W*(import|from)\s+gym\b", line) and not line.lstrip().startswith(b"#"):
            raise UserCodeError(f"{path.name}, line {line_number}: {LEGACY_GYM_MESSAGE}.")
