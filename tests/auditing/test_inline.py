"""Tests for `pgviz.auditing.inline`."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

import pgviz
from pgviz.auditing.tracer.graph import RandomState
from pgviz.auditing.verdict import Verdict
from tests.support.fault_injection import audit_sample_script, execute_source, read_script_source

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DROPOUT_EDIT = "nn.ReLU(), ", "nn.ReLU(), nn.Dropout(0.3), "
UNTRAINED_CRITIC_EDIT = "    critic_optimizer.step()\n", ""
UNUSED_CRITIC_EDIT = "advantages.detach()", "torch.tensor(returns[::-1])"
NO_BOOTSTRAP_EDIT = "0.97 * next_values", "0.97 * next_values * ~torch.tensor(ends)"
SATURATED_POLICY_EDIT = "mul(0.5)", "mul(0).add(torch.tensor([0, 0, 7.0]))"


@pytest.mark.parametrize(
    ("style", "edits", "update_count", "expected_codes"),
    [
        ("per_episode", DROPOUT_EDIT, 2, {"dropout"}),
        ("tabular", (), 1, {"no-baseline"}),
        ("tabular", SATURATED_POLICY_EDIT, 2, {"stopped-exploring"}),
        ("shared_trunk", UNUSED_CRITIC_EDIT, 3, {"critic-unused"}),
        (
            "gaussian",
            UNTRAINED_CRITIC_EDIT + NO_BOOTSTRAP_EDIT,
            3,
            {"critic-untrained", "time-limit"},
        ),
    ],
)
def test_notes_are_not_reported_as_faults(style, edits, update_count, expected_codes):
    result = audit_sample_script(style, *edits, update_count=update_count)
    note_codes = {finding["code"] for finding in result.findings if finding["severity"] != "fault"}
    assert expected_codes <= note_codes
    assert not result.faults


@pytest.mark.parametrize(
    ("style", "update_count"), [("per_episode", 3), ("gaussian", 2), ("vector_ppo", 2)]
)
def test_tracing_leaves_parameters_bit_identical(style, update_count, monkeypatch):
    # The verdict is slow to compute, and is computed only after the script has ended.
    monkeypatch.setattr("pgviz.auditing.inline.compute_verdict", lambda *_: Verdict())
    source = read_script_source(style).replace(*DROPOUT_EDIT)
    untraced = execute_source(source, 3, update_count)["policy"].state_dict()
    with pgviz.audit():
        traced = execute_source(source, 3, update_count)["policy"].state_dict()
    assert all(torch.equal(untraced[name], traced[name]) for name in untraced)


def test_audit_context_restores_patches_and_propagates_errors():
    def get_patched_functions():
        return (
            torch.autograd.backward,
            type(gym.make("CartPole-v1").unwrapped).step,
            np.random.choice,
        )

    originals = get_patched_functions()
    with pytest.raises(ZeroDivisionError), pgviz.audit() as result:
        execute_source("1 / 0")
    assert (get_patched_functions(), result.status) == (originals, 2)
    assert "__init_subclass__" not in vars(gym.Env)
    assert not torch.overrides._get_current_function_mode_stack()


def test_tracer_error_does_not_stop_script(monkeypatch):
    monkeypatch.setattr("pgviz.auditing.tracer.update_recorder.build_rollout", lambda *_: 1 / 0)
    result = audit_sample_script("tabular")
    assert (result.status, result.report["problem"][:21]) == (2, "pgviz could not trace")


def test_context_manager_names_the_checks_that_it_leaves_out():
    result = audit_sample_script("episodic_ppo", update_count=1)
    assert result.status == 0
    assert result.report["skipped_checks"] == ["credit", "episode boundaries", "clip"]
    assert "cannot be rerun" in repr(result)


def test_few_mismatched_steps_do_not_void_the_audit():
    edit = "    baseline += ", "    weights[40] = 0\n    baseline += "
    result = audit_sample_script("batched", *edit)
    assert (result.status, result.recovered) == (0, None)
    assert "The closest formula: returns to go, γ = 0.937" in repr(result)
    assert "differs at 2 of 150 steps. Step 16 of an episode" in result.report["misfit"]


def test_dropout_replay_restores_the_generator_of_its_device(monkeypatch):
    states = [torch.tensor([1])]
    device_module = SimpleNamespace(
        get_rng_state=lambda _: states[-1], set_rng_state=lambda state, _: states.append(state)
    )
    monkeypatch.setattr(torch, "get_device_module", lambda _: device_module)
    recorded = RandomState.from_device(torch.device("mps"))
    states.append(torch.tensor([2]))
    assert not recorded.is_current
    with recorded.replay():
        assert states[-1] == 1
    assert states[-1] == 2
