"""Measure an environment with random and constant policies, as reference data for a diagnosis.

The random policy's episodes also reveal partial observability: earlier observations predict
rewards or transitions that the latest observation does not.
"""

from contextlib import suppress

import numpy as np
from gymnasium.spaces import Box, Discrete

from pgviz.envs.vector_env import EpisodicVectorEnv
from pgviz.records import Array, Batch, FixedPolicyScore, ReferenceScores
from pgviz.settings import Settings
from pgviz.training import rollouts
from pgviz.training.actors import list_constant_actions, make_fixed_actor
from pgviz.training.agent_factory import get_agent
from pgviz.training.agents import Agent
from pgviz.training.rng import RngPurpose, make_rng
from pgviz.training.trainer import use_training_context

MIN_EPISODE_COUNT, MIN_EPISODE_COST = 4, 6
RANDOM_STEP_BUDGET, CONSTANT_STEP_BUDGET = 12_000, 4_000
"""Step budgets per policy. Resets are slow, so an episode costs at least `MIN_EPISODE_COST` steps."""
MIN_WIN_RATE = 0.1

STACK_SIZES = (2, 3, 4, 6, 8, 16)
MAX_OBSERVATION_SIZE, MAX_ACTION_SIZE = 32, 16
"""The maximum input sizes for the frame stack regression. Larger inputs would overfit the sample."""
MIN_STEP_COUNT, FEATURE_COUNT = 200, 200
MIN_GAIN = 0.25
"""The fraction of a target's variance that the earlier observations must explain."""
MIN_REWARD_FRACTION, MIN_TRANSITION_FRACTION = 0.5, 0.9
"""The fractions of the single-frame prediction error that a frame stack must remove.

`MIN_TRANSITION_FRACTION` is higher because stacking improves the prediction of smooth motion
even in a fully observed state.
"""
MIN_T_STATISTIC = 5


@use_training_context()
def measure_reference_scores(settings: Settings) -> ReferenceScores:
    """Score the fixed policies under `settings`. A policy whose episodes raise an error has no score."""
    agent = get_agent(settings)
    envs = agent.envs
    if envs.spare_envs:  # use a spare instance to preserve the training instances' state
        envs = envs.with_envs(envs.spare_envs[:1])
    random_scores, batch = _run_fixed_policy(envs, settings, None, RANDOM_STEP_BUDGET)
    constant_results = [
        (action, scores)
        for action in list_constant_actions(envs)
        if len(scores := _run_fixed_policy(envs, settings, action, CONSTANT_STEP_BUDGET)[0])
    ]
    constant_score, is_beaten = None, False
    if constant_results:
        action, best_scores = max(constant_results, key=lambda pair: pair[1].mean())
        constant_score = _summarize_scores(best_scores, _describe_action(agent, action))
        all_scores = [random_scores, *(scores for _, scores in constant_results)]
        is_beaten = any(
            _compute_win_rate(scores, best_scores) > MIN_WIN_RATE for scores in all_scores
        )
    return ReferenceScores(
        settings.max_steps,
        _summarize_scores(random_scores, "") if len(random_scores) else None,
        constant_score,
        is_beaten,
        _find_frame_stack(envs, batch) if batch else None,
    )


def _run_fixed_policy(
    envs: EpisodicVectorEnv, settings: Settings, constant: Array | None, step_budget: int
) -> tuple[Array, Batch | None]:
    """Return the scores of action `constant` (random if None), and the batch, with the same seeds
    each call.

    The batch is None if the observation size exceeds `MAX_OBSERVATION_SIZE`.
    """
    rng = make_rng(settings.seed, 0, RngPurpose.FIXED_POLICIES)
    seed, actor = int(rng.integers(2**31)), make_fixed_actor(envs, rng, constant)
    scores: list[float] = []
    batches: list[Batch] = []
    with suppress(Exception, SystemExit):
        while len(scores) < MIN_EPISODE_COUNT or step_budget > 0:
            batch = rollouts.collect_rollouts(
                envs, actor, seed + len(scores), 1, 0, is_external=True
            )
            scores += batch.scores[0].tolist()
            step_budget -= batch.steps.lengths.clip(min=MIN_EPISODE_COST).sum()
            batches += [batch] * (envs.observation_size <= MAX_OBSERVATION_SIZE)
        return np.array(scores), batches[0].concatenate(*batches[1:]) if batches else None
    return np.zeros(0), None


