"""A plot of reward against KL divergence in the words environment, for the optimal and trained policies."""

import math
from functools import lru_cache

import numpy as np

from pgviz.records import Array, TrainState, Update
from pgviz.settings import Settings
from pgviz.settings.corpus import count_votes
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import SMALL, Canvas
from pgviz.ui.charts import Plot, round_range
from pgviz.ui.geometry import Box, make_star_outline
from pgviz.ui.number_format import format_count, format_rounded_number
from pgviz.ui.text_layout import truncate_to_width
from pgviz.views.scene import NO_EPISODE_MESSAGE, Scene
from pgviz.worlds.language_model import PolicyOutcome
from pgviz.worlds.preferences import compute_judge_score, compute_reference_judge_score
from pgviz.worlds.words import get_language_model, get_word_scores

TITLE = "Reward against KL"
BETAS = np.geomspace(30, 0.01, 64)
"""The KL coefficients of the optimal policies that form the frontier."""
LINE_HEIGHT = 19
MAX_EVALUATED_TABLE_SIZE = 100_000
"""The maximum parameter count for which checkpoints are evaluated.

Evaluating larger policies drops frames, so only the initial and current policies are plotted.
"""


def draw_kl_frontier_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    if not (scene.playhead or scene.has_initial_policy):
        widgets.draw_placeholder_panel(
            canvas, box, TITLE, scene.loading_message or NO_EPISODE_MESSAGE
        )
        return
    settings, update = scene.run.settings, scene.playhead.update if scene.playhead else None
    checkpoints = (
        scene.checkpoints
        if math.prod(get_language_model(settings).shape) <= MAX_EVALUATED_TABLE_SIZE
        else ()
    )
    # The policy changes fastest in early updates, so the checkpoint indices are spaced exponentially.
    indices = [2**power - 1 for power in range(len(checkpoints).bit_length())]
    _draw_frontier_region(
        canvas, box, settings, update, (*(checkpoints[i] for i in indices), *checkpoints[-1:])
    )


def describe_kl_penalty(settings: Settings) -> str:
    location = "loss" if settings.method_info.has_kl_in_loss else "reward"
    return f"KL penalty in the {location}" if settings.kl else "No KL penalty"


def describe_reward_source(settings: Settings) -> str:
    if settings.word_scores:
        return "Reward: the scores that you gave"
    if settings.votes:
        return f"Reward: from the room's {format_count(count_votes(settings.votes), 'vote')}"
    return "Votes: a built-in rule, not people"


@cache_region
def _draw_frontier_region(
    canvas: Canvas,
    box: Box,
    settings: Settings,
    update: Update | None,
    checkpoints: tuple[TrainState, ...],
) -> None:
    theme, displayed_update = canvas.theme, update.number if update else 0
    frontier, optimum = _compute_frontier(settings)
    current_outcome, judge_score = evaluate_update_policy(update, settings)
    past_outcomes = [
        frontier[0],
        *(
            _evaluate_checkpoint(state, settings)
            for state in checkpoints
            if state.update_count < displayed_update
        ),
    ]
    future_outcomes = [
        _evaluate_checkpoint(state, settings)
        for state in checkpoints
        if state.update_count > displayed_update
    ]
    rewards, kls = np.transpose([*past_outcomes, current_outcome, *future_outcomes])

    # Scale the x-axis to `kls` and `optimum.kl`, so that small KL values stay visible.
    max_kl = round_range(0, max(1.5 * kls.max(), 1.5 * optimum.kl, 1))[1]
    min_reward, max_reward = _interpolate_max_reward(settings, np.array([0, max_kl]))
    y_range = round_range(min(rewards.min(), min_reward), max(rewards.max() + 1e-6, max_reward))
    notes = _format_footer_notes(settings, judge_score, is_wide=box.width > 380)
    chart = widgets.get_card_body(box).trim_edges(34, 6, 6, 26 + LINE_HEIGHT * len(notes))
    plot = Plot(chart, (0, max_kl), y_range)
    _draw_frontier_static_layer(canvas, box, plot, settings, notes)

    points = plot.map_points(kls, rewards)
    # Fade the updates after `displayed_update`, as the learning curve does.
    canvas.draw_polyline(points[len(past_outcomes) :], theme.fade_colour(theme.muted, 0.6), 1.5)
    canvas.draw_polyline(points[: len(past_outcomes) + 1], theme.text, 2)
    # Mark the evaluated checkpoints. The line interpolates linearly between checkpoints.
    canvas.draw_circles(points[: len(past_outcomes)], 2.5, theme.text)
    canvas.draw_circles(
        plot.map_points(current_outcome.kl, current_outcome.reward), 5.5, theme.text
    )


