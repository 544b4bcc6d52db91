"""`pgviz.train`, `pgviz.sweep` and `pgviz.audit`, for scripts, tests and notebooks.

The command line shares the submodules: `options` validates flags, `planning` resolves flags into
runs, and `execution` trains the runs. Slow imports are lazy, because every command imports this
package before input validation.
"""

import copy
import inspect
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
lazy import gymnasium as gym
lazy import torch

from pgviz.analysis.sweep_grid import MAX_COMBINATIONS, parse_vary_arguments, split_values
from pgviz.api.options import Sources, SweepOptions, TrainOptions
from pgviz.api.planning import plan_sweep, plan_training
from pgviz.plugins import user_code
from pgviz.runs.run import Run
from pgviz.settings import Settings, Trait, declarations, select_settings
from pgviz.utils.errors import BadInputError
from pgviz.utils.terminal import print_stderr, reset_notes
from pgviz.utils.validation import ValidatedModel, format_unknown_name
lazy from pgviz.analysis.figures import NotebookFigure, plot_learning_curve
lazy from pgviz.analysis.report import make_training_report
lazy from pgviz.analysis.sweep_figure import plot_sweep
lazy from pgviz.analysis.sweep_results import SweepResults
lazy from pgviz.api.execution import Training, format_headline, list_sweep_outputs, run_sweep
lazy from pgviz.auditing.inline import Audit as Audit
lazy from pgviz.learning.devices import use_cpu_by_default
lazy from pgviz.learning.policy_wrapper import UserPolicy
lazy from pgviz.runs import saving
lazy from pgviz.training.agent_factory import clear_agent_cache
lazy from pgviz.training.trainer import clear_user_code_caches, load_policy


class Result:
    """The result of `pgviz.train`, displayed in a notebook as a learning curve."""

    def __init__(self, training: Training) -> None:
        self._members: Sequence[Run] = training.members
        self._run_trees = training.plan.setup.run_trees
        policy = load_policy(self._members[0].policy_snapshot)
        self.policy: torch.nn.Module = copy.deepcopy(
            policy.network if isinstance(policy, UserPolicy) else policy
        )
        """The trained policy: a module that maps a batch of raw observations to an action distribution.

        If the `policy` argument is a custom class, the module is an instance of that class.
        """
        self.policy.zero_grad()
        self._method_title = self._members[0].settings.method_info.title
        self.report: dict[str, Any] = make_training_report(self._members)
        """The contents of the `--report` file."""

    @cached_property
    def returns(self) -> list[Any]:
        """The mean return of each update. If `runs` exceeds 1, a list with one such list per run."""
        curves = [run["returns"] for run in self.report["runs"]]
        return curves[0] if len(curves) == 1 else curves

    def save(self, path: str | Path) -> None:
        """Write the run to `path` as a `.pgviz` file, which `--open` reads."""
        if (run_count := len(self.report["runs"])) > 1:
            raise BadInputError(f"save() requires a single run, got runs={run_count}.")
        validated_path = TrainOptions.from_values({"save": path}).save
        assert validated_path
        saving.save_snapshot(saving.create_snapshot(self._run_trees), validated_path)

    def plot(self) -> NotebookFigure:
        """Return the learning curve as a matplotlib figure, created without pyplot."""
        return plot_learning_curve(self._members, self._method_title)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def __repr__(self) -> str:
        return format_headline(self._members)


def train(**arguments: Any) -> Result:
    """Train a policy and return the `Result`. The results are identical to `pgviz train`.

    `arguments` are the command's flags, spelled with underscores, as Python values or strings. `env`,
    `policy` and `method` may be classes. Raise `ValueError` for invalid input, and `RuntimeError`
    if a run fails.
    """
    with _isolate_global_state():
        training = Training(plan_training(_convert_arguments(arguments, TrainOptions)))
        training.train_members()
        for member in training.members:
            if member.failure:
                raise member.failure
        for output in training.list_outputs():
            if output.path and output.is_permitted():
                output.write(output.path)
        return Result(training)


class SweepResult:
    """The result of `pgviz.sweep`, printed as a ranked table. A notebook also displays the figure."""

    def __init__(self, results: SweepResults) -> None:
        self._results = results
        self.table = results.format_table()
        self.report: dict[str, Any] = results.to_report()
        """The contents of the `--report` file."""
        winners = [cell for cell, entry in results.entries.items() if entry.is_winner]
        self.winner: dict[str, Any] | None = None
        """The varied settings of the best combination, or None if no combination is significantly best."""
        if winners and len(results.verdicts) == 1:
            best_combination = winners[0].combination
            values = {
                name: getattr(best_combination.initial_settings, name)
                for name in best_combination.values
            }
            self.winner = {
                name: user_code.registered_objects.get(value, value)
                for name, value in values.items()
            }

    def plot(self) -> NotebookFigure:
        """Return the `--out` figure as a matplotlib figure."""
        return plot_sweep(self._results)

    def _ipython_display_(self) -> None:
        print(self.table)
        import_module("IPython.display").display(self.plot())  # not a declared dependency

    def __repr__(self) -> str:
        return self.table


