"""Tests for `pgviz.analysis.sweep_grid`."""

import pytest

from pgviz.analysis.sweep_grid import split_values
from tests.support.sweeps import make_sweep

pytestmark = pytest.mark.usefixtures("in_tmp_directory")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (" 0.1, 0.2,", ["0.1", "0.2"]),
        ("[64,64],32,8x8", ["[64,64]", "32", "8x8"]),
        ("5,7;none", ["5,7", "none"]),
        ('{"a": 1, "b": [2, 3]},a=2', ['{"a": 1, "b": [2, 3]}', "a=2"]),
    ],
)
def test_values_can_contain_commas(text, values):
    assert split_values(text) == values


def test_invalid_and_duplicate_combinations_are_skipped_with_warning(capsys):
    grid = make_sweep("baseline=none,batch", "batch=1,4").grid
    assert len(grid.combinations) == 3
    assert "baseline=batch batch=1 is invalid" in capsys.readouterr().err
    grid = make_sweep("method=reinforce,ppo", "Clip=0.1,off").grid
    labels = ["method=reinforce", "method=ppo clip=0.1", "method=ppo clip=off"]
    assert [combination.label for combination in grid.combinations] == labels
    assert "method=reinforce does not read clip" in capsys.readouterr().err


def test_custom_method_hyperparameter_can_be_varied(tmp_path):
    (tmp_path / "custom.py").write_text(
        "from pgviz.learning.method import Knob\nfrom pgviz.methods.reinforce import Reinforce\n"
        "class Custom(Reinforce):\n    knobs = {'boost': Knob('boost', (1, 2, 3), 1)}\n"
    )
    sweep = make_sweep("method=reinforce,custom.py:Custom", "boost=2,3")
    assert [combination.values.get("boost") for combination in sweep.grid.combinations] == [
        None,
        "2",
        "3",
    ]
