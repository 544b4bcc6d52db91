"""The main menu: world thumbnails, activities and key bindings, all clickable."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.sprites import Sprite
from pgviz.ui.text_layout import find_largest_size, truncate_to_width, wrap_text
from pgviz.ui.theme import Theme
from pgviz.ui.widgets import GAP
from pgviz.views.landscape import get_landscape_sprite
from pgviz.views.scene import WorldView

KNOB_HELP = "Drag or scroll a knob to turn it."
MOUSE_HELP = "Point at a step to go there. Right-click a panel to zoom."
THUMBNAIL_STAGE_HEIGHT = 300
"""The layout height of the stage panel before scaling to thumbnail size."""


@dataclass(frozen=True)
class MainMenu:
    worlds: tuple[tuple[WorldView, Binding], ...]
    activities: tuple[tuple[Binding, str], ...]
    """The (binding, short description) pairs of the activities."""
    basic_bindings: tuple[Binding, ...]
    tabs: tuple[Binding, ...]
    """One tab binding for each group of key bindings outside `basic_bindings`."""
    active_tab_index: int
    tab_bindings: tuple[Binding, ...]
    selected: Binding


@cache_region
def draw_main_menu_panel(canvas: Canvas, box: Box, menu: MainMenu) -> None:
    theme = canvas.theme
    canvas.draw_rect(box, theme.background)
    title_row, content = box.trim_edges(14, 0, 14, 12).split_top(54)
    canvas.draw_text("pgviz", (title_row.x + 4, title_row.centre[1]), theme.text, 28, bold=True)
    hint = "Click, or use the arrow keys and Enter. Esc closes this menu."
    canvas.draw_text(hint, (title_row.right - 4, title_row.centre[1]), theme.muted, BODY, RIGHT)
    worlds_box, activities_box, keys_box = content.split_rows([184, 84, 362], gap=12)
    if menu.worlds:
        _draw_worlds_and_activities(canvas, worlds_box, activities_box, menu)
    else:
        keys_box = keys_box._replace(y=content.y)
    basic_box, tabs_box = keys_box.split_columns([31, 69], GAP)
    widgets.draw_card(canvas, basic_box, "First keys")
    _draw_binding_rows(
        canvas, widgets.get_card_body(basic_box).split_rows([1] * 8), menu.basic_bindings, indent=76
    )
    _draw_binding_tabs(canvas, tabs_box, menu)


def _draw_worlds_and_activities(
    canvas: Canvas, worlds_box: Box, activities_box: Box, menu: MainMenu
) -> None:
    theme = canvas.theme
    for (view, binding), cell in zip(
        menu.worlds, worlds_box.split_columns([1] * len(menu.worlds), GAP), strict=True
    ):
        _draw_world_tile(canvas, _draw_button(canvas, cell, binding, menu), view)
    cells = activities_box.split_columns([1] * len(menu.activities), GAP)
    for (binding, description), cell in zip(menu.activities, cells, strict=True):
        x, y = _draw_button(canvas, cell, binding, menu).centre
        canvas.draw_text(binding.help, (x, y - 13), theme.text, 20, CENTRE, bold=True)
        canvas.draw_text(description, (x, y + 15), theme.muted, 15, CENTRE)


def _draw_button(canvas: Canvas, box: Box, binding: Binding, menu: MainMenu) -> Box:
    if binding is menu.selected:
        canvas.draw_outlined_rect(box, canvas.theme.text, canvas.theme.raised, 12, 2.5)
    else:
        canvas.draw_rounded_rect(box, canvas.theme.panel, 12)
    canvas.add_hotspot(box, binding)
    return box


def _draw_world_tile(canvas: Canvas, box: Box, view: WorldView) -> None:
    thumbnail_box, title_box = box.trim_margin(7).split_bottom(32)
    canvas.draw_sprite(
        render_world_thumbnail(view, canvas.to_pixel_rect(thumbnail_box).size, canvas.theme),
        (thumbnail_box.x, thumbnail_box.y),
    )
    size = find_largest_size(
        (20, 17, 15),
        lambda s: canvas.measure_text(view.world.title, s, bold=True) < title_box.width - 20,
    )
    lines = wrap_text(canvas, view.world.title, title_box.width - 12, size, max_lines=2)
    for index, line in enumerate(lines):
        x, y = title_box.centre
        y += 3 + size * (index - (len(lines) - 1) / 2)
        canvas.draw_text(line, (x, y), canvas.theme.text, size, CENTRE, bold=True)


class _TextlessCanvas(Canvas):
    """A `Canvas` subclass that draws no text, because text is illegible at thumbnail scale."""

    def draw_text(self, text: str, position: Any, *args: Any, **kwargs: Any) -> Box:
        return Box.from_centre(position, 0, 0)


@lru_cache(maxsize=16)
def render_world_thumbnail(view: WorldView, size: tuple[int, int], theme: Theme) -> Sprite:
    canvas = _TextlessCanvas(make_opaque_surface(size), theme, size[1] / THUMBNAIL_STAGE_HEIGHT)
    canvas.draw_sprite(get_landscape_sprite(canvas, canvas.box, canvas.box, view), (0, 0))
    view.draw_background(canvas, canvas.box)
    view.draw_foreground(canvas, canvas.box, None, clock=0.3)
    return Sprite(canvas.surface, 0, 0)


def _draw_binding_tabs(canvas: Canvas, box: Box, menu: MainMenu) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box)
    tabs, content = box.trim_margin(10).split_top(36)
    for index, (tab, cell) in enumerate(
        zip(menu.tabs, tabs.split_columns([1] * len(menu.tabs), 4), strict=True)
    ):
        is_active = index == menu.active_tab_index
        _draw_button(canvas, cell, tab, menu)
        canvas.draw_text(
            tab.help, cell.centre, theme.text if is_active else theme.muted, BODY, CENTRE, is_active
        )
        if tab is not menu.selected:
            underline = cell.trim_edges(8, cell.height - 1 - 2 * is_active, 8)
            canvas.draw_rect(underline, theme.text if is_active else theme.grid)
    table, footer = content.trim_edges(top=8).split_bottom(26)
    row_count = max(math.ceil(len(menu.tab_bindings) / 2), 6)
    _draw_binding_rows(canvas, table.split_grid(2, row_count, gap=6), menu.tab_bindings, indent=124)
    mouse_help = f"{KNOB_HELP} {MOUSE_HELP}" if menu.worlds else MOUSE_HELP
    canvas.draw_text(mouse_help, footer.centre, theme.muted, 15, CENTRE)


def _draw_binding_rows(
    canvas: Canvas, cells: list[Box], bindings: tuple[Binding, ...], indent: float
) -> None:
    for binding, cell in zip(bindings, cells, strict=False):
        x, y = cell.x + indent, cell.centre[1]
        canvas.draw_text(
            truncate_to_width(canvas, binding.help, cell.right - x, BODY),
            (x + 12, y),
            canvas.theme.text,
            BODY,
        )
        labels = binding.labels
        while (
            len(labels) > 1
            and sum(widgets.measure_keycap(canvas, label) + 5 for label in labels) > indent + 9
        ):
            labels = labels[:-1]
        for label in reversed(labels):
            x = widgets.draw_keycap(canvas, label, (x, y), RIGHT).x - 5
        canvas.add_hotspot(cell, binding)
