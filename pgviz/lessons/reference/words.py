"""Reference values of the words world."""

from collections.abc import Iterator

import numpy as np

from pgviz.lessons.reference.comparison import Comparison
from pgviz.records import Job
from pgviz.training.trainer import run_training_job
from pgviz.worlds import words
from pgviz.worlds.defaults import make_settings

BATCH_SIZE = 256


def compare_word_optima() -> Iterator[Comparison]:
    """Compare the optimal objectives for a four-sentence corpus, and the values that REINFORCE reaches."""
    values = {
        "env": "words",
        "sentences": "good film. bad film. very good film. very very bad",
        "word_scores": "good=1 bad=-1",
        "max_steps": 4,
    }
    for beta, optimal_objective, reward, kl in (
        (2, 0.247463, 0.480914, 0.116725),
        (1, 0.458606, 0.834135, 0.375529),
        (0.5, 0.761015, 1.266020, 1.010010),
        (0.2, 1.614374, 3.236465, 8.110454),
    ):
        settings = make_settings(values | {"kl": beta, "batch": BATCH_SIZE})
        language_model, scores = words.get_language_model(settings), words.get_word_scores(settings)
        (outcome,) = language_model.compute_optimal_outcomes(scores, np.array([beta]))
        yield Comparison(
            f"β = {beta}: best J",
            optimal_objective,
            language_model.compute_optimal_objective(scores, beta),
            1e-6,
        )
        yield Comparison(f"β = {beta}: optimal reward", reward, outcome.reward, 1e-6)
        yield Comparison(f"β = {beta}: optimal KL", kl, outcome.kl, 1e-6)
        learned_values = words.compute_exact_values(
            settings, run_training_job(Job(settings, update_count=600)).state
        )
        yield Comparison(
            f"β = {beta}: J after 600 updates", optimal_objective, learned_values["objective"], 0.02
        )
