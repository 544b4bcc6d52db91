"""Drawing and animation of the robot that represents the agent."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pygame

from pgviz.ui import art
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, Points, clamp, make_rounded_outline, rotate_points
from pgviz.ui.theme import Colour, mix_colours
from pgviz.views.scene import Playhead

Expression = Literal["calm", "blinking", "happy", "dazed"]

FLIGHT_START, FLIGHT_END = 0.2, 0.78
"""The start and end of the airborne phase of the hop animation, as fractions of a step."""

BOUNDS = Box(-36, -78, 72, 80)
"""The bounds of the robot and its antenna at scale 1, relative to its foot position."""

_OPEN_EYE = make_rounded_outline((0, 0), 7.5, 11, 3.7)
_SHUT_EYE = make_rounded_outline((0, 1), 9, 2.5, 1)
_HAPPY_EYE = np.array([(-6, 2), (0, -5), (6, 2), (4, 4), (0, -0.5), (-4, 4)])
_CROSS = np.array([(1.3, 1.3), (1.3, 6), (-1.3, 6)])
_DAZED_EYE = np.vstack(
    [rotate_points(_CROSS, np.pi * (0.25 + quarter / 2)) for quarter in range(4)]
)
_EYES = {"calm": _OPEN_EYE, "blinking": _SHUT_EYE, "happy": _HAPPY_EYE, "dazed": _DAZED_EYE}


@dataclass(frozen=True)
class Pose:
    foot_position: Point
    scale: float = 1.0
    lean: float = 0.0
    stretch: float = 1.0
    """The vertical scale factor. The horizontal scale factor is `1 / stretch`."""
    gaze: float = 0.0
    """The horizontal eye offset, from −1 (left) to +1 (right)."""
    expression: Expression = "calm"

    @property
    def scales_and_lean(self) -> tuple[Point, float]:
        """The x and y scales and the lean angle, quantized so that sprites are reused from the cache."""
        stretch = round(self.stretch * 20) / 20
        return (self.scale / stretch, self.scale * stretch), round(self.lean * 14) / 14

    @property
    def bounds(self) -> Box:
        corners = self.foot_position + self.transform_points(np.array(BOUNDS.corners))
        return Box(*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist())

    def transform_points(self, outline: Points) -> Points:
        """Return `outline` scaled and rotated by this pose."""
        axis_scales, lean = self.scales_and_lean
        return rotate_points(outline * axis_scales, lean)


class Hop(NamedTuple):
    travel: float
    """The fraction of the horizontal distance covered."""
    lift: float
    """The height as a fraction of the peak height."""
    stretch: float


def compute_hop_state(progress: float) -> Hop:
    """Return the state of the hop animation (crouch, flight, landing) at `progress`, from 0 to 1."""
    flight = clamp((progress - FLIGHT_START) / (FLIGHT_END - FLIGHT_START))
    crouch = math.sin(math.pi * clamp(progress / FLIGHT_START))
    squash = math.sin(math.pi * clamp(compute_landing_progress(progress)))
    extension = 0.1 * math.sin(math.pi * flight)
    return Hop(flight, 4 * flight * (1 - flight), 1 - 0.15 * crouch + extension - 0.2 * squash)


def compute_landing_progress(progress: float) -> float:
    """Rescale the step's `progress` so that `FLIGHT_END` is 0 and the end of the step is 1."""
    return (progress - FLIGHT_END) / (1 - FLIGHT_END)


def draw_robot(canvas: Canvas, pose: Pose, eye_colour: Colour) -> None:
    axis_scales, lean = pose.scales_and_lean
    art.draw_art(canvas, "robot", pose.foot_position, axis_scales, angle=lean)
    bulb = tuple(pose.foot_position + pose.transform_points(np.array([0, -70])))
    canvas.draw_circle(bulb, 5.8 * pose.scale, art.get_palette(canvas.theme)["outline"])
    canvas.draw_circle(bulb, 5 * pose.scale, brighten_colour(eye_colour))
    draw_eyes(canvas, pose, -35, eye_colour)


def draw_eyes(canvas: Canvas, pose: Pose, y_offset: float, eye_colour: Colour) -> None:
    """Draw the robot's eyes at `y_offset` from `pose.foot_position`. The caller draws the visor first."""
    eye = pose.transform_points(_EYES[pose.expression])
    for x in (-8, 8):
        point = pose.foot_position + pose.transform_points(
            np.array([x + 4.5 * pose.gaze, y_offset])
        )
        canvas.draw_polygon(eye, tuple(point), brighten_colour(eye_colour))


def draw_idle_robot(canvas: Canvas, foot_position: Point, scale: float, clock: float) -> None:
    stretch = 1 + 0.04 * math.sin(3 * clock)
    pose = Pose(foot_position, scale, stretch=stretch, expression=get_idle_expression(clock))
    draw_robot(canvas, pose, canvas.theme.text)


def compute_bounce_height(progress: float) -> float:
    """Return the height, from 0 to 1, of three decaying jumps at `progress`."""
    return abs(math.sin(3 * math.pi * progress)) * (1 - progress)


def get_idle_expression(clock: float) -> Expression:
    return "blinking" if clock % 3.7 > 3.55 else "calm"


def draw_shadow(canvas: Canvas, point: Point, width: float, ground_colour: Colour) -> None:
    canvas.draw_rounded_rect(
        Box.from_centre(point, width, width / 9), mix_colours(ground_colour, (0, 0, 0), 0.35), width
    )


def get_bubble_box(point: Point, scale: float) -> Box:
    return Box.from_centre(point, 104 * scale, 25 * scale)


def draw_probability_bubble(canvas: Canvas, playhead: Playhead, point: Point, scale: float) -> None:
    """Draw a left and a right arrow at `point`, with lengths proportional to the action probabilities."""
    theme, bubble = canvas.theme, get_bubble_box(point, scale)
    canvas.draw_rounded_rect(bubble, theme.background, bubble.height)
    left_probability = float(playhead.episode.policy_before[playhead.step, 0])
    content_box = bubble.trim_edges(left=8 * scale, right=8 * scale)
    split, y = content_box.x + round(left_probability * content_box.width), point[1]
    for action, tip in enumerate((content_box.x, content_box.right)):
        colour, tail = theme.actions[action], split + (2 * action - 1) * 1.5 * scale
        if action != playhead.action and not playhead.is_fast:
            colour = mix_colours(theme.background, colour, 0.5)
        if abs(tip - split) > 3 * scale:
            canvas.draw_arrow((tail, y), (tip, y), colour, 6.5 * scale)


@cache
def brighten_colour(colour: Colour) -> Colour:
    """Return `colour` with increased lightness, for contrast with the dark visor in every theme."""
    adjusted = pygame.Color(colour)
    hue, saturation, lightness, _ = adjusted.hsla
    adjusted.hsla = (
        hue,
        min(saturation, 100),
        clamp(lightness, 90 if lightness < 15 else 62, 100),
        100,
    )
    return adjusted.r, adjusted.g, adjusted.b
