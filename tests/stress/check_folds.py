"""Reductions, scans and histograms. Every operator is exactly associative on its data, so grouping cannot matter."""

import functools
import operator

import elements
import numpy as np
from elements import assert_same, by_field, fetched, fields
from trial import applied, checks, itself, run_heads, scalar

_ADDABLE = [*elements.REALS, *elements.COMPLEXES, *elements.TUPLES, *map(np.dtype, ("?", "m8[ms]", "i4", "f4"))]


def prefixes(combine, x, heads):
    """Return the inclusive scan of each run, by scanning the totals of pairs and filling in between them."""
    if len(x) < 2:
        return x
    pairs = np.where(heads[1::2], x[1::2], combine(x[:-1:2], x[1::2]))
    result = x.copy()
    result[1::2] = prefixes(combine, pairs, heads[:-1:2] | heads[1::2])
    result[2::2] = np.where(heads[2::2], x[2::2], combine(result[1:-1:2], x[2::2]))
    return result


def turn_and_step(a, b):
    """Composes moves along a line, of which the odd ones also turn round. Every element and its place matter."""
    return a - b if a & 1 else a + b


def plus(a, b):
    return a + b


def _summed(field):
    return field.astype({"b": "i8", "i": "i8", "u": "u8"}.get(field.dtype.kind, field.dtype))


def _carried(field):
    return field.astype("f4") if field.dtype == "f2" else field


def _by_fields(ufunc, a, b):
    if not a.dtype.names:
        return ufunc(a, b)
    return elements.joined([ufunc(*pair) for pair in zip(fields(a), fields(b), strict=True)])


class Fold:
    """An operator, elements for it, perhaps an `init`, and the oracle for all of that."""

    def __init__(self, t, shape, *, needs_init=False, takes_init=True):
        kind = t.choose("op", ["add", "add", "plus", "max", "turn", "latest"])
        dtypes = {"add": _ADDABLE, "latest": elements.ALL, "turn": elements.INTEGERS, "max": elements.REALS}
        dtype = t.dtype(dtypes.get(kind, [*elements.INTEGERS, *elements.FLOATS[1:]]))
        self.is_sum, is_small = kind == "add", kind in ("add", "plus")
        self.x = t.values(dtype, shape, is_small=is_small)
        passes = t.predicate(self.x)
        self.op, self.combine = {
            "add": (operator.add, functools.partial(_by_fields, np.add)),
            "plus": (plus, np.add),
            "max": (max, np.maximum),
            "turn": (turn_and_step, lambda a, b: np.where(a & 1, a - b, a + b)),
            "latest": (lambda a, b: b if passes(b) else a, lambda a, b: np.where(applied(passes, b), b, a)),
        }[kind]
        has_init = takes_init and (t.choose("init", [False, True]) or (needs_init and not self.is_sum))
        self.init = t.one_of(self.x, is_small=is_small) if has_init else None
        self.keywords = {"init": scalar(self.init)} if has_init else {}
        self.may_be_empty = has_init or self.is_sum

    def widened(self, x):
        return by_field(_summed, x) if self.is_sum else x

    def carried(self, x):
        return by_field(_carried, self.widened(x)) if self.is_sum else x

    def _scanned(self, x, offsets):
        """Return the prefixes of the segments, with each one's starting value before it, and where those are."""
        widened, carried = self.widened(x), self.carried(x)
        starts = offsets[:-1].astype(np.int64) + np.arange(len(offsets) - 1)
        is_start = np.zeros(len(x) + len(starts), bool)
        is_start[starts] = True
        padded = np.zeros(len(is_start), carried.dtype)
        padded[~is_start] = carried
        if self.init is not None:
            padded[starts] = self.init
        heads = is_start | np.roll(is_start, 1) if self.init is None else is_start
        with np.errstate(all="ignore"):
            return prefixes(self.combine, padded, heads).astype(widened.dtype), is_start

    def folded(self, name, x, offsets):
        """Return what the algorithm of this name gives for each segment."""
        scanned, is_start = self._scanned(x, np.asarray(offsets))
        is_end = np.roll(is_start, -1)
        return scanned[is_end if "reduce" in name else ~is_end if "exclusive" in name else ~is_start]


@checks(*(prefix + name for prefix in ("", "transform_") for name in ("reduce", "inclusive_scan", "exclusive_scan")))
def folds(t):
    shape, is_reduce = t.shape(), "reduce" in t.name
    fold = Fold(t, shape, needs_init="exclusive" in t.name)
    axis = t.choose("axis", [None, None, *range(-1, len(shape))])
    lines = fold.x.ravel() if axis is None else np.moveaxis(fold.x, axis, -1)
    direction = {} if is_reduce else {"reverse": t.choose("reverse", [False, True])}
    step = -1 if direction.get("reverse") else 1
    lines = lines[..., ::step]
    if is_reduce and not (lines.shape[-1] or fold.may_be_empty):
        return
    offsets = np.arange(int(np.prod(lines.shape[:-1])) + 1) * lines.shape[-1]
    expected = fold.folded(t.name, lines.ravel(), offsets).reshape(lines.shape[:-1] if is_reduce else lines.shape)
    if not is_reduce:
        expected = np.moveaxis(expected[..., ::step], -1, axis or 0)
    arguments = t.input(fold.x), *[itself] * t.name.startswith("transform"), fold.op
    if expected.ndim:
        t.gives(expected, *arguments, axis=axis, **direction, **fold.keywords, is_computed=True)
    else:
        assert_same(fetched(t.call(*arguments, axis=axis, **fold.keywords)), expected, is_computed=True)


