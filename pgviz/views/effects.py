"""Animations for the stage panel. Each is a pure function of time, so pause and rewind need no state."""

import math
from typing import NamedTuple

import numpy as np

from pgviz.records import Array
from pgviz.ui import art, sprites
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out, lerp, make_star_outline
from pgviz.ui.number_format import format_signed_number
from pgviz.views.scene import Playhead

CONFETTI_PARAMETERS = np.random.default_rng(0).random((4, 120))
"""Four uniform random parameters for each confetti particle."""
MAX_WEIGHT_TRIANGLES = 14


def draw_dust(canvas: Canvas, point: Point, scale: float, progress: float) -> None:
    """Draw dust particles that move outward from `point` and shrink as `progress` goes from 0 to 1."""
    if 0 < progress < 1:
        for distance, height, radius in ((20, 3, 4.5), (30, 7, 3.2)):
            x_offsets = (distance + 16 * progress) * scale * np.array([-1, 1])
            centres = np.column_stack(
                [point[0] + x_offsets, np.full(2, point[1] - height * scale * (1 + progress))]
            )
            colour = art.get_palette(canvas.theme)["shell_shade"]
            canvas.draw_circles(centres, round(radius * scale * (1 - progress * progress)), colour)


def draw_impact(
    canvas: Canvas, point: Point, scale: float, direction: float, progress: float
) -> None:
    """Draw three short rays from a collision at `point`, on the side given by the sign of `direction`."""
    if 0 < progress < 1:
        angles = np.array([0.1, 0.6, 1.1]) * direction
        rays = np.column_stack([np.sin(angles), -np.cos(angles)])[:, None] * scale
        ends = point + rays * (np.array([[8], [18]]) + 8 * progress)
        canvas.draw_segments(ends, canvas.theme.text, 1.8 * scale)


def draw_sparkles(canvas: Canvas, centre: Point, scale: float, progress: float) -> None:
    radius = (36 + 26 * ease_in_out(1.5 * progress)) * scale
    gold = art.get_palette(canvas.theme)["gold"]
    for angle in np.linspace(-1.9, 1.9, 7) if 0 < progress < 0.9 else ():
        point = centre[0] + radius * math.sin(angle), centre[1] - radius * math.cos(angle)
        canvas.draw_polygon(make_star_outline(round(7 * (1 - progress) + 1) * scale), point, gold)


def draw_drag_line(canvas: Canvas, part_position: Point, mouse_position: Point) -> None:
    canvas.draw_polyline([part_position, mouse_position], canvas.theme.text, 3)
    canvas.draw_circle(mouse_position, 10, canvas.theme.text)
    canvas.draw_circle(mouse_position, 6, canvas.theme.background)


def draw_impulse_arrow(canvas: Canvas, point: Point, scale: float, strength: float) -> None:
    """Draw an arrow towards `point` that retracts as the signed `strength` decays to 0."""
    if strength:
        direction, gap = math.copysign(scale, strength), 10 + 20 * (1 - abs(strength))
        tail, tip = ((point[0] - direction * distance, point[1]) for distance in (gap + 36, gap))
        canvas.draw_arrow(tail, tip, canvas.theme.text, 7 * scale)


class RewardLabel(NamedTuple):
    """A rounded label that displays a reward."""

    text: str
    centre: Point
    font_size: int
    is_positive: bool

    @classmethod
    def from_rewards(
        cls, rewards: Array, shift: float, point: Point, font_size: int
    ) -> RewardLabel:
        """Create a label for the `rewards` of one or more steps, with `shift` added to each reward."""
        is_constant = (rewards == rewards[0]).all()
        parts = (rewards[0], shift) if is_constant else (rewards.sum(), shift * len(rewards))
        text = " ".join(format_signed_number(round(part, 2) or part) for part in parts if part)
        if len(rewards) > 1 and text:
            text = f"({text})" if is_constant and all(parts) else text
            text += f" × {len(rewards)}" if is_constant else f" in {len(rewards)} steps"
        return cls(text, point, font_size, sum(parts) > 0)

    def measure_box(self, canvas: Canvas) -> Box:
        return Box.from_centre(
            self.centre,
            canvas.measure_text(self.text, self.font_size, True) + self.font_size,
            1.5 * self.font_size,
        )

    def clamp_x(self, canvas: Canvas, min_x: float, max_x: float) -> RewardLabel:
        """Return a copy that is moved horizontally to lie between `min_x` and `max_x`."""
        half_width, (x, y) = self.measure_box(canvas).width / 2, self.centre
        return self._replace(centre=(clamp(x, min_x + half_width, max_x - half_width), y))

    def draw(self, canvas: Canvas) -> None:
        theme, box = canvas.theme, self.measure_box(canvas)
        colour = theme.goal if self.is_positive else theme.text
        canvas.draw_outlined_rect(box, colour, theme.background, box.height / 2)
        canvas.draw_text(self.text, self.centre, colour, self.font_size, CENTRE, bold=True)


def draw_weight_flight(
    canvas: Canvas, area: Box, agent_position: Point, playhead: Playhead
) -> None:
    """Animate the step-weight triangles from the bottom of `area` to `agent_position`."""
    theme, weights, progress = canvas.theme, playhead.episode.weights, playhead.end_progress
    steps = np.linspace(0, len(weights) - 1, min(len(weights), MAX_WEIGHT_TRIANGLES)).astype(int)
    for index, weight in enumerate(weights[steps].tolist()):
        fraction = (index + 0.5) / len(steps)
        flight_progress = (progress - 0.05 - 0.2 * fraction) / 0.35
        if weight and 0 < flight_progress < 1:
            x = lerp(
                area.x + area.width * (0.15 + 0.7 * fraction), agent_position[0], flight_progress**2
            )
            arc_height = 1.6 * area.height * flight_progress * (1 - flight_progress)
            y = lerp(area.bottom + 10, agent_position[1], flight_progress) - arc_height
            canvas.draw_triangle(
                (x, y), 20, math.copysign(18, weight), theme.get_sign_colour(weight)
            )


def draw_update_pulse(canvas: Canvas, agent_position: Point, playhead: Playhead) -> None:
    """Draw an expanding ring at `agent_position` while the update is applied."""
    pulse_progress = (playhead.end_progress - 0.55) / 0.3
    if playhead.episode.weights.any() and 0 < pulse_progress < 1:
        canvas.draw_ring(
            agent_position,
            24 + 44 * ease_in_out(pulse_progress),
            canvas.theme.text,
            4 * clamp(1 - pulse_progress, 0.2),
        )


def draw_confetti(canvas: Canvas, box: Box, seconds: float) -> None:
    """Draw confetti particles at time `seconds` after launch from the two bottom corners of `box`."""
    x_speed, y_speed, sway, gravity = CONFETTI_PARAMETERS
    side = np.arange(len(x_speed)) % 2
    displacement = 1 - np.exp(-3 * seconds)  # exponential drag
    x = box.x + box.width * (side + (1 - 2 * side) * 0.55 * x_speed * displacement)
    y = box.bottom - box.height * (
        (0.3 + 0.9 * y_speed) * displacement - (0.09 + 0.06 * gravity) * seconds**2
    )
    positions = np.column_stack([x + 6 * np.sin(seconds * (6 + 6 * sway) + 9 * sway), y])
    canvas.draw_circles(positions[:50], 3, canvas.theme.text)
    star = sprites.make_polygon(
        make_star_outline(8 * canvas.scale), art.get_palette(canvas.theme)["gold"]
    )
    canvas.draw_sprites(star, positions[50:])
