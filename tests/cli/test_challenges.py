"""Tests for `pgviz challenges`: its flags, `--check`, submissions and `--verify`."""

import csv
import json

import pytest

from pgviz.lessons.levels.checking import STUDENT_SEEDS
from pgviz.lessons.levels.level import LoadOptions
from pgviz.lessons.levels.submission import Entry, compute_student_seed, update_submission_file
from tests.support.helpers import ROOT, use_preloaded_workers
from tests.support.levels import BANDIT_LEVEL, MANUAL_P_LEVEL, read_levels
from tests.support.levels import no_comparison as no_comparison
from tests.support.levels import write_levels as write_levels

RUN_ATTEMPT = "0.1:return 0.1:return"
WINNING_KEYS = f"0:up 0:up 0:up 0:up {RUN_ATTEMPT}"


@pytest.fixture(autouse=True)
def preloaded_workers(monkeypatch):
    use_preloaded_workers(monkeypatch)


@pytest.fixture(autouse=True)
def three_students(monkeypatch):
    monkeypatch.setattr("pgviz.cli.level_check.STUDENT_SEEDS", STUDENT_SEEDS[:3])


@pytest.fixture
def levels_path(write_levels):
    return write_levels({}, MANUAL_P_LEVEL | {"title": '"By hand"'})


@pytest.fixture
def play(report, levels_path, tmp_path, workers, monkeypatch):
    """Return a function that plays level 1 with `keys` and a submission file, and returns the stars."""
    monkeypatch.setattr(workers, "scorer", workers.trainer)  # saves an import of torch

    def play_level(keys, *flags):
        flags = (*flags, "--submission", tmp_path / "mine.json", "--level", 1, "--keys", keys)
        return report("challenges", levels_path, *flags, "--headless", "--seconds", 0.3)["stars"]

    return play_level


@pytest.fixture
def write_submission(levels_path, tmp_path):
    """Return a function that writes a submission worth 3 + 2 stars, after `edit` modifies its data."""

    def write_file(file_name, student="Student A", edit=lambda data: None, lr=2):
        path = tmp_path / "class" / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        levels = read_levels(levels_path, LoadOptions(compute_student_seed(student)))
        moves = {"lr": lr}, {"p": 0.5}
        entries = [Entry.from_moves(student, *pair) for pair in zip(levels, moves, strict=True)]
        update_submission_file(path, student, entries, frozenset())
        edit(data := json.loads(path.read_bytes()))
        path.write_text(json.dumps(data))
        return path

    return write_file


@pytest.fixture
def verify(pgviz, levels_path, tmp_path):
    """Return a function that verifies `paths`, and returns the exit status and the rows by file name."""

    def verify_paths(*paths):
        csv_path = tmp_path / "marks.csv"
        paths = paths or [tmp_path / "class"]
        status = pgviz("challenges", levels_path, "--verify", *paths, "--csv", csv_path)
        with csv_path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        return status, {row["path"].replace("\\", "/").rpartition("/")[2]: row for row in rows}

    return verify_paths


def test_check_passes_valid_level_and_fails_invalid_levels(pgviz, write_levels, capsys):
    solved_at_start = {"settings": BANDIT_LEVEL["settings"].replace("0.1", "1")}
    with_unused_setting = {"settings": BANDIT_LEVEL["settings"].replace(" }", ", epochs = 3 }")}
    path = write_levels(
        {"answer": None},
        {"answer": "{ lr = 0.5 }"},
        solved_at_start,
        with_unused_setting,
        {"why": '"日"'},
    )
    assert pgviz("challenges", path, "--check", "--level", 1) == 0
    stdout = capsys.readouterr().out
    assert "10 runs end above 2.75 (10 did)" in stdout
    assert "3 of 3 students have a three-star answer" in stdout
    assert pgviz("challenges", path, "--check", "--seed", 1000) == 1
    stdout = capsys.readouterr().out
    assert "the answer earns 3 stars: got 1" in stdout
    assert "doing nothing earns 0 stars: got 2" in stdout
    assert "--epochs has no effect" in stdout
    assert "4 false." in stdout


def test_check_fails_levels_that_are_impossible_or_won_at_random(pgviz, write_levels, capsys):
    impossible = {"claims": '["p is above 0.7", "p is above 0.8", "p is above 1"]', "runs": "1"}
    path = write_levels(impossible, MANUAL_P_LEVEL | {"max-random-rate": "0.1", "updates": "1"})
    assert pgviz("challenges", path, "--check") == 1
    false_lines = [line for line in capsys.readouterr().out.splitlines() if "FALSE" in line]
    assert "0 of 3 students have a three-star answer" in false_lines[1]
    assert "random answers earn a star: max-random-rate is 0.1" in false_lines[2]


def test_flags_select_level_and_seed(pgviz, report, write_levels, capsys):
    path = write_levels(MANUAL_P_LEVEL, {})
    flags = "--level", 2, "--headless", "--seconds", 0.3, "--keys", WINNING_KEYS
    result = report("challenges", path, *flags)
    assert (result["level"], result["stars"], result["updates"]) == (2, [0, 3], 0)
    assert pgviz("challenges", path, "--level", 3) == 2
    capsys.readouterr()
    outputs = []
    for name in ("Zoë  Wu", " zoe\u0308 wu", "Zoe Wu"):
        pgviz("challenges", path, "--check", "--level", 2, "--student", name)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != outputs[2]


