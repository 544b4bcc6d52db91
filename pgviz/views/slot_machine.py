"""The slot machine of the bandit worlds, and the robot that pulls its lever."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pgviz.ui import art
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out, lerp
from pgviz.ui.number_format import format_number
from pgviz.ui.theme import mix_colours
from pgviz.views import effects, robot

REEL_COUNT = 3
APPROACH_PROGRESS = 0.35
"""The fraction of a step after which the robot has reached the machine."""


class PullPlayhead(Protocol):
    """The members of `Playhead` that animate a pull."""

    @property
    def action(self) -> int: ...
    @property
    def progress(self) -> float: ...
    @property
    def end_progress(self) -> float: ...


@dataclass(frozen=True)
class SlotMachine:
    action: int
    payout: float
    coin_count: int
    position: Point
    """The centre of the base."""
    scale: float
    lever_direction: int
    """−1 if the lever is on the left, or +1 if it is on the right."""

    @property
    def robot_x(self) -> float:
        """The x-coordinate at which the robot pulls the lever."""
        return self.position[0] + self.lever_direction * 96 * self.scale

    def draw_cabinet(self, canvas: Canvas) -> None:
        (x, ground_y), scale, colour = self.position, self.scale, canvas.theme.actions[self.action]
        canvas.draw_glow((x, ground_y - 70 * scale), 85 * scale, colour)
        art.draw_art(canvas, "machine", (x, ground_y), scale, colour)
        label, size = f"pays {format_number(self.payout)}", max(round(14 * scale), 14)
        if canvas.measure_text(label, size, bold=True) > 72 * scale:
            label = format_number(self.payout)
        position = x, ground_y - 107.5 * scale
        canvas.draw_text(label, position, canvas.theme.panel, size, CENTRE, bold=True)

    def draw_moving_parts(self, canvas: Canvas, playhead: PullPlayhead | None) -> None:
        """Draw the lever, reels and coins, animated if `playhead.action` is this machine's."""
        progress = playhead.progress if playhead and playhead.action == self.action else 0
        colours, (x, ground_y), scale = art.get_palette(canvas.theme), self.position, self.scale
        direction = self.lever_direction
        lever_travel = math.sin(math.pi * clamp((progress - 0.33) / 0.22))
        pivot = np.array([x + direction * 46 * scale, ground_y - 52 * scale])
        angle = 0.35 + 1.1 * lever_travel
        handle = pivot + 32 * scale * np.array([direction * math.sin(angle), -math.cos(angle)])
        canvas.draw_polyline(np.array([pivot, handle]), colours["metal"], 3.5 * scale)
        canvas.draw_circle((handle[0], handle[1]), 6 * scale, canvas.theme.actions[self.action])

        reels = Box.from_centre((x, ground_y - 64 * scale), 70 * scale, 30 * scale)
        for index, reel in enumerate(reels.split_columns([1] * REEL_COUNT, gap=2 * scale)):
            canvas.draw_rounded_rect(reel, colours["shell"], 3 * scale)
            spin = ease_in_out((progress - 0.42) / (0.2 + 0.07 * index))
            with canvas.clip_to_box(reel):
                for symbol_offset in (-1, 0):
                    y = reel.centre[1] + (4 * spin % 1 + symbol_offset) * reel.height
                    is_coin = (
                        index < self.coin_count
                        if spin == 1
                        else spin > 0 and (symbol_offset + int(4 * spin)) % 2 == 0
                    )
                    if is_coin:
                        _draw_coin(canvas, (reel.centre[0], y), scale)
                    else:
                        canvas.draw_circle((reel.centre[0], y), 3 * scale, colours["metal"])
        for coin in range(self.coin_count):
            if (fall_progress := clamp((progress - 0.8 - 0.03 * coin) / 0.12)) > 0:
                point = (
                    x + (coin - (self.coin_count - 1) / 2) * 19 * scale,
                    ground_y - (40 - 15 * fall_progress**2) * scale,
                )
                _draw_coin(canvas, point, scale)


def draw_player(
    canvas: Canvas,
    machines: list[SlotMachine],
    home_x: float,
    playhead: PullPlayhead | None,
    clock: float,
) -> None:
    """Draw the robot, which hops from `home_x` to the machine of `playhead.action` and back."""
    theme, scale, ground_y = canvas.theme, machines[0].scale, machines[0].position[1]
    if playhead is None:
        robot.draw_idle_robot(canvas, (home_x, ground_y), scale, clock)
        return
    pose = compute_player_pose(machines[playhead.action], home_x, playhead)
    x = pose.foot_position[0]
    robot.draw_shadow(canvas, (x, ground_y + scale), 48 * scale, art.get_palette(theme)["ground"])
    robot.draw_robot(canvas, pose, theme.actions[playhead.action])
    landing_progress = robot.compute_landing_progress(playhead.progress / APPROACH_PROGRESS)
    effects.draw_dust(canvas, (x, ground_y), scale, landing_progress)


def compute_player_pose(machine: SlotMachine, home_x: float, playhead: PullPlayhead) -> robot.Pose:
    scale, ground_y = machine.scale, machine.position[1]
    direction = -machine.lever_direction
    return_progress = clamp((playhead.end_progress - 0.75) / 0.25)
    approach_progress = clamp(playhead.progress / APPROACH_PROGRESS)
    hop = robot.compute_hop_state(return_progress or approach_progress)
    x = lerp(home_x, machine.robot_x, 1 - hop.travel if return_progress else hop.travel)
    expression: robot.Expression = (
        "happy"
        if machine.coin_count and playhead.progress > 0.85 and not return_progress
        else "calm"
    )
    return robot.Pose(
        (x, ground_y - 20 * scale * hop.lift), scale, 0, hop.stretch, direction, expression
    )


def _draw_coin(canvas: Canvas, point: Point, scale: float) -> None:
    colours = art.get_palette(canvas.theme)
    canvas.draw_circle(point, 8.5 * scale, mix_colours(colours["gold"], colours["visor"], 0.35))
    canvas.draw_circle(point, 7 * scale, colours["gold"])
