"""The `pgviz audit` and `pgviz watch` commands, which trace external training scripts.

Most imports are lazy, so that the script's process starts to import torch as early as possible.
"""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pgviz.api.options import SUBMISSION_TIMEOUT_SECONDS, AuditOptions, WatchOptions
from pgviz.api.paths import check_distinct_paths
from pgviz.auditing.messages import TracerCommands
from pgviz.auditing.process import ScriptProcess
from pgviz.auditing.scratch import FileChanges
from pgviz.auditing.trace_log import LARGE_STEP_COUNT, TraceLog
from pgviz.utils.terminal import print_stderr, print_stdout
lazy from pgviz.analysis.report import write_report
lazy from pgviz.api.execution import Output, make_progress_bar
lazy from pgviz.app.screens.script.screen import ScriptScreen
lazy from pgviz.app.screens.script.session import Script
lazy from pgviz.auditing.diagnosis import compute_verdict
lazy from pgviz.auditing.grading import Grader
lazy from pgviz.auditing.grading.gradebook import Gradebook, assign_feedback_paths
lazy from pgviz.auditing.grading.rubric import Requirement, parse_rubric
lazy from pgviz.auditing.grading.submissions import find_submissions
lazy from pgviz.auditing.report import build_report, describe_file_changes, format_summary
lazy from pgviz.cli.shutdown import ShutdownHandler
lazy from pgviz.cli.window import (
    HEADLESS_SECONDS,
    create_app,
    is_sigterm_close_request,
    make_image_outputs,
    run_frame_loop,
)
lazy from pgviz.lessons.tables import prefix_errors, read_toml
lazy from pgviz.runs.run import Run
lazy from pgviz.runs.run_tree import RunTree
lazy from pgviz.workers.pool import count_usable_cores
lazy from pgviz.worlds.defaults import make_settings


def watch_script(path: Path, arguments: Sequence[str], options: WatchOptions) -> int:
    """Visualize the script at `path` in the window, print the audit and return the exit status.

    The status is nonzero if the script fails. A detected fault does not affect the status.
    """
    seconds = options.seconds
    if options.headless and seconds is None and options.updates is None:
        seconds = HEADLESS_SECONDS
    placeholder_run_trees = [RunTree(Run(make_settings({})))]
    with create_app(placeholder_run_trees, options, should_warm_up=False) as (app, shutdown):
        screen = ScriptScreen(app, Script(path, arguments, options.updates or math.inf))
        app.switch_screen(screen)
        try:
            with run_frame_loop(app, options, shutdown, seconds) as loop:
                with shutdown.capture_errors():
                    loop.flush_pending_input()
                    screen.end_on_last_update()
                    loop.wait_for_frame()
                shutdown.write_outputs(make_image_outputs(loop, options))
        finally:
            for file_changes in (*screen.earlier_file_changes, screen.session.close()):
                _print_file_changes(file_changes)
        trace_log, verdict = screen.session.trace_log, screen.session.compute_final_verdict()
        print_stdout(format_summary(verdict, trace_log))
        # Report a stall, or the output would end with "No fault".
        if screen.session.stall_message and not trace_log.termination:
            print_stdout(screen.session.stall_message)
        report = build_report(verdict, trace_log) | loop.get_timings()
        shutdown.write_outputs([Output(options.report, lambda file: write_report(report, file))])
        status = shutdown.finish_command(2 if verdict.has_failed else 0)
    return (
        int(shutdown.has_write_failure) if is_sigterm_close_request(shutdown, options) else status
    )


def audit_script(script: Path, arguments: Sequence[str], options: AuditOptions) -> int:
    """Trace `script` for up to `options.updates` updates, print the audit and return the exit status."""
    commands = _make_commands(options)
    with (
        closing(ScriptProcess(script, arguments, commands)) as process,
        ShutdownHandler(()) as shutdown,
    ):
        trace_log, timeout_seconds = TraceLog(), options.timeout or math.inf
        for _ in process.receive_updates(trace_log, timeout_seconds, lambda: shutdown.signal):
            if commands.should_stop(trace_log) and trace_log.step_count >= LARGE_STEP_COUNT:
                print_stderr(
                    f"Stopped the script after {trace_log.step_count:,} steps. "
                    "With long rollouts, the analysis can take two minutes."
                )
        _print_file_changes(process.close(trace_log.has_script_finished))
        verdict = compute_verdict(trace_log.copy_evidence())
        print_stdout(format_summary(verdict, trace_log))
        output = Output(
            options.report, lambda path: write_report(build_report(verdict, trace_log), path)
        )
        shutdown.write_outputs([output])
        return shutdown.finish_command(2 if shutdown.has_write_failure else verdict.status)


def audit_submissions(
    paths: Sequence[Path], arguments: Sequence[str], options: AuditOptions
) -> int:
    """Audit and grade the submissions in `paths`, and return the highest exit status."""
    requirements = _read_rubric(options.rubric) if options.rubric else []
    submissions = find_submissions(paths, options.entry, options.feedback)
    for submission in submissions:
        check_distinct_paths({"a submission": submission.path}, options)
    if options.feedback:
        assign_feedback_paths(submissions, options.feedback)  # fail before the audits
    timeout_seconds = options.timeout or SUBMISSION_TIMEOUT_SECONDS
    grader = Grader(requirements, arguments, _make_commands(options), timeout_seconds)
    core_count = options.cores or count_usable_cores()
    with (
        ShutdownHandler(()) as shutdown,
        closing(Gradebook(submissions, requirements)) as gradebook,
    ):
        with (
            shutdown.capture_errors(),
            make_progress_bar(len(submissions), "submissions") as bar,
            closing(
                grader.grade_submissions(submissions, core_count, lambda: shutdown.signal)
            ) as grades,
        ):
            for grade in grades:
                gradebook.add_grade(grade)
                bar.update()
                if bar.disable:  # in a log file
                    print_stderr(
                        f"{len(gradebook)} of {len(submissions)} submissions have finished."
                    )
        if gradebook:
            shutdown.write_outputs(
                [
                    Output(options.csv, gradebook.write_csv),
                    Output(options.report, gradebook.write_report),
                    Output(options.feedback, gradebook.write_feedback),
                ]
            )
        for grade in gradebook:
            print_stdout(gradebook.format_grade(grade, not (options.csv or options.feedback)))
        if unfinished_count := len(submissions) - len(gradebook):
            print_stderr(f"Stopped: {unfinished_count} of {len(submissions)} have no result.")
        status = max((grade.exit_status for grade in gradebook), default=2)
        return shutdown.finish_command(2 if shutdown.has_write_failure else status)


def _print_file_changes(changes: FileChanges) -> None:
    if changes.written or changes.deleted:
        print_stdout(describe_file_changes(changes))


def _make_commands(options: AuditOptions) -> TracerCommands:
    return TracerCommands(
        stop_at=options.updates or math.inf,
        should_stop_on_enough_data=options.updates is None,
        should_stop_without_updates=True,
        stall_timeout_seconds=options.patience,
    )


def _read_rubric(path: Path) -> list[Requirement]:
    document = read_toml(path)
    with prefix_errors(path):
        return parse_rubric(document)
