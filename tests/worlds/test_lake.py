"""Tests for `pgviz.worlds.lake`."""

from tests.support.helpers import make_trained_run


def test_reward_is_one_at_goal_and_minus_one_in_hole():
    episodes = make_trained_run(25, env="lake").latest_update.episodes
    outcomes = {
        (int(episode.final_observation) == 15, episode.score)
        for episode in episodes
        if episode.terminated
    }
    assert outcomes == {(True, 1), (False, -1)}
