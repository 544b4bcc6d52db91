"""The pendulum view: the current episode's pendulum drawn over the batch's other episodes."""

import math
from typing import Any

import numpy as np

from pgviz.records import Array, Episode
from pgviz.ui import art
from pgviz.ui.canvas import BODY, CENTRE, Canvas
from pgviz.ui.geometry import Box, Point, clamp, lerp, make_star_outline
from pgviz.views import effects, robot
from pgviz.views.panels.state_map import MapAxis, StateMap
from pgviz.views.scene import DragPart, LiveEpisode, Playhead, Scene, WorldView
from pgviz.worlds.pendulum import MAX_ANGULAR_VELOCITY, MAX_TORQUE, compute_angle

STATE_MAP = StateMap(
    MapAxis(compute_angle, math.pi, "angle from upright", "−180°", "+180°"),
    MapAxis(lambda states: states[:, 2], MAX_ANGULAR_VELOCITY, "spin", "−8", "+8"),
    compute_preference=lambda policy: (policy[..., 0, 0] / MAX_TORQUE).clip(-1, 1),
    action_labels=("− torque", "+ torque"),
)


class PendulumView(WorldView):
    intro_lines = (
        "Swing up to the star and stay there. Each step costs more the further it is.",
        "The motor is too weak to lift it in one go. Its torque is drawn from a Gaussian.",
    )
    goal_text = "Swing up to the star, and stay there"
    mouse_hint = "grab the pendulum to test it"
    typical_weight = 10
    has_inset = True
    stage_height = 296

    def get_horizon_y(self, box: Box) -> float:
        return box.bottom - 0.09 * box.height

    def get_moon_box(self, box: Box) -> Box:
        diameter = box.height / 5
        return Box.from_centre(
            (box.x + 0.12 * box.width, box.y + 0.42 * box.height), diameter, diameter
        )

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        return box.centre[0] - _get_rod_length(box) - 104, box.centre[1] + 50

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        """Return the bounds of the motor and its torque arrow."""
        return [Box.from_centre(box.centre, _get_rod_length(box), _get_rod_length(box))]

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        theme = canvas.theme
        colours = art.get_palette(canvas.theme)
        x, y = box.centre
        length = _get_rod_length(box)
        canvas.draw_glow((x, y - length), length / 3, colours["gold"])
        tower_scale = (box.bottom - 6 - y) / 100
        art.draw_art(canvas, "tower", (x, box.bottom - 6), tower_scale)
        tick_directions = _compute_directions(np.linspace(0, math.tau, 36, endpoint=False))
        canvas.draw_circles(box.centre + length * tick_directions, 1.8, colours["stone"])
        canvas.draw_polygon(make_star_outline(length / 8), (x, y - length), colours["gold"])
        if box.width < 560:  # menu thumbnails omit the gauge
            return
        gauge = _get_gauge_box(box)
        canvas.draw_rounded_rect(gauge.trim_edges(-22, -34, -22, -32), theme.background, 12)
        canvas.draw_rounded_rect(gauge, theme.raised, 6)
        canvas.draw_text(
            "motor's torque", (gauge.centre[0], gauge.y - 16), theme.text, BODY, CENTRE
        )
        for label_x, label in ((gauge.x, "−2"), (gauge.centre[0], "0"), (gauge.right, "+2")):
            canvas.draw_text(label, (label_x, gauge.bottom + 16), theme.muted, BODY, CENTRE)

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        expression = robot.get_idle_expression(clock)
        if playhead is None:
            _draw_pendulum(canvas, box, math.pi + 0.25 * math.sin(2 * clock), expression)
            return
        episodes = playhead.episode, *playhead.update.episodes
        paths = np.array(
            [episode.trajectory[playhead.step : playhead.step + 2] for episode in episodes]
        )
        angles = compute_angle(lerp(paths[:, 0], paths[:, 1], playhead.progress))
        tips = box.centre + _get_rod_length(box) * _compute_directions(angles[1:])
        faint_colour = art.get_palette(canvas.theme)["ghost"]
        canvas.draw_segments(
            np.stack([np.broadcast_to(box.centre, tips.shape), tips], axis=1), faint_colour, 2
        )
        canvas.draw_circles(tips, _get_rod_length(box) / 18, faint_colour)
        is_balanced = abs(angles[0]) < 0.15 and abs(paths[0, 0, 2]) < 1
        _draw_pendulum(canvas, box, float(angles[0]), "happy" if is_balanced else expression)
        if not playhead.end_progress:
            self._draw_torque(canvas, box, playhead.action)

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        previous_observation = np.array(live_episode.previous_observation)
        observation = lerp(previous_observation, live_episode.observation, live_episode.progress)
        angle = float(compute_angle(observation))
        _draw_pendulum(
            canvas,
            box,
            angle,
            "dazed" if live_episode.dragged_part else "happy" if abs(angle) < 0.15 else "calm",
        )
        if live_episode.action is not None:
            self._draw_torque(canvas, box, live_episode.action)
        effects.draw_impulse_arrow(
            canvas, _get_tip_position(box, angle), _get_rod_length(box) / 80, live_episode.impulse
        )
        if live_episode.dragged_part:
            effects.draw_drag_line(
                canvas, _get_tip_position(box, angle), live_episode.mouse_position
            )

    def add_hotspots(self, canvas: Canvas, box: Box, observation: Any) -> None:
        diameter = 2 * _get_rod_length(box) + 40
        canvas.add_hotspot(
            Box.from_centre(box.centre, diameter, min(diameter, box.height)), DragPart("pendulum")
        )

    def compute_drag_force(self, box: Box, live_episode: LiveEpisode) -> float:
        dx, dy = np.subtract(live_episode.mouse_position, box.centre)
        target_angle = math.atan2(-dx, -dy)
        angle = float(compute_angle(np.array(live_episode.observation)))
        return clamp(math.remainder(target_angle - angle, math.tau), -1, 1)

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        STATE_MAP.draw(canvas, box, scene)

    def draw_critic_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        STATE_MAP.draw(canvas, box, scene, is_critic=True)

    def describe_step_outcome(self, playhead: Playhead) -> str:
        return " (clipped)" if abs(playhead.action[0]) > MAX_TORQUE else ""

    def _draw_torque(self, canvas: Canvas, box: Box, action: Any) -> None:
        """Draw the clipped torque of `action` as an arc around the motor and a bar on the gauge."""
        colour = self.get_action_colour(canvas.theme, action)
        gauge = _get_gauge_box(box)
        scale = _get_rod_length(box) / 110
        fraction = float(np.clip(action[0] / MAX_TORQUE, -1, 1))
        arc = box.centre + 39 * scale * _compute_directions(np.linspace(0, 2 * fraction, 16))
        canvas.draw_polyline(arc, colour, 4.5 * scale)
        head: Point = tuple(arc[-1])
        tangent = _compute_directions(
            np.array([round(2 * fraction, 1) + math.copysign(math.pi / 2, fraction)])
        )[0]
        canvas.draw_arrow(head, tuple(head + 12 * scale * tangent), colour, 7 * scale)
        bar_width = fraction * gauge.width / 2
        canvas.draw_rounded_rect(
            gauge._replace(x=gauge.centre[0] + min(bar_width, 0), width=abs(bar_width)), colour, 5
        )