def _compute_win_rate(scores: Array, other_scores: Array) -> float:
    """Return the fraction of paired episodes in which `scores` exceeds `other_scores`."""
    pair_count = min(len(scores), len(other_scores))
    return float((scores[:pair_count] > other_scores[:pair_count]).sum() / max(pair_count, 1))


def _summarize_scores(scores: Array, action: str) -> FixedPolicyScore:
    std = float(scores.std(ddof=1))
    return FixedPolicyScore(float(scores.mean()), std, std / len(scores) ** 0.5, action)


def _describe_action(agent: Agent, action: Array) -> str:
    space = agent.envs.single_action_space
    if isinstance(space, Discrete):
        return f"“{agent.world.actions[int(action)]}”"
    values = action if isinstance(space, Box) else action + agent.world.choice_starts
    return ", ".join(f"{value:.4g}" for value in values[:3]) + ", …" * (len(values) > 3)


def _find_frame_stack(envs: EpisodicVectorEnv, batch: Batch) -> int | None:
    space = envs.single_observation_space
    if envs.frame_stack or (isinstance(space, Discrete) and space.n > MAX_OBSERVATION_SIZE):
        return None

    def flatten_observations(rows: Array) -> Array:
        values = rows.reshape(len(rows), -1)[:, : envs.observation_size]
        return (values == np.arange(space.n)) * 1.0 if isinstance(space, Discrete) else values

    observations = flatten_observations(batch.observations)
    final_observations = flatten_observations(batch.final_observations)
    return find_helpful_frame_stack(batch, observations, final_observations)


def find_helpful_frame_stack(
    batch: Batch, observations: Array, final_observations: Array
) -> int | None:
    """Return the smallest stack size that significantly reduces reward or transition prediction error.

    `batch` comes from a random policy. `observations` and `final_observations` are flat vectors
    without action masks.
    """
    steps, actions = batch.steps, batch.actions
    actions = np.eye(actions.max() + 1)[actions] if actions.ndim == 1 else actions
    is_too_large = (
        observations.shape[1] > MAX_OBSERVATION_SIZE or actions.shape[1] > MAX_ACTION_SIZE
    )
    if is_too_large or len(actions) < MIN_STEP_COUNT or steps.lengths.size < 2:
        return None
    next_observations = np.roll(observations, -1, axis=0)
    next_observations[steps.ends - 1] = final_observations
    targets = _standardize_columns(
        np.column_stack([batch.rewards, next_observations - observations])
    )
    frames = _standardize_columns(observations)
    actions = _standardize_columns(actions)
    is_held_out = steps.episode % 2 == 1

    def compute_errors(frame_count: int) -> Array:
        lags = np.minimum(np.arange(frame_count), steps.t[:, None])
        stacked = frames[np.arange(len(frames))[:, None] - lags].reshape(len(frames), -1)
        return _compute_squared_errors(np.hstack([stacked, actions]), targets, is_held_out)

    errors = compute_errors(1)
    min_fractions = np.array([MIN_REWARD_FRACTION] + [MIN_TRANSITION_FRACTION] * frames.shape[1])
    for frame_count in STACK_SIZES:
        gains = errors - compute_errors(frame_count)
        mean, standard_error = gains.mean(axis=0), gains.std(axis=0) / np.sqrt(len(gains))
        required_gain = np.maximum(
            min_fractions * errors.mean(axis=0), MIN_T_STATISTIC * standard_error
        )
        if (mean > np.maximum(required_gain, MIN_GAIN)).any():
            return frame_count
    return None


def _standardize_columns(columns: Array) -> Array:
    columns = columns.astype(float)
    return (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-9)


def _compute_squared_errors(inputs: Array, targets: Array, is_held_out: Array) -> Array:
    """Fit `targets` by ridge regression on random tanh features of `inputs`. Return the
    `is_held_out` errors.
    """
    rng, input_size = np.random.default_rng(0), inputs.shape[1]
    weights = rng.normal(0, input_size**-0.5, (input_size, FEATURE_COUNT))
    hidden = np.tanh(inputs @ weights + rng.normal(0, 1, FEATURE_COUNT))
    features = np.column_stack([inputs, hidden, np.ones(len(inputs))])
    training_features = features[~is_held_out]
    ridge_penalty = 1e-5 * len(training_features) * np.eye(features.shape[1])
    gram = training_features.T @ training_features + ridge_penalty
    coefficients = np.linalg.solve(gram, training_features.T @ targets[~is_held_out])
    return (features[is_held_out] @ coefficients - targets[is_held_out]) ** 2
