"""Tests for `pgviz.settings.parsers`."""

import json

import pytest

from pgviz.worlds.defaults import get_reset_values, make_settings


@pytest.mark.parametrize(
    ("raw_value", "holes"), [(" 7, 5,7", (5, 7)), ([3], (3,)), (3, (3,)), ("None", ()), ([], ())]
)
def test_holes_accept_several_formats(raw_value, holes):
    settings = make_settings({"env": "lake", "holes": raw_value})
    assert settings.holes == holes
    assert settings.replace_values(get_reset_values(settings)).holes == (5, 7, 11, 12)


@pytest.mark.parametrize(
    "texts",
    [
        ["map_name=8x8,is_slippery=false"],
        [" map_name = '8x8'  is_slippery=False, "],
        ["map_name=8x8", "is_slippery=false"],
    ],
)
def test_env_kwargs_need_no_quotes(report, texts):
    flags = [argument for text in texts for argument in ("--env-kwargs", text)]
    result = report("train", "--env", "FrozenLake-v1", *flags, "--updates", 1)
    assert json.loads(result["settings"]["env_kwargs"]) == {"map_name": "8x8", "is_slippery": False}
