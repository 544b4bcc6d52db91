"""The three-armed bandit view: three slot machines, beside the triangle of all policies."""

from typing import Any

from pgviz.settings import Settings
from pgviz.ui.canvas import BODY, CENTRE, Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_number
from pgviz.ui.theme import Colour, Theme
from pgviz.views.panels.simplex import draw_simplex_panel
from pgviz.views.scene import Scene
from pgviz.views.slot_machine import REEL_COUNT, SlotMachine
from pgviz.views.worlds.bandit import SlotMachinesView
from pgviz.worlds.world import World

MACHINE_SPACING, ROW_WIDTH = 184, 568
STATUS_LABELS_SIZE = 310, 84
"""The width and height of the stage panel's top left corner, which the machines avoid."""


class Bandit3View(SlotMachinesView):
    typical_weight = 0.4
    stage_height, probabilities_height = 306, 124
    objective_fraction, panel_fraction = 0.5, 0.67

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        first, second, third = map(format_number, settings.payouts)
        self.intro_lines = (
            f"Win coins. The three machines pay {first}, {second} and {third} a pull.",
            "The robot does not know that. It can only learn how often to choose each.",
        )

    def make_machines(self, box: Box) -> list[SlotMachine]:
        payouts = self.settings.payouts
        scale = round(min(box.height / 230, box.width / ROW_WIDTH), 2)
        spare_width = box.width - ROW_WIDTH * scale
        is_under_labels = box.height - 25 - 124 * scale < STATUS_LABELS_SIZE[1]
        left = box.x + clamp(STATUS_LABELS_SIZE[0] * is_under_labels, spare_width / 2, spare_width)
        coins_per_unit = REEL_COUNT / (max(map(abs, payouts)) or 1)
        return [
            SlotMachine(
                arm,
                payout,
                max(round(payout * coins_per_unit), payout > 0),
                (left + (arm * MACHINE_SPACING + 57) * scale, box.bottom - 25),
                scale,
                lever_direction=1,
            )
            for arm, payout in enumerate(payouts)
        ]

    def get_home_x(self, box: Box) -> float:
        return self.make_machines(box)[1].robot_x

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        super().draw_background(canvas, box)
        for machine, name in zip(self.make_machines(box), self.world.actions, strict=True):
            position = machine.position[0], box.bottom - 12
            canvas.draw_text(name, position, canvas.theme.text, BODY, CENTRE, bold=True)

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        draw_simplex_panel(canvas, box, scene)

    def get_action_colour(self, theme: Theme, action: Any) -> Colour:
        return theme.actions[action]

    def draw_action_glyph(self, canvas: Canvas, point: Point, action: Any, size: float) -> None:
        colour = self.get_action_colour(canvas.theme, action)
        canvas.draw_text(str(action + 1), point, colour, BODY, CENTRE, bold=True)
