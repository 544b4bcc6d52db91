"""Tests for `pgviz.app.screens.race`."""

import pytest

from pgviz.app.tour import Tour
from pgviz.lessons.lesson import read_lesson
from tests.support.builders import assert_same_runs
from tests.support.helpers import make_trained_run
from tests.support.lessons import write_single_card_lesson


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_equal_settings_give_identical_runs(launch, env):
    race = (
        launch(speed="turbo", env=env, max_steps=40)
        .run_frames(2)
        .press("x")
        .run_frames(9)
        .app.screen
    )
    assert race.b.update_count == 7
    assert_same_runs(race.a, race.b)


def test_run_a_matches_a_standalone_run_and_b_becomes_an_inactive_branch(launch):
    pilot = launch(speed="turbo").run_frames(3).press("x").run_frames(4).press("up").run_frames(19)
    race = pilot.app.screen
    assert "A α 0.002 " in pilot.get_text()
    assert "B α 0.005 " in pilot.get_text()
    assert race.a.p != race.b.p
    assert_same_runs(race.a, make_trained_run(race.a.update_count))
    assert pilot.press("escape", "g").run is race.b


def test_race_can_be_synchronized_by_step_count(launch):
    pilot = launch(speed="turbo", env="bandit").press("x", "l").turn_knob("batch", "up", "up")
    race = pilot.run_frames(40).app.screen
    assert abs(race.a.step_count - race.b.step_count) <= 4
    assert race.a.update_count > 3 * race.b.update_count


def test_s_opens_a_run_group_for_each_lane(launch):
    lab = launch(speed="turbo").press("x", "up", "s").run_frames(20).app.screen
    run_groups = [lab.pinned_run_groups[0], lab.run_group]
    assert [paced_group.settings.lr for paced_group in run_groups] == [0.002, 0.005]
    assert all(paced_group.run_group.update_count > 20 for paced_group in run_groups)


def test_run_groups_start_from_the_initial_p_of_each_lane(launch):
    pilot = launch(speed="turbo", lr=1e-5, max_steps=50).press("x", "]", "]", "s").run_frames(6)
    run_groups = (
        pilot.app.screen.pinned_run_groups[0].run_group,
        pilot.app.screen.run_group.run_group,
    )
    assert [group.p.mean() for group in run_groups] == pytest.approx([0.1, 0.2], abs=0.01)
    assert "from p 0.1" in pilot.get_text()


def test_question_card_shows_the_settings_of_run_b(launch, tmp_path):
    card = "ask = 'Who?'\ntext = 'A.'\nscreen = 'race'\ncompare = { lr = 0.5, max-steps = 7 }"
    (pilot := launch()).app.start_tour(Tour(write_single_card_lesson(tmp_path, card), read_lesson))
    assert "B α 0.5, max-steps 7" in pilot.advance_time(1).get_text()
    assert (pilot.app.screen.settings.lr, pilot.app.screen.b.update_count) == (0.5, 0)
