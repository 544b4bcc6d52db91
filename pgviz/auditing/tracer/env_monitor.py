"""Record every step that a script takes in any Gymnasium environment.

Wrappers and vector environments make nested calls. The outermost call returns what the script
receives, and the innermost returns the raw values of the unwrapped environment.
"""

import copy
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count, repeat
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv

from pgviz.auditing.tracer.intervention import Intervention
from pgviz.auditing.tracer.patching import patch_function
from pgviz.auditing.traces import EnvDescription
from pgviz.envs.labels import get_env_info
from pgviz.records import EnvInfo

IGNORED_ENV_KWARGS = ("render_mode", "num_envs", "vectorization_mode")
MAX_REPLAY_STEPS = 20_000


@dataclass(eq=False)
class RawEpisode:
    """The state of an episode in the unwrapped environment."""

    space: Any
    observation: Any
    reward: Any = 0.0
    seed: int | None = None
    rng_state: dict[str, Any] | None = None
    actions: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class EnvSlot:
    """The episode state of one environment, or of one sub-environment of a vector environment."""

    number: int
    episode: int = -1
    t: int = 0
    score: float = 0.0
    wrapped_observation: Any = None
    """The latest observation that the script received."""
    observation: Any = None
    """The latest observation of the unwrapped environment."""
    is_done: bool = False
    has_score: bool = False
    """Whether the score was recorded. Until then, a script that ignores the ending can add to it."""


@dataclass(eq=False, slots=True)
class Step:
    """One environment transition, both wrapped and raw."""

    number: int
    slot: EnvSlot
    episode: int
    t: int
    wrapped_observation: Any
    next_wrapped_observation: Any
    observation: Any
    next_observation: Any
    action: Any
    reward: float
    raw_reward: float
    terminated: bool
    truncated: bool
    is_autoreset: bool
    raw_episode: RawEpisode


class StepListener(Protocol):
    is_recording: bool

    @property
    def is_traced_thread(self) -> bool: ...

    def on_step_start(self) -> None: ...

    def on_step_end(self, steps: list[Step]) -> None:
        """Handle the transitions of one `step` call. `steps` is empty unless `is_recording`."""


