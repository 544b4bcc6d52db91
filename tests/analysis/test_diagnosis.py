"""Tests for `pgviz.analysis.diagnosis`."""

import numpy as np
import pytest
from torch import nn
from torch.distributions import Normal

import pgviz as api
from pgviz.analysis.diagnosis import diagnose_run
from pgviz.records import UpdateMetrics
from pgviz.training import reference_scores
from tests.support.builders import SAMPLE_ENVS, SHIFT, WALK
from tests.support.helpers import make_trained_run


def test_truncation_of_all_episodes_is_diagnosed_with_max_steps_advice(report, capsys):
    flags = "train", "--env", SHIFT, "--batch", 2, "--updates", 1
    result = report(*flags, "--env-kwargs", "length=0")
    assert result["runs"][0]["diagnosis"]["code"] == "cut-off"
    assert "truncated at the limit of 1,000 steps" in (stderr := capsys.readouterr().err)
    assert "--max-steps raises" in stderr
    assert report(*flags, "--max-steps", 1100)["runs"][0]["diagnosis"]["code"] == "cut-off"
    assert "diagnosis" not in report(*flags, "--max-steps", 1300)["runs"][0]


def test_zero_reward_diagnosis_is_shown_in_window(launch):
    pilot = launch(env=SHIFT, env_kwargs={"length": 3, "final_reward": 0}, batch=2, paused=True)
    assert "No reward yet" not in pilot.press("u").get_text()
    assert "No reward yet in 10 episodes" in pilot.press(*"uuuu").get_text()


def make_run_with_scores(scores, noise=0.0, **overrides):
    """Return a trained run whose history is `scores` plus Gaussian noise of std `noise`."""
    run = make_trained_run(1, **{"env": WALK, "batch": 25} | overrides)
    run.history = run.history.copy_prefix(0)
    means = np.array(scores, float) + noise * np.random.default_rng(1).standard_normal(len(scores))
    counts, zeros = np.full(len(means), 25), np.zeros((len(means), 1), np.float32)
    run.history.extend(UpdateMetrics(25 * means[:, None], np.zeros((0, 1)), counts, counts, zeros))
    return run


@pytest.mark.parametrize("env", [WALK, "cartpole"])
def test_score_drop_is_diagnosed_and_noise_is_not(env):
    rising_scores = np.linspace(10, 500, 30).tolist()
    diagnosis = diagnose_run(
        make_run_with_scores([*rising_scores, *[500] * 10, *[20] * 8], noise=5, env=env)
    )
    assert (diagnosis.code, "learning rate" in diagnosis.advice) == ("fell", True)
    assert (
        diagnose_run(make_run_with_scores([*rising_scores, *[480] * 200], noise=40, env=env))
        is None
    )


def test_plateau_advice_suggests_ppo_only_for_other_methods():
    assert "--method ppo" in diagnose_run(make_run_with_scores([-20] * 60, noise=1, goal=-5)).advice
    assert (
        "ppo"
        not in diagnose_run(make_run_with_scores([-20] * 60, noise=1, goal=-5, method="ppo")).advice
    )
    assert diagnose_run(make_run_with_scores(np.linspace(-20, -8, 60), noise=0.5, goal=-5)) is None


def test_near_deterministic_policy_gets_entropy_advice():
    run = make_run_with_scores([-20] * 60, noise=1, goal=-5)
    run.latest_update.picks["typical"].policy_before[:] = 0.999, 0.001
    assert "--entropy" in diagnose_run(run).advice


@pytest.fixture
def small_step_budgets(monkeypatch):
    """Measure the reference scores with an eighth of the default steps."""
    monkeypatch.setattr(reference_scores, "RANDOM_STEP_BUDGET", 1500)
    monkeypatch.setattr(reference_scores, "CONSTANT_STEP_BUDGET", 500)


def get_run_report(name, **settings):
    overrides = {"updates": 40, "batch": 24} | settings
    return api.train(env=f"{SAMPLE_ENVS}:{name}", **overrides).report["runs"][0]


@pytest.mark.usefixtures("small_step_budgets")
def test_frame_stack_is_advised_for_memory_task_and_solves_it():
    run = get_run_report("Password")
    diagnosis = run.get("diagnosis", {})
    assert (diagnosis.get("code"), diagnosis.get("since")) == ("no-better-than-random", 0)
    assert "--frame-stack 2" in diagnosis["advice"]
    assert not any(flag in diagnosis["advice"] for flag in ("ppo", "--entropy"))
    assert run["reference_scores"]["random"] == pytest.approx(0.5, abs=0.04)
    stacked_run = get_run_report("Password", frame_stack=2)
    assert (stacked_run["returns"][-1] > 0.95, "diagnosis" in stacked_run) == (True, False)


@pytest.mark.usefixtures("small_step_budgets")
def test_frame_stack_is_not_advised_for_memoryless_task():
    diagnosis = get_run_report("Lottery").get("diagnosis", {})
    assert diagnosis.get("code") == "no-better-than-random"
    assert "--frame-stack" not in diagnosis["advice"]


@pytest.mark.usefixtures("small_step_budgets")
def test_score_equal_to_constant_policy_is_diagnosed():
    diagnosis = get_run_report("LoadedLottery", updates=60).get("diagnosis", {})
    assert diagnosis.get("code") == "no-better-than-constant"
    assert "“1”" in diagnosis["seen"]


@pytest.mark.usefixtures("small_step_budgets")
def test_plateau_above_reference_scores_is_diagnosed_if_many_episodes_fail():
    diagnosis = get_run_report("TwoLocks", updates=100, lr=0.05).get("diagnosis", {})
    assert diagnosis.get("code") in ("stalled", "stopped-exploring")
    assert "--frame-stack" not in diagnosis["advice"]


@pytest.mark.usefixtures("small_step_budgets")
def test_optimal_constant_action_has_no_diagnosis():
    run = get_run_report("StepCounter", updates=60, lr=0.5)
    assert run["reference_scores"]["constant"] == 1
    assert "diagnosis" not in run


@pytest.mark.usefixtures("small_step_budgets")
def test_clipped_action_fraction_is_reported():
    class OutOfBounds(nn.Linear):
        def forward(self, observations):
            return Normal(0 * super().forward(observations) - 50, 1.0)

    diagnosis = get_run_report("Bakery", policy=OutOfBounds, batch=6).get("diagnosis", {})
    assert diagnosis.get("code") == "clipped-actions"
    assert "100% of the actions" in diagnosis["seen"]


def test_window_measures_reference_scores_and_continues_training(launch):
    pilot = launch(env=f"{SAMPLE_ENVS}:Password", batch=24, speed="turbo").run_frames(46)
    assert "no better than random" in (text := pilot.get_text())
    assert "--frame-stack 2" in text
    assert pilot.run.update_count > 42
    assert np.isfinite(pilot.run.history.returns).all()


def test_rare_payout_on_plateau_is_not_diagnosed_as_fall():
    assert (
        diagnose_run(make_trained_run(100, env="bandit3", start_probs="0.001,0.001,0.998")) is None
    )
