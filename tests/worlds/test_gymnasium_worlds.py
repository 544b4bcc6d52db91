"""Tests for the worlds that `pgviz.worlds.get_gymnasium_world` creates."""

import gymnasium as gym
import pytest

from tests.support.builders import WALK, make_configurable_env_settings
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible

GYMNASIUM_ENV_IDS = [
    spec.id
    for spec in gym.registry.values()
    if str(spec.entry_point).startswith(
        ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")
    )
]


@pytest.mark.parametrize("env", [WALK, "bandit"])
def test_goal_setting_overrides_world_goal(report, env):
    goal = {WALK: -8, "bandit": 2.2}[env]
    result = report("train", "--env", env, "--goal", goal, "--until-solved")
    assert result["runs"][0]["solved"]
    assert not report("train", "--env", env, "--updates", result["updates"])["runs"][0]["solved"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("env", GYMNASIUM_ENV_IDS)
def test_gymnasium_env_runs_with_each_method(launch, env):
    pilot = launch(env=env, paused=True, batch=2, max_steps=12, epochs=2)
    for method_index in range(3):
        pilot.press("u", "a")
        if method_index == GYMNASIUM_ENV_IDS.index(env) % 3:  # one layout per env, in rotation
            assert_text_is_legible(pilot.run_frames(2))
    assert (pilot.run.status, pilot.run.update_count) == ("ok", 3)
    assert pilot.app.frame_fetchers[0].attach_frame(pilot.playhead).frame


def test_env_without_step_limit_is_truncated(monkeypatch):
    monkeypatch.setattr("pgviz.training.env_pool.MAX_STEP_LIMIT", 2000)  # shortens the measurement
    episode = make_trained_run(
        1, **make_configurable_env_settings(length=0)
    ).latest_update.episodes[0]
    assert (len(episode), episode.terminated) == (1000, False)
