"""Tests for `pgviz.app.screen`."""

import pytest

from pgviz.app import keys
from pgviz.app.screen import Screen
from pgviz.ui import widgets
from pgviz.views.scene import Notice


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
@pytest.mark.parametrize("key_names", ["", "m", "v", "v p up", "v s p up", "x up", "y", "t"])
def test_paused_window_has_no_dirty_rects(launch, monkeypatch, env, key_names):
    pilot = (
        launch(env=env, max_steps=20).fast_forward(0.5).press(*key_names.split()).fast_forward(0.5)
    )
    pilot.app.pause()
    pilot.fast_forward(12)
    # `present_frame` would clear `dirty_rects`.
    monkeypatch.setattr(pilot.window, "present_frame", lambda badge: None)
    pilot.app.advance_time(0.1)
    assert pilot.loop.draw().dirty_rects == []


class Stopwatch(Screen):
    bindings = (keys.bind_leave_key("q", "Leave the stopwatch"), *keys.WINDOW_KEYS)
    seconds = 0.0

    def get_shortcuts(self):
        return ((keys.CLOSE, "leave"),)

    def get_status(self):
        return Notice("timing")

    def apply_settings(self, values):
        pass

    def advance_time(self, seconds, speed, paused):
        self.seconds += seconds

    def draw(self, canvas, body):
        widgets.draw_placeholder_panel(canvas, body, "Stopwatch", f"{self.seconds:.0f} seconds")


def test_new_screen_requires_only_a_subclass(launch):
    pilot = launch(paused=True).press("u")
    pilot.app.switch_screen(Stopwatch(pilot.app))
    text = pilot.advance_time(2).get_text()
    assert "2 seconds" in text
    assert "timing" in text
    assert "Leave the stopwatch" in pilot.press("?").get_text()
    assert "paused · update 0" in pilot.press("escape", "q").get_text()
