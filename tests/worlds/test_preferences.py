"""Tests for `pgviz.worlds.preferences`."""

import torch

from pgviz.worlds import preferences


def test_reward_model_is_bradley_terry_optimum():
    votes = [((0, 0), (1,)), ((2,), (0,)), ((0, 1), ())]
    scores = torch.tensor(preferences.fit_word_scores(votes, 3), requires_grad=True)
    score_differences = torch.stack(
        [scores[list(a)].sum() - scores[list(b)].sum() for a, b in votes]
    )
    (score_differences.sigmoid().log().sum() - scores.square().sum() / 8).backward()
    assert scores.grad.abs().max() < 1e-5
