"""The exact objective J(p) of a one-parameter world, as a line chart and as the stage view's hill
graphic.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgviz.records import Array, Update
from pgviz.ui import art, widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, LEFT, RIGHT, Canvas
from pgviz.ui.charts import Plot, Range, compute_ticks, round_range, sample_strided_indices
from pgviz.ui.geometry import Box, clamp, lerp
from pgviz.ui.number_format import format_number, format_percent, format_signed_number
from pgviz.ui.sprites import Sprite
from pgviz.ui.theme import Colour, Theme, mix_colours
from pgviz.views import robot
from pgviz.views.scene import RunSnapshot, Scene, SetProbability
from pgviz.worlds.one_parameter import ExactObjective, find_optimal_p

BOTTOM_MARGIN, TOP_MARGIN = 104, 92
"""The heights reserved for the title below the J(p) curve and for the robot sprite above the curve."""
Landmarks = tuple[tuple[float, str], ...]
TITLE = "Exact expected return J(p)"
P_GRID = np.linspace(0, 1, 201)
STATISTICS_HEIGHT = 46


class PolicyMarker(NamedTuple):
    """The policy at the displayed update. The displayed update can be older than the trainer's latest."""

    objective: ExactObjective
    p: float
    update_count: int
    """The number of updates before this policy."""
    is_manual: bool
    """Whether the user set `p` after the latest update."""


def _get_policy_marker(scene: Scene) -> PolicyMarker:
    run, playhead = scene.run, scene.playhead
    assert run.p is not None
    is_manual = bool(run.update_count and run.p != run.history.p[-1, 0])
    objective = run.world.make_objective(run.settings)
    if playhead is None or is_manual:
        return PolicyMarker(objective, run.p, run.update_count, is_manual)
    episode, update = playhead.episode, playhead.update
    p = lerp(episode.policy_before[0, 1], episode.policy_after[0, 1], playhead.update_progress)
    return PolicyMarker(objective, float(p), min(update.number, run.update_count), False)


def _get_p_history(run: RunSnapshot, marker: PolicyMarker) -> Array:
    return run.history.p[sample_strided_indices(marker.update_count, 100), 0]


def draw_objective_panel(canvas: Canvas, box: Box, scene: Scene, landmarks: Landmarks = ()) -> None:
    if scene.loading_message:
        widgets.draw_placeholder_panel(canvas, box, TITLE, scene.loading_message)
        return
    displayed_update = scene.playhead.update if scene.playhead else None
    _draw_objective_region(
        canvas, box, scene.run, _get_policy_marker(scene), landmarks, displayed_update
    )


@cache_region
def _draw_objective_region(
    canvas: Canvas,
    box: Box,
    run: RunSnapshot,
    marker: PolicyMarker,
    landmarks: Landmarks,
    displayed_update: Update | None,
) -> None:
    theme, (objective, p, _, is_manual) = canvas.theme, marker
    chart, statistics_box = widgets.get_card_body(box).split_bottom(STATISTICS_HEIGHT)
    plot = make_objective_plot(chart, objective)
    _draw_objective_static_layer(canvas, box, plot, objective, landmarks, run.world.actions[1])

    canvas.draw_circles(
        map_objective_points(plot, objective, _get_p_history(run, marker)),
        2.6,
        theme.fade_colour(theme.actions[1], 0.55),
    )
    canvas.draw_circles(map_objective_points(plot, objective, p), 8.5, theme.panel)
    canvas.draw_circles(map_objective_points(plot, objective, p), 7, theme.actions[1])
    label = f"p {'set to' if is_manual else '='} {p:.3f}"
    widgets.draw_legend(canvas, box, [("dot", theme.actions[1], label)], min_label_width=64)
    canvas.add_hotspot(chart, SetProbability(plot))
    if displayed_update:
        update_objective = run.world.make_objective(displayed_update.settings)
        _draw_update_statistics(canvas, statistics_box, update_objective, displayed_update)


@lru_cache(maxsize=16)
def _compute_objective_grid(objective: ExactObjective) -> Array:
    return objective.compute_value(P_GRID)


def _compute_value_range(objective: ExactObjective) -> Range:
    """Return the minimum of `objective` over p in [0.05, 0.95], and the maximum over all p.

    The minimum excludes p near 0 and 1, where J(p) can be far lower.
    """
    values = _compute_objective_grid(objective)
    return float(values[10:-10].min()), float(values.max())


def make_objective_plot(box: Box, objective: ExactObjective) -> Plot:
    low, high = _compute_value_range(objective)
    y_range = round_range(low, high + (high - low) / 10)
    return Plot(box.trim_edges(left=44, top=8, right=4, bottom=24), (0, 1), y_range)


def map_objective_points(plot: Plot, objective: ExactObjective, p: Array | float) -> Array:
    return plot.map_points(p, np.interp(p, P_GRID, _compute_objective_grid(objective)))


