"""A tabular bigram language model, with exact expectations, gradients and optimal policies.

A reply has up to T words, and a stop token ends it early. The reference model samples each word
from the corpus's bigram counts. A policy is a table of logits for each position and previous word,
and its objective is J = E[reward] − β KL(π ‖ π_ref), over whole replies.

The V words are numbered from 0. Index V, the last of an array, is the start token as a previous
word and the stop token as a next word. Its score is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from pgviz.records import Array
from pgviz.settings.corpus import Reply, tokenize_corpus

SMOOTHING = 0.05
"""The pseudocount added to every bigram count, so that every reply has a nonzero probability."""


class PolicyOutcome(NamedTuple):
    """A policy's expected reward and its KL divergence from the reference model."""

    reward: float
    kl: float

    def compute_objective(self, beta: float) -> float:
        return self.reward - beta * self.kl


class BigramPolicy:
    """A policy's probability tables, indexed by (position, previous word, next word)."""

    def __init__(self, logits: Array) -> None:
        self.probabilities, self.log_probabilities = compute_softmax_and_log(logits)
        self.visit_probabilities = np.zeros(logits.shape[:2], logits.dtype)
        """The probability that a reply visits each (position, previous word)."""
        self.visit_probabilities[0, -1] = 1
        for position, table in enumerate(self.probabilities[:-1]):
            self.visit_probabilities[position + 1, :-1] = (
                self.visit_probabilities[position] @ table
            )[:-1]

    def compute_expectation(self, bigram_values: Array) -> float:
        """Return the expectation over replies of the sum of `bigram_values` over their bigrams."""
        state_values = np.vecdot(
            self.probabilities, bigram_values.astype(self.probabilities.dtype, copy=False)
        )
        return float(np.vdot(self.visit_probabilities, state_values))

    def compute_use_probabilities(self, words: Sequence[int]) -> Array:
        """Return, for each of `words`, the probability of at least one occurrence in a reply."""
        use_probabilities, rows = np.zeros(len(words)), range(len(words))
        state_probabilities = np.tile(self.visit_probabilities[0], (len(words), 1))
        for table in self.probabilities:
            state_probabilities = state_probabilities @ table
            use_probabilities += state_probabilities[rows, words]
            # Drop replies that are already counted or finished.
            state_probabilities[rows, words] = state_probabilities[:, -1] = 0
        return use_probabilities


