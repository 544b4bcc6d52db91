"""Tests for `pgviz.auditing.experiments`. `make bench ARGS=audit` runs every case on many seeds."""

import pytest

from pgviz.auditing.diagnosis import compute_verdict
from pgviz.auditing.traces import merge_events
from tests.support.fault_injection import (
    CORRECT_VARIANTS,
    FAULTS,
    read_script_source,
    trace_with_experiments,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UPDATE_COUNTS = {"episodic_ppo": 1, "td_actor_critic": 1, "vector_ppo": 1}


def trace_style(style, *edits, update_count=None):
    update_count = update_count or UPDATE_COUNTS.get(style, 2)
    return trace_with_experiments(read_script_source(style, *edits), 0, update_count)


def audit_style(style, *edits, update_count=None):
    return compute_verdict(trace_style(style, *edits, update_count=update_count))


@pytest.fixture
def no_formula(monkeypatch):
    """Skip the slow search for a formula, so that the verdict depends on the experiments alone."""
    monkeypatch.setattr("pgviz.auditing.search.find_best_fits", lambda *_: [])
    monkeypatch.setattr("pgviz.auditing.search.find_closest_fit", lambda *_: None)


@pytest.mark.usefixtures("no_formula")
@pytest.mark.parametrize(
    ("name", "expected_properties"),
    [
        ("5-step returns", {"credit": "to-go", "gamma": 1}),
        ("per-step baseline", {"credit": "to-go"}),
        ("running reward scale", {"gamma": 0.937}),
        ("ignored time limit", {"gamma": 0.99}),
        ("frozen target critic", {"baseline": "value", "gamma": 0.97, "gae_lambda": 0}),
        ("last step dropped", {"gamma": 0.99, "gae_lambda": 0.9, "clip": 0.1}),
        ("recurrent policy", {"gamma": 0.99}),
        ("unseeded", {"gamma": 0.99}),
    ],
)
def test_correct_variant_passes_and_its_properties_are_measured(name, expected_properties):
    verdict = audit_style(*CORRECT_VARIANTS[name])
    assert (verdict.status, verdict.warnings, verdict.skipped_checks) == (0, [], ())
    assert expected_properties.items() <= verdict.experiments.properties.items()


@pytest.mark.parametrize(
    ("name", "expected_properties", "has_fit"),
    [
        ("whole-episode credit", {"credit": "total", "clip": 0.2}, True),
        ("shaped rewards", {"gamma": 0.96}, False),
    ],
)
def test_correct_variant_passes_whether_or_not_a_formula_fits(name, expected_properties, has_fit):
    verdict = audit_style(*CORRECT_VARIANTS[name])
    assert (verdict.status, verdict.warnings, bool(verdict.fit)) == (0, [], has_fit)
    assert expected_properties.items() <= verdict.experiments.properties.items()


@pytest.mark.parametrize(
    ("style", "code", "index", "expected_text"),
    [
        ("manual_update", "sign", 0, "lowers that step's weight"),
        ("per_episode", "returns-order", 0, "should move the weights up to that step"),
        ("episodic_ppo", "returns-order", 0, "in the proportions"),
        ("per_episode", "across-episodes", 0, "the next update's episode"),
        ("episodic_ppo", "across-episodes", 1, "the script itself cut short, by 96%"),
        ("td_actor_critic", "across-episodes", 0, "terminal step"),
        ("batched", "baseline-added", 0, "every weight of the next update"),
        ("td_actor_critic", "baseline-added", 0, "raises that step's weight"),
        ("td_actor_critic", "wrong-bootstrap", 0, "unchanged"),
        ("td_actor_critic", "wrong-bootstrap", 2, "the following step"),
        ("td_actor_critic", "wrong-bootstrap", 3, "and should raise it"),
        ("episodic_ppo", "wrong-clip", 0, "the wrong gradient"),
        ("episodic_ppo", "wrong-clip", 1, "the wrong gradient"),
    ],
)
def test_broken_invariant_is_named_first_with_evidence(style, code, index, expected_text):
    edits = [edits for fault_code, *edits in FAULTS[style] if fault_code == code][index]
    # The terminal steps are probed only in every second episode.
    update_count = 2 if expected_text == "terminal step" else None
    first_fault, *_ = trace_style(style, *edits, update_count=update_count).experiments.findings
    assert first_fault.code == code
    assert expected_text in first_fault.evidence


def test_finding_of_an_experiment_takes_precedence_over_that_of_the_formula():
    verdict = audit_style("manual_update", "theta += ", "theta -= ")
    assert verdict.fit.fault_codes == ["sign"]
    assert verdict.faults == list(verdict.experiments.findings)


def test_wrong_sign_of_ppo_is_not_reported_as_wrong_clip():
    verdict = audit_style("episodic_ppo", "(-objective", "(objective")
    assert [fault.code for fault in verdict.faults] == ["sign"]


@pytest.mark.usefixtures("no_formula")
def test_unsynchronized_copy_does_not_hide_a_leak():
    _, *unsynchronized = FAULTS["episodic_ppo"][-2]
    verdict = audit_style("episodic_ppo", *unsynchronized, " * (not ends[t])", "", update_count=2)
    assert [fault.code for fault in verdict.faults] == ["across-episodes", "stale-old-policy"]
    assert "starts with other weights" in verdict.faults[1].evidence


def test_steps_that_wait_in_a_queue_are_matched():
    queue = "    queue += transitions\n    transitions, queue = queue[:-3], queue[-3:]\n"
    queue += "    if not transitions:\n        continue\n    columns = "
    evidence = trace_style(
        "td_actor_critic", "    columns = ", queue, "optimizer = ", "queue = []\noptimizer = "
    )
    assert not {"unmatched", "reused-steps"} & merge_events(evidence.initial_traces).keys()
    assert (evidence.experiments.findings, evidence.experiments.problem) == ((), "")


@pytest.mark.usefixtures("no_formula")
@pytest.mark.parametrize(
    ("edits", "expected_text"),
    [
        (("torch.manual_seed(seed)", "torch.seed()"), "play different episodes"),
        (("rewards.append(reward)", "rewards.append(float(state[2]) ** 2)"), "do not respond"),
    ],
)
def test_experiments_that_cannot_run_are_named(edits, expected_text):
    verdict = audit_style("per_episode", *edits)
    assert (verdict.faults, verdict.skipped_checks) == ([], ("credit", "episode boundaries"))
    assert expected_text in verdict.experiments.problem


def test_value_shifts_of_adjacent_states_are_not_confused():
    # With this seed, a probe follows directly on the shifted first state of its episode.
    evidence = trace_with_experiments(read_script_source("vector_ppo"), 1010, 3, rerun_seed=1010)
    assert "critic" in evidence.experiments.checks
    assert evidence.experiments.findings == ()
