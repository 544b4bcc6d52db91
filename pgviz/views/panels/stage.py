"""The stage panel: the landscape, the animated agent, reward labels, status labels and effects."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pygame

from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, LARGE, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_rounded_number
from pgviz.views import effects
from pgviz.views.episode_metrics import format_metrics
from pgviz.views.imitation import describe_episode_source
from pgviz.views.landscape import get_landscape_sprite
from pgviz.views.panels.caption import build_caption, draw_caption, get_caption_height
from pgviz.views.scene import CaptionStyle, Notice, Playhead, Scene, WorldView
from pgviz.worlds.demonstrations import is_imitation

MAX_METRIC_CHIPS = 4
CELEBRATION_SECONDS = 4.0
CHIP_HEIGHT = 34
REWARD_FONT_SIZES = (22, 18, 16)
"""The font sizes of the reward labels, from newest to oldest."""


@dataclass(frozen=True)
class StageState:
    """The inputs for drawing one stage panel."""

    view: WorldView
    playhead: Playhead | None
    clock: float
    notice: Notice | None = None
    celebration_seconds: float | None = None
    next_episode_binding: Binding | None = None
    is_interactive: bool = False
    has_update_label: bool = True
    """Whether the update number is shown in the stage panel instead of the header."""
    has_weight_flight: bool = True
    """Whether the weight triangles fly to the agent. False if the pushes panel shows their sum."""

    @classmethod
    def from_scene(cls, scene: Scene, has_update_label: bool = True) -> StageState:
        playhead = scene.stage_playhead
        return cls(
            scene.view,
            playhead and replace(playhead, has_visible_weights=scene.caption_style != "plain"),
            scene.clock,
            None if scene.notice and scene.notice.replaces_caption else scene.notice,
            scene.celebration_seconds,
            scene.next_episode_binding,
            scene.is_interactive,
            has_update_label,
            not scene.has_pushes_panel,
        )


def split_stage_and_caption(box: Box, style: CaptionStyle = "sentence") -> tuple[Box, Box]:
    return box.split_bottom(get_caption_height(style))


def draw_stage_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    """Draw the stage panel in `box` with a frame, and the caption below the stage panel."""
    _draw_framed_stage_region(
        canvas, box, StageState.from_scene(scene), scene.caption_style, scene.caption_override
    )


def draw_frameless_stage_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    """Draw the stage panel on the window's background image, or with a frame and caption if zoomed."""
    if canvas.zoomed_panel_index is None:
        _draw_frameless_stage_region(
            canvas, box, StageState.from_scene(scene, has_update_label=False)
        )
    else:
        draw_stage_panel(canvas, box, scene)


@cache_region
def _draw_framed_stage_region(
    canvas: Canvas, box: Box, state: StageState, style: CaptionStyle, override: Notice | None
) -> None:
    stage_box, caption_box = split_stage_and_caption(box, style)
    draw_framed_static_layer(canvas, box, stage_box, state.view)
    draw_stage_foreground(canvas, stage_box, state)
    caption_parts = build_caption(canvas.theme, state.view, state.playhead, style, override)
    draw_caption(canvas, caption_box, caption_parts, style)


@cache_region
def _draw_frameless_stage_region(canvas: Canvas, box: Box, state: StageState) -> None:
    draw_frameless_static_layer(canvas, box, state.view)
    draw_stage_foreground(canvas, box, state)


@cache_static_layer
def draw_framed_static_layer(
    canvas: Canvas, box: Box, stage_box: Box, view: WorldView, is_live: bool = False
) -> None:
    canvas.draw_rect(box, canvas.theme.panel)
    with canvas.clip_to_box(stage_box):
        canvas.draw_sprite(
            get_landscape_sprite(canvas, stage_box, stage_box, view), (stage_box.x, stage_box.y)
        )
        (view.draw_live_background if is_live else view.draw_background)(canvas, stage_box)
    canvas.round_corners(box, 10)


@cache_static_layer
def draw_frameless_static_layer(
    canvas: Canvas, box: Box, view: WorldView, is_live: bool = False
) -> None:
    canvas.clear_rect(box)
    (view.draw_live_background if is_live else view.draw_background)(canvas, box)


