"""Element types, random values of them, and comparisons that work on all of them.

Every range is one NumPy array here. A range of tuples is an array of records, until it is handed to pydpl.
"""

import numpy as np


def _tuple_of(*dtypes):
    return np.dtype([(f"item{position}", dtype) for position, dtype in enumerate(dtypes)])


INTEGERS = [np.dtype(name) for name in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]
FLOATS = [np.dtype(name) for name in ("f2", "f4", "f8")]
REALS = [*INTEGERS, *FLOATS]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
SCALARS = [*REALS, *COMPLEXES, *map(np.dtype, ("?", "M8[s]", "m8[ms]", "i4", "f4", "i8"))]
TUPLES = [_tuple_of("i4", "f4"), _tuple_of("u1", "i8", "f2"), _tuple_of("f8", "i2", "?", "c8", "u8")]
RECORDS = [
    np.dtype([("tag", "u1"), ("weight", "f8")]),
    np.dtype({"names": ["time", "cell"], "formats": ["f4", "i2"], "offsets": [8, 2], "itemsize": 16}),
]
ALL = [*SCALARS, *TUPLES, *RECORDS]


def is_tuple(dtype):
    return dtype.names is not None and dtype.names[0] == "item0"


def fields(x):
    return [x[name] for name in x.dtype.names] if x.dtype.names else [x]


def joined(columns):
    x = np.empty(columns[0].shape, _tuple_of(*(column.dtype for column in columns)))
    for field, column in zip(fields(x), columns, strict=True):
        field[...] = column
    return x


def unjoined(x):
    """Return an array, or one element, as pydpl and the functions that it is given see it."""
    return tuple(fields(x)) if is_tuple(x.dtype) else x


def fetched(result):
    return joined([np.asarray(each) for each in result]) if isinstance(result, tuple) else np.asarray(result)


def by_field(function, x):
    """Return an array like `x`, whose fields may have other types."""
    if not x.dtype.names:
        return function(x)
    columns = joined([function(field) for field in fields(x)])
    return columns.view([(name, columns.dtype[i]) for i, name in enumerate(x.dtype.names)])


def random_values(rng, dtype, n, *, has_nans=True, is_small=False):
    """Return values of the whole range of the type, or whole numbers so small that all their sums are exact."""
    if dtype.names:
        x = np.zeros(n, dtype)
        for field in fields(x):
            field[...] = random_values(rng, field.dtype, n, has_nans=has_nans, is_small=is_small)
        return x
    if dtype.kind == "c":
        return random_values(rng, np.finfo(dtype).dtype, 2 * n, has_nans=has_nans, is_small=is_small).view(dtype)
    if dtype.kind == "b":
        return rng.random(n) < 0.5
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        x, odd = rng.integers(bounds.min, bounds.max, n, dtype), [bounds.min, bounds.max, 0, 1]
    elif is_small:
        return rng.integers(-2, 3, n).astype(dtype)
    elif dtype.kind == "f":
        x = rng.normal(size=n).astype(dtype)
        odd = [0.0, -0.0, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal, *[np.nan, -np.nan] * has_nans]
    else:
        x, odd = rng.integers(-(2**40), 2**40, n).astype(dtype), [0, *["NaT"] * has_nans]
    is_odd = rng.random(n) < rng.choice([0, 0.001, 0.3])
    x[is_odd] = rng.choice(np.array(odd, dtype), is_odd.sum())
    return x


def is_nan(x):
    return x != x


def ranks(keys):
    """Return integers that are ordered as `np.sort` orders the keys, and equal where the keys tie."""
    rank = np.zeros(keys.size, np.int64)
    for field in fields(keys.ravel()):
        is_complex = field.dtype.kind == "c"
        for column in (is_nan(field.real), is_nan(field.imag), field.real, field.imag) if is_complex else (field,):
            distinct, inverse = np.unique(column, return_inverse=True)
            rank = np.unique(rank * len(distinct) + inverse, return_inverse=True)[1] if rank.any() else inverse
    return rank.reshape(keys.shape)


def _bits(x):
    """Return arrays of unsigned integers that between them hold every bit of each element."""
    parts = [part for f in fields(x) for part in ((f.real, f.imag) if f.dtype.kind == "c" else (f,))]
    return [part.astype(part.dtype.newbyteorder("=")).view(f"u{part.itemsize}") for part in parts]


def _types(x):
    return [field.dtype.newbyteorder("=") for field in fields(x)]


def assert_same(found, expected, *, is_computed=False):
    """Require equal shapes, types and bits. Where the values are computed, any NaN or zero is as good as another."""
    assert (found.shape, _types(found)) == (expected.shape, _types(expected))
    columns = fields if is_computed else _bits
    for ours, theirs in zip(columns(found), columns(expected), strict=True):
        wrong = np.flatnonzero((ours != theirs) & ~(is_nan(ours) & is_nan(theirs)))
        assert not len(wrong), (
            f"{len(wrong)} of {found.size} differ, from {wrong[0]} to {wrong[-1]}: "
            f"{found.ravel()[wrong[:4]]}, not {expected.ravel()[wrong[:4]]}"
        )


def assert_permutation(found, original, axis=None):
    def fingerprints(x):
        mixed = np.zeros(x.shape, np.uint64)
        for part in _bits(x):
            mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) + part
        return np.sort(mixed, axis)

    assert np.array_equal(fingerprints(found), fingerprints(original)), "elements were lost"
