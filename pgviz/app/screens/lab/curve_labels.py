"""Direct labels for a chart's curves, positioned to avoid the curves and one another."""

import numpy as np

from pgviz.ui.canvas import BODY, CENTRE, SMALL, Canvas
from pgviz.ui.geometry import Box, Points
from pgviz.ui.theme import Colour

DIRECTIONS = np.array([(0, -1), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1), (1, 0), (-1, 0)])
"""The offsets of a label from its curve, in order of preference."""
MAX_ANCHOR_COUNT = 12
CLEARANCE, SAMPLE_SPACING = 3, 12
MIN_HEIGHT_FOR_BODY_SIZE = 200


class LabelPlacer:
    def __init__(self, canvas: Canvas, bounds: Box, curves: list[Points]) -> None:
        """Keep labels inside `bounds`, and off the polylines `curves`."""
        self._canvas, self._bounds = canvas, bounds
        self._curves = curves
        self._size = BODY if bounds.height >= MIN_HEIGHT_FOR_BODY_SIZE else SMALL
        self._labels: list[tuple[Points, Points]] = []
        """The centre and half size of each label drawn."""

    def draw_label(
        self, text: str, curve: Points, preferred_x: float, colour: Colour, gap: float = 6
    ) -> None:
        """Draw `text` at `gap` from a point of `curve`, in the free position nearest `preferred_x`."""
        half_size = (
            np.array([self._canvas.measure_text(text, self._size, bold=True), self._size]) / 2
        )
        anchors = curve[:: len(curve) // MAX_ANCHOR_COUNT + 1]
        anchors = anchors[np.abs(anchors[:, 0] - preferred_x).argsort()]
        offsets = np.vstack([DIRECTIONS * (half_size + gap), DIRECTIONS * (half_size + 2 * gap)])
        centres = (anchors[:, None] + offsets).reshape(-1, 2)
        bounds_margin = np.array(self._bounds[2:]) / 2 - half_size
        is_invalid = (np.abs(centres - self._bounds.centre) > bounds_margin).any(axis=1)
        for other_centre, other_half_size in self._labels:
            distances = np.abs(centres - other_centre)
            is_invalid |= (distances < half_size + other_half_size + CLEARANCE).all(axis=1)
        if is_invalid.all():
            return
        centres = centres[~is_invalid]
        own_gaps = _compute_gaps(centres, half_size, curve)
        other_gaps = np.min(
            [
                _compute_gaps(centres, half_size, other)
                for other in self._curves
                if other is not curve
            ],
            axis=0,
        )
        # A label must not touch a curve, and should be nearest to its own.
        costs = 2.0 * (CLEARANCE - np.minimum(own_gaps, other_gaps)).clip(min=0)
        costs += (other_gaps < own_gaps) & (len(curve) > 1)
        centre = centres[costs.argmin()]
        self._labels.append((centre, half_size))
        self._canvas.draw_text(text, tuple(centre.tolist()), colour, self._size, CENTRE, bold=True)


def resample_curve(curve: Points, spacing: float) -> Points:
    """Return points `spacing` apart along `curve`, so that a steep part is as dense as a flat one."""
    lengths = np.hypot(*np.diff(curve, axis=0, prepend=curve[:1]).T).cumsum()
    samples = np.arange(0, lengths[-1] + spacing, spacing)
    return np.column_stack([np.interp(samples, lengths, coordinates) for coordinates in curve.T])


def _compute_gaps(centres: Points, half_size: Points, curve: Points) -> Points:
    """Return the distance to `curve` from a box of `half_size` at each of `centres`."""
    xs, ys = resample_curve(curve, SAMPLE_SPACING).T
    x_gaps = np.abs(centres[:, :1] - xs) - half_size[0]
    y_gaps = np.abs(centres[:, 1:] - ys) - half_size[1]
    return np.maximum(x_gaps, y_gaps).min(axis=1)
