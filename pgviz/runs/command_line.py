"""Build the command line that reproduces a run."""

import json
import re
import shlex
import sys
from pathlib import Path

from pgviz.plugins.user_code import is_code_reference
from pgviz.runs.changes import (
    encode_list_diffs,
    find_ineffective_settings,
    format_changes,
    is_change_ineffective,
)
from pgviz.runs.run import Run
from pgviz.settings import Settings, Trait, parsers, select_settings
from pgviz.settings.parsers import format_flag_value
from pgviz.utils.validation import format_flag
from pgviz.worlds.defaults import get_default_settings


def make_arguments(run: Run, update_count: int) -> list[str]:
    """Return the flags that reproduce the first `update_count` updates of `run`, ending with `--paused`."""
    initial_settings = run.initial_settings
    values = initial_settings.model_dump()
    defaults = get_default_settings(initial_settings.env, initial_settings.method).model_dump()
    if values["batch"] != defaults["batch"]:
        defaults["min_steps"] = 0  # passing --batch sets `min_steps` to 0
    for name in filter(values.get, select_settings(Trait.KEYWORD_ARGUMENTS)):
        values[name] = parsers.format_keyword_arguments(json.loads(values[name]))
    for name in find_ineffective_settings(initial_settings, run.changes):
        values.pop(name, None)
    arguments = []
    for name, value in values.items():
        if isinstance(value, bool) and name in Settings.model_fields and value != defaults[name]:
            arguments.append(format_flag(name if value else f"no_{name}"))
        elif name in ("env", "method", "seed") or value != defaults.get(name):
            arguments += [format_flag(name), format_flag_value(value)]
    changes = [
        change
        for change in run.changes
        if not is_change_ineffective(change, initial_settings, run.changes)
    ]
    if changes:
        relative_changes = list(encode_list_diffs(initial_settings, changes))
        arguments += ["--changes", format_changes(relative_changes)]
    return [*arguments, "--from-update", str(update_count), "--paused"]


def make_command_line(run: Run, update_count: int) -> str:
    return _join_command(make_arguments(run, update_count))


def is_within_shell_limit(command: str) -> bool:
    """Return whether `command` is within cmd.exe's 8,191 characters, or Linux's 128 kB per argument."""
    return len(command.encode()) <= (8_000 if sys.platform == "win32" else 100_000)


def make_open_command(run: Run, update_count: int, path: Path) -> str:
    """Return a short command that opens `run` from `path`, with the flags that mark the run's
    custom code as trusted.
    """
    code_settings = [
        (name, getattr(run.get_settings_at(update_count), name))
        for name in select_settings(Trait.IMPORTS_CODE)
    ]
    flags = [
        argument
        for name, value in code_settings
        if is_code_reference(value)
        for argument in (format_flag(name), value)
    ]
    return _join_command(
        ["--open", str(path), *flags, "--from-update", str(update_count), "--paused"]
    )


def _join_command(arguments: list[str]) -> str:
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote, ["pgviz", *arguments]))


def _quote_for_windows(argument: str) -> str:
    """Quote `argument` for both cmd.exe and PowerShell. `argument` must not contain a double quote."""
    return argument if re.fullmatch(r"[\w./:=-]+", argument) else f'"{argument}"'
