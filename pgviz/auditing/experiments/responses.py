"""Measure how each step's weight responds to an intervention, net of any normalization."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.traces import UpdateTrace
from pgviz.records import Array

ROUNDING_ERROR = 3e-6
"""A bound on the float32 error of a weight, relative to the largest weight."""
MIN_CONFIDENCE = 0.05


class DivergenceError(Exception):
    """A rerun took other actions or scored other steps than the control run."""


@dataclass(frozen=True, eq=False)
class Response:
    """The change in each step's weight, per unit of an intervention."""

    raw: Array
    direct: Array
    """`raw` without the shift and scale that a shared baseline or normalization adds to every step."""
    is_exact: Array
    """Whether that shift and scale fully explain the steps that should not respond directly."""
    is_batch_exact: Array
    """Whether `is_exact` holds with one shift and scale for the whole optimizer step."""
    noise: float


class ControlRun:
    """The scored steps of a rerun with no shift, ordered by sub-environment and then by time."""

    def __init__(self, traces: Sequence[UpdateTrace]) -> None:
        self.traces = traces
        self._row_masks = [_select_first_rows(trace) for trace in traces]
        batch = TraceBatch(traces, self._row_masks)
        self._order = order = np.lexsort(
            (batch.get_rollout_rows("numbers"), batch.get_rollout_rows("env_index"))
        )

        def get_column(name: str) -> Array:
            return batch.get_rollout_rows(name)[order]

        self.numbers, self.t = get_column("numbers"), get_column("t")
        self.rewards, self.episode = get_column("rewards"), get_column("episode")
        self.states, self.next_states = get_column("states"), get_column("next_states")
        self.terminated, self.truncated = get_column("terminated"), get_column("truncated")
        self.update = batch.update[batch.step][order]
        self.optimizer_step = batch.optimizer_step[order]
        self.weights, self.probability = batch.weights[order], batch.probability[order]
        self._confidence = batch.get_scored_column("confidence")[order]
        self.is_readable = self._confidence > MIN_CONFIDENCE
        """False where π(a|s) is so near 1 that the gradient no longer reveals the weight."""
        self.episode_rows: list[Array] = np.split(
            np.arange(len(order)), np.flatnonzero(np.diff(self.episode)) + 1
        )
        # Normalizing maps each weight to a × weight + b, or does so to the return in the weight.
        values = [values[batch.step] for values, _ in batch.critics.values()]
        columns = np.stack(
            [np.ones(len(order)), batch.weights, batch.entropy_weights, *values], axis=1
        )
        self._columns = columns[order] / np.abs(columns).max(axis=0).clip(1e-30)

    def match_traces(self, traces: Sequence[UpdateTrace]) -> list[UpdateTrace]:
        """Return the counterpart in `traces` of each of this run's traces, or raise `DivergenceError`."""
        trace_by_number = {trace.number: trace for trace in traces}
        for control in self.traces:
            trace = trace_by_number.get(control.number)
            if not (
                trace
                and np.array_equal(trace.rollout.states, control.rollout.states)
                and np.array_equal(trace.scored_steps.step, control.scored_steps.step)
                and np.array_equal(trace.scored_steps.actions, control.scored_steps.actions)
            ):
                raise DivergenceError
        return [trace_by_number[control.number] for control in self.traces]

    def measure_response(
        self, traces: Sequence[UpdateTrace], shift: float, may_respond: Array
    ) -> Response:
        """Compare `traces` with this run. Only rows in the mask `may_respond` should respond directly."""
        weights = TraceBatch(self.match_traces(traces), self._row_masks).weights[self._order]
        raw = np.nan_to_num(weights - self.weights) / shift * self.is_readable
        noise = ROUNDING_ERROR * np.abs(self.weights).max() / abs(shift) + 1e-12
        direct, is_exact = raw.copy(), np.zeros(len(raw), bool)

        def subtract_fit(groups: Array) -> None:
            for group in np.unique(groups[~is_exact]):
                rows = np.flatnonzero(groups == group)
                null_rows = rows[~may_respond[rows] & (self._confidence[rows] == 1)]
                tolerance = noise + 1e-4 * np.abs(raw[rows]).max()
                if len(rows) == 1 and groups is self.optimizer_step:  # nothing to normalize
                    is_exact[rows] = True
                elif (fitted := self._fit_null_rows(raw, null_rows, tolerance)) is not None:
                    direct[rows], is_exact[rows] = raw[rows] - fitted[rows], True

        subtract_fit(self.optimizer_step)
        is_batch_exact = is_exact.copy()
        subtract_fit(self.optimizer_step * (self.episode.max() + 1) + self.episode)
        return Response(raw, direct, is_exact, is_batch_exact, noise)

    def _fit_null_rows(self, raw: Array, null_rows: Array, tolerance: float) -> Array | None:
        """Extrapolate the simplest exact fit of `raw` on `null_rows` to all rows, or return None."""
        if len(null_rows) and np.abs(raw[null_rows]).max() <= tolerance:
            return np.zeros(len(raw))
        for column_count in range(1, min(self._columns.shape[1], len(null_rows) - 2) + 1):
            columns = self._columns[:, :column_count]
            fitted = columns @ np.linalg.lstsq(columns[null_rows], raw[null_rows], rcond=1e-6)[0]
            if np.abs(raw - fitted)[null_rows].max() <= tolerance:
                return fitted
        return None


def _select_first_rows(trace: UpdateTrace) -> Array:
    """Return a mask of each transition's first scored row, preferring a row with a nonzero weight."""
    scored_steps = trace.scored_steps
    rows = np.argsort(scored_steps.weights == 0, kind="stable")
    first_rows = rows[np.unique(scored_steps.step[rows], return_index=True)[1]]
    is_transition = ~trace.rollout.is_autoreset[scored_steps.step]
    return np.isin(np.arange(len(rows)), first_rows) & is_transition
