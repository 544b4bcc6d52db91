"""The animation state, units, connections and output rows shared by every kind of policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgviz.analysis.backprop import NetworkTrace, get_logit_indices
from pgviz.records import Array, Episode, Update
from pgviz.ui import widgets
from pgviz.ui.canvas import RIGHT, Canvas
from pgviz.ui.charts import get_page_indices
from pgviz.ui.geometry import Box, Points, clamp, lerp
from pgviz.ui.text_layout import truncate_to_length
from pgviz.views.scene import WorldView

ROW_HEIGHT, MAX_ROWS, FOOTER_HEIGHT = 20, 12, 38
UNIT_RADIUS, NUMBER_WIDTH = 7, 47


@dataclass(frozen=True)
class PassState:
    """One step of an episode, with the `progress` (0 to 1) of the forward and backward pass animation."""

    view: WorldView
    update: Update
    episode: Episode
    step: int
    progress: float

    def get_forward_progress(self, layer_index: int, layer_count: int) -> float:
        """Return the forward pass's progress across layer `layer_index`, for `self.progress` in [0, 0.5]."""
        return clamp(2 * self.progress * layer_count - layer_index)

    def get_backward_progress(self, layer_index: int, layer_count: int) -> float:
        """Return the backward pass's progress across layer `layer_index`, for `self.progress` in
        [0.5, 1].
        """
        return clamp((2 * self.progress - 1) * layer_count - (layer_count - 1 - layer_index))

    def get_pass_progress(self, layer_index: int, layer_count: int) -> float:
        """Return the current pass's progress across layer `layer_index`."""
        if self.is_backward_pass:
            return self.get_backward_progress(layer_index, layer_count)
        return self.get_forward_progress(layer_index, layer_count)

    @property
    def is_backward_pass(self) -> bool:
        return self.progress >= 0.5


class OutputRow(NamedTuple):
    name: str
    value: str
    gradient: float | None
    is_chosen: bool = False


def draw_network_card(
    canvas: Canvas, box: Box, title: str, note: str, has_units: bool = True
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, title)
    widgets.draw_corner_note(canvas, box, note)
    entries: list[widgets.LegendEntry] = [("dot", theme.text, "+"), ("ring", theme.text, "−")]
    entries = [*entries[: 2 * has_units], ("up", theme.up, "push up"), ("down", theme.down, "down")]
    widgets.draw_legend(canvas, box.split_bottom(FOOTER_HEIGHT)[1], entries)


