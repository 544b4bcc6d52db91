"""The chart of a `KnobLevel`: the runs' scores, or the objective at each p that was tried."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pgviz.app.screens.challenges.campaign import Attempt
from pgviz.app.screens.challenges.knobs.paced_trial import PacedTrial
from pgviz.app.screens.challenges.widgets import draw_run_curves
from pgviz.lessons.levels.knobs.level import KnobLevel
from pgviz.lessons.levels.level import STAR_COUNT
from pgviz.records import Array
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_snapshot
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.charts import Plot, Range, round_range
from pgviz.ui.geometry import Box, clamp, lerp
from pgviz.ui.number_format import format_count, format_number
from pgviz.views.scene import SetProbability
from pgviz.worlds.one_parameter import ExactObjective

MIN_PLOTTED_SCORE = -1e30
"""The lower bound on plotted scores. Replaces −∞ so that interpolation stays finite."""
MAX_LINE_COUNT = 20
"""The maximum number of runs drawn as lines, to limit overlap. Every run is drawn as a dot."""
DOT_AREA_WIDTH = 64
"""The width of the chart area for per-run score markers. Overlapping markers are offset in x."""
LABEL_HEIGHT = 16


@dataclass(frozen=True, eq=False)
class Curves:
    """A trial's score curves up to the displayed position."""

    budget_used: Array
    """The amount of the budget used at each point."""
    scores: Array
    """Scores of shape (points, runs)."""
    displayed_run_index: int


@cache_snapshot(
    lambda paced_trial: (
        paced_trial.position,
        paced_trial.displayed_run_index,
        bool(len(paced_trial.trial.scores)),
    )
)
def get_curves_snapshot(paced_trial: PacedTrial) -> Curves:
    trial, round_index = paced_trial.trial, int(paced_trial.position)
    # A frozen policy's exact score is constant, so plot the runs' empirical averages instead.
    scores = (
        trial.cumulative_means if paced_trial.displayed_run.initial_settings.hold else trial.scores
    ).clip(min=MIN_PLOTTED_SCORE)

    def truncate_at_position(values: Array) -> Array:
        if round_index + 1 >= len(values):
            return values
        fraction = paced_trial.position - round_index
        last_point = lerp(values[round_index], values[round_index + 1], fraction)
        return np.concatenate([values[: round_index + 1], [last_point]])

    budget_used = truncate_at_position(trial.round_budgets[: len(scores)])
    return Curves(budget_used, truncate_at_position(scores), paced_trial.displayed_run_index)


@cache_region
def draw_score_curves(
    canvas: Canvas,
    box: Box,
    level: KnobLevel,
    curves: Curves | None,
    previous_attempt: Attempt | None,
) -> None:
    theme, run_count = canvas.theme, level.spec.runs
    widgets.draw_card(canvas, box, f"The scores of {format_count(run_count, 'run')}")
    thresholds = _get_star_thresholds(level)
    scores = curves.scores if curves else np.zeros((0, run_count))
    previous_scores = (
        previous_attempt.details[:, None].clip(min=MIN_PLOTTED_SCORE)
        if previous_attempt
        else scores[:0, :1]
    )
    area = widgets.get_card_body(box).trim_edges(52, 8, DOT_AREA_WIDTH + 52, 24)
    plot = Plot(area, (0, level.budget), _compute_score_range(thresholds, scores, previous_scores))
    wide_plot = Plot(area.trim_edges(right=-DOT_AREA_WIDTH - 6), (0, 1), plot.y_range)
    if previous_attempt or len(scores):
        wide_plot.draw_y_axis(canvas)
        plot.draw_vertical_line(canvas, level.budget, theme.grid, 2)
    else:  # no scores yet, so the y-axis has no range
        text = "Each run will draw its score here as it learns."
        canvas.draw_text(text, (box.centre[0], area.bottom - 16), theme.muted, 16, CENTRE)
    plot.draw_x_labels(
        canvas, [(0, "0"), (level.budget, format_count(level.budget, level.budget_unit))]
    )
    legend_entries: list[widgets.LegendEntry] = []
    if previous_attempt:
        canvas.draw_dashed_line(
            plot.map_points(level.get_round_budgets(), previous_scores[:, 0]), theme.muted, 2
        )
        legend_entries.append(("dashes", theme.muted, "last try"))
    if curves and len(scores):
        draw_run_curves(canvas, plot, curves.budget_used, scores[:, :MAX_LINE_COUNT], theme.text)
        canvas.draw_polyline(
            plot.map_points(curves.budget_used, scores.mean(axis=1)), theme.text, 2.5
        )
        legend_entries.append(("line", theme.text, "mean"))
        legend_entries.append(("ring", theme.text, "robot shown"))
    _draw_star_thresholds(canvas, wide_plot, thresholds)
    if curves and len(scores):
        _draw_run_dots(canvas, plot, plot.map_x(curves.budget_used[-1]) + 4, curves)
    widgets.draw_legend(canvas, box, legend_entries)


def _draw_run_dots(canvas: Canvas, plot: Plot, left: float, curves: Curves) -> None:
    """Draw a dot at each run's latest score, starting at x = `left`, and circle the displayed run."""
    ys = plot.map_y(curves.scores[-1])
    bins = ys // 6
    bin_offsets = np.tril(bins[:, None] == bins, -1).sum(axis=1)
    positions = np.column_stack([left + 4 + (DOT_AREA_WIDTH - 8) * bin_offsets / len(ys), ys])
    canvas.draw_circles(positions, 4 if len(ys) <= MAX_LINE_COUNT else 3, canvas.theme.text)
    canvas.draw_ring(tuple(positions[curves.displayed_run_index]), 8, canvas.theme.text, 2)


