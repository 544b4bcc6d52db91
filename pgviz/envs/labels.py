"""Infer labels for an environment's actions and observations from its attributes and source."""

import ast
import inspect
import math
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from itertools import islice
from operator import attrgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from pgviz.envs.adapter import extract_numeric_space, get_choice_counts
from pgviz.envs.env_checker import Env
from pgviz.records import EnvInfo, ObservationComponent

MAX_COMPONENTS, MAX_GRID_SIZE, MAX_LABEL_LENGTH = 64, 64, 48
ACTION_ATTRIBUTES = ("action_names", "actions", "Actions", "ACTIONS", "action_type.actions")


def get_env_info(env: Env) -> EnvInfo:
    """Return the reward threshold, action metadata and observation labels of `env`."""
    space, spec = env.action_space, env.unwrapped.spec
    numeric_space, omitted_names = extract_numeric_space(env.observation_space)
    threshold, choice_counts = spec.reward_threshold if spec else None, get_choice_counts(space)
    bounds: tuple[tuple[float, float], ...] = ()
    if isinstance(space, Discrete):
        values = range(int(space.start), int(space.start) + int(space.n))
        actions = _find_action_names(env, values) or tuple(map(str, values))
    else:
        if isinstance(space, Box):
            bounds = tuple(
                zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            )
        indices, prefix = range(len(choice_counts or bounds)), "part" if choice_counts else "action"
        actions = _find_action_names(env, indices) or tuple(
            f"{prefix} {index}" for index in indices
        )
    start_values = (
        space.start.ravel().tolist()
        if isinstance(space, MultiDiscrete)
        else [0] * len(choice_counts)
    )
    return EnvInfo(
        math.inf if threshold is None else float(threshold),
        actions,
        bounds,
        choice_counts,
        tuple(start_values),
        _list_components(env, numeric_space) if numeric_space is not None else (),
        omitted_names,
    )


def _find_action_names(env: Env, values: range) -> tuple[str, ...] | None:
    """Return a unique name for each of `values` (action values or vector indices), or None."""
    if env.action_space != env.unwrapped.action_space:  # a wrapper has remapped the actions
        return None
    for candidate in _iter_action_name_candidates(env.unwrapped):
        names_by_value = _map_values_to_names(candidate, values.start)
        if sorted(names_by_value) == list(values):
            names = _strip_common_words(
                [_normalize_label(names_by_value[value]) for value in values]
            )
            if all(names) and len(set(names)) == len(names):
                return names
    return None


def _list_components(env: Env, numeric_space: gym.Space[Any]) -> tuple[ObservationComponent, ...]:
    """Return up to `MAX_COMPONENTS` labelled components of a flattened observation in `numeric_space`."""
    if isinstance(numeric_space, Discrete):
        return (ObservationComponent("state", 0, offset=int(numeric_space.start)),)
    components = list(islice(_iter_components(numeric_space, "", 0), MAX_COMPONENTS))
    has_original_space = env.observation_space == env.unwrapped.observation_space
    if has_original_space and not isinstance(numeric_space, Dict):
        component_count = (
            len(numeric_space)
            if isinstance(numeric_space, Tuple)
            else gym.spaces.flatdim(numeric_space)
        )
        documented_names = list(
            _parse_docstring_section(env.unwrapped, "Observation Space").values()
        )
        has_expected_count = len(components) == min(component_count, MAX_COMPONENTS)
        for names in (documented_names, _parse_returned_names(env.unwrapped)):
            if has_expected_count and len(names) == component_count:
                return tuple(
                    component.with_name(_normalize_label(name))
                    for component, name in zip(components, names, strict=False)
                )
    return tuple(components)


def _iter_components(
    space: gym.Space[Any], name: str, start: int
) -> Iterator[ObservationComponent]:
    size = gym.spaces.flatdim(space)
    if isinstance(space, Discrete):
        yield ObservationComponent(name, start, size, "one-hot", int(space.start))
    elif isinstance(space, Dict | Tuple | MultiDiscrete):
        for subspace in iter_named_subspaces(space, name, start):
            yield from _iter_components(*subspace)
    elif len(space.shape or ()) > 1 and size > MAX_GRID_SIZE:
        yield ObservationComponent(f"mean of {name or 'the grid'}", start, size, "mean")
    elif size == 1:
        yield ObservationComponent(name or "obs", start)
    else:
        yield from (
            ObservationComponent(f"{name or 'obs'} {index}", start + index) for index in range(size)
        )


