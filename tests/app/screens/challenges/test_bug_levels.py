"""The screen of a `BugLevel`, driven by key and mouse events."""

import numpy as np
import pytest

from pgviz.app.screens.challenges.bug.code_panel import get_token_colour
from pgviz.app.screens.challenges.bug.screen import get_click_binding
from pgviz.app.screens.challenges.bug.trace_panels import SelectCheckpoint
from pgviz.app.screens.challenges.campaign import Campaign
from pgviz.app.screens.challenges.level_screen import PRIMARY_ACTION
from pgviz.app.screens.challenges.navigation import open_challenges
from pgviz.lessons.levels.bug.listing import Edit
from pgviz.lessons.levels.level import LoadOptions
from pgviz.lessons.levels.loader import read_level_file
from pgviz.ui.theme import THEMES, load_theme
from tests.support.legibility import WINDOW_SIZES, assert_text_has_contrast, compute_contrast_ratio
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import open_levels as open_levels
from tests.support.levels import write_levels as write_levels
from tests.support.programs import BUG_LEVEL, make_listing_level

WRONG_EDITS = Edit(5, 0), Edit(5, 1)


def finish_training(pilot):
    return pilot.run_frames(6, 0.1).fast_forward(2)


def select_edit(pilot, edit):
    while pilot.app.screen.line_index != edit.line_index:
        pilot.press("down")
    return pilot.press("return", *["down"] * edit.candidate_index)


def type_edit(pilot, edit):
    return finish_training(select_edit(pilot, edit).press("return"))


def click_edit(pilot, edit):
    for binding in (get_click_binding(edit.line_index, None), get_click_binding(*edit)):
        pilot.click(pilot.find_hotspot(binding).centre)
    return finish_training(pilot)


@pytest.mark.parametrize("apply_edit", [type_edit, click_edit])
def test_two_fixes_win_the_level(open_levels, apply_edit):
    pilot = open_levels(BUG_LEVEL)
    screen = pilot.app.screen
    apply_edit(pilot, screen.puzzle.known_fix)
    assert f"Fixed! {screen.puzzle.explanation}" in pilot.get_text()
    pilot.click(pilot.find_hotspot(PRIMARY_ACTION).centre)
    apply_edit(pilot, screen.puzzle.known_fix)
    assert screen.is_won
    assert screen.result.outcome == screen.level.evaluate_moves(screen.moves)


def test_wrong_edits_use_tries_then_reveal_the_fix(open_levels):
    pilot = open_levels(BUG_LEVEL | {"rounds": "1"})
    screen = pilot.app.screen
    assert "Not fixed: its returns" in type_edit(pilot, WRONG_EDITS[0]).get_text()
    assert pilot.press("return").app.screen.listing == screen.puzzle.listing
    assert "You have tried that one" in type_edit(pilot, WRONG_EDITS[0]).get_text()
    assert "No tries are left" in finish_training(pilot.press("down", "return")).get_text()
    assert screen.result.outcome.star_count == 0
    assert screen.puzzle.explanation in pilot.fast_forward(2).press("return").get_text()
    assert screen.listing == screen.puzzle.listing.apply_edit(screen.puzzle.known_fix)
    pilot.press("return")
    assert (screen.moves.attempt_index, screen.moves.tried_edits, screen.result) == (1, ((),), None)


def test_escape_closes_the_menu_and_edits_survive_leaving(open_levels):
    pilot = open_levels(BUG_LEVEL)
    screen = pilot.app.screen
    assert pilot.press("return", "escape").app.screen is screen
    select_edit(pilot, screen.puzzle.known_fix).press("return", "escape", "return")
    assert pilot.app.screen is not screen
    assert "Fixed!" in finish_training(pilot).get_text()


def test_arrow_keys_and_the_curve_select_an_episode(open_levels):
    pilot = finish_training(open_levels(BUG_LEVEL))
    assert "in update 3 " in pilot.press("right", "right").get_text()
    box = pilot.find_hotspot(SelectCheckpoint)
    assert "in update 20 " in pilot.click((box.right - 1, box.centre[1])).get_text()


def test_error_in_a_listing_is_shown_with_its_line(launch, write_levels):
    pilot, path = launch(), write_levels(make_listing_level())
    open_challenges(pilot.app, Campaign(read_level_file(path, LoadOptions(can_run_code=True))), 1)
    candidates = pilot.run_frames(2).app.screen.listing.lines[10].candidates
    type_edit(pilot, Edit(10, candidates.index("loss = undefined_name")))
    assert "line 11): NameError" in pilot.get_text()


@pytest.mark.parametrize("size", WINDOW_SIZES)
def test_text_is_legible(open_levels, monkeypatch, size):
    pilot = open_levels(BUG_LEVEL | {"program": '"batched"', "bugs": None}, size=size)
    assert_text_has_contrast(select_edit(finish_training(pilot), Edit(7, 0)), monkeypatch)
    assert_text_has_contrast(finish_training(pilot.press("return")), monkeypatch)


@pytest.mark.parametrize("theme", [*map(load_theme, THEMES)], ids=THEMES)
def test_syntax_colours_have_contrast(theme):
    for token in ("for", "1", "name", "+"):
        for background in (theme.panel, theme.background):
            assert compute_contrast_ratio(get_token_colour(theme, token, True), background) >= 4.5


def test_random_input_leaves_valid_moves(open_levels):
    pilot, rng = open_levels(BUG_LEVEL), np.random.default_rng(0)
    screen = pilot.app.screen
    for _ in range(15):
        pilot.press(rng.choice(["up", "down", "left", "right", "h", "space", *["return"] * 5]))
        if pilot.app.screen is not screen:
            break
        pilot.click(rng.uniform((0, 110), (1280, 620)).tolist())
        assert screen.level.parse_moves(screen.level.serialize_moves(screen.moves)) == screen.moves
