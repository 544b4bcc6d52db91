"""Modal menus: a list of clickable items, and a lesson's table of contents."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pgviz.lessons.lesson import Chapter
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import RIGHT, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.text_layout import truncate_to_width

KEY_HINT = "↑ ↓ and Enter, or click.  Esc closes."
MENU_ROWS, MENU_COLUMNS = 12, 3
"""The row and column counts of one menu page."""
CONTENTS_ROWS, CONTENTS_COLUMNS = 20, 3
"""The row and column counts of one page of the table of contents."""

ContentsRow = str | int
"""A chapter name or a card index."""


@dataclass(frozen=True)
class Menu:
    title: str = ""
    items: tuple[Binding, ...] = ()
    selected_index: int = 0

    def move_selection(self, offset: int) -> Menu:
        return replace(self, selected_index=(self.selected_index + offset) % len(self.items))

    def draw(self, canvas: Canvas, box: Box) -> None:
        _draw_menu_panel(canvas, box, self)


@cache_region
def _draw_menu_panel(canvas: Canvas, box: Box, menu: Menu) -> None:
    theme = canvas.theme
    page_start = menu.selected_index - menu.selected_index % (MENU_ROWS * MENU_COLUMNS)
    widgets.draw_card(canvas, box, menu.title)
    widgets.draw_corner_note(canvas, box, KEY_HINT)
    column_count = min(math.ceil(len(menu.items) / MENU_ROWS), MENU_COLUMNS)
    cells = widgets.get_card_body(box).split_grid(column_count, MENU_ROWS, gap=10)
    for index, (item, cell) in enumerate(
        zip(menu.items[page_start:], cells, strict=False), page_start
    ):
        if index == menu.selected_index:
            canvas.draw_outlined_rect(cell, theme.text, theme.raised, 8)
        label = truncate_to_width(canvas, item.help, cell.width - 24, 18)
        canvas.draw_text(label, (cell.x + 12, cell.centre[1]), theme.text, 18)
        canvas.add_hotspot(cell, item)


@dataclass(frozen=True)
class ContentsMenu(Menu):
    """A menu with one item per card, grouped by chapter."""

    chapters: tuple[Chapter, ...] = ()

    def draw(self, canvas: Canvas, box: Box) -> None:
        _draw_contents_panel(canvas, box, self)


def _iter_contents_columns(chapters: tuple[Chapter, ...]) -> Iterator[list[ContentsRow]]:
    """Yield the rows of each column. Only a chapter longer than `CONTENTS_ROWS` is split across columns."""
    column: list[ContentsRow] = []
    for chapter in chapters:
        rows: list[ContentsRow] = (
            [chapter.name, *chapter.card_indices] if chapter.name else [*chapter.card_indices]
        )
        if column and len(column) + len(rows) > CONTENTS_ROWS:
            yield column
            column = []
        column += rows
        while len(column) > CONTENTS_ROWS:
            yield column[:CONTENTS_ROWS]
            column = column[CONTENTS_ROWS:]
    yield column


@cache_region
def _draw_contents_panel(canvas: Canvas, box: Box, menu: ContentsMenu) -> None:
    theme, columns = canvas.theme, list(_iter_contents_columns(menu.chapters))
    page = (
        next(index for index, column in enumerate(columns) if menu.selected_index in column)
        // CONTENTS_COLUMNS
    )
    page_suffix = f", page {page + 1}" if len(columns) > CONTENTS_COLUMNS else ""
    widgets.draw_card(canvas, box, menu.title + page_suffix)
    widgets.draw_corner_note(canvas, box, KEY_HINT)
    column_boxes = widgets.get_card_body(box).split_columns(
        [1] * min(len(columns), CONTENTS_COLUMNS), gap=14
    )
    for column, column_box in zip(columns[page * CONTENTS_COLUMNS :], column_boxes, strict=False):
        for row, cell in zip(column, column_box.split_rows([1] * CONTENTS_ROWS), strict=False):
            x, y = cell.x, cell.centre[1]
            if isinstance(row, str):
                name = truncate_to_width(canvas, row, 0.9 * cell.width, 20)
                end = canvas.draw_text(name, (x, y + 1), theme.text, 20, bold=True).right + 12
                canvas.draw_rect(Box(end, y + 1, cell.right - end, 1), theme.grid)
                continue
            if row == menu.selected_index:
                canvas.draw_outlined_rect(cell, theme.text, theme.raised, 8)
            item = menu.items[row]
            canvas.draw_text(str(row + 1), (x + 38, y), theme.muted, 16, RIGHT)
            canvas.draw_text(
                truncate_to_width(canvas, item.help, cell.width - 56, 18),
                (x + 50, y),
                theme.text,
                18,
            )
            canvas.add_hotspot(cell, item)
