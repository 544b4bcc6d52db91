"""The base classes of the challenge screens.

`LevelScreen` draws the goal, the stars and the advice bar, and records results. A subclass for each
kind of level draws the play area and collects the player's moves.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from pgviz.app import keys
from pgviz.app.playback import Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.screens.challenges import level_panels
from pgviz.app.screens.challenges.campaign import Attempt, Campaign
from pgviz.app.screens.challenges.scene import AttemptChip, Button, ResultScene
from pgviz.app.workers import JobSlot
from pgviz.lessons.levels.level import STAR_COUNT, Level
from pgviz.settings import Settings
from pgviz.ui.bindings import Binding, Key, bind_keys, make_immediate_binding, make_letter_key
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.utils.errors import BadInputError
from pgviz.views.panels.header import HeaderState, Shortcuts
from pgviz.views.panels.stage import CELEBRATION_SECONDS
from pgviz.views.scene import Notice
from pgviz.worlds.world import World

REVEAL_SECONDS = 1.2
STAR_COUNT_MESSAGES = "No stars this time.", "One star.", "Two stars!"


class CampaignScreen(Screen):
    """The base class of the level list and the levels. None of them modifies `app.run`."""

    uses_trainer = False
    """Whether the screen waits for the trainer process to import PyTorch."""

    def __init__(self, app: AppContext, campaign: Campaign) -> None:
        super().__init__(app)
        self.campaign = campaign

    @property
    def should_draw_notices(self) -> bool:
        return not self.app.appearance.overlay

    @property
    def has_dials(self) -> bool:
        return True

    @property
    def knob_names(self) -> Sequence[str]:
        return ()

    @property
    def loading_message(self) -> str:
        return super().loading_message if self.uses_trainer else ""

    @property
    def background_job_slots(self) -> Sequence[JobSlot]:
        return (self.campaign.get_job_slot(self.app),)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        raise BadInputError(f"Cannot change {', '.join(values) or 'settings'} on this screen.")

    @classmethod
    def bind_action(
        cls, key: Key | tuple[Key, ...], help: str, method: Callable[..., object], **arguments: Any
    ) -> Binding:
        """Bind `key` to `method` of this screen. With no keys, the binding is for a click."""
        return bind_keys(key, help, make_screen_action(cls, method, **arguments))

    def open_level(self, index: int) -> None:
        if 0 <= index < len(self.campaign.levels):
            self.campaign.index = index
            self.app.open_screen("level", campaign=self.campaign)

    def build_report(self) -> dict[str, Any]:
        return {"level": self.campaign.index + 1, "stars": list(self.campaign.stars)}


class LevelScreen[AnyLevel: Level[Any]](CampaignScreen):
    level: AnyLevel

    def __init__(self, app: AppContext, campaign: Campaign, level: AnyLevel) -> None:
        super().__init__(app, campaign)
        self.level = level
        self.is_hint_visible = False
        self.result: Attempt | None = None
        """The displayed attempt, or None until an attempt finishes."""
        self._seconds_since_result = 0.0

    # The members that each kind implements.

    @property
    @abstractmethod
    def play_bindings(self) -> tuple[Binding, ...]:
        """The keys of this kind of level, other than Enter. They take precedence over the window's."""

    @abstractmethod
    def run_play_action(self) -> None:
        """Handle Enter or the main button, unless the level is won."""

    @abstractmethod
    def get_play_button(self) -> tuple[str, bool]:
        """Return the main button's label, and whether pressing it is the next thing to do."""

    @abstractmethod
    def get_instruction(self, canvas: Canvas) -> Notice:
        """Return the advice bar's text, unless it shows a notice, the hint or the explanation."""

    @abstractmethod
    def draw_play_area(self, canvas: Canvas, box: Box) -> Box:
        """Draw the level's own panels in `box`, and return the part left for the result panel.

        `level_panels.RESULT_HEIGHT` and `MIN_RESULT_WIDTH` are the size that it requires.
        """

    def advance_play(self, seconds: float, is_paused: bool) -> None:
        """Advance the level's animations and jobs."""

    def get_attempt_chips(self) -> tuple[AttemptChip, ...]:
        """Return the earlier attempts to list in the advice bar, oldest first."""
        return ()

    # Attempts.

    @property
    def moves(self) -> Any:
        """The current moves. They are kept when the player leaves the level."""
        return self.campaign.drafts.get(self.level, self.level.initial_moves)

    @moves.setter
    def moves(self, moves: Any) -> None:
        self.campaign.drafts[self.level] = moves

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        return self.campaign.get_attempts(self.level)

    @property
    def previous_attempt(self) -> Attempt | None:
        """The latest attempt other than `result`."""
        attempts = self.attempts[:-1] if self.result else self.attempts
        return attempts[-1] if attempts else None

    @property
    def is_won(self) -> bool:
        """Whether `result` is that of the current `moves`, and has `STAR_COUNT` stars."""
        return self.has_current_result and self._star_count == STAR_COUNT

    @property
    def has_current_result(self) -> bool:
        return self.result is not None and self.result.moves == self.moves

    @property
    def reveal_progress(self) -> float:
        """The progress of the star animation, from 0 to 1."""
        if self.result is None or self.app.appearance.is_motion_reduced:
            return 1
        return min(self._seconds_since_result / REVEAL_SECONDS, 1)

    @property
    def celebration_seconds(self) -> float | None:
        """The age of the confetti after three stars, or None if there is none."""
        seconds = self._seconds_since_result - REVEAL_SECONDS
        is_visible = self.is_won and not self.app.appearance.is_motion_reduced
        return seconds if is_visible and 0 <= seconds < CELEBRATION_SECONDS else None

    @property
    def result_message(self) -> str:
        """A sentence that counts the stars of `result`, if they are fewer than `STAR_COUNT`."""
        return STAR_COUNT_MESSAGES[self._star_count] if self._star_count < STAR_COUNT else ""

    @property
    def _star_count(self) -> int:
        return self.result.outcome.star_count if self.result else 0

    @property
    def _is_last_level(self) -> bool:
        return self.level is self.campaign.levels[-1]

    def finish_attempt(self, attempt: Attempt) -> None:
        """Record `attempt`, and reveal its stars. Set `result` to None to hide them again."""
        self.result, self._seconds_since_result, self.is_hint_visible = attempt, 0.0, False
        self.campaign.record_attempt(self.app, self.level, attempt)

    # Input.

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return _merge_bindings(self.play_bindings)

    def run_primary_action(self) -> None:
        self.app.speed_control.set_paused(False)
        self.app.notices.clear()
        self.app.restart_failed_workers()
        if self.has_current_result and self.reveal_progress < 1:
            # Finish the star animation, instead of skipping the level's explanation.
            self._seconds_since_result = REVEAL_SECONDS
        elif not self.is_won:
            self.run_play_action()
        elif self._is_last_level:
            self.show_level_list()
        else:
            self.open_adjacent_level(1)

    def toggle_hint(self) -> None:
        self.is_hint_visible = not self.is_hint_visible
        self.app.notices.clear()

    def open_adjacent_level(self, direction: int) -> None:
        self.open_level(self.campaign.index + direction)

    def show_level_list(self) -> None:
        if not self.app.appearance.close_topmost_layer():
            self.app.open_screen("challenges", campaign=self.campaign)

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        campaign = self.campaign
        if campaign.reload_levels_if_changed(self.app):
            self.open_level(campaign.index)
            return
        self._seconds_since_result += seconds
        self.advance_play(seconds, is_paused)
        campaign.submit_background_job(self.app, self.level if self.result else None)

    # Drawing.

    @property
    def world(self) -> World:
        return self.level.world

    @property
    def settings(self) -> Settings:
        return self.level.settings

    @property
    def layout_key(self) -> object:
        return self.level

    def get_shortcuts(self) -> Shortcuts:
        has_next_level = not self._is_last_level
        next_shortcut = [(NEXT_LEVEL, "next level")] if has_next_level and self._star_count else []
        hint_shortcut = HINT, "hide hint" if self.is_hint_visible else "hint"
        return hint_shortcut, *next_shortcut, (SHOW_LIST, "levels")

    def get_status(self) -> Notice:
        if self.app.speed_control.is_paused:
            return Notice("paused")
        best_star_count = self.campaign.stars[self.campaign.index]
        is_saved = self.campaign.submitter and self.campaign.submitter.is_saved
        text = f"best {'★' * best_star_count}{', saved' if is_saved else ''}"
        return Notice(text if best_star_count else "", "goal")

    def get_header_state(self) -> HeaderState:
        title = f"{self.campaign.index + 1}. {self.level.spec.title}"
        return replace(super().get_header_state(), title=title, method=self.level.kind_label)

    def draw(self, canvas: Canvas, body: Box) -> None:
        goal_box, play_box, advice_box = level_panels.split_level_body(body)
        level_panels.draw_goal_text(canvas, goal_box, self.level.spec.text)
        result_box, result = self.draw_play_area(canvas, play_box), self.result
        alternatives = self.campaign.get_comparison(self.level).outcomes if result else ()
        scene = ResultScene(
            self.level, result.outcome if result else None, self.reveal_progress, alternatives
        )
        level_panels.draw_result_panel(canvas, result_box, scene)
        advice = self.format_notice(canvas) or self._get_advice(canvas)
        level_panels.draw_advice_bar(
            canvas, advice_box, advice, self._get_button(), self.get_attempt_chips()
        )

    def _get_button(self) -> Button:
        if self.has_current_result and self.reveal_progress < 1:
            return Button(PRIMARY_ACTION, "Skip", is_highlighted=False)
        if self.is_won:
            return Button(PRIMARY_ACTION, "Levels" if self._is_last_level else "Next level")
        return Button(PRIMARY_ACTION, *self.get_play_button())

    def _get_advice(self, canvas: Canvas) -> Notice:
        if self.is_won and self.reveal_progress == 1:
            return Notice(f"Why: {self.level.spec.why}", "goal")
        if self.is_hint_visible:
            return Notice(f"Hint: {self.level.spec.hint}")
        return self.get_instruction(canvas)