def build_output_rows(
    state: PassState, trace: NetworkTrace, row_count: int
) -> tuple[range, list[OutputRow]]:
    """Return the indices of the visible output units, and a list of `OutputRow` objects.

    The rows for σ are last, because σ has no connections to the previous layer.
    """
    policy, gradients = trace.policy, trace.gradients
    if policy.ndim == 2:
        indices = range(len(policy))[: row_count // 2]
        return indices, [
            OutputRow(
                f"{name}[{i}]" if len(policy) > 1 else name,
                format_compact_number(policy[i, column], ""),
                gradients[i, column],
            )
            for column, name in enumerate("μσ")
            for i in indices
        ]
    world, masks = state.view.world, state.episode.masks
    chosen_indices = get_logit_indices(
        state.episode.actions[state.step], world.choice_counts
    ).tolist()
    names = [truncate_to_length(name, 10) for name in world.actions]
    if world.choice_counts:
        components = enumerate(zip(world.choice_starts, world.choice_counts, strict=True))
        names = [
            f"a[{component_index}]={start + i}"
            for component_index, (start, count) in components
            for i in range(count)
        ]
    indices = get_page_indices(len(policy), row_count, chosen_indices[0])
    return indices, [
        OutputRow(names[i], f"{policy[i]:.2f}", gradients[i], i in chosen_indices)
        if masks is None or masks[state.step, i] or policy[i]
        else OutputRow(names[i], "×", None)
        for i in indices
    ]


def draw_connections(
    canvas: Canvas,
    endpoints: Sequence[Points],
    values: Array,
    max_count: int,
    progress: float,
    is_backward: bool,
) -> None:
    """Draw the `max_count` largest-magnitude `values` as lines between `endpoints`, to fraction
    `progress`.

    If `is_backward`, lines for negative values are dashed.
    """
    magnitudes, theme = np.abs(values), canvas.theme
    for index in magnitudes.argsort(axis=None)[-max_count:] if progress else ():
        row, column = divmod(index, values.shape[1])
        if not magnitudes[row, column] > 0.05 * magnitudes.max():
            continue
        left, right = endpoints[0][row], endpoints[1][column]
        points = (
            [lerp(right, left, progress), right]
            if is_backward
            else [left, lerp(left, right, progress)]
        )
        value, width = values[row, column], 1 + magnitudes[row, column] / magnitudes.max()
        draw_line = canvas.draw_dashed_line if is_backward and value < 0 else canvas.draw_polyline
        draw_line(
            np.array(points), theme.get_sign_colour(value) if is_backward else theme.muted, width
        )


def draw_output_rows(
    canvas: Canvas, positions: Points, right: float, outputs: Sequence[OutputRow], state: PassState
) -> None:
    """Draw the gradient marker, name, value and gradient of each row in `outputs`."""
    theme = canvas.theme
    for (x, y), output in zip(positions.tolist(), outputs, strict=True):
        is_highlighted = output.is_chosen and state.is_backward_pass
        if is_highlighted:
            frame = Box(
                x - UNIT_RADIUS - 4,
                y - ROW_HEIGHT / 2 - 1,
                right - x + UNIT_RADIUS + 10,
                ROW_HEIGHT + 2,
            )
            canvas.draw_outlined_rect(frame, theme.text, theme.panel, 8)
        canvas.draw_circle(
            (x, y),
            UNIT_RADIUS,
            theme.panel if state.is_backward_pass and output.gradient else theme.raised,
        )
        text_colour = theme.text if state.is_backward_pass else theme.muted
        canvas.draw_text(
            output.name, (x + UNIT_RADIUS + 5, y), text_colour if is_highlighted else theme.muted
        )
        canvas.draw_text(output.value, (right - NUMBER_WIDTH - 3, y), text_colour, align=RIGHT)
        if state.is_backward_pass and output.gradient is not None:
            canvas.draw_text(
                format_compact_number(output.gradient),
                (right, y),
                theme.get_sign_colour(output.gradient),
                align=RIGHT,
            )
    if state.is_backward_pass:
        draw_gradient_markers(
            canvas, positions, np.array([output.gradient or 0 for output in outputs])
        )


def measure_output_width(canvas: Canvas, outputs: Sequence[OutputRow]) -> float:
    return (
        UNIT_RADIUS
        + 2 * NUMBER_WIDTH
        + 8
        + max(canvas.measure_text(output.name) for output in outputs)
    )


def draw_units(
    canvas: Canvas, positions: Points, values: Array, radius: float = UNIT_RADIUS
) -> None:
    """Draw `values` in [−1, 1] as discs if positive and rings if negative, with proportional area."""
    theme, scale = canvas.theme, canvas.scale
    # Round the radii to whole pixels, so that discs of different sizes are concentric.
    radius, border_width = round(radius * scale) / scale, max(1, int(1.5 * scale)) / scale
    sizes = np.rint((radius - border_width) * np.sqrt(np.abs(values)) * scale) / scale
    canvas.draw_circles(positions, radius, theme.raised)
    for position, value, size in zip(
        positions.tolist(), values.tolist(), sizes.tolist(), strict=True
    ):
        if size and value > 0:
            canvas.draw_circle(position, size, theme.text)
        elif size:
            canvas.draw_circle(position, size + border_width, theme.text)
            canvas.draw_circle(position, size, theme.raised)


def draw_gradient_markers(canvas: Canvas, positions: Points, gradients: Array) -> None:
    """Draw `gradients` as triangles, sized relative to the largest magnitude."""
    sizes = np.rint(5 + 8 * np.abs(gradients) / (np.abs(gradients).max() or 1))
    for (x, y), gradient, size in zip(
        positions.tolist(), gradients.tolist(), sizes.tolist(), strict=True
    ):
        if gradient:
            height = size * 0.85 if gradient > 0 else -size * 0.85
            canvas.draw_triangle(
                (x, y + height / 2), size, height, canvas.theme.get_sign_colour(gradient)
            )


def compute_column_positions(area: Box, x: float, count: int) -> Points:
    spacing = min(area.height / count, 1.8 * ROW_HEIGHT)
    return np.c_[np.full(count, x), area.centre[1] + spacing * (np.arange(count) - (count - 1) / 2)]


def count_visible_rows(area: Box) -> int:
    return int(clamp(area.height // ROW_HEIGHT, 2, MAX_ROWS))


def format_compact_number(value: float, sign: str = "+") -> str:
    """Format `value` to fit within `NUMBER_WIDTH`."""
    magnitude = abs(float(value))
    if not magnitude or not magnitude < 1e99:
        return "0" if not magnitude else "+∞" if value > 0 else "−∞"
    limits = {".2f": 9.99, ".1f": 99.9, ".0f": 9999}
    format_spec = next((spec for spec, limit in limits.items() if magnitude < limit), ".0e")
    return f"{value:{sign}{format_spec}}".replace("e+0", "e").replace("e+", "e").replace("-", "−")
