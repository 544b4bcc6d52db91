"""Tests for `pgviz.app.screens.script`."""

import numpy as np
import pytest

from pgviz.app.screens.script.screen import ScriptScreen
from pgviz.app.screens.script.session import STEPS_PER_SECOND, Script
from pgviz.auditing.trace_log import Evidence, TraceLog
from tests.support.fault_injection import execute_source, read_script_source
from tests.support.legibility import assert_text_is_legible
from tests.support.monkey import send_random_input
from tests.support.script_processes import skip_watch_experiments, use_forked_scripts


@pytest.fixture(autouse=True)
def forked_scripts(monkeypatch):
    use_forked_scripts(monkeypatch)


@pytest.fixture
def watch(launch, tmp_path, in_tmp_directory, monkeypatch):
    screens = []
    # In lockstep, every update until these limits causes a search for the formula.
    monkeypatch.setattr("pgviz.auditing.trace_log.MIN_UPDATES", 3)
    monkeypatch.setattr("pgviz.auditing.trace_log.MIN_STEPS", 0)

    def open_script_screen(style, *edits, arguments=(), has_experiments=False, **options):
        if not has_experiments:  # a second process would import torch
            skip_watch_experiments(monkeypatch)
        (path := tmp_path / "mine.py").write_text(
            read_script_source(style, *edits), encoding="utf-8"
        )
        pilot = launch(**options)
        screens.append(ScriptScreen(pilot.app, Script(path, ("0", "100000", *arguments))))
        pilot.app.switch_screen(screens[-1])
        return pilot, screens[-1]

    yield open_script_screen
    for screen in screens:
        screen.session.close()


def test_fault_is_shown_until_script_is_fixed_and_restarted(watch):
    pilot, screen = watch("per_episode", "-(torch.cat", "(torch.cat")
    text = pilot.fast_forward(1).press("space").get_text()
    episode = screen.session.playback.playhead.episode
    assert episode.weights == pytest.approx(-episode.expected_weights, abs=1e-4)
    for phrase in (
        "CartPole",
        "mine.py",
        "Fault: sign, line 36",
        "needs a minus sign",
        ", but the script",
    ):
        assert phrase in text
    menu_text = pilot.press("h").get_text()
    for phrase in ("learning rate", "Tour", "Rewind"):
        assert phrase not in text + menu_text
    pilot.press("escape")
    for key in ("i", "i"):
        assert_text_is_legible(pilot.press(key))

    screen.script.path.write_text(read_script_source("per_episode"), encoding="utf-8")
    assert "No fault" in pilot.press("r", "space").fast_forward(1).get_text()
    assert "γ = 0.99, normalized within each episode, Adam at 0.01" in pilot.get_text()
    send_random_input(pilot, seed=0, event_count=60)
    assert pilot.app.screen is screen


def test_warning_and_measurements_are_shown_once_experiments_pass(watch):
    shaped = "rewards.append(reward)", "rewards.append(reward - abs(float(state[2])))"
    pilot, screen = watch("per_episode", *shaped, "lr=0.01", "lr=1e-7", has_experiments=True)
    assert "Warning: lr-too-low, line 39" in pilot.fast_forward(1).get_text()
    verdict = screen.session.verdict
    assert (verdict.status, verdict.fit) == (0, None)
    assert "per update, starting entropy" in " ".join(pilot.press("i").get_text().split())
    assert_text_is_legible(pilot)


def test_failure_before_env_creation_shows_remedy(watch):
    pilot, _ = watch("per_episode", "import torch\n", "import torch\ninput()\n")
    text = pilot.fast_forward(1).get_text()
    for phrase in ("The script failed", "called input()", "press R"):
        assert phrase in text
    assert_text_is_legible(pilot)


def test_pause_step_and_speed_throttle_script(watch):
    pilot, screen = watch("tabular", paused=True, size=(1024, 768))
    trace_log, playback = screen.session.trace_log, screen.session.playback
    pilot.fast_forward(2)
    assert (trace_log.update_count, playback.update.number) == (1, 0)
    assert "Paused: the verdict needs" in pilot.get_text()
    assert_text_is_legible(pilot)
    playback.seek_step(playback.episode_length - 1)
    pilot.press(*["pagedown"] * 3).fast_forward(4)
    pilot.press("pagedown").fast_forward(0.5)
    assert (trace_log.update_count, playback.update.number) == (2, 1)

    pilot.press("space").fast_forward(1)
    step_count = trace_log.step_count
    pilot.fast_forward(2)
    assert trace_log.step_count - step_count == pytest.approx(2 * STEPS_PER_SECOND, abs=200)
    update_count = trace_log.update_count
    pilot.press("+").run_frames(10)
    assert trace_log.update_count - update_count >= 9


def test_short_updates_are_joined_into_episode_with_rendered_frames(watch, monkeypatch):
    monkeypatch.setattr(TraceLog, "copy_evidence", lambda _: Evidence())  # skip the slow verdicts
    edits = "STEP_COUNT, ENV_COUNT = 24, 4", "STEP_COUNT, ENV_COUNT = 30, 2"
    pilot, screen = watch("vector_ppo", *edits, arguments=("--env", "MountainCar-v0"))
    playback = screen.session.playback
    while not (playback.playhead and playback.playhead.episode.origin.skipped_step_count):
        if playback.playhead and playback.position < playback.episode_length - 1:
            playback.seek_step(playback.episode_length - 1)
        assert pilot.fast_forward(0.5).app.clock < 40
    pilot.press("space").fast_forward(0.5)
    playhead = playback.playhead
    assert len(playhead.episode) > 30
    assert np.abs(np.diff(playhead.episode.trajectory[:, 0])).max() < 0.08
    framed_playhead = pilot.app.frame_fetchers[0].attach_frame(playhead)
    assert (framed_playhead.frame is not None, framed_playhead.frame_error) == (True, "")
    assert not np.isnan(screen.session.history.returns).any()


def test_watched_script_prints_bit_identical_parameters(report, tmp_path, capfd, monkeypatch):
    skip_watch_experiments(monkeypatch)
    source = (
        read_script_source("batched") + "print([tensor.tolist() for tensor in policy.parameters()])"
    )
    (script := tmp_path / "s.py").write_text(source, encoding="utf-8")
    execute_source(source, 4, 9)
    untraced_output = capfd.readouterr().out
    result = report(
        "watch", script, "--headless", "--speed", "turbo", "--seconds", 0.3, arguments=(4, 9)
    )
    assert (result["status"], result["updates"]) == ("ok", 9)
    assert untraced_output.startswith("[[[")
    assert untraced_output.strip() in capfd.readouterr().out
