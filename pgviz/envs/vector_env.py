"""A vector environment that runs one episode per instance, with action masks and frame stacking."""

import json
import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from pgviz.envs import env_checker
from pgviz.envs.adapter import (
    decode_actions,
    encode_observation,
    extract_numeric_space,
    get_action_mask,
    strip_default_wrappers,
)
from pgviz.envs.env_checker import Env
from pgviz.envs.images import find_images
from pgviz.records import Array, ImageLayout, ObservationComponent
from pgviz.settings import Settings
from pgviz.settings.fields import MAX_STEP_LIMIT
from pgviz.utils.errors import RunError

__watchdog__ = "all_calls"  # see plugins/watchdog.py

SCALAR_TYPES = frozenset({bool, int, float, np.bool_, np.int64, np.float32, np.float64})
"""Reward and flag types that need no conversion."""
StepColumns = tuple[Array, Sequence[float], Sequence[bool], Sequence[bool]]
"""The observations, rewards, terminations and truncations of the active instances."""


class AdapterOptions(NamedTuple):
    """The settings that determine how an environment is reset and observed."""

    masks: bool = False
    """Whether to append the action mask, if there is one, to each observation."""
    reset_options: str | None = None
    frame_stack: int = 1

    @classmethod
    def from_settings(cls, settings: Settings) -> AdapterOptions:
        return cls(settings.masks, settings.reset_options, settings.frame_stack)


class FrameStack:
    """A vectorized equivalent of `FrameStackObservation(FlattenObservation(env), frame_count)`.

    The oldest frame is first, and an episode starts with its first frame repeated.
    """

    def __init__(self, frame_space: gym.Space[Any], frame_count: int) -> None:
        flat_space = gym.spaces.flatten_space(frame_space)
        assert isinstance(flat_space, Box)
        self.space = Box(
            np.tile(flat_space.low, frame_count),
            np.tile(flat_space.high, frame_count),
            dtype=flat_space.dtype.type,
        )
        self._frame_count, self._frame_size = frame_count, flat_space.low.size
        self._is_discrete = isinstance(frame_space, Discrete)
        self._frames = np.zeros(0, np.float32)

    def push_frames(self, rows: Array, is_reset: bool) -> Array:
        """Append `rows` to the frame history. Return the stacked frames, followed by any action masks."""
        rows = rows.reshape(len(rows), -1)
        frames, masks = np.hsplit(rows, [1 if self._is_discrete else self._frame_size])
        if self._is_discrete:
            frames = frames == np.arange(self._frame_size)
        previous_frames = (
            [frames] * (self._frame_count - 1)
            if is_reset
            else [self._frames[:, self._frame_size :]]
        )
        self._frames = np.hstack([*previous_frames, frames], dtype=np.float32)
        return np.hstack([self._frames, masks], dtype=np.float32) if masks.size else self._frames

    def map_component_to_newest_frame(
        self, component: ObservationComponent
    ) -> ObservationComponent:
        start = component.start + (self._frame_count - 1) * self._frame_size
        if self._is_discrete:
            return replace(component, start=start, size=self._frame_size, kind="one-hot")
        return replace(component, start=start)

    def map_image_to_all_frames(self, image: ImageLayout) -> ImageLayout:
        offsets = range(0, self._frame_count * self._frame_size, self._frame_size)
        starts = tuple(offset + start for offset in offsets for start in image.starts)
        return replace(image, starts=starts)


