"""The CartPole view: the current episode drawn over the batch's other episodes, and a policy heat map."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pgviz.records import Array, Episode, Update
from pgviz.settings.fields import DEFAULT_POLE_LENGTH
from pgviz.ui import art
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, clamp, lerp, rotate_points
from pgviz.ui.theme import mix_colours
from pgviz.views import effects, robot
from pgviz.views.panels.state_map import MapAxis, StateMap
from pgviz.views.scene import DragPart, LiveEpisode, Playhead, Scene, WorldView
from pgviz.worlds.cartpole import (
    ANGLE,
    ANGLE_LIMIT,
    ANGULAR_VELOCITY,
    MAX_PLOTTED_ANGULAR_VELOCITY,
    POSITION,
    TRACK_LIMIT,
)

POLE_LENGTH = 104
"""The drawn length of the default pole, at scale 1."""
HINGE_HEIGHT = 43
"""The height of the pole's hinge above the track, at scale 1."""
MAX_DRAG_DISTANCE = 140
"""The distance between the mouse and a dragged part that produces the maximum force."""
STATE_MAP = StateMap(
    MapAxis(
        lambda states: states[:, ANGLE], ANGLE_LIMIT, "pole angle, cart at rest", "−12°", "+12°"
    ),
    MapAxis(
        lambda states: states[:, ANGULAR_VELOCITY], MAX_PLOTTED_ANGULAR_VELOCITY, "spin", "−2", "+2"
    ),
    compute_preference=lambda policy: policy[..., 1] - policy[..., 0],
    action_labels=("left", "right"),
)


@dataclass(frozen=True)
class Track:
    """The mapping from CartPole states to screen coordinates in `box`."""

    box: Box
    pole_length: float = DEFAULT_POLE_LENGTH

    @cached_property
    def scale(self) -> float:
        """The drawing scale, reduced for a large `pole_length` so that the pole stays inside `box`."""
        height = HINGE_HEIGHT + max(self._drawn_pole_length, POLE_LENGTH) + 42
        return round(min(self.box.height / height, self.box.width / 480), 2)

    @property
    def y(self) -> float:
        return self.box.bottom - min(0.11 * self.box.height, 44)

    @property
    def _drawn_pole_length(self) -> float:
        return POLE_LENGTH * (self.pole_length / DEFAULT_POLE_LENGTH) ** 0.6

    def to_screen_x(self, position: Any) -> Any:
        half_width = self.box.width / 2 - 52 * self.scale - 14
        return self.box.centre[0] + position / TRACK_LIMIT * half_width

    def compute_pole_segments(self, positions: Array, angles: Array) -> Array:
        """Return the hinge and tip of each pole, with shape (poles, 2, 2). Positive `angles` lean right."""
        distances = np.array([[0], [self._drawn_pole_length * self.scale]])
        xs = self.to_screen_x(positions) + distances * np.sin(angles)
        ys = self.y - HINGE_HEIGHT * self.scale - distances * np.cos(angles)
        return np.array([xs, ys]).T

    def get_part_positions(self, state: Array) -> dict[str, Point]:
        """Return the screen position of each draggable part in `state`."""
        hinge, tip = self.compute_pole_segments(state[[POSITION]], state[[ANGLE]])[0].tolist()
        return {"pole": tuple(tip), "cart": (hinge[0], self.y - 26 * self.scale)}


