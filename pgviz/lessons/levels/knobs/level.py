"""A level whose moves are the values of up to three hyperparameters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, zip_longest
from typing import Any, Self

import numpy as np

from pgviz.lessons.claims import LEVEL_MEASURES, Claim
from pgviz.lessons.lesson import Card
from pgviz.lessons.levels.knobs import search
from pgviz.lessons.levels.knobs.spec import KnobLevelSpec
from pgviz.lessons.levels.knobs.trial import Trial
from pgviz.lessons.levels.level import Level, LoadOptions, Outcome, hash_json
from pgviz.lessons.tables import prefix_errors
from pgviz.records import Array
from pgviz.runs import changes
from pgviz.runs.changes import Change, describe_ineffective_settings
from pgviz.settings import Settings
from pgviz.settings.model import KNOBS
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_unknown_name

ROUND_COUNT, REPLAY_ROUND_COUNT = 30, 4
"""The rounds of a displayed trial, each a point on its curves, and of a replay, which has no curves."""
P_DECIMALS = 2
"""The number of decimal places to which the player can set p."""
MAX_SOLUTION_CANDIDATES = 40
ALTERNATIVE_COUNT = 30

HyperparameterValues = Mapping[str, Any]
"""The values of a level's adjustable hyperparameters, by name."""


