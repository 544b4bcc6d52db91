"""Tests for `pgviz.learning.inputs`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pgviz.learning.inputs import RunningStandardize


@given(st.lists(st.lists(st.integers(-50, 50), min_size=1, max_size=9), min_size=1, max_size=5))
def test_running_statistics_match_all_observations(batches):
    layer = RunningStandardize(1)
    for batch in batches:
        layer.update_statistics(np.float32(batch)[:, None])
    observations = np.float32([value for batch in batches for value in batch])
    assert (layer.shift.item(), layer.std.item()) == pytest.approx(
        (observations.mean(), observations.std()), abs=1e-4
    )
    assert layer(torch.from_numpy(observations)).abs().max() <= 5.001
