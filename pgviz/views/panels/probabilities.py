"""Action probabilities at the playhead, or a continuous action's density, before and after the update."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgviz.analysis.backprop import get_logit_indices
from pgviz.records import Array
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas, TextSpan
from pgviz.ui.charts import Plot, sample_even_indices
from pgviz.ui.geometry import Box, Point, clamp, lerp
from pgviz.ui.number_format import (
    format_number,
    format_percent,
    format_rounded_number,
    format_signed_number,
)
from pgviz.ui.text_layout import abbreviate_to_width, truncate_to_length
from pgviz.ui.theme import Theme
from pgviz.views.scene import Playhead, Scene, WorldView

TITLE = "Action probabilities"
DESCRIPTION = "How likely each action is, before and after the update."
MAX_ROWS = 4

NormalParameters = Sequence[float]
"""The mean μ and standard deviation σ of a normal distribution."""


def _has_row_layout(view: WorldView) -> bool:
    world = view.world
    return 0 < len(world.actions) <= MAX_ROWS and not (world.bounds or world.choice_counts)


def draw_live_probabilities_panel(
    canvas: Canvas, box: Box, view: WorldView, probabilities: Sequence[Any], action: Any
) -> None:
    """Draw the action `probabilities` for one state of an interactive episode, without post-update
    values.
    """
    if view.world.bounds:
        _draw_densities(canvas, box, view, probabilities[0], None, float(action[0]), True, 0)
    else:
        _draw_probability_rows(canvas, box, view, probabilities, None, action, 0)


def draw_probabilities_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    view, playhead, p = scene.view, scene.playhead, scene.run.p
    action_count = len(view.world.actions)
    if playhead:
        draw_step_probabilities_panel(canvas, box, view, playhead)
    elif scene.loading_message:
        widgets.draw_placeholder_panel(canvas, box, TITLE, scene.loading_message)
    elif scene.run.probs:
        _draw_probability_rows(canvas, box, view, scene.run.probs, None, None, 0)
    elif p is not None or (scene.has_initial_policy and _has_row_layout(view)):
        probabilities = [1 / action_count] * action_count if p is None else [1 - p, p]
        _draw_probability_rows(canvas, box, view, probabilities, None, None, 0)
    else:
        widgets.draw_placeholder_panel(canvas, box, TITLE, DESCRIPTION)


def draw_step_probabilities_panel(
    canvas: Canvas, box: Box, view: WorldView, playhead: Playhead, shows_update: bool = True
) -> None:
    episode, step, action = playhead.episode, playhead.step, playhead.action
    before = episode.policy_before[step].tolist()
    after = episode.policy_after[step].tolist() if shows_update else None
    update_progress = playhead.update_progress if shows_update else 0
    if view.world.bounds:
        is_normal, normal_after = playhead.update.is_normal, after and after[0]
        _draw_densities(
            canvas,
            box,
            view,
            before[0],
            normal_after,
            float(action[0]),
            is_normal,
            round(update_progress, 2),
        )
        return
    before = _flatten_probabilities(view, before)
    after = after and _flatten_probabilities(view, after)
    disallowed_actions = (
        [] if episode.masks is None else np.flatnonzero(~episode.masks[step]).tolist()
    )
    # An all-False action mask is ignored by the policy, so the probabilities stay nonzero.
    masked_actions = [index for index in disallowed_actions if not before[index]]
    if (visible_actions := view.select_displayed_actions(before, action)) or _has_row_layout(view):
        is_opposed = is_opposed_by_update(playhead)
        _draw_probability_rows(
            canvas,
            box,
            view,
            before,
            after,
            action,
            update_progress,
            masked_actions,
            is_opposed,
            visible_actions,
        )
    else:
        _draw_probability_columns(
            canvas,
            box,
            view,
            before,
            after,
            np.ravel(action).tolist(),
            update_progress,
            masked_actions,
        )


def _flatten_probabilities(view: WorldView, probabilities: Sequence[Any]) -> list[float]:
    """Concatenate the `probabilities` of a multi-discrete action's components, without padding."""
    if not (choice_counts := view.world.choice_counts):
        return list(probabilities)
    return [
        probability
        for component, count in zip(probabilities, choice_counts, strict=True)
        for probability in component[:count]
    ]


def is_opposed_by_update(playhead: Playhead) -> bool:
    """Return whether the probability change and the weight at `playhead.step` have opposite signs.

    Return False during fast playback and the end-of-episode animation, to prevent label flicker.
    """
    episode, step = playhead.episode, playhead.step
    has_opposite_signs = episode.weights[step] * episode.probability_changes[step] < 0
    return bool(has_opposite_signs and not (playhead.is_fast or playhead.end_progress))


