"""The lake view: action probabilities in each cell, and step weights along a completed trajectory."""

import math
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from pgviz.records import Episode, PolicyGrid
from pgviz.settings import Settings
from pgviz.ui import art, widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import CENTRE, SMALL, Canvas
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out, lerp, make_star_outline
from pgviz.ui.number_format import format_rounded_number, format_signed_number
from pgviz.ui.theme import Colour, mix_colours
from pgviz.views import effects, robot
from pgviz.views.panels.state_map import compute_value_colours
from pgviz.views.scene import LiveEpisode, Playhead, Scene, ToggleHole, WorldView
from pgviz.worlds.lake import DIRECTIONS, GOAL, GRID_SIZE, is_goal_reachable
from pgviz.worlds.world import World

TileKind = Literal["ice", "hole", "star"]
DEFAULT_REWARD_SCHEDULE = (1, 0, 0)
"""Gymnasium's default (goal, hole, ice) rewards, used for an audited script's environment."""
TREES = (
    (-60, 0.66, 0.8),
    (-230, 0.7, 1.0),
    (-145, 0.82, 1.2),
    (70, 0.4, 0.8),
    (200, 0.56, 1.1),
    (110, 0.92, 1.4),
)
"""The (x, y, scale) of each foreground tree. x is the signed distance from the nearer side of the
grid, and y is a fraction of the stage panel's height.
"""
CHANGES_TITLE = "What the update raised"
LABELS_WIDTH, LABELS_HEIGHT = 296, 76
"""The size of the stage panel's top left corner, which is reserved for the status labels."""
SHORE_WIDTH = 12
MIN_REWARD_GAP = 110
"""The minimum distance between two cells' arrows in which a reward shift's label rises."""
MAX_CELL_ASPECT_RATIO = 2.6
WIDE_CELL_ASPECT_RATIO = 1.9
"""The minimum ratio of width to height at which the robot stands beside a cell's arrows."""


