"""Tests for `pgviz.settings.model`."""

import pytest

from pgviz.runs.changes import Change
from pgviz.runs.run import Run
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings


@pytest.mark.parametrize(
    ("env", "name", "value", "message"),
    [
        ("lake", "holes", "0", "neither can be a hole"),
        ("lake", "holes", "5,15", "neither can be a hole"),
        ("lake", "holes", "-1", "from 1 to 14"),
        ("corridor", "holes", "none", "requires --env lake"),
        ("CartPole-v1", "pole_length", 1, "requires --env cartpole"),
        ("cartpole", "pole_length", 0, "at least 0.05"),
    ],
)
def test_invalid_task_setting_is_rejected_initially_and_as_change(env, name, value, message):
    with pytest.raises(BadInputError, match=message):
        make_settings({"env": env, name: value})
    with pytest.raises(BadInputError, match=message):
        Run(make_settings({"env": env}), [Change(3, name, value)])
