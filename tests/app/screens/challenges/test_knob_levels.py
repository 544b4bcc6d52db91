"""Tests for `pgviz.app.screens.challenges.knobs`, and the behaviour that all levels share."""

import pygame
import pytest

from pgviz.app.screens.challenges.campaign import Campaign
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.app.screens.challenges.list_screen import LevelListScreen
from pgviz.app.screens.challenges.navigation import open_challenges
from pgviz.lessons.levels.loader import BUILT_IN_LEVELS_FILE, read_level_file
from pgviz.ui.canvas import Canvas
from pgviz.ui.theme import THEMES
from pgviz.utils.files import get_asset_path
from pgviz.views.scene import SetProbability, TurnKnob
from tests.support.legibility import assert_text_has_contrast
from tests.support.levels import (
    GENERIC_CLAIMS,
    MANUAL_P_LEVEL,
    STEP_BUDGET_LEVEL,
    run_attempt,
    run_trial,
    solve_level,
)
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import open_levels as open_levels
from tests.support.levels import write_levels as write_levels
from tests.support.monkey import send_random_input


def test_playing_a_level_does_not_modify_the_user_run(launch, write_levels):
    pilot = launch().fast_forward(1).press("space")
    run, update_count, settings = pilot.run, pilot.run.update_count, pilot.run.settings
    open_challenges(
        pilot.app, Campaign(read_level_file(write_levels(MANUAL_P_LEVEL, {}, {"title": '"Last"'})))
    )
    pilot.press("right", "return")
    assert run_attempt(pilot) == 0
    assert "Timid" not in pilot.get_text()
    assert "Timid" in pilot.press("h").get_text()
    assert "longer stride" not in pilot.get_text()
    assert "longer stride" in solve_level(pilot).get_text()
    assert "3. Last" in pilot.press("return").get_text()
    assert isinstance(pilot.press("escape").app.screen, LevelListScreen)
    pilot.press("escape")
    assert pilot.app.screen is pilot.app.run_screen
    assert pilot.app.speed_control.is_paused
    assert (pilot.run, pilot.run.update_count, pilot.run.settings) == (run, update_count, settings)
    open_challenges(pilot.app)
    assert pilot.app.screen.campaign.stars == (0, 3, 3)  # levels 2 and 3 have the same rules


def test_trial_is_animated_and_matches_run_trial(open_levels):
    pilot = (
        open_levels(STEP_BUDGET_LEVEL | {"runs": "2"} | GENERIC_CLAIMS)
        .press("return")
        .advance_time(1.5)
    )
    screen = pilot.app.screen
    assert 0 < screen.paced_trial.position < len(screen.level.get_round_budgets()) - 1
    assert screen.paced_trial.playback.playhead
    assert "did" not in pilot.get_text()
    position = screen.paced_trial.position
    assert pilot.press("space").advance_time(0.5).app.screen.paced_trial.position < position + 0.2
    run_attempt(pilot)
    assert (screen.paced_trial.trial.scores == run_trial(screen.level, {}).scores).all()


def test_knob_change_cancels_the_trial(open_levels):
    pilot = (
        open_levels()
        .press("up", "up", "up", "up", "return")
        .advance_time(1)
        .press("down")
        .fast_forward(4)
    )
    assert (pilot.app.screen.attempts, pilot.app.screen.campaign.stars) == ((), (0,))


def test_locked_settings_cannot_be_changed(open_levels):
    pilot = open_levels()
    screen = pilot.app.screen
    start = screen.settings
    pilot.press("a", "]", "[", "r", "tab", "right", "up", "d").click((200, 24))
    pilot.loop.controls._adjust_knob("gamma", -1)
    assert not screen.try_apply_settings({"gamma": 0.5})
    assert not screen.try_apply_settings({"p": 0.9})
    assert (pilot.app.screen, screen.settings, screen.p) == (screen, start, 0.5)
    pilot.run_frames(1).click(pilot.find_hotspot(TurnKnob("lr", 1)).centre)
    assert screen.settings == start.replace_values({"lr": 0.2})


