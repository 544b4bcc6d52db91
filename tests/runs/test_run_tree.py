"""Tests for `pgviz.runs.run_tree`."""

import weakref

import pytest
from numpy.testing import assert_array_equal

from pgviz.runs import checkpoints, run_tree, saving
from pgviz.views.scene import SeekUpdate
from tests.support.builders import assert_same_runs
from tests.support.helpers import make_trained_run

REWIND_CASES = [
    {"env": "corridor", "method": "reinforce"},
    {"env": "cartpole", "method": "actor-critic"},
    {"env": "bandit", "method": "ppo", "epochs": 2},
    {"env": "lake", "method": "actor-critic"},
    {"env": "pendulum", "method": "ppo", "epochs": 2},
    {"env": "Acrobot-v1", "method": "reinforce"},
]
"""Each environment once and each method twice. `test_saving.py` resumes every pair."""


def test_previous_run_is_first_inactive_branch_after_opening_file(launch, tmp_path):
    saving.save_snapshot(
        [[make_trained_run(2, seed=seed) for seed in range(1, 14)]], tmp_path / "branches.pgviz"
    )
    pilot = launch(speed="turbo").run_frames(40).press("space")
    previous_run = pilot.run
    assert (
        len(pilot.drop_file(tmp_path / "branches.pgviz").app.session.run_tree.inactive_branches)
        == 13
    )
    assert pilot.press("g").run is previous_run


def test_cheapest_inactive_branch_is_evicted_with_warning(launch, monkeypatch, capsys):
    monkeypatch.setattr(run_tree, "MAX_INACTIVE_BYTES", 3 * run_tree.MIN_BRANCH_BYTES)
    pilot = launch(paused=True)
    for updates in (9, 2, 5, 3):
        pilot.press(*"u" * updates, "shift+r")
    assert [branch.update_count for branch in pilot.app.session.run_tree.inactive_branches] == [
        9,
        5,
        3,
    ]
    assert "least training time was deleted: seed 1" in pilot.get_text()
    pilot.press("u", "shift+r")
    assert [branch.update_count for branch in pilot.app.session.run_tree.inactive_branches] == [
        9,
        5,
        3,
    ]
    assert capsys.readouterr().err.count("was deleted") == 2


def test_short_fork_does_not_inherit_full_training_time():
    run = make_trained_run(50, chunk_size=1)
    run.train_seconds = 1000
    assert run.copy_at_checkpoint(2).train_seconds < 50


@pytest.mark.parametrize(
    "overrides", REWIND_CASES, ids=lambda overrides: f"{overrides['env']}-{overrides['method']}"
)
def test_rewind_and_retraining_reproduce_original_run(launch, overrides):
    pilot = launch(paused=True, max_steps=25, batch=3, **overrides).press("u", "up", "u")
    original_episode = pilot.playhead.episode
    original = pilot.press("u", "down", "u").run
    recomputed_episode = pilot.press("shift+left", "shift+left").run_frames(2).playhead.episode
    assert pilot.run.update_count == 2
    for name in ("observations", "actions", "weights", "probability_after"):
        assert_array_equal(getattr(recomputed_episode, name), getattr(original_episode, name))
    assert_same_runs(pilot.press("u", "u").run, original)
    assert (pilot.run.divergence_update, pilot.app.session.run_tree.inactive_branches) == (None, [])


def test_hyperparameter_change_forks_and_preserves_original_as_inactive_branch(launch):
    pilot = launch(speed="turbo").run_frames(30)
    original = pilot.run
    plot = pilot.find_plot(SeekUpdate)
    pilot.click((plot.map_x(9), plot.box.centre[1]))
    assert (pilot.playhead.update.number, pilot.app.speed_control.is_paused) == (9, True)
    fork = pilot.press("up", "space").run_frames(40).run
    assert_array_equal(fork.history.p[:10], original.history.p[:10])
    assert fork.history.p[10] != original.history.p[10]
    assert pilot.press("g").run is original
    assert pilot.press("g").run is fork


def test_rewind_and_restart_can_be_undone(launch):
    pilot = launch(speed="turbo").run_frames(20).press("space")
    original = pilot.run
    assert_same_runs(pilot.press("home", "end").run, original)
    assert_same_runs(pilot.press("shift+r", "u", "ctrl+z").run, original)


def test_old_inactive_branches_are_pruned_and_restored_exactly(launch, monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoints.__init__, "__defaults__", ((), 1e-9, 0.0))
    monkeypatch.setattr(run_tree, "OLD_CHECKPOINT_BYTES", 80_000)
    monkeypatch.setattr(run_tree, "OLD_CHECKPOINT_SPACING", 0)
    pilot = launch(speed="turbo").run_frames(60).press("space")
    first_run, weights = pilot.run, pilot.run.latest_update.episodes[0].weights
    live_states = weakref.WeakSet(first_run.checkpoints.states)
    assert len(live_states) == 60
    pilot.press("shift+r", "u", "shift+r", "u", "shift+r", "u")
    assert first_run.latest_update is None
    assert 4 < len(first_run.checkpoints.states) <= 80_000 // checkpoints.STATE_OVERHEAD_BYTES
    assert set(live_states) == set(first_run.checkpoints.states)
    assert_same_runs(pilot.press("g", "g", "g").run_frames(1).run, first_run)
    assert_array_equal(pilot.playhead.episode.weights, weights)


def test_unseeded_env_is_reported_as_diverged(launch):
    overrides = {
        "env": "tests.support.configurable_env:Odd-v0",
        "env_kwargs": {"fault": "unseeded"},
        "batch": 2,
    }
    pilot = launch(paused=True, **overrides).press("u", "u", "u")
    original = pilot.run
    assert "not the original" in pilot.press("end").get_text()
    assert pilot.press("g").run is original
