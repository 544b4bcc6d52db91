"""The numpy parts of REINFORCE with a softmax table, which the challenge levels share.

They need no torch, so the window can call them. Submissions are verified by replay, so their
floating-point results must not change.
"""

import numpy as np

from pgviz.records import Array
from pgviz.worlds.lake import DIRECTIONS, GRID_SIZE

NEXT_CELLS: list[list[int]] = [
    (np.add(DIRECTIONS, (column, row)).clip(0, GRID_SIZE - 1) @ (1, GRID_SIZE)).tolist()
    for row, column in np.ndindex(GRID_SIZE, GRID_SIZE)
]
"""The lake cell that a move reaches without slipping, indexed by [cell][direction]."""


def compute_returns(rewards: Array, gamma: float) -> Array:
    """Return G_t = r_t + γ G_{t+1} along the first axis of `rewards`."""
    returns = rewards.copy()
    for t in reversed(range(len(rewards) - 1)):
        returns[t] += gamma * returns[t + 1]
    return returns


def compute_logit_gradient(probs: Array, weight_sums: Array) -> Array:
    """Return Σ_t w_t ∇ ln π(a_t | s_t), given the sum of w_t for each (state, action).

    For a softmax, ∇ ln π(a | s) is onehot(a) − π(· | s) in row s, and 0 in every other row.
    """
    return weight_sums - probs * weight_sums.sum(axis=-1, keepdims=True)
