"""Key bindings shared by several screens. Screen-specific bindings are in each screen's module.

The menu and the header's buttons are generated from the same bindings.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pygame

from pgviz.app import window
from pgviz.app.files import Export
from pgviz.app.screen import AppContext
from pgviz.settings import Settings
from pgviz.ui.bindings import (
    Binding,
    Key,
    bind_keys,
    make_chord_key,
    make_immediate_binding,
    make_letter_key,
    make_repeatable_bindings,
)
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import get_method_switch_values, get_reset_values
from pgviz.worlds.simplex import compute_logits, compute_softmax

P_STEP_COUNT = 20
LOGIT_STEP = 0.5


def select_knob(app: AppContext, direction: int) -> None:
    if knobs := app.screen.knob_names:
        app.knob_selection.select_setting(
            knobs[(knobs.index(app.selected_knob) + direction) % len(knobs)]
        )


def get_setting_changes(settings: Settings, setting_name: str, value: Any) -> Mapping[str, Any]:
    """Return the setting changes that assign `value` to the setting `setting_name`."""
    return (
        get_method_switch_values(settings, value)
        if setting_name == "method"
        else {setting_name: value}
    )


def adjust_knob(app: AppContext, direction: int, knob: str = "") -> None:
    """Move the knob control `knob` (default: `app.selected_knob`) to the next valid value in `direction`.

    If no value is valid, display the first `BadInputError`.
    """
    if not (knob := knob or app.selected_knob):
        return
    if knob == "speed":
        app.speed_control.change_speed(direction)
        return
    first_error, settings = None, app.screen.settings
    for value in settings.list_next_values(knob, direction):
        try:
            app.screen.apply_settings(get_setting_changes(settings, knob, value))
            return
        except BadInputError as error:
            first_error = first_error or error
    if first_error:
        app.notices.show_message(str(first_error))


def _toggle_pause(app: AppContext) -> None:
    """Toggle the pause state. After a failure or stall, restart the workers and resume."""
    if app.speed_control.is_paused or app.failure or app.stall_message:
        app.speed_control.set_paused(False)
        app.restart_failed_workers()
    else:
        app.pause()


def _restart_screen(app: AppContext) -> None:
    app.screen.apply_settings({})


def _reset_settings(app: AppContext) -> None:
    if app.screen.try_apply_settings(get_reset_values(app.screen.settings)):
        app.notices.show_message("The knobs are back at their defaults.")


def _adjust_p(app: AppContext, direction: int) -> None:
    if app.screen.p is None:
        app.notices.show_message(
            f"Setting p requires a one-parameter world, got {app.screen.world.title}."
        )
    else:
        step_index = math.floor(direction * app.screen.p * P_STEP_COUNT + 1e-6) + 1
        app.screen.set_p(direction * step_index / P_STEP_COUNT)


def _raise_logit(app: AppContext, arm: int) -> None:
    if (probs := app.screen.probs) is not None:
        logits = compute_logits(probs)
        logits[arm] += LOGIT_STEP
        app.screen.set_probs(compute_softmax(logits))


def _step_playback(app: AppContext, direction: int) -> None:
    app.pause()
    if direction > 0:
        app.screen.step_forward()
    else:
        for playback in app.screen.playbacks:
            playback.step_back()


def _seek_to_update(app: AppContext, update: float) -> None:
    app.screen.seek_to_update(update)


def _seek_relative(app: AppContext, update_offset: int = 0, tenth_offset: int = 0) -> None:
    """Seek by `update_offset` updates plus `tenth_offset` tenths of the run's length."""
    screen = app.screen
    tenth = max(1, screen.run_length // 10)
    screen.seek_to_update(screen.target_update + update_offset + tenth_offset * tenth)


def _leave_screen(app: AppContext) -> None:
    app.return_to_run()


def _close_overlay_or_screen(app: AppContext) -> None:
    """Close the topmost overlay, or else return to the run screen.

    An active tour stays open, because presentation remotes send Esc.
    """
    if not app.appearance.close_topmost_layer() and not app.tour:
        app.return_to_run()
    app.notices.clear()


def _request_next_display(app: AppContext) -> None:
    if window.count_displays() > 1:
        app.appearance.request_next_display()
    else:
        app.notices.show_message("Cannot move the window: only one display is connected.")


def _activate_menu_item(app: AppContext) -> None:
    menu = app.appearance.menu
    menu.items[menu.selected_index].action(app)


def bind_world_keys(switch_world: Callable[..., object]) -> tuple[Binding, Binding]:
    """Bind Tab and Shift+Tab to the callback `switch_world(app, direction)`."""
    return (
        make_immediate_binding(bind_keys(TAB, "Next world", switch_world, direction=1)),
        make_immediate_binding(bind_keys(SHIFT_TAB, "Previous world", switch_world, direction=-1)),
    )


def bind_leave_key(character: str, help: str) -> Binding:
    return bind_keys(make_letter_key(character), help, _leave_screen)


def _bind_seek(key: Key, help: str, seek: Callable[..., None], **arguments: float) -> Binding:
    return make_immediate_binding(bind_keys(key, help, seek, **arguments))


def _bind_export(key: Key, help: str, kind: Export) -> Binding:
    return bind_keys(key, help, lambda app: app.files.request_export(kind))


UP, DOWN = Key("↑", pygame.K_UP), Key("↓", pygame.K_DOWN)
LEFT, RIGHT = Key("←", pygame.K_LEFT), Key("→", pygame.K_RIGHT)
SHIFT_LEFT = make_chord_key("←", pygame.K_LEFT, shift=True)
SHIFT_RIGHT = make_chord_key("→", pygame.K_RIGHT, shift=True)
CTRL_LEFT = make_chord_key("←", pygame.K_LEFT, control=True)
CTRL_RIGHT = make_chord_key("→", pygame.K_RIGHT, control=True)
FORWARD = Key("PgDn", pygame.K_PAGEDOWN), make_letter_key("n")
BACK = Key("PgUp", pygame.K_PAGEUP), make_letter_key("b")
PLUS = Key("+", symbol="+"), Key("", symbol="="), Key("", pygame.K_KP_PLUS)
MINUS = Key("−", symbol="-"), Key("", pygame.K_KP_MINUS)
QUESTION = (
    Key("?", symbol="?"),
    make_letter_key("h"),
    Key("F1", pygame.K_F1),
    Key("", pygame.K_SLASH, shift=True),
)
ENTER = Key("Enter", pygame.K_RETURN), Key("", pygame.K_KP_ENTER)
TAB, SHIFT_TAB = Key("Tab", pygame.K_TAB), Key("Shift+Tab", pygame.K_TAB, shift=True)


PAUSE = make_immediate_binding(
    bind_keys(Key("Space", pygame.K_SPACE), "Pause or resume", _toggle_pause)
)
HELP = make_immediate_binding(
    bind_keys(QUESTION, "This menu", lambda app: app.appearance.toggle_overlay("help"))
)
CLOSE = make_immediate_binding(
    bind_keys(Key("Esc", pygame.K_ESCAPE), "Close what is open", _close_overlay_or_screen)
)
BLANK = make_immediate_binding(
    bind_keys(
        Key(".", symbol="."), "Blank the screen", lambda app: app.appearance.toggle_blank_screen()
    )
)
QUIT = make_immediate_binding(
    bind_keys(make_letter_key("q", control=True), "Quit", lambda app: app.quit())
)
SAVE = bind_keys(make_letter_key("s", control=True), "Save", lambda app: app.files.save_runs())
RESTART_SCREEN = bind_keys(make_letter_key("r"), "Start again", _restart_screen)

NEXT_VIEW = make_immediate_binding(
    bind_keys(
        make_letter_key("i"),
        "The stage or the instruments",
        lambda app: app.appearance.toggle_view(),
    )
)
FASTER = bind_keys(PLUS, "Faster", lambda app: app.speed_control.change_speed(1))
PREVIOUS_KNOB, NEXT_KNOB = make_repeatable_bindings(
    bind_keys(LEFT, "Choose the knob to the left", select_knob, direction=-1),
    bind_keys(RIGHT, "Choose the knob to the right", select_knob, direction=1),
)
TURN_UP = bind_keys(UP, "Turn it up", adjust_knob, direction=1)
TURN_DOWN = bind_keys(DOWN, "Turn it down", adjust_knob, direction=-1)

P_KEYS = make_repeatable_bindings(
    bind_keys(Key("[", symbol="["), "Lower p by hand, down to 0", _adjust_p, direction=-1),
    bind_keys(Key("]", symbol="]"), "Raise p by hand, up to 1", _adjust_p, direction=1),
)
ARM_KEYS = make_repeatable_bindings(
    *(
        bind_keys(Key(digit, symbol=digit), f"Move towards arm {digit}", _raise_logit, arm=arm)
        for arm, digit in enumerate("123")
    )
)
"""The bindings that are active only if `World.has_simplex`."""
KNOB_KEYS = (
    PREVIOUS_KNOB,
    NEXT_KNOB,
    TURN_UP,
    TURN_DOWN,
    bind_keys(make_letter_key("a"), "Next method", adjust_knob, direction=1, knob="method"),
    bind_keys(make_letter_key("d"), "Knobs back to their defaults", _reset_settings),
    *P_KEYS,
)
SPEED_KEYS = (
    PAUSE,
    FASTER,
    bind_keys(MINUS, "Slower", lambda app: app.speed_control.change_speed(-1)),
)
STEP_KEYS = make_repeatable_bindings(
    bind_keys(FORWARD, "One step forward", _step_playback, direction=1),
    bind_keys(BACK, "One step back", _step_playback, direction=-1),
)
TENTH_BACK = _bind_seek(CTRL_LEFT, "Go back a tenth of the run", _seek_relative, tenth_offset=-1)
TENTH_FORWARD = _bind_seek(CTRL_RIGHT, "Go forward a tenth", _seek_relative, tenth_offset=1)
SEEK_KEYS = (
    *make_repeatable_bindings(
        _bind_seek(SHIFT_LEFT, "Go back one update", _seek_relative, update_offset=-1),
        _bind_seek(SHIFT_RIGHT, "Go forward one update", _seek_relative, update_offset=1),
    ),
    TENTH_BACK,
    TENTH_FORWARD,
    _bind_seek(Key("Home", pygame.K_HOME), "Go to the first update", _seek_to_update, update=0),
    _bind_seek(Key("End", pygame.K_END), "Go to the last", _seek_to_update, update=math.inf),
)
EXPORT_KEYS = (
    _bind_export(make_letter_key("p", control=True), "Save a picture", "png"),
    _bind_export(make_letter_key("r", control=True), "Start or stop recording", "recording"),
    _bind_export(make_letter_key("e", control=True), "Export the panels as PDF", "pdf"),
    _bind_export(make_letter_key("e", shift=True), "Export them as SVG", "svg"),
)
DISPLAY_KEYS = (
    bind_keys(
        make_letter_key("z"),
        "Zoom to each panel in turn",
        lambda app: app.appearance.zoom_to_next_panel(),
    ),
    make_immediate_binding(
        bind_keys(
            make_letter_key("w"),
            "Dark, light or high contrast",
            lambda app: app.appearance.cycle_theme(),
        )
    ),
    BLANK,
    HELP,
    CLOSE,
    make_immediate_binding(
        bind_keys(
            (make_letter_key("f"), Key("F11", pygame.K_F11)),
            "Full screen",
            lambda app: app.appearance.toggle_fullscreen(),
        )
    ),
    make_immediate_binding(
        bind_keys(
            make_letter_key("f", shift=True), "Move to the next display", _request_next_display
        )
    ),
)
WINDOW_KEYS = (*EXPORT_KEYS, *DISPLAY_KEYS, QUIT)
MENU_KEYS = (
    *make_repeatable_bindings(
        bind_keys((UP, BACK[0]), "Up", lambda app: app.appearance.move_menu_selection(-1)),
        bind_keys((DOWN, FORWARD[0]), "Down", lambda app: app.appearance.move_menu_selection(1)),
    ),
    bind_keys(ENTER, "Choose", _activate_menu_item),
    *WINDOW_KEYS,
)
UNBLANK = make_immediate_binding(
    bind_keys((*BLANK.keys, *CLOSE.keys, *PAUSE.keys, *FORWARD, *BACK), "Come back", BLANK.action)
)
BLANK_KEYS = UNBLANK, QUIT
