"""Fit text into a width by choosing a font size, wrapping, truncating or abbreviating."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import accumulate, takewhile

from pgviz.ui import fonts
from pgviz.ui.canvas import SMALL, Canvas


def find_largest_size[Size: float](sizes: Iterable[Size], can_fit: Callable[[Size], bool]) -> Size:
    """Return the first of the descending `sizes` that satisfies `can_fit`, or else the last."""
    for size in sizes:
        if can_fit(size):
            break
    return size


def find_bold_line_size(canvas: Canvas, text: str, width: float, sizes: Iterable[float]) -> float:
    """Return the largest of the descending `sizes` at which bold `text` fits in `width`."""
    return find_largest_size(
        sizes, lambda size: canvas.measure_text(text, size, bold=True) <= width
    )


def find_wrapped_size(
    canvas: Canvas, text: str, width: float, max_lines_by_size: Mapping[float, int]
) -> float:
    """Return the largest font size at which `text`, wrapped to `width`, fits the line limit.

    `max_lines_by_size` maps each candidate size, in descending order, to a maximum line count.
    """
    return find_largest_size(
        max_lines_by_size,
        lambda size: len(wrap_text(canvas, text, width - size, size)) <= max_lines_by_size[size],
    )


def wrap_text(
    canvas: Canvas,
    text: str,
    width: float,
    size: float,
    max_lines: int = 99,
    placeholder_widths: tuple[tuple[str, float], ...] = (),
) -> list[str]:
    """Wrap `text` to `width`. Text beyond `max_lines` lines is replaced by an ellipsis.

    `placeholder_widths` has a (character, width in ems) pair for each inline object.
    """
    return _wrap_in_pixels(
        text, width * canvas.scale, round(size * canvas.scale), max_lines, placeholder_widths
    )


def truncate_to_width(canvas: Canvas, text: str, width: float, size: float) -> str:
    """Return `text` as one line, truncated with an ellipsis to `width` at regular font weight."""
    return "".join(wrap_text(canvas, text.replace("\n", " "), width, size, max_lines=1))


def truncate_to_length(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` characters, including the ellipsis."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def abbreviate_to_width(
    canvas: Canvas, name: str, width: float, size: float = SMALL, bold: bool = False
) -> str:
    """Abbreviate `name` to fit in `width`, falling back to truncation.

    The longest words are abbreviated first, because short words often distinguish similar names.
    """
    measure_text = partial(canvas.measure_text, size=size, bold=bold)
    if measure_text(name) <= width:
        return name
    words = [word for word in name.split() if word not in ("the", "of")] or [name]
    for length in range(max(map(len, words)), 3, -1):
        abbreviation = " ".join(
            word if len(word) <= length + 1 or word[-1].isdigit() else word[: length - 1] + "."
            for word in words
        )
        if measure_text(abbreviation) <= width:
            return abbreviation
    text = " ".join(words)
    prefix_widths = (measure_text(prefix + "…") for prefix in accumulate(text))
    return text[: _find_prefix_length(prefix_widths, width)].rstrip() + "…"


@lru_cache(maxsize=128)
def _wrap_in_pixels(
    text: str,
    width: float,
    size: int,
    max_lines: int,
    placeholder_widths: tuple[tuple[str, float], ...],
) -> list[str]:
    lines: list[str] = []
    widths = {character: size * ems for character, ems in placeholder_widths}
    remainder = text.strip()
    while remainder and len(lines) < max_lines:
        line = remainder.partition("\n")[0]
        ellipsis_width = size if len(lines) == max_lines - 1 else 0
        prefix_widths = accumulate(
            widths.get(character) or fonts.measure_advance_width(character, size, False)
            for character in line
        )
        length = _find_prefix_length(prefix_widths, width - ellipsis_width)
        if length < len(line) and " " in line[: length + 1]:
            length = line.rindex(" ", 0, length + 1)
        lines.append(line[:length])
        remainder = remainder[length:].lstrip()
    return [*lines[:-1], lines[-1] + "…"] if remainder else lines


def _find_prefix_length(prefix_widths: Iterable[float], max_width: float) -> int:
    """Return the number of ascending `prefix_widths` within `max_width`, with a minimum of 1."""
    return max(1, sum(1 for _ in takewhile(lambda width: width <= max_width, prefix_widths)))