def draw_update_note(canvas: Canvas, right_end: Point, is_opposed: bool) -> None:
    note = "other steps outvoted it" if is_opposed else "before → after all steps"
    colour = canvas.theme.text if is_opposed else canvas.theme.muted
    canvas.draw_text(note, right_end, colour, 15, RIGHT, bold=is_opposed)


def format_probability_change(
    theme: Theme, before: float, after: float
) -> tuple[list[TextSpan], float]:
    """Return the spans of "`before` → `after`", and the change, or 0 if two decimals hide it."""
    for decimals in (1, 2):
        old_text, new_text = format_percent(before, decimals), format_percent(after, decimals)
        if old_text != new_text:
            change = after - before
            break
    else:
        old_text = new_text = format_percent(before)
        change = 0
    spans = [
        (old_text, theme.text),
        (" → ", theme.muted),
        (new_text, theme.get_sign_colour(change)),
    ]
    return spans, change


@cache_region
def _draw_probability_rows(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    before: Sequence[float],
    after: Sequence[float] | None,
    chosen_action: int | None,
    update_progress: float,
    masked_actions: Sequence[int] = (),
    is_opposed: bool = False,
    visible_actions: Sequence[int] = (),
) -> None:
    """Draw one horizontal probability bar per action. In a tall row, the label is above the bar."""
    theme, area = canvas.theme, widgets.get_card_body(box).trim_edges(left=2, right=2, bottom=2)
    widgets.draw_card_with_legend(canvas, box, TITLE, [])
    if after:
        draw_update_note(
            canvas, (box.right - widgets.PADDING, widgets.get_title_y(box)), is_opposed
        )
    names = {
        action: view.get_action_label(action) for action in visible_actions or range(len(before))
    }
    if area.height > 110 * len(names):
        area = Box.from_centre(area.centre, area.width, 110 * len(names))
    max_label_width = max(canvas.measure_text(name, BODY, bold=True) for name in names.values())
    margin = clamp(max_label_width + 10, 54, max(54, area.width - 176 - 80))
    for action, row in zip(names, area.split_rows([1] * len(names)), strict=True):
        colour = theme.muted if action in masked_actions else view.get_action_colour(theme, action)
        if row.height >= 60:
            label_row, bar_area = row.split_top(34)
            size, track = 20, bar_area.trim_edges(top=3, bottom=max(9, bar_area.height - 44))
        else:
            label_row, size, height = row, BODY, min(row.height * 0.6, 34)
            track = Box(
                row.x + margin, row.centre[1] - height / 2, row.width - margin - 176, height
            )
        name, available_width = names[action], margin - 8 if size == BODY else row.width - 280
        name = abbreviate_to_width(canvas, name, available_width, size, bold=True)
        label = canvas.draw_text(name, (label_row.x, label_row.centre[1]), colour, size, bold=True)
        if action in masked_actions:
            canvas.draw_outlined_rect(track, theme.grid, theme.panel, 6)
            canvas.draw_text(
                "× not allowed",
                (label_row.right - 18, label_row.centre[1]),
                theme.muted,
                size,
                RIGHT,
            )
            continue
        if action == chosen_action:
            canvas.draw_outlined_rect(track.trim_margin(-4), theme.text, theme.panel, 10, 2)
            if size > BODY:
                canvas.draw_text(
                    "chosen", (label.right + 12, label_row.centre[1]), theme.text, BODY
                )
        canvas.draw_rounded_rect(track, theme.background, 6)
        probability = (
            lerp(before[action], after[action], update_progress) if after else before[action]
        )
        if probability * track.width >= 0.5:
            canvas.draw_rounded_rect(track._replace(width=probability * track.width), colour, 6)

        spans = [(format_percent(before[action]), theme.text)]
        if after:
            tick = track.x + after[action] * track.width, track.centre[1]
            canvas.draw_rect(Box.from_centre(tick, 2.5, track.height + 2), theme.text)
            spans, change = format_probability_change(theme, before[action], after[action])
            if change:
                widgets.draw_sign_triangle(
                    canvas, (label_row.right - 6, label_row.centre[1]), change
                )
        canvas.draw_spans(
            spans, (label_row.right - 18, label_row.centre[1]), size, RIGHT, bold=size > BODY
        )