@cache_static_layer
def _draw_objective_static_layer(
    canvas: Canvas,
    box: Box,
    plot: Plot,
    objective: ExactObjective,
    landmarks: Landmarks,
    action_name: str,
) -> None:
    discount_note = "" if objective.gamma == 1 else f" at γ = {format_number(objective.gamma)}"
    widgets.draw_card(canvas, box, TITLE + discount_note)
    draw_objective_curve(canvas, plot, objective, landmarks, action_name)


def draw_objective_curve(
    canvas: Canvas, plot: Plot, objective: ExactObjective, landmarks: Landmarks, action_name: str
) -> None:
    theme, values = canvas.theme, _compute_objective_grid(objective)
    plot.draw_y_axis(canvas)
    plot.draw_x_labels(canvas, [(0, "0"), (0.5, f"p, the probability of {action_name}"), (1, "1")])
    is_in_range = np.convolve(values >= plot.y_range[0], [1, 1, 1], "same") > 0
    canvas.draw_polyline(plot.map_points(P_GRID[is_in_range], values[is_in_range]), theme.muted, 2)
    if np.ptp(values) < 1e-9:  # a constant objective has no unique optimum to mark
        return
    optimal_p = find_optimal_p(objective)
    for p, label in landmarks:
        x, y = map_objective_points(plot, objective, p)[0]
        canvas.draw_circle((x, y), 4, theme.muted)
        x, align = (x + 11, LEFT) if p < 0.5 else (x - 11, RIGHT)
        canvas.draw_text(label, (x, min(y, plot.box.bottom - 9)), theme.muted, align=align)
    x, y = map_objective_points(plot, objective, optimal_p)[0]
    canvas.draw_circle((x, y), 4.5, theme.goal)
    if 0 < optimal_p < 1:
        canvas.draw_text(f"best {optimal_p:.3f}", (x, y + 20), theme.goal, align=CENTRE)
    else:
        canvas.draw_text(
            "best", (x + 12 * (1 - 2 * optimal_p), y - 10), theme.goal, align=optimal_p
        )


def _draw_update_statistics(
    canvas: Canvas, box: Box, objective: ExactObjective, update: Update
) -> None:
    """Draw the true gradient, the gradient estimate and the parameter step of `update`."""
    theme, p = canvas.theme, update.episodes[0].policy_before[0, 1]
    theta_step = update.theta_after[0] - update.theta_before[0]
    settings = update.settings
    # With per-step updates, the estimate is the sum over all optimizer steps.
    has_multiple_steps = update.optimizer_steps > 1 and settings.update != "per-step"
    label = "Δθ = α × estimate" if settings.optimizer == "sgd" else "Δθ, by Adam"
    if not settings.method_info.is_built_in:  # a custom method may use any step rule
        label = "Δθ"
    if settings.hold or has_multiple_steps:
        label = "Δθ, while held" if settings.hold else "Δθ, over all passes"
    estimate_label = "first estimate" if has_multiple_steps else "this estimate"
    statistics = {
        "true dJ/dθ": format_signed_number(round(float(objective.compute_gradient(p)), 9)),
        estimate_label: format_signed_number(update.gradient[0]),
        label: format_signed_number(theta_step),
    }
    canvas.draw_rect(Box(box.x, box.y + 3, box.width, 1), theme.grid)
    cells = box.split_columns([3, 3, 4])
    for (label, value), cell in zip(statistics.items(), cells, strict=True):
        canvas.draw_text(label, (cell.centre[0], cell.y + 16), theme.muted, align=CENTRE)
        canvas.draw_text(value, (cell.centre[0], cell.y + 36), theme.text, BODY, CENTRE, bold=True)


def draw_hill_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    if scene.loading_message:
        _draw_empty_hill(canvas, box, _get_policy_marker(scene).objective, scene.run.world.actions)
        return
    jump_height = (
        math.sin(math.pi * scene.stage_playhead.update_progress) if scene.stage_playhead else 0
    )
    _draw_hill_region(canvas, box, scene.run, _get_policy_marker(scene), round(jump_height, 2))


@cache_region
def _draw_empty_hill(
    canvas: Canvas, box: Box, objective: ExactObjective, actions: tuple[str, ...]
) -> None:
    _draw_hill_static_layer(canvas, box, objective, actions)


@cache_region
def _draw_hill_region(
    canvas: Canvas, box: Box, run: RunSnapshot, marker: PolicyMarker, jump_height: float
) -> None:
    theme, objective, action_name = canvas.theme, marker.objective, run.world.actions[1]
    plot = _make_hill_plot(box, objective)
    _draw_hill_static_layer(canvas, box, objective, run.world.actions)
    canvas.add_hotspot(box, SetProbability(plot))
    canvas.draw_circles(
        map_objective_points(plot, objective, _get_p_history(run, marker)), 3, theme.muted
    )
    x, y = map_objective_points(plot, objective, marker.p)[0]
    y = min(y, box.bottom - 34)  # clamp values below the y range
    pose = robot.Pose(
        (x, y - 14 * jump_height), 0.5, gaze=np.sign(round(find_optimal_p(objective) - marker.p, 2))
    )
    robot.draw_robot(canvas, pose, theme.actions[1])

    label = f"{action_name} {'set to ' * marker.is_manual}{format_percent(marker.p)}"
    width = canvas.measure_text(label, 18, bold=True) + 24
    label_box = Box.from_centre(
        (clamp(x, box.x + width / 2, box.right - width / 2 - 4), box.y + 27), width, 30
    )
    canvas.draw_polyline(
        [(x, label_box.bottom), (x, max(label_box.bottom, y - 46 - 14 * jump_height))],
        theme.actions[1],
        1,
    )
    canvas.draw_rounded_rect(label_box, theme.background, 15)
    canvas.draw_text(label, label_box.centre, theme.actions[1], 18, CENTRE, bold=True)


