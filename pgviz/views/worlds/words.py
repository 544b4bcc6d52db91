"""The words view: the reply generated word by word, then the group's replies ranked by return."""

import math
from typing import Any

import numpy as np

from pgviz.records import Episode, Update
from pgviz.settings import Settings
from pgviz.ui.caching import cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, RIGHT, SMALL, Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_percent, format_rounded_number, format_signed_number
from pgviz.ui.text_layout import abbreviate_to_width
from pgviz.ui.theme import Colour, Theme
from pgviz.views import robot
from pgviz.views.panels.group import sample_ranked_episodes
from pgviz.views.panels.kl_frontier import (
    describe_kl_penalty,
    draw_kl_frontier_panel,
    evaluate_update_policy,
)
from pgviz.views.scene import Playhead, Scene, WorldView
from pgviz.worlds.words import get_language_model, make_words_world
from pgviz.worlds.world import World

STATUS_HEIGHT = 84
"""The height reserved for the status labels in the stage panel's top left corner."""
ROW_HEIGHT = 20
MIN_COLUMN_WIDTH = 360
APPEND_PROGRESS = 0.55
"""The fraction of a step after which the chosen word is appended to the reply."""


class WordsView(WorldView):
    intro_lines = (
        "Write a review that pleases. Each word has a score, learned from votes.",
        "A KL penalty keeps it near the way that it used to write.",
    )
    goal_text = "Write a review that scores well"
    typical_weight = 1.5
    has_inset, inset_size = True, (344, 400)

    def __init__(self, world: World, settings: Settings) -> None:
        self.language_model = get_language_model(settings)
        super().__init__(make_words_world(self.language_model), settings)

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        x, y = _get_foot_position(box)
        return x, y - 35 * _compute_drawing_scale(box)

    def get_update_animation_area(self, box: Box) -> Box:
        """Return the part of `box` left of the group table, so that the animation does not occlude
        the table.
        """
        return box._replace(width=_get_text_area(box).x - box.x)

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        return box.right - 60, box.y + STATUS_HEIGHT - 18

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        """Draw nothing, because `WordsView` has no static elements other than the landscape."""

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        theme, scale, (x, y) = canvas.theme, _compute_drawing_scale(box), _get_foot_position(box)
        if playhead is None:
            _draw_idle_robot(canvas, box, clock)
            return
        episode = playhead.episode
        if playhead.end_progress:
            has_positive_weight = episode.weights[0] > 0
            bounce = robot.compute_bounce_height(clamp(3 * playhead.end_progress))
            lift = 14 * scale * bounce * has_positive_weight
            pose = robot.Pose(
                (x, y - lift), scale, gaze=1, expression="happy" if has_positive_weight else "calm"
            )
            robot.draw_robot(canvas, pose, theme.get_sign_colour(episode.weights[0]))
            _draw_group_table(canvas, _get_text_area(box), self, playhead.update, episode)
            return
        hop = robot.compute_hop_state(playhead.progress)
        robot.draw_robot(
            canvas, robot.Pose((x, y - 6 * scale * hop.lift), scale, 0, hop.stretch, 1), theme.text
        )
        has_chosen = playhead.progress >= APPEND_PROGRESS
        word_ids = episode.actions[: playhead.step + has_chosen].tolist()
        cursor_position = self._draw_current_reply(canvas, box, word_ids, playhead.step)
        self._draw_top_words(canvas, box, cursor_position, playhead)

    def _draw_current_reply(
        self, canvas: Canvas, box: Box, word_ids: list[int], cursor_index: int
    ) -> Point:
        """Draw `word_ids` on one line, and return the top left corner of the word at `cursor_index`.

        Leading words are dropped if the reply does not fit.
        """
        text_box = _get_text_area(box).split_bottom(clamp(box.height / 5.5, 38, 64))[1]
        font_size = round(text_box.height * 0.5)
        canvas.draw_rounded_rect(text_box, canvas.theme.panel, 12)
        names, space_width = [self.world.actions[word] for word in word_ids], font_size * 0.3
        x_offsets = np.cumsum(
            [0, *(canvas.measure_text(name, font_size, True) + space_width for name in names)]
        )
        available_width = text_box.width - 36
        first_index = int(np.searchsorted(x_offsets, x_offsets[-1] - available_width))
        xs = text_box.x + 18 + x_offsets - x_offsets[first_index]
        for index in range(first_index, len(names)):
            colour = canvas.theme.goal if index == cursor_index else canvas.theme.text
            canvas.draw_text(
                names[index], (xs[index], text_box.centre[1]), colour, font_size, bold=True
            )
        if cursor_index == len(names):
            canvas.draw_rect(
                Box.from_centre((xs[-1], text_box.centre[1]), 3, font_size), canvas.theme.goal
            )
        return xs[max(cursor_index, first_index)], text_box.y

    def _draw_top_words(
        self, canvas: Canvas, box: Box, cursor_position: Point, playhead: Playhead
    ) -> None:
        """Draw the most probable next words and their probabilities above `cursor_position`."""
        theme, probabilities = canvas.theme, playhead.episode.policy_before[playhead.step]
        row_count = int(clamp((cursor_position[1] - box.y - STATUS_HEIGHT - 20) // 24, 1, 5))
        top_words = _select_top_words(probabilities, playhead.action, row_count)
        card = Box(
            min(cursor_position[0] - 12, box.right - 250),
            cursor_position[1] - 24 * len(top_words) - 18,
            240,
            24 * len(top_words) + 12,
        )
        canvas.draw_rounded_rect(card, theme.background, 10)
        for word, row in zip(
            top_words, card.trim_edges(12, 6, 12, 6).split_rows([1] * len(top_words)), strict=True
        ):
            text_colour, y = theme.goal if word == playhead.action else theme.text, row.centre[1]
            canvas.draw_text(
                abbreviate_to_width(canvas, self.world.actions[word], 92, BODY),
                (row.x, y),
                text_colour,
                BODY,
            )
            canvas.draw_rounded_rect(
                Box(row.x + 98, y - 5, max(66 * float(probabilities[word]), 2), 10), text_colour, 3
            )
            canvas.draw_text(
                format_percent(probabilities[word], 0), (row.right, y), text_colour, BODY, RIGHT
            )

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        draw_kl_frontier_panel(canvas, box, scene)

    def format_score_note(self, update: Update) -> str:
        outcome, _ = evaluate_update_policy(update, update.settings)
        return f"{describe_kl_penalty(update.settings)}. KL {outcome.kl:.1f}"

    def describe_termination(self, episode: Episode) -> str:
        return "The reply ended"

    def describe_episode(self, episode: Episode) -> str:
        reply = self.language_model.decode_reply(episode.actions)
        return self.language_model.format_reply(reply) or "(nothing)"

    def format_action(self, action: Any) -> str:
        return (
            "stopping"
            if action == self.language_model.stop_index
            else f"“{self.world.actions[action]}”"
        )

    def get_action_colour(self, theme: Theme, action: Any) -> Colour:
        return theme.actions[2]

    def draw_action_glyph(self, canvas: Canvas, point: Point, action: Any, size: float) -> None:
        if self.language_model.max_length > 10:
            canvas.draw_circle(point, 2, canvas.theme.actions[2])
        else:
            name = abbreviate_to_width(canvas, self.world.actions[action], 58)
            canvas.draw_text(name, point, canvas.theme.actions[2], align=CENTRE)

    def select_displayed_actions(self, probabilities: Any, action: int) -> tuple[int, ...]:
        return _select_top_words(np.array(probabilities), action, 4)


def _draw_idle_robot(canvas: Canvas, box: Box, clock: float) -> None:
    """Draw the robot with a placeholder speech bubble, for the menu and before the first reply."""
    theme, scale = canvas.theme, round(min(box.height / 190, box.width / 170), 2)
    x, y = box.centre[0], box.bottom - 14 * scale
    robot.draw_idle_robot(canvas, (x, y), scale, clock)
    bubble = Box.from_centre((x, y - 118 * scale), 140 * scale, 56 * scale)
    canvas.draw_triangle((x, bubble.bottom - 1), 20 * scale, -12 * scale, theme.text)
    canvas.draw_rounded_rect(bubble, theme.text, 14 * scale)
    lines = bubble.trim_margin(12 * scale).split_rows([1, 1], 9 * scale)
    for line, lengths, colour in zip(
        lines, ([3, 5, 3], [6, 4]), (theme.raised, theme.up), strict=True
    ):
        for word in line.split_columns(lengths, 6 * scale):
            canvas.draw_rounded_rect(word, colour, 5 * scale)


def _select_top_words(probabilities: Any, chosen_word: int, count: int) -> tuple[int, ...]:
    """Return the indices of the `count` most probable words, substituting `chosen_word` for the
    last if absent.
    """
    top_words = np.argsort(-probabilities, kind="stable")[:count].tolist()
    return tuple(top_words if chosen_word in top_words else [*top_words[:-1], chosen_word])


@cache_static_layer
def _draw_group_table(
    canvas: Canvas, box: Box, view: WordsView, update: Update, current_episode: Episode
) -> None:
    """Draw the replies of `update` in columns by descending return, highlighting `current_episode`.

    If the replies do not all fit in `box`, draw an evenly spaced subset.
    """
    theme = canvas.theme
    canvas.draw_rounded_rect(box, theme.panel, 12)
    title, table = box.trim_edges(12, 4, 12, 6).split_top(24)
    column_count = max(int(table.width // MIN_COLUMN_WIDTH), 1)
    capacity = column_count * max(int(table.height // ROW_HEIGHT), 1)
    visible_episodes, heading = sample_ranked_episodes(update, capacity)

    y = title.centre[1]
    canvas.draw_text(heading, (title.x, y), theme.text, 15, bold=True)
    subtitle = f"weights, by return against the mean, {format_rounded_number(update.mean_return)}"
    canvas.draw_text(subtitle, (title.right, y), theme.baseline, 15, RIGHT)

    cells = table.split_grid(column_count, math.ceil(len(visible_episodes) / column_count), gap=12)
    for episode, cell in zip(visible_episodes, cells, strict=False):
        if episode is current_episode:
            canvas.draw_rounded_rect(cell, theme.raised, 5)
        _draw_reply_row(canvas, cell, view, episode)


def _draw_reply_row(canvas: Canvas, cell: Box, view: WordsView, episode: Episode) -> None:
    theme, y, font_size = canvas.theme, cell.centre[1], BODY if cell.height > 23 else SMALL
    canvas.draw_text(
        format_signed_number(round(float(episode.weights[0]), 1)),
        (cell.x + 36, y),
        theme.text,
        SMALL,
        RIGHT,
    )
    x = cell.x + 44
    reply = view.language_model.decode_reply(episode.actions) or (view.language_model.stop_index,)
    for word, weight in zip(reply, episode.weights.tolist(), strict=False):
        name = view.world.actions[word]
        if x + canvas.measure_text(name, font_size) + 24 > cell.right:
            canvas.draw_text("…", (x, y), theme.muted, font_size)
            return
        if weight:
            height = math.copysign(
                4 + 8 * abs(weight) / (abs(weight) + view.typical_weight), weight
            )
            canvas.draw_triangle((x + 3, y + height / 2), 7, height, theme.get_sign_colour(weight))
        x = canvas.draw_text(name, (x + 8, y), theme.get_sign_colour(weight), font_size).right + 6


def _compute_drawing_scale(box: Box) -> float:
    return round(min(box.height / 210, box.width / 620), 2)


def _get_foot_position(box: Box) -> Point:
    return box.x + 50 * _compute_drawing_scale(box), box.bottom - 14 * _compute_drawing_scale(box)


def _get_text_area(box: Box) -> Box:
    """Return the part of `box` right of the robot and below the status labels."""
    return box.trim_edges(
        92 * _compute_drawing_scale(box), min(STATUS_HEIGHT, box.height - 50), 10, 8
    )
