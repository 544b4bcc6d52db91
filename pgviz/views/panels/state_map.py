"""A heat map of the policy or critic over two state variables, with the agent's trajectory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgviz.records import Array, Episode, Update
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_rounded_number
from pgviz.ui.theme import Theme
from pgviz.views.scene import NO_EPISODE_MESSAGE, Scene

UNIFORM_POLICY_MESSAGE = "Nothing yet: it acts at random."
TRAJECTORY_STEPS = 16
MIN_WIDTH_FOR_AXES = 330


@dataclass(frozen=True)
class MapAxis:
    get_values: Callable[[Array], Array]
    """A function that extracts the axis's state variable from an array of observations."""
    limit: float
    """The maximum absolute value on the axis."""
    label: str
    low_label: str
    high_label: str


@dataclass(frozen=True)
class StateMap:
    x_axis: MapAxis
    y_axis: MapAxis
    compute_preference: Callable[[Array], Array]
    """A function that maps each state's policy to a value from −1 (`action_labels[0]`) to 1
    (`action_labels[1]`).
    """
    action_labels: tuple[str, str]

    def draw(self, canvas: Canvas, box: Box, scene: Scene, is_critic: bool = False) -> None:
        playhead = scene.playhead
        displayed_step = (playhead.update, playhead.episode, playhead.step) if playhead else None
        placeholder = scene.loading_message or NO_EPISODE_MESSAGE
        if playhead or scene.has_initial_policy:
            placeholder = UNIFORM_POLICY_MESSAGE
        _draw_state_map_region(canvas, box, self, is_critic, displayed_step, placeholder)


@cache_region
def _draw_state_map_region(
    canvas: Canvas,
    box: Box,
    state_map: StateMap,
    is_critic: bool,
    displayed_step: tuple[Update, Episode, int] | None,
    placeholder: str,
) -> None:
    x_axis, y_axis = state_map.x_axis, state_map.y_axis
    area = widgets.get_card_body(box).trim_edges(
        left=0 if box.width < MIN_WIDTH_FOR_AXES else 44, top=2, bottom=20
    )
    plot = Plot(area, (-x_axis.limit, x_axis.limit), (-y_axis.limit, y_axis.limit))
    _draw_state_map_static_layer(
        canvas,
        box,
        plot,
        state_map,
        is_critic,
        displayed_step[0] if displayed_step else None,
        placeholder,
    )
    if displayed_step:
        _, episode, step = displayed_step
        states = episode.observations[max(0, step - TRAJECTORY_STEPS) : step + 1]
        trajectory = plot.map_points(
            x_axis.get_values(states).clip(*plot.x_range), y_axis.get_values(states)
        )
        # Omit the segments in which an angle wraps around.
        is_continuous = np.abs(np.diff(trajectory[:, 0])) < area.width / 2
        canvas.draw_segments(
            np.stack([trajectory[:-1], trajectory[1:]], axis=1)[is_continuous],
            canvas.theme.text,
            1.3,
        )
        canvas.draw_circles(trajectory[-1:], 7, canvas.theme.background)
        canvas.draw_circles(trajectory[-1:], 5, canvas.theme.text)


@cache_static_layer
def _draw_state_map_static_layer(
    canvas: Canvas,
    box: Box,
    plot: Plot,
    state_map: StateMap,
    is_critic: bool,
    update: Update | None,
    placeholder: str,
) -> None:
    theme, x_axis, y_axis = canvas.theme, state_map.x_axis, state_map.y_axis
    widgets.draw_card(canvas, box, "The critic's V(s)" if is_critic else "What the policy prefers")
    if is_small := box.width < MIN_WIDTH_FOR_AXES:
        plot.draw_x_labels(canvas, [(0, f"angle across, {y_axis.label} up")])
    else:
        end_labels = (-x_axis.limit, x_axis.low_label), (x_axis.limit, x_axis.high_label)
        plot.draw_x_labels(canvas, [*end_labels, (0, x_axis.label)])
        plot.draw_y_label(canvas, plot.box.y + 7, y_axis.high_label)
        plot.draw_y_label(canvas, plot.map_y(0), y_axis.label)
        plot.draw_y_label(canvas, plot.box.bottom - 7, y_axis.low_label)
    grid = update.grid if update else None
    if is_critic and grid and grid.values is not None:
        canvas.draw_image(compute_value_colours(theme, grid.values[:, ::-1]), plot.box)
        low, high = (
            format_rounded_number(grid.values.min()),
            format_rounded_number(grid.values.max()),
        )
        widgets.draw_legend(
            canvas, box, [("block", theme.raised, low), ("block", theme.baseline, high)]
        )
        return

    if not is_small:
        widgets.draw_legend(
            canvas, box, widgets.make_legend_entries(theme, "block", state_map.action_labels)
        )
    preferences = state_map.compute_preference(grid.before)[:, ::-1] if grid else np.zeros(1)
    if not preferences.any():
        canvas.draw_rect(plot.box, theme.raised)
        position = plot.box.centre[0], plot.box.y + 16
        canvas.draw_text(placeholder, position, theme.muted, align=CENTRE)
        return
    preferred_colours = np.array(theme.actions)[(preferences > 0).astype(int)]
    colours = (
        theme.raised + (preferred_colours - theme.raised) * 0.8 * np.abs(preferences)[..., None]
    )
    canvas.draw_image(colours.astype(np.uint8), plot.box)
    # Also encode `preferences` as arrows, so that the map is readable without colour.
    for i in np.linspace(0, len(preferences) - 1, 13)[1::2].astype(int):
        for j in np.linspace(0, preferences.shape[1] - 1, 9)[1::2].astype(int):
            x = plot.box.x + plot.box.width * i / (len(preferences) - 1)
            y = plot.box.y + plot.box.height * j / (preferences.shape[1] - 1)
            if half_length := 3 * round(3 * float(preferences[i, j])):
                canvas.draw_arrow((x - half_length, y), (x + half_length, y), theme.background, 2.6)


def compute_value_colours(theme: Theme, values: Array, max_opacity: float = 0.85) -> Array:
    """Map `values` to `theme.baseline` colours, with opacity from 0 at the minimum value to
    `max_opacity`.
    """
    opacities = max_opacity * (values - values.min()) / (np.ptp(values) or 1)
    colours = theme.raised + np.subtract(theme.baseline, theme.raised) * opacities[..., None]
    return colours.astype(np.uint8)
