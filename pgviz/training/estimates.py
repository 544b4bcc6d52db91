"""Gradient estimates of a fixed policy, for the lab screen and for human-played episodes."""

import math
from dataclasses import replace

import numpy as np
import torch

from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import (
    Array,
    Batch,
    CriticState,
    Estimate,
    Parameters,
    PolicySnapshot,
    TrainState,
    Update,
)
from pgviz.settings import Settings
from pgviz.settings.model import MAX_STEPS_PER_UPDATE
from pgviz.training.agent_factory import get_agent, get_agent_with_batch_size
from pgviz.training.agents import Agent
from pgviz.training.exact import compute_exact_diagnostics
from pgviz.training.lab_records import PolicyDiagnostics
from pgviz.training.recording import UpdateBuilder
from pgviz.training.rng import RngPurpose, make_rng, seed_user_code
from pgviz.training.trainer import use_training_context
from pgviz.training.update import apply_batch_update, update_observation_statistics
from pgviz.utils.errors import RunError
from pgviz.worlds import find_world

COMPARISON_EPISODE_COUNT = 100
"""The number of agent episodes whose mean score is compared with a human-played episode."""
FIRST_GRADIENT_SETTINGS = {"epochs": 1, "minibatches": 1}
"""The overrides that make a multi-epoch method compute one gradient, over the whole batch."""
DIAGNOSTIC_EPISODE_COUNT = 16
REFERENCE_SETTINGS = {
    "method": "reinforce",
    "credit": "to-go",
    "baseline": "batch",
    "normalize": "none",
    "update": "summed",
    "entropy": 0,
    "kl": 0,
    "shared_start": False,
}


@use_training_context()
def sample_gradients(
    snapshot: PolicySnapshot,
    sample_count: int,
    draw_index: int,
    purpose: RngPurpose = RngPurpose.ESTIMATES,
) -> Array:
    """Return independent estimates, shape (`sample_count`, parameters). `draw_index` selects the RNG."""
    settings = snapshot.settings.model_copy(update=FIRST_GRADIENT_SETTINGS)
    rng, agent = make_rng(settings.seed, draw_index, purpose), get_agent(settings)
    state, batch_size = agent.resolve_snapshot_state(snapshot), agent.episode_count
    seed_user_code(settings, draw_index)
    if agent.world.is_one_parameter:  # one vectorized run per estimate, all at the same θ
        state = _replicate_state(state, sample_count)
        batch = agent.collect_batch(state.policy.theta, rng)
        gradients = _estimate_gradient(agent, state, batch, settings).gradient
    else:
        if sample_count == 1 or settings.shared_start:
            batches = [agent.collect_batch(state.policy.theta, rng) for _ in range(sample_count)]
        else:
            combined_agent = get_agent_with_batch_size(sample_count * batch_size, settings)
            combined_batch = combined_agent.collect_batch(state.policy.theta, rng)
            batches = [
                combined_batch.slice_episodes(index * batch_size, batch_size)
                for index in range(sample_count)
            ]
        gradients = np.array(
            [_estimate_gradient(agent, state, batch, settings).gradient for batch in batches]
        )
    return _check_finite(gradients).reshape(sample_count, -1)


@use_training_context()
def sum_lambda_gradients(
    snapshot: PolicySnapshot, lambdas: Array, batch_count: int, draw_index: int
) -> tuple[Array, Array]:
    """Run the method without normalization on the same `batch_count` batches at each of `lambdas`.

    Return the sum of the estimates, shape (λ, parameters), and of their squared norms, shape (λ,).
    """
    settings, agent = snapshot.settings, get_agent(snapshot.settings)
    state = agent.resolve_snapshot_state(snapshot)
    rng = make_rng(settings.seed, draw_index, RngPurpose.SCAN)
    seed_user_code(settings, draw_index)
    overrides = {**FIRST_GRADIENT_SETTINGS, "normalize": "none"}
    variants = [
        settings.model_copy(update={**overrides, "gae_lambda": value}) for value in lambdas.tolist()
    ]
    sums, squared_norm_sums = np.zeros((len(lambdas), agent.vector.size)), np.zeros(len(lambdas))
    for _ in range(batch_count):
        batch = agent.collect_batch(state.policy.theta, rng)
        gradients = np.array(
            [_estimate_gradient(agent, state, batch, variant).gradient for variant in variants],
            float,
        )
        sums += _check_finite(gradients)
        squared_norm_sums += np.square(gradients).sum(axis=1)
    return sums, squared_norm_sums


@use_training_context()
def diagnose_policy(snapshot: PolicySnapshot) -> PolicyDiagnostics:
    """Return the policy's entropy and the critic's error: exact if possible, and otherwise sampled."""
    # At λ = 1, the returns in a method's log are Monte Carlo returns.
    settings = snapshot.settings.model_copy(update={**FIRST_GRADIENT_SETTINGS, "gae_lambda": 1})
    agent = get_agent(settings)
    if agent.world.make_mdp:
        return compute_exact_diagnostics(snapshot)
    state = agent.resolve_snapshot_state(snapshot)
    rng = make_rng(settings.seed, 0, RngPurpose.EVALUATION)
    seed_user_code(settings, 0)
    entropies, errors = [], []
    for _ in range(math.ceil(DIAGNOSTIC_EPISODE_COUNT / settings.batch)):
        batch = agent.collect_batch(state.policy.theta, rng)
        entropies.append(_compute_entropies(agent, state, batch))
        if settings.is_critic_used:
            estimate = _estimate_gradient(agent, state, batch, settings)
            errors.append(estimate.returns - estimate.baselines)
    critic_error = math.sqrt(np.square(np.concatenate(errors)).mean()) if errors else None
    return PolicyDiagnostics(float(np.concatenate(entropies).mean()), critic_error)


