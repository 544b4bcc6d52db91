"""One-parameter worlds: their tabular dynamics and exact solutions.

Every cell has the same observation, so a policy is one number, p = P(action 1). The Gymnasium
environment, the vectorized rollouts and the exact solutions all read the same two tables.
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from pgviz.records import Array


@dataclass(frozen=True, eq=False)
class TabularDynamics:
    """Transition and reward tables. Episodes start in cell 0. The last cell is absorbing, with reward 0."""

    transitions: Array
    """The next cell, indexed by [cell, action]."""
    rewards: Array
    """The reward, indexed by [cell, action]."""

    @property
    def goal_cell(self) -> int:
        return len(self.transitions) - 1

    def compute_path(self, actions: Array, start: int = 0) -> list[int]:
        """Return the cells that `actions` visit from `start`, including the first and the last."""
        transitions = self.transitions.tolist()
        return list(
            accumulate(actions.tolist(), lambda cell, a: transitions[cell][a], initial=start)
        )


class AliasedStateEnv(gym.Env[Any, Any]):
    """A Gymnasium environment defined by `TabularDynamics`.

    Actions: 0 or 1. Observation: always 0; the true cell is `info["cell"]`.
    Rewards: from the table. Start: cell 0. Termination: on reaching the last cell.
    """

    def __init__(self, rules: TabularDynamics) -> None:
        self.rules = rules
        self.action_space = gym.spaces.Discrete(2)
        self.observation_space = gym.spaces.Discrete(1)
        self.cell = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = 0
        return 0, {"cell": self.cell}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        reward = float(self.rules.rewards[self.cell, action])
        self.cell = int(self.rules.transitions[self.cell, action])
        return 0, reward, self.cell == self.rules.goal_cell, False, {"cell": self.cell}


def register_env(name: str, rules: TabularDynamics, step_limit: int) -> str:
    """Register an environment for `rules` as `pgviz/<name>`, and return that id."""
    gym_id = f"pgviz/{name}"
    gym.register(
        gym_id, f"{__name__}:AliasedStateEnv", max_episode_steps=step_limit, kwargs={"rules": rules}
    )
    return gym_id


def compute_sigmoid(theta: Array) -> Array:
    """Return p = σ(`theta`)."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-theta))


def compute_logit(p: float) -> float:
    """Return θ = σ⁻¹(`p`), clipped to ±1000 so that `p` = 0 or 1 gives a finite θ that inverts exactly."""
    with np.errstate(divide="ignore"):
        return float(np.clip(np.log(p) - np.log1p(-p), -1000, 1000))


@dataclass(frozen=True)
class ExactObjective:
    """The expected discounted return J as a function of p, with episodes truncated at `step_limit`."""

    rules: TabularDynamics
    gamma: float = 1.0
    step_limit: int = 2**30
    reward_shift: float = 0.0
    """A constant added to every reward."""

    @property
    def rewards(self) -> Array:
        """The rewards plus `reward_shift`, indexed by [cell, action]. The terminal goal row is not
        shifted.
        """
        rewards = self.rules.rewards.copy()
        rewards[: self.rules.goal_cell] += self.reward_shift
        return rewards

    def compute_value(self, p: ArrayLike) -> Array:
        """Return J(`p`) for a scalar or an array.

        With k steps left, the cells' values obey v_k = r + γ P v_{k−1}. Written as one matrix
        acting on (v, 1), all the steps are a single matrix power.
        """
        cell_count = len(self.rules.transitions)
        backups = np.zeros((2, cell_count + 1, cell_count + 1))
        for action, backup in enumerate(backups):
            backup[np.arange(cell_count), self.rules.transitions[:, action]] = self.gamma
            backup[:, -1] = [*self.rewards[:, action], 1]
        policy_backup: Array = backups[0] + np.multiply.outer(
            np.asarray(p), backups[1] - backups[0]
        )
        power: Array = np.linalg.matrix_power(policy_backup, self.step_limit)
        return power[..., 0, -1]

    def compute_gradient(self, p: ArrayLike) -> Array:
        """Return dJ/dθ = dJ/dp · p(1 − p), where p = σ(θ).

        Uses the complex-step derivative, J(p + ih) ≈ J(p) + ih dJ/dp, which has no cancellation error.
        """
        p, h = np.asarray(p), 1e-30
        return self.compute_value(p + h * 1j).imag / h * p * (1 - p)


