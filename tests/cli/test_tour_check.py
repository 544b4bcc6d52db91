"""Tests for `pgviz.cli.tour_check`."""

import re

import pytest

from pgviz.app.tour import Tour
from pgviz.lessons.lesson import read_lesson
from tests.support.helpers import ROOT
from tests.support.lessons import write_lesson as write_lesson
from tests.support.lessons import write_single_card_lesson


def test_check_passes_documented_lesson_and_fails_false_claim(pgviz, write_lesson, capsys):
    manual = (ROOT / "docs/lessons.md").read_text("utf-8")
    valid_lesson = re.findall(r"```toml\n(.*?)```", manual, re.S)[0]
    false_claim = "claims = 'p ends above 0.9'\nclaims-after = 3"
    invalid_lesson = f"[[card]]\ntext = 'No.'\n{false_claim}\nmaths = [['\\frac']]"
    assert pgviz("tour", write_lesson(valid_lesson), "--check") == 0
    assert pgviz("tour", write_lesson(invalid_lesson), "--check") == 1
    assert capsys.readouterr().out.count("FALSE") == 2


def test_card_flag_selects_the_only_card_to_check(pgviz, write_lesson):
    valid_card = "[[card]]\ntext = 'a'\n"
    path = write_lesson(f"{valid_card * 2}settings = {{ clip = 0.1 }}\n{valid_card}")
    assert [pgviz("tour", path, "--check", "--card", number) for number in (1, 2, 3)] == [0, 1, 0]


def test_card_with_many_short_lines_is_not_clipped(launch, pgviz, tmp_path):
    path = write_single_card_lesson(
        tmp_path, f"title = '{'A long title. ' * 5}'\n" + r'text = "One\nTwo\nThree\nFour"'
    )
    (pilot := launch()).app.start_tour(Tour(path, read_lesson))
    assert "Four" in pilot.run_frames(1).get_text()
    assert pilot.get_text().count("A long title.") == 5
    assert pgviz("tour", path, "--check") == 0


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (f"text = '{'W' * 400}'", "the text is too long"),
        (f"text = 'a'\ntitle = '{'W' * 80}'", "the title is too long"),
        (f"text = 'a'\nmaths = [['{'x + ' * 40}y']]", "line 1 of the maths"),
        ("text = 'a'\nsettings = { clip = 0.1 }", "--clip has no effect"),
    ],
    ids=["text", "title", "maths", "setting"],
)
def test_check_fails_for_overflow_or_unused_setting(pgviz, tmp_path, capsys, card, cause):
    assert pgviz("tour", write_single_card_lesson(tmp_path, card), "--check") == 1
    assert cause in capsys.readouterr().out
