"""Resolution of flags into a validated plan: the initial run, and the update or sample count.

This module does not import torch, so invalid input is rejected quickly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pgviz.analysis.report import Replay, read_replay
from pgviz.analysis.sweep_grid import build_grid, normalize_setting_name, validate_varied_settings
from pgviz.api.options import (
    MAX_RUNS,
    MAX_SAMPLES,
    MAX_TOTAL_UPDATES,
    EvaluateOptions,
    GradientOptions,
    RunOptions,
    Sources,
    SweepOptions,
    TrainOptions,
    select_flags,
    validate_flags,
)
from pgviz.lessons.tables import prefix_errors
from pgviz.plugins.user_code import is_code_reference
from pgviz.runs import changes, loading
from pgviz.runs.changes import Change, describe_ineffective_settings, drop_stale_settings
from pgviz.runs.run import MAX_UPDATES, Run
from pgviz.runs.run_tree import RunTree
from pgviz.settings import Settings, Trait, select_settings
from pgviz.settings.declarations import list_user_methods, load_named_methods
from pgviz.utils.errors import BadInputError
from pgviz.utils.terminal import print_stderr
from pgviz.utils.validation import ValidatedModel, format_flag
from pgviz.worlds import find_world
from pgviz.worlds.defaults import get_method_switch_values, make_settings
lazy from pgviz.analysis.sweep import Sweep
lazy from pgviz.workers.pool import count_usable_cores

DEFAULT_UPDATES = 300
MAX_NETWORK_EPISODES = 1_000_000


@dataclass(frozen=True)
class RunSetup:
    """The run to start from: new, replayed from a report, or loaded from a file."""

    run_trees: list[RunTree]
    """The run trees of the command. Training continues in `run_trees[0]`."""
    from_update: int | None = None
    """The update to seek to before training."""
    overrides: Mapping[str, Any] | None = None
    """The settings to change after seeking."""
    update_count: int | None = None
    """The number of updates left in a replayed report."""
    run_count: int = 1
    unused_setting_warnings: Sequence[str] = ()
    """A warning for each explicit setting that has no effect."""
    expected_returns: Sequence[Sequence[float]] = ()
    """For each replayed run, the returns to reproduce, up to the first update that a flag alters."""

    @property
    def first_update(self) -> int:
        return self.run_trees[0].run.update_count if self.from_update is None else self.from_update

    def assign_expected_returns(self, members: Sequence[Run]) -> None:
        """Assign `expected_returns` to `members`, if the total run count equals `len(expected_returns)`."""
        if sum(member.run_count for member in members) != len(self.expected_returns):
            return
        curves = iter(self.expected_returns)
        for member in members:
            # The curves differ in length only if the report was edited.
            rows = zip(*(next(curves) for _ in range(member.run_count)), strict=False)
            member.expected_returns = np.array(list(rows)).reshape(-1, member.run_count)


@dataclass(frozen=True)
class TrainingPlan:
    setup: RunSetup
    run_count: int
    update_count: int
    options: TrainOptions


def plan_training(flags: Mapping[str, Any]) -> TrainingPlan:
    options = validate_flags(TrainOptions, flags)
    setup = make_run_setup(*resolve_settings(flags, options), options)
    _reject_unused_settings(setup.unused_setting_warnings)
    update_count = next(
        count
        for count in (options.updates, setup.update_count, DEFAULT_UPDATES)
        if count is not None
    )
    run_count = options.runs or setup.run_count
    for name in ("save", "export", "open", "from_update"):
        if run_count > 1 and getattr(options, name) is not None:
            raise BadInputError(
                f"{format_flag(name)} requires a single run, got {run_count:,} runs. "
                "Omit --runs, or use --report or --csv."
            )
    if (
        run_count > 1
        and not options.replay
        and setup.run_trees[0].run.initial_settings.draws == "stream"
    ):
        raise BadInputError(
            f"--draws stream requires --runs 1, got --runs {run_count}. "
            "Omit --runs, or add --draws fresh."
        )
    if run_count > MAX_RUNS or run_count * update_count > MAX_TOTAL_UPDATES:
        raise BadInputError(
            f"{run_count:,} runs of {update_count:,} updates exceed the limit of {MAX_RUNS:,} runs "
            f"and {MAX_TOTAL_UPDATES:,} updates in total. Lower --runs or --updates."
        )
    return TrainingPlan(setup, run_count, update_count, options)


def plan_sweep(
    flags: Mapping[str, Any], varied: Sequence[tuple[str, Sequence[Any]]]
) -> tuple[Sweep, SweepOptions]:
    """Return an untrained `Sweep` over the (setting name, values) pairs in `varied`, and the options."""
    options = validate_flags(SweepOptions, flags)
    sources = Sources.from_flags(flags, options)
    for name, values in varied:
        load_named_methods(values if normalize_setting_name(name) == "method" else ())
    fixed_values = select_flags(Settings, _exclude_options(flags, options))
    grid = build_grid(
        validate_varied_settings(varied, fixed_values),
        lambda varied_values: sources.merge_settings({**fixed_values, **varied_values}),
        changes.parse_changes(options.changes),
    )
    run_count = len(grid.combinations) * options.runs
    max_updates = max(min(MAX_UPDATES, MAX_TOTAL_UPDATES // run_count), 1)
    update_count = options.updates or (max_updates if options.steps else DEFAULT_UPDATES)
    if run_count > MAX_RUNS or run_count * update_count > MAX_TOTAL_UPDATES:
        raise BadInputError(
            f"{len(grid.combinations):,} combinations of {options.runs:,} runs of {update_count:,} "
            f"updates exceed the limit of {MAX_RUNS:,} runs and {MAX_TOTAL_UPDATES:,} updates in total. "
            "Lower --runs or --updates, or vary fewer values."
        )
    initial_settings = [combination.initial_settings for combination in grid.combinations]
    if options.runs > 1 and any(settings.draws == "stream" for settings in initial_settings):
        raise BadInputError(
            f"--draws stream requires --runs 1, got --runs {options.runs}. "
            "Add --runs 1 or --draws fresh."
        )
    if (
        options.steps
        and not options.updates
        and any(settings.hold for settings in initial_settings)
    ):
        raise BadInputError(
            f"--steps {options.steps} with --hold requires --updates, because a frozen policy "
            "accumulates no training steps."
        )
    for note in grid.notes:
        print_stderr(note)
    core_count = options.cores or count_usable_cores()
    return Sweep(grid, options.runs, update_count, options.steps, core_count), options


def plan_evaluation(flags: Mapping[str, Any]) -> tuple[RunSetup, EvaluateOptions]:
    options = validate_flags(EvaluateOptions, flags)
    if options.from_update is not None and not options.open:
        raise BadInputError(
            f"--from-update {options.from_update} requires --open with the path of a saved run."
        )
    values, explicit_names = resolve_settings(_exclude_options(flags, options), options)
    run_options = RunOptions.from_values({"open": options.open, "from_update": options.from_update})
    setup = make_run_setup(values, explicit_names, run_options)
    if options.open and "opponent" not in explicit_names:  # self-play's score shows no progress
        setup = replace(setup, overrides={**(setup.overrides or {}), "opponent": "scripted"})
    # Warn instead of raising, because the same settings file may also be used for `train`.
    for name in explicit_names:
        if name not in select_settings(Trait.EVALUATION | Trait.TASK):
            print_stderr(
                f"{format_flag(name)} does not change a score: the setting applies only to training."
            )
    return setup, options


def plan_gradient_sampling(flags: Mapping[str, Any]) -> tuple[RunSetup, int, GradientOptions]:
    """Return the run's setup, the number of estimates to sample, and the options."""
    options = validate_flags(GradientOptions, flags)
    values, explicit_names = resolve_settings(flags, options)
    run_options = RunOptions.from_values({"open": options.open, "from_update": options.from_update})
    setup = make_run_setup(values, explicit_names, run_options)
    _reject_unused_settings(setup.unused_setting_warnings)
    run_settings = setup.run_trees[0].full_run.get_settings_at(setup.first_update)
    settings = run_settings.replace_values(setup.overrides or {})
    is_network = not find_world(settings.env).is_one_parameter
    sample_count = options.samples or (
        200 if is_network else 100_000 if settings.has_closed_form else 20_000
    )
    max_samples = (MAX_NETWORK_EPISODES if is_network else MAX_SAMPLES) // settings.batch
    if sample_count > max_samples:
        raise BadInputError(
            f"--samples can be at most {max_samples:,} in this environment with "
            f"--batch {settings.batch}, got {sample_count:,}. Lower --samples or --batch."
        )
    # Warn instead of raising, because the same settings file may also be used for `train`.
    used_names = select_settings(Trait.UPDATE_STEP) if settings.update == "per-step" else ()
    is_training = options.from_update and not options.open
    for name in () if is_training else explicit_names:
        if name in select_settings(Trait.UPDATE_STEP | Trait.SCHEDULE) and name not in used_names:
            print_stderr(
                f"{format_flag(name)} does not change an estimate: the setting applies only to training."
            )
    return setup, sample_count, options