@checks("segmented_reduce", "segmented_scan")
def folds_segments(t):
    is_exclusive = t.name == "segmented_scan" and t.choose("exclusive", [False, True])
    fold = Fold(t, (t.n,), needs_init=is_exclusive)
    offsets = t.offsets(t.n, may_be_empty=fold.may_be_empty or t.name == "segmented_scan")
    expected = fold.folded("exclusive" if is_exclusive else t.name, fold.x, offsets)
    keywords = {**fold.keywords, **({"exclusive": True} if is_exclusive else {})}
    t.gives(expected, t.input(fold.x), t.input(offsets), fold.op, **keywords, is_computed=True)


def _runs(t):
    """Return keys, the keywords that compare them, and the offsets of their runs."""
    keys = t.values(t.dtype())[np.cumsum(t.heads(t.n)) - 1]
    eq, equal = t.equality(keys)
    return keys, eq, np.append(np.flatnonzero(run_heads(keys, equal)), t.n)


def _gives_pair(t, keys, values, *arguments, **keywords):
    found_keys, found_values = t.call(*arguments, **keywords)
    assert_same(fetched(found_keys), keys)
    assert_same(fetched(found_values), values, is_computed=True)


@checks("inclusive_scan_by_segment", "exclusive_scan_by_segment")
def scans_runs(t):
    (keys, eq, offsets), fold = _runs(t), Fold(t, (t.n,), needs_init="exclusive" in t.name)
    expected = fold.folded(t.name, fold.x, offsets)
    t.gives(expected, t.input(keys), t.input(fold.x), fold.op, **eq, **fold.keywords, is_computed=True)


@checks("reduce_by_segment")
def reduces_runs(t):
    (keys, eq, offsets), fold = _runs(t), Fold(t, (t.n,), takes_init=False)
    heads, totals = keys[offsets[:-1]], fold.folded(t.name, fold.x, offsets)
    outs = [t.writable(each[::-1], may_be_lazy=False) for each in (heads, totals)]
    keywords = {"out": (outs[0].given, outs[1].given)} if t.choose("out", [False, True]) else {}
    _gives_pair(t, heads, totals, t.input(keys), t.input(fold.x), fold.op, **eq, **keywords)
    for out, expected in zip(outs, (heads, totals), strict=True):
        assert_same(out.contents(), expected if keywords else expected[::-1], is_computed=True)


@checks("unique_by_key")
def keeps_the_heads_of_runs(t):
    (keys, eq, offsets), values = _runs(t), t.values(t.dtype())
    _gives_pair(t, keys[offsets[:-1]], values[offsets[:-1]], t.input(keys), t.input(values), **eq)


@checks("run_length_encode")
def counts_runs(t):
    keys, eq, offsets = _runs(t)
    _gives_pair(t, keys[offsets[:-1]], np.diff(offsets), t.input(keys), **eq)


@checks("reduce_by_key")
def reduces_unsorted_keys(t):
    keys, fold = t.values(t.dtype()), Fold(t, (t.n,), takes_init=False)
    ranks = elements.ranks(keys)
    order, offsets = np.argsort(ranks, kind="stable"), np.append(0, np.cumsum(np.bincount(ranks)))
    totals = fold.folded(t.name, fold.x[order], offsets)
    _gives_pair(t, keys[order][offsets[:-1]], totals, t.input(keys), t.input(fold.x), fold.op)


@checks("histogram")
def counts_bins(t):
    x = t.values(t.dtype([*elements.INTEGERS, *elements.FLOATS[1:]]), t.shape())
    low, high = (-1.5, 2.25) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min // 2, np.iinfo(x.dtype).max // 2)
    count = t.choose("bins", [1, 7, 256, 5000, 40_000])
    if t.choose("edges", [False, True]):
        arguments = (np.sort(t.rng.uniform(low, high, count + 1)),)
    else:
        arguments = count, (float(low), float(high))
    weights = t.rng.integers(-2, 3, x.shape).astype(t.choose("weights", ["f8", "f4", "i8"]))
    if t.choose("weighted", [False, True]):
        expected = np.histogram(x, *arguments, weights=weights)[0]
        t.gives(expected, t.input(x), *arguments, weights=t.input(weights), is_computed=True)
    else:
        t.gives(np.histogram(x, *arguments)[0], t.input(x), *arguments)