def test_documented_levels_pass_check(pgviz, tmp_path):
    blocks = (ROOT / "docs/levels.md").read_text(encoding="utf-8").split("```toml")[1:]
    path = tmp_path / "levels.toml"
    path.write_text("".join(block.split("```")[0] for block in blocks), encoding="utf-8")
    assert pgviz("challenges", path, "--check", "--seed", 1000, "--run-code") == 0


def test_submission_keeps_the_best_moves_across_launches(play, verify, tmp_path):
    assert play(f"0:up 0:up {RUN_ATTEMPT}", "--student", "Student A") == [1, 0]
    assert play(WINNING_KEYS) == [3, 0]
    assert play(RUN_ATTEMPT, "--student", "student  a") == [3, 0]
    text = (tmp_path / "mine.json").read_text()
    assert [entry["moves"] for entry in json.loads(text)["levels"]] == [{"lr": 2}]
    assert "star" not in text
    status, rows = verify(tmp_path / "mine.json")
    row = rows["mine.json"]
    assert (status, row["student"], row["stars"], row["verified"]) == (0, "Student A", "3", "true")


@pytest.mark.parametrize(
    ("contents", "flags", "message"),
    [
        ("", (), "requires --student"),
        ('{"format": "pgviz sub', ("--student", "B"), "not valid JSON"),
        ('{"updates": 3}', ("--student", "B"), "not a pgviz submission"),
        (
            '{"format": "pgviz submission 1", "student": "A", "levels": []}',
            ("--student", "B"),
            "belongs to 'A'",
        ),
    ],
)
def test_unusable_submission_file_is_not_overwritten(
    pgviz, tmp_path, capsys, contents, flags, message
):
    (path := tmp_path / "mine.json").write_text(contents)
    assert pgviz("challenges", "--headless", "--submission", path, *flags) == 2
    assert message in capsys.readouterr().err
    assert path.read_text() == contents


def test_edited_copied_and_damaged_files_cost_only_their_own_rows(write_submission, verify):
    honest_path = write_submission("honest.json")
    write_submission("b/stars.json", "B", lambda data: data["levels"][1].update(stars=3))
    write_submission("renamed.json", edit=lambda data: data.update(student="C"))
    write_submission("edited.json", "D", lambda data: data["levels"][1]["moves"].update(p=0.59))
    write_submission("unreachable.json", "E", lr=2.5)
    write_submission("formula.json", "=1+1")
    honest_bytes = honest_path.read_bytes()
    other_files = {
        "truncated.json": honest_bytes[:90],
        "nested.json": b"[" * 100_000,
        "binary.json": b"\xff\x00\x80",
        "._honest.json": b"\x00",
        "notepad.JSON": honest_bytes.decode().replace(",", ",\r\n").encode("utf-16"),
    }
    for name, contents in other_files.items():
        honest_path.with_name(name).write_bytes(contents)
    status, rows = verify()
    assert status == 1
    assert {name: (row["stars"], row["verified"]) for name, row in rows.items()} == {
        **dict.fromkeys(["honest.json", "notepad.JSON", "formula.json"], ("5", "true")),
        **dict.fromkeys(["truncated.json", "nested.json", "binary.json"], ("0", "false")),
        "stars.json": ("5", "false"),
        "renamed.json": ("0", "false"),
        "edited.json": ("3", "false"),
        "unreachable.json": ("2", "false"),
    }
    assert "2 files have this student's name" in rows["honest.json"]["remarks"]
    assert "keyboard-selectable" in rows["unreachable.json"]["remarks"]
    assert (rows["formula.json"]["student"], rows["honest.json"]["2. By hand"]) == ("'=1+1", "2")


def test_teacher_file_may_differ_in_answers_order_and_thresholds(
    write_submission, write_levels, verify
):
    write_submission("a.json")
    harder_claims = '["score is above -40", "score is above -11.9", "score is above -11.8"]'
    write_levels(
        MANUAL_P_LEVEL | {"title": '"By hand"', "claims": harder_claims, "answer": None},
        {"title": '"Renamed"', "answer": None},
    )
    status, rows = verify()
    assert (status, rows["a.json"]["1. By hand"], rows["a.json"]["2. Renamed"]) == (0, "1", "3")
    assert rows["a.json"]["remarks"] == "Level 1 has changed since it was played."
    write_levels({"title": '"Another course"', "runs": "11"})
    assert verify()[0] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--verify"], "requires a submission"),
        (["--verify", "missing"], "was not found"),
        (["--verify", "."], "no .json file"),
        (["--verify", ".", "--size", "1280x720"], "no effect with --verify"),
        (["a.json", "b.json"], "Is --verify missing"),
        (["--student", " "], "printable characters"),
        (["--student", "A", "--seed", "0"], "cannot be combined"),
        (["--student", "A", "--submission", "a.toml"], "must end in .json"),
        (["--student", "A", "--submission", "a.json", "--report", "a.json"], "the same file"),
    ],
)
@pytest.mark.usefixtures("in_tmp_directory")
def test_invalid_flags_are_reported(pgviz, capsys, flags, message):
    assert pgviz("challenges", *flags) == 2
    assert message in capsys.readouterr().err


def test_window_reports_all_invalid_entries_in_one_warning(
    play, write_submission, tmp_path, capsys
):
    path = write_submission("renamed.json", edit=lambda data: data.update(student="Student B"))
    path.rename(tmp_path / "mine.json")
    assert play("") == [0, 0]
    (warning,) = capsys.readouterr().err.splitlines()
    assert "and 1 other level earn no stars" in warning
