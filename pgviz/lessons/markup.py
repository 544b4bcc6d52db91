"""The TeX in a card: inline `$…$` maths, role prefixes, and a plain-text approximation."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Literal, NamedTuple, get_args

from pgviz.utils.errors import BadInputError

TermRole = Literal["plain", "goal", "return", "baseline", "weight", "policy"]

# Pandoc's rule, which leaves prices as text: no space inside a delimiter, and no digit after it.
INLINE_MATHS = re.compile(r"\\\$|(\$\$?)(?!\s)((?:\\.|[^$\\])+)(?<!\s)\1(?!\d)", re.DOTALL)
ESCAPE_LETTERS = {"\b": "b", "\t": "t", "\n": "n", "\f": "f", "\r": "r", "\x1b": "e"}
"""The letter of each TOML escape sequence, by the character that it produces."""
ESCAPED_COMMAND = re.compile(r"[\b\t\f\r\x1b][a-zA-Z]+|\n(?:abla|eq?|eg|u|ot|otin)(?![a-zA-Z])")
"""A TeX command whose backslash and first letter were parsed as a TOML escape sequence."""
SYMBOLS = {
    **{"nabla": "∇", "partial": "∂", "sum": "Σ", "prod": "Π", "int": "∫", "sqrt": "√"},
    **{"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "approx": "≈"},
    **{"cdot": "·", "times": "×", "pm": "±", "infty": "∞", "in": "∈", "sim": "~", "mid": "|"},
    **{"to": "→", "rightarrow": "→", "leftarrow": "←", "propto": "∝", "top": "T", "|": "‖"},
    **{"dots": "…", "ldots": "…", "cdots": "…", "lambda": "λ", "Lambda": "Λ"},
    **dict.fromkeys(("quad", "qquad", ",", ";", ":"), " "),
    **dict.fromkeys(("left", "right", "!"), ""),
}
SCRIPTS = {
    "_": dict(zip("0123456789+-aeijknt", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑᵢⱼₖₙₜ", strict=True)),
    "^": dict(zip("0123456789+-Tknt", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ᵀᵏⁿᵗ", strict=True)),
}


class Term(NamedTuple):
    """A TeX expression. `role` determines its colour."""

    role: TermRole
    tex: str


def parse_term(text: str) -> Term:
    """Parse `text`, in the form "role: TeX". The default role is "plain"."""
    # Delimiters are redundant in `maths`.
    if match := re.fullmatch(r"\s*(\$\$?)([^$]+)\1\s*", text):
        text = match[2]
    prefix, separator, tex = text.partition(":")
    role = next((role for role in get_args(TermRole) if role == prefix.strip().lower()), None)
    return Term(role, tex.strip()) if role and separator else Term("plain", text)


def split_inline_maths(text: str) -> Iterator[str | Term]:
    """Yield the literal strings and the `$…$` terms of `text`, in order."""
    start = 0
    for match in INLINE_MATHS.finditer(text):
        yield text[start : match.start()]
        yield parse_term(match[2]) if match[2] else "$"
        start = match.end()
    yield text[start:]


def find_inline_terms(text: str) -> list[Term]:
    return [part for part in split_inline_maths(text) if isinstance(part, Term)]


def describe_markup_errors(text: str) -> list[str]:
    """Return a message for each TeX command outside `$…$` in `text`, and each misspelt role."""
    messages = []
    for part in split_inline_maths(text):
        if isinstance(part, str):
            messages += [
                f"{match[0]} is outside maths: write $…$, with no space inside either dollar sign"
                for match in re.finditer(r"\\([a-zA-Z]+|\()", part)
                if match[1] == "(" or _approximate_command(match) != match[1]
            ]
        elif (match := re.match(r"([a-z]{4,}):", part.tex)) and (
            roles := get_close_matches(match[1], get_args(TermRole))
        ):
            messages.append(f"unknown colour prefix {match[0]!r}: did you mean '{roles[0]}:'?")
    return messages


def check_tex_escapes(tex: str) -> str:
    """Return `tex`, or raise `BadInputError` if TOML parsed a command as an escape sequence."""
    if match := ESCAPED_COMMAND.search(tex):
        escape = f"\\{ESCAPE_LETTERS[match[0][0]]}"
        raise BadInputError(
            f"In a double-quoted string, TOML reads the {escape} of {escape}{match[0][1:]} as a "
            "control character. Use 'single quotes', or double each backslash."
        )
    return tex


def check_inline_escapes(text: str) -> None:
    """Call `check_tex_escapes` on the inline maths of `text`, and on unambiguous cases outside it."""
    for command in re.findall("\theta|\nabla", text):
        check_tex_escapes(command)
    # A leading tab or newline would hide the opening delimiter, so mask it while matching.
    masked_text = ESCAPED_COMMAND.sub(lambda match: f"x{match[0][1:]}", text)
    for match in INLINE_MATHS.finditer(masked_text):
        check_tex_escapes(text[match.start() : match.end()])


def to_plain_text(text: str) -> str:
    """Return `text` with its inline maths approximated in Unicode."""
    return "".join(
        part if isinstance(part, str) else approximate_tex(part.tex)
        for part in split_inline_maths(text)
    )


def approximate_tex(tex: str) -> str:
    """Return a one-line Unicode approximation of `tex`, such as "∇J(θ)"."""
    tex = re.sub(r"\\(?:math[a-z]+|text[a-z]*|operatorname|boldsymbol)\s*", "", tex)
    tex = re.sub(r"\\(hat|bar)\s*\{?(\\?[a-zA-Z]+)\}?", _approximate_accent, tex)
    tex = re.sub(r"\\([a-zA-Z]+|[^{}])", _approximate_command, tex)
    tex = re.sub(r"([_^])(?:\{([^{}]*)\}|(.))", _approximate_script, tex)
    tex = re.sub(r"[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", _approximate_fraction, tex)
    return " ".join(re.sub(r"\\([{}])|[{}]", r"\1", tex).split())


def _approximate_accent(match: re.Match[str]) -> str:
    return match[2] + ("\u0302" if match[1] == "hat" else "\u0304")


def _approximate_command(match: re.Match[str]) -> str:
    name = match[1].removeprefix("var")
    with suppress(KeyError):
        return unicodedata.lookup(f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name}")
    return SYMBOLS.get(name, match[1])


def _approximate_script(match: re.Match[str]) -> str:
    characters, script = SCRIPTS[match[1]], match[2] or match[3] or ""
    if characters.keys() >= set(script):
        return "".join(characters[character] for character in script)
    return match[1] + _parenthesize_expression(script)


def _approximate_fraction(match: re.Match[str]) -> str:
    return "/".join(map(_parenthesize_expression, match.groups()))


def _parenthesize_expression(text: str) -> str:
    return f"({text})" if re.search(r"[-+ ]", text) else text
