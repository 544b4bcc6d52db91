"""UI state shared by all screens: notices, appearance, the selected knob control and tour position."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from pgviz.lessons.lesson import Card, Chapter, PanelMode, group_chapters
from pgviz.settings.model import KNOBS
from pgviz.ui.theme import THEMES
from pgviz.utils.terminal import print_stderr
from pgviz.views.panels.overlays import Menu
from pgviz.views.panels.stage import CELEBRATION_SECONDS
from pgviz.views.scene import Notice, Tone

NOTICE_SECONDS = 4.0
READING_CHARACTERS_PER_SECOND = 18

Overlay = Literal["help", "formula", "menu"]
View = Literal["stage", "instruments"]


class Notices:
    """The latest message to the user, and the timer of the celebration animation."""

    def __init__(self) -> None:
        self._clock = 0.0
        self._notice, self._end_time = Notice(""), 0.0
        self._celebration_start_time: float | None = None
        self._reported_stall = ""

    @property
    def current(self) -> Notice | None:
        return self._notice if self._clock < self._end_time else None

    @property
    def celebration_seconds(self) -> float | None:
        """The elapsed time of the celebration animation in seconds, or None if inactive."""
        if self._celebration_start_time is None:
            return None
        seconds = self._clock - self._celebration_start_time
        return seconds if seconds < CELEBRATION_SECONDS else None

    def advance_time(self, seconds: float) -> None:
        self._clock += seconds

    def show_message(
        self, text: str = "", tone: Tone = "text", hint: str = "", seconds: float = NOTICE_SECONDS
    ) -> None:
        """Display `text` and `hint` for the longer of `seconds` and the estimated reading time."""
        reading_seconds = len(text + hint) / READING_CHARACTERS_PER_SECOND
        self._notice = Notice(text, tone, hint)
        self._end_time = self._clock + max(seconds, reading_seconds)

    def show_warning(self, text: str, tone: Tone = "error") -> None:
        """Display `text` as a notice, and print `text` to stderr for headless runs."""
        print_stderr(text)
        self.show_message(text, tone)

    def start_celebration(self, text: str, hint: str = "") -> None:
        self._celebration_start_time = self._clock
        self.show_message(text, "goal", hint)

    def report_stall(self, stall_message: str) -> None:
        """Print `stall_message` to stderr if different from `_reported_stall`. Called every frame."""
        if stall_message and stall_message != self._reported_stall:
            print_stderr(f"{stall_message} Press Ctrl-C to abort.")
        self._reported_stall = stall_message

    def clear(self) -> None:
        self._end_time, self._celebration_start_time = 0, None


@dataclass
class Appearance:
    """Display options that apply to every screen."""

    theme: str = THEMES[0]
    is_motion_reduced: bool = False
    is_fullscreen: bool = False
    view: View = "stage"
    is_blank: bool = False
    zoomed_panel_index: int | None = None
    """The index, in drawing order, of the panel that fills the window."""
    overlay: Overlay | None = None
    menu: Menu = field(default_factory=Menu)
    panel_mode: PanelMode = "clip"
    """The requested mode of the world panel. Ignored if the displayed update does not support the mode."""
    is_next_display_requested: bool = False

    @property
    def is_covered(self) -> bool:
        """Whether the blank screen or a menu hides the screen's panels."""
        return self.is_blank or self.overlay in ("help", "menu")

    def set_view(self, view: View) -> None:
        if view != self.view:
            self.view, self.zoomed_panel_index = view, None

    def toggle_view(self) -> None:
        self.set_view("instruments" if self.view == "stage" else "stage")

    def cycle_theme(self) -> None:
        self.theme = THEMES[(THEMES.index(self.theme) + 1) % len(THEMES)]

    def toggle_fullscreen(self) -> None:
        self.is_fullscreen = not self.is_fullscreen

    def toggle_blank_screen(self) -> None:
        self.is_blank = not self.is_blank

    def clear_blank_screen(self) -> None:
        self.is_blank = False

    def zoom_to_panel(self, panel_index: int | None) -> None:
        self.zoomed_panel_index = panel_index

    def zoom_to_next_panel(self) -> None:
        self.zoomed_panel_index = (
            0 if self.zoomed_panel_index is None else self.zoomed_panel_index + 1
        )

    def set_overlay(self, overlay: Overlay | None) -> None:
        self.overlay = overlay

    def toggle_overlay(self, overlay: Overlay) -> None:
        self.overlay = None if self.overlay == overlay else overlay

    def open_menu(self, menu: Menu) -> None:
        self.menu, self.overlay = menu, "menu"

    def move_menu_selection(self, direction: int) -> None:
        self.menu = self.menu.move_selection(direction)

    def close_topmost_layer(self) -> bool:
        """Clear `is_blank` and the zoom, or else close `overlay`. Return whether the state changed."""
        if self.is_blank or self.zoomed_panel_index is not None:
            self.is_blank, self.zoomed_panel_index = False, None
        elif self.overlay:
            self.overlay = None
        else:
            return False
        return True

    def request_next_display(self) -> None:
        self.is_next_display_requested = True

    def pop_display_request(self) -> bool:
        is_requested, self.is_next_display_requested = self.is_next_display_requested, False
        return is_requested


class KnobSelection:
    def __init__(self) -> None:
        self.requested_name = "lr"
        self.is_expanded = False
        """Whether the knob controls of advanced settings are visible."""

    def get_selected_name(self, knobs: Sequence[str]) -> str:
        """Return `requested_name` if present in `knobs`, otherwise `knobs[0]`, or an empty string."""
        return self.requested_name if self.requested_name in knobs else next(iter(knobs), "")

    def select_setting(self, name: str) -> None:
        self.requested_name = name
        if name in KNOBS and not KNOBS[name].basic:
            self.show_advanced_settings()

    def show_advanced_settings(self) -> None:
        self.is_expanded = True


class TourState:
    """The tour's cards and current card index, exposed to screens."""

    def __init__(self, cards: tuple[Card, ...]) -> None:
        self.cards = cards
        self.chapters = group_chapters(cards)
        self.index = 0
        self.is_asking = False
        """Whether the card shows its question, with the answer still hidden."""
        self.shows_knobs = False

    @property
    def card(self) -> Card:
        return self.cards[self.index]

    @property
    def chapter(self) -> Chapter:
        return next(chapter for chapter in self.chapters if self.index in chapter.card_indices)
