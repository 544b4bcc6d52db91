"""Tests for `pgviz.views.worlds.gymnasium_view`."""

import numpy as np
import pygame
import pytest

from pgviz.analysis.backprop import trace_network
from pgviz.training import frame_replay
from pgviz.views.episode_metrics import find_length_curve
from pgviz.views.scene import get_run_snapshot
from tests.support.helpers import TEST_DRIVE_MENU_KEYS, make_trained_run
from tests.support.legibility import assert_text_is_legible


def make_env_options(env_name, **overrides):
    return {"env": f"tests.support.env_variants:{env_name}", "batch": 4, **overrides}


@pytest.mark.parametrize(
    "env_name", ["Faulty", "SeedsNumpy", "InFractions", "Thrifty", "Hinted", "Game"]
)
def test_each_rendered_frame_matches_its_step(workers, env_name):
    """Each env encodes 50 × its floor in a colour channel. Train in a worker, since `Game` opens a window."""
    settings, episodes = workers.trainer.submit(
        train_one_update, make_env_options(env_name, min_steps=60)
    ).result()
    for episode in episodes[-3:]:
        for steps in ([0], list(range(1, len(episode) + 1)), [0, 1]):
            frames = workers.renderer.submit(
                frame_replay.render_frames, settings, episode, steps, (9, 9)
            ).result()
            colours = [frames[step][0, 0, :3].tolist() for step in steps]
            assert colours == [[0, 200, 50 * episode.trajectory[step, 0]] for step in steps]


def train_one_update(options):
    run = make_trained_run(1, **options)
    return run.settings, run.latest_update.episodes


def test_text_render_mode_is_displayed(launch):
    pilot = launch(paused=True, **make_env_options("InText")).press("n", "n").advance_time(0.3)
    floor = int(pilot.playhead.episode.trajectory[pilot.playhead.completed_step_count, 0])
    assert f"f l o o r {'# ' * floor}@" in pilot.get_text()


def test_final_screenshot_includes_env_frame(pgviz, tmp_path):
    flags = (
        "--env",
        "tests.support.env_variants:Lift",
        "--batch",
        2,
        "--screenshot",
        tmp_path / "a.png",
    )
    assert pgviz("--headless", "--speed", "turbo", "--updates", 3, *flags) == 0
    assert pygame.image.load(tmp_path / "a.png").get_at((520, 220))[1:3] == (200, 0)


def test_one_hot_observation_is_one_trace_of_decoded_values(launch):
    pilot = launch(paused=True, **make_env_options("Named")).press("n", "n").advance_time(0.3)
    floor = 10 + pilot.playhead.episode.trajectory[pilot.playhead.completed_step_count, :5].argmax()
    assert (text := pilot.get_text()).startswith(f"floor tired {floor} ")
    assert f"Chose {('descend', 'climb')[pilot.playhead.action]}" in text


def test_stage_lists_non_numeric_observations(launch):
    pilot = launch(paused=True, **make_env_options("WithSign")).press("n")
    assert "Left out, as not numbers: sign, lift part 0" in pilot.get_text()


def test_episode_length_is_shown_when_score_is_constant(launch):
    pilot = launch(paused=True, **make_env_options("RewardOnArrival", batch=100, gamma=0.8)).press(
        *"u" * 8
    )
    lengths = pilot.playhead.update.lengths
    assert f"episode length score 1 {lengths.mean():.3g}" in pilot.get_text()
    assert f"→ {lengths.mean():.3g}" in pilot.press("i").get_text()
    assert (
        find_length_curve(
            get_run_snapshot(make_trained_run(8, **make_env_options("Lift", batch=100)))
        )
        is None
    )


@pytest.mark.parametrize(
    "options",
    [
        make_env_options("Guarded"),
        make_env_options("Guarded", env_kwargs={"buttons": 9}),
        make_env_options("TwoLevers"),
    ],
    ids=["rows", "columns", "parts"],
)
def test_masked_action_is_marked_in_every_view(launch, options):
    pilot = launch(paused=True, **options).press("u", "n")
    assert "× not allowed" in pilot.get_text()
    assert "× not allowed" in pilot.press("i").get_text()
    assert_text_is_legible(pilot)
    assert pilot.press("c").get_text().count("×") == 2 - ("env_kwargs" in options)
    text = pilot.press(*TEST_DRIVE_MENU_KEYS).advance_time(0.3).get_text()
    assert "test drive" in text
    assert "× not allowed" in text


def test_multi_discrete_action_shows_joint_probability(launch):
    pilot = launch(paused=True, **make_env_options("TwoLevers")).press("u", "n")
    episode, step = pilot.playhead.episode, pilot.playhead.step
    first, second = episode.actions[step]
    probability_before, probability_after = (
        episode.probability[step],
        episode.probability_after[step],
    )
    assert (
        f"Chose ({first}, {second + 5}): {probability_before:.3f} → {probability_after:.3f}"
        in pilot.get_text()
    )


@pytest.mark.parametrize("options", [make_env_options("TwoLevers"), make_env_options("Guarded")])
def test_network_trace_matches_masked_policy(options):
    run = make_trained_run(3, **options)
    episode, choice_counts = run.latest_update.episodes[0], run.world.choice_counts
    trace = trace_network(run.latest_update, episode, 0, choice_counts)
    expected_policy = (
        np.delete(episode.policy_before[0], 2) if choice_counts else episode.policy_before[0]
    )
    assert trace.policy == pytest.approx(expected_policy, abs=1e-6)
    assert np.ptp(expected_policy[expected_policy > 0]) > 1e-4
    assert trace.gradients.any()
    assert not trace.gradients[~episode.masks[0]].any()
    for part in np.split(trace.gradients, choice_counts[:1]):
        assert part.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_incremental_redraw_is_small_and_leaves_no_stale_pixels(launch, monkeypatch, view):
    pilot = launch(view=view, **make_env_options("Lift")).advance_time(0.5)
    dirty_fractions, present_frame = [], pilot.window.present_frame

    def record_dirty_fraction(overlay):
        rects = pilot.window._canvas.dirty_rects
        dirty_fractions.append(
            max((rect.width * rect.height for rect in rects), default=0) / (1280 * 720)
        )
        present_frame(overlay)

    monkeypatch.setattr(pilot.window, "present_frame", record_dirty_fraction)
    for _ in range(2):
        for _ in range(16):
            pilot.run_frames(1, 1 / 30)
        incremental_pixels = np.array(pilot.loop.draw().surface.get_view())
        pilot.window.invalidate_canvas()
        assert np.array_equal(incremental_pixels, pilot.loop.draw().surface.get_view())
    assert np.median(dirty_fractions) < 0.04
