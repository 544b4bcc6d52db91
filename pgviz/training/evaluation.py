"""Run a policy without learning: for one action, one displayed episode or many scored episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pgviz.learning.policies import summarize_distribution
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Array, PolicySnapshot, Update
from pgviz.settings import Settings
from pgviz.settings.model import MAX_STEPS_PER_UPDATE
from pgviz.training.actors import get_greedy_actions, sample_actions
from pgviz.training.agent_factory import get_agent, get_agent_with_batch_size
from pgviz.training.estimates import COMPARISON_EPISODE_COUNT, record_first_episode
from pgviz.training.rng import RngPurpose, make_rng, seed_user_code
from pgviz.training.trainer import use_training_context
from pgviz.utils.errors import RunError
from pgviz.worlds import find_world
from pgviz.worlds.world import World

VECTORIZED_BATCH_SIZE = 500
"""The number of episodes collected at once in a vectorized environment."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    world: World
    scores: Array
    step_limit: int
    truncated_count: int
    """The number of episodes truncated at `step_limit`."""


@use_training_context()
def evaluate_policy(
    snapshot: PolicySnapshot,
    episode_count: int,
    greedy: bool,
    on_progress: Callable[[int], object] = int,
) -> Evaluation:
    """Return the scores of `episode_count` episodes, calling `on_progress` with each batch's size."""
    settings = snapshot.settings.model_copy(update={"shared_start": False})
    batch_size = _choose_batch_size(settings)
    # Use the default batch size for a Gymnasium env: only that size is reduced to fit in memory.
    is_built_in = find_world(settings.env).is_built_in
    agent = get_agent_with_batch_size(
        min(episode_count, batch_size) if is_built_in else batch_size, settings
    )
    theta = agent.resolve_snapshot_state(snapshot).policy.theta
    scores, step_limit, truncated_count = np.zeros(episode_count), agent.step_limit.current, 0
    for batch_index, start_index in enumerate(range(0, episode_count, agent.episode_count)):
        seed_user_code(settings, batch_index)
        full_batch = agent.collect_batch(
            theta, make_rng(settings.seed, batch_index, RngPurpose.EVALUATION), greedy
        )
        batch_size = min(agent.episode_count, episode_count - start_index)
        batch = full_batch.slice_episodes(0, batch_size)
        scores[start_index : start_index + batch_size] = batch.scores[0]
        truncated_count += int((~batch.terminated & (batch.steps.lengths[0] == step_limit)).sum())
        on_progress(batch_size)
    return Evaluation(agent.world, scores, step_limit, truncated_count)


@use_training_context()
def record_episode(snapshot: PolicySnapshot, greedy: bool, attempt: int) -> Update:
    """Record one episode for display. A whole batch is collected to compute the baselines and weights."""
    settings = snapshot.settings
    agent = get_agent_with_batch_size(min(settings.batch, COMPARISON_EPISODE_COUNT), settings)
    state = agent.resolve_snapshot_state(snapshot)
    rng = make_rng(settings.seed, attempt, RngPurpose.INTERACTIVE_EVALUATION)
    seed_user_code(settings, attempt)
    return record_first_episode(
        agent, state, agent.collect_batch(state.policy.theta, rng, greedy), settings
    )


@use_training_context()
@torch.no_grad()
def select_action(
    snapshot: PolicySnapshot, observation: Array, greedy: bool, draw_index: int
) -> tuple[Any, Array]:
    """Return an action for `observation`, and the distribution in the format of `Episode.policy_before`."""
    settings, agent = snapshot.settings, get_agent(snapshot.settings)
    agent.vector.load_theta(agent.resolve_snapshot_state(snapshot).policy.theta)
    observations = np.array([observation])
    rng = make_rng(settings.seed, draw_index, RngPurpose.INTERACTIVE_EVALUATION)
    seed_user_code(settings, draw_index)
    with wrap_user_errors(f"{agent.title} failed"):
        distribution = agent.policy(
            torch.from_numpy(observations if observations.ndim == 1 else observations.astype("f"))
        )
        if not np.isfinite(policy_row := summarize_distribution(distribution)[0]).all():
            raise RunError("forward() returned NaN or infinite action probabilities")
        actions = get_greedy_actions(distribution) if greedy else sample_actions(distribution, rng)
    return actions[0] if actions.ndim > 1 else int(actions[0]), policy_row


def _choose_batch_size(settings: Settings) -> int:
    world = find_world(settings.env)
    if world.is_one_parameter or world.is_vectorized:
        return min(VECTORIZED_BATCH_SIZE, MAX_STEPS_PER_UPDATE // settings.effective_max_steps)
    return settings.batch
