"""The stage of a reward level: the lake with its rewards, the value palette and the robots."""

import math
from functools import lru_cache

import numpy as np

from pgviz.app.screens.challenges.rewards.scene import LakeScene, Replay
from pgviz.app.screens.challenges.widgets import draw_fitted_paragraph
from pgviz.lessons.levels.rewards.diagnosis import LakeEpisode
from pgviz.lessons.levels.rewards.lake_map import LakeMap, RewardDesign, RewardMode
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.ui import art, widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, SMALL, Canvas
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out
from pgviz.ui.number_format import format_number, format_signed_number
from pgviz.views import effects, robot
from pgviz.views.worlds import get_world_view
from pgviz.views.worlds import lake as lake_view

TILE_KINDS: dict[str, lake_view.TileKind] = {"S": "ice", "F": "ice", "H": "hole", "G": "star"}
TOOLBAR_HEIGHT, PALETTE_HEIGHT = 54, 62
MAX_CELL_SIZE = 170
MIN_ARROW_PROBABILITY = 0.02
END_ANIMATION_STEP_COUNT = 3


@cache_region
def draw_lake_stage(canvas: Canvas, box: Box, scene: LakeScene) -> None:
    level, replay = scene.level, scene.replay
    toolbar, cells, palette = _split_stage(box, level.lake.shape)
    _draw_background(canvas, box, level, scene.design)
    _draw_toolbar(canvas, toolbar, scene)
    for cell, binding in zip(cells, scene.bindings.cells, strict=True):
        canvas.add_hotspot(cell, binding)
    if canvas.has_hints:
        _draw_palette(canvas, palette, scene)
        _draw_cursor(canvas, cells[scene.selected_cell], 0 if replay else scene.clock)
    if replay:
        _draw_policy(canvas, cells, level, replay)
        for episode in replay.episodes:
            _draw_episode_robot(canvas, cells, level.lake, replay, episode)
        if replay.is_test:
            _draw_reward_labels(canvas, cells, replay)
    else:
        start = _get_robot_box(cells[level.lake.start], 0.72)
        position, scale = lake_view.get_foot_position(start), lake_view.get_robot_scale(start)
        robot.draw_idle_robot(canvas, position, scale, scene.clock)
    if scene.celebration_seconds is not None:
        effects.draw_confetti(canvas, box, scene.celebration_seconds)


@lru_cache(maxsize=4)
def _split_stage(box: Box, shape: tuple[int, int]) -> tuple[Box, list[Box], Box]:
    """Divide `box` into the toolbar, the cells in row-major order and the palette."""
    toolbar, remainder = box.trim_edges(widgets.PADDING, 0, widgets.PADDING).split_top(
        TOOLBAR_HEIGHT
    )
    area, palette = remainder.split_bottom(PALETTE_HEIGHT)
    return toolbar, split_lake(area.trim_margin(5), shape), palette


def split_lake(area: Box, shape: tuple[int, int]) -> list[Box]:
    """Return the cells of a lake with `shape` in row-major order, centred in `area`."""
    row_count, column_count = shape
    height = min(area.height / row_count, area.width / column_count, MAX_CELL_SIZE)
    width = min(area.width / column_count, 1.3 * height)
    grid = Box.from_centre(area.centre, width * column_count, height * row_count)
    rows = grid.split_rows([1] * row_count, 3)
    return [cell for row in rows for cell in row.split_columns([1] * column_count, 3)]


def draw_lake_map(canvas: Canvas, cells: list[Box], lake: LakeMap) -> None:
    first, last = cells[0], cells[-1]
    grid = Box(first.x, first.y, last.right - first.x, last.bottom - first.y)
    canvas.draw_rounded_rect(grid.trim_margin(-5), art.get_palette(canvas.theme)["water"], 16)
    for cell, tile in zip(cells, lake.tiles, strict=True):
        lake_view.draw_tile(canvas, cell, TILE_KINDS[tile])


@cache_static_layer
def _draw_background(canvas: Canvas, box: Box, level: RewardLevel, design: RewardDesign) -> None:
    cells = _split_stage(box, level.lake.shape)[1]
    widgets.draw_card(canvas, box)
    draw_lake_map(canvas, cells, level.lake)
    min_value, max_value = level.selectable_values[0], level.selectable_values[-1]
    for cell, value in zip(cells, design.values, strict=True):
        if design.mode == "heights":
            _draw_height_bar(canvas, cell, (value - min_value) / (max_value - min_value))
        if value or design.mode == "heights":
            radius = clamp(0.17 * cell.height, 15, 26)
            centre = cell.right - radius - 7, cell.y + radius + 7
            _draw_value_token(canvas, centre, radius, value, design.mode)


