"""The tour: a sequence of lesson cards. Each card configures a screen and replaces the header."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import cycle
from pathlib import Path

from pgviz.app import keys
from pgviz.app.card_loader import get_card_loader
from pgviz.app.playback import SPEEDS, Speed
from pgviz.app.screen import AppContext, Screen
from pgviz.app.session import Sessions
from pgviz.app.state import TourState
from pgviz.lessons.lesson import Card, format_card_location, group_chapters
from pgviz.runs.run_tree import RunTree
from pgviz.ui.bindings import Binding, bind_keys, make_immediate_binding, make_letter_key
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.rich_text import RichText
from pgviz.ui.typeset import typeset_formula
from pgviz.ui.widgets import GAP
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import WatchedFile
from pgviz.views.card_content import build_card_content
from pgviz.views.layout import WindowAreas, compute_magnification, split_panel_and_image
from pgviz.views.panels.card import (
    CardLayout,
    compute_card_layout,
    draw_card_text,
    draw_title_row,
)
from pgviz.views.panels.equations import draw_equation_band
from pgviz.views.panels.image import draw_image_panel
from pgviz.views.panels.overlays import ContentsMenu
from pgviz.views.scene import Notice, Tone

KNOBS_HEIGHT = 58
PLAIN_CARD_MAGNIFICATION = 1.25
MAX_FOCUSED_PANELS = 3
"""The maximum number of focused panels. A longer `Card.focus` displays the full layout."""
MAX_TITLE_NOTICE_LENGTH = 42
"""The maximum length, in characters, of a notice displayed in the card's title row."""


@dataclass(frozen=True)
class SavedState:
    """The user's state, saved during the tour and restored afterwards."""

    sessions: Sessions
    speed: Speed
    is_paused: bool


