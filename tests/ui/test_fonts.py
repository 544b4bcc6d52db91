"""Tests for `pgviz.ui.fonts`."""

import ast

from fontTools.ttLib import TTFont

from pgviz.ui import fonts
from tests.support.helpers import ROOT


def test_font_covers_every_displayed_character():
    character_map = TTFont(fonts.get_font_path()).getBestCmap()
    for path in (ROOT / "pgviz").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in set(ast.walk(tree)) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                text = "".join(filter(str.isprintable, node.value))
                assert not fonts.find_missing_characters(text), (path, node.value)
    for path in (ROOT / "assets").glob("*.toml"):
        assert all(
            ord(character) in character_map
            for character in path.read_text(encoding="utf-8")
            if character.isprintable()
        ), path


def test_fallback_font_covers_maths_symbols():
    assert fonts.find_missing_characters("θ ∇ ∂ 日") == "日"
