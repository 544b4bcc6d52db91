"""The triangle of an `AimLevel`: the policy's dot, the player's arrow and the revealed update."""

import cmath
import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from pgviz.app.screens.challenges.aim.captions import explain_update, format_arm, format_weight
from pgviz.app.screens.challenges.widgets import draw_fitted_paragraph
from pgviz.lessons.levels.aim.level import AimLevel
from pgviz.lessons.levels.aim.rounds import CORNERS, Round, project_logits
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, LARGE, RIGHT, Canvas
from pgviz.ui.geometry import Box, Point, ease_in_out, lerp
from pgviz.ui.number_format import format_percent
from pgviz.ui.ternary import TernaryPlot, split_into_dashes
from pgviz.ui.theme import Colour
from pgviz.views import effects
from pgviz.views.scene import DragPart
from pgviz.worlds.simplex import compute_softmax

AIM_TARGET = DragPart("aim")
AIM_LENGTH = 0.48
"""The length of the player's arrow, as a fraction of the distance from the centre to a corner."""
MAX_AIM_DEPTH = 0.6
"""The distance below the centre at which the arrow is shortened, to stay inside the panel."""
GUIDE_LENGTH = 0.4
DOT_RADIUS = 9
NOTE_WIDTH = 205
TICK_STROKES = np.array([[(-0.5, 0), (-0.15, 0.35)], [(-0.15, 0.35), (0.5, -0.35)]])
CROSS_STROKES = 0.4 * np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]])
KEY_LEGEND = ("← →", "turn the arrow"), ("↑ ↓", "flip it"), ("1 2 3", "point at an arm")


@dataclass(frozen=True)
class TriangleScene:
    level: AimLevel
    rounds: tuple[Round, ...]
    """The rounds so far. The last is the current round."""
    errors: tuple[int, ...]
    """The error in degrees of each round that has been fired."""
    aim_degrees: int
    has_weights: bool
    """Whether all the pulls of the current round have paid out."""
    is_weight_hidden: bool
    update_progress: float
    """The progress of the update's animation, from 0 to 1."""

    @property
    def is_fired(self) -> bool:
        return len(self.errors) == len(self.rounds)

    @property
    def aim_length(self) -> float:
        descent = max(-math.sin(math.radians(self.aim_degrees)), 1e-9)
        return min(AIM_LENGTH, (MAX_AIM_DEPTH + self.rounds[-1].start.imag) / descent)

    @property
    def aim_tip(self) -> complex:
        return self.rounds[-1].start + cmath.rect(self.aim_length, math.radians(self.aim_degrees))


@dataclass(frozen=True)
class Projection:
    """The map between the complex points of a `Round` and design units."""

    centre: complex
    radius: float

    def map_point(self, point: complex) -> Point:
        position = self.centre + self.radius * point.conjugate()
        return position.real, position.imag

    def invert_point(self, position: Point) -> complex:
        return ((complex(*position) - self.centre) / self.radius).conjugate()


@lru_cache(maxsize=4)
def make_projection(box: Box) -> Projection:
    """Return the projection for the panel at `box`, with margins for the corner labels."""
    plot = TernaryPlot.from_area(box.trim_edges(100, 44, 100, 42))
    return Projection(complex(*plot.corners.mean(axis=0)), plot.box.height * 2 / 3)


@cache_region
def draw_triangle_panel(canvas: Canvas, box: Box, scene: TriangleScene) -> None:
    theme, projection, round_ = canvas.theme, make_projection(box), scene.rounds[-1]
    _draw_static_layer(canvas, box)
    canvas.add_hotspot(box, AIM_TARGET)
    logits = lerp(round_.logits, round_.next_logits, ease_in_out(scene.update_progress))
    dot = project_logits(logits)

    _draw_aim(canvas, projection, scene)
    if len(scene.rounds) > 1:
        trail = [projection.map_point(other.start) for other in scene.rounds]
        canvas.draw_polyline(trail, theme.fade_colour(theme.muted, 0.45), 1.5)
        canvas.draw_circles(np.array(trail), 3, theme.fade_colour(theme.muted, 0.6))
    if scene.is_fired:
        _draw_update(canvas, projection, round_, dot)
        _draw_verdict(canvas, box, scene)
        if scene.level.is_hit(scene.errors[-1]):
            effects.draw_sparkles(canvas, projection.map_point(dot), 0.8, scene.update_progress)
    else:
        if scene.has_weights and len(scene.rounds) == 1:
            _draw_guide(canvas, projection, round_)
        _draw_arrow(canvas, projection, round_.start, scene.aim_tip, theme.text, 5)
        _draw_key_legend(canvas, box)
    canvas.draw_circle(projection.map_point(dot), DOT_RADIUS + 2, theme.panel)
    canvas.draw_circle(projection.map_point(dot), DOT_RADIUS, theme.text)

    for arm, prob in enumerate(compute_softmax(logits)):
        weight = round_.arm_weights.get(arm) if scene.has_weights else None
        _draw_corner_label(canvas, projection, arm, prob, weight, scene.is_weight_hidden)
    _draw_round_markers(canvas, box, scene)


