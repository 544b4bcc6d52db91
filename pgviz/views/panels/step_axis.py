"""The step axis and playhead shared by the per-step panels."""

from typing import NamedTuple

import numpy as np

from pgviz.ui import widgets
from pgviz.ui.canvas import Canvas
from pgviz.ui.charts import Plot, get_page_indices
from pgviz.ui.geometry import Box, clamp
from pgviz.views.scene import Scene, SeekStep

LABEL_WIDTH = 54
STEPS_PER_PAGE = 40
"""The number of steps per page, limited so that glyphs stay legible on a projector."""


class ReferenceScale(NamedTuple):
    """Typical advantage and weight magnitudes, constant over a run so that episodes are comparable."""

    advantage: float
    """The typical magnitude of return minus baseline."""
    weight: float


def get_reference_scale(scene: Scene) -> ReferenceScale:
    """Return a scale based on `scene.view.typical_weight`, or on the run's first score if that is None."""
    assert scene.playhead
    first_score = scene.run.history.compute_returns(np.arange(min(scene.run.update_count, 1)))
    advantage = scene.view.typical_weight or float(np.abs(first_score).sum()) / 5 or 0.2
    return ReferenceScale(
        advantage, 1.0 if scene.playhead.update.settings.has_normalized_weights else advantage
    )


def get_steps_area(box: Box) -> Box:
    return widgets.get_card_body(box).trim_edges(left=LABEL_WIDTH)


def get_step_page(step: int, episode_length: int) -> range:
    """Return the range of up to `STEPS_PER_PAGE` step indices that contains `step`.

    Steps are paginated because continuous scrolling would be too fast to read.
    """
    return get_page_indices(episode_length, STEPS_PER_PAGE, step)


def draw_playhead(canvas: Canvas, plot: Plot, step: int) -> None:
    """Highlight `step` and dim the later steps."""
    box = plot.box
    left, right = plot.map_x(step), plot.map_x(step + 1)
    if right < box.right - 1:
        canvas.draw_translucent_rect(
            Box(right, box.y, box.right - right, box.height), canvas.theme.panel, 0.45
        )
    highlight = Box.from_centre(
        ((left + right) / 2, box.centre[1]), clamp(right - left, 3, 56), box.height
    )
    canvas.draw_translucent_rect(highlight, canvas.theme.text, 0.14 if highlight.width > 8 else 0.5)
    canvas.add_hotspot(box, SeekStep(plot))