def draw_stage_foreground(canvas: Canvas, stage_box: Box, state: StageState) -> None:
    """Draw the animated elements of `state` in `stage_box`: the agent, effects and labels."""
    view, playhead = state.view, state.playhead
    with canvas.clip_to_box(stage_box):
        view.draw_foreground(canvas, stage_box, playhead, state.clock)
        if state.is_interactive:
            view.add_hotspots(canvas, stage_box, playhead.observation if playhead else None)
        if (
            playhead
            and playhead.end_progress
            and playhead.has_visible_weights
            and not playhead.update.settings.hold
        ):
            agent_position = view.get_agent_position(
                stage_box, playhead.episode, len(playhead.episode)
            )
            if state.has_weight_flight and not view.has_own_reward_animation:
                area = view.get_update_animation_area(stage_box)
                effects.draw_weight_flight(canvas, area, agent_position, playhead)
            effects.draw_update_pulse(canvas, agent_position, playhead)
        if state.celebration_seconds is not None:
            effects.draw_confetti(canvas, stage_box, state.celebration_seconds)
        occupied_boxes = _draw_status_labels(canvas, stage_box, state)
        if playhead and not view.has_own_reward_animation:
            _draw_reward_labels(canvas, stage_box, view, playhead, occupied_boxes)


def get_top_row(stage_box: Box) -> Box:
    return stage_box.trim_margin(10).split_top(CHIP_HEIGHT)[0]


def draw_notice(canvas: Canvas, stage_box: Box, notice: Notice) -> Box:
    return widgets.draw_banner(
        canvas, get_top_row(stage_box), notice.text, getattr(canvas.theme, notice.tone)
    )


def draw_score_chip(canvas: Canvas, row: Box, score: float, note: str) -> Box:
    """Draw the cumulative `score` and `note` in `row`. Digits have a fixed width to prevent jitter."""
    theme, score_text, y = canvas.theme, format_rounded_number(round(score, 2)), row.centre[1]
    score_width = 14 * max(len(score_text), 3)
    chip = _draw_chip(
        canvas,
        row._replace(width=92 + score_width + canvas.measure_text(re.sub(r"\d", "0", note), BODY)),
    )
    canvas.draw_text("score", (chip.x + 14, y), theme.muted, BODY)
    canvas.draw_text(score_text, (chip.x + 64, y), theme.text, LARGE, bold=True)
    canvas.draw_text(note, (chip.x + 78 + score_width, y), theme.muted, BODY)
    return chip


def _draw_chip(canvas: Canvas, box: Box) -> Box:
    canvas.draw_rounded_rect(box, canvas.theme.background, box.height / 2)
    return box


def _draw_status_labels(canvas: Canvas, stage_box: Box, state: StageState) -> list[Box]:
    """Draw `state.notice` if set, otherwise the status labels, and return the bounding boxes."""
    theme, playhead, row, occupied_boxes = canvas.theme, state.playhead, get_top_row(stage_box), []
    if state.notice:
        return [draw_notice(canvas, state.view.get_notice_area(stage_box), state.notice)]
    if playhead:
        note = f"step {playhead.step + 1:,} of {len(playhead.episode):,}"
        if playhead.is_human:
            note += "  ·  yours, as the agent would judge it"
        score = float(playhead.episode.rewards[: playhead.rewarded_step_count].sum())
        occupied_boxes.append(draw_score_chip(canvas, row, score, note))
        label_row = (
            row.trim_edges(left=occupied_boxes[0].width + 6)
            if state.view.has_single_label_row
            else row._replace(y=row.bottom + 6, height=28)
        )
        occupied_boxes += _draw_episode_label(canvas, label_row, playhead, state)
        # Only the frameless panel is large enough, and the imitation loss has its own panel.
        if not (state.has_update_label or is_imitation(playhead.update)):
            occupied_boxes += _draw_metric_chips(
                canvas, occupied_boxes[-1], playhead.update.metrics
            )
    if hint := canvas.filter_hint(state.view.mouse_hint) * state.is_interactive:
        width = canvas.measure_text(hint, BODY) + 28
        chip = _draw_chip(
            canvas,
            Box(row.x, stage_box.bottom - 10 - row.height, width, row.height)
            if state.view.has_hint_below_labels
            else row.trim_edges(left=row.width - width),
        )
        canvas.draw_text(hint, chip.centre, theme.text, BODY, CENTRE)
        occupied_boxes.append(chip)
    return occupied_boxes


