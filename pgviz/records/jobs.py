"""The trainer's requests and results."""

from dataclasses import dataclass, field

import numpy as np

from pgviz.records.batch import Array, is_close
from pgviz.records.observations import EnvInfo
from pgviz.records.state import TrainState, Triple
from pgviz.records.update import Update
from pgviz.settings import Settings
from pgviz.settings.parsers import ARM_COUNT


@dataclass(frozen=True, eq=False)
class Job:
    """A self-contained request for the next updates of a run."""

    settings: Settings
    state: TrainState | None = None
    """The state to continue from, or None to start a new run."""
    update_count: int = 1
    timeout_seconds: float = float("inf")
    """The elapsed time after which the job starts no further update, to bound the caller's latency."""
    p: float | None = None
    """A probability to assign to a one-parameter policy before the first update."""
    run_count: int = 1
    records_batch: bool = False
    """Whether to record the last update's leading episodes in addition to `Update.picks`."""
    probs: Triple | None = None
    """The probabilities to assign to a three-armed policy before the first update."""
    is_float64: bool = False
    """Whether a built-in MLP trains in float64, with its weights rounded after each step, so that
    the run is the same on every CPU. Such a run cannot be saved.
    """


@dataclass(frozen=True, eq=False)
class UpdateMetrics:
    """Summary metrics of consecutive updates, one row per update."""

    total_scores: Array
    """The sum of each batch's scores, shape (updates, runs)."""
    p: Array
    """A one-parameter policy's p after each update, shape (updates, runs). Empty for other policies."""
    episode_counts: Array
    """The number of episodes in each update's batch, per run."""
    step_counts: Array
    """The number of training steps in each update's batch, summed over runs."""
    surplus: Array
    """The part of `total_scores` due to a non-default step limit, shape (updates, runs)."""
    metrics: dict[str, Array] = field(default_factory=dict)
    """The mean of each `info` key in each update, or NaN if no episode has the key."""
    probs: Array = field(default_factory=lambda: np.zeros((0, 1, ARM_COUNT)))
    """A three-armed policy after each update, shape (updates, runs, arms). Empty for other policies."""

    def __len__(self) -> int:
        return len(self.total_scores)

    def get_named_columns(self, run_index: int) -> dict[str, Array]:
        """Return `metrics`, and each arm's column of `probs` for the run at `run_index`."""
        arm_columns = self.probs[:, run_index].T if len(self.probs) else ()
        return self.metrics | {f"prob_{arm}": column for arm, column in enumerate(arm_columns, 1)}

    def is_close_to(self, other: UpdateMetrics) -> bool:
        """Return whether `other` matches up to rounding. `surplus` is ignored, being absent in format 1."""
        return (
            is_close(self.total_scores, other.total_scores)
            and is_close(self.p, other.p)
            and is_close(*(rows.probs.astype(np.float32).ravel() for rows in (self, other)))
            and is_close(self.episode_counts, other.episode_counts)
            and is_close(self.step_counts, other.step_counts)
        )


@dataclass(frozen=True, eq=False)
class Progress:
    """The result of a job: metrics for every update, and the last update in detail."""

    state: TrainState
    update_metrics: UpdateMetrics
    elapsed_seconds: float
    latest: Update | None
    collapsed: Array
    """Whether each run's policy is nearly deterministic and scores below `World.collapse_threshold`."""
    env_info: EnvInfo | None
    failure: Exception | None
    """The error that interrupted the next update, if any."""
    is_non_finite: bool
    """Whether the next update produced NaN or infinity and was discarded."""


@dataclass(frozen=True)
class FixedPolicyScore:
    mean: float
    std: float
    standard_error: float
    action: str
    """A description of the constant action, or "" for the random policy."""


@dataclass(frozen=True)
class ReferenceScores:
    """The scores of policies that ignore the observation, in a Gymnasium environment."""

    max_steps: int | None
    """The value of --max-steps during the measurement."""
    random: FixedPolicyScore | None
    constant: FixedPolicyScore | None
    """The score of the best constant action tried."""
    is_constant_beaten: bool
    """Whether another fixed policy outscores `constant` in over `MIN_WIN_RATE` of same-seed episodes."""
    helpful_frame_stack: int | None
    """The smallest --frame-stack that significantly reduces reward or transition prediction error,
    or None.
    """
