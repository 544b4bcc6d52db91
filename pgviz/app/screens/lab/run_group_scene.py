"""The immutable inputs of the lab's run group panels, and a run group's metrics."""

from dataclasses import dataclass

import numpy as np

from pgviz.analysis.simplex_metrics import compute_simplex_metrics
from pgviz.app.metrics import Metrics
from pgviz.records import Array, Triple
from pgviz.runs.run_group import PercentileBand, RunGroup
from pgviz.settings import Settings
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_snapshot
from pgviz.ui.charts import sample_even_indices
from pgviz.worlds.world import World


@dataclass(frozen=True, eq=False)
class RunGroupSnapshot:
    """An immutable copy of a run group. `p`, `solved` and `collapsed` have one entry per run."""

    world: World
    settings: Settings
    run_count: int
    start_p: float | None
    update_count: int
    band: PercentileBand
    p: Array
    solved: Array
    collapsed: Array
    start_probs: Triple
    probs: Array
    """Each run's three-armed policy, shape (runs, arms). Empty in other worlds."""


@cache_snapshot(
    lambda group: (group.update_count, group.solved_mask.sum(), group.collapsed_mask.sum())
)
def get_run_group_snapshot(run_group: RunGroup) -> RunGroupSnapshot:
    return RunGroupSnapshot(
        world=run_group.world,
        settings=run_group.members[0].initial_settings,
        run_count=run_group.run_count,
        start_p=run_group.start_p,
        update_count=run_group.update_count,
        band=run_group.compute_percentile_band(sample_even_indices(run_group.update_count, 70)),
        p=run_group.p,
        solved=run_group.solved_mask,
        collapsed=run_group.collapsed_mask,
        start_probs=run_group.members[0].start_probs,
        probs=run_group.probs,
    )


@dataclass(frozen=True)
class ComparisonResult:
    summary: str
    scores: tuple[str, ...]
    """The formatted score of each run group, with its 95% confidence interval."""
    winner_index: int | None = None


@dataclass(frozen=True)
class ComparisonSnapshot:
    """Run groups for adjacent values of one hyperparameter. Each tuple has one entry per value."""

    run_groups: tuple[RunGroupSnapshot, ...]
    labels: tuple[str, ...]
    apply_bindings: tuple[Binding, ...]
    result: ComparisonResult | None
    """The comparison's ranking, or None until every run has finished."""


@dataclass(frozen=True)
class RunGroupScene:
    run_group: RunGroupSnapshot
    pinned: tuple[RunGroupSnapshot, ...]
    last_update: int
    """The update at which the run group stops."""
    comparison: ComparisonSnapshot | None = None
    """The active hyperparameter comparison, displayed instead of `pinned` if not None."""

    @property
    def ordered_groups(self) -> tuple[RunGroupSnapshot, ...]:
        """The displayed groups, with `pinned` first so that their tags and colours stay stable."""
        if self.comparison:
            return self.comparison.run_groups
        return tuple(dict.fromkeys((*self.pinned, self.run_group)))


def compute_run_group_metrics(run_group: RunGroup) -> Metrics:
    """Return the metrics of `run_group` that lesson claims can refer to."""
    last_update = np.array([run_group.update_count - 1])
    return {
        "solved runs": run_group.solved_mask.sum(),
        "collapsed runs": run_group.collapsed_mask.sum(),
        "scatter": run_group.p.std() if run_group.world.is_one_parameter else None,
        "score": run_group.compute_percentile_band(last_update).mean[0],
        **compute_simplex_metrics(run_group.members[0], run_group.probs_history),
    }