def _format_footer_notes(settings: Settings, judge_score: float, is_wide: bool) -> tuple[str, ...]:
    initial_score = compute_reference_judge_score(get_language_model(settings))
    current_text, initial_text = (
        format_rounded_number(round(s, 2)) for s in (judge_score, initial_score)
    )
    score_note = f"The judge's own score: {current_text}, from {initial_text}"
    penalty_note, source_note = describe_kl_penalty(settings), describe_reward_source(settings)
    return (
        (score_note, f"{penalty_note}. {source_note}")
        if is_wide
        else (score_note, penalty_note, source_note)
    )


@cache_static_layer
def _draw_frontier_static_layer(
    canvas: Canvas, box: Box, plot: Plot, settings: Settings, notes: tuple[str, ...]
) -> None:
    theme, max_kl, (_, optimum) = canvas.theme, plot.x_range[1], _compute_frontier(settings)
    widgets.draw_card(canvas, box, TITLE)
    widgets.draw_legend(canvas, box, [("line", theme.goal, "the best")])
    plot.draw_y_axis(canvas)
    plot.draw_x_labels(canvas, [(0, "KL 0"), (max_kl, format_rounded_number(max_kl))])
    kls = np.linspace(0, 1, 40) ** 2 * max_kl
    canvas.draw_polyline(
        plot.map_points(kls, _interpolate_max_reward(settings, kls)), theme.goal, 2
    )
    canvas.draw_polygon(
        make_star_outline(8), (plot.map_x(optimum.kl), plot.map_y(optimum.reward)), theme.goal
    )
    _, footer = widgets.get_card_body(box).split_bottom(LINE_HEIGHT * len(notes))
    for index, row in enumerate(footer.split_rows([1] * len(notes))):
        line = truncate_to_width(canvas, notes[index], row.width + SMALL, SMALL)
        canvas.draw_text(line, (row.x, row.centre[1]), theme.muted if index else theme.text)


def _interpolate_max_reward(settings: Settings, kls: Array) -> Array:
    rewards, frontier_kls = _compute_frontier(settings)[0].T
    return np.interp(kls, frontier_kls, rewards)


@lru_cache(maxsize=2)
def _compute_frontier(settings: Settings) -> tuple[Array, PolicyOutcome]:
    """Return the optimal policies' (reward, KL) pairs by increasing KL, and the optimum for
    `settings.kl`.
    """
    betas = np.array([1e9, *BETAS, max(settings.kl, BETAS[-1])])
    *frontier, optimum = get_language_model(settings).compute_optimal_outcomes(
        get_word_scores(settings), betas
    )
    return np.array(frontier), optimum


@lru_cache(maxsize=2)
def evaluate_update_policy(
    update: Update | None, settings: Settings
) -> tuple[PolicyOutcome, float]:
    """Return the outcome and mean judge score of the policy before `update`, or of the initial policy."""
    language_model = get_language_model(settings)
    policy = language_model.make_policy(update.theta_before if update else None, np.float32)
    outcome = language_model.compute_outcome(policy, get_word_scores(settings))
    return outcome, compute_judge_score(language_model, policy)


@lru_cache(maxsize=32)
def _evaluate_checkpoint(state: TrainState, settings: Settings) -> PolicyOutcome:
    language_model = get_language_model(settings)
    return language_model.compute_outcome(
        language_model.make_policy(state.policy.theta, np.float32), get_word_scores(settings)
    )
