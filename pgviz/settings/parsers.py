"""Parsers and formatters for compound settings: keyword arguments and number lists.

Keyword arguments are written as `map_name=8x8,is_slippery=false`, or as JSON. The first syntax
needs no double quotes, which cmd.exe and PowerShell 5 strip.
"""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

TOKEN = re.compile(r"""  "(?:[^"\\]|\\.)*"  |  '[^']*'  |  [^][{},=\s'"]+  |  \S  """, re.VERBOSE)
PYTHON_LITERALS = {"True": True, "False": False, "None": None}
MAX_LAYERS, MAX_WIDTH = 8, 4096
LAKE_START, LAKE_GOAL = 0, 15
ARM_COUNT, MAX_PAYOUT = 3, 1000
PROBABILITY_SUM_TOLERANCE = 0.0101
"""The tolerance on a sum of probabilities, which admits 0.33,0.33,0.33."""


def parse_keyword_arguments(text: str) -> Any:
    """Parse name=value pairs or JSON. Raise `ValueError` if `text` is neither."""
    if text.lstrip().startswith("{") or text.strip() == "null":
        return json.loads(text)
    tokens = deque([*TOKEN.findall(text), "}"])
    try:
        arguments = _parse_pairs(tokens)
    except IndexError:
        raise ValueError(f"missing closing bracket in {text!r:.60}") from None
    if tokens:
        raise ValueError(f"unmatched closing bracket in {text!r:.60}")
    return arguments


def format_keyword_arguments(arguments: Mapping[str, Any]) -> str:
    """Format `arguments` as name=value pairs without shell metacharacters."""
    return ",".join(
        f"{_format_value(name)}={_format_value(value)}" for name, value in arguments.items()
    )


def _iterate_items(tokens: deque[str], closing: str) -> Iterator[None]:
    """Yield at the start of each comma- or space-separated item, up to the token `closing`."""
    while tokens[0] != closing:
        yield
        if tokens[0] == ",":
            tokens.popleft()
    tokens.popleft()


def _parse_pairs(tokens: deque[str]) -> dict[str, Any]:
    pairs = {}
    for _ in _iterate_items(tokens, "}"):
        name = str(_parse_value(tokens))
        if tokens.popleft() != "=" or name in pairs:
            raise ValueError(f"keyword argument {name!r:.60} requires exactly one value")
        pairs[name] = _parse_value(tokens)
    return pairs


def _parse_value(tokens: deque[str]) -> Any:
    token = tokens.popleft()
    if token == "{":
        return _parse_pairs(tokens)
    if token == "[":
        return [_parse_value(tokens) for _ in _iterate_items(tokens, "]")]
    if token in "]},='\"":
        raise ValueError(f"expected a value, got the token {token!r}")
    if token.startswith("'"):
        return re.sub(r"\\u([0-9a-f]{4})", lambda code: chr(int(code[1], 16)), token[1:-1])
    try:
        return json.loads(token)
    except ValueError:
        return PYTHON_LITERALS.get(token, token)


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + format_keyword_arguments(value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_format_value, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[\w./:-]+", value, re.ASCII) and _parse_value(deque([value])) == value:
        return value
    # Escape characters that some shell interprets even between double quotes.
    escaped = re.sub(r"""['"`$%!\\\x00-\x1f“”„]""", lambda match: rf"\u{ord(match[0]):04x}", value)
    return f"'{escaped}'"


def parse_widths(raw_value: Any) -> tuple[int, ...] | None:
    if raw_value is None:
        return None
    numbers = _parse_integers(raw_value)
    if numbers == [0]:
        return ()
    if (
        numbers is None
        or len(numbers) > MAX_LAYERS
        or not all(0 < width <= MAX_WIDTH for width in numbers)
    ):
        raise ValueError(
            f"Expected up to {MAX_LAYERS} layer widths from 1 to {MAX_WIDTH:,}, such as 64,64, or none."
        )
    return tuple(numbers)


def parse_holes(raw_value: Any) -> tuple[int, ...]:
    """Return sorted, unique cell indices, so that equal maps give equal settings."""
    cells = _parse_integers(raw_value)
    if cells is None or not all(LAKE_START < cell < LAKE_GOAL for cell in cells):
        raise ValueError(
            f"Expected cell indices from 1 to 14, such as 5,7,11,12, or none. Cells are in row-major order: "
            f"{LAKE_START} is the start and {LAKE_GOAL} is the goal, and neither can be a hole."
        )
    return tuple(sorted(set(cells)))


def parse_payouts(raw_value: Any) -> tuple[float, ...]:
    payouts = _parse_floats(raw_value)
    if len(payouts) != ARM_COUNT or not all(abs(payout) <= MAX_PAYOUT for payout in payouts):
        raise ValueError(
            f"Expected {ARM_COUNT} numbers from -{MAX_PAYOUT} to {MAX_PAYOUT}, such as 1,0.8,0."
        )
    return payouts


def parse_probabilities(raw_value: Any) -> tuple[float, ...]:
    if str(raw_value).strip().lower() == "uniform":
        return (1 / ARM_COUNT,) * ARM_COUNT
    probs = _parse_floats(raw_value)
    is_normalized = abs(sum(probs) - 1) <= PROBABILITY_SUM_TOLERANCE
    if len(probs) != ARM_COUNT or not (is_normalized and min(probs) > 0):
        raise ValueError(
            f"Expected {ARM_COUNT} probabilities above 0 that sum to 1, such as 0.02,0.18,0.8, "
            "or uniform."
        )
    return probs


def normalize_keyword_arguments(raw_value: Any) -> str | None:
    """Return keyword arguments as JSON text, which keeps settings hashable."""
    try:
        arguments = parse_keyword_arguments(raw_value) if isinstance(raw_value, str) else raw_value
        is_valid = isinstance(arguments, dict) and "render_mode" not in arguments
        if is_valid or arguments is None:
            return json.dumps(arguments) if arguments else None
    except ValueError, TypeError, RecursionError:
        pass
    raise ValueError(
        "Expected unquoted name=value pairs, such as map_name=8x8,is_slippery=false, "
        "or a JSON object. The key render_mode is not allowed."
    )


def format_flag_value(value: Any) -> str:
    """Format a setting's `value` as a command-line argument."""
    return (",".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)


def _parse_floats(raw_value: Any) -> tuple[float, ...]:
    """Return the numbers in a sequence or comma-separated text, or () if any is not a number."""
    is_sequence = isinstance(raw_value, list | tuple)
    text = ",".join(map(str, raw_value)) if is_sequence else str(raw_value)
    try:
        return tuple(map(float, re.findall(r"[^][(),\s]+", text.replace("−", "-"))))
    except ValueError:
        return ()


def _parse_integers(raw_value: Any) -> list[int] | None:
    is_sequence = isinstance(raw_value, list | tuple)
    words = (
        list(map(str, raw_value))
        if is_sequence
        else re.findall(r"[^][(),x\s]+", str(raw_value).lower())
    )
    if words == ["none"]:
        return []
    is_valid = all(word.isdecimal() and len(word) < 10 for word in words)
    return [int(word) for word in words] if is_valid else None
