"""A reward model fitted to pairwise preferences, and the rule-based judge that supplies default votes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pgviz.records import Array
from pgviz.settings.corpus import Reply, Vote
from pgviz.worlds.language_model import BigramModel, BigramPolicy

L2_COEFFICIENT = 0.25
"""The L2 regularization coefficient. Bounds the score of a word that occurs only in preferred replies."""
JUDGE_PAIR_COUNT = 200
POSITIVE_WORDS = (
    "charming funny glorious loved good lovely brilliant wonderful fun happy best beautiful"
)
NEGATIVE_WORDS = "awful boring hated mess slept soggy bad dull terrible worst sad ugly"
SENTIMENT_SCORES = (
    {"great": 2.0}
    | dict.fromkeys(POSITIVE_WORDS.split(), 1.0)
    | dict.fromkeys(NEGATIVE_WORDS.split(), -1.0)
)
UNSEEN_BIGRAM_PENALTY = -1.0
"""The judge's score for each bigram that is absent from the corpus."""
REPEAT_PENALTY = -1.0
"""The judge's score for each repetition of a word in `SENTIMENT_SCORES`."""


def fit_word_scores(votes: Sequence[Vote], word_count: int) -> Array:
    """Fit word scores to `votes` with the Bradley–Terry model, P(A ≻ B) = σ(reward(A) − reward(B))."""
    count_differences = np.zeros((len(votes), word_count))
    for row, (preferred, other) in zip(count_differences, votes, strict=True):
        np.add.at(row, list(preferred), 1)
        np.add.at(row, list(other), -1)
    is_compared = count_differences.any(axis=0)  # words with no count difference score 0
    scores = np.zeros(word_count)
    scores[is_compared] = _solve_max_likelihood(count_differences[:, is_compared])
    return scores.round(6)  # rounding makes the scores identical across platforms


def _solve_max_likelihood(count_differences: Array) -> Array:
    """Return the scores that maximize the L2-penalized likelihood, by Newton's method.

    Each row of `count_differences` is the preferred reply's word counts minus the other reply's.
    """
    scores = np.zeros(count_differences.shape[1])
    penalty = L2_COEFFICIENT * np.eye(count_differences.shape[1])
    for _ in range(50):
        residuals = (1 - np.tanh(count_differences @ scores / 2)) / 2  # 1 − σ
        hessian = (
            count_differences.T @ (count_differences * (residuals * (1 - residuals))[:, None])
            + penalty
        )
        step = np.linalg.solve(hessian, count_differences.T @ residuals - L2_COEFFICIENT * scores)
        max_step = np.abs(step).max(initial=0)
        scores += step / max(max_step, 1)
        if max_step < 1e-10:
            break
    return scores


def score_reply(language_model: BigramModel, reply: Reply) -> float:
    """Return the judge's score of `reply`.

    The score sums `SENTIMENT_SCORES` over distinct words, `REPEAT_PENALTY` per repetition and
    `UNSEEN_BIGRAM_PENALTY` per unseen bigram.
    """
    bigrams = zip((language_model.stop_index, *reply), reply, strict=False)
    unseen_count = sum(not language_model.bigram_counts[bigram] for bigram in bigrams)
    sentiment_words = [
        word for index in reply if (word := language_model.words[index]) in SENTIMENT_SCORES
    ]
    repeat_count = len(sentiment_words) - len(set(sentiment_words))
    return (
        sum(SENTIMENT_SCORES[word] for word in dict.fromkeys(sentiment_words))
        + REPEAT_PENALTY * repeat_count
        + UNSEEN_BIGRAM_PENALTY * unseen_count
    )


def compute_judge_score(language_model: BigramModel, policy: BigramPolicy) -> float:
    """Return the exact expectation of `score_reply` under `policy`."""
    sentiment_indices = [
        index for index, word in enumerate(language_model.words) if word in SENTIMENT_SCORES
    ]
    sentiments = np.array(
        [SENTIMENT_SCORES[language_model.words[index]] for index in sentiment_indices]
    )
    # Apply `REPEAT_PENALTY` to every sentiment word occurrence, then subtract it for the first one.
    penalties = UNSEEN_BIGRAM_PENALTY * (language_model.bigram_counts == 0)
    penalties[:, sentiment_indices] += REPEAT_PENALTY
    penalties[:, language_model.stop_index] = 0
    return policy.compute_expectation(penalties) + float(
        (sentiments - REPEAT_PENALTY) @ policy.compute_use_probabilities(sentiment_indices)
    )


@lru_cache(maxsize=4)
def compute_reference_judge_score(language_model: BigramModel) -> float:
    """Return the expected judge score of the reference model."""
    return compute_judge_score(language_model, language_model.make_policy(None))


@lru_cache(maxsize=4)
def generate_judge_votes(language_model: BigramModel) -> list[Vote]:
    """Return the judge's votes on pairs of reference replies. The seed is fixed, and ties are skipped."""
    rng, votes = np.random.default_rng(0), []
    for _ in range(JUDGE_PAIR_COUNT):
        pair = [language_model.sample_reply(None, rng) for _ in range(2)]
        worse, better = sorted(pair, key=lambda reply: score_reply(language_model, reply))
        if score_reply(language_model, better) > score_reply(language_model, worse):
            votes.append((better, worse))
    return votes