class EnvMonitor:
    """A monitor that patches Gymnasium environments and reports each step to `listener`."""

    def __init__(self, listener: StepListener, intervention: Intervention | None) -> None:
        self.listener, self._intervention = listener, intervention
        self.env_description: EnvDescription | None = None
        """The description of the most recently used environment."""
        self._descriptions: WeakKeyDictionary[Any, EnvDescription] = WeakKeyDictionary()
        self._scores: list[float] = []
        self._finished_slots: dict[EnvSlot, None] = {}
        """The slots whose episode has ended, and whose score has not been recorded. Ordered."""
        self.step_count = self.call_count = 0
        self.is_in_env_call = False
        self._slots: WeakKeyDictionary[Any, list[EnvSlot]] = WeakKeyDictionary()
        self._raw_episodes: WeakKeyDictionary[Any, RawEpisode] = WeakKeyDictionary()
        self._slot_numbers, self._episode_numbers = count(), count()
        self._next_step_number = 0
        self._has_finished_episode = False

    def install_hooks(self, cleanup: ExitStack) -> None:
        """Patch `step` and `reset` in all current and future environment classes until `cleanup` closes."""

        def patch_class(env_class: type) -> None:
            for name, wrapper in (("step", self._wrap_step), ("reset", self._wrap_reset)):
                if name in vars(env_class):
                    patch_function(cleanup, env_class, name, wrapper)

        def on_subclass(base: Any, env_class: Any, **options: Any) -> None:
            super(base, env_class).__init_subclass__(**options)
            patch_class(env_class)

        for base in (gym.Env, VectorEnv):
            for env_class in set(_iter_subclasses(base)):
                patch_class(env_class)
            base.__init_subclass__ = classmethod(partial(on_subclass, base))  # type: ignore[assignment, method-assign]
            cleanup.callback(delattr, base, "__init_subclass__")

    def pop_scores(self) -> tuple[float, ...]:
        """Return the scores of the episodes that have ended since the last call."""
        for slot in list(self._finished_slots):
            self._record_score(slot)
        scores, self._scores = tuple(self._scores), []
        return scores

    def _record_score(self, slot: EnvSlot) -> None:
        self._scores.append(slot.score)
        self._finished_slots.pop(slot, None)
        slot.has_score = True

    def _call_env(self, original: Callable[..., Any], env: Any, *args: Any, **kwargs: Any) -> Any:
        was_in_env_call, self.is_in_env_call = self.is_in_env_call, True
        try:
            return original(env, *args, **kwargs)
        finally:
            self.is_in_env_call = was_in_env_call

    def _wrap_reset(self, reset: Callable[..., Any], env: Any, *args: Any, **kwargs: Any) -> Any:
        is_base_env = not isinstance(env, gym.Wrapper | VectorEnv) and _is_outermost(reset, env)
        rng_state = _get_rng_state(env.np_random) if is_base_env else None
        # A vector environment removes the mask from `options`.
        reset_mask = (kwargs.get("options") or {}).get("reset_mask", repeat(True))
        result = self._call_env(reset, env, *args, **kwargs)
        has_info = isinstance(result, tuple) and isinstance(result[-1], dict)
        observation = result[0] if has_info else result
        if is_base_env:
            space = getattr(env, "observation_space", None)
            self._raw_episodes[env] = RawEpisode(
                space, observation, 0.0, kwargs.get("seed"), rng_state
            )
        if not self.is_in_env_call:
            observations = _split_observations(env, observation)
            rows = zip(self._get_slots(env), _get_base_envs(env), observations, strict=False)
            for slot, base_env, wrapped_observation in compress(rows, reset_mask):
                self._begin_episode(slot)
                slot.wrapped_observation = wrapped_observation
                slot.observation = _copy_value(
                    self._get_raw_episode(env, base_env, wrapped_observation, 0.0).observation
                )
        return result

    def _wrap_step(self, step: Callable[..., Any], env: Any, *args: Any, **kwargs: Any) -> Any:
        if not self.is_in_env_call:
            self.listener.on_step_start()
        result, action = self._call_env(step, env, *args, **kwargs), (*args, *kwargs.values())[0]
        if (raw_episode := self._raw_episodes.get(env)) and _is_outermost(step, env):
            raw_episode.observation, raw_episode.reward = result[:2]
            if len(raw_episode.actions) < MAX_REPLAY_STEPS:
                raw_episode.actions.append(_copy_value(action))
        if self.is_in_env_call:
            return result
        self.call_count += 1
        self.is_in_env_call = True  # exclude the bookkeeping below from the tape
        try:
            result = self._shift_rewards(env, result)
            steps = self._record_steps(env, action, result)
            self.listener.on_step_end(steps)
        finally:
            self.is_in_env_call = False
        return result

    def _shift_rewards(self, env: Any, result: tuple[Any, ...]) -> tuple[Any, ...]:
        if not ((intervention := self._intervention) and self.listener.is_traced_thread):
            return result
        numbers = range(self._next_step_number, self._next_step_number + _count_sub_envs(env))
        shifts = [intervention.reward_shift * (n in intervention.reward_steps) for n in numbers]
        if not any(shifts):
            return result
        shift = np.array(shifts, np.float32) if isinstance(env, VectorEnv) else shifts[0]
        return result[0], result[1] + shift, *result[2:]

    def _record_steps(self, env: Any, actions: Any, result: tuple[Any, ...]) -> list[Step]:
        observations, rewards, terminated = result[:3]
        truncated: Any = result[3] if len(result) > 4 else False  # the old Gym API has one flag
        is_vector = isinstance(env, VectorEnv)
        if is_vector:
            outcomes = zip(rewards, terminated, truncated, strict=True)
            is_same_step_reset = env.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP
        else:
            outcomes, is_same_step_reset = [(rewards, terminated, truncated)], False  # type: ignore[assignment]
        is_recording, steps = self.listener.is_recording, []
        columns = (
            self._get_slots(env),
            _get_base_envs(env),
            _split_observations(env, observations),
            outcomes,
        )
        for index, row in enumerate(zip(*columns, strict=False)):
            slot, base_env, wrapped_observation, (reward, is_terminated, is_truncated) = row
            is_autoreset = slot.is_done and is_vector and not is_same_step_reset
            if (slot.is_done and is_vector) or slot.episode < 0:
                self._begin_episode(slot)
            raw_episode = self._get_raw_episode(env, base_env, wrapped_observation, reward)
            observation, raw_reward = raw_episode.observation, raw_episode.reward
            # A same-step reset overwrites the raw reward.
            if is_same_step_reset and (is_terminated or is_truncated):
                raw_reward = reward
            observation = _copy_value(observation)
            slot.is_done = bool(is_terminated or is_truncated)
            if is_recording:
                action = _copy_value(actions[index] if is_vector else actions)
                step = Step(
                    number=self._next_step_number,
                    slot=slot,
                    episode=slot.episode,
                    t=slot.t,
                    wrapped_observation=slot.wrapped_observation,
                    next_wrapped_observation=wrapped_observation,
                    observation=slot.observation,
                    next_observation=observation,
                    action=action,
                    reward=_to_float(reward),
                    raw_reward=_to_float(raw_reward),
                    terminated=bool(is_terminated),
                    truncated=bool(is_truncated),
                    is_autoreset=is_autoreset,
                    raw_episode=raw_episode,
                )
                steps.append(step)
            slot.wrapped_observation, slot.observation = wrapped_observation, observation
            slot.t += not is_autoreset
            slot.score += _to_float(raw_reward)
            self.step_count += not is_autoreset
            self._next_step_number += 1
            if slot.is_done and not slot.has_score:
                self._finished_slots[slot], self._has_finished_episode = None, True
        return steps

    def _get_raw_episode(
        self, env: Any, base_env: Any, observation: Any, reward: Any
    ) -> RawEpisode:
        if base_env is not None and (raw_episode := self._raw_episodes.get(base_env)):
            return raw_episode
        return RawEpisode(_get_single_space(env, "observation_space"), observation, reward)

    def _begin_episode(self, slot: EnvSlot) -> None:
        # If the environment never ends an episode, the script's resets do.
        if slot in self._finished_slots or (slot.t and not self._has_finished_episode):
            self._record_score(slot)
        slot.episode, slot.t, slot.score = next(self._episode_numbers), 0, 0.0
        slot.is_done = slot.has_score = False

    def _get_slots(self, env: Any) -> list[EnvSlot]:
        base_env = env.unwrapped
        if base_env not in self._slots:
            self._slots[base_env] = [
                EnvSlot(next(self._slot_numbers)) for _ in range(_count_sub_envs(env))
            ]
            self._descriptions[base_env] = _describe_env(env)
        self.env_description = self._descriptions[base_env]
        return self._slots[base_env]


