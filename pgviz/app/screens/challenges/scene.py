"""Immutable scene data for the level list, and for the panels that every level has."""

from dataclasses import dataclass
from typing import Any

from pgviz.lessons.levels.level import Level, Outcome
from pgviz.ui.bindings import Binding
from pgviz.views.scene import Notice


@dataclass(frozen=True)
class Button:
    binding: Binding
    label: str
    is_highlighted: bool = True
    """Whether the button is highlighted as the next action."""


@dataclass(frozen=True)
class AttemptChip:
    """A clickable summary of an earlier attempt."""

    label: str
    star_count: int
    binding: Binding


@dataclass(frozen=True)
class ListScene:
    levels: tuple[Level[Any], ...]
    stars: tuple[int, ...]
    selected_index: int
    notice: Notice | None
    button: Button
    level_bindings: tuple[Binding, ...]
    """The click binding of each level."""


@dataclass(frozen=True)
class ResultScene:
    level: Level[Any]
    outcome: Outcome | None
    """The outcome of the displayed attempt, or None until the attempt finishes."""
    reveal_progress: float
    """The progress of the star animation, from 0 to 1."""
    alternatives: tuple[Outcome, ...]
    """The outcomes of other possible answers that have been evaluated so far."""
