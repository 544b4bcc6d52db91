"""Tests for `pgviz.cli.audit`."""

import json
from contextlib import suppress

import pytest

import pgviz
from tests.support.fault_injection import SCRIPT_DIRECTORY, execute_source, read_script_source
from tests.support.helpers import ROOT
from tests.support.script_processes import use_forked_scripts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def forked_scripts(monkeypatch):
    """tests/auditing/test_scratch.py audits a script in a new interpreter."""
    use_forked_scripts(monkeypatch)


def test_readme_matches_example_audit_output(pgviz, capsys):
    assert pgviz("audit", ROOT / "docs/examples/my_reinforce.py") == 1
    output_lines = capsys.readouterr().out.splitlines()
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert all(map(str.strip, (output_lines[0], output_lines[2])))
    assert output_lines[0] in readme
    assert output_lines[2] in readme


def test_script_receives_arguments_and_stdout_and_stops_without_running_finally(
    report, tmp_path, capfd
):
    (tmp_path / "sibling.py").write_text("WORD = 'hello'")
    source = read_script_source("vector_ppo").replace("\n", "\n    ")
    (script := tmp_path / "my script.py").write_text(
        f"import sibling\nprint(sibling.WORD, __name__)\ntry:\n    {source}\nfinally:\n    print('saved')",
        encoding="utf-8-sig",
    )
    result = report("audit", script, "--updates", 2, arguments=(1, 1000, "--clip", 0.05))
    assert (result["status"], result["updates"], result["recovered"]["clip"]) == ("ok", 2, 0.05)
    output = capfd.readouterr().out
    assert "hello __main__" in output
    assert "saved" not in output


@pytest.mark.parametrize(("large_step_count", "expected_count"), [(100, 1), (200, 0)])
def test_long_analysis_is_announced(pgviz, monkeypatch, capfd, large_step_count, expected_count):
    monkeypatch.setattr("pgviz.cli.audit.LARGE_STEP_COUNT", large_step_count)
    assert pgviz("audit", SCRIPT_DIRECTORY / "vector_ppo.py", "--updates", 2, "--", 1, 1000) == 0
    assert capfd.readouterr().err.count("the analysis can take") == expected_count


def test_reruns_start_from_the_original_files_and_modules(report, tmp_path, in_tmp_directory):
    (tmp_path / "counter.py").write_text("runs = []")
    setup = "import counter, os\nos.mkdir('results')\ncounter.runs.append(1)\nassert counter.runs == [1]\n"
    compiled = "optimizer = ", "policy = torch.compile(policy)\noptimizer = "
    (tmp_path / "s.py").write_text(setup + read_script_source("per_episode", *compiled))
    result = report("audit", "s.py", arguments=(0, 3))
    assert (result["status"], result["checks"]) == ("ok", ["credit", "episode boundaries"])


ASYNC_SOURCE = """
import time
import gymnasium as gym
import torch

class SlowStart(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)

def make_env():
    time.sleep(2 * (multiprocessing.parent_process() is not None))
    return SlowStart(gym.make("CartPole-v1"))

import multiprocessing
envs = gym.vector.AsyncVectorEnv([make_env] * 2, context="fork", autoreset_mode="Disabled")
import cloudpickle
assert b"pgviz" not in cloudpickle.dumps(SlowStart)
policy = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(policy.parameters(), 0.01)
states, _ = envs.reset(seed=0)
for _ in range(2):
    transitions = []
    for _ in range(25):
        distribution = torch.distributions.Categorical(logits=policy(torch.tensor(states)))
        actions = distribution.sample()
        states, rewards, dones, _, _ = envs.step(actions.numpy())
        transitions.append((distribution.log_prob(actions), rewards, dones))
        if dones.any():
            states, _ = envs.reset(options={"reset_mask": dones})
    loss = returns = 0
    for log_probs, rewards, dones in reversed(transitions):
        returns = rewards + 0.9 * returns * ~dones
        loss -= (log_probs * torch.tensor(returns)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def test_slow_workers_with_a_custom_wrapper_and_manual_resets_are_traced(report, tmp_path):
    (script := tmp_path / "s.py").write_text(ASYNC_SOURCE)
    result = report("audit", script, "--patience", 1)
    assert (result["status"], result["recovered"]["gamma"], result["skipped_checks"]) == (
        "ok",
        0.9,
        [],
    )


NO_TORCH_SOURCE = """
import gymnasium
env = gymnasium.make("CartPole-v1")
env.reset()
env.step(0)
"""


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        (
            "import time\ntime.sleep(99)",
            "no `step()` or `backward()` call for 1 seconds (s.py, line 2)",
        ),
        ("import os\nos._exit(3)", "exited unexpectedly with status 3"),
        (
            "import torch\nwhile True:\n    torch.ones(1, requires_grad=True).backward()",
            "without a step in a Gymnasium environment",
        ),
    ],
    ids=["hangs", "crashes", "own environment"],
)
def test_hang_or_crash_is_reported(report, tmp_path, source, expected_text):
    (script := tmp_path / "s.py").write_text(source)
    assert expected_text in report("audit", script, "--patience", 1, status=2)["problem"]


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("\nraise ValueError('oh')", "raised ValueError (script.py, line 2): oh."),
        (
            "import io, sys\nsys.stdin = io.StringIO()\ninput()",
            "called input() (script.py, line 3)",
        ),
        ("raise SystemExit(4)", "exited with 4"),
        (NO_TORCH_SOURCE, "nothing from torch"),
        ("pass", "took no step"),
        ("import no_such_package.module", "needs `no_such_package` (script.py, line 1)"),
    ],
    ids=["raises", "reads stdin", "exits", "no torch", "no env", "missing package"],
)
def test_untraceable_script_is_reported(source, expected_text, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with suppress(ValueError, EOFError, SystemExit, ImportError), pgviz.audit() as result:
        execute_source(source)
    assert (result.status, expected_text in repr(result)) == (2, True)
    json.dumps(result.report, allow_nan=False)


def test_invalid_script_or_report_path_is_rejected(pgviz, tmp_path, capsys):
    assert pgviz("audit", tmp_path / "none.py") == 2
    assert "was not found" in capsys.readouterr().err
    assert (
        pgviz("audit", SCRIPT_DIRECTORY / "tabular.py", "--report", SCRIPT_DIRECTORY / "tabular.py")
        == 2
    )
