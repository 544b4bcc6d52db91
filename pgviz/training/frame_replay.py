"""Render a recorded episode by replaying its actions in the environment.

Run this in a worker process: closing an environment that has rendered shuts down pygame.
"""

from typing import Any

import numpy as np

from pgviz.envs import isolation
from pgviz.envs.adapter import make_env, serialize_env_kwargs
from pgviz.envs.env_checker import Env
from pgviz.envs.isolation import (
    get_global_rng_state,
    restore_global_rngs_on_exit,
    seed_global_rngs,
    set_global_rng_state,
    use_headless_sdl,
)
from pgviz.envs.rendering import EnvRenderer, Frame
from pgviz.envs.vector_env import AdapterOptions, EpisodicVectorEnv
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Episode, Rollout
from pgviz.settings import Settings
from pgviz.utils.errors import RunError
from pgviz.worlds import find_world

__watchdog__ = "all_calls"  # see plugins/watchdog.py


class EpisodeReplay:
    """A replay of one episode at a time, which resumes from the step of the previous request.

    The episode is replayed alone unless the environment uses `random` or `numpy.random`. All
    episodes of a rollout shared those generators, so in that case the whole rollout is replayed.
    """

    def __init__(self, gym_id: str, arguments: str, options: AdapterOptions) -> None:
        self.env_config = gym_id, arguments, options
        self.envs: list[Env] = []
        isolation.register_finalizer(self, self.envs)
        self.renderer = EnvRenderer(gym_id, arguments, self.envs)
        self._extra_envs: list[Env] = []
        self._uses_global_rng = False
        self._episode_key: Any = None
        self._step = 0
        self._observations = np.zeros(0)
        self._global_rng_state = get_global_rng_state()

    def seek_step(self, episode: Episode, step: int) -> None:
        """Advance the environment to the state after `step` steps of `episode`."""
        if self._episode_key != _get_episode_key(episode) or step < self._step:
            self._restart_episode(episode)
        else:
            # Rendering may have consumed random numbers.
            set_global_rng_state(self._global_rng_state)
        self._episode_key = None  # the cached position is invalid until `step` is reached
        while True:
            if not self._uses_global_rng and get_global_rng_state() != self._initial_rng_state:
                self._uses_global_rng = True
                self._restart_episode(episode)
            observation = self._observations[self._env_index]
            if not episode.matches_observation(self._step, observation):
                raise RunError(
                    f"replay with seed {episode.seed} diverged at step {self._step}; recorded data is shown"
                )
            if self._step == step:
                break
            self._step_envs()
        self._global_rng_state = get_global_rng_state()
        self._episode_key = _get_episode_key(episode)

    def _step_envs(self) -> None:
        actions = [
            episode_actions[min(self._skipped_step_count + self._step, len(episode_actions) - 1)]
            for episode_actions in self._rollout.actions
        ]
        self._observations, self._step = self._vector_env.step(np.array(actions))[0], self._step + 1

    def _restart_episode(self, episode: Episode) -> None:
        origin = episode.origin
        single_rollout = Rollout(episode.seed, ((origin or episode).actions,))
        self._rollout = (episode.rollout if self._uses_global_rng else None) or single_rollout
        self._env_index, env_count = episode.seed - self._rollout.seed, len(self._rollout.actions)
        while len(self._extra_envs) < env_count - 1:
            self._extra_envs.append(make_env(*self.env_config[:2]))
            self.envs.append(self._extra_envs[-1])
        envs = self._extra_envs[: env_count - 1]
        envs.insert(self._env_index, self.renderer.env)
        self._vector_env = EpisodicVectorEnv(envs, self.env_config[2])
        seed_global_rngs(self._rollout.seed)
        self._initial_rng_state = get_global_rng_state()
        if origin:
            self.renderer.env.unwrapped.np_random.bit_generator.state = origin.rng_state
        reset_seed = origin.seed if origin else self._rollout.seed
        self._observations, _ = self._vector_env.reset(seed=reset_seed)
        self._skipped_step_count = origin.skipped_step_count if origin else 0
        self._step = -self._skipped_step_count
        while self._step < 0:
            self._step_envs()


def _get_episode_key(episode: Episode) -> tuple[Any, ...]:
    """Return a key that identifies `episode` by value, because each request unpickles a new copy."""
    rollout_actions = episode.rollout.actions if episode.rollout else ()
    arrays = episode.actions, episode.observations[0], *rollout_actions
    return episode.seed, *(array.tobytes() for array in arrays)


_replay_cache: list[EpisodeReplay] = []
"""A cache of at most one replay."""


def render_frames(
    settings: Settings, episode: Episode, requested_steps: list[int], size: tuple[int, int]
) -> dict[int, Frame]:
    """Return the frame after each of `requested_steps` in `episode`, scaled down to fit `size`."""
    world, frames_by_step = find_world(settings.env), {}
    options = AdapterOptions.from_settings(settings)._replace(masks=False)
    env_config = world.gym_id, serialize_env_kwargs(world, settings), options
    with use_headless_sdl(), restore_global_rngs_on_exit():
        if not (_replay_cache and _replay_cache[0].env_config == env_config):
            _replay_cache.clear()  # clear before creating: `env.close` may shut down pygame
            _replay_cache.append(EpisodeReplay(*env_config))
        with wrap_user_errors("No frames"):
            for step in sorted(requested_steps):
                _replay_cache[0].seek_step(episode, step)
                frames_by_step[step] = _replay_cache[0].renderer.render_frame(size)
    return frames_by_step
