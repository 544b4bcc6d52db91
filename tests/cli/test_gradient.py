"""Tests for the `pgviz gradient` command."""

import pytest


def test_gradient_reports_exact_and_sampled_statistics(report):
    result = report("gradient", "--env", "bandit", "--start-p", 0.25, "--samples", 20_000)
    assert result["exact"] == pytest.approx(
        {
            "return": 1.5,
            "gradient": 0.375,
            "mean": 0.375,
            "spread": 2.5 * 0.1875**0.5,
            "best_b": 2.5,
        }
    )
    assert result["sampled"]["wrong_sign"] == pytest.approx(0.75, abs=0.015)
    network_result = report("gradient", "--env", "cartpole", "--samples", 20)
    assert network_result["exact"] is None
    assert network_result["sampled"]["mean_cosine"] > 0.8


def test_gradient_on_the_lake_reports_the_exact_norm_and_bias(report, capsys):
    flags = "--env", "lake", "--method", "actor-critic", "--gae-lambda", 0.5, "--samples", 4
    assert report("gradient", *flags)["exact"] == pytest.approx(
        {"gradient_norm": 0.054446, "relative_bias": 6.0716}, rel=1e-4
    )
    output = capsys.readouterr().out
    assert "6.0716, exact without normalizing" in output
    assert "the critic is untrained" in output


@pytest.mark.parametrize("env", ["lake", "corridor", "cartpole"])
def test_gradient_of_a_saved_run_equals_that_of_a_recomputed_one(report, tmp_path, env):
    flags, path = (
        ("--env", env, "--method", "actor-critic", "--max-steps", 30),
        tmp_path / "a.pgviz",
    )
    report("train", *flags, "--updates", 4, "--save", path)
    saved = report("gradient", "--open", path, "--from-update", 2, "--samples", 4)
    assert saved == report("gradient", *flags, "--from-update", 2, "--samples", 4)
    latest = report("gradient", "--open", path, "--gae-lambda", 0, "--samples", 4)
    assert (saved["updates"], latest["updates"], latest["settings"]["gae_lambda"]) == (2, 4, 0)
    assert latest["critic_error"] != saved["critic_error"]