def _is_outermost(method: Any, env: Any) -> bool:
    """Return whether `method` is the most derived override on `env`, not a `super()` target."""
    return method is getattr(getattr(type(env), method.__name__, None), "__wrapped__", method)


def _get_rng_state(generator: Any) -> dict[str, Any] | None:
    return (
        dict(generator.bit_generator.state) if isinstance(generator, np.random.Generator) else None
    )


def _iter_subclasses(env_class: Any) -> Iterator[type]:
    for subclass in env_class.__subclasses__():
        yield subclass
        yield from _iter_subclasses(subclass)


def _count_sub_envs(env: Any) -> int:
    return env.num_envs if isinstance(env, VectorEnv) else 1


def _get_single_space(env: Any, name: str) -> Any:
    """Return the space `name` of `env` or of one of its sub-environments, or None if undeclared."""
    return getattr(env, f"single_{name}" if isinstance(env, VectorEnv) else name, None)


def _get_base_envs(env: Any) -> list[Any]:
    """Return the unwrapped sub-environments of `env`, with None for any in another process."""
    if not isinstance(env, VectorEnv):
        return [env.unwrapped]
    base_envs = [sub_env.unwrapped for sub_env in getattr(env.unwrapped, "envs", ())]
    return base_envs or [None] * env.num_envs


def _split_observations(env: Any, observations: Any) -> list[Any]:
    if not isinstance(env, VectorEnv):
        return [_copy_value(observations)]
    if isinstance(observations, tuple | Mapping):
        return list(gym.vector.utils.iterate(env.observation_space, copy.deepcopy(observations)))
    return list(_copy_value(observations))


def _copy_value(value: Any) -> Any:
    """Copy a mutable `value`, as protection against in-place changes by the environment or script."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    return value.copy() if isinstance(value, np.ndarray | list) else value


def _to_float(value: Any) -> float:
    return float(value.item() if hasattr(value, "item") else value)


def _describe_env(env: Any) -> EnvDescription:
    space = _get_single_space(env, "action_space")
    base_env: Any = _get_base_envs(env)[0] or _SubEnvStub(env.unwrapped)
    spec = base_env.spec
    try:
        info = get_env_info(base_env)
    except AttributeError, TypeError, NotImplementedError:  # the environment declares no spaces
        info = EnvInfo(math.inf, (), ())
    source = spec.entry_point if spec and isinstance(spec.entry_point, str) else ""
    try:
        arguments = json.dumps(
            {k: v for k, v in spec.kwargs.items() if k not in IGNORED_ENV_KWARGS}
        )
    except AttributeError, TypeError:
        source, arguments = "", "{}"
    if source.startswith("gymnasium."):
        source = spec.id
    name = spec.id if spec else type(env.unwrapped).__name__
    if isinstance(space, Discrete):
        return EnvDescription(name, int(space.n), (), info, source, arguments)
    if not isinstance(space, Box):
        return EnvDescription(name, 0, (), info, "", "{}")
    bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return EnvDescription(name, 0, tuple(bounds), info, source, arguments)


class _SubEnvStub(gym.Env[Any, Any]):
    """A stub for a sub-environment that is not accessible, such as one in another process."""

    def __init__(self, vector_env: Any) -> None:
        self.action_space = vector_env.single_action_space
        self.observation_space = vector_env.single_observation_space
        self.spec = vector_env.spec
