"""Diffs of the settings that hold comma-separated entries, such as votes."""

import re
from itertools import takewhile
from operator import eq


def split_entries(text: str) -> list[str]:
    return text.split(",") if text else []


def diff_entries(old_text: str, new_text: str) -> str:
    """Return `new_text` relative to `old_text`: "-2+3.5/2.9" removes two entries and appends one."""
    old_entries, new_entries = split_entries(old_text), split_entries(new_text)
    prefix_length = sum(takewhile(bool, map(eq, old_entries, new_entries, strict=False)))
    removal = f"-{len(old_entries) - prefix_length}" * (prefix_length < len(old_entries))
    return f"{removal}+{','.join(new_entries[prefix_length:])}" if prefix_length else new_text


def patch_entries(old_text: str, value: str) -> str:
    """Apply `value`, a result of `diff_entries`, to `old_text`. Return `value` unchanged if it is
    not a diff.
    """
    if not (match := re.fullmatch(r"(?:-(\d{1,9}))?\+(.*)", value)):
        return value
    old_entries = split_entries(old_text)
    return ",".join(
        old_entries[: max(len(old_entries) - int(match[1] or 0), 0)] + split_entries(match[2])
    )
