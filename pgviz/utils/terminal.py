"""Terminal output that ignores write errors from a closed pipe or a missing console."""

import os
import sys
from collections import deque
from contextlib import suppress
from typing import TextIO

pending_notes: deque[str] = deque(maxlen=8)
"""Notes that have been printed but not yet displayed in the window."""
_printed_notes: set[str] = set()


def print_stdout(text: str) -> None:
    _write_stream(f"{text}\n", sys.stdout)


def print_stderr(text: str) -> None:
    _write_stream(f"pgviz: {text}\n", sys.stderr)


def print_note(text: str) -> None:
    """Print `text` to stderr at most once per command, and append `text` to `pending_notes`."""
    if text not in _printed_notes:
        _printed_notes.add(text)
        pending_notes.append(text)
        print_stderr(text)


def pop_pending_notes() -> list[str]:
    """Remove and return the pending notes."""
    return [pending_notes.popleft() for _ in range(len(pending_notes))]


def reset_notes() -> None:
    _printed_notes.clear()
    pending_notes.clear()


def flush_streams() -> None:
    """Flush stdout and stderr, so that a closed pipe cannot change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        _write_stream("", stream)


def _write_stream(text: str, stream: TextIO | None) -> None:
    if stream is None:  # pythonw has no console
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
