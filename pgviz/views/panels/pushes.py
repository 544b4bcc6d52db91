"""The stage view's panel for a one-parameter policy: the steps' terms of Δθ, summed as the episode
plays, above the action probabilities that the sum changes.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgviz.records import Array
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, LEFT, RIGHT, Canvas
from pgviz.ui.geometry import Box, ease_in_out, lerp
from pgviz.ui.number_format import format_signed_number
from pgviz.ui.theme import Colour
from pgviz.views.contributions import DECIMAL_COUNT, Contributions, compute_contributions
from pgviz.views.panels import probabilities
from pgviz.views.scene import Playhead, Scene, WorldView

TITLE = "Pushes add up"
LABEL_WIDTH = 100
PROBABILITIES_HEIGHT = 66
MIN_SEGMENT_WIDTH = 4
"""The minimum width of a step's segment that is separated from the next segment."""
REMAINDER_END = 0.35
"""The `Playhead.end_progress` at which `Contributions.remainder` has been added to the sum."""


class Rows(NamedTuple):
    """The tracks of the bars. Zero is at the centre of each."""

    actions: list[Box]
    remainder: Box | None
    total: Box
    probabilities: Box


def draw_pushes_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    assert scene.stage_playhead
    _draw_pushes_region(canvas, box, scene.view, scene.stage_playhead)


@cache_region
def _draw_pushes_region(canvas: Canvas, box: Box, view: WorldView, playhead: Playhead) -> None:
    action_names = view.world.actions
    terms = compute_contributions(playhead.update, playhead.episode)
    rows = _compute_rows(box, terms.has_remainder)
    _draw_pushes_static_layer(canvas, box, action_names, rows, _get_remainder_label(terms))
    _draw_action_counts(canvas, rows, action_names, playhead)
    # A minimum range keeps the terms of one-step episodes comparable with each other.
    typical_term = (view.typical_weight or 0) * terms.update.settings.lr / len(terms.update.lengths)
    scale = (rows.total.width / 2 - 16) / (max(terms.max_magnitude, 0.7 * typical_term) or 1)
    magnitudes = terms.interpolate_magnitudes(playhead.position)
    for action, direction in np.argwhere(magnitudes).tolist():
        boundaries = terms.cumulative_magnitudes[action, direction, : playhead.step + 1]
        _draw_segmented_bar(
            canvas,
            rows.actions[action],
            scale * np.append(boundaries, magnitudes[action, direction]),
            2 * direction - 1,
            weight_sign=1 if action == direction else -1,
            is_highlighted=not (playhead.is_fast or playhead.end_progress),
        )
    remainder = terms.remainder * ease_in_out(playhead.end_progress / REMAINDER_END)
    if rows.remainder and playhead.end_progress:
        _draw_sum(canvas, rows.remainder, remainder, scale, format_signed_number(remainder))
    elif rows.remainder:
        position = rows.remainder.centre[0] + 10, rows.remainder.centre[1]
        canvas.draw_text("added at the end", position, canvas.theme.muted, 15)
    if playhead.end_progress >= REMAINDER_END:
        _draw_sum(canvas, rows.total, terms.total, scale, _format_total(terms), is_bold=True)
    else:
        total = round(float(np.diff(magnitudes).sum()) + remainder, DECIMAL_COUNT)
        _draw_sum(canvas, rows.total, total, scale, f"{format_signed_number(total)} so far")
    _draw_probabilities(canvas, rows.probabilities, action_names, playhead)


@lru_cache(maxsize=4)
def _compute_rows(box: Box, has_remainder: bool) -> Rows:
    body = widgets.get_card_body(box)
    tracks, footer = body.split_bottom(PROBABILITIES_HEIGHT + 0.3 * max(body.height - 154, 0))
    left, right, *others, total = tracks.trim_edges(left=LABEL_WIDTH, bottom=5).split_rows(
        [1] * (3 + has_remainder)
    )
    return Rows([left, right], others[0] if others else None, total, footer)


def _get_remainder_label(terms: Contributions) -> str:
    if terms.update.settings.entropy:
        return "all the rest" if len(terms.update.lengths) > 1 else "entropy"
    return "other tries"


def _format_total(terms: Contributions) -> str:
    total = format_signed_number(terms.total)
    return f"{total}, but held" if terms.update.settings.hold else f"the update: {total}"


@cache_static_layer
def _draw_pushes_static_layer(
    canvas: Canvas, box: Box, action_names: tuple[str, ...], rows: Rows, remainder_label: str
) -> None:
    theme, left, zero_x = canvas.theme, rows.probabilities.x, rows.total.centre[0]
    title_y = widgets.get_title_y(box)
    widgets.draw_card(canvas, box, TITLE)
    canvas.draw_rounded_rect(
        rows.total.trim_edges(left=-LABEL_WIDTH - 6, right=-6), theme.background, 7
    )
    canvas.draw_rect(Box(zero_x - 1, title_y - 8, 2, rows.total.bottom - title_y + 8), theme.muted)
    for action, name in enumerate(action_names):
        sign, colour = 2 * action - 1, theme.actions[action]
        label = canvas.draw_text(
            f"more {name}", (zero_x + 10 * sign, title_y), colour, BODY, 1 - action
        )
        tail_x = zero_x + sign * (label.width + 17)
        canvas.draw_arrow((tail_x, title_y), (tail_x + 20 * sign, title_y), colour)
    if rows.remainder:
        canvas.draw_text(remainder_label, (left, rows.remainder.centre[1]), theme.muted, BODY)
    canvas.draw_text("sum", (left, rows.total.centre[1]), theme.text, BODY, bold=True)
    position = left, _split_probabilities_box(rows.probabilities)[0].centre[1]
    canvas.draw_text(probabilities.TITLE, position, theme.text, BODY, bold=True)


