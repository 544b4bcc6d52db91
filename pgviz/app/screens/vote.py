"""The vote screen: collects pairwise reply preferences while the run trains on the fitted reward model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pygame

from pgviz.app import keys
from pgviz.app.playback import NORMAL, SLOW, Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.workers import JobSlot
from pgviz.settings.corpus import Reply, append_vote, count_votes
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding, Key, bind_keys
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, Canvas
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.number_format import format_count
from pgviz.ui.text_layout import truncate_to_width
from pgviz.views.panels.header import Shortcuts
from pgviz.views.panels.word_scores import draw_word_scores
from pgviz.views.scene import Notice
from pgviz.worlds.words import get_language_model, get_word_scores

SAMPLE_SECONDS, SCORE_BLEND_RATE = 1.5, 5
SAMPLE_COUNT, MAX_PAIR_ATTEMPTS = 5, 20


class VoteScreen(Screen):
    title_suffix = ": vote"

    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._rng = np.random.default_rng([self.settings.seed, count_votes(self.settings.votes)])
        self.pair = self._sample_pair()
        self.samples: tuple[Reply, ...] = ()
        """Replies sampled from the current policy."""
        self._scores, self._seconds_until_resample = get_word_scores(self.settings), 0.0

    @property
    def job_slot(self) -> JobSlot:
        return self.app.session.job_slot

    @property
    def knob_names(self) -> Sequence[str]:
        return ("kl",)

    @property
    def has_dials(self) -> bool:
        return True

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return KEYS

    @property
    def priority_bindings(self) -> tuple[Binding, ...]:
        return VOTE_LEFT, VOTE_RIGHT

    @property
    def is_advancing_run(self) -> bool:
        return self.app.session.is_advancing(self.app.speed_control.is_paused)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        self.app.session.apply_settings(values)

    def record_vote(self, side: int) -> None:
        votes = append_vote(self.settings.votes, (self.pair[side], self.pair[1 - side]))
        if self.try_apply_settings({"votes": votes}):
            self.skip_pair()
            if count_votes(votes) == 1:
                self.app.notices.show_message(
                    "The room's votes now replace the rule's. A dozen are enough to see it change."
                )

    def skip_pair(self) -> None:
        self.pair = self._sample_pair()

    def undo_vote(self) -> None:
        self.try_apply_settings({"votes": self.settings.votes.rpartition(",")[0]})

    def _sample_pair(self) -> tuple[Reply, Reply]:
        """Sample one reply from the policy and one from the reference model, in random order.

        The reference reply keeps the pair distinct after the policy becomes deterministic.
        """
        language_model = get_language_model(self.settings)
        for _ in range(MAX_PAIR_ATTEMPTS):
            policy_reply = self._sample_reply()
            reference_reply = language_model.sample_reply(None, self._rng)
            if policy_reply and reference_reply and sorted(policy_reply) != sorted(reference_reply):
                break
        return (
            (policy_reply, reference_reply)
            if self._rng.random() < 0.5
            else (reference_reply, policy_reply)
        )

    def _sample_reply(self) -> Reply:
        state = self.app.run.state
        return get_language_model(self.settings).sample_reply(
            state.policy.theta if state else None, self._rng
        )

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        self.app.session.advance_time(seconds, NORMAL if speed is SLOW else speed, is_paused)
        blend_fraction = (
            1 if self.app.appearance.is_motion_reduced else clamp(SCORE_BLEND_RATE * seconds)
        )
        target_scores = get_word_scores(self.settings)
        self._scores = self._scores + blend_fraction * (target_scores - self._scores)
        self._seconds_until_resample -= seconds * (not is_paused)
        if self._seconds_until_resample <= 0:
            self._seconds_until_resample = SAMPLE_SECONDS
            self.samples = tuple(self._sample_reply() for _ in range(SAMPLE_COUNT))

    def get_shortcuts(self) -> Shortcuts:
        return (SKIP_PAIR, "skip"), (UNDO_VOTE, "take back"), (keys.CLOSE, "leave")

    def get_status(self) -> Notice:
        activity = "paused" if self.app.speed_control.is_paused else "training"
        return Notice(
            f"{activity}  ·  {format_count(self.app.run.update_count, 'update')}", "muted"
        )

    def draw(self, canvas: Canvas, body: Box) -> None:
        language_model = get_language_model(self.settings)
        top, bottom = body.split_rows([42, 58], widgets.GAP)
        boxes = top.split_columns([1, 1], widgets.GAP)
        for box, reply, binding in zip(boxes, self.pair, (VOTE_LEFT, VOTE_RIGHT), strict=True):
            _draw_candidate(canvas, box, language_model.format_reply(reply), binding)
        scores_box, samples_box = bottom.split_columns([58, 42], widgets.GAP)
        rounded_scores = tuple(self._scores.round(2).tolist())
        _draw_word_scores(canvas, scores_box, self.settings, rounded_scores)
        _draw_samples(canvas, samples_box, tuple(map(language_model.format_reply, self.samples)))


@cache_region
def _draw_candidate(canvas: Canvas, box: Box, text: str, binding: Binding) -> None:
    widgets.draw_card(canvas, box)
    text_box, footer = box.trim_edges(24, 12, 24, 10).split_bottom(40)
    size = 36 if len(text) < 60 else 20
    widgets.draw_paragraph(canvas, text or "(nothing)", text_box, canvas.theme.text, size, CENTRE)
    x, y = footer.centre
    if canvas.has_hints:
        keycap_box = widgets.draw_keycap(canvas, binding.labels[0], (x - 80, y))
        canvas.draw_text("This one is better", (keycap_box.right + 10, y), canvas.theme.muted, BODY)
    canvas.add_hotspot(box, binding)


_draw_word_scores = cache_region(draw_word_scores)


@cache_region
def _draw_samples(canvas: Canvas, box: Box, texts: tuple[str, ...]) -> None:
    widgets.draw_card(canvas, box, "What it writes now")
    rows = widgets.get_card_body(box).split_rows([1] * SAMPLE_COUNT)
    for text, row in zip(texts, rows, strict=False):
        line = truncate_to_width(canvas, text or "(nothing)", row.width, 20)
        canvas.draw_text(line, (row.x, row.centre[1]), canvas.theme.text, 20)


VOTE_LEFT = bind_keys(
    keys.LEFT,
    "The left reply is better",
    make_screen_action(VoteScreen, VoteScreen.record_vote, side=0),
)
VOTE_RIGHT = bind_keys(
    keys.RIGHT,
    "The right reply is better",
    make_screen_action(VoteScreen, VoteScreen.record_vote, side=1),
)
SKIP_PAIR = bind_keys(
    keys.ENTER, "Neither: show another pair", make_screen_action(VoteScreen, VoteScreen.skip_pair)
)
UNDO_VOTE = bind_keys(
    Key("Backspace", pygame.K_BACKSPACE),
    "Take the last vote back",
    make_screen_action(VoteScreen, VoteScreen.undo_vote),
)
KEYS = (
    VOTE_LEFT,
    VOTE_RIGHT,
    SKIP_PAIR,
    UNDO_VOTE,
    keys.TURN_UP,
    keys.TURN_DOWN,
    *keys.SPEED_KEYS,
    keys.bind_leave_key("y", "Leave"),
    keys.SAVE,
    *keys.WINDOW_KEYS,
)
