"""The CLI commands. Each command validates all input before importing torch, pygame or matplotlib."""

from collections.abc import Mapping, Set
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
lazy import pygame

from pgviz import __version__
from pgviz.api.options import (
    AuditOptions,
    ChallengeOptions,
    EvaluateOptions,
    FigureOptions,
    GradientOptions,
    Sources,
    SweepOptions,
    TourOptions,
    TrainOptions,
    WatchOptions,
    WindowOptions,
    select_flags,
    validate_flags,
)
from pgviz.api.paths import check_distinct_paths
from pgviz.cli.flags import SettingsCommand, SettingsGroup, make_options
from pgviz.plugins import watchdog
from pgviz.settings import Settings, declarations
from pgviz.utils.errors import BadInputError, RunError
from pgviz.utils.files import expand_home_directory, get_asset_path
from pgviz.utils.terminal import print_stderr, print_stdout, reset_notes
from pgviz.utils.validation import ValidatedModel, format_flag
lazy from pgviz.analysis import book
lazy from pgviz.analysis.figures import save_book_figure
lazy from pgviz.analysis.in_process import sample_policy_estimates
lazy from pgviz.analysis.report import make_estimator_report, write_report
lazy from pgviz.analysis.sweep_grid import parse_vary_arguments, split_values
lazy from pgviz.analysis.sweep_results import SweepResults
lazy from pgviz.api import execution, planning
lazy from pgviz.cli.audit import audit_script, audit_submissions, watch_script
lazy from pgviz.cli.challenges import run_challenges
lazy from pgviz.cli.checks import check_published_values
lazy from pgviz.cli.shutdown import ShutdownHandler
lazy from pgviz.cli.summary import print_estimates, print_evaluation
lazy from pgviz.cli.tour import run_tour
lazy from pgviz.cli.window import run_window
lazy from pgviz.lessons.levels.loader import BUILT_IN_LEVELS_FILE
lazy from pgviz.training import jobs

ARGUMENTS_HINT = "The script's own arguments must follow `--`."


@click.group(
    cls=SettingsGroup,
    invoke_without_command=True,
    params=make_options(Settings, Sources, WindowOptions),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
@click.pass_context
def pgviz(context: click.Context, /, **flags: Any) -> int:
    """Watch policy gradients learn. With no command, open the window."""
    if command := context.invoked_subcommand:
        if names := [name for name, value in flags.items() if value is not None]:
            raise BadInputError(
                f"{format_flag(names[0])} must follow the command. Put `{command}` first."
            )
        return 0
    options = validate_flags(WindowOptions, flags)
    setup = planning.make_run_setup(*planning.resolve_settings(flags, options), options)
    _require_pygame_ce()
    return run_window(setup, options)


@pgviz.command("train", cls=SettingsCommand, params=make_options(Settings, Sources, TrainOptions))
def train_policy(**flags: Any) -> int:
    """Train at full speed, without a window. The default is 300 updates."""
    plan = planning.plan_training(flags)
    stall_message = ""

    def record_stall(message: str) -> None:
        nonlocal stall_message
        stall_message = message
        _print_stall_warning(message)

    jobs.import_trainer()  # inside a job, Ctrl-C could leave torch partly imported
    with ShutdownHandler(plan.setup.run_trees) as shutdown:
        training = execution.Training(plan, shutdown.allow_interrupt)
        members = training.members
        with shutdown.capture_errors(), watchdog.watch_for_stalls(record_stall):
            training.train_members()
        if stall_message and shutdown.signal:
            members[0].failure = RunError(stall_message)
        status = shutdown.finish_runs(members, members, training.list_outputs())
    is_solved = all(member.history.is_solved for member in members)
    return status or int(plan.options.until_solved and not is_solved)


@pgviz.command("sweep", cls=SettingsCommand, params=make_options(SweepOptions, Settings, Sources))
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=A,B",
    help="A setting and its values, as in lr=0.001,0.01 or hidden=32,64x64. Repeat --vary for a grid.",
)
def sweep_settings(vary: tuple[str, ...], **flags: Any) -> int:
    """Train every combination of the --vary values in parallel, and rank the combinations."""
    sweep, options = planning.plan_sweep(flags, parse_vary_arguments(vary))
    with ShutdownHandler(()) as shutdown:
        with shutdown.capture_errors():
            execution.run_sweep(sweep, options, lambda: shutdown.signal)
        if error := sweep.input_error:
            raise error
        results = SweepResults(sweep)
        if sweep.has_results:
            shutdown.write_outputs(execution.list_sweep_outputs(results, options))
        print_stdout(results.format_table())
        has_failed = any(cell.status in ("failed", "non-finite") for cell in sweep.cells)
        return shutdown.finish_command(int(has_failed))


