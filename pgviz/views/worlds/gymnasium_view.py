"""The generic view of a Gymnasium environment: rendered frames beside the observations."""

import re
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from pgviz.records import Array, Episode, ImageLayout
from pgviz.ui import widgets
from pgviz.ui.caching import cache_drawing_in_static_layer, cache_region, cache_static_layer
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.charts import Plot, round_range, sample_even_indices
from pgviz.ui.geometry import Box, Point
from pgviz.ui.number_format import format_rounded_number
from pgviz.ui.text_layout import truncate_to_length
from pgviz.ui.theme import Colour, Theme
from pgviz.views.panels.agent_view import AttributionLegend, draw_agent_view
from pgviz.views.panels.env_frame import draw_rendered_frame
from pgviz.views.panels.traces import (
    NOTE_HEIGHT,
    draw_trace_cursor,
    draw_traces,
    list_traced_components,
)
from pgviz.views.scene import ARROW_DIRECTIONS, Playhead, Scene, WorldView
from pgviz.worlds.world import World

MIN_TITLED_HEIGHT = 190
WIDE_STAGE_WIDTH = 1200
"""The stage panel width above which the frame and plots fit beside the status labels."""
REWARDS_TITLE = "Reward at each step"


def get_frame_box(stage_box: Box) -> Box:
    return _split_stage_box(stage_box)[0].trim_margin(6)


def _split_stage_box(stage_box: Box) -> list[Box]:
    """Split `stage_box` into the frame box and the observation traces box.

    The boxes are beside the status labels if the width exceeds `WIDE_STAGE_WIDTH`, otherwise below.
    """
    if stage_box.width > WIDE_STAGE_WIDTH:
        return stage_box.trim_edges(310, 6, 10, 10).split_columns([1, 1], gap=10)
    return stage_box.trim_edges(10, 52, 10, 10).split_columns([1, 1], gap=10)


class GymnasiumView(WorldView):
    intro_lines = (
        "A Gymnasium environment, learned by a small network.",
        "The stage shows its own frames if it draws any, and what the agent sees.",
    )
    stage_height = 316

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        for screen in _split_stage_box(box):
            canvas.draw_rounded_rect(screen, canvas.theme.panel, 12)

    def get_notice_area(self, box: Box) -> Box:
        """Return the part of `box` left of the traces, or `box` if the width is at most
        `WIDE_STAGE_WIDTH`.
        """
        return (
            box._replace(width=_split_stage_box(box)[1].x - box.x)
            if box.width > WIDE_STAGE_WIDTH
            else box
        )

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        return get_frame_box(box).centre

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        frame_box = get_frame_box(box)
        return frame_box.right - 52, frame_box.bottom - 24

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        theme, frame_box = canvas.theme, get_frame_box(box)
        observation_box = _split_stage_box(box)[1].trim_margin(8)
        images_box, traces_box = _split_observation_box(observation_box, self.world, playhead)
        displayed = (playhead.update, playhead.episode) if playhead else None
        draw_traces(canvas, observation_box, traces_box, self.world, displayed)
        # On a narrow stage, the episode label covers the top of the frame.
        top_margin = NOTE_HEIGHT * (box.width <= WIDE_STAGE_WIDTH)
        draw_rendered_frame(canvas, frame_box, playhead, self.world.images, top_margin)
        if playhead is None:
            for dot in range(3):
                x, y = frame_box.centre
                canvas.draw_circle(
                    (x + 22 * (dot - 1), y - 6 * np.sin(5 * clock - dot)), 5, theme.muted
                )
            return
        if images := self.world.images:
            has_parts = self.world.bounds or self.world.choice_counts
            action = "the action" if has_parts else self.format_action(playhead.action)
            _draw_attributions(canvas, images_box, playhead.episode, playhead.step, images, action)
        draw_trace_cursor(canvas, traces_box, self.world, playhead)

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        if playhead := scene.playhead:
            _draw_step_chart(canvas, box, playhead.episode, playhead.step)
        else:
            description = "The environment's reward for each action."
            widgets.draw_placeholder_panel(
                canvas, box, REWARDS_TITLE, scene.loading_message or description
            )

    def draw_critic_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        playhead = scene.playhead
        assert playhead
        _draw_step_chart(canvas, box, playhead.episode, playhead.step, is_critic=True)

    def format_action(self, action: Any) -> str:
        world = self.world
        if world.bounds:
            parts = [format_rounded_number(round(number, 2)) for number in action.tolist()]
            return parts[0] if len(parts) == 1 else _format_tuple(parts, 2)
        if world.choice_counts:
            return _format_tuple([f"{choice}" for choice in np.add(action, world.choice_starts)], 6)
        name = world.actions[action]
        return f"action {name}" if name.lstrip("-").isdigit() else truncate_to_length(name, 28)

    def get_action_colour(self, theme: Theme, action: Any) -> Colour:
        return (
            theme.actions[2]
            if self.world.choice_counts
            else super().get_action_colour(theme, action)
        )

    def draw_action_glyph(self, canvas: Canvas, point: Point, action: Any, size: float) -> None:
        """Draw `action` as an arrow, an abbreviation, bars or a dot, depending on what fits in `size`."""
        world = self.world
        if world.bounds or (not world.choice_counts and world.actions[action] in ARROW_DIRECTIONS):
            super().draw_action_glyph(canvas, point, action, size)
            return
        if world.choice_counts:
            values = np.add(action, world.choice_starts).tolist()
            label = ("," * (not 0 <= min(values) <= max(values) < 10)).join(map(str, values))
        else:
            label = self.abbreviations[action]
        colour = self.get_action_colour(canvas.theme, action)
        if canvas.measure_text(re.sub(r"\d", "0", label)) <= size + 3:
            canvas.draw_text(label, point, colour, align=CENTRE)
        elif world.choice_counts and len(action) <= (size + 1) // 3:
            _draw_action_bars(
                canvas,
                point,
                (action + 0.25) / (np.array(world.choice_counts) - 0.75),
                size,
                colour,
            )
        else:
            canvas.draw_circle(point, 2, colour)

    @cached_property
    def abbreviations(self) -> tuple[str, ...]:
        """The prefix of the least frequent word in each action name, or the action indices if
        prefixes collide.
        """
        names = self.world.actions
        if all(name.lstrip("-").isdigit() for name in names):
            return names
        word_counts = Counter(word for name in names for word in set(name.split()))
        words = [min(name.split(), key=word_counts.__getitem__, default="?") for name in names]
        for length in (1, 2):
            letters = tuple(word[:length].capitalize() for word in words)
            if len(set(letters)) == len(names) and all(map(str.isalpha, letters)):
                return letters
        return tuple(map(str, range(len(names))))

    def get_action_label(self, action: int) -> str:
        name, abbreviation = self.world.actions[action], self.abbreviations[action]
        needs_prefix = (
            abbreviation.isdigit() and abbreviation != name and name not in ARROW_DIRECTIONS
        )
        return f"{abbreviation}: {name}" if needs_prefix else name

    def get_input_name(self, index: int) -> str:
        for component in self.world.observation_components:
            if (
                component.kind != "mean"
                and 0 <= (offset := index - component.start) < component.size
            ):
                is_one_hot = component.kind == "one-hot"
                name = truncate_to_length(component.name, 7 if is_one_hot else 10)
                return f"{name}={offset + component.offset}" if is_one_hot else name
        return super().get_input_name(index)


