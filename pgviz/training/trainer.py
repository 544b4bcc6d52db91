"""The training loop: collect a batch, update the policy, repeat.

`run_training_job` keeps no state between calls. A job gives the same result in any process, and
when it is split into smaller jobs.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

import numpy as np
import torch

from pgviz.envs.metrics import average_metrics, stack_metrics
from pgviz.learning.policies import GaussianPolicy
from pgviz.learning.policy_export import export_state_dict
from pgviz.plugins import user_code
from pgviz.records import (
    ARM_COUNT,
    ArmTotals,
    Batch,
    Estimate,
    Job,
    PolicySnapshot,
    Progress,
    TrainState,
    UpdateMetrics,
)
from pgviz.settings import Settings, declarations
from pgviz.training.agent_factory import clear_agent_cache, get_agent
from pgviz.training.agents import Agent
from pgviz.training.imitation import run_imitation_update
from pgviz.training.recording import UpdateBuilder
from pgviz.training.rng import RngPurpose, make_episode_rng, make_rng, seed_user_code
from pgviz.training.simplex_runs import sum_by_arm
from pgviz.training.update import (
    finish_update,
    load_method_class,
    run_update,
    update_observation_statistics,
)
from pgviz.utils.errors import RunError
from pgviz.worlds.demonstrations import LOSS_KEY, get_imitation_settings, is_imitating
from pgviz.worlds.one_parameter import compute_sigmoid
from pgviz.worlds.simplex import SimplexObjective, compute_softmax

MAX_WEIGHT, MAX_LOG_STD = 1e35, 43
"""The maximum |weight| and |ln σ|. Above these values, a layer's output or σ² overflows float32."""

# Raise glibc's trim threshold to twice this size by freeing one large block. Otherwise page faults
# take up to half of the time of a large batch. This has no effect with other allocators.
np.empty(16_000_000, np.uint8)


class UpdateResult(NamedTuple):
    settings: Settings
    """The settings that the update used."""
    batch: Batch
    estimate: Estimate
    before: TrainState
    after: TrainState
    scored_batch: Batch
    """The episodes that the learning curve reports."""
    metrics: dict[str, float]


@contextmanager
def use_training_context() -> Iterator[None]:
    """Run torch on one thread, for reproducible sums and to leave a core free for the window."""
    if (thread_count := torch.get_num_threads()) > 1:
        torch.set_num_threads(1)
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # `_is_finite` checks the results
            yield
    finally:
        if thread_count > 1:
            torch.set_num_threads(thread_count)


@use_training_context()
def run_training_job(job: Job) -> Progress:
    """Run up to `job.update_count` updates. Stop early on a timeout, an error or a non-finite value."""
    settings, agent = job.settings, get_agent(job.settings, job.is_float64)
    state = agent.resolve_job_state(job)
    load_method_class(settings.method)  # raises for an invalid file before any rollout
    scores, episode_counts, surpluses, thetas, step_counts, metrics = [], [], [], [], [], []
    logits, last_update, failure, is_non_finite = [], None, None, False

    start_time = time.perf_counter()
    for _ in range(job.update_count):
        seed_user_code(settings, state.update_count)
        try:
            run_one_update = (
                _learn_from_demonstrations
                if is_imitating(settings, state.update_count)
                else _learn_from_rewards
            )
            result = run_one_update(agent, state, settings)
        except RunError as error:
            failure = error
            break
        if is_non_finite := not _is_finite(agent, result.after, result.estimate):
            break
        last_update, state, scored_batch = result, result.after, result.scored_batch
        scores.append(scored_batch.scores.sum(axis=1))
        episode_counts.append(scored_batch.scores.shape[1])
        surpluses.append(agent.step_limit.compute_excess_score(scored_batch, agent.world.goal))
        metrics.append(result.metrics)
        if agent.world.is_one_parameter:
            thetas.append(state.policy.theta)
        if agent.world.has_simplex:
            logits.append(state.policy.theta)
        step_counts.append(0 if settings.hold else len(result.batch.rewards))
        if time.perf_counter() - start_time > job.timeout_seconds:
            break
    elapsed_seconds = time.perf_counter() - start_time

    probs = compute_softmax(np.reshape(logits, (-1, job.run_count, ARM_COUNT)))
    latest, collapsed = None, np.zeros(job.run_count, bool)
    if last_update:
        update_settings, batch, estimate, before, after, *_ = last_update
        builder = UpdateBuilder(
            update_settings, agent, batch, estimate, before, after, job.records_batch
        )
        latest = replace(builder.build_update(), metrics=last_update.metrics)
        if LOSS_KEY not in last_update.metrics:  # imitation changes even a deterministic policy
            collapsed = builder.detect_collapse()
        if agent.world.has_simplex:
            totals = ArmTotals(sum_by_arm(batch)[0], sum_by_arm(batch, estimate.weights)[0])
            latest = replace(latest, arm_totals=totals)
            collapsed = SimplexObjective.from_settings(settings).is_collapsed(probs[-1])
    return Progress(
        state,
        UpdateMetrics(
            np.reshape(scores, (-1, job.run_count)),
            compute_sigmoid(np.reshape(thetas, (-1, job.run_count))),
            np.array(episode_counts, np.int64),
            np.array(step_counts, np.int64),
            np.array(surpluses, np.float32).reshape(-1, job.run_count),
            stack_metrics(metrics),
            probs,
        ),
        elapsed_seconds,
        latest=latest,
        collapsed=collapsed,
        env_info=agent.world.env_info,
        failure=failure,
        is_non_finite=is_non_finite,
    )