@cache_region
def _draw_probability_columns(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    before: Sequence[float],
    after: Sequence[float] | None,
    action: list[int],
    update_progress: float,
    masked_actions: Sequence[int],
) -> None:
    """Draw vertical bars, for more than `MAX_ROWS` actions or a multi-discrete action."""
    theme, choice_counts = canvas.theme, view.world.choice_counts
    entries: list[widgets.LegendEntry] = [("block", theme.actions[2], "chosen")]
    if masked_actions:
        entries = [("none", theme.muted, "× not allowed")]
    widgets.draw_card_with_legend(
        canvas, box, TITLE, [*entries, ("line", theme.text, "after")][: 1 + bool(after)]
    )
    old_probabilities = np.array(before)
    new_probabilities = np.array(after or before)
    chosen_indices = get_logit_indices(np.array(action), choice_counts)
    # Leave a gap between the components of a multi-discrete action.
    component_indices = np.arange(len(choice_counts) or 1).repeat(choice_counts or len(before))
    positions = np.arange(len(before)) + 0.6 * component_indices
    chart, footer = widgets.get_card_body(box).split_bottom(22)
    area = chart.trim_edges(top=10, bottom=22 + 16 * bool(choice_counts))
    plot = Plot(
        area, (0, positions[-1] + 1), (0, max(old_probabilities.max(), new_probabilities.max()))
    )

    indices = np.union1d(sample_even_indices(len(old_probabilities), 200), chosen_indices[:200])
    is_masked = np.isin(indices, masked_actions)
    cross_xs, indices = plot.map_x(positions[indices[is_masked]] + 0.5), indices[~is_masked]
    left, right = plot.map_x(positions[indices] + 0.15), plot.map_x(positions[indices] + 0.85)
    heights = plot.map_y(lerp(old_probabilities, new_probabilities, update_progress)[indices])
    bars = np.column_stack([left, heights, right, np.full(len(indices), area.bottom)])
    canvas.draw_rects(bars, theme.fade_colour(theme.actions[2], 0.45))
    canvas.draw_rects(bars[is_chosen := np.isin(indices, chosen_indices)], theme.actions[2])
    tick_ys = plot.map_y(new_probabilities[indices])
    if after:
        canvas.draw_rects(
            np.column_stack([left - 2, tick_ys - 1, right + 2, tick_ys + 1]), theme.text
        )
    tops = np.column_stack([(left + right) / 2, np.minimum(heights, tick_ys) - 7])
    canvas.draw_circles(tops[is_chosen], 3, theme.actions[2])
    cross_radius = clamp(0.3 * area.width / plot.x_range[1], 1, 6)
    centres = np.column_stack([cross_xs, np.full(len(cross_xs), area.bottom - 7)])[:, None]
    for slope in (1, -1) if len(cross_xs) else ():
        canvas.draw_segments(
            centres + cross_radius * np.array([(-1, -slope), (1, slope)]), theme.muted, 2
        )
    _draw_column_labels(canvas, plot, view, positions + 0.5)

    name = (
        view.format_action(np.array(action))
        if choice_counts
        else view.get_action_label(action[0]).replace(":", ",")
    )
    label = f"Chose {truncate_to_length(name, 22)}"
    probability = float(old_probabilities[chosen_indices].prod())
    if after:
        widgets.draw_value_change(
            canvas, footer, label, probability, float(new_probabilities[chosen_indices].prod())
        )
    else:
        canvas.draw_text(f"{label}: {probability:.3f}", footer.centre, theme.text, 15, CENTRE)


def _draw_column_labels(canvas: Canvas, plot: Plot, view: WorldView, positions: Array) -> None:
    """Label as many probability columns as fit in `plot`, by action name, glyph or index."""
    world, column_width = view.world, plot.box.width / plot.x_range[1]
    names = list(world.actions)
    if world.choice_counts:
        components = list(zip(world.choice_starts, world.choice_counts, strict=True))
        names = [f"{start + choice}" for start, count in components for choice in range(count)]
        groups = np.split(positions, np.cumsum(world.choice_counts)[:-1])
        for name, group in zip(world.actions, groups, strict=True):
            if (available_width := column_width * (len(group) + 0.6) - 4) > 36:
                label = abbreviate_to_width(canvas, name, available_width)
                position = plot.map_x(group.mean()), plot.box.bottom + 31
                canvas.draw_text(label, position, canvas.theme.muted, align=CENTRE)
    elif not all(name.lstrip("-").isdigit() for name in names):
        can_fit_names = len(names) < 20 and max(map(canvas.measure_text, names)) < column_width - 4
        if not can_fit_names and column_width > 18:
            for action, x in enumerate(plot.map_x(positions).tolist()):
                view.draw_action_glyph(canvas, (x, plot.box.bottom + 15), action, 18)
            return
        names = names if can_fit_names else [f"{action}" for action in range(len(names))]
    can_fit_all = len(names) <= 30 and max(map(canvas.measure_text, names)) < column_width - 4
    indices = sample_even_indices(
        len(names), len(names) if can_fit_all else 0 if world.choice_counts else 8
    )
    plot.draw_x_labels(canvas, [(positions[index], names[index]) for index in indices])


