"""Tests for `pgviz.training.tensorboard_log`."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.builders import SAMPLE_ENVS


@pytest.mark.parametrize(
    ("command", "log_directory"),
    [(["train"], ""), (["--headless", "--speed", "turbo"], ""), (["train", "--runs", 2], "run-1")],
)
def test_tensorboard_log_has_returns_and_metrics(report, tmp_path, command, log_directory):
    flags = "--env", f"{SAMPLE_ENVS}:Delivery", "--batch", 8, "--updates", 3
    run = report(*command, *flags, "--tensorboard", tmp_path / "logs/a")["runs"][-1]
    events = EventAccumulator(str(tmp_path / "logs/a" / log_directory)).Reload()
    for tag in ("mean_return", "metrics/is_success"):
        assert [(event.step, event.value) for event in events.Scalars(tag)] == [
            *enumerate(run["returns"])
        ]
