"""Gymnasium's FrozenLake, with a reward of +1 for reaching the goal and −1 for falling into a hole."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import MAPS, FrozenLakeEnv

from pgviz.envs.bulk_env import BulkEnv, StepResult, make_instance_rngs
from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.settings.parsers import LAKE_GOAL, LAKE_START
from pgviz.worlds.tabular_mdp import TabularMdp
from pgviz.worlds.world import World

DEFAULT_MAP = MAPS["4x4"]
"""The default map, in rows of S (start), F (frozen), H (hole) and G (goal)."""
GRID_SIZE = len(DEFAULT_MAP)
DIRECTIONS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
"""The (dx, dy) screen offset of each action."""
START, GOAL = LAKE_START, LAKE_GOAL
GYM_ID, STEP_LIMIT = "pgviz/FrozenLake-v1", 100
DRAW_BLOCK_SIZE = 64
"""The number of random numbers that each instance draws at a time."""


class LakeVectorEnv(BulkEnv):
    """Many lakes, stepped together by lookups in Gymnasium's transition table.

    Instance i has the same episode as Gymnasium's environment with the seed `seed` + i.
    """

    def __init__(self, num_envs: int, max_episode_steps: int = STEP_LIMIT, **kwargs: Any) -> None:
        env = FrozenLakeEnv(**kwargs)
        super().__init__(num_envs, env.observation_space, env.action_space, max_episode_steps)
        outcome_count = len(env.P[START][0])
        # A terminal cell's single outcome is repeated. Each table is indexed by [cell, action, outcome].
        outcomes = [
            [(row * outcome_count)[:outcome_count] for row in rows.values()]
            for rows in env.P.values()
        ]
        probabilities, cells, self._rewards, endings = np.moveaxis(np.array(outcomes, float), -1, 0)
        self._thresholds = probabilities.cumsum(axis=-1)
        self._next_cells, self._is_terminal = cells.astype(np.int64), endings.astype(bool)
        self._is_slippery = outcome_count > 1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self._cells, self.step_count = np.full(self.num_envs, START), 0
        # Gymnasium's reset also draws a number. The generators are seeded on first use.
        self._draws = islice(_iter_draws(make_instance_rngs(seed, self.num_envs)), 1, None)
        return self._cells, {}

    def step(self, actions: Array) -> StepResult:
        outcomes = 0
        if self._is_slippery:
            thresholds = self._thresholds[self._cells, actions]
            outcomes = (thresholds > next(self._draws)[:, None]).argmax(axis=1)
        index = self._cells, actions, outcomes
        self._cells, truncated = self._next_cells[index], self.count_step()
        return self._cells, self._rewards[index], self._is_terminal[index], truncated, {}


def _iter_draws(rngs: Iterable[np.random.Generator]) -> Iterator[Array]:
    """Yield arrays with the next uniform random number of each of `rngs`."""
    rngs = list(rngs)
    while True:
        yield from np.transpose([rng.random(DRAW_BLOCK_SIZE) for rng in rngs])


gym.register(
    GYM_ID,
    "gymnasium.envs.toy_text:FrozenLakeEnv",
    max_episode_steps=STEP_LIMIT,
    vector_entry_point=f"{__name__}:LakeVectorEnv",
)


def make_map(settings: Settings) -> list[str]:
    """Return the map with `settings.holes`, in the format of `DEFAULT_MAP`."""
    inner_cells = ("H" if cell in settings.holes else "F" for cell in range(START + 1, GOAL))
    cells = f"S{''.join(inner_cells)}G"
    return [
        cells[row_start : row_start + GRID_SIZE] for row_start in range(0, len(cells), GRID_SIZE)
    ]


def is_goal_reachable(settings: Settings) -> bool:
    """Return whether a path from the start to the goal avoids `settings.holes`."""
    frozen_cells = {
        divmod(cell, GRID_SIZE) for cell in range(GOAL + 1) if cell not in settings.holes
    }
    visited, frontier = set(), {divmod(START, GRID_SIZE)}
    while frontier:
        visited |= frontier
        neighbours = {(y + dy, x + dx) for y, x in frontier for dx, dy in DIRECTIONS}
        frontier = neighbours & frozen_cells - visited
    return divmod(GOAL, GRID_SIZE) in visited


def get_env_kwargs(settings: Settings) -> dict[str, Any]:
    return {
        "desc": make_map(settings),
        "is_slippery": settings.slippery,
        "reward_schedule": (1, -1, 0),
    }


def make_mdp(settings: Settings) -> TabularMdp:
    """Return the tables of the environment that `settings` define, read from Gymnasium's own."""
    state_count = GRID_SIZE * GRID_SIZE
    transitions = np.zeros((state_count, len(DIRECTIONS), state_count))
    rewards = np.zeros(transitions.shape[:2])
    for state, outcomes_by_action in FrozenLakeEnv(**get_env_kwargs(settings)).P.items():
        for action, outcomes in outcomes_by_action.items():
            for probability, next_state, reward, terminated in outcomes:
                transitions[state, action, next_state] += probability * (not terminated)
                rewards[state, action] += probability * reward
    return TabularMdp(transitions, rewards, START, settings.effective_max_steps)


LAKE = World(
    name="lake",
    title="Frozen lake",
    gym_id=GYM_ID,
    get_env_kwargs=get_env_kwargs,
    observation_names=("cell",),
    actions=("left", "down", "right", "up"),
    goal=0.9,
    collapse_threshold=0.3,
    defaults={
        "lr": 0.1,
        "gamma": 0.99,
        "batch": 16,
        "optimizer": "adam",
        "baseline": "batch",
        "max_steps": STEP_LIMIT,
    },
    # Below this range, entering a hole is optimal on the default map. Above, never terminating is.
    safe_shift_range=(-0.5, 0.01),
    is_goal_reachable=is_goal_reachable,
    make_mdp=make_mdp,
    updates_per_second=1.0,
    is_vectorized=True,
    state_grid=np.arange(GRID_SIZE * GRID_SIZE),
)