def _draw_episode_label(
    canvas: Canvas, row: Box, playhead: Playhead, state: StageState
) -> list[Box]:
    update, batch_size = playhead.update, len(playhead.update.lengths)
    parts = [f"update {update.number:,}"] * (state.has_update_label and not playhead.is_human)
    # Evaluation and user-played episodes are not selected from a batch.
    is_from_batch = batch_size > 1 and playhead.has_visible_weights and not playhead.is_human
    if is_imitation(update):
        parts.append(describe_episode_source(playhead))
    elif is_from_batch:
        parts.append(f"{playhead.pick} of {batch_size:,} tries")
    if not (label := "  ·  ".join(parts)):
        return []
    binding = state.next_episode_binding if is_from_batch and canvas.has_hints else None
    chip = _draw_chip(
        canvas, row._replace(width=canvas.measure_text(label, BODY) + (54 if binding else 28))
    )
    canvas.draw_text(label, (chip.x + 14, chip.centre[1]), canvas.theme.muted, BODY)
    if binding:
        widgets.draw_keycap(canvas, binding.labels[0], (chip.right - 33, chip.centre[1]))
        canvas.add_hotspot(chip, binding)
    return [chip]


def _draw_metric_chips(canvas: Canvas, anchor_box: Box, metrics: Mapping[str, float]) -> list[Box]:
    chips = [anchor_box]
    for label in format_metrics(metrics)[:MAX_METRIC_CHIPS]:
        box = Box(anchor_box.x, chips[-1].bottom + 6, canvas.measure_text(label, BODY) + 28, 28)
        chips.append(_draw_chip(canvas, box))
        canvas.draw_text(label, (box.x + 14, box.centre[1]), canvas.theme.text, BODY)
    return chips[1:]


def _draw_reward_labels(
    canvas: Canvas, stage_box: Box, view: WorldView, playhead: Playhead, occupied_boxes: list[Box]
) -> None:
    """Draw reward labels that move upward from the agent, except where they would cover the agent
    or `occupied_boxes`, the status labels. If `playhead.is_fast`, a label sums several steps.
    """
    episode, shift = playhead.episode, playhead.update.settings.reward_shift
    stride = 5 * math.ceil(len(episode) / 70) if playhead.is_fast else 1
    current_position = (
        playhead.reward_position / stride + (len(REWARD_FONT_SIZES) - 1) * playhead.end_progress
    )
    newest_group = playhead.rewarded_step_count // stride
    is_fixed = view.has_fixed_reward_label(stage_box, playhead)
    label_count = 1 if is_fixed else len(REWARD_FONT_SIZES)
    obstacles = [*occupied_boxes, *view.list_agent_boxes(stage_box, playhead)]
    for group in range(newest_group, max(newest_group - label_count, 0), -1):
        age, end_step = current_position - group, group * stride
        x, y = view.get_reward_origin(stage_box, episode, end_step)
        size = REWARD_FONT_SIZES[0 if is_fixed else min(int(age), len(REWARD_FONT_SIZES) - 1)]
        label = effects.RewardLabel.from_rewards(
            episode.rewards[end_step - stride : end_step], shift, (x, y - 36 * age), size
        )
        label = label.clamp_x(canvas, stage_box.x + 2, stage_box.right - 2)
        if not (label.text and age < len(REWARD_FONT_SIZES)):
            continue
        box = label.measure_box(canvas)
        candidates = _list_fixed_boxes(stage_box, view, box, occupied_boxes) if is_fixed else [box]
        for candidate in map(pygame.FRect, candidates):
            if pygame.FRect(stage_box).contains(candidate) and candidate.collidelist(obstacles) < 0:
                label._replace(centre=candidate.center).draw(canvas)
                obstacles.append(Box(*candidate))
                break


def _list_fixed_boxes(
    stage_box: Box, view: WorldView, label_box: Box, occupied_boxes: list[Box]
) -> list[Box]:
    """Return the candidate positions of a fixed `label_box`: below stacked status labels, and
    then beside the top row.
    """
    row = get_top_row(stage_box)
    right = max(box.right for box in occupied_boxes if box.y < row.bottom)
    beside = label_box._replace(x=right + 6, y=row.centre[1] - label_box.height / 2)
    below = label_box._replace(x=row.x, y=row.bottom + 40)
    return [beside] if view.has_single_label_row else [below, beside]