@cache_static_layer
def _draw_static_layer(canvas: Canvas, box: Box) -> None:
    """Draw the triangle, with the region in which each arm is the most likely in that arm's colour."""
    theme, projection = canvas.theme, make_projection(box)
    widgets.draw_card(canvas, box)
    for corner, colour in zip(CORNERS, theme.actions, strict=True):
        first, second = ((corner + other) / 2 for other in CORNERS if other != corner)
        outline = np.array([projection.map_point(point) for point in (0j, first, corner, second)])
        canvas.draw_large_polygon(outline, theme.fade_colour(colour, 0.13))
    corners = [projection.map_point(corner) for corner in CORNERS]
    canvas.draw_polyline([*corners, corners[0]], theme.fade_colour(theme.muted, 0.7), 1.5)
    for position, colour in zip(corners, theme.actions, strict=True):
        canvas.draw_circle(position, 8, colour)
    note = "The dot is the policy.\nThe nearer a corner, the more likely that arm."
    note_box = Box(box.x + widgets.PADDING, box.y + 68, NOTE_WIDTH, 70)
    draw_fitted_paragraph(canvas, note, note_box, theme.muted, BODY)


def _draw_arrow(
    canvas: Canvas,
    projection: Projection,
    tail: complex,
    tip: complex,
    colour: Colour,
    width: float,
) -> None:
    if abs(tip - tail) * projection.radius > 2:
        canvas.draw_arrow(projection.map_point(tail), projection.map_point(tip), colour, width)


def _draw_aim(canvas: Canvas, projection: Projection, scene: TriangleScene) -> None:
    """Draw the sector of the directions that count as a hit, and the player's arrow once it is fired."""
    theme, start, tolerance = canvas.theme, scene.rounds[-1].start, scene.level.spec.tolerance
    angles = np.radians(scene.aim_degrees + np.linspace(-tolerance, tolerance, 13))
    arc = scene.aim_length * projection.radius * np.c_[np.cos(angles), -np.sin(angles)]
    colour = theme.fade_colour(theme.text, 0.2)
    canvas.draw_large_polygon(np.vstack([(0, 0), arc]) + projection.map_point(start), colour)
    if scene.is_fired:
        _draw_arrow(canvas, projection, start, scene.aim_tip, theme.muted, 3)


def _draw_guide(canvas: Canvas, projection: Projection, round_: Round) -> None:
    """Draw the line of a single pull's update, or each arm's magnified term of a batch's update."""
    if len(round_.pulls) == 1:
        offset = CORNERS[round_.pulls[0].arm] - round_.start
        ends = [projection.map_point(round_.start + factor * offset) for factor in (1, -0.4)]
        canvas.draw_segments(split_into_dashes(np.array(ends), 12), canvas.theme.text, 2)
        return
    terms = {arm: project_logits(step) for arm, step in round_.arm_steps.items()}
    scale = GUIDE_LENGTH / max(map(abs, terms.values()))
    for arm, term in terms.items():
        colour = canvas.theme.get_sign_colour(round_.arm_weights[arm])
        tip = round_.start + scale * term
        _draw_arrow(canvas, projection, round_.start, tip, colour, 5)
        if term:
            position = projection.map_point(tip + 14 / projection.radius * term / abs(term))
            widgets.draw_line_tag(canvas, str(arm + 1), position, canvas.theme.actions[arm])


