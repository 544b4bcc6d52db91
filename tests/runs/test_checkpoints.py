"""Tests for `pgviz.runs.checkpoints`."""

import tracemalloc

import numpy as np
import pytest

from pgviz.runs import checkpoints
from pgviz.training import jobs
from tests.support.helpers import make_trained_run


def test_thinning_bounds_checkpoint_count_and_spacing(monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_CHECKPOINTS", 8)
    state, store = make_trained_run(1).state, checkpoints.Checkpoints()
    for update in range(1, 1001):
        store = store.add_state_if_due(
            type(state)(update, state.policy, state.critic, state.running_baseline), 0.05
        )
    update_counts = [0, *(checkpoint.update_count for checkpoint in store.states), 1000]
    assert len(store.states) <= 8
    assert np.diff(update_counts).max() <= 256


def test_estimated_state_bytes_match_allocated_memory(workers):
    job = make_trained_run(1).make_job(1)
    workers.trainer.submit(jobs.run_training_job, job).result()
    tracemalloc.start()
    states = [workers.trainer.submit(jobs.run_training_job, job).result().state for _ in range(100)]
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes == pytest.approx(
        sum(map(checkpoints.estimate_state_bytes, states)), rel=0.25
    )
