"""A one-parameter policy, drawn as θ → σ → p."""

import numpy as np

from pgviz.analysis.backprop import trace_sigmoid
from pgviz.ui.caching import cache_static_layer
from pgviz.ui.canvas import CENTRE, RIGHT, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_signed_number
from pgviz.views.panels.network.elements import (
    OutputRow,
    PassState,
    compute_column_positions,
    draw_connections,
    draw_gradient_markers,
    draw_network_card,
    draw_output_rows,
    format_compact_number,
    measure_output_width,
)
from pgviz.worlds.one_parameter import compute_sigmoid

SIGMOID_X_LIMIT = 6


def draw_sigmoid_policy(canvas: Canvas, box: Box, area: Box, state: PassState) -> None:
    """Draw the values in the forward pass, and the chain rule in the backward pass."""
    theme, trace = canvas.theme, trace_sigmoid(state.update, state.episode, state.step)
    names, probabilities = state.view.world.actions, state.episode.policy_before[state.step]
    action = state.episode.actions[state.step]
    outputs = [
        OutputRow(
            names[i],
            f"{probabilities[i]:.2f}",
            trace.probability_gradient if i == action else None,
            i == action,
        )
        for i in (1, 0)
    ]
    area, note_row = area.split_bottom(24)
    output_positions = compute_column_positions(
        area, area.right - measure_output_width(canvas, outputs), 2
    )
    theta_x, theta_y = area.x + 30, area.centre[1]
    chart = Box(area.x + 88, area.y + 8, output_positions[0, 0] - area.x - 122, area.height - 16)
    plot = Plot(chart.trim_margin(9), (-SIGMOID_X_LIMIT, SIGMOID_X_LIMIT), (0, 1))
    input_segment = np.array([(theta_x + 28, theta_y), (chart.x, theta_y)])
    output_segments = np.array([[(chart.right, theta_y), end] for end in output_positions])
    _draw_sigmoid_static_layer(
        canvas, box, chart, plot, [input_segment.tolist(), *output_segments.tolist()]
    )

    canvas.draw_outlined_rect(
        Box.from_centre((theta_x, theta_y), 58, 50), theme.muted, theme.panel, 10
    )
    canvas.draw_text("θ", (theta_x, theta_y - 11), theme.muted, 16, CENTRE)
    canvas.draw_text(
        format_compact_number(trace.theta),
        (theta_x, theta_y + 11),
        theme.text,
        16,
        CENTRE,
        bold=True,
    )
    stages = (
        (input_segment, trace.theta_gradient),
        (output_segments[1 - action], trace.probability_gradient),
    )
    for layer_index, (segment, gradient) in enumerate(stages):
        progress = state.get_pass_progress(layer_index, 2)
        value = gradient if state.is_backward_pass else 1
        draw_connections(
            canvas, list(segment[:, None]), np.array([[value]]), 1, progress, state.is_backward_pass
        )
    if state.get_forward_progress(0, 2) == 1:
        theta = clamp(trace.theta, -SIGMOID_X_LIMIT, SIGMOID_X_LIMIT)
        canvas.draw_circle((plot.map_x(theta), plot.map_y(probabilities[1])), 5.5, theme.text)
    draw_output_rows(canvas, output_positions, area.right, outputs, state)

    y = note_row.centre[1]
    if state.is_backward_pass:
        canvas.draw_text(f"w ÷ π({names[action]})", (area.right, y), theme.muted, align=RIGHT)
    if state.get_backward_progress(1, 2) == 1:
        slope_text = f"× slope {format_signed_number(round(trace.slope, 4))}"
        canvas.draw_text(slope_text, (chart.centre[0], y), theme.muted, align=CENTRE)
    if state.get_backward_progress(0, 2) == 1:
        colour = theme.get_sign_colour(trace.theta_gradient)
        draw_gradient_markers(
            canvas, np.array([(theta_x, theta_y - 38)]), np.array([trace.theta_gradient])
        )
        canvas.draw_text(
            f"= {format_compact_number(trace.theta_gradient)}", (theta_x, y), colour, align=CENTRE
        )


@cache_static_layer
def _draw_sigmoid_static_layer(
    canvas: Canvas, box: Box, chart: Box, plot: Plot, connections: list[list[Point]]
) -> None:
    theme, thetas = canvas.theme, np.linspace(*plot.x_range, 41)
    draw_network_card(
        canvas, box, "Inside the policy", "p = σ(θ), whatever it sees", has_units=False
    )
    canvas.draw_segments(np.array(connections), theme.grid, 1.5)
    canvas.draw_outlined_rect(chart, theme.grid, theme.panel, 10)
    canvas.draw_polyline(plot.map_points(thetas, compute_sigmoid(thetas)), theme.muted, 2)
    canvas.draw_text("σ", (chart.x + 12, chart.y + 16), theme.muted, 16)
