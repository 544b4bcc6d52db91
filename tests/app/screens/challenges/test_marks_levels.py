"""A marks level, played through real key and mouse events."""

import pygame
import pytest

from pgviz.app.screens.challenges.level_screen import PRIMARY_ACTION
from pgviz.app.screens.challenges.marks import captions
from pgviz.app.screens.challenges.marks.screen import CONTROLS
from pgviz.lessons.levels.marks.lake import Trajectory
from tests.support.legibility import WINDOW_SIZES, assert_text_has_contrast
from tests.support.levels import BANDIT_LEVEL
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import open_levels as open_levels
from tests.support.levels import write_levels as write_levels
from tests.support.monkey import send_random_input

MARKS_LEVEL = dict.fromkeys(BANDIT_LEVEL.keys() - {"title", "text", "hint", "why"}) | {
    "kind": '"marks"',
    "hole_count": "1",
    "par": "2",
    "max_episodes": "3",
    "target_success_rate": "0.3",
    "claims": '["success rate is above 0.2", "episodes is below 4", "episodes is below 3"]',
}


def get_solution(pilot):
    return next(pilot.app.screen.level.iter_solutions())


def press_marks(pilot, marks):
    return pilot.press(*("up" if mark > 0 else "down" for mark in marks))


def click_binding(pilot, binding):
    return pilot.click(pilot.find_hotspot(binding).centre)


def test_keyboard_wins_and_the_review_shows_the_marks_of_reinforce(open_levels):
    pilot = open_levels(MARKS_LEVEL)
    screen, solution = pilot.app.screen, get_solution(pilot)
    for marks in solution.applied:
        press_marks(pilot, marks).press("return")
    assert screen.result.moves == solution
    assert screen.result.outcome == screen.level.evaluate_moves(solution)
    assert screen.is_won
    index = screen.episode.index
    assert pilot.press("down").app.screen.episode.marks == solution.applied[1 - index]
    text = pilot.get_text()
    assert "REINFORCE marks" in text
    assert "median of 9" in text


def test_mouse_alone_wins(open_levels):
    pilot = open_levels(MARKS_LEVEL, paused=False)
    first_marks, second_marks = get_solution(pilot).applied
    click_binding(pilot, PRIMARY_ACTION)
    for step, mark in enumerate(first_marks):
        click_binding(pilot, CONTROLS.bind_mark_toggle(step, mark))
    click_binding(pilot, PRIMARY_ACTION)
    for mark in second_marks:
        click_binding(pilot, CONTROLS.mark_up if mark > 0 else CONTROLS.mark_down)
    assert click_binding(pilot, PRIMARY_ACTION).app.screen.is_won
    assert click_binding(pilot, CONTROLS.bind_episode_selection(1)).app.screen.episode.index == 1


def test_playback_ends_and_a_mark_is_previewed_and_can_be_cleared(open_levels):
    pilot = open_levels(MARKS_LEVEL, paused=False).fast_forward(5)
    screen = pilot.app.screen
    assert "Was step 1 a good choice?" in pilot.get_text()
    assert "from 25% to 80%" in pilot.press("up").get_text()
    assert not any(pilot.press("left", "backspace").app.screen.episode.marks)
    toggle = CONTROLS.bind_mark_toggle(2, -1)
    pilot.post_mouse_event(pygame.MOUSEMOTION, pilot.find_hotspot(toggle).centre)
    assert screen.selected_step == 2
    assert click_binding(pilot, toggle).app.screen.episode.marks[2] == -1
    assert click_binding(pilot, toggle).app.screen.episode.marks[2] == 0


def test_mark_during_playback_applies_to_the_displayed_step(open_levels):
    screen = open_levels(MARKS_LEVEL, paused=False).fast_forward(0.7).press("down").app.screen
    assert (screen.episode.marks[:3], screen.selected_step) == ((0, 0, -1), 0)


def test_update_without_marks_needs_confirmation(open_levels):
    pilot = open_levels(MARKS_LEVEL).press("return", "return")
    assert "the update changes nothing" in pilot.get_text()
    assert not pilot.app.screen.moves.applied
    assert len(pilot.press("return").app.screen.moves.applied) == 1


def test_marks_survive_undo_and_leaving_the_level(open_levels):
    pilot = open_levels(MARKS_LEVEL).press("up", "down")
    marks = pilot.app.screen.episode.marks
    screen = pilot.press("return", "u", "escape", "return").app.screen
    assert (screen.episode.index, screen.episode.marks) == (0, marks)


def test_failed_attempt_names_a_wrong_mark_and_enter_retries(open_levels):
    pilot = open_levels(MARKS_LEVEL)
    screen = pilot.app.screen
    while not screen.result:
        press_marks(pilot, [-1] * len(screen.episode.marks)).press("return")
    assert "No stars this time. In episode 1 you marked step" in pilot.press("return").get_text()
    assert pilot.press("return").app.screen.moves == screen.level.initial_moves


@pytest.mark.parametrize(
    ("final_reward", "expected"),
    [
        (1, "marks every step ▲, even the one that you marked ▼."),
        (-0.1, "marks every step ▼, even the 2 that you marked ▲."),
        (0, "REINFORCE marks nothing. You marked 3 steps."),
    ],
)
def test_comparison_sentence_counts_opposite_marks(final_reward, expected):
    trajectory = Trajectory((0,) * 5, (0,) * 4, final_reward)
    assert captions.describe_reinforce_marks(trajectory, (1, 0, -1, 1)).endswith(expected)


@pytest.mark.parametrize(("size", "theme"), list(zip(WINDOW_SIZES, ("light", "dark"), strict=True)))
def test_text_is_legible(open_levels, monkeypatch, size, theme):
    pilot = open_levels(MARKS_LEVEL | {"slip_probability": "0.2"}, size=size)
    pilot.app.appearance.theme = theme
    for marks in get_solution(pilot).applied:
        assert_text_has_contrast(press_marks(pilot, marks), monkeypatch)
        pilot.press("return")
    assert_text_has_contrast(pilot.press("return", "right"), monkeypatch)


def test_random_input_does_not_crash(open_levels):
    pilot = open_levels(MARKS_LEVEL, paused=False)
    pilot.app.appearance.is_motion_reduced = True
    send_random_input(pilot.advance_time(0.5), 120, seed=0)
