"""The layouts of the run screen: the stage view and the instruments view."""

from collections.abc import Callable

from pgviz.lessons.lesson import PanelMode
from pgviz.records import Update
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.layout import (
    Layout,
    Placement,
    Regions,
    compute_dashboard_regions,
    compute_stage_regions,
)
from pgviz.views.panels.caption import draw_caption_panel
from pgviz.views.panels.clip import draw_clip_panel
from pgviz.views.panels.curve import draw_curve_panel
from pgviz.views.panels.gallery import draw_gallery_panel
from pgviz.views.panels.group import draw_group_panel
from pgviz.views.panels.maths import draw_formula_panel
from pgviz.views.panels.network import can_inspect_policy, draw_network_panel
from pgviz.views.panels.objective import draw_hill_panel
from pgviz.views.panels.probabilities import draw_probabilities_panel
from pgviz.views.panels.pushes import draw_pushes_panel
from pgviz.views.panels.ratios import draw_ratios_panel
from pgviz.views.panels.returns import draw_returns_panel
from pgviz.views.panels.score import draw_score_panel
from pgviz.views.panels.signs import draw_signs_panel
from pgviz.views.panels.stage import draw_frameless_stage_panel, draw_stage_panel
from pgviz.views.panels.strip import draw_step_returns_panel
from pgviz.views.panels.word_scores import draw_word_scores_panel
from pgviz.views.scene import Scene, WorldView
from pgviz.worlds.words import WORDS
from pgviz.worlds.world import World

Panel = Callable[[Canvas, Box, Scene], None]


def list_panel_modes(world: World, update: Update) -> list[PanelMode]:
    """Return the modes of the world panel that are available for `update`, the most informative first."""
    availability: dict[PanelMode, bool] = {
        "clip": update.clipping is not None,
        "ratios": update.clipping is not None,
        "policy": True,
        "learned": bool(world.image_shape) and can_inspect_policy(update),
        "critic": update.settings.is_critic_used and not world.is_one_parameter,
        "group": update.settings.method_info.has_group_baseline,
        "scores": world.name == WORDS.name,
        "network": can_inspect_policy(update),
    }
    return [mode for mode, is_available in availability.items() if is_available]


def draw_world_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    scene.view.draw_panel(canvas, box, scene)


def draw_critic_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    scene.view.draw_critic_panel(canvas, box, scene)


def compute_run_stage_regions(body: Box, view: WorldView) -> Regions:
    return compute_stage_regions(
        body,
        view.objective_fraction,
        view.inset_size if view.has_inset else (0, 0),
        view.has_gallery,
        0.6 if view.world.is_one_parameter else 0.69,
    )


def _draw_objective(canvas: Canvas, box: Box, scene: Scene) -> None:
    draw = draw_hill_panel if scene.view.world.is_one_parameter else draw_world_panel
    draw(canvas, box, scene)


OBJECTIVE_PLACEMENT: Placement[Scene] = Placement(
    _draw_objective, "hill", condition=lambda scene: scene.view.objective_fraction
)


def _make_mode_placement(mode: PanelMode, panel: Panel) -> Placement[Scene]:
    return Placement(panel, "world", condition=lambda scene: scene.panel_mode == mode)


PANELS_BY_MODE: dict[PanelMode, Panel] = {
    "clip": draw_clip_panel,
    "ratios": draw_ratios_panel,
    "policy": draw_world_panel,
    "critic": draw_critic_panel,
    "group": draw_group_panel,
    "scores": draw_word_scores_panel,
    "learned": draw_gallery_panel,
    "network": draw_network_panel,
}
STAGE_LAYOUT: Layout[Scene] = Layout(
    compute_regions=lambda body, scene: compute_run_stage_regions(body, scene.view),
    placements=(
        Placement(draw_frameless_stage_panel, "stage"),
        Placement(draw_caption_panel, "caption"),
        Placement(draw_step_returns_panel, "strip"),
        Placement(
            draw_probabilities_panel,
            "probabilities",
            condition=lambda scene: not scene.has_pushes_panel,
        ),
        Placement(
            draw_pushes_panel, "probabilities", condition=lambda scene: scene.has_pushes_panel
        ),
        OBJECTIVE_PLACEMENT,
        Placement(draw_world_panel, "inset", condition=lambda scene: scene.view.has_inset),
        Placement(draw_gallery_panel, "gallery", condition=lambda scene: scene.view.has_gallery),
        Placement(draw_score_panel, "score"),
    ),
)
INSTRUMENTS_LAYOUT: Layout[Scene] = Layout(
    compute_regions=lambda body, scene: compute_dashboard_regions(body, scene.view),
    placements=(
        Placement(draw_formula_panel, "formula", condition=lambda scene: scene.formulas),
        Placement(draw_stage_panel, "stage", condition=lambda scene: not scene.formulas),
        Placement(draw_returns_panel, "returns", condition=lambda scene: not scene.formulas),
        Placement(draw_signs_panel, "signs", condition=lambda scene: not scene.formulas),
        Placement(draw_probabilities_panel, "probabilities"),
        *(_make_mode_placement(mode, panel) for mode, panel in PANELS_BY_MODE.items()),
        Placement(draw_curve_panel, "curve"),
        # "gallery", "strip" and "hill" have no dashboard region, and are drawn only if in `Card.focus`.
        Placement(draw_gallery_panel, "gallery", condition=lambda scene: scene.view.has_gallery),
        Placement(draw_step_returns_panel, "strip"),
        OBJECTIVE_PLACEMENT,
    ),
)