def test_p_is_set_by_keys_or_dragging_and_the_objective_is_hidden_until_solved(
    open_levels, monkeypatch
):
    pilot = open_levels(MANUAL_P_LEVEL)
    screen, point_counts, draw_polyline = pilot.app.screen, [], Canvas.draw_polyline

    def record_polyline(canvas, points, *args):
        point_counts.append(len(points))
        draw_polyline(canvas, points, *args)

    monkeypatch.setattr(Canvas, "draw_polyline", record_polyline)
    assert pilot.press("[", "left", "left", "up").app.screen.p == 0.89
    assert run_attempt(pilot) == 1
    assert max(point_counts, default=0) <= 50
    plot = next(
        target.plot for _, target in pilot.window.hotspots if isinstance(target, SetProbability)
    )
    pilot.post_mouse_event(pygame.MOUSEBUTTONDOWN, (plot.map_x(0.2), plot.box.centre[1]))
    pilot.post_mouse_event(pygame.MOUSEMOTION, (plot.map_x(0.6), 0)).post_mouse_event(
        pygame.MOUSEBUTTONUP, (0, 0)
    )
    assert screen.p == 0.6
    assert run_attempt(pilot) == 3
    assert max(point_counts) > 50


def test_mouse_opens_a_level_starts_a_trial_and_restores_an_attempt(open_levels):
    pilot = open_levels(MANUAL_P_LEVEL, {}, level=None)

    def click_label(label):
        pilot.click(
            next(box for text, box, *_ in pilot.collect_text_items() if text == label).centre
        )

    pilot.click((450, 150))
    assert isinstance(pilot.app.screen, LevelScreen)
    click_label("Try it")
    pilot.fast_forward(4).press("up")
    assert pilot.app.screen.settings.lr == 0.2
    click_label("α 0.1")
    assert pilot.app.screen.settings.lr == 0.1


def test_stars_are_animated_unless_motion_is_reduced(open_levels):
    for is_motion_reduced in (False, True):
        pilot = open_levels({}, {})
        pilot.app.appearance.is_motion_reduced = is_motion_reduced
        pilot.press("up", "up", "up", "up", "return", "return")
        while not pilot.app.screen.result:
            pilot.run_frames(1)
        assert (pilot.get_text().count("10 did") == 2) == is_motion_reduced
        assert ("longer stride" in pilot.press("return").get_text()) != is_motion_reduced


@pytest.mark.parametrize("level_number", [4, 8, 10, 13, 14])
def test_knob_help_in_a_level_has_no_diagnosis_or_advice(open_levels, level_number):
    spoilers = "weight 0", "cancels", "biased", "favours", "needs 2", "No effect", "halve the noise"
    pilot = open_levels(path=get_asset_path(BUILT_IN_LEVELS_FILE), level=level_number)
    for key in ["right", "up", "right", "down"] * 2:
        text = pilot.get_text()
        assert [spoiler for spoiler in spoilers if spoiler in text] == []
        pilot.press(key)


def test_trainer_failure_in_a_level_is_reported(open_levels):
    invalid_level = {
        "settings": '{ env = "FrozenLake-v1", env-kwargs = "map_name=9x9" }',
        "runs": "1",
    }
    pilot = open_levels(invalid_level | GENERIC_CLAIMS).press("return").advance_time(0.5)
    assert "The trainer stopped" in pilot.get_text()
    assert not pilot.press("up").app.failure


def test_levels_file_reloads_on_save(open_levels, write_levels):
    pilot = solve_level(open_levels())
    write_levels({"text": '"New words."'})
    assert "New words." in pilot.run_frames(2).get_text()
    assert pilot.app.screen.campaign.stars == (3,)
    write_levels({"runs": "0"})
    assert "Invalid value for runs: 0" in pilot.run_frames(2).get_text()


@pytest.mark.parametrize(
    "keys", ["return escape return", "escape return", "pagedown pageup", "escape escape"]
)
def test_knob_values_persist_after_leaving_a_level(open_levels, keys):
    pilot = open_levels({}, {}).press("up", *keys.split())
    if pilot.app.screen is pilot.app.run_screen:
        open_challenges(pilot.app, level=1)
    assert pilot.app.screen.settings.lr == 0.2
    assert pilot.press("pagedown").app.screen.settings.lr == 0.1


def test_knob_values_take_precedence_over_the_last_attempt(open_levels):
    pilot = open_levels().press("up")
    run_attempt(pilot)
    assert pilot.press("up", "escape", "return").app.screen.settings.lr == 0.5
    assert pilot.press("d", "escape", "return").app.screen.settings.lr == 0.1


