"""Drawing of Pong's court, players and ball, shared by the stage and the match screen."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Literal

import numpy as np

from pgviz.records import Array, Episode
from pgviz.ui import art
from pgviz.ui.canvas import BODY, CENTRE, SMALL, Canvas
from pgviz.ui.geometry import Box, Point, clamp, lerp
from pgviz.ui.theme import Colour, Theme, mix_colours
from pgviz.views import robot
from pgviz.worlds.pong import BALL_COLUMNS, BALL_ROWS, HEIGHT, PADDLE_REACH, WIDTH, locate_objects

Opponent = Literal["scripted", "self", "human"]
OPPONENT_NAMES: dict[Opponent, str] = {
    "scripted": "scripted opponent",
    "self": "its mirror image",
    "human": "you",
}
BALL_RADIUS, PADDLE_WIDTH, END_ZONE_WIDTH = 0.55, 0.8, 6.6
"""Lengths in units of `Court.unit`. An end zone contains a paddle and its player."""
MAX_UNIT = 19
VISIBLE_ROWS = HEIGHT + 1
MIN_COLUMN_ASPECT, MAX_COLUMN_ASPECT = 0.7, 2.0
"""The range of the ratio of a column's width to a row's height."""
TRAIL_DISC_COUNT = 20
OPACITY_LEVELS = 12
IMPACT_STEPS = 2.5


@dataclass(frozen=True)
class Court:
    """The mapping from the game's (column, row) positions to screen coordinates in `area`."""

    area: Box

    @cached_property
    def row_height(self) -> float:
        min_field_width = MIN_COLUMN_ASPECT * WIDTH
        max_unit = min(self.area.width / (2 * END_ZONE_WIDTH + min_field_width), MAX_UNIT)
        field_width = self.area.width - 2 * END_ZONE_WIDTH * max_unit
        return min(self.area.height / VISIBLE_ROWS, field_width / min_field_width)

    @property
    def unit(self) -> float:
        """The size of the art, limited so that the field gets most of a large court."""
        return min(self.row_height, MAX_UNIT)

    @cached_property
    def box(self) -> Box:
        max_width = 2 * END_ZONE_WIDTH * self.unit + MAX_COLUMN_ASPECT * WIDTH * self.row_height
        width, height = min(self.area.width, max_width), VISIBLE_ROWS * self.row_height
        return Box(self.area.centre[0] - width / 2, self.area.bottom - height, width, height)

    @property
    def figure_scale(self) -> float:
        return round(self.unit / 15.5, 2)

    def to_screen(self, positions: Array) -> Array:
        field_width = self.box.width - 2 * END_ZONE_WIDTH * self.unit
        cell_size = field_width / (BALL_COLUMNS[1] - BALL_COLUMNS[0]), self.row_height
        return self.box.centre + (positions - np.array([WIDTH - 1, HEIGHT - 1]) / 2) * cell_size

    def to_row(self, y: float) -> float:
        return (y - self.box.centre[1]) / self.row_height + (HEIGHT - 1) / 2

    def get_paddle_box(self, side: int, row: float) -> Box:
        """Return the left (`side` 0) or right (1) paddle, which touches a ball that it returns."""
        x, y = self.to_screen(np.array([BALL_COLUMNS[side], row])).tolist()
        x += (2 * side - 1) * (BALL_RADIUS + PADDLE_WIDTH / 2) * self.unit
        length = 2 * PADDLE_REACH * self.row_height - BALL_RADIUS * self.unit
        return Box.from_centre((x, y), PADDLE_WIDTH * self.unit, length)

    def get_player_position(self, side: int, row: float) -> Point:
        x, y = self.get_paddle_box(side, row).centre
        return x + (2 * side - 1) * (33 * self.figure_scale + 0.3 * self.unit), y


@lru_cache(maxsize=4)
def locate_episode(episode: Episode) -> Array:
    """Return the positions of the ball and the paddles, shape (steps + 1, 3, 2)."""
    return locate_objects(episode.trajectory)


@cache
def get_floor_colour(theme: Theme) -> Colour:
    return mix_colours(theme.panel, art.get_palette(theme)["ice"], 0.3)


def blend_with_floor(theme: Theme, colour: Colour, opacity: float) -> Colour:
    """Blend `colour` over the floor. `opacity` is quantized so that sprites are reused."""
    return mix_colours(
        get_floor_colour(theme), colour, round(opacity * OPACITY_LEVELS) / OPACITY_LEVELS
    )


