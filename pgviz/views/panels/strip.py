"""The stage view's step returns panel: return, baseline and gradient sign on one step axis."""

import math
from functools import lru_cache

import numpy as np

from pgviz.records import Episode
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, RIGHT, Canvas, TextSpan
from pgviz.ui.charts import Plot, round_range
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.number_format import format_number, format_rounded_number, format_signed_number
from pgviz.views.panels import returns
from pgviz.views.panels.loss import LossCurve, draw_loss_card, find_loss_curve
from pgviz.views.panels.signs import draw_weight_triangles
from pgviz.views.panels.step_axis import ReferenceScale, get_reference_scale
from pgviz.views.scene import Scene, SeekStep, WorldView

LABEL_WIDTH = 122
SIGNS_HEIGHT, ACTIONS_HEIGHT = 40, 24
IMITATION_SCALE = ReferenceScale(1.0, 1.0)
MIN_COLUMN_WIDTH = 24
"""The minimum horizontal spacing of weight triangles. Long episodes are subsampled to this spacing."""


def draw_step_returns_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    if playhead := scene.playhead:
        _draw_step_returns_region(
            canvas,
            box,
            scene.view,
            playhead.episode,
            playhead.step,
            get_reference_scale(scene),
            find_loss_curve(scene),
        )
    else:
        widgets.draw_placeholder_panel(
            canvas, box, returns.TITLE, scene.loading_message or returns.DESCRIPTION
        )


@cache_region
def _draw_step_returns_region(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    episode: Episode,
    step: int,
    reference_scale: ReferenceScale,
    loss_curve: LossCurve | None,
) -> None:
    theme = canvas.theme
    if loss_curve:
        reference_scale = IMITATION_SCALE
        _draw_imitation_static_layer(canvas, box, view, episode, loss_curve)
        box = _split_steps_and_loss(box)[0]
    else:
        _draw_step_returns_static_layer(canvas, box, view, episode, reference_scale)
    plot, signs_row, actions_row = _compute_row_layout(box, episode, reference_scale)
    scrub_area = Box(
        plot.box.x, plot.box.y - 6, plot.box.width, actions_row.bottom - plot.box.y + 8
    )
    x = plot.map_x(step + 0.5)
    width = clamp(
        plot.box.width / len(episode), MIN_COLUMN_WIDTH + 6, 64 if len(episode) > 1 else 130
    )
    highlight = Box.from_centre((x, scrub_area.centre[1]), width, scrub_area.height)
    # The glyphs of the last step extend beyond the plot.
    future_area = scrub_area.trim_edges(highlight.right - scrub_area.x, right=-MIN_COLUMN_WIDTH / 2)
    if future_area.width > 0 and step < len(episode) - 1:
        canvas.draw_translucent_rect(future_area, theme.panel, 0.55)
    if _compute_step_stride(plot.box, episode) > 1:  # draw `step` over the adjacent sampled steps
        glyph_box = highlight.trim_edges(top=signs_row.y - highlight.y)
        sampled_steps = np.array(_sample_step_indices(plot.box, episode))
        for neighbour_x in plot.map_x(sampled_steps + 0.5).tolist():
            if abs(neighbour_x - x) < (width + MIN_COLUMN_WIDTH) / 2:
                canvas.draw_rect(
                    glyph_box._replace(
                        x=neighbour_x - MIN_COLUMN_WIDTH / 2, width=MIN_COLUMN_WIDTH
                    ),
                    theme.panel,
                )
        canvas.draw_rounded_rect(glyph_box, theme.raised, 7)
        canvas.draw_rect(Box(x - 1, highlight.y, 2, glyph_box.y - highlight.y), theme.muted)
        _draw_step_glyphs(canvas, box, view, episode, reference_scale, [step])
    else:
        canvas.draw_translucent_rect(highlight, theme.text, 0.13)
    values = episode.weights if episode.is_rescaled else episode.returns
    canvas.draw_circle((x, plot.map_y(values[step])), 5.5, theme.text)
    canvas.add_hotspot(scrub_area, SeekStep(plot))
    position = box.right - widgets.PADDING, widgets.get_title_y(box)
    spans = (
        [("weight +1", theme.up)] if loss_curve else _format_weight_equation(canvas, episode, step)
    )
    canvas.draw_spans(spans, position, BODY, RIGHT, bold=True)


def _split_steps_and_loss(box: Box) -> list[Box]:
    return box.split_columns([63, 37], widgets.GAP)


@cache_static_layer
def _draw_imitation_static_layer(
    canvas: Canvas, box: Box, view: WorldView, episode: Episode, loss_curve: LossCurve
) -> None:
    steps_box, loss_box = _split_steps_and_loss(box)
    canvas.clear_rect(box)
    _draw_steps_card(canvas, steps_box, view, episode, IMITATION_SCALE, "Supervised learning")
    draw_loss_card(canvas, loss_box, loss_curve)


