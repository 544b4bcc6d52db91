"""Tests for `pgviz.cli.checks`."""

import pytest

from pgviz.cli import commands
from pgviz.lessons import reference
from pgviz.methods import reinforce


def test_check_matches_published_values(capsys, monkeypatch):
    """Run the fast sections only, with smaller samples. `.ci/run` runs the whole check."""
    slow_sections = (
        reference.one_parameter.compare_corridor_stds,
        reference.one_parameter.compare_book_figures,
        reference.words.compare_word_optima,
    )
    fast_sections = {
        title: compare
        for title, compare in reference.SECTIONS.items()
        if compare not in slow_sections
    }
    monkeypatch.setattr(reference, "SECTIONS", fast_sections)
    monkeypatch.setattr(reference.lake, "BATCH_COUNT", 20)
    monkeypatch.setattr(reference.bandit3, "SAMPLE_COUNT", 30)
    assert commands.run_command_line(["check"]) == 0
    stdout = capsys.readouterr().out
    assert all(value in stdout for value in ("0.5207", "-82.11", "0.8836"))


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [("rescaled", lambda weights: -weights), ("returns_to_go", lambda returns: returns.roll(-1))],
)
def test_check_fails_for_incorrect_reinforce(capsys, monkeypatch, name, corrupt):
    original = getattr(reinforce, name)
    monkeypatch.setattr(reinforce, name, lambda *arguments: corrupt(original(*arguments)))
    assert commands.run_command_line(["check"]) == 1
    assert "MISS" in capsys.readouterr().out
