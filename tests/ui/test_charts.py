"""Tests for `pgviz.ui.charts`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgviz.ui.charts import sample_strided_indices


@given(st.integers(0, 10**6), st.integers(2, 300))
def test_strided_indices_are_stable_as_curve_grows(point_count, max_count):
    indices, next_indices = (
        sample_strided_indices(point_count, max_count),
        sample_strided_indices(point_count + 1, max_count),
    )
    assert min(point_count, max_count // 2) <= len(indices) <= max_count
    assert (np.diff(indices) > 0).all()
    assert (next_indices[0], next_indices[-1]) == (0, point_count)
    assert set(next_indices[:-1]) <= set(indices)
