"""Rank settings by their learning curves, and test whether the differences are significant."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest

import numpy as np

from pgviz.records import Array
from pgviz.runs.run import Run
from pgviz.settings import Settings, Trait, select_settings
from pgviz.worlds import find_world

CONFIDENCE = 0.95
MIN_RUNS = 3
"""The minimum number of paired runs for a significance test. With binary outcomes, two pairs agree
with probability 1/8.
"""


def is_task_setting(name: str, settings: Settings) -> bool:
    """Return whether the setting `name` defines the task. `kl` is included if the objective has a
    KL term, because ranking by reward always favours the smallest `kl`.
    """
    return name in select_settings(Trait.TASK) or (
        name == "kl" and bool(find_world(settings.env).compute_exact_values)
    )


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """One run's learning curve. Each array has an entry for each update."""

    episodes: Array
    steps: Array
    """The cumulative training steps, at the end of each update."""
    returns: Array
    moving_average: Array
    """The mean score of the latest 100 episodes."""
    p: Array
    """The value of p. Empty unless the policy has one parameter."""
    metrics: Mapping[str, Array] = field(default_factory=dict)

    def get_score_at_steps(self, steps: int | None) -> float:
        """Return the moving average at the update that includes step `steps`, or at the last update
        if None.
        """
        return float(self.moving_average[self.steps[:-1].searchsorted(steps) if steps else -1])

    def compute_mean_score(self, steps: int | None) -> float:
        """Return the mean score over the first `steps` steps, or over all updates if None. Faster
        learning scores higher.
        """
        weights = np.diff(self.steps.clip(max=steps), prepend=0) if steps else None
        return float(np.average(self.returns, weights=weights if self.steps[-1] else None))


def extract_curves(member: Run) -> list[LearningCurve]:
    """Return the learning curve of each run in `member`."""
    history, rows = member.history, member.history.get_rows()
    moving_averages = history.compute_moving_averages(np.arange(member.update_count))
    columns = zip(
        compute_cumulative_steps(member).T,
        history.returns.T,
        moving_averages.T,
        rows.p.T,
        strict=True,
    )
    return [
        LearningCurve(rows.episode_counts, steps, returns, means, p, rows.get_named_columns(index))
        for index, (steps, returns, means, p) in enumerate(columns)
    ]


def compute_cumulative_steps(member: Run) -> Array:
    """Return the cumulative steps of each run in `member`, with shape (updates, runs). `History`
    stores only the sum over runs.
    """
    rows, rules = member.history.get_rows(), member.world.rules
    # With a constant reward, the score determines the step count. The bandit has one step per episode.
    if rules and len(step_rewards := np.unique(rules.rewards[:-1])) == 1:
        steps = rows.total_scores / step_rewards * (rows.step_counts[:, None] > 0)
    else:
        steps = np.repeat(rows.step_counts[:, None] / member.run_count, member.run_count, axis=1)
    return steps.round().astype(np.int64).cumsum(axis=0)


def has_unequal_batches(settings: Iterable[Settings]) -> bool:
    """Return whether `settings` differ in batch size, so that comparing at equal updates would
    favour the largest.
    """
    return len({(candidate.batch, candidate.min_steps) for candidate in settings}) > 1


@cache
def compute_t_critical(degrees_of_freedom: int) -> float:
    """Return the two-sided critical value of Student's t at `CONFIDENCE`."""
    # With t = √ν tan(a), the density of a is proportional to cos(a) to the power ν − 1.
    edges = np.linspace(0, np.pi / 2, 50_001)
    cumulative_density = (np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees_of_freedom - 1)).cumsum()
    angle = np.interp(CONFIDENCE * cumulative_density[-1], cumulative_density, edges[1:])
    return float(np.sqrt(degrees_of_freedom) * np.tan(angle))


def compute_margin(samples: Array) -> Array:
    """Return the half-width of the confidence interval of the mean along axis 0. Requires at least
    two samples.
    """
    return (
        compute_t_critical(len(samples) - 1) * samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    )


def format_with_margin(score: float, margin: float | None) -> tuple[str, str]:
    """Format `score` and `margin` to the decimal place of the margin's second significant digit."""
    scale = margin or abs(score) / 100 or 1
    format_spec = (
        f",.{int(np.clip(1 - np.floor(np.log10(scale)), 0, 6))}f" if scale < 1e9 else ".3g"
    )
    margin_text = "" if margin is None else f"± {margin:{format_spec}}"
    return f"{score:{format_spec}}".replace("-", "−"), margin_text


def is_significantly_above(scores: Array, other_scores: Array) -> bool:
    """Return whether `scores` exceed `other_scores` in a two-sided t-test paired by seed. NaN marks a
    missing run.
    """
    differences = scores - other_scores
    differences = differences[~np.isnan(differences)]
    tolerance = 1e-9 * np.nanmax(np.abs(scores))
    return len(differences) >= MIN_RUNS and bool(
        differences.mean() > compute_margin(differences) + tolerance
    )


class Ranking:
    """A ranking of `scores`, which has one row per candidate and one column per seed."""

    def __init__(self, scores: Array, at_steps: int | None = None) -> None:
        self.scores, self.at_steps = scores, at_steps
        self.means = np.nanmean(scores, axis=1)
        self.order: list[int] = np.argsort(-self.means, kind="stable").tolist()
        best_index, *other_indices = self.order
        self.tied_indices = [
            index
            for index in other_indices
            if not is_significantly_above(scores[best_index], scores[index])
        ]
        """The indices of the candidates that are not significantly below the best candidate."""
        # The winner must beat every other candidate, so no multiple-comparison correction is needed.
        self.winner = best_index if other_indices and not self.tied_indices else None

    def compute_candidate_margin(self, index: int) -> float | None:
        scores = self.scores[index][~np.isnan(self.scores[index])]
        return float(compute_margin(scores)) if len(scores) > 1 else None


def rank_candidates(
    candidates: Sequence[Sequence[LearningCurve | None]],
    compute_score: Callable[[LearningCurve, int | None], float],
    at_equal_steps: bool,
    max_steps: int | None = None,
) -> Ranking:
    """Rank `candidates` by `compute_score` at their last update or, if `at_equal_steps`, at the largest
    step count that every run reached, up to `max_steps`.
    """
    step_totals = [int(curve.steps[-1]) for curves in candidates for curve in curves if curve]
    steps = min(filter(None, [*step_totals, max_steps]), default=None) if at_equal_steps else None
    rows = [
        [compute_score(curve, steps) if curve else np.nan for curve in curves]
        for curves in candidates
    ]
    return Ranking(np.array([*zip_longest(*rows, fillvalue=np.nan)]).T, steps)
