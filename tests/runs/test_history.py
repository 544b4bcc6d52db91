"""Tests for `pgviz.runs.history`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgviz.records import UpdateMetrics
from pgviz.runs import loading
from pgviz.runs.changes import Change
from pgviz.runs.history import History
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible


@pytest.mark.parametrize(("change_update", "updates"), [(0, 100), (200, 550)])
def test_non_terminating_policy_is_not_collapsed_with_positive_step_reward(change_update, updates):
    run = make_trained_run(updates, runs=9, changes=[Change(change_update, "reward_shift", 2)])
    assert np.median(run.history.returns[-1]) == -1000
    assert np.median(np.abs(run.history.p[-1] - 0.5)) > 0.495
    assert run.status == "ok"
    assert not run.collapsed.any()


def test_reward_shift_that_preserves_optimal_policy_can_cause_collapse():
    run = make_trained_run(50, runs=40, env="bandit", reward_shift=100)
    assert 5 < run.collapsed.sum() == (run.history.p[-1] < 0.005).sum()


@pytest.mark.parametrize("p", [0, 1])
def test_deterministic_policy_is_truncated_and_collapsed(p):
    run = make_trained_run(2, changes=[Change(0, "p", p)], entropy=0.1)
    episode = run.latest_update.episodes[0]
    assert (run.status, run.p, len(episode), episode.terminated) == ("collapsed", p, 1000, False)


def test_cartpole_collapses_with_large_learning_rate():
    assert make_trained_run(12, env="cartpole", lr=5).status == "collapsed"


@given(st.lists(st.tuples(st.integers(1, 70), st.integers(0, 20)), min_size=1, max_size=30))
def test_solved_at_uses_shortest_window_with_100_episodes(updates):
    history, expected = History(goal=10, run_count=1), -1
    for update_count, (batch, mean) in enumerate(updates, 1):
        history.extend(
            UpdateMetrics(
                np.array([[batch * mean]], float),
                np.zeros((0, 1)),
                np.array([batch]),
                np.array([1]),
                np.zeros((1, 1)),
            )
        )
        for start in reversed(range(update_count)):
            if (episode_count := sum(n for n, _ in updates[start:update_count])) >= 100:
                if (
                    expected < 0
                    and sum(n * m for n, m in updates[start:update_count]) >= 10 * episode_count
                ):
                    expected = update_count - 1
                break
    assert history.solved_at[0] == expected


@pytest.mark.parametrize(
    "flags",
    [
        "--env MountainCar-v0 --max-steps 30",
        '--env MountainCar-v0 --env-kwargs {"max_episode_steps":20}',
        "--env pendulum --max-steps 20 --hold",
        "--max-steps 12 --start-p 0.001 --batch 20",
    ],
)
def test_truncated_episodes_do_not_count_as_solved(report, capsys, tmp_path, flags):
    line = "train", *flags.split(), "--until-solved", "--updates", 8, "--save", tmp_path / "a.pgviz"
    assert not report(*line, status=1)["runs"][0]["solved"]
    assert "only because the step limit" in capsys.readouterr().err
    assert not loading.load_run_trees(tmp_path / "a.pgviz")[0].run.history.is_solved


def test_unreached_step_limit_does_not_affect_solved_at():
    default_run, limited_run = (
        make_trained_run(200, start_p=0.55, max_steps=limit) for limit in (1000, 200)
    )
    assert limited_run.history.solved_at == default_run.history.solved_at > 0


def test_reward_beyond_default_step_limit_does_not_count_as_solved():
    run = make_trained_run(40, env="cartpole", max_steps=1500, until_solved=True, lr=0.1, batch=100)
    assert run.history.is_solved
    assert np.minimum(run.latest_update.lengths, 500).mean() >= 475


def test_window_shows_step_limit_as_reason_for_not_solved(launch):
    pilot = launch(speed="turbo", max_steps=12, batch=64).run_frames(3)
    assert "not solved: step limit" in pilot.get_text()
    assert_text_is_legible(pilot)
