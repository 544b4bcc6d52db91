"""A tabular policy, drawn as one column of logits per state."""

from functools import lru_cache

import numpy as np

from pgviz.analysis.backprop import NetworkTrace
from pgviz.records import Array, Update
from pgviz.ui.caching import cache_static_layer
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.charts import get_page_indices
from pgviz.ui.geometry import Box
from pgviz.views.panels.network.elements import (
    UNIT_RADIUS,
    PassState,
    build_output_rows,
    compute_column_positions,
    count_visible_rows,
    draw_connections,
    draw_gradient_markers,
    draw_network_card,
    draw_output_rows,
    draw_units,
    measure_output_width,
)

TABLE_COLUMNS = 16


def draw_logit_table(
    canvas: Canvas, box: Box, area: Box, state: PassState, trace: NetworkTrace
) -> None:
    """Draw the logits. In `trace`, the table is a one-layer network with a one-hot input."""
    theme, state_index = canvas.theme, int(state.episode.observations[state.step])
    area, label_row = area.split_bottom(20)
    actions, outputs = build_output_rows(state, trace, count_visible_rows(area))
    states = get_page_indices(len(trace.layers[0].inputs), TABLE_COLUMNS, state_index)
    output_positions = compute_column_positions(
        area, area.right - measure_output_width(canvas, outputs), len(outputs)
    )
    column_width = (output_positions[0, 0] - 26 - area.x) / TABLE_COLUMNS
    grid = Box(area.x, area.y, column_width * len(states), area.height)
    _draw_table_static_layer(canvas, box, grid, state.update, states, actions)

    x = grid.x + column_width * (states.index(state_index) + 0.5)
    cells = compute_column_positions(area, x, len(outputs))
    top, bottom = cells[0, 1] - 12, cells[-1, 1] + 12
    frame = Box(x - column_width / 2 - 1, top, column_width + 2, bottom - top)
    canvas.draw_outlined_rect(frame, theme.text, theme.panel, 6)
    name = f"{(state.view.world.observation_names or ['state'])[0]} {state_index}"
    label_position = (
        max(x, area.x + canvas.measure_text(name) / 2),
        min(bottom + 12, label_row.centre[1]),
    )
    canvas.draw_text(name, label_position, theme.text, align=CENTRE)
    for (_, y), output in zip(output_positions.tolist(), outputs, strict=True):
        start = np.array([grid.right + 3, y])
        end = np.array([output_positions[0, 0], y])
        strength = np.array([[(output.gradient or 0) if state.is_backward_pass else 1.0]])
        progress = state.get_pass_progress(0, 1)
        draw_connections(
            canvas, (start[None], end[None]), strength, 1, progress, state.is_backward_pass
        )
    if state.get_backward_progress(0, 1) == 1 and trace.gradients.any():
        draw_gradient_markers(canvas, cells, trace.gradients[actions])
    else:
        logits = _compute_logit_table(state.update)[state_index, actions]
        draw_units(canvas, cells, _normalize_logits(logits), UNIT_RADIUS - 1)
    draw_output_rows(canvas, output_positions, area.right, outputs, state)


@cache_static_layer
def _draw_table_static_layer(
    canvas: Canvas, box: Box, grid: Box, update: Update, states: range, actions: range
) -> None:
    table = _compute_logit_table(update)
    is_complete = table.shape == (len(states), len(actions))
    size_text = f"{len(table):,} × {table.shape[1]:,} scores"
    draw_network_card(
        canvas, box, "Inside the table", size_text if is_complete else f"part of {size_text}"
    )
    for state, column in zip(states, grid.split_columns([1] * len(states)), strict=True):
        positions = compute_column_positions(grid, column.centre[0], len(actions))
        draw_units(canvas, positions, _normalize_logits(table[state, actions]), UNIT_RADIUS - 1)


@lru_cache(maxsize=1)
def _compute_logit_table(update: Update) -> Array:
    """Return the logit table before `update`: `update.theta_before` divided by the input scale."""
    assert update.architecture
    _, scale = update.architecture.input_scaling or (0, 1)
    return update.theta_before.reshape(update.architecture.sizes) / scale


def _normalize_logits(logits: Array) -> Array:
    """Map `logits` to [−1, 1], the input range of `draw_units`."""
    return np.tanh(logits / 3)
