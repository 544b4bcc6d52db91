"""Card ids, and the `include` key, which copies a card of the built-in tour."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import normalize_choice

Table = dict[str, Any]

PLAIN_SCREENS = ("plain", "chapters")
PLAIN_KEYS = {
    "id",
    "include",
    "chapter",
    "title",
    "text",
    "ask",
    "notes",
    "screen",
    "maths",
    "image",
}
"""The keys allowed on a card that has no run."""
SCREEN_KEYS = {"focus", "compare", "claims", "claims_after"}
"""The keys whose valid values depend on the screen."""


def format_unknown_id(card_id: str, valid_ids: Iterable[str]) -> str:
    nearest_ids = get_close_matches(card_id[:100], list(valid_ids), n=3, cutoff=0)
    suggestion = (
        f"The nearest are {', '.join(nearest_ids)}." if nearest_ids else "No card has an id."
    )
    return f"Unknown card id {card_id!r:.60}. {suggestion}"


def resolve_include(table: Table, built_in_tables: Iterable[Table]) -> Table:
    """Return the built-in card that `table["include"]` names, overridden by `table`."""
    if not isinstance(name := table["include"], str):
        raise BadInputError(f"include must be one card id in quotes, got {name!r:.60}.")
    tables_by_id = {normalize_choice(card["id"]): card for card in built_in_tables if "id" in card}
    if not (included := tables_by_id.get(normalize_choice(name))):
        message = format_unknown_id(normalize_choice(name), tables_by_id)
        raise BadInputError(f"include: {message} `pgviz tour --list` prints every built-in id.")
    inherited_keys = included.keys() - {"id", "chapter"}
    if _is_overridden("screen", included, table, default="main"):
        is_plain = normalize_choice(str(table["screen"])) in PLAIN_SCREENS
        inherited_keys = inherited_keys & PLAIN_KEYS if is_plain else inherited_keys - SCREEN_KEYS
    merged = {key: included[key] for key in inherited_keys} | table
    for key in inherited_keys & table.keys() & {"settings", "compare"}:
        values = table[key]
        # One environment's settings may be invalid in another.
        if (
            values
            and isinstance(values, dict)
            and not _is_overridden("env", included[key], values, "corridor")
        ):
            merged[key] = included[key] | values
    return merged


def _is_overridden(
    key: str, included: Mapping[str, Any], overrides: Mapping[str, Any], default: str
) -> bool:
    return key in overrides and normalize_choice(str(overrides[key])) != included.get(key, default)
