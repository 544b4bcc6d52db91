"""Tests for `pgviz.app.screens.challenges.aim`, driven by key and mouse events."""

import numpy as np
import pygame
import pytest

from pgviz.app.screens.challenges.aim.captions import explain_misses, explain_update
from pgviz.app.screens.challenges.aim.triangle_panel import AIM_TARGET, DOT_RADIUS, make_projection
from pgviz.app.screens.challenges.level_screen import PRIMARY_ACTION
from pgviz.lessons.levels.aim.level import AimMoves
from pgviz.lessons.levels.aim.rounds import Pull, Round, compute_angle_error, compute_degrees
from pgviz.ui.canvas import Canvas
from tests.support.legibility import assert_text_has_contrast
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import open_levels as open_levels
from tests.support.levels import write_levels as write_levels

AIM_LEVEL = {
    **dict.fromkeys(("settings", "knobs", "runs", "updates", "answer")),
    "kind": '"aim"',
    "rounds": "4",
    "claims": '["hits are above 1", "hits are above 2", "hits are above 3"]',
}
BATCH_LEVEL = AIM_LEVEL | {"batch": "4", "baseline": '"batch"'}


def open_without_animation(open_levels, level=AIM_LEVEL, **options):
    pilot = open_levels(level, **options)
    pilot.app.appearance.is_motion_reduced = True
    return pilot.run_frames(1)


def get_answer_position(pilot):
    projection = make_projection(pilot.find_hotspot(AIM_TARGET))
    return projection.map_point(pilot.app.screen.current_round.end)


def test_the_keyboard_alone_wins_by_the_rule(open_levels):
    pilot = open_without_animation(open_levels)
    screen = pilot.app.screen
    for index, round_ in enumerate(screen.rounds):
        (pull,) = round_.pulls
        pilot.press(*["return"] * (index > 0), str(pull.arm + 1))
        pilot.press(*["up"] * (pull.weight < 0), "return")
        assert "Hit!" in pilot.get_text()
    assert screen.result.outcome == screen.level.evaluate_moves(screen.moves)
    assert screen.campaign.stars == (3,)


@pytest.mark.parametrize("is_zoomed", [False, True])
def test_the_mouse_alone_wins(open_levels, is_zoomed):
    pilot = open_without_animation(open_levels, BATCH_LEVEL).press(*["z"] * is_zoomed)
    for _ in range(4):
        position = get_answer_position(pilot)
        pilot.click(position).click(position)  # the last click must not dismiss the result
    assert pilot.app.screen.is_won
    assert pilot.app.screen.result.outcome.score <= 1


def test_the_drawn_dot_moves_in_the_scored_direction(open_levels, monkeypatch):
    positions, draw_circle = [], Canvas.draw_circle

    def record_dot(canvas, centre, radius, colour):
        if (radius, colour) == (DOT_RADIUS, canvas.theme.text):
            positions.append(complex(centre[0], -centre[1]))
        draw_circle(canvas, centre, radius, colour)

    pilot = open_levels(BATCH_LEVEL)
    monkeypatch.setattr(Canvas, "draw_circle", record_dot)
    pilot.press("return", "return")
    for _ in range(10):
        pilot.run_frames(1, 0.1)
    offsets = [position - positions[0] for position in positions]
    directions = {compute_degrees(offset) for offset in offsets if abs(offset) > 1}
    assert directions == {pilot.app.screen.current_round.degrees}


def test_the_aim_follows_the_pointer_and_the_keys_until_it_is_fired(open_levels):
    pilot = open_without_animation(open_levels)
    screen = pilot.app.screen
    assert pilot.press("right", "right", "shift+left").app.screen.aim_degrees == 341
    pilot.post_mouse_event(pygame.MOUSEMOTION, get_answer_position(pilot))
    assert compute_angle_error(screen.aim_degrees, screen.current_round.degrees) <= 1
    pilot.press("return", "up")
    assert screen.moves.angles == (screen.aim_degrees,)


def test_enter_skips_the_pull_before_it_fires(open_levels):
    pilot = open_levels(AIM_LEVEL)
    assert "The robot is pulling" in pilot.press("space").advance_time(2).get_text()
    assert "dashed line" in pilot.press("return").get_text()
    assert pilot.app.screen.moves == AimMoves()


def test_a_failed_attempt_is_explained_and_a_retry_has_new_rounds(open_levels):
    pilot = open_without_animation(open_levels)
    screen = pilot.app.screen
    for index, round_ in enumerate(screen.rounds):
        pilot.press(*["return"] * (index > 0), str(round_.pulls[0].arm + 1), "return")
    assert "One star. 2 of your arrows pointed backwards" in pilot.get_text()
    previous_start = screen.rounds[0].start
    pilot.click(pilot.find_hotspot(PRIMARY_ACTION).centre)
    assert (screen.moves, screen.result) == (AimMoves(1), None)
    assert screen.current_round.start != previous_start


def test_moves_survive_leaving_the_level(open_levels):
    pilot = open_without_animation(open_levels).press("return", "escape", "return")
    assert "Round 2 of 4" in pilot.get_text()
    result = pilot.press(*["return"] * 5).app.screen.result
    assert pilot.press("escape", "return").app.screen.result.outcome == result.outcome


@pytest.mark.parametrize(
    ("pulls", "expected"),
    [
        ([Pull(2, 8, 4)], "above the baseline 4, so the dot moves towards arm 3."),
        ([Pull(2, 8, 11)], "away from arm 3, though it pays the most."),
        ([Pull(1, 5, 2)], "towards arm 2, though another pays more."),
        ([Pull(0, 2, 0)], "even a payout of 2 moves the dot towards arm 1."),
        ([Pull(0, 2, 6.5), Pull(1, 5, 5), Pull(2, 8, 3.5)], ": away from arm 1, towards arm 3."),
    ],
)
def test_an_update_is_explained(pulls, expected):
    round_ = Round(np.zeros(3), np.full(3, 1 / 3), (2, 5, 8), tuple(pulls))
    assert " ".join(explain_update(round_).split()).endswith(expected)
    assert explain_misses([round_] * 3, [20, 21, 90], 20).startswith("2 of your arrows missed")


@pytest.mark.parametrize(
    ("level", "size", "theme_keys"),
    [(AIM_LEVEL, (1024, 768), ()), (BATCH_LEVEL, (1280, 720), ("w",))],
)
def test_text_is_legible(open_levels, monkeypatch, level, size, theme_keys):
    pilot = open_without_animation(open_levels, level, size=size).press(*theme_keys)
    assert_text_has_contrast(pilot, monkeypatch)
    assert "…" not in pilot.get_text()
    assert_text_has_contrast(pilot.press(*["return"] * 7), monkeypatch)


def test_random_input_makes_only_valid_moves(open_levels):
    pilot, rng = open_levels(BATCH_LEVEL), np.random.default_rng(0)
    screen = pilot.app.screen
    keys = [*["return"] * 6, "left", "shift+right", "up", "2", "space", "h", "z"]
    for _ in range(100):
        if rng.random() < 0.3:
            pilot.click(rng.uniform((0, 60), (1280, 720)))
        else:
            pilot.press(keys[rng.integers(len(keys))])
        pilot.run_frames(1, rng.random())
        assert screen.level.parse_moves(screen.level.serialize_moves(screen.moves)) == screen.moves
    assert screen.moves.puzzle_index > 0
