"""A two-armed bandit with one step per episode. The left arm's reward is 1 and the right arm's is 3.

Both rewards are positive, so without a baseline even the worse action is reinforced.
"""

import numpy as np

from pgviz.worlds.one_parameter import TabularDynamics, register_env
from pgviz.worlds.world import UNBOUNDED_SHIFT_RANGE, World

RULES = TabularDynamics(
    transitions=np.array([[1, 1], [1, 1]]), rewards=np.array([[1.0, 3.0], [0.0, 0.0]])
)

BANDIT = World(
    name="bandit",
    title="Two-armed bandit",
    gym_id=register_env("TwoArmedBandit-v0", RULES, step_limit=1),
    actions=("left", "right"),
    goal=2.9,
    collapse_threshold=2,
    defaults={
        "lr": 0.1,
        "gamma": 1.0,
        "batch": 1,
        "optimizer": "sgd",
        "baseline": "none",
        "start_p": 0.5,
        "max_steps": 1,
    },
    safe_shift_range=UNBOUNDED_SHIFT_RANGE,
    updates_per_second=4.0,
    policy_kind="one-parameter",
    rules=RULES,
)
