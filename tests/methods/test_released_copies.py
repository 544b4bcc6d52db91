"""Tests that users' copies of previously released method files still run unchanged."""

import shutil

import pytest

from tests.support.helpers import ROOT


@pytest.mark.usefixtures("clean_code_caches")
@pytest.mark.parametrize(
    ("method", "class_name", "flags"),
    [
        ("reinforce", "Reinforce", "--env cartpole --baseline value --entropy 0.01"),
        ("reinforce", "Reinforce", "--update per-step --credit total --lr 0.001"),
        ("ppo", "PPO", "--env cartpole --entropy 0.01"),
    ],
)
def test_released_method_file_matches_built_in_method(report, tmp_path, method, class_name, flags):
    path = shutil.copy(ROOT / f"tests/fixtures/released-{method}.py.txt", tmp_path / "released.py")
    expected, actual = (
        report("train", *flags.split(), "--updates", 4, "--method", name)["runs"][0]["returns"]
        for name in (method, f"{path}:{class_name}")
    )
    assert len(set(expected)) > 1
    assert actual == expected
