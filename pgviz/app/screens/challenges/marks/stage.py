"""The lake of a `MarksLevel`, with the policy's arrows, and the robot at the selected step."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pgviz.app.screens.challenges.marks.scene import Animation, EpisodeScene
from pgviz.lessons.levels.marks.lake import Trajectory
from pgviz.ui import art, widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box, clamp, lerp, make_rounded_outline
from pgviz.views import effects, robot
from pgviz.views.worlds.lake import compute_hop_pose, draw_action_arrow, draw_tiles, split_grid
from pgviz.worlds.lake import DIRECTIONS

SHORE_WIDTH = 14


@dataclass(frozen=True)
class PolicyArrows:
    """The arrows of `episode`'s updated policy, part of the way from those of `previous_episode`."""

    episode: EpisodeScene
    previous_episode: EpisodeScene
    progress: float


@cache_region
def draw_lake(
    canvas: Canvas,
    box: Box,
    arrows: PolicyArrows,
    selected_step: int,
    animation: Animation | None,
    clock: float,
    celebration_seconds: float | None,
) -> None:
    cells = _get_cell_boxes(box)
    _draw_background(canvas, box, arrows.episode.puzzle.lake.holes)
    _draw_policy_arrows(canvas, cells, arrows)
    if animation:
        _draw_animated_robot(canvas, cells, animation)
    else:
        _draw_selected_step(canvas, cells, arrows.episode.trajectory, selected_step, clock)
    if celebration_seconds is not None:
        effects.draw_confetti(canvas, box, celebration_seconds)


def _get_cell_boxes(box: Box) -> list[Box]:
    area = box.trim_margin(SHORE_WIDTH)
    # A cell any wider would put the robot beside its arrows, and off the centre of a hole.
    return split_grid(
        Box.from_centre(area.centre, min(area.width, 1.7 * area.height), min(area[2:]))
    )


@cache_static_layer
def _draw_background(canvas: Canvas, box: Box, holes: tuple[int, ...]) -> None:
    colours = art.get_palette(canvas.theme)
    widgets.draw_card(canvas, box)
    canvas.draw_rounded_rect(box, colours["stone_shade"], 10)
    cells = _get_cell_boxes(box)
    grid = Box(cells[0].x, cells[0].y, cells[-1].right - cells[0].x, cells[-1].bottom - cells[0].y)
    canvas.draw_rounded_rect(grid.trim_margin(-5), colours["water"], 13)
    draw_tiles(canvas, cells, holes)


def _draw_policy_arrows(canvas: Canvas, cells: list[Box], arrows: PolicyArrows) -> None:
    """Draw each action's arrow, coloured by the sign of the sum of its marks."""
    episode, trajectory = arrows.episode, arrows.episode.trajectory
    probs = lerp(arrows.previous_episode.probs_after, episode.probs_after, arrows.progress)
    mark_sums = np.zeros_like(probs)
    np.add.at(mark_sums, (trajectory.states[:-1], trajectory.actions), episode.marks)
    for state in episode.puzzle.lake.ice_states:
        for action, mark_sum in enumerate(mark_sums[state].tolist()):
            colour = canvas.theme.get_sign_colour(mark_sum) if mark_sum else canvas.theme.text
            fraction = math.sqrt(probs[state, action]) / 1.2  # the longest arrow is for π = 1
            draw_action_arrow(canvas, cells[state], action, fraction, colour)


def _draw_animated_robot(canvas: Canvas, cells: list[Box], animation: Animation) -> None:
    theme, trajectory, step = canvas.theme, animation.trajectory, animation.step
    start, end = (cells[state] for state in trajectory.states[step : step + 2])
    pose = compute_hop_pose(start, end, trajectory.actions[step], clamp(animation.position - step))
    (x, y), progress, eye_colour = pose.foot_position, animation.end_progress, theme.text
    if progress and trajectory.final_reward > 0:
        height = 30 * pose.scale * robot.compute_bounce_height(progress)
        pose, eye_colour = robot.Pose((x, y - height), pose.scale, expression="happy"), theme.goal
        effects.draw_sparkles(canvas, end.centre, pose.scale, progress)
    elif progress and trajectory.final_reward < 0:
        depth = round(clamp(2 * progress), 1)
        effects.draw_dust(canvas, end.centre, pose.scale, 2 * progress)
        scale, eye_colour = round(pose.scale * (1 - 0.4 * depth), 2), theme.error
        pose = robot.Pose((x, y - 12 * depth), scale, lean=0.4 * depth, expression="dazed")
    robot.draw_robot(canvas, pose, eye_colour)


def _draw_selected_step(
    canvas: Canvas, cells: list[Box], trajectory: Trajectory, step: int, clock: float
) -> None:
    """Draw the robot before `step`, an arrow for its action, and the end of any slip."""
    theme, action = canvas.theme, trajectory.actions[step]
    cell, next_cell = (cells[state] for state in trajectory.states[step : step + 2])
    outline = make_rounded_outline(cell.centre, cell.width, cell.height, 10)
    canvas.draw_polyline([*outline, outline[0]], theme.goal, 2.5)
    if trajectory.has_slipped(step) and next_cell != cell:
        tag = Box.from_centre((next_cell.centre[0], next_cell.bottom - 13), 96, 22)
        canvas.draw_outlined_rect(tag, theme.muted, theme.background, 11)
        canvas.draw_text("slipped here", tag.centre, theme.text, align=CENTRE)
    pose = compute_hop_pose(cell, cell, action, 0)
    pose = replace(pose, expression=robot.get_idle_expression(clock))
    robot.draw_robot(canvas, pose, theme.text)
    direction = DIRECTIONS[action]
    reach = np.multiply((cell.width, cell.height), 0.5) + 8 + 4 * math.sin(5 * clock)
    tip = cell.centre + direction * reach
    for colour, margin in ((theme.background, 3), (theme.goal, 0)):
        tail = tip - direction * (34 + margin / 2)
        canvas.draw_arrow(tuple(tail), tuple(tip + direction * margin), colour, 9 + 0.7 * margin)
