"""Tests for `pgviz.lessons.levels.rewards`."""

import json
import pickle
import re

import numpy as np
import pytest
import torch

from pgviz.learning.episodes import Episodes
from pgviz.learning.returns import Baseline
from pgviz.lessons.levels.rewards.diagnosis import LakeEpisode, diagnose_policies
from pgviz.lessons.levels.rewards.lake_map import LakeMap, RewardDesign
from pgviz.methods.reinforce import Reinforce
from pgviz.records import Batch, Steps
from pgviz.training.tabular import compute_returns
from pgviz.utils.errors import BadInputError
from tests.support.reward_levels import make_reward_level

LEFT, DOWN, RIGHT, UP = range(4)
MIXED_VALUES = (1, 2, -1, -5, 0, 5)


class TabularPolicy(torch.nn.Module):
    def __init__(self, logits):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.tensor(logits))

    def forward(self, cells):
        return torch.distributions.Categorical(logits=self.logits[cells])


def make_random_trainer(mode, **overrides):
    trainer = make_reward_level(**overrides).create_trainer(RewardDesign(mode, MIXED_VALUES))
    trainer.logits = np.random.default_rng(0).normal(size=trainer.logits.shape)
    return trainer


def make_batch(rollouts, run_index):
    count = rollouts.actions.shape[-1]
    episodes = [LakeEpisode.from_rollouts(rollouts, run_index, index) for index in range(count)]
    return Batch(
        Steps(np.array([[len(episode.actions) for episode in episodes]])),
        np.concatenate([episode.cells[:-1] for episode in episodes]),
        np.concatenate([episode.actions for episode in episodes]),
        np.concatenate([episode.rewards for episode in episodes]),
        final_observations=np.zeros(count),
        terminated=np.zeros(count, bool),
    )


@pytest.mark.parametrize(("mode", "gamma"), [("coins", 1), ("coins", 0.9), ("heights", 0.9)])
def test_update_equals_torch_method(mode, gamma):
    trainer = make_random_trainer(mode, gamma=gamma, step_reward=-0.5, lr=0.7)
    initial_logits, settings = trainer.logits, trainer.settings
    rollouts = trainer.run_update()
    for run_index, logits in enumerate(initial_logits):
        policy = TabularPolicy(logits)
        optimizer = torch.optim.SGD(policy.parameters(), settings.lr)
        method = Reinforce(settings, policy, optimizer, Baseline(settings, None, None), None)
        method.update(Episodes(make_batch(rollouts, run_index)))
        assert trainer.logits[run_index] == pytest.approx(policy.logits.detach().numpy(), abs=1e-9)


def test_coin_pays_on_entry_only():
    mdp = LakeMap(("SFF", "HFG")).make_mdp(RewardDesign("coins", MIXED_VALUES), -1, 1, 9)
    assert mdp.rewards[0].tolist() == [-1, -6, 1, -1]
    assert not mdp.rewards[[3, 5]].any()


@pytest.mark.parametrize("gamma", [1, 0.8])
def test_height_returns_depend_only_on_final_cell_and_length(gamma):
    rollouts = make_random_trainer("heights", gamma=gamma).collect_rollouts()
    final_heights = np.take(MIXED_VALUES, rollouts.cells[-1])
    expected = gamma ** rollouts.is_active.sum(axis=0) * final_heights - MIXED_VALUES[0]
    assert compute_returns(rollouts.rewards, gamma)[0] == pytest.approx(expected)


def test_exact_performance_matches_closed_form():
    level = make_reward_level(map=["SG"], rewards=[[0, 5]], max_steps=3)
    performance = level.create_trainer(level.initial_moves).compute_performance()
    assert performance.success_rates == pytest.approx(1 - 0.75**3)
    assert performance.rewards == pytest.approx(5 * (1 - 0.75**3))


def test_sampled_episodes_match_exact_performance():
    trainer = make_random_trainer("coins", batch=64)
    batches, expected = (
        [trainer.collect_rollouts() for _ in range(60)],
        trainer.compute_performance(),
    )
    success_rates = np.mean([batch.cells[-1] == 5 for batch in batches], axis=(0, 2))
    rewards = np.mean([batch.rewards.sum(axis=0) for batch in batches], axis=(0, 2))
    assert success_rates == pytest.approx(expected.success_rates, abs=0.03)
    assert rewards == pytest.approx(expected.rewards, abs=0.4)


