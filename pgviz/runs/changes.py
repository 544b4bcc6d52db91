"""Setting changes during a run. The initial settings and the changes fully determine a run."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from pydantic import BaseModel

from pgviz.plugins.user_code import require_trusted
from pgviz.settings import Settings, Trait, get_metadata, select_settings
from pgviz.settings.declarations import METHOD_KNOBS, get_method_info, list_user_methods
from pgviz.settings.entry_lists import diff_entries, patch_entries
from pgviz.settings.parsers import format_flag_value, parse_probabilities
from pgviz.utils.errors import BadInputError
from pgviz.utils.terminal import print_note
from pgviz.utils.validation import format_flag, format_unknown_name
from pgviz.worlds import find_world

POLICY_OVERRIDES = "p", "probs"
"""The names of the changes that set the policy directly, instead of a setting."""
LIST_SETTINGS = "votes", "demonstrations"
"""The settings that hold comma-separated entries, which the window appends to."""
CHANGEABLE_SETTINGS = (
    *(name for name in Settings.model_fields if name not in select_settings(Trait.FIXED)),
    *POLICY_OVERRIDES,
)


@dataclass(frozen=True)
class Change:
    update: int
    """The index of the first update that uses `value`."""
    setting: str
    """A setting's name, or one of `POLICY_OVERRIDES`."""
    value: Any


class SavedChange(BaseModel):
    """The schema of a change in saved files and reports."""

    update: int
    setting: str
    value: Any

    def to_change(self) -> Change:
        return Change(self.update, self.setting, self.value)


def serialize_changes(initial_settings: Settings, changes: Iterable[Change]) -> list[SavedChange]:
    return [
        SavedChange(update=change.update, setting=change.setting, value=change.value)
        for change in encode_list_diffs(initial_settings, changes)
    ]


def encode_list_diffs(initial_settings: Settings, changes: Iterable[Change]) -> Iterator[Change]:
    """Yield `changes` with each value of `LIST_SETTINGS` encoded as a diff, because a full value
    repeats all earlier entries.
    """
    lists = {name: getattr(initial_settings, name) for name in LIST_SETTINGS}
    for change in changes:
        if change.setting in lists:
            yield replace(change, value=diff_entries(lists[change.setting], change.value))
            lists[change.setting] = change.value
        else:
            yield change


def collect_change_values(changes: Iterable[Change]) -> dict[str, Any]:
    return {change.setting: change.value for change in changes}


def apply_changes(settings: Settings, values: Mapping[str, Any]) -> Settings:
    return settings.replace_values(
        {name: value for name, value in values.items() if name not in POLICY_OVERRIDES}
    )


def validate_changes(initial_settings: Settings, changes: Iterable[Change]) -> Iterator[Change]:
    """Yield `changes` sorted by update, with parsed values. Raise `BadInputError` for an invalid change."""
    settings, env = initial_settings, initial_settings.env
    get_update = attrgetter("update")
    for update, simultaneous_changes in groupby(sorted(changes, key=get_update), key=get_update):
        values = collect_change_values(simultaneous_changes)
        if update < 0:
            raise BadInputError(f"A change requires an update index of at least 0, got {update}.")
        if fixed_names := sorted(values.keys() & select_settings(Trait.FIXED)):
            raise BadInputError(
                f"{format_flag(fixed_names[0])} cannot change during a run, "
                f"got a change at update {update}."
            )
        if unknown_names := sorted(values.keys() - {*CHANGEABLE_SETTINGS, *METHOD_KNOBS}):
            raise BadInputError(
                format_unknown_name(
                    "changeable setting", unknown_names[0], [*CHANGEABLE_SETTINGS, *METHOD_KNOBS]
                )
            )
        p = values.get("p")
        if "p" in values and not find_world(env).is_one_parameter:
            raise BadInputError(f"Changing p requires a one-parameter policy, got --env {env}.")
        if "p" in values and not (isinstance(p, int | float) and 0 <= p <= 1):
            raise BadInputError(f"p must be a number from 0 to 1, got {p!r:.60}.")
        if "probs" in values:
            values["probs"] = _parse_probs_change(values["probs"], env)
        for name in values:
            if get_metadata(name).fixed_in == env:
                raise BadInputError(
                    f"{format_flag(name)} determines the policy's parameter shapes in --env {env} "
                    f"and cannot change during a run, got a change at update {update}."
                )
        for name in values.keys() & LIST_SETTINGS:
            values[name] = patch_entries(getattr(settings, name), str(values[name]))
        settings = apply_changes(settings, values)
        for name, value in values.items():
            yield Change(update, name, getattr(settings, name, value))


def _parse_probs_change(raw_value: Any, env: str) -> tuple[float, ...]:
    if not find_world(env).has_simplex:
        raise BadInputError(f"Changing probs requires --env bandit3, got --env {env}.")
    try:
        return parse_probabilities(raw_value)
    except ValueError as error:
        raise BadInputError(f"Invalid value for probs: {raw_value!r:.60}. {error}") from None


def check_changes_trusted(
    changes: Iterable[Change], trusted_names: Sequence[str] | None
) -> list[Change]:
    """Return `changes`. Raise `BadInputError` if a change imports code that is not in `trusted_names`."""
    return [
        replace(change, value=_check_value_trusted(change.setting, change.value, trusted_names))
        for change in changes
    ]


