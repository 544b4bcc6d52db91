"""The immutable inputs of the lab's gradient estimate panels."""

from copy import deepcopy
from dataclasses import dataclass

from pgviz.analysis.estimator import BiasScan, Estimator, ExactStatistics
from pgviz.analysis.lambda_sweep import LambdaCurves
from pgviz.analysis.running_stats import RunningStats
from pgviz.app.seeker import RunPosition
from pgviz.records import Array, PolicySnapshot
from pgviz.training.lab_records import PolicyDiagnostics
from pgviz.ui.caching import cache_snapshot
from pgviz.views.scene import ChartTarget
from pgviz.worlds.one_parameter import ExactObjective
from pgviz.worlds.world import World

FallingEstimates = tuple[tuple[float, float], ...]
"""The value and animation progress (0 to 1) of each estimate being added to the histogram."""


@dataclass(frozen=True, eq=False)
class EstimatorSnapshot:
    """An immutable copy of an `Estimator`, including copies of its running statistics."""

    policy_snapshot: PolicySnapshot
    world: World
    exact: ExactStatistics | None
    values: RunningStats
    cosines: RunningStats
    true_value: float
    wrong_sign_rate: float | None
    is_stationary: bool
    bias_causes: tuple[str, ...]
    bias_description: str
    has_significant_bias: bool
    reference_episode_count: int
    has_exact_reference: bool
    reference_description: str
    relative_bias: float | None
    update_count: int


@cache_snapshot(lambda estimator: (estimator.values.count, estimator.is_reference_missing))
def get_estimator_snapshot(estimator: Estimator) -> EstimatorSnapshot:
    return EstimatorSnapshot(
        policy_snapshot=estimator.policy_snapshot,
        world=estimator.world,
        exact=estimator.exact,
        values=deepcopy(estimator.values),
        cosines=deepcopy(estimator.cosines),
        true_value=estimator.true_gradient,
        wrong_sign_rate=estimator.wrong_sign_fraction,
        is_stationary=estimator.is_stationary,
        bias_causes=tuple(estimator.list_bias_causes()),
        bias_description=estimator.describe_measured_bias(),
        has_significant_bias=estimator.has_significant_bias,
        reference_episode_count=estimator.reference_episode_count,
        has_exact_reference=estimator.has_exact_reference,
        reference_description=estimator.describe_reference(),
        relative_bias=estimator.relative_bias,
        update_count=estimator.update_count,
    )


@dataclass(frozen=True, eq=False)
class ScanSnapshot:
    objective: ExactObjective
    best_p: float
    probabilities: Array
    means: Array
    draw_count: int
    crossing_p: float | None


@cache_snapshot(lambda scan: scan.round_count)
def get_scan_snapshot(scan: BiasScan) -> ScanSnapshot:
    means = scan.means.copy()
    return ScanSnapshot(
        scan.objective,
        scan.optimal_p,
        scan.probabilities,
        means,
        scan.round_count,
        scan.zero_crossing,
    )


class SetLambda(ChartTarget):
    """A mouse target whose x-coordinate sets GAE's λ."""


@dataclass(frozen=True)
class LambdaScene:
    curves: LambdaCurves | None
    is_gradient_zero: bool
    best_lambdas: tuple[tuple[int, float], ...]
    """The (update count, best λ) of each visited update, sorted."""


@dataclass(frozen=True)
class EstimatesScene:
    estimator: EstimatorSnapshot
    pinned: EstimatorSnapshot | None
    scan: ScanSnapshot | None
    max_std: float
    falling_estimates: FallingEstimates
    position: RunPosition
    diagnostics: PolicyDiagnostics | None
    sweep: LambdaScene | None

    @property
    def distinct_pinned(self) -> EstimatorSnapshot | None:
        """The `pinned` snapshot, or None if `pinned` is `estimator`."""
        return None if self.pinned is self.estimator else self.pinned
