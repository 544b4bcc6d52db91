"""The layout of the lab's gradient estimate panels."""

from collections.abc import Sequence

from pgviz.app.screens.lab.exact_panels import (
    draw_bias_panel,
    draw_std_panel,
    draw_two_estimates_panel,
)
from pgviz.app.screens.lab.lambda_panel import draw_lambda_panel
from pgviz.app.screens.lab.progress_strip import STRIP_HEIGHT, draw_progress_strip
from pgviz.app.screens.lab.sample_panels import (
    draw_cosines_panel,
    draw_histogram_panel,
    draw_reference_panel,
    draw_statistics_panel,
)
from pgviz.app.screens.lab.scene import EstimatesScene
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.widgets import GAP
from pgviz.views.layout import Layout, Placement, Regions
from pgviz.worlds.bandit import BANDIT


def draw_estimates(
    canvas: Canvas, body: Box, scene: EstimatesScene, focus: Sequence[str], has_strip: bool
) -> None:
    if has_strip:
        strip, remainder = body.split_top(STRIP_HEIGHT)
        draw_progress_strip(canvas, strip, scene)
        body = remainder.trim_edges(top=GAP)
    ESTIMATES_LAYOUT.draw(canvas, body, scene, focus)


def _compute_regions(body: Box, scene: EstimatesScene) -> Regions:
    world = scene.estimator.world
    if scene.sweep:  # the λ panel replaces the cosines, whose mean is in the statistics
        left, right = body.split_columns([66, 34], GAP)
        boxes = *left.split_rows([42, 58], GAP), *right.split_rows([54, 46], GAP)
        return dict(zip(("histogram", "lambda", "figures", "reference"), boxes, strict=True))
    top, bottom = body.split_rows([54, 46], GAP)
    bottom_widths = (
        {"bias": 1, "spread": 1} if world.is_one_parameter else {"cosines": 66, "reference": 34}
    )
    if world is BANDIT:
        bottom_widths["estimates"] = 1
    boxes = *top.split_columns([66, 34], GAP), *bottom.split_columns([*bottom_widths.values()], GAP)
    return dict(zip(("histogram", "figures", *bottom_widths), boxes, strict=True))


def _is_one_parameter(scene: EstimatesScene) -> bool:
    return scene.estimator.world.is_one_parameter


def _is_network(scene: EstimatesScene) -> bool:
    return not _is_one_parameter(scene)


ESTIMATES_LAYOUT: Layout[EstimatesScene] = Layout(
    compute_regions=_compute_regions,
    placements=(
        Placement(draw_histogram_panel, "histogram"),
        Placement(draw_statistics_panel, "figures"),
        Placement(draw_bias_panel, "bias", condition=_is_one_parameter),
        Placement(draw_std_panel, "spread", condition=_is_one_parameter),
        Placement(
            draw_two_estimates_panel,
            "estimates",
            condition=lambda scene: scene.estimator.world is BANDIT,
        ),
        Placement(draw_lambda_panel, "lambda", condition=lambda scene: scene.sweep),
        Placement(draw_cosines_panel, "cosines", condition=_is_network),
        Placement(draw_reference_panel, "reference", condition=_is_network),
    ),
)