def _draw_update(canvas: Canvas, projection: Projection, round_: Round, dot: complex) -> None:
    """Draw each arm's term of the update, tip to tail, and their sum as far as `dot`."""
    theme, is_batch = canvas.theme, len(round_.arm_steps) > 1
    colours = [theme.get_sign_colour(weight) for weight in round_.arm_weights.values()]
    if is_batch:
        joints = accumulate(map(project_logits, round_.arm_steps.values()), initial=round_.start)
        for (tail, tip), colour in zip(pairwise(joints), colours, strict=True):
            _draw_arrow(canvas, projection, tail, tip, colour, 3.5)
    offset, dot_radius = dot - round_.start, DOT_RADIUS / projection.radius
    if abs(offset) > dot_radius:
        tip = dot - dot_radius * offset / abs(offset)
        _draw_arrow(
            canvas, projection, round_.start, tip, theme.goal if is_batch else colours[0], 6
        )
    canvas.draw_circle(projection.map_point(round_.start), 4, theme.muted)


def _draw_corner_label(
    canvas: Canvas,
    projection: Projection,
    arm: int,
    prob: float,
    weight: float | None,
    is_hidden: bool,
) -> None:
    """Draw the probability of `arm`, and its total `weight` if the arm was pulled."""
    theme, (x, y) = canvas.theme, projection.map_point(CORNERS[arm])
    spans = [(f"{format_arm(arm)}  ", theme.actions[arm]), (format_percent(prob, 0), theme.text)]
    canvas.draw_spans(spans, (x, y + (25 if arm else -27)), 18, CENTRE, bold=True)
    if weight is not None:
        text, colour = (
            ("pulled", theme.text)
            if is_hidden
            else (format_weight(weight), theme.get_sign_colour(weight))
        )
        side = 1 if arm == 1 else -1
        canvas.draw_ring((x, y), 14, colour, 3)
        position = (x + side * 2, y - 28) if arm else (x - 21, y + 2)
        canvas.draw_text(text, position, colour, 20, side < 0, bold=True)


def _draw_round_markers(canvas: Canvas, box: Box, scene: TriangleScene) -> None:
    """Draw the round number, and a tick or a cross for each round that has been fired."""
    theme, round_count = canvas.theme, scene.level.spec.rounds
    widgets.draw_title(canvas, box, f"Round {len(scene.rounds)} of {round_count}")
    spacing = min(26, NOTE_WIDTH / round_count)
    radius = 0.42 * spacing
    for index in range(round_count):
        centre = box.x + widgets.PADDING + radius + index * spacing, box.y + 48
        if index >= len(scene.errors):
            is_current = index == len(scene.rounds) - 1
            canvas.draw_ring(centre, radius, theme.text if is_current else theme.grid, 2)
            continue
        is_hit = scene.level.is_hit(scene.errors[index])
        canvas.draw_circle(centre, radius, theme.goal if is_hit else theme.raised)
        strokes = centre + radius * (TICK_STROKES if is_hit else CROSS_STROKES)
        canvas.draw_segments(strokes, theme.panel if is_hit else theme.error, 2.5)


def _draw_verdict(canvas: Canvas, box: Box, scene: TriangleScene) -> None:
    theme, error, right = canvas.theme, scene.errors[-1], box.right - widgets.PADDING
    word, colour = ("Hit!", theme.goal) if scene.level.is_hit(error) else ("Miss:", theme.error)
    canvas.draw_text(f"{word} {error}° off", (right, box.y + 26), colour, LARGE + 4, RIGHT, True)
    text_box = Box(right - NOTE_WIDTH, box.y + 46, NOTE_WIDTH, 124)
    draw_fitted_paragraph(canvas, explain_update(scene.rounds[-1]), text_box, theme.text, 18, RIGHT)


def _draw_key_legend(canvas: Canvas, box: Box) -> None:
    if not canvas.has_hints:
        return
    for index, (label, action) in enumerate(KEY_LEGEND):
        x, y = box.right - 150, box.y + 26 + 28 * index
        widgets.draw_keycap(canvas, label, (x, y), RIGHT)
        canvas.draw_text(action, (x + 8, y), canvas.theme.muted, BODY)
