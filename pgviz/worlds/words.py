"""The words world: generate a review one word per step. The terminal reward is the sum of word scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from pgviz.envs.bulk_env import BulkEnv, StepResult
from pgviz.records import Array, TrainState
from pgviz.settings import Settings
from pgviz.settings.corpus import (
    Vote,
    extract_words,
    parse_votes,
    parse_word_scores,
    read_corpus,
    tokenize_corpus,
)
from pgviz.utils.files import get_asset_path
from pgviz.worlds.language_model import BigramModel, get_bigram_model
from pgviz.worlds.preferences import (
    SENTIMENT_SCORES,
    compute_judge_score,
    compute_reference_judge_score,
    fit_word_scores,
    generate_judge_votes,
)
from pgviz.worlds.world import World

GYM_ID, STOP_LABEL = "pgviz/Words-v0", "stop ■"
SUBJECTS = "film", "robot", "plot", "ending"


class WordsVectorEnv(BulkEnv):
    """A vector environment whose observation is position × (V + 1) + previous word. Action V stops."""

    def __init__(self, num_envs: int, scores: list[float], max_episode_steps: int) -> None:
        self._max_length = max_episode_steps
        self._scores, self._action_count = np.append(scores, 0), len(scores) + 1
        observation_space = Discrete((self._max_length + 1) * self._action_count)
        super().__init__(num_envs, observation_space, Discrete(self._action_count))

    def reset(self, **_: Any) -> tuple[Array, dict[str, Any]]:
        self._position, self._totals = 0, np.zeros(self.num_envs)
        return np.full(self.num_envs, self._action_count - 1), {}

    def step(self, actions: Array) -> StepResult:
        """Apply `actions` to every reply. The caller discards the steps of finished replies."""
        self._position, self._totals = self._position + 1, self._totals + self._scores[actions]
        terminated = (actions == self._action_count - 1) | (self._position == self._max_length)
        observations = self._position * self._action_count + actions
        return observations, self._totals * terminated, terminated, self.flags[False], {}


gym.register(GYM_ID, vector_entry_point=f"{__name__}:WordsVectorEnv")


def get_language_model(settings: Settings) -> BigramModel:
    return get_bigram_model(settings.sentences, settings.effective_max_steps)


def get_word_scores(settings: Settings) -> Array:
    """Return the word scores: --word-scores if set, else fitted to --votes, else to the judge's votes."""
    return _compute_word_scores(get_language_model(settings), settings.word_scores, settings.votes)


@lru_cache(maxsize=8)
def _compute_word_scores(language_model: BigramModel, word_scores: str | None, votes: str) -> Array:
    if word_scores:
        return np.array(parse_word_scores(word_scores, language_model.words))
    return fit_word_scores(get_votes(language_model, votes), language_model.stop_index)


def get_votes(language_model: BigramModel, votes: str) -> Sequence[Vote]:
    """Return the parsed `votes`, or the judge's votes if there are none."""
    return parse_votes(votes, language_model.stop_index) or generate_judge_votes(language_model)


def extend_corpus(user_settings: Mapping[str, Any]) -> dict[str, str]:
    """Return a `sentences` default with reviews for the --word-scores sentiment words not in the corpus."""
    scored_words = extract_words(str(user_settings.get("word_scores", "")))
    missing_words = [
        word
        for word in SENTIMENT_SCORES
        if word in scored_words and word not in tokenize_corpus(None)[0]
    ]
    if not missing_words:
        return {}
    reviews = [f"the {subject} was {word}" for word in missing_words for subject in SUBJECTS]
    return {"sentences": ". ".join([read_corpus(get_asset_path("reviews.txt")), *reviews])}


def make_initial_logits(settings: Settings) -> Array:
    language_model = get_language_model(settings)
    logits = np.tile(
        language_model.reference_log_probabilities.ravel(), language_model.max_length + 1
    )
    return logits.astype(np.float32)


def compute_exact_values(settings: Settings, state: TrainState | None) -> dict[str, float]:
    language_model, scores = get_language_model(settings), get_word_scores(settings)
    policy = language_model.make_policy(state.policy.theta if state else None)
    outcome = language_model.compute_outcome(policy, scores)
    return {
        "reward": outcome.reward,
        "kl": outcome.kl,
        "objective": outcome.compute_objective(settings.kl),
        "best_objective": language_model.compute_optimal_objective(scores, settings.kl),
        "judge": compute_judge_score(language_model, policy),
        "reference_judge": compute_reference_judge_score(language_model),
    }


def compute_exact_gradient(settings: Settings, state: TrainState | None) -> Array:
    language_model = get_language_model(settings)
    policy = language_model.make_policy(state.policy.theta if state else None)
    return language_model.compute_gradient(policy, get_word_scores(settings), settings.kl)


@lru_cache(maxsize=8)
def make_words_world(language_model: BigramModel) -> World:
    """Return `WORDS` with `language_model.words` and the stop token as `actions`."""
    return replace(WORDS, actions=(*language_model.words, STOP_LABEL))


WORDS = World(
    name="words",
    title="Words",
    gym_id=GYM_ID,
    get_env_kwargs=lambda settings: {"scores": get_word_scores(settings).tolist()},
    derive_defaults=extend_corpus,
    observation_names=("position and word",),
    actions=(),
    goal=math.inf,
    collapse_threshold=-math.inf,
    defaults={
        "lr": 0.05,
        "gamma": 1.0,
        "batch": 256,
        "optimizer": "adam",
        "credit": "total",
        "baseline": "batch",
        "max_steps": 8,
        "kl": 1.5,
    },
    updates_per_second=10.0,
    stage_speed=0.4,
    is_vectorized=True,
    make_initial_logits=make_initial_logits,
    compute_exact_values=compute_exact_values,
    compute_exact_gradient=compute_exact_gradient,
)
