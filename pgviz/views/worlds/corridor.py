"""The short corridor view: the robot moves between cells."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pgviz.records import Episode
from pgviz.ui import art
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out, lerp
from pgviz.ui.theme import mix_colours
from pgviz.views import effects, robot
from pgviz.views.panels.objective import draw_objective_panel
from pgviz.views.scene import LiveEpisode, Playhead, Scene, WorldView
from pgviz.worlds.corridor import EPSILON_GREEDY_PROBABILITIES, RULES, SWITCHED_CELL

TILE_HEIGHT, WALL_WIDTH = 33, 36
HOP_LEAN, SWITCHED_HOP_LEAN = 0.14, 0.36
NOTICE_HEIGHT = 68
"""The height reserved for the status labels or a two-line notice."""
LABELS = ("start", "controls switched", "", "goal")
TILE_COLOURS = ("stone", "switched", "stone", "gold")


class CorridorView(WorldView):
    intro_lines = (
        "Reach the flag. Every step costs 1, and the second cell switches left and right.",
        "All cells look alike to the robot. It can only learn how often to choose right.",
    )

    play_instructions = (
        "Press ← or → to step, as blind as the robot.\n"
        "Somewhere the controls are switched, and every step costs 1."
    )

    goal_text = "Reach the flag in as few steps as it can"
    player_goal_text = "Reach the flag in as few steps as you can"
    greedy_note = "Greedy makes the same choice in every cell, and no fixed choice ever arrives."
    typical_weight = 6
    has_single_label_row = True

    def get_horizon_y(self, box: Box) -> float:
        return _get_tile_boxes(box)[0].y + 12 * _compute_drawing_scale(box)

    def get_notice_area(self, box: Box) -> Box:
        """Return `box` extended upwards, so that a two-line notice ends within `NOTICE_HEIGHT`."""
        return box.trim_edges(top=-6)

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        x, y = _get_foot_position(_get_tile_boxes(box)[_get_cell_path(episode)[step_count]])
        return x, y - 35 * _compute_drawing_scale(box)

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        """Return a point beside the robot, on the side that its next move leaves free."""
        x, y = self.get_agent_position(box, episode, step_count)
        path, scale = _get_cell_path(episode), _compute_drawing_scale(box)
        is_right_free = step_count < len(episode) and path[step_count + 1] <= path[step_count]
        return x + (1 if is_right_free else -1) * (54 * scale + 24), y - 22 * scale

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        tiles, scale = _get_tile_boxes(box), _compute_drawing_scale(box)
        pose = _compute_pose(playhead, tiles, scale)
        return [
            pose.bounds,
            robot.get_bubble_box(_get_bubble_position(playhead, tiles, pose), scale),
        ]

    def has_fixed_reward_label(self, box: Box, playhead: Playhead) -> bool:
        return playhead.is_fast

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        colours = art.get_palette(canvas.theme)
        tiles = _get_tile_boxes(box)
        scale = _compute_drawing_scale(box)
        (x, y), (pole_x, top) = _get_foot_position(tiles[SWITCHED_CELL]), _get_flag_top(box)
        art.draw_art(canvas, "beam", (x, y + 4), (tiles[0].width / 100, 0.75 * scale))
        for height, half_length in ((36, 17), (20, -17)):
            ends = (
                (x - half_length * scale, y - height * scale),
                (x + half_length * scale, y - height * scale),
            )
            canvas.draw_arrow(
                *ends, mix_colours(colours["switched"], canvas.theme.text, 0.45), 4.5 * scale
            )
        canvas.draw_glow((pole_x, top + 30 * scale), 58 * scale, colours["gold"])
        canvas.draw_rect(Box(pole_x - 2 * scale, top, 4 * scale, y - top), colours["metal"])
        canvas.draw_circle((pole_x, top), 4 * scale, colours["gold"])
        art.draw_art(canvas, "wall", (tiles[0].x - 2 * scale, y + 2 * scale), scale)
        for tile, label, colour_name in zip(tiles, LABELS, TILE_COLOURS, strict=True):
            _draw_tile(canvas, tile, colour_name, label)

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        theme, tiles, scale = canvas.theme, _get_tile_boxes(box), _compute_drawing_scale(box)
        _draw_flag(canvas, _get_flag_top(box), scale, clock)
        if playhead is None:
            robot.draw_idle_robot(canvas, _get_foot_position(tiles[0]), scale, clock)
            return
        cell_index, next_cell_index = _get_step_cells(playhead)
        pose = _compute_pose(playhead, tiles, scale)
        x, ground_y = _get_foot_position(tiles[next_cell_index])
        lift = (ground_y - pose.foot_position[1]) / scale
        shadow_cell_index = cell_index if playhead.progress < 0.5 else next_cell_index
        tile_colour = art.get_palette(theme)[TILE_COLOURS[shadow_cell_index]]
        robot.draw_shadow(
            canvas,
            (pose.foot_position[0], ground_y + 2 * scale),
            (48 - lift / 2) * scale,
            tile_colour,
        )
        if pose.expression == "calm":
            pose = replace(pose, expression=robot.get_idle_expression(clock))
        eye_colour = theme.text if playhead.end_progress else theme.actions[playhead.action]
        robot.draw_robot(canvas, pose, theme.goal if pose.expression == "happy" else eye_colour)
        if playhead.end_progress and playhead.episode.terminated:
            effects.draw_sparkles(canvas, (x, ground_y - 40 * scale), scale, playhead.end_progress)
        if playhead.end_progress:
            return
        robot.draw_probability_bubble(
            canvas, playhead, _get_bubble_position(playhead, tiles, pose), scale
        )
        if cell_index == next_cell_index:
            impact_position = tiles[0].x + 2 * scale, ground_y - 58 * scale
            effects.draw_impact(canvas, impact_position, scale, 1, (playhead.progress - 0.45) / 0.4)
        else:
            effects.draw_dust(
                canvas, (x, ground_y), scale, robot.compute_landing_progress(playhead.progress)
            )

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        marked_probabilities = (
            () if scene.caption_style == "plain" else EPSILON_GREEDY_PROBABILITIES
        )
        draw_objective_panel(
            canvas, box, scene, tuple((p, "ε-greedy") for p in marked_probabilities)
        )

    def draw_live_background(self, canvas: Canvas, box: Box) -> None:
        """Draw a single generic tile, because the player cannot observe the current cell."""
        tile = _get_centred_tile_box(box)
        _draw_tile(canvas, tile, "stone", "somewhere")
        for side in (-1, 1):
            label_position = (
                tile.centre[0] + side * tile.width,
                tile.y - 40 * _compute_drawing_scale(box),
            )
            canvas.draw_text("?", label_position, canvas.theme.text, 64, CENTRE, bold=True)

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        theme = canvas.theme
        scale = _compute_drawing_scale(box)
        x, y = _get_foot_position(_get_centred_tile_box(box))
        if live_episode.action is None:
            robot.draw_idle_robot(canvas, (x, y), scale, 0)
            return
        direction, hop = 2 * live_episode.action - 1, robot.compute_hop_state(live_episode.progress)
        pose = robot.Pose(
            (x, y - 26 * scale * hop.lift),
            scale,
            0.2 * direction * hop.lift,
            hop.stretch,
            direction,
        )
        robot.draw_robot(canvas, pose, theme.actions[live_episode.action])
        effects.draw_dust(
            canvas, (x, y), scale, robot.compute_landing_progress(live_episode.progress)
        )
        if live_episode.progress < 1:
            point = x + 56 * scale, y - (50 + 30 * live_episode.progress) * scale
            effects.RewardLabel.from_rewards(RULES.rewards[0, :1], 0, point, 22).draw(canvas)

    def describe_step_outcome(self, playhead: Playhead) -> str:
        cell_index, next_cell_index = _get_step_cells(playhead)
        if cell_index == SWITCHED_CELL:
            return f" but went {'right' if next_cell_index > cell_index else 'left'}"
        return " and hit the wall" if cell_index == next_cell_index else ""

    def describe_termination(self, episode: Episode) -> str:
        return "Reached the goal"


@lru_cache(maxsize=4)
def _get_cell_path(episode: Episode) -> list[int]:
    return RULES.compute_path(episode.actions)


def _get_step_cells(playhead: Playhead) -> list[int]:
    """Return the cell indices before and after the current step."""
    return _get_cell_path(playhead.episode)[playhead.step : playhead.step + 2]


def _compute_drawing_scale(box: Box) -> float:
    """Return the largest scale at which the probability bubble stays below `NOTICE_HEIGHT`."""
    return round(
        min(box.height / 180, max(box.height - NOTICE_HEIGHT, 75) / 150, box.width / 480), 2
    )


@lru_cache(maxsize=4)
def _get_tile_boxes(box: Box) -> list[Box]:
    scale = _compute_drawing_scale(box)
    width = min(box.width - 24, 610 * scale)
    row = Box(box.centre[0] - width / 2, box.y, width, box.height - 6).trim_edges(
        left=WALL_WIDTH * scale
    )
    return row.split_bottom(max(TILE_HEIGHT * scale, 36))[1].split_columns(
        [1] * len(LABELS), gap=3 * scale
    )


def _get_centred_tile_box(box: Box) -> Box:
    tile = _get_tile_boxes(box)[0]
    return tile._replace(x=box.centre[0] - tile.width / 2)


def _get_foot_position(tile: Box) -> Point:
    return tile.centre[0], tile.y + 3


def _draw_tile(canvas: Canvas, tile: Box, colour_name: str, label: str) -> None:
    colours, (top, front) = art.get_palette(canvas.theme), tile.split_top(0.34 * tile.height)
    canvas.draw_rounded_rect(tile, colours[f"{colour_name}_shade"], tile.height / 7)
    canvas.draw_rounded_rect(top, colours[colour_name], tile.height / 7)
    highlight = Box(top.x + 0.05 * top.width, top.y + 3, 0.3 * top.width, 2)
    canvas.draw_rounded_rect(highlight, mix_colours(colours[colour_name], colours["shell"], 0.4), 1)
    font_size = round(clamp(tile.width / 10, 14, 22))
    if canvas.measure_text(label, font_size, bold=True) > tile.width - 6:
        label = label.split()[-1]
    canvas.draw_text(label, front.centre, canvas.theme.text, font_size, CENTRE, bold=True)


def _get_bubble_position(playhead: Playhead, tiles: list[Box], pose: robot.Pose) -> Point:
    """Return the centre of the probability bubble, which follows the robot except into the wall."""
    cell_index, next_cell_index = _get_step_cells(playhead)
    x, ground_y = _get_foot_position(tiles[next_cell_index])
    is_blocked = cell_index == next_cell_index
    return (x if is_blocked else pose.foot_position[0]), ground_y - 103 * pose.scale


def _compute_pose(playhead: Playhead, tiles: list[Box], scale: float) -> robot.Pose:
    compute_pose = _compute_end_pose if playhead.end_progress else _compute_step_pose
    return compute_pose(playhead, tiles, scale)


def _compute_step_pose(playhead: Playhead, tiles: list[Box], scale: float) -> robot.Pose:
    cell_index, next_cell_index = _get_step_cells(playhead)
    (x, ground_y), direction = _get_foot_position(tiles[cell_index]), 2 * playhead.action - 1
    travel, lift, stretch = robot.compute_hop_state(playhead.progress)
    pose = robot.Pose((x, ground_y), scale, stretch=stretch, gaze=direction)
    if cell_index == next_cell_index:  # a blocked move bounces off the wall
        wall_distance = x - tiles[0].x - 30 * scale
        foot_position = x - wall_distance * (1 - abs(2 * travel - 1)), ground_y - 10 * scale * lift
        expression: robot.Expression = "dazed" if travel > 0.5 and playhead.progress < 1 else "calm"
        return replace(
            pose, foot_position=foot_position, lean=-HOP_LEAN * lift, expression=expression
        )
    x = lerp(x, _get_foot_position(tiles[next_cell_index])[0], travel)
    if cell_index == SWITCHED_CELL:  # lean follows the action; movement is reversed
        expression = "dazed" if 0 < travel < 1 else "calm"
        return replace(
            pose,
            foot_position=(x, ground_y - 10 * scale * lift),
            lean=SWITCHED_HOP_LEAN * direction * lift,
            expression=expression,
        )
    return replace(
        pose, foot_position=(x, ground_y - 18 * scale * lift), lean=HOP_LEAN * direction * lift
    )


def _compute_end_pose(playhead: Playhead, tiles: list[Box], scale: float) -> robot.Pose:
    x, ground_y = _get_foot_position(tiles[_get_cell_path(playhead.episode)[-1]])
    if not playhead.episode.terminated:
        stretch = 1 - 0.15 * ease_in_out(3 * playhead.end_progress)
        return robot.Pose((x, ground_y), scale, stretch=stretch, expression="dazed")
    lift = robot.compute_bounce_height(playhead.end_progress)
    return robot.Pose(
        (x, ground_y - 40 * scale * lift), scale, stretch=1 + 0.1 * lift, expression="happy"
    )


def _get_flag_top(box: Box) -> Point:
    (x, y), scale = _get_foot_position(_get_tile_boxes(box)[-1]), _compute_drawing_scale(box)
    return x + 12 * scale, y - 104 * scale


def _draw_flag(canvas: Canvas, top: Point, scale: float, clock: float) -> None:
    x_fractions, phase = np.linspace(0, 1, 12), round(20 * clock) % 30 / 30 * math.tau
    wave = 4 * x_fractions * np.sin(5 * x_fractions - phase)
    upper, lower = (np.c_[42 * x_fractions, wave + side * 13] for side in (-1, 1))
    outline = np.vstack([upper, (32, wave[-3]), lower[::-1]]) * scale
    canvas.draw_polygon(
        outline, (top[0] + 2 * scale, top[1] + 19 * scale), art.get_palette(canvas.theme)["gold"]
    )
