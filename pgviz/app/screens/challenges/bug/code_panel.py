"""The code panel of a `BugLevel`: the numbered lines, and the menu of a line's candidates."""

import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pgviz.lessons.levels.bug.listing import Edit, Listing
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import RIGHT, SMALL, Canvas
from pgviz.ui.fonts import MONOSPACE_ADVANCE
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.text_layout import truncate_to_width
from pgviz.ui.theme import Colour, Theme

COMMENT_WIDTH = 250
GUTTER_WIDTH, MAX_ROW_HEIGHT, MENU_ROW_HEIGHT = 44, 37, 27
TOKEN_PATTERN = re.compile(r"[A-Za-z_]\w*|\d[\d.]*|\S")

EditStatus = Literal["training", "wrong", "fixed", "revealed"]


@dataclass(frozen=True)
class CodeScene:
    title: str
    note: str
    listing: Listing
    """The program that is training, with any edit applied."""
    line_index: int
    candidate_index: int | None
    """The selected row of the menu, or None if the menu is closed."""
    edit_status: EditStatus | None
    """The status of the edit of the line at `line_index`, or None if it is unedited."""
    tried_edits: tuple[Edit, ...]
    get_click_binding: Callable[[int | None, int | None], Binding]
    """A function of a line index and a candidate index. Two Nones close the menu."""


@cache_region
def draw_code_panel(canvas: Canvas, box: Box, scene: CodeScene) -> None:
    theme, lines = canvas.theme, scene.listing.lines
    widgets.draw_card(canvas, box, scene.title)
    widgets.draw_corner_note(canvas, box, scene.note)
    canvas.add_hotspot(box, scene.get_click_binding(None, None))
    body = box.trim_edges(6, widgets.TITLE_HEIGHT, 6, 6)
    rows = body.split_top(min(body.height, MAX_ROW_HEIGHT * len(lines)))[0].split_rows(
        [1] * len(lines)
    )
    size = _find_font_size(scene.listing, body.width)
    menu = None if scene.candidate_index is None else _get_menu_box(body, rows, scene)
    for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
        if menu and menu.y < row.bottom - 4 and row.y + 4 < menu.bottom:
            continue
        y, is_selected = row.centre[1], index == scene.line_index
        comment, colour = line.comment and f"# {line.comment}", theme.muted
        if is_selected:
            comment, border_colour = _get_selection_style(theme, scene.edit_status, comment)
            colour = border_colour if scene.edit_status else theme.text
            canvas.draw_outlined_rect(row, border_colour, theme.background, 6)
        canvas.draw_text(str(index + 1), (row.x + GUTTER_WIDTH - 18, y), colour, align=RIGHT)
        code_right = _draw_code(
            canvas, " " * line.indent + line.code, (row.x + GUTTER_WIDTH, y), size
        )
        comment_x = max(code_right + 10, row.right - COMMENT_WIDTH)
        comment = truncate_to_width(canvas, comment, row.right - 4 - comment_x, SMALL)
        canvas.draw_text(comment, (comment_x, y), colour)
        canvas.add_hotspot(row, scene.get_click_binding(index, None))
    if menu:
        _draw_menu(canvas, menu, scene, size)


def _find_font_size(listing: Listing, width: float) -> int:
    """Return the largest size that leaves the comments about `COMMENT_WIDTH`, whatever the edit."""
    length = max(
        line.indent + len(code) for line in listing.lines for code in (line.code, *line.candidates)
    )
    size = (width - GUTTER_WIDTH - COMMENT_WIDTH + 20) / length / MONOSPACE_ADVANCE
    return int(clamp(size, SMALL, 16))


def _get_selection_style(
    theme: Theme, status: EditStatus | None, comment: str
) -> tuple[str, Colour]:
    """Return the text beside the selected line, and the colour of its border."""
    return {
        None: (comment, theme.text),
        "training": ("← your edit is training", theme.text),
        "wrong": ("✗ not the fix", theme.error),
        "fixed": ("✓ fixed", theme.goal),
        "revealed": ("← the fix", theme.goal),
    }[status]


def _get_menu_box(body: Box, rows: list[Box], scene: CodeScene) -> Box:
    """Return a box below the selected row, or above it if it does not fit in `body`."""
    line, line_row = scene.listing.lines[scene.line_index], rows[scene.line_index]
    height = MENU_ROW_HEIGHT * (len(line.candidates) + 1) + 6
    top = line_row.bottom + 2 if line_row.bottom + height < body.bottom else line_row.y - height - 2
    return Box(body.x, top, body.width, height)


def _draw_menu(canvas: Canvas, menu: Box, scene: CodeScene, size: int) -> None:
    theme, line = canvas.theme, scene.listing.lines[scene.line_index]
    canvas.draw_outlined_rect(menu, theme.goal, theme.background, 8)
    header, *rows = menu.trim_edges(4, 2, 4, 4).split_rows([1] * (len(line.candidates) + 1))
    title = f"Replace line {scene.line_index + 1} with:"
    canvas.draw_text(title, (header.x + 10, header.centre[1]), theme.goal, 15, bold=True)
    close_position = header.right - 10, header.centre[1]
    canvas.draw_text(canvas.filter_hint("Esc: keep it"), close_position, theme.muted, align=RIGHT)
    canvas.add_hotspot(menu, scene.get_click_binding(None, None))
    for index, (code, row) in enumerate(zip(line.candidates, rows, strict=True)):
        y = row.centre[1]
        if index == scene.candidate_index:
            canvas.draw_outlined_rect(row, theme.text, theme.panel, 6)
            canvas.draw_text("▶", (row.x + 12, y), theme.text)
        _draw_code(canvas, " " * line.indent + code, (menu.x + GUTTER_WIDTH, y), size)
        if Edit(scene.line_index, index) in scene.tried_edits:
            canvas.draw_text("✗ tried", (row.right - 10, y), theme.error, align=RIGHT)
        canvas.add_hotspot(row, scene.get_click_binding(scene.line_index, index))


def _draw_code(canvas: Canvas, code: str, position: Point, size: int) -> float:
    """Draw `code` with syntax colours, and return the x-coordinate of its end."""
    character_width = size * MONOSPACE_ADVANCE
    theme, (left, y) = canvas.theme, position
    for match in TOKEN_PATTERN.finditer(code):
        token, x = match[0], left + match.start() * character_width
        colour = get_token_colour(theme, token, is_called=code.startswith("(", match.end()))
        canvas.draw_monospace_text(token, (x, y), colour, size)
    return left + len(code) * character_width


def get_token_colour(theme: Theme, token: str, is_called: bool) -> Colour:
    """Return the syntax colour of `token`. The colours of ▲ and ▼ are reserved for weights."""
    if keyword.iskeyword(token):
        return theme.actions[0]
    if token[0].isdigit():
        return theme.baseline
    return theme.actions[1] if is_called and token.isidentifier() else theme.text