def iter_named_subspaces(
    space: gym.Space[Any], name: str, start: int
) -> Iterator[tuple[gym.Space[Any], str, int]]:
    """Yield each part of `space` with its label and its start index in the flattened observation."""
    for key, part in _iter_subspaces(space):
        label = _normalize_label(key) if isinstance(key, str) else f"{'' if name else 'obs '}{key}"
        yield part, f"{name} {label}".strip(), start
        start += gym.spaces.flatdim(part)


def _iter_subspaces(space: Any) -> Iterator[tuple[Any, gym.Space[Any]]]:
    if isinstance(space, MultiDiscrete):
        ranges = zip(np.ravel(space.nvec), np.ravel(space.start), strict=True)
        return enumerate(Discrete(count, start=start) for count, start in ranges)
    return iter(space.items()) if isinstance(space, Dict) else enumerate(space)


def _iter_action_name_candidates(env: Env) -> Iterator[Any]:
    """Yield the objects that may contain the action names of `env`, most reliable first."""
    with suppress(Exception):  # labels are optional
        yield attrgetter("get_action_meanings")(env)()
    for attribute in ACTION_ATTRIBUTES:
        with suppress(Exception):
            yield attrgetter(attribute)(env)
    yield _parse_docstring_section(env, "Action Space")
    for owner in (type(env), sys.modules.get(type(env).__module__)):
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            if re.search("action|move", name, re.IGNORECASE):
                yield value


def _map_values_to_names(candidate: Any, first_value: int) -> dict[int, str]:
    """Return names by action value from an enum, a mapping, or a list that starts at `first_value`."""
    pairs: list[tuple[Any, Any]] = []
    if inspect.isclass(candidate) and issubclass(candidate, Enum):
        pairs = [(member.value, member.name) for member in candidate]
    elif isinstance(candidate, Mapping):
        pairs = list(candidate.items())
    elif isinstance(candidate, list | tuple):
        pairs = list(enumerate(candidate, first_value))
    is_valid = all(isinstance(key, int) and isinstance(name, str) for key, name in pairs)
    return dict(pairs) if is_valid else {}


def _parse_docstring_section(env: Env, heading: str) -> dict[int, str]:
    """Return the numbered list or table under `heading` in the Gymnasium-style docstring of `env`."""
    _, _, section = (inspect.getdoc(type(env)) or "").partition(heading)
    rows = re.findall(r"^\s*[-*|]\s*(\d+)\s*[:|]\s*([^|\n]+)", section.partition("\n#")[0], re.M)
    return {int(number): name for number, name in rows}


def _parse_returned_names(env: Env) -> list[str]:
    """Return the variable names in `return x, self.y` or `return np.array([x, self.y])` of `_get_obs`."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(attrgetter("_get_obs")(env))))
    except AttributeError, OSError, SyntaxError, TypeError:
        return []
    value = next((node.value for node in ast.walk(tree) if isinstance(node, ast.Return)), None)
    if isinstance(value, ast.Call) and value.args:
        value = value.args[0]
    expressions = map(ast.unparse, value.elts if isinstance(value, ast.Tuple | ast.List) else ())
    results = [
        re.fullmatch(r"(?:self\.)?([a-zA-Z_]\w*)(?:\[(\d+)\])?", expression)
        for expression in expressions
    ]
    matches = [match for match in results if match]
    names = [match[1] for match in matches]
    labels = [f"{m[1]} {m[2]}" if m[2] and names.count(m[1]) > 1 else m[1] for m in matches]
    return labels if len(matches) == len(results) else []


def _normalize_label(name: str) -> str:
    return " ".join(re.sub(r"\(.*?\)|[_`*]", " ", name).lower().split())[:MAX_LABEL_LENGTH]


def _strip_common_words(names: Sequence[str]) -> tuple[str, ...]:
    """Strip the words common to all `names`: "move up" and "move down" become "up" and "down"."""
    word_lists = [name.split() for name in names]
    while min(map(len, word_lists)) > 1 and len({words[0] for words in word_lists}) == 1:
        word_lists = [words[1:] for words in word_lists]
    # Keep one common suffix word: "1 torque" is clearer than "1".
    while min(map(len, word_lists)) > 2 and len({tuple(words[-2:]) for words in word_lists}) == 1:
        word_lists = [words[:-1] for words in word_lists]
    return tuple(map(" ".join, word_lists))
