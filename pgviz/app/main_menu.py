"""The main menu's entries and cursor navigation."""

from collections.abc import Callable
from functools import cache, lru_cache

from pgviz.app import keys
from pgviz.app.screen import AppContext
from pgviz.app.screens.run import actions
from pgviz.ui.bindings import (
    Binding,
    Key,
    bind_keys,
    make_immediate_binding,
    make_repeatable_bindings,
)
from pgviz.views.panels.main_menu import MainMenu
from pgviz.views.scene import WorldView
from pgviz.views.worlds import get_world_view
from pgviz.worlds import find_world
from pgviz.worlds.defaults import get_default_settings

WORLD_ROW, ACTIVITY_ROW, TAB_ROW = range(3)
FEATURED_KEY_COUNT, MIN_FEATURED_KEY_COUNT = 8, 4
FEATURED_KEYS = (
    keys.PAUSE,
    actions.NEXT_WORLD,
    keys.NEXT_VIEW,
    keys.NEXT_KNOB,
    keys.TURN_UP,
    keys.TURN_DOWN,
    keys.FASTER,
    actions.RESTART,
    *keys.SPEED_KEYS,
    *keys.STEP_KEYS,
    keys.CLOSE,
)
"""The candidate bindings to feature in the menu. The first `FEATURED_KEY_COUNT` active ones are shown."""
GROUPS = {
    "Knobs": (*keys.KNOB_KEYS, actions.HOLD, actions.PRESETS),
    "Time": (*keys.SPEED_KEYS, *keys.STEP_KEYS, *actions.RUN_KEYS),
    "Rewind": (*keys.SEEK_KEYS, actions.UNDO),
    "Explore": (actions.MATCH, *actions.EXPLORE_KEYS),
    "Room": keys.DISPLAY_KEYS,
    "Files": (*actions.FILE_KEYS, *keys.EXPORT_KEYS, keys.QUIT),
}
SCREEN_GROUP = "This screen"


class MenuCursor:
    def __init__(self, get_screen_bindings: Callable[[], tuple[Binding, ...]]) -> None:
        self._get_screen_bindings = get_screen_bindings
        self.row, self.column, self.tab = ACTIVITY_ROW, 0, 0

    def build_menu(self, app: AppContext) -> MainMenu:
        featured_bindings, groups = _group_bindings(self._get_screen_bindings())
        rows, tab = self._get_rows(app), min(self.tab, len(groups) - 1)
        views = (
            _get_world_view(name) for name in app.sessions.available_world_names if rows[WORLD_ROW]
        )
        return MainMenu(
            worlds=tuple(zip(views, rows[WORLD_ROW], strict=True)),
            activities=ACTIVITY_CHOICES if rows[ACTIVITY_ROW] else (),
            basic_bindings=featured_bindings,
            tabs=rows[TAB_ROW],
            active_tab_index=tab,
            tab_bindings=list(groups.values())[tab],
            selected=self._get_selected_binding(app),
        )

    def move_selection(self, app: AppContext, row_offset: int = 0, column_offset: int = 0) -> None:
        rows = self._get_rows(app)
        self.row = (self.row + row_offset) % len(rows) if rows[WORLD_ROW] else TAB_ROW
        column = self.tab if row_offset and self.row == TAB_ROW else self.column
        self.column = (min(column, len(rows[self.row]) - 1) + column_offset) % len(rows[self.row])
        if self.row == TAB_ROW:
            self.tab = self.column

    def open_tab(self, index: int) -> None:
        self.row, self.column, self.tab = TAB_ROW, index, index

    def activate_selection(self, app: AppContext) -> None:
        self._get_selected_binding(app).action(app)

    def _get_selected_binding(self, app: AppContext) -> Binding:
        row = self._get_rows(app)[self.row] or self._get_rows(app)[TAB_ROW]
        return row[min(self.column, len(row) - 1)]

    def _get_rows(self, app: AppContext) -> tuple[tuple[Binding, ...], ...]:
        tabs = tuple(
            _bind_tab(index, name)
            for index, name in enumerate(_group_bindings(self._get_screen_bindings())[1])
        )
        if app.screen.is_standalone:
            return (), (), tabs
        worlds = tuple(map(_bind_world, app.sessions.available_world_names))
        return worlds, tuple(choice for choice, _ in ACTIVITY_CHOICES), tabs