def draw_court(canvas: Canvas, court: Court) -> None:
    colours, unit, box = art.get_palette(canvas.theme), court.unit, court.box
    line_colour = blend_with_floor(canvas.theme, colours["stone"], 0.3)
    canvas.draw_outlined_rect(box, colours["stone_shade"], get_floor_colour(canvas.theme), unit, 2)
    (left, top), (right, bottom) = court.to_screen(np.transpose([BALL_COLUMNS, BALL_ROWS])).tolist()
    field = Box(left, top, right - left, bottom - top).trim_margin(-BALL_RADIUS * unit)
    net = Box.from_centre(field.centre, 0.25 * unit, field.height - unit)
    for dash in net.split_rows([1] * 11, gap=0.6 * unit):
        canvas.draw_rounded_rect(dash, line_colour, unit)
    canvas.draw_ring(field.centre, 3.1 * court.row_height, line_colour, 0.16 * unit)
    for y in (field.y - 0.45 * unit, field.bottom):
        wall = Box(field.x, y, field.width, 0.45 * unit)
        canvas.draw_rounded_rect(wall, colours["metal"], unit)


def draw_player_names(canvas: Canvas, court: Court, opponent: Opponent, agent_name: str) -> None:
    size = BODY if court.row_height > 16 else SMALL
    for column, name in ((0.27 * WIDTH, OPPONENT_NAMES[opponent]), (0.69 * WIDTH, agent_name)):
        x, y = court.to_screen(np.array([column, BALL_ROWS[0]])).tolist()
        canvas.draw_text(
            name, (x, y + size - BALL_RADIUS * court.unit), canvas.theme.muted, size, CENTRE
        )


def draw_players(
    canvas: Canvas,
    court: Court,
    rows: Array,
    opponent: Opponent,
    outcome: float = 0,
    action: int | None = None,
    clock: float = 0,
) -> None:
    """Draw the paddles at `rows` and their players. `outcome` is the agent's reward for the point."""
    theme, scale, colours = canvas.theme, court.figure_scale, art.get_palette(canvas.theme)
    for side, row in enumerate(rows.tolist()):
        direction, (x, y) = 2 * side - 1, court.get_player_position(side, row)
        foot_position, reward = (x, y + 32 * scale), direction * outcome
        is_robot = side or opponent == "self"
        if is_robot:
            expression, eye_colour = robot.get_idle_expression(clock), theme.text
            if reward:
                expression, eye_colour = (
                    ("happy", theme.goal) if reward > 0 else ("dazed", theme.error)
                )
            elif side and action is not None:
                eye_colour = theme.actions[action]
            pose = robot.Pose(foot_position, scale, gaze=-direction, expression=expression)
            robot.draw_robot(canvas, pose, eye_colour)
        else:
            art.draw_art(
                canvas, "player" if opponent == "human" else "clockwork", foot_position, scale
            )
        paddle_colour = colours["shell_shade" if is_robot else "wood"]
        paddle = court.get_paddle_box(side, row)
        canvas.draw_outlined_rect(paddle, colours["outline"], paddle_colour, paddle.width / 2, 1)


def interpolate_path(path: Array, positions: Array | float) -> Array:
    """Return the points of `path`, shape (steps, 2), at the fractional step indices `positions`."""
    return np.transpose([np.interp(positions, np.arange(len(path)), axis) for axis in path.T])


def draw_ball(
    canvas: Canvas, court: Court, path: Array, position: float, trail_steps: float = 2.5
) -> None:
    """Draw the ball at step index `position` of `path`, with a trail and any recent paddle impact."""
    theme, radius = canvas.theme, BALL_RADIUS * court.unit
    for step in range(
        max(int(position - IMPACT_STEPS) + 1, 1), min(int(position) + 1, len(path) - 1)
    ):
        if abs(path[step - 1, 0] - path[step + 1, 0]) < 0.5:  # the ball reversed at `step`
            age = (position - step) / IMPACT_STEPS
            colour = blend_with_floor(theme, theme.text, 1 - age)
            canvas.draw_ring(tuple(court.to_screen(path[step])), radius * (1 + 2 * age), colour, 2)
    fractions = np.linspace(0.1, 1, TRAIL_DISC_COUNT)
    centres = court.to_screen(interpolate_path(path, position - trail_steps * (1 - fractions)))
    for centre, fraction in zip(centres.tolist(), fractions.tolist(), strict=True):
        colour = blend_with_floor(theme, theme.text, 0.4 * fraction if fraction < 1 else 1)
        canvas.draw_circle(centre, radius * lerp(0.35, 1, fraction), colour)


def draw_missed_ball(canvas: Canvas, court: Court, path: Array, progress: float) -> None:
    """Draw the ball continuing past the end of `path`, and shrinking as `progress` goes to 1."""
    if progress < 1:
        column, row = lerp(path[-2], path[-1], 1 + 2 * progress)
        centre = court.to_screen(np.array([column, clamp(row, *BALL_ROWS)])).tolist()
        radius = BALL_RADIUS * court.unit * (1 - progress**3)
        canvas.draw_circle(centre, radius, canvas.theme.text)
