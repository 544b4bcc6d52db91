"""The short corridor of Sutton and Barto (2nd edition, Example 13.1).

Three cells with identical observations lead to a goal, and the reward is −1 per step. Left and right
are swapped in the middle cell, so no deterministic policy terminates: the optimum is stochastic.
"""

import numpy as np

from pgviz.worlds.one_parameter import TabularDynamics, register_env
from pgviz.worlds.world import World

SWITCHED_CELL = 1
STEP_LIMIT = 1000
EPSILON_GREEDY_PROBABILITIES = (0.05, 0.95)
"""The two values of p = P(right) for an ε-greedy policy with ε = 0.1."""

RULES = TabularDynamics(
    transitions=np.array([[0, 1], [2, 0], [1, 3], [3, 3]]),
    rewards=np.array([[-1.0, -1.0], [-1.0, -1.0], [-1.0, -1.0], [0.0, 0.0]]),
)

CORRIDOR = World(
    name="corridor",
    title="Short corridor",
    gym_id=register_env("ShortCorridor-v0", RULES, STEP_LIMIT),
    actions=("left", "right"),
    goal=-13,
    collapse_threshold=-13,
    defaults={
        "lr": 0.002,
        "gamma": 1.0,
        "batch": 1,
        "optimizer": "sgd",
        "baseline": "running",
        "start_p": 0.1,
        "max_steps": STEP_LIMIT,
    },
    safe_shift_range=(-np.inf, 1),
    updates_per_second=4.0,
    policy_kind="one-parameter",
    rules=RULES,
)
