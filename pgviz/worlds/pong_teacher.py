"""A scripted Pong player that stands in for a person: it anticipates the ball, with errors."""

from functools import lru_cache

import numpy as np

from pgviz.settings.demonstrations import Demonstration
from pgviz.worlds import pong

STEP_COUNT = 500
"""The number of steps in a minute of manual play, excluding the pauses between points."""
AIM_STD = 1.5
"""The standard deviation of the error in the paddle's target row, sampled for each stroke."""


@lru_cache(maxsize=4)
def generate_demonstrations(seed: int) -> tuple[Demonstration, ...]:
    """Return whole points that total at least `STEP_COUNT` steps."""
    episodes: list[Demonstration] = []
    rng = np.random.default_rng(seed)
    while sum(len(episode.actions) for episode in episodes) < STEP_COUNT:
        episodes.append(_play_point(int(rng.integers(2**31)), rng))
    return tuple(episodes)


def _play_point(seed: int, rng: np.random.Generator) -> Demonstration:
    envs, actions, aim_error = pong.PongVectorEnv(1), "", 0.0
    envs.reset(seed=seed)
    courts, is_done, direction = envs.courts, False, 0
    while not is_done:
        if direction != courts.directions[0]:
            direction, aim_error = courts.directions[0], rng.normal(0, AIM_STD)
        target_row = courts.rows[pong.BALL, 0] + aim_error
        action = pong.DOWN if target_row > courts.rows[pong.RIGHT_PADDLE, 0] else pong.UP
        _, _, terminated, truncated, _ = envs.step(np.array([action]))
        actions, is_done = f"{actions}{action}", terminated[0] or truncated[0]
    return Demonstration(seed, actions)
