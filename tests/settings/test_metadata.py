"""Tests that the `Metadata` in a setting's declaration is enforced, for every declared setting."""

from contextlib import suppress

import pytest

from pgviz.runs.changes import Change, validate_changes
from pgviz.settings import Settings, Trait, get_metadata, select_settings
from pgviz.utils.errors import BadInputError
from pgviz.worlds import WORLD_NAMES, find_world
from pgviz.worlds.defaults import make_settings

ENVS = (*WORLD_NAMES, "CartPole-v1")
CANDIDATE_VALUES = (2, 0.25, True, "stream", "self", "conv", "good=1", "0/1", "0.2,0.3,0.5")
"""Values of which at least one is valid, and not the default, for each restricted setting."""
RESTRICTED_SETTINGS = [
    name
    for name in Settings.model_fields
    if get_metadata(name).world or get_metadata(name).scope != "any"
]


def make_settings_with(env, name, value):
    """Return settings with `name` set to `value`. The other values allow `--draws stream`."""
    return make_settings({"env": env, "batch": 1, "baseline": "none", name: value})


def find_non_default_value(env, name):
    for value in CANDIDATE_VALUES:
        with suppress(BadInputError):
            if not make_settings_with(env, name, value).is_field_default(name):
                return value
    pytest.fail(f"CANDIDATE_VALUES has no non-default value that --env {env} accepts for {name}")


def is_supported(env, name):
    metadata, world = get_metadata(name), find_world(env)
    if world.make_initial_logits and name in select_settings(Trait.NON_TABULAR):
        return False
    return metadata.world in (None, env) and metadata.scope in world.kinds


@pytest.mark.parametrize("env", ["cartpole", "words"])
def test_change_is_rejected_exactly_for_fixed_settings(env):
    settings = make_settings({"env": env})
    for name in Settings.model_fields:
        changes = [Change(1, name, getattr(settings, name))]
        if name in select_settings(Trait.FIXED) or get_metadata(name).fixed_in == env:
            with pytest.raises(BadInputError, match=r"cannot change during a run"):
                list(validate_changes(settings, changes))
        else:
            assert list(validate_changes(settings, changes)) == changes


@pytest.mark.parametrize("name", RESTRICTED_SETTINGS)
def test_restricted_setting_is_accepted_only_in_its_declared_worlds(name):
    value = find_non_default_value(next(env for env in ENVS if is_supported(env, name)), name)
    for env in ENVS:
        if is_supported(env, name):
            assert not make_settings_with(env, name, value).is_field_default(name)
        else:
            with pytest.raises(BadInputError, match="requires") as error:
                make_settings_with(env, name, value)
            assert error.value.setting == name
