"""`pgviz challenges`: play, check or verify the levels of a file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pgviz.api.execution import Output, make_progress_bar
from pgviz.api.options import ChallengeOptions, WindowOptions
from pgviz.api.paths import check_distinct_paths
from pgviz.cli.shutdown import ShutdownHandler
from pgviz.lessons.levels.level import LoadOptions
from pgviz.lessons.levels.loader import LevelFile, read_level_file
from pgviz.lessons.levels.submission import compute_student_seed, read_own_submission
from pgviz.lessons.levels.verification import Verification, find_submission_files
from pgviz.lessons.tables import prefix_errors
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import escape_unprintable
from pgviz.utils.terminal import print_stdout
from pgviz.workers.pool import count_usable_cores
lazy from pgviz.api import planning
lazy from pgviz.app.screens.challenges.campaign import Campaign
lazy from pgviz.app.screens.challenges.navigation import open_challenges
lazy from pgviz.app.screens.challenges.submitter import Submitter
lazy from pgviz.cli.level_check import check_levels
lazy from pgviz.cli.window import run_window


def run_challenges(
    path: Path,
    submission_paths: Sequence[Path],
    options: ChallengeOptions,
    window_options: WindowOptions,
) -> int:
    check_distinct_paths({"the level file": path}, options)
    student, submission = options.student, None
    if options.submission:
        check_distinct_paths({"--submission": options.submission}, window_options)
        with prefix_errors(f"--submission {options.submission}"):
            submission = read_own_submission(options.submission, student)
        student = submission.student
    seed = compute_student_seed(student) if student else options.seed
    load_options = LoadOptions(seed, tuple(options.trusted_code), options.run_code)
    level_file = read_level_file(path, load_options)
    level_count = len(level_file.levels)
    if options.level and options.level > level_count:
        raise BadInputError(
            f"--level can be at most {level_count}, the number of levels in this file, "
            f"got {options.level}."
        )
    core_count = options.cores or count_usable_cores()
    if options.check:
        numbers = [options.level] if options.level else range(1, level_count + 1)
        return check_levels(level_file, numbers, seed is None, core_count)
    if options.verify:
        return _verify_submissions(
            level_file, submission_paths, options.level, window_options, core_count
        )
    submitter = (
        Submitter(options.submission, submission) if options.submission and submission else None
    )
    campaign = Campaign(level_file, student, submitter)
    open_screen = partial(open_challenges, campaign=campaign, level=options.level)
    status = run_window(
        planning.make_run_setup({}, (), window_options), window_options, open_screen
    )
    if submitter:
        submitter.write_file()  # retries a write that failed in the window
        print_stdout(f"Hand in {submitter.path.absolute()}")
    return status


def _verify_submissions(
    level_file: LevelFile,
    paths: Sequence[Path],
    level_number: int | None,
    options: WindowOptions,
    core_count: int,
) -> int:
    files = find_submission_files(paths)
    for file in files:
        check_distinct_paths({"a submission": file}, options)
    verification = Verification(level_file, files, level_number - 1 if level_number else None)
    with make_progress_bar(len(verification.replays), "levels") as bar:
        verification.run_replays(core_count, bar.update)
    with ShutdownHandler(()) as shutdown:
        shutdown.write_outputs([Output(options.csv, verification.write_csv)])
        for verdict in verification.verdicts:
            stars = f"{verdict.stars.total()} of {verification.max_star_count} stars"
            status = "verified" if verdict.is_verified else "NOT VERIFIED"
            summary = ", ".join(filter(None, (verdict.student, stars, status)))
            print_stdout(
                escape_unprintable(f"{verdict.path}: {summary}. {verdict.remarks}".strip())
            )
        has_problem = not all(verdict.is_verified for verdict in verification.verdicts)
        return shutdown.finish_command(2 if shutdown.has_write_failure else int(has_problem))
