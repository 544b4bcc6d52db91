"""Hyperparameter controls: a row for the instruments view, and dials for the stage view."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from pgviz.settings import Settings, get_metadata
from pgviz.settings.model import KNOBS
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, SMALL, Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.ui.text_layout import find_bold_line_size, truncate_to_width, wrap_text
from pgviz.views.scene import ExpandKnobs, Notice, TurnKnob
from pgviz.views.setting_labels import describe_setting, format_setting_value, get_setting_warning

DIALS_HEIGHT = 58
DIALS_PER_PAGE = 4
MAX_DIAL_ANGLE = math.radians(135)
"""The maximum rotation of a dial's pointer from vertical, in radians, in either direction."""
VALUE_FONT_SIZE = 17
ARROWS_WIDTH = 22
MORE_BUTTON_WIDTH = 90


@dataclass(frozen=True)
class KnobState:
    """The display state of one hyperparameter control."""

    name: str
    label: str
    value: str
    description: str
    warning: str = ""
    is_collapsed: bool = False
    position: float = 0.0
    """The dial position, from 0 to 1."""
    is_modified: bool = False
    """Whether the value differs from the default."""

    @classmethod
    def from_settings(
        cls,
        name: str,
        settings: Settings,
        defaults: Settings,
        is_frozen: bool,
        is_expanded: bool,
        has_hints: bool,
    ) -> KnobState:
        """Return the display state of setting `name`. `is_collapsed` is False for a non-default value."""
        knob, value = KNOBS[name], getattr(settings, name)
        is_default = value == getattr(defaults, name)
        help_texts = (
            describe_setting(name, settings),
            get_setting_warning(name, settings, is_frozen, has_hints),
        )
        is_collapsed = is_default and not (knob.basic or is_expanded)
        return cls(
            name,
            knob.label,
            format_setting_value(value),
            *help_texts,
            is_collapsed,
            _compute_dial_position(name, settings),
            not is_default and name != "method",
        )

    def strip_help_text(self) -> KnobState:
        """Return a copy with no `warning` and only the first sentence of `description`."""
        definition = re.split(r"(?<=\.) (?=[A-Z\d])", self.description)[0]
        return replace(self, description=definition, warning="")


def _compute_dial_position(name: str, settings: Settings) -> float:
    lower_values = settings.list_next_values(name, -1)
    higher_values = settings.list_next_values(name, 1)
    if KNOBS[name].is_numeric or not higher_values:
        return len(lower_values) / max(len(lower_values) + len(higher_values), 1)
    options = sorted([getattr(settings, name), *higher_values], key=str)  # the options are cyclic
    return options.index(getattr(settings, name)) / len(higher_values)


@cache_region
def draw_knobs_panel(
    canvas: Canvas,
    box: Box,
    knobs: tuple[KnobState, ...],
    selected_name: str,
    message: Notice | None,
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box)
    row, help_row = box.trim_margin(5).split_top(48)
    visible_knobs = [knob for knob in knobs if knob.name != "method" and not knob.is_collapsed]
    if collapsed_knobs := [knob for knob in knobs if knob.is_collapsed]:
        more_button = row.trim_edges(left=row.width - MORE_BUTTON_WIDTH)
        row = row.trim_edges(right=MORE_BUTTON_WIDTH)
        canvas.draw_text(
            f"{len(collapsed_knobs)} more…", more_button.centre, theme.muted, align=CENTRE
        )
        canvas.add_hotspot(more_button, ExpandKnobs())
    weights = [
        max(
            canvas.measure_text(knob.label),
            canvas.measure_text(knob.value, VALUE_FONT_SIZE, True) + 14,
            60,
        )
        + 18
        for knob in visible_knobs
    ]
    for knob, cell in zip(visible_knobs, row.split_columns(weights), strict=True):
        canvas.add_hotspot(cell, TurnKnob(knob.name))
        if knob.name == selected_name:
            canvas.draw_outlined_rect(cell, theme.text, theme.raised, 7)
            _draw_spin_arrows(canvas, cell, knob.name)
        canvas.draw_text(knob.label, (cell.x + 9, cell.y + 14), theme.muted)
        canvas.draw_text(
            knob.value, (cell.x + 9, cell.y + 34), theme.text, VALUE_FONT_SIZE, bold=True
        )

    if help_row.height < 10:  # a lesson card leaves no height for `help_row`
        return
    knob = next(knob for knob in knobs if knob.name == selected_name)
    spans = [(knob.description + "  ", theme.muted), (knob.warning, theme.text)]
    if message:
        text = truncate_to_width(canvas, message.text, help_row.width - 18, SMALL)
        spans = [(text, getattr(theme, message.tone))]
    canvas.draw_spans(spans, (help_row.x + 9, help_row.centre[1] + 2))


def _draw_spin_arrows(canvas: Canvas, cell: Box, name: str) -> None:
    x, y = cell.right - 12, cell.y + 34
    for direction in (1, -1):
        chevron = [(x - 4, y - 3 * direction), (x, y - 7 * direction), (x + 4, y - 3 * direction)]
        canvas.draw_polyline(chevron, canvas.theme.text, 1.6)
    left = cell.right - ARROWS_WIDTH - 4
    canvas.add_hotspot(Box(left, cell.y, ARROWS_WIDTH + 4, 34), TurnKnob(name, 1))
    canvas.add_hotspot(Box(left, y, ARROWS_WIDTH + 4, 24), TurnKnob(name, -1))


