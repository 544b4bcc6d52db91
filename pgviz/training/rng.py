"""Random number generators: one per (seed, update, purpose). pgviz itself uses no global generator."""

from enum import IntEnum

import numpy as np
import torch

from pgviz.envs.isolation import seed_global_rngs
from pgviz.records import TrainState
from pgviz.settings import Settings


class RngPurpose(IntEnum):
    INITIAL_WEIGHTS = 0
    EPISODES = 1
    ESTIMATES = 2
    REFERENCE = 3
    SCAN = 4
    COMPARISON_EPISODES = 5
    USER_CODE = 6
    EVALUATION = 7
    INTERACTIVE_EVALUATION = 8
    FIXED_POLICIES = 9
    SCORED_EPISODES = 10
    IMAGE_SHIFTS = 20


def make_rng(seed: int, update_index: int, purpose: RngPurpose) -> np.random.Generator:
    """Return a generator determined only by `seed`, `update_index` and `purpose`."""
    sequence = np.random.SeedSequence(seed, spawn_key=(update_index, int(purpose)))
    return np.random.Generator(np.random.PCG64(sequence))


def make_episode_rng(settings: Settings, state: TrainState) -> np.random.Generator:
    if settings.draws == "stream" and state.run_count == 1:
        # Equivalent to `default_rng(seed)` after one draw per step collected so far.
        return np.random.Generator(np.random.PCG64(settings.seed).advance(state.step_count))
    return make_rng(settings.seed, state.update_count, RngPurpose.EPISODES)


def seed_user_code(settings: Settings, update_index: int) -> None:
    """Seed the global generators if the policy or method is user code, to keep the run reproducible."""
    if settings.policy or not settings.method_info.is_built_in:
        seed_torch_and_global_rngs(make_rng(settings.seed, update_index, RngPurpose.USER_CODE))


def seed_torch_and_global_rngs(rng: np.random.Generator) -> None:
    seed = int(rng.integers(2**32))
    seed_global_rngs(seed)
    torch.default_generator.manual_seed(seed)
