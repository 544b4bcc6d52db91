"""The steps and loss terms of several updates, concatenated for fitting."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from pgviz.auditing.traces import UpdateTrace, ValuePredictions, compute_action_probabilities
from pgviz.records import Array

Span = Literal["episode", "until done", "until terminated", "env", "update"]
"""A run of steps. The `until` spans continue through a reset at which the named flag is false."""


class CriticSource(NamedTuple):
    """A critic's index, and a choice between the first and the latest predictions before the loss."""

    network_index: int
    is_latest: bool


class TraceBatch:
    """Concatenated traces. Arrays have one entry per rollout step or one row per scored step."""

    def __init__(self, traces: Sequence[UpdateTrace], row_masks: Sequence[Array] = ()) -> None:
        """Concatenate `traces`. `row_masks` selects the scored rows (default: rows with no PPO ratio)."""
        self.traces = traces
        self.cache: dict[Any, Array] = {}
        self.update = np.repeat(np.arange(len(traces)), [len(trace.rollout) for trace in traces])
        self.rewards = self.get_rollout_column("rewards")
        self.t = self.get_rollout_column("t")
        self.terminated = self.get_rollout_column("terminated")
        self.truncated = self.get_rollout_column("truncated")
        self.is_done = self.get_rollout_column("is_done")
        env_groups = _label_groups(self.update, self.get_rollout_column("env_index"))
        self.spans: dict[Span, Array] = {
            "episode": _label_groups(env_groups, self.get_rollout_column("episode")),
            "until done": _label_groups(env_groups, _count_earlier(self.is_done)),
            "until terminated": _label_groups(env_groups, _count_earlier(self.terminated)),
            "env": env_groups,
            "update": self.update,
        }

        self._row_masks = row_masks = row_masks or [_select_initial_rows(trace) for trace in traces]
        update_starts = np.searchsorted(self.update, np.arange(len(traces)))
        self.step = self.get_scored_column("step") + np.repeat(
            update_starts, [mask.sum() for mask in row_masks]
        )
        self.optimizer_step = _label_groups(
            self.update[self.step], self.get_scored_column("optimizer_step")
        )
        self.weights = self.get_scored_column("weights")
        self.confidence = self.get_scored_column("confidence")
        self.entropy_weights = self.get_scored_column("entropy_weights")
        self.probability = self.get_scored_column("probability")
        self.ratios = self.probability / np.concatenate(
            [
                _compute_old_probabilities(trace)[mask]
                for trace, mask in zip(traces, row_masks, strict=True)
            ]
        )
        self.is_step_used = self._find_used_steps(
            np.concatenate([_sum_weight_magnitudes(trace) for trace in traces])
        )
        """Whether the loss uses each step. A script may mask a step with a weight of 0."""
        self.is_row_used = self.is_step_used[self.step]
        self.confidence = self.confidence * self.is_row_used

    def get_rollout_column(self, name: str) -> Array:
        return np.concatenate([getattr(trace.rollout, name) for trace in self.traces])

    def get_rollout_rows(self, name: str) -> Array:
        """Return the `Rollout` column `name` at the step of each scored row."""
        return self.get_rollout_column(name)[self.step]

    def get_scored_column(self, name: str) -> Array:
        pairs = zip(self.traces, self._row_masks, strict=True)
        return np.concatenate([getattr(trace.scored_steps, name)[mask] for trace, mask in pairs])

    def _find_used_steps(self, magnitudes: Array) -> Array:
        """Return a mask of the steps that the loss uses. `magnitudes` is NaN for unscored steps."""
        is_scored, episode = ~np.isnan(magnitudes), self.spans["episode"]
        magnitudes = np.nan_to_num(magnitudes)
        has_zero_weights = (np.bincount(episode, magnitudes) == 0)[episode]
        has_reward = (np.bincount(episode, np.abs(self.rewards)) > 0)[episode]
        is_masked = has_zero_weights & (
            has_reward | (np.bincount(self.update, magnitudes) > 0)[self.update]
        )
        return (
            is_scored & ~is_masked & ~(self.get_rollout_column("is_autoreset") & (magnitudes == 0))
        )

    def is_first_step(self, span: Span) -> Array:
        return np.diff(self.spans[span], prepend=-1) != 0

    def is_last_step(self, span: Span) -> Array:
        return np.diff(self.spans[span], append=-1) != 0

    @property
    def has_usable_weights(self) -> bool:
        return bool(self.weights.any() and np.isfinite(self.weights).all())

    @cached_property
    def episode_counts(self) -> Array:
        """For each step, the number of episodes used by that step's update."""
        _, first_indices = np.unique(self.spans["episode"][self.is_step_used], return_index=True)
        episode_updates = self.update[self.is_step_used][first_indices]
        return np.bincount(episode_updates, minlength=len(self.traces))[self.update]

    @cached_property
    def critics(self) -> dict[CriticSource, tuple[Array, Array]]:
        """V(s) and V(s′) at each step, for each `CriticSource` that gives distinct values."""
        values_by_source: dict[CriticSource, tuple[Array, Array]] = {}
        for index in reversed(range(min(len(trace.critics) for trace in self.traces))):
            for is_latest in (False, True):
                pairs = zip(self.traces, self._row_masks, strict=True)
                parts = [
                    _get_predicted_values(trace, trace.critics[index], mask, is_latest)
                    for trace, mask in pairs
                ]
                values, next_values = map(np.concatenate, zip(*parts, strict=True))
                is_new = not any(
                    np.array_equal(values, other) for other, _ in values_by_source.values()
                )
                if is_new and not np.isnan(values[self.is_step_used]).any():
                    values_by_source[CriticSource(index, is_latest)] = (
                        np.nan_to_num(values),
                        next_values,
                    )
        return values_by_source

    def get_values(self, critic: CriticSource) -> tuple[Array, Array]:
        """Return V(s) and V(s′) for `critic`, or for the equal source that is stored in `critics`."""
        values = self.critics.get(critic) or self.critics.get(critic._replace(is_latest=False))
        return values or (np.zeros(len(self.rewards)), np.zeros(len(self.rewards)))


