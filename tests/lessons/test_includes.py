"""Tests for `pgviz.lessons.includes`."""

import pytest

from pgviz.lessons.includes import resolve_include
from pgviz.lessons.lesson import find_card_index, read_lesson
from pgviz.utils.errors import BadInputError
from tests.support.lessons import write_lesson as write_lesson

BUILT_IN_TABLE = {
    "id": "one-estimate",
    "chapter": "Noise",
    "text": "Text.",
    "screen": "lab",
    "settings": {"start_p": 0.5},
    "focus": "histogram",
}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"id": None, "chapter": None, "text": "Text.", "focus": "histogram"}),
        ({"text": "Mine.", "chapter": "One"}, {"text": "Mine.", "chapter": "One"}),
        ({"settings": {"batch": 2}}, {"settings": {"start_p": 0.5, "batch": 2}}),
        ({"settings": {"env": "lake"}}, {"settings": {"env": "lake"}}),
        ({"settings": {}}, {"settings": {}}),
        ({"screen": "Lab"}, {"focus": "histogram"}),
        ({"screen": "main"}, {"focus": None, "settings": {"start_p": 0.5}}),
        ({"screen": "plain"}, {"settings": None, "text": "Text."}),
    ],
)
def test_keys_override_the_included_card(overrides, expected):
    table = resolve_include({"include": " One_Estimate"} | overrides, [BUILT_IN_TABLE])
    assert {key: table.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("include = 'jiter'", "Unknown card id 'jiter'. The nearest are jitter, "),
        ("include = ['jitter']", "one card id"),
        ("text = 'b'\nid = 'First Card'", "Duplicate id 'first-card': card 1"),
        ("text = 'b'\nid = '7'", "must not be a number"),
    ],
)
def test_invalid_id_is_reported_with_file_and_card(write_lesson, keys, expected):
    with pytest.raises(BadInputError, match=f"mine.toml, card 2: .*{expected}"):
        read_lesson(write_lesson(f"[[card]]\ntext = 'a'\nid = 'first-card'\n[[card]]\n{keys}"))


def test_card_is_found_by_number_id_or_included_id(write_lesson):
    cards = read_lesson(write_lesson("[[card]]\ninclude = 'jitter'\n" * 2 + "id = 'again'"))
    assert [find_card_index(cards, name) for name in ("2", "AGAIN", "jitter")] == [1, 1, 0]
    for name in ("0", "3", "", "agian"):
        with pytest.raises(BadInputError, match=r"at most 2|nearest are"):
            find_card_index(cards, name)
