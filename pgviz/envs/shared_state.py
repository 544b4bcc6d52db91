"""Detect instances of an environment that share state, e.g. through a global or class attribute."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from pgviz.envs.adapter import strip_default_wrappers
from pgviz.envs.env_checker import Env
from pgviz.envs.isolation import restore_global_rngs_on_exit, seed_global_rngs
from pgviz.envs.vector_env import EpisodicVectorEnv
from pgviz.records import Array

MIN_CHECK_STEPS = 30
"""The minimum number of steps in `has_shared_state`. The last episode always runs to completion."""
MAX_CHECK_INTERVAL = 16


class _GlobalSeeder(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper that seeds the global RNGs on each call, so that RNG use is not reported as shared state."""

    def reset(self, *, seed: int | None = None, **kwargs: Any) -> Any:
        self._call_seed = (seed or 0) << 20
        seed_global_rngs(seed or 0)
        return self.env.reset(seed=seed, **kwargs)

    def step(self, action: Any) -> Any:
        self._call_seed += 1
        seed_global_rngs(self._call_seed)
        return self.env.step(action)


def is_check_due(batch_count: int) -> bool:
    """Return whether `batch_count` is 1, 2, 4, 8 or a multiple of 16. Training reaches new states
    over time.
    """
    return batch_count.bit_count() == 1 or batch_count % MAX_CHECK_INTERVAL == 0


def has_shared_state(
    vector_env: EpisodicVectorEnv, select_actions: Callable[[Array], Array], seed: int
) -> bool:
    """Return whether interleaved episodes of `vector_env.spare_envs` differ from replays in isolation."""
    envs: list[Env] = [_GlobalSeeder(strip_default_wrappers(env)) for env in vector_env.spare_envs]
    step_count = 0
    with restore_global_rngs_on_exit():
        while step_count < MIN_CHECK_STEPS:
            try:
                actions, expected = _run_episodes(vector_env.with_envs(envs), select_actions, seed)
            except Exception, SystemExit:
                return not _has_episode_error(vector_env.with_envs(envs[:1]), select_actions, seed)
            for index, env in enumerate(envs):
                single_env = vector_env.with_envs([env])
                if _replay_episode(single_env, actions[index], seed + index) != expected[index]:
                    return True
            step_count, seed = step_count + max(map(len, actions)), seed + len(envs)
    return False


def _run_episodes(
    vector_env: EpisodicVectorEnv, select_actions: Callable[[Array], Array], seed: int
) -> tuple[list[list[Array]], list[list[object]]]:
    """Run one episode per instance. Return the actions and a digest of each transition."""
    rows, _ = vector_env.reset(seed=seed)
    actions: list[list[Array]] = [[] for _ in rows]
    transitions: list[list[object]] = [[hash(row.tobytes())] for row in rows]
    active_indices = list(range(len(rows)))
    while active_indices:
        batch_actions = select_actions(rows)
        rows, rewards, terminated, truncated, _ = vector_env.step(batch_actions)
        for index in active_indices:
            actions[index].append(batch_actions[index : index + 1])
            transitions[index].append((hash(rows[index].tobytes()), rewards[index]))
        active_indices = [
            index for index in active_indices if not (terminated[index] or truncated[index])
        ]
    return actions, transitions


def _replay_episode(
    vector_env: EpisodicVectorEnv, actions: list[Array], seed: int
) -> list[object] | None:
    """Return the transition digests for `actions`, or None if `actions` is exhausted or a step raises."""
    remaining_actions = iter(actions)
    try:
        return _run_episodes(vector_env, lambda _: next(remaining_actions), seed)[1][0]
    except Exception, SystemExit:
        return None


def _has_episode_error(
    vector_env: EpisodicVectorEnv, select_actions: Callable[[Array], Array], seed: int
) -> bool:
    """Return whether an episode of `vector_env` raises. Training reports single-instance errors."""
    try:
        _run_episodes(vector_env, select_actions, seed)
    except Exception, SystemExit:
        return True
    return False
