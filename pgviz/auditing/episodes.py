"""Convert a script's traces to the `World`, `Episode` and `Update` records that the views draw."""

import json
import math
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

import numpy as np

from pgviz.auditing.description import get_recovered_settings
from pgviz.auditing.estimator import (
    EstimatorSpec,
    compute_advantages,
    compute_baselines,
    compute_weight_factors,
    get_reduction_factors,
    get_returns,
)
from pgviz.auditing.fitting import Fit, fit_estimator
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.traces import EnvDescription, UpdateTrace, compute_action_probabilities
from pgviz.records import Array, Episode, PolicyGrid, Update, select_median_best_and_worst
from pgviz.settings import Settings
from pgviz.worlds import WORLDS, get_gymnasium_world
from pgviz.worlds.defaults import get_default_settings
from pgviz.worlds.world import World

WORLD_NAME_BY_GYM_ID = {
    "CartPole-v0": "cartpole",
    "CartPole-v1": "cartpole",
    "Pendulum-v1": "pendulum",
    "FrozenLake-v1": "lake",
    WORLDS["corridor"].gym_id: "corridor",
    WORLDS["bandit"].gym_id: "bandit",
}
"""The name of the built-in `World` that renders each Gymnasium id."""
PLACEHOLDER_ENV_ID = "CartPole-v1"
"""The Gymnasium id used to construct a generic `World` before `with_env_info` is applied."""
MIN_PARTIAL_EPISODE_STEPS, MAX_EPISODES = 100, 32


def has_playable_episode(traces: Sequence[UpdateTrace]) -> bool:
    """Return whether `traces` contain a complete or long episode, which may span several updates."""
    episodes = np.concatenate([trace.rollout.episode for trace in traces])
    if np.unique(episodes, return_counts=True)[1].max() >= MIN_PARTIAL_EPISODE_STEPS:
        return True
    started_episodes = np.concatenate(
        [trace.rollout.episode[trace.rollout.t == 0] for trace in traces]
    )
    last_rollout = traces[-1].rollout
    finished_episodes = last_rollout.episode[last_rollout.is_done]
    return bool(np.isin(finished_episodes, started_episodes).any())


@lru_cache(maxsize=4)
def get_world_and_settings(env_description: EnvDescription) -> tuple[World, Settings]:
    """Return the `World` and `Settings` for `env_description`. The settings affect only rendering."""
    arguments, info = json.loads(env_description.arguments), env_description.info
    built_in_world = WORLDS.get(WORLD_NAME_BY_GYM_ID.get(env_description.name, ""))
    has_default_lake_map = arguments.get("map_name") == "4x4" and not arguments.get("desc")
    has_art = built_in_world and (built_in_world.name != "lake" or has_default_lake_map)
    action_count = env_description.action_count or len(env_description.bounds)
    if built_in_world and has_art and len(built_in_world.actions) == action_count:
        is_slippery = built_in_world.name == "lake" and arguments.get("is_slippery", True)
        goal = built_in_world.goal if info.goal == math.inf else info.goal
        settings = get_default_settings(built_in_world.name, "reinforce").model_copy(
            update={"slippery": is_slippery, "policy": "the script's"}
        )
        return replace(built_in_world, goal=goal, get_env_kwargs=None), settings
    # A wrapper may change the number of actions.
    if len(info.actions) != action_count:
        info = replace(info, actions=tuple(f"action {index}" for index in range(action_count)))
    world = get_gymnasium_world(PLACEHOLDER_ENV_ID).with_env_info(
        replace(info, bounds=env_description.bounds, choice_counts=())
    )
    env_values: dict[str, Any] = {
        "env": env_description.source,
        "env_kwargs": env_description.arguments,
    }
    settings = get_default_settings(PLACEHOLDER_ENV_ID).model_copy(update=env_values)
    return replace(world, name=env_description.name, title=env_description.name), settings


