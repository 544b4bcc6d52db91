"""Rank a sweep's combinations, and format the results as a table, a JSON report or CSV."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from pgviz.analysis.ranking import (
    MIN_RUNS,
    LearningCurve,
    has_unequal_batches,
    is_task_setting,
    rank_candidates,
)
from pgviz.analysis.report import get_metric_header, to_nullable_list
from pgviz.analysis.sweep import Cell, Sweep
from pgviz.analysis.sweep_grid import format_label
from pgviz.runs.changes import serialize_changes
from pgviz.runs.history import EPISODES_TO_SOLVE
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import format_error
from pgviz.utils.files import escape_formula, open_csv_writer
from pgviz.worlds import find_world

CURVE_COLUMNS = "run", "update", "episodes", "steps", "mean_return", "p"
UNUSED_PLACEHOLDER = "-"


@dataclass(frozen=True)
class RankEntry:
    """The rank and score of one combination."""

    rank: int
    score: float
    margin: float | None
    """The half-width of the score's 95% confidence interval."""
    is_winner: bool
    is_tied_for_best: bool
    """Whether the combination is in a statistical tie for first rank."""
    at_steps: int | None

    def to_report(self) -> dict[str, Any]:
        return {
            "rank": self.rank,
            "score": self.score,
            "margin": self.margin,
            "is_winner": self.is_winner,
            "may_be_best": self.is_tied_for_best,
            "at_steps": self.at_steps,
        }


