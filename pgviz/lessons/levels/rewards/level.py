"""A level whose moves are the rewards on a lake. Only the true success rate earns stars."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from pgviz.lessons.claims import RUN_COUNT_MEASURE, Claim
from pgviz.lessons.lesson import StringList
from pgviz.lessons.levels.level import Level, LevelSpec, LoadOptions, Outcome
from pgviz.lessons.levels.rewards.lake_map import LakeMap, RewardDesign, RewardMode
from pgviz.lessons.levels.rewards.training import LakeTrainer
from pgviz.lessons.tables import prefix_errors
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings

MAX_VALUE, MAX_VALUE_COUNT = 99, 11
ALTERNATIVE_COUNT = 60
MEASURES = ("success", RUN_COUNT_MEASURE)

CellValue = Annotated[int, Field(strict=True, ge=-MAX_VALUE, le=MAX_VALUE)]


class RewardLevelSpec(LevelSpec):
    map: StringList = Field(description="Expected the lake's rows of S, F, H and G.")
    values: list[CellValue] = Field([-5, -2, -1, 0, 1, 2, 5])
    modes: list[RewardMode] = Field(["coins"], min_length=1, max_length=2)
    rewards: list[list[CellValue]] = Field([])
    answer: list[list[CellValue]] = Field([])
    step_reward: float = Field(0, ge=-MAX_VALUE, le=MAX_VALUE)
    gamma: float = Field(1, gt=0, le=1)
    lr: float = Field(1, gt=0, le=10)
    batch: int = Field(16, ge=2, le=64)
    max_steps: int = Field(20, ge=2, le=50)
    updates: int = Field(80, ge=1, le=200)
    runs: int = Field(8, ge=1, le=16)


@dataclass(frozen=True, eq=False)
class RewardLevel(Level[RewardDesign]):
    spec: RewardLevelSpec
    lake: LakeMap

    kind_label = "Design the reward"
    kind_symbol = "+1"
    score_label = "success rate"

    @classmethod
    def from_table(cls, table: dict[str, Any], options: LoadOptions) -> Self:
        spec = RewardLevelSpec.from_values(table)
        with prefix_errors("map"):
            lake = LakeMap(tuple(spec.map))
        if (distance := len(lake.shortest_path)) > spec.max_steps:
            raise BadInputError(
                f"max-steps must be at least {distance}, the distance from S to G, got {spec.max_steps}."
            )
        if 0 not in spec.values or not 2 <= len(set(spec.values)) <= MAX_VALUE_COUNT:
            raise BadInputError(
                f"values requires 2 to {MAX_VALUE_COUNT} distinct integers, including 0, "
                f"got {spec.values!r:.60}."
            )
        settings = make_settings(
            {"env": "lake", "optimizer": "sgd", "baseline": "batch", "normalize": "batch"}
            | spec.model_dump(include={"gamma", "lr", "batch", "max_steps"})
            | {"seed": spec.get_seed(options)}
        )
        level = cls(spec, settings, spec.parse_claims(MEASURES, spec.runs), lake)
        for key, grid in (("rewards", spec.rewards), ("answer", spec.answer)):
            with prefix_errors(key):
                level._parse_grid(grid)
        return level

    @cached_property
    def selectable_values(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.spec.values)))

    @cached_property
    def modes(self) -> tuple[RewardMode, ...]:
        return tuple(dict.fromkeys(self.spec.modes))

    @property
    def rules(self) -> object:
        return self.spec.dump_rules()

    @cached_property
    def initial_moves(self) -> RewardDesign:
        return RewardDesign(self.modes[0], self._parse_grid(self.spec.rewards))

    @property
    def has_answer(self) -> bool:
        return bool(self.spec.answer)

    @property
    def alternative_batch_size(self) -> int:
        return 6

    @property
    def check_sample_count(self) -> int:
        return 3

    def create_trainer(self, design: RewardDesign) -> LakeTrainer:
        spec = self.spec
        mdp = self.lake.make_mdp(design, spec.step_reward, spec.gamma, spec.max_steps)
        return LakeTrainer(self.lake, mdp, self.settings, spec.runs, self.make_rng())

    def evaluate_trainer(self, trainer: LakeTrainer) -> Outcome:
        assert trainer.update_count == self.spec.updates
        success_rates = trainer.compute_performance().success_rates
        # Rounded, so that a comparison does not depend on the machine's last bits.
        success = round(float(success_rates.mean()), 9)
        return self.make_outcome(success, lambda _: success, success_rates.round(9))

    def evaluate_moves(self, moves: RewardDesign) -> Outcome:
        trainer = self.create_trainer(moves)
        for _ in range(self.spec.updates):
            trainer.run_update()
        return self.evaluate_trainer(trainer)

    def parse_moves(self, data: Any) -> RewardDesign:
        if not (isinstance(data, dict) and data.keys() == {"mode", "values"}):
            raise BadInputError('Expected an object with the keys "mode" and "values".')
        if data["mode"] not in self.modes:
            raise BadInputError(f"Expected mode to be {' or '.join(self.modes)}.")
        return RewardDesign(data["mode"], self._parse_values(data["values"]))

    def serialize_moves(self, moves: RewardDesign) -> Any:
        return {"mode": moves.mode, "values": list(moves.values)}

    def sample_moves(self, rng: np.random.Generator) -> RewardDesign:
        indices = rng.integers(len(self.selectable_values), size=len(self.lake.tiles))
        mode = self.modes[rng.integers(len(self.modes))]
        return RewardDesign(mode, tuple(self.selectable_values[index] for index in indices))

    def iter_solutions(self) -> Iterator[RewardDesign]:
        """Yield `answer`, then slopes up to the goal, then rewards for the terminal cells alone."""
        if self.spec.answer:
            yield RewardDesign(self.modes[-1], self._parse_grid(self.spec.answer))
        if "heights" in self.modes:
            yield from map(self._make_slope_design, (1, 0.9, 1.2))
        hole_values = [value for value in self.selectable_values if value <= 0]
        # Without a step cost, a large penalty for a hole only deters exploration.
        if self.spec.step_reward >= 0:
            hole_values.reverse()
        for hole_value, goal_value in product(hole_values[:4], self.selectable_values[:-3:-1]):
            values_by_tile = {"G": goal_value, "H": hole_value}
            values = tuple(values_by_tile.get(tile, 0) for tile in self.lake.tiles)
            yield RewardDesign(self.modes[0], values)

    def iter_alternatives(self) -> Iterator[RewardDesign]:
        """Yield solution candidates in which up to 5 cells are moved to nearby values."""
        rng, solutions = self.make_rng(1), list(self.iter_solutions())
        values = self.selectable_values
        for index in range(ALTERNATIVE_COUNT):
            # The minimum of two draws favours the first candidates, which are the best.
            design = solutions[rng.integers(len(solutions), size=2).min()]
            for cell in rng.permutation(len(design.values))[: index % 6].tolist():
                value_index = values.index(design.values[cell]) + rng.integers(-3, 3)
                design = design.replace_value(
                    cell, values[np.clip(value_index, 0, len(values) - 1)]
                )
            yield design

    def format_claim(self, claim: Claim) -> str:
        if claim.relation == "within" or claim.right in claim.measures:
            return super().format_claim(claim)
        threshold = (
            f"{'over' if claim.relation == 'above' else 'under'} {100 * float(claim.right):g}%"
        )
        if claim.run_count is None:
            return f"reach the star in {threshold} of episodes"
        return f"{claim.run_count} of {self.spec.runs} robots succeed {threshold} of the time"

    def format_score(self, score: float) -> str:
        return f"{score:.1%}"

    def _make_slope_design(self, length_ratio: float) -> RewardDesign:
        """Return heights that fall linearly with the distance from the goal.

        They reach the lowest value at `length_ratio` times the start's distance.
        """
        values, distances = np.array(self.selectable_values), self.lake.goal_distances
        slope_length = length_ratio * distances[self.lake.start]
        fractions = [
            distances.get(cell, np.inf) / slope_length for cell in range(len(self.lake.tiles))
        ]
        heights = np.interp(fractions, (0, 1), (values[-1], values[0]))
        nearest_values = values[np.abs(heights[:, None] - values).argmin(axis=1)]
        return RewardDesign("heights", tuple(nearest_values.tolist()))

    def _parse_grid(self, grid: list[list[int]]) -> tuple[int, ...]:
        """Return the values of `grid` in row-major order, or zeros if it is empty."""
        row_count, column_count = self.lake.shape
        if grid and list(map(len, grid)) != [column_count] * row_count:
            raise BadInputError(f"Expected {row_count} rows of {column_count} integers, as in map.")
        values = [value for row in grid for value in row]
        return self._parse_values(values or [0] * len(self.lake.tiles))

    def _parse_values(self, values: Any) -> tuple[int, ...]:
        if not (isinstance(values, list) and len(values) == len(self.lake.tiles)):
            raise BadInputError(f"Expected a list of {len(self.lake.tiles)} values, one per cell.")
        for cell, value in enumerate(values):
            if type(value) is not int or value not in self.selectable_values:
                raise BadInputError(
                    f"The value of cell {cell} must be one of {list(self.selectable_values)}."
                )
        return tuple(values)
