"""Helpers that write lesson files."""

import pytest


@pytest.fixture
def write_lesson(tmp_path):
    def write_file(text, encoding="utf-8", newline="\n"):
        (tmp_path / "mine.toml").write_text(text, encoding, newline=newline)
        return tmp_path / "mine.toml"

    return write_file


def write_single_card_lesson(tmp_path, card):
    (tmp_path / "lesson.toml").write_text(f"[[card]]\n{card}", "utf-8")
    return tmp_path / "lesson.toml"
