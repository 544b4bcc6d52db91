"""A frozen lake with a tabular softmax policy: sampling, the update, and exact success rates.

Everything is float64 numpy, so that the window can run it and a submission replays on any machine.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgviz.records import Array
from pgviz.training.tabular import NEXT_CELLS, compute_logit_gradient
from pgviz.worlds.lake import DIRECTIONS, GOAL, GRID_SIZE, START
from pgviz.worlds.simplex import compute_softmax

GOAL_REWARD, HOLE_REWARD = 1.0, -0.1
"""With the lake's usual −1 for a hole, REINFORCE mostly learns to stay still: an unfair comparison."""
GAMMA = 0.9
STATE_COUNT, ACTION_COUNT = GRID_SIZE**2, len(DIRECTIONS)

Marks = tuple[int, ...]
"""The weight of each step of one episode: +1, −1, or 0 if unmarked."""


@dataclass(frozen=True)
class Trajectory:
    states: tuple[int, ...]
    """The state before each step, followed by the final state."""
    actions: tuple[int, ...]
    final_reward: float
    """`GOAL_REWARD`, `HOLE_REWARD`, or 0 if truncated. Every earlier reward is 0."""

    def __len__(self) -> int:
        return len(self.actions)

    def has_slipped(self, step: int) -> bool:
        return self.states[step + 1] != NEXT_CELLS[self.states[step]][self.actions[step]]

    def compute_returns(self) -> Array:
        """Return G_t for each step t: REINFORCE's weights."""
        return self.final_reward * GAMMA ** np.arange(len(self))[::-1]


@dataclass(frozen=True)
class Lake:
    holes: tuple[int, ...]
    slip_probability: float
    """The probability that a move goes sideways, split equally between the two sides."""
    max_steps: int

    @cached_property
    def transitions(self) -> Array:
        """P(s′ | s, a), shape (states, actions, states). The rows of terminal states are 0."""
        moves = np.eye(STATE_COUNT)[NEXT_CELLS]
        slips = (np.roll(moves, 1, axis=1) + np.roll(moves, -1, axis=1)) / 2
        transitions = (1 - self.slip_probability) * moves + self.slip_probability * slips
        transitions[[*self.holes, GOAL]] = 0
        return transitions

    @cached_property
    def is_progress(self) -> Array:
        """Whether each (state, action) aims closer to the goal, and not at a hole."""
        next_states = np.array(NEXT_CELLS)
        return (next_states > np.arange(STATE_COUNT)[:, None]) & ~np.isin(next_states, self.holes)

    @property
    def ice_states(self) -> list[int]:
        return [state for state in range(GOAL) if state not in self.holes]

    def compute_reference_marks(self, trajectory: Trajectory) -> Marks:
        """Return +1 for each action that `is_progress`, even if it slipped, and −1 for the rest."""
        is_progress = self.is_progress[trajectory.states[:-1], trajectory.actions]
        return tuple(np.where(is_progress, 1, -1).tolist())

    def compute_success_rate(self, logits: Array) -> float:
        """Return the exact probability that the policy reaches the goal within `max_steps`."""
        state_transitions = np.vecmat(compute_softmax(logits), self.transitions)
        state_transitions[GOAL, GOAL] = 1
        return float(np.linalg.matrix_power(state_transitions, self.max_steps)[START, GOAL])

    def sample_trajectory(self, logits: Array, rng: np.random.Generator) -> Trajectory:
        """Sample one episode of the policy softmax(`logits`).

        Random numbers are indexed by state and visit, not by time, and actions use the Gumbel-max
        trick. Similar policies therefore get similar episodes from equal generators.
        """
        uniforms = rng.random((self.max_steps, STATE_COUNT, ACTION_COUNT + 1))
        sampled_actions = (logits - np.log(-np.log(uniforms[..., :-1]))).argmax(axis=-1)
        state, states, actions = START, [START], list[int]()
        visit_counts = Counter[int]()
        while len(actions) < self.max_steps and state != GOAL and state not in self.holes:
            index = visit_counts[state], state
            visit_counts[state] += 1
            action = direction = int(sampled_actions[index])
            if (slip_sample := uniforms[*index, -1]) < self.slip_probability:
                direction += 1 if slip_sample < self.slip_probability / 2 else -1
            state = NEXT_CELLS[state][direction % ACTION_COUNT]
            states.append(state)
            actions.append(action)
        reward = GOAL_REWARD if state == GOAL else HOLE_REWARD if state in self.holes else 0
        return Trajectory(tuple(states), tuple(actions), reward)


def make_uniform_logits() -> Array:
    return np.zeros((STATE_COUNT, ACTION_COUNT))


def update_logits(
    logits: Array, trajectory: Trajectory, weights: Sequence[float] | Array, lr: float
) -> Array:
    """Return θ + α Σ_t w_t ∇ ln π(a_t | s_t), for θ = `logits`, α = `lr` and w = `weights`."""
    weight_sums = np.zeros_like(logits)
    np.add.at(weight_sums, (trajectory.states[:-1], trajectory.actions), weights)
    return logits + lr * compute_logit_gradient(compute_softmax(logits), weight_sums)
