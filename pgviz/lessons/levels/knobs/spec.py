"""The keys of a knob level's [[card]] table, and their validation."""

from typing import Any

from pydantic import Field

from pgviz.lessons.lesson import Card, CardSpec, StringList, build_card
from pgviz.lessons.levels.level import LevelSpec, LoadOptions
from pgviz.settings import Settings
from pgviz.settings.model import KNOBS
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_unknown_name

MAX_HYPERPARAMETERS = 3
MAX_RUNS, MAX_SEPARATE_RUNS = 200, 50


class KnobLevelSpec(LevelSpec):
    preset: str | None = None
    settings: dict[str, Any] = Field({})
    changes: str = ""
    knobs: StringList = Field(description="Expected the settings that the player may change.")
    updates: int | None = Field(None, ge=1, le=10_000)
    steps: int | None = Field(None, ge=1, le=1_000_000)
    runs: int = Field(5, ge=1, le=MAX_RUNS)
    answer: dict[str, Any] = Field({})
    max_random_rate: float = Field(1, ge=0, le=1)  # one knob has too few values for a low default

    def make_card(self, options: LoadOptions) -> Card:
        """Return the lesson card with this level's settings and changes."""
        if (self.updates is None) == (self.steps is None):
            raise BadInputError(
                "A level requires exactly one of updates and steps, "
                f"got updates = {self.updates} and steps = {self.steps}."
            )
        card_values = self.model_dump(include={"text", "preset", "changes"})
        card_values["settings"] = {"seed": self.seed} | self.settings
        card = build_card(CardSpec.from_values(card_values), options.seed, options.trusted_names)
        has_p = card.settings.start_p is not None
        if self.runs > MAX_SEPARATE_RUNS and (self.steps or not has_p):
            raise BadInputError(
                f"runs must be at most {MAX_SEPARATE_RUNS} with a network policy or a steps budget, "
                f"got {self.runs}."
            )
        if self.steps and any(settings.hold for settings in _list_scheduled_settings(card)):
            raise BadInputError(
                f"steps = {self.steps} is not supported when hold = true. Use updates instead."
            )
        if card.settings.draws == "stream":
            raise BadInputError(
                'draws = "stream" is not supported in a level. Remove the draws key.'
            )
        return card

    def parse_hyperparameters(self, card: Card) -> tuple[str, ...]:
        """Return the normalized names in `knobs`, which must be adjustable on `card`."""
        names = tuple(dict.fromkeys(name.strip().lower().replace("-", "_") for name in self.knobs))
        if not 1 <= len(names) <= MAX_HYPERPARAMETERS:
            raise BadInputError(
                f"Expected 1 to {MAX_HYPERPARAMETERS} setting names, got {len(names)}."
            )
        if "method" in names:
            raise BadInputError(
                '"method" is not an allowed value: switching methods would change locked settings.'
            )
        valid_names = [*KNOBS, *(["p"] if card.settings.start_p else [])]
        for name in names:
            if name not in valid_names:
                raise BadInputError(
                    format_unknown_name(f"{card.settings.env} hyperparameter", name, valid_names)
                )
            if any(change.setting == name for change in card.changes):
                raise BadInputError(
                    f"{name} must not be in both knobs and changes. Remove {name} from changes."
                )
        return names


def _list_scheduled_settings(card: Card) -> list[Settings]:
    run = card.create_run()
    return [
        run.get_settings_at(update) for update in (0, *(change.update for change in run.changes))
    ]
