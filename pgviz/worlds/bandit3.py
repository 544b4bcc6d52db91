"""A three-armed bandit with one step per episode, and a softmax policy over three logits.

From the default start, the plain gradient leads to the second-best arm and nearly vanishes there.
"""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from pgviz.envs.bulk_env import BulkEnv, StepResult
from pgviz.records import ARM_COUNT, Array, TrainState
from pgviz.settings import Settings
from pgviz.worlds.simplex import (
    TARGET_PROBABILITY,
    SimplexObjective,
    compute_logits,
    compute_softmax,
)
from pgviz.worlds.world import UNBOUNDED_SHIFT_RANGE, World

GYM_ID = "pgviz/ThreeArmedBandit-v0"


class BanditVectorEnv(BulkEnv):
    """A vector environment whose observation is always 0. Action a pays `payouts[a]`, and terminates."""

    def __init__(self, num_envs: int, payouts: list[float], max_episode_steps: int = 1) -> None:
        super().__init__(num_envs, Discrete(1), Discrete(len(payouts)))
        self.payouts = np.array(payouts, float)

    def reset(self, **_: Any) -> tuple[Array, dict[str, Any]]:
        return np.zeros(self.num_envs, np.int64), {}

    def step(self, actions: Array) -> StepResult:
        return (
            np.zeros_like(actions),
            self.payouts[actions],
            self.flags[True],
            self.flags[False],
            {},
        )


gym.register(GYM_ID, vector_entry_point=f"{__name__}:BanditVectorEnv", max_episode_steps=1)


def compute_goal(settings: Settings) -> float:
    """Return the mean payout with `TARGET_PROBABILITY` on the best arm and the rest on the next best."""
    best = max(settings.payouts)
    second_best = max((payout for payout in settings.payouts if payout < best), default=best - 1)
    return float(f"{second_best + TARGET_PROBABILITY * (best - second_best):.12g}")


def make_initial_logits(settings: Settings) -> Array:
    return compute_logits(settings.start_probs).astype(np.float32)


def compute_exact_gradient(settings: Settings, state: TrainState | None) -> Array:
    """Return the plain gradient with the KL penalty. The lab reports the entropy bonus as a bias."""
    probs = compute_softmax(state.policy.theta if state else make_initial_logits(settings))
    return replace(SimplexObjective.from_settings(settings), entropy=0).compute_gradient(probs)


BANDIT3 = World(
    name="bandit3",
    title="Three-armed bandit",
    gym_id=GYM_ID,
    get_env_kwargs=lambda settings: {"payouts": settings.payouts},
    observation_names=("constant",),
    actions=tuple(f"arm {arm + 1}" for arm in range(ARM_COUNT)),
    goal=0.98,
    compute_goal=compute_goal,
    collapse_threshold=-np.inf,  # `SimplexObjective.is_collapsed` applies instead
    defaults={
        "lr": 1.0,
        "gamma": 1.0,
        "batch": 64,
        "optimizer": "sgd",
        "baseline": "batch",
        "max_steps": 1,
    },
    safe_shift_range=UNBOUNDED_SHIFT_RANGE,
    updates_per_second=20.0,
    is_vectorized=True,
    has_simplex=True,
    make_initial_logits=make_initial_logits,
    compute_exact_gradient=compute_exact_gradient,
)
