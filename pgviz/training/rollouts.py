"""Collect batches of episodes from a vector environment."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from pgviz.envs.isolation import restore_global_rngs_on_exit, seed_global_rngs, use_headless_sdl
from pgviz.envs.metrics import extract_metrics
from pgviz.envs.vector_env import EpisodicVectorEnv
from pgviz.records import Array, Batch, Steps
from pgviz.training.actors import Actor

PREALLOCATION_THRESHOLD_BYTES = 50_000_000
"""The total observation bytes per rollout above which `PreallocatedBuffer` is used."""


def collect_rollouts(
    envs: Any, actor: Actor, seed: int, min_episodes: int, min_steps: int, is_external: bool
) -> Batch:
    """Collect rollouts until there are at least `min_episodes` episodes and `min_steps` steps.

    If `is_external`, `envs` may open a window or use the global generators, so both effects are isolated.
    """
    rollouts: list[Batch] = []
    collect = collect_active_episodes if hasattr(envs, "keep_instances") else collect_episodes
    with ExitStack() as stack:
        if is_external:
            stack.enter_context(use_headless_sdl())
            stack.enter_context(restore_global_rngs_on_exit())
        while (episode_count := len(rollouts) * envs.num_envs) < min_episodes or min_steps > 0:
            if is_external:
                seed_global_rngs(seed + episode_count)
            batch = collect(envs, actor, seed + episode_count)
            if is_external:
                batch = replace(batch, metrics=tuple(map(extract_metrics, envs.final_infos)))
            rollouts.append(batch)
            min_steps -= len(rollouts[-1].rewards)
    return rollouts[0].concatenate(*rollouts[1:])


def collect_episodes(envs: Any, actor: Actor, seed: int) -> Batch:
    """Collect one episode from each instance in `envs`. Instance i is reset with `seed` + i."""
    observation, _ = envs.reset(seed=seed)
    is_large = (
        isinstance(envs, EpisodicVectorEnv)
        and envs.step_limit * observation.nbytes > PREALLOCATION_THRESHOLD_BYTES
    )
    buffer = (
        PreallocatedBuffer(observation, envs.step_limit)
        if is_large
        else ObservationBuffer([observation])
    )
    transitions = []
    is_done = np.zeros(envs.num_envs, bool)
    while np.count_nonzero(is_done) < envs.num_envs:  # several times faster than `all`
        action = actor(observation)
        observation, reward, terminated, truncated, _ = envs.step(action)
        is_done = is_done | terminated | truncated
        buffer.append(observation)
        transitions.append((action, reward, terminated, is_done))

    # Discard the steps after each instance's first termination or truncation.
    actions, rewards, terminations, dones = (
        np.array(column).swapaxes(0, 1) for column in zip(*transitions, strict=True)
    )
    lengths = dones.argmax(axis=1) + 1
    is_valid = np.arange(len(transitions)) < lengths[:, None]
    env_indices = np.arange(envs.num_envs)
    observations, final_observations = buffer.flatten_episodes(is_valid, lengths)
    return Batch(
        Steps(lengths[None]),
        observations,
        actions[is_valid],
        rewards[is_valid].astype(float),
        final_observations=final_observations,
        terminated=terminations[env_indices, lengths - 1],
        seed=seed,
    )


def collect_active_episodes(envs: Any, actor: Actor, seed: int) -> Batch:
    """Like `collect_episodes`, but stop simulating each instance when its episode ends.

    This is faster if episode lengths vary widely. It requires `envs.keep_instances`.
    """
    observations = envs.reset(seed=seed)[0].reshape(envs.num_envs, -1)
    active_indices, transitions = np.arange(envs.num_envs), []
    final_observations = np.empty_like(observations)
    lengths, terminations = np.zeros(envs.num_envs, int), np.zeros(envs.num_envs, bool)
    while len(active_indices):
        actions = actor(observations)
        images, rewards, terminated, truncated, _ = envs.step(actions)
        transitions.append((active_indices, observations, actions, rewards))
        observations = images.reshape(len(images), -1)
        if (is_done := terminated | truncated).any():
            ended_indices = active_indices[is_done]
            final_observations[ended_indices] = observations[is_done]
            lengths[ended_indices] = len(transitions)
            terminations[ended_indices] = terminated[is_done]
            envs.keep_instances(~is_done)
            active_indices, observations = active_indices[~is_done], observations[~is_done]

    # Reorder from step by step to episode by episode.
    steps = Steps(lengths[None])
    columns = [
        np.empty((lengths.sum(), *first.shape[1:]), first.dtype) for first in transitions[0][1:]
    ]
    for t, (indices, *values) in enumerate(transitions):
        positions = steps.starts[indices] + t
        for column, value in zip(columns, values, strict=True):
            column[positions] = value
    observations, actions, rewards = columns
    return Batch(steps, observations, actions, rewards, final_observations, terminations, seed)


class ObservationBuffer(list[Array]):
    """The observations of all instances, one array per step."""

    def flatten_episodes(self, is_valid: Array, lengths: Array) -> tuple[Array, Array]:
        """Return the observations where `is_valid`, episode by episode, and the final observations."""
        by_env = np.array(self).swapaxes(0, 1)
        return by_env[:, :-1][is_valid], by_env[np.arange(len(lengths)), lengths]


class PreallocatedBuffer:
    """A preallocated `ObservationBuffer` for images, flattened in place. Unwritten pages use no memory."""

    def __init__(self, initial_observations: Array, max_steps: int) -> None:
        self._stride, self._step_count = max_steps + 1, 0
        self._rows = np.empty(
            (len(initial_observations) * self._stride, *initial_observations.shape[1:]),
            initial_observations.dtype,
        )
        self.append(initial_observations)

    def append(self, observations: Array) -> None:
        self._rows[self._step_count :: self._stride] = observations
        self._step_count += 1

    def flatten_episodes(self, is_valid: Array, lengths: Array) -> tuple[Array, Array]:
        rows, starts, end = self._rows, np.arange(len(lengths)) * self._stride, 0
        final_observations = rows[starts + lengths]
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            rows[end : end + length] = rows[start : start + length]
            end += length
        rows.resize((end, *rows.shape[1:]), refcheck=False)
        return rows, final_observations
