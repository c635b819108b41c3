"""Fixtures that show whether a call took a shortcut."""

import math

import pytest

from pydpl.policies.replay import dispatch
from pydpl.policies.replay.shortcut import UNSUITED, Shortcut


@pytest.fixture
def replays(monkeypatch, backend):
    """A list that grows by one for each call that a shortcut takes on. The policy starts with no shortcuts."""
    taken, run = [], Shortcut.run

    def counted(*arguments):
        taken.append(None)
        result = run(*arguments)
        if result is UNSUITED:
            taken.pop()
        return result

    monkeypatch.setattr(Shortcut, "run", counted)
    monkeypatch.setattr(dispatch, "_PATIENCE", math.inf)  # Whatever earlier tests have called.
    backend._queue.shortcuts.clear()
    backend._queue.misses.clear()
    return taken


@pytest.fixture
def warm(replays):
    """Make a call until it is replayed, which the third must be."""

    def repeat(call):
        call(), call()
        before = len(replays)
        result = call()
        assert len(replays) > before, "the call took no shortcut"
        return result

    return repeat
