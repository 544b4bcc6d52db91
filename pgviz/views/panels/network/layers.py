"""A multilayer policy, drawn as one column of units per layer."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pgviz.analysis.backprop import NetworkTrace
from pgviz.records import Array
from pgviz.ui.caching import cache_static_layer
from pgviz.ui.canvas import RIGHT, Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.views.panels.network.elements import (
    NUMBER_WIDTH,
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
    format_compact_number,
    measure_output_width,
)

MAX_CONNECTIONS = 16


def draw_network_layers(
    canvas: Canvas, box: Box, area: Box, state: PassState, trace: NetworkTrace
) -> None:
    layers, row_count = trace.layers, count_visible_rows(area)
    names, values, input_indices = _get_visible_inputs(state, row_count)
    output_indices, outputs = build_output_rows(state, trace, row_count)
    visible_units = [
        input_indices,
        *(_select_units(state, layer.outputs, row_count) for layer in layers[:-1]),
        output_indices,
    ]
    label_width = max(canvas.measure_text(re.sub(r"\d", "0", name)) for name in names)
    left = area.x + label_width + NUMBER_WIDTH + 2 * UNIT_RADIUS
    xs = np.linspace(left, area.right - measure_output_width(canvas, outputs), len(visible_units))
    counts = [*map(len, visible_units[:-1]), len(outputs)]
    columns = [
        compute_column_positions(area, x, count) for x, count in zip(xs, counts, strict=True)
    ]
    connected_columns = [
        column[: len(units)] for column, units in zip(columns, visible_units, strict=True)
    ]
    _draw_layers_static_layer(
        canvas,
        box,
        _describe_architecture(state, visible_units),
        [column.tolist() for column in connected_columns],
    )

    layer_count = len(layers)
    max_count = MAX_CONNECTIONS // max(layer_count, 3)
    for layer_index, layer in enumerate(layers):
        source_units, target_units = visible_units[layer_index], visible_units[layer_index + 1]
        inputs = layer.inputs[source_units]
        endpoints = connected_columns[layer_index : layer_index + 2]
        if state.is_backward_pass:
            strengths = np.outer(inputs, layer.gradients[target_units])
        else:
            strengths = inputs[:, None] * layer.weights[np.ix_(source_units, target_units)]
        progress = state.get_pass_progress(layer_index, layer_count)
        draw_connections(canvas, endpoints, strengths, max_count, progress, state.is_backward_pass)

    draw_units(canvas, columns[0], np.tanh(layers[0].inputs[input_indices]))
    for (x, y), name, value in zip(columns[0].tolist(), names, values, strict=True):
        canvas.draw_text(name, (area.x, y), canvas.theme.muted)
        canvas.draw_text(value, (x - UNIT_RADIUS - 5, y), canvas.theme.text, align=RIGHT)
    for layer_index, layer in enumerate(layers[:-1]):
        positions, units = columns[layer_index + 1], visible_units[layer_index + 1]
        draw_units(
            canvas,
            positions,
            layer.outputs[units]
            / np.abs(layer.outputs).max(initial=1)  # ReLU is unbounded
            * (state.get_forward_progress(layer_index, layer_count) == 1),
        )
        if state.get_backward_progress(layer_index + 1, layer_count) == 1:
            # Draw each gradient marker beside the unit, or over the unit if the columns are too close.
            if xs[1] - xs[0] > 4.5 * UNIT_RADIUS:
                positions = np.add(positions, (2 * UNIT_RADIUS, 0))
            elif layer.gradients.any():
                canvas.draw_circles(positions, UNIT_RADIUS, canvas.theme.panel)
            draw_gradient_markers(canvas, positions, layer.gradients[units])
    draw_output_rows(canvas, columns[-1], area.right, outputs, state)


def _select_units(state: PassState, values: Array, count: int) -> Sequence[int]:
    """Return the first `count` indices or, since most of an image is 0, those of the largest `values`."""
    if state.view.world.images:
        return sorted(np.argsort(-np.abs(values), kind="stable")[:count].tolist())
    return range(len(values))[:count]


def _get_visible_inputs(
    state: PassState, row_count: int
) -> tuple[list[str], list[str], Sequence[int]]:
    """Return the names, formatted values and indices of the input units (only the active unit if
    one-hot).
    """
    observation, names = state.episode.observations[state.step], state.view.world.observation_names
    if not observation.ndim:
        return (
            [names[0] if names else "state"],
            [f"{observation}"],
            range(observation, observation + 1),
        )
    indices = _select_units(state, observation, row_count)
    labels = [state.view.get_input_name(index) for index in indices]
    return labels, [format_compact_number(observation[index]) for index in indices], indices


def _describe_architecture(state: PassState, visible_units: Sequence[Sequence[int]]) -> str:
    architecture = state.update.architecture
    assert architecture
    sizes = architecture.sizes
    layers = list(zip(visible_units, sizes, strict=True))[architecture.has_embedding :]
    shape = "–".join(map(str, sizes))
    shape = shape if len(shape) < 13 else f"{len(sizes) - 1} layers"
    truncated_counts = [len(units) for units, size in layers if len(units) < size]
    return f"{shape}, showing {max(truncated_counts)} units a layer" if truncated_counts else shape


@cache_static_layer
def _draw_layers_static_layer(
    canvas: Canvas, box: Box, note: str, columns: list[list[Point]]
) -> None:
    draw_network_card(canvas, box, "Inside the network", note)
    connections = [
        (start, end) for left, right in pairwise(columns) for start in left for end in right
    ]
    canvas.draw_aliased_segments(
        np.array(connections), canvas.theme.fade_colour(canvas.theme.muted, 0.17), 0.7
    )
