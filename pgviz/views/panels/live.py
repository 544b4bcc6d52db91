"""Panels for an interactive episode that the user controls or perturbs."""

from dataclasses import dataclass

from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count, format_rounded_number
from pgviz.views.panels.caption import build_caption, draw_caption
from pgviz.views.panels.stage import (
    draw_framed_static_layer,
    draw_frameless_static_layer,
    draw_notice,
    draw_score_chip,
    get_top_row,
    split_stage_and_caption,
)
from pgviz.views.scene import LiveEpisode, Notice, Scene, WorldView


@dataclass(frozen=True)
class Player:
    name: str
    scores: tuple[float, ...]
    """The scores of the player's completed episodes."""
    reference_score: float | None = None
    """The mean score of 100 agent episodes, used while `scores` is empty."""

    @property
    def mean(self) -> float | None:
        return sum(self.scores) / len(self.scores) if self.scores else self.reference_score


@dataclass(frozen=True, kw_only=True)
class LiveScene(Scene):
    attempt: LiveEpisode | None
    """The episode in progress, or None while a finished episode is displayed."""
    players: tuple[Player, Player]


def draw_live_stage_panel(canvas: Canvas, box: Box, scene: LiveScene) -> None:
    assert scene.attempt
    is_frameless = canvas.background_image is not None
    narration = None if is_frameless else scene.narration
    _draw_live_stage_region(
        canvas, box, scene.view, scene.attempt, scene.notice, scene.is_interactive, narration
    )


@cache_region
def _draw_live_stage_region(
    canvas: Canvas,
    box: Box,
    view: WorldView,
    live_episode: LiveEpisode,
    notice: Notice | None,
    is_interactive: bool,
    narration: str | None,
) -> None:
    """Draw `live_episode`, with a frame and a caption unless `narration` is None."""
    stage_box, caption_box = (box, box) if narration is None else split_stage_and_caption(box)
    if narration is None:
        draw_frameless_static_layer(canvas, box, view, is_live=True)
    else:
        draw_framed_static_layer(canvas, box, stage_box, view, is_live=True)
        draw_caption(
            canvas,
            caption_box,
            build_caption(
                canvas.theme, view, None, "plain", Notice(narration) if narration else None
            ),
            "plain",
        )
    with canvas.clip_to_box(stage_box):
        view.draw_live_foreground(canvas, stage_box, live_episode)
        if is_interactive:
            view.add_hotspots(canvas, stage_box, live_episode.observation)
        if notice:
            draw_notice(canvas, stage_box, notice)
        else:
            draw_score_chip(
                canvas,
                get_top_row(stage_box),
                live_episode.score,
                format_count(live_episode.step_count, "step"),
            )


def draw_scoreboard_panel(canvas: Canvas, box: Box, scene: LiveScene) -> None:
    _draw_scoreboard_region(canvas, box, scene.players)


@cache_region
def _draw_scoreboard_region(canvas: Canvas, box: Box, players: tuple[Player, Player]) -> None:
    theme, means = canvas.theme, [player.mean for player in players if player.mean is not None]
    widgets.draw_card(canvas, box, "Scoreboard")
    summary_box, table = widgets.get_card_body(box).split_top(104)
    best_mean = max(means) if len(means) == len(players) else None
    for player, cell in zip(players, summary_box.split_columns([1, 1]), strict=True):
        x, is_leading = cell.centre[0], best_mean is not None and player.mean == best_mean
        canvas.draw_text(player.name + " ★" * is_leading, (x, cell.y + 16), theme.text, 18, CENTRE)
        mean_text = "–" if player.mean is None else format_rounded_number(player.mean)
        canvas.draw_text(
            mean_text, cell.centre, theme.goal if is_leading else theme.text, 28, CENTRE, bold=True
        )
        episode_count = len(player.scores) or 100 * (player.reference_score is not None)
        canvas.draw_text(
            f"mean of {episode_count}" if episode_count else "none yet",
            (x, cell.bottom - 16),
            theme.muted,
            align=CENTRE,
        )
    attempts = [
        (player.name, *entry) for player in players for entry in enumerate(player.scores, 1)
    ]
    rows = table.split_rows([1] * max(1, int(table.height / 32)))
    latest_first = sorted(attempts, key=lambda attempt: -attempt[1])
    for row, (name, number, score) in zip(rows, latest_first, strict=False):
        canvas.draw_rect(row._replace(height=1), theme.grid)
        canvas.draw_text(f"{name}, attempt {number}", (row.x, row.centre[1]), theme.muted, 15)
        canvas.draw_text(
            format_rounded_number(score), (row.right, row.centre[1]), theme.text, BODY, RIGHT
        )
