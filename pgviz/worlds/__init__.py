"""The registry of worlds: the built-in ones, and any Gymnasium environment by id, file or module.

This package holds their rules, default settings and exact solutions. It does no drawing, and
looking up a world imports no user code.
"""

import math
import sys
from functools import cache
from pathlib import PureWindowsPath

import gymnasium as gym

from pgviz.plugins import user_code
from pgviz.utils import validation
from pgviz.utils.errors import BadInputError
from pgviz.worlds.bandit import BANDIT
from pgviz.worlds.bandit3 import BANDIT3
from pgviz.worlds.cartpole import CARTPOLE
from pgviz.worlds.corridor import CORRIDOR
from pgviz.worlds.lake import LAKE
from pgviz.worlds.pendulum import PENDULUM
from pgviz.worlds.pong import PONG
from pgviz.worlds.words import WORDS
from pgviz.worlds.world import World

WORLDS = {
    world.name: world
    for world in (CORRIDOR, CARTPOLE, BANDIT, LAKE, PENDULUM, BANDIT3, PONG, WORDS)
}
"""The built-in worlds by name, in Tab key order."""
WORLD_NAMES = tuple(WORLDS)

GYMNASIUM_UPDATES_PER_SECOND = 1.0
GYMNASIUM_DEFAULTS = {
    "lr": 0.01,
    "gamma": 0.99,
    "batch": 16,
    "min_steps": 1000,
    "max_kl": 0.02,
    "std_lr_scale": 20,
    "optimizer": "adam",
    "baseline": "batch",
    "minibatches": 8,
    "minibatch_steps": 256,
    "scaling": "observed",
    "masks": True,
}
"""The default settings for environments that are not built in. `Method.defaults` takes precedence."""


def find_world(name: str) -> World:
    """Return the world for `name`: a built-in name, a Gymnasium id or a code reference."""
    name = name.strip()
    if world := WORLDS.get(name.lower()):
        return world
    gym_ids = get_registered_ids()
    if user_code.is_code_reference(name) or name.lower() in gym_ids:
        return get_gymnasium_world(gym_ids.get(name.lower(), name))
    message = validation.format_unknown_name(
        "world", name, [*WORLDS, *dict.fromkeys(gym_ids.values())]
    )
    raise BadInputError(
        f"{message}\nFor a custom environment, use --env my_world.py or --env my_world.py:Maze."
    )


@cache
def get_gymnasium_world(gym_id: str) -> World:
    """Return the world for `gym_id`, with no goal or actions until a worker reports its `EnvInfo`."""
    title = gym_id
    if user_code.is_code_reference(gym_id):
        module_spec, attribute = user_code.split_reference(gym_id)
        title = attribute or PureWindowsPath(module_spec).stem  # accepts both path separators
        if gym_id not in user_code.registered_objects:
            _check_module_spec(gym_id, module_spec)
    return World(
        name=gym_id,
        title=title,
        gym_id=gym_id,
        actions=(),
        goal=math.inf,
        collapse_threshold=-math.inf,
        defaults=GYMNASIUM_DEFAULTS,
        updates_per_second=GYMNASIUM_UPDATES_PER_SECOND,
        hidden_sizes=(64, 64),
        is_built_in=False,
    )


def get_registered_ids() -> dict[str, str]:
    """Return the registered Gymnasium ids, keyed in lower case both with and without the version."""
    specs = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    return {
        name.lower(): spec.id
        for spec in specs
        for name in (spec.id, spec.id.rpartition("-v")[0] or spec.id)
    }


def _check_module_spec(gym_id: str, module_spec: str) -> None:
    if not user_code.is_module_spec(module_spec) or gym_id.endswith(":"):
        raise BadInputError(
            "--env must have the form FILE.py, FILE.py:Name or module:Name, such as "
            f"my_world.py:Maze, got {gym_id!r:.60}.",
            setting="env",
        )
    if module_spec not in sys.modules:
        user_code.resolve_module_spec(module_spec)
