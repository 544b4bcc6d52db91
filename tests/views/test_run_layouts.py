"""Tests for `pgviz.views.run_layouts`."""

import pytest

from pgviz.worlds import WORLD_NAMES

MAIN_PANELS = "Action probabilities", "Gradient sign", "Return against the baseline"


@pytest.mark.parametrize("env", WORLD_NAMES)
def test_stage_shows_main_panels_and_instruments_view_adds_learning_curve(launch, env):
    overrides = {"epochs": 1} if env == "pendulum" else {}
    pilot = launch(env=env, paused=True, batch=2, max_steps=20, **overrides).press("u")
    text = pilot.get_text()
    assert all(title in text for title in MAIN_PANELS)
    assert "Learning curve" not in text
    pilot.app.appearance.view = "instruments"
    assert "Learning curve" in pilot.get_text()


def test_view_flag_changes_screenshot_but_not_run(report, tmp_path):
    screenshot_paths = [tmp_path / f"{view}.png" for view in ("stage", "instruments")]
    runs = [
        report("--headless", "--updates", 2, "--view", path.stem, "--screenshot", path)["runs"]
        for path in screenshot_paths
    ]
    assert runs[0] == runs[1]
    assert screenshot_paths[0].read_bytes() != screenshot_paths[1].read_bytes()
