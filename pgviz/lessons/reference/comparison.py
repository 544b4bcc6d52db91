"""`Comparison`, a reference value and its recomputed counterpart."""

from dataclasses import dataclass

TOLERANCE_STANDARD_ERRORS = 4
"""The tolerance of a sampled value, in standard errors. The false positive rate is 1 in 16,000."""


@dataclass(frozen=True)
class Comparison:
    name: str
    published: float
    computed: float
    tolerance: float

    @property
    def is_within_tolerance(self) -> bool:
        return abs(self.computed - self.published) <= self.tolerance
