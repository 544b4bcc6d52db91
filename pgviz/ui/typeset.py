"""Formula typesetting with matplotlib, run in a worker to avoid blocking the render loop.

The matplotlib imports are lazy because the first import builds a font cache, which is slow.
"""

import re
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.font_manager import FontProperties
lazy from matplotlib.mathtext import MathTextParser

from pgviz.ui.vector import MATHS_FONT, use_default_style

SCALABLE_PIXEL_SIZE = 128
"""The font size of a formula that is typeset once and then resampled. Sufficient for 4K."""
COMMAND_ALIASES = {
    **{r"\le": r"\leq", r"\ge": r"\geq", r"\gets": r"\leftarrow", r"\tfrac": r"\frac"},
    **{r"\lvert": "|", r"\rvert": "|", r"\lVert": r"\Vert", r"\rVert": r"\Vert", "%": r"\%"},
    **{
        rf"\{size}{side}": " " for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r")
    },
    **dict.fromkeys((r"\limits", r"\displaystyle", r"\textstyle"), " "),
}
"""Equivalents of common LaTeX commands that mathtext lacks. Sizing commands are ignored."""
LARGE_OPERATOR = re.compile(
    r"(\\sum|\\prod)(?![a-zA-Z])((?:\s*[_^](?:\{[^{}]*\}|\\[a-zA-Z]++(?!\{)|\w))*+)(?!\s*[_^])"
)
"""A sum or product sign, and its limits."""


@dataclass(frozen=True, eq=False)
class FormulaImage:
    """A typeset formula. `width`, `ascent` and `descent` are in ems."""

    tex: str
    pixel_size: int
    alpha: NDArray[np.uint8]
    depth: float
    """The distance from the baseline to the bottom edge, in pixels."""
    error: str = ""
    """The parser's message. If not empty, `alpha` shows the source as plain text."""

    @property
    def is_valid(self) -> bool:
        return not self.error

    @property
    def width(self) -> float:
        return self.alpha.shape[1] / self.pixel_size

    @property
    def ascent(self) -> float:
        return (self.alpha.shape[0] - self.depth) / self.pixel_size

    @property
    def descent(self) -> float:
        return self.depth / self.pixel_size


@lru_cache(maxsize=256)
@use_default_style()
def typeset_formula(tex: str, pixel_size: int, is_inline: bool = False) -> FormulaImage:
    """Typeset `tex`. If `is_inline`, the limits of a sum are beside the operator, as in LaTeX."""
    font = FontProperties(size=pixel_size, math_fontfamily=MATHS_FONT)
    parse_tex = partial(MathTextParser("agg").parse, dpi=72, prop=font)
    source, tex = tex, re.sub(r"\\[a-zA-Z]+|\\.|%", lambda m: COMMAND_ALIASES.get(m[0], m[0]), tex)
    tex = tex.replace("\n", " ").replace("\t", " ")
    # mathtext puts no space after a large operator.
    tex = LARGE_OPERATOR.sub(r"{\1}\2\\," if is_inline else r"\1\2\\,", tex)
    try:
        result, message = parse_tex(f"${tex}$"), ""
    except (ValueError, RecursionError) as error:
        result = parse_tex(f"cannot typeset {source.replace('$', ''):.80}")
        # Other messages list the whole grammar.
        reason = re.search(r"Unknown symbol: \\\w+|Expected (\\\S+|'.'),|Double \w+", str(error))
        message = reason[0].removesuffix(",") if reason else "Syntax error"
    return FormulaImage(tex, pixel_size, np.array(result.image), result.depth, message)