def test_reload_keeps_the_knob_values_that_are_still_valid(open_levels, write_levels):
    def reload_levels(*levels):
        write_levels(*levels)
        return pilot.run_frames(2).app.screen.moves

    level = {"knobs": '["lr", "batch"]', "settings": '{ env = "bandit", lr = 0.1, batch = 2 }'}
    pilot = open_levels(level).press("up", "right", "down")
    assert reload_levels(level | {"title": '"Renamed"'}) == {"lr": 0.2, "batch": 1}
    assert reload_levels(level | {"runs": "12"}) == {"lr": 0.2, "batch": 1}
    level["settings"] = '{ env = "bandit", lr = 0.1, batch = 4, baseline = "batch" }'
    assert reload_levels(level) == {"lr": 0.2, "batch": 4}  # batch = 1 is now invalid
    assert reload_levels({"title": '"Inserted"'}, level) == {"lr": 0.1}
    assert pilot.press("pagedown").app.screen.moves == {"lr": 0.2, "batch": 4}
    assert reload_levels({"title": '"Inserted"'}, MANUAL_P_LEVEL) == {"p": 0.95}


@pytest.mark.parametrize(
    ("theme", "size"), list(zip(THEMES, [(1280, 720), (1024, 768), (1024, 576)], strict=True))
)
def test_max_length_text_fits_and_has_sufficient_contrast(open_levels, monkeypatch, theme, size):
    long_texts = dict.fromkeys(("text", "hint", "why"), f'"{"Quite many words. " * 13}"')
    level = long_texts | {"title": f'"{"Wide words" * 4}"'}
    pilot = open_levels(MANUAL_P_LEVEL, *[level] * 10, size=size, level=None)
    pilot.app.appearance.theme = theme
    for keys in (["right"], ["left", "return"], ["return"], ["pagedown", "h", "return"]):
        assert_text_has_contrast(pilot.press(*keys).advance_time(0.3), monkeypatch)
    assert_text_has_contrast(solve_level(pilot), monkeypatch)
    assert pilot.get_text().count("Quite many words.") == 26


@pytest.mark.usefixtures("in_tmp_directory")
def test_random_input_raises_no_exception(open_levels, write_levels, tmp_path):
    lake = {"settings": '{ env = "lake", batch = 2, max-steps = 5 }', "runs": "2"} | GENERIC_CLAIMS
    path = write_levels(
        MANUAL_P_LEVEL, {"knobs": '["lr", "baseline", "p"]'}, STEP_BUDGET_LEVEL, lake
    )
    pilot = open_levels(path=path, state_directory=tmp_path)
    for seed in range(5):
        open_challenges(pilot.app, level=seed or None)
        send_random_input(pilot.press("return"), 25, seed)


def test_gymnasium_level_shows_env_frames(open_levels):
    level = {"settings": '{ env = "FrozenLake-v1", batch = 2 }', "runs": "1", "updates": "1"}
    pilot = open_levels(level | GENERIC_CLAIMS)
    run_attempt(pilot)
    playhead = pilot.run_frames(5).app.screen.paced_trial.playback.playhead
    assert pilot.app.frame_fetchers[0].attach_frame(playhead).frame


@pytest.mark.usefixtures("in_tmp_directory")
def test_level_and_list_screens_can_be_exported(open_levels, tmp_path):
    pilot = solve_level(open_levels()).press("shift+e").run_frames(3)
    pilot.press("escape", "ctrl+p").run_frames(3)
    assert sorted(path.suffix for path in tmp_path.glob("pgviz-*")) == [".png", ".svg"]


def test_caption_describes_only_the_displayed_run(open_levels):
    """The first run soon samples one action twice, so its gradient is 0 while the others' is not."""
    pilot = open_levels(
        {"settings": '{ env = "bandit", baseline = "batch", batch = 2 }', "runs": "50"}
    )
    captions = [pilot.press("return").get_text()]
    captions += [pilot.run_frames(1, 0.1).get_text() for _ in range(35)]
    assert any("Nothing is learned" in caption for caption in captions)
    assert not any("Adam" in caption for caption in captions)