@dataclass(frozen=True, eq=False)
class KnobLevel(Level[HyperparameterValues]):
    spec: KnobLevelSpec
    card: Card
    hyperparameters: tuple[str, ...]
    """The names of the adjustable settings, which may include "p"."""
    answer: HyperparameterValues
    """The values in the level file that earn three stars. Empty if the file omits them."""

    kind_label = "Tune the knobs"
    kind_symbol = "α γ"
    score_label = "mean score"

    @classmethod
    def from_table(cls, table: dict[str, Any], options: LoadOptions) -> Self:
        spec = KnobLevelSpec.from_values(table)
        card = spec.make_card(options)
        with prefix_errors("knobs"):
            hyperparameters = spec.parse_hyperparameters(card)
        has_p = card.settings.start_p is not None
        measures = tuple(name for name in LEVEL_MEASURES if has_p or name not in ("p", "best"))
        star_claims = spec.parse_claims(measures, spec.runs)
        with prefix_errors("answer"):
            values = changes.check_settings_trusted(spec.answer, options.trusted_names)
            answer = _normalize_values(values, hyperparameters, card.settings)
            level = cls(spec, card.settings, star_claims, card, hyperparameters, answer)
            level._check_selectable(answer)
        _check_hyperparameters_effective(level)
        return level

    @property
    def budget(self) -> int:
        """The training budget of each run, in units of `budget_unit`."""
        return self.spec.steps or self.spec.updates or 0

    @property
    def budget_unit(self) -> str:
        return "step" if self.spec.steps else "update"

    @property
    def warnings(self) -> list[str]:
        """A warning for each locked setting that has no effect, either initially or with the answer."""
        answer = [Change(1, *item) for item in self.answer.items()]
        run_changes = self.card.create_run().changes
        warnings = describe_ineffective_settings(
            self.settings, [*run_changes, *answer], self.spec.settings, run_changes
        )
        return [f"unused setting: {warning}" for warning in warnings]

    @property
    def has_answer(self) -> bool:
        return bool(self.answer)

    def get_round_budgets(self, round_count: int = ROUND_COUNT) -> Array:
        """Return the cumulative budget at the end of each round. Round 0 has a budget of 0."""
        return np.unique(np.linspace(0, self.budget, round_count + 1).round().astype(int))

    @cached_property
    def initial_moves(self) -> HyperparameterValues:
        settings = self.settings
        return {
            name: getattr(settings, "start_p" if name == "p" else name)
            for name in self.hyperparameters
        }

    @cached_property
    def selectable_values(self) -> dict[str, list[Any]]:
        """The values that the keys can select, in order, for each of `hyperparameters`."""

        def list_values(name: str) -> list[Any]:
            initial_value = self.initial_moves[name]
            if name == "p":
                step_count = 10**P_DECIMALS
                return sorted({initial_value, *(k / step_count for k in range(step_count + 1))})
            lower, higher = (self.settings.list_next_values(name, sign) for sign in (-1, 1))
            return list(dict.fromkeys([*lower[::-1], initial_value, *higher]))

        return {name: list_values(name) for name in self.hyperparameters}

    @property
    def rules(self) -> tuple[object, ...]:
        spec = self.spec
        return (
            self.settings.model_dump(exclude={"seed"}, exclude_defaults=True),
            changes.format_changes(self.card.changes),
            (sorted(self.hyperparameters), spec.updates, spec.steps, spec.runs),
            str(spec.settings.get("seed", spec.seed)),
        )

    @cached_property
    def fingerprint(self) -> str:
        """The hash under which `stars.json` stores the level. Changing its inputs would lose stars."""
        return hash_json((*self.rules, self._claim_operands))

    @property
    def alternative_batch_size(self) -> int:
        return 1 if self.spec.steps or not self.world.is_one_parameter else 10

    @property
    def check_sample_count(self) -> int:
        return 1 if self.alternative_batch_size == 1 else 5

    def create_trial(self, values: HyperparameterValues, round_count: int = ROUND_COUNT) -> Trial:
        settings, run_changes = self.apply_hyperparameter_values(values)
        round_budgets = self.get_round_budgets(round_count)
        return Trial(settings, run_changes, self.spec.runs, round_budgets, self.budget_unit)

    def evaluate_trial(self, trial: Trial) -> Outcome:
        assert trial.is_finished
        return self.make_outcome(
            trial.compute_measure("score"), trial.compute_measure, trial.scores[-1]
        )

    def evaluate_moves(self, moves: HyperparameterValues) -> Outcome:
        trial = self.create_trial(moves, REPLAY_ROUND_COUNT)
        trial.train_to_end()
        return self.evaluate_trial(trial)

    def parse_moves(self, data: Any) -> HyperparameterValues:
        if not (isinstance(data, dict) and data.keys() == set(self.hyperparameters)):
            raise BadInputError(
                f"Expected one value for each of {', '.join(self.hyperparameters)}."
            )
        self._check_selectable(data)
        return _normalize_values(data, self.hyperparameters, self.settings)

    def serialize_moves(self, moves: HyperparameterValues) -> Any:
        return dict(moves)

    def sample_moves(self, rng: np.random.Generator) -> HyperparameterValues:
        return next(filter(self._is_valid, search.iter_random_points(self.selectable_values, rng)))

    def iter_solutions(self) -> Iterator[HyperparameterValues]:
        """Yield `answer` and its nearest neighbours, or else values spread over the knobs' ranges."""
        if not self.answer:
            return self._iter_distinct_values(MAX_SOLUTION_CANDIDATES)
        answer = {**self.initial_moves, **self.answer}
        return filter(self._is_valid, search.iter_neighbours(self.selectable_values, answer))

    def iter_alternatives(self) -> Iterator[HyperparameterValues]:
        """Alternate values near `answer` with random ones, nearly all of which are poor."""
        nearby_values = islice(self.iter_solutions(), ALTERNATIVE_COUNT // 3 * self.has_answer)
        pairs = zip_longest(nearby_values, self._iter_distinct_values(ALTERNATIVE_COUNT))
        distinct = {tuple(values.values()): values for pair in pairs for values in pair if values}
        return islice(distinct.values(), ALTERNATIVE_COUNT)

    def adapt_moves(
        self, previous_level: Self, moves: HyperparameterValues
    ) -> HyperparameterValues:
        """Keep the largest valid subset of the changed values. Values can be interdependent."""
        overrides = [
            item for item in moves.items() if item not in previous_level.initial_moves.items()
        ]
        subsets = (
            dict(subset)
            for size in range(len(overrides), -1, -1)
            for subset in combinations(overrides, size)
        )
        valid_subset = next(filter(self._is_valid, subsets))
        return {**self.initial_moves, **valid_subset}

    def format_claim(self, claim: Claim) -> str:
        text = super().format_claim(claim)
        count_text, _, remainder = text.partition(" ")
        return text if claim.run_count is None else f"{count_text} of {self.spec.runs} {remainder}"

    def apply_hyperparameter_values(
        self, values: HyperparameterValues
    ) -> tuple[Settings, tuple[Change, ...]]:
        """Return the runs' settings and changes for `values`. Raise `BadInputError` if `values`
        contains a locked setting.
        """
        if locked_names := sorted(values.keys() - set(self.hyperparameters)):
            label = KNOBS[locked_names[0]].label if locked_names[0] in KNOBS else locked_names[0]
            raise BadInputError(f"The setting {label} is locked in this level.")
        settings = changes.apply_changes(self.settings, values)
        p_changes = [Change(0, "p", values["p"])] if "p" in values else []
        return settings, tuple(changes.validate_changes(settings, [*p_changes, *self.card.changes]))

    def _is_valid(self, values: HyperparameterValues) -> bool:
        with suppress(BadInputError):
            self.apply_hyperparameter_values(values)
            return True
        return False

    def _iter_distinct_values(self, max_count: int) -> Iterator[HyperparameterValues]:
        """Yield up to `max_count` valid combinations, sampled without replacement."""
        shuffled = search.iter_shuffled_points(self.selectable_values, self.make_rng())
        return islice(filter(self._is_valid, shuffled), max_count)

    def _check_selectable(self, values: HyperparameterValues) -> None:
        for name, value in values.items():
            if value in (options := self.selectable_values[name]):
                continue
            if name == "p":
                raise BadInputError(
                    f"p must have at most {P_DECIMALS} decimal places, got {value!r:.40}."
                )
            raise BadInputError(
                f"{name} must be a keyboard-selectable value "
                f"({', '.join(map(str, options))}), got {value!r:.40}."
            )


def _normalize_values(
    values: Mapping[str, Any], hyperparameters: Sequence[str], settings: Settings
) -> HyperparameterValues:
    if locked_names := sorted(values.keys() - set(hyperparameters)):
        raise BadInputError(
            format_unknown_name("adjustable setting", locked_names[0], hyperparameters)
        )
    initial_changes = [Change(0, *item) for item in values.items()]
    return changes.collect_change_values(changes.validate_changes(settings, initial_changes))


def _check_hyperparameters_effective(level: KnobLevel) -> None:
    initial_settings = level.settings
    answer_settings, _ = level.apply_hyperparameter_values(level.answer)
    variants = (
        initial_settings.model_copy(update={name: value})
        for name in level.hyperparameters
        if name != "p"
        for value in initial_settings.list_next_values(name, 1)
    )
    used_names = {
        name
        for settings in (initial_settings, answer_settings, *variants)
        for name in settings.list_adjustable_settings()
    }
    if unused_names := [name for name in level.hyperparameters if name not in (*used_names, "p")]:
        raise BadInputError(f"The setting {unused_names[0]} in knobs has no effect in this level.")
