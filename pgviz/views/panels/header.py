"""The header: the environment, the method, the training status and the main shortcuts."""

from dataclasses import dataclass

from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, LARGE, LEFT, RIGHT, SMALL, Canvas
from pgviz.ui.geometry import Box, Point, make_star_outline
from pgviz.ui.text_layout import find_largest_size, truncate_to_length, truncate_to_width
from pgviz.views.scene import Notice, TurnKnob

AUTOSAVE_WARNING, STEP_LIMIT_WARNING = "autosave failing", "not solved: step limit"

Shortcut = tuple[Binding, str]
Shortcuts = tuple[Shortcut, ...]


@dataclass(frozen=True)
class HeaderState:
    title: str
    method: str
    is_method_selected: bool
    status: Notice
    has_autosave_error: bool
    is_solved: bool = False
    is_inflated_by_time_limit: bool = False
    """Whether the score reaches the goal only because episodes are truncated."""
    note: str = ""
    """A remark on how the score is measured."""
    suggestion: Shortcut | None = None
    """The next activity to offer, once the world is solved."""


@cache_region
def draw_header(canvas: Canvas, box: Box, state: HeaderState, shortcuts: Shortcuts) -> None:
    method, is_selected, status = state.method, state.is_method_selected, state.status
    theme, y = canvas.theme, box.centre[1]
    canvas.draw_rect(box, theme.background)
    x = canvas.draw_text(state.title, (box.x + 6, y), theme.text, LARGE, bold=True).right
    method_box = Box(x + 8, y - 13, canvas.measure_text(method, 15) + 16, 28)
    if is_selected:  # the method is selectable like a hyperparameter
        canvas.draw_outlined_rect(method_box, theme.text, theme.raised, 7)
    canvas.add_hotspot(method_box, TurnKnob("method", int(is_selected)))
    x = canvas.draw_text(
        method, (method_box.x + 8, y + 1), theme.text if is_selected else theme.muted, 15
    ).right
    if state.is_solved:
        canvas.draw_polygon(make_star_outline(8), (x + 26, y + 1), theme.goal)
        x = canvas.draw_text("solved", (x + 38, y + 1), theme.goal, 15).right
    elif state.is_inflated_by_time_limit:
        x = canvas.draw_text(STEP_LIMIT_WARNING, (x + 20, y + 1), theme.text, 15).right
    x = canvas.draw_text(status.text, (x + 20, y + 1), getattr(theme, status.tone), 15).right
    if state.has_autosave_error:
        x = canvas.draw_text(AUTOSAVE_WARNING, (x + 20, y + 1), theme.error, 15).right
    elif state.note:
        x = canvas.draw_text(state.note, (x + 20, y + 1), theme.muted, 15).right
    if state.suggestion and not state.has_autosave_error:
        x = _draw_suggestion(canvas, (x + 16, y), LEFT, "Next:", state.suggestion).right

    draw_shortcut_row(canvas, box.trim_edges(left=x + 12 - box.x, right=6), shortcuts)


def draw_stage_header(canvas: Canvas, box: Box, state: HeaderState, shortcuts: Shortcuts) -> None:
    """Draw the stage view's header over the background image, on both sides of the score panel."""
    left, _, right = split_stage_header(box)
    _draw_title_and_status(canvas, left, state)
    _draw_shortcuts_and_warnings(
        canvas,
        right,
        shortcuts,
        state.has_autosave_error,
        state.is_inflated_by_time_limit,
        state.note,
        state.suggestion,
    )


def split_stage_header(box: Box) -> tuple[Box, Box, Box]:
    """Return the boxes of the title, the score panel and the shortcuts."""
    middle = Box.from_centre(box.centre, 460, box.height)
    return box._replace(width=middle.x), middle, box.trim_edges(left=middle.right)


@cache_region
def _draw_title_and_status(canvas: Canvas, box: Box, state: HeaderState) -> None:
    theme, status, x = canvas.theme, state.status, box.x + 20
    canvas.clear_rect(box)
    canvas.draw_text(state.title, (x, box.y + 28), theme.text, 28, bold=True)
    method_box = canvas.draw_text(
        truncate_to_length(state.method, 20), (x, box.y + 58), theme.text, BODY
    )
    canvas.add_hotspot(
        method_box.trim_margin(-6), TurnKnob("method", int(state.is_method_selected))
    )
    x = canvas.draw_text("  ·  ", (method_box.right, box.y + 58), theme.muted, BODY).right
    size = find_largest_size(
        (BODY, SMALL), lambda s: canvas.measure_text(status.text, s) < box.right - x
    )
    status_text = truncate_to_width(canvas, status.text, box.right - x + size, size)
    canvas.draw_text(status_text, (x, box.y + 58), getattr(theme, status.tone), size)


@cache_region
def _draw_shortcuts_and_warnings(
    canvas: Canvas,
    box: Box,
    shortcuts: Shortcuts,
    has_autosave_error: bool,
    is_inflated_by_time_limit: bool,
    note: str,
    suggestion: Shortcut | None,
) -> None:
    canvas.clear_rect(box)
    draw_shortcut_row(canvas, box.trim_edges(left=8, right=16, bottom=20), shortcuts)
    warnings = "  ·  ".join(
        [STEP_LIMIT_WARNING] * is_inflated_by_time_limit + [AUTOSAVE_WARNING] * has_autosave_error
    )
    canvas.draw_text(warnings, (box.right - 16, box.y + 58), canvas.theme.error, BODY, RIGHT)
    if note and not warnings:
        canvas.draw_text(note, (box.x + 10, box.y + 58), canvas.theme.text, BODY)
    elif suggestion and not warnings:
        _draw_suggestion(canvas, (box.right - 16, box.y + 59), RIGHT, "★ Solved! Next:", suggestion)


def _draw_suggestion(
    canvas: Canvas, position: Point, align: float, prefix: str, suggestion: Shortcut
) -> Box:
    """Draw `prefix` and `suggestion` as a button, unless hints are off, and return its box."""
    theme, (binding, label), (x, y) = canvas.theme, suggestion, position
    if not canvas.has_hints:
        return Box(x, y, 0, 0)
    width = (
        canvas.measure_text(prefix, BODY, bold=True)
        + widgets.measure_keycap(canvas, binding.labels[0])
        + canvas.measure_text(label, BODY)
        + 44
    )
    button = Box(x - align * width, y - 15, width, 30)
    canvas.draw_outlined_rect(button, theme.goal, theme.panel, 15)
    x = canvas.draw_text(prefix, (button.x + 14, y), theme.goal, BODY, bold=True).right
    x = widgets.draw_keycap(canvas, binding.labels[0], (x + 9, y)).right
    canvas.draw_text(label, (x + 7, y), theme.text, BODY)
    canvas.add_hotspot(button, binding)
    return button


def draw_shortcut_row(canvas: Canvas, box: Box, shortcuts: Shortcuts) -> float:
    """Draw as many clickable `shortcuts` as fit in `box`, right to left, and return the leftmost
    x-coordinate.
    """
    x, y = box.right, box.centre[1]
    for binding, label in reversed(shortcuts):
        left = (
            x - canvas.measure_text(label) - 6 - widgets.measure_keycap(canvas, binding.labels[0])
        )
        if left < box.x:
            break
        if canvas.has_hints:
            canvas.draw_text(label, (x, y), canvas.theme.muted, align=RIGHT)
            keycap_box = widgets.draw_keycap(canvas, binding.labels[0], (left, y))
            canvas.add_hotspot(keycap_box._replace(width=x - left), binding)
        x = left - 14
    return x
