"""Tests for `pgviz.app.keys`."""

import ast
import sys

import pygame
import pytest

from tests.support.helpers import ROOT
from tests.support.legibility import assert_text_is_legible


def test_ctrl_q_quits_and_escape_does_not(launch):
    pilot = launch().press("f1", "escape", "escape", "q")
    assert (pilot.app.appearance.overlay, pilot.app.is_quitting) == (None, False)
    assert pilot.press("cmd+q").app.is_quitting


def test_symbol_keys_are_matched_by_text(launch):
    pilot = launch()
    pygame.event.post(
        pygame.Event(pygame.KEYDOWN, key=pygame.K_1, mod=pygame.KMOD_LSHIFT, unicode="+")
    )
    assert pilot.run_frames(1).app.speed_control.speed.name == "turbo"
    assert pilot.press("[-]").app.speed_control.speed.name == "normal"


def test_non_latin_keys_are_matched_by_scancode(launch):
    def press_key(character, scancode, modifiers=0):
        fields = {
            "key": ord(character),
            "unicode": character,
            "scancode": scancode,
            "mod": modifiers,
        }
        pygame.event.post(pygame.Event(pygame.KEYDOWN, fields))
        return pilot.run_frames(1)

    pilot = launch(paused=True)
    assert press_key("д", pygame.KSCAN_L).run.settings.hold
    assert press_key("α", pygame.KSCAN_A).run.settings.method == "actor-critic"
    # Dvorak has Q on another key.
    assert not press_key("'", pygame.KSCAN_Q, pygame.KMOD_LCTRL).app.is_quitting
    assert press_key("й", pygame.KSCAN_Q, pygame.KMOD_LCTRL).app.is_quitting


def collect_menu_text(pilot):
    """Return the text of all tabs of the menu, asserting that each tab fits."""
    pilot.press("h", "down")
    texts = []
    for _ in pilot.app.menu_cursor.build_menu(pilot.app).tabs:
        assert_text_is_legible(pilot)
        texts.append(pilot.get_text())
        pilot.press("right")
    return " ".join(texts)


def post_keydown(pilot, key, text, modifiers=0):
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=ord(key), unicode=text, mod=modifiers))
    return pilot.run_frames(1)


@pytest.mark.parametrize(
    ("platform", "expected", "unexpected"), [("darwin", "Cmd", "Ctrl"), ("linux", "Ctrl", "Cmd")]
)
def test_menu_labels_use_the_platform_modifier(launch, monkeypatch, platform, expected, unexpected):
    pilot = launch(paused=True, size=(1024, 576)).run_frames(1)
    monkeypatch.setattr(sys, "platform", platform)
    text = collect_menu_text(pilot)
    assert unexpected not in text
    assert all(f"{expected}+{key}" in text for key in "←→SOCPREQ")


def test_source_strings_do_not_hard_code_the_modifier():
    for path in (ROOT / "pgviz").rglob("*.py"):
        if "Ctrl+" not in (source := path.read_text("utf-8")):
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert "Ctrl+" not in str(node.value), path


def test_cmd_left_rewinds(launch):
    pilot = launch(paused=True).press("u", "u", "u", "cmd+left").run_frames(2)
    assert pilot.playhead.update.number == 1


@pytest.mark.parametrize(
    ("key", "text", "modifiers", "expected"),
    [
        ("]", "】", 0, {"p": 0.15}),  # Pinyin
        ("[", "「", 0, {"p": 0.05}),  # Japanese
        (".", "。", 0, {"blank": True}),
        (".", "啊", 0, {"blank": True}),  # the key commits a pending composition
        ("-", "ー", 0, {"speed": "slow"}),
        (";", "＋", pygame.KMOD_LSHIFT, {"speed": "turbo"}),  # JIS keyboard
        ("ß", "？", pygame.KMOD_LSHIFT, {"overlay": "help"}),  # German keyboard
        (".", "》", pygame.KMOD_LSHIFT, {}),
        ("-", "—", pygame.KMOD_LSHIFT, {}),
        ("[", "å", 0, {}),
    ],
)
def test_symbol_keys_work_when_an_ime_replaces_their_text(launch, key, text, modifiers, expected):
    """On macOS, the key event contains the text that the IME committed."""
    app = post_keydown(launch(paused=True, start_p=0.1), key, text, modifiers).app
    actual = {
        "p": app.run.p,
        "speed": app.speed_control.speed.name,
        "blank": app.appearance.is_blank,
        "overlay": app.appearance.overlay,
    }
    assert actual == {"p": 0.1, "speed": "normal", "blank": False, "overlay": None} | expected
