"""Tests for `pgviz.plugins.user_errors`."""

import atexit
import builtins
import re
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.support.helpers import use_preloaded_workers

ENV_SOURCE = """\
import gymnasium as gym
import {library}

class Walk(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        {library}.fail()
"""
NOTEBOOK_CELLS = (
    "import pgviz\nfrom torch import nn\nlazy import torch.nn.functional as F",
    "class Broken(nn.Linear):\n    def forward(self, x):\n        return super().forward(x.T)",
    "class Lazy(nn.Linear):\n    def forward(self, x):\n        return F.elu(super().forward(x))",
)


@pytest.mark.usefixtures("isolated_imports")
@pytest.mark.parametrize(
    ("directory", "library"), [(".local/lib/site-packages", "user_site"), ("target", "targeted")]
)
def test_package_outside_venv_is_not_user_code(
    pgviz, tmp_path, monkeypatch, capsys, directory, library
):
    (root := tmp_path / directory).mkdir(parents=True)
    (root / f"{library}.py").write_text("def fail():\n    1 / 0")
    (root / f"{library}-1.dist-info").mkdir()
    (root / f"{library}-1.dist-info/RECORD").write_text(f"{library}.py,,\n")
    monkeypatch.syspath_prepend(root)
    (tmp_path / f"walk_{library}.py").write_text(ENV_SOURCE.format(library=library))
    assert pgviz("train", "--env", f"walk_{library}.py") == 2
    assert f"(walk_{library}.py, line 8): ZeroDivisionError" in capsys.readouterr().err


@pytest.fixture
def run_cell(tmp_path, monkeypatch, clean_code_caches):
    """A function that returns the value of a cell, which runs after `NOTEBOOK_CELLS`."""

    def write_cell_file(raw_code, transformed_code, number):
        """Give each cell a numbered file, as a Jupyter kernel does."""
        (path := tmp_path / f"{127502616 + number}.py").write_text(raw_code)
        return str(path)

    def run_in_shell(source):
        result = shell.run_cell(source, store_history=True)
        result.raise_error()
        return result.result

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    builtin_names = set(vars(builtins))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.compile.get_code_name = write_cell_file
    for source in NOTEBOOK_CELLS:
        run_in_shell(source)
    yield run_in_shell
    atexit.unregister(shell.atexit_operations)
    InteractiveShell.clear_instance()
    for name in vars(builtins).keys() - builtin_names:
        delattr(builtins, name)


def test_notebook_error_reports_cell(run_cell):
    with pytest.raises(ValueError, match=r"\(cell In\[2\], line 3\): RuntimeError"):
        run_cell("pgviz.train(env='cartpole', policy=Broken)")


def test_sweep_runs_a_class_with_a_lazy_import_and_reports_the_cell_of_an_error(
    run_cell, monkeypatch
):
    use_preloaded_workers(monkeypatch)
    flags = "env='cartpole', runs=1, updates=1, cores=1"
    output = run_cell(f"str(pgviz.sweep({{'policy': [Lazy, Broken]}}, {flags}))")
    assert re.search(r"failed: .*\(cell In\[2\], line 3\): RuntimeError", output)
    assert re.search(r"(?m)^ +1 +Lazy +\d", output)
