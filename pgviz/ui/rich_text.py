"""Measure, wrap and draw text that contains typeset formulas."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from pgviz.ui.canvas import LEFT, Canvas
from pgviz.ui.fonts import CAP_HEIGHT
from pgviz.ui.geometry import Box, Point
from pgviz.ui.sprites import Sprite, make_alpha_surface
from pgviz.ui.text_layout import find_largest_size, wrap_text
from pgviz.ui.theme import Colour, Theme
from pgviz.ui.typeset import FormulaImage
from pgviz.ui.vector import VectorCanvas
from pgviz.ui.widgets import LINE_SPACING

INLINE_SCALE = 1.16
"""The font size of inline maths relative to the text, since STIX has smaller letters than Inter."""
TEXT_ASCENT, TEXT_DESCENT = 0.8, 0.22
"""The extent of text above and below the baseline, in ems."""
FIRST_PLACEHOLDER = 0xF0000
"""The first of the private-use code points that represent formulas in `RichText.text`."""
PLACEHOLDER = re.compile("([\U000f0000-\U000fffff])")


class Formula(NamedTuple):
    image: FormulaImage
    get_colour: Callable[[Theme], Colour] | None = None
    """A function that selects the colour, or None for the colour of the surrounding text."""


class RichText(NamedTuple):
    """A string in which each formula is one placeholder character, so that it wraps as a unit."""

    text: str
    formulas: tuple[tuple[str, Formula], ...] = ()
    """The (placeholder, formula) pairs."""

    @classmethod
    def from_parts(cls, parts: Iterable[str | Formula]) -> Self:
        text, formulas = "", dict[str, Formula]()
        for part in parts:
            if isinstance(part, Formula):
                placeholder = chr(FIRST_PLACEHOLDER + len(formulas))
                formulas[placeholder], part = part, placeholder
            text += part
        return cls(text, tuple(formulas.items()))

    def replace_text(self, text: str) -> RichText:
        """Return `text`, a part of `self.text`, with only the formulas that it contains."""
        return RichText(text, tuple(pair for pair in self.formulas if pair[0] in text))

    def iter_parts(self) -> Iterator[str | Formula]:
        formulas = dict(self.formulas)
        return (formulas.get(part, part) for part in PLACEHOLDER.split(self.text) if part)

    @property
    def extent(self) -> tuple[float, float]:
        """The maximum height above and depth below the baseline, in ems."""
        images = [formula.image for _, formula in self.formulas]
        return (
            max([TEXT_ASCENT, *(INLINE_SCALE * image.ascent for image in images)]),
            max([TEXT_DESCENT, *(INLINE_SCALE * image.descent for image in images)]),
        )

    @property
    def line_spacing(self) -> float:
        """The line height in ems. A tall formula increases it for the whole paragraph."""
        return max(LINE_SPACING, sum(self.extent) + 0.05)


class Paragraph(NamedTuple):
    """Wrapped lines with their font size."""

    lines: tuple[RichText, ...]
    size: float
    is_complete: bool = True
    """False if the text overflows even at the smallest size."""

    @property
    def height(self) -> float:
        return sum(line.line_spacing * self.size for line in self.lines)


def measure_line(canvas: Canvas, line: RichText, size: float, bold: bool = False) -> float:
    return sum(_measure_part(canvas, part, size, bold) for part in line.iter_parts())


def _measure_part(canvas: Canvas, part: str | Formula, size: float, bold: bool) -> float:
    if isinstance(part, str):
        return canvas.measure_text(part, size, bold)
    return part.image.width * INLINE_SCALE * size


def wrap_paragraph(
    canvas: Canvas, text: RichText, width: float, size: float, max_lines: int | None = None
) -> Paragraph:
    """Wrap `text` to `width`. Text beyond `max_lines` lines is replaced by an ellipsis."""
    widths = tuple((key, formula.image.width * INLINE_SCALE) for key, formula in text.formulas)
    lines = wrap_text(canvas, text.text, width, size, len(text.text) + 2, widths)
    is_complete = all(formula_width * size <= width for _, formula_width in widths)
    if max_lines and len(lines) > max_lines:
        lines, is_complete = wrap_text(canvas, text.text, width, size, max_lines, widths), False
    return Paragraph(tuple(text._replace(text=line) for line in lines), size, is_complete)


def fit_paragraph_to_heights(
    canvas: Canvas, text: RichText, width: float, max_height_by_size: Mapping[float, float]
) -> Paragraph:
    """Wrap `text` at the first font size in `max_height_by_size` at which it fits."""

    def wrap_at_size(size: float) -> Paragraph:
        max_lines = int(max_height_by_size[size] / (size * text.line_spacing) + 1e-6)
        return wrap_paragraph(canvas, text, width - size, size, max(1, max_lines))

    return wrap_at_size(
        find_largest_size(max_height_by_size, lambda s: wrap_at_size(s).is_complete)
    )


def fit_heading(canvas: Canvas, text: RichText, box: Box, sizes: Iterable[float]) -> Paragraph:
    """Fit `text` to `box` as one bold line, at the first of `sizes` that fits."""

    def can_fit(size: float) -> bool:
        width = measure_line(canvas, text, size, bold=True)
        return width <= box.width and sum(text.extent) * size <= box.height

    size = find_largest_size(sizes, can_fit)
    if can_fit(size):
        return Paragraph((text,), size)
    # The factor 0.9 compensates for the wider glyphs of the bold font.
    return wrap_paragraph(canvas, text, 0.9 * box.width, size, 1)._replace(is_complete=False)


def draw_rich_paragraph(
    canvas: Canvas,
    paragraph: Paragraph,
    box: Box,
    colour: Colour,
    align: float = LEFT,
    bold: bool = False,
) -> None:
    """Draw `paragraph`, vertically centred in `box`."""
    size, top = paragraph.size, box.centre[1] - paragraph.height / 2
    for line in paragraph.lines:
        (ascent, descent), height = line.extent, line.line_spacing * size
        # Centre the capitals in the line, unless a formula would then extend outside it.
        baseline = max(
            min((height + CAP_HEIGHT * size) / 2, height - descent * size), ascent * size
        )
        baseline += top
        x = box.x + align * (box.width - measure_line(canvas, line, size, bold))
        for part in line.iter_parts():
            if isinstance(part, str):
                canvas.draw_text(
                    part, (x, baseline - size * CAP_HEIGHT / 2), colour, size, bold=bold
                )
            else:
                draw_formula(canvas, part, (x, baseline), colour, INLINE_SCALE * size)
            x += _measure_part(canvas, part, size, bold)
        top += height


def draw_formula(
    canvas: Canvas, formula: Formula, start: Point, default_colour: Colour, size: float
) -> None:
    """Draw `formula` at font size `size`, with the left end of its baseline at `start`."""
    colour = formula.get_colour(canvas.theme) if formula.get_colour else default_colour
    if isinstance(canvas, VectorCanvas):
        canvas.draw_tex(formula.image.tex, start, colour, size)
    else:
        canvas.draw_sprite(_scale_formula(formula.image, size * canvas.scale, colour), start)


@lru_cache(maxsize=64)
def _scale_formula(image: FormulaImage, pixel_size: float, colour: Colour) -> Sprite:
    """Return `image` resampled to `pixel_size`, with its baseline on a pixel boundary."""
    width, ascent, descent = (
        int(length * pixel_size) + 1 for length in (image.width, image.ascent, image.descent)
    )
    ratio, baseline = image.pixel_size / pixel_size, image.ascent * image.pixel_size
    source_area = 0, baseline - ascent * ratio, width * ratio, baseline + descent * ratio
    cropped = Image.fromarray(image.alpha).crop(source_area)
    alpha = np.array(cropped.resize((width, max(1, ascent + descent)), Image.Resampling.BOX))
    return Sprite(make_alpha_surface(alpha.T, colour), 0, -ascent)
