"""Tests for `pgviz.lessons.markup`."""

import pytest

from pgviz.lessons.lesson import read_lesson
from pgviz.lessons.markup import (
    describe_markup_errors,
    find_inline_terms,
    parse_term,
    to_plain_text,
)
from pgviz.utils.errors import BadInputError
from tests.support.lessons import write_single_card_lesson


@pytest.mark.parametrize(
    "text", ["pays $1 or $3", "$1-$3", "$20,000 and $30,000", "5$ or 6$", "$ x $", "$", "$$ or $$$"]
)
def test_prices_are_not_maths(text):
    assert (find_inline_terms(text), to_plain_text(text)) == ([], text)


def test_terms_are_found_among_prices_and_escaped_dollars():
    text = r"$1 for $weight: w_t$, \$x\$, $f: A \to B$ and $$y$$"
    assert find_inline_terms(text) == [("weight", "w_t"), ("plain", r"f: A \to B"), ("plain", "y")]
    assert to_plain_text(text) == "$1 for wₜ, $x$, f: A → B and y"


@pytest.mark.parametrize(
    ("tex", "expected"),
    [
        (r"\nabla J(\theta)", "∇ J(θ)"),
        (r"\frac{1}{1 - \gamma}", "1/(1 - γ)"),
        (r"\mathrm{TD}(\lambda) \le \Delta^2", "TD(λ) ≤ Δ²"),
        (r"\pi_{\mathrm{old}} \in \{a\}", "π_old ∈ {a}"),
    ],
)
def test_plain_text_approximates_tex(tex, expected):
    assert to_plain_text(f"${tex}$") == expected


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        (r'text = "So $\theta$ moves."', r"card 1: text: .* \\t of \\theta .*single quotes"),
        (r'text = "The slope \nabla J"', r"\\n of \\nabla"),
        ("text = 'a'\n" + r'ask = "$\beta + \rho$"', r"ask: .* \\beta"),
        ("text = 'a'\n" + r'maths = ["1 + \frac{a}{b}"]', r"maths: .* \\frac"),
        (r'text = "$\alpha$"', "line 2.*single quotes"),
    ],
)
def test_tex_in_double_quotes_is_reported(tmp_path, card, expected):
    with pytest.raises(BadInputError, match=expected):
        read_lesson(write_single_card_lesson(tmp_path, card))


def test_length_limit_counts_symbols_instead_of_source(tmp_path):
    path = write_single_card_lesson(tmp_path, "text = '" + r"$\epsilon$ " * 100 + "'")
    assert len(read_lesson(path)[0].inline_terms) == 100
    with pytest.raises(BadInputError, match="at most 400 characters, got 401"):
        read_lesson(write_single_card_lesson(tmp_path, f"text = '{'a' * 401}'"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"Step $ \alpha $", r"\alpha is outside maths"),
        (r"Step \(x\)", r"\( is outside maths"),
        ("$retrun: G_t$", "did you mean 'return:'"),
        (r"C:\Users pays $1 or $3, and $return: \alpha$", None),
    ],
)
def test_tex_outside_maths_and_misspelt_roles_are_described(text, expected):
    messages = describe_markup_errors(text)
    assert [expected in message for message in messages] == [True] * bool(expected)


def test_dollar_signs_around_display_term_are_ignored():
    assert parse_term("$goal: J$") == ("goal", "J")
