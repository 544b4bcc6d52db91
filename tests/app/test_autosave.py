"""Tests for `pgviz.app.autosave`."""

from pgviz.app import autosave
from pgviz.runs import loading, saving
from tests.support.builders import assert_same_runs
from tests.support.helpers import make_trained_run


def test_eviction_keeps_the_longest_trained_autosaves(launch, tmp_path, monkeypatch):
    def run_short_session():
        pilot = launch(speed="turbo")
        pilot.app.files.start_autosave(tmp_path)
        pilot.run_frames(2).app.files.autosave.close(pilot.app.files.run_trees)
        return pilot

    saving.save_snapshot([[make_trained_run(60)]], long_run_path := tmp_path / "00.pgviz")
    for index in range(1, 25):
        saving.save_snapshot([[make_trained_run(1 + index % 3)]], tmp_path / f"{index:02}.pgviz")
    (tmp_path / "25.pgviz").write_bytes(b"unknown format")
    run_short_session()
    assert len(list(tmp_path.iterdir())) == 27

    monkeypatch.setattr(autosave, "MAX_DIRECTORY_BYTES", 3 * long_run_path.stat().st_size)
    pilot = run_short_session()
    assert "had the shortest playback time" in pilot.get_text()
    remaining_paths = [
        path for path in pilot.app.files.autosave.previous_paths if path.name != "25.pgviz"
    ]
    assert sorted(loading.load_run_trees(path)[0].run.update_count for path in remaining_paths) == [
        3,
        3,
        60,
    ]
    assert (tmp_path / "25.pgviz").exists()


def test_failed_autosave_is_retried_and_reported_until_it_succeeds(launch, tmp_path):
    (blocked_path := tmp_path / "autosaves").write_text("not a directory")
    pilot = launch()
    pilot.app.files.start_autosave(blocked_path)
    assert "Could not autosave to" in pilot.fast_forward(5.5).press("space").get_text()
    assert "autosave failing" in pilot.fast_forward(20).get_text()
    assert "autosave failing" in pilot.press("t").get_text()
    blocked_path.unlink()
    assert "autosave failing" not in pilot.press("t").fast_forward(6).get_text()
    assert_same_runs(loading.load_run_trees(pilot.app.files.autosave.path)[0].run, pilot.run)


def test_autosave_failure_at_exit_is_printed(pgviz, tmp_path, capsys):
    (tmp_path / "state").write_text("not a directory")
    assert pgviz("--updates", 2, "--speed", "turbo") == 0
    assert f"Could not write {tmp_path / 'state'}" in capsys.readouterr().err


def test_next_launch_can_resume_the_autosave(launch, tmp_path):
    first = launch(speed="turbo")
    first.app.files.start_autosave(tmp_path)
    first.fast_forward(5.5)  # no final save, as in a crash
    second = launch(seed=9)
    second.app.files.start_autosave(tmp_path)
    run = second.fast_forward(6).press("space", "ctrl+o").run_frames(1).run
    assert_same_runs(run, make_trained_run(run.update_count))
    assert run.update_count >= 45


def test_headless_and_train_do_not_create_the_state_directory(report, tmp_path, monkeypatch):
    monkeypatch.setattr(autosave, "INTERVAL_SECONDS", 0.05)
    report("--headless", "--seconds", 0.2)
    report("train", "--updates", 2)
    assert not (tmp_path / "state").exists()
