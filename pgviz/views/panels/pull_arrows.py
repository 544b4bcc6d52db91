"""One update's gradient estimate in logit space: each pull's arrow, their mean and the true gradient."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from pygame import FRect

from pgviz.records import ARM_COUNT, Array, Update
from pgviz.ui import widgets
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas
from pgviz.ui.geometry import Box, Points
from pgviz.ui.number_format import format_count, format_rounded_number
from pgviz.ui.ternary import CORNER_DIRECTIONS
from pgviz.views.simplex_chart import LINE_HEIGHT
from pgviz.worlds.simplex import (
    SimplexObjective,
    compute_logits,
    compute_softmax,
    compute_softmax_gradient,
)

MIN_ARROW_LENGTH = 7
"""The length below which an arm's pulls are drawn as one arrow."""
LABEL_DIRECTIONS = (0, -1), (0, 1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)
SEPARATION = 44
"""The distance between the chain of pulls and its sum."""


class GradientTerms(NamedTuple):
    """Vectors in logit space. With a natural gradient, each is multiplied by F⁻¹."""

    terms: Array
    """Each arm's Σ w ∇ ln π / N, and then the entropy bonus's gradient. Their sum is the estimate."""
    true_gradient: Array


def compute_gradient_terms(update: Update) -> GradientTerms:
    assert update.arm_totals
    objective = SimplexObjective.from_settings(update.settings)
    probs = compute_softmax(update.theta_before)
    arm_terms = (
        update.arm_totals.weights[:, None] * (np.eye(ARM_COUNT) - probs) / len(update.lengths)
    )
    entropy_term = objective.entropy * compute_softmax_gradient(probs, -compute_logits(probs))
    terms = objective.precondition_gradient(probs, np.vstack([arm_terms, entropy_term]))
    return GradientTerms(terms, objective.compute_direction(probs))


def draw_pull_arrows(canvas: Canvas, box: Box, update: Update | None) -> None:
    """Draw the pulls of `update` tip to tail, each divided by their count, scaled to fit `box`."""
    theme = canvas.theme
    header, remainder = box.split_top(2 * LINE_HEIGHT + 2)
    title = f"Update {update.number:,}, in logits" if update else "The update, in logits"
    canvas.draw_text(title, (box.x, header.y + 9), theme.text, BODY, bold=True)
    if not (update and update.arm_totals):
        widgets.draw_paragraph(
            canvas, "No pulls from this policy yet.", remainder, theme.muted, 15, CENTRE
        )
        return
    (terms, true_gradient), counts = compute_gradient_terms(update), update.arm_totals.counts
    note = "every weight is 0" if update.all_weights_zero else "each pull’s arrow, tip to tail"
    canvas.draw_text(note, (box.x, header.y + 11 + LINE_HEIGHT), theme.muted)
    chart, legend = remainder.split_bottom(2 * LINE_HEIGHT + 2)
    rows = (
        (
            f"mean of {format_count(len(update.lengths), 'pull')}",
            terms.sum(axis=0),
            theme.text,
            2.5,
        ),
        ("true gradient", true_gradient, theme.goal, 6),
    )
    for (label, vector, colour, width), row in zip(rows, legend.split_rows([1, 1]), strict=True):
        y, norm = row.centre[1], round(float(np.linalg.norm(vector)), 9)
        canvas.draw_arrow((row.x, y), (row.x + 22, y), colour, width)
        canvas.draw_text(label, (row.x + 28, y), colour)
        canvas.draw_text(
            format_rounded_number(norm), (row.right, y), colour, align=RIGHT, bold=True
        )

    _draw_vectors(canvas, chart, terms, true_gradient, counts)


def _draw_vectors(
    canvas: Canvas, box: Box, terms: Array, true_gradient: Array, counts: Array
) -> None:
    """Draw the chain of `terms`, and beside it, at the same scale, their sum over `true_gradient`."""
    theme = canvas.theme
    vectors = (
        np.vstack([np.zeros(ARM_COUNT), terms.cumsum(axis=0), true_gradient]) @ CORNER_DIRECTIONS
    )
    # The chain often lies along its sum, so the two are separated along the sum's normal.
    normal = _compute_normal(
        vectors[-2] if vectors[-2].any() else vectors[-1], vectors[:-1].mean(axis=0) - vectors[-1]
    )
    offset = normal * SEPARATION / 2 * terms.any()
    margin_x, margin_y = np.abs(offset) + np.abs(normal) * (0.2 * box.width, 14) + 10
    points = _fit_points(vectors, box.trim_edges(margin_x, margin_y, margin_x, margin_y))
    origin, *_, mean_tip, true_tip = map(tuple, points - offset)
    canvas.draw_arrow(origin, true_tip, theme.goal, 7)
    canvas.draw_arrow(origin, mean_tip, theme.text, 2.5)
    canvas.draw_circle(origin, 5, theme.text)

    joints = points[:-1] + offset
    canvas.draw_segments(np.array([(joints[0], origin), (joints[-1], mean_tip)]), theme.grid, 1.5)
    labels = [*(f"{count:,} × arm {arm}" for arm, count in enumerate(counts, 1)), "entropy"]
    legs = zip(pairwise(joints), [*counts, 1], [*theme.actions, theme.muted], labels, strict=True)
    arrows = np.array([*pairwise(joints), (origin, mean_tip), (origin, true_tip)])
    arrow_points = np.linspace(arrows[:, 0], arrows[:, 1], 20).reshape(-1, 2)
    obstacles = [FRect(x - 5, y - 5, 10, 10) for x, y in arrow_points.tolist()]
    for (start, end), count, colour, label in legs:
        if (length := np.hypot(*(end - start))) < 1:
            continue
        tips = np.linspace(start, end, 1 + (count if length / count >= MIN_ARROW_LENGTH else 1))
        for tail, tip in pairwise(tips):
            canvas.draw_arrow(tuple(tail), tuple(tip), colour, 3)
        label_box = _find_free_box(canvas, box, (start + end) / 2, label, obstacles)
        if label_box:
            obstacles.append(label_box)
            canvas.draw_text(label, label_box.center, colour, align=CENTRE, bold=True)


def _compute_normal(vector: Points, side: Points) -> Points:
    """Return the unit normal of `vector` that points towards `side`, or 0 if `vector` is 0."""
    normal = np.array([-vector[1], vector[0]]) / (np.hypot(*vector) or 1)
    return normal if normal @ side >= 0 else -normal


def _fit_points(points: Points, box: Box) -> Points:
    """Scale `points` uniformly, and centre them in `box`."""
    low, high = points.min(axis=0), points.max(axis=0)
    scale = (np.maximum(box[2:], 1) / (high - low).clip(1e-9)).min()
    return (points - (low + high) / 2) * scale + box.centre


def _find_free_box(
    canvas: Canvas, box: Box, point: Points, label: str, obstacles: list[FRect]
) -> FRect | None:
    """Return the bounds for `label` in `box` that are nearest to `point` and avoid `obstacles`."""
    width = canvas.measure_text(label, bold=True) + 8
    for distance, (dx, dy) in product((8, 18, 30, 48), LABEL_DIRECTIONS):
        centre = point[0] + dx * (distance + width / 2), point[1] + dy * (distance + 8)
        candidate = FRect(Box.from_centre(centre, width, 16)).clamp(box)
        if candidate.collidelist(obstacles) < 0:
            return candidate
    return None
