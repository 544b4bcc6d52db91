"""Tests for `pgviz.training.closed_form`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pgviz.settings.declarations import get_method_info
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.training.closed_form import CLOSED_FORMS
from pgviz.training.update import (
    apply_closed_form_update,
    load_method_class,
    update_runs_sequentially,
)
from tests.support.helpers import make_trained_run, make_training_setup

HYPERPARAMETERS = {
    "gamma": st.sampled_from([1, 0.8]),
    "gamma_t": st.booleans(),
    "credit": st.sampled_from(["to-go", "total"]),
    "baseline": st.sampled_from(["none", "constant", "running", "batch", "value"]),
    "normalize": st.sampled_from(["none", "episode", "batch"]),
    "entropy": st.sampled_from([0, 0.3]),
    "optimizer": st.sampled_from(["sgd", "adam"]),
    "minibatches": st.sampled_from([1, 2, 9]),
    "clip": st.sampled_from([0.02, "off"]),
    "seed": st.integers(0, 99),
}


@pytest.mark.parametrize("method", ["reinforce", "actor-critic", "ppo", "per-step"])
@settings(max_examples=15)
@given(hyperparameters=st.fixed_dictionaries(HYPERPARAMETERS))
def test_closed_form_matches_sequential_update(method, hyperparameters):
    overrides = hyperparameters | {
        "batch": 2,
        "epochs": 2,
        "max_steps": 7,
        "start_p": 0.45,
        "lr": 0.03,
    }
    overrides |= (
        {"update": method, "optimizer": "sgd"} if method == "per-step" else {"method": method}
    )
    run = make_trained_run(2, runs=3, **overrides)
    _, agent, _ = make_training_setup(**overrides)
    batch = agent.collect_batch(
        run.state.policy.theta, np.random.default_rng(hyperparameters["seed"])
    )
    closed_form, sequential = (
        learn(agent, run.state, batch, run.settings, True)
        for learn in (apply_closed_form_update, update_runs_sequentially)
    )

    def collect_arrays(policy, critic, estimate):
        logged = {
            name: value for name, value in vars(estimate).items() if name != "optimizer_steps"
        }
        return logged | vars(policy) | {"V": critic.centre + critic.scale * critic.network.theta}

    for (name, actual), expected in zip(
        collect_arrays(*closed_form).items(), collect_arrays(*sequential).values(), strict=True
    ):
        assert (actual is None) == (expected is None), name
        if actual is not None:
            assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, err_msg=name)


def test_closed_form_declarations_match_implementations():
    declared_classes = {
        load_method_class(name)
        for name in BUILT_IN_METHODS
        if get_method_info(name).has_closed_form
    }
    assert declared_classes == set(CLOSED_FORMS)
