"""Check that actions are sampled from the policy that the loss scores, in the current state."""

from collections.abc import Iterator, Sequence

import numpy as np

from pgviz.auditing.description import format_number
from pgviz.auditing.findings import Finding
from pgviz.auditing.trace_batch import TraceBatch
from pgviz.auditing.traces import TraceEvents, UpdateTrace, get_loss_location

Z_THRESHOLD = 6
"""The z-score above which sampling is reported as faulty. The false-positive rate is about 1e-9."""
SAMPLING_FIX = "Sample each action from the same distribution whose log-probability is scored."


class ActionSamples:
    """The steps that each update scored before its first optimizer step."""

    def __init__(self, traces: Sequence[UpdateTrace]) -> None:
        row_masks = [
            trace.scored_steps.optimizer_step == trace.scored_steps.optimizer_step.min()
            for trace in traces
        ]
        batch = TraceBatch(traces, row_masks)
        self.policy = batch.get_scored_column("policy")
        self.actions = batch.get_scored_column("actions")
        self.env_actions = batch.get_rollout_rows("actions")
        self.behaviour_policy = batch.get_rollout_rows("policy_before")
        self.sampled_actions = batch.get_rollout_rows("sampled_actions")
        self.sampling_probabilities = batch.get_rollout_rows("sampling_probabilities")
        self.can_depend_on_policy = batch.get_rollout_rows("can_depend_on_policy")
        self.is_sampled = ~np.isnan(
            self.sampled_actions.reshape(len(self.sampled_actions), -1)[:, 0]
        )


def check_sampling(
    traces: Sequence[UpdateTrace], events: TraceEvents, is_explained: bool
) -> Iterator[Finding]:
    """Yield a finding if actions are not sampled from the scored policy, or are clamped before scoring."""
    samples, location = ActionSamples(traces), get_loss_location(events)
    is_discrete = samples.policy.ndim == 2
    explanation = _check_action_frequencies(samples) if is_discrete else _check_action_std(samples)
    explanation = explanation or _check_sampler_output(samples)
    # If the weights are unexplained, the loss may score a policy other than the detected one.
    if is_explained and "dropout" not in events:
        explanation = explanation or _check_sampling_distribution(samples)
    if explanation:
        yield Finding("not-sampled", None, explanation, SAMPLING_FIX)
    elif not is_discrete and (
        clamped_fraction := (np.abs(samples.actions - samples.sampled_actions) > 1e-5).mean()
    ):
        explanation = (
            f"{clamped_fraction:.0%} of the scored actions were clamped or scaled after sampling, "
            "which biases the estimate."
        )
        yield Finding(
            "clamped-action",
            location,
            explanation,
            "Score the sampled action, and clamp only the copy passed to the environment.",
        )


def check_observations(traces: Sequence[UpdateTrace]) -> Iterator[Finding]:
    """Yield a fault if the policy mostly receives an earlier observation of the episode."""
    states, observations, episodes, policies = (
        np.concatenate([getattr(trace.rollout, name) for trace in traces]).tolist()
        for name in ("states", "unprocessed_states", "episode", "policy_before")
    )
    # If observations repeat, a transformed state could equal an earlier one coincidentally.
    if len(set(observations)) < 0.9 * len(observations):
        return
    # A recurrent policy also depends on earlier observations, but its output changes.
    earlier_observations, stale_count = set(), 0
    for index, (state, episode) in enumerate(zip(states, episodes, strict=True)):
        is_earlier = state != observations[index] and (episode, state) in earlier_observations
        stale_count += is_earlier and policies[index] == policies[index - 1]
        earlier_observations.add((episode, observations[index]))
    if stale_count > len(states) / 2:
        yield Finding(
            "stale-observation",
            None,
            f"In {stale_count:,} of {len(states):,} steps, the policy received an earlier observation "
            "instead of the current one.",
            "Pass it the observation that `step` returned: `state = next_state`, after every step.",
        )


def _check_action_frequencies(samples: ActionSamples) -> str:
    policy, step_count = samples.policy, len(samples.actions)
    is_greedy = np.eye(policy.shape[1])[policy.argmax(axis=1)]
    one_hot_actions = np.eye(policy.shape[1])[samples.actions]
    outcomes = [("the greedy action", is_greedy)]
    outcomes += [(f"action {index}", row) for index, row in enumerate(np.eye(policy.shape[1]))]
    for name, indicator in outcomes:
        expected, observed_count = (policy * indicator).sum(), (one_hot_actions * indicator).sum()
        if _compute_tail_exponent(observed_count, expected, step_count) > Z_THRESHOLD**2 / 2 + 3:
            return _describe_frequency(name, observed_count, step_count, expected)
    # A greedy script's policy soon becomes deterministic, so the statistic above stops growing.
    is_always_greedy = (one_hot_actions == is_greedy).all() and not samples.is_sampled.any()
    if is_always_greedy and np.log(policy.max(axis=1)).sum() < np.log(1e-4):
        return _describe_frequency(outcomes[0][0], step_count, step_count, policy.max(axis=1).sum())
    return ""


