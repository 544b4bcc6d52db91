"""Three stairs. Right climbs one and left returns to the bottom. The reward is −1 per step."""

import numpy as np

from pgviz.worlds.corridor import CORRIDOR
from pgviz.worlds.one_parameter import TabularDynamics, register_env
from pgviz.worlds.world import World

RULES = TabularDynamics(
    transitions=np.array([[0, 1], [0, 2], [0, 3], [3, 3]]),
    rewards=np.array([[-1.0, -1.0], [-1.0, -1.0], [-1.0, -1.0], [0.0, 0.0]]),
)

STAIRS = World(
    name="stairs",
    title="Stairs",
    gym_id=register_env("Stairs-v0", RULES, step_limit=100),
    actions=("left", "right"),
    goal=-4,
    collapse_threshold=-4,
    defaults={**CORRIDOR.defaults, "lr": 0.01, "start_p": 0.5, "max_steps": 100},
    updates_per_second=4.0,
    policy_kind="one-parameter",
    rules=RULES,
)
