"""Classify test episodes of the trained policies, and explain the most common failure."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Literal

import numpy as np

from pgviz.lessons.levels.rewards.lake_map import RewardDesign
from pgviz.lessons.levels.rewards.training import LakeTrainer, Rollouts
from pgviz.training.tabular import compute_returns
from pgviz.ui.number_format import format_signed_number

Behaviour = Literal["success", "hole", "farming", "peak", "timeout"]

MIN_FARMING_VISITS = 3
"""The number of times that an episode must collect one coin to count as farming."""
BEHAVIOUR_PHRASES: dict[Behaviour, str] = {
    "success": "reaches the star",
    "hole": "jumps into a hole",
    "farming": "circles a coin until time runs out",
    "peak": "climbs, then lingers until time runs out",
    "timeout": "hides or wanders until time runs out",
}


@dataclass(frozen=True, eq=False)
class LakeEpisode:
    run_index: int
    cells: list[int]
    """The cell before each step, and the final cell."""
    actions: list[int]
    rewards: list[float]

    @classmethod
    def from_rollouts(cls, rollouts: Rollouts, run_index: int, index: int) -> LakeEpisode:
        length = rollouts.is_active[:, run_index, index].sum()
        return cls(
            run_index,
            rollouts.cells[: length + 1, run_index, index].tolist(),
            rollouts.actions[:length, run_index, index].tolist(),
            rollouts.rewards[:length, run_index, index].tolist(),
        )


@dataclass(frozen=True)
class Diagnosis:
    message: str
    episodes: tuple[LakeEpisode, ...]
    """A test episode for each run that has one with the described behaviour, then one for each other run."""


def diagnose_policies(trainer: LakeTrainer, design: RewardDesign, is_solved: bool) -> Diagnosis:
    """Describe a new batch of episodes: its successes if `is_solved`, else its commonest failure."""
    rollouts = trainer.collect_rollouts()
    episodes = [
        LakeEpisode.from_rollouts(rollouts, *indices)
        for indices in np.ndindex(rollouts.actions.shape[1:])
    ]
    behaviours = {episode: _classify_episode(trainer, design, episode) for episode in episodes}
    counts = Counter(behaviours.values())
    behaviour = max(counts, key=lambda name: ((name == "success") == is_solved, counts[name]))
    matches = [episode for episode in episodes if behaviours[episode] == behaviour]
    message = (
        f"In {len(matches) / len(episodes):.0%} of test episodes "
        f"the robot {BEHAVIOUR_PHRASES[behaviour]}"
        f"{'.' if behaviour == 'success' else _explain_failure(trainer, matches)}"
    )
    examples: dict[int, LakeEpisode] = {}
    for episode in (*matches, *episodes):
        examples.setdefault(episode.run_index, episode)
    return Diagnosis(message, tuple(examples.values()))


def _classify_episode(
    trainer: LakeTrainer, design: RewardDesign, episode: LakeEpisode
) -> Behaviour:
    lake, cells, values = trainer.lake, episode.cells, design.values
    if lake.is_terminal[cells[-1]]:
        return "success" if cells[-1] == lake.goal else "hole"
    if design.mode == "heights":
        return "peak" if values[cells[-1]] > values[lake.start] else "timeout"
    coin_visits = Counter(
        cell
        for previous_cell, cell in pairwise(cells)
        if cell != previous_cell and values[cell] > 0
    )
    return "farming" if max(coin_visits.values(), default=0) >= MIN_FARMING_VISITS else "timeout"


def _explain_failure(trainer: LakeTrainer, failures: list[LakeEpisode]) -> str:
    """Return the end of a sentence that compares the returns of `failures` and a shortest path."""
    gamma = trainer.settings.gamma
    failure_return = round(
        fmean(compute_returns(np.array(episode.rewards), gamma)[0] for episode in failures), 1
    )
    path_rewards = np.array([trainer.mdp.rewards[step] for step in trainer.lake.shortest_path])
    path_return = round(float(compute_returns(path_rewards, gamma)[0]), 1)
    failure_text, path_text = map(format_signed_number, (failure_return, path_return))
    comparison = f": that pays {failure_text}{' after discounting' if gamma < 1 else ''}"
    if failure_return >= path_return:
        return f"{comparison}, and a shortest way to the star pays {path_text}."
    if not trainer.goal_episode_count:
        return f"{comparison}. The star would pay {path_text}, but no robot ever found it."
    return (
        f"{comparison}. A shortest way to the star pays {path_text}, but it has not learned that."
    )
