"""Validation of user input with pydantic, reported as single-line error messages."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from pgviz.utils.errors import BadInputError

BOUND_PHRASES = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class ValidatedModel(BaseModel):
    """An immutable model whose field names are also command-line flags or TOML keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    field_kind: ClassVar[str] = "setting"
    """The noun that error messages use for a field: "setting" or "key"."""

    @model_validator(mode="before")
    @classmethod
    def _normalize_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        normalized = {}
        for name, value in values.items():
            try:
                normalized[name] = cls.normalize_value(name, value)
            except ValueError as error:
                raise BadInputError(str(error), setting=name) from None
        return normalized

    @classmethod
    def get_field_names(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def normalize_value(cls, name: str, value: Any) -> Any:
        """Return `value` normalized for field `name`. Choices ignore case, padding, and - versus _."""
        field = cls.model_fields.get(name)
        annotation = field.annotation if field else None
        if isinstance(value, bool) and annotation is not bool:
            return str(value).lower()  # otherwise pydantic coerces True to 1
        if isinstance(value, str) and (annotation is bool or "Literal" in str(annotation)):
            return normalize_choice(value)
        return value

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values` and return the model. Raise `BadInputError` if any is invalid."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelled key also causes a "missing" error, so report "extra_forbidden" first.
            error_details = min(
                error.errors(), key=lambda error_details: error_details["type"] != "extra_forbidden"
            )
            raise BadInputError(
                cls._format_error_details(error_details), setting=_get_field_name(error_details)
            ) from None

    @classmethod
    def _format_error_details(cls, error_details: Mapping[str, Any]) -> str:
        """Return the error message for one entry of `ValidationError.errors()`."""
        reason = ensure_final_period(error_details["msg"].removeprefix("Value error, "))
        if not error_details["loc"]:
            return reason
        name = str(error_details["loc"][0])
        if name not in cls.model_fields:
            return format_unknown_name(cls.field_kind, name, cls.model_fields)
        label = format_flag(name) if cls.field_kind == "setting" else name.replace("_", "-")
        if error_details["type"] == "missing":
            return f"{label} is required. {cls.model_fields[name].description}"
        if error_details["type"] != "value_error" and (
            valid_values := describe_valid_values(cls.model_fields[name])
        ):
            reason = f"Expected {valid_values}."
        suggestion = _suggest_name(
            str(error_details["input"]), map(str, get_choices(cls.model_fields[name]))
        )
        reason = f"{suggestion} {reason}".lstrip()
        return f"Invalid value for {label}: {error_details['input']!r:.60}. {reason}"


def _get_field_name(error_details: Mapping[str, Any]) -> str | None:
    """Return the field name of the pydantic error `error_details`, or None for an error that spans
    several fields.
    """
    if error_details["loc"]:
        return str(error_details["loc"][0])
    cause = error_details.get("ctx", {}).get("error")
    return cause.setting if isinstance(cause, BadInputError) else None


def ensure_final_period(text: str) -> str:
    return text if text.endswith((".", "?", "…")) else f"{text}."


def normalize_choice(text: str) -> str:
    return re.sub(r"[_ ]", "-", text.strip().lower())


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def get_choices(field: FieldInfo) -> tuple[Any, ...]:
    """Return the values of a boolean or `Literal` `field`, or () for any other type."""
    if field.annotation is bool:
        return (False, True)
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def describe_valid_values(field: FieldInfo) -> str:
    """Describe the values that `field` accepts, e.g. "a number above 0 and at most 10"."""
    if choices := get_choices(field):
        return "one of " + ", ".join(str(choice).lower() for choice in choices)
    limits = [
        f"{phrase} {getattr(constraint, bound):,}"
        for bound, phrase in BOUND_PHRASES.items()
        for constraint in field.metadata
        if hasattr(constraint, bound)
    ]
    is_integer = int in (field.annotation, *get_args(field.annotation))
    return f"{'an integer' if is_integer else 'a number'} {' and '.join(limits)}" if limits else ""


def format_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return an error message for an unknown `name`, with its closest match in `valid_names`."""
    return f"Unknown {kind} {name!r:.60}. {suggest_alternatives(name, valid_names)}"


def suggest_alternatives(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence with the closest match to `name`, or else the first of `valid_names`."""
    names = list(valid_names)
    listing = f"Expected one of {', '.join(names[:8])}{', …' if names[8:] else '.'}"
    return _suggest_name(name, names) or listing


def _suggest_name(text: str, valid_names: Iterable[str]) -> str:
    names_by_lower_case = {name.lower(): name for name in valid_names}
    matches = get_close_matches(text.lower()[:100], names_by_lower_case, n=1)
    return f"Did you mean {names_by_lower_case[matches[0]]!r}?" if matches else ""
