"""Trace a script's own vector environment, such as a `SubprocVecEnv`, whose copies run in workers."""

import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from pgviz.auditing.loader.old_gym import TRUNCATED_KEY
from pgviz.auditing.tracer.patching import patch_function


def install_hooks(cleanup: ExitStack, adaptations: dict[str, str]) -> None:
    """Wrap each object with `step` and `reset` that starts a process in its constructor."""

    def wrap_start(original: Callable[..., None], process: BaseProcess) -> None:
        original(process)
        for frame, _ in traceback.walk_stack(sys._getframe()):
            env = frame.f_locals.get("self") if frame.f_code.co_name == "__init__" else None
            is_env = hasattr(type(env), "step") and hasattr(type(env), "reset")
            if is_env and not isinstance(env, VectorEnv) and "step" not in vars(env):
                view = WorkerEnv(env)
                vars(env).update(step=view.call_step, reset=view.call_reset)

    patch_function(cleanup, BaseProcess, "start", wrap_start)


class WorkerEnv(VectorEnv[Any, Any, Any]):
    """A Gymnasium view of `env`, which has gym's 0.21 API and resets in the step that ends an episode."""

    def __init__(self, env: Any) -> None:
        self._env, self.num_envs = env, 0
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def call_reset(self, *args: Any, **kwargs: Any) -> Any:
        result = type(self._env).reset(self._env, *args, **kwargs)
        # Anything else, such as one environment with a simulator process, is not traced as a vector.
        shape = getattr(getattr(self._env, "observation_space", None), "shape", None)
        if isinstance(result, np.ndarray) and result.ndim and result.shape[1:] == shape:
            self.num_envs, self.single_action_space = len(result), self._env.action_space
            self.single_observation_space = self._env.observation_space
            self.reset(options={"observations": result})
        return result

    def call_step(self, *args: Any, **kwargs: Any) -> Any:
        if not self.num_envs:
            return type(self._env).step(self._env, *args, **kwargs)
        observations, rewards, terminated, truncated, info = self.step(*args, **kwargs)
        return observations, rewards, terminated | truncated, info["infos"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return options["observations"], {}

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, infos = type(self._env).step(self._env, actions)
        truncated = np.array(
            [isinstance(info, dict) and bool(info.get(TRUNCATED_KEY)) for info in infos]
        )
        return (
            observations,
            rewards,
            np.asarray(dones, bool) & ~truncated,
            truncated,
            {"infos": infos},
        )
