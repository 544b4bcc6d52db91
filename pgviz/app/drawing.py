"""Drawing of the whole window: the header, the current screen's panels and the knob controls."""

from functools import lru_cache

from pgviz.app.app import App
from pgviz.app.keys import HELP
from pgviz.app.playback import SPEEDS, Speed
from pgviz.settings import Settings
from pgviz.ui import widgets
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.layout import WindowAreas, compute_dashboard_areas, compute_stage_areas
from pgviz.views.panels.header import draw_header, draw_stage_header
from pgviz.views.panels.knobs import KnobState, draw_dials_panel, draw_knobs_panel
from pgviz.views.panels.main_menu import draw_main_menu_panel
from pgviz.views.scene import Notice
from pgviz.worlds.defaults import get_default_settings


def get_layout_key(app: App) -> object:
    """Return a cache key for the window layout. The window is cleared when the key changes."""
    appearance, tour, screen = app.appearance, app.tour, app.screen
    return (
        (appearance.theme, appearance.view, appearance.zoomed_panel_index),
        (appearance.is_blank, appearance.overlay),
        tour.layout_key if tour else None,
        app.intro.index if app.intro else None,
        app.reloader.reload_count,
        (screen.world, type(screen), screen.layout_key, _has_knob_row(app)),
    )


def get_window_areas(canvas: Canvas, app: App) -> WindowAreas:
    if app.tour:
        return app.tour.get_areas(canvas)
    if app.screen.has_dials:
        areas = compute_stage_areas(canvas.box, _is_on_landscape(app))
    else:
        areas = compute_dashboard_areas(canvas.box)
    return areas if _has_knob_row(app) else areas.exclude_knob_bar()


def get_magnification(app: App) -> float:
    """Return the UI scale factor: `app.tour.magnification` while a tour card is visible, otherwise 1."""
    return app.tour.magnification if app.tour and not app.appearance.is_covered else 1


def draw_window(canvas: Canvas, app: App) -> None:
    appearance = app.appearance
    canvas.zoomed_panel_index = None if appearance.is_covered else appearance.zoomed_panel_index
    if appearance.is_blank:
        widgets.draw_blank_screen(canvas, canvas.box)
    elif appearance.overlay == "help":
        draw_main_menu_panel(canvas, canvas.box, app.menu_cursor.build_menu(app))
    else:
        areas = get_window_areas(canvas, app)
        draw_body(canvas, areas.body, app)
        notice = None if app.screen.should_draw_notices else app.screen.format_notice(canvas)
        _draw_header(canvas, areas.header, app, notice)
        if areas.knobs.height and not (app.intro and "dials" in app.intro.hidden_regions):
            _draw_knobs(canvas, areas.knobs, app, notice)


def draw_body(canvas: Canvas, body: Box, app: App) -> None:
    if app.appearance.overlay == "menu":
        app.appearance.menu.draw(canvas, body)
    else:
        app.screen.draw(canvas, body)


def _is_on_landscape(app: App) -> bool:
    return app.screen.is_on_landscape and app.appearance.overlay != "menu"


def _has_knob_row(app: App) -> bool:
    """Return whether the knob row is visible, for knob controls or for the screen's notices."""
    return bool(app.screen.knob_names) or not app.screen.should_draw_notices


def _draw_header(canvas: Canvas, box: Box, app: App, notice: Notice | None) -> None:
    if app.tour:
        app.tour.draw(canvas, box, notice, app.files.is_autosave_failing)
    else:
        draw = draw_stage_header if _is_on_landscape(app) else draw_header
        draw(
            canvas,
            box,
            app.screen.get_header_state(),
            (*app.screen.get_shortcuts(), (HELP, "menu")),
        )


def _draw_knobs(canvas: Canvas, box: Box, app: App, notice: Notice | None) -> None:
    screen = app.screen
    knob_states = _build_knob_states(
        screen.settings,
        tuple(screen.knob_names),
        app.speed_control.speed,
        screen.is_policy_frozen,
        app.knob_selection.is_expanded,
        canvas.has_hints,
        app.reloader.reload_count,
    )
    if not screen.should_show_setting_advice:
        knob_states = tuple(state.strip_help_text() for state in knob_states)
    if screen.has_dials or not knob_states:
        draw_dials_panel(
            canvas, box, knob_states, app.selected_knob, notice, "K" if app.tour else "← →"
        )
    else:
        draw_knobs_panel(canvas, box, knob_states, app.selected_knob, notice)


@lru_cache(maxsize=4)
def _build_knob_states(
    settings: Settings,
    names: tuple[str, ...],
    speed: Speed,
    is_policy_frozen: bool,
    is_expanded: bool,
    has_hints: bool,
    reload_count: int,
) -> tuple[KnobState, ...]:
    """Build a `KnobState` for each setting in `names`.

    `reload_count` is only a cache key: editing a method can change the hyperparameter labels.
    """
    speed_state = KnobState(
        "speed", "speed", speed.name, speed.description, position=list(SPEEDS).index(speed.name) / 2
    )
    defaults = get_default_settings(settings.env, settings.method)
    return tuple(
        speed_state
        if name == "speed"
        else KnobState.from_settings(
            name, settings, defaults, is_policy_frozen, is_expanded, has_hints
        )
        for name in names
    )