def _learn_from_rewards(agent: Agent, state: TrainState, settings: Settings) -> UpdateResult:
    """Collect the policy's own episodes, and run `settings.method` on them."""
    batch = agent.collect_batch(
        state.policy.theta, make_episode_rng(settings, state), min_steps=settings.min_steps
    )
    before = update_observation_statistics(agent, state, batch, settings, only_if_new=True)
    updated, estimate = run_update(agent, before, batch, settings)
    after = finish_update(agent, before, updated, batch, settings)
    scored_batch = _collect_scored_batch(settings, state) if agent.is_self_play else batch
    metrics = average_metrics(batch.metrics)
    return UpdateResult(settings, batch, estimate, before, after, scored_batch, metrics)


def _learn_from_demonstrations(agent: Agent, state: TrainState, settings: Settings) -> UpdateResult:
    """Fit the policy to the demonstrations. The policy's own episodes only measure its score."""
    scored_batch = _collect_scored_batch(settings, state)
    settings = get_imitation_settings(settings)
    before = update_observation_statistics(agent, state, scored_batch, settings, only_if_new=True)
    after, estimate, batch, loss = run_imitation_update(agent, before, settings)
    return UpdateResult(settings, batch, estimate, before, after, scored_batch, {LOSS_KEY: loss})


def _collect_scored_batch(settings: Settings, state: TrainState) -> Batch:
    """Return the policy's episodes against the scripted opponent, for the learning curve.

    The mean score of a training batch shows no progress in self-play or imitation.
    """
    is_float64 = state.policy.theta.dtype == np.float64
    agent = get_agent(settings.model_copy(update={"opponent": "scripted"}), is_float64)
    rng = make_rng(settings.seed, state.update_count, RngPurpose.SCORED_EPISODES)
    return agent.collect_batch(state.policy.theta, rng)


def load_policy(snapshot: PolicySnapshot) -> torch.nn.Module:
    """Return the shared policy module, loaded with the first run's θ. The next job overwrites θ."""
    agent = get_agent(snapshot.settings)
    agent.vector.load_theta(agent.resolve_snapshot_state(snapshot).policy.theta)
    return agent.policy


def export_policy(snapshot: PolicySnapshot) -> bytes:
    """Return the policy of `snapshot` as a `.pt` file that loads without pgviz."""
    torch.save(export_state_dict(load_policy(snapshot)), file := BytesIO())
    return file.getvalue()


def clear_user_code_caches(includes_modules: bool = False) -> None:
    """Clear the caches of user code, so that the next job reloads the source files."""
    user_code.clear_caches(includes_modules)
    declarations.clear_user_methods()
    load_method_class.cache_clear()
    clear_agent_cache()


def _is_finite(agent: Agent, state: TrainState, estimate: Estimate) -> bool:
    """Return whether `state` and `estimate` are finite and within `MAX_WEIGHT` and `MAX_LOG_STD`."""
    theta = state.policy.theta
    if isinstance(agent.policy, GaussianPolicy):
        half_range = agent.policy.half_range.numpy()
        log_std = np.log(half_range) + agent.policy.get_log_std_view(theta)
        if not np.abs(log_std).max() < MAX_LOG_STD:
            return False
    other_values = np.concatenate([*state.arrays[1:], estimate.gradient], dtype=theta.dtype)
    return bool(
        np.abs(theta).max() < MAX_WEIGHT
        and np.isfinite(other_values).all()
        # Checks all weights and baselines at once. `running_baseline` already reflects the returns.
        and math.isfinite(estimate.weights.dot(estimate.baselines))
    )