def sort_settings_by_dial_index(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: get_metadata(name).dial_index)


@cache_region
def draw_dials_panel(
    canvas: Canvas,
    box: Box,
    knobs: tuple[KnobState, ...],
    selected_name: str,
    message: Notice | None,
    selection_keys: str,
) -> None:
    """Draw the page of dials that contains `selected_name`. `selection_keys` labels the selection hint."""
    canvas.draw_rect(box, canvas.theme.background)
    index = next((i for i, knob in enumerate(knobs) if knob.name == selected_name), 0)
    page_start = index - index % DIALS_PER_PAGE
    page_knobs, width = knobs[page_start : page_start + DIALS_PER_PAGE], min(188, box.width * 0.165)
    for column, knob in enumerate(page_knobs):
        cell = Box(box.x + column * (width + widgets.GAP), box.y, width, box.height)
        _draw_dial(canvas, cell, knob, knob.name == selected_name)

    help_box = box.trim_edges(
        left=min(len(knobs), DIALS_PER_PAGE) * (width + widgets.GAP) + 8, right=4
    )
    knob = knobs[index] if knobs else KnobState("", "", "", "")
    notice = message or Notice(
        f"{knob.description} {knob.warning}", "text" if knob.warning else "muted"
    )
    if not message and len(wrap_text(canvas, notice.text, help_box.width - SMALL, SMALL)) > 3:
        notice = Notice(knob.warning or knob.description)
    if knobs and len(wrap_text(canvas, notice.text, help_box.width - SMALL, SMALL)) <= 2:
        hint_row, help_box = help_box.split_top(22)
        _draw_hint_row(canvas, hint_row, knobs, page_start, selection_keys)
    text_box = help_box.trim_edges(top=-1, bottom=-1)
    widgets.draw_paragraph(canvas, notice.text, text_box, getattr(canvas.theme, notice.tone), SMALL)


def _draw_hint_row(
    canvas: Canvas, row: Box, knobs: tuple[KnobState, ...], page_start: int, selection_keys: str
) -> None:
    """Draw the pagination button in `row`, and either the non-default values on other pages or the
    key hints.
    """
    theme, (x, y), right = canvas.theme, (row.x, row.centre[1]), row.right
    if len(knobs) > DIALS_PER_PAGE:
        next_page_start = (
            page_start + DIALS_PER_PAGE if page_start + DIALS_PER_PAGE < len(knobs) else 0
        )
        more_button = canvas.draw_text(
            "more…" if next_page_start else "back", (right, y), theme.text, BODY, RIGHT
        )
        canvas.add_hotspot(more_button.trim_margin(-8), TurnKnob(knobs[next_page_start].name))
        right = more_button.x - 12
    hidden_knobs = knobs[:page_start] + knobs[page_start + DIALS_PER_PAGE :]
    if modified_labels := [
        f"{knob.label} {knob.value}" for knob in hidden_knobs if knob.is_modified
    ]:
        canvas.draw_text(
            truncate_to_width(canvas, "Also " + ", ".join(modified_labels), right - x, SMALL),
            (x, y),
            theme.text,
        )
    elif canvas.has_hints:
        for keys, description in ((selection_keys, "choose"), ("↑ ↓", "turn"))[len(knobs) == 1 :]:
            x = widgets.draw_keycap(canvas, keys, (x, y)).right
            x = canvas.draw_text(description, (x + 7, y), theme.muted).right + 14


def _draw_dial(canvas: Canvas, cell: Box, knob: KnobState, is_selected: bool) -> None:
    theme, x = canvas.theme, cell.x + 58
    if is_selected:
        canvas.draw_outlined_rect(cell, theme.text, theme.raised, 11, 2)
    else:
        canvas.draw_rounded_rect(cell, theme.panel, 11)
    canvas.add_hotspot(cell, TurnKnob(knob.name))
    _draw_gauge(canvas, (cell.x + 30, cell.centre[1] + 1), knob.position)
    canvas.draw_text(
        truncate_to_width(canvas, knob.label, cell.right - x + 12, BODY),
        (x, cell.y + 18),
        theme.muted,
        BODY,
    )
    available_width = cell.right - x - 24
    size = find_bold_line_size(canvas, knob.value, available_width, (20, 18, 16, SMALL))
    value = (
        knob.value
        if size > SMALL
        else truncate_to_width(canvas, knob.value, available_width + 12, SMALL)
    )
    canvas.draw_text(value, (x, cell.y + 40), theme.text, size, bold=True)
    if is_selected:
        _draw_spin_arrows(canvas, cell.trim_edges(top=6), knob.name)


def _draw_gauge(canvas: Canvas, centre: Point, position: float) -> None:
    theme, pointer_angle = canvas.theme, MAX_DIAL_ANGLE * (2 * position - 1)
    for end_angle, colour in (
        (MAX_DIAL_ANGLE, theme.fade_colour(theme.muted, 0.35)),
        (pointer_angle, theme.text),
    ):
        angles = np.linspace(-MAX_DIAL_ANGLE, end_angle, 60)
        canvas.draw_circles(
            centre + 18 * np.column_stack([np.sin(angles), -np.cos(angles)]), 2, colour
        )
    canvas.draw_circle(centre, 12, theme.fade_colour(theme.muted, 0.35))
    direction = np.array([math.sin(pointer_angle), -math.cos(pointer_angle)])
    canvas.draw_polyline(centre + direction * np.array([[2], [11]]), theme.text, 3)
