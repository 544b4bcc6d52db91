"""Tests for `pgviz.training.rollouts`."""

from pgviz.runs.command_line import make_arguments
from tests.support.builders import QUEUE
from tests.support.helpers import make_trained_run


def test_min_steps_adds_rollouts_unless_batch_is_explicit(report):
    run = make_trained_run(2, env=QUEUE)
    assert run.settings.min_steps <= run.step_count / 2 < run.settings.min_steps + 4 * 16
    assert run.history.episode_count == run.step_count / 4
    assert make_trained_run(2, env=QUEUE, batch=4).history.episode_count == 8
    explicit_run = make_trained_run(2, env=QUEUE, batch=4, min_steps=run.settings.min_steps)
    arguments = [argument for argument in make_arguments(explicit_run, 2) if argument != "--paused"]
    assert (
        report("train", *arguments, "--updates", 0)["episodes"]
        == explicit_run.history.episode_count
    )
