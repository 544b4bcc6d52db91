"""Wrap library functions temporarily, and attribute locations to the script instead of the wrappers."""

import copy
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from pgviz.plugins.user_errors import SourceLocation, get_user_file_name, locate_in_stack


class Patch(partial[Any]):
    """`wrapper` bound to `original`. It binds as a method, and is pickled as `original`.

    A vector environment sends the script's own classes to its workers by value.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, self.args


def patch_function(cleanup: ExitStack, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Route calls to `owner.name` to `wrapper(original, *args, **kwargs)` until `cleanup` is closed."""
    original = getattr(owner, name)
    setattr(owner, name, update_wrapper(Patch(wrapper, original), original))
    cleanup.callback(setattr, owner, name, original)


def get_script_location() -> SourceLocation | None:
    """Return the line of user code that is executing, if any."""
    return locate_in_stack(traceback.walk_stack(sys._getframe()))


def show_warning(original: Callable[..., None], *details: Any) -> None:
    """Show a warning at the script's line if torch attributed it to a tracer wrapper."""
    message, category, file, line, *other_arguments = details
    if Path(file).parent == Path(__file__).parent:
        frames = traceback.walk_stack(sys._getframe())
        user_frames = (
            (frame.f_code.co_filename, line_number)
            for frame, line_number in frames
            if get_user_file_name(frame.f_code.co_filename)
        )
        file, line = next(user_frames, (file, line))
    original(message, category, file, line, *other_arguments)
