"""The panels that every level has: the goal, the stars, the comparison and the advice bar."""

import math
import re
from functools import lru_cache

import numpy as np

from pgviz.app.screens.challenges import widgets as challenge_widgets
from pgviz.app.screens.challenges.scene import AttemptChip, Button, ResultScene
from pgviz.lessons.levels.level import STAR_COUNT, Outcome
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, RIGHT, Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_count
from pgviz.ui.text_layout import wrap_text
from pgviz.ui.widgets import GAP
from pgviz.views.scene import Notice

STAR_RADIUS = 15
SPARK_DIRECTIONS = np.exp(2j * np.pi * np.arange(10) / 10)[:, None].view(float)
RESULT_HEIGHT = 184
COMPARISON_HEIGHT = 70
HISTOGRAM_BIN_COUNT = 30


@lru_cache(maxsize=4)
def split_level_body(body: Box) -> tuple[Box, Box, Box]:
    """Divide `body` into the goal text, the play area and the advice bar."""
    goal, remainder = body.split_top(64)
    play_area, advice = remainder.split_bottom(84)
    return goal, play_area.trim_edges(bottom=GAP), advice


@lru_cache(maxsize=4)
def split_play_area(box: Box, stage_percent: float = 58) -> tuple[Box, Box, Box]:
    """Divide `box` into a stage on the left, and a chart above the result panel on the right."""
    stage, right = box.split_columns([stage_percent, 100 - stage_percent], GAP)
    chart, result = right.split_bottom(RESULT_HEIGHT)
    return stage, chart.trim_edges(bottom=GAP), result


@cache_region
def draw_goal_text(canvas: Canvas, box: Box, text: str) -> None:
    """Draw `text`, and highlight the last sentence (the task objective)."""
    theme, content_box = canvas.theme, box.trim_edges(left=6, right=6, bottom=6)
    canvas.draw_rect(box, theme.background)
    text = " ".join(text.split())
    font_size = challenge_widgets.find_paragraph_size(canvas, text, content_box, 22)
    max_line_count = widgets.count_fitting_lines(content_box, font_size)
    lines = wrap_text(canvas, text, content_box.width, font_size, max_line_count)
    intro_length = len(text) - len(re.split(r"(?<=[.?!]) ", text)[-1])
    for index, line in enumerate(lines):
        line_offset = index - (len(lines) - 1) / 2
        y = content_box.centre[1] + line_offset * font_size * widgets.LINE_SPACING
        canvas.draw_spans(
            [(line[:intro_length], theme.text), (line[intro_length:], theme.goal)],
            (content_box.x, y),
            font_size,
        )
        intro_length = max(intro_length - len(line) - 1, 0)


@cache_region
def draw_result_panel(canvas: Canvas, box: Box, scene: ResultScene) -> None:
    widgets.draw_card(canvas, box)
    criteria_box, comparison_box = box.split_bottom(COMPARISON_HEIGHT)
    rows = criteria_box.trim_edges(10, 8, widgets.PADDING, 2).split_rows([1] * STAR_COUNT)
    for index, row in enumerate(rows):
        _draw_star_criterion(canvas, row, scene, index)
    comparison_box = comparison_box.trim_edges(widgets.PADDING, 2, widgets.PADDING, 8)
    if scene.outcome and scene.alternatives and scene.reveal_progress == 1:
        _draw_comparison(canvas, comparison_box, scene, scene.outcome)
    else:
        text = (
            "Trying other possible answers…"
            if scene.outcome
            else "Afterwards: your result among other possible answers."
        )
        canvas.draw_text(text, comparison_box.centre, canvas.theme.muted, 15, CENTRE)


def _draw_star_criterion(canvas: Canvas, row: Box, scene: ResultScene, index: int) -> None:
    theme, level, outcome = canvas.theme, scene.level, scene.outcome
    star_progress = clamp(scene.reveal_progress * STAR_COUNT - index) if outcome else 0
    is_earned = bool(outcome and star_progress and index < outcome.star_count)
    centre, text_box = (row.x + 22, row.centre[1]), row.trim_edges(left=48)
    challenge_widgets.draw_star(canvas, centre, STAR_RADIUS, False, theme.panel)
    if is_earned:
        _draw_star_animation(canvas, centre, star_progress)
    if outcome and star_progress:
        measured_text = ", ".join(map(level.format_claim_value, outcome.claim_results[index][:2]))
        colour = theme.goal if is_earned else theme.muted
        measured_box = canvas.draw_text(
            measured_text, (row.right, row.centre[1]), colour, 18, RIGHT, bold=True
        )
        text_box = text_box.trim_edges(right=measured_box.width + 10)
    criteria = ", and ".join(map(level.format_claim, level.star_claims[index]))
    challenge_widgets.draw_fitted_paragraph(
        canvas, criteria[:1].upper() + criteria[1:], text_box, theme.text, 18
    )