@cache
def find_optimal_p(objective: ExactObjective) -> float:
    """Return the p that maximizes `objective`, by iterative grid refinement. Ties go to the lowest p."""
    low, high = 0.0, 1.0
    for _ in range(5):
        grid = np.linspace(low, high, 41)
        best_index = int(objective.compute_value(grid).argmax())
        low, high = grid[max(best_index - 1, 0)], grid[min(best_index + 1, 40)]
    return float(grid[best_index])


def compute_mean_length(objective: ExactObjective, p: float) -> float:
    """Return the expected episode length under the policy `p`."""
    unit_rewards = np.ones_like(objective.rules.rewards)
    unit_rewards[-1] = 0
    dynamics = TabularDynamics(objective.rules.transitions, unit_rewards)
    return float(ExactObjective(dynamics, 1, objective.step_limit).compute_value(p))


ONE, C, E, A, S = range(5)
"""Indices into the vector z of `compute_moments`."""


@dataclass(frozen=True)
class EstimatorMoments:
    """The first and second moments of the gradient estimate A − b S, for a constant baseline b."""

    mean: float
    """The mean of the estimate, independent of b because the score function has mean 0."""
    a_squared: float
    a_times_s: float
    s_squared: float

    def compute_std(self, b: ArrayLike) -> Array:
        b = np.asarray(b)
        mean_square = self.a_squared - 2 * b * self.a_times_s + b**2 * self.s_squared
        return np.sqrt(np.maximum(mean_square - self.mean**2, 0))

    @property
    def optimal_baseline(self) -> float:
        """The variance-minimizing baseline, or 0 for a deterministic policy (`s_squared` = 0)."""
        return self.a_times_s / self.s_squared if self.s_squared else 0.0


def compute_moments(objective: ExactObjective, p: float, gamma_t: bool = False) -> EstimatorMoments:
    """Return the exact moments of one episode's gradient estimate, with returns to go, at `p`.

    The estimate is A − b S, where S = Σ c_t score_t, A = Σ c_t score_t G_t, and c_t is γ^t if `gamma_t`
    or else 1. Both sums can be accumulated forwards, with an eligibility trace e of past scores:

        e ← γ e + c · score,    A ← A + r e,    S ← S + c · score

    That is linear in z = (1, c, e, A, S), so the products z ⊗ z change linearly too, and one matrix
    power gives their expectations at the end of the episode.
    """
    rules = objective.rules
    rewards = objective.rewards
    cell_count = len(objective.rules.transitions)
    step_matrix = np.zeros((cell_count, 25, cell_count, 25))
    for cell, action in np.ndindex(rules.transitions.shape):
        score = 0 if cell == rules.goal_cell else action - p
        linear = np.eye(5)
        linear[C, C] = objective.gamma if gamma_t else 1
        linear[E, [E, C]] = objective.gamma, score
        linear[A] += rewards[cell, action] * linear[E]
        linear[S, C] = score
        next_cell, probability = rules.transitions[cell, action], (1 - p, p)[action]
        step_matrix[next_cell, :, cell] += probability * np.kron(linear, linear)

    start = np.zeros((cell_count, 5, 5))
    start[0, :2, :2] = 1
    episode_matrix = np.linalg.matrix_power(
        step_matrix.reshape(start.size, start.size), objective.step_limit
    )
    products = (episode_matrix @ start.ravel()).reshape(start.shape).sum(axis=0).tolist()
    return EstimatorMoments(products[ONE][A], products[A][A], products[A][S], products[S][S])
