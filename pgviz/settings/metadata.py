"""The annotations of a setting: on-screen control (`Knob`), traits, and applicable worlds."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Flag, auto
from typing import Any


class Trait(Flag):
    """A category of settings. Code selects settings by trait, not by a list of names."""

    NONE = 0
    FIXED = auto()
    """A setting that cannot change during a run."""
    TASK = auto()
    """A setting that defines the task. Scores under different values are not comparable."""
    DYNAMICS = auto()
    """A setting that affects only the environment's transitions, and can change during an
    interactive episode.
    """
    GEOMETRY = auto()
    """A setting that affects rendering. An episode recorded with another value is stale."""
    REWARD_SHAPING = auto()
    """A setting that affects the training rewards, but not the reported scores."""
    TRUE_GRADIENT = auto()
    """A setting that affects the true gradient, but not the task or the rewards."""
    EVALUATION = auto()
    """A setting that `pgviz evaluate` reads, in addition to the `TASK` settings."""
    UPDATE_STEP = auto()
    """A setting of the update step. It affects the gradient estimate only with `--update per-step`."""
    SCHEDULE = auto()
    """A setting of the training schedule, with no effect on an individual gradient estimate."""
    METHOD_SPECIFIC = auto()
    """A setting that has an effect only if listed in the method's `reads`."""
    RESETTABLE = auto()
    """A setting without a `Knob` that still reverts to the default on a reset or a method switch."""
    NON_TABULAR = auto()
    """A setting that is rejected if the policy is a table of logits or a single parameter."""
    KEYWORD_ARGUMENTS = auto()
    """A setting that contains name=value pairs, as JSON text."""
    USER_DATA = auto()
    """A setting that contains the user's text or votes, and is preserved when a preset is applied."""
    IMPORTS_CODE = auto()
    """A setting that may reference user code. A value from a file is imported only if trusted."""
    CLASS_NAME = auto()
    """A setting whose value is a case-insensitive built-in name, or FILE.py:Name."""
    ABSENT_IN_OLD_FILES = auto()
    """A setting that old saved runs lack. A missing value loads as the field default (disabled),
    not the `World.defaults` value.
    """


@dataclass(frozen=True)
class Metadata:
    """A setting's traits, scope and validation rules."""

    traits: Trait = Trait.NONE
    _: KW_ONLY
    scope: str = "any"
    """The kind of world in which a run may start with a non-default value. See `World.kinds`."""
    world: str | None = None
    """The only world in which the setting may have a non-default value."""
    fixed_in: str | None = None
    """The world in which the setting determines the policy's parameter shapes, and cannot change
    during a run.
    """
    validate: Callable[[Any], None] | None = None
    """A validator that receives the `Settings` and raises `ValueError`. Called only if `env` equals
    `world`.
    """
    baseline: str | None = None
    """The only value of `baseline` under which the setting has an effect."""
    is_read: Callable[[Any], bool] | None = None
    """A predicate for whether the setting has an effect. Overrides `Trait.METHOD_SPECIFIC`."""
    requirement: str = ""
    """The condition that `is_read` tests, for error messages."""
    flag: str | None = None
    """The flag shown in error messages, or None to derive the flag from the setting's name."""
    dial_index: float = math.inf
    """The sort key of the setting's dial in the stage view. Ties are in order of declaration."""


@dataclass(frozen=True)
class Knob:
    """The on-screen control of a setting that can change during a run."""

    label: str
    values: tuple[Any, ...] = ()
    """The values that the arrow keys step through. A method's flag also accepts any number in their range."""
    default: Any = None
    """The default of a method-declared setting. Built-in settings use their field's default."""
    about: str = ""
    """The description of a method-declared setting. Built-in settings use `Field.description`."""
    meanings: Mapping[Any, str] = field(default_factory=dict)
    """A one-line description of each choice."""
    applies: Callable[[Any], bool] = lambda _: True
    """A predicate on `Settings` for whether the control is shown, if the setting has an effect."""
    basic: bool = True
    """Whether the control is always shown. If False, it is shown only with the advanced settings."""
    symbol: str = ""
    """A short replacement for `label` on the learning curve, such as "α"."""

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    def parse_value(self, raw_value: Any) -> Any:
        """Parse `raw_value` for a method-declared setting, or raise `ValueError`."""
        if not self.is_numeric:
            options = {str(value).lower(): value for value in self.values}
            if (text := str(raw_value).strip().lower()) in options:
                return options[text]
            raise ValueError(f"Expected one of {', '.join(options)}.")
        low, high = min(self.values), max(self.values)
        is_integer = float not in map(type, self.values)
        try:
            number = int(str(raw_value)) if is_integer else float(str(raw_value))
            if low <= number <= high:
                return number
        except ValueError:
            pass
        expected_type = "an integer" if is_integer else "a number"
        raise ValueError(f"Expected {expected_type} from {low:g} to {high:g}.")


def make_125_series(min_exponent: int, max_exponent: int) -> tuple[float, ...]:
    """Return the series 1, 2, 5, 10, 20, 50, … from 10^`min_exponent` to 10^`max_exponent`."""
    exponents = range(min_exponent, max_exponent)
    values = [float(f"{digit}e{exponent}") for exponent in exponents for digit in (1, 2, 5)]
    return (*values, 10.0**max_exponent)