@dataclass(frozen=True, eq=False)
class BigramModel:
    """A bigram model, defined by a vocabulary, a tokenized corpus and a maximum reply length."""

    words: tuple[str, ...]
    sentences: tuple[Reply, ...]
    max_length: int

    @property
    def stop_index(self) -> int:
        return len(self.words)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.max_length, self.stop_index + 1, self.stop_index + 1

    @cached_property
    def bigram_counts(self) -> Array:
        # One index is both the stop token of a sentence and the start token of the next.
        stop = self.stop_index
        tokens = [stop, *(token for sentence in self.sentences for token in (*sentence, stop))]
        counts = np.zeros(self.shape[1:])
        np.add.at(counts, (tokens[:-1], tokens[1:]), 1)
        return counts

    @cached_property
    def reference_log_probabilities(self) -> Array:
        """The table ln π_ref(next | previous), which is the same at every position."""
        return compute_softmax_and_log(np.log(self.bigram_counts + SMOOTHING))[1]

    def get_logits(self, theta: Array | None) -> Array:
        """Return the logits in `theta`, or the reference model's logits if `theta` is None.

        The unused rows of `theta` after position `max_length` are dropped.
        """
        if theta is None:
            return np.broadcast_to(self.reference_log_probabilities, self.shape)
        return theta.reshape(-1, *self.shape[1:])[: self.max_length]

    def make_policy(self, theta: Array | None, dtype: type = np.float64) -> BigramPolicy:
        return BigramPolicy(self.get_logits(theta).astype(dtype, order="C", copy=False))

    def decode_reply(self, actions: Array) -> Reply:
        return tuple(action for action in actions.tolist() if action != self.stop_index)

    def format_reply(self, reply: Reply) -> str:
        return " ".join(self.words[word] for word in reply)

    def sample_reply(self, theta: Array | None, rng: np.random.Generator) -> Reply:
        reply, word = [], self.stop_index
        for table in self.get_logits(theta):
            # Inverse transform sampling. It equals `rng.choice`, without the cost of its checks.
            cumulative = np.exp(np.subtract(table[word], table[word].max(), dtype=float)).cumsum()
            word = int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))
            if word == self.stop_index:
                break
            reply.append(word)
        return tuple(reply)

    def compute_outcome(self, policy: BigramPolicy, scores: Array) -> PolicyOutcome:
        kl = policy.compute_expectation(policy.log_probabilities)
        kl -= policy.compute_expectation(self.reference_log_probabilities)
        return PolicyOutcome(policy.compute_expectation(np.append(scores, 0)), max(kl, 0.0))

    def compute_optimal_outcomes(self, scores: Array, betas: Array) -> list[PolicyOutcome]:
        """Return, for each of `betas`, the outcome of the optimal policy π* = π_ref exp(reward / β) / Z.

        From the last position back, Z(previous) = Σ_next π_ref(next | previous) exp(score / β) Z(next),
        and π* is proportional to the terms. The KL is the mean of ln(π* / π_ref) = reward / β − ln Z.
        """
        reference = np.exp(self.reference_log_probabilities)
        token_rewards = np.append(scores, 0)[:, None]
        # For each previous word and each β: ln Z, and the mean reward, of the rest of the reply.
        log_z, reward = np.zeros((2, self.stop_index + 1, len(betas)))
        for _ in range(self.max_length):
            log_z[self.stop_index] = reward[self.stop_index] = 0  # the stop token is terminal
            log_weights = token_rewards / betas + log_z
            weights = np.exp(log_weights - (max_log_weights := log_weights.max(axis=0)))
            z = reference @ weights
            log_z = np.log(z) + max_log_weights
            reward = reference @ (weights * (token_rewards + reward)) / z
        kl = np.maximum(reward / betas - log_z, 0)
        pairs = zip(reward[self.stop_index].tolist(), kl[self.stop_index].tolist(), strict=True)
        return [PolicyOutcome(*pair) for pair in pairs]

    def compute_optimal_objective(self, scores: Array, beta: float) -> float:
        """Return the maximum of J for the KL coefficient `beta`."""
        if beta < 1e-9:  # with no KL penalty: repeat the highest-scoring word, or stop at step 0
            return float(self.max_length * max(scores.max(), 0))
        return self.compute_optimal_outcomes(scores, np.array([beta]))[0].compute_objective(beta)

    def compute_gradient(self, policy: BigramPolicy, scores: Array, beta: float) -> Array:
        """Return ∇J in the layout of θ. Each entry is a bigram's probability times its advantage."""
        advantages = np.zeros((self.max_length + 1, *self.shape[1:]))
        values = np.zeros(self.stop_index + 1)
        for position in reversed(range(self.max_length)):
            penalty = beta * (policy.log_probabilities[position] - self.reference_log_probabilities)
            returns = np.append(scores + values[:-1], 0) - penalty
            values = np.vecdot(policy.probabilities[position], returns)
            advantages[position] = returns - values[:, None]
        advantages[:-1] *= policy.visit_probabilities[..., None] * policy.probabilities
        return advantages.ravel()


@lru_cache(maxsize=8)
def get_bigram_model(sentences: str | None, max_length: int) -> BigramModel:
    return BigramModel(*tokenize_corpus(sentences), max_length)


def compute_softmax_and_log(logits: Array) -> tuple[Array, Array]:
    """Return the softmax and log-softmax of `logits`.

    Both are computed with shared in-place operations, to convert a whole table within one frame.
    """
    log_probabilities = logits - logits.max(axis=-1, keepdims=True)
    probabilities = np.exp(log_probabilities)
    totals = probabilities.sum(axis=-1, keepdims=True)
    probabilities /= totals
    log_probabilities -= np.log(totals)
    return probabilities, log_probabilities