def resolve_settings(
    flags: Mapping[str, Any], options: ValidatedModel
) -> tuple[dict[str, Any], list[str]]:
    """Return the setting values from `flags` and the `Sources`, and the explicitly set names."""
    return Sources.from_flags(flags, options).merge_settings(select_flags(Settings, flags))


def make_run_setup(
    values: dict[str, Any], explicit_names: Sequence[str], options: RunOptions
) -> RunSetup:
    """Return the `RunSetup` for `options.open`, `options.replay` or a new run, with the settings in
    `values`.
    """
    if options.open and (options.replay or options.changes):
        raise BadInputError(
            f"--open {options.open} cannot be combined with --replay or --changes, because the "
            "file defines the settings and changes. Omit --replay and --changes."
        )
    if options.open:
        return _load_run_setup(options.open, values, explicit_names, options.from_update)
    new_changes = changes.parse_changes(options.changes)
    if options.replay:
        return _make_replay_setup(
            options.replay, values, explicit_names, new_changes, options.from_update
        )
    run = Run(make_settings(values), new_changes)
    warnings = describe_ineffective_settings(
        run.initial_settings, run.changes, explicit_names, new_changes
    )
    return RunSetup([RunTree(run)], options.from_update, unused_setting_warnings=warnings)


def _make_replay_setup(
    path: Path,
    values: dict[str, Any],
    explicit_names: Sequence[str],
    new_changes: Sequence[Change],
    from_update: int | None,
) -> RunSetup:
    replay = read_replay(path)
    with prefix_errors(f"Cannot replay {path}"):
        trusted_code = _list_trusted_code(values)
        # Code that a flag overrides is never imported.
        saved_values = {
            name: value
            for name, value in replay.settings.items()
            if name not in select_settings(Trait.IMPORTS_CODE) or name not in values
        }
        saved_changes = changes.check_changes_trusted(
            [change.to_change() for change in replay.saved_changes], trusted_code
        )
        method = values.get("method")
        if any(
            is_code_reference(change.value) and change.value == method for change in saved_changes
        ):
            # In this case --method marks a saved change's method as trusted, and is not an override.
            values = {name: value for name, value in values.items() if name != "method"}
            saved_values["method"] = replay.settings.get("method")
        # Without a custom method, an unknown setting is a typo and must stay an error.
        if list_user_methods() or set(replay.unread) - set(Settings.get_field_names()):
            saved_values, saved_changes = drop_stale_settings(saved_values, saved_changes)
        # A change at update 0 is an initial setting, so flags take precedence.
        overridden_names = {name.removeprefix("start_") for name in values}  # start_p overrides p
        retained_changes = [
            change
            for change in saved_changes
            if change.update != 0 or change.setting not in overridden_names
        ]
        settings = make_settings(
            changes.check_settings_trusted(saved_values, trusted_code) | values
        )
        run = Run(settings, [*retained_changes, *new_changes])
    update_count = None if replay.updates is None else max(replay.updates - (from_update or 0), 0)
    return RunSetup(
        [RunTree(run)],
        from_update,
        update_count=update_count,
        run_count=len(replay.runs) or 1,
        unused_setting_warnings=describe_ineffective_settings(
            run.initial_settings, run.changes, explicit_names, new_changes
        ),
        expected_returns=_get_expected_returns(replay, saved_changes, run, trusted_code),
    )