def build_episodes(
    trace: UpdateTrace, fit: Fit | None, keep_raw_weights: bool = True
) -> list[Episode]:
    """Return the episodes of `trace`, with the script's weights and the weights expected from `fit`.

    Unless `keep_raw_weights`, the loss reduction and the entropy bonus are removed from the weights.
    """
    rollout, scored_steps = trace.rollout, trace.scored_steps
    steps, rows = np.unique(scored_steps.step, return_index=True)  # the first row of each step
    actions, policy_before = rollout.actions.copy(), rollout.policy_before.copy()
    actions[steps] = scored_steps.actions[rows]
    policy_before[steps] = np.where(
        np.isnan(policy_before[steps]), scored_steps.policy[rows], policy_before[steps]
    )
    policy_after = np.where(np.isnan(rollout.policy_after), policy_before, rollout.policy_after)
    is_shown = ~rollout.is_autoreset & np.isin(np.arange(len(rollout)), steps)

    weights, expected_weights = np.zeros((2, len(rollout)))
    weights[steps] = scored_steps.weights[rows]
    batch = TraceBatch([trace], row_masks=[np.isin(np.arange(len(scored_steps.step)), rows)])
    spec = fit.spec.corrected_spec if fit else EstimatorSpec()
    returns = get_returns(spec, batch)
    offset = _fit_baseline_offset(fit, trace) if fit else 0.0
    baselines = compute_baselines(_replace_average_baseline(spec), batch, returns) + offset
    advantages = compute_advantages(_replace_average_baseline(spec), batch) - offset
    expected_weights[batch.step] = advantages * compute_weight_factors(spec, batch)
    if fit and not keep_raw_weights:
        bonus = fit.entropy * batch.entropy_weights
        unreduced_weights = batch.weights / get_reduction_factors(spec.reduction, batch) - bonus
        ratios = 1 if spec.clip is None else batch.ratios
        weights[batch.step] = unreduced_weights / (abs(fit.scale) * ratios)

    def build_episode(indices: Array, episode_number: int) -> Episode:
        origin = rollout.origins.get(episode_number)
        return Episode(
            observations=rollout.observations[indices],
            actions=actions[indices],
            rewards=rollout.raw_rewards[indices],
            returns=returns[indices],
            baselines=baselines[indices],
            weights=np.nan_to_num(weights[indices], posinf=0, neginf=0),
            policy_before=policy_before[indices],
            policy_after=policy_after[indices],
            probability=compute_action_probabilities(policy_before[indices], actions[indices]),
            probability_after=compute_action_probabilities(policy_after[indices], actions[indices]),
            td_errors=None,
            ratios=None,
            final_observation=rollout.next_observations[indices[-1]],
            terminated=bool(rollout.terminated[indices[-1]]),
            seed=episode_number,
            origin=origin and replace(origin, skipped_step_count=int(rollout.t[indices[0]])),
            expected_weights=np.nan_to_num(expected_weights[indices], posinf=0, neginf=0)
            if fit
            else None,
        )

    episode_numbers = np.unique(rollout.episode[is_shown]).tolist()
    return [
        build_episode(np.flatnonzero((rollout.episode == n) & is_shown), n) for n in episode_numbers
    ]


def _replace_average_baseline(spec: EstimatorSpec) -> EstimatorSpec:
    """Replace an `average` baseline in `spec` with `running`, which requires no earlier updates."""
    return replace(spec, baseline="running") if spec.baseline == "average" else spec


def _fit_baseline_offset(fit: Fit, trace: UpdateTrace) -> float:
    """Return the constant or running baseline of `trace`."""
    if fit.spec.baseline not in ("constant", "running", "average"):
        return 0.0
    spec = replace(fit.spec, baseline="running", clip=None)
    return float(fit_estimator(spec, TraceBatch([trace]), fit.scale).offsets[0])


def build_update(traces: Sequence[UpdateTrace], fit: Fit | None) -> Update | None:
    """Join consecutive `traces` into one `Update` for playback, or return None if no episode is playable."""
    world, settings = get_world_and_settings(traces[-1].env_description)
    segments_by_episode: dict[int, list[Episode]] = {}
    for trace in traces:
        if not trace.has_scored_steps:
            continue
        for episode in build_episodes(trace, fit, keep_raw_weights=False):
            segments_by_episode.setdefault(episode.seed, []).append(episode)
    episodes = [_concatenate_segments(segments) for segments in segments_by_episode.values()]
    if world.is_one_parameter:  # the view replays the actions from the initial state
        episodes = [
            episode
            for episode in episodes
            if episode.origin and not episode.origin.skipped_step_count
        ]
    finished_episodes = np.concatenate(
        [trace.rollout.episode[trace.rollout.is_done] for trace in traces]
    )
    complete_flags = [
        episode.seed in finished_episodes
        and not (episode.origin and episode.origin.skipped_step_count)
        for episode in episodes
    ]
    max_length = max(map(len, episodes), default=0)
    episodes = [
        episode
        for episode, is_complete in zip(episodes, complete_flags, strict=True)
        if (is_complete if any(complete_flags) else len(episode) == max_length)
    ][:MAX_EPISODES]
    if not episodes:
        return None
    normalize = get_recovered_settings(fit)["normalize"] if fit else "none"
    empty_array = np.zeros(0)
    return Update(
        number=traces[-1].number,
        settings=settings.model_copy(update={"normalize": normalize}),
        episodes=tuple(episodes),
        picks=select_median_best_and_worst(sorted(episodes, key=lambda episode: episode.score)),
        lengths=np.array([len(episode) for episode in episodes]),
        all_weights_zero=not any(episode.weights.any() for episode in episodes),
        theta_before=empty_array,
        theta_after=empty_array,
        gradient=empty_array,
        optimizer_steps=len(np.unique(traces[-1].scored_steps.optimizer_step)),
        is_normal=True,
        grid=_build_policy_grid(episodes, world),
        clipping=None,
        architecture=None,
    )


def _build_policy_grid(episodes: Sequence[Episode], world: World) -> PolicyGrid | None:
    """Return the policy for each grid cell of `world`. Only cells visited in `episodes` are filled."""
    if world.state_grid is None or world.state_grid.ndim > 1:
        return None
    before, after = np.zeros((2, len(world.state_grid), len(world.actions)))
    for episode in episodes:
        before[episode.observations] = episode.policy_before
        after[episode.observations] = episode.policy_after
    return PolicyGrid(before, after, None)


def _concatenate_segments(segments: list[Episode]) -> Episode:
    per_step: dict[str, Any] = {
        name: np.concatenate([getattr(segment, name) for segment in segments])
        for name in (field.name for field in fields(Episode))
        if isinstance(getattr(segments[0], name), np.ndarray) and name != "final_observation"
    }
    first_origin, last_origin = segments[0].origin, segments[-1].origin
    return replace(
        segments[-1],
        **per_step,
        origin=first_origin
        and last_origin
        and replace(last_origin, skipped_step_count=first_origin.skipped_step_count),
    )