class CartPoleView(WorldView):
    intro_lines = (
        "Keep the pole up by driving left or right. Every step pays 1.",
        "An episode ends when the pole leans past 12° or the cart leaves the track.",
    )
    play_instructions = (
        "Steer with ← and →, to keep the cart under the pole. Time is slowed.\n"
        "With no key down, the cart is driven left and right in turn."
    )
    human_step_seconds = 0.18
    goal_text = "Keep the pole up for as long as it can"
    player_goal_text = "Keep the pole up for as long as you can"
    mouse_hint = "grab the pole to test it"
    typical_weight = 10
    has_inset = True

    def make_track(self, box: Box) -> Track:
        return Track(box, self.settings.pole_length)

    def get_horizon_y(self, box: Box) -> float:
        return self.make_track(box).y + 2

    def get_moon_box(self, box: Box) -> Box:
        diameter = box.height / 5
        return Box.from_centre(
            (box.x + 0.17 * box.width, box.y + 0.42 * box.height), diameter, diameter
        )

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        return self.make_track(box).get_part_positions(episode.trajectory[step_count])["cart"]

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        x, y = self.get_agent_position(box, episode, step_count)
        scale = self.make_track(box).scale
        return x + 72 * scale * (1 if x < box.right - 150 * scale else -1), y - 26 * scale - 18

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        """Return one box around the cart and the force arrow on either side."""
        track = self.make_track(box)
        centre = track.get_part_positions(_interpolate_state(playhead))["cart"]
        return [Box.from_centre(centre, 182 * track.scale, 50 * track.scale)]

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        colours, track = art.get_palette(canvas.theme), self.make_track(box)
        scale, (left, right) = track.scale, track.to_screen_x(np.array([-TRACK_LIMIT, TRACK_LIMIT]))
        rail = Box(left - 46 * scale, track.y, right - left + 92 * scale, 5 * scale)
        sleepers = rail._replace(y=rail.bottom - 2, height=7 * scale)
        for sleeper in sleepers.split_columns([1] * round(rail.width / scale / 22), gap=9 * scale):
            canvas.draw_rounded_rect(
                sleeper, mix_colours(colours["wood"], colours["ground"], 0.7), 2 * scale
            )
        canvas.draw_rounded_rect(rail, colours["metal"], 2 * scale)
        for x in (rail.x, rail.right):  # the posts mark the cart's edge at the track limits
            post = Box(x - 6 * scale, track.y - 36 * scale, 12 * scale, 42 * scale)
            canvas.draw_rounded_rect(post, canvas.theme.error, 3 * scale)
            for stripe in post.split_rows([1] * 5)[1::2]:
                canvas.draw_rect(stripe, colours["shell"])

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        track = self.make_track(box)
        if playhead is None:
            position, angle = 0.08 * math.sin(2 * clock), 0.06 * math.sin(2 * clock + 1)
            _draw_cart(canvas, track, position, angle, robot.get_idle_expression(clock))
            return
        state = _interpolate_state(playhead)
        position, angle = float(state[POSITION]), float(state[ANGLE])
        if playhead.end_progress and playhead.episode.terminated:
            _draw_falling_pole(canvas, track, position, angle, playhead.end_progress)
        elif playhead.end_progress:
            _draw_cart(canvas, track, position, angle, "happy")
            effects.draw_sparkles(
                canvas, track.get_part_positions(state)["cart"], track.scale, playhead.end_progress
            )
        else:
            poses = _stack_episode_poses(playhead.update)
            current_poses = lerp(
                poses[:, playhead.step], poses[:, playhead.step + 1], playhead.progress
            )
            _draw_batch_carts(canvas, track, *current_poses[~np.isnan(current_poses[:, 0])].T)
            _draw_force_arrow(canvas, track, position, playhead.action)
            action = None if playhead.is_fast else playhead.action
            _draw_cart(canvas, track, position, angle, robot.get_idle_expression(clock), action)

    def add_hotspots(self, canvas: Canvas, box: Box, observation: Any) -> None:
        track = self.make_track(box)
        parts = track.get_part_positions(
            np.zeros(4) if observation is None else np.array(observation)
        )
        (x, y), scale, top = parts["cart"], track.scale, parts["pole"][1] - 20
        canvas.add_hotspot(Box(x - 90 * scale, top, 180 * scale, y - top), DragPart("pole"))
        canvas.add_hotspot(Box.from_centre((x, y), 180 * scale, 44 * scale), DragPart("cart"))

    def compute_drag_force(self, box: Box, live_episode: LiveEpisode) -> float:
        positions = self.make_track(box).get_part_positions(np.array(live_episode.observation))
        x, _ = positions[live_episode.dragged_part]
        return clamp((live_episode.mouse_position[0] - x) / MAX_DRAG_DISTANCE, -1, 1)

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        STATE_MAP.draw(canvas, box, scene)

    def draw_critic_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        STATE_MAP.draw(canvas, box, scene, is_critic=True)

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        track = self.make_track(box)
        state = lerp(
            np.array(live_episode.previous_observation, float),
            live_episode.observation,
            live_episode.progress,
        )
        position, angle = float(state[POSITION]), float(state[ANGLE])
        if live_episode.failure_progress:
            _draw_falling_pole(canvas, track, position, angle, live_episode.failure_progress)
            return
        if live_episode.action is not None:
            _draw_force_arrow(canvas, track, position, live_episode.action)
        _draw_cart(canvas, track, position, angle, "dazed" if abs(angle) > ANGLE_LIMIT else "calm")
        effects.draw_impulse_arrow(
            canvas, track.get_part_positions(state)["pole"], track.scale, live_episode.impulse
        )
        if live_episode.dragged_part:
            effects.draw_drag_line(
                canvas,
                track.get_part_positions(state)[live_episode.dragged_part],
                live_episode.mouse_position,
            )

    def describe_termination(self, episode: Episode) -> str:
        is_off_track = abs(episode.final_observation[POSITION]) > TRACK_LIMIT
        return "The cart left the track" if is_off_track else "The pole passed 12°"