def _draw_height_bar(canvas: Canvas, cell: Box, fraction: float) -> None:
    track = Box(cell.x + 7, cell.y + 0.26 * cell.height, 0.08 * cell.width, 0.48 * cell.height)
    canvas.draw_rounded_rect(track, canvas.theme.panel, 3)
    if fraction:
        canvas.draw_rounded_rect(
            track.split_bottom(fraction * track.height)[1], canvas.theme.text, 3
        )


def _draw_value_token(
    canvas: Canvas, centre: Point, radius: float, value: int, mode: RewardMode
) -> None:
    """Draw `value` as a gold coin, a round penalty or a square height."""
    theme, colours = canvas.theme, art.get_palette(canvas.theme)
    box, text = Box.from_centre(centre, 2 * radius, 2 * radius), format_signed_number(value)
    if mode == "heights":
        text, text_colour = format_number(value), theme.text
        canvas.draw_outlined_rect(box, theme.muted, theme.panel, 7)
    elif value > 0:
        text_colour = colours["visor"]
        canvas.draw_outlined_rect(box, colours["gold_shade"], colours["gold"], radius, 2)
    else:
        text_colour = theme.error if value else theme.muted
        canvas.draw_outlined_rect(box, text_colour, theme.panel, radius, 2)
    size = max(round(radius * (0.72 if len(text) > 2 else 0.95)), SMALL)
    canvas.draw_text(text, centre, text_colour, size, CENTRE, bold=True)


def _draw_toolbar(canvas: Canvas, box: Box, scene: LakeScene) -> None:
    """Draw the mode buttons, beside the payment rule or the status of the replay."""
    level, replay, modes = scene.level, scene.replay, scene.level.modes
    if len(modes) > 1:
        for mode, binding in zip(modes[::-1], scene.bindings.modes[::-1], strict=True):
            box = _draw_button(canvas, box, mode.title(), binding, mode == scene.design.mode)
        if canvas.has_hints:
            keycap = widgets.draw_keycap(canvas, "M", (box.right, box.centre[1]), align=RIGHT)
            box = box.trim_edges(right=keycap.width + 8)
    if replay and replay.is_test:
        collected = sum(replay.episodes[0].rewards[: _count_landed_steps(replay)])
        text = f"{replay.label}. Reward so far: {format_signed_number(round(collected, 1))}"
    else:
        text = replay.label if replay else _describe_payment_rule(level, scene.design.mode)
    draw_fitted_paragraph(canvas, text, box, canvas.theme.text, 18)


def _describe_payment_rule(level: RewardLevel, mode: RewardMode) -> str:
    gamma, step_reward = level.spec.gamma, level.spec.step_reward
    discount = f"{format_number(gamma)} × " if gamma < 1 else ""
    rule = (
        "A cell pays its number each time the robot enters."
        if mode == "coins"
        else f"A step pays {discount}new height − old height."
    )
    return rule + (f" Every step pays {format_signed_number(step_reward)}." if step_reward else "")


def _draw_button(canvas: Canvas, row: Box, label: str, binding: Binding, is_selected: bool) -> Box:
    """Draw a button at the right end of `row`, and return the remaining area."""
    theme, width = canvas.theme, canvas.measure_text(label, BODY, bold=True) + 24
    box = Box(row.right - width, row.centre[1] - 17, width, 34)
    fill, colour = (theme.text, theme.panel) if is_selected else (theme.raised, theme.text)
    canvas.draw_rounded_rect(box, fill, 9)
    canvas.draw_text(label, box.centre, colour, BODY, CENTRE, bold=True)
    canvas.add_hotspot(box, binding)
    return row.trim_edges(right=width + 6)


def _draw_palette(canvas: Canvas, box: Box, scene: LakeScene) -> None:
    theme, values, y = canvas.theme, scene.level.selectable_values, box.centre[1]
    box = _draw_button(canvas, box, "Reset", scene.bindings.reset, False)
    label = canvas.draw_text("This cell", (box.x, y), theme.text, BODY, bold=True)
    box = box.trim_edges(left=label.width + 10, right=6)
    box = Box.from_centre(box.centre, min(box.width, 54 * len(values) + 60), box.height)
    canvas.add_hotspot(widgets.draw_keycap(canvas, "−", (box.x, y)), scene.bindings.lower_value)
    canvas.add_hotspot(
        widgets.draw_keycap(canvas, "+", (box.right, y), RIGHT), scene.bindings.raise_value
    )
    slots = box.trim_edges(left=30, right=30).split_columns([1] * len(values))
    for slot, value, binding in zip(slots, values, scene.bindings.values, strict=True):
        radius = min(slot.width / 2 - 4, 21)
        if value == scene.design.values[scene.selected_cell]:
            frame = Box.from_centre(slot.centre, 2 * radius + 9, 2 * radius + 9)
            canvas.draw_outlined_rect(frame, theme.text, theme.panel, 10, 2.5)
        _draw_value_token(canvas, slot.centre, radius, value, scene.design.mode)
        canvas.add_hotspot(slot, binding)


