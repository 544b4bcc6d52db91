"""Tests for `pgviz.auditing.return_rules`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgviz.auditing import return_rules

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@given(st.lists(st.tuples(st.integers(-9, 9), st.booleans()), min_size=1), st.floats(0, 1))
def test_discounted_sums_match_reference_loop(steps, discount):
    values, ends = map(np.array, zip(*steps, strict=True))
    running_sum, expected = 0.0, []
    for value, is_end in steps[::-1]:
        expected.insert(0, running_sum := value + discount * running_sum * (not is_end))
    assert return_rules.compute_discounted_sums(
        ends.cumsum() - ends, values, discount
    ) == pytest.approx(expected, abs=1e-9)
