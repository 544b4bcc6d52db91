"""Exact values, visit counts and mean gradient estimates of a policy in a small finite MDP."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgviz.records import Array

NEGLIGIBLE_PROBABILITY = 1e-14
"""The probability of a still running episode below which later steps are ignored."""
MIN_LOG_PROBABILITY = -700.0
"""The lower bound on ln π, which keeps π ln π finite for an impossible action."""


@dataclass(frozen=True, eq=False)
class TabularMdp:
    """An episodic MDP whose observation is the state's index."""

    transitions: Array
    """P(s′ | s, a), shape (states, actions, states). A row sums to 1 − P(termination)."""
    rewards: Array
    """The expected reward, shape (states, actions)."""
    start_state: int
    step_limit: int


@dataclass(frozen=True, eq=False)
class PolicySolver:
    """The exact expectations of one episode of a fixed softmax policy.

    Gradients are with respect to the policy's logits, so their shape is (states, actions).
    """

    mdp: TabularMdp
    log_probs: Array
    """ln π(a | s), shape (states, actions)."""
    gamma: float

    @cached_property
    def probs(self) -> Array:
        probs = np.exp(self.log_probs)
        return probs / probs.sum(axis=1, keepdims=True)

    @cached_property
    def state_transitions(self) -> Array:
        """P(s′ | s) under the policy."""
        return np.einsum("sa,san->sn", self.probs, self.mdp.transitions)

    @cached_property
    def state_distributions(self) -> Array:
        """The probability that step t is taken from state s, shape (steps, states)."""
        rows = [np.eye(len(self.probs))[self.mdp.start_state]]
        while len(rows) < self.mdp.step_limit and rows[-1].sum() > NEGLIGIBLE_PROBABILITY:
            rows.append(rows[-1] @ self.state_transitions)
        return np.array(rows)

    @cached_property
    def visit_counts(self) -> Array:
        """d(s), the expected number of steps taken from each state."""
        return self.state_distributions.sum(axis=0)

    @property
    def truncation_probability(self) -> float:
        return float((self.state_distributions[-1] @ self.state_transitions).sum())

    @cached_property
    def values(self) -> Array:
        """V(s) with no step limit, to which a critic that bootstraps at truncation converges."""
        system = np.eye(len(self.probs)) - self.gamma * self.state_transitions
        # The system is singular if γ = 1 and the policy never terminates.
        return np.linalg.lstsq(system, self._average_over_actions(self.mdp.rewards))[0]

    @cached_property
    def entropies(self) -> Array:
        """The entropy of π(· | s) in each state, in nats."""
        return -self._average_over_actions(self.log_probs.clip(min=MIN_LOG_PROBABILITY))

    def average_over_visits(self, state_values: Array) -> float:
        return float(np.average(state_values, weights=self.visit_counts))

    def compute_gradient(self, time_discount: float) -> Array:
        """Return the mean of Σ_t `time_discount`ᵗ G_t ∇ ln π(a_t | s_t), with G_t the return to go.

        If `time_discount` is γ, this is the gradient of the expected discounted return.
        """
        return self.compute_gae_means(np.zeros(len(self.probs)), np.ones(1), time_discount)[0]

    def compute_gae_means(self, critic: Array, lambdas: Array, time_discount: float) -> Array:
        """Return the mean GAE estimate for each λ in `lambdas`, shape (λ, states, actions).

        With δ the mean TD error, and A = 0 from the step limit on, the mean advantage is

            A_t(s, a) = δ(s, a) + γλ Σ_s′ P(s′ | s, a) Σ_a′ π(a′ | s′) A_{t+1}(s′, a′)

        The last step's δ includes V(s′), so a truncated episode bootstraps from `critic`.

        Args:
            critic: The fixed V(s), shape (states,).
            lambdas: The values of λ.
            time_discount: The factor whose t-th power multiplies step t's weight: γ or 1.
        """
        transitions = self.mdp.transitions
        td_errors = self.mdp.rewards + self.gamma * transitions @ critic - critic[:, None]
        decays = self.gamma * lambdas[:, None, None]
        advantages = weighted_sums = np.zeros((len(lambdas), *td_errors.shape))
        for t, distribution in reversed([*enumerate(self.state_distributions)]):
            next_advantages = np.tensordot(
                self._average_over_actions(advantages), transitions, (1, 2)
            )
            advantages = td_errors + decays * next_advantages
            weighted_sums = weighted_sums + time_discount**t * distribution[:, None] * advantages
        return self._compute_logit_gradient(weighted_sums)

    def compute_entropy_gradient(self) -> Array:
        """Return the mean of Σ_t ∇ H(π(· | s_t)), the entropy bonus's term at β = 1."""
        surprisals = -self.log_probs.clip(min=MIN_LOG_PROBABILITY)
        return self._compute_logit_gradient(self.visit_counts[:, None] * surprisals)

    def _average_over_actions(self, action_values: Array) -> Array:
        return (self.probs * action_values).sum(axis=-1)

    def _compute_logit_gradient(self, weights: Array) -> Array:
        """Return Σ_a π(a | s) w(s, a) ∇ ln π(a | s) for the `weights` w."""
        return self.probs * (weights - self._average_over_actions(weights)[..., None])
