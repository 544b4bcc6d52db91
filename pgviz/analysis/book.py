"""The experiments behind Figures 13.1 and 13.2 of Sutton and Barto, 2nd edition."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pgviz.analysis.in_process import train_run
from pgviz.runs.run import Run
from pgviz.runs.run_group import RunGroup
from pgviz.settings import Settings
from pgviz.worlds.defaults import make_settings

EPISODE_COUNT = 1000
START_P = 0.05
"""The initial action probability p, fitted to the curves because Sutton and Barto do not state it."""


@dataclass(frozen=True)
class Experiment:
    """The hyperparameters of one curve in a figure."""

    alpha_power: int
    """The base-2 logarithm of the book's learning rate α."""
    baseline_power: int | None = None
    """The base-2 logarithm of the baseline's learning rate, or None for no baseline."""

    def make_settings(self, update: str, seed: int) -> Settings:
        # The book updates one preference per action, so their difference θ changes twice as fast.
        lr = 2 * 2.0**self.alpha_power
        values = {"lr": lr, "start_p": START_P, "update": update, "seed": seed}
        if self.baseline_power is None:
            return make_settings({**values, "baseline": "none"})
        rate = 2.0**self.baseline_power
        return make_settings({**values, "baseline": "running", "baseline_rate": rate})


FIGURES = {
    "13.1": (Experiment(-12), Experiment(-13), Experiment(-14)),
    "13.2": (Experiment(-9, baseline_power=-6), Experiment(-13)),
}


def train_run_group(
    settings: Settings, run_count: int, on_progress: Callable[[int], object] = int
) -> RunGroup:
    """Train `run_count` runs for `EPISODE_COUNT` episodes each.

    `on_progress` receives each increase in the mean episode count.
    """
    run_group, reported_count = RunGroup(settings, run_count), 0
    members = run_group.members

    def count_remaining_updates(member: Run) -> int:
        return EPISODE_COUNT - member.update_count

    def report_progress(_: int) -> None:
        nonlocal reported_count
        mean_count = sum(member.update_count for member in members) // len(members)
        on_progress(mean_count - reported_count)
        reported_count = mean_count

    for member in members:
        train_run(member, partial(count_remaining_updates, member), report_progress)
    return run_group
