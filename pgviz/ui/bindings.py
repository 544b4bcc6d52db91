"""Key bindings. One table of bindings drives both keyboard input and the help screen."""

import string
import sys
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pygame

from pgviz.ui import sdl

CONTROL_MODIFIERS = pygame.KMOD_CTRL | pygame.KMOD_META  # KMOD_META is Cmd on macOS
FIRST_NON_LATIN_CODE_POINT = 0x370
US_LAYOUT = {getattr(pygame, f"KSCAN_{c.upper()}"): c for c in string.ascii_lowercase} | {
    pygame.KSCAN_LEFTBRACKET: "[",
    pygame.KSCAN_RIGHTBRACKET: "]",
    pygame.KSCAN_PERIOD: ".",
}
"""The characters of a US keyboard, by scancode."""


@dataclass(frozen=True)
class Key:
    label: str
    """The display name, without a Ctrl or Cmd prefix. An empty label omits the key from the menu."""
    code: int = 0
    symbol: str = ""
    """The typed character to match instead of `code`, since symbol keys vary between layouts."""
    shift: bool = False
    control: bool = False

    def is_event_match(self, event: pygame.Event) -> bool:
        if self.symbol:
            return event.unicode == self.symbol
        modifiers = bool(event.mod & pygame.KMOD_SHIFT), bool(event.mod & CONTROL_MODIFIERS)
        is_alt_down = event.mod & pygame.KMOD_LALT  # reserved for window manager shortcuts
        return (
            event.key == self.code and modifiers == (self.shift, self.control) and not is_alt_down
        )


@dataclass(frozen=True, eq=False)
class Binding:
    keys: tuple[Key, ...]
    help: str
    action: Callable[[Any], object]
    """The callback, called with the app as its only argument."""
    is_repeatable: bool = False
    """Whether `action` repeats while the key is held."""
    is_deferrable: bool = True
    """Whether `action` reads the displayed state, and so is deferred while that state is stale."""

    @property
    def labels(self) -> list[str]:
        return [
            format_shortcut(key.label) if key.control else key.label
            for key in self.keys
            if key.label
        ]


def format_shortcut(key_name: str) -> str:
    """Prefix `key_name` with Ctrl, or with Cmd on macOS, where Ctrl+arrow keys switch desktops."""
    return f"{'Cmd' if sys.platform == 'darwin' else 'Ctrl'}+{key_name}"


def make_letter_key(character: str, shift: bool = False, control: bool = False) -> Key:
    return make_chord_key(character.upper(), ord(character), shift, control)


def make_chord_key(name: str, code: int, shift: bool = False, control: bool = False) -> Key:
    """Return the key `code` with the `shift` and `control` modifiers."""
    return Key(f"Shift+{name}" if shift else name, code, shift=shift, control=control)


def bind_keys(
    keys: Key | tuple[Key, ...], help: str, action: Callable[..., object], **arguments: Any
) -> Binding:
    """Bind `keys` to the callback `action(app, **arguments)`."""
    return Binding(keys if isinstance(keys, tuple) else (keys,), help, partial(action, **arguments))


def make_repeatable_bindings(*bindings: Binding) -> tuple[Binding, ...]:
    """Return copies of `bindings` with key repeat enabled."""
    return tuple(replace(binding, is_repeatable=True) for binding in bindings)


def make_immediate_binding(binding: Binding) -> Binding:
    """Return a copy of `binding` with `is_deferrable` set to False."""
    return replace(binding, is_deferrable=False)


def find_binding(event: pygame.Event, bindings: Sequence[Binding]) -> Binding | None:
    for candidate_event in (_undo_ime_conversion(event), _map_to_us_layout(event)):
        for binding in bindings:
            if any(key.is_event_match(candidate_event) for key in binding.keys):
                return binding
    return None


def _undo_ime_conversion(event: pygame.Event) -> pygame.Event:
    """Restore `event.unicode` if a macOS IME converted it to a full-width or composed character."""
    if len(event.unicode) != 1 or unicodedata.east_asian_width(event.unicode) not in ("F", "W"):
        return event
    text = unicodedata.normalize("NFKC", event.unicode)
    if not text.isascii() and event.key < 0x80 and not event.mod & pygame.KMOD_SHIFT:
        text = chr(event.key)  # a keycode is the key's unshifted character
    return pygame.Event(event.type, key=event.key, mod=event.mod, unicode=text)


def _map_to_us_layout(event: pygame.Event) -> pygame.Event:
    """Map `event` to a US layout by scancode if the active layout has no Latin letters.

    `event.key` alone does not identify such a layout: Greek and Hebrew have punctuation on the Q key.
    """
    character = US_LAYOUT.get(getattr(event, "scancode", 0))
    if character and (event.key >= FIRST_NON_LATIN_CODE_POINT or not sdl.has_keycode(pygame.K_q)):
        return pygame.Event(event.type, key=ord(character), mod=event.mod, unicode=character)
    return event
