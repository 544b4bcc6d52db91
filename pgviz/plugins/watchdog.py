"""Detect a call into an environment or user code that does not return, and report its location.

A module that makes such calls declares them with a `__watchdog__` global, set to one of:

- "all_calls": monitor every call from the module, including calls into installed packages.
- "user_calls": monitor a call only while it runs user code, as the module's other calls may be slow.
"""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from pgviz.plugins.user_errors import format_location, locate_in_stack

STALL_SECONDS = 3.0
POLLS_PER_STALL = 6


@contextmanager
def watch_for_stalls(report: Callable[[str], object]) -> Iterator[None]:
    """Call `report` with a message when the current thread stalls, and with "" when the stall ends.

    A second thread polls this thread's stack, so the monitored calls have no overhead.
    """
    stop_event = threading.Event()
    arguments = threading.get_ident(), report, stop_event
    threading.Thread(target=_poll_thread, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def _poll_thread(
    thread_id: int, report: Callable[[str], object], stop_event: threading.Event
) -> None:
    previous_call, poll_count = None, 0
    while not stop_event.wait(STALL_SECONDS / POLLS_PER_STALL):
        stack = _get_monitored_frames(sys._current_frames().get(thread_id))
        call = stack[-1][0] if stack else None
        if call is None or call is not previous_call:
            if poll_count >= POLLS_PER_STALL:
                report("")
            previous_call, poll_count = call, 0
        elif (poll_count := poll_count + 1) == POLLS_PER_STALL:
            report(
                f"A call to {call.f_code.co_name} has not returned "
                f"for over {STALL_SECONDS:g} seconds{format_location(locate_in_stack(stack))}."
            )


def _get_monitored_frames(innermost_frame: FrameType | None) -> list[tuple[FrameType, int]]:
    """Return the frames of the monitored call in progress, innermost first, or [] if there is none."""
    stack: list[tuple[FrameType, int]] = []
    for frame, line in traceback.walk_stack(innermost_frame) if innermost_frame else ():
        scope = frame.f_globals.get("__watchdog__")
        if scope == "all_calls" or (scope == "user_calls" and locate_in_stack(stack)):
            return stack
        stack.append((frame, line))
    return []
