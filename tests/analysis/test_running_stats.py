"""Tests for `pgviz.analysis.running_stats`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgviz.analysis.running_stats import RunningStats


@given(st.lists(st.lists(st.floats(-50, 50), min_size=2, max_size=9), min_size=1, max_size=5))
def test_incremental_statistics_match_batch_statistics(chunks):
    stats, values = RunningStats(-51, 51), np.concatenate(chunks)
    for chunk in chunks:
        stats.add_values(np.array(chunk))
    assert (stats.mean, stats.std) == pytest.approx((values.mean(), values.std(ddof=1)), abs=1e-6)
    assert stats.compute_bin_fractions(np.array([-60, 60])).sum() == pytest.approx(1)