def _format_tuple(parts: list[str], max_count: int) -> str:
    return f"({', '.join(parts[:max_count] + ['…'] * (len(parts) > max_count))})"


def _draw_action_bars(
    canvas: Canvas, point: Point, fractions: Array, width: float, colour: Colour
) -> None:
    """Draw one bar for each component of a multi-discrete action, with heights given by `fractions`."""
    pitch, (x, y) = min((width + 1) / len(fractions), 6), point
    left = x + pitch * (np.arange(len(fractions)) - len(fractions) / 2)
    bottom = np.full(len(fractions), y + 7)
    canvas.draw_rects(
        np.column_stack([left, bottom - 14 * fractions, left + pitch - 1, bottom]), colour
    )


def _split_observation_box(box: Box, world: World, playhead: Playhead | None) -> tuple[Box, Box]:
    """Split `box` into the boxes of the observation's images and of its traces."""
    if not (playhead and world.images):
        return box.split_top(0)
    traces_height = min(NOTE_HEIGHT * len(list_traced_components(world)), 0.3 * box.height)
    traces_height += NOTE_HEIGHT * bool(world.omitted_components)
    images_box, traces_box = box.split_bottom(traces_height)
    return images_box.trim_edges(bottom=6 * bool(traces_height)), traces_box


@cache_drawing_in_static_layer
def _draw_attributions(
    canvas: Canvas,
    box: Box,
    episode: Episode,
    step: int,
    images: tuple[ImageLayout, ...],
    action: str,
) -> None:
    theme = canvas.theme
    canvas.draw_rect(box, theme.panel)
    if box.height > MIN_TITLED_HEIGHT:
        title_box, box = box.split_top(NOTE_HEIGHT + 2)
        stride = episode.subsampling.stride if episode.subsampling else 1
        title = "What the agent saw" + f", at 1/{stride} resolution" * (stride > 1)
        canvas.draw_text(title, title_box.trim_edges(bottom=4).centre, theme.text, align=CENTRE)
    legend = AttributionLegend((theme.up, theme.down), (f"favours {action}", "opposes it"))
    draw_agent_view(canvas, box, episode, step, images, legend)


@cache_region
def _draw_step_chart(
    canvas: Canvas, box: Box, episode: Episode, step: int, is_critic: bool = False
) -> None:
    """Plot the rewards of `episode`, or V(s) if `is_critic`, with a marker at `step`."""
    values = episode.baselines if is_critic else episode.rewards
    y_range = round_range(values.min(), values.max())
    plot = Plot(
        widgets.get_card_body(box).trim_edges(50, 8, 6, 24), (-0.5, len(values) - 0.5), y_range
    )
    _draw_step_curve(canvas, box, plot, episode, is_critic)
    canvas.draw_circle((plot.map_x(step), plot.map_y(values[step])), 5, canvas.theme.text)


@cache_static_layer
def _draw_step_curve(
    canvas: Canvas, box: Box, plot: Plot, episode: Episode, is_critic: bool
) -> None:
    theme, steps, last_step = canvas.theme, sample_even_indices(len(episode), 200), len(episode) - 1
    widgets.draw_card(canvas, box, "The critic's V(s)" if is_critic else REWARDS_TITLE)
    plot.draw_y_axis(canvas)
    plot.draw_x_labels(canvas, [(0, "step 1"), (last_step, f"{last_step + 1:,}")][: last_step + 1])
    values = episode.baselines if is_critic else episode.rewards
    colour = theme.baseline if is_critic else theme.muted
    canvas.draw_polyline(plot.map_points(steps, values[steps]), colour, 2)