@cache
def _merge_bindings(play_bindings: tuple[Binding, ...]) -> tuple[Binding, ...]:
    """Return `play_bindings`, followed by the other bindings without the keys that are already taken."""
    bindings: list[Binding] = []
    for group in ((PRIMARY_ACTION, *play_bindings), LEVEL_KEYS, keys.WINDOW_KEYS):
        reserved_keys = {key for binding in bindings for key in binding.keys}
        for binding in group:
            free_keys = tuple(key for key in binding.keys if key not in reserved_keys)
            if free_keys == binding.keys:
                bindings.append(binding)
            elif free_keys:
                bindings.append(replace(binding, keys=free_keys))
    return tuple(bindings)


PRIMARY_ACTION = LevelScreen.bind_action(
    keys.ENTER, "Press the main button", LevelScreen.run_primary_action
)
HINT = LevelScreen.bind_action(
    make_letter_key("h"), "Show or hide the hint", LevelScreen.toggle_hint
)
SHOW_LIST = make_immediate_binding(
    LevelScreen.bind_action(keys.CLOSE.keys, "Back to the levels", LevelScreen.show_level_list)
)
NEXT_LEVEL = LevelScreen.bind_action(
    keys.FORWARD, "Next level", LevelScreen.open_adjacent_level, direction=1
)
LEVEL_KEYS = (
    HINT,
    NEXT_LEVEL,
    LevelScreen.bind_action(
        keys.BACK, "Previous level", LevelScreen.open_adjacent_level, direction=-1
    ),
    SHOW_LIST,
    keys.PAUSE,
)
