"""Tests for the findings of `pgviz.auditing.checks`, which need no rerun."""

import numpy as np
import pytest
import torch

import pgviz
from pgviz.auditing.findings import FAULT_CODES
from tests.support.fault_injection import (
    FAULTS,
    audit_sample_script,
    execute_source,
    read_script_source,
)

EXPECTED_ESTIMATORS = {
    "per_episode": {"gamma": 0.99, "baseline": "none", "normalize": "episode"},
    "batched": {"gamma": 0.937, "baseline": "running", "normalize": "none"},
    "manual_update": {"gamma": 0.98, "gamma_t": True},
    "shared_trunk": {"gamma": 0.95, "baseline": "value", "entropy": pytest.approx(0.05, 0.01)},
    "gaussian": {"gamma": 0.97, "gae_lambda": 0.85},
    "tabular": {"gamma": 1, "credit": "to-go"},
    "vector_ppo": {"gamma": 0.99, "gae_lambda": 0.9, "clip": 0.1, "normalize": "batch"},
}
STYLES_BY_FAULT_CODE = {
    "sign": ["manual_update"],
    "returns-order": ["manual_update"],
    "across-episodes": ["vector_ppo"],
    "broadcast": ["vector_ppo"],
    "reward-ignored": ["per_episode"],
    "no-log": ["manual_update"],
    "double-softmax": ["per_episode"],
    "not-sampled": ["manual_update", "batched"],
    "baseline-not-detached": ["shared_trunk"],
    "action-not-detached": ["gaussian"],
    "stale-gradient": ["manual_update"],
    "no-update": ["manual_update", "tabular"],
    "stale-observation": ["td_actor_critic"],
    "steps-dropped": ["per_episode"],
    "baseline-added": ["batched"],
    "wrong-clip": ["episodic_ppo"],
    "stale-old-policy": ["episodic_ppo"],
}
"""A sample of the `FAULTS` that need no rerun. `make bench ARGS=audit` runs all cases."""
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("style", EXPECTED_ESTIMATORS)
def test_correct_script_has_no_fault_and_its_estimator_is_recovered(style):
    result = audit_sample_script(style)
    assert (result.status, result.faults) == (0, [])
    recovered = {name: result.recovered[name] for name in EXPECTED_ESTIMATORS[style]}
    assert recovered == EXPECTED_ESTIMATORS[style]
    assert result.recovered["misfit"] < 1e-5
    assert not [finding for finding in result.findings if finding["code"].startswith("critic")]


@pytest.mark.parametrize(
    ("code", "style"),
    [(code, style) for code, styles in STYLES_BY_FAULT_CODE.items() for style in styles],
)
def test_injected_fault_is_reported_first(code, style):
    *_, edits = (edits for fault_code, *edits in FAULTS[style] if fault_code == code)
    # A running baseline shows its sign only over several updates.
    result = audit_sample_script(
        style, *edits, update_count=4 if code == "baseline-added" else None
    )
    assert (result.status, result.faults[0]) == (1, code)


def test_reversed_episodes_are_distinguished_from_reversed_steps():
    flipped = "torch.tensor(returns) -", "torch.tensor(returns).view(3, -1).flip(0).ravel() -"
    assert "the episodes are in reverse order" in repr(audit_sample_script("batched", *flipped))


def test_broadcast_fault_reports_operand_size():
    result = audit_sample_script(
        "batched", "(log_probs * weights)", "(log_probs[:9] * weights[:9, None])"
    )
    assert "A column of 9 numbers" in result.findings[0]["message"]


def test_broadcast_sum_of_losses_is_not_a_fault():
    edits = ".detach()).mean()", ".detach())", "actor_loss + advantages.square().mean()"
    result = audit_sample_script(
        "shared_trunk", *edits, "(actor_loss + advantages.square()[:, None]).mean()"
    )
    assert (result.status, result.faults) == (0, [])


def test_sampled_cases_cover_every_fault_code_and_style():
    assert {*STYLES_BY_FAULT_CODE, "wrong-bootstrap"} == set(FAULT_CODES)
    assert {style for styles in STYLES_BY_FAULT_CODE.values() for style in styles} == set(FAULTS)


def test_report_has_autograd_weights_and_fault_line():
    result = audit_sample_script("tabular", "-(log_probs", "(log_probs")
    episode, (fault, *_) = result.report["episode"], result.findings
    expected_returns = np.cumsum(episode["rewards"][::-1])[::-1]
    assert episode["weights"] == pytest.approx(-expected_returns / 4, abs=1e-6)
    assert episode["returns"] == pytest.approx(expected_returns)
    assert "loss = " in read_script_source("tabular").splitlines()[fault["line"] - 1]
    assert "its weight is" in fault["message"]


