"""Folds by index and of windows, expansions and joins."""

import elements
import numpy as np
from check_folds import Fold
from elements import assert_same, fetched
from trial import checks


@checks("reduce_by_index")
def reduces_by_index(t):
    fold = Fold(t, (t.n,), needs_init=True)
    size = int(t.rng.choice([1, 3, 100, 5000, t.n + 1, 600_000]))
    indices = (t.values(np.dtype("u4")) % size).astype(t.choose("indices", ["i8", "i4", "u8"]))
    keywords = {"size": size} if t.choose("size", [False, True]) else {}
    counts = np.bincount(indices.astype(int), minlength=keywords.get("size", 0))
    expected = fold.folded(t.name, fold.x[np.argsort(indices, kind="stable")], np.append(0, np.cumsum(counts)))
    t.gives(expected, t.input(indices), t.input(fold.x), fold.op, **keywords, **fold.keywords, is_computed=True)


@checks("window_reduce")
def reduces_windows(t):
    shape = t.shape()
    fold, axis = Fold(t, shape, takes_init=False), t.choose("axis", [None, None, *range(-1, len(shape))])
    lines = fold.x.ravel() if axis is None else np.moveaxis(fold.x, axis, -1)
    width = 1 + t.position(lines.shape[-1])
    count = max(0, lines.shape[-1] - width + 1)
    # Windows of doubling widths, of which those that the bits of `width` name are joined.
    spans, expected, done = fold.carried(lines), None, 0
    for bit in (1 << k for k in range(width.bit_length())):
        with np.errstate(all="ignore"):
            if width & bit:
                piece = spans[..., done : done + count]
                expected, done = piece if expected is None else fold.combine(expected, piece), done + bit
            spans = fold.combine(spans[..., :-bit], spans[..., bit:])
    expected = expected.astype(fold.widened(lines).dtype)
    expected = expected if axis is None else np.moveaxis(expected, -1, axis)
    t.gives(expected, t.input(fold.x), width, fold.op, axis=axis, is_computed=True)


def all_but_thirds(v, j):
    return v if j % 3 else None


@checks("expand")
def expands(t):
    x = t.values(t.dtype())
    counts = np.diff(np.sort(t.values(np.dtype("u4"), (t.n + 1,)) % (3 * t.n + 1)))
    counts = counts.astype(t.choose("counts", ["i8", "i4", "u8"]))
    expected, ends = np.repeat(x, counts.astype(int)), np.cumsum(counts, dtype=int)
    functions = t.choose("f", [(), (all_but_thirds,)])
    if functions:
        expected = expected[
            (np.arange(len(expected)) - np.repeat(ends - counts.astype(int), counts.astype(int))) % 3 > 0
        ]
    t.gives(expected, t.input(x), t.input(counts), *functions, has_room=True)


@checks("join")
def joins(t):
    keys, how = t.values(t.dtype()), t.choose("how", ["inner", "left"])
    ranks, middle = elements.ranks(keys), t.position(t.n)
    while (np.bincount(ranks[middle:], minlength=t.n)[ranks[:middle]]).sum() > 4 * t.n + 1000:
        middle //= 2
    order = np.argsort(ranks[middle:], kind="stable")
    starts, stops = (np.searchsorted(ranks[middle:][order], ranks[:middle], side) for side in ("left", "right"))
    counts = np.maximum(stops - starts, how == "left")
    i = np.repeat(np.arange(middle), counts)
    at = starts[i] + np.arange(len(i)) - (np.cumsum(counts) - counts)[i]
    found = t.call(t.input(keys[:middle]), t.input(keys[middle:]), how=how)
    assert_same(fetched(found[0]), i)
    assert_same(fetched(found[1]), np.append(order, -1)[np.where(at < stops[i], at, -1)])
