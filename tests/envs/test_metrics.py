"""Tests for `pgviz.envs.metrics`."""

import csv

import pytest

from pgviz.runs import loading
from tests.support.builders import SAMPLE_ENVS


def test_info_metrics_are_in_report_csv_and_saved_file(report, tmp_path):
    flags = "--env", f"{SAMPLE_ENVS}:Delivery", "--batch", 8, "--updates", 4
    outputs = "--csv", tmp_path / "a.csv", "--save", tmp_path / "a.pgviz"
    (run,) = report("train", *flags, *outputs)["runs"]
    expected = {"=cost": [3] * 4, "update": [7] * 4, "is_success": run["returns"]}
    assert run.get("metrics") == expected
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["is_success"]) for row in rows] == run["returns"]
    assert (rows[3]["'=cost"], rows[3]["info_update"], rows[3]["update"]) == ("3.0", "7.0", "3")
    history = loading.load_run_trees(tmp_path / "a.pgviz", None)[0].run.history
    assert {name: values.tolist() for name, values in history.metrics.items()} == expected
    assert history.copy_prefix(2).metrics["is_success"].tolist() == run["returns"][:2]


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_success_rate_is_displayed(launch, view):
    pilot = launch(env=f"{SAMPLE_ENVS}:Delivery", batch=8, paused=True, view=view).press("u")
    assert f"success rate {pilot.run.history.returns[0, 0]:.0%}" in pilot.get_text()
    assert "info[=cost] 3" in pilot.get_text()
