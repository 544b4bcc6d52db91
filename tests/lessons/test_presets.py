"""Tests for `pgviz.lessons.presets`."""

import pytest

from pgviz.lessons.presets import load_presets


def test_published_preset_reproduces_published_run(launch):
    pilot = launch(speed="turbo").press("o", "return").run_frames(50)
    assert pilot.run.history.p[49, 0] == pytest.approx(0.5561, abs=5e-5)


@pytest.mark.parametrize("name", load_presets())
def test_every_preset_trains(report, name):
    assert report("train", "--preset", name, "--updates", 1)["steps"] > 0