class SweepResults:
    """The ranking of a sweep. Combinations are ranked only against those with the same task."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.varied_names = sweep, list(sweep.grid.axes)
        self.entries: dict[Cell, RankEntry] = {}
        """The entry of each ranked cell, in table order."""
        self.verdicts: list[str] = []
        tasks: dict[str, list[Cell]] = defaultdict(list)
        for cell in sweep.cells:
            tasks[format_label(_get_task_values(cell))].append(cell)
        for task, cells in tasks.items():
            verdict = self._rank_cells([cell for cell in cells if cell.is_ranked])
            if len(cells) > 1 or len(tasks) == 1:
                self.verdicts.append(f"With {task}: {verdict}" if len(tasks) > 1 else verdict)
        if not self.verdicts:
            self.verdicts = ["No winner: the combinations define different tasks."]

    def _rank_cells(self, cells: Sequence[Cell]) -> str:
        """Add `cells`, which share a task, to `entries`, and return their verdict."""
        if not cells:
            return "No winner: no combination has a finished run to rank."
        has_unequal_sizes = has_unequal_batches(cell.combination.initial_settings for cell in cells)
        steps, curves = self.sweep.max_steps, [cell.curves for cell in cells]
        ranking = rank_candidates(
            curves, LearningCurve.get_score_at_steps, has_unequal_sizes or bool(steps), steps
        )
        best_index, tied_indices = ranking.order[0], ranking.tied_indices
        for rank, index in enumerate(ranking.order, 1):
            is_tied = bool(tied_indices) and index in (best_index, *tied_indices)
            score, margin = float(ranking.means[index]), ranking.compute_candidate_margin(index)
            entry = RankEntry(
                rank, score, margin, index == ranking.winner, is_tied, ranking.at_steps
            )
            self.entries[cells[index]] = entry

        best_label = _format_cell_label(cells[best_index])
        if len(cells) == 1:
            return f"No winner: {best_label} is the only ranked combination."
        if ranking.winner is not None:
            is_unfinished = any(cell.status == "unfinished" for cell in self.sweep.cells)
            steps_suffix = f" at {ranking.at_steps:,} steps" if ranking.at_steps else ""
            return (
                f"Winner{' so far' * is_unfinished}{steps_suffix}: {best_label}. "
                "The score exceeds every other, with 95% confidence."
            )
        if self.sweep.run_count < MIN_RUNS:
            return f"No winner: a significance test requires at least {MIN_RUNS} runs."
        others_suffix = (
            f" or {format_count(len(tied_indices) - 1, 'other')}" if tied_indices[1:] else ""
        )
        return (
            f"No winner: these runs cannot distinguish {best_label} from "
            f"{_format_cell_label(cells[tied_indices[0]])}{others_suffix}. Try more --runs."
        )

    @property
    def title(self) -> str:
        envs = {cell.combination.initial_settings.env for cell in self.sweep.cells}
        return (
            find_world(envs.pop()).title
            if len(envs) == 1
            else format_count(len(envs), "environment")
        )

    @property
    def budget_description(self) -> str:
        sweep = self.sweep
        length = (
            format_count(sweep.max_steps, "step")
            if sweep.max_steps
            else format_count(sweep.max_updates, "update")
        )
        return f"{format_count(sweep.run_count, 'run')} of {length}"

    @property
    def comparison_point(self) -> str:
        """A description of the point in training at which scores are compared."""
        step_counts = {entry.at_steps for entry in self.entries.values()}
        if step_counts <= {None}:
            return "at the end"
        steps = step_counts.pop()
        return f"at {steps:,} steps" if steps and not step_counts else "at equal steps in each task"

    def format_table(self) -> str:
        sweep = self.sweep
        listed_cells = [
            *self.entries,
            *(cell for cell in self._list_started_cells() if cell not in self.entries),
        ]
        is_ranked_at_steps = any(entry.at_steps for entry in self.entries.values())
        header = ["rank", *self.varied_names, "score", "± 95%", "at the end", "steps", "solved", ""]
        rows = [header, *map(self._format_row, listed_cells)]
        columns = [
            column
            for column in zip(*rows, strict=True)
            if is_ranked_at_steps or column[0] != "at the end"
        ]
        padded_columns = [
            [text.rjust(max(map(len, column))) for text in column] for column in columns[:-1]
        ]
        lines = ["  ".join(row).rstrip() for row in zip(*padded_columns, columns[-1], strict=True)]
        criterion = (
            f"Ranked by the mean score of each run's latest {EPISODES_TO_SOLVE} episodes, "
            f"{self.comparison_point}."
        )
        if is_ranked_at_steps and not sweep.max_steps:
            criterion += (
                "\nUpdates differ in size, so the shortest run's step count is used. "
                "--steps N trains every run for N steps."
            )
        if unfinished_count := len(sweep.cells) - len(listed_cells):
            lines.append(f"No run finished in {format_count(unfinished_count, 'combination')}.")
        combinations = format_count(len(sweep.cells), "combination")
        heading = f"{self.title}: {combinations}, each with {self.budget_description}."
        return "\n".join(
            [heading, criterion, "", *(lines if listed_cells else lines[1:]), "", *self.verdicts]
        )

    def _list_started_cells(self) -> list[Cell]:
        """Return the cells that have a result or a failure."""
        return [cell for cell in self.sweep.cells if cell.task_results or cell.failure]

    def _format_row(self, cell: Cell) -> list[str]:
        values = [
            cell.combination.values.get(name, UNUSED_PLACEHOLDER) for name in self.varied_names
        ]
        if not (entry := self.entries.get(cell)):
            reason = (
                format_error(cell.failure) if cell.failure else "the weights became NaN or infinite"
            )
            return ["", *values, *[""] * 5, f"{cell.status}: {' '.join(reason.split())}"]
        curves, summaries = [curve for curve in cell.curves if curve], cell.summaries
        collapsed_count = sum(result.collapsed_count for result in cell.task_results.values())
        diagnoses = Counter(run["diagnosis"]["code"] for run in summaries if "diagnosis" in run)
        notes = [
            "winner" * entry.is_winner,
            "may be best" * entry.is_tied_for_best,
            f"only {len(curves)} of {cell.run_count} runs" * (len(curves) < cell.run_count),
            f"{collapsed_count} collapsed" * bool(collapsed_count),
            *(f"{count} {code}" for code, count in diagnoses.items()),
        ]
        return [
            str(entry.rank),
            *values,
            _format_score(entry.score),
            "" if entry.margin is None else _format_score(entry.margin),
            _format_score(float(np.mean([curve.moving_average[-1] for curve in curves]))),
            f"{np.mean([curve.steps[-1] for curve in curves]):,.0f}",
            f"{sum(run['solved'] for run in summaries)}/{len(curves)}",
            ", ".join(filter(None, notes)),
        ]

    def to_report(self) -> dict[str, Any]:
        cells = self._list_started_cells()
        statuses = {cell.status for cell in self.sweep.cells}
        statuses_by_severity = (
            status for status in ("failed", "non-finite", "unfinished", "ok") if status in statuses
        )
        return {
            "status": next(statuses_by_severity, "collapsed"),
            "varied": self.varied_names,
            "verdicts": self.verdicts,
            "sweep": [self._serialize_cell(cell) for cell in cells],
        }

    def _serialize_cell(self, cell: Cell) -> dict[str, Any]:
        entry = self.entries.get(cell)
        changes = serialize_changes(cell.combination.initial_settings, cell.combination.changes)
        return {
            "settings": cell.combination.initial_settings.model_dump(mode="json"),
            "changes": [change.model_dump() for change in changes],
            "runs": cell.summaries,
            "status": cell.status,
            "failure": format_error(cell.failure) if cell.failure else None,
            "standing": entry.to_report() if entry else None,
        }

    def write_curves(self, path: Path) -> None:
        curves = [curve for cell in self.sweep.cells for curve in cell.curves if curve]
        metric_names = [*dict.fromkeys(name for curve in curves for name in curve.metrics)]
        names = (f"setting_{name}" if name in CURVE_COLUMNS else name for name in self.varied_names)
        header = [*names, *CURVE_COLUMNS]
        with open_csv_writer(path) as writer:
            writer.writerow([*header, *(get_metric_header(name, header) for name in metric_names)])
            for cell in self.sweep.cells:
                values = [
                    escape_formula(cell.combination.values.get(name, ""))
                    for name in self.varied_names
                ]
                for run_index, curve in enumerate(cell.curves):
                    if curve:
                        metrics = (curve.metrics.get(name, np.zeros(0)) for name in metric_names)
                        columns = curve.episodes, curve.steps, curve.returns, curve.p, *metrics
                        rows = enumerate(zip_longest(*map(to_nullable_list, columns)))
                        writer.writerows((*values, run_index, update, *row) for update, row in rows)


def _get_task_values(cell: Cell) -> dict[str, str]:
    values, initial_settings = cell.combination.values, cell.combination.initial_settings
    return {
        name: value for name, value in values.items() if is_task_setting(name, initial_settings)
    }


def _format_cell_label(cell: Cell) -> str:
    """Return a label that distinguishes `cell` from the others with the same task."""
    values, task_values = cell.combination.values, _get_task_values(cell)
    return format_label(
        {name: values[name] for name in values if name not in task_values} or values
    )


def _format_score(score: float) -> str:
    return f"{score:,.2f}" if 1 <= abs(score) < 1e9 else f"{score:.3g}"
