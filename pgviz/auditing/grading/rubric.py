"""A rubric: requirements with points, and their evaluation against an audit."""

import json
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, model_validator

from pgviz.auditing.traces import UpdateStats
from pgviz.auditing.verdict import Verdict
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import ValidatedModel, format_unknown_name, normalize_choice

RELATIVE_TOLERANCE = 0.002
"""The tolerance of a comparison with a recovered number, which may be a measurement."""
NOISE_FLOOR = 1e-6
"""The magnitude below which a recovered number equals 0."""
MAX_REQUIREMENTS = 100
RESERVED_COLUMNS = (
    *("student", "path", "status", "points", "max_points"),
    *("findings", "problem", "description", "steps"),
)
"""The CSV columns that precede those of the requirements."""


@dataclass(frozen=True)
class Range:
    """A closed interval."""

    low: float
    high: float

    def __contains__(self, value: float | None) -> bool:
        if value is None:
            return False
        nearest = min(max(value, self.low), self.high)
        return math.isclose(value, nearest, rel_tol=RELATIVE_TOLERANCE, abs_tol=NOISE_FLOOR)

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:g}"
        return f"{self.low:g}" if self.low == self.high else f"{self.low:g} to {self.high:g}"


type Expectation = bool | Range | tuple[str, ...]
"""The accepted values of a property. A boolean states whether the script uses the property."""


def _make_range_validator(maximum: float = math.inf, is_optional: bool = True) -> PlainValidator:
    """Return a validator of a number, `[min, max]` or `{min, max}`, or a boolean if `is_optional`."""

    def parse_range(value: Any) -> Expectation:
        if is_optional and value in ("true", "false"):
            return value == "true"
        bounds = value if isinstance(value, list) else [value, value]
        if isinstance(value, dict) and value and value.keys() <= {"min", "max"}:
            bounds = [value.get("min", 0), value.get("max", maximum)]
        if len(bounds) != 2 or any(type(bound) not in (int, float) for bound in bounds):
            booleans = "true, false, " * is_optional
            raise ValueError(f"Expected {booleans}a number or [min, max], without quotes")
        if bounds[0] > bounds[1]:
            raise ValueError("Expected [min, max], but min is above max")
        if not 0 <= bounds[0] <= bounds[1] <= maximum:
            raise ValueError(f"Expected values in the range {Range(0, maximum)}")
        return Range(*bounds)

    return PlainValidator(parse_range)


def _make_choice_validator(*choices: str) -> PlainValidator:
    """Return a validator of one or several of `choices`, or a boolean if "none" is a choice."""

    def parse_choices(value: Any) -> Expectation:
        names = [normalize_choice(str(name)) for name in _to_list(value)]
        if "none" in choices and names in (["true"], ["false"]):
            return names == ["true"]
        for name in names or [""]:
            if name not in choices:
                raise ValueError(format_unknown_name("value", name, choices))
        return tuple(names)

    return PlainValidator(parse_choices)


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class PropertyConditions(ValidatedModel):
    """The conditions on `Verdict.properties`. None means no condition."""

    field_kind = "key"

    gamma: Annotated[Expectation | None, _make_range_validator(1, is_optional=False)] = None
    credit: Annotated[Expectation | None, _make_choice_validator("to-go", "total")] = None
    baseline: Annotated[
        Expectation | None, _make_choice_validator("none", "constant", "running", "batch", "value")
    ] = None
    normalize: Annotated[Expectation | None, _make_choice_validator("none", "episode", "batch")] = (
        None
    )
    gae_lambda: Annotated[Expectation | None, _make_range_validator(1)] = None
    gamma_t: bool | None = None
    entropy: Annotated[Expectation | None, _make_range_validator()] = None
    clip: Annotated[Expectation | None, _make_range_validator()] = None
    scale: Annotated[Expectation | None, _make_range_validator(is_optional=False)] = None
    misfit: Annotated[Expectation | None, _make_range_validator(is_optional=False)] = None


class Requirement(PropertyConditions):
    """Conditions that together earn `points`."""

    name: str = Field("", max_length=200)
    points: float = Field(ge=0, le=10_000, description="Add a line such as points = 2.")
    no_fault: bool = False
    no_warning: bool = False
    env: str = ""
    score: float | None = None
    steps: int | None = Field(None, ge=1, le=10**9)
    episodes: int = Field(10, ge=1, le=10_000)

    @classmethod
    def normalize_value(cls, name: str, value: Any) -> Any:
        value = super().normalize_value(name, value)
        return value.strip() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_conditions(self) -> Self:
        if self.score is not None and self.steps is None:
            raise ValueError("score requires a budget of environment steps, such as steps = 50000")
        if self.score is None and self.model_fields_set & {"steps", "episodes"}:
            raise ValueError("steps and episodes require a target, such as score = 195")
        if not self.title:
            raise ValueError("No condition is set. Add one, such as no_fault = true")
        return self

    @property
    def expectations(self) -> dict[str, Expectation]:
        values = {key: getattr(self, key) for key in PropertyConditions.model_fields}
        return {key: value for key, value in values.items() if value is not None}

    @property
    def title(self) -> str:
        """`name`, or else a description of the conditions. Empty if there is no condition."""
        conditions = [
            self.no_fault and "no fault",
            self.no_warning and "no warning",
            self.env,
            *(_describe_expectation(key, value) for key, value in self.expectations.items()),
            self.score is not None and f"score {self.score:g} within {self.steps} steps",
        ]
        description = ", ".join(condition for condition in conditions if condition)
        return description and (self.name or description)


@dataclass(frozen=True)
class Mark:
    """The outcome of one requirement for one submission."""

    is_met: bool
    points: float
    reason: str


