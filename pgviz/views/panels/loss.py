"""The loss of each imitation update. It replaces the returns, which imitation does not use."""

from typing import NamedTuple

import numpy as np

from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, RIGHT, Canvas
from pgviz.ui.charts import Plot, round_range, sample_even_indices
from pgviz.ui.geometry import Box
from pgviz.views.scene import Scene
from pgviz.worlds.demonstrations import LOSS_KEY, is_imitation

MAX_POINTS = 100


class LossCurve(NamedTuple):
    """The losses of consecutive imitation updates."""

    update_range: tuple[int, int]
    """The first and the last update, which may be in the future."""
    losses: tuple[float, ...]
    displayed_update: int


def find_loss_curve(scene: Scene) -> LossCurve | None:
    """Return the curve that contains the displayed update, or None if that is not imitation."""
    if not (scene.playhead and is_imitation(update := scene.playhead.update)):
        return None
    losses = scene.run.history.metrics[LOSS_KEY]
    gaps = np.array([-1, *np.flatnonzero(np.isnan(losses)), len(losses)])
    start, stop = int(gaps[gaps < update.number].max()) + 1, int(gaps[gaps > update.number].min())
    last_update = max(stop, update.settings.imitate_until, start + 2) - 1
    return LossCurve((start, last_update), tuple(losses[start:stop].tolist()), update.number)


def draw_loss_card(canvas: Canvas, box: Box, curve: LossCurve) -> None:
    theme, (first_update, last_update) = canvas.theme, curve.update_range
    widgets.draw_card(canvas, box, "Imitation loss")
    summary = f"{curve.losses[0]:.2f} → {curve.losses[-1]:.2f}"
    position = box.right - widgets.PADDING, widgets.get_title_y(box)
    canvas.draw_text(summary, position, theme.text, BODY, RIGHT, bold=True)
    area = widgets.get_card_body(box).trim_edges(left=44, top=10, right=10, bottom=22)
    plot = Plot(area, curve.update_range, round_range(0, max(curve.losses)))
    plot.draw_y_axis(canvas)
    plot.draw_x_labels(
        canvas, [(first_update, f"update {first_update:,}"), (last_update, f"{last_update:,}")]
    )
    indices = sample_even_indices(len(curve.losses), MAX_POINTS)
    points = plot.map_points(first_update + indices, np.array(curve.losses)[indices])
    canvas.draw_polyline(points, theme.text, 2.5)
    canvas.draw_circles(points[-1:], 3.5, theme.text)
    displayed_loss = curve.losses[curve.displayed_update - first_update]
    canvas.draw_ring(
        (plot.map_x(curve.displayed_update), plot.map_y(displayed_loss)), 6, theme.text
    )


draw_loss_region = cache_region(draw_loss_card)
