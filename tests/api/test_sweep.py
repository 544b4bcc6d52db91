"""Tests for `pgviz.sweep`."""

import pickle
import subprocess
import sys
import threading
from types import ModuleType

import pytest

import pgviz as package
from pgviz.workers.pool import serialize_user_code
from tests.support.helpers import ROOT
from tests.support.sweeps import COIN_ENV_SOURCE

pytestmark = pytest.mark.usefixtures("in_tmp_directory")


SCRIPT = """
import torch, pgviz
from pgviz.methods.reinforce import Reinforce

print("started")
class Net(torch.nn.Linear): pass
class Custom(Reinforce): pass
gym.register("Coin-v0", Coin)

common = dict(policy=Net, method=Custom, runs=2, updates=3, batch=4)
result = pgviz.sweep({"env": [Coin, "Coin-v0"], "lr": np.array([0.1])}, cores=1, **common)
for entry, env in zip(result.report["sweep"], (Coin, "Coin-v0"), strict=True):
    assert entry["runs"] == pgviz.train(env=env, lr=0.1, **common).report["runs"]
assert result.winner is None and "Coin-v0" in repr(result)
"""


def test_script_with_custom_classes_requires_no_main_guard(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(COIN_ENV_SOURCE + SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "started\n"), process.stderr


def test_class_from_module_without_file_is_pickled_by_value(monkeypatch):
    monkeypatch.setitem(sys.modules, "dynamic_module", module := ModuleType("dynamic_module"))
    exec(COIN_ENV_SOURCE, vars(module))
    monkeypatch.setattr(
        "pgviz.plugins.user_code.registered_objects", {"dynamic_module:Coin": module.Coin}
    )
    code = serialize_user_code(())
    module.Coin.lock = threading.Lock()
    with pytest.raises(ValueError, match=r"Failed to pickle .+ for a worker process"):
        serialize_user_code(())
    monkeypatch.delitem(sys.modules, "dynamic_module")
    assert pickle.loads(code)[0]["dynamic_module:Coin"]().mode == "ok"


@pytest.mark.parametrize("vary", [{"lr": 0.1}, {"seed": range(10**12)}, {}, {"lr": [11]}])
def test_invalid_grid_raises_value_error(vary):
    with pytest.raises(ValueError, match=r"vary|limit|lr"):
        package.sweep(vary)
