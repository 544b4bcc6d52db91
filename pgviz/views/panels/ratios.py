"""A plot of PPO's probability ratio for each step and epoch, with the clip range."""

import math

import numpy as np

from pgviz.records import Array, Clipping, Episode, Update
from pgviz.ui import sprites, widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import RIGHT, Canvas
from pgviz.ui.charts import Plot, round_range, sample_even_indices
from pgviz.ui.geometry import Box, Points, clamp, ease_in_out, lerp, make_triangle_outline
from pgviz.ui.number_format import format_rounded_number
from pgviz.views.scene import Playhead, Scene

FOOTER_HEIGHT = 22
MIN_STEP_WIDTH = 3.8
MAX_PLOTTED_RATIO = 5


def draw_ratios_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    playhead = scene.playhead
    assert playhead
    _draw_ratios_region(
        canvas, box, playhead.update, playhead.episode, get_displayed_epoch(playhead)
    )


def get_displayed_epoch(playhead: Playhead) -> float:
    """Return a fractional epoch index that is proportional to `playhead.position` in the episode."""
    assert playhead.episode.ratios is not None
    epoch_count = len(playhead.episode.ratios) - 1
    return round(clamp(playhead.position / len(playhead.episode)) * epoch_count, 2)


def interpolate_ratios(ratios: Array, epoch: float) -> Array:
    """Return row `epoch` of `ratios`. The second half of each epoch eases towards the next row."""
    index = int(epoch)
    next_index = min(index + 1, len(ratios) - 1)
    return lerp(ratios[index], ratios[next_index], ease_in_out((epoch - index - 0.5) * 2))


@cache_region
def _draw_ratios_region(
    canvas: Canvas, box: Box, update: Update, episode: Episode, epoch: float
) -> None:
    assert episode.ratios is not None
    settings, ratios = update.settings, episode.ratios
    chart, _ = widgets.get_card_body(box).split_bottom(FOOTER_HEIGHT)
    half_range = 0.3 if math.isinf(settings.epsilon) else 1.4 * settings.epsilon
    # Use the 2nd and 98th percentiles of `ratios`. Outliers are clamped to the plot's edge.
    low, high = np.sort(ratios, axis=None)[[ratios.size // 50, -1 - ratios.size // 50]]
    y_range = max(0, min(1 - half_range, low)), min(max(1 + half_range, high), MAX_PLOTTED_RATIO)
    plot = Plot(chart.trim_edges(36, 8, 6, 24), (0, len(episode)), round_range(*y_range))
    _draw_ratios_static_layer(canvas, box, plot, settings.epsilon)

    steps = sample_even_indices(len(episode), int(plot.box.width / MIN_STEP_WIDTH))
    current_ratios = interpolate_ratios(ratios[:, steps], epoch)
    weights, points = episode.weights[steps], plot.map_points(steps + 0.5, current_ratios)
    is_clipped = Clipping.is_clipped(current_ratios, weights, settings.epsilon)
    draw_step_markers(canvas, points, weights, is_clipped, clamp(plot.box.height / 200, 1, 1.4))
    draw_epoch_footer(canvas, box, update, epoch)


def draw_step_markers(
    canvas: Canvas, points: Points, weights: Array, is_clipped: Array, marker_scale: float
) -> None:
    """Draw a triangle for the sign of each of `weights`, with a ring where `is_clipped`."""
    theme = canvas.theme
    canvas.draw_circles(points[is_clipped], 7 * marker_scale, theme.text)
    canvas.draw_circles(points[is_clipped], 5.2 * marker_scale, theme.panel)
    for sign in (1, -1):
        outline = make_triangle_outline(7, 6 * sign) * marker_scale * canvas.scale
        marker = sprites.make_polygon(outline, theme.get_sign_colour(sign))
        canvas.draw_sprites(marker, points[sign * weights > 0] + (0, 2.4 * marker_scale * sign))


def draw_epoch_footer(canvas: Canvas, box: Box, update: Update, epoch: float) -> None:
    """Draw the epoch number, the KL divergence and the clipped fraction at the bottom of `box`."""
    assert update.clipping
    theme, epoch_index, epoch_count = canvas.theme, int(epoch), len(update.clipping.kl) - 1
    _, footer = widgets.get_card_body(box).split_bottom(FOOTER_HEIGHT)
    epoch_label = (
        f"Epoch {epoch_index + 1} of {epoch_count}"
        if epoch_index < epoch_count
        else "After the update"
    )
    clip_label = f"{update.clipping.clip_fraction[epoch_index]:.0%} of the batch clipped"
    if update.settings.clip == "off":
        clip_label = "no clip"
    canvas.draw_text(epoch_label, (footer.x, footer.centre[1]), theme.text, 15)
    kl = format_rounded_number(round(float(update.clipping.kl[epoch_index]), 5))
    canvas.draw_text(
        f"KL {kl}  ·  {clip_label}", (footer.right, footer.centre[1]), theme.muted, 15, RIGHT
    )


@cache_static_layer
def _draw_ratios_static_layer(canvas: Canvas, box: Box, plot: Plot, epsilon: float) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "Probability ratio")
    if not math.isinf(epsilon):
        top, bottom = plot.map_y(np.array([1 + epsilon, 1 - epsilon]))
        band_colour = theme.fade_colour(theme.muted, 0.2)
        canvas.draw_rect(Box(plot.box.x, top, plot.box.width, bottom - top), band_colour)
        widgets.draw_legend(
            canvas, box, [("block", band_colour, "1 ± ε"), ("ring", theme.text, "clipped")]
        )
    plot.draw_y_axis(canvas)
    plot.draw_horizontal_line(canvas, 1, theme.muted)
    step_count = plot.x_range[1]
    plot.draw_x_labels(
        canvas,
        [
            (0, "1"),
            (step_count / 2, "step: ▲ encourages, ▼ discourages"),
            (step_count, f"{step_count:,}"),
        ],
    )
