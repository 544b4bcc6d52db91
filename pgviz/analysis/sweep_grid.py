"""Parse `--vary` into the combinations of a sweep, and validate them all before training."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pgviz.runs.changes import (
    Change,
    find_ineffective_settings,
    format_no_effect_message,
    is_change_ineffective,
)
from pgviz.runs.run import Run
from pgviz.settings import Settings, Trait, parsers, select_settings
from pgviz.settings.parsers import format_flag_value
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_flag, format_unknown_name
from pgviz.worlds.defaults import make_settings

MAX_COMBINATIONS = 256
VARY_EXAMPLE = "--vary lr=0.001,0.01"

VariedSettings = Mapping[str, Sequence[Any]]
SettingsMerger = Callable[[Mapping[str, Any]], tuple[dict[str, Any], list[str]]]
"""Maps a combination's overrides to (merged settings, names of the explicitly set settings)."""
UnusedInput = tuple[str, int | None]
"""A setting without effect, as (name, update index of the change). The index is None for an initial
value.
"""


@dataclass(frozen=True, eq=False)
class Combination:
    values: Mapping[str, str]
    """The values of the varied settings that this combination uses, formatted as flag values."""
    initial_settings: Settings
    changes: tuple[Change, ...]

    @property
    def label(self) -> str:
        return format_label(self.values)


@dataclass(frozen=True)
class Grid:
    axes: Mapping[str, Sequence[str]]
    """Each varied setting's values, in the order given."""
    combinations: Sequence[Combination]
    notes: Sequence[str]
    """A message for each skipped or merged combination."""


