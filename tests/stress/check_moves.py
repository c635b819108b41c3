"""The visit, map, write and select families, against NumPy's indexing."""

import elements
import numpy as np
from elements import assert_permutation, assert_same, fetched
from philox_oracle import permutation
from trial import applied, checks, itself, leading, run_heads, scalar


def _mapping(t, x):
    lead, passes = leading(x.dtype), t.predicate(x)

    def with_verdict(v):
        return passes(v), lead(v)

    return t.choose("f", [itself, lead, passes, with_verdict])


def _indices(t, positions, n):
    dtype = np.dtype(t.choose("indices", ["int64", "int32", "uint32", "uint64"]))
    return (positions - n * (dtype.kind == "i") * t.rng.integers(2, size=positions.shape)).astype(dtype)


def _chosen(t, x):
    """Return the argument that picks elements, a predicate or a value, and which it picks."""
    if t.name.endswith("_if") or "partition" in t.name:
        passes = t.predicate(x)
        return passes, applied(passes, x)
    value = t.one_of(x)
    return scalar(value), x == value


@checks("copy", "reverse_copy", "rotate_copy", "reverse", "rotate")
def permutes(t):
    x, arguments = t.values(t.dtype(), t.shape()), ()
    expected = x.ravel()[::-1] if "reverse" in t.name else x
    if "rotate" in t.name:
        arguments = (t.position(x.size),)
        expected = np.roll(x, -arguments[0])
    if t.name.endswith("copy"):
        t.gives(expected.reshape(x.shape), t.input(x), *arguments)
    else:
        t.leaves(expected, x, *arguments)


@checks("shuffle")
def shuffles(t):
    x, seed = t.values(t.dtype(), t.shape()), int(t.rng.integers(2**64, dtype=np.uint64))
    t.leaves(x.ravel()[permutation(x.size, seed)], x, seed=seed)


@checks("transform")
def transforms(t):
    x = t.values(t.dtype(), t.shape())
    f = _mapping(t, x)
    t.gives(applied(f, x), t.input(x), f)


@checks("transform_if")
def transforms_some(t):
    x = t.values(t.dtype(), t.shape())
    f, (passes, picked) = _mapping(t, x), _chosen(t, x)
    mapped = applied(f, x)
    before = t.values(mapped.dtype, x.shape)
    out = t.writable(before)
    t.call(t.input(x), f, passes, out=out.given)
    assert_same(out.contents(), np.where(picked, mapped, before))


@checks("for_each")
def visits(t):
    x = t.values(t.dtype(), t.shape())
    passes, new = t.predicate(x), t.one_of(x)
    stored = scalar(new)
    t.leaves(np.where(applied(passes, x), new, x), x, lambda v: stored if passes(v) else None)


@checks("fill")
def fills(t):
    x = t.values(t.dtype(), t.shape())
    value = t.one_of(x)
    t.leaves(np.broadcast_to(value, x.shape), x, scalar(value))


@checks("generate")
def generates(t):
    x = t.values(t.dtype([*elements.SCALARS, *elements.RECORDS]), t.shape())
    table = t.values(x.dtype, (x.size,))
    captured = t.placed(table, False).given
    t.leaves(table[::-1], x, lambda i: captured[-1 - i])


@checks("gather")
def gathers(t):
    x = t.values(t.dtype(), (1 + t.position(t.n),))
    positions = t.rng.integers(len(x), size=t.shape())
    t.gives(x[positions], t.input(x), t.input(_indices(t, positions, len(x))))


@checks("scatter")
def scatters(t):
    x = t.values(t.dtype())
    expected = t.values(x.dtype, (t.n + t.position(t.n),))
    out, positions = t.writable(expected), t.rng.permutation(len(expected))[: t.n]
    t.call(t.input(x), t.input(_indices(t, positions, len(expected))), out=out.given)
    expected[positions] = x
    assert_same(out.contents(), expected)


@checks("adjacent_difference")
def differences(t):
    x = t.values(t.dtype([*elements.REALS, *elements.COMPLEXES, *elements.TUPLES[:2]]), t.shape())
    with np.errstate(all="ignore"):
        expected = elements.by_field(lambda f: np.concatenate([f[:1], np.diff(f)]), x.ravel())
    t.gives(expected.reshape(x.shape), t.input(x), is_computed=True)


@checks("replace", "replace_if", "replace_copy", "replace_copy_if")
def replaces(t):
    x = t.values(t.dtype(), t.shape())
    (chooser, picked), new = _chosen(t, x), t.one_of(x)
    if "copy" in t.name:
        t.gives(np.where(picked, new, x), t.input(x), chooser, scalar(new))
    else:
        t.leaves(np.where(picked, new, x), x, chooser, scalar(new))


@checks("swap_ranges")
def swaps(t):
    x = t.values(t.dtype(), t.shape())
    y = t.values(x.dtype, x.shape)
    other = t.writable(y)
    t.leaves(y, x, other.given)
    assert_same(other.contents(), x)


@checks("shift_left", "shift_right")
def shifts(t):
    x = t.values(t.dtype(), t.shape())
    k, expected = t.position(x.size + 1), x.flatten()
    forwards = expected if t.name == "shift_left" else expected[::-1]
    forwards[: max(x.size - k, 0)] = forwards[k:].copy()
    t.leaves(expected, x, k)


def _selection(t, x):
    """Return the arguments of a selection, and the elements that it keeps."""
    if "unique" in t.name:
        eq, equal = t.equality(x)
        return eq.values(), run_heads(x.ravel(), equal)
    chooser, picked = _chosen(t, x)
    return [chooser], picked.ravel() != ("remove" in t.name)


@checks("copy_if", "remove_copy_if", "remove_copy", "unique_copy", "indices_if")
def selects(t):
    x = t.values(t.dtype(), t.shape())
    arguments, kept = _selection(t, x)
    t.gives(np.flatnonzero(kept) if t.name == "indices_if" else x.ravel()[kept], t.input(x), *arguments, has_room=True)


@checks("remove", "remove_if", "unique")
def selects_in_place(t):
    x = t.values(t.dtype())
    (arguments, kept), operand = _selection(t, x), t.writable(x, may_be_lazy=False)
    assert_same(fetched(t.call(operand.given, *arguments)), x[kept])
    assert_same(operand.contents()[: kept.sum()], x[kept])


@checks("partition_copy")
def partitions_a_copy(t):
    x = t.values(t.dtype(), t.shape())
    passes, picked = _chosen(t, x)
    parts = x[picked], x[~picked]
    outs = [t.writable(part[::-1], may_be_lazy=False) for part in parts]
    keywords = {"out": (outs[0].given, outs[1].given)} if t.choose("out", [False, True]) else {}
    for result, out, part in zip(t.call(t.input(x), passes, **keywords), outs, parts, strict=True):
        assert_same(fetched(result), part)
        assert_same(out.contents(), part if keywords else part[::-1])


@checks("partition", "stable_partition")
def partitions(t):
    x = t.values(t.dtype(), t.shape())
    (passes, picked), operand = _chosen(t, x), t.writable(x)
    t.returns(int(picked.sum()), operand.given, passes)
    found, same = operand.contents().ravel(), assert_same if "stable" in t.name else assert_permutation
    same(found[: picked.sum()], x[picked])
    same(found[picked.sum() :], x[~picked])