def _format_weight_equation(canvas: Canvas, episode: Episode, step: int) -> list[TextSpan]:
    theme, weight = canvas.theme, episode.weights[step]
    value, baseline = episode.returns[step], episode.baselines[step]
    terms = [
        (f"return {format_rounded_number(value)}", theme.text),
        ("  −  ", theme.muted),
        (f"baseline {format_rounded_number(baseline)}", theme.baseline),
        (",  rescaled:  " if episode.is_rescaled else "  =  ", theme.muted),
    ]
    if episode.expected_weights is not None and episode.is_rescaled:
        expected_text = (
            f"— its return calls for {format_signed_number(episode.expected_weights[step])}"
        )
        terms = [(expected_text, theme.text), ("     the script's ", theme.get_sign_colour(weight))]
    return [*terms, (f"weight {format_signed_number(weight)}", theme.get_sign_colour(weight))]


@lru_cache(maxsize=2)
def _compute_row_layout(
    box: Box, episode: Episode, reference_scale: ReferenceScale
) -> tuple[Plot, Box, Box]:
    area = widgets.get_card_body(box).trim_edges(left=LABEL_WIDTH, top=10, right=4)
    upper_area, actions_row = area.split_bottom(ACTIONS_HEIGHT)
    chart, signs_row = upper_area.split_bottom(max(SIGNS_HEIGHT, upper_area.height / 3.6))
    y_range = returns.compute_return_range(episode, reference_scale.advantage)
    if episode.is_rescaled:
        limit = round_range(0, episode.max_abs_weight + reference_scale.weight / 2)[1]
        y_range = -limit, limit
    return Plot(chart.trim_edges(bottom=10), (0, len(episode)), y_range), signs_row, actions_row


def _compute_step_stride(area: Box, episode: Episode) -> int:
    return math.ceil(len(episode) * MIN_COLUMN_WIDTH / area.width)


def _sample_step_indices(area: Box, episode: Episode) -> range:
    """Return the indices of the steps drawn as triangles in `area`, always including the last step."""
    stride = _compute_step_stride(area, episode)
    return range((len(episode) - 1) % stride, len(episode), stride)


@cache_static_layer
def _draw_step_returns_static_layer(
    canvas: Canvas, box: Box, view: WorldView, episode: Episode, reference_scale: ReferenceScale
) -> None:
    is_compared = episode.expected_weights is not None and episode.is_rescaled
    title = "Weights against returns" if is_compared else returns.TITLE
    _draw_steps_card(canvas, box, view, episode, reference_scale, title)


def _draw_steps_card(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    episode: Episode,
    reference_scale: ReferenceScale,
    title: str,
) -> None:
    theme = canvas.theme
    plot, signs_row, actions_row = _compute_row_layout(box, episode, reference_scale)
    widgets.draw_card(canvas, box, title)
    for level in plot.y_range:
        canvas.draw_text(
            format_number(level), (plot.box.x - 12, plot.map_y(level)), theme.muted, BODY, RIGHT
        )
    left, stride = box.x + widgets.PADDING, _compute_step_stride(plot.box, episode)
    canvas.draw_rect(Box(left, signs_row.y - 1, signs_row.right - left, 1), theme.grid)
    for sign, label in ((1, "do it more"), (-1, "do it less")):
        y = plot.box.centre[1] - 11 * sign
        widgets.draw_sign_triangle(canvas, (left + 6, y), sign)
        canvas.draw_text(label, (left + 18, y), theme.get_sign_colour(sign), 15)
    if episode.is_rescaled:  # plot the weights against a zero baseline
        returns.draw_weight_bars(canvas, plot, episode)
        has_baseline = reference_scale is not IMITATION_SCALE
        plot.draw_dashed_horizontal_line(canvas, 0, theme.baseline if has_baseline else theme.grid)
    else:
        returns.draw_returns_and_baselines(canvas, plot, episode)

    y = signs_row.centre[1] - 7 * (stride > 1)
    canvas.draw_text("Gradient sign", (left, y), theme.text, BODY, bold=True)
    if stride > 1:
        canvas.draw_text(f"1 step in {stride:,}", (left, y + 18), theme.muted, 15)
    canvas.draw_text("action taken", (left, actions_row.centre[1]), theme.muted, BODY)
    _draw_step_glyphs(
        canvas, box, view, episode, reference_scale, _sample_step_indices(plot.box, episode)
    )


def _draw_step_glyphs(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    episode: Episode,
    reference_scale: ReferenceScale,
    steps: range | list[int],
) -> None:
    plot, signs_row, actions_row = _compute_row_layout(box, episode, reference_scale)
    xs = plot.map_x(np.array(steps) + 0.5)
    draw_weight_triangles(
        canvas, xs, signs_row.trim_margin(3), 22, episode.weights[steps], reference_scale.weight
    )
    for step, x in zip(steps, xs.tolist(), strict=True):
        view.draw_action_glyph(canvas, (x, actions_row.centre[1]), episode.actions[step], 21)