def format_label(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def parse_vary_arguments(texts: Iterable[str]) -> list[tuple[str, list[str]]]:
    varied = []
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise BadInputError(
                f"--vary requires NAME=A,B, such as {VARY_EXAMPLE}, got {text!r:.60}."
            )
        varied.append((name, split_values(values)))
    return varied


def split_values(text: str) -> list[str]:
    """Split `text` at semicolons if present, and otherwise at commas. Separators inside brackets
    are ignored.
    """
    values, depth, separator = [""], 0, ";" if ";" in text else ","
    for character in text:
        depth += (character in "[({") - (character in "])}")
        if character == separator and depth <= 0:
            values.append("")
        else:
            values[-1] += character
    return [value.strip() for value in values if value.strip()]


def normalize_setting_name(raw_name: str) -> str:
    return re.sub(r"[- ]", "_", raw_name.strip().lstrip("-").lower())


def validate_varied_settings(
    pairs: Iterable[tuple[str, Sequence[Any]]], fixed_names: Iterable[str]
) -> VariedSettings:
    """Return `pairs` by normalized setting name. No name may repeat or be in `fixed_names`."""
    varied: dict[str, Sequence[Any]] = {}
    for raw_name, values in pairs:
        if (name := normalize_setting_name(raw_name)) not in Settings.get_field_names():
            raise BadInputError(
                "--vary requires a setting name. "
                f"{format_unknown_name('setting', name, Settings.get_field_names())}"
            )
        if name in varied or name in fixed_names:
            raise BadInputError(
                f"{format_flag(name)} is specified twice. Pass all values in one --vary {name}=A,B."
            )
        if not values:
            raise BadInputError(
                f"--vary {name} has no values. Expected NAME=A,B, such as {VARY_EXAMPLE}."
            )
        varied[name] = values
    if not varied:
        raise BadInputError(f"A sweep requires a setting to vary, as in {VARY_EXAMPLE}.")
    if (combination_count := math.prod(map(len, varied.values()))) > MAX_COMBINATIONS:
        raise BadInputError(
            f"--vary produces {combination_count:,} combinations; "
            f"the maximum is {MAX_COMBINATIONS}. Vary fewer values."
        )
    return varied


def build_grid(
    varied: VariedSettings, merge_settings: SettingsMerger, changes: Sequence[Change]
) -> Grid:
    """Return the grid of all combinations in `varied`, skipping the invalid ones.

    Raise `BadInputError` for a value that is invalid in every combination, or for a setting or
    change that has no effect in any.
    """
    value_texts: dict[str, dict[int, str]] = {name: {} for name in varied}
    combinations: dict[str, Combination] = {}
    rejections: list[tuple[dict[str, int], str]] = []
    unused_inputs: list[dict[UnusedInput, str]] = []
    notes: dict[str, None] = {}
    for index_tuple in product(*(range(len(values)) for values in varied.values())):
        indices = dict(zip(varied, index_tuple, strict=True))
        varied_values = {name: varied[name][index] for name, index in indices.items()}
        try:
            all_values, explicit_names = merge_settings(varied_values)
            run = Run(make_settings(all_values), changes)
        except BadInputError as error:
            rejections.append((indices, f"{format_label(varied_values):.120} is invalid. {error}"))
            continue
        for name, index in indices.items():
            value_texts[name][index] = _format_setting(run.initial_settings, name)
        unused_inputs.append(_find_unused_inputs(run, explicit_names, changes))
        unused_names = [
            name
            for name in find_ineffective_settings(run.initial_settings, run.changes)
            if name in varied
        ]
        values = {
            name: value_texts[name][index]
            for name, index in indices.items()
            if name not in unused_names
        }
        label = format_label(values)
        if unused_names:
            note = (
                f"{label} does not read {' or '.join(unused_names)}, "
                "so the duplicate combinations are trained once."
            )
            notes[note] = None
            used_values = {
                name: value for name, value in all_values.items() if name not in unused_names
            }
            run = Run(make_settings(used_values), changes)
        combinations.setdefault(label, Combination(values, run.initial_settings, run.changes))

    def count_unusable_values(rejection: tuple[dict[str, int], str]) -> int:
        return sum(index not in value_texts[name] for name, index in rejection[0].items())

    if rejections and count_unusable_values(
        worst_rejection := max(rejections, key=count_unusable_values)
    ):
        raise BadInputError(worst_rejection[1])
    _reject_unused_inputs(unused_inputs)
    axes = {name: [texts[index] for index in sorted(texts)] for name, texts in value_texts.items()}
    for name, axis in axes.items():
        if duplicates := [text for text in axis if axis.count(text) > 1]:
            raise BadInputError(
                f"--vary {name} has the duplicate value {duplicates[0]:.60}. Pass each value once."
            )
    skip_notes = [f"{message} The combination is skipped." for _, message in rejections]
    return Grid(axes, list(combinations.values()), [*skip_notes, *notes])


def _find_unused_inputs(
    run: Run, explicit_names: Iterable[str], changes: Sequence[Change]
) -> dict[UnusedInput, str]:
    """Map each of `explicit_names` and `changes` that has no effect in `run` to its requirement."""
    unused_names = find_ineffective_settings(run.initial_settings, run.changes)
    inputs: list[UnusedInput] = [(name, None) for name in explicit_names if name in unused_names]
    inputs += [
        (change.setting, change.update)
        for change in changes
        if is_change_ineffective(change, run.initial_settings, run.changes)
    ]
    return {
        (name, update): run.initial_settings.describe_requirement(name) for name, update in inputs
    }


def _reject_unused_inputs(unused_inputs: Sequence[Mapping[UnusedInput, str]]) -> None:
    """Raise `BadInputError` for an input that is in every combination's `unused_inputs`."""
    for (name, update), requirement in unused_inputs[0].items():
        if all((name, update) in inputs for inputs in unused_inputs):
            raise BadInputError(format_no_effect_message(name, update, requirement, "sweep"))


def _format_setting(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    if name in select_settings(Trait.KEYWORD_ARGUMENTS) and value:
        return parsers.format_keyword_arguments(parsers.parse_keyword_arguments(value))
    if value is None or isinstance(value, bool):
        return "default" if value is None else str(value).lower()
    text = format_flag_value(value)
    return text.removesuffix(".0") if isinstance(value, float) else text.removeprefix("__main__:")
