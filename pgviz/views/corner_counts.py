"""Running counts of the updates that leave a three-armed policy near each corner of the simplex."""

from weakref import WeakKeyDictionary

import numpy as np

from pgviz.records import ARM_COUNT, Array
from pgviz.runs.history import Column, History
from pgviz.worlds.simplex import TARGET_PROBABILITY

_counts_by_history: WeakKeyDictionary[History, Column] = WeakKeyDictionary()


def count_corner_updates(history: History) -> Array:
    """Return an array whose row n counts, by arm, the first n updates that left the arm's
    probability above `TARGET_PROBABILITY`.

    `history` is append-only, so only the updates since the previous call are scanned.
    """
    counts = _counts_by_history.setdefault(history, Column(np.zeros((1, ARM_COUNT), np.int32)))
    counts.append_cumulative_sum(history.probs[len(counts.values) - 1 :, 0] > TARGET_PROBABILITY)
    return counts.values
