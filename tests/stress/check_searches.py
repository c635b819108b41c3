"""The test and find families, with what they look for put at any position."""

import numpy as np
from trial import applied, checks, first, run_heads, scalar


def _led_by(t, x, flags):
    """Return `x` and `flags` rearranged, so that the first flag is anywhere and not only near the start."""
    order = np.argsort(flags.ravel(), kind="stable")
    t.rng.shuffle(order[t.position(x.size) :])
    return x.ravel()[order].reshape(x.shape), flags.ravel()[order]


@checks("count", "find")
def looks_for_a_value(t):
    x = t.values(t.dtype(), t.shape())
    value = t.one_of(x)
    x, found = _led_by(t, x, x == value)
    t.returns(int(found.sum()) if t.name == "count" else first(found), t.input(x), scalar(value))


@checks("count_if", "find_if", "any_of", "none_of")
def looks_for_a_pass(t):
    x = t.values(t.dtype(), t.shape())
    passes = t.predicate(x)
    x, found = _led_by(t, x, applied(passes, x))
    answers = {"count_if": int(found.sum()), "find_if": first(found), "any_of": bool(found.any())}
    t.returns(answers.get(t.name, not found.any()), t.input(x), passes)


@checks("find_if_not", "all_of", "is_partitioned", "partition_point")
def looks_for_a_failure(t):
    x = t.values(t.dtype(), t.shape())
    passes = t.predicate(x)
    fails = ~applied(passes, x)
    if t.name == "partition_point":
        t.returns(int((~fails).sum()), t.input(np.concatenate([x[~fails], x[fails]])), passes)
        return
    x, fails = _led_by(t, x, fails)
    answers = {"find_if_not": first(fails), "all_of": not fails.any()}
    t.returns(answers.get(t.name, not (fails[:-1] > fails[1:]).any()), t.input(x), passes)


@checks("adjacent_find")
def looks_for_twins(t):
    x = t.values(t.dtype())
    eq, equal = t.equality(x)
    x = x[run_heads(x, equal) | (np.arange(t.n) >= t.position(t.n))]
    t.returns(first(equal(x[:-1], x[1:])), t.input(x), *eq.values())


def near_copy(t, x):
    """Return `x` with another ending, or another length."""
    y = x.copy()
    start = t.position(len(x))
    y[start : start + 3] = t.values(x.dtype, y[start : start + 3].shape, has_nans=False)
    return y[: len(y) - t.rng.choice([0, 0, 1])]


@checks("equal", "mismatch")
def compares(t):
    x = t.values(t.dtype(), has_nans=t.rng.random() < 0.2)
    y, (eq, equal) = near_copy(t, x), t.equality(x)
    position = first(np.append(~equal(x[: len(y)], y), len(y) < len(x)))
    t.returns(position is None if t.name == "equal" else position, t.input(x), t.input(y), *eq.values())


@checks("search", "find_end", "find_first_of")
def looks_for_a_range(t):
    x = t.values(t.dtype())
    start, (eq, equal) = t.position(t.n), t.equality(x)
    y = near_copy(t, x[start : start + t.position(20)])
    if t.name == "find_first_of":
        matches = np.zeros(t.n, bool)
        for i in range(len(y)):
            matches |= equal(x, y[i : i + 1])
    else:
        matches = np.ones(t.n - len(y) + 1, bool)
        for i in range(len(y)):
            matches &= equal(x[i : i + len(matches)], y[i : i + 1])
    last = int(np.flatnonzero(matches)[-1]) if len(y) and matches.any() else None
    t.returns(last if t.name == "find_end" else first(matches), t.input(x), t.input(y), *eq.values())


@checks("search_n")
def looks_for_a_run(t):
    x = t.values(t.dtype())[np.cumsum(t.heads(t.n)) - 1]
    value, (eq, equal) = t.one_of(x), t.equality(x)
    edges = np.flatnonzero(np.diff(equal(x, value), prepend=False, append=False))
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    count = 1 + t.position(lengths.max(initial=0))
    run = first(lengths >= count)
    t.returns(None if run is None else int(starts[run]), t.input(x), count, scalar(value), *eq.values())