@cache_region
def _draw_densities(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    before: NormalParameters,
    after: NormalParameters | None,
    action: float,
    is_normal: bool,
    update_progress: float,
) -> None:
    """Draw the probability density of the first action dimension.

    If not `is_normal`, draw a Gaussian with the same μ and σ.
    """
    theme, (low, high) = canvas.theme, view.world.bounds[0]
    fill_colour = theme.fade_colour(theme.actions[2], 0.38)
    entries: list[widgets.LegendEntry] = [
        ("block", fill_colour, "before"),
        ("line", theme.text, "after"),
    ]
    title = TITLE if is_normal else "As a bell curve"
    widgets.draw_card_with_legend(canvas, box, title, entries if after else [])
    is_updated, after = after is not None, after or before
    chart, footer = widgets.get_card_body(box).split_bottom(22)
    is_bounded = high - low < 1e9 and low < high
    centre, half_range = (
        ((low + high) / 2, high - low) if is_bounded else (before[0], 4 * before[1] + 1e-6)
    )
    peak = float(_compute_normal_density(0, 0, min(before[1], after[1])))
    plot = Plot(
        chart.trim_edges(top=3, bottom=22), (centre - half_range, centre + half_range), (0, peak)
    )

    visible_bounds = (
        [bound for bound in (low, high) if abs(bound - centre) < half_range] if low < high else []
    )
    for bound in visible_bounds:
        plot.draw_vertical_line(canvas, bound, theme.fade_colour(theme.error, 0.8), 1.5)
    plot.draw_horizontal_line(canvas, 0, theme.grid)
    labels = [(bound, f"limit {format_number(bound)}") for bound in visible_bounds]
    plot.draw_x_labels(
        canvas,
        [*labels, (centre, format_rounded_number(centre))] if len(visible_bounds) != 1 else labels,
    )
    # Draw bars, since a filled polygon would rasterise a new sprite at every step.
    edges = np.linspace(*plot.x_range, 121)
    mean, sigma = lerp(np.array(before), np.array(after), update_progress)
    tops = plot.map_y(_compute_normal_density(np.clip(mean, edges[:-1], edges[1:]), mean, sigma))
    columns = np.column_stack(
        [plot.map_x(edges[:-1]), tops, plot.map_x(edges[1:]), np.full(120, plot.box.bottom)]
    )
    canvas.draw_rects(columns[tops < plot.box.bottom - 0.5], fill_colour)
    xs = np.clip(after[0] + after[1] * np.linspace(-3.5, 3.5, 41), *plot.x_range)
    canvas.draw_polyline(plot.map_points(xs, _compute_normal_density(xs, *after)), theme.text, 2.5)
    old_density, new_density = (
        float(_compute_normal_density(action, *normal)) for normal in (before, after)
    )
    x = plot.map_x(np.clip(action, *plot.x_range))
    canvas.draw_polyline([(x, plot.box.bottom), (x, plot.map_y(old_density))], theme.actions[2])
    canvas.draw_circle((x, plot.map_y(old_density)), 4.5, theme.actions[2])
    label = f"σ = {format_rounded_number(before[1])}. Density at {format_signed_number(round(action, 2))}"
    if not is_updated:
        canvas.draw_text(f"{label}: {old_density:.3f}", footer.centre, theme.text, 15, CENTRE)
    elif is_normal:
        widgets.draw_value_change(canvas, footer, label, old_density, new_density)
    else:
        widgets.draw_value_change(
            canvas,
            footer,
            f"Not Gaussian. σ = {format_rounded_number(before[1])}, μ",
            before[0],
            after[0],
        )


def _compute_normal_density(x: Array | float, mean: float, sigma: float) -> Array:
    sigma = max(sigma, 1e-9)
    z = (np.asarray(x) - mean) / sigma
    return np.exp(-0.5 * z**2) / (math.sqrt(math.tau) * sigma)
