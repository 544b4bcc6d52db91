"""Read each step's weight from the gradients at the policy heads."""

from collections import Counter
from typing import Any

import numpy as np

from pgviz.auditing.tracer.gradient_tracker import BackwardPass
from pgviz.auditing.tracer.policy_heads import HeadGradient
from pgviz.auditing.tracer.step_matching import UNKNOWN, MatchedStep, StepMatcher
from pgviz.auditing.traces import Rollout, ScoredSteps, compute_action_probabilities
from pgviz.records import Array


def build_scored_steps(
    gradients: list[HeadGradient],
    backward_passes: dict[int, BackwardPass],
    chronological_steps: list[MatchedStep],
    rollout: Rollout,
    first_optimizer_step: int,
) -> tuple[ScoredSteps, Array]:
    """Return the `ScoredSteps`, and the states of rows that received a gradient but match no step."""
    is_discrete = rollout.policy_before.ndim == 2
    matcher = StepMatcher(chronological_steps)
    steps_by_head = {}
    unmatched_states = [np.zeros(0, np.int64)]
    columns: list[tuple[Array, ...]] = []
    for gradient in _select_gradients(gradients, backward_passes):
        head, backward_pass = gradient.head, backward_passes[gradient.backward_number]
        if head not in steps_by_head:
            steps_by_head[head] = matcher.match_rows(
                head, gradient.actions if is_discrete else None
            )
        steps = steps_by_head[head]
        magnitudes: Any = (
            gradient.weights
            if gradient.logit_gradients is None
            else np.abs(gradient.logit_gradients).sum(axis=1)
        )
        if (is_unmatched := (steps == UNKNOWN) & (magnitudes != 0)).any():
            states = np.full(len(steps), UNKNOWN) if head.states is None else head.states
            unmatched_states.append(states[is_unmatched])
        rows = np.flatnonzero(steps != UNKNOWN)
        steps, policy = steps[rows], head.policy[rows]
        actions = rollout.actions[steps] if gradient.actions is None else gradient.actions[rows]
        actions = actions.clip(0, policy.shape[1] - 1) if is_discrete else actions
        if gradient.logit_gradients is None:
            weights, zeros = magnitudes[rows], np.zeros(len(rows))
            components: tuple[Array, ...] = weights, zeros + 1, zeros, zeros
        else:
            components = _decompose_gradients(gradient.logit_gradients[rows], policy, actions)
        optimizer_step = max((backward_pass.optimizer_step or 0) - first_optimizer_step, 0)
        weights = -components[0] if backward_pass.is_ascent else components[0]
        step_columns = steps, np.full(len(rows), optimizer_step), actions, weights, *components[1:]
        columns.append((*step_columns, policy, compute_action_probabilities(policy, actions)))
    if not columns:
        return ScoredSteps(*[np.zeros(0, int)] * 9), np.concatenate(unmatched_states)
    return _merge_loss_terms(columns), np.concatenate(unmatched_states)


def _select_gradients(
    gradients: list[HeadGradient], backward_passes: dict[int, BackwardPass]
) -> list[HeadGradient]:
    """Return the relevant `gradients` in forward order. A backward pass visits heads in reverse."""
    gradients = [gradient for gradient in gradients if gradient.backward_number in backward_passes]
    if applied_gradients := [
        gradient
        for gradient in gradients
        if backward_passes[gradient.backward_number].optimizer_step is not None
    ]:
        gradients = applied_gradients
    superseded_keys = {(gradient.head.parent, gradient.backward_number) for gradient in gradients}
    selected_gradients = [
        gradient
        for gradient in gradients
        if (gradient.head, gradient.backward_number) not in superseded_keys
    ]
    selected_gradients.reverse()
    return sorted(
        selected_gradients, key=lambda gradient: (gradient.backward_number, gradient.head.number)
    )


def _decompose_gradients(gradients: Array, policy: Array, actions: Array) -> tuple[Array, ...]:
    """Decompose logit `gradients` of the form −w (onehot(a) − π) − β ∇H.

    Return the `weights`, `confidence`, `entropy_weights` and `residual` of `ScoredSteps`.
    """
    scores = np.eye(policy.shape[1])[actions] - policy
    log_probabilities = np.log(policy.clip(1e-300))
    entropy_gradients = -policy * (
        log_probabilities - (policy * log_probabilities).sum(axis=1, keepdims=True)
    )

    def project_vectors(vectors: Array, directions: Array) -> tuple[Array, Array]:
        """Return the coefficient of each of `vectors` along `directions`, and the remainders."""
        squared_norms = np.square(directions).sum(axis=1)
        coefficients = (vectors * directions).sum(axis=1) / np.where(
            squared_norms > 1e-24, squared_norms, np.inf
        )
        return coefficients, vectors - coefficients[:, None] * directions

    weights, remainder = project_vectors(-gradients, scores)
    entropy_weights, entropy_remainder = project_vectors(entropy_gradients, scores)
    residual = np.abs(project_vectors(remainder, entropy_remainder)[1]).max(axis=1, initial=0)
    return (
        weights,
        np.minimum(20 * np.abs(scores).max(axis=1, initial=0), 1),
        entropy_weights,
        residual,
    )


def _merge_loss_terms(columns: list[tuple[Array, ...]]) -> ScoredSteps:
    """Sum the weights of loss terms that score the same step, such as an entropy with its own softmax."""
    occurrence_indices = []  # a step that occurs twice in one minibatch keeps two rows
    for steps, *_ in columns:
        counts: Counter[int] = Counter()
        for step in steps.tolist():
            occurrence_indices.append(counts[step])
            counts[step] += 1
    step, optimizer_step, actions, weights, *other_columns = map(
        np.concatenate, zip(*columns, strict=True)
    )
    keys = np.stack([optimizer_step, step, np.array(occurrence_indices, int)], axis=1)
    _, first_rows, row = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    summed_weights = np.bincount(row.ravel(), weights, len(first_rows))
    return ScoredSteps(
        step[first_rows],
        optimizer_step[first_rows],
        actions[first_rows],
        summed_weights,
        *(column[first_rows] for column in other_columns),
    )
