"""The lab's run groups, and the comparison of one hyperparameter's neighbouring values."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pgviz.analysis.ranking import (
    LearningCurve,
    extract_curves,
    format_with_margin,
    has_unequal_batches,
    is_task_setting,
    rank_candidates,
)
from pgviz.app.keys import get_setting_changes
from pgviz.app.playback import SLOW, TURBO, Speed
from pgviz.app.screens.lab.run_group_scene import ComparisonResult
from pgviz.app.workers import JobSlot
from pgviz.records import Triple
from pgviz.runs.changes import Change
from pgviz.runs.run_group import RunGroup
from pgviz.settings import Settings
from pgviz.utils.errors import BadInputError
from pgviz.views.setting_labels import format_setting_change
from pgviz.worlds import find_world

ONE_PARAMETER_RUN_COUNT, NETWORK_RUN_COUNT = 100, 5
RUN_GROUP_SECONDS = 10
"""The duration of a run group's training at normal speed."""


class PacedRunGroup:
    """A run group whose training is rate-limited for display."""

    def __init__(
        self, settings: Settings, p: float | None, job_slot: JobSlot, probs: Triple | None
    ) -> None:
        world = find_world(settings.env)
        self.settings = settings
        manual_changes = [] if p in (None, settings.start_p) else [Change(0, "p", p)]
        manual_changes += [Change(0, "probs", probs)] if probs else []
        run_count = (
            ONE_PARAMETER_RUN_COUNT if world.can_vectorize_runs(settings) else NETWORK_RUN_COUNT
        )
        self.run_group = RunGroup(
            settings.replace_values({"hold": False}), run_count, manual_changes
        )
        self.last_update = round(world.updates_per_second * (100 if world.is_one_parameter else 70))
        """The final update count: about twice the updates that a typical run takes to reach the goal."""
        self._job_slot = job_slot
        self._update_budget = 1.0

    @property
    def is_finished(self) -> bool:
        return not self.run_group.find_least_trained_member(self.last_update)

    def advance_time(self, seconds: float, speed: Speed) -> None:
        rate = {SLOW: 0.25, TURBO: 20}.get(speed, 1) * self.last_update / RUN_GROUP_SECONDS
        # `find_least_trained_member` skips runs whose `can_continue` is False.
        slowest_member = self.run_group.find_least_trained_member(self.last_update)
        lookahead_limit = (
            (slowest_member.update_count if slowest_member else self.last_update)
            + self.last_update / 20
            + 1
        )
        self._update_budget = min(
            self._update_budget + seconds * rate, lookahead_limit, self.last_update
        )
        target_update = int(self._update_budget)
        if self._job_slot.is_free and (
            member := self.run_group.find_least_trained_member(target_update)
        ):
            job = member.make_job(target_update - member.update_count)
            self._job_slot.submit_training_job(member, job)


def find_neighbour_settings(settings: Settings, knob: str) -> list[Settings]:
    """Return `settings` and the two nearest valid variants of the setting named `knob`, sorted by value.

    At the minimum or maximum value, both variants are higher or lower, respectively.
    """

    def find_valid_settings(direction: int) -> list[Settings]:
        valid_settings: list[Settings] = []
        for value in settings.list_next_values(knob, direction):
            with suppress(BadInputError):
                valid_settings.append(
                    settings.replace_values(get_setting_changes(settings, knob, value))
                )
        return valid_settings

    lower_settings, higher_settings = find_valid_settings(-1), find_valid_settings(1)
    candidates = [
        *reversed(lower_settings[: 1 if higher_settings else 2]),
        settings,
        *higher_settings[: 1 if lower_settings else 2],
    ]
    return list({getattr(candidate, knob): candidate for candidate in candidates}.values())


@dataclass(eq=False)
class Comparison:
    """One run group for each neighbouring value of the hyperparameter named `knob`."""

    knob: str
    run_groups: tuple[PacedRunGroup, ...]

    @classmethod
    def from_neighbours(
        cls,
        current: PacedRunGroup,
        knob: str,
        create_run_group: Callable[[Settings], PacedRunGroup],
    ) -> Comparison:
        current_settings = current.settings
        return cls(
            knob,
            tuple(
                current if settings is current_settings else create_run_group(settings)
                for settings in find_neighbour_settings(current_settings, knob)
            ),
        )

    @property
    def values(self) -> list[Any]:
        return [getattr(paced_group.settings, self.knob) for paced_group in self.run_groups]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(format_setting_change(self.knob, value) for value in self.values)

    @property
    def result(self) -> ComparisonResult | None:
        """The ranking, or None until all `run_groups` finish. Interim tests would inflate false
        positives.
        """
        return (
            self._final_result
            if all(paced_group.is_finished for paced_group in self.run_groups)
            else None
        )

    @cached_property
    def _final_result(self) -> ComparisonResult:
        run_groups, labels = [paced_group.run_group for paced_group in self.run_groups], self.labels
        finite_indices = [
            index
            for index, run_group in enumerate(run_groups)
            if all(run.can_continue for run in run_group.members)
        ]
        scores = ["non-finite"] * len(run_groups)
        if not finite_indices:
            return ComparisonResult("No winner: the weights became NaN or infinite.", tuple(scores))
        curves = [
            [curve for run in run_groups[index].members for curve in extract_curves(run)]
            for index in finite_indices
        ]
        has_unequal_sizes = has_unequal_batches(
            paced_group.settings for paced_group in self.run_groups
        )
        # Most values converge to similar final scores, so rank by the mean of the whole curve.
        ranking = rank_candidates(curves, LearningCurve.compute_mean_score, has_unequal_sizes)
        for row, index in enumerate(finite_indices):
            scores[index] = " ".join(
                format_with_margin(ranking.means[row], ranking.compute_candidate_margin(row))
            )

        best_label = labels[finite_indices[ranking.order[0]]]
        period = f"the first {ranking.at_steps:,} steps" if ranking.at_steps else "the whole run"
        if is_task_setting(self.knob, self.run_groups[0].settings):
            text = "No winner: this knob changes the task itself."
        elif ranking.winner is not None:
            text = f"Winner: {best_label} has the best mean score over {period}."
            return ComparisonResult(text, tuple(scores), finite_indices[ranking.winner])
        elif ranking.tied_indices:
            tied_labels = " or ".join(labels[finite_indices[row]] for row in ranking.tied_indices)
            text = (
                f"No winner: over {period}, the seeds could put {best_label} above {tied_labels}."
            )
        else:
            text = f"No winner: only {best_label} stayed finite."
        return ComparisonResult(text, tuple(scores))
