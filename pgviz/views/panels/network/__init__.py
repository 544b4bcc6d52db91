"""The forward and backward pass of one step through the policy.

Every gradient in this package is of the step's weighted log-probability, w ln π(a | s).
"""

from functools import lru_cache

from pgviz.analysis.backprop import trace_network
from pgviz.records import Update
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.panels.network.elements import FOOTER_HEIGHT, PassState, format_compact_number
from pgviz.views.panels.network.layers import draw_network_layers
from pgviz.views.panels.network.sigmoid import draw_sigmoid_policy
from pgviz.views.panels.network.table import draw_logit_table
from pgviz.views.scene import Scene

MAX_PARAMETERS = 2_000_000
"""The maximum parameter count of a displayed policy.

The window process computes both passes, so a larger policy would drop frames.
"""

_compute_cached_trace = lru_cache(maxsize=1)(trace_network)


def can_inspect_policy(update: Update) -> bool:
    is_built_in_mlp = update.is_traceable and not update.settings.policy
    return is_built_in_mlp and update.theta_before.size <= MAX_PARAMETERS


def draw_network_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    playhead = scene.stage_playhead or scene.playhead
    if not (playhead and can_inspect_policy(playhead.update)):
        text = f"This shows pgviz's own policies, of up to {MAX_PARAMETERS:,} parameters, as they play."
        widgets.draw_placeholder_panel(
            canvas, box, "Inside the policy", scene.loading_message or text
        )
        return
    progress = 1 if playhead.is_fast else round(playhead.progress, 2)
    _draw_network_region(
        canvas,
        box,
        PassState(scene.view, playhead.update, playhead.episode, playhead.step, progress),
    )


@cache_region
def _draw_network_region(canvas: Canvas, box: Box, state: PassState) -> None:
    area = widgets.get_card_body(box).trim_edges(bottom=24)
    if architecture := state.update.architecture:
        is_table = architecture.has_embedding and len(architecture.sizes) == 2
        draw_policy = (
            draw_logit_table
            if is_table and not architecture.action_scaling
            else draw_network_layers
        )
        choice_counts = state.view.world.choice_counts
        trace = _compute_cached_trace(state.update, state.episode, state.step, choice_counts)
        draw_policy(canvas, box, area, state, trace)
    else:
        draw_sigmoid_policy(canvas, box, area, state)
    theme, weight = canvas.theme, state.episode.weights[state.step]
    action = state.view.format_action(state.episode.actions[state.step])
    action_label = action if state.view.world.bounds else f"Chose {action}"
    spans = [
        (f"{action_label}, w = ", theme.text),
        (format_compact_number(weight), theme.get_sign_colour(weight)),
    ]
    canvas.draw_spans(spans, (area.x, widgets.get_title_y(box.split_bottom(FOOTER_HEIGHT)[1])))
