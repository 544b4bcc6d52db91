"""Exact and sampled statistics of the gradient estimator at a fixed policy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgviz.analysis.bias import find_bias_causes
from pgviz.analysis.running_stats import RunningStats
from pgviz.records import Array, PolicySnapshot
from pgviz.settings import Settings
from pgviz.training import jobs
from pgviz.training.lab_records import ExactSolution, PolicyDiagnostics
from pgviz.worlds import find_world
from pgviz.worlds.one_parameter import (
    EstimatorMoments,
    ExactObjective,
    compute_mean_length,
    compute_moments,
    find_optimal_p,
)
from pgviz.worlds.world import World

SCAN_ROUNDS = 24
STEPS_PER_CHUNK = 150_000
"""The environment steps sampled per call: enough to amortize call overhead, while fitting in the
CPU cache.
"""
MAX_SEQUENTIAL_ESTIMATES = 200
MIN_SAMPLES_FOR_BIAS = 30
STANDARD_ERRORS = 4
"""The threshold for reporting bias, in standard errors. The false positive rate is 1 in 16,000."""


class BiasScan:
    """The mean gradient estimate at several values of p, for detecting a bias too small to see in a
    histogram.
    """

    def __init__(self, objective: ExactObjective) -> None:
        self.objective = objective
        self.optimal_p = find_optimal_p(objective)
        near_optimum = round(self.optimal_p, 1) + np.linspace(-0.2, 0.2, 9)
        self.probabilities = (
            near_optimum if 0.25 < self.optimal_p < 0.75 else np.linspace(0.1, 0.9, 9)
        )
        self.means = np.zeros(len(self.probabilities))
        self.sample_count = self.round_count = 0

    @property
    def is_complete(self) -> bool:
        return self.round_count >= SCAN_ROUNDS

    @property
    def zero_crossing(self) -> float | None:
        """The p at which the mean estimate crosses zero from above, where training would converge."""
        if not self.means[0] > 0 > self.means[-1]:
            return None
        # A cubic fit to all points is less noisy than interpolating between two.
        grid = np.linspace(self.probabilities[0], self.probabilities[-1], 801)
        cubic = np.polyval(np.polyfit(self.probabilities, self.means, 3), grid)
        return float(grid[np.abs(cubic).argmin()])

    def add_round(self, sample_count: int, means: Array) -> None:
        self.sample_count, self.round_count = self.sample_count + sample_count, self.round_count + 1
        self.means = self.means + (means - self.means) * sample_count / self.sample_count


@dataclass(frozen=True)
class ExactStatistics:
    """The closed-form statistics of the estimator for a one-parameter policy."""

    value: float
    gradient: float
    moments: EstimatorMoments
    """The moments of the plain estimator: returns to go, a constant baseline b and one episode."""
    b: float | None
    """The baseline value, or None if the baseline is not a scalar."""
    mean: float | None
    std: float | None
    """The standard deviation of the estimate, or None if the settings have no closed form."""
    bias_causes: list[str] = field(compare=False)


class Estimator:
    """The statistics of sampled gradient estimates.

    For a network, a sample's value is the projection of the estimate onto the reference gradient.
    """

    def __init__(self, policy_snapshot: PolicySnapshot, world: World) -> None:
        self.policy_snapshot = policy_snapshot
        self.world = world
        self.exact = (
            compute_exact_statistics(policy_snapshot, world)
            if self.world.is_one_parameter
            else None
        )
        self.reference_gradient: Array | None = None
        self.solution: ExactSolution | None = None
        """The exact solution at the current λ, in a world with `make_mdp`."""
        self.diagnostics: PolicyDiagnostics | None = None
        self.values = RunningStats(-1, 1)
        self.cosines = RunningStats(-1.001, 1.001)
        self.reference_episode_count = 2048 if self.world.is_vectorized else 256
        self.chunk_count = 0
        self._gradient_sum: Array | float = 0.0
        self._gradient_count, self._squared_norm_sum = 0, 0.0
        """The count and summed squared norm of the estimates in `_gradient_sum`, if the reference
        is exact.
        """
        self.chunk_size = compute_chunk_size(policy_snapshot)

    @property
    def is_reference_missing(self) -> bool:
        if self.world.make_mdp:
            return self.solution is None
        return self.exact is None and self.reference_gradient is None

    @property
    def has_exact_reference(self) -> bool:
        return bool(self.world.compute_exact_gradient or self.world.make_mdp)

    @property
    def update_count(self) -> int:
        return state.update_count if (state := self.policy_snapshot.state) else 0

    @property
    def relative_bias(self) -> float | None:
        """The exact ‖mean − gradient‖ / ‖gradient‖ without normalization, or None if unknown."""
        if not (solution := self.solution) or solution.biases is None or solution.is_gradient_zero:
            return None
        return float(solution.biases[0]) / solution.gradient_norm

    def get_reference_job(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Return the trainer's function, and its arguments, whose result `set_reference` takes."""
        snapshot = self.policy_snapshot
        if self.world.make_mdp:
            return jobs.solve_policy, (snapshot, np.array([snapshot.settings.gae_lambda]))
        return jobs.compute_reference_gradient, (snapshot, self.reference_episode_count)

    def set_reference(self, reference: Array | ExactSolution) -> None:
        if isinstance(reference, ExactSolution):
            self.solution, reference = reference, reference.gradient
        self.reference_gradient = reference

    def set_diagnostics(self, diagnostics: PolicyDiagnostics) -> None:
        self.diagnostics = diagnostics

    @property
    def true_gradient(self) -> float:
        """The expected value of an unbiased estimate: dJ/dθ, or the norm of the reference gradient."""
        if self.exact:
            return self.exact.gradient
        return (
            0.0
            if self.reference_gradient is None
            else float(np.linalg.norm(self.reference_gradient))
        )

    @property
    def wrong_sign_fraction(self) -> float | None:
        """The fraction of estimates whose sign is opposite to `true_gradient`, or None if undefined."""
        if not (self.true_gradient and self.values.count):
            return None
        wrong_count = (
            self.values.negative_count if self.true_gradient > 0 else self.values.positive_count
        )
        return wrong_count / self.values.count

    @property
    def is_stationary(self) -> bool:
        """Whether `true_gradient` is negligible relative to the standard deviation of the estimates."""
        return abs(self.true_gradient) <= 0.002 * self.values.std

    def list_bias_causes(self) -> list[str]:
        if self.exact:
            return self.exact.bias_causes
        return find_bias_causes(
            self.policy_snapshot,
            self.world,
            self.values.std + abs(self.values.mean),
            self.solution.truncation_probability if self.solution else 0,
        )

    @property
    def has_significant_bias(self) -> bool:
        """Whether the sample mean is over `STANDARD_ERRORS` standard errors from the true value."""
        values = self.values
        is_close = (
            abs(values.mean - self.true_gradient) <= STANDARD_ERRORS * values.standard_error + 1e-9
        )
        return values.count >= MIN_SAMPLES_FOR_BIAS and not is_close

    def describe_reference(self) -> str:
        """Describe how an exact reference differs from ∇J, or return "" if it is ∇J."""
        settings = self.policy_snapshot.settings
        if not self.world.make_mdp or settings.gamma == 1 or settings.gamma_t:
            return ""
        return (
            "Without γᵗ, the gradient is the Monte Carlo estimate's exact mean, "
            "and not ∇J of the discounted return."
        )

    def describe_measured_bias(self) -> str:
        """Describe the bias measured from samples. Return "" for a built-in method, unless the
        world has an exact gradient vector.
        """
        stats, true_gradient = self.values, self.true_gradient
        if self.policy_snapshot.settings.method_info.is_built_in and not self.has_exact_reference:
            return ""
        if stats.count < MIN_SAMPLES_FOR_BIAS:
            return "Too few estimates yet to test for bias."
        if self.solution:
            if self.solution.is_gradient_zero:
                return "The exact gradient is zero here."
            ratio, margin = stats.mean / true_gradient, stats.standard_error / true_gradient
            text = f"The mean projection is {ratio:.2f} ± {margin:.2f} times the gradient's length."
            return text.replace("-", "−")
        if self.world.compute_exact_gradient:
            return self._describe_bias_against_exact()
        if not self.exact:
            ratio = stats.mean / (true_gradient or math.inf)
            return f"The projected mean is {ratio:.2g} times the reference norm.".replace("-", "−")
        if not self.has_significant_bias:
            return f"No bias seen: the mean is within {STANDARD_ERRORS} standard errors of the true gradient."
        causes = " and by ".join(self.list_bias_causes())
        verdict = f"Biased{f' by {causes}' if causes else ''}"
        text = f"{verdict}: the mean is {stats.mean:.3g}, not {true_gradient:.3g}."
        return text.replace(" -", " −")

    def _describe_bias_against_exact(self) -> str:
        """Describe the norm ratio and angle between the mean estimate and the exact gradient,
        corrected for sampling noise.
        """
        count, exact_norm = self._gradient_count, self.true_gradient
        if self.reference_gradient is None or not exact_norm:
            return "The exact gradient is zero here."
        mean = np.divide(self._gradient_sum, count)
        norm = math.sqrt(
            max((count * (mean @ mean) - self._squared_norm_sum / count) / (count - 1), 1e-30)
        )
        projection = mean @ self.reference_gradient / exact_norm
        angle = math.degrees(math.acos(np.clip(projection / norm, -1, 1)))
        return (
            f"The mean estimate is {norm / exact_norm:.2f} times as long as the exact gradient, "
            f"and {angle:.0f}° from it."
        )

    def measure_gradients(self, gradients: Array) -> Array:
        """Return the value and cosine of each estimate in `gradients`, with shape (samples, 2)."""
        values = gradients[:, 0]
        if self.reference_gradient is not None:
            values = gradients @ self.reference_gradient / (self.true_gradient or 1)
        norms = np.linalg.norm(gradients, axis=1)
        if self.world.compute_exact_gradient:
            self._gradient_sum = self._gradient_sum + gradients.sum(axis=0, dtype=float)
            self._gradient_count += len(gradients)
            self._squared_norm_sum += float(norms @ norms)
        if not self.chunk_count:
            self.values = RunningStats.from_sample_range(values)
        self.chunk_count += 1
        return np.column_stack([values, values / np.where(norms, norms, 1)])

    def add_measurements(self, measurements: Array) -> None:
        """Add `measurements`, from `measure_gradients`, to the running statistics."""
        self.values.add_values(measurements[:, 0])
        if self.reference_gradient is not None:
            self.cosines.add_values(measurements[:, 1])