@lru_cache(maxsize=8)
def _group_bindings(
    bindings: tuple[Binding, ...],
) -> tuple[tuple[Binding, ...], dict[str, tuple[Binding, ...]]]:
    """Split `bindings` into the featured bindings and a mapping of group name to the remaining bindings.

    Bindings are matched by `Binding.help`, because a tour replaces bindings with wrapped copies.
    """
    unassigned = {binding.help: binding for binding in bindings}
    featured_bindings = [
        unassigned.pop(candidate.help)
        for candidate in dict.fromkeys(FEATURED_KEYS)
        if candidate.help in unassigned and len(bindings) - len(unassigned) < FEATURED_KEY_COUNT
    ]
    if len(featured_bindings) < MIN_FEATURED_KEY_COUNT:  # a screen with keys of its own
        featured_bindings[:0] = map(unassigned.pop, [*unassigned][:MIN_FEATURED_KEY_COUNT])
    groups = {
        name: tuple(
            unassigned.pop(candidate.help) for candidate in members if candidate.help in unassigned
        )
        for name, members in GROUPS.items()
    }
    groups = {SCREEN_GROUP: tuple(unassigned.values()), **groups}
    return tuple(featured_bindings), {name: members for name, members in groups.items() if members}


@cache
def _bind_tab(index: int, name: str) -> Binding:
    return bind_keys((), name, lambda app: app.menu_cursor.open_tab(index))


@cache
def _get_world_view(name: str) -> WorldView:
    return get_world_view(find_world(name), get_default_settings(name))


@cache
def _bind_world(name: str) -> Binding:
    def select_world(app: AppContext) -> None:
        app.sessions.select_world(name)
        actions.show_world_goal(app)

    return _bind_activity(name, select_world)


def _bind_activity(name: str, start_activity: Callable[..., object]) -> Binding:
    def run_activity(app: AppContext) -> None:
        app.leave_tour()
        app.open_screen("run")
        start_activity(app)

    return bind_keys((), name, run_activity)


ACTIVITY_CHOICES = (
    (_bind_activity("Tour", lambda app: app.start_tour()), "a guided lecture"),
    (_bind_activity("Challenges", lambda app: app.open_screen("challenges")), "be the algorithm"),
    (_bind_activity("Test drive", lambda app: app.open_screen("drive")), "poke the policy"),
    (_bind_activity("Play", actions.open_game), "be the agent"),
    (_bind_activity("Match", actions.open_match), "beat it at Pong"),
    (_bind_activity("Race", lambda app: app.open_screen("race")), "A against B"),
    (_bind_activity("Lab", lambda app: app.open_screen("lab")), "why baselines help"),
    (_bind_activity("Intro", lambda app: app.start_intro()), "a 20-second start"),
)


def _bind_cursor_key(key: Key, **offsets: int) -> Binding:
    return make_immediate_binding(
        bind_keys(key, "Move", lambda app: app.menu_cursor.move_selection(app, **offsets))
    )


KEYS = (
    *make_repeatable_bindings(
        _bind_cursor_key(keys.UP, row_offset=-1),
        _bind_cursor_key(keys.DOWN, row_offset=1),
        _bind_cursor_key(keys.LEFT, column_offset=-1),
        _bind_cursor_key(keys.RIGHT, column_offset=1),
    ),
    bind_keys(keys.ENTER, "Choose", lambda app: app.menu_cursor.activate_selection(app)),
)