def test_probability_after_matches_updated_network():
    with pgviz.audit() as result:
        policy = execute_source(read_script_source("per_episode"), 0, 3)["policy"]
    episode = result.report["episode"]
    expected_probabilities = policy(torch.tensor(episode["observations"]))[
        range(len(episode["actions"])), episode["actions"]
    ]
    assert episode["probability_after"] == pytest.approx(expected_probabilities.tolist(), abs=1e-6)
    assert episode["probability_after"] != pytest.approx(episode["probability"], abs=1e-4)


def test_faults_with_identical_weights_are_both_reported():
    undiscounted = "0.99 * running_sum", "running_sum"
    reversed_result = audit_sample_script(
        "per_episode", *undiscounted, "insert(0, running_sum)", "append(running_sum)"
    )
    wrong_sign_result = audit_sample_script(
        "per_episode", *undiscounted, "-(torch.cat", "(torch.cat"
    )
    assert (reversed_result.faults, wrong_sign_result.faults) == (
        ["returns-order", "sign"],
        ["sign", "returns-order"],
    )


CONSTANT_WEIGHT_EDIT = "(log_probs * weights).mean()", "log_probs.sum()"


@pytest.mark.parametrize(
    ("edits", "expected_text"),
    [
        (("tabular", "tensor(returns))", "tensor(returns).abs().sqrt())"), "No supported formula"),
        (
            ("batched", *CONSTANT_WEIGHT_EDIT, " + env.unwrapped.state[3] ** 2", ""),
            "has the weight 1",
        ),
        (
            (
                "batched",
                "(log_probs * weights).mean()",
                "log_probs[weights > weights.mean()].sum()",
            ),
            "",
        ),
    ],
    ids=["unknown", "constant weight", "filtered steps"],
)
def test_unexplained_weights_are_inconclusive(edits, expected_text):
    result = audit_sample_script(*edits)
    assert (result.status, result.faults, result.recovered) == (2, [], None)
    assert expected_text in repr(result)


def test_unexplained_later_epochs_are_inconclusive():
    doubled = "ratios * weights, clipped", "(2 * ratios - ratios.detach()) * weights, clipped"
    squared = "old_log_probs.flatten()[rows]).exp()", "old_log_probs.flatten()[rows]).mul(2).exp()"
    for edits in (doubled, squared):
        result = audit_sample_script("vector_ppo", *edits)
        assert result.status == 2
        assert "but later steps do not" in result.report["misfit"]


def test_repeated_states_are_matched_across_shuffled_minibatches():
    result = audit_sample_script("vector_ppo", flags=("--env", "FrozenLake-v1", "--clip", 0.05))
    assert (result.status, result.recovered["clip"]) == (0, 0.05)


def test_headline_of_faulty_script_is_its_own_formula():
    result = audit_sample_script("episodic_ppo", " * (not ends[t])", "")
    assert result.report["description"].startswith("each step gets a return that runs past")
    assert "G_t" not in result.report["formula"]


def test_logit_instead_of_log_probability_is_a_fault():
    edit = "F.log_softmax(logits, dim=1).gather", "(logits + 0 * logits.softmax(1)).gather"
    assert audit_sample_script("batched", *edit).faults[0] == "no-log"


def test_unused_softmax_across_states_is_not_a_fault():
    edit = (
        "    loss = ",
        "    unused = policy(torch.tensor(np.array(states))).softmax(0)\n    loss = ",
    )
    assert audit_sample_script("batched", *edit).status == 0


def test_returns_cut_at_each_update_are_a_fault():
    returns = "torch.tensor([sum(rewards[t:]) for t in range(len(rewards))])"
    edits = "rewards + 0.97 * next_values * ~is_terminal", returns, "LENGTH = 8", "LENGTH = 4"
    assert audit_sample_script("td_actor_critic", *edits, update_count=1).faults == [
        "wrong-bootstrap"
    ]


def test_values_copied_into_a_buffer_are_traced():
    buffer = "buffer = torch.zeros(len(values), 1)\n    for t, value in enumerate(values):\n"
    buffer += "        buffer[t].copy_(value)\n    advantages = "
    edits = "advantages = ", buffer, "torch.cat(values)", "torch.FloatTensor(buffer)[:, 0]"
    result = audit_sample_script("shared_trunk", *edits, "advantages.detach()", "advantages")
    assert result.faults == ["baseline-not-detached"]


def test_terminal_penalty_instead_of_rewards_is_explained():
    edits = "append(reward)", "append(-float(terminated))", "- 0.05 *", "- 0 *"
    result = audit_sample_script("shared_trunk", *edits)
    assert result.status == 0
    assert "rewards times 0, −1 added to the terminal reward" in repr(result)
