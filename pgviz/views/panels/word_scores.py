"""The reward model of the words world: its word scores, and one of the votes that they fit."""

import numpy as np

from pgviz.settings import Settings
from pgviz.settings.corpus import Vote
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, RIGHT, SMALL, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_fixed_number, format_percent, format_signed_number
from pgviz.ui.text_layout import abbreviate_to_width
from pgviz.views.panels.kl_frontier import describe_reward_source
from pgviz.views.scene import Scene
from pgviz.worlds.one_parameter import compute_sigmoid
from pgviz.worlds.words import get_language_model, get_votes, get_word_scores

MIN_WIDE_WIDTH = 600
"""The minimum panel width for the example vote and the large text."""
VOTE_HEIGHT = 118
MIN_EXAMPLE_LENGTH = 4


def draw_word_scores_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    _draw_reward_model(canvas, box, scene.run.settings)


@cache_region
def _draw_reward_model(canvas: Canvas, box: Box, settings: Settings) -> None:
    scores = tuple(get_word_scores(settings).round(2).tolist())
    votes = () if settings.word_scores else get_votes(get_language_model(settings), settings.votes)
    if votes and box.width >= MIN_WIDE_WIDTH and box.height >= 2 * VOTE_HEIGHT:
        vote_box, box = box.split_top(VOTE_HEIGHT)
        canvas.clear_rect(vote_box)
        long_votes = [vote for vote in votes if min(map(len, vote)) >= MIN_EXAMPLE_LENGTH]
        _draw_vote(
            canvas, vote_box.trim_edges(bottom=widgets.GAP), settings, (long_votes or votes)[-1]
        )
    draw_word_scores(canvas, box, settings, scores)


def _draw_vote(canvas: Canvas, box: Box, settings: Settings, vote: Vote) -> None:
    """Draw both replies of `vote`, with each word's score and each reply's sum."""
    theme, scores = canvas.theme, get_word_scores(settings)
    words = get_language_model(settings).words
    rewards = np.array([scores[list(reply)].sum() for reply in vote])
    widgets.draw_card(canvas, box, "One vote: A was preferred")
    probability = format_percent(float(compute_sigmoid(rewards[0] - rewards[1])), 0)
    widgets.draw_corner_note(canvas, box, f"The scores give that a probability of {probability}")
    rows = widgets.get_card_body(box).split_rows([1, 1])
    for name, reply, reward, row in zip("AB", vote, rewards.tolist(), rows, strict=True):
        x, y = row.x + 32, row.centre[1]
        widgets.draw_line_tag(canvas, name, (row.x + 11, y), theme.muted)
        total = f"R = {format_signed_number(round(reward, 1))}"
        right = canvas.draw_text(total, (row.right, y), theme.text, 18, RIGHT, bold=True).x
        for word in reply:
            score = round(float(scores[word]), 1)
            if x + canvas.measure_text(words[word], 18) + 60 > right:
                canvas.draw_text("…", (x, y), theme.muted, 18)
                break
            x = canvas.draw_text(words[word], (x, y), theme.text, 18).right + 3
            label = format_signed_number(score)
            x = canvas.draw_text(label, (x, y - 5), theme.get_sign_colour(score)).right + 9


def draw_word_scores(
    canvas: Canvas, box: Box, settings: Settings, scores: tuple[float, ...]
) -> None:
    """Draw the highest `scores` in the left column and the lowest in the right."""
    theme, words = canvas.theme, get_language_model(settings).words
    is_wide = box.width >= MIN_WIDE_WIDTH
    size, name_width = (18, 104) if is_wide else (SMALL, 76)
    widgets.draw_card(canvas, box, "The reward model's word scores")
    if is_wide:
        widgets.draw_corner_note(canvas, box, describe_reward_source(settings))
    area = widgets.get_card_body(box)
    order, max_magnitude = np.argsort(scores, kind="stable")[::-1], max(*map(abs, scores), 2)
    row_count = int(min(max(area.height // (1.5 * size), 1), (len(words) + 1) // 2))
    column_indices = order[:row_count], order[row_count:][::-1][:row_count]
    for word_indices, column in zip(column_indices, area.split_columns([1, 1], 28), strict=True):
        for word_index, row in zip(
            word_indices.tolist(), column.split_rows([1] * row_count), strict=False
        ):
            y, score = row.centre[1], scores[word_index]
            colour, track = theme.get_sign_colour(score), row.trim_edges(left=name_width, right=58)
            name = abbreviate_to_width(canvas, words[word_index], name_width - 6, size)
            canvas.draw_text(name, (row.x, y), theme.text, size)
            bar = Box(track.x, y - 7, max(abs(score) / max_magnitude * track.width, 1), 14)
            canvas.draw_rounded_rect(bar, colour, 4)
            canvas.draw_text(
                format_fixed_number(score, 2, "+")
                if abs(score) < 100
                else format_signed_number(score),
                (row.right, y),
                colour,
                min(size, BODY),
                RIGHT,
            )