class EpisodicVectorEnv:
    """A vector environment with no autoreset: a finished instance is not stepped until `reset`."""

    def __init__(
        self, envs: list[Env], options: AdapterOptions, step_limit: int = MAX_STEP_LIMIT
    ) -> None:
        self.envs, self.num_envs = [strip_default_wrappers(env) for env in envs], len(envs)
        self.options, self.step_limit, self.spec = options, step_limit, envs[0].unwrapped.spec
        frame_space, self.omitted_components = extract_numeric_space(envs[0].observation_space)
        assert frame_space is not None
        self._frame_space = frame_space
        self._row_shape = (
            () if isinstance(frame_space, Discrete) else (gym.spaces.flatdim(frame_space),)
        )
        is_stacked = options.frame_stack > 1
        self.frame_stack = FrameStack(frame_space, options.frame_stack) if is_stacked else None
        self.single_observation_space = self.frame_stack.space if self.frame_stack else frame_space
        self.single_action_space = envs[0].action_space
        self.spare_envs: list[Env] = []
        """Two extra instances for `has_shared_state`. Empty for Gymnasium's own environments."""
        self.batch_count = 0

    @property
    def observation_size(self) -> int:
        """The length of an encoded observation, excluding any mask. A discrete index has length 1."""
        space = self.single_observation_space
        return 1 if isinstance(space, Discrete) else gym.spaces.flatdim(space)

    @property
    def images(self) -> tuple[ImageLayout, ...]:
        """The images and boards in an encoded observation."""
        images, stack = find_images(self._frame_space), self.frame_stack
        return tuple(map(stack.map_image_to_all_frames, images)) if stack else images

    def with_envs(self, envs: list[Env]) -> EpisodicVectorEnv:
        return EpisodicVectorEnv(envs, self.options, self.step_limit)

    def shrink_to_one_env(self) -> None:
        self.envs, self.num_envs = self.envs[:1], 1

    def reset(self, *, seed: int | None) -> tuple[Array, None]:
        """Reset instance i with `seed + i`."""
        rows, options = [], self.options.reset_options
        for index, env in enumerate(self.envs):
            kwargs: dict[str, Any] = {"options": json.loads(options)} if options else {}
            env_seed = None if seed is None else seed + index
            observation, info = env_checker.check_reset_result(
                env, env.reset(seed=env_seed, **kwargs)
            )
            if index == 0:
                mask = get_action_mask(env, info) if self.options.masks else None
                self._has_masks = mask is not None
                self._default_mask = np.ones(0 if mask is None else len(mask), bool)
            rows.append(self._encode_row(env, "reset", observation, info))
        self._observations, self._step_count = np.array(rows), 0
        self.final_infos: list[Any] = [None] * self.num_envs
        """The `info` of the last step of each instance's episode."""
        self._set_active_envs(np.arange(self.num_envs))
        return self._stack_frames(is_reset=True), None

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, None]:
        active_indices, envs = self._active_indices, self._active_envs
        env_actions = decode_actions(self.single_action_space, actions[active_indices])
        results = [env.step(action) for env, action in zip(envs, env_actions, strict=False)]
        columns = self._convert_results_in_bulk(results) or self._convert_results_individually(
            results
        )
        rows, step_rewards, terminations, truncations = columns
        if not all(map(math.isfinite, step_rewards)):
            reward = next(value for value in step_rewards if not math.isfinite(value))
            raise RunError(f"step() returned a NaN or infinite reward: {reward}")
        if rows.ndim > 1 and not np.isfinite(rows).all():
            row, column = np.argwhere(~np.isfinite(rows))[0]
            raise RunError(
                f"step() returned a NaN or infinite observation: {rows[row, column]} at index {column}"
            )

        observations = self._observations = self._observations.copy()
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        observations[active_indices], rewards[active_indices] = rows, step_rewards
        self._step_count += 1
        is_at_limit = self._step_count >= self.step_limit
        if is_at_limit or any(terminations) or any(truncations):
            terminated[active_indices] = terminations
            truncated[active_indices] = is_at_limit or truncations
            is_done = (terminated | truncated)[active_indices]
            for index in np.flatnonzero(is_done).tolist():
                # Copy `info`, because instances may share one dict.
                self.final_infos[active_indices[index]] = copy(results[index][4])
            self._set_active_envs(active_indices[~is_done])
        return self._stack_frames(is_reset=False), rewards, terminated, truncated, None

    def _stack_frames(self, is_reset: bool) -> Array:
        stack = self.frame_stack
        return stack.push_frames(self._observations, is_reset) if stack else self._observations

    def _set_active_envs(self, indices: Array) -> None:
        self._active_indices = indices
        self._active_envs = [self.envs[index] for index in indices.tolist()]

    def _convert_results_in_bulk(self, results: list[Any]) -> StepColumns | None:
        """Return `results` converted in bulk, or None unless the space is Discrete or Box with
        `SCALAR_TYPES`.
        """
        space = self._frame_space
        if type(space) not in (Box, Discrete):
            return None
        try:
            observations, rewards, terminations, truncations, infos = zip(*results, strict=True)
            rows = np.array(observations, space.dtype)
        except TypeError, ValueError, RuntimeError, OverflowError:
            return None
        if not SCALAR_TYPES.issuperset(map(type, (*rewards, *terminations, *truncations))):
            return None
        if rows.shape[1:] != space.shape:
            return None
        if isinstance(space, Discrete):
            start = int(space.start)
            if not start <= min(observations) <= max(observations) < start + int(space.n):
                return None
            rows = rows - start if start else rows
        else:
            rows = rows.reshape(len(rows), -1).astype(np.float32, copy=False)
        if self._has_masks:
            masks = list(map(self._get_mask, self._active_envs, infos, strict=True))
            rows = np.concatenate([rows.reshape(len(rows), -1), masks], axis=1, dtype=np.float32)
        return rows, rewards, terminations, truncations

    def _convert_results_individually(self, results: list[Any]) -> StepColumns:
        """Check and convert `results` one at a time."""
        envs = self._active_envs
        observations, rewards, terminations, truncations, infos = zip(
            *map(env_checker.check_step_result, envs, results, strict=True), strict=True
        )
        rows = [
            self._encode_row(env, "step", observation, info)
            for env, observation, info in zip(envs, observations, infos, strict=True)
        ]
        return np.array(rows), rewards, terminations, truncations

    def _encode_row(self, env: Env, method: str, observation: Any, info: Any) -> Array:
        try:
            row = encode_observation(self._frame_space, observation)
        except (TypeError, ValueError, LookupError) as error:
            raise env_checker.make_observation_error(env, method, observation) from error
        if row.shape != self._row_shape:
            raise env_checker.make_observation_error(env, method, observation)
        if not self._has_masks:
            return row
        return np.concatenate([row.ravel(), self._get_mask(env, info)], dtype=np.float32)

    def _get_mask(self, env: Env, info: Any) -> Array:
        mask = get_action_mask(env, info)  # a final step may omit the mask
        return self._default_mask if mask is None else mask