class ScoreTracker:
    """The best moving average of the scores within the step budget of `requirement`."""

    def __init__(self, requirement: Requirement) -> None:
        assert requirement.score is not None and requirement.steps
        self._target, self._budget = requirement.score, requirement.steps
        self._recent_scores: deque[float] = deque(maxlen=requirement.episodes)
        self._best_mean, self._step_count = -math.inf, 0

    @property
    def is_reached(self) -> bool:
        return self._best_mean >= self._target

    @property
    def min_step_count(self) -> int:
        """The step count up to which the script must run."""
        return 0 if self.is_reached else self._budget

    def add_update(self, stats: UpdateStats) -> None:
        if self.is_reached or self._step_count > self._budget:
            return
        self._step_count += stats.step_count
        scores = self._recent_scores
        for score in stats.scores if self._step_count <= self._budget else ():
            scores.append(score)
            if len(scores) == scores.maxlen and all(map(math.isfinite, scores)):
                self._best_mean = max(self._best_mean, fmean(scores))

    def describe_result(self) -> str:
        window, step_count = self._recent_scores.maxlen, min(self._step_count, self._budget)
        if self._best_mean == -math.inf:
            return f"Fewer than {window} episodes finished in {step_count:,} steps."
        return (
            f"The best mean score of {window} consecutive episodes was {self._best_mean:g} "
            f"in the first {step_count:,} steps; the target is {self._target:g}."
        )


class Scorecard:
    """The evaluation of `requirements` for one submission."""

    def __init__(self, requirements: Sequence[Requirement]) -> None:
        self._requirements = requirements
        self._trackers = {
            requirement: ScoreTracker(requirement)
            for requirement in requirements
            if requirement.steps
        }

    @property
    def min_step_count(self) -> int:
        return max((tracker.min_step_count for tracker in self._trackers.values()), default=0)

    def add_update(self, stats: UpdateStats) -> None:
        for tracker in self._trackers.values():
            tracker.add_update(stats)

    def compute_marks(self, verdict: Verdict, env_name: str) -> list[Mark]:
        marks = []
        for requirement in self._requirements:
            results = list(self._check_conditions(requirement, verdict, env_name))
            is_met = all(is_passed for is_passed, _ in results)
            reasons = dict.fromkeys(reason for is_passed, reason in results if is_passed == is_met)
            marks.append(Mark(is_met, requirement.points * is_met, " ".join(reasons)))
        return marks

    def _check_conditions(
        self, requirement: Requirement, verdict: Verdict, env_name: str
    ) -> Iterator[tuple[bool, str]]:
        """Yield (is passed, reason) for each condition of `requirement`."""
        if requirement.no_fault:
            yield _check_findings(verdict, "fault")
        if requirement.no_warning:
            yield _check_findings(verdict, "warning")
        if requirement.env:
            is_same_env = env_name.lower() == requirement.env.lower()
            yield is_same_env, f"The environment is {env_name or 'unknown'}."
        for key, expectation in requirement.expectations.items():
            yield _check_property(verdict.properties, key, expectation)
        if tracker := self._trackers.get(requirement):
            yield tracker.is_reached, tracker.describe_result()


def parse_rubric(document: Mapping[str, Any]) -> list[Requirement]:
    """Return the requirements in the TOML `document`, or raise `BadInputError`."""
    keys = "requirement", "requirements", "title"
    for key in sorted(document.keys() - keys):
        if key in Requirement.model_fields:
            raise BadInputError(f"{key} must follow a [[requirement]] line.")
        raise BadInputError(format_unknown_name("key", key, keys))
    tables = [table for key in keys[:2] for table in _to_list(document.get(key, []))]
    if not 1 <= len(tables) <= MAX_REQUIREMENTS or not all(
        isinstance(table, dict) for table in tables
    ):
        raise BadInputError(f"Expected 1 to {MAX_REQUIREMENTS} [[requirement]] tables.")
    requirements, column_names = [], set(RESERVED_COLUMNS)
    for number, table in enumerate(tables, 1):
        try:
            requirements.append(requirement := Requirement.from_values(table))
            if requirement.title in column_names:
                raise BadInputError(f"{requirement.title!r} is already a column. Set another name.")
        except BadInputError as error:
            raise BadInputError(f"Requirement {number}: {error}") from None
        column_names.add(requirement.title)
    return requirements


def _describe_expectation(key: str, expectation: Expectation) -> str:
    if isinstance(expectation, bool):
        return key if expectation else f"no {key}"
    return f"{key} {expectation if isinstance(expectation, Range) else ' or '.join(expectation)}"


def _check_findings(verdict: Verdict, severity: str) -> tuple[bool, str]:
    if codes := [finding.code for finding in verdict.findings if finding.severity == severity]:
        return False, f"The audit found the {severity}{'s' * (len(codes) > 1)} {', '.join(codes)}."
    if verdict.status == 2:
        return False, f"The {'audit failed' if verdict.has_failed else 'update is unexplained'}."
    return True, f"The audit found no {severity}."


def _check_property(
    properties: Mapping[str, Any], key: str, expectation: Expectation
) -> tuple[bool, str]:
    if key not in properties:
        return False, f"The audit could not determine {key}."
    value = properties[key]
    # λ = 0 is the one-step TD error, whereas an entropy coefficient of 0 is no bonus.
    is_zero = not isinstance(value, str) and key != "gae_lambda" and value in Range(0, 0)
    is_absent = is_zero or value in (None, "none")
    is_passed = expectation != is_absent if isinstance(expectation, bool) else value in expectation
    text = f"{value:.4g}" if isinstance(value, float) else json.dumps(value).strip('"')
    expected = "one" if expectation is True else _describe_expectation(key, expectation)
    suffix = "" if is_passed else f"; expected {expected}"
    return is_passed, f"{key} is {'none' if value is None else text}{suffix}."
