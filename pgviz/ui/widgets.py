"""Widgets shared by several views: cards, legends, keycaps and text blocks."""

from collections.abc import Sequence
from typing import Literal

from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas
from pgviz.ui.geometry import Box, Point, make_rounded_outline
from pgviz.ui.text_layout import wrap_text
from pgviz.ui.theme import Colour, Theme

GAP = 8
"""The gap between panels."""
PADDING = 14
TITLE_HEIGHT = 34
LINE_SPACING = 1.35

SwatchKind = Literal["line", "dashes", "block", "dot", "ring", "tick", "up", "down", "none"]
LegendEntry = tuple[SwatchKind, Colour, str]


def draw_card(canvas: Canvas, box: Box, title: str = "") -> None:
    """Draw an empty panel titled `title`."""
    for y in (box.y, box.bottom - 11):  # restore the background behind the rounded corners
        canvas.clear_rect(Box(box.x, y, box.width, 11))
    canvas.draw_rounded_rect(box, canvas.theme.panel, 10)
    draw_title(canvas, box, title)


def draw_highlight_frame(canvas: Canvas, box: Box) -> None:
    """Highlight the panel at `box` with a frame in the surrounding gap."""
    outline = make_rounded_outline(box.centre, box.width + 7, box.height + 7, 5)
    canvas.draw_polyline([*outline, outline[0]], canvas.theme.goal, 3)


def draw_title(canvas: Canvas, box: Box, text: str) -> Box:
    return canvas.draw_text(
        text, (box.x + PADDING, get_title_y(box)), canvas.theme.text, BODY, bold=True
    )


def get_title_y(box: Box) -> float:
    return box.y + 19


def get_card_body(box: Box) -> Box:
    """Return the content area of the card at `box`, below its title."""
    return box.trim_edges(PADDING, TITLE_HEIGHT, PADDING, 8)


def draw_corner_note(canvas: Canvas, box: Box, text: str) -> Box:
    return canvas.draw_text(
        text, (box.right - PADDING, get_title_y(box)), canvas.theme.muted, align=RIGHT
    )


@cache_region
def draw_placeholder_panel(canvas: Canvas, box: Box, title: str, text: str) -> None:
    """Draw a card with the placeholder `text`, for a panel that has no data yet."""
    draw_card(canvas, box, title)
    draw_paragraph(
        canvas,
        text,
        get_card_body(box).trim_edges(left=20, right=20),
        canvas.theme.muted,
        15,
        CENTRE,
    )


def draw_legend(
    canvas: Canvas, box: Box, entries: Sequence[LegendEntry], min_label_width: float = 0
) -> None:
    """Draw `entries` at the top right of the card at `box`.

    `min_label_width` keeps the entries' positions fixed when their labels change.
    """
    x, y = box.right - PADDING, get_title_y(box)
    for kind, colour, label in reversed(entries):
        x -= max(min_label_width, canvas.measure_text(label))
        canvas.draw_text(label, (x, y), canvas.theme.muted)
        half_width = {"line": 8, "dashes": 8, "tick": 2, "none": -3}.get(kind, 5.5)
        draw_swatch(canvas, kind, (x - 6 - half_width, y), colour)
        x -= 2 * half_width + 20


def make_legend_entries(theme: Theme, kind: SwatchKind, names: Sequence[str]) -> list[LegendEntry]:
    """Return one entry for each of `names`, coloured in order from `theme.actions`."""
    return [(kind, colour, name) for name, colour in zip(names, theme.actions, strict=False)]


def draw_swatch(canvas: Canvas, kind: SwatchKind, position: Point, colour: Colour) -> None:
    x, y = position
    match kind:
        case "line":
            canvas.draw_polyline([(x - 8, y), (x + 8, y)], colour, 2)
        case "dashes":
            canvas.draw_dashed_line([(x - 7, y), (x + 8, y)], colour, 2)
        case "block":
            canvas.draw_rounded_rect(Box.from_centre(position, 11, 11), colour, 2)
        case "dot":
            canvas.draw_circle(position, 5, colour)
        case "ring":
            canvas.draw_ring(position, 5.5, colour)
        case "tick":
            canvas.draw_rect(Box.from_centre(position, 2.5, 15), colour)
        case "up":
            canvas.draw_triangle((x, y + 5), 12, 10, colour)
        case "down":
            canvas.draw_triangle((x, y - 5), 12, -10, colour)


