"""The layout of a lake of any size, and the reward of each step under the player's design."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

from pgviz.records import Array
from pgviz.utils.errors import BadInputError
from pgviz.worlds.lake import DIRECTIONS
from pgviz.worlds.tabular_mdp import TabularMdp

MAX_ROW_COUNT, MAX_COLUMN_COUNT = 6, 8

RewardMode = Literal["coins", "heights"]


@dataclass(frozen=True)
class RewardDesign:
    """The player's moves."""

    mode: RewardMode
    """Whether a cell's value is the reward for entering it, or its potential Φ."""
    values: tuple[int, ...]
    """The value of each cell, in row-major order."""

    def replace_value(self, cell: int, value: int) -> RewardDesign:
        return RewardDesign(self.mode, (*self.values[:cell], value, *self.values[cell + 1 :]))


@dataclass(frozen=True)
class LakeMap:
    """A FrozenLake map without slipping. A cell is identified by its row-major index."""

    rows: tuple[str, ...]
    """The rows of S (start), F (frozen), H (hole) and G (goal)."""

    def __post_init__(self) -> None:
        widths = set(map(len, self.rows))
        if len(widths) != 1 or len(self.rows) > MAX_ROW_COUNT or max(widths) > MAX_COLUMN_COUNT:
            raise BadInputError(
                f"Expected 1 to {MAX_ROW_COUNT} rows of equal length, at most {MAX_COLUMN_COUNT}."
            )
        if set(self.tiles) - set("SFHG") or not self.tiles.count("S") == self.tiles.count("G") == 1:
            raise BadInputError("Expected one S, one G, and F or H in every other cell.")
        if self.start not in self.goal_distances:
            raise BadInputError("Expected a path from S to G that avoids every H.")

    @cached_property
    def tiles(self) -> str:
        return "".join(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def start(self) -> int:
        return self.tiles.index("S")

    @property
    def goal(self) -> int:
        return self.tiles.index("G")

    @cached_property
    def is_terminal(self) -> Array:
        return np.array([tile in "HG" for tile in self.tiles])

    @cached_property
    def next_cells(self) -> Array:
        """The result of each action, shape (cells, actions). A terminal cell leads to itself."""
        outcomes = FrozenLakeEnv(desc=list(self.rows), is_slippery=False).P
        actions = range(len(DIRECTIONS))
        return np.array([[outcomes[cell][action][0][1] for action in actions] for cell in outcomes])

    @cached_property
    def goal_distances(self) -> dict[int, int]:
        """The minimum step count to the goal, for each cell from which it is reachable."""
        distances, queue = {self.goal: 0}, [self.goal]
        for cell in queue:
            for previous_cell in np.flatnonzero((self.next_cells == cell).any(axis=1)).tolist():
                if previous_cell not in distances:
                    distances[previous_cell] = distances[cell] + 1
                    queue.append(previous_cell)
        return distances

    @cached_property
    def shortest_path(self) -> list[tuple[int, int]]:
        """The (cell, action) steps of one shortest path from the start to the goal."""
        steps, cell = [], self.start
        while cell != self.goal:
            distances = [self.goal_distances.get(other, np.inf) for other in self.next_cells[cell]]
            steps.append((cell, action := int(np.argmin(distances))))
            cell = int(self.next_cells[cell, action])
        return steps

    def make_mdp(
        self, design: RewardDesign, step_reward: float, gamma: float, step_limit: int
    ) -> TabularMdp:
        """Return the MDP in which a step from s to s′ pays `step_reward`, plus a term from `design`.

        coins:    the value of s′, if s′ ≠ s
        heights:  γ Φ(s′) − Φ(s), where Φ is the value (Ng, Harada and Russell, 1999)

        The discounted sum of the second term is γᵀ Φ(s_T) − Φ(s_0), whatever the path. Φ(s_T) is
        not reset to 0 at the end of an episode: that would reduce Φ to a baseline, which leaves
        REINFORCE's expected update unchanged.
        """
        values, cells = np.array(design.values, float), np.arange(len(self.tiles))[:, None]
        if design.mode == "coins":
            rewards = values[self.next_cells] * (self.next_cells != cells)
        else:
            rewards = gamma * values[self.next_cells] - values[cells]
        rewards = np.where(self.is_terminal[cells], 0, rewards + step_reward)
        transitions = np.diag(1.0 - self.is_terminal)[self.next_cells]
        return TabularMdp(transitions, rewards, self.start, step_limit)