@torch.no_grad()
def _compute_entropies(agent: Agent, state: TrainState, batch: Batch) -> Array:
    agent.vector.load_theta(state.policy.theta)
    with wrap_user_errors(f"{agent.title} failed"):
        distribution = agent.policy(torch.from_numpy(batch.observations))
        try:
            return distribution.entropy().numpy()
        except NotImplementedError:  # for example, a tanh-squashed Gaussian
            return -distribution.log_prob(torch.from_numpy(batch.actions)).numpy()


def scan_gradients(
    snapshot: PolicySnapshot, probabilities: Array, sample_count: int, draw_index: int
) -> Array:
    """Return the mean of `sample_count` gradient estimates at each p in `probabilities`."""
    snapshot = replace(
        snapshot, state=get_agent(snapshot.settings).resolve_snapshot_state(snapshot)
    )
    draws = enumerate(probabilities, start=draw_index * len(probabilities))
    return np.array(
        [
            sample_gradients(replace(snapshot, p=p), sample_count, index, RngPurpose.SCAN).mean()
            for index, p in draws
        ]
    )


def compute_reference_gradient(snapshot: PolicySnapshot, episode_count: int) -> Array:
    """Return the exact gradient, or a low-variance REINFORCE estimate from `episode_count` episodes."""
    if exact_gradient := find_world(snapshot.settings.env).compute_exact_gradient:
        return exact_gradient(
            snapshot.settings, get_agent(snapshot.settings).resolve_snapshot_state(snapshot)
        )
    batch_size = max(
        2, min(episode_count // 4, MAX_STEPS_PER_UPDATE // snapshot.settings.effective_max_steps)
    )
    reference_snapshot = replace(
        snapshot,
        settings=snapshot.settings.model_copy(update={**REFERENCE_SETTINGS, "batch": batch_size}),
    )
    draws = range(episode_count // batch_size)
    return np.mean(
        [
            sample_gradients(reference_snapshot, 1, draw_index, RngPurpose.REFERENCE)[0]
            for draw_index in draws
        ],
        axis=0,
    )


@use_training_context()
def evaluate_human_episode(
    snapshot: PolicySnapshot, human_batch: Batch, attempt: int
) -> tuple[Update, float]:
    """Return the update for `human_batch`, padded with agent episodes, and the agent's mean score."""
    episode_count = min(
        COMPARISON_EPISODE_COUNT, MAX_STEPS_PER_UPDATE // snapshot.settings.effective_max_steps
    )
    agent = get_agent_with_batch_size(episode_count, snapshot.settings)
    state = agent.resolve_snapshot_state(snapshot)
    seed_user_code(snapshot.settings, attempt)
    agent_batch = agent.collect_batch(
        state.policy.theta,
        make_rng(snapshot.settings.seed, attempt, RngPurpose.COMPARISON_EPISODES),
    )

    batch_size = min(snapshot.settings.batch, episode_count)
    batch = (
        human_batch
        if batch_size == 1
        else human_batch.concatenate(agent_batch.slice_episodes(0, batch_size - 1))
    )
    update = record_first_episode(agent, state, batch, snapshot.settings)
    return update, float(agent_batch.scores.mean())


def record_first_episode(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings
) -> Update:
    """Return an `Update` with θ frozen and the first episode of `batch` as every entry of `picks`."""
    frozen_settings = settings.model_copy(update={"batch": batch.steps.lengths.size, "hold": True})
    estimate = _estimate_gradient(agent, state, batch, frozen_settings)
    update = UpdateBuilder(frozen_settings, agent, batch, estimate, state, state).build_update()
    return replace(update, picks=dict.fromkeys(update.picks, update.episodes[0]))


def _check_finite(gradients: Array) -> Array:
    if not np.isfinite(gradients).all():
        raise RunError(
            f"A gradient estimate is NaN or infinite: got {gradients[~np.isfinite(gradients)][0]}."
        )
    return gradients


def _estimate_gradient(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings
) -> Estimate:
    state = update_observation_statistics(agent, state, batch, settings, only_if_new=True)
    return apply_batch_update(agent, state, batch, settings, fit_critic=False)[2]


def _replicate_state(state: TrainState, run_count: int) -> TrainState:
    """Replicate a one-parameter `state` into `run_count` vectorized runs."""
    critic = state.critic
    critic_parameters = Parameters.from_theta(critic.network.theta.repeat(run_count))
    return TrainState(
        state.update_count,
        Parameters.from_theta(state.policy.theta.repeat(run_count)),
        CriticState(
            critic_parameters, critic.centre.repeat(run_count), critic.scale.repeat(run_count)
        ),
        state.running_baseline.repeat(run_count),
    )
