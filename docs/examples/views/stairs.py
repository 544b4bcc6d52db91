"""The view of the stairs world."""

import numpy as np
from pgviz.worlds.stairs import RULES

from pgviz.ui.geometry import Box, ease_in_out, lerp
from pgviz.views import robot
from pgviz.views.panels.objective import draw_objective_panel
from pgviz.views.scene import WorldView


def get_stair_position(box, stair):
    return np.array([box.x + box.width * (stair + 0.5) / 4, box.bottom - 10 - 25 * stair])


class StairsView(WorldView):
    intro_lines = ("Climb three stairs.", "Left slides back to the bottom.")

    def draw_background(self, canvas, box):
        for stair in range(4):
            x, y = get_stair_position(box, stair)
            canvas.draw_rounded_rect(Box(x - 80, y, 160, 10), canvas.theme.muted, 4)

    def draw_foreground(self, canvas, box, playhead, clock):
        foot_position = get_stair_position(box, 0)
        if playhead:
            path = RULES.compute_path(playhead.episode.actions)
            stair, next_stair = path[playhead.step : playhead.step + 2]
            foot_position = lerp(
                get_stair_position(box, stair),
                get_stair_position(box, next_stair),
                ease_in_out(playhead.progress),
            )
        robot.draw_robot(canvas, robot.Pose(foot_position), canvas.theme.text)

    def draw_panel(self, canvas, box, scene):
        draw_objective_panel(canvas, box, scene)