def test_zero_rewards_leave_policy_unchanged():
    trainer = make_reward_level().create_trainer(RewardDesign("coins", (0,) * 6))
    trainer.run_update()
    assert not trainer.logits.any()


@pytest.mark.parametrize(
    ("mode", "values", "actions", "expected"),
    [
        ("coins", (0, 1, 0, 0, 0, 2), {0: RIGHT, 1: LEFT}, r"circles a coin.*\+6, and.*pays \+3\."),
        ("coins", (0, 0, 0, -1, 0, -2), {0: DOWN}, "jumps into a hole: that pays −1, and.*−2"),
        ("coins", (0, 0, 0, 0, 0, 5), {0: UP}, "hides.*no robot ever found it"),
        ("heights", (0, 5, 0, 0, 0, 2), {0: RIGHT, 1: UP}, r"climbs.*\+5, and.*pays \+2\."),
        ("coins", (0,) * 6, {0: RIGHT, 1: RIGHT, 2: DOWN}, r"reaches the star\.$"),
    ],
)
def test_diagnosis_describes_deterministic_policy(mode, values, actions, expected):
    design = RewardDesign(mode, values)
    trainer = make_reward_level().create_trainer(design)
    trainer.logits[:, list(actions), list(actions.values())] = 50
    diagnosis = diagnose_policies(trainer, design, is_solved=False)
    assert re.match(f"In 100% of test episodes the robot {expected}", diagnosis.message)
    assert [episode.run_index for episode in diagnosis.episodes] == [0, 1, 2]


@pytest.mark.parametrize("modes", [["coins"], ["coins", "heights"]])
def test_solution_earns_three_stars_and_initial_design_none(modes):
    level = make_reward_level(modes=modes)
    assert level.evaluate_moves(level.initial_moves).star_count == 0
    assert level.evaluate_moves(next(level.iter_solutions())).star_count == 3


def test_outcome_depends_on_seed_and_survives_pickling():
    level, design = make_reward_level(seed=2**62 - 1), RewardDesign("coins", (0, 0, 0, 0, 0, 1))
    outcome = level.evaluate_moves(design)
    assert pickle.loads(pickle.dumps(level)).evaluate_moves(design) == outcome
    assert make_reward_level(seed=1).evaluate_moves(design) != outcome


def test_answer_is_first_solution_and_not_in_fingerprint():
    level = make_reward_level(answer=[[0, 1, 2], [0, 2, 5]])
    assert next(level.iter_solutions()) == RewardDesign("heights", (0, 1, 2, 0, 2, 5))
    assert level.has_answer  # so that --check requires it to earn three stars
    assert level.fingerprint == make_reward_level().fingerprint


def test_generated_moves_round_trip_through_json():
    level = make_reward_level()
    sample = level.sample_moves(np.random.default_rng(0))
    for design in (sample, *level.iter_solutions(), *level.iter_alternatives()):
        assert level.parse_moves(json.loads(json.dumps(level.serialize_moves(design)))) == design


@pytest.mark.parametrize(
    "data",
    [
        None,
        {"mode": "coins"},
        {"mode": ["coins"], "values": [0] * 6},
        {"mode": "coins", "values": [0] * 7},
        {"mode": "coins", "values": "000000"},
        *({"mode": "coins", "values": [value] * 6} for value in (3, True, 1.0, [0], 10**400)),
    ],
)
def test_impossible_moves_are_rejected(data):
    with pytest.raises(BadInputError):
        make_reward_level().parse_moves(data)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"map": []}, "map"),
        ({"map": ["SF", "G"]}, "equal length"),
        ({"map": ["SFX", "HFG"]}, "one S, one G"),
        ({"map": ["SHF", "HFG"]}, "a path"),
        ({"max_steps": 2}, "at least 3"),
        ({"values": [1, 2]}, "including 0"),
        ({"modes": ["gems"]}, "modes"),
        ({"rewards": [[0, 0]]}, "rewards: Expected 2 rows of 3"),
        ({"answer": [[0, 0, 0], [0, 0, 7]]}, "answer: The value of cell 5"),
        ({"claims": ["reward is above 1"] * 3}, "Unknown measure"),
    ],
)
def test_invalid_definition_is_rejected(overrides, expected):
    with pytest.raises(BadInputError, match=expected):
        make_reward_level(**overrides)
