"""Tests for `pgviz.views.panels.knobs`."""

import pygame

from pgviz.views.scene import TurnKnob


def test_four_dials_are_visible_and_others_are_paged(launch):
    pilot = launch(paused=True, credit="total")
    text = pilot.get_text()
    assert all(dial in text for dial in ("learning rate", "discount", "baseline", "episodes"))
    assert "Also credit total" in text
    assert pilot.press("right", "right", "right", "up").run.settings.batch == 2
    pilot.click(pilot.find_hotspot(TurnKnob("baseline_rate")).centre)
    assert "normalize none" in pilot.get_text()
    assert "discount" not in pilot.get_text()


def test_dragging_dial_changes_setting(launch):
    pilot = launch(paused=True)
    x, y = pilot.find_hotspot(TurnKnob("batch")).centre
    pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, (x - 40, y))
    for drag_distance in (20, 40):
        pilot.post_mouse_event(pygame.MOUSEMOTION, (x - 40, y - drag_distance))
    pilot.post_mouse_event(pygame.MOUSEBUTTONUP, (x, y)).post_mouse_event(
        pygame.MOUSEMOTION, (x, y - 200)
    )
    assert pilot.run.settings.batch == 4
