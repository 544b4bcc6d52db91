"""Replay a run's demonstrations in its environment, and schedule their imitation."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from pgviz.envs.adapter import encode_observation, make_env, serialize_env_kwargs
from pgviz.records import Batch, Steps, Update
from pgviz.settings import Settings
from pgviz.settings.demonstrations import (
    MAX_EPISODES,
    SCRIPT,
    Demonstration,
    parse_demonstrations,
)
from pgviz.worlds import WORLDS, pong_teacher

LOSS_KEY = "imitation_loss"
"""The name of the metric that records the loss of each imitation update."""
IMITATION_SECONDS = 10
"""The duration at normal speed of the imitation that the game screen starts."""
FIT_SETTINGS = {
    "corridor": {"lr": 0.02},
    "bandit": {"lr": 0.01},
    "cartpole": {"lr": 0.005},
    "lake": {"lr": 0.05},
    "pong": {"lr": 0.03, "epochs": 20},
}
"""Each world's step size and count. They end the fit while the policy still explores."""
IMITATION_SETTINGS = {
    "method": "reinforce",
    "optimizer": "adam",
    "epochs": 5,
    "baseline": "none",
    "normalize": "none",
    "update": "summed",
    "max_kl": "off",
    "gamma_t": False,
    "entropy": 0.0,
    "kl": 0.0,
    "reward_shift": 0.0,
    "opponent": "scripted",
}


def get_dynamics_tag(settings: Settings) -> str:
    """Return a checksum of the environment's arguments, or "" if the world has none."""
    if not (get_env_kwargs := WORLDS[settings.env].get_env_kwargs):
        return ""
    return f"{zlib.crc32(repr(get_env_kwargs(settings)).encode()):08x}"


def select_demonstrations(settings: Settings) -> tuple[Demonstration, ...]:
    """Return the demonstrations that were played in the environment of `settings`.

    With another pole length or lake, the same actions would give observations that nobody acted on.
    """
    if not settings.demonstrations:
        return ()
    if settings.demonstrations == SCRIPT:
        return pong_teacher.generate_demonstrations(settings.seed)
    tags = "", get_dynamics_tag(settings)
    episodes = parse_demonstrations(settings.demonstrations)
    return tuple(episode for episode in episodes if episode.dynamics_tag in tags)


def is_imitating(settings: Settings, update_index: int) -> bool:
    """Return whether the update at `update_index` is supervised learning on the demonstrations."""
    is_scheduled = update_index < settings.imitate_until and not settings.hold
    return is_scheduled and bool(select_demonstrations(settings))


def is_imitation(update: Update) -> bool:
    return LOSS_KEY in update.metrics and bool(update.settings.demonstrations)


def get_imitation_values(settings: Settings, update_index: int) -> dict[str, Any]:
    """Return the setting changes that imitate from `update_index` for `IMITATION_SECONDS`."""
    update_count = round(IMITATION_SECONDS * WORLDS[settings.env].updates_per_second)
    return {"imitate_until": update_index + update_count, "hold": False}


def get_imitation_settings(settings: Settings) -> Settings:
    """Return the settings that an imitation update uses, whatever the run's method."""
    return settings.model_copy(update={**IMITATION_SETTINGS, **FIT_SETTINGS[settings.env]})


def replay_demonstrations(settings: Settings) -> list[Batch]:
    """Return a one-episode batch for each of `select_demonstrations(settings)`."""
    if not (episodes := select_demonstrations(settings)):
        return []
    world = WORLDS[settings.env]
    env_arguments = serialize_env_kwargs(world, settings)
    return [replay_episode(world.gym_id, env_arguments, episode) for episode in episodes]


@lru_cache(maxsize=8)
def compute_teacher_score(settings: Settings) -> float | None:
    """Return the mean score of the demonstrations that ran to their end, or None if none did."""
    scores = [
        batch.scores.item()
        for batch in replay_demonstrations(settings)
        if batch.terminated[0] or len(batch.rewards) >= settings.effective_max_steps
    ]
    return sum(scores) / len(scores) if scores else None


_get_env = lru_cache(maxsize=2)(make_env)


@lru_cache(maxsize=MAX_EPISODES)
def replay_episode(gym_id: str, env_arguments: str, episode: Demonstration) -> Batch:
    """Return the steps of `episode`, ignoring any actions after termination or truncation."""
    env = _get_env(gym_id, env_arguments)
    observations = [encode_observation(env.observation_space, env.reset(seed=episode.seed)[0])]
    actions, rewards, terminated = [*map(int, episode.actions)], [], False
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        observations.append(encode_observation(env.observation_space, observation))
        rewards.append(float(reward))
        if terminated or truncated:
            break
    trajectory = np.array(observations)
    return Batch(
        Steps(np.array([[len(rewards)]])),
        trajectory[:-1],
        np.array(actions[: len(rewards)]),
        np.array(rewards),
        trajectory[-1:],
        np.array([terminated]),
        episode.seed,
    )