def _draw_pendulum(canvas: Canvas, box: Box, angle: float, expression: robot.Expression) -> None:
    theme, colours, scale = canvas.theme, art.get_palette(canvas.theme), _get_rod_length(box) / 110
    canvas.draw_polyline([box.centre, _get_tip_position(box, angle)], colours["wood"], 9 * scale)
    for radius, colour_name in ((13, "outline"), (12, "wood_shine")):
        canvas.draw_circle(_get_tip_position(box, angle), radius * scale, colours[colour_name])
    for radius, colour_name in ((28, "outline"), (27, "shell")):
        canvas.draw_circle(box.centre, radius * scale, colours[colour_name])
    canvas.draw_rounded_rect(
        Box.from_centre(box.centre, 42 * scale, 24 * scale), colours["visor"], 11 * scale
    )
    pose = robot.Pose(box.centre, round(scale, 2), expression=expression)
    robot.draw_eyes(canvas, pose, 0, theme.goal if expression == "happy" else theme.text)


def _get_tip_position(box: Box, angle: float) -> Point:
    return tuple(box.centre + _get_rod_length(box) * _compute_directions(np.array([angle]))[0])


def _get_rod_length(box: Box) -> float:
    return min(0.43 * box.height, box.width / 5)


def _get_gauge_box(box: Box) -> Box:
    return Box.from_centre(
        (min(box.centre[0] + _get_rod_length(box) + 116, box.right - 90), box.centre[1] + 10),
        120,
        20,
    )


def _compute_directions(angles: Array) -> Array:
    """Return screen-space unit vectors for `angles`, measured anticlockwise from upright."""
    return np.column_stack([-np.sin(angles), -np.cos(angles)])
