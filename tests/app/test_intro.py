"""Tests for `pgviz.app.intro`."""

from pgviz.app import intro
from tests.support.legibility import assert_text_is_legible


def test_intro_reveals_panels_in_sequence_while_training(launch):
    pilot = launch()
    pilot.app.start_intro()
    panel_labels = "Action probabilities", "Return against the baseline", "average score"
    panel_counts = []
    for step in intro.STEPS:
        text = pilot.run_frames(1, step.seconds / 2).get_text()
        assert_text_is_legible(pilot)
        panel_counts.append(sum(label in text for label in panel_labels))
        pilot.run_frames(1, step.seconds / 2)
    assert panel_counts == [0, 1, 2, 2, 3]
    assert 18 <= intro.STEP_END_TIMES[-1] <= 24
    assert pilot.run_frames(2).app.intro is None
    assert pilot.run.update_count >= 5


def test_key_press_ends_the_intro_and_runs_its_action(launch):
    pilot = launch()
    pilot.app.start_intro()
    assert "Reach the flag" in pilot.run_frames(1).get_text()
    assert (pilot.press("up").app.intro, pilot.run.settings.lr) == (None, 0.005)


def test_first_launch_is_detected_once_per_state_directory(launch, tmp_path):
    assert not launch().app.files.check_first_launch()
    app_files = [launch().app.files for _ in range(2)]
    for files in app_files:
        files.start_autosave(tmp_path / "new")
    assert [files.check_first_launch() for files in app_files] == [True, False]