def _draw_cursor(canvas: Canvas, cell: Box, clock: float) -> None:
    """Draw pulsing corner brackets, which are distinct from the cell's border in every theme."""
    corners = np.array(cell.trim_margin(round(3.5 - 2.5 * math.cos(5 * clock))).corners)
    for corner in corners:
        inward = np.sign(cell.centre - corner)
        outline = np.array([(0, 0), (26, 0), (26, 7), (7, 7), (7, 26), (0, 26)]) * inward
        canvas.draw_polygon(outline * cell.height / 130, tuple(corner), canvas.theme.text)


def _draw_policy(canvas: Canvas, cells: list[Box], level: RewardLevel, replay: Replay) -> None:
    view = get_world_view(level.world, level.settings)
    for cell in np.flatnonzero(~level.lake.is_terminal).tolist():
        box = cells[cell].trim_margin(0.14 * cells[cell].height)
        for action, probability in enumerate(replay.probs[cell].tolist()):
            if probability >= MIN_ARROW_PROBABILITY:
                colour = view.get_action_colour(canvas.theme, action)
                lake_view.draw_action_arrow(canvas, box, action, math.sqrt(probability), colour)


def _get_robot_box(cell: Box, size_fraction: float, offset: Point = (0, 0)) -> Box:
    """Return a square for the robot in `cell`, displaced by `offset` times the cell's height."""
    x, y = np.add(cell.centre, np.multiply(offset, cell.height)).tolist()
    return Box.from_centre((x, y), *[size_fraction * cell.height] * 2)


def _draw_episode_robot(
    canvas: Canvas, cells: list[Box], lake: LakeMap, replay: Replay, episode: LakeEpisode
) -> None:
    theme, step_count = canvas.theme, len(episode.actions)
    step = min(int(replay.step_position), step_count - 1)
    angle = math.tau * episode.run_index / len(replay.episodes)  # separates robots in one cell
    offset = (0, 0) if replay.is_test else (0.24 * math.cos(angle), 0.24 * math.sin(angle))
    start, end = (
        _get_robot_box(cells[cell], 0.72 if replay.is_test else 0.36, offset)
        for cell in episode.cells[step : step + 2]
    )
    progress = clamp(replay.step_position - step)
    pose = lake_view.compute_hop_pose(start, end, episode.actions[step], progress)
    eye_colour = theme.text
    (x, y), scale, final_cell = pose.foot_position, pose.scale, episode.cells[-1]
    end_progress = clamp((replay.step_position - step_count) / END_ANIMATION_STEP_COUNT)
    if end_progress and final_cell == lake.goal:
        position = x, y - 30 * scale * robot.compute_bounce_height(end_progress)
        pose, eye_colour = robot.Pose(position, scale, expression="happy"), theme.goal
        effects.draw_sparkles(canvas, end.centre, scale, end_progress)
    elif end_progress and lake.is_terminal[final_cell]:
        sink_progress = round(ease_in_out(2 * end_progress), 1)
        scale = round(scale * (1 - 0.4 * sink_progress), 2)
        pose = robot.Pose((x, y), scale, lean=0.4 * sink_progress, expression="dazed")
        eye_colour = theme.error
    robot.draw_robot(canvas, pose, eye_colour)


def _count_landed_steps(replay: Replay) -> int:
    """Return the number of steps whose hop has landed."""
    return int(replay.step_position + 1 - robot.FLIGHT_END)


def _draw_reward_labels(canvas: Canvas, cells: list[Box], replay: Replay) -> None:
    """Draw the latest reward, rising from the cell where it was collected."""
    (episode,) = replay.episodes
    step = min(_count_landed_steps(replay), len(episode.rewards)) - 1
    if step >= 0 and (reward := episode.rewards[step]):
        cell, age = cells[episode.cells[step + 1]], replay.step_position - step - robot.FLIGHT_END
        centre = cell.x + 0.24 * cell.width, cell.y + cell.height * (0.3 - 0.16 * clamp(age))
        text = format_signed_number(round(reward, 2))
        effects.RewardLabel(text, centre, 22, reward > 0).draw(canvas)
