"""The learning curve: one row for each update."""

from copy import copy

import numpy as np

from pgviz.envs.metrics import MAX_METRICS, get_missing_value
from pgviz.records import ARM_COUNT, Array, UpdateMetrics

EPISODES_TO_SOLVE = 100


class Column:
    """An append-only array with amortized constant-time appends. Capacity grows by a factor of 9/8.

    Written rows are immutable, so a branch can share memory with the parent run.
    """

    def __init__(self, first_rows: Array) -> None:
        self._buffer = first_rows
        self.values = first_rows

    def extend(self, rows: Array) -> None:
        old_length, new_length = len(self.values), len(self.values) + len(rows)
        if new_length > len(self._buffer):
            capacity = new_length + new_length // 8 + 64
            self._buffer = np.empty((capacity, *self._buffer.shape[1:]), self._buffer.dtype)
            self._buffer[:old_length] = self.values
        self._buffer[old_length:new_length] = rows
        self.values = self._buffer[:new_length]

    def append_cumulative_sum(self, rows: Array) -> None:
        """Append the cumulative sum of `rows`, continuing from the last value."""
        self.extend(np.concatenate([self.values[-1:], rows]).cumsum(axis=0)[1:])


class History:
    """The per-update statistics of a run. Cumulative sums give any window's mean in constant time."""

    def __init__(self, goal: float, run_count: int) -> None:
        self.goal, self.episodes_to_solve = goal, EPISODES_TO_SOLVE
        self._scores, self._p = Column(np.zeros((0, run_count))), Column(np.zeros((0, run_count)))
        self._probs = Column(np.zeros((0, run_count, ARM_COUNT)))
        self._surplus = Column(np.zeros((0, run_count), np.float32))
        self._cumulative_scores = Column(np.zeros((1, run_count)))
        self._cumulative_episodes = Column(np.zeros(1, np.int64))
        self._cumulative_steps = Column(np.zeros(1, np.int64))
        self._metrics: dict[str, Column] = {}
        self.solved_at = np.full(run_count, -1)
        """For each run, the first update that reached the goal, or −1."""

    def __len__(self) -> int:
        return len(self._scores.values)

    @property
    def returns(self) -> Array:
        """The mean score of each update, with shape (updates, runs)."""
        return self.compute_returns(np.arange(len(self)))

    @property
    def p(self) -> Array:
        """The value of p after each update, with shape (updates, runs). Empty unless the policy has
        one parameter.
        """
        return self._p.values

    @property
    def probs(self) -> Array:
        """A three-armed policy after each update, with shape (updates, runs, arms), or else empty."""
        return self._probs.values

    @property
    def metrics(self) -> dict[str, Array]:
        """The mean of each `info` metric in each update, by key."""
        return {name: column.values for name, column in self._metrics.items()}

    @property
    def episode_count(self) -> int:
        return int(self._cumulative_episodes.values[-1])

    @property
    def cumulative_steps(self) -> Array:
        """The cumulative training step counts, with shape (updates + 1,). The first element is 0."""
        return self._cumulative_steps.values

    @property
    def recent_scores(self) -> Array:
        """Each run's mean score over its latest `EPISODES_TO_SOLVE` episodes."""
        return self.compute_moving_averages(np.array([len(self) - 1]))[0]

    @property
    def is_solved(self) -> bool:
        """Whether every run has reached the goal at some update."""
        return bool((self.solved_at >= 0).all())

    @property
    def is_inflated_by_time_limit(self) -> bool:
        """Whether an unsolved run's mean score reaches the goal only because of a non-default step limit."""
        if self.is_solved or self.episode_count < self.episodes_to_solve:
            return False
        scores = self.compute_moving_averages(np.array([len(self) - 1]), self.episodes_to_solve)[0]
        return bool(((scores >= self.goal) & (self.solved_at < 0)).any())

    @property
    def nbytes(self) -> int:
        columns = *vars(self).values(), *self._metrics.values()
        return sum(column.values.nbytes for column in columns if isinstance(column, Column))

    def get_rows(self, start: int = 0, stop: int | None = None) -> UpdateMetrics:
        """Return the rows of the updates from `start` to `stop`, exclusive."""
        stop = len(self) if stop is None else stop
        episodes = np.diff(self._cumulative_episodes.values[start : stop + 1])
        steps = np.diff(self.cumulative_steps[start : stop + 1])
        scores, surplus = self._scores.values[start:stop], self._surplus.values[start:stop]
        metrics = {name: values[start:stop] for name, values in self.metrics.items()}
        p, probs = self.p[start:stop], self.probs[start:stop]
        return UpdateMetrics(scores, p, episodes, steps, surplus, metrics, probs)

    def extend(self, rows: UpdateMetrics) -> None:
        new_updates = len(self) + np.arange(len(rows))
        self._extend_metrics(rows)
        self._scores.extend(rows.total_scores)
        self._p.extend(rows.p)
        self._probs.extend(rows.probs)
        self._surplus.extend(rows.surplus)
        self._cumulative_scores.append_cumulative_sum(rows.total_scores)
        self._cumulative_episodes.append_cumulative_sum(rows.episode_counts)
        self._cumulative_steps.append_cumulative_sum(rows.step_counts)
        if len(new_updates) and not self.is_solved:
            has_full_window = (
                self._cumulative_episodes.values[new_updates + 1, None] >= self.episodes_to_solve
            )
            means = self.compute_moving_averages(new_updates, self.episodes_to_solve)
            is_at_goal = has_full_window & (
                means - self._compute_mean_surplus(new_updates) >= self.goal
            )
            is_newly_solved = is_at_goal.any(axis=0) & (self.solved_at < 0)
            self.solved_at = np.where(
                is_newly_solved, new_updates[is_at_goal.argmax(axis=0)], self.solved_at
            )

    def _extend_metrics(self, rows: UpdateMetrics) -> None:
        for name in rows.metrics:
            if name not in self._metrics and len(self._metrics) < MAX_METRICS:
                self._metrics[name] = Column(np.full(len(self), get_missing_value(name)))
        for name, column in self._metrics.items():
            column.extend(rows.metrics.get(name, np.full(len(rows), get_missing_value(name))))

    def copy_prefix(self, update_count: int) -> History:
        """Return a copy with only the first `update_count` updates."""
        prefix, dropped_count = copy(self), len(self) - update_count
        for name, column in vars(self).items():
            if isinstance(column, Column):
                length = max(len(column.values) - dropped_count, 0)
                setattr(prefix, name, Column(column.values[:length]))
        prefix._metrics = {
            name: Column(values[:update_count]) for name, values in self.metrics.items()
        }
        prefix.solved_at = np.where(self.solved_at < update_count, self.solved_at, -1)
        return prefix

    def compute_returns(self, updates: Array) -> Array:
        """Return the mean score at each index in `updates`.

        An audited script may update before any episode ends. Such an update uses the nearest
        earlier score, or else the first score.
        """
        counts = self._cumulative_episodes.values
        updates = counts.searchsorted(counts[updates + 1].clip(1)) - 1
        return self._scores.values[updates] / (counts[updates + 1] - counts[updates])[:, None]

    def compute_moving_averages(
        self, updates: Array, min_episode_count: int = EPISODES_TO_SOLVE
    ) -> Array:
        """Return the mean score at each index in `updates`, over the shortest trailing window with
        at least `min_episode_count` episodes.
        """
        counts, scores = self._cumulative_episodes.values, self._cumulative_scores.values
        start, end = self._find_windows(updates, min_episode_count)
        return (scores[end] - scores[start]) / (counts[end] - counts[start])[:, None]

    def _find_windows(self, updates: Array, min_episode_count: int) -> tuple[Array, Array]:
        """Return the start and end indices of the shortest trailing window with `min_episode_count`
        episodes, at each of `updates`.
        """
        counts, end = self._cumulative_episodes.values, updates + 1
        end = end.clip(counts.searchsorted(1))
        return (counts.searchsorted(counts[end] - min_episode_count, side="right") - 1).clip(0), end

    def _compute_mean_surplus(self, updates: Array) -> Array | float:
        """Return the mean of `UpdateMetrics.surplus` over the trailing `episodes_to_solve`
        episodes, at each index in `updates`.
        """
        counts = self._cumulative_episodes.values
        start, end = self._find_windows(updates, self.episodes_to_solve)
        first_update, surplus = start[0], self._surplus.values[start[0] : end[-1]]
        if not surplus.any():
            return 0.0

        def sum_over_windows(values: Array) -> Array:
            totals = np.pad(values.cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
            return totals[end - first_update] - totals[start - first_update]

        is_unknown = np.isinf(surplus)
        means = (
            sum_over_windows(np.where(is_unknown, 0, surplus))
            / (counts[end] - counts[start])[:, None]
        )
        return np.where(sum_over_windows(is_unknown), np.inf, means)
