"""Numeric metrics from each episode's final `info`, and their per-update means."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from pgviz.records import Array

SUCCESS_KEY = "is_success"
MAX_METRICS, MAX_NAME_LENGTH = 64, 100


def extract_metrics(info: Any) -> dict[str, float]:
    """Return the finite scalars in `info`. A boolean is 0 or 1."""
    metrics = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if getattr(value, "shape", None) in ((), (1,)) and hasattr(value, "item"):
            value = value.item()  # from a numpy scalar, an array or a tensor
        if isinstance(value, int | float) and abs(value) < 1e300:
            metrics[str(key)[:MAX_NAME_LENGTH]] = float(value)
    return dict(islice(metrics.items(), MAX_METRICS))


def get_missing_value(name: str) -> float:
    """Return the value of an absent metric `name`. Many environments set `is_success` only if true."""
    return 0.0 if name == SUCCESS_KEY else math.nan


def stack_metrics(rows: Sequence[Mapping[str, float]]) -> dict[str, Array]:
    """Return one array per metric name, with one entry per element of `rows`."""
    names = islice(dict.fromkeys(name for row in rows for name in row), MAX_METRICS)
    return {
        name: np.array([row.get(name, get_missing_value(name)) for row in rows]) for name in names
    }


def average_metrics(episodes: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the mean of each metric over `episodes`, ignoring NaN values."""
    return {name: float(np.nanmean(values)) for name, values in stack_metrics(episodes).items()}
