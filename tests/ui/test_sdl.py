"""Tests for `pgviz.ui.sdl`."""

import ctypes
import os
import sys
from types import SimpleNamespace

import pygame

from pgviz.app import window


def test_windows_ime_is_disabled_before_window_is_shown(launch, monkeypatch):
    """SDL on Windows stores the context at the first focus, and restores it at each later one."""
    calls = []

    class RecordingWindow(pygame.Window):
        handle = 0x1_0000_0001

        def __init__(self, *arguments, hidden=False, **options):
            super().__init__(*arguments, hidden=hidden, **options)
            calls.append("create" if hidden else "show")

        def show(self):
            calls.append("show")

    def associate_context(handle, context):
        calls.append((handle.value, context))

    pilot = launch(paused=True).run_frames(1)
    libraries = {"imm32": SimpleNamespace(ImmAssociateContext=associate_context)}
    monkeypatch.setattr(ctypes, "WinDLL", libraries.get, raising=False)
    monkeypatch.setattr(pygame, "Window", RecordingWindow)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(window, "count_displays", lambda: 2)
    monkeypatch.setattr(window, "get_next_display", lambda *_: 0)
    pilot.press("shift+f", "shift+f")
    assert calls == ["create", (RecordingWindow.handle, None), "show"] * 2


def test_sdl_does_not_connect_to_a_linux_ime(monkeypatch):
    variables = {"XMODIFIERS": "@im=fcitx", "SDL_IM_MODULE": "fcitx"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    values = []
    window.start_display(headless=True)
    monkeypatch.setattr(pygame.display, "init", lambda: values.extend(map(os.getenv, variables)))
    window.start_display(headless=True)
    assert values == ["@im=none", "none"]
