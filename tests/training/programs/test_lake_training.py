"""The training of a program on the lake, and the errors that it reports."""

import gymnasium as gym
import numpy as np
import pytest

from pgviz.lessons.levels.bug.puzzles import load_built_in_programs
from pgviz.training.programs.lake_training import train_program
from pgviz.training.programs.records import STEP_REWARD
from pgviz.worlds.lake import get_env_kwargs
from tests.support.programs import SETTINGS, SOURCE


def get_scores(trace):
    return [checkpoint.mean_score for checkpoint in trace.checkpoints]


def test_first_update_matches_the_closed_form():
    episode = train_program(SOURCE, SETTINGS, 20, 1).checkpoints[0].sample_episode
    rewards, logits = episode.rewards, np.zeros((16, 4))
    returns = [rewards[t:] @ 0.9 ** np.arange(len(rewards) - t) for t in range(len(rewards))]
    for cell, action, weight in zip(episode.trajectory, episode.actions, returns, strict=False):
        logits[cell] += 0.4 * weight * (np.eye(4)[action] - 0.25)
    assert episode.returns == pytest.approx(returns, abs=1e-6)
    assert episode.weights == pytest.approx(returns, abs=1e-6)
    expected_probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert episode.probs_after == pytest.approx(expected_probs, abs=1e-6)


def test_batched_episodes_replay_in_gymnasium():
    puzzle = load_built_in_programs()["batched"].puzzles["argmax"]
    trace = train_program(puzzle.listing.apply_edit(puzzle.known_fix).source, SETTINGS, 20)
    env = gym.make("FrozenLake-v1", **get_env_kwargs(SETTINGS))
    assert len(trace.checkpoints) == 20
    for episode in (checkpoint.last_episode for checkpoint in trace.checkpoints):
        env.reset()
        cells, rewards, terminations = zip(
            *(env.step(action)[:3] for action in episode.actions.tolist()), strict=True
        )
        assert episode.trajectory.tolist() == [0, *cells]
        assert episode.rewards.tolist() == [reward or STEP_REWARD for reward in rewards]
        assert terminations[-1] or len(cells) == SETTINGS.max_steps
        assert episode.weights == pytest.approx(episode.returns - episode.baselines, abs=1e-5)


def test_preview_is_a_prefix_of_the_full_run():
    preview, full_run = (train_program(SOURCE, SETTINGS, 40, count) for count in (5, 20))
    assert get_scores(preview) == get_scores(full_run)[:5]


@pytest.mark.parametrize(
    ("old_code", "new_code", "expected_message"),
    [
        ("returns = [0]", "returns = missing", "line 5): NameError"),
        ("returns = [0]", "while True: pass", "line 5): a loop ran over 200,000 times"),
        ("returns = [0]", "raise SystemExit", "line 5): user code called sys.exit"),
        ("returns = [0]", "break", "must loop over all of play(choose)"),
        ("zeros(16, 4", "zeros(4, 16", "logits must be a tensor of shape (16, 4)"),
        ("return torch", "return 4 + torch", "choose must return one action from 0 to 3"),
        ("-= lr", "-= torch.nan", "logits contains NaN"),
    ],
)
def test_failure_is_reported(old_code, new_code, expected_message):
    trace = train_program(SOURCE.replace(old_code, new_code), SETTINGS, 20)
    assert expected_message in trace.error_message
