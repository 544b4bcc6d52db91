"""Tests for `pgviz.training.trainer`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pgviz.records import Parameters
from pgviz.runs.changes import Change
from pgviz.training.trainer import run_training_job
from tests.support.helpers import make_trained_run


def test_corridor_runs_converge_near_optimal_p():
    final_p = make_trained_run(400, runs=100).history.p[-1]
    assert (np.abs(final_p - 0.586) < 0.1).sum() >= 80


@pytest.mark.parametrize(("seed", "baseline"), [(0, "batch"), (2, "value")])
def test_cartpole_is_solved(seed, baseline):
    assert make_trained_run(
        300, env="cartpole", seed=seed, baseline=baseline, until_solved=True
    ).history.is_solved


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_results_are_independent_of_job_size(env):
    changes = [Change(2, "lr", 0.02), Change(4, "baseline", "value"), Change(4, "batch", 3)]
    unchunked, chunked = (
        make_trained_run(7, changes=changes, chunk_size=chunk, env=env) for chunk in (7, 1)
    )
    assert_array_equal(unchunked.history.returns, chunked.history.returns)
    assert_array_equal(unchunked.state.policy.theta, chunked.state.policy.theta)


def test_change_takes_effect_at_its_update_index():
    unchanged, changed = (
        make_trained_run(6).history.p,
        make_trained_run(6, changes=[Change(3, "lr", 0.01)]).history.p,
    )
    assert_array_equal(unchanged[:3], changed[:3])
    assert unchanged[3] != changed[3]


def test_held_updates_count_no_steps():
    run = make_trained_run(5, changes=[Change(2, "hold", True)])
    assert run.step_count == -run.history.returns[:2].sum()
    assert np.ptp(run.history.p[1:]) == 0


def test_non_finite_weights_stop_run_at_last_finite_update():
    run = make_trained_run(3, env="cartpole")
    huge_parameters = Parameters.from_theta(np.full_like(run.state.policy.theta, 3e38))
    run.state = last_state = replace(run.state, policy=huge_parameters)
    run.apply_progress(run_training_job(run.make_job(5)))
    assert (run.status, run.update_count, run.state) == ("non-finite", 3, last_state)
