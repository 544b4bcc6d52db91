"""Tests for `pgviz.workers.worker`."""

import random
import threading

from tests.support.builders import assert_same_runs
from tests.support.helpers import make_trained_run, use_preloaded_workers


def test_killed_trainer_restarts_with_identical_results(launch, monkeypatch):
    """Kill the trainer twice. `benchmarks/endurance.py` kills it twenty times."""
    use_preloaded_workers(monkeypatch)
    pilot, rng = launch(speed="turbo", env="cartpole", max_steps=40).run_frames(2), random.Random(0)
    for _ in range(2):
        kill_timer = threading.Timer(rng.uniform(0, 0.02), pilot.app.workers.trainer.process.kill)
        kill_timer.start()
        pilot.run_frames(3)
        kill_timer.join()
        assert "was restarted" in pilot.run_frames(3).get_text()
    assert_same_runs(
        pilot.run, make_trained_run(pilot.run.update_count, env="cartpole", max_steps=40)
    )
