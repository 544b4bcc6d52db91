"""Statistics of a stream of numbers, in constant memory."""

import math

import numpy as np

from pgviz.records import Array

BIN_COUNT = 4000


class RunningStats:
    def __init__(self, low: float, high: float) -> None:
        """Create empty statistics, with a histogram from `low` to `high`."""
        self.count = 0
        self.positive_count = 0
        self.negative_count = 0
        self.mean = 0.0
        self._squared_deviations = self._fourth_powers = 0.0
        self._edges = np.linspace(low, high, BIN_COUNT + 1)
        self._counts = np.zeros(BIN_COUNT)

    @classmethod
    def from_sample_range(cls, values: Array) -> RunningStats:
        """Return empty statistics whose histogram range is estimated from `values`."""
        centre = float(values.mean())
        half_width = max(12 * float(values.std()), 1e-3 * abs(centre), 1e-9)
        return cls(centre - half_width, centre + half_width)

    @property
    def std(self) -> float:
        return math.sqrt(self._squared_deviations / max(self.count - 1, 1))

    @property
    def standard_error(self) -> float:
        """The standard error of the mean."""
        return self.std / math.sqrt(max(self.count, 1))

    @property
    def standard_error_of_std(self) -> float:
        """The standard error of `std`, from the fourth moment, so that heavy tails are accounted for."""
        if not self.std:
            return 0.0
        fourth_moment = self._fourth_powers / self.count
        return math.sqrt(max(fourth_moment - self.std**4, 0) / self.count) / (2 * self.std)

    def add_values(self, values: Array) -> None:
        values = values.astype(float)
        new_count, total_count = len(values), self.count + len(values)
        mean_delta = float(values.mean()) - self.mean
        self._squared_deviations += (
            float(values.var()) * new_count + mean_delta**2 * self.count * new_count / total_count
        )
        self.mean += mean_delta * new_count / total_count
        self.count = total_count
        self._fourth_powers += float(np.square(np.square(values - self.mean)).sum())
        self.positive_count += int((values > 0).sum())
        self.negative_count += int((values < 0).sum())
        self._counts += np.histogram(values, BIN_COUNT, (self._edges[0], self._edges[-1]))[0]

    def compute_bin_fractions(self, edges: Array) -> Array:
        """Return the fraction of all values between each consecutive pair of `edges`."""
        centres = (self._edges[:-1] + self._edges[1:]) / 2
        cumulative_counts = np.concatenate([[0], self._counts.cumsum()])
        return np.diff(cumulative_counts[centres.searchsorted(edges)]) / max(self.count, 1)