@lru_cache(maxsize=4)
def _make_hill_plot(box: Box, objective: ExactObjective) -> Plot:
    values, (low, high) = _compute_objective_grid(objective), _compute_value_range(objective)
    if high - low < 1e-9:
        low = high - 1
    area = box.trim_edges(left=22, top=TOP_MARGIN, right=22)
    # Extend the y range if the title would not fit under the curve for p in [0.3, 0.7].
    if values[60:-60].min() < (low + high) / 2:
        low -= (high - low) * BOTTOM_MARGIN / max(area.height - BOTTOM_MARGIN, 1)
    return Plot(area, (0, 1), (low, high))


@cache_static_layer
def _draw_hill_static_layer(
    canvas: Canvas, box: Box, objective: ExactObjective, actions: tuple[str, ...]
) -> None:
    theme = canvas.theme
    plot = _make_hill_plot(box, objective)
    values = _compute_objective_grid(objective)
    colours, centre_x = art.get_palette(theme), plot.box.centre[0]
    canvas.clear_rect(box)
    canvas.draw_sprite(_render_hill_sprite(plot, objective, canvas.scale, theme), (0, 0))
    optimal_p = find_optimal_p(objective)
    x, y = map_objective_points(plot, objective, optimal_p)[0]
    title_y = box.bottom - 78
    for level in compute_ticks(plot.y_range, 5):
        ps_above_level, level_y = P_GRID[values >= level], plot.map_y(level)
        if len(ps_above_level) and np.ptp(ps_above_level) > 0.3 and y + 14 < level_y < title_y - 28:
            left, right = plot.map_x(ps_above_level[[0, -1]])
            canvas.draw_rect(
                Box(left + 4, level_y, right - left - 8, 1), _get_contour_colour(theme)
            )
            canvas.draw_text(
                format_number(level), (right - 16, level_y + 12), theme.text, 15, RIGHT
            )
    if np.ptp(values) > 1e-9:
        canvas.draw_rect(Box(x - 1.5, y - 40, 3, 40), colours["metal"])
        direction = -1 if optimal_p > 0.9 else 1
        canvas.draw_polygon(
            np.array([(0, 0), (26 * direction, 9), (0, 18)]), (x, y - 40), colours["gold"]
        )
    canvas.draw_text("Expected return", (centre_x, title_y), theme.text, 18, CENTRE, bold=True)
    subtitle = f"best at {optimal_p:.0%}" if np.ptp(values) > 1e-9 else "flat"
    canvas.draw_text(
        subtitle + canvas.filter_hint("  ·  drag the climber"),
        (centre_x, title_y + 23),
        theme.muted,
        15,
        CENTRE,
    )
    for action, (label_x, align) in enumerate(((plot.box.x + 32, 0), (plot.box.right - 32, RIGHT))):
        label = f"always {actions[action]}"
        canvas.draw_text(label, (label_x, box.bottom - 16), theme.actions[action], BODY, align)


def _get_contour_colour(theme: Theme) -> Colour:
    colours = art.get_palette(theme)
    return mix_colours(colours["hill_top"], colours["hill_edge"], 0.2)


@lru_cache(maxsize=2)
def _render_hill_sprite(
    plot: Plot, objective: ExactObjective, scale: float, theme: Theme
) -> Sprite:
    box, colours = plot.box.scale_coordinates(scale), art.get_source_colours()
    curve = map_objective_points(plot, objective, P_GRID) * scale
    curve[curve[:, 1] >= box.bottom, 1] += 3 * scale  # move the stroke outside the image
    bottom = box.bottom + 3 * scale
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in [(box.x, bottom), *curve, (box.right, bottom)])
    shapes = f"""
        <linearGradient id="down" gradientUnits="userSpaceOnUse" x1="0" x2="0" y1="{box.y}" y2="{bottom}">
          <stop offset="0" stop-color="{colours["hill_top"]}"/>
          <stop offset="1" stop-color="{colours["hill_low"]}"/>
        </linearGradient>
        <polygon points="{points}" fill="url(#down)" stroke="{colours["hill_edge"]}"
          stroke-width="{2.5 * scale}" stroke-linejoin="round"/>"""
    return art.rasterise_svg(shapes, box.trim_margin(-3 * scale), theme)
