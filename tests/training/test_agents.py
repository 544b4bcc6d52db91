"""Tests for `pgviz.training.agents`."""

from tests.support.helpers import CONFIGURABLE_ENV_ID


def test_oversized_policy_is_rejected_before_training(pgviz, capsys):
    flags = (
        "--env-kwargs",
        '{"observation": "large_image"}',
        "--batch",
        2,
        "--max-steps",
        1,
        "--updates",
        1,
    )
    assert pgviz("train", "--env", CONFIGURABLE_ENV_ID, *flags) == 2
    assert "above the limit of 40,000,000" in capsys.readouterr().err
