"""Tests for the `pgviz sweep` command."""

import csv
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.helpers import use_preloaded_workers

pytestmark = pytest.mark.usefixtures("in_tmp_directory")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "requires a setting to vary"),
        ("--vary lr", "requires NAME=A,B"),
        ("--vary lr=", "has no values"),
        ("--vary gama=1", "Did you mean 'gamma'"),
        ("--vary lr=0.1,fast --vary batch=1,2", "Invalid value for --lr: 'fast'"),
        ("--vary lr=0.01,1e-2", "duplicate value 0.01"),
        ("--vary lr=0.1,1 --lr 2", "specified twice"),
        ("--vary clip=0.1,0.2", "--clip has no effect in this sweep: --clip requires --method ppo"),
        ("--vary lr=0.1,1 --epochs 2", "--epochs has no effect"),
        ("--vary batch=1,2 --baseline batch", "batch=1 is invalid"),
        ("--vary lr=0.1,1 --runs 6000", "10,000 runs"),
        ("--vary lr=0.1,1 --runs 11 --updates 1000000", "20,000,000 updates"),
        (" ".join(f"--vary {name}=1,2,3,4,5,6,7" for name in ("lr", "seed", "batch")), "343 comb"),
        ("--vary lr=0.1,1 --out a.csv", "must end in .png"),
        ("--vary lr=0.1,1 --csv same --report same", "the same file"),
    ],
)
def test_invalid_grid_is_rejected_before_training(pgviz, capsys, monkeypatch, line, message):
    monkeypatch.setattr("pgviz.analysis.sweep.Pool", None)
    assert pgviz("sweep", *line.split()) == 2
    assert message in capsys.readouterr().err


def test_sweep_results_match_train_in_all_outputs(report, tmp_path, capsys, monkeypatch):
    use_preloaded_workers(monkeypatch)
    common_flags = "--env", "cartpole", "--runs", 3, "--updates", 3, "--seed", 7, "--batch", 4
    grid = "--vary", "method=reinforce,ppo", "--vary", "hidden=8,[8,4]"
    sweep_report = report(
        "sweep", *common_flags, *grid, "--cores", 2, "--csv", "a.csv", "--out", "a.svg"
    )
    captured = capsys.readouterr()
    assert "rank" in captured.out and "of 4 combinations have finished" in captured.err
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    pairs = [(method, hidden) for method in ("reinforce", "ppo") for hidden in ("8", "8,4")]
    for entry, (method, hidden) in zip(sweep_report["sweep"], pairs, strict=True):
        train_report = report("train", *common_flags, "--method", method, "--hidden", hidden)
        assert (entry["settings"], entry["runs"]) == (
            train_report["settings"],
            train_report["runs"],
        )
        entry_rows = [row for row in rows if (row["method"], row["hidden"]) == (method, hidden)]
        returns = [score for run in train_report["runs"] for score in run["returns"]]
        assert [float(row["mean_return"]) for row in entry_rows] == returns
        assert (
            sum(int(row["steps"]) for row in entry_rows if row["update"] == "2")
            == train_report["steps"]
        )
        assert entry["standing"]["score"] == pytest.approx(np.mean(returns))
    labels = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert {"Environment steps", "Mean score", "method=ppo", "hidden"} <= labels
