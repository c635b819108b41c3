"""Tells a forked child from its parent, without a system call."""

import os

count = 0
"""The number of forks that led to this process since pydpl was imported."""


def _note_fork() -> None:
    global count
    count += 1


os.register_at_fork(after_in_child=_note_fork)
