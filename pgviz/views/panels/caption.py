"""Explanatory text: the caption under the stage panel, and the rules panel."""

import re

from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas, TextSpan
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_signed_number
from pgviz.ui.text_layout import find_largest_size
from pgviz.ui.theme import Theme
from pgviz.views import captions
from pgviz.views.imitation import build_imitation_caption
from pgviz.views.scene import CaptionStyle, Notice, Playhead, Scene, WorldView
from pgviz.worlds.demonstrations import is_imitation

CaptionParts = list[list[TextSpan]]
"""A caption as one or two lists of text spans."""
FONT_SIZES = (22, 20, 18, 16, 14)
SPLIT_FRACTION = 0.26
"""The x position of the boundary between two caption parts, as a fraction of the width.

The position is fixed so that repeated text does not move between steps.
"""


def get_caption_height(style: CaptionStyle) -> float:
    return 54 if style == "numbers" else 58


def build_caption(
    theme: Theme,
    view: WorldView,
    playhead: Playhead | None,
    style: CaptionStyle,
    override: Notice | None,
) -> CaptionParts:
    if override:
        colours = {"▲": theme.up, "▼": theme.down}
        split_lines = (
            filter(None, re.split(r"(\w+ [▲▼])", line)) for line in override.text.splitlines()
        )
        return [
            [(part, colours.get(part[-1], getattr(theme, override.tone))) for part in line]
            for line in split_lines
        ]
    if playhead is None:
        shift_text = format_signed_number(view.settings.reward_shift)
        shift_note = f"The learner sees {shift_text} added to every reward."
        lines = (
            view.intro_lines[0],
            shift_note if view.settings.reward_shift else view.intro_lines[1],
        )
        return [[(line, theme.text)] for line in lines]
    if is_imitation(playhead.update):
        return build_imitation_caption(theme, view, playhead)
    if playhead.end_progress:
        ending_description = (
            view.describe_termination(playhead.episode)
            if playhead.episode.terminated
            else view.describe_truncation()
        )
        return captions.describe_episode_end(theme, view, playhead, ending_description, style)
    if style == "numbers":
        return captions.describe_step_numerically(theme, view, playhead)
    event_spans = captions.describe_action(theme, view, playhead)
    if style == "plain":
        return [event_spans or [(f"{view.goal_text}.", theme.text)]]
    describe = captions.describe_step_push if style == "pushes" else captions.describe_step_effect
    return [part for part in (event_spans, describe(theme, view, playhead)) if part]


def draw_caption_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    parts = build_caption(
        canvas.theme, scene.view, scene.playhead, scene.caption_style, scene.caption_override
    )
    _draw_caption_region(canvas, box, parts)


@cache_region
def _draw_caption_region(canvas: Canvas, box: Box, parts: CaptionParts) -> None:
    _draw_caption_static_layer(canvas, box)
    draw_caption(canvas, box, parts, "sentence")


@cache_static_layer
def _draw_caption_static_layer(canvas: Canvas, box: Box) -> None:
    canvas.clear_rect(box)


def draw_caption(canvas: Canvas, box: Box, parts: CaptionParts, style: CaptionStyle) -> None:
    area, y = box.trim_edges(left=widgets.PADDING, right=widgets.PADDING), box.centre[1]
    if style == "numbers":
        size = _find_font_size(canvas, parts, area.width, BODY)
        for index, line in enumerate(parts):
            canvas.draw_spans(line, (area.x, y + 22 * (index - 0.5)), size)
        return

    size = FONT_SIZES[0] if area.width > 1200 else FONT_SIZES[1]
    widths = [_measure_spans(canvas, part, size) for part in parts]
    split_x = area.x + SPLIT_FRACTION * area.width
    if len(parts) == 2 and sum(widths) + size <= area.width and area.width > 1200:
        if (
            widths[0] > split_x - area.x
            or not area.width / 2 < widths[1] < area.right - split_x - size
        ):
            split_x = area.centre[0] + (widths[0] - widths[1]) / 2
        canvas.draw_spans(parts[0], (split_x, y), size, RIGHT)
        canvas.draw_spans(parts[1], (split_x + size / 3, y), size)
        return
    size = _find_font_size(canvas, parts, area.width, size if len(parts) == 1 else FONT_SIZES[1])
    for index, line in enumerate(parts):
        position = area.centre[0], y + 1.25 * size * (index - (len(parts) - 1) / 2)
        canvas.draw_spans(line, position, size, CENTRE)


def _find_font_size(canvas: Canvas, parts: CaptionParts, width: float, max_size: int) -> int:
    size = find_largest_size(
        FONT_SIZES, lambda s: all(_measure_spans(canvas, line, s) <= width for line in parts)
    )
    return min(size, max_size)


def _measure_spans(canvas: Canvas, spans: list[TextSpan], size: float) -> float:
    return sum(canvas.measure_text(text, size) for text, _ in spans)


@cache_region
def draw_rules_panel(
    canvas: Canvas, box: Box, title: str, goal_text: str, rules: str, hint: str = ""
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, title)
    widgets.draw_corner_note(canvas, box, canvas.filter_hint(hint))
    goal_box, rules_box = widgets.get_card_body(box).split_rows([2, 3])
    canvas.draw_text(goal_text, goal_box.centre, theme.goal, 30, CENTRE, bold=True)
    widgets.draw_paragraph(canvas, rules, rules_box, theme.text, BODY + 4, CENTRE)