def sweep(vary: Mapping[str, Any] | Sequence[str] | str = (), **arguments: Any) -> SweepResult:
    """Train every combination in `vary`, as `pgviz sweep` does.

    For example, `sweep({"lr": [0.001, 0.01]}, env="cartpole")`. `arguments` are named as for
    `train`. Raise `ValueError` for invalid input. A combination that fails is marked as failed in
    the result. After Ctrl-C, the result contains the runs that finished.
    """
    with _isolate_global_state():
        varied = _convert_vary_argument(vary)
        for name, values in varied:
            declarations.load_named_methods(values if name == "method" else ())
        active_sweep, options = plan_sweep(_convert_arguments(arguments, SweepOptions), varied)
        try:
            run_sweep(active_sweep, options, should_stop=lambda: False)
        except KeyboardInterrupt:
            if not active_sweep.has_results:
                raise
            print_stderr("The sweep was interrupted. The result contains only the finished runs.")
        if not active_sweep.has_results:
            failures = (cell.failure for cell in active_sweep.cells if cell.failure)
            if failure := active_sweep.input_error or next(failures, None):
                raise failure
        results = SweepResults(active_sweep)
        for output in list_sweep_outputs(results, options):
            if output.path and active_sweep.has_results:
                output.write(output.path)
        return SweepResult(results)


def audit() -> Audit:
    """Return a context manager that audits the training loop in the `with` block.

    Write `with pgviz.audit() as result:` around the loop, and print `result` afterwards.
    """
    return Audit()


def _convert_vary_argument(
    vary: Mapping[str, Any] | Sequence[str] | str,
) -> list[tuple[str, list[Any]]]:
    """Return `vary` as (setting name, values) pairs."""
    if not isinstance(vary, Mapping):
        return parse_vary_arguments(
            map(str, vary) if isinstance(vary, list | tuple) else [str(vary)]
        )
    varied = []
    for name, values in vary.items():
        if isinstance(values, Mapping) or not isinstance(values, Iterable):
            raise BadInputError(
                f"vary requires a list of values for {name}, such as [0.001, 0.01], "
                f"got {values!r:.60}."
            )
        raw_values = (
            split_values(values)
            if isinstance(values, str)
            else [*islice(values, MAX_COMBINATIONS + 1)]
        )
        if len(raw_values) > MAX_COMBINATIONS:
            raise BadInputError(
                f"vary has too many values for {name}: the limit is {MAX_COMBINATIONS} combinations, "
                f"got at least {len(raw_values)}."
            )
        python_values = (
            value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for value in raw_values
        )
        varied.append((str(name), [_convert_argument(name, value) for value in python_values]))
    return varied


def _convert_argument(name: str, value: Any) -> Any:
    """Return `value` as a flag value. A class, function or environment becomes a registered name."""
    if name not in select_settings(Trait.IMPORTS_CODE) or isinstance(value, str | None):
        return value
    if inspect.isclass(value) or inspect.isfunction(value) or isinstance(value, gym.Env):
        return user_code.register_object(value)
    raise BadInputError(f"{name} must be a name or a class, got a {type(value).__name__} object.")


def _convert_arguments(
    arguments: dict[str, Any], options_model: type[ValidatedModel]
) -> dict[str, Any]:
    """Return `arguments` as flags. Each key must be a field of `Settings`, `Sources` or `options_model`."""
    flags = {name: _convert_argument(name, value) for name, value in arguments.items()}
    declarations.load_named_methods([flags.get("method"), flags.get("changes")])
    valid_names = [*Settings.get_field_names(), *Sources.model_fields, *options_model.model_fields]
    if unknown_names := sorted(flags.keys() - valid_names):
        raise BadInputError(format_unknown_name("setting", unknown_names[0], valid_names))
    return flags


@contextmanager
def _isolate_global_state() -> Iterator[None]:
    """Set torch's default dtype, device and grad mode. On exit, restore these and the global RNG states."""
    caller_dtype = torch.get_default_dtype()
    python_rng_state, numpy_rng_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    clear_user_code_caches()  # a notebook cell may have redefined a class
    reset_notes()
    try:
        torch.set_default_dtype(torch.float32)
        with (
            use_cpu_by_default(),
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        clear_agent_cache()  # closes the cached agents' environments
        torch.set_default_dtype(caller_dtype)
        random.setstate(python_rng_state)
        np.random.set_state(numpy_rng_state)  # noqa: NPY002
