"""Tests for `pgviz.app.main_menu`."""

import pytest

from pgviz.app import main_menu
from pgviz.app.screens.run import actions
from pgviz.worlds import WORLD_NAMES
from tests.support.legibility import assert_text_is_legible


def test_menu_has_eight_basic_bindings_and_a_button_for_every_binding(launch):
    pilot = launch().press("?", "down")
    menu = pilot.app.menu_cursor.build_menu(pilot.app)
    assert len(menu.basic_bindings) == 8
    buttons = set()
    for _ in menu.tabs:
        text = pilot.press("right").get_text()
        assert_text_is_legible(pilot)
        buttons |= {
            binding
            for binding in actions.KEYS
            if binding.help in text and pilot.find_hotspot(binding)
        }
    assert buttons == set(actions.KEYS)
    assert pilot.click(pilot.find_hotspot(actions.HOLD).centre).run.settings.hold
    assert pilot.app.appearance.overlay is None


def test_world_thumbnail_opens_its_world_during_the_tour(launch):
    pilot = launch(paused=True).press("u", "t", "?")
    _, lake = pilot.app.menu_cursor.build_menu(pilot.app).worlds[WORLD_NAMES.index("lake")]
    pilot.click(pilot.find_hotspot(lake).centre)
    assert pilot.run.world.name == "lake"
    assert (pilot.app.tour, pilot.app.appearance.overlay) == (None, None)
    assert pilot.press("?", "up", "return").run.update_count == 1


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("Tour", "next"),
        ("Challenges", "Challenges"),
        ("Test drive", "nothing is trained"),
        ("Play", "your turn"),
        ("Match", "First to 5 points"),
        ("Race", "race"),
        ("Lab", "lab"),
        ("Intro", "What it wants"),
    ],
)
def test_menu_activity_opens_by_keyboard(launch, name, expected_text):
    names = [choice.help for choice, _ in main_menu.ACTIVITY_CHOICES]
    pilot = launch().press("?", *["right"] * names.index(name), "return")
    assert pilot.app.appearance.overlay is None
    assert expected_text in pilot.get_text()