def _compute_tail_exponent(observed_count: float, expected: float, step_count: int) -> float:
    """Return x such that `observed_count` has tail probability ≤ exp(−x), by Hoeffding's bound."""
    observed_counts = np.array([observed_count, step_count - observed_count])
    expected_counts = np.array([expected, step_count - expected])
    return float(
        (observed_counts * np.log(observed_counts.clip(1e-300) / expected_counts.clip(1e-6))).sum()
    )


def _describe_frequency(name: str, observed_count: float, step_count: int, expected: float) -> str:
    return (
        f"The script took {name} in {observed_count:,.0f} of {step_count:,} steps, "
        f"where samples from the scored policy would take it about {expected:,.0f} times."
    )


def _check_action_std(samples: ActionSamples) -> str:
    """Describe a mismatch between the actions' deviation and σ, or return "".

    Clamping, detected by repeated values, can only reduce the deviation.
    """
    is_sampled = samples.is_sampled[:, None]
    mean, std = samples.policy[..., 0], samples.policy[..., 1]
    z_scores = (np.where(is_sampled, samples.sampled_actions, samples.actions) - mean) / std
    rms_z_score = np.sqrt(np.square(z_scores).mean())
    margin = 1.5 * Z_THRESHOLD / np.sqrt(2 * z_scores.size)
    is_clamped = (
        not is_sampled.all() and len(np.unique(samples.actions)) < 0.95 * samples.actions.size
    )
    if np.abs(samples.actions - mean).max() < 1e-6:
        return f"All {len(mean):,} scored actions are the policy's mean."
    if (
        rms_z_score > 1 + margin
        or (rms_z_score < 1 - margin and not is_clamped)
        or rms_z_score < 0.01
    ):
        return (
            f"The actions lie {format_number(rms_z_score)} σ from the mean, "
            "where samples from the scored policy lie 1 σ from it."
        )
    return ""


def _check_sampler_output(samples: ActionSamples) -> str:
    step_count, is_sampled = len(samples.actions), samples.is_sampled
    if samples.policy.ndim == 2:
        mismatch_count = np.count_nonzero(
            samples.env_actions[is_sampled] != samples.sampled_actions[is_sampled]
        )
        has_no_sampler = ~is_sampled & np.isnan(samples.sampling_probabilities[:, 0])
        mismatch_count += (
            np.count_nonzero(has_no_sampler) if 2 * is_sampled.sum() > step_count else 0
        )
    else:  # the environment may get a clamped, scaled or squashed copy, which preserves order
        order = samples.sampled_actions[is_sampled, 0].argsort()
        differences = np.diff(samples.env_actions[is_sampled, 0][order])
        mismatch_count = min(
            np.count_nonzero(differences < -1e-5), np.count_nonzero(differences > 1e-5)
        )
    if mismatch_count > 2:
        return (
            f"In at least {mismatch_count:,} of {step_count:,} steps, "
            "the environment received a different action from the one sampled."
        )
    if (independent_count := np.count_nonzero(~samples.can_depend_on_policy & ~is_sampled)) > 2:
        return (
            f"In {independent_count:,} of {step_count:,} steps, "
            "the action was chosen without reading the policy."
        )
    return ""


def _check_sampling_distribution(samples: ActionSamples) -> str:
    source = np.where(
        np.isnan(samples.sampling_probabilities),
        samples.behaviour_policy,
        samples.sampling_probabilities,
    )
    differences = (
        np.nan_to_num(np.abs(source - samples.policy)).reshape(len(source), -1).max(axis=1)
    )
    if np.mean(differences > 2e-3) < 0.5:  # a few steps may predate the previous update
        return ""
    row = int(differences.argmax())
    sampling_text, scored_text = (
        ", ".join(map(format_number, policy[row].ravel()[:4]))
        for policy in (source, samples.policy)
    )
    label = "probabilities" if source.ndim == 2 else "a mean and σ of"
    return f"An action was sampled with {label} ({sampling_text}), and scored with ({scored_text})."
