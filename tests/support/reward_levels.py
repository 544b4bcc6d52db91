"""A small reward level: a coin at cell 1, a hole at cell 3, and the goal at cell 5."""

import json

from pgviz.lessons.levels.level import LoadOptions
from pgviz.lessons.levels.rewards.level import RewardLevel

REWARD_TABLE = {
    "title": "Coins",
    "text": "Reach the star.",
    "hint": "Remove the coin.",
    "why": "Coins are farmed.",
    "map": ["SFF", "HFG"],
    "rewards": [[0, 1, 0], [0, 0, 0]],
    "modes": ["coins", "heights"],
    "max_steps": 12,
    "updates": 30,
    "runs": 3,
    "claims": ["success is above 0.5", "2 runs end above 0.8", "success is above 0.9"],
}


def make_reward_level(seed=None, **overrides):
    return RewardLevel.from_table(REWARD_TABLE | overrides, LoadOptions(seed))


def write_reward_level(path, **overrides):
    table = {"kind": "rewards"} | REWARD_TABLE | overrides
    lines = (f"{key} = {json.dumps(value)}" for key, value in table.items())
    path.write_text("\n".join(["[[card]]", *lines]), encoding="utf-8")
    return path
