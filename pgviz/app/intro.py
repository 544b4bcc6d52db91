"""The first-launch introduction: timed narration steps that reveal the panels one at a time."""

from dataclasses import dataclass, replace
from itertools import accumulate

from pgviz.app.playback import NORMAL


@dataclass(frozen=True)
class IntroStep:
    seconds: float
    regions: tuple[str, ...]
    """The regions of the stage view that this step reveals."""
    text: str


STEPS = (
    IntroStep(4, (), "This robot learns by trial and error.\nNobody shows it what to do."),
    IntroStep(
        4,
        ("probabilities",),
        "It picks each action at random.\nLearning changes the probabilities.",
    ),
    IntroStep(
        4,
        ("strip",),
        "Each step has a return: the rewards from there on.\n"
        "The baseline, an average of other returns, is the mark to beat.",
    ),
    IntroStep(5, ("pushes",), "{weights_text}"),
    IntroStep(
        5,
        ("score", "hill", "inset", "gallery", "dials"),
        "{score_text}\nThe knobs change how it learns, and ? opens the menu.",
    ),
)
STEP_END_TIMES = tuple(accumulate(step.seconds for step in STEPS))
SPEED = replace(NORMAL, rate_multiplier=0.15)
"""The reduced training `Speed` during the introduction, so that most learning happens afterwards."""


class Intro:
    def __init__(self) -> None:
        self._elapsed_seconds = 0.0

    @property
    def is_over(self) -> bool:
        return self._elapsed_seconds >= STEP_END_TIMES[-1]

    @property
    def index(self) -> int:
        return sum(self._elapsed_seconds >= end_time for end_time in STEP_END_TIMES[:-1])

    def get_narration(self, has_objective_panel: bool, has_pushes_panel: bool) -> str:
        objective_text = (
            "The hill is its mean score at each probability of going right. Watch it climb!"
        )
        weights_text = (
            "Above the baseline, a blue ▲ pushes towards the action taken. An orange ▼ pushes away.\n"
            "Left and right pushes cancel, and what remains moves the probabilities."
            if has_pushes_panel
            else "Above the baseline, a blue ▲ says: do that more often.\n"
            "Below it, an orange ▼ says: do that less often."
        )
        return STEPS[self.index].text.format(
            weights_text=weights_text,
            score_text=objective_text
            if has_objective_panel
            else "Try after try, its score climbs.",
        )

    @property
    def hidden_regions(self) -> frozenset[str]:
        return frozenset(region for step in STEPS[self.index + 1 :] for region in step.regions)

    @property
    def latest_region(self) -> str:
        """`regions[0]` of the latest started step with non-empty `regions`, or an empty string."""
        revealed_regions = [step.regions[0] for step in STEPS[: self.index + 1] if step.regions]
        return revealed_regions[-1] if revealed_regions else ""

    def advance_time(self, seconds: float) -> None:
        self._elapsed_seconds += seconds
