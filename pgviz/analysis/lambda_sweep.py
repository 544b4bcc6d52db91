"""The bias and variance of a gradient estimate as functions of GAE's λ, at a fixed policy and critic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Chebyshev

from pgviz.records import Array
from pgviz.training.lab_records import ExactSolution

LAMBDAS = np.linspace(0, 1, 101)
"""The values of λ on every curve."""
SAMPLED_LAMBDAS = (1 - np.cos(np.linspace(0, np.pi, 11))) / 2
"""The values of λ at which the method runs: Chebyshev nodes, where interpolation is stable."""
MIN_BATCH_COUNT, MAX_BATCH_COUNT = 16, 400


@dataclass(frozen=True, eq=False)
class LambdaCurves:
    """The terms of the mean squared error at `LAMBDAS`, in units of the squared gradient norm."""

    squared_biases: Array
    variances: Array
    is_bias_exact: bool
    batch_count: int
    truncation_probability: float

    @cached_property
    def totals(self) -> Array:
        return self.squared_biases + self.variances

    @property
    def best_lambda(self) -> float:
        return round(float(LAMBDAS[self.totals.argmin()]), 2)


class LambdaSweep:
    """Running sums of unnormalized estimates, with the same batches at every sampled λ."""

    def __init__(self) -> None:
        self.solution: ExactSolution | None = None
        """The exact solution at `LAMBDAS`."""
        self.batch_count = 0
        self.curves: LambdaCurves | None = None
        """None until there are `MIN_BATCH_COUNT` batches, or if the gradient is zero."""
        self._sums = self._squared_norm_sums = np.zeros(1)

    @property
    def is_gradient_zero(self) -> bool:
        return self.solution is not None and self.solution.is_gradient_zero

    @property
    def is_complete(self) -> bool:
        return self.batch_count >= MAX_BATCH_COUNT or self.is_gradient_zero

    def set_solution(self, solution: ExactSolution) -> None:
        self.solution = solution

    def add_batches(self, batch_count: int, sums: tuple[Array, Array]) -> None:
        """Add `sums`, the result of `sum_lambda_gradients` for `batch_count` batches."""
        self.batch_count += batch_count
        self._sums = self._sums + sums[0]
        self._squared_norm_sums = self._squared_norm_sums + sums[1]
        if self.solution and self.batch_count >= MIN_BATCH_COUNT:
            self.curves = self._compute_curves(self.solution)

    def _compute_curves(self, solution: ExactSolution) -> LambdaCurves:
        count, means = self.batch_count, self._sums / self.batch_count
        variances = (self._squared_norm_sums - count * np.square(means).sum(axis=1)) / (count - 1)
        if solution.biases is None:  # subtract the sample mean's own variance
            estimates = np.square(means - solution.gradient).sum(axis=1) - variances / count
            squared_biases = np.interp(LAMBDAS, SAMPLED_LAMBDAS, estimates.clip(min=0))
        else:
            squared_biases = solution.biases**2
        return LambdaCurves(
            squared_biases / solution.gradient_norm**2,
            _interpolate_variances(variances) / solution.gradient_norm**2,
            solution.biases is not None,
            count,
            solution.truncation_probability,
        )


def _interpolate_variances(variances: Array) -> Array:
    """Return a smooth curve at `LAMBDAS` through `variances`, so that no node attracts the minimum."""
    # The variance grows about exponentially with λ. The offset keeps the logarithm of 0 finite.
    offset = 1e-3 * np.abs(variances).max() or 1.0
    log_variances = np.log(variances.clip(min=0) + offset)
    polynomial = Chebyshev.fit(SAMPLED_LAMBDAS, log_variances, len(SAMPLED_LAMBDAS) - 1)
    return (np.exp(polynomial(LAMBDAS)) - offset).clip(min=0)
