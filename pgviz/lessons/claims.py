"""Parse and evaluate a card's assertions, such as "p ends within 0.1 of the best"."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_unknown_name

SIMPLEX_MEASURES = (
    *(f"{prefix}arm {arm}" for prefix in ("", "best ") for arm in (1, 2, 3)),
    "highest arm 2",
    "exact updates",
)
RUN_MEASURES = (
    "p",
    "best",
    "score",
    "goal",
    "solved",
    "collapsed",
    "lowest weight",
    "disagreement",
    "kl",
    "clipped fraction",
    "reward",
    "distance",
    "objective",
    "judge",
    "starting judge",
    "loss",
    "starting loss",
    "teacher",
    *SIMPLEX_MEASURES,
)
LAB_MEASURES = (
    "mean",
    "spread",
    "true gradient",
    "wrong sign",
    "crossing",
    "best",
    "bias",
    "best lambda",
    "entropy",
    "critic error",
)
RUN_GROUP_MEASURES = ("solved runs", "collapsed runs", "scatter", "score", *SIMPLEX_MEASURES)
RUN_COUNT_MEASURE = "N runs"
"""The placeholder for a run count: "9 runs end above 0" holds if at least nine runs do."""
LEVEL_MEASURES = (RUN_COUNT_MEASURE, "score", "goal", "p", "best")
CLAIM_PATTERN = re.compile(r"(.+?) (?:ends?|is|are) (above|below|within (\S+) of) (.+)")


@dataclass(frozen=True)
class Claim:
    """A comparison between two operands, each a measure name or a number."""

    text: str
    left: str
    relation: str
    right: str
    tolerance: float = 0.0

    @classmethod
    def from_text(cls, text: str, measures: tuple[str, ...]) -> Claim:
        """Parse `text`, whose operands must be numbers or names in `measures`.

        The prefix "first" selects the measure of the first run in the card's comparison.
        """
        lower_case = text.lower().replace("−", "-").rstrip(". ")
        normalized = " ".join(word for word in lower_case.split() if word != "the")
        if normalized in ("solved", "collapsed"):
            normalized += " is above 0"
        match = CLAIM_PATTERN.fullmatch(normalized)
        if not match or math.isnan(tolerance := _parse_number(match[3] or "0")):
            raise BadInputError(
                f"Cannot parse the claim {text!r:.80}. "
                'Expected "X ends above Y", "X ends below Y" or "X ends within 0.1 of Y".'
            )
        claim = cls(text, match[1], match[2].split()[0], match[4], tolerance)
        for operand in (claim.left if claim.run_count is None else RUN_COUNT_MEASURE, claim.right):
            if (
                math.isnan(_parse_number(operand))
                and operand.removeprefix("first ") not in measures
            ):
                raise BadInputError(format_unknown_name("measure", operand, measures))
        return claim

    @property
    def run_count(self) -> int | None:
        """The required number of runs in a claim such as "9 runs end above 0", or else None."""
        match = re.fullmatch(r"(\d{1,9}) runs?", self.left)
        return int(match[1]) if match else None

    @property
    def measures(self) -> list[str]:
        """The operands that are not numbers."""
        return [
            operand for operand in (self.left, self.right) if math.isnan(_parse_number(operand))
        ]

    @staticmethod
    def get_operand_value(operand: str, get_measure: Callable[[str], float]) -> float:
        number = _parse_number(operand)
        return get_measure(operand) if math.isnan(number) else number

    def is_satisfied(self, left: Any, right: float) -> Any:
        """Return whether the relation holds for `left`, a scalar or an array, and `right`."""
        if self.relation == "within":
            return abs(left - right) <= self.tolerance
        return left > right if self.relation == "above" else left < right

    def evaluate(self, get_measure: Callable[[str], float]) -> tuple[bool, str]:
        """Return whether the claim holds, and the values from `get_measure` formatted as text."""
        values = {operand: get_measure(operand) for operand in self.measures}
        left = self.get_operand_value(self.left, values.__getitem__)
        right = self.get_operand_value(self.right, values.__getitem__)
        summary = ", ".join(
            f"{operand} is undefined on this card"
            if math.isnan(value)
            else f"{operand} = {value:.4g}"
            for operand, value in values.items()
        )
        return self.is_satisfied(left, right), summary


def _parse_number(text: str) -> float:
    """Return `text` as a float, or NaN if it is not a number."""
    try:
        return float(text)
    except ValueError:
        return math.nan
