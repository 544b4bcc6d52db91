"""Tests for `pgviz.analysis.report`."""

import csv
import json

import pytest

from pgviz.cli import commands


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_report_with_bom_and_crlf_replays(report, tmp_path, encoding):
    original = report("train", "--updates", 4, "--seed", 3)
    (tmp_path / "edited.json").write_text(json.dumps(original, indent=1), encoding, newline="\r\n")
    assert report("train", "--replay", tmp_path / "edited.json")["runs"] == original["runs"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "not a pgviz report"),
        ('{"settings": {"gama": 1}}', "Did you mean 'gamma'"),
        ('{"settings": {}, "changes": [{"update": 9, "setting": "lr", "value": -1}]}', "--lr"),
        (
            '{"settings": {}, "changes": [{"update": 9, "setting": "env", "value": "x"}]}',
            "--env cannot change",
        ),
        (
            '{"settings": {}, "changes": [{"update": 9, "setting": "p", "value": 2}]}',
            "p must be a number from 0 to 1, got 2",
        ),
    ],
)
def test_invalid_report_is_rejected_before_training(text, cause, capsys, tmp_path):
    (tmp_path / "bad.json").write_text(text)
    assert commands.run_command_line(["train", "--replay", str(tmp_path / "bad.json")]) == 2
    assert cause in capsys.readouterr().err


def test_csv_has_one_row_per_update_and_run(report, tmp_path):
    result = report("train", "--runs", 2, "--updates", 3, "--csv", tmp_path / "curve.csv")
    rows = list(csv.DictReader((tmp_path / "curve.csv").read_text().splitlines()))
    assert [float(row["mean_return"]) for row in rows] == [
        r for run in result["runs"] for r in run["returns"]
    ]
    assert float(rows[-1]["p"]) == result["runs"][1]["p"]
