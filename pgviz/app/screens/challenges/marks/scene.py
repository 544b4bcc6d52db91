"""The immutable inputs of the panels of a `MarksLevel`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pgviz.lessons.levels.marks.lake import Marks, Trajectory, update_logits
from pgviz.lessons.levels.marks.puzzle import History, Puzzle
from pgviz.records import Array
from pgviz.ui.bindings import Binding
from pgviz.worlds.simplex import compute_softmax

ENDING_STEP_COUNT = 2.5
"""The duration of an animation's ending, in steps."""


@dataclass(frozen=True)
class EpisodeScene:
    """One episode with the player's marks: the next one to mark, or an earlier one under review."""

    puzzle: Puzzle
    history: History
    index: int
    trajectory: Trajectory
    marks: Marks

    @property
    def is_review(self) -> bool:
        return self.history.next_trajectory is None

    @cached_property
    def probs_before(self) -> Array:
        return compute_softmax(self.history.logits[self.index])

    @cached_property
    def probs_after(self) -> Array:
        """The policy that the update with `marks` gives."""
        logits = self.history.logits[self.index]
        return compute_softmax(update_logits(logits, self.trajectory, self.marks, self.puzzle.lr))


@dataclass(frozen=True)
class Animation:
    """The playback of `trajectory`. Step k spans positions k to k + 1, and the ending follows."""

    trajectory: Trajectory
    position: float = 0.0

    @property
    def step(self) -> int:
        return min(math.floor(self.position), len(self.trajectory) - 1)

    @property
    def end_progress(self) -> float:
        return max(self.position - len(self.trajectory), 0) / ENDING_STEP_COUNT


@dataclass(frozen=True)
class Controls:
    """The bindings that the panels' hotspots dispatch."""

    mark_up: Binding
    mark_down: Binding
    undo: Binding
    bind_step_selection: Callable[[int], Binding]
    bind_mark_toggle: Callable[[int, int], Binding]
    bind_episode_selection: Callable[[int], Binding]
