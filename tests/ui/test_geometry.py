"""Merging of dirty rectangles."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pygame import Rect

from pgviz.ui.geometry import merge_rects


def make_mask(rects):
    mask = np.zeros((40, 40), bool)
    for rect in rects:
        mask[rect.left : rect.right, rect.top : rect.bottom] = True
    return mask


def count_pixels(rects):
    return sum(rect.width * rect.height for rect in rects)


@given(st.lists(st.builds(Rect, *[st.integers(0, 20)] * 4), max_size=12))
def test_merged_rects_cover_the_input_with_no_more_pixels(rects):
    merged_rects = merge_rects(rects)
    assert make_mask(merged_rects)[make_mask(rects)].all()
    assert count_pixels(merged_rects) <= count_pixels(rects)


def test_nested_rects_merge_and_crossing_lines_do_not():
    assert merge_rects([Rect(2, 2, 3, 3), Rect(0, 0, 9, 9)]) == [Rect(0, 0, 9, 9)]
    lines = [Rect(0, 10, 20, 1), Rect(10, 0, 1, 20)]
    assert merge_rects(lines) == lines
