"""Chart axes, ticks, paging and downsampling."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgviz.ui.canvas import CENTRE, RIGHT, Canvas
from pgviz.ui.geometry import Box, Points, clamp
from pgviz.ui.number_format import format_number
from pgviz.ui.theme import Colour

Range = tuple[float, float]
MAX_AXIS_LIMIT = 1e300
"""The maximum magnitude of an axis limit. Prevents `high - low` from overflowing."""


@dataclass(frozen=True)
class Plot:
    """A linear map from data coordinates to `box`, for scalars and arrays."""

    box: Box
    x_range: Range
    y_range: Range

    def map_x(self, value: Any) -> Any:
        low, high = self.x_range
        return self.box.x + (value - low) / (high - low) * self.box.width

    def map_y(self, value: Any) -> Any:
        """Return the screen y of `value`, clamped to the plot."""
        low, high = self.y_range
        fraction = np.minimum(np.maximum((value - low) / (high - low), 0), 1)
        return self.box.bottom - fraction * self.box.height

    def map_points(self, xs: Any, ys: Any) -> Points:
        return np.array([self.map_x(xs), self.map_y(ys)]).T.reshape(-1, 2)

    def invert_x(self, x: Any) -> Any:
        """Return the data value at the screen coordinate `x`."""
        low, high = self.x_range
        return low + (x - self.box.x) / self.box.width * (high - low)

    def draw_horizontal_line(self, canvas: Canvas, y: float, colour: Colour) -> None:
        canvas.draw_rect(Box(self.box.x, self.map_y(y) - 0.5, self.box.width, 1), colour)

    def draw_dashed_horizontal_line(self, canvas: Canvas, y: float, colour: Colour) -> None:
        canvas.draw_dashed_line(
            [(self.box.x, self.map_y(y)), (self.box.right, self.map_y(y))], colour
        )

    def draw_vertical_line(
        self, canvas: Canvas, x: float, colour: Colour, width: float = 1
    ) -> None:
        canvas.draw_rect(Box(self.map_x(x) - width / 2, self.box.y, width, self.box.height), colour)

    def draw_y_axis(self, canvas: Canvas) -> None:
        tick_values = compute_ticks(
            self.y_range, max_count=int(clamp(self.box.height / 26 + 1, 2, 6))
        )
        tick_spacing = self.map_y(tick_values[0]) - self.map_y(tick_values[1])
        for value in tick_values if tick_spacing >= 15 else self.y_range:
            self.draw_horizontal_line(canvas, value, canvas.theme.grid)
            self.draw_y_label(canvas, self.map_y(value), format_number(value))

    def draw_y_label(self, canvas: Canvas, y: float, label: str) -> None:
        """Draw `label` to the left of the plot, at the screen coordinate `y`."""
        canvas.draw_text(label, (self.box.x - 8, y), canvas.theme.muted, align=RIGHT)

    def draw_x_ticks(self, canvas: Canvas, max_count: int) -> None:
        self.draw_x_labels(
            canvas, [(tick, format_number(tick)) for tick in compute_ticks(self.x_range, max_count)]
        )

    def draw_x_labels(self, canvas: Canvas, labels: Iterable[tuple[float, str]]) -> None:
        """Draw the (value, text) `labels` under the plot, clamped to the width of `box`."""
        for value, label in labels:
            half_width = canvas.measure_text(label) / 2
            x = min(
                max(self.map_x(value), self.box.x + half_width - 4), self.box.right - half_width + 4
            )
            canvas.draw_text(label, (x, self.box.bottom + 15), canvas.theme.muted, align=CENTRE)


def compute_ticks(limits: Range, max_count: int) -> list[float]:
    """Return up to `max_count` round tick values in `limits`, or `limits` if there are fewer than two."""
    low, high = limits
    for step in _list_tick_steps((high - low) / max_count):
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        if len(multiples) <= max_count:
            break
    return [multiple * step for multiple in multiples] if len(multiples) > 1 else [low, high]


def round_range(low: float, high: float) -> Range:
    """Return a non-empty range with round limits that contains `low` and `high`."""
    low, high = (clamp(float(limit), -MAX_AXIS_LIMIT, MAX_AXIS_LIMIT) for limit in (low, high))
    if high - low <= 1e-3 * max(abs(low), abs(high), 1e-9):
        margin = max(abs(low) / 10, 1)
        low, high = low - margin, high + margin
    step = _list_tick_steps((high - low) / 6)[0]
    return math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step


def _list_tick_steps(min_step: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(min_step))
    return [power * digit for digit in (1, 2, 5, 10, 20, 50) if power * digit >= min_step]


def get_page_indices(count: int, page_size: int, index: int) -> range:
    """Return up to `page_size` consecutive indices below `count` that include `index`."""
    start = max(0, min(index - index % page_size, count - page_size))
    return range(start, min(start + page_size, count))


def sample_even_indices(count: int, max_count: int) -> Points:
    """Return up to `max_count` evenly spaced indices below `count`, including the first and last."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def sample_strided_indices(count: int, max_count: int) -> Points:
    """Return up to `max_count` indices below `count`, including the first and last.

    The stride is a power of two, so the indices stay stable as `count` grows and charts do not
    flicker.
    """
    stride = 1
    while count - 1 > stride * (max_count - 1):
        stride *= 2
    return np.arange(0, count + stride - 1, stride).clip(max=count - 1)
