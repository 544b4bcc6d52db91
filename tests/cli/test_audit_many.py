"""Tests for `pgviz audit` with several submissions."""

import csv
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.file_trees import read_tree, write_tree
from tests.support.helpers import ROOT, wait_until

SAMPLE = ROOT / "docs/examples/assignment/submissions/student-1"
CORRECT_SOURCE = (SAMPLE / "train.py").read_text(encoding="utf-8")
HELPER_SOURCE = (SAMPLE / "returns.py").read_text(encoding="utf-8")
RUBRIC = """
[[requirement]]
name = "Correct"
points = 4
no_fault = true

[[requirement]]
points = 1.5
gamma = [0.9, 1]
baseline = true

[[requirement]]
name = "Learns"
points = 2
score = 35
steps = 2000
"""
# Each write uses a function that a module has bound before the fork.
WRITING_SOURCE = """
import bz2, os, sys, tarfile, tempfile, numpy as np, torch
assert open("data/a.txt").read() == "hello" and sys.argv[1:] == ["--seed", "3"]
torch.save(1, "model.pt")
assert torch.load("model.pt") == 1
np.savetxt("data/a.txt", [1])
assert np.loadtxt("data/a.txt") == 1
tarfile.open("model.pt", "w").close(), bz2.open("new.bz2", "w").close()
tempfile.NamedTemporaryFile(dir=".").close()
os.remove("../=1+1,é.py")
"""
RANDOM_SOURCE = """
import random, numpy as np, torch
raise SystemExit(f"{random.random()} {np.random.rand()} {torch.rand(1).item()}")
"""
SOURCES = {
    "=1+1,é.py": CORRECT_SOURCE.replace("loss = -", "loss = "),
    "returns.py": HELPER_SOURCE,
    "correct/train.py": WRITING_SOURCE + CORRECT_SOURCE,
    "correct/returns.py": HELPER_SOURCE,
    "correct/data/a.txt": "hello",
    "correct/model.pt": "trained",
    "crashes.py": "import os\nprint('last line')\nos._exit(3)",
    "empty/notes.txt": "",
    "floods.py": "import sys\nfor _ in range(999): print('flood' * 9999, file=sys.stderr)\n1 / 0",
    "random-1.py": RANDOM_SOURCE,
    "random-2.py": RANDOM_SOURCE,
}


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["path"]: row for row in csv.DictReader(file)}


def test_class_is_graded_with_isolated_submissions(report, tmp_path, monkeypatch, capfd):
    write_tree(directory := tmp_path / "class", SOURCES)
    (rubric := tmp_path / "rubric.toml").write_text(RUBRIC)
    monkeypatch.chdir(directory)
    expected_tree = read_tree(directory)

    outputs = "--csv", tmp_path / "grades.csv", "--feedback", tmp_path / "feedback"
    flags = "--rubric", rubric, "--cores", 1, *outputs
    result = report("audit", ".", "crashes.py", *flags, status=2, arguments=("--seed", 3))

    rows = read_rows(tmp_path / "grades.csv")
    assert [(path, row["status"], row["points"]) for path, row in rows.items()] == [
        ("'=1+1,é.py", "fault", "1.5"),
        ("correct/train.py", "ok", "7.5"),
        ("crashes.py", "failed", "0"),
        ("empty/", "failed", "0"),
        ("floods.py", "failed", "0"),
        ("random-1.py", "failed", "0"),
        ("random-2.py", "failed", "0"),
    ]
    faulty, correct = rows["'=1+1,é.py"], rows["correct/train.py"]
    assert "sign" in faulty["findings"].split()
    assert (correct["Correct"], correct["gamma 0.9 to 1, baseline"]) == ("4", "1.5")
    assert int(correct["steps"]) < 2000 <= int(faulty["steps"])
    assert read_tree(directory) == expected_tree

    submissions = {entry["path"]: entry for entry in result["submissions"]}
    assert submissions["correct/train.py"]["recovered"]["baseline"] == "running"
    first, second = (submissions[f"random-{n}.py"]["problem"].split()[4:7] for n in (1, 2))
    assert len({*first, *second}) == 6

    feedback = {path.name: path.read_text("utf-8") for path in (tmp_path / "feedback").iterdir()}
    assert len(feedback) == len(rows)
    assert "0/4 Correct: The audit found the fault sign." in feedback["1_1_é.py.txt"]
    assert all(text in feedback["crashes.py.txt"] for text in ("status 3", "last line"))
    assert feedback["floods.py.txt"].endswith("ZeroDivisionError: division by zero\n")
    assert len(feedback["floods.py.txt"]) < 5000
    output = "".join(capfd.readouterr())
    assert "correct/train.py: ok, 7.5 of 7.5 points" in output
    assert not any(text in output for text in ("floodflood", "last line"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux kills a script's subprocesses")
def test_interrupt_keeps_a_timed_out_row_and_leaves_nothing(tmp_path):
    # `sum` holds the GIL, so the process cannot exit on command.
    hanging_source = "import subprocess\nsubprocess.Popen(['sleep', '99'])\nsum(range(10**15))"
    write_tree(tmp_path, dict.fromkeys(("a.py", "b.py", "c.py"), hanging_source))
    flags = "--timeout", "1.5", "--cores", "1", "--csv", "grades.csv"
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        psutil.Popen(
            [sys.executable, ROOT / "main.py", "audit", "a.py", "b.py", "c.py", *flags],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": temp_directory},
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        assert b"1 of 3" in process.stderr.readline()
        wait_until(lambda: "sleep" in list_process_names(temp_directory))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
        leftovers = [path.name for path in Path(temp_directory).iterdir()]
        assert [name for name in leftovers if not name.startswith("torchinductor")] == []
        wait_until(lambda: not list_process_names(temp_directory))
    rows = read_rows(tmp_path / "grades.csv")
    assert "c.py" not in rows
    assert "timed out after 1.5 seconds" in rows["a.py"]["problem"]


def list_process_names(temp_directory):
    """Return the names of the running processes that have inherited `temp_directory`."""
    return [
        process.info["name"]
        for process in psutil.process_iter(["name", "environ"])
        if (process.info["environ"] or {}).get("TMPDIR") == temp_directory
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["a.py", "3"], "arguments must follow `--`"),
        (["a.py", "a.py.txt"], "not a .py or .ipynb file"),
        (["a.py", "--seed", "3"], "arguments must follow `--`"),
        (["empty"], "no entry script"),
        ([".", "--entry", "main.py"], "No script matches"),
        (["a.py", "--feedback", "."], "would overwrite a.py.txt"),
        (["a.py", "--rubric", "rubric", "--csv", "rubric"], "name the same file"),
        (["a.py", "--rubric", "none.toml"], "none.toml: No such file"),
    ],
)
@pytest.mark.usefixtures("in_tmp_directory")
def test_invalid_input_is_rejected(pgviz, tmp_path, capsys, arguments, expected_text):
    write_tree(tmp_path, {"a.py": "", "a.py.txt": "", "empty/.hidden.py": "", "rubric": RUBRIC})
    assert pgviz("audit", *arguments) == 2
    assert expected_text in capsys.readouterr().err
