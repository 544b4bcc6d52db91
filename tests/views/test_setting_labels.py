"""Tests for `pgviz.views.setting_labels`."""

from pgviz.views.setting_labels import format_setting_change


def test_env_setting_changes_have_short_labels():
    assert format_setting_change("holes", (3,)) == "1 hole"
    assert format_setting_change("holes", (5, 7, 11, 12)) == "default holes"
    assert format_setting_change("reward_shift", 2.0) == "rewards +2"