class LakeView(WorldView):
    intro_lines = (
        "Cross the ice to the star, which pays +1. Falling into a hole pays −1.",
        "The policy is four probabilities in every cell. Once it plays, arrows show them.",
    )
    goal_text = "Reach the star without falling in"
    play_instructions = "Step with the arrow keys.\nOn slippery ice, 2 steps in 3 go sideways."
    typical_weight = 0.5
    ground_colour = "snow"
    stage_height = 322
    has_hint_below_labels = True

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        can_cross = is_goal_reachable(settings)
        self.mouse_hint = (
            "click the ice to make a hole" if can_cross else "no way across: click a hole"
        )

    @property
    def holes(self) -> tuple[int, ...]:
        return self.settings.holes

    @property
    def reward_schedule(self) -> tuple[float, float, float]:
        """The rewards for entering the goal, a hole and an ice cell."""
        env_kwargs = self.world.get_env_kwargs(self.settings) if self.world.get_env_kwargs else {}
        return env_kwargs.get("reward_schedule", DEFAULT_REWARD_SCHEDULE)

    @property
    def ice_cells(self) -> list[int]:
        return [cell for cell in range(GOAL) if cell not in self.holes]

    def get_horizon_y(self, box: Box) -> float:
        return _get_grid_box(box).y + 20

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        cell = self._get_standing_boxes(box)[episode.trajectory[step_count]]
        return get_foot_position(cell)[0], cell.centre[1]

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        """Return a point at the cell's right edge, from which a label rises between the arrows."""
        cell = _get_cell_boxes(box)[episode.trajectory[step_count]]
        return cell.right - 0.2 * cell.height, cell.centre[1]

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        cells, standing_boxes = _get_cell_boxes(box), self._get_standing_boxes(box)
        arrow_boxes = [
            Box.from_centre(cells[index].centre, cells[0].height, cells[0].height)
            for index in self.ice_cells
        ]
        robot_box = self._compute_pose(standing_boxes, playhead).bounds
        return [robot_box, *arrow_boxes, cells[GOAL]]  # the goal's tile prints its own reward

    def has_fixed_reward_label(self, box: Box, playhead: Playhead) -> bool:
        cell = _get_cell_boxes(box)[0]
        has_narrow_gaps = cell.width - cell.height < MIN_REWARD_GAP
        return has_narrow_gaps and bool(playhead.update.settings.reward_shift)

    def _compute_pose(self, cells: list[Box], playhead: Playhead) -> robot.Pose:
        cell_index, next_cell_index = playhead.episode.trajectory[playhead.step : playhead.step + 2]
        pose = compute_hop_pose(
            cells[cell_index], cells[next_cell_index], playhead.action, playhead.progress
        )
        if not playhead.end_progress:
            return pose
        (x, y), scale = pose.foot_position, pose.scale
        if next_cell_index == GOAL:
            bounce = robot.compute_bounce_height(playhead.end_progress)
            return robot.Pose((x, y - 30 * scale * bounce), scale, expression="happy")
        is_in_hole = next_cell_index in self.holes
        sink_progress = round(ease_in_out(2 * playhead.end_progress), 1) if is_in_hole else 0
        return robot.Pose(
            (x, y - 12 * scale * sink_progress),
            round(scale * (1 - 0.4 * sink_progress), 2),
            lean=0.4 * sink_progress,
            expression="dazed",
        )

    def _get_standing_boxes(self, box: Box) -> list[Box]:
        """Return the cells' boxes, with terminal cells made square so that the robot is centred."""
        return [
            Box.from_centre(cell.centre, cell.height, cell.height)
            if index == GOAL or index in self.holes
            else cell
            for index, cell in enumerate(_get_cell_boxes(box))
        ]

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        theme, grid, cells = canvas.theme, _get_grid_box(box), _get_cell_boxes(box)
        colours = art.get_palette(theme)
        for distance, y_fraction, scale in TREES:
            x = distance + (grid.right if distance > 0 else grid.x)
            art.draw_art(canvas, "tree", (x, box.y + y_fraction * box.height), scale)
        canvas.draw_rounded_rect(grid.trim_margin(1 - SHORE_WIDTH), colours["stone_shade"], 20)
        canvas.draw_rounded_rect(grid.trim_margin(-4), colours["water"], 13)
        draw_tiles(canvas, cells, self.holes)
        goal_reward, hole_reward, _ = self.reward_schedule
        size, star = round(clamp(cells[0].height / 3.4, 14, 26)), cells[GOAL]
        for hole in self.holes:  # water is dark in every theme
            label, colour = format_signed_number(hole_reward), colours["shell"]
            canvas.draw_text(label, cells[hole].centre, colour, size, CENTRE, bold=True)
        label = format_signed_number(goal_reward)
        if star.width > 0.8 * star.height + 2 * canvas.measure_text(label, size, bold=True):
            position = star.centre[0] + 0.38 * star.height, star.centre[1]
            canvas.draw_text(label, position, theme.text, size, bold=True)
        else:
            canvas.draw_text(label, star.centre, colours["visor"], SMALL, CENTRE, bold=True)

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        theme, cells = canvas.theme, self._get_standing_boxes(box)
        scale = get_robot_scale(cells[0])
        if playhead is None or playhead.update.grid is None:
            _draw_policy_arrows(canvas, _get_grid_box(box), self, None, 0)
            robot.draw_idle_robot(canvas, get_foot_position(cells[0]), scale, clock)
            return
        _draw_policy_arrows(
            canvas,
            _get_grid_box(box),
            self,
            playhead.update.grid,
            round(playhead.update_progress, 1),
        )
        _draw_visited_cells(canvas, _get_cell_boxes(box), playhead)
        pose, end_progress = self._compute_pose(cells, playhead), playhead.end_progress
        next_cell_index = playhead.episode.trajectory[playhead.step + 1]
        eye_colour = self.get_action_colour(theme, playhead.action)
        if end_progress and next_cell_index == GOAL:
            eye_colour = theme.goal
            effects.draw_sparkles(canvas, cells[GOAL].centre, scale, end_progress)
        elif end_progress:
            eye_colour = theme.error
            if next_cell_index in self.holes:
                effects.draw_dust(canvas, cells[next_cell_index].centre, scale, 2 * end_progress)
        else:
            landing_progress = robot.compute_landing_progress(playhead.progress)
            effects.draw_dust(canvas, pose.foot_position, scale, landing_progress)
        robot.draw_robot(canvas, pose, eye_colour)

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        cells, action = self._get_standing_boxes(box), live_episode.action
        start, end = (
            cells[int(observation[0])]
            for observation in (live_episode.previous_observation, live_episode.observation)
        )
        if action is None:
            robot.draw_idle_robot(canvas, get_foot_position(start), get_robot_scale(start), 0)
            return
        pose = compute_hop_pose(start, end, action, live_episode.progress)
        robot.draw_robot(canvas, pose, self.get_action_colour(canvas.theme, action))

    def add_hotspots(self, canvas: Canvas, box: Box, observation: Any) -> None:
        for cell in range(1, GOAL):
            canvas.add_hotspot(_get_cell_boxes(box)[cell], ToggleHole(cell))

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        if scene.loading_message:
            widgets.draw_placeholder_panel(canvas, box, CHANGES_TITLE, scene.loading_message)
        else:
            _draw_probability_changes(canvas, box, self, _get_policy_grid(scene))

    def draw_critic_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        _draw_state_values(canvas, box, self, _get_policy_grid(scene))

    def describe_step_outcome(self, playhead: Playhead) -> str:
        cell_index, next_cell_index = playhead.episode.trajectory[playhead.step : playhead.step + 2]
        column, row = np.clip(
            (cell_index % GRID_SIZE, cell_index // GRID_SIZE) + DIRECTIONS[playhead.action],
            0,
            GRID_SIZE - 1,
        )
        if next_cell_index != row * GRID_SIZE + column:
            return " but slipped"
        return " and hit the edge" if cell_index == next_cell_index else ""

    def describe_termination(self, episode: Episode) -> str:
        return "Reached the goal" if episode.score > 0 else "Fell into a hole"


def get_robot_scale(cell: Box) -> float:
    return round(cell.height / 92, 2)


def compute_hop_pose(start: Box, end: Box, action: int, progress: float) -> robot.Pose:
    direction, scale = DIRECTIONS[action], get_robot_scale(start)
    hop = robot.compute_hop_state(progress)
    position = lerp(np.array(get_foot_position(start)), get_foot_position(end), hop.travel)
    bump_distance = 16 * hop.lift if start == end else 0  # a blocked move bounces off the edge
    x, y = position + direction * bump_distance - (0, 16 * scale * hop.lift)
    return robot.Pose((x, y), scale, stretch=hop.stretch, gaze=direction[0])


def _get_policy_grid(scene: Scene) -> PolicyGrid | None:
    return scene.playhead.update.grid if scene.playhead else None


def _get_grid_box(box: Box) -> Box:
    """Return the bounds of the grid, which fills `box` beside or below the status labels.

    A `box` too small for both, such as a thumbnail's, is filled entirely.
    """
    area = box.trim_margin(SHORE_WIDTH + 1)
    if area.width - LABELS_WIDTH >= area.height:
        area = area.trim_edges(left=LABELS_WIDTH - SHORE_WIDTH)
    elif box.height > 330:
        area = area.trim_edges(top=LABELS_HEIGHT)
    width, height = min(area.width, MAX_CELL_ASPECT_RATIO * area.height), min(area[2:])
    return Box(max(box.centre[0] - width / 2, area.x), area.centre[1] - height / 2, width, height)


def _get_cell_boxes(box: Box) -> list[Box]:
    return split_grid(_get_grid_box(box))


@lru_cache(maxsize=4)
def split_grid(grid: Box) -> list[Box]:
    return [
        cell
        for row in grid.split_rows([1] * GRID_SIZE, 3)
        for cell in row.split_columns([1] * GRID_SIZE, 3)
    ]


def get_foot_position(cell: Box) -> Point:
    is_wide = cell.width >= WIDE_CELL_ASPECT_RATIO * cell.height
    x = cell.x + 0.44 * cell.height if is_wide else cell.centre[0]
    return x, cell.bottom - cell.height * 0.1


def draw_tiles(canvas: Canvas, cells: list[Box], holes: tuple[int, ...]) -> None:
    for index, cell in enumerate(cells):
        draw_tile(canvas, cell, "star" if index == GOAL else "hole" if index in holes else "ice")


def draw_tile(canvas: Canvas, cell: Box, kind: TileKind) -> None:
    scale, gold = round(cell.height / 100, 3), art.get_palette(canvas.theme)["gold"]
    _draw_ice_slab(canvas, cell)
    if kind == "hole":
        size = round(cell.width / 100, 3), scale
        art.draw_art(canvas, "hole", cell.centre, size, canvas.theme.error)
    elif kind == "star":
        canvas.draw_glow(cell.centre, 50 * scale, gold)
        canvas.draw_polygon(make_star_outline(36 * scale), cell.centre, gold)


def _draw_ice_slab(canvas: Canvas, cell: Box) -> None:
    """Draw an ice tile with its front edge visible, as seen from above at an angle."""
    colours, unit = art.get_palette(canvas.theme), cell.height / 100
    canvas.draw_rounded_rect(cell, mix_colours(colours["ice"], colours["water"], 0.35), 11 * unit)
    canvas.draw_rounded_rect(cell.trim_edges(bottom=6 * unit), colours["ice"], 11 * unit)
    glints = np.array([[(-28, -15), (-10, -33)], [(-18, -15), (-10, -23)]])
    canvas.draw_segments(cell.corners[2] + glints * unit, colours["ice_shine"], 3 * unit)


def draw_action_arrow(
    canvas: Canvas, cell: Box, action: int, fraction: float, colour: Colour
) -> None:
    """Draw an arrow for `action` from the centre of `cell`, covering `fraction` of the distance to
    the cell's edge.
    """
    (x, y), (dx, dy) = cell.centre, DIRECTIONS[action].tolist()
    gap = round(cell.height / 18)
    # Rounded to whole units, so that arrow sprites are reused from the cache.
    length = gap + round((cell.height / 2 - gap) * min(1.2 * fraction, 1))
    if length >= gap + 3:
        tail, tip = (x + gap * dx, y + gap * dy), (x + length * dx, y + length * dy)
        canvas.draw_arrow(tail, tip, colour, cell.height / 17)


@cache_static_layer
def _draw_policy_arrows(
    canvas: Canvas, box: Box, view: LakeView, grid: PolicyGrid | None, update_progress: float
) -> None:
    """Draw an arrow for each action in each ice cell.

    Arrow length is proportional to the square root of the probability, so that low-probability
    actions stay visible.
    """
    if grid is None:  # a custom policy's initial probabilities are unknown
        return
    probabilities = lerp(grid.before, grid.after, update_progress)
    cells = split_grid(box)
    for cell in view.ice_cells:
        for action, probability in enumerate(probabilities[cell].tolist()):
            colour = view.get_action_colour(canvas.theme, action)
            draw_action_arrow(canvas, cells[cell], action, math.sqrt(probability), colour)


def _draw_visited_cells(canvas: Canvas, cells: list[Box], playhead: Playhead) -> None:
    """Outline each visited cell. At the end of the episode, mark the sign of each cell's summed weights."""
    theme, episode = canvas.theme, playhead.episode
    cell_weights = np.bincount(episode.observations, episode.weights, len(cells))
    for cell in set(episode.observations[: playhead.step + 1].tolist()):
        outline = cells[cell].trim_margin(1.5)
        weight = cell_weights[cell] if playhead.end_progress and playhead.has_visible_weights else 0
        canvas.draw_polyline(
            [*outline.corners, outline.corners[0]],
            theme.get_sign_colour(weight),
            3 if weight else 1,
        )
        if weight:
            widgets.draw_sign_triangle(canvas, (outline.x + 13, outline.y + 12), weight)


def _get_panel_cell_boxes(panel: Box) -> list[Box]:
    content_box = widgets.get_card_body(panel)
    return split_grid(
        Box.from_centre(content_box.centre, *[min(content_box.width, content_box.height)] * 2)
    )


@cache_static_layer
def _draw_panel_background(canvas: Canvas, box: Box, view: LakeView, title: str) -> None:
    widgets.draw_card(canvas, box, title)
    draw_tiles(canvas, _get_panel_cell_boxes(box), view.holes)


@cache_region
def _draw_probability_changes(
    canvas: Canvas, box: Box, view: LakeView, grid: PolicyGrid | None
) -> None:
    theme, cells = canvas.theme, _get_panel_cell_boxes(box)
    _draw_panel_background(canvas, box, view, CHANGES_TITLE)
    if grid and (change := grid.after - grid.before).any():
        widgets.draw_corner_note(canvas, box, f"longest +{change.max():.3f}")
        for cell in view.ice_cells:
            for action, increase in enumerate(change[cell].clip(0) / (change.max() or 1)):
                draw_action_arrow(canvas, cells[cell], action, math.sqrt(increase), theme.up)


@cache_region
def _draw_state_values(canvas: Canvas, box: Box, view: LakeView, grid: PolicyGrid | None) -> None:
    theme, cells = canvas.theme, _get_panel_cell_boxes(box)
    _draw_panel_background(canvas, box, view, "The critic's V(s)")
    if grid and grid.values is not None:
        values = grid.values[view.ice_cells]
        colours = compute_value_colours(theme, values, 0.35).tolist()
        for cell, value, colour in zip(view.ice_cells, values, colours, strict=True):
            canvas.draw_rounded_rect(cells[cell], tuple(colour), 7)
            canvas.draw_text(
                f"{value:.2f}".replace("0.", ".").replace("-", "−")
                if abs(value) < 1
                else format_rounded_number(round(value, 1)),
                cells[cell].centre,
                theme.text,
                align=CENTRE,
            )