def _get_expected_returns(
    replay: Replay, saved_changes: Sequence[Change], run: Run, trusted_code: Sequence[str]
) -> list[list[float]]:
    """Return the returns in `replay`, up to the first update at which the settings of `run` differ."""
    try:
        settings = make_settings(changes.check_settings_trusted(replay.settings, trusted_code))
        original_run = Run(settings, saved_changes)
    except BadInputError:  # the report's settings are valid only with the flags applied
        return []
    if original_run.settings != run.settings:
        return []
    differing_updates = [change.update for change in set(original_run.changes) ^ set(run.changes)]
    return [saved_run.returns[: min(differing_updates, default=None)] for saved_run in replay.runs]


def _load_run_setup(
    path: Path, values: dict[str, Any], explicit_names: Sequence[str], from_update: int | None
) -> RunSetup:
    trusted_code = _list_trusted_code(values)
    world_names = [find_world(str(values.pop("env"))).name] if "env" in values else []
    run_trees = loading.load_run_trees(path, [*trusted_code, *world_names])
    run_trees.sort(key=lambda run_tree: run_tree.run.world.name not in world_names)
    run = run_trees[0].full_run
    if world_names and run.world.name not in world_names:
        raise BadInputError(f"{path} has no run of {world_names[0]}. Omit --env.")
    if from_update is not None and from_update > run.update_count:
        raise BadInputError(
            f"--from-update can be at most {run.update_count:,}, the number of updates in {path}, "
            f"got {from_update:,}."
        )

    saved_settings = (
        run_trees[0].run.settings if from_update is None else run.get_settings_at(from_update)
    )
    method_defaults = (
        get_method_switch_values(saved_settings, str(values["method"]))
        if "method" in values
        else {}
    )
    requested_settings = make_settings(saved_settings.model_dump() | method_defaults | values)
    overrides = {
        name: value for name, value in requested_settings if value != getattr(saved_settings, name)
    }
    if fixed_names := sorted(overrides.keys() & select_settings(Trait.FIXED)):
        name, flag = fixed_names[0], format_flag(fixed_names[0])
        raise BadInputError(
            f"{flag} cannot change in a saved run: expected {getattr(saved_settings, name)!r:.60}, "
            f"got {overrides[name]!r:.60}. Omit {flag}."
        )
    warnings = describe_ineffective_settings(requested_settings, (), explicit_names)
    return RunSetup(run_trees, from_update, overrides, unused_setting_warnings=warnings)


def _list_trusted_code(values: Mapping[str, Any]) -> list[str]:
    """Return the code references in `values` and the user methods, which a saved run or report may
    import.
    """
    names = [name for name in select_settings(Trait.IMPORTS_CODE) if name in values]
    return [*(str(values[name]).strip() for name in names), *list_user_methods()]


def _exclude_options(flags: Mapping[str, Any], options: ValidatedModel) -> dict[str, Any]:
    """Return `flags` without the fields of `options`. A method's hyperparameter may share such a name."""
    return {name: value for name, value in flags.items() if name not in options.get_field_names()}


def _reject_unused_settings(warnings: Sequence[str]) -> None:
    if warnings:
        raise BadInputError(warnings[0])
