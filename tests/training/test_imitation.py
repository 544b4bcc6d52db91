"""Tests for imitation updates: `pgviz.training.imitation` and the demonstrations that it fits."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgviz.runs.changes import Change
from pgviz.settings.demonstrations import MAX_STEPS
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.demonstrations import (
    LOSS_KEY,
    compute_teacher_score,
    get_dynamics_tag,
    is_imitating,
    replay_demonstrations,
)
from tests.support.helpers import make_trained_run

CORRIDOR = {"demonstrations": "0/101,1/0101"}
"""Two episodes that reach the goal, with 4 steps right and 3 left."""
LAKE = {"env": "lake", "demonstrations": "0/112212"}


def test_loss_and_gradient_match_a_hand_calculation():
    run = make_trained_run(1, imitate_until=1, start_p=0.1, **CORRIDOR)
    assert_allclose(run.history.metrics[LOSS_KEY], -(4 * math.log(0.1) + 3 * math.log(0.9)) / 7)
    assert_allclose(run.latest_update.gradient, 4 / 7 - 0.1)
    assert all((episode.weights == 1).all() for episode in run.latest_update.episodes)
    assert compute_teacher_score(run.settings) == -3.5


@pytest.mark.parametrize("run_count", [1, 3])
def test_every_run_converges_to_the_teacher_action_frequency(run_count):
    run = make_trained_run(40, runs=run_count, imitate_until=40, **CORRIDOR)
    assert_allclose(run.history.p[-1], [4 / 7] * run_count, atol=0.02)


@pytest.mark.parametrize("method", BUILT_IN_METHODS)
def test_every_method_imitates_and_then_resumes(method):
    run = make_trained_run(5, imitate_until=3, method=method, **LAKE)
    losses = run.history.metrics[LOSS_KEY]
    assert losses[0] == pytest.approx(math.log(4))
    assert losses[0] > losses[1] > losses[2]
    assert np.isnan(losses[3:]).all()
    assert run.history.returns[0] < compute_teacher_score(run.settings) == 1
    in_chunks = make_trained_run(5, chunk_size=2, imitate_until=3, method=method, **LAKE)
    assert_array_equal(in_chunks.state.policy.theta, run.state.policy.theta)


def test_imitation_resets_adam_and_keeps_the_baseline():
    before = make_trained_run(2, **LAKE).state
    after = make_trained_run(3, changes=[Change(2, "imitate_until", 3)], **LAKE).state
    assert (before.policy.adam_steps, after.policy.adam_steps) == (2, 0)
    assert not after.policy.mean_square.any()
    assert_array_equal(after.running_baseline, before.running_baseline)


def test_custom_policy_imitates(tmp_path):
    path = tmp_path / "linear.py"
    path.write_text("from torch.nn import Linear\ndef make(a, b):\n    return Linear(a, b)\n")
    teaching = {"demonstrations": "0/0101010", "imitate_until": 3}
    run = make_trained_run(3, env="cartpole", batch=2, policy=f"{path}:make", **teaching)
    assert (np.diff(run.history.metrics[LOSS_KEY]) < 0).all()


def test_demonstrations_apply_only_to_the_lake_that_they_were_played_on():
    text = f"0/112212/{get_dynamics_tag(make_settings({'env': 'lake'}))}"
    settings = make_settings({"env": "lake", "demonstrations": text, "imitate_until": 5})
    assert is_imitating(settings, 4)
    assert not is_imitating(settings.replace_values({"holes": (8,)}), 4)
    assert not is_imitating(settings.replace_values({"hold": True}), 4)


def test_replay_stops_at_termination_and_an_unfinished_episode_has_no_score():
    settings = make_settings({"demonstrations": "0/10111,0/0"})
    assert [len(batch.actions) for batch in replay_demonstrations(settings)] == [3, 1]
    assert compute_teacher_score(settings) == -3


def test_scripted_teacher_is_competent_and_imperfect():
    cases = ({"env": "pong", "demonstrations": "script", "seed": seed} for seed in range(5))
    batches = [batch for case in cases for batch in replay_demonstrations(make_settings(case))]
    assert 0.4 < np.mean([batch.scores.item() > 0 for batch in batches]) < 0.8


def test_pong_clone_beats_the_random_policy_and_is_reproducible():
    teaching = {"env": "pong", "demonstrations": "script", "imitate_until": 4}
    run = make_trained_run(4, **teaching)
    assert run.history.returns[-1, 0] > run.history.returns[0, 0] + 0.2
    prefix_losses = make_trained_run(2, chunk_size=1, **teaching).history.metrics[LOSS_KEY]
    assert_array_equal(prefix_losses, run.history.metrics[LOSS_KEY][:2])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"imitate_until": 3}, "requires --demonstrations"),
        ({"demonstrations": "left"}, "invalid entry, 'left'"),
        ({"demonstrations": "0/012"}, "from 0 to 1 in --env corridor, got 2"),
        ({"demonstrations": "script"}, "requires --env pong"),
        ({"demonstrations": "0/1", "env": "pendulum"}, "got --env pendulum"),
        ({"demonstrations": "0/" + "0" * (MAX_STEPS + 1)}, "10,000 steps"),
    ],
)
def test_invalid_demonstrations_are_rejected(overrides, message):
    with pytest.raises(BadInputError, match=message):
        make_settings(overrides)
