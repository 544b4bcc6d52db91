"""Tests for `pgviz.settings.corpus`."""

import unicodedata

import pytest

import pgviz
from pgviz.settings.corpus import extract_words, read_corpus, tokenize_corpus
from pgviz.worlds.words import get_language_model
from tests.support.helpers import make_trained_run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fine tea. Cold toast!  Why? So… Yes", "fine tea. cold toast. why. so. yes"),
        ('"Lovely." She left.<br />We too', "lovely. she left. we too"),
        ("Dr. Lee and J. Doe paid 3.50, e.g. today", "dr lee and j doe paid 3 50 e g today"),
        ("我喝茶。你喝水！", "我 喝 茶. 你 喝 水"),
        ("猫がDVDを見た", "猫 が dvd を 見 た"),
        ("ดีมาก", "ดี ม า ก"),
    ],
    ids=["ends", "quotes", "abbreviations", "chinese", "japanese", "thai"],
)
def test_sentences_and_words_are_split(tmp_path, text, expected):
    (path := tmp_path / "corpus.txt").write_text(text, encoding="utf-8")
    assert read_corpus(path) == expected


def test_large_vocabulary_is_truncated_by_frequency(report, tmp_path, capsys):
    lines = [f"rare{n} tea is hot" for n in range(400)]
    (path := tmp_path / "corpus.txt").write_text("\n".join([*lines, "rare399 " + "x" * 40]))
    result = report("train", "--env", "words", "--corpus", path, "--updates", 1, "--batch", 2)
    words = tokenize_corpus(result["settings"]["sentences"])[0]
    assert len(words) == 300
    assert {"tea", "is", "hot", "rare399"} <= set(words)
    assert "Omitted: 104" in capsys.readouterr().err


def test_documented_word_scores_give_positive_reward(report):
    flags = "--env", "words", "--word-scores", "good=1 bad=-1", "--kl", 0.2
    assert report("train", *flags, "--updates", 60)["exact"]["reward"] > 1
    words = get_language_model(
        make_trained_run(1, env="words", word_scores="good=1 bad=-1").settings
    ).words
    assert words[-2:] == ("good", "bad")


def test_corpus_encoding_and_punctuation_are_normalized(tmp_path):
    normalized_path, raw_path = tmp_path / "clean.txt", tmp_path / "messy.txt"
    normalized_path.write_text("the café was good\nit's bad\n", encoding="utf-8")
    text = unicodedata.normalize("NFD", '\r\n  The CAFÉ, was "good"!\r\n\r\nIt’s $\\bad$...\r\n')
    raw_path.write_bytes(text.encode("utf-8-sig"))
    expected, actual = (
        pgviz.train(env="words", corpus=path, word_scores=scores, updates=5).report
        for path, scores in ((normalized_path, "café=1"), (raw_path, " Café = 1, "))
    )
    assert (expected["runs"], expected["settings"]) == (actual["runs"], actual["settings"])
    assert expected["settings"]["sentences"] == "the café was good. it’s bad"


def test_combining_accent_stays_in_word():
    assert extract_words("Ẹ́kọ́ dára, İyi! अच्छी ❤️ -a--b’") == ["ẹ́kọ́", "dára", "i̇yi", "अच्छी", "a", "b"]


@pytest.mark.parametrize(
    ("contents", "flags", "cause"),
    [
        (b" \n...\n", (), "no words"),
        (b"a " * 200_000, (), "the maximum is 200 kB"),
        (b"a" * 25, (), "25 characters; the maximum is 24"),
        ("café".encode("utf-16"), (), "not UTF-8"),
        (b"good film", ("--word-scores", "god=1"), "Did you mean 'good'?"),
        (b"good film", ("--word-scores", "good"), "good=1 bad=-1"),
        (b"good film", ("--max-steps", 33), "at most 32"),
        (b"good film", ("--votes", "0/7"), "--votes has an invalid entry"),
        (b"good film", ("--env", "lake"), "--corpus requires --env words"),
    ],
    ids=range(9),
)
def test_invalid_corpus_is_rejected_with_cause(pgviz, tmp_path, capsys, contents, flags, cause):
    (path := tmp_path / "c.txt").write_bytes(contents)
    assert pgviz("train", "--env", "words", "--corpus", path, *flags) == 2
    assert cause in capsys.readouterr().err