class Tour(TourState):
    def __init__(self, path: Path, read_cards: Callable[[Path], tuple[Card, ...]]) -> None:
        self.path, self._read_cards = path, read_cards
        self._file = WatchedFile(path)
        super().__init__(read_cards(path))
        self.content = build_card_content(self.card)
        """The current card's content. Its maths is plain text until typeset."""
        self.on_card_shown: Callable[[], object] = lambda: None
        self._watch_images()
        self._saved_state: SavedState | None = None
        self._is_in_initial_state: Callable[[], bool] = lambda: False
        """A predicate that is true while `app.screen` and the overlay are unchanged since `show_card`."""

    def _watch_images(self) -> None:
        paths = {card.image_path for card in self.cards if card.image_path}
        self._image_files = cycle([WatchedFile(path) for path in paths])

    def format_location(self, index: int) -> str:
        return format_card_location(self.path, index + 1, self.cards[index].spec.title)

    @property
    def suspended_run_trees(self) -> list[RunTree]:
        """The user's suspended run trees. Empty if `card.is_plain`, because a plain card creates no run."""
        saved_state = None if self.card.is_plain else self._saved_state
        return saved_state.sessions.run_trees if saved_state else []

    @property
    def focused_panel_names(self) -> tuple[str, ...]:
        """The names of the focused panels. While `is_asking`, only the first, to keep the answer hidden."""
        focus = self.card.focus if self._is_in_initial_state() else ()
        if self.is_asking or not focus:
            return focus[:1]
        return () if len(focus) > MAX_FOCUSED_PANELS else focus

    @property
    def layout(self) -> CardLayout:
        card = self.card
        # Either case requires the full window width.
        if self.shows_knobs or not self._is_in_initial_state():
            return compute_card_layout(self.content, self.chapter, 1)
        max_magnification = (
            PLAIN_CARD_MAGNIFICATION if card.is_plain else compute_magnification(card)
        )
        return compute_card_layout(self.content, self.chapter, max_magnification)

    @property
    def layout_key(self) -> object:
        """A cache key for the card's layout. The window is cleared when the key changes."""
        return (
            self.content,
            self.is_asking,
            self.focused_panel_names,
            self.shows_knobs,
            self.magnification,
        )

    @property
    def magnification(self) -> float:
        return self.layout.magnification

    @property
    def _band_height(self) -> float:
        """The height of the equation band. It is hidden during a question, to keep the answer hidden."""
        is_visible = self._is_in_initial_state() and not self.is_asking
        return self.layout.band.height / self.magnification if is_visible else 0

    @property
    def _has_image_panel(self) -> bool:
        return bool(self.card.image_path and self.focused_panel_names)

    def get_areas(self, canvas: Canvas) -> WindowAreas:
        areas = self._split_window(canvas)
        if self._has_image_panel:
            return areas._replace(body=split_panel_and_image(areas.body, self.card)[0])
        return areas

    def _split_window(self, canvas: Canvas) -> WindowAreas:
        header, remainder = canvas.box.trim_edges(8, 0, 8, GAP).split_top(self.layout.height)
        if band_height := self._band_height:
            remainder = remainder.trim_edges(top=band_height + GAP)
        body, knobs = remainder.split_bottom(KNOBS_HEIGHT if self.shows_knobs else 0)
        return WindowAreas(header, body.trim_edges(bottom=GAP if self.shows_knobs else 0), knobs)

    @property
    def blank_bindings(self) -> tuple[Binding, ...]:
        return BLANK_KEYS

    def get_bindings(self, screen: Screen) -> tuple[Binding, ...]:
        return _merge_bindings(screen.priority_bindings, screen.bindings)

    def on_enter(self, app: AppContext) -> None:
        self._saved_state = SavedState(
            app.sessions, app.speed_control.speed, app.speed_control.is_paused
        )
        self.show_card(app, self.index)
        if not app.is_lockstep:
            app.workers.renderer.submit(typeset_formula, "x", 20)  # preload matplotlib for formulas

    def on_leave(self, app: AppContext) -> None:
        assert self._saved_state
        app.open_screen("run")
        self._store_runs_with_input(app)
        app.sessions = self._saved_state.sessions
        app.speed_control.set_speed(self._saved_state.speed)
        app.speed_control.set_paused(self._saved_state.is_paused)
        self._saved_state = None

    def advance_card(self, app: AppContext, direction: int) -> None:
        if direction > 0 and self.is_asking:
            self._reveal_answer(app)
        elif 0 <= self.index + direction < len(self.cards):
            self.show_card(app, self.index + direction)
        elif direction > 0:
            app.notices.show_message("That was the last card.", hint="T returns to your own run.")

    def show_card(self, app: AppContext, index: int) -> None:
        """Display `cards[index]`. Each card creates a new run, so cards can be displayed in any order."""
        self.index, self.is_asking, self.shows_knobs = index, True, False
        app.open_screen("run")
        self._store_runs_with_input(app)
        if self.card.is_plain:
            assert self._saved_state
            app.sessions = self._saved_state.sessions
            app.open_screen("plain", show_card=self.show_card, get_content=lambda: self.content)
        else:
            self._set_up_run(app)
        initial_state = app.screen, app.appearance.overlay
        self._is_in_initial_state = lambda: (app.screen, app.appearance.overlay) == initial_state
        if not self.card.spec.ask:
            self._reveal_answer(app)
        self.content = build_card_content(self.card)
        self._collect_content(app)
        for next_card in self.cards[index + 1 : index + 2]:
            get_card_loader(app.workers.renderer, next_card)  # prefetch
        self.on_card_shown()

    def _collect_content(self, app: AppContext) -> None:
        """Update `content` from the renderer's result, and report its errors once."""
        content = get_card_loader(app.workers.renderer, self.card).collect_content(app.is_lockstep)
        if content is not self.content and content.errors:
            location = format_card_location(self.path.name, self.index + 1, self.card.spec.title)
            app.notices.show_message(f"{location}: {content.errors[0]}", "error")
        self.content = content

    def _store_runs_with_input(self, app: AppContext) -> None:
        """Copy the card's runs with the user's votes or demonstrations to the saved sessions."""
        if self._saved_state and app.sessions is not self._saved_state.sessions:
            for run in (run for run_tree in app.sessions.run_trees for run in run_tree.runs):
                if (
                    run.settings.votes
                    or run.settings.demonstrations != run.initial_settings.demonstrations
                ):
                    self._saved_state.sessions.store_run(run)

    def _set_up_run(self, app: AppContext) -> None:
        card, card_spec = self.card, self.card.spec
        app.sessions = Sessions([RunTree(card.create_run())], app.workers.trainer, app.is_lockstep)
        app.appearance.panel_mode = card_spec.panel
        app.speed_control.set_speed(SPEEDS[card_spec.speed])
        if card_spec.after and card_spec.screen != "lab":
            app.session.seek_to_update(card_spec.after)
        match card_spec.screen:
            case "race":
                app.open_screen("race")
                # Apply before `_reveal_answer`, because the question refers to the settings of run B.
                app.screen.apply_settings(card.compare)
            case "lab":
                app.open_screen("lab", update_count=card_spec.after)
            case "swarm":
                app.open_screen("lab", has_run_group=True)
            case "formula":
                app.appearance.set_overlay("formula")
        app.knob_selection.select_setting(next(iter(card.compare), "lr"))
        # Pause to hide the answer, unless the lab must first compute the reference for `card.compare`.
        should_run_before_answer = card_spec.screen in ("lab", "swarm") and bool(card.compare)
        app.speed_control.set_paused(not should_run_before_answer)

    def open_menu(self, app: AppContext) -> None:
        items = (
            bind_keys((), card.label, self.show_card, index=index)
            for index, card in enumerate(self.cards)
        )
        app.appearance.open_menu(
            ContentsMenu("Go to a card", tuple(items), self.index, self.chapters)
        )

    def reload_if_changed(self, app: AppContext) -> None:
        """Reload the lesson if it or an image was modified. On `BadInputError`, keep the current `cards`."""
        self._collect_content(app)
        image_file = next(self._image_files, None)  # poll one image per frame
        if not (self._file.has_changed() or (image_file and image_file.has_changed())):
            return
        try:
            self.cards = self._read_cards(self.path)
            self.chapters = group_chapters(self.cards)
            self._watch_images()
            self.show_card(app, min(self.index, len(self.cards) - 1))
        except BadInputError as error:
            app.notices.show_message(str(error), "error", seconds=20)

    def draw(
        self, canvas: Canvas, box: Box, notice: Notice | None, is_autosave_failing: bool
    ) -> None:
        """Draw the current card in `box`, the header area, and its equations and image below."""
        next_label = "answer" if self.is_asking else "next"
        shortcuts = (
            (NEXT_CARD, next_label),
            (OPEN_CARD_MENU, "cards"),
            (LEAVE_TOUR, "leave"),
            (keys.HELP, "menu"),
        )
        layout, magnification = self.layout, self.magnification
        content, is_asking = self.content, self.is_asking
        heading = RichText("") if self.card.is_plain else content.get_heading(is_asking)
        text = content.question if is_asking else content.text
        heading_tone: Tone = "goal" if is_asking else "text"
        text_tone: Tone = "text"
        # A short notice replaces the title, so that the card's text stays visible.
        if notice and (len(notice.text) <= MAX_TITLE_NOTICE_LENGTH or not layout.text_height):
            heading, heading_tone = RichText(notice.text.replace("\n", " ")), notice.tone
        elif notice:
            text, text_tone = RichText(notice.text), notice.tone
        title_box, text_box = box.split_bottom(layout.text_height)
        title_size = layout.title.size / magnification
        draw_title_row(
            canvas,
            title_box,
            heading,
            heading_tone,
            title_size,
            self.chapter,
            self.index,
            shortcuts,
            is_autosave_failing,
        )
        if layout.text_height:
            text_size = (layout.question if is_asking else layout.text).size / magnification
            draw_card_text(canvas, text_box, text, text_tone, text_size)
        if band_height := self._band_height:
            band = box._replace(y=box.bottom, height=band_height)
            draw_equation_band(canvas, band, layout.band.columns, layout.band.size / magnification)
        self.draw_image(canvas)

    def draw_image(self, canvas: Canvas) -> None:
        """Draw the image of a run card beside its panel."""
        if self._has_image_panel:
            _, box = split_panel_and_image(self._split_window(canvas).body, self.card)
            draw_image_panel(canvas, box, self.content.image)

    def _reveal_answer(self, app: AppContext) -> None:
        self.is_asking = False
        app.speed_control.set_paused(False)
        if self.card.compare and self.card.spec.screen != "race":
            app.screen.compare_settings(self.card.compare)