def check_settings_trusted(
    values: Mapping[str, Any], trusted_names: Sequence[str] | None
) -> dict[str, Any]:
    return {
        name: _check_value_trusted(name, value, trusted_names) for name, value in values.items()
    }


def _check_value_trusted(name: str, value: Any, trusted_names: Sequence[str] | None) -> Any:
    may_import_code = name in select_settings(Trait.IMPORTS_CODE)
    return require_trusted(name, value, trusted_names) if may_import_code else value


def format_changes(changes: Sequence[Change]) -> str:
    """Format `changes` as a `--changes` argument, such as "12:lr=0.005 30:p=1"."""
    texts = (format_flag_value(change.value) for change in changes)
    values = (f"'{text}'" if " " in text else text for text in texts)
    return " ".join(
        f"{change.update}:{change.setting}={value}"
        for change, value in zip(changes, values, strict=True)
    )


def parse_changes(text: str) -> list[Change]:
    changes = []
    for entry in re.findall(r"(?:'[^']*'|\S)+", text):  # a quoted path may contain spaces
        update, _, assignment = entry.partition(":")
        name, _, value = assignment.partition("=")
        name, value = name.lower(), value.strip("'")
        try:
            parsed_value = float(value) if name == "p" else value
            changes.append(Change(int(update), name.replace("-", "_"), parsed_value))
        except ValueError:
            raise BadInputError(
                f"--changes requires UPDATE:NAME=VALUE entries, such as 12:lr=0.005, got {entry!r:.60}."
            ) from None
    return changes


def find_ineffective_settings(
    initial_settings: Settings, changes: Sequence[Change], first_update: int = 0
) -> list[str]:
    """Return the settings that have no effect in any update from `first_update` on."""
    # Skip `votes` changes for speed: they are numerous and never enable another setting.
    changes = [change for change in changes if change.setting != "votes"]
    settings = apply_changes(
        initial_settings,
        collect_change_values(change for change in changes if change.update <= first_update),
    )
    names = [name for name in Settings.get_field_names() if not settings.is_effective(name)]
    for update in sorted({change.update for change in changes if change.update > first_update}):
        settings = apply_changes(
            settings, collect_change_values(change for change in changes if change.update == update)
        )
        names = [name for name in names if not settings.is_effective(name)]
    return names


def is_change_ineffective(
    change: Change, initial_settings: Settings, changes: Sequence[Change]
) -> bool:
    return change.setting in find_ineffective_settings(initial_settings, changes, change.update)


def describe_ineffective_settings(
    initial_settings: Settings,
    changes: Sequence[Change],
    explicit_names: Iterable[str],
    explicit_changes: Iterable[Change] = (),
) -> list[str]:
    """Return a message for each setting in `explicit_names`, and each of `explicit_changes`, that
    has no effect.
    """
    ineffective_names = find_ineffective_settings(initial_settings, changes)
    inputs: list[tuple[str, int | None]] = [
        (name, None) for name in explicit_names if name in ineffective_names
    ]
    inputs += [
        (change.setting, change.update)
        for change in explicit_changes
        if is_change_ineffective(change, initial_settings, changes)
    ]
    return [
        format_no_effect_message(name, update, initial_settings.describe_requirement(name), "run")
        for name, update in dict.fromkeys(inputs)
    ]


def format_no_effect_message(name: str, update: int | None, requirement: str, scope: str) -> str:
    """Return the message for a setting `name` that has no effect in `scope`, "run" or "sweep".

    `update` is the index of the change's update, or None for the initial value.
    """
    flag = format_flag(name)
    subject = flag if update is None else f"The change of {flag} at update {update}"
    return f"{subject} has no effect in this {scope}: {flag} requires {requirement or 'another method'}."


def drop_stale_settings(
    values: Mapping[str, Any], changes: Sequence[Change]
) -> tuple[dict[str, Any], list[Change]]:
    """Return `values` and `changes` without the settings that a custom method no longer accepts.

    Print a note for each dropped setting.
    """
    assignments = [*values.items(), *((change.setting, change.value) for change in changes)]
    stale_reasons = {
        name: reason for name, value in assignments if (reason := _get_stale_reason(name, value))
    }
    for name, reason in stale_reasons.items():
        # A method file with a syntax error declares no hyperparameters, so raise instead of dropping.
        for method in list_user_methods():
            if error_message := get_method_info(method).error_message:
                raise BadInputError(error_message)
        print_note(f"The setting {name!r:.60} is dropped: {reason}.")
    return (
        {name: value for name, value in values.items() if name not in stale_reasons},
        [change for change in changes if change.setting not in stale_reasons],
    )


def _get_stale_reason(name: str, value: Any) -> str:
    if name in Settings.model_fields or name in POLICY_OVERRIDES:
        return ""
    if name not in METHOD_KNOBS:
        return f"no method of this run declares {name!r:.60}"
    try:
        METHOD_KNOBS[name].parse_value(value)
    except ValueError:
        return f"the method no longer accepts the value {value!r:.40}"
    return ""
