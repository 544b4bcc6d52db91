"""Many independent runs of the same settings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pgviz.records import Array
from pgviz.runs.changes import Change, collect_change_values
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.settings.model import MAX_STEPS_PER_UPDATE, get_next_seed
from pgviz.worlds.world import World


class RunGroup:
    """Independent runs, partitioned into `members`.

    If `World.can_vectorize_runs`, the runs share one `Run` and one seed, up to
    `MAX_STEPS_PER_UPDATE`. Otherwise they use separate `Run` objects with consecutive seeds.
    """

    def __init__(self, settings: Settings, run_count: int, changes: Iterable[Change] = ()) -> None:
        self.run_count = run_count
        template = Run(settings, changes)
        changes, runs_per_member = template.changes, _count_runs_per_member(template)
        self.members = []
        for index, first_run in enumerate(range(0, run_count, runs_per_member)):
            member_settings = settings.replace_values({"seed": get_next_seed(settings.seed, index)})
            member_changes = [
                replace(change, value=get_next_seed(change.value, index))
                if change.setting == "seed"
                else change
                for change in changes
            ]
            self.members.append(
                Run(
                    member_settings,
                    member_changes,
                    run_count=min(runs_per_member, run_count - first_run),
                )
            )

    @property
    def world(self) -> World:
        return self.members[0].world

    @property
    def start_p(self) -> float | None:
        first_run = self.members[0]
        initial_values = collect_change_values(first_run.get_changes_before(1))
        return initial_values.get("p", first_run.initial_settings.start_p)

    @property
    def update_count(self) -> int:
        return min(member.update_count for member in self.members)

    @property
    def collapsed_mask(self) -> Array:
        return np.concatenate([member.collapsed for member in self.members])

    @property
    def solved_mask(self) -> Array:
        return np.concatenate([member.history.solved_at >= 0 for member in self.members])

    @property
    def p(self) -> Array:
        """The current p of each run. Empty unless the policy has one parameter."""
        return np.concatenate([member.history.p[-1:].ravel() for member in self.members])

    @property
    def probs(self) -> Array:
        """The current three-armed policy of each run, shape (runs, arms). Empty in other worlds."""
        return np.array(
            [row for member in self.members if member.probs is not None for row in member.probs]
        )

    @property
    def probs_history(self) -> Array:
        """Each run's three-armed policy after each update, with shape (updates, runs, arms)."""
        update_count = self.update_count
        return np.hstack([member.history.probs[:update_count] for member in self.members])

    @property
    def returns(self) -> Array:
        """The mean score of each update, with shape (updates, runs)."""
        return np.hstack([member.history.returns[: self.update_count] for member in self.members])

    def find_least_trained_member(self, target_update: int) -> Run | None:
        """Return the trainable member with the fewest updates, or None if every trainable member
        has reached `target_update`.
        """
        unfinished_members = [
            member
            for member in self.members
            if member.can_continue and member.update_count < target_update
        ]
        return min(unfinished_members, key=lambda member: member.update_count, default=None)

    def compute_percentile_band(self, updates: Array) -> PercentileBand:
        """Return the smoothed learning curve's mean and percentiles at the indices in `updates`."""
        curves = [
            member.history.compute_moving_averages(updates, min_episode_count=10)
            for member in self.members
        ]
        sorted_scores = np.sort(np.hstack(curves), axis=1)
        decile_index = self.run_count // 10
        return PercentileBand(
            updates,
            sorted_scores.mean(axis=1),
            sorted_scores[:, decile_index],
            sorted_scores[:, -1 - decile_index],
        )


def _count_runs_per_member(run: Run) -> int:
    """Return how many copies of `run` one update can vectorize, at its largest batch and step limit."""
    settings, changes = run.initial_settings, run.changes
    updates = {0, *(change.update for change in changes)}
    if not all(run.world.can_vectorize_runs(run.get_settings_at(update)) for update in updates):
        return 1
    max_batch = max(
        [settings.batch, *(change.value for change in changes if change.setting == "batch")]
    )
    max_steps = max(
        [
            settings.effective_max_steps,
            *(change.value for change in changes if change.setting == "max_steps"),
        ]
    )
    return max(MAX_STEPS_PER_UPDATE // (max_batch * max_steps), 1)


@dataclass(frozen=True, eq=False)
class PercentileBand:
    """A run group's learning curve: the mean over runs, and the 10th and 90th percentiles."""

    updates: Array
    mean: Array
    low: Array
    high: Array