@pgviz.command(
    "gradient", cls=SettingsCommand, params=make_options(Settings, Sources, GradientOptions)
)
def sample_gradients(**flags: Any) -> int:
    """Sample gradient estimates at a saved or initial policy, and compare them with exact values."""
    setup, sample_count, options = planning.plan_gradient_sampling(flags)
    run = execution.restore_run(setup)
    snapshot = replace(run.policy_snapshot, p=run.p)
    with execution.make_progress_bar(sample_count, "estimates") as bar:
        estimator = sample_policy_estimates(snapshot, sample_count, bar.update)
    print_estimates(estimator)
    if options.report:
        assert estimator.diagnostics
        report = {
            "status": "ok",
            "settings": run.settings.model_dump(mode="json"),
            "updates": run.update_count,
            **asdict(estimator.diagnostics),
        }
        write_report(report | make_estimator_report(estimator), options.report)
    return 0


@pgviz.command(
    "evaluate", cls=SettingsCommand, params=make_options(Settings, Sources, EvaluateOptions)
)
def evaluate_policy(**flags: Any) -> int:
    """Measure the mean return of a saved or initial policy, without training."""
    setup, options = planning.plan_evaluation(flags)
    jobs.import_trainer()  # before the watchdog starts
    with watchdog.watch_for_stalls(_print_stall_warning):
        run, evaluation = execution.evaluate_run(setup, options)
    report = execution.make_evaluation_report(run, evaluation, options.greedy)
    try:
        if options.report:
            write_report(report, options.report)
    finally:
        print_evaluation(evaluation, report)
    return 0


class ScriptCommand(click.Command):
    """A command whose `arguments` parameter is everything after `--`, which click would discard."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        try:
            remaining_arguments = super().parse_args(ctx, args[:end])
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} {ARGUMENTS_HINT}") from None
        ctx.params["arguments"] = args[end + 1 :]
        return remaining_arguments

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGS]"]


@pgviz.command("audit", cls=ScriptCommand, params=make_options(AuditOptions))
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=Path)
def run_audit(paths: tuple[Path, ...], arguments: list[str], **flags: Any) -> int:
    """Report the update rule and faults of each script, notebook or directory; exit 1 on a fault."""
    options = validate_flags(AuditOptions, flags)
    first_path, *other_paths = (_resolve_audit_path(path, path is paths[0]) for path in paths)
    if other_paths or first_path.is_dir() or options.rubric or options.csv or options.feedback:
        return audit_submissions([first_path, *other_paths], arguments, options)
    return audit_script(_resolve_script_path(first_path, options), arguments, options)


@pgviz.command("watch", params=make_options(WatchOptions))
@click.argument("script", type=click.Path(path_type=Path))
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def run_watch(script: Path, arguments: tuple[str, ...], **flags: Any) -> int:
    """Visualize an unmodified training SCRIPT in the window."""
    options = validate_flags(WatchOptions, flags)
    path = _resolve_script_path(script, options)
    _require_pygame_ce()
    return watch_script(path, arguments, options)


@pgviz.command("figure", params=make_options(FigureOptions))
@click.argument("name", type=click.Choice(["13.1", "13.2"]))
def reproduce_figure(name: str, **flags: Any) -> int:
    """Train the runs of Sutton and Barto's figure NAME, and reproduce the figure."""
    options = validate_flags(FigureOptions, flags)
    experiments, run_groups = book.FIGURES[name], {}
    with execution.make_progress_bar(book.EPISODE_COUNT * len(experiments), "episodes") as bar:
        for experiment in experiments:
            settings = experiment.make_settings(options.update, options.seed)
            run_groups[experiment] = book.train_run_group(settings, options.runs, bar.update)
    save_book_figure(name, run_groups, options.out)
    print_stdout(f"Wrote {options.out}.")
    return 0


@pgviz.command("check")
def run_checks() -> int:
    """Recompute published values with the built-in methods; exit 1 on a mismatch."""
    return check_published_values()


@pgviz.command("tour", params=make_options(TourOptions, WindowOptions))
@click.argument("file", required=False, type=click.Path(path_type=Path))
def play_tour(file: Path | None, **flags: Any) -> int:
    """Play the guided tour, or the lesson in FILE."""
    options = validate_flags(TourOptions, flags)
    path, window_options = _resolve_lesson_arguments(
        file or get_asset_path("tour.toml"), flags, options.headless_flag
    )
    check_distinct_paths({"the lesson": path}, options)
    return run_tour(path, options, window_options)


