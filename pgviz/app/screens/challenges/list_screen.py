"""The list of levels, and its key bindings."""

from dataclasses import replace
from functools import cache

from pgviz.app import keys
from pgviz.app.playback import Speed
from pgviz.app.screens.challenges import list_panels
from pgviz.app.screens.challenges.level_screen import CampaignScreen
from pgviz.app.screens.challenges.scene import Button, ListScene
from pgviz.lessons.levels.level import STAR_COUNT
from pgviz.ui.bindings import Binding, Key, make_repeatable_bindings
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.text_layout import truncate_to_length
from pgviz.views.panels.header import HeaderState, Shortcuts
from pgviz.views.scene import Notice


class LevelListScreen(CampaignScreen):
    @property
    def bindings(self) -> tuple[Binding, ...]:
        return LIST_KEYS

    def move_selection(self, offset: int) -> None:
        self.campaign.index = int(
            clamp(self.campaign.index + offset, 0, len(self.campaign.levels) - 1)
        )

    def open_selected_level(self) -> None:
        self.open_level(self.campaign.index)

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        self.campaign.reload_levels_if_changed(self.app)
        self.campaign.submit_background_job(self.app, None)

    def get_shortcuts(self) -> Shortcuts:
        return ((keys.CLOSE, "back to the demo"),)

    def get_status(self) -> Notice:
        stars, submitter = self.campaign.stars, self.campaign.submitter
        if submitter and submitter.is_replaying:
            return Notice("your moves are saved; replaying them to restore the stars…", "goal")
        text = f"★ {sum(stars)} of {STAR_COUNT * len(stars)}"
        if submitter:
            text += f"  ·  hand in {truncate_to_length(submitter.path.name, 30)}"
        return Notice(text, "goal")

    def get_header_state(self) -> HeaderState:
        student = truncate_to_length(self.campaign.student or "", 24)
        return replace(
            super().get_header_state(), title="Challenges", method=student, status=self.get_status()
        )

    def draw(self, canvas: Canvas, body: Box) -> None:
        campaign = self.campaign
        scene = ListScene(
            campaign.levels,
            campaign.stars,
            campaign.index,
            self.format_notice(canvas),
            Button(PLAY, "Play"),
            _bind_level_buttons(len(campaign.levels)),
        )
        list_panels.draw_level_list(canvas, body, scene)


@cache
def _bind_level_buttons(level_count: int) -> tuple[Binding, ...]:
    return tuple(
        LevelListScreen.bind_action((), "", LevelListScreen.open_level, index=index)
        for index in range(level_count)
    )


def _bind_move_key(key: Key, help: str, offset: int) -> Binding:
    return LevelListScreen.bind_action(key, help, LevelListScreen.move_selection, offset=offset)


PLAY = LevelListScreen.bind_action(
    keys.ENTER, "Play this level", LevelListScreen.open_selected_level
)
LIST_KEYS = (
    PLAY,
    *make_repeatable_bindings(
        _bind_move_key(keys.LEFT, "The level before", -1),
        _bind_move_key(keys.RIGHT, "The level after", 1),
        _bind_move_key(keys.UP, "The level above", -list_panels.COLUMN_COUNT),
        _bind_move_key(keys.DOWN, "The level below", list_panels.COLUMN_COUNT),
    ),
    *keys.WINDOW_KEYS,
)
