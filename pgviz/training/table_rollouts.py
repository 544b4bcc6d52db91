"""Collect the episodes of many runs at once with lookup tables.

A one-parameter policy's actions do not depend on the cell, so they are sampled in blocks, and the resulting
trajectory is looked up eight steps at a time. A *move* encodes 2 × cell + action.
"""

from functools import cache

import numpy as np

from pgviz.records import ARM_COUNT, Array, Batch, Steps
from pgviz.worlds.one_parameter import TabularDynamics


def collect_table_episodes(
    rules: TabularDynamics, p: Array, episode_count: int, max_steps: int, rng: np.random.Generator
) -> Batch:
    """Collect `episode_count` episodes for each entry of `p`.

    Each step draws a uniform u, and takes action 1 if u < p.
    """
    moves = _sample_moves(rules, p.repeat(episode_count), max_steps, rng)
    is_valid = moves < 2 * rules.goal_cell
    terminated = ~is_valid[:, -1]
    is_valid[:, -1] = False
    moves = moves[is_valid].astype(np.int64)
    return Batch(
        Steps(is_valid.argmin(axis=1).reshape(len(p), episode_count)),
        observations=np.zeros(len(moves), np.int64),
        actions=moves & 1,
        rewards=rules.rewards.take(moves),
        final_observations=np.zeros(len(is_valid), np.int64),
        terminated=terminated,
    )


def collect_pulls(
    payouts: Array, theta: Array, episode_count: int, rng: np.random.Generator
) -> Batch:
    """Collect `episode_count` one-step episodes for each run in `theta`, by the Gumbel-max trick."""
    logits = theta.reshape(-1, 1, ARM_COUNT)
    noise = rng.gumbel(size=(len(logits), episode_count, ARM_COUNT))
    actions = (logits + noise).argmax(axis=-1)
    observations, terminated = np.zeros(actions.size, np.int64), np.ones(actions.size, bool)
    steps, actions = Steps(np.ones_like(actions)), actions.ravel()
    return Batch(steps, observations, actions, payouts[actions], observations, terminated)


def _sample_moves(
    rules: TabularDynamics, probabilities: Array, max_steps: int, rng: np.random.Generator
) -> Array:
    """Return moves of shape (episodes, steps + 1). Finished episodes are padded with goal-cell moves."""
    active_indices, cells = np.arange(len(probabilities)), np.zeros(len(probabilities), np.int64)
    blocks, t, goal = [], 0, rules.goal_cell
    while len(active_indices) and t <= max_steps:
        block_size = 2 * t or 32
        draws = rng.random((len(active_indices), block_size))[:, : max_steps + 1 - t]
        block, cells = _lookup_moves(rules, cells, draws < probabilities[active_indices, None])
        blocks.append((active_indices, t, block))
        is_active = cells != goal
        active_indices, cells, t = active_indices[is_active], cells[is_active], t + block_size

    moves = np.full((len(probabilities), min(t, max_steps) + 1), 2 * goal, np.uint8)
    for rows, start, block in blocks:
        moves[rows, start : start + block.shape[1]] = block
    return moves


def _lookup_moves(rules: TabularDynamics, cells: Array, actions: Array) -> tuple[Array, Array]:
    """Return the moves that each row of `actions` makes from its entry in `cells`, and the final cells."""
    move_table, offset_table = _build_tables(rules)
    entries = np.packbits(actions, axis=1).T.astype(np.int64, order="C")
    offset = 256 * cells
    for entry in entries:  # convert each byte of eight actions to its table index
        entry += offset
        offset = offset_table.take(entry)
    return move_table.take(entries.T).view(np.uint8)[:, : actions.shape[1]], offset // 256


@cache
def _build_tables(rules: TabularDynamics) -> tuple[Array, Array]:
    """Return tables of eight moves packed in 64 bits, and of 256 × the next cell.

    Both are indexed by 256 × cell + a byte of eight actions.
    """
    actions = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    cells = range(len(rules.transitions))
    trajectories = np.array(
        [[rules.compute_path(action_bits, cell) for action_bits in actions] for cell in cells]
    )
    moves = (2 * trajectories[..., :8] + actions).astype(np.uint8)
    return moves.view(np.uint64), 256 * trajectories[..., 8]
