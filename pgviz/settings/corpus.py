"""Parsers for the words world's settings: its corpus, fixed word scores and votes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pgviz.settings.entry_lists import split_entries
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import get_asset_path
from pgviz.utils.terminal import print_note
from pgviz.utils.validation import format_unknown_name

MAX_CORPUS_BYTES, MAX_VOCABULARY_SIZE, MAX_WORD_LENGTH = 200_000, 300, 24
MAX_REPLY_LENGTH, MAX_VOTES, MAX_WORD_SCORE = 32, 1000, 100
WORD = re.compile(r"[^\W_][^\s’-]*(?:[’-][^\W_][^\s’-]*)*")
SENTENCE_END = re.compile(
    r"""
    [\n\r\v\f\x85\u2028\u2029!?\u3002\uff01\uff1f\u061f\u0964]
    | <br\s*/?>
    # A full stop, except in a number, a URL, an initial or an abbreviation.
    | (?<!\b[A-Z]) (?<!\b(?:Dr|Mr|Ms|St|vs)) (?<!\b(?:Mrs|e\.g|i\.e)) [.…] (?![a-z\d])
    """,
    re.VERBOSE,
)
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
"""The Unicode character name prefixes of scripts that have no spaces between words."""

Reply = tuple[int, ...]
"""A word sequence, encoded as vocabulary indices."""
Vote = tuple[Reply, Reply]
"""A pairwise preference: (preferred reply, rejected reply)."""


def extract_words(line: str) -> list[str]:
    """Return the words of `line` in lower case and NFC form, without punctuation."""
    normalized = unicodedata.normalize("NFC", line.lower()).replace("'", "’")
    # Keep combining marks, which encode some accents and the vowels of many scripts.
    characters = (
        character if character in "’-" or unicodedata.category(character)[0] in "LNM" else " "
        for character in normalized
    )
    return WORD.findall("".join(characters))


def read_corpus(path: Path) -> str:
    """Return the text in `path` as a `sentences` value, so that a saved run does not depend on `path`."""
    try:
        if (file_size := path.stat().st_size) > MAX_CORPUS_BYTES:
            raise ValueError(
                f"File size is {file_size:,} bytes; the maximum is {MAX_CORPUS_BYTES // 1000} kB."
            )
        return _prepare_corpus(path.read_text(encoding="utf-8-sig"), path.name)
    except OSError as error:
        reason = f"{error.strerror}."
    except UnicodeDecodeError as error:
        reason = (
            f"The file is not UTF-8 ({error.reason} at byte {error.start}). Re-encode as UTF-8."
        )
    except ValueError as error:
        reason = str(error)
    raise BadInputError(f"Cannot use {path} as a corpus. {reason}")


def _prepare_corpus(text: str, file_name: str) -> str:
    """Split `text` into sentences and words, and keep the `MAX_VOCABULARY_SIZE` most frequent words."""
    lines = [split_words(line) for line in SENTENCE_END.split(text)]
    counts = Counter(word for line in lines for word in line)
    short_word_counts = Counter(
        {word: count for word, count in counts.items() if len(word) <= MAX_WORD_LENGTH}
    )
    vocabulary = dict(short_word_counts.most_common(MAX_VOCABULARY_SIZE))
    if vocabulary and (
        omitted_words := [word for word, _ in counts.most_common() if word not in vocabulary]
    ):
        omitted_fraction = sum(counts[word] for word in omitted_words) / counts.total()
        examples = ", ".join(word[:MAX_WORD_LENGTH] for word in omitted_words[:3])
        print_note(
            f"{file_name} has {len(counts):,} distinct words; "
            f"the vocabulary is limited to the {MAX_VOCABULARY_SIZE} most frequent words "
            f"of up to {MAX_WORD_LENGTH} characters. Omitted: {len(omitted_words):,} words "
            f"({omitted_fraction:.0%} of the corpus), such as {examples}."
        )
    return _join_sentences(
        " ".join(word for word in line if word in vocabulary or not vocabulary) for line in lines
    )


def split_words(line: str) -> list[str]:
    """Split `line` as `extract_words` does, but with a word for each character of an unspaced script."""
    words: list[str] = []
    for word in extract_words(line):
        is_unspaced = True
        for character in word:
            if not unicodedata.category(character).startswith("M"):
                was_unspaced, is_unspaced = is_unspaced, _is_unspaced_script(character)
                words += [""] * (was_unspaced or is_unspaced)
            words[-1] += character
    return words


@cache
def _is_unspaced_script(character: str) -> bool:
    return unicodedata.name(character, "").startswith(UNSPACED_SCRIPTS)


def parse_sentences(raw_value: Any) -> str | None:
    if raw_value is not None and (length := len(str(raw_value))) > 2 * MAX_CORPUS_BYTES:
        raise ValueError(
            f"Corpus length is {length:,} characters; the maximum is {2 * MAX_CORPUS_BYTES:,}."
        )
    return None if raw_value is None else _normalize_sentences(str(raw_value))


@lru_cache(maxsize=4)  # every setting change reruns all validators
def _normalize_sentences(text: str) -> str:
    return _join_sentences(re.split(r"[.!?\n]", text))


def _join_sentences(lines: Iterable[str]) -> str:
    sentences = [words for line in lines if (words := extract_words(line))]
    vocabulary = {word for words in sentences for word in words}
    if not sentences:
        raise ValueError("The corpus contains no words; expected one sentence per line.")
    if len(vocabulary) > MAX_VOCABULARY_SIZE:
        raise ValueError(
            f"Vocabulary size is {len(vocabulary):,}; the maximum is {MAX_VOCABULARY_SIZE}. "
            "Use --corpus FILE to keep only the most frequent words."
        )
    if len(longest := max(vocabulary, key=len)) > MAX_WORD_LENGTH:
        raise ValueError(
            f"Word {longest[:30]!r} has {len(longest):,} characters; the maximum is {MAX_WORD_LENGTH}."
        )
    return ". ".join(map(" ".join, sentences))


@lru_cache(maxsize=8)
def tokenize_corpus(text: str | None) -> tuple[tuple[str, ...], tuple[Reply, ...]]:
    """Return the vocabulary of `text` in order of first use, and the sentences as word indices.
    `text=None` selects `assets/reviews.txt`.
    """
    lines = [
        line.split() for line in (text or read_corpus(get_asset_path("reviews.txt"))).split(". ")
    ]
    vocabulary = dict.fromkeys(word for line in lines for word in line)
    indices = {word: index for index, word in enumerate(vocabulary)}
    return tuple(indices), tuple(tuple(indices[word] for word in line) for line in lines)


def normalize_word_scores(raw_value: Any) -> str | None:
    """Normalize "Good = 1, bad=-1", or a dict, to "good=1.0 bad=-1.0"."""
    if raw_value is None:
        return None
    text = (
        " ".join(f"{word_text}={score_value}" for word_text, score_value in raw_value.items())
        if isinstance(raw_value, dict)
        else str(raw_value)
    )
    scores: dict[str, float] = {}
    for entry in re.split(r"[\s,;]+", re.sub(r"\s*=\s*", "=", text).strip(" ,;\n")):
        word, _, number = entry.replace("−", "-").partition("=")
        try:
            (word,), score = extract_words(word), float(number)
        except ValueError:
            score = math.nan
        if not abs(score) <= MAX_WORD_SCORE:
            raise ValueError(
                f'Expected word=score pairs, such as "good=1 bad=-1", '
                f"with scores within ±{MAX_WORD_SCORE}, got {entry!r:.40}."
            )
        if scores.setdefault(word, score) != score:
            raise ValueError(f"Conflicting scores for {word!r}: {scores[word]} and {score}.")
    return " ".join(f"{word}={score}" for word, score in scores.items())


def parse_word_scores(text: str, vocabulary: Sequence[str]) -> list[float]:
    """Return the score in `text` of each word in `vocabulary`, with a default of 0."""
    scores = dict(entry.split("=") for entry in text.split())
    for word in scores:
        if word not in vocabulary:
            raise ValueError(
                f"--word-scores: {format_unknown_name('corpus word', word, vocabulary)}"
            )
    return [float(scores.get(word, 0)) for word in vocabulary]


def parse_votes(text: str, word_count: int) -> list[Vote]:
    """Parse `text` into (preferred, rejected) pairs: "3.5/2.9,7/" gives [((3, 5), (2, 9)), ((7,), ())]."""
    votes = [_parse_vote(entry, word_count) for entry in split_entries(text)]
    if len(votes) > MAX_VOTES:
        raise ValueError(f"--votes accepts at most {MAX_VOTES:,} votes, got {len(votes):,}.")
    return votes


@lru_cache(maxsize=2 * MAX_VOTES)  # every setting change reruns all validators
def _parse_vote(entry: str, word_count: int) -> Vote:
    replies = [reply.split(".") if reply else [] for reply in entry.split("/")]
    is_valid = all(
        index.isdecimal() and len(index) < 5 and int(index) < word_count
        for reply in replies
        for index in reply
    )
    if len(replies) != 2 or not is_valid or max(map(len, replies)) > MAX_REPLY_LENGTH:
        raise ValueError(
            f"--votes has an invalid entry, {entry!r:.40}. Expected two replies "
            f"of up to {MAX_REPLY_LENGTH} word indices below {word_count}, such as 3.5/2.9."
        )
    return tuple(map(int, replies[0])), tuple(map(int, replies[1]))


def validate_settings(settings: Any) -> None:
    """Raise `ValueError` unless `word_scores`, `votes` and `max_steps` are valid for the corpus."""
    vocabulary = tokenize_corpus(settings.sentences)[0]
    parse_word_scores(settings.word_scores or "", vocabulary)
    if parse_votes(settings.votes, len(vocabulary)) and settings.word_scores:
        raise ValueError(
            f"--votes has no effect with --word-scores {settings.word_scores!r:.40}, "
            "which sets a fixed reward. Pass only one of the two flags."
        )
    if (max_steps := settings.max_steps or math.inf) > MAX_REPLY_LENGTH:
        raise ValueError(
            f"--max-steps (words per reply) must be at most {MAX_REPLY_LENGTH} for --env words, "
            f"got {max_steps}."
        )


def count_votes(text: str) -> int:
    return text.count("/")


def append_vote(text: str, vote: Vote) -> str:
    entry = "/".join(".".join(map(str, reply)) for reply in vote)
    return f"{text},{entry}" if text else entry
