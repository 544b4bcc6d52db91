"""Tests for `pgviz.analysis.sweep_results` and its figure."""

from xml.etree import ElementTree

import pytest

from pgviz.analysis.sweep import train_task
from pgviz.analysis.sweep_figure import plot_sweep, save_sweep_figure
from pgviz.analysis.sweep_results import SweepResults
from tests.support.sweeps import make_sweep

pytestmark = pytest.mark.usefixtures("in_tmp_directory")


def train_sweep(*axes, **flags):
    """Return the results of a sweep trained in this process, which avoids spawning workers."""
    sweep = make_sweep(*axes, **flags)
    for task in sweep.tasks:
        sweep.cells[task.cell_index].task_results[task.first_run] = train_task(task)
    return SweepResults(sweep)


def test_winner_requires_significant_difference():
    distinct_results = train_sweep("lr=0.00001,0.002", runs=10, updates=150)
    assert distinct_results.verdicts[0].startswith("Winner: lr=0.002.")
    assert "winner" in distinct_results.format_table().splitlines()[4]
    equal_results = train_sweep("goal=-13,-14", runs=10, updates=20)
    assert equal_results.verdicts[0].startswith("No winner: these runs cannot distinguish")
    assert "at least 3 runs" in train_sweep("lr=0.00001,0.002", runs=2, updates=9).verdicts[0]


def test_different_kl_penalties_are_not_ranked_together():
    assert "different tasks" in train_sweep("kl=0,1.5", env="words", updates=5).verdicts[0]


def test_different_tasks_are_ranked_separately():
    assert "different tasks" in train_sweep("env=corridor,bandit", updates=5).verdicts[0]
    results = train_sweep("env=corridor,bandit", "lr=0.001,0.01", updates=5)
    assert [verdict.split(":")[0] for verdict in results.verdicts] == [
        "With env=corridor",
        "With env=bandit",
    ]


@pytest.mark.parametrize("env", ["corridor", "cartpole"])
def test_step_limit_stops_each_run_at_first_update_that_reaches_it(env):
    results = train_sweep("batch=2,4", env=env, steps=300, runs=3)
    for cell in results.sweep.cells:
        assert all(curve.steps[-1] >= 300 for curve in cell.curves)
        assert any(curve.steps[-2] < 300 for curve in cell.curves)
        assert results.entries[cell].at_steps == 300


def test_user_text_is_escaped_in_figure_and_csv(tmp_path):
    name = "=$x_$.py"
    (tmp_path / name).write_text(
        "from pgviz.methods.reinforce import Reinforce\nclass Custom(Reinforce): pass\n"
    )
    results = train_sweep(f"method=reinforce,{name}:Custom", "update=summed", updates=3, runs=2)
    save_sweep_figure(results, tmp_path / "a.svg")
    assert f"method={name}:Custom" in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
    results.write_curves(tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines[0] == "method,setting_update,run,update,episodes,steps,mean_return,p"
    assert lines[-1].startswith(f"'{name}:Custom,summed,1,2,")


def test_heat_map_contains_score_of_each_combination():
    results = train_sweep("lr=0.001,0.01,0.1", "gamma=0.9,1", updates=5, runs=3)
    (axes,) = [axes for axes in plot_sweep(results).axes if axes.get_xlabel() == "lr"]
    scores = [results.entries[cell].score for cell in results.sweep.cells]
    assert axes.collections[0].get_array().T.ravel().tolist() == scores


def test_non_finite_combination_is_not_ranked(tmp_path):
    (tmp_path / "nan_policy.py").write_text(
        "from pgviz.methods.reinforce import Reinforce\nimport torch\n"
        "class Net(torch.nn.Linear):\n    def forward(self, x):\n"
        "        return super().forward(x) + (self.bias - self.bias).sqrt()\n"
    )
    results = train_sweep("policy=nan_policy.py:Net", env="cartpole", updates=2, runs=1)
    assert (results.entries, results.to_report()["status"]) == ({}, "non-finite")
    assert "non-finite: the weights" in results.format_table()
