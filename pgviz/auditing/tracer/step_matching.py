"""Match each row of a policy head to an environment step.

A row that selects an action is matched by creation order. A row that re-evaluates a step is
matched by state hash and, where states repeat, by row order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgviz.auditing.tracer.env_monitor import Step
from pgviz.auditing.tracer.graph import PolicyHead, hash_states
from pgviz.records import Array

UNKNOWN = -1


@dataclass(eq=False, slots=True)
class MatchedStep:
    """An environment step and the policy row that selected the step's action."""

    step: Step
    head: PolicyHead | None
    row: int
    state: int
    can_depend_on_policy: bool
    index: int = UNKNOWN
    """The step's index in the rollout that is being traced."""


def hash_observation(observation: Any) -> int:
    """Return the state hash of `observation`, assuming no preprocessing before the network."""
    try:
        hashes = hash_states(np.asarray(observation, np.float32), 1)
    except TypeError, ValueError:
        return UNKNOWN
    return UNKNOWN if hashes is None or observation is None else int(hashes[0])


def match_step(
    step: Step,
    new_heads: list[PolicyHead],
    latest_head: PolicyHead | None,
    can_depend_on_policy: bool,
) -> MatchedStep:
    """Match `step` to a policy row.

    `new_heads` lists the heads computed since the previous step of `step.slot`, newest first.
    """
    state = hash_observation(step.wrapped_observation)
    unmatched_heads = [
        head for head in new_heads if len(head.step_by_row) < len(head.policy) and not head.is_table
    ]
    sampled_heads = [head for head in unmatched_heads if head.sampled_actions is not None]
    # If several environments sample before any `step` call, the oldest sample belongs to `step`.
    for head, row in (
        *_iter_rows_with_state(state, sampled_heads or unmatched_heads[:2]),
        *_iter_first_unmatched_row(sampled_heads[::-1] or unmatched_heads[:1]),
    ):
        state = state if head.states is None else int(head.states[row])
        head.step_by_row[row] = MatchedStep(step, head, row, state, can_depend_on_policy)
        return head.step_by_row[row]
    if latest_head and latest_head.is_table and latest_head.states is not None:
        rows = np.flatnonzero(latest_head.states == state)
        row = int(rows[0]) if len(rows) else 0
        matched_step = MatchedStep(
            step, latest_head, row, int(latest_head.states[row]), can_depend_on_policy
        )
        if latest_head in new_heads:
            latest_head.step_by_row.setdefault(row, matched_step)
        return matched_step
    return MatchedStep(step, None, 0, state, can_depend_on_policy)


def _iter_rows_with_state(state: int, heads: list[PolicyHead]) -> Iterator[tuple[PolicyHead, int]]:
    for head in heads:
        if head.states is not None:
            rows = np.flatnonzero(head.states == state).tolist()
            yield from (
                (head, row)
                for row in rows[: len(head.step_by_row) + 1]
                if row not in head.step_by_row
            )


def _iter_first_unmatched_row(heads: list[PolicyHead]) -> Iterator[tuple[PolicyHead, int]]:
    for head in heads[:1]:
        yield head, next(row for row in range(len(head.policy)) if row not in head.step_by_row)


class StepMatcher:
    """A matcher from policy rows to the steps of one update.

    `MatchedStep.index` must be ordered by sub-environment and then by time.
    """

    def __init__(self, chronological_steps: list[MatchedStep]) -> None:
        chronological_indices = np.array(
            [matched_step.index for matched_step in chronological_steps], int
        )
        self._states, self._actions = np.empty((2, len(chronological_steps)), np.int64)
        self._states[chronological_indices] = [
            matched_step.state for matched_step in chronological_steps
        ]
        self._actions[chronological_indices] = [
            np.ravel(matched_step.step.action)[0] for matched_step in chronological_steps
        ]
        self._indices_by_state: dict[int, list[int]] = {}
        for index, state in enumerate(self._states.tolist()):
            self._indices_by_state.setdefault(state, []).append(index)
        episodes = np.array([matched_step.step.episode for matched_step in chronological_steps])
        is_transition = np.array(
            [not matched_step.step.is_autoreset for matched_step in chronological_steps], bool
        )
        orders = [
            chronological_indices,
            np.sort(chronological_indices),
            chronological_indices[episodes.argsort(kind="stable")],
        ]
        orders += [order[np.isin(order, chronological_indices[is_transition])] for order in orders]
        orders += [order[::-1] for order in orders]
        self._orders = list({order.tobytes(): order for order in orders}.values())
        self._cursor = 0

    def match_rows(self, head: PolicyHead, actions: Array | None) -> Array:
        """Return the step index of each row of `head`, or `UNKNOWN`. Pass heads in order of creation."""
        row_count, states = len(head.policy), head.states
        step_indices = np.full(row_count, UNKNOWN)
        if head.step_by_row:
            step_indices[list(head.step_by_row)] = [
                matched_step.index for matched_step in head.step_by_row.values()
            ]
            return step_indices
        candidates = [
            self._indices_by_state.get(state, [])
            for state in (() if states is None else states.tolist())
        ]
        if not any(candidates):  # the inputs were rescaled, so only the row count can be matched
            return self._orders[0] if row_count == len(self._states) > 1 else step_indices
        if max(map(len, candidates)) == 1:
            return np.array([indices[0] if indices else UNKNOWN for indices in candidates])
        # Rows with no candidate are padding or final states.
        is_step = np.array([bool(indices) for indices in candidates])
        assert states is not None
        for start, steps in self._iter_selections(head, int(is_step.sum())):
            if np.array_equal(self._states[steps], states[is_step]) and (
                actions is None or np.array_equal(self._actions[steps], actions[is_step])
            ):
                step_indices[is_step], self._cursor = steps, start + len(steps)
                return step_indices
        return np.array([indices[0] if len(indices) == 1 else UNKNOWN for indices in candidates])

    def _iter_selections(self, head: PolicyHead, step_count: int) -> Iterator[tuple[int, Array]]:
        """Yield (offset, step indices) for each way that a script may have selected `step_count` steps."""
        for order in self._orders:
            shuffles = [
                order[index]
                for index in head.indices[::-1]
                if step_count <= len(index)
                and -len(order) <= index.min() <= index.max() < len(order)
            ]
            for permutation in (*shuffles, order):
                for start in (self._cursor, 0):
                    if start + step_count <= len(permutation):
                        yield start, permutation[start : start + step_count]
        # Fall back to any contiguous range, such as one episode or the steps after evaluation.
        for order in self._orders:
            for start in range(len(order) - step_count, 0, -1):
                if head.states is not None and self._states[order[start]] == head.states[0]:
                    yield start, order[start : start + step_count]
