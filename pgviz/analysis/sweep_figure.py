"""Plot a sweep: mean learning curves with confidence intervals, and a heat map if two settings vary."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from pgviz.analysis.figures import NotebookFigure
from pgviz.analysis.ranking import compute_margin, format_with_margin
from pgviz.analysis.sweep import Cell
from pgviz.analysis.sweep_grid import format_label
from pgviz.analysis.sweep_results import SweepResults
from pgviz.records import Array
from pgviz.runs.history import EPISODES_TO_SOLVE
from pgviz.settings import Trait, select_settings
from pgviz.ui.vector import use_default_style
from pgviz.utils.files import open_atomically

# The Okabe-Ito palette without yellow. Each colour also has a distinct dash pattern.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777"
DASHES = (), (4, 1.5), (1, 1), (5, 1.2, 1, 1.2), (8, 2), (2, 2), (4, 1, 1, 1, 1, 1), (1, 2.5)
MAX_PANELS, MAX_PANEL_COLUMNS, POINT_COUNT = 9, 3, 300
LOG_SCALE_RATIO = 6
"""The ratio of the longest to the shortest line above which the step axis is logarithmic."""
MAX_ANNOTATED_SIDE = 12
"""The maximum row or column count of a heat map whose cells are annotated with scores."""
STYLE = {
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 12,
    "text.parse_math": False,  # render $ in user-supplied names literally
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def save_sweep_figure(results: SweepResults, path: Path) -> None:
    with use_default_style(STYLE), warnings.catch_warnings(), open_atomically(path) as file:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot_sweep(results).savefig(file, format=path.suffix[1:].lower(), dpi=200)


@use_default_style(STYLE)
def plot_sweep(results: SweepResults) -> NotebookFigure:
    values_by_setting = results.sweep.grid.axes
    varied_names = [name for name in values_by_setting if len(values_by_setting[name]) > 1] or list(
        values_by_setting
    )
    # The setting with the most values gets one line per value. The other settings select the panel.
    line_setting = max(
        varied_names,
        key=lambda name: (name not in select_settings(Trait.TASK), len(values_by_setting[name])),
    )
    panels: dict[str, list[Cell]] = defaultdict(list)
    ranked_cells = sorted(results.entries, key=lambda cell: results.entries[cell].rank)
    best_values = list(
        dict.fromkeys(_get_setting_value(cell, line_setting) for cell in ranked_cells)
    )
    line_values = [
        value for value in values_by_setting[line_setting] if value in best_values[: len(COLOURS)]
    ]
    best_panels = list(
        dict.fromkeys(
            _format_panel_title(cell, varied_names, line_setting) for cell in ranked_cells
        )
    )
    for cell in results.sweep.cells:
        title = _format_panel_title(cell, varied_names, line_setting)
        has_line = _get_setting_value(cell, line_setting) in (*line_values, "")
        if cell in results.entries and has_line and title in best_panels[:MAX_PANELS]:
            panels[title].append(cell)

    column_count = 2 if len(panels) == 4 else min(max(len(panels), 1), MAX_PANEL_COLUMNS)
    row_count = math.ceil(max(len(panels), 1) / column_count)
    has_heat_map = len(varied_names) == 2 and bool(panels)
    heights = [4.4 if len(panels) < 2 else 0.5 + 3.1 * row_count]
    if has_heat_map:
        row_setting = next(name for name in varied_names if name != line_setting)
        heat_map_row_count = len(values_by_setting[row_setting])
        heights.append(1.2 + 0.6 * min(heat_map_row_count, MAX_ANNOTATED_SIDE))
    notes = _format_notes(results, len(best_values) > len(COLOURS) or len(best_panels) > MAX_PANELS)
    height = sum(heights) + 0.5 + 0.17 * notes.count("\n")
    figure = NotebookFigure(figsize=(10, height), dpi=100, layout="constrained")
    subfigures = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    _draw_panels(
        subfigures[0], (row_count, column_count), results, panels, line_setting, line_values
    )
    if has_heat_map:
        _draw_heat_map(subfigures[1], results, line_setting, row_setting)
    heading = (
        f"{_truncate_label(results.title, 40)}: {_truncate_label(' × '.join(varied_names), 50)}"
    )
    figure.suptitle(heading, x=0.01, ha="left", fontsize=15, fontweight="bold")
    figure.supxlabel(notes, x=0.01, ha="left", fontsize=9.5, color="0.25")
    return figure


def _get_setting_value(cell: Cell, name: str) -> str:
    return cell.combination.values.get(name, "")


def _format_panel_title(cell: Cell, varied_names: Sequence[str], line_setting: str) -> str:
    values = cell.combination.values
    return format_label(
        {
            name: _truncate_label(values[name])
            for name in varied_names
            if name in values.keys() - {line_setting}
        }
    )


def _truncate_label(text: str, max_length: int = 28) -> str:
    """Shorten `text` to about `max_length` by eliding the middle, because paths and arguments
    differ at their ends.
    """
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 3]}…{text[-(2 * max_length // 3) :]}"


def _format_notes(results: SweepResults, is_truncated: bool) -> str:
    unranked_count = len(results.sweep.cells) - len(results.entries)
    unfinished_labels = [
        cell.combination.label for cell in results.entries if cell.status == "unfinished"
    ]
    bands = ", and bands their 95% intervals" * (results.sweep.run_count > 1)
    sentences = [
        f"Lines are means of {results.budget_description}{bands}. A score is the mean of a run's latest "
        f"{EPISODES_TO_SOLVE} episodes. A run that has ended keeps its last score, and a line "
        "ends when half of its runs have.",
        f"Stopped early, and so with fewer runs: {'; '.join(unfinished_labels):.200}."
        * bool(unfinished_labels),
        "Only the best have lines." * is_truncated,
        f"Failed, non-finite or not run, and so not drawn: {unranked_count}."
        * bool(unranked_count),
    ]
    verdicts = results.verdicts[:MAX_PANELS]
    return "\n".join(fill(text, 135) for text in [" ".join(filter(None, sentences)), *verdicts])


def _draw_panels(
    subfigure: SubFigure,
    shape: tuple[int, int],
    results: SweepResults,
    panels: dict[str, list[Cell]],
    line_setting: str,
    line_values: Sequence[str],
) -> None:
    is_single_env = "env" not in results.varied_names
    grid = subfigure.subplots(*shape, sharex=is_single_env, sharey=is_single_env, squeeze=False)
    step_ranges = np.array(
        [_compute_step_range(cell) for cells in panels.values() for cell in cells] or [(0, 0)]
    )
    is_log = bool(
        step_ranges.min() > 0
        and step_ranges[:, 1].max() > LOG_SCALE_RATIO * step_ranges[:, 1].min()
    )
    means: list[Array] = []
    curve_handles: dict[str, Line2D] = {}
    guide_handles: dict[str, Line2D] = {}
    for axes in grid.flat[max(len(panels), 1) :]:
        axes.remove()
    for axes, (title, cells) in zip(grid.flat, panels.items(), strict=False):
        axes.set_title(fill(title, 100 // shape[1]), loc="left")
        axes.set_xscale("log" if is_log else "linear")
        for cell in cells:
            if (value := _get_setting_value(cell, line_setting)) in line_values:
                curve_handles[value] = _draw_curve(axes, cell, line_values.index(value))
            else:
                guide_handles[f"{line_setting} not read"] = _draw_curve(
                    axes, cell, len(COLOURS) - 1
                )
        means += [np.asarray(line.get_xydata()) for line in axes.lines]
        goals = {result.goal for cell in cells for result in cell.task_results.values()}
        if len(goals) == 1 and (goal := goals.pop()) < math.inf:
            guide_handles["goal"] = axes.axhline(goal, color="0.45", linewidth=0.9, zorder=1)
        if steps := results.entries[cells[0]].at_steps:
            guide_handles["ranked here"] = axes.axvline(
                steps, color="0.3", linewidth=1, linestyle=":"
            )
    for axes in subfigure.axes:
        axes.set_xlabel("Environment steps" + " (log scale)" * is_log)
        if not is_log:
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.tick_params(labelbottom=True)
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
    if is_single_env and means:
        _crop_to_improving_curves(grid[0, 0], means)
    for axes in grid[:, 0]:
        axes.set_ylabel("Mean score")
    curve_entries = [
        (f"{line_setting}={_truncate_label(value)}", curve_handles[value])
        for value in line_values
        if value in curve_handles
    ]
    if entries := [*curve_entries, *guide_handles.items()]:
        labels, handles = zip(*entries, strict=True)
        grid[0, -1].legend(
            handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=3
        )


def _compute_step_range(cell: Cell) -> tuple[float, float]:
    """Return the median step counts at the first and the last update of the runs in `cell`."""
    first_step, last_step = np.median(
        [curve.steps[[0, -1]] for curve in cell.curves if curve], axis=0
    )
    return first_step, last_step


def _draw_curve(axes: Axes, cell: Cell, style_index: int) -> Line2D:
    first_step, last_step = _compute_step_range(cell)
    is_log = axes.get_xscale() == "log"
    steps = (
        np.geomspace(first_step, last_step, POINT_COUNT)
        if is_log
        else np.linspace(first_step, last_step, POINT_COUNT)
    )
    scores = np.array(
        [np.interp(steps, curve.steps, curve.moving_average) for curve in cell.curves if curve]
    )
    mean, colour = scores.mean(axis=0), COLOURS[style_index]
    if len(scores) > 1:
        low, high = mean - compute_margin(scores), mean + compute_margin(scores)
        # With few runs the interval can far exceed the scores, so autoscale to a clipped copy.
        clipped_bounds = np.clip([low, high], scores.min(), scores.max())
        band = axes.fill_between(steps, *clipped_bounds, color=colour, alpha=0.15, linewidth=0)
        band.set_data(steps, low, high)
    marker = "o" if first_step == last_step else ""
    return axes.plot(
        steps, mean, color=colour, linewidth=2, dashes=DASHES[style_index], marker=marker
    )[0]


def _crop_to_improving_curves(axes: Axes, means: Sequence[Array]) -> None:
    """Limit `axes` to the improving curves in `means`, if a collapsing curve would flatten them."""
    (steps, scores), initial_score = np.vstack(means).T, min(points[0, 1] for points in means)
    gain = scores.max() - initial_score
    if gain > abs(initial_score) / 4 and scores.min() < initial_score - 4 * gain:
        axes.set_ylim(initial_score - gain, initial_score + 1.3 * gain)
        axes.set_xlim(right=1.1 * steps[scores >= initial_score - gain].max())


def _draw_heat_map(
    subfigure: SubFigure, results: SweepResults, x_setting: str, y_setting: str
) -> None:
    columns, rows = (results.sweep.grid.axes[name] for name in (x_setting, y_setting))
    cells: dict[tuple[int, int], Cell] = {}
    scores = np.full((len(rows), len(columns)), np.nan)
    for cell in results.sweep.cells:
        row_value, column_value = (
            _get_setting_value(cell, y_setting),
            _get_setting_value(cell, x_setting),
        )
        for row, column in np.ndindex(scores.shape):
            # A combination that uses only one of the settings spans every value of the other.
            if row_value in (rows[row], "") and column_value in (columns[column], ""):
                cells[row, column] = cell
                scores[row, column] = (
                    results.entries[cell].score if cell in results.entries else np.nan
                )

    axes = subfigure.subplots()
    edges = (np.arange(len(side) + 1) - 0.5 for side in (columns, rows))
    mesh = axes.pcolormesh(*edges, scores, cmap="viridis", edgecolors="white", linewidth=1.5)
    subfigure.colorbar(mesh, label="Mean score", aspect=12, pad=0.02)
    axes.set(xlabel=x_setting, ylabel=y_setting, facecolor="0.93", ylim=(len(rows) - 0.5, -0.5))
    for axis, values in ((axes.xaxis, columns), (axes.yaxis, rows)):
        tick_stride = math.ceil(len(values) / 24)
        axis.set_ticks(
            range(0, len(values), tick_stride),
            [_truncate_label(text) for text in values[::tick_stride]],
        )
    is_crowded = len(columns) * max(len(_truncate_label(text)) + 2 for text in columns) > 80
    axes.tick_params(length=0)
    axes.tick_params(axis="x", labelrotation=90 * is_crowded)
    axes.spines[:].set_visible(False)
    interval_note = ", ± its 95% interval" * (results.sweep.run_count > 1)
    outline_note = ". Outlined: may be best" * any(
        ranked_entry.is_tied_for_best for ranked_entry in results.entries.values()
    )
    axes.set_title(
        f"Mean score {results.comparison_point}{interval_note}{outline_note}", loc="left"
    )

    for row, column in np.ndindex(scores.shape):
        grid_cell = cells.get((row, column))
        entry = results.entries.get(grid_cell) if grid_cell else None
        text, text_colour = grid_cell.status if grid_cell else "invalid", "black"
        if entry:
            score, interval = format_with_margin(entry.score, entry.margin)
            text = f"{score}{' ★' * entry.is_winner}\n{interval}".strip()
            text_colour = "white" if np.asarray(mesh.norm(scores))[row, column] < 0.45 else "black"
            if entry.is_tied_for_best:
                corner = column - 0.46, row - 0.43
                axes.add_patch(
                    Rectangle(corner, 0.92, 0.86, fill=False, color=text_colour, linewidth=1.5)
                )
        if max(scores.shape) <= MAX_ANNOTATED_SIDE:
            font_size = 11 if len(columns) < 8 else 8
            axes.text(
                column, row, text, ha="center", va="center", color=text_colour, fontsize=font_size
            )
