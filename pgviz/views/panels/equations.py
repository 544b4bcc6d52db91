"""A lesson card's display equations."""

from itertools import batched
from typing import NamedTuple

from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.rich_text import Formula, draw_formula
from pgviz.ui.text_layout import truncate_to_width
from pgviz.views.card_content import Equations

TERM_GAP, LINE_GAP, MIN_ASCENT, MIN_DESCENT = 0.25, 0.3, 0.75, 0.25
"""The spacing and minimum extent of equations, in ems."""
MIN_EQUATION_SIZE = 24
"""The smallest font size at which subscripts are legible, in unmagnified units."""
BAND_EQUATION_SIZE, BAND_PADDING = 32, 14


class Band(NamedTuple):
    """The layout of the equations below a run card's text."""

    columns: tuple[Equations, ...] = ()
    size: float = 0

    @property
    def height(self) -> float:
        heights = (
            self.size * measure_equations_height(lines) + BAND_PADDING for lines in self.columns
        )
        return max(heights, default=0)


def _get_extent(line: tuple[Formula, ...] | str) -> tuple[float, float]:
    """Return the height above and the depth below the baseline of `line`, in ems."""
    images = [] if isinstance(line, str) else [formula.image for formula in line]
    return (
        max([MIN_ASCENT, *(image.ascent for image in images)]),
        max([MIN_DESCENT, *(image.descent for image in images)]),
    )


def measure_equation_width(line: tuple[Formula, ...] | str) -> float:
    """Return the width of `line` in ems, or 0 for plain text, which is truncated to fit."""
    return 0 if isinstance(line, str) else sum(term.image.width + TERM_GAP for term in line)


def measure_equations_height(lines: Equations) -> float:
    """Return the minimum height of `lines` in ems."""
    return sum(sum(_get_extent(line)) + LINE_GAP for line in lines)


def fit_equation_size(lines: Equations, width: float, height: float, max_size: float) -> float:
    """Return the largest font size, up to `max_size`, at which `lines` fit `width` and `height`."""
    max_width = max([1, *map(measure_equation_width, lines)])
    return min(max_size, width / max_width, height / max(1, measure_equations_height(lines)))


def draw_equations(canvas: Canvas, box: Box, lines: Equations, max_size: float) -> None:
    """Draw `lines`, centred and evenly spaced in `box`."""
    size = fit_equation_size(lines, box.width, box.height, max_size)
    has_roles = any(term.get_colour for line in lines if not isinstance(line, str) for term in line)
    colour = canvas.theme.muted if has_roles else canvas.theme.text
    spare_height = box.height - size * measure_equations_height(lines)
    top = box.y
    for line in lines:
        (ascent, descent), gap = _get_extent(line), size * LINE_GAP + spare_height / len(lines)
        x = box.centre[0] - size * (measure_equation_width(line) - TERM_GAP) / 2
        baseline = top + gap / 2 + size * ascent
        if isinstance(line, str):
            text = truncate_to_width(canvas, line, box.width, 0.8 * size)
            canvas.draw_text(
                text, (box.centre[0], baseline - 0.3 * size), colour, 0.8 * size, CENTRE
            )
        else:
            for formula in line:
                draw_formula(canvas, formula, (x, baseline), colour, size)
                x += size * (formula.image.width + TERM_GAP)
        top = baseline + size * descent + gap / 2


def fit_band(lines: Equations, width: float, max_height: float) -> Band:
    """Lay out `lines` in one column, or in two if that allows a much larger font size."""

    def fit_columns(*columns: Equations) -> Band:
        column_width = width / len(columns)
        sizes = (
            fit_equation_size(column, column_width, max_height, BAND_EQUATION_SIZE)
            for column in columns
        )
        return Band(columns, min(sizes))

    if not lines:
        return Band()
    stacked, split = (
        fit_columns(lines),
        fit_columns(*batched(lines, (len(lines) + 1) // 2, strict=False)),
    )
    return split if split.size > 1.15 * stacked.size else stacked


@cache_region
def draw_equation_band(
    canvas: Canvas, box: Box, columns: tuple[Equations, ...], size: float
) -> None:
    widgets.draw_card(canvas, box)
    cells = box.trim_edges(8, 2, 8, 2).split_columns([1] * len(columns))
    for lines, cell in zip(columns, cells, strict=True):
        draw_equations(canvas, cell, lines, size)
