"""Tests of a card's maths, image and notes in the window."""

from concurrent.futures import Future

import numpy as np
import pygame
import pytest
from PIL import Image

from pgviz.app.tour import Tour
from pgviz.lessons.lesson import read_lesson
from pgviz.ui.theme import load_theme
from tests.support.legibility import assert_text_is_legible
from tests.support.lessons import write_single_card_lesson


@pytest.fixture
def show_card(launch, tmp_path):
    def start_lesson(card, pilot=None):
        pilot = pilot or launch()
        pilot.app.start_tour(Tour(write_single_card_lesson(tmp_path, card), read_lesson))
        return pilot.run_frames(2)

    return start_lesson


def measure_coloured_area(pilot, colour):
    """Return the width and height of the bounding box of the pixels in `colour`."""
    pixels = pygame.surfarray.array3d(pilot.loop.draw().surface).astype(int)
    points = np.argwhere(np.abs(pixels - colour).max(axis=2) < 6)
    return tuple(np.ptp(points, axis=0) + 1) if len(points) else (0, 0)


def test_inline_maths_is_typeset_in_its_role_colour_and_wraps(show_card):
    text = r"Then $baseline: b + \theta$ costs $1. " * 8
    pilot = show_card(f"screen = 'plain'\ntitle = 'On $\\theta$'\ntext = '{text}'")
    width, height = measure_coloured_area(pilot, load_theme().baseline)
    assert width > 300 and height > 50
    assert pilot.get_text().count("$1.") == 8
    assert "θ" not in pilot.get_text()
    assert_text_is_legible(pilot)
    assert "1 On θ" in pilot.press("j").get_text()


def test_card_is_readable_while_the_renderer_is_busy(show_card, launch, monkeypatch):
    pilot = launch(lockstep=False)
    monkeypatch.setattr(pilot.app.workers.renderer, "submit", lambda *_: Future())
    show_card("screen = 'plain'\ntext = 'Move $\\theta$.'\nmaths = ['\\alpha^2']", pilot)
    assert "Move θ. α²" in pilot.get_text()


@pytest.mark.parametrize(
    "keys",
    [
        "focus = 'hill'",
        "screen = 'lab'\nfocus = 'histogram'",
        "screen = 'swarm'",
        "screen = 'race'",
    ],
)
def test_equations_appear_with_the_answer_without_crowding_the_panels(show_card, keys):
    pilot = show_card(f"ask = 'Why?'\ntext = 'So.'\nmaths = ['baseline: b + b', 'x']\n{keys}")
    assert measure_coloured_area(pilot, load_theme().baseline) == (0, 0)
    assert measure_coloured_area(pilot.press("pagedown"), load_theme().baseline)[0] > 30
    canvas = pilot.loop.draw()
    assert pilot.app.tour.get_areas(canvas).body.height > 0.65 * canvas.box.height
    assert_text_is_legible(pilot)


def test_common_latex_commands_are_typeset(show_card):
    tex = r"\big(\sum\limits_{t}^T \tfrac{1}{2} \lVert x \rVert \le 5% \big)"
    pilot = show_card(f"screen = 'plain'\ntext = '${tex}$'\nmaths = ['{tex}']")
    assert pilot.app.tour.content.errors == ()


@pytest.mark.parametrize("keys", ["", "focus = 'curve'"], ids=["plain", "run"])
def test_image_keeps_its_aspect_ratio_and_reloads(show_card, tmp_path, keys):
    Image.new("RGB", (90, 30), (255, 0, 255)).save(tmp_path / "a.png")
    pilot = show_card(f"text = 'Look.'\nimage = 'a.png'\nnotes = 'Private.'\n{keys}")
    width, height = measure_coloured_area(pilot, (255, 0, 255))
    assert width > 500 and width / height == pytest.approx(3, rel=0.02)
    assert "Private" not in pilot.get_text()
    Image.new("RGB", (300, 600), (255, 0, 255)).save(tmp_path / "a.png")
    width, height = measure_coloured_area(pilot.run_frames(1), (255, 0, 255))
    assert width / height == pytest.approx(0.5, rel=0.02)


def test_invalid_tex_is_a_notice_on_its_card(show_card):
    text = show_card("screen = 'plain'\ntitle = 'Hi'\ntext = 'So $\\thetaa$.'").get_text()
    assert "So \\thetaa." in text
    assert "lesson.toml, card 1 (Hi): invalid maths" in text
    assert "Unknown symbol" in text
