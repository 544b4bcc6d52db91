"""Tests for the built-in campaign and for saved stars."""

import json

import pytest

from pgviz.app.screens.challenges.navigation import open_challenges
from pgviz.lessons.levels.level import LoadOptions
from pgviz.lessons.levels.loader import BUILT_IN_LEVELS_FILE
from pgviz.lessons.levels.submission import compute_student_seed
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import get_asset_path
from tests.support.legibility import assert_text_is_legible
from tests.support.levels import (
    GENERIC_CLAIMS,
    MANUAL_P_LEVEL,
    read_levels,
    run_attempt,
    solve_level,
)
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import open_levels as open_levels
from tests.support.levels import write_levels as write_levels

BUILT_IN_PATH = get_asset_path(BUILT_IN_LEVELS_FILE)
RELEASED_STARS = {
    "be00fa2e178592f9": 3,  # a level that is no longer built in
    "e5070ad845557ed0": 1,
    "db9791699137f617": 2,
    "b8eef669614ad39f": 3,
    "5744bcf32d401d90": 2,
}


def test_built_in_levels_are_displayed_without_truncation(open_levels):
    pilot = open_levels(path=BUILT_IN_PATH, level=None)
    levels = pilot.app.screen.campaign.levels
    assert [level.spec.title for level in levels if level.spec.title not in pilot.get_text()] == []
    assert_text_is_legible(pilot)
    pilot.press("return")
    for level in levels:
        assert_text_is_legible(pilot.press("h"))
        assert not level.warnings
        assert level.spec.text in pilot.get_text()
        assert level.spec.hint in pilot.get_text()
        pilot.press("pagedown")


def test_another_students_moves_fail_in_the_puzzle_levels():
    first_levels, second_levels = (
        read_levels(BUILT_IN_PATH, LoadOptions(compute_student_seed(name))) for name in "AB"
    )
    for number in (1, 2, 5, 6, 7, 11):
        own, other = first_levels[number - 1], second_levels[number - 1]
        moves = next(own.iter_solutions())
        assert own.evaluate_moves(moves).star_count == 3
        try:
            copied_moves = other.parse_moves(own.serialize_moves(moves))
        except BadInputError:  # the episodes have other lengths
            continue
        assert other.evaluate_moves(copied_moves).star_count == 0


def test_released_stars_stay_with_their_levels(open_levels, tmp_path):
    (path := tmp_path / "stars.json").write_text(json.dumps({"built-in": RELEASED_STARS}))
    pilot = open_levels(path=BUILT_IN_PATH, level=4, state_directory=tmp_path)
    campaign = pilot.app.screen.campaign
    stars = zip(campaign.levels, campaign.stars, strict=True)
    assert {level.spec.title: count for level, count in stars if count} == {
        "Everyone's a winner": 2,
        "On a budget": 1,
        "Rescue": 3,
        "The far-sighted swing": 2,
    }
    pilot.app.screen.apply_settings(campaign.level.answer)
    assert run_attempt(pilot) == 3
    assert json.loads(path.read_text()) == {"built-in": RELEASED_STARS | {"db9791699137f617": 3}}


def test_fingerprint_of_a_released_knob_level_is_unchanged(write_levels):
    settings = "{ hold = true, start-p = 0.95, batch = 8 }"
    path = write_levels(MANUAL_P_LEVEL | {"settings": settings, "runs": "12", "updates": "15"})
    assert read_levels(path)[0].stars_key == "be00fa2e178592f9"


def test_stars_persist_for_the_same_rules_in_the_same_file(open_levels, write_levels, tmp_path):
    state_directory = tmp_path / "state"
    pilot = solve_level(open_levels(state_directory=state_directory))
    assert run_attempt(pilot.press("d")) == 0

    def load_stars(*levels, **options):
        return open_levels(
            *levels, state_directory=state_directory, **options
        ).app.screen.campaign.stars

    assert load_stars(MANUAL_P_LEVEL, {"hint": '"Other words."'}) == (0, 3)
    assert load_stars({"updates": "3"}, GENERIC_CLAIMS, {"knobs": '["lr", "batch"]'}) == (0, 0, 0)
    assert load_stars(path=write_levels().rename(tmp_path / "other.toml")) == (0,)


def test_stars_from_two_windows_are_merged(open_levels, write_levels, tmp_path):
    path = write_levels({}, {"runs": "11"})
    first, second = (
        open_levels(path=path, state_directory=tmp_path, level=level) for level in (1, 2)
    )
    solve_level(first), solve_level(second)
    assert open_levels(path=path, state_directory=tmp_path).app.screen.campaign.stars == (3, 3)


@pytest.mark.parametrize("corrupt_bytes", [b"", b'{"built-in": {"a": 9}}', b"[1]", b"\xff\x00"])
def test_corrupt_stars_file_is_backed_up_and_reported(open_levels, tmp_path, capsys, corrupt_bytes):
    (tmp_path / "stars.json").write_bytes(corrupt_bytes)
    pilot = open_levels(state_directory=tmp_path)
    assert "Cannot load the saved stars" in pilot.get_text()
    assert "stars-damaged-1.json" in capsys.readouterr().err
    solve_level(pilot)
    assert (tmp_path / "stars-damaged-1.json").read_bytes() == corrupt_bytes
    assert open_levels(state_directory=tmp_path).app.screen.campaign.stars == (3,)


def test_failed_stars_write_is_reported_and_retried(open_levels, tmp_path):
    (state_directory := tmp_path / "state").write_text("not a directory")
    pilot = solve_level(open_levels(state_directory=state_directory))
    assert "Could not save your stars" in pilot.get_text()
    state_directory.unlink()
    open_challenges(pilot.app)
    pilot.run_frames(2)
    assert open_levels(state_directory=state_directory).app.screen.campaign.stars == (3,)


def test_aiming_level_hides_the_weight_after_three_rounds(open_levels):
    pilot = open_levels(path=BUILT_IN_PATH, level=2)
    pilot.app.appearance.is_motion_reduced = True

    def has_weight_sign():
        return not {"▲", "▼"}.isdisjoint(pilot.run_frames(1).get_text())

    for round_index in range(5):
        assert has_weight_sign() == (round_index < 3)
        pilot.press("return")
        assert has_weight_sign()
        pilot.press("return")