def _draw_action_counts(
    canvas: Canvas, rows: Rows, action_names: tuple[str, ...], playhead: Playhead
) -> None:
    """Label each action's row with the number of times that it has been chosen so far."""
    counts = np.bincount(playhead.episode.actions[: playhead.step + 1], minlength=2).tolist()
    for action, row in enumerate(rows.actions):
        label = f"{action_names[action]} × {counts[action]:,}"
        position = rows.probabilities.x, row.centre[1]
        canvas.draw_text(label, position, canvas.theme.actions[action], BODY)


def _draw_segmented_bar(
    canvas: Canvas,
    row: Box,
    boundaries: Array,
    sign: int,
    weight_sign: int,
    is_highlighted: bool,
) -> None:
    """Draw one segment per step, from the centre of `row` in the direction of `sign`.

    `boundaries` are the segments' distances from the centre. If `is_highlighted`, the last
    segment, which is the current step's, is drawn in the text colour.
    """
    theme, (zero_x, y) = canvas.theme, row.centre
    height, xs = min(row.height - 7, 30), zero_x + sign * (1 + boundaries)

    def draw_span(start_x: float, end_x: float, colour: Colour) -> None:
        centre = (start_x + end_x) / 2, y
        canvas.draw_rect(Box.from_centre(centre, abs(end_x - start_x), height), colour)

    draw_span(xs[0], xs[-1], theme.get_sign_colour(weight_sign))
    if is_highlighted and xs[-2] != xs[-1]:
        draw_span(xs[-2], xs[-1], theme.text)
    gap_xs = xs[:-1][(np.diff(boundaries) >= MIN_SEGMENT_WIDTH) & (boundaries[:-1] > 0)]
    edges = np.broadcast_arrays(gap_xs - 0.5, y - height / 2, gap_xs + 0.5, y + height / 2)
    canvas.draw_rects(np.column_stack(edges), theme.panel)
    widgets.draw_sign_triangle(canvas, (xs[-1] + 9 * sign, y), weight_sign)


def _draw_sum(
    canvas: Canvas, row: Box, value: float, scale: float, label: str, is_bold: bool = False
) -> None:
    """Draw `value` as an arrow from the centre of `row`, with `label` on the opposite side."""
    theme, (zero_x, y), sign = canvas.theme, row.centre, 1 if value > 0 else -1
    colour = theme.actions[value > 0] if value else theme.muted
    if value:
        # The head has a constant size, so that it stays visible and its sprite is reused.
        length, head_length = max(abs(value) * scale, 5), 10
        if (shaft_length := length - head_length) > 0:
            shaft = Box.from_centre(
                (zero_x + sign * (1 + shaft_length / 2), y), shaft_length + 1, 8
            )
            canvas.draw_rect(shaft, colour)
        head = np.array([(0, 0), (-1, 1), (-1, -1)]) * (sign * round(min(length, head_length)), 9)
        canvas.draw_polygon(head, (zero_x + sign * (1 + length), y), colour)
    align = RIGHT if sign > 0 else LEFT
    canvas.draw_text(label, (zero_x - 10 * sign, y), colour, 15, align, is_bold)


def _split_probabilities_box(box: Box) -> list[Box]:
    """Return the boxes of the title, the labels and the bar."""
    return box.trim_edges(bottom=2).split_rows([24, 26, 14])


def _draw_probabilities(
    canvas: Canvas, box: Box, action_names: tuple[str, ...], playhead: Playhead
) -> None:
    """Draw the policy as one bar that is divided between the two actions."""
    theme, episode = canvas.theme, playhead.episode
    title_row, label_row, track = _split_probabilities_box(box)
    before, after = episode.policy_before[0].tolist(), episode.policy_after[0].tolist()
    probabilities.draw_update_note(
        canvas, (box.right, title_row.centre[1]), probabilities.is_opposed_by_update(playhead)
    )
    left_width = track.width * lerp(before[0], after[0], playhead.update_progress)
    bars = track._replace(width=left_width), track.trim_edges(left=left_width)
    for action, (name, bar) in enumerate(zip(action_names, bars, strict=True)):
        if bar.width >= 0.5:
            canvas.draw_rounded_rect(bar, theme.actions[action], 4)
        spans, change = probabilities.format_probability_change(
            theme, before[action], after[action]
        )
        arrow = " ▲" if change > 0 else " ▼" if change else ""
        canvas.draw_spans(
            [(f"{name} ", theme.actions[action]), *spans, (arrow, theme.get_sign_colour(change))],
            (label_row.right if action else label_row.x, label_row.centre[1]),
            BODY,
            action,
            bold=True,
        )
    tick = track.x + after[0] * track.width, track.centre[1]
    canvas.draw_rect(Box.from_centre(tick, 2.5, track.height + 4), theme.text)
