"""Fixtures that show whether a call found its plan."""

import pytest

from pydpl.policies.calls.dispatch import Algorithm


@pytest.fixture
def slow_calls(monkeypatch):
    """A list that grows for each call that is read by the walk, planned, or run step by step."""
    taken = []

    def counted(method):
        return lambda *arguments: (taken.append(method.__name__), method(*arguments))[1]

    for name in ("_start_unread", "run_at_once"):
        monkeypatch.setattr(Algorithm, name, counted(getattr(Algorithm, name)))
    return taken


@pytest.fixture
def warm(slow_calls):
    """Make a call until its reader is the first to be tried. It must not take the slow way again."""

    def repeat(call):
        call(), call()
        before = slow_calls.count("_start_unread")
        result = call()
        assert slow_calls.count("_start_unread") == before, "the call was read anew"
        return result

    return repeat
