"""Immutable scene data for the panels of a reward level."""

from dataclasses import dataclass
from typing import NamedTuple

from pgviz.lessons.levels.rewards.diagnosis import LakeEpisode
from pgviz.lessons.levels.rewards.lake_map import RewardDesign
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.records import Array
from pgviz.ui.bindings import Binding


@dataclass(frozen=True, eq=False)
class Curves:
    """The exact performance of each run, shape (points, runs), at each of `update_counts`."""

    update_counts: Array
    rewards: Array
    success_rates: Array


@dataclass(frozen=True, eq=False)
class Replay:
    """Episodes that are animated together, and the policy that is drawn under them."""

    episodes: tuple[LakeEpisode, ...]
    step_position: float
    """The number of steps played. It exceeds an episode's length during the final animation."""
    probs: Array
    label: str
    is_test: bool
    """Whether this is one test episode of a trained policy, instead of training episodes."""


class ClickBindings(NamedTuple):
    cells: tuple[Binding, ...]
    values: tuple[Binding, ...]
    modes: tuple[Binding, ...]
    lower_value: Binding
    raise_value: Binding
    reset: Binding


@dataclass(frozen=True)
class LakeScene:
    level: RewardLevel
    design: RewardDesign
    selected_cell: int
    bindings: ClickBindings
    replay: Replay | None
    clock: float
    celebration_seconds: float | None