def compute_chunk_size(policy_snapshot: PolicySnapshot) -> int:
    """Return the number of estimates to request in one call."""
    settings, world = policy_snapshot.settings, find_world(policy_snapshot.settings.env)
    episode_length = (
        settings.effective_max_steps
        if policy_snapshot.p is None
        else compute_mean_length(world.make_objective(settings), policy_snapshot.p)
    )
    relative_step_cost = (
        1
        if world.is_one_parameter or (world.is_vectorized and not world.make_initial_logits)
        else 30
    )
    estimate_count = max(
        1, int(STEPS_PER_CHUNK / (relative_step_cost * episode_length * settings.batch))
    )
    is_vectorized = world.is_one_parameter and settings.has_closed_form
    return estimate_count if is_vectorized else min(estimate_count, MAX_SEQUENTIAL_ESTIMATES)


def compute_exact_statistics(policy_snapshot: PolicySnapshot, world: World) -> ExactStatistics:
    settings, p = policy_snapshot.settings, policy_snapshot.p
    assert p is not None
    objective = world.make_objective(settings)
    plain_moments = compute_moments(objective, p, settings.gamma_t)
    b = _get_scalar_baseline(policy_snapshot)
    gradient = round(float(objective.compute_gradient(p)), 12)
    causes = find_bias_causes(
        policy_snapshot, world, float(plain_moments.compute_std(b or 0)) + abs(gradient)
    )
    mean = std = None
    if not causes and settings.update == "summed" and settings.method_info.is_built_in:
        mean = gradient
    elif has_closed_form_moments(settings):
        mean = plain_moments.mean
    if has_closed_form_moments(settings) and b is not None:
        std = float(plain_moments.compute_std(b)) / math.sqrt(settings.batch)
    return ExactStatistics(
        float(objective.compute_value(p)), gradient, plain_moments, b, mean, std, causes
    )


def has_closed_form_moments(settings: Settings) -> bool:
    """Return whether `settings` select REINFORCE with unnormalized rewards-to-go and no regularization."""
    choices = settings.credit, settings.normalize, settings.update, settings.entropy
    method_info = settings.method_info
    return (
        method_info.is_built_in
        and method_info.has_exact_std
        and not settings.kl
        and choices == ("to-go", "none", "summed", 0)
    )


def _get_scalar_baseline(policy_snapshot: PolicySnapshot) -> float | None:
    settings, state = policy_snapshot.settings, policy_snapshot.state
    match settings.baseline if settings.is_effective("baseline") else "value":
        case "batch":
            return None
        case "constant":
            return settings.baseline_value
        case "running" if state:
            return float(state.running_baseline[0])
        case "value" if state:
            critic = state.critic  # with one state, the critic has a single parameter
            return float((critic.centre + critic.scale * critic.network.theta)[0])
    return 0.0
