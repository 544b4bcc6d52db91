"""The game screen's layouts, for the stage view and the instruments view."""

from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.layout import (
    Layout,
    Placement,
    compute_dashboard_regions,
    compute_stage_regions,
)
from pgviz.views.panels.caption import draw_caption_panel, draw_rules_panel
from pgviz.views.panels.live import LiveScene, draw_live_stage_panel, draw_scoreboard_panel
from pgviz.views.panels.probabilities import draw_probabilities_panel
from pgviz.views.panels.returns import draw_returns_panel
from pgviz.views.panels.signs import draw_signs_panel
from pgviz.views.panels.stage import (
    draw_frameless_stage_panel,
    draw_stage_panel,
)
from pgviz.views.panels.strip import draw_step_returns_panel
from pgviz.views.scene import WorldView


def draw_instructions_panel(canvas: Canvas, box: Box, scene: LiveScene) -> None:
    goal_text = scene.view.player_goal_text or scene.view.goal_text
    instructions = canvas.filter_hint(scene.view.play_instructions)
    draw_rules_panel(canvas, box, "What you want", goal_text, instructions)


STAGE_LAYOUT: Layout[LiveScene] = Layout(
    compute_regions=lambda body, _: compute_stage_regions(body, inset_size=WorldView.inset_size),
    placements=(
        Placement(draw_live_stage_panel, "stage", condition=lambda scene: scene.attempt),
        Placement(draw_frameless_stage_panel, "stage", condition=lambda scene: not scene.attempt),
        Placement(draw_caption_panel, "caption"),
        Placement(draw_instructions_panel, "panels", condition=lambda scene: scene.attempt),
        Placement(draw_step_returns_panel, "strip", condition=lambda scene: not scene.attempt),
        Placement(
            draw_probabilities_panel, "probabilities", condition=lambda scene: not scene.attempt
        ),
        Placement(draw_scoreboard_panel, "inset"),
    ),
)
INSTRUMENTS_LAYOUT: Layout[LiveScene] = Layout(
    compute_regions=lambda body, scene: compute_dashboard_regions(body, scene.view),
    placements=(
        Placement(draw_live_stage_panel, "stage", condition=lambda scene: scene.attempt),
        Placement(draw_stage_panel, "stage", condition=lambda scene: not scene.attempt),
        Placement(draw_returns_panel, "returns"),
        Placement(draw_signs_panel, "signs"),
        Placement(draw_probabilities_panel, "probabilities"),
        Placement(draw_scoreboard_panel, "world and curve"),
    ),
)
