"""Tests for the rubric, submission search and feedback names of `pgviz.auditing.grading`."""

import json
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from pgviz.auditing.grading.gradebook import assign_feedback_paths
from pgviz.auditing.grading.rubric import Scorecard, parse_rubric
from pgviz.auditing.grading.submissions import Submission, find_submissions
from pgviz.auditing.traces import UpdateStats
from pgviz.auditing.verdict import Verdict
from pgviz.utils.errors import BadInputError
from tests.support.file_trees import write_tree

HEADER = "[[requirement]]\npoints = 1\n"
PROPERTIES = {
    "gamma": 0.9895,
    "baseline": "value",
    "normalize": "none",
    "gae_lambda": 0.0,
    "gamma_t": False,
    "entropy": 1e-9,
    "clip": None,
}


def make_scorecard(conditions):
    return Scorecard(parse_rubric(tomllib.loads(HEADER + conditions)))


def make_verdict(status=0, severities=()):
    findings = [SimpleNamespace(code="code", severity=severity) for severity in severities]
    return SimpleNamespace(
        properties=PROPERTIES, status=status, has_failed=False, findings=findings
    )


@pytest.mark.parametrize(
    ("conditions", "is_met"),
    [
        ("gamma = 0.99", True),
        ("gamma = [0.99, 1]", True),
        ("gamma = {max = 0.98}", False),
        ("baseline = true", True),
        ("baseline = ['Batch', ' VALUE ']", True),
        ("baseline = 'running'", False),
        ("baseline = true\nnormalize = true", False),
        ("gae_lambda = true\ngamma_t = false", True),
        ("entropy = true", False),
        ("clip = false", True),
        ("clip = [0, 0.3]", False),
        ("credit = 'to_go'", False),  # unknown
        ("env = 'cartpole-v1 '", True),
        ("env = 'Acrobot-v1'", False),
    ],
)
def test_property_conditions(conditions, is_met):
    [mark] = make_scorecard(conditions).compute_marks(make_verdict(), "CartPole-v1")
    assert (mark.is_met, mark.points) == (is_met, int(is_met)), mark.reason


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (make_verdict(0, ["note"]), [True, True]),
        (make_verdict(0, ["warning"]), [True, False]),
        (make_verdict(1, ["fault"]), [False, True]),
        (Verdict(problem="Unexplained."), [False, False]),
        (Verdict(problem="Timed out.", has_failed=True), [False, False]),
    ],
)
def test_no_fault_and_no_warning_require_a_completed_audit(verdict, expected):
    scorecard = make_scorecard(f"no_fault = true\n{HEADER}no_warning = true")
    assert [mark.is_met for mark in scorecard.compute_marks(verdict, "")] == expected


