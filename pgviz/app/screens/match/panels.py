"""The panels and the layout of the match screen."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pgviz.app.screens.match.rules import SERVE_SECONDS, WINNING_SCORE, Phase
from pgviz.records import Episode
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.ui.widgets import GAP
from pgviz.views import effects, pong_court
from pgviz.views.layout import Layout, Placement, Regions
from pgviz.views.panels import pong_pixels
from pgviz.views.panels.caption import draw_caption_panel
from pgviz.views.panels.curve import draw_curve_panel
from pgviz.views.panels.header import Shortcuts, draw_shortcut_row, split_stage_header
from pgviz.views.panels.stage import CELEBRATION_SECONDS, draw_notice
from pgviz.views.pong_court import Court
from pgviz.views.scene import Notice, Scene

SIDE_WIDTH = 336
MISS_SECONDS = 0.25


@dataclass(frozen=True)
class CourtState:
    phase: Phase
    phase_seconds: float
    rows: tuple[float, float]
    ball_path: tuple[Point, ...]
    ball_position: float
    reward: float
    agent_name: str
    banner: tuple[str, str] | None
    """The heading and the detail of the message in the middle of the court."""
    is_motion_reduced: bool


@dataclass(frozen=True, kw_only=True)
class MatchScene(Scene):
    court: CourtState
    scores: tuple[int, int]
    decision: Episode | None
    click_binding: Binding
    opponent_shortcuts: Shortcuts


def make_court(stage_box: Box) -> Court:
    return Court(stage_box.trim_edges(10, 6, GAP, 10))


@lru_cache(maxsize=4)
def compute_regions(body: Box) -> Regions:
    landscape, caption = body.split_bottom(50)
    header, row = landscape.split_top(76)
    side = row.trim_edges(row.width - SIDE_WIDTH - 10, 6, 10, 10)
    pixels, remainder = side.split_rows([55, 45], GAP)
    curve, opponent_keys = remainder.split_bottom(38)
    return {
        "scenery": landscape,
        "scoreboard": split_stage_header(header)[1],
        "stage": row.trim_edges(right=SIDE_WIDTH + 10),
        "pixels": pixels,
        "curve": curve.trim_edges(bottom=GAP),
        "opponent keys": opponent_keys,
        "caption": caption,
    }


def draw_court_panel(canvas: Canvas, box: Box, scene: MatchScene) -> None:
    _draw_court_region(canvas, box, scene.court, scene.notice, scene.click_binding)


@cache_region
def _draw_court_region(
    canvas: Canvas, box: Box, state: CourtState, notice: Notice | None, click_binding: Binding
) -> None:
    court, path, seconds = make_court(box), np.array(state.ball_path), state.phase_seconds
    _draw_court_static_layer(canvas, box, state.agent_name)
    pong_court.draw_players(canvas, court, np.array(state.rows), "human", state.reward)
    if not state.reward:
        pong_court.draw_ball(canvas, court, path, state.ball_position)
    elif not state.is_motion_reduced:
        pong_court.draw_missed_ball(canvas, court, path, seconds / MISS_SECONDS)
        side = int(state.reward > 0)
        winner_position = court.get_player_position(side, state.rows[side])
        effects.draw_sparkles(canvas, winner_position, court.figure_scale, seconds)
        if state.phase == "over" and state.reward < 0 and seconds < CELEBRATION_SECONDS:
            effects.draw_confetti(canvas, box, seconds)
    if state.phase == "serve":
        radius = court.unit * (0.6 + 1.8 * (1 - seconds / SERVE_SECONDS))
        canvas.draw_ring(tuple(court.to_screen(path[0])), radius, canvas.theme.text, 2)
    if state.banner:
        _draw_banner(canvas, court.box.centre, *state.banner)
        canvas.add_hotspot(court.box, click_binding)
    if notice:
        draw_notice(canvas, box, notice)


@cache_static_layer
def _draw_court_static_layer(canvas: Canvas, box: Box, agent_name: str) -> None:
    canvas.clear_rect(box)
    pong_court.draw_court(canvas, court := make_court(box))
    pong_court.draw_player_names(canvas, court, "human", agent_name)


def _draw_banner(canvas: Canvas, centre: Point, heading: str, detail: str) -> None:
    theme, (x, y), detail = canvas.theme, centre, canvas.filter_hint(detail)
    width = max(canvas.measure_text(heading, 34, bold=True), canvas.measure_text(detail, 18))
    canvas.draw_outlined_rect(
        Box.from_centre(centre, width + 56, 112), theme.muted, theme.background, 18
    )
    canvas.draw_text(heading, (x, y - 17 * bool(detail)), theme.text, 34, CENTRE, bold=True)
    canvas.draw_text(detail, (x, y + 26), theme.muted, 18, CENTRE)


def draw_scoreboard_panel(canvas: Canvas, box: Box, scene: MatchScene) -> None:
    _draw_scoreboard_region(canvas, box, scene.scores)


@cache_region
def _draw_scoreboard_region(canvas: Canvas, box: Box, scores: tuple[int, int]) -> None:
    theme, frame = canvas.theme, box.trim_edges(top=9, bottom=3)
    canvas.clear_rect(box)
    canvas.draw_rounded_rect(frame, theme.background, 14)
    x, y = frame.centre
    canvas.draw_text("–", (x, y), theme.muted, 30, CENTRE)
    for direction, name, score in zip((-1, 1), ("you", "the agent"), scores, strict=True):
        canvas.draw_text(str(score), (x + 42 * direction, y), theme.text, 44, CENTRE, bold=True)
        canvas.draw_text(name, (x + 148 * direction, y - 12), theme.text, BODY + 2, CENTRE)
        for index in range(WINNING_SCORE):
            centre = x + 148 * direction + 20 * (index - (WINNING_SCORE - 1) / 2), y + 14
            if index < score:
                canvas.draw_circle(centre, 6.5, theme.goal)
            else:
                canvas.draw_ring(centre, 6, theme.muted)


def draw_pixels_panel(canvas: Canvas, box: Box, scene: MatchScene) -> None:
    if scene.decision:
        pong_pixels.draw_pixels_panel(canvas, box, scene.decision, 0)
    else:
        widgets.draw_placeholder_panel(canvas, box, pong_pixels.TITLE, scene.loading_message)


def draw_opponent_keys_panel(canvas: Canvas, box: Box, scene: MatchScene) -> None:
    _draw_opponent_keys_region(canvas, box, scene.opponent_shortcuts)


@cache_region
def _draw_opponent_keys_region(canvas: Canvas, box: Box, shortcuts: Shortcuts) -> None:
    widgets.draw_card(canvas, box)
    draw_shortcut_row(canvas, box.trim_edges(right=widgets.PADDING), shortcuts)
    title_position = box.x + widgets.PADDING, box.centre[1]
    canvas.draw_text(canvas.filter_hint("Policy"), title_position, canvas.theme.text, bold=True)


LAYOUT: Layout[MatchScene] = Layout(
    compute_regions=lambda body, _: compute_regions(body),
    placements=(
        Placement(draw_court_panel, "stage"),
        Placement(draw_scoreboard_panel, "scoreboard"),
        Placement(draw_pixels_panel, "pixels"),
        Placement(draw_curve_panel, "curve"),
        Placement(draw_opponent_keys_panel, "opponent keys"),
        Placement(draw_caption_panel, "caption"),
    ),
)
