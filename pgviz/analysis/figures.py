"""Matplotlib figures of trained runs: the book's figures, styled for slides, and a notebook's
learning curve.
"""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pgviz.analysis.book import EPISODE_COUNT, START_P, Experiment
from pgviz.runs.run import Run
from pgviz.runs.run_group import RunGroup
from pgviz.ui.number_format import format_number
from pgviz.ui.vector import use_default_style
from pgviz.utils.files import open_atomically
from pgviz.worlds.corridor import RULES
from pgviz.worlds.one_parameter import ExactObjective, find_optimal_p

TITLES = {
    "13.1": "REINFORCE on the short corridor",
    "13.2": "A baseline allows a larger learning rate, and learns sooner",
}
COLOURS = ("#0072b2", "#d55e00", "#009e73")
STYLE = {"font.size": 17, "axes.spines.top": False, "axes.spines.right": False}


@use_default_style(STYLE)
def save_book_figure(name: str, run_groups: Mapping[Experiment, RunGroup], path: Path) -> None:
    figure = Figure(figsize=(12.8, 7.2), dpi=150, layout="constrained")
    axes = figure.subplots()
    best_return = float(ExactObjective(RULES).compute_value(find_optimal_p(ExactObjective(RULES))))
    axes.axhline(best_return, color="0.35", linestyle="--", linewidth=1.3)
    label = f"best possible, {format_number(best_return)}"
    axes.annotate(label, (8, best_return), (0, 30), textcoords="offset points", color="0.25")
    y_min = -90.0
    for (experiment, run_group), colour in zip(run_groups.items(), COLOURS, strict=False):
        mean = run_group.returns.mean(axis=1)
        episodes = np.arange(1, len(mean) + 1)
        axes.plot(
            episodes, mean, color=colour, linewidth=1.6, label=_format_label(experiment, run_group)
        )
        y_min = min(y_min, mean.min() - 2)

    settings = run_group.members[0].initial_settings
    axes.set(
        xlim=(0, EPISODE_COUNT),
        ylim=(y_min, 0),
        xlabel="Episode",
        ylabel=f"Total reward, mean of {run_group.run_count:,} runs",
    )
    axes.set_title(TITLES[name], loc="left", fontsize=24, fontweight="bold", pad=16)
    for line in axes.legend(loc="lower right", frameon=False).get_lines():
        line.set_linewidth(4)
    source_text = f"After Sutton and Barto, Figure {name}, with their α."
    settings_text = (
        f"Start p = {START_P}, {settings.update} update, no clamping, seed {settings.seed}."
    )
    figure.supxlabel(f"{source_text} {settings_text}", fontsize=12, color="0.3")
    with open_atomically(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _format_label(experiment: Experiment, run_group: RunGroup) -> str:
    label = rf"$\alpha = 2^{{{experiment.alpha_power}}}$"
    if experiment.baseline_power is not None:
        label += rf", with a baseline at rate $2^{{{experiment.baseline_power}}}$"
    collapsed_count = run_group.collapsed_mask.sum()
    return f"{label} ({collapsed_count} collapsed)" if collapsed_count else label


class NotebookFigure(Figure):
    """A figure that a notebook can display without pyplot."""

    @use_default_style()
    def _repr_png_(self) -> bytes:
        self.savefig(file := BytesIO(), format="png")
        return file.getvalue()


@use_default_style({"axes.spines.top": False, "axes.spines.right": False})
def plot_learning_curve(members: Sequence[Run], method_title: str) -> NotebookFigure:
    first_run, figure = members[0], NotebookFigure(figsize=(7, 3.6), dpi=110, layout="constrained")
    axes, update_count = figure.subplots(), min(member.update_count for member in members)
    returns = np.hstack([member.history.returns[:update_count] for member in members])
    moving_averages = np.hstack(
        [member.history.compute_moving_averages(np.arange(update_count)) for member in members]
    )
    runs_suffix = f", mean of {returns.shape[1]:,} runs" if returns.shape[1] > 1 else ""
    axes.plot(
        returns.mean(axis=1), ".", color="0.7", markersize=4, label=f"each update{runs_suffix}"
    )
    axes.plot(
        moving_averages.mean(axis=1), color=COLOURS[0], linewidth=2, label="latest 100 episodes"
    )
    if first_run.world.goal < np.inf:
        axes.axhline(
            first_run.world.goal,
            color=COLOURS[1],
            linestyle="--",
            label=f"goal {format_number(first_run.world.goal)}",
        )
    axes.set(xlabel="Update", ylabel="Mean score")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    title = f"{first_run.world.title}, {method_title}"
    axes.set_title(title, loc="left", fontweight="bold", parse_math=False)
    axes.legend(loc="lower right", frameon=False)
    return figure