def _draw_comparison(canvas: Canvas, box: Box, scene: ResultScene, outcome: Outcome) -> None:
    """Draw a histogram of the alternatives' scores, with better scores on the right, and mark `outcome`."""
    theme, level = canvas.theme, scene.level
    rank, score_text = level.get_rank(outcome), level.format_score(outcome.score)
    worse_count = sum(
        level.get_rank(other) < rank and level.format_score(other.score) != score_text
        for other in scene.alternatives
    )
    summary = (
        f"Better than {worse_count} of {format_count(len(scene.alternatives), 'simulated answer')}"
    )
    canvas.draw_text(summary, (box.x, box.y + 10), theme.text, 15, bold=True)
    label = f"{level.score_label} {score_text}"
    canvas.draw_text(label, (box.right, box.y + 10), theme.goal, 15, RIGHT)
    scores = np.array([level.get_rank(other)[1] for other in (*scene.alternatives, outcome)])
    finite_scores = scores[np.isfinite(scores)] if np.isfinite(scores).any() else np.zeros(1)
    low, high = finite_scores.min(), finite_scores.max()
    fractions = (scores.clip(low, high) - low) / (high - low or 1)
    bins = np.minimum(fractions * HISTOGRAM_BIN_COUNT, HISTOGRAM_BIN_COUNT - 1).astype(int)
    counts = np.bincount(bins[:-1], minlength=HISTOGRAM_BIN_COUNT)
    area = box.trim_edges(left=52, top=24, right=52)
    canvas.draw_text("worse", (box.x, area.bottom - 8), theme.muted, 14)
    canvas.draw_text("better", (box.right, area.bottom - 8), theme.muted, 14, RIGHT)
    canvas.draw_rect(Box(area.x, area.bottom - 1, area.width, 1), theme.muted)
    columns = area.split_columns([1] * HISTOGRAM_BIN_COUNT, 2)
    for column, count in zip(columns, counts, strict=True):
        # The square root keeps a single answer visible beside a bin that holds most of them.
        height = (column.height - 12) * math.sqrt(count / counts.max())
        canvas.draw_rect(column.split_bottom(height)[1], theme.muted)
    x = columns[bins[-1]].centre[0]
    canvas.draw_rect(Box(x - 1.5, area.y, 3, area.height), theme.goal)
    is_left = x > area.centre[0]
    position = x + (-6 if is_left else 6), area.y + 4
    canvas.draw_text("you", position, theme.goal, 14, align=is_left, bold=True)


def _draw_star_animation(canvas: Canvas, centre: Point, progress: float) -> None:
    """Draw a star with a scale overshoot and a particle burst. `progress` ranges from 0 to 1."""
    scale = min(3 * progress, 1) + 0.45 * math.sin(math.pi * progress)
    challenge_widgets.draw_star(
        canvas, centre, round(STAR_RADIUS * scale) or 1, True, canvas.theme.panel
    )
    if progress < 1:
        canvas.draw_circles(
            centre + SPARK_DIRECTIONS * (14 + 14 * progress),
            3.2 * (1 - progress),
            canvas.theme.goal,
        )


@cache_region
def draw_advice_bar(
    canvas: Canvas, box: Box, advice: Notice, button: Button, chips: tuple[AttemptChip, ...]
) -> None:
    widgets.draw_card(canvas, box)
    content_box = challenge_widgets.draw_button(canvas, box, button).trim_edges(top=4, bottom=6)
    if chips and advice.tone in ("text", "muted"):  # explanations and errors use the full height
        content_box, row = content_box.split_bottom(28)
        _draw_attempt_chips(canvas, row, chips)
    challenge_widgets.draw_fitted_paragraph(
        canvas, advice.text, content_box, getattr(canvas.theme, advice.tone), 20
    )


def _draw_attempt_chips(canvas: Canvas, box: Box, chips: tuple[AttemptChip, ...]) -> None:
    """Draw each of `chips` that fits in `box`, newest first."""
    theme, y = canvas.theme, box.centre[1]
    x = canvas.draw_text("Tried", (box.x, y), theme.muted, 15).right + 10
    for chip in reversed(chips):
        chip_box = Box(x, box.y, canvas.measure_text(chip.label, 15) + 76, box.height)
        if chip_box.right > box.right:
            break
        canvas.draw_rounded_rect(chip_box, theme.raised, 14)
        canvas.draw_text(chip.label, (x + 12, y), theme.text, 15)
        challenge_widgets.draw_star_row(
            canvas, (chip_box.right - 34, y), 7.5, chip.star_count, theme.raised
        )
        canvas.add_hotspot(chip_box, chip.binding)
        x = chip_box.right + 6