def draw_sign_triangle(canvas: Canvas, position: Point, value: float) -> None:
    draw_swatch(
        canvas, "up" if value > 0 else "down", position, canvas.theme.get_sign_colour(value)
    )


def draw_sign_symbol(canvas: Canvas, position: Point, value: float, colour: Colour) -> None:
    canvas.draw_rect(Box.from_centre(position, 10, 2), colour)
    if value > 0:
        canvas.draw_rect(Box.from_centre(position, 2, 10), colour)


def measure_keycap(canvas: Canvas, label: str) -> float:
    return max(24, canvas.measure_text(label, bold=True) + 14)


def draw_keycap(canvas: Canvas, label: str, position: Point, align: float = 0) -> Box:
    width = measure_keycap(canvas, label)
    box = Box(position[0] - width * align, position[1] - 11, width, 22)
    canvas.draw_rounded_rect(box, canvas.theme.raised, 5)
    canvas.draw_text(label, box.centre, canvas.theme.text, align=CENTRE, bold=True)
    return box


def count_fitting_lines(box: Box, size: float) -> int:
    return max(1, int(box.height / (size * LINE_SPACING)))


def draw_paragraph(
    canvas: Canvas, text: str, box: Box, colour: Colour, size: float = BODY, align: float = 0
) -> None:
    """Draw `text` wrapped to `box` and vertically centred in it."""
    line_height = size * LINE_SPACING
    lines = wrap_text(canvas, text, box.width, size, max_lines=count_fitting_lines(box, size))
    for index, line in enumerate(lines):
        y = box.centre[1] + (index - (len(lines) - 1) / 2) * line_height
        canvas.draw_text(line, (box.x + align * box.width, y), colour, size, align)


def draw_banner(canvas: Canvas, box: Box, text: str, colour: Colour) -> Box:
    """Draw `text` in a frame at the top of `box`, and return the frame's box."""
    lines = wrap_text(canvas, text, box.width - 32, BODY, max_lines=5)
    width = max(canvas.measure_text(line, BODY) for line in lines) + 32
    frame = Box(box.centre[0] - width / 2, box.y, width, 21 * len(lines) + 15)
    canvas.draw_outlined_rect(frame, colour, canvas.theme.background, 12)
    for index, line in enumerate(lines):
        y = frame.centre[1] + 21 * (index - (len(lines) - 1) / 2)
        canvas.draw_text(line, (frame.centre[0], y), colour, BODY, CENTRE)
    return frame


@cache_region
def draw_blank_screen(canvas: Canvas, box: Box) -> None:
    canvas.draw_rect(box, (0, 0, 0))


def draw_line_tag(canvas: Canvas, letter: str, position: Point, colour: Colour) -> None:
    """Draw `letter` in a circle, to identify a line without relying on colour."""
    canvas.draw_outlined_rect(Box.from_centre(position, 22, 22), colour, canvas.theme.panel, 11)
    canvas.draw_text(letter, position, canvas.theme.text, align=CENTRE, bold=True)


@cache_static_layer
def draw_card_with_legend(
    canvas: Canvas, box: Box, title: str, entries: Sequence[LegendEntry]
) -> None:
    draw_card(canvas, box, title)
    draw_legend(canvas, box, entries)


def draw_value_change(
    canvas: Canvas, box: Box, label: str, old_value: float, new_value: float
) -> None:
    """Draw `label`, `old_value` and `new_value`, with an arrow for the direction of change."""
    old_text = f"{label}: {old_value:.3f} → "
    new_text = f"{new_value:.3f}"
    change = new_value - old_value
    arrow = " ▲" if change > 0 else " ▼" if change < 0 else ""
    spans = [
        (old_text, canvas.theme.text),
        (new_text + arrow, canvas.theme.get_sign_colour(change)),
    ]
    canvas.draw_spans(spans, box.centre, 15, CENTRE)
