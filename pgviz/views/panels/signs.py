"""A panel with the sign of each step's weight and of the resulting change in action probability."""

import numpy as np

from pgviz.records import Array, Episode
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box, Point
from pgviz.views.panels import step_axis
from pgviz.views.scene import Scene, WorldView

TITLE = "Gradient sign, step by step"
DESCRIPTION = "A positive weight encourages the chosen action; a negative one discourages it."
ROW_HEIGHT = 19


def draw_signs_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    if playhead := scene.playhead:
        _draw_signs_region(
            canvas,
            box,
            scene.view,
            playhead.episode,
            playhead.step,
            step_axis.get_reference_scale(scene).weight,
        )
    else:
        widgets.draw_placeholder_panel(canvas, box, TITLE, scene.loading_message or DESCRIPTION)


@cache_region
def _draw_signs_region(
    canvas: Canvas, box: Box, view: WorldView, episode: Episode, step: int, typical_weight: float
) -> None:
    page = step_axis.get_step_page(step, len(episode))
    _draw_signs_static_layer(canvas, box, view, episode, page, typical_weight)
    step_axis.draw_playhead(canvas, _make_signs_plot(box, page), step)


def _make_signs_plot(box: Box, page: range) -> Plot:
    return Plot(step_axis.get_steps_area(box), (page.start, page.stop), (0, 1))


@cache_static_layer
def _draw_signs_static_layer(
    canvas: Canvas, box: Box, view: WorldView, episode: Episode, page: range, typical_weight: float
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, TITLE)
    plot = _make_signs_plot(box, page)
    entries: list[widgets.LegendEntry] = [
        ("up", theme.up, "encouraged"),
        ("down", theme.down, "discouraged"),
    ]
    if len(page) < len(episode):
        page_label = f"steps {page.start + 1:,}–{page.stop:,}, magnified"
        entries.insert(0, ("none", theme.muted, page_label))
    widgets.draw_legend(canvas, box, entries)

    labels = ["result", "action", "θ pull"] if view.world.is_one_parameter else ["result", "action"]
    row_height = max(ROW_HEIGHT, plot.box.height / 6)
    marker_size = min(0.55 * row_height, 0.7 * plot.box.width / len(page), 20)
    weights_box, strip = plot.box.split_bottom(row_height * len(labels))
    steps = np.array(page)
    row_ys = [
        weights_box.centre[1],
        *(row.centre[1] for row in strip.split_rows([1] * len(labels))),
    ]
    for label, y in zip(["push", *labels], row_ys, strict=True):
        plot.draw_y_label(canvas, y, label)

    size, xs = min(plot.box.width / len(page) * 0.8, 24), plot.map_x(steps + 0.5)
    draw_weight_triangles(
        canvas, xs, weights_box.trim_margin(2), size, episode.weights[steps], typical_weight
    )
    change_signs = np.sign(episode.probability_changes[steps])
    _draw_signed_triangles(
        canvas,
        xs,
        row_ys[1] + 0.42 * marker_size * change_signs,
        marker_size,
        0.85 * marker_size * change_signs,
    )
    for step, x in zip(page, xs.tolist(), strict=True):
        action = episode.actions[step]
        view.draw_action_glyph(canvas, (x, row_ys[2]), action, min(size, 1.7 * marker_size))
        if view.world.is_one_parameter:
            score = action - episode.policy_before[step, 1]
            _draw_gradient_sign(canvas, (x, row_ys[3]), episode.weights[step] * score)


def draw_weight_triangles(
    canvas: Canvas, xs: Array, row: Box, width: float, weights: Array, typical_weight: float
) -> None:
    """Draw `weights` as triangles.

    The height is about half of `row.height` at `typical_weight`, and saturates at `row.height`.
    """
    fractions = np.abs(weights) / (np.abs(weights) + typical_weight)
    # The minimum height keeps the sign visible.
    heights = np.sign(weights) * (4 + (row.height - 4) * fractions).round()
    _draw_signed_triangles(canvas, xs, row.centre[1] + heights / 2, width, heights)


def _draw_signed_triangles(
    canvas: Canvas, xs: Array, ys: Array | float, width: float, heights: Array
) -> None:
    """Draw an upward or downward triangle for each of the signed `heights`, or a ring for a zero height."""
    theme = canvas.theme
    for x, y, height in np.column_stack(np.broadcast_arrays(xs, ys, heights)).tolist():
        if height:
            canvas.draw_triangle((x, y), width, height, theme.get_sign_colour(height))
        else:
            canvas.draw_ring((x, y), 3.5, theme.muted)


def _draw_gradient_sign(canvas: Canvas, position: Point, gradient: float) -> None:
    """Draw the sign of `gradient` (weight × score) in the colour of the action whose probability
    increases.
    """
    if gradient:
        widgets.draw_sign_symbol(
            canvas, position, gradient, canvas.theme.actions[int(gradient > 0)]
        )
    else:
        canvas.draw_ring(position, 3.5, canvas.theme.muted)