@pgviz.command("challenges", params=make_options(ChallengeOptions, WindowOptions))
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE] [PATH]...")
def play_challenges(paths: tuple[Path, ...], **flags: Any) -> int:
    """Play the built-in challenges, or the levels in FILE.

    With --verify, each PATH is a submission or a directory of them, and --csv has a row for each.
    """
    options = validate_flags(ChallengeOptions, flags)
    file = get_asset_path(BUILT_IN_LEVELS_FILE)
    submission_paths = [*map(expand_home_directory, paths)]
    if paths and (not options.verify or paths[0].suffix.lower() == ".toml"):
        file = submission_paths.pop(0)
    if options.verify and not submission_paths:
        raise BadInputError("--verify requires a submission or a directory of submissions.")
    if submission_paths and not options.verify:
        raise BadInputError(
            f"Expected one level file, got {len(paths)} paths. Is --verify missing?"
        )
    path, window_options = _resolve_lesson_arguments(
        file, flags, options.headless_flag, {"csv"} if options.verify else set()
    )
    return run_challenges(path, submission_paths, options, window_options)


def _resolve_audit_path(argument: Path, is_first: bool) -> Path:
    """Return the expanded path of `argument`. A later path may be a misplaced script argument."""
    path = expand_home_directory(argument)
    is_script = path.is_file() and (is_first or path.suffix.lower() in (".py", ".ipynb"))
    if not (is_script or path.is_dir()):
        reason = "is not a .py or .ipynb file" if path.exists() else "was not found"
        raise BadInputError(
            f"PATH {str(path)!r} {reason}. Pass a script, a notebook or a directory. {ARGUMENTS_HINT}"
        )
    return path


def _resolve_script_path(script: Path, options: ValidatedModel) -> Path:
    """Return the expanded path of `script`. The file must exist and differ from the paths in `options`."""
    if not (path := expand_home_directory(script)).is_file():
        raise BadInputError(
            f"SCRIPT file not found: {path}. Pass the path of a Python training script."
        )
    check_distinct_paths({"the script": path}, options)
    return path


def _resolve_lesson_arguments(
    file: Path, flags: Mapping[str, Any], headless_flag: str, used_names: Set[str] = frozenset()
) -> tuple[Path, WindowOptions]:
    """Return the expanded path of a lesson or level `file`, and the window options in `flags`.

    `headless_flag` is the given flag that runs the command without a window, or "". It then reads
    only the window options in `used_names`.
    """
    options, path = validate_flags(WindowOptions, flags), expand_home_directory(file)
    if headless_flag and (
        names := sorted(select_flags(WindowOptions, flags).keys() - {"headless", *used_names})
    ):
        raise BadInputError(
            f"{format_flag(names[0])} has no effect with {headless_flag}, because no window is opened."
        )
    check_distinct_paths({"the lesson": path}, options)
    _require_pygame_ce()
    return path, options


def _require_pygame_ce() -> None:
    if not getattr(pygame, "IS_CE", False):
        raise BadInputError(
            "pgviz requires pygame-ce, but the pygame package has overwritten pygame-ce. "
            "Run `pip uninstall -y pygame pygame-ce`, then `pip install pygame-ce`."
        )


def _print_stall_warning(message: str) -> None:
    """Print the watchdog's `message` to stderr. An empty `message` means that the stall has ended."""
    if message:
        print_stderr(f"{message} Press Ctrl-C to abort.")


def run_command_line(arguments: list[str]) -> int:
    """Run the command line in `arguments`, and return the exit status."""
    declarations.clear_user_methods()
    reset_notes()
    try:
        # Load methods before click parses `arguments`, because method hyperparameters are also flags.
        declarations.load_named_methods(_find_flag_values(("--method", "--changes"), arguments))
        for assignment in _find_flag_values(("--vary",), arguments):
            name, _, values = assignment.partition("=")
            declarations.load_named_methods(split_values(values) if name == "method" else ())
        return pgviz.main(arguments, "pgviz", standalone_mode=False)
    except click.Abort:
        return 130
    except click.UsageError as error:
        for method_info in declarations.get_known_methods().values():
            # A method that failed to load declares no flags, so report the load error instead.
            if method_info.error_message:
                return _report_error(method_info.error_message, 2)
        return _report_error(" ".join([*error.format_message().split(), "See --help."]), 2)
    except BadInputError as error:
        return _report_error(str(error), 2)
    except (OSError, RunError) as error:
        return _report_error(str(error), 1)


def _find_flag_values(flags: tuple[str, ...], arguments: list[str]) -> list[str]:
    """Return the values of `flags` in `arguments`, written as `--flag value` or `--flag=value`."""
    separate_values = [value for name, value in pairwise(arguments) if name in flags]
    assignments = (argument.partition("=") for argument in arguments)
    return separate_values + [value for name, _, value in assignments if name in flags]


def _report_error(message: str, exit_status: int) -> int:
    print_stderr(message)
    return exit_status