@pytest.mark.parametrize(("steps", "is_met"), [(299, False), (300, True)])
def test_score_is_a_moving_average_within_the_step_budget(steps, is_met):
    scorecard = make_scorecard(f"score = -10\nepisodes = 2\nsteps = {steps}")
    for scores in [(0,), (-30, -12), (-8, -99), (-99,)]:
        scorecard.add_update(UpdateStats(scores, 100))
    assert scorecard.compute_marks(Verdict(), "")[0].is_met == is_met
    assert scorecard.min_step_count == (0 if is_met else steps)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("", "[[requirement]] tables"),
        ("[[requirment]]", "Did you mean 'requirement'?"),
        ("points = 1", "must follow a [[requirement]]"),
        ("[[requirement]]\nno_fault = true", "points is required"),
        (HEADER + "gama = 1", "Requirement 1: Unknown key 'gama'. Did you mean 'gamma'?"),
        (HEADER + "gamma = [1, 0.9]", "min is above max"),
        (HEADER + "gamma = 99", "range 0 to 1"),
        (HEADER + "gamma = true", "a number or [min, max]"),
        (HEADER + "baseline = 'runing'", "Did you mean 'running'?"),
        (HEADER + "score = 1", "requires a budget"),
        (HEADER + "steps = 1", "require a target"),
        (HEADER + "name = 'Style'", "No condition"),
        (f"{HEADER}clip = true\n" * 2, "Requirement 2: 'clip' is already a column"),
    ],
)
def test_invalid_rubric_is_rejected(pgviz, tmp_path, capsys, text, expected_text):
    (rubric := tmp_path / "rubric.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert pgviz("audit", __file__, "--rubric", rubric) == 2
    assert expected_text in capsys.readouterr().err


NOTEBOOK = json.dumps({"cells": [{"source": ["%matplotlib inline\n", "import torch, helper"]}]})
CLASS_SOURCES = {
    "flat.py": "import os, shared as s\nopen('data/a.csv')",
    "shared.py": "",
    "blank.py": "",
    "data/a.csv": "",
    "late.zip": "",
    "feedback/flat.py.txt": "",
    ".hidden.py": "",
    "__MACOSX/flat.py": "",
    "1/train.py": "from agents.net import Net\nif __name__ == '__main__': syntax error",
    "1/evaluate.py": "from train import Net",
    "1/agents/net.py": "import torch",
    "1/plot.py": "import matplotlib",
    "1/env/pyvenv.cfg": "",
    "1/env/bin/tool.py": "",
    "2/work/Train.ipynb": NOTEBOOK,
    "2/work/helper.py": "import torch",
    "2/work/.ipynb_checkpoints/Train-checkpoint.ipynb": NOTEBOOK,
    "2/figures/a.png": "",
    "section/3/train.py": "",
    "section/4/main.py": "",
    "section/5/report.pdf": "",
}


@pytest.mark.usefixtures("in_tmp_directory")
def test_entry_scripts_and_students_without_one_are_found(tmp_path):
    write_tree(tmp_path, CLASS_SOURCES)
    submissions = find_submissions([Path(), tmp_path / "1/train.py"], None, Path("feedback"))
    assert [
        (submission.student, submission.label, bool(submission.problem))
        for submission in submissions
    ] == [
        ("1/", "1/evaluate.py", False),
        ("1/", "1/train.py", False),
        ("2/", "2/work/Train.ipynb", False),
        ("blank.py", "blank.py", False),
        ("flat.py", "flat.py", False),
        ("late.zip", "late.zip", True),
        ("section/3/", "section/3/train.py", False),
        ("section/4/", "section/4/main.py", False),
        ("section/5/", "section/5/", True),
    ]
    scripts = [
        submission.label
        for submission in find_submissions([Path()], "train.*", None)
        if not submission.problem
    ]
    assert scripts == ["1/train.py", "2/work/Train.ipynb", "section/3/train.py"]


@pytest.mark.usefixtures("in_tmp_directory")
def test_several_directories_may_each_be_one_student(tmp_path):
    write_tree(tmp_path, {"1/train.py": "", "1/runs/log": "", "2/report.pdf": ""})
    submissions = find_submissions([Path("1"), Path("2")], None, None)
    assert [(submission.student, submission.label) for submission in submissions] == [
        ("1/", "1/train.py"),
        ("2/", "2/"),
    ]


def test_submission_count_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("pgviz.auditing.grading.submissions.MAX_SUBMISSIONS", 1)
    write_tree(tmp_path, {"a.py": "", "b.py": ""})
    with pytest.raises(BadInputError, match="the maximum is 1"):
        find_submissions([tmp_path], None, None)


def test_feedback_names_are_distinct_and_inside_the_directory(tmp_path):
    names = "a/b.py", "a_b.py", "A_B.py", "../a b.py", "é" * 120 + ".py"
    paths = assign_feedback_paths([Submission(Path(name), name) for name in names], tmp_path)
    for path in paths.values():
        path.touch()
    assert len({path.name.lower() for path in tmp_path.iterdir()}) == len(names)