def _label_groups(*columns: Array) -> Array:
    """Return an id for each row that increments wherever any of `columns` changes."""
    changes = np.any([np.diff(column, prepend=column[:1]) != 0 for column in columns], axis=0)
    return changes.cumsum()


def _count_earlier(flags: Array) -> Array:
    return flags.cumsum() - flags


def has_per_step_updates(trace: UpdateTrace) -> bool:
    """Return whether `trace` has one optimizer step per time step, as in Sutton and Barto's pseudocode."""
    optimizer_steps, steps = trace.scored_steps.optimizer_step, trace.scored_steps.step
    return len(np.unique(optimizer_steps)) == len(np.unique(steps)) == len(steps)


def _select_initial_rows(trace: UpdateTrace) -> Array:
    optimizer_steps = trace.scored_steps.optimizer_step
    return (optimizer_steps == optimizer_steps.min()) | has_per_step_updates(trace)


def _sum_weight_magnitudes(trace: UpdateTrace) -> Array:
    scored_steps, step_count = trace.scored_steps, len(trace.rollout)
    magnitudes = np.bincount(scored_steps.step, np.abs(scored_steps.weights), step_count)
    return np.where(np.bincount(scored_steps.step, minlength=step_count) > 0, magnitudes, np.nan)


def _compute_old_probabilities(trace: UpdateTrace) -> Array:
    """Return the probability of each scored action in `trace` under the behaviour policy."""
    scored_steps = trace.scored_steps
    old_probabilities = compute_action_probabilities(
        trace.rollout.policy_before[scored_steps.step], scored_steps.actions
    )
    return np.where(old_probabilities > 0, old_probabilities, scored_steps.probability.clip(1e-300))


def _get_predicted_values(
    trace: UpdateTrace, predictions: ValuePredictions, mask: Array, is_latest: bool
) -> tuple[Array, Array]:
    """Return V(s) and V(s′) from `predictions`, with NaN for states that were never evaluated."""
    rollout, scored_steps = trace.rollout, trace.scored_steps
    scoring_times = np.full(len(rollout), scored_steps.optimizer_step[mask].min())
    scoring_times[scored_steps.step[mask]] = scored_steps.optimizer_step[mask]
    values, next_values = np.full((2, len(rollout)), np.nan)
    for optimizer_step in np.unique(scoring_times if is_latest else scoring_times.max()).tolist():
        is_available = predictions.optimizer_step <= optimizer_step
        order = slice(None, None, 1 if is_latest else -1)  # a dict keeps the last duplicate
        pairs = (
            predictions.states[is_available][order].tolist(),
            predictions.values[is_available][order].tolist(),
        )
        value_by_state = dict(zip(*pairs, strict=True))
        steps = np.flatnonzero((scoring_times == optimizer_step) | (not is_latest))
        for output, states in ((values, rollout.states), (next_values, rollout.next_states)):
            output[steps] = [value_by_state.get(state, np.nan) for state in states[steps].tolist()]
    return values, next_values
