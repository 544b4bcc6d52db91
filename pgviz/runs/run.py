"""A training run: its initial settings, its scheduled setting changes, and its results so far."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, Literal

import numpy as np

from pgviz.records import (
    ROUNDING_TOLERANCE,
    Array,
    Job,
    PolicySnapshot,
    Progress,
    ReferenceScores,
    TrainState,
    Triple,
    Update,
    UpdateMetrics,
    is_close,
)
from pgviz.runs.changes import (
    Change,
    apply_changes,
    collect_change_values,
    drop_stale_settings,
    validate_changes,
)
from pgviz.runs.checkpoints import Checkpoints, estimate_state_bytes
from pgviz.runs.history import EPISODES_TO_SOLVE, History
from pgviz.settings import Settings
from pgviz.worlds import find_world

MAX_UPDATES = 1_000_000

Status = Literal["ok", "collapsed", "non-finite", "failed"]


def estimate_viewing_seconds(
    update_count: int, train_seconds: float, updates_per_second: float
) -> float:
    """Return the time in seconds to reproduce `update_count` updates in the window at normal speed."""
    return max(train_seconds, update_count / updates_per_second)


def describe_divergence(update: int) -> str:
    """Return the warning for a recomputed run that diverged from the stored one at `update`."""
    return (
        f"Recomputing from update {update:,} did not reproduce the stored results, so the result is "
        "not the original run. Possible causes: different hardware, another version of pgviz, "
        "or an unseeded environment."
    )


class Run:
    def __init__(
        self, initial_settings: Settings, changes: Iterable[Change] = (), run_count: int = 1
    ) -> None:
        world = find_world(initial_settings.env)
        self.world = world.with_goal(world.resolve_goal(initial_settings))
        self.initial_settings = initial_settings
        self.run_count = run_count
        self.changes = tuple(validate_changes(initial_settings, changes))
        """The setting changes, sorted by update. Includes future changes after a rewind or in a replay."""
        self.is_float64 = False
        """The value of `Job.is_float64`."""
        self.initial_changes = self.changes
        """The changes from the command line, excluding those entered in the window."""
        self.history = History(self.world.goal, run_count)
        self.state: TrainState | None = None
        self.checkpoints = Checkpoints()
        self.latest_update: Update | None = None
        self.train_seconds = 0.0
        self.collapsed = np.zeros(run_count, bool)
        """For each run, whether its policy has collapsed."""
        self.is_non_finite = False
        self.reference_scores: ReferenceScores | None = None
        self.failure: BaseException | None = None
        """The exception of the last training job. While set, `can_continue` is False."""
        self.settings = self.get_settings_at(0)
        """The settings of the next update."""
        self.original_run: Run | None = None
        """The source run of a rewind. Recomputed updates are checked against its results."""
        self.expected_returns: Array | None = None
        """In a replay, the returns that this run must reproduce, of shape (updates, runs)."""
        self.divergence_update: int | None = None
        """The first update that failed to reproduce the stored results, if any."""

    @property
    def update_count(self) -> int:
        return len(self.history)

    @property
    def is_trained(self) -> bool:
        return self.update_count > 0

    @property
    def has_progress(self) -> bool:
        """Whether the run has a trained update or user input, such as a vote."""
        return self.is_trained or self.changes != self.initial_changes

    @property
    def step_count(self) -> int:
        return int(self.history.cumulative_steps[-1])

    @property
    def p(self) -> float | None:
        """The probability p of the one-parameter policy for the next update."""
        if (manual_p := self._get_pending_values().get("p")) is not None:
            return manual_p
        return (
            float(self.history.p[-1, 0]) if len(self.history.p) else self.initial_settings.start_p
        )

    @property
    def probs(self) -> Array | None:
        """Each run's three-armed policy for the next update, shape (runs, arms). None in other worlds."""
        if not self.world.has_simplex:
            return None
        if self.update_count and not self.manual_probs:
            return self.history.probs[-1]
        probs = self.manual_probs or self.initial_settings.start_probs
        return np.tile(np.divide(probs, sum(probs)), (self.run_count, 1))

    @property
    def manual_probs(self) -> Triple | None:
        """The probabilities that a change assigns before the next update, if any."""
        return self._get_pending_values().get("probs")

    @property
    def start_probs(self) -> Triple:
        """The three-armed policy of update 0."""
        initial_values = collect_change_values(self.get_changes_before(1))
        return initial_values.get("probs", self.initial_settings.start_probs)

    @property
    def status(self) -> Status:
        if self.failure:
            return "failed"
        if self.is_non_finite:
            return "non-finite"
        return "collapsed" if self.collapsed.all() else "ok"

    @property
    def can_continue(self) -> bool:
        return not (self.failure or self.is_non_finite) and self.update_count < MAX_UPDATES

    @property
    def cost_seconds(self) -> float:
        return estimate_viewing_seconds(
            self.update_count, self.train_seconds, self.world.updates_per_second
        )

    @property
    def nbytes(self) -> int:
        """The approximate memory usage in bytes."""
        states = filter(None, {self.state, *self.checkpoints.states})
        episodes = self.latest_update.episodes if self.latest_update else ()
        observation_bytes = sum(episode.observations.nbytes for episode in episodes)
        return self.history.nbytes + sum(map(estimate_state_bytes, states)) + observation_bytes

    @property
    def policy_snapshot(self) -> PolicySnapshot:
        """A snapshot of the current policy."""
        p = self._get_pending_values().get("p")
        return PolicySnapshot(self.settings, self.state, p, self.manual_probs)

    @property
    def restart_settings(self) -> Settings:
        """The current settings for a new run, which imitates only if this run began by imitating."""
        imitate_until = self.get_settings_at(0).imitate_until if self.settings.demonstrations else 0
        return self.settings.replace_values({"imitate_until": imitate_until})

    def get_settings_at(self, update: int) -> Settings:
        return apply_changes(
            self.initial_settings, collect_change_values(self.get_changes_before(update + 1))
        )

    def get_changes_before(self, update: int) -> tuple[Change, ...]:
        return tuple(change for change in self.changes if change.update < update)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        """Apply `values` from the next update, and discard the changes scheduled for later updates."""
        settings = apply_changes(self.settings, values)
        previous_settings = self.get_settings_at(self.update_count - 1)
        requested_values = {**self._get_pending_values(), **values}
        pending_values = {
            name: getattr(settings, name, value) for name, value in requested_values.items()
        }
        effective_changes = [
            Change(self.update_count, name, value)
            for name, value in pending_values.items()
            if value != getattr(previous_settings, name, None)
        ]
        self.changes = (*self.get_changes_before(self.update_count), *effective_changes)
        self.settings, self.is_non_finite = settings, False
        self.original_run = self.expected_returns = None

    def drop_stale_settings(self) -> None:
        values, changes = drop_stale_settings(self.initial_settings.model_dump(), self.changes)
        self.initial_settings, self.changes = Settings.from_values(values), tuple(changes)
        self.settings = self.get_settings_at(self.update_count)

    def make_job(
        self, max_updates: int, timeout_seconds: float = float("inf"), records_batch: bool = False
    ) -> Job:
        """Return a job for at most `max_updates` and `timeout_seconds`, ending before the next change."""
        boundaries = [change.update for change in self.changes if change.update > self.update_count]
        if self.original_run and self.original_run.update_count > self.update_count:
            boundaries.append(self.original_run.update_count)
        max_updates = min(max_updates, min([*boundaries, MAX_UPDATES]) - self.update_count)
        p = self._get_pending_values().get("p")
        return Job(
            self.settings,
            self.state,
            max_updates,
            timeout_seconds,
            p,
            self.run_count,
            records_batch,
            self.manual_probs,
            self.is_float64,
        )

    def apply_progress(self, progress: Progress) -> None:
        """Append the results of a training job, `progress`, to the run."""
        self.is_non_finite, self.failure = progress.is_non_finite, progress.failure
        self.world = self.world.with_env_info(progress.env_info)
        self.history.goal = self.world.goal
        if progress.latest is None:
            return
        self._compare_with_original(progress)
        self._compare_with_report(progress.update_metrics)
        self.extend_history(progress.update_metrics)
        self.state, self.latest_update = progress.state, progress.latest
        self.checkpoints = self.checkpoints.add_state_if_due(
            progress.state, progress.elapsed_seconds
        )
        self.train_seconds += progress.elapsed_seconds
        self.collapsed = progress.collapsed
        if pending_values := self._get_pending_values():
            self.settings = apply_changes(self.settings, pending_values)

    def extend_history(self, rows: UpdateMetrics) -> None:
        """Append `rows` to `history`. With `shared_start`, a batch counts as one episode towards
        `EPISODES_TO_SOLVE`.
        """
        group_size = self.settings.batch if self.settings.shared_start else 1
        self.history.episodes_to_solve = group_size * EPISODES_TO_SOLVE
        self.history.extend(rows)

    def clone(self) -> Run:
        """Return a copy that can be trained independently of this run."""
        run_copy = copy(self)
        run_copy.history = self.history.copy_prefix(self.update_count)
        return run_copy

    def copy_at_checkpoint(self, update_count: int) -> Run:
        """Return a copy of the run, rewound to the last checkpoint before `update_count`."""
        rewound_run = copy(self)
        rewound_run.checkpoints = self.checkpoints.truncate(update_count - 1)
        rewound_run.state = next(reversed(rewound_run.checkpoints.states), None)
        rewound_run.history = self.history.copy_prefix(
            rewound_run.state.update_count if rewound_run.state else 0
        )
        rewound_run.settings = self.get_settings_at(rewound_run.update_count)
        rewound_run.train_seconds *= rewound_run.update_count / max(self.update_count, 1)
        rewound_run.latest_update = rewound_run.failure = None
        rewound_run.is_non_finite = False
        rewound_run.collapsed, rewound_run.original_run = np.zeros(self.run_count, bool), self
        return rewound_run

    def _get_pending_values(self) -> dict[str, Any]:
        """Return the setting values that take effect at the next update."""
        next_update = self.update_count
        return collect_change_values(
            change for change in self.changes if change.update == next_update
        )

    def _compare_with_report(self, rows: UpdateMetrics) -> None:
        if self.expected_returns is None:
            return
        expected = self.expected_returns[self.update_count :][: len(rows)]
        returns = (rows.total_scores / rows.episode_counts[:, None])[: len(expected)]
        is_same = np.isclose(returns, expected, rtol=ROUNDING_TOLERANCE, atol=0).all(axis=1)
        if not is_same.all():
            self.divergence_update = self.update_count + int(is_same.argmin())
            self.expected_returns = None

    def _compare_with_original(self, progress: Progress) -> None:
        """Check `progress` against the original run, and record the first divergence.

        Results differ across machines, and in environments that ignore their seed.
        """
        if self.original_run is None:
            return
        stop = self.update_count + len(progress.update_metrics)
        is_reproduced = progress.update_metrics.is_close_to(
            self.original_run.history.get_rows(self.update_count, stop)
        )
        last_checkpoint = self.original_run.checkpoints.truncate(stop).states[-1:]
        for stored_state in (self.original_run.state, *last_checkpoint):
            if (
                stored_state
                and stored_state.update_count == stop
                and stored_state.policy_layout == progress.state.policy_layout
            ):
                is_reproduced &= is_close(stored_state.policy.theta, progress.state.policy.theta)
        if not is_reproduced and self.update_count < self.original_run.update_count:
            self.divergence_update = self.update_count
        if not is_reproduced or stop >= self.original_run.update_count:
            self.original_run = None
