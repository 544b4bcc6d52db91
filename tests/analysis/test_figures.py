"""Tests for `pgviz.analysis.figures`."""

import pytest

from pgviz.cli import commands


@pytest.mark.parametrize(
    ("suffix", "magic_bytes"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
def test_figure_is_written_in_each_format(tmp_path, monkeypatch, suffix, magic_bytes):
    monkeypatch.setattr("pgviz.analysis.book.EPISODE_COUNT", 20)
    path = tmp_path / f"figure.{suffix}"
    assert commands.run_command_line(["figure", "13.2", "--runs", "3", "--out", str(path)]) == 0
    assert path.read_bytes().startswith(magic_bytes)
