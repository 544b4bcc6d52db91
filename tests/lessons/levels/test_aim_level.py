"""Tests for `pgviz.lessons.levels.aim`: the updates, their geometry, the stars and the moves."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from pgviz.lessons.levels.aim.level import AimLevel, AimMoves
from pgviz.lessons.levels.aim.rounds import (
    CORNERS,
    LEARNING_RATE,
    Pull,
    Round,
    compute_angle_error,
    project_logits,
)
from pgviz.lessons.levels.level import LoadOptions
from pgviz.records import Parameters
from pgviz.training.agent_factory import get_agent
from pgviz.training.update import run_update
from pgviz.utils.errors import BadInputError
from pgviz.worlds.defaults import make_settings

TABLE = {
    **dict.fromkeys(("title", "text", "hint", "why"), "Aim."),
    "claims": ["hits are above 4", "hits are above 6", "mean error is below 10"],
}
VARIANTS = [
    {"baseline": baseline, "batch": batch}
    for baseline in ("random", "batch", "none")
    for batch in (1, 2, 3, 4)
    if (baseline, batch) != ("batch", 1)
]


def make_level(seed=0, **overrides):
    return AimLevel.from_table(TABLE | overrides, LoadOptions(seed=seed))


def count_stars(level, angles, puzzle_index=0):
    return level.evaluate_moves(AimMoves(puzzle_index, tuple(angles))).star_count


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_round_equals_the_reinforce_update(variant):
    for round_ in make_level(rounds=4, **variant).get_rounds(0):
        values = {"env": "bandit3", "lr": LEARNING_RATE, **variant}
        if variant["baseline"] == "random":
            values |= {"baseline": "constant", "baseline_value": round_.pulls[0].baseline}
        agent = get_agent(settings := make_settings(values))
        theta = round_.logits.astype(np.float32)
        arms = np.array([pull.arm for pull in round_.pulls])
        batch = agent.collect_batch(theta, np.random.default_rng(0))
        batch = replace(batch, actions=arms, rewards=np.array(round_.payouts, float)[arms])
        state = replace(agent.make_initial_state(settings, 1), policy=Parameters.from_theta(theta))
        next_theta = run_update(agent, state, batch, settings)[0].policy.theta
        assert round_.next_logits == pytest.approx(next_theta, abs=1e-5)


@pytest.mark.parametrize(
    ("pulls", "expected_degrees", "expected_length"),
    [
        ([Pull(0, 7, 4)], 90, 0.3),
        ([Pull(0, 1, 4)], 270, 0.3),
        ([Pull(1, 7, 4)], 330, 0.3),
        ([Pull(1, 6, 2), Pull(2, 2, 6)], 0, 0.2 * 3**0.5),
    ],
)
def test_hand_worked_moves_from_the_uniform_policy(pulls, expected_degrees, expected_length):
    round_ = Round(np.zeros(3), np.full(3, 1 / 3), (1, 2, 3), tuple(pulls))
    assert round_.degrees == expected_degrees
    assert abs(round_.end) == pytest.approx(expected_length)


def test_a_nearer_corner_is_a_more_likely_arm():
    for logits in np.random.default_rng(0).normal(size=(50, 3)):
        distances = abs(np.array(CORNERS) - project_logits(logits))
        assert distances.argsort().tolist() == (-logits).argsort().tolist()


@pytest.mark.parametrize("seed", range(4))
def test_one_pull_moves_towards_or_away_from_its_corner(seed):
    rounds = make_level(seed).get_rounds(0)
    is_negative = [round_.pulls[0].weight < 0 for round_ in rounds]
    assert sum(is_negative) == 4
    assert not is_negative[0]
    for round_, is_away in zip(rounds, is_negative, strict=True):
        expected = round_.compute_corner_degrees(round_.pulls[0].arm) + 180 * is_away
        assert compute_angle_error(round_.degrees, expected) <= 10


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_longest_puzzle_is_continuous_and_inside_the_triangle(variant):
    rounds = make_level(rounds=12, **variant).get_rounds(0)
    assert [round_.start for round_ in rounds[1:]] == [round_.end for round_ in rounds[:-1]]
    assert min((round_.end / corner).real for round_ in rounds for corner in CORNERS) > -0.5


@pytest.mark.parametrize("variant", [{}, {"baseline": "batch", "batch": 3}], ids=str)
def test_only_the_solution_of_the_same_puzzle_earns_stars(variant):
    for seed in range(3):
        level = make_level(seed, **variant)
        rounds, solution = level.get_rounds(0), next(level.iter_solutions()).angles
        assert count_stars(level, solution) == 3
        pulled = [round_.compute_corner_degrees(round_.pulls[0].arm) for round_ in rounds]
        best = [round_.compute_corner_degrees(np.argmax(round_.payouts)) for round_ in rounds]
        sampled = level.sample_moves(np.random.default_rng(seed)).angles
        for angles in (level.initial_moves.angles, pulled, best, sampled):
            assert count_stars(level, angles) == 0
        assert count_stars(level, solution, puzzle_index=1) == 0
    other_levels = [make_level(seed, **variant) for seed in range(100, 110)]
    assert sum(count_stars(other, solution) > 0 for other in other_levels) <= 1


@pytest.mark.parametrize(("offset", "expected_stars"), [(9, 3), (-20, 2), (21, 0)])
def test_a_hit_includes_the_tolerance(offset, expected_stars):
    level = make_level()
    angles = tuple((round_.degrees + offset) % 360 for round_ in level.get_rounds(0))
    outcome = level.evaluate_moves(AimMoves(0, angles))
    assert (outcome.star_count, outcome.score) == (expected_stars, abs(offset))


def test_alternatives_vary_and_survive_serialization():
    level = make_level()
    worker_level, star_counts = pickle.loads(pickle.dumps(level)), set()
    for moves in level.iter_alternatives():
        assert level.parse_moves(json.loads(json.dumps(level.serialize_moves(moves)))) == moves
        assert worker_level.evaluate_moves(moves) == level.evaluate_moves(moves)
        star_counts.add(level.evaluate_moves(moves).star_count)
    assert star_counts == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "data",
    [
        None,
        [],
        {"puzzle": 0},
        {"puzzle": 0, "angles": [], "stars": 3},
        *({"puzzle": index, "angles": []} for index in (-1, 10_000, True, "0", 0.0)),
        *({"puzzle": 0, "angles": angles} for angles in ("1", [360], [-1], [1.5], [[1]], [0] * 9)),
    ],
    ids=str,
)
def test_impossible_moves_are_rejected(data):
    with pytest.raises(BadInputError, match="at most 8 integers"):
        make_level().parse_moves(data)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"baseline": "batch"}, "batch of at least 2"),
        ({"baseline": "value"}, "one of random, batch, none"),
        ({"rounds": 13}, "at most 12"),
        ({"tolerance": 0}, "at least 5"),
        ({"claims": ["score is above 1"] * 3}, "Unknown measure"),
    ],
)
def test_invalid_keys_are_reported(overrides, message):
    with pytest.raises(BadInputError, match=message):
        make_level(**overrides)


def test_claims_are_formatted_with_units():
    level = make_level(claims=["hits are above 4", "mean error is below 10", "3 is below hits"])
    assert [level.format_claim(claim) for (claim,) in level.star_claims] == [
        "5 hits in 8 rounds",
        "mean error is below 10°",
        "3 is below hits",
    ]
