"""The time to verify a class against a shell loop, and the time to each level's first feedback."""

import os
import tempfile
from pathlib import Path

from benchmarks.actions import measure_key_latency, open_paused_window
from benchmarks.harness import PGVIZ_COMMAND, print_row, start_real_display, time_command
from pgviz.app.app import App
from pgviz.app.loop import TimedKeys
from pgviz.app.screens.challenges.bug.screen import BugLevelScreen
from pgviz.app.screens.challenges.campaign import Campaign
from pgviz.app.screens.challenges.knobs.screen import KnobLevelScreen
from pgviz.app.screens.challenges.navigation import open_challenges
from pgviz.lessons.levels.loader import read_level_file
from pgviz.lessons.levels.submission import Entry, compute_student_seed, update_submission_file
from pgviz.workers.pool import count_usable_cores

SUBMISSION_COUNT = int(os.environ.get("SUBMISSIONS", 30))


def write_submissions(directory: Path, level_count: int) -> list[Path]:
    """Write each student's first solution to the first `level_count` built-in levels."""
    sources, paths = read_level_file().sources[:level_count], []
    for number in range(SUBMISSION_COUNT):
        student = f"Benchmark {number}"
        levels = [source.build_level(compute_student_seed(student)) for source in sources]
        entries = [Entry.from_moves(student, each, next(each.iter_solutions())) for each in levels]
        paths.append(directory / f"{number}.json")
        update_submission_file(paths[-1], student, entries, frozenset())
    return paths


def measure_verification() -> None:
    command = [*PGVIZ_COMMAND, "challenges", "--verify"]
    for level_count in (5, 14):
        with tempfile.TemporaryDirectory() as directory:
            paths = write_submissions(Path(directory), level_count)
            seconds = time_command([*command, directory])
            loop_seconds = sum(time_command([*command, str(path)]) for path in paths)
        print_row(
            f"Verifying {len(paths)} submissions of {level_count} levels on "
            f"{count_usable_cores()} cores, and a shell loop",
            f"{seconds:.0f} s and {loop_seconds:.0f} s: {loop_seconds / seconds:.1f}× sooner",
            "2×",
            loop_seconds >= 2 * seconds,
        )


def has_first_feedback(app: App) -> bool:
    """Return whether a level shows a training result. The other kinds respond in the next frame."""
    if isinstance(app.screen, KnobLevelScreen):
        return len(app.screen.paced_trial.trial.scores) > 1
    return not isinstance(app.screen, BugLevelScreen) or bool(app.screen.player.checkpoints)


def measure_feedback() -> None:
    """Open each level and press Enter, in a real window whose trainer has imported torch."""
    with start_real_display("1920x1080") as workers:
        pilot, campaign = open_paused_window(workers), Campaign(read_level_file())
        for index, level in enumerate(campaign.levels):
            open_challenges(pilot.app, campaign)
            campaign.index = index
            seconds = measure_key_latency(has_first_feedback, pilot, "return return")
            pilot.loop.run(TimedKeys(""), 5)
            slowest_ms = 1000 * max(pilot.loop.work_seconds)
            del pilot.loop.work_seconds[:]
            measured = f"{seconds:.2f} s, slowest frame {slowest_ms:.0f} ms"
            print_row(f"First feedback: {level.spec.title}", measured, "2 s", seconds <= 2)
        pilot.close()
