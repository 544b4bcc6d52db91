"""Tests for `pgviz.analysis.bias`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgviz.analysis.bias import find_bias_causes
from pgviz.records import PolicySnapshot
from pgviz.training.update import run_update
from pgviz.worlds import words
from pgviz.worlds.defaults import make_settings
from tests.support.builders import SMALL_WORDS_SETTINGS
from tests.support.helpers import make_trained_run, make_training_setup


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--method actor-critic --gae-lambda 1", None),
        ("--method actor-critic --gae-lambda 0.5", "bootstrapping"),
        ("--update per-step --lr 1e-9", "the running baseline moving within an episode"),
        ("--update per-step --lr 1e-9 --baseline none", None),
        ("--update per-step --lr 0.02 --baseline none", "moving θ between steps"),
        ("--entropy 1 --start-p 0.5", None),
        ("--entropy 1", "the entropy bonus"),
        ("--gamma 0.9", "discounting without γᵗ"),
        ("--env bandit --max-steps 5 --gamma 0.9 --method ppo", None),
    ],
)
def test_bias_cause_is_reported_if_and_only_if_estimate_is_biased(report, capsys, flags, cause):
    result = report("gradient", "--start-p", 0.3, *flags.split(), "--samples", 30_000)
    reported_cause = capsys.readouterr().out.partition("biased by")[2].strip()
    z_score = (
        abs(result["sampled"]["mean"] - result["exact"]["gradient"]) / result["sampled"]["error"]
    )
    assert (reported_cause or None, z_score > 4) == (cause, bool(cause))


def test_per_step_gradient_matches_summed_gradient_at_tiny_learning_rate():
    overrides = {
        "env": "cartpole",
        "optimizer": "sgd",
        "baseline": "none",
        "batch": 2,
        "max_steps": 9,
    }
    state = make_trained_run(2, **overrides).state
    settings, agent, _ = make_training_setup(lr=1e-12, **overrides)
    batch = agent.collect_batch(state.policy.theta, np.random.default_rng(0))
    summed, per_step = (
        run_update(agent, state, batch, settings.replace_values({"update": kind}))[1].gradient
        for kind in ("summed", "per-step")
    )
    assert_allclose(per_step, summed, atol=1e-4)


@pytest.mark.parametrize(
    ("setting", "cause"), [("gamma", "the discount"), ("reward_shift", "the reward shift")]
)
def test_setting_omitted_from_exact_gradient_is_reported_as_bias(setting, cause):
    snapshot = PolicySnapshot(make_settings(SMALL_WORDS_SETTINGS | {setting: 0.5}))
    assert find_bias_causes(snapshot, words.WORDS, 1) == [cause]
