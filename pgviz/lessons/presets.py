"""Built-in presets, and the precedence of presets, settings files and flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pgviz.lessons.tables import read_toml
from pgviz.runs.changes import check_settings_trusted
from pgviz.settings.corpus import read_corpus
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import expand_home_directory, get_asset_path
from pgviz.utils.validation import format_unknown_name
from pgviz.worlds.defaults import make_settings


@dataclass(frozen=True)
class Preset:
    description: str
    settings: Mapping[str, Any]


@cache
def load_presets() -> dict[str, Preset]:
    """Return the built-in presets by name."""
    tables = read_toml(get_asset_path("presets.toml"))
    return {
        name.replace("_", "-"): Preset(table.pop("about"), table) for name, table in tables.items()
    }


def apply_preset(name: object, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of preset `name`, overridden by `overrides`."""
    if name is None:
        return dict(overrides)
    if preset := load_presets().get(str(name).strip().lower().replace("_", "-")):
        return {**preset.settings, **overrides}
    raise BadInputError(format_unknown_name("preset", str(name), load_presets()))


def merge_settings(
    preset: str | None, path: Path | None, flags: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Merge `preset`, the settings file `path` and `flags`, in increasing order of precedence.

    Return the merged values, and the names that the file or the flags set explicitly.
    """
    values_without_file = apply_preset(preset, flags)
    if path is None:
        return values_without_file, list(flags)
    table = read_toml(path)
    try:
        if not table:
            raise BadInputError(
                "The settings file is empty; expected key = value lines, such as lr = 0.01."
            )
        if "corpus" in table:  # the corpus path is relative to the settings file
            table["sentences"] = read_corpus(
                path.parent / expand_home_directory(Path(str(table.pop("corpus"))))
            )
        check_settings_trusted(
            {name: table[name] for name in table.keys() - flags.keys()}, trusted_names=()
        )
        file_preset = table.pop("preset", None)
        values = apply_preset(preset or file_preset, table | dict(flags))
        make_settings(values)
    except BadInputError as error:
        if error.setting in flags:  # the value is from the command line, not from `path`
            raise
        raise BadInputError(f"{path}: {error}") from None
    return values, list(table | dict(flags))
