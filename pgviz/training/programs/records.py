"""The results of running a program, as values that the window's process can load without torch."""

from dataclasses import dataclass
from typing import Literal

from pgviz.records import Array

Fault = Literal["error", "returns", "weights", "no update", "reversed update", "update", "sampling"]
"""The first stage at which a program differs from REINFORCE."""

CHECKPOINT_COUNT = 20
STEP_REWARD = -0.05
"""The reward for a step onto ice. Without it, correct programs often learn to avoid every ending."""


@dataclass(frozen=True, eq=False)
class EpisodeTrace:
    """One episode, and the values that the program computed from it."""

    update_index: int
    trajectory: Array
    """The visited cells, including the last, shape (steps + 1,)."""
    actions: Array
    rewards: Array
    returns: Array | None
    """The program's variable `returns`, or None if it does not have one number per step."""
    baselines: Array
    weights: Array | None
    probs_before: Array
    """The policy before the update, shape (cells, actions)."""
    probs_after: Array


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The summary of one of `CHECKPOINT_COUNT` equal intervals of training."""

    mean_score: float
    sample_episode: EpisodeTrace
    """The first episode in the interval that terminates and has a readable length, if any does."""
    last_episode: EpisodeTrace


@dataclass(frozen=True, eq=False)
class ProgramTrace:
    checkpoints: tuple[Checkpoint, ...]
    error_message: str = ""
    """The error that stopped the program, or ""."""
