"""The validated types of the flags that name files and directories."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from pgviz.utils.errors import BadInputError
from pgviz.utils.files import expand_home_directory, make_temporary_path
from pgviz.utils.validation import ValidatedModel, format_flag

KNOWN_SUFFIXES = {
    *(".pgviz", ".json", ".csv", ".toml", ".xlsx", ".py", ".ipynb"),
    *(".png", ".mp4", ".gif", ".pdf", ".svg"),
    *(".pt", ".pth", ".pkl", ".npz", ".npy", ".onnx", ".safetensors"),
}
SHAREABLE_FLAG_PAIRS = {"--open", "--save"}, {"--replay", "--report"}


def _check_writable(path: Path) -> Path:
    """Return `path`, or raise `ValueError` if `path` is not writable. An existing file is not modified."""
    try:
        if path.exists():
            path.open("a").close()
        # Outputs are written to a sibling file, then renamed.
        if path.is_file() or not path.exists():
            # `tempfile` is unsuitable because of unbounded retries on Windows.
            temporary_path = make_temporary_path(path.resolve())
            temporary_path.touch(exist_ok=False)
            temporary_path.unlink()
        return path
    except OSError as error:
        raise ValueError(
            f"{str(path)!r:.60} cannot be written: {error.strerror}. Choose another path."
        ) from None


def _check_log_directory(path: Path) -> Path:
    if not find_spec("tensorboard"):
        raise ValueError(
            "--tensorboard requires the tensorboard package. Run `pip install tensorboard`."
        )
    return _check_output_directory(path)


def _check_output_directory(path: Path) -> Path:
    existing_ancestor = next(
        ancestor for ancestor in (path, *path.absolute().parents) if ancestor.exists()
    )
    if not existing_ancestor.is_dir():
        raise ValueError(f"{existing_ancestor} is a file, but a directory is required.")
    _check_writable(existing_ancestor / ".pgviz")
    return path


def require_suffix(*suffixes: str) -> AfterValidator:
    def check_suffix(path: Path) -> Path:
        if path.suffix.lower() not in suffixes:
            raise ValueError(
                f"The file name must end in {' or '.join(suffixes)}, got suffix {path.suffix!r:.60}."
            )
        return path

    return AfterValidator(check_suffix)


def _reject_other_suffixes(format_name: str, suffix: str) -> AfterValidator:
    """Return a validator that rejects a path with any of `KNOWN_SUFFIXES` other than `suffix`."""

    def check_suffix(path: Path) -> Path:
        if path.suffix.lower() in KNOWN_SUFFIXES - {suffix}:
            raise ValueError(
                f"The file name for {format_name} output should end in {suffix}, got {path.suffix!r}."
            )
        return path

    return AfterValidator(check_suffix)


def check_distinct_paths(inputs: Mapping[str, Path], options: ValidatedModel) -> None:
    """Raise `BadInputError` if two paths in `inputs` and `options` are the same file.

    The pairs in `SHAREABLE_FLAG_PAIRS` are exempt.
    """
    paths = {
        **inputs,
        **{format_flag(name): path for name, path in options if isinstance(path, Path)},
    }
    for (name, path), (other_name, other_path) in combinations(paths.items(), 2):
        if {name, other_name} not in SHAREABLE_FLAG_PAIRS and _is_same_file(path, other_path):
            raise BadInputError(
                f"{name} and {other_name} name the same file, {path}. Use different paths."
            )


def _is_same_file(path: Path, other_path: Path) -> bool:
    try:
        return path.samefile(other_path)  # handles links and case-insensitive file systems
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other_path)


InputPath = Annotated[Path, AfterValidator(expand_home_directory)]
OutputPath = Annotated[InputPath, AfterValidator(_check_writable)]
ReportPath = Annotated[OutputPath, _reject_other_suffixes("JSON", ".json")]
CsvPath = Annotated[OutputPath, _reject_other_suffixes("CSV", ".csv")]
SavedRunPath = Annotated[OutputPath, _reject_other_suffixes("saved-run", ".pgviz")]
FigurePath = Annotated[OutputPath, require_suffix(".png", ".svg", ".pdf")]
OutputDirectory = Annotated[InputPath, AfterValidator(_check_output_directory)]
LogDirectory = Annotated[InputPath, AfterValidator(_check_log_directory)]
