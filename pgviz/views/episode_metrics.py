"""Episode metrics shown beside the score: values from the final `info`, and mean episode length."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgviz.envs.metrics import SUCCESS_KEY
from pgviz.records import Array
from pgviz.runs.history import EPISODES_TO_SOLVE
from pgviz.ui.charts import sample_strided_indices
from pgviz.ui.number_format import format_rounded_number
from pgviz.ui.text_layout import truncate_to_length
from pgviz.views.scene import RunSnapshot

POINT_COUNT = 64
SCORE_TOLERANCE = 0.03
"""The maximum score deviation within a plateau, as a fraction of the latest score."""
MIN_LENGTH_CHANGE = 0.2
"""The minimum range of mean episode length that is plotted, as a fraction of the maximum mean length."""


class LengthCurve(NamedTuple):
    """Mean episode length at a sample of update indices."""

    updates: Array
    means: Array


@lru_cache(maxsize=4)
def find_length_curve(run: RunSnapshot) -> LengthCurve | None:
    """Return the length curve of `run` if episode length changed while the score was constant.

    Return None for a built-in world, or if the plateau covers less than half of the run.
    """
    if run.world.is_built_in or run.update_count < 2:
        return None
    update_indices = sample_strided_indices(run.update_count, POINT_COUNT)
    scores = run.history.compute_moving_averages(update_indices)[:, 0]
    changed_indices = np.flatnonzero(
        np.abs(scores - scores[-1]) > SCORE_TOLERANCE * abs(scores[-1])
    )
    plateau_start = changed_indices[-1] + 1 if changed_indices.size else 0
    if plateau_start > len(update_indices) // 2:
        return None
    means = np.array([compute_mean_length(run, update) for update in update_indices.tolist()])
    if (
        not means.all()
        or np.ptp(means[plateau_start:]) < MIN_LENGTH_CHANGE * means[plateau_start:].max()
    ):
        return None
    return LengthCurve(update_indices, means)


def compute_mean_length(run: RunSnapshot, update: int) -> float:
    """Return the mean episode length over the moving-average window that ends at index `update`.

    Return 0 if any update in the window recorded no training steps.
    """
    rows = run.history.get_rows(max(update + 1 - EPISODES_TO_SOLVE, 0), update + 1)
    row_count = rows.episode_counts[::-1].cumsum().searchsorted(EPISODES_TO_SOLVE) + 1
    steps = rows.step_counts[-row_count:]
    is_known = steps.all() and rows.episode_counts[-row_count:].any()
    return float(steps.sum() / rows.episode_counts[-row_count:].sum()) if is_known else 0.0


def format_metrics(means: Mapping[str, float]) -> list[str]:
    """Return a label for each non-NaN metric in `means`, with the success rate first."""
    labels = [
        f"info[{truncate_to_length(' '.join(name.split()), 18)}] {format_rounded_number(mean)}"
        for name, mean in means.items()
        if name != SUCCESS_KEY and not math.isnan(mean)
    ]
    return [f"success rate {means[SUCCESS_KEY]:.0%}", *labels] if SUCCESS_KEY in means else labels
