"""Convert the recorded environment steps of one update to a `Rollout`."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Discrete

from pgviz.auditing.tracer.env_monitor import Step
from pgviz.auditing.tracer.graph import Node, PolicyHead, recompute_value
from pgviz.auditing.tracer.step_matching import MatchedStep, hash_observation
from pgviz.auditing.traces import EnvDescription, Rollout
from pgviz.envs.adapter import encode_observation, extract_numeric_space
from pgviz.records import Array, ReplayOrigin
from pgviz.utils.errors import RunError

MAX_OBSERVATION_SIZE = 4096
"""The maximum element count of a stored observation. Larger observations are reduced to a mean."""


def build_rollout(
    matched_steps: list[MatchedStep],
    env_description: EnvDescription,
    critic_states: list[int],
    is_frozen: bool,
) -> Rollout:
    """Build a `Rollout`. `critic_states` lists the states that a critic evaluated, in order.

    `is_frozen` means that the parameters cannot have changed, so no policy is recomputed.
    """
    steps = [matched_step.step for matched_step in matched_steps]
    shape = (
        (env_description.action_count,)
        if env_description.action_count
        else (len(env_description.bounds), 2)
    )
    policy_before, policy_after, sampling_probabilities = np.full(
        (3, len(matched_steps), *shape), np.nan
    )
    sampled_actions = np.full((len(matched_steps), *shape[:-1]), np.nan)
    current_policies = _recompute_policies(
        {matched_step.head for matched_step in matched_steps if matched_step.head and not is_frozen}
    )
    for index, matched_step in enumerate(matched_steps):
        if head := matched_step.head:
            policy_before[index] = head.policy[matched_step.row]
            policy_after[index] = current_policies.get(head, head.policy)[matched_step.row]
            if head.sampled_actions is not None:
                sampled_actions[index] = head.sampled_actions[matched_step.row]
            if head.sampling_probabilities is not None:
                sampling_probabilities[index] = head.sampling_probabilities[matched_step.row]

    def get_column(name: str) -> Array:
        return np.array([getattr(step, name) for step in steps])

    actions = np.array([np.ravel(step.action) for step in steps], float).reshape(
        sampled_actions.shape
    )
    # A script that ignores an episode's end, and does not reset, continues the episode.
    is_last = np.diff(get_column("episode"), append=-1) != 0
    return Rollout(
        numbers=get_column("number"),
        env_index=np.array([step.slot.number for step in steps]),
        episode=get_column("episode"),
        t=get_column("t"),
        actions=_decode_remapped_actions(actions.astype(int), sampled_actions)
        if env_description.action_count
        else actions,
        rewards=get_column("reward"),
        terminated=get_column("terminated") & is_last,
        truncated=get_column("truncated") & is_last,
        is_autoreset=get_column("is_autoreset"),
        states=np.array([matched_step.state for matched_step in matched_steps], np.int64),
        unprocessed_states=np.array([hash_observation(step.wrapped_observation) for step in steps]),
        next_states=_infer_next_states(matched_steps, critic_states),
        observations=_encode_observations(
            [step.observation for step in steps], steps[0].raw_episode.space
        ),
        next_observations=_encode_observations(
            [step.next_observation for step in steps], steps[0].raw_episode.space
        ),
        raw_rewards=get_column("raw_reward"),
        origins=_collect_origins(steps),
        policy_before=policy_before,
        policy_after=policy_after,
        sampled_actions=sampled_actions,
        sampling_probabilities=sampling_probabilities,
        can_depend_on_policy=np.array(
            [matched_step.can_depend_on_policy for matched_step in matched_steps]
        ),
    )


def _decode_remapped_actions(actions: Array, sampled_actions: Array) -> Array:
    """Undo a one-to-one remapping of the sampled actions, such as from 0 and 1 to Pong's 2 and 3."""
    pairs = set(zip(sampled_actions.tolist(), actions.tolist(), strict=True))
    is_one_to_one = len(pairs) == len(set(sampled_actions.tolist())) == len(set(actions.tolist()))
    return (
        sampled_actions.astype(int)
        if is_one_to_one and not np.isnan(sampled_actions).any()
        else actions
    )


@torch.no_grad()
def _recompute_policies(heads: set[PolicyHead]) -> dict[PolicyHead, Array]:
    """Re-evaluate `heads` with the current parameters. A head that cannot be recomputed is unchanged."""
    policies, cache = {}, dict[Node, Any]()
    with torch.random.fork_rng(devices=[]):
        for head in heads:
            try:
                assert head.to_policy
                policies[head] = head.to_policy(
                    *(recompute_value(source, cache) for source in head.sources)
                )
            except AssertionError, LookupError, RuntimeError, ValueError:
                policies[head] = head.policy
    return policies


def _infer_next_states(matched_steps: list[MatchedStep], critic_states: list[int]) -> Array:
    state_by_observation = {
        hash_observation(matched_step.step.wrapped_observation): matched_step.state
        for matched_step in matched_steps
    }
    states, evaluated_states = set(state_by_observation.values()), set(critic_states)
    next_states = np.empty(len(matched_steps), np.int64)
    step_pairs = zip(matched_steps, [*matched_steps[1:], None], strict=True)
    for index, (matched_step, next_step) in enumerate(step_pairs):
        if next_step and next_step.step.episode == matched_step.step.episode:
            next_states[index] = next_step.state
        else:
            observation_hash = hash_observation(matched_step.step.next_wrapped_observation)
            next_states[index] = state_by_observation.get(observation_hash, observation_hash)
    # If the script rescales its inputs, the critic's extra states are the final states, in order.
    unmatched_indices = [
        index
        for index, state in enumerate(next_states.tolist())
        if state not in states | evaluated_states
    ]
    extra_states = [state for state in dict.fromkeys(critic_states) if state not in states]
    for candidate_indices in (
        unmatched_indices,
        [index for index in unmatched_indices if not matched_steps[index].step.terminated],
    ):
        if len(candidate_indices) == len(extra_states):
            next_states[candidate_indices] = extra_states
    return next_states


def _encode_observations(values: list[Any], space: Any) -> Array:
    """Encode `values` from `space` in the format that the views use."""
    numeric_space = extract_numeric_space(space)[0]
    try:
        assert numeric_space is not None
        is_large = gym.spaces.flatdim(numeric_space) > MAX_OBSERVATION_SIZE
        if is_large and not isinstance(numeric_space, Discrete):
            return np.array(
                [encode_observation(numeric_space, value).mean(keepdims=True) for value in values]
            )
        return np.array([encode_observation(numeric_space, value) for value in values])
    except AssertionError, LookupError, RunError, TypeError, ValueError:
        # The values do not match `space`.
        return np.zeros((len(values), 1), np.float32)


def _collect_origins(steps: list[Step]) -> dict[int, ReplayOrigin]:
    raw_episodes = {
        step.episode: step.raw_episode for step in reversed(steps) if not step.is_autoreset
    }
    return {
        episode: ReplayOrigin(
            raw_episode.seed, raw_episode.rng_state, np.array(raw_episode.actions)
        )
        for episode, raw_episode in raw_episodes.items()
        if raw_episode.rng_state and len({np.shape(action) for action in raw_episode.actions}) == 1
    }
