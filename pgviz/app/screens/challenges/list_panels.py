"""The level selection panels: a card for each level, with its world and earned stars."""

from dataclasses import replace
from typing import Any

from pgviz.app.screens.challenges import widgets as challenge_widgets
from pgviz.app.screens.challenges.rewards.thumbnail import get_lake_map_view
from pgviz.app.screens.challenges.scene import Button, ListScene
from pgviz.lessons.levels.level import Level
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box
from pgviz.views.panels.main_menu import render_world_thumbnail
from pgviz.views.scene import Notice
from pgviz.views.worlds import get_world_view

COLUMN_COUNT = 5
MIN_ROW_COUNT, MAX_ROW_COUNT = 2, 3
GAP = 10


def draw_level_list(canvas: Canvas, body: Box, scene: ListScene) -> None:
    cards, footer = body.split_bottom(88)
    _draw_level_cards(canvas, cards.trim_edges(bottom=GAP), replace(scene, notice=None))
    goal = Notice(scene.levels[scene.selected_index].spec.text)
    _draw_footer(canvas, footer, scene.notice or goal, scene.button)


@cache_region
def _draw_level_cards(canvas: Canvas, box: Box, scene: ListScene) -> None:
    canvas.draw_rect(box, canvas.theme.background)
    page_size, level_count = COLUMN_COUNT * MAX_ROW_COUNT, len(scene.levels)
    first_index = scene.selected_index // page_size * page_size
    if level_count > page_size:
        box, footer = box.split_bottom(26)
        text = f"Levels {first_index + 1} to {min(first_index + page_size, level_count)} of {level_count}."
        text += canvas.filter_hint(" The arrow keys go on to the others.")
        canvas.draw_text(
            text, (footer.centre[0], footer.bottom - 9), canvas.theme.muted, 16, CENTRE
        )
    row_count = MIN_ROW_COUNT if level_count <= COLUMN_COUNT * MIN_ROW_COUNT else MAX_ROW_COUNT
    cells = [
        cell
        for row in box.split_rows([1] * row_count, GAP)
        for cell in row.split_columns([1] * COLUMN_COUNT, GAP)
    ]
    for index, cell in zip(range(first_index, level_count), cells, strict=False):
        level, star_count = scene.levels[index], scene.stars[index]
        _draw_level_card(
            canvas,
            cell,
            index + 1,
            level,
            star_count,
            index == scene.selected_index,
            scene.level_bindings[index],
        )


def _draw_level_card(
    canvas: Canvas,
    box: Box,
    number: int,
    level: Level[Any],
    star_count: int,
    is_selected: bool,
    play_binding: Binding,
) -> None:
    theme = canvas.theme
    fill_colour = theme.raised if is_selected else theme.panel
    canvas.draw_outlined_rect(box, theme.text if is_selected else fill_colour, fill_colour, 14, 3)
    canvas.add_hotspot(box, play_binding)
    image_box, text_box = box.trim_margin(8).split_bottom(60)
    view = (
        get_lake_map_view(level)
        if isinstance(level, RewardLevel)
        else get_world_view(level.world, level.settings)
    )
    canvas.draw_sprite(
        render_world_thumbnail(view, canvas.to_pixel_rect(image_box).size, theme),
        (image_box.x, image_box.y),
    )
    badge = Box(
        image_box.x + 6,
        image_box.y + 6,
        max(canvas.measure_text(str(number), 20, True) + 16, 34),
        34,
    )
    canvas.draw_rounded_rect(badge, theme.text, 17)
    canvas.draw_text(str(number), badge.centre, theme.panel, 20, CENTRE, bold=True)
    emblem = Box(badge.right + 4, badge.y + 2, 48, 30)
    canvas.draw_outlined_rect(emblem, theme.muted, theme.panel, 10, 1.5)
    canvas.draw_text(level.kind_symbol, emblem.centre, theme.goal, 17, CENTRE, bold=True)
    title_box, last_row = text_box.trim_edges(left=6, right=4).split_top(34)
    challenge_widgets.draw_fitted_paragraph(
        canvas, level.spec.title, title_box.trim_edges(top=2), theme.text, 20
    )
    y = last_row.centre[1]
    canvas.draw_text(level.kind_label, (last_row.x, y), theme.muted, 14)
    challenge_widgets.draw_star_row(canvas, (last_row.right - 35, y), 11, star_count, fill_colour)


@cache_region
def _draw_footer(canvas: Canvas, box: Box, notice: Notice, button: Button) -> None:
    widgets.draw_card(canvas, box)
    text_box = challenge_widgets.draw_button(canvas, box, button).trim_edges(top=6, bottom=6)
    challenge_widgets.draw_fitted_paragraph(
        canvas, notice.text, text_box, getattr(canvas.theme, notice.tone), 19
    )
