"""REINFORCE with a tabular softmax policy, vectorized over independent runs.

It uses float64 numpy, so the window can train without torch and other machines get the same result.
It is tested equal to `methods/reinforce.py` with SGD, the batch baseline and batch normalization.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgviz.lessons.levels.rewards.lake_map import LakeMap
from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.training.tabular import compute_logit_gradient, compute_returns
from pgviz.worlds.simplex import compute_softmax
from pgviz.worlds.tabular_mdp import PolicySolver, TabularMdp


@dataclass(frozen=True, eq=False)
class Rollouts:
    """Episodes padded to the step limit. Arrays have the shape (steps, runs, episodes)."""

    cells: Array
    """The cell before each step, and one more row for the final cell."""
    actions: Array
    rewards: Array
    is_active: Array
    """False for the padding after termination, where the cell is constant and the reward is 0."""


class Performance(NamedTuple):
    """The exact expectations of one episode for each run, shape (runs,)."""

    rewards: Array
    """The undiscounted sum of the designed rewards."""
    success_rates: Array
    """The probability of reaching the goal within the step limit."""


class LakeTrainer:
    def __init__(
        self,
        lake: LakeMap,
        mdp: TabularMdp,
        settings: Settings,
        run_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.lake, self.mdp, self.settings, self._rng = lake, mdp, settings, rng
        self.logits = np.zeros((run_count, *mdp.rewards.shape))
        """The policy parameters θ, shape (runs, cells, actions)."""
        self.update_count = 0
        self.goal_episode_count = 0
        """The number of training episodes, over all runs, that reached the goal."""

    @property
    def probs(self) -> Array:
        return compute_softmax(self.logits)

    def run_update(self) -> Rollouts:
        """Collect a batch for each run, take one gradient step, and return the batch."""
        rollouts = self.collect_rollouts()
        self.logits = self.logits + self.settings.lr * self._estimate_gradient(rollouts)
        self.update_count += 1
        self.goal_episode_count += int((rollouts.cells[-1] == self.lake.goal).sum())
        return rollouts

    def collect_rollouts(self) -> Rollouts:
        """Sample `settings.batch` episodes for each run, by inverse transform sampling."""
        run_count, cell_count, action_count = self.logits.shape
        # Row k of the policy table covers the interval [k, k + 1), so one search finds the flat
        # (run, cell, action) index of every episode's step.
        table_rows = np.arange(run_count * cell_count).reshape(run_count, cell_count, 1)
        thresholds = (table_rows + self.probs.cumsum(axis=-1).clip(max=1)).ravel()
        thresholds[action_count - 1 :: action_count] = table_rows.ravel() + 1
        next_rows = (table_rows[:, :1] + self.lake.next_cells).ravel()
        draws = self._rng.random((self.mdp.step_limit, run_count, self.settings.batch))
        draws *= 1 - 1e-12  # keeps k + draw below k + 1 after rounding
        indices, rows = np.empty(draws.shape, int), table_rows[:, self.lake.start]
        for t, draw in enumerate(draws):
            indices[t] = thresholds.searchsorted(rows + draw, "right")
            rows = next_rows.take(indices[t])
        cells = np.concatenate([indices // action_count, [rows]]) - table_rows[:, :1, 0]
        actions, is_active = indices % action_count, ~self.lake.is_terminal[cells[:-1]]
        return Rollouts(cells, actions, self.mdp.rewards[cells[:-1], actions], is_active)

    def compute_performance(self) -> Performance:
        log_probs = self.logits - self.logits.max(axis=-1, keepdims=True)  # up to a constant
        solvers = (PolicySolver(self.mdp, table, self.settings.gamma) for table in log_probs)
        action_counts = np.array([each.visit_counts[:, None] * each.probs for each in solvers])
        enters_goal = self.lake.next_cells == self.lake.goal
        return Performance(
            (action_counts * self.mdp.rewards).sum(axis=(1, 2)),
            action_counts[:, enters_goal].sum(axis=1),
        )

    def _estimate_gradient(self, rollouts: Rollouts) -> Array:
        """Return (1/N) Σ w_t ∇ ln π(a_t | s_t), for N episodes in each run."""
        run_count, cell_count, action_count = self.logits.shape
        episode_count = self.settings.batch
        returns = compute_returns(rollouts.rewards, self.settings.gamma)
        baselines = (returns.sum(axis=-1, keepdims=True) - returns) / (episode_count - 1)
        weights = _normalize_weights(returns - baselines, rollouts.is_active)
        rows = np.arange(run_count)[:, None] * cell_count + rollouts.cells[:-1]
        indices = rows * action_count + rollouts.actions
        sums = np.bincount(indices.ravel(), weights.ravel(), self.logits.size)
        return compute_logit_gradient(self.probs, sums.reshape(self.logits.shape)) / episode_count


def _normalize_weights(weights: Array, is_active: Array) -> Array:
    """Standardize each run's active `weights`, so that the scale of the rewards has no effect."""

    def sum_per_run(values: Array) -> Array:
        return values.sum(axis=(0, 2), keepdims=True)

    # Standardizing would amplify the rounding error of equal returns.
    weights = np.where(is_active & (np.abs(weights) > 1e-10), weights, 0)
    step_counts = sum_per_run(is_active)
    deviations = (weights - sum_per_run(weights) / step_counts) * is_active
    return deviations / (np.sqrt(sum_per_run(deviations**2) / (step_counts - 1)) + 1e-8)
