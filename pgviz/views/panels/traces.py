"""One line plot per observation component, over an episode's steps."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgviz.records import Array, Episode, ObservationComponent, Update
from pgviz.ui.caching import cache_drawing_in_static_layer
from pgviz.ui.canvas import RIGHT, SMALL, Canvas
from pgviz.ui.charts import Plot, round_range, sample_even_indices
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.number_format import format_rounded_number
from pgviz.ui.text_layout import abbreviate_to_width, truncate_to_width
from pgviz.views.scene import Playhead
from pgviz.worlds.world import World

MAX_TRACES = 12
MIN_TRACE_HEIGHT = 19
GOAL_NAME_PATTERN = re.compile(r"\b(goal|target)\b")
NOTE_HEIGHT = 22


class TraceRow(NamedTuple):
    name: str
    values: Array
    plot: Plot


@lru_cache(maxsize=4)
def list_traced_components(world: World) -> list[ObservationComponent]:
    """Return the observation components that are not part of an image."""
    return [
        component
        for component in world.observation_components
        if not any(component.start in image.indices for image in world.images)
    ]


@lru_cache(maxsize=2)
def _select_traces(
    world: World, update: Update, episode: Episode, max_count: int
) -> list[tuple[str, Array]]:
    """Return up to `max_count` named observation series of `episode`.

    Goals come first, with matching coordinates adjacent. Next are the series that vary within the
    episode or between the picks of `update`, as an unnamed goal does.
    """
    components = list_traced_components(world)

    def extract_series(component: ObservationComponent, source: Episode = episode) -> Array:
        return component.extract_values(source.trajectory, source.subsampling)

    def is_constant(component: ObservationComponent) -> bool:
        return not np.ptp(
            np.hstack([extract_series(component, pick) for pick in update.picks.values()])
        )

    goals = [component for component in components if GOAL_NAME_PATTERN.search(component.name)]
    goals.sort(key=lambda goal: [*map(int, re.findall(r"\d+$", goal.name))])
    others = sorted(
        (component for component in components if component not in goals), key=is_constant
    )
    others = sorted(others[: max(max_count - len(goals), 0)], key=components.index)
    return [(component.name, extract_series(component)) for component in goals[:max_count] + others]


def _layout_trace_rows(
    canvas: Canvas, box: Box, world: World, update: Update, episode: Episode
) -> list[TraceRow]:
    """Divide `box` into one `TraceRow` per observation series, each with an independent y range."""
    box = box.trim_edges(bottom=NOTE_HEIGHT * bool(world.omitted_components))
    max_count = int(clamp(box.height / MIN_TRACE_HEIGHT, 1, MAX_TRACES))
    if not (traces := _select_traces(world, update, episode, max_count)):
        return []
    label_width = min(max(canvas.measure_text(name) for name, _ in traces) + 12, 0.45 * box.width)
    return [
        TraceRow(
            name,
            values,
            Plot(
                row.trim_edges(label_width, 3, 62, 3),
                (0, len(episode)),
                round_range(values.min(), values.max()),
            ),
        )
        for (name, values), row in zip(traces, box.split_rows([1] * len(traces)), strict=True)
    ]


@cache_drawing_in_static_layer
def draw_traces(
    canvas: Canvas,
    cleared_box: Box,
    box: Box,
    world: World,
    displayed: tuple[Update, Episode] | None,
) -> None:
    theme = canvas.theme
    canvas.draw_rect(cleared_box, theme.panel)
    for name, values, plot in (
        _layout_trace_rows(canvas, box, world, *displayed) if displayed else ()
    ):
        steps = sample_even_indices(len(values), 120)
        canvas.draw_rect(
            plot.box.trim_edges(top=-2, bottom=-2), theme.fade_colour(theme.muted, 0.07)
        )
        label = abbreviate_to_width(canvas, name, plot.box.x - box.x - 6)
        canvas.draw_text(label, (box.x, plot.box.centre[1]), theme.muted)
        canvas.draw_polyline(plot.map_points(steps, values[steps]), theme.muted)
    if world.omitted_components:
        note = truncate_to_width(
            canvas,
            f"Left out, as not numbers: {', '.join(world.omitted_components)}",
            box.width,
            SMALL,
        )
        canvas.draw_text(note, (box.x, box.bottom - NOTE_HEIGHT / 2), theme.text)


def draw_trace_cursor(canvas: Canvas, box: Box, world: World, playhead: Playhead) -> None:
    """Draw each trace's value at `playhead`, and a vertical line through all traces."""
    colour = canvas.theme.text
    if not (rows := _layout_trace_rows(canvas, box, world, playhead.update, playhead.episode)):
        return
    for _, values, plot in rows:
        text = format_rounded_number(round(values[playhead.completed_step_count], 3))
        canvas.draw_text(text, (box.right, plot.box.centre[1]), colour, align=RIGHT)
    first_plot = rows[0].plot
    area = first_plot.box._replace(height=rows[-1].plot.box.bottom - first_plot.box.y)
    position = playhead.step + playhead.progress
    replace(first_plot, box=area).draw_vertical_line(canvas, position, colour, 1.5)