def _interpolate_state(playhead: Playhead) -> Array:
    next_observation = playhead.episode.trajectory[playhead.step + 1]
    return lerp(playhead.observation, next_observation, playhead.progress)


@lru_cache(maxsize=2)
def _stack_episode_poses(update: Update) -> Array:
    """Return cart position and pole angle with shape (episodes, steps, 2), padded with NaN."""
    poses = np.full((len(update.episodes), update.lengths.max() + 1, 2), np.nan)
    for row, episode in zip(poses, update.episodes, strict=True):
        row[: len(episode) + 1] = episode.trajectory[:, [POSITION, ANGLE]]
    return poses


def _draw_falling_pole(
    canvas: Canvas, track: Track, position: float, angle: float, progress: float
) -> None:
    """Draw the pole falling to the rail and bouncing once, as `progress` goes from 0 to 1."""
    hinge, top = track.compute_pole_segments(np.array([position]), np.zeros(1))[0]
    max_angle = math.acos(-clamp((HINGE_HEIGHT - 7) * track.scale / (hinge[1] - top[1]), 0, 0.8))
    final_angle = math.copysign(max_angle, angle)
    bounce = 0.08 * math.sin(math.pi * clamp((progress - 0.4) / 0.22))
    fall_progress = min(progress / 0.4, 1) ** 2 - bounce
    _draw_cart(canvas, track, position, lerp(angle, final_angle, fall_progress), "dazed")
    tip = track.compute_pole_segments(np.array([position]), np.array([final_angle]))[0, 1]
    effects.draw_dust(canvas, (tip[0], track.y), track.scale, (progress - 0.4) / 0.35)


def _draw_batch_carts(canvas: Canvas, track: Track, positions: Array, angles: Array) -> None:
    poles = track.compute_pole_segments(positions, angles)
    canvas.draw_aliased_segments(poles, art.get_palette(canvas.theme)["ghost"], 1.6 * track.scale)
    canvas.draw_sprites(art.get_art_sprite(canvas, "ghost", track.scale), poles[:, 0])


def _draw_force_arrow(canvas: Canvas, track: Track, position: float, action: int) -> None:
    direction, scale, x = 2 * action - 1, track.scale, track.to_screen_x(position)
    tail, tip = ((x - direction * distance * scale, track.y - 26 * scale) for distance in (90, 45))
    canvas.draw_arrow(tail, tip, canvas.theme.actions[action], 9 * scale)


def _draw_cart(
    canvas: Canvas,
    track: Track,
    position: float,
    angle: float,
    expression: robot.Expression,
    action: int | None = None,
) -> None:
    theme = canvas.theme
    colours = art.get_palette(canvas.theme)
    scale = track.scale
    x = track.to_screen_x(position)
    eye_colour = {"dazed": theme.error, "happy": theme.goal}.get(expression, theme.text)
    poles = track.compute_pole_segments(
        np.full(3, position), np.array([angle, -ANGLE_LIMIT, ANGLE_LIMIT])
    )
    poles[1:, 0] = lerp(poles[1:, 0], poles[1:, 1], 0.85)  # draw only the tips of the angle limits
    if abs(angle) < 4 * ANGLE_LIMIT:
        canvas.draw_segments(poles[1:], theme.error, 2)
    canvas.draw_segments(poles[:1], colours["wood"], 7.5 * scale)
    canvas.draw_segments(poles[:1] - (1.6 * scale, 0), colours["wood_shine"], 2 * scale)
    canvas.draw_circle(poles[0, 1], 7.5 * scale, colours["gold"])

    art.draw_art(canvas, "cart", (x, track.y), scale)
    pose = robot.Pose(
        (x, track.y),
        0.9 * scale,
        gaze=0 if action is None else 2 * action - 1,
        expression=expression,
    )
    robot.draw_eyes(canvas, pose, -30.5, eye_colour if action is None else theme.actions[action])
    spoke = rotate_points(np.array([(-4.5, 0), (4.5, 0)]) * scale, x / (9.5 * scale))
    hubs = (x, track.y) + np.array([(-25, -9.5), (25, -9.5)]) * scale
    canvas.draw_segments(spoke + hubs[:, None], colours["visor"], 1.5 * scale)
