"""File paths, change detection, and atomic writes that survive a crash or a full disk."""

import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def make_temporary_path(path: Path) -> Path:
    """Return a unique temporary path in the same directory as `path`."""
    return path.with_name(f".pgviz-{uuid4().hex[:8]}.partial")


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary binary file that replaces `path` after being fully written and synced."""
    # A device or pipe, such as /dev/stdout, cannot be replaced.
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    temporary_path = make_temporary_path(path)
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, contents: bytes) -> None:
    with open_atomically(path) as file:
        file.write(contents)


@contextmanager
def open_csv_writer(path: Path, encoding: str = "utf-8") -> Iterator[Any]:
    """Yield a `csv.writer` whose rows are written atomically to `path`."""
    with open_atomically(path) as file:
        text_stream = io.TextIOWrapper(file, encoding, newline="")
        yield csv.writer(text_stream)
        text_stream.detach()


def escape_formula(text: str) -> str:
    """Return `text`, prefixed with a quote if a spreadsheet would evaluate it as a formula."""
    try:
        float(text)
    except ValueError:
        return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
    return text


def escape_unprintable(text: str) -> str:
    """Escape terminal control codes, and the surrogates of a file name that is not UTF-8."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def format_csv_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return escape_unprintable(escape_formula(value))
    return "" if value is None else f"{value:.12g}"


@contextmanager
def reserve_output_path(subject: str, suffix: str) -> Iterator[Path]:
    """Create an empty file with a unique name in the working directory, and yield its path.

    The file is deleted if the block raises.
    """
    safe_subject = "".join(character if character.isalnum() else "-" for character in subject[:40])
    stem = f"pgviz-{safe_subject}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        path = Path.cwd() / (f"{stem}-{attempt}{suffix}" if attempt > 1 else f"{stem}{suffix}")
        try:
            path.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    try:
        yield path
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def get_asset_path(name: str) -> Path:
    """Return the path of `assets/<name>`. `assets` is in the package directory in a wheel, and in
    the repository root in a checkout.
    """
    package_directory = Path(__file__).parents[1]
    installed_directory = package_directory / "assets"
    return (
        installed_directory if installed_directory.is_dir() else package_directory.parent / "assets"
    ) / name


def expand_home_directory(path: Path) -> Path:
    """Expand `~` in `path`. Shells do not expand a quoted `~`, and cmd.exe never expands `~`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser can raise)


class WatchedFile:
    """A file that is polled for changes to its modification time or size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version = self._read_version()

    def has_changed(self) -> bool:
        """Return whether the file has changed since the previous call."""
        version = self._read_version()
        if version in (None, self._version):
            return False
        self._version = version
        return True

    def _read_version(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except OSError:  # an editor may be replacing the file
            return None
        return status.st_mtime_ns, status.st_size
