"""Tests for `pgviz.worlds.words`."""

import itertools

import numpy as np
import pytest
import torch

import pgviz
from pgviz.api.planning import plan_sweep
from pgviz.worlds import preferences, words
from pgviz.worlds.words import compute_exact_values
from tests.support.builders import CORPUS, SMALL_WORDS_SETTINGS
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible


def test_defaults_reach_90_percent_of_optimum_in_600_updates():
    run = make_trained_run(600, env="words", seed=1000)
    exact = compute_exact_values(run.settings, run.state)
    assert run.cost_seconds >= 60
    assert exact["objective"] > 0.9 * exact["best_objective"]


def test_grpo_defaults_raise_reward_and_judge_score():
    run = make_trained_run(200, env="words", method="grpo")
    exact = compute_exact_values(run.settings, run.state)
    assert (exact["reward"] > 2, exact["judge"] > exact["reference_judge"] + 0.5) == (True, True)


def iter_replies(model, theta):
    """Yield every possible reply with its log-probability under `theta`."""
    log_policy = torch.tensor(model.get_logits(theta)).double().log_softmax(-1).numpy()
    for length in range(model.max_length + 1):
        for reply in itertools.product(range(model.stop_index), repeat=length):
            pairs = zip((model.stop_index, *reply), (*reply, model.stop_index), strict=True)
            yield reply, sum(table[pair] for table, pair in zip(log_policy, pairs, strict=False))


def test_exact_values_match_enumeration_of_replies():
    run = make_trained_run(30, **SMALL_WORDS_SETTINGS)
    model, scores = words.get_language_model(run.settings), words.get_word_scores(run.settings)
    replies, log_probabilities = zip(*iter_replies(model, run.state.policy.theta), strict=True)
    reference = np.array([log_probability for _, log_probability in iter_replies(model, None)])
    probabilities, rewards = (
        np.exp(log_probabilities),
        np.array([scores[list(reply)].sum() for reply in replies]),
    )
    exact = words.compute_exact_values(run.settings, run.state)
    assert probabilities.sum() == pytest.approx(1)
    assert exact["reward"] == pytest.approx(probabilities @ rewards)
    assert exact["kl"] == pytest.approx(probabilities @ (log_probabilities - reference))
    assert exact["best_objective"] == pytest.approx(
        0.5 * np.log(np.exp(reference + rewards / 0.5).sum())
    )
    assert exact["judge"] == pytest.approx(
        probabilities @ [preferences.score_reply(model, reply) for reply in replies]
    )


def test_exact_gradient_matches_finite_difference():
    run = make_trained_run(10, **SMALL_WORDS_SETTINGS)
    model, scores = words.get_language_model(run.settings), words.get_word_scores(run.settings)
    theta = run.state.policy.theta.astype(float)
    direction = 1e-6 * np.random.default_rng(0).standard_normal(theta.size)
    upper, lower = (
        model.compute_outcome(
            model.make_policy(theta + sign * direction), scores
        ).compute_objective(0.5)
        for sign in (1, -1)
    )
    assert (upper - lower) / 2 == pytest.approx(
        words.compute_exact_gradient(run.settings, run.state) @ direction, rel=1e-5
    )


@pytest.mark.parametrize("method", ["reinforce", "ppo", "grpo"])
def test_kl_penalty_keeps_policy_near_initial_policy(method):
    unpenalized, penalized = (
        make_trained_run(80, env="bandit", method=method, batch=8, kl=kl).p for kl in (0, 8)
    )
    assert 0.5 < penalized < 0.75 < unpenalized


def test_run_group_with_kl_penalty_converges_to_regularized_optimum():
    run_group = make_trained_run(80, runs=8, env="bandit", kl=4, baseline="running")
    assert run_group.history.p[-50:].mean() == pytest.approx(1 / (1 + np.exp(-2 / 4)), abs=0.03)


def test_judge_score_rises_with_kl_penalty_and_falls_without():
    penalized, unpenalized = (
        pgviz.train(env="words", kl=kl, updates=100).report["exact"] for kl in (None, 0)
    )
    assert unpenalized["judge"] < penalized["reference_judge"] < penalized["judge"]
    assert unpenalized["reward"] > 2 * penalized["reward"]


def test_presets_can_be_raced_and_lab_measures_bias(launch):
    pilot = launch(**SMALL_WORDS_SETTINGS | {"kl": None}).advance_time(1).press("x", "o")
    assert pilot.app.screen.settings.method == "grpo"
    assert "KL penalty in the loss. KL" in pilot.advance_time(1).get_text()
    assert_text_is_legible(pilot)
    assert not pilot.press("o").app.screen.settings.divide_by_std
    assert "dr-grpo: GRPO" in pilot.get_text()
    assert "KL penalty 3, ÷ std off" in pilot.get_text()
    assert "dr-grpo:" not in pilot.press("up").get_text()
    text = pilot.press("x", "a", "a", "a", "v").run_frames(12, 0.5).get_text()
    assert "as long as the exact gradient" in text
    assert "dividing by length" in text


def test_sweep_reads_corpus(tmp_path):
    (path := tmp_path / "c.txt").write_text(CORPUS)
    sweep, _ = plan_sweep({"env": "words", "corpus": str(path)}, [("kl", ["0", "1"])])
    assert len(sweep.grid.combinations) == 2
    for combination in sweep.grid.combinations:
        assert combination.initial_settings.sentences.startswith("good film. bad film")
