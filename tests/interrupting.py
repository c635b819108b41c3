"""Ctrl-C at a chosen one of the points where Python looks for signals."""

import contextlib
import inspect
import sys
import traceback


@contextlib.contextmanager
def interrupting(step, seen, is_a_point):
    """Raise KeyboardInterrupt at point number `step`. Each point passed is added to `seen`, as a code and a line."""

    def watch(frame, event, _):
        if event in ("call", "c_return") and is_a_point(frame, seen):
            seen.append((frame.f_code, frame.f_lineno))
            if len(seen) > step and not _is_finalising(frame):
                raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def _is_finalising(frame):
    """Python drops an exception there, also in closing a generator."""
    is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
    return is_generator or any(each.f_code.co_name == "__del__" for each, _ in traceback.walk_stack(frame))
