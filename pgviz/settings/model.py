"""`Settings`: the built-in and method-declared settings, validated together."""

import math
from collections import ChainMap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import ConfigDict, field_validator, model_validator

from pgviz.plugins import user_code
from pgviz.settings import demonstrations
from pgviz.settings.declarations import (
    METHOD_KNOBS,
    RESERVED_NAMES,
    MethodInfo,
    get_known_methods,
    get_method_info,
)
from pgviz.settings.fields import (
    BUILT_IN_KNOBS,
    SEED_COUNT,
    SettingFields,
    get_metadata,
    select_settings,
)
from pgviz.settings.metadata import Knob, Trait
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_flag, format_unknown_name, get_choices, normalize_choice

MAX_STEPS_PER_UPDATE = 5_000_000
MAX_ACTIVATIONS = 1_000_000_000
DEFAULT_STEP_LIMIT = 1000
"""The step limit for a non-terminating environment that declares no limit."""
KNOBS: Mapping[str, Knob] = ChainMap(METHOD_KNOBS, BUILT_IN_KNOBS)
_WORLD_SPECIFIC_SETTINGS = [name for name in SettingFields.model_fields if get_metadata(name).world]


class Settings(SettingFields):
    """The hyperparameters and environment of a run. `SettingFields` declares the built-in settings."""

    model_config = ConfigDict(extra="allow")  # extra values are method-declared settings

    @classmethod
    def normalize_value(cls, name: str, value: Any) -> Any:
        if name in METHOD_KNOBS:
            try:
                return METHOD_KNOBS[name].parse_value(value)
            except ValueError as error:
                raise ValueError(
                    f"Invalid value for {format_flag(name)}: {value!r:.60}. {error}"
                ) from None
        if name not in cls.model_fields:
            raise ValueError(format_unknown_name(cls.field_kind, name, cls.get_field_names()))
        if name in select_settings(Trait.CLASS_NAME) and isinstance(value, str):
            return value.strip() if user_code.is_code_reference(value) else normalize_choice(value)
        return super().normalize_value(name, value)

    @field_validator("method")
    @classmethod
    def _validate_method(cls, name: str) -> str:
        get_method_info(name)
        return name

    @field_validator("policy")
    @classmethod
    def _validate_policy(cls, name: str | None) -> str | None:
        if name is not None and name not in user_code.registered_objects:
            user_code.check_source_exists(name)
        return name

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self._has_baseline("batch") and self.batch < 2:
            raise ValueError(
                f"--baseline batch requires at least 2 episodes per update, got --batch {self.batch}. "
                "Increase --batch or choose another baseline."
            )
        if self.update == "per-step" and not (
            self.optimizer == "sgd" and self.is_effective("update")
        ):
            raise ValueError(
                "--update per-step requires --method reinforce and --optimizer sgd, "
                f"got --method {self.method} and --optimizer {self.optimizer}."
            )
        if self.draws == "stream" and self.batch > 1:
            raise ValueError(f"--draws stream requires --batch 1, got --batch {self.batch}.")
        if (step_count := self.batch * self.effective_max_steps) > MAX_STEPS_PER_UPDATE:
            raise ValueError(
                f"{self.batch:,} episodes of up to {self.effective_max_steps:,} steps exceed the limit of "
                f"{MAX_STEPS_PER_UPDATE:,} steps per update. Lower --batch or --max-steps."
            )
        if step_count * (unit_count := sum(self.hidden or ())) > MAX_ACTIVATIONS:
            raise ValueError(
                f"{step_count:,} steps through {unit_count:,} hidden units exceed the limit of "
                f"{MAX_ACTIVATIONS:,} activations per update. Lower --hidden, --batch or --max-steps."
            )
        return self

    @model_validator(mode="after")
    def _validate_world_specific_settings(self) -> Self:
        for name in _WORLD_SPECIFIC_SETTINGS:
            metadata = get_metadata(name)
            if self.env != metadata.world and not self.is_field_default(name):
                raise BadInputError(
                    f"{metadata.flag or format_flag(name)} requires --env {metadata.world}, "
                    f"got --env {self.env}.",
                    setting=name,
                )
            if self.env == metadata.world and metadata.validate:
                metadata.validate(self)
        demonstrations.validate_settings(self)
        return self

    @property
    def effective_max_steps(self) -> int:
        """`max_steps`, or `DEFAULT_STEP_LIMIT` if `max_steps` is None."""
        return self.max_steps or DEFAULT_STEP_LIMIT

    @property
    def epsilon(self) -> float:
        """The clip range, which is infinite when `clip` is "off"."""
        return _convert_to_number(self.clip)

    @property
    def method_info(self) -> MethodInfo:
        return get_method_info(self.method)

    @property
    def is_critic_used(self) -> bool:
        return self.method_info.has_critic or self._has_baseline("value")

    @property
    def has_closed_form(self) -> bool:
        """Whether one-parameter runs with these settings can be trained vectorized, without autograd."""
        return self.method_info.is_built_in and self.method_info.has_closed_form and not self.kl

    @property
    def has_normalized_weights(self) -> bool:
        """Whether weights are divided by their standard deviation, and so are dimensionless."""
        if self.is_effective("divide_by_std"):
            return self.divide_by_std
        return self.normalize != "none"

    @classmethod
    def get_field_names(cls) -> list[str]:
        return [*cls.model_fields, *METHOD_KNOBS]

    if not TYPE_CHECKING:  # otherwise a type checker would accept any misspelt setting

        def __getattr__(self, name: str) -> Any:
            if name in METHOD_KNOBS and name not in self.model_extra:
                return self.method_info.knobs.get(name, METHOD_KNOBS[name]).default
            return super().__getattr__(name)

    def replace_values(self, values: Mapping[str, Any]) -> Self:
        """Return a validated copy with `values` replaced."""
        return self.from_values({**self.model_dump(), **values})

    def is_field_default(self, name: str) -> bool:
        """Return whether the setting `name` equals the field default, ignoring `World.defaults`."""
        return getattr(self, name) == SettingFields.model_fields[name].default

    def is_effective(self, name: str) -> bool:
        """Return whether the setting `name` has an effect under these settings."""
        metadata = get_metadata(name)
        if metadata.baseline:
            return self._has_baseline(metadata.baseline)
        if metadata.is_read:
            return metadata.is_read(self)
        if name in select_settings(Trait.METHOD_SPECIFIC) or name in METHOD_KNOBS:
            return name in self.method_info.reads or name in self.method_info.knobs
        return True

    def describe_requirement(self, name: str) -> str:
        """Return the flags that the setting `name` requires to have an effect, or "" if
        `is_effective(name)`.
        """
        if self.is_effective(name):
            return ""
        metadata = get_metadata(name)
        if metadata.baseline:
            return self.describe_requirement("baseline") or f"--baseline {metadata.baseline}"
        if metadata.requirement:
            return metadata.requirement
        methods = [
            key for key, info in get_known_methods().items() if name in (*info.reads, *info.knobs)
        ]
        return f"--method {' or '.join(methods)}" if methods else "a method that uses this setting"

    def _has_baseline(self, baseline: str) -> bool:
        return self.baseline == baseline and "baseline" in self.method_info.reads

    def list_adjustable_settings(self) -> list[str]:
        """Return the names of the settings that are currently adjustable in the window."""
        return [
            name
            for name, knob in KNOBS.items()
            if get_metadata(name).world in (None, self.env)
            and self.is_effective(name)
            and knob.applies(self)
        ]

    def list_next_values(self, name: str, direction: int) -> list[Any]:
        """Return the next values of the setting `name` in `direction` (+1 or −1), nearest first.

        Numeric values stop at the end of their range, and choices wrap around.
        """
        current_value, knob = getattr(self, name), KNOBS[name]
        options = () if knob.is_numeric else knob.values
        if name in Settings.model_fields:
            options = (
                tuple(get_known_methods())
                if name == "method"
                else get_choices(Settings.model_fields[name])
            )
        if options := options[::direction]:
            index = options.index(current_value)
            return [*options[index + 1 :], *options[:index]]
        return [
            value
            for value in knob.values[::direction]
            if direction * _convert_to_number(value) > direction * _convert_to_number(current_value)
        ]


def fill_missing_saved_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with the field default for each missing `Trait.ABSENT_IN_OLD_FILES` setting."""
    names = select_settings(Trait.ABSENT_IN_OLD_FILES)
    return {**{name: Settings.model_fields[name].default for name in names}, **values}


def get_next_seed(seed: int, offset: int = 1) -> int:
    return (seed + offset) % SEED_COUNT


def _convert_to_number(value: Any) -> float:
    return math.inf if value == "off" else value


RESERVED_NAMES.update(dir(Settings), Settings.model_fields, ["probs"])
