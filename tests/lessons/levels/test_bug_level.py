"""The rules of a `BugLevel`, and the built-in programs."""

import json
import pickle

import numpy as np
import pytest

from pgviz.lessons.levels.bug.level import BugMoves
from pgviz.lessons.levels.bug.listing import Edit, Line, Listing
from pgviz.lessons.levels.bug.puzzles import load_built_in_programs
from pgviz.lessons.levels.level import LoadOptions
from pgviz.training.programs.checker import find_fault
from pgviz.utils.errors import BadInputError
from tests.support.levels import read_levels
from tests.support.levels import write_levels as write_levels
from tests.support.programs import BUG_LEVEL, LISTING, make_listing_level


@pytest.fixture
def load_level(write_levels):
    return lambda keys=BUG_LEVEL, **options: read_levels(
        write_levels(keys), LoadOptions(**options)
    )[0]


def test_listing_is_parsed_and_edited():
    listing = Listing.from_text("\n  if a:  # a test\n      b = 1\n  | b = 2\n")
    assert listing.lines == (Line(0, "if a:", "a test"), Line(4, "b = 1", "", ("b = 2",)))
    assert listing.apply_edit(Edit(1, 0)).source == "if a:\n    b = 2"


@pytest.mark.parametrize("name", load_built_in_programs())
def test_built_in_program_is_correct_and_no_candidate_is(name):
    program = load_built_in_programs()[name]
    [source] = {p.listing.apply_edit(p.known_fix).source for p in program.puzzles.values()}
    assert find_fault(source, 0.9, program.lr) is None
    puzzle = next(iter(program.puzzles.values()))
    listing = puzzle.listing.apply_edit(puzzle.known_fix)
    for edit in listing.iter_edits():
        assert find_fault(listing.apply_edit(edit).source, 0.9, program.lr), edit
    for puzzle in program.puzzles.values():
        assert find_fault(puzzle.listing.source, 0.9, program.lr) != "error"


def test_stars_and_points_count_fixes_and_wrong_edits(load_level):
    level = load_level()
    first_fix, second_fix = (puzzle.known_fix for puzzle in level.get_puzzles(0))
    wrong_edit = Edit(5, 0)
    for tried_edits, expected in [
        (((),), (0, 0)),
        (((wrong_edit,), (second_fix,)), (1, 2)),
        (((wrong_edit, first_fix), (second_fix,)), (2, 3)),
        (((first_fix,), (second_fix,)), (3, 4)),
    ]:
        outcome = level.evaluate_moves(BugMoves(0, tried_edits))
        assert (outcome.star_count, outcome.score) == expected


def test_puzzles_depend_only_on_the_seed_and_the_attempt_index(load_level):
    level = load_level(seed=1)
    assert pickle.loads(pickle.dumps(level)).get_puzzles(0) == level.get_puzzles(0)
    assert level.get_puzzles(0) not in (level.get_puzzles(1), load_level(seed=2).get_puzzles(0))


def test_generated_moves_survive_serialization(load_level):
    level = load_level()
    random_moves = level.sample_moves(np.random.default_rng(0))
    for moves in (level.initial_moves, random_moves, *level.iter_alternatives()):
        assert level.parse_moves(json.loads(json.dumps(level.serialize_moves(moves)))) == moves


@pytest.mark.parametrize(
    "data",
    [
        None,
        {"deal": 0},
        *({"deal": deal, "edits": [[]]} for deal in (-1, True, 10**30, "0")),
        *({"deal": 0, "edits": rounds} for rounds in ([], [[]] * 3, [0], "a")),
        *(
            {"deal": 0, "edits": [edits]}
            for edits in ([[0, 0]], [[5, 3]], [[5.0, 0]], [[5, True]], [[5, 0]] * 2, ["pass"], [{}])
        ),
        {"deal": 0, "edits": [[[5, 0], [5, 1], [5, 2]]]},
    ],
)
def test_impossible_moves_are_rejected(load_level, data):
    with pytest.raises(BadInputError):
        load_level().parse_moves(data)


def test_listing_requires_run_code_and_no_answer(load_level):
    with pytest.raises(BadInputError, match="--run-code"):
        load_level(make_listing_level())
    level = load_level(make_listing_level(), can_run_code=True)
    [moves] = level.iter_solutions()
    fix = level.get_puzzles(0)[0].listing.get_candidate(moves.tried_edits[0][0])
    assert (fix, level.warnings) == ("loss = -(weights * log_probs).sum()", [])


@pytest.mark.parametrize(
    ("old_code", "new_code", "expected_warning"),
    [("loss = (", "loss = -(", "has no bug"), ("[0]\n    for", "x\n    for", "line 5): NameError")],
)
def test_unsolvable_listing_has_a_warning(load_level, old_code, new_code, expected_warning):
    level = load_level(make_listing_level(LISTING.replace(old_code, new_code)), can_run_code=True)
    assert expected_warning in level.warnings[0]


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        (BUG_LEVEL | {"program": '"batch"'}, "Did you mean 'batched'"),
        (BUG_LEVEL | {"bugs": '"no-stop"'}, "Did you mean 'no-step'"),
        (BUG_LEVEL | {"rounds": "4"}, "rounds can be at most 3"),
        (make_listing_level("a = 1"), "Expected a candidate"),
        (make_listing_level("a = 1\n| a = (\n"), "listing 1: Syntax error in line 1"),
        (make_listing_level("a = 1\n" + "| a = 2\n" * 5), "5 candidates"),
        (make_listing_level("a = 1\n" * 17), "at most 16 lines"),
    ],
)
def test_invalid_level_is_rejected(load_level, keys, expected_message):
    with pytest.raises(BadInputError, match=expected_message):
        load_level(keys, can_run_code=True)
