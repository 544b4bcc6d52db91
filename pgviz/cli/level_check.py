"""`pgviz challenges --check`: show that each level can be won, but not by guessing."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pgviz.cli.checks import print_check_result
from pgviz.lessons.levels.checking import STUDENT_SEEDS, CheckTask, SeedResult, run_check_task
from pgviz.lessons.levels.level import STAR_COUNT, Level, Outcome
from pgviz.lessons.levels.loader import LevelFile
from pgviz.ui.fonts import find_missing_characters
from pgviz.utils.errors import format_error
from pgviz.utils.terminal import print_stdout
from pgviz.workers.pool import iter_task_results

MAX_IDLE_SUCCESS_RATE = 0.05
"""The fraction of students who may earn a star by doing nothing."""

Finding = tuple[bool, str, Outcome | None]
"""Whether a statement is true, the statement, and an outcome whose claims are printed under it."""


def check_levels(
    level_file: LevelFile, numbers: Sequence[int], has_students: bool, core_count: int
) -> int:
    """Check the levels with `numbers` on their own seed, and if `has_students`, on `STUDENT_SEEDS`.

    Print each level's findings as soon as they are known, and return the exit status.
    """
    seeds = (None, *STUDENT_SEEDS) if has_students else (None,)
    tasks = [
        CheckTask(number, level_file.sources[number - 1], seed)
        for number in numbers
        for seed in seeds
    ]
    pending: dict[int, dict[int | None, SeedResult | Exception]] = {key: {} for key in numbers}
    failure_count = 0
    for task, result in iter_task_results(run_check_task, tasks, core_count):
        pending[task.level_number][task.seed] = result
        while pending and len(pending[number := min(pending)]) == len(seeds):
            level = level_file.levels[number - 1]
            print_stdout(f"{number}. {level.spec.title} ({level.kind_label.lower()})")
            for is_true, statement, outcome in _iter_findings(level, pending.pop(number)):
                print_check_result(is_true, statement)
                failure_count += not is_true
                if outcome:
                    _print_claim_results(level, outcome)
    print_stdout(f"{failure_count} false." if failure_count else "Every level passes.")
    return int(failure_count > 0)


def _iter_findings(
    level: Level[Any], results: Mapping[int | None, SeedResult | Exception]
) -> Iterator[Finding]:
    spec = level.spec
    for warning in level.warnings:
        yield False, warning, None
    if missing_glyphs := find_missing_characters(spec.title + spec.text + spec.hint + spec.why):
        yield False, f"missing glyphs: no font has {missing_glyphs}", None
    finished = {seed: each for seed, each in results.items() if isinstance(each, SeedResult)}
    if errors := [each for each in results.values() if isinstance(each, Exception)]:
        yield False, f"training failed: {format_error(errors[0])}", None
        return
    own = finished.pop(None)
    answer = own.solution_outcomes[0] if level.has_answer else own.best_solution_outcome
    for name, outcome, expected_count in (
        ("doing nothing", own.initial_outcome, 0),
        ("the answer", answer, STAR_COUNT),
    ):
        statement = f"on seed {level.settings.seed}, {name} earns {expected_count} stars"
        is_true = outcome.star_count == expected_count
        yield is_true, statement if is_true else f"{statement}: got {outcome.star_count}", outcome
    if finished:
        yield from _iter_student_findings(level, list(finished.values()))


def _iter_student_findings(level: Level[Any], results: Sequence[SeedResult]) -> Iterator[Finding]:
    count = len(results)
    solved_count = sum(each.best_solution_outcome.star_count == STAR_COUNT for each in results)
    first_count = sum(each.solution_outcomes[0].star_count == STAR_COUNT for each in results)
    statement = f"{solved_count} of {count} students have a three-star answer"
    yield solved_count == count, f"{statement} ({first_count} with the first one tried)", None
    idle_count = sum(each.initial_outcome.star_count > 0 for each in results)
    statement = f"{idle_count} of {count} students earn a star by doing nothing"
    yield idle_count <= MAX_IDLE_SUCCESS_RATE * count, statement, None
    star_counts = [star_count for each in results for star_count in each.random_star_counts]
    success_count, max_rate = sum(map(bool, star_counts)), level.spec.max_random_rate
    statement = f"{success_count} of {len(star_counts)} random answers earn a star"
    is_rare = success_count <= math.ceil(max_rate * len(star_counts))
    yield is_rare, statement if is_rare else f"{statement}: max-random-rate is {max_rate:g}", None


def _print_claim_results(level: Level[Any], outcome: Outcome) -> None:
    for star_count, claim_results in enumerate(outcome.claim_results, 1):
        for result in claim_results:
            label, value = "yes" if result.is_satisfied else "no ", level.format_claim_value(result)
            print_stdout(f"{'*' * star_count:>15} {label}  {result.claim.text} ({value})")