# Presentation remotes send PageDown/PageUp or the arrow keys, and "." or B to blank the screen.
NEXT_CARD = make_immediate_binding(
    bind_keys((*keys.FORWARD, keys.RIGHT), "Next card", lambda app: app.tour.advance_card(app, 1))
)
OPEN_CARD_MENU = bind_keys(
    make_letter_key("j"), "Jump to a card", lambda app: app.tour.open_menu(app)
)
LEAVE_TOUR = make_immediate_binding(
    bind_keys(make_letter_key("t"), "Leave the tour", lambda app: app.leave_tour())
)
KEYS = (
    NEXT_CARD,
    make_immediate_binding(
        bind_keys(
            (keys.BACK[0], keys.LEFT), "Previous card", lambda app: app.tour.advance_card(app, -1)
        )
    ),
    OPEN_CARD_MENU,
    LEAVE_TOUR,
    replace(keys.BLANK, keys=(*keys.BLANK.keys, make_letter_key("b"))),
)
CHOOSE_KNOB_KEYS = (
    bind_keys(make_letter_key("k"), "Choose the next knob", keys.select_knob, direction=1),
    bind_keys(
        make_letter_key("k", shift=True), "Choose the knob before", keys.select_knob, direction=-1
    ),
)
KNOB_BINDINGS = {*CHOOSE_KNOB_KEYS, *keys.KNOB_KEYS, *keys.SPEED_KEYS} - {keys.PAUSE}
BLANK_KEYS = replace(keys.UNBLANK, keys=(*keys.UNBLANK.keys, keys.LEFT, keys.RIGHT)), keys.QUIT


@lru_cache(maxsize=8)
def _merge_bindings(
    priority_bindings: tuple[Binding, ...], screen_bindings: tuple[Binding, ...]
) -> tuple[Binding, ...]:
    """Merge bindings in precedence order: `priority_bindings`, the tour's `KEYS`, `screen_bindings`."""
    tour_bindings = (
        KEYS if KNOB_BINDINGS.isdisjoint(screen_bindings) else (*KEYS, *CHOOSE_KNOB_KEYS)
    )
    reserved_keys = {key for binding in tour_bindings for key in binding.keys}
    merged_bindings = (
        *priority_bindings,
        *tour_bindings,
        *(binding for binding in screen_bindings if reserved_keys.isdisjoint(binding.keys)),
    )
    return tuple(
        replace(binding, action=partial(_run_knob_action, binding))
        if binding in KNOB_BINDINGS
        else binding
        for binding in merged_bindings
    )


def _run_knob_action(binding: Binding, app: AppContext) -> None:
    """Make the knob controls visible, then call `binding.action`."""
    assert app.tour
    app.tour.shows_knobs = True
    binding.action(app)
