"""Read hand-written TOML files, tolerating a byte order mark and variant key spellings."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pgviz.utils.errors import BadInputError

SYNTAX_HINT = (
    'Expected key = value, with strings in straight "quotes", true and false in lower case, '
    "and 0.5 not 0,5."
)
ESCAPE_HINT = (
    "A string with TeX or a Windows path requires 'single quotes', or doubled backslashes."
)
MAX_FILE_LENGTH = 1_000_000
VERBATIM_TABLE = "env_kwargs"
"""The name of the table whose keys are passed to the environment without normalization."""


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix the message of any `BadInputError` raised in the block with `location`."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{location}: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return the TOML document in `path`, with its keys normalized to snake_case."""
    with prefix_errors(path):
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_LENGTH + 1)
            if len(text) > MAX_FILE_LENGTH:
                raise BadInputError(
                    f"File size is {path.stat().st_size:,} bytes; the maximum is 1 MB."
                )
            return _normalize_keys(tomllib.loads(text))
        except OSError as error:
            raise BadInputError(f"{error.strerror}.") from None
        except UnicodeDecodeError as error:
            raise BadInputError(
                f"The file is not UTF-8 ({error.reason} at byte {error.start}). Re-encode as UTF-8."
            ) from None
        except RecursionError:
            raise BadInputError(
                "The nesting depth of TOML arrays or tables exceeds the recursion limit."
            ) from None
        except tomllib.TOMLDecodeError as error:
            raise BadInputError(_describe_syntax_error(error, text)) from None


def _describe_syntax_error(error: tomllib.TOMLDecodeError, text: str) -> str:
    line = text.split("\n")[error.lineno - 1]
    suffix = " (contains a no-break space)" if "\xa0" in line else ""
    hint = ESCAPE_HINT if re.search("Unescaped|hex value", error.msg) else SYNTAX_HINT
    return f"{error}: {line.strip()!r:.80}{suffix}. {hint}"


def _normalize_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_normalize_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    table: dict[str, Any] = {}
    for key, item in value.items():
        name = re.sub(r"[-_ ]+", "_", key.lower()).strip("_")
        if name in table:  # cannot merge: the order of [[card]] and [[Card]] is lost
            raise BadInputError(
                f"Duplicate key {name!r:.60}, spelled {key!r:.60} the second time. "
                "Use one spelling throughout."
            )
        table[name] = item if name == VERBATIM_TABLE else _normalize_keys(item)
    return table
