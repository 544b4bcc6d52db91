"""The rules of a marks level: its lake, update, puzzles and moves."""

import json
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from pgviz.learning.policies import CategoricalPolicy, make_mlp
from pgviz.lessons.levels.level import LoadOptions
from pgviz.lessons.levels.marks import reinforce
from pgviz.lessons.levels.marks.lake import Lake, Trajectory, make_uniform_logits, update_logits
from pgviz.lessons.levels.marks.level import MarksLevel, MarksMoves
from pgviz.utils.errors import BadInputError
from pgviz.worlds.simplex import compute_softmax

LEFT, DOWN, RIGHT, UP = range(4)
HOLES = (5, 7, 12)
MAP_ROWS = ["SFFF", "FHFH", "FFFF", "HFFG"]
TABLE = dict.fromkeys(("title", "text", "hint", "why"), "Mark.") | {
    "claims": ["success rate is above 0.5", "episodes is below 9", "episodes is below 5"]
}


def make_level(seed=0, **overrides):
    return MarksLevel.from_table(TABLE | overrides, LoadOptions(seed))


@pytest.mark.parametrize("slip_probability", [0, 0.3])
def test_transitions_equal_those_of_gymnasium(slip_probability):
    env = gym.make("FrozenLake-v1", desc=MAP_ROWS, success_rate=1 - slip_probability).unwrapped
    lake, expected = Lake(HOLES, slip_probability, 12), np.zeros((16, 4, 16))
    for state in lake.ice_states:
        for action, outcomes in env.P[state].items():
            for probability, next_state, *_ in outcomes:
                expected[state, action, next_state] += probability
    assert_allclose(lake.transitions, expected)


def test_success_rate_of_the_uniform_policy_counts_the_shortest_paths():
    assert Lake((), 0, 6).compute_success_rate(make_uniform_logits()) == pytest.approx(20 / 4**6)


def test_sampled_episodes_succeed_at_the_exact_rate():
    lake, rng = Lake(HOLES, 0.3, 12), np.random.default_rng(0)
    logits = 2 * lake.is_progress + rng.normal(size=(16, 4))
    successes = [lake.sample_trajectory(logits, rng).final_reward > 0 for _ in range(2000)]
    assert np.mean(successes) == pytest.approx(lake.compute_success_rate(logits), abs=0.03)


def test_update_equals_an_sgd_step_of_the_torch_policy():
    logits = np.random.default_rng(0).normal(size=(16, 4))
    trajectory = Trajectory((0, 0, 1, 0, 1, 5), (UP, RIGHT, LEFT, RIGHT, DOWN), -0.1)
    marks = (-1, 1, 0, 1, -1)
    policy = CategoricalPolicy(make_mlp(gym.spaces.Discrete(16), (), 4)).double()
    (table,) = policy.parameters()
    table.data = torch.tensor(logits)
    distribution = policy(torch.tensor(trajectory.states[:-1]))
    (
        -(torch.tensor(marks) * distribution.log_prob(torch.tensor(trajectory.actions))).sum()
    ).backward()
    torch.optim.SGD([table], lr=2.5).step()
    assert_allclose(update_logits(logits, trajectory, marks, 2.5), table.detach(), atol=1e-12)


def test_one_mark_gives_the_closed_form_probability():
    logits = update_logits(make_uniform_logits(), Trajectory((0, 1), (RIGHT,), 0), (1,), 2.5)
    assert compute_softmax(logits)[0, RIGHT] == pytest.approx(1 / (1 + 3 * np.exp(-2.5)))


def test_reference_marks_ignore_slips_and_returns_discount_the_final_reward():
    trajectory = Trajectory((0, 1, 0, 1, 5), (DOWN, DOWN, UP, RIGHT), -0.1)
    assert Lake(HOLES, 0.3, 12).compute_reference_marks(trajectory) == (1, -1, -1, 1)
    assert_allclose(trajectory.compute_returns(), [-0.0729, -0.081, -0.09, -0.1])


@pytest.mark.parametrize("seed", range(4))
def test_solution_takes_par_episodes_and_other_answers_earn_nothing(seed):
    level = pickle.loads(pickle.dumps(make_level(seed)))
    (solution,) = level.iter_solutions()
    outcome = level.evaluate_moves(solution)
    assert (outcome.star_count, outcome.score) == (3, level.spec.par)
    assert level.parse_moves(json.loads(json.dumps(level.serialize_moves(solution)))) == solution
    (copied_moves,) = make_level(seed + 1).iter_solutions()
    constant_moves = [MarksMoves(((mark,) * 12,) * 10) for mark in (1, -1)]
    for moves in (level.initial_moves, copied_moves, *constant_moves):
        assert level.evaluate_moves(moves).star_count == 0


def test_alternatives_vary_in_quality():
    level = make_level()
    star_counts = {level.evaluate_moves(moves).star_count for moves in level.iter_alternatives()}
    assert star_counts >= {0, 2, 3}


def test_parse_moves_rejects_impossible_moves():
    level = make_level()
    solution = level.serialize_moves(next(level.iter_solutions()))
    first_marks = solution[0]
    invalid_marks = [[[value, *first_marks[1:]]] for value in (2, True, 1.0, "1", None, [1])]
    for data in (
        None,
        {},
        "up",
        [1],
        [[]],
        [[]] * 99,
        [[*first_marks, 0]],
        [*solution, [0]],
        *invalid_marks,
    ):
        with pytest.raises(BadInputError):
            level.parse_moves(data)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"par": 11}, "par must be at most max_episodes = 10, got 11"),
        ({"hole_count": 9}, "hole.count"),
        ({"slip_probability": 0.5, "target_success_rate": 0.99}, "No puzzle reaches"),
        ({"claims": ["score is above 0"] * 3}, "measure"),
    ],
)
def test_invalid_definition_is_rejected(overrides, message):
    with pytest.raises(BadInputError, match=message):
        make_level(**overrides)


def test_reinforce_curve_stops_at_the_target_or_at_the_episode_limit(monkeypatch):
    puzzle = replace(make_level().puzzle, target_success_rate=0.2)
    rates = reinforce.compute_reinforce_curve(puzzle).success_rates
    assert rates[0] == pytest.approx(puzzle.create_history().success_rates[0])
    assert rates[:-1].max() < 0.2 <= rates[-1]
    monkeypatch.setattr(reinforce, "MAX_EPISODES", 3)
    assert (
        reinforce.compute_reinforce_curve(replace(puzzle, target_success_rate=0.9)).episode_count
        == 3
    )