@cache_region
def draw_objective_chart(
    canvas: Canvas,
    box: Box,
    level: KnobLevel,
    p: float,
    curves: Curves | None,
    attempts: tuple[Attempt, ...],
) -> None:
    """Plot the mean score of each of `attempts` against p, and J(p) after a `STAR_COUNT`-star attempt."""
    theme, world, thresholds = canvas.theme, level.world, _get_star_thresholds(level)
    widgets.draw_card(canvas, box, "The average score at each probability that you try")
    objective = ExactObjective(world.get_rules(), step_limit=level.settings.effective_max_steps)
    probabilities = np.linspace(0, 1, 101)
    low, high = round_range(
        *_compute_extent([*thresholds, *objective.compute_value([level.initial_moves["p"], 0.5])])
    )
    area = widgets.get_card_body(box).trim_edges(52, 8, 52, 50)
    plot = Plot(area, (0, 1), (low, high + (high - low) / 12))
    plot.draw_y_axis(canvas)
    _draw_star_thresholds(canvas, plot, thresholds)
    is_won = any(attempt.outcome.star_count == STAR_COUNT for attempt in attempts)
    if level.settings.hold and is_won:
        is_in_range = (objective_values := objective.compute_value(probabilities)) >= low
        canvas.draw_polyline(
            plot.map_points(probabilities[is_in_range], objective_values[is_in_range]),
            theme.muted,
            2.5,
        )
    plot.draw_vertical_line(canvas, p, theme.fade_colour(theme.actions[1], 0.6), 2)
    for attempt in attempts:
        point = tuple(plot.map_points(attempt.moves["p"], attempt.details[-1])[0])
        if attempt.details[-1] < low:
            canvas.draw_arrow((point[0], point[1] - 16), point, theme.text, 3)
        else:
            canvas.draw_circle(point, 7 if attempt is attempts[-1] else 4.5, theme.text)
    if curves and len(curves.scores):
        _draw_run_dots(canvas, plot, plot.map_x(p) - 4, curves)
    _draw_probability_slider(canvas, plot, p, world.actions)
    canvas.add_hotspot(widgets.get_card_body(box), SetProbability(plot))


def _draw_probability_slider(
    canvas: Canvas, plot: Plot, p: float, actions: tuple[str, ...]
) -> None:
    theme, y = canvas.theme, plot.box.bottom + 17
    track = Box(plot.box.x, y - 4, plot.box.width, 8)
    canvas.draw_rounded_rect(track, theme.grid, 4)
    label = f"{actions[1]} {p:.0%}"
    handle = Box.from_centre((plot.map_x(p), y), 100, 26)
    canvas.draw_rounded_rect(handle, theme.actions[1], 13)
    canvas.draw_text(label, handle.centre, theme.panel, 16, CENTRE, bold=True)
    for action_index, action in enumerate(actions):
        point = plot.map_x(action_index), y + 24
        canvas.draw_text(
            f"always {action}", point, theme.actions[action_index], 15, align=action_index
        )


def _get_star_thresholds(level: KnobLevel) -> dict[float, int]:
    """Map each score threshold in `level.star_claims` to the highest star number with that threshold."""
    thresholds = {}
    for star_count, claims in enumerate(level.star_claims, 1):
        for claim in claims:
            is_about_score = claim.run_count or claim.left == "score"
            if is_about_score and claim.right not in ("score", "p", "best"):
                score = level.world.goal if claim.right == "goal" else float(claim.right)
                if math.isfinite(score):
                    thresholds[score] = star_count
    return thresholds


def _draw_star_thresholds(canvas: Canvas, plot: Plot, thresholds: Mapping[float, int]) -> None:
    """Draw a dashed line at each of `thresholds`, moving overlapping labels down.

    Each label shows the star count, or the score if there is only one threshold.
    """
    theme, y = canvas.theme, -math.inf
    for score in sorted(thresholds, reverse=True)[:STAR_COUNT]:
        plot.draw_dashed_horizontal_line(canvas, score, theme.goal)
        y = max(plot.map_y(score), y + LABEL_HEIGHT)
        label = "★" * thresholds[score] if len(thresholds) > 1 else format_number(score)
        canvas.draw_text(label, (plot.box.right + 6, y), theme.goal, 14)


def _compute_extent(values: list[float]) -> Range:
    return (min(values), max(values)) if values else (0, 1)


def _compute_score_range(thresholds: Mapping[float, int], *curves: Array) -> Range:
    """Return a y-range that covers `thresholds` and the first scores of `curves`, with a margin.

    Outliers extend the range by at most 1.2 times its length on each side.
    """
    initial_scores = [float(scores[0].mean()) for scores in curves if len(scores)]
    low, high = _compute_extent(
        [*thresholds, *(score for score in initial_scores if score > MIN_PLOTTED_SCORE / 1e6)]
    )
    margin = (high - low) * 1.2 or math.inf
    extremes = [
        float(value) for curve in curves if len(curve) for value in (curve.min(), curve.max())
    ]
    extremes = [
        clamp(value, low - margin, high + margin)
        for value in extremes
        if value > MIN_PLOTTED_SCORE / 1e6
    ]
    low, high = round_range(*_compute_extent([low, high, *extremes]))
    return low - (high - low) / (25 if extremes else 3), high + (high - low) / 25
