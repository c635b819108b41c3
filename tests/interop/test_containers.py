"""Lists, buffers, memmaps, pandas and Arrow give what the clean array gives, or are refused with a remedy."""

import array
import collections
import ctypes
import functools
import mmap
import types

import numpy as np
import pytest
from each_family import VALUES, WRITES, check_reads, check_writes

import pydpl as dpl


class Lends:
    def __init__(self):
        self.memory = VALUES.copy()

    def __array__(self, dtype=None, copy=None):
        return self.memory


class Copies:
    def __array__(self, dtype=None, copy=None):
        return VALUES.copy()


def described(values, **more):
    return types.SimpleNamespace(values=values, __array_interface__=values.__array_interface__ | more)


def memmap(folder, mode):
    (folder / "values").write_bytes(b"odd" + VALUES.tobytes())
    return np.memmap(folder / "values", VALUES.dtype, mode, offset=3)


@pytest.fixture
def given(pd, pa, tmp_path):
    return types.SimpleNamespace(pd=pd, pa=pa, folder=tmp_path)


WRITABLE = {
    "memmap": lambda g: memmap(g.folder, "r+"),
    "array.array": lambda g: array.array("q", VALUES),
    "memoryview": lambda g: memoryview(bytearray(VALUES[::-1].tobytes())).cast("q")[::-1],
    "ctypes": lambda g: (ctypes.c_int64 * len(VALUES))(*VALUES),
    "__array__": lambda g: Lends(),
    "__array_interface__": lambda g: described(VALUES.copy()),
    "pandas array": lambda g: g.pd.array(VALUES, "Int64", copy=True),
}
READ_ONLY = {
    "list": lambda g: VALUES.tolist(),
    "read-only memmap": lambda g: memmap(g.folder, "r"),
    "copying __array__": lambda g: Copies(),
    "Series": lambda g: g.pd.Series(VALUES, index=["null_count", *range(11, 0, -1)]),
    "Index": lambda g: g.pd.Index(VALUES, copy=True),
    "nullable Series": lambda g: g.pd.Series([None, *VALUES], dtype="Int64")[1:],
    "Arrow Series": lambda g: g.pd.Series(VALUES, dtype="int64[pyarrow]"),
    "categorical": lambda g: g.pd.Series(VALUES, dtype="category"),
    "sparse Series": lambda g: g.pd.Series(g.pd.arrays.SparseArray(VALUES)),
    "Arrow slice": lambda g: g.pa.array([None, *VALUES, None])[1:-1],
    "Arrow chunks": lambda g: g.pa.chunked_array([[None, *VALUES[:5]], [], VALUES[5:]], g.pa.int64())[1:],
    "Arrow dictionary": lambda g: g.pa.array(VALUES).dictionary_encode(),
}


@pytest.mark.parametrize("container", WRITABLE | READ_ONLY)
@pytest.mark.one_in(2)
def test_a_container_is_an_input_to_every_family(backend, given, container):
    check_reads(backend, (WRITABLE | READ_ONLY)[container](given))


@pytest.mark.parametrize("container", WRITABLE)
def test_a_writable_container_is_an_output(backend, given, container):
    check_writes(backend, lambda: WRITABLE[container](given))


@pytest.mark.parametrize("container", READ_ONLY)
def test_a_write_that_would_be_lost_or_forbidden_raises(given, container):
    x = READ_ONLY[container](given)
    if isinstance(x, given.pd.Series) and int(given.pd.__version__.partition(".")[0]) < 3:
        pytest.skip("without copy-on-write, a Series may be written")
    for call, _ in WRITES.values():
        with pytest.raises((TypeError, ValueError), match=r"read-only|written"):
            call(dpl.par, x)
    assert np.array_equal(x, VALUES)


def test_bytes_of_any_kind(backend):
    mapped = mmap.mmap(-1, 3)
    mapped[:] = b"abc"
    for text in (b"abc", bytearray(b"abc"), mapped, memoryview(b"abc").cast("c")):
        assert dpl.copy(backend, text).tobytes() == b"abc"


def test_plain_columns_are_not_copied(pd, pa):
    series, column = pd.Series(VALUES), pa.array(VALUES)
    for x, memory in ((series, series.to_numpy()), (pa.chunked_array([column])[2:], column.to_numpy())):
        assert np.shares_memory(dpl.asarray(x, dpl.par), memory)


def test_a_table_is_its_rows(backend, pd, pa):
    columns = {"null_count": VALUES, "dtype": -VALUES}
    frame, rows = pd.DataFrame(columns), np.stack([VALUES, -VALUES], axis=1)
    mixed = frame.astype({"dtype": "Int32"})
    for table in (frame, mixed, frame.astype("int64[pyarrow]"), pa.table(columns), pa.record_batch(columns)):
        assert np.array_equal(dpl.transform(backend, table, abs), abs(rows))
        assert np.array_equal(dpl.inclusive_scan(backend, table, axis=0), np.cumsum(rows, axis=0))


def test_columns_keep_their_types(pd, pa):
    times = np.array(["2020-06-01T12:00", "NaT", "1969-01-01"], "M8[us]")
    zoned = pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    cases = [
        (zoned, times),
        (pd.DatetimeIndex(zoned), times),
        (zoned[::2].astype("category"), times[::2]),
        (pa.array(zoned[::2]), times[::2]),
        (pd.Series(times - times[0]), times - times[0]),
        (pd.Series([1.5, np.nan]).array, np.array([1.5, np.nan])),
        (pd.Series([1, 2], dtype="Float32"), np.array([1, 2], np.float32)),
        (pd.Series([True, False], dtype="boolean"), np.array([True, False])),
        (pa.array([True, False, True])[1:], np.array([False, True])),
        (pa.array([1, 2], pa.date32()), np.array([1, 2], "M8[D]")),
        (pa.RunEndEncodedArray.from_arrays([2, 3], [5, 6]), np.array([5, 5, 6])),
        (pa.chunked_array([], pa.int32()), np.array([], np.int32)),
        (pd.RangeIndex(5, 0, -2), np.array([5, 3, 1])),
    ]
    for x, expected in cases:
        np.testing.assert_array_equal(dpl.copy(dpl.par, x), expected, strict=True)


class CountsNulls(Copies):
    def __init__(self, count):
        self.null_count = lambda: count


REFUSED = {
    "mask": ("filled", lambda g: np.ma.masked_less(VALUES, 2)),
    "masked constant": ("filled", lambda g: [1, np.ma.masked]),
    "masked rows": ("filled", lambda g: [[np.ma.masked_less(VALUES, 2)]]),
    "interface mask": ("drop", lambda g: described(VALUES, mask=VALUES > 2)),
    "None": ("drop", lambda g: [[1.5], [None]]),
    "nullable": ("drop", lambda g: g.pd.Series([1.5, None], dtype="Float64")),
    "nullable column": ("'b'.*drop", lambda g: g.pd.DataFrame({"a": [1], "b": g.pd.array([None], "Int8")})),
    "Arrow Series": ("drop", lambda g: g.pd.Series([1, None], dtype="int64[pyarrow]")),
    "categorical": ("drop", lambda g: g.pd.Categorical([1, None])),
    "Arrow": ("drop", lambda g: g.pa.chunked_array([[1.5], [None]])),
    "Arrow table": ("'b'.*drop", lambda g: g.pa.table({"a": [1, 2], "b": [3, None]})),
    "Arrow rows": ("drop", lambda g: [g.pa.array([1, None])]),
    "Arrow dictionary": ("drop", lambda g: g.pa.DictionaryArray.from_arrays([0, 1], [5, None])),
    "Arrow runs": ("drop", lambda g: g.pa.RunEndEncodedArray.from_arrays([2, 3], [5, None])),
    "null_count()": ("drop", lambda g: CountsNulls(1)),
    "strings": ("codes", lambda g: np.array(["a"])),
    "string field": ("'name'.*codes", lambda g: np.zeros(1, [("name", "S3"), ("age", "u1")])),
    "pandas strings": ("codes", lambda g: g.pd.Series(["a"])),
    "Arrow strings": ("codes", lambda g: g.pa.array(["a"])),
    "Arrow lists": ("offsets", lambda g: g.pa.array([[1], [2, 3]])),
    "objects": ("numbers", lambda g: np.array([1, 2], object)),
    "ragged": ("offsets", lambda g: [[1], [2, 3]]),
    "unlike columns": ("tuple", lambda g: g.pd.DataFrame({"a": [1], "b": np.ones(1, "m8[s]")})),
    "empty field": ("others", lambda g: np.zeros(1, [("a", "i4", (0,)), ("b", "i4")])),
    "long double": ("astype", lambda g: np.ones(1, np.longdouble)),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_kernels_cannot_hold_is_refused_with_a_remedy(given, case):
    remedy, make = REFUSED[case]
    x = make(given)
    for call in (
        lambda: dpl.sorted(dpl.par, x),
        lambda: dpl.reduce(dpl.par.nowait, (x, x)).result(),
        lambda: dpl.views.reverse(x),
        lambda: dpl.asarray(x, dpl.par),
        lambda: dpl.transform(dpl.par, range(1), lambda i: x[i]),
    ):
        with pytest.raises(TypeError, match=remedy):
            call()


def test_no_nulls_are_no_obstacle():
    assert dpl.reduce(dpl.par, CountsNulls(0)) == VALUES.sum()


def test_nulls_do_not_become_nan_by_conversion(device):
    team = dpl.distributed_policy([dpl.par, dpl.par])
    for policy in (device, team):
        with pytest.raises(TypeError, match="None"):
            dpl.asarray([1, None], policy, dtype=float)
        with pytest.raises(TypeError, match="masked"):
            dpl.zeros(2, float, policy)[:] = [1, np.ma.masked]


@pytest.mark.parametrize("later", [False, True])
def test_a_view_goes_with_arrays_of_any_shape(backend, later):
    policy, grid, out = backend.nowait if later else backend, VALUES.reshape(3, 4), np.zeros((3, 4), int)
    products = dpl.transform(policy, (range(12), grid), lambda a, b: a * b)
    dpl.inclusive_scan(policy, (grid, grid), axis=1, out=(dpl.views.discard(12), out))
    policy.wait()
    assert np.array_equal(products.result() if later else products, np.arange(12).reshape(3, 4) * grid)
    assert np.array_equal(out, np.cumsum(grid, axis=1))
    with pytest.raises(ValueError, match="shape"):
        dpl.copy(backend, (grid, dpl.views.iota(11)))


def test_iterators_know_a_converted_container_from_its_twin(pd):
    one, twin = (pd.Series(VALUES, dtype="category") for _ in range(2))
    first = dpl.stl.begin(one)
    assert dpl.stl.end(one) - first == len(VALUES)
    assert dpl.stl.begin(twin) != first


def test_the_filled_part_of_an_output_with_gaps_is_flat(backend):
    out = dpl.zeros((4, 3), np.int64, backend).T
    assert dpl.copy_if(dpl.par, VALUES, lambda v: v > 3, out=out).tolist() == VALUES[VALUES > 3].tolist()


def test_pythons_containers_give_pythons_numbers(policy):
    table, small = [2**63 + 11, 2**62 + 5, 2**64 - 1], array.array("B", [200, 7, 255])
    window, singles, narrow = memoryview(b"\xf0\x01\x02"), array.array("f", [0.1, 0.2, 0.3]), list(np.uint8(small))

    def read(i):
        return table[i] % 1000, small[i] + 100, window[i] * -2, singles[i] * 3

    assert list(zip(*(each.tolist() for each in dpl.transform(policy, range(3), read)), strict=True)) == [
        read(i) for i in range(3)
    ]
    assert dpl.transform(policy, range(3), lambda i: narrow[i] + 100).tolist() == [44, 107, 99]
    assert dpl.copy(policy, [table]).tolist() == [table]


def test_a_list_whose_integers_would_be_rounded_is_refused():
    with pytest.raises(OverflowError, match="no dtype holds both"):
        dpl.copy(dpl.par, [-1, 2**63 + 1])
    mixed = [2**53 + 1, 0.5]
    with pytest.raises(TypeError, match="no float equals"):
        dpl.transform(dpl.par, range(1), lambda i: mixed[i] % 10)


def test_a_captured_series_is_not_indexed_by_position_behind_its_labels(policy, pd):
    price, plain = pd.Series([5.0, 6.0, 7.0], index=[2, 0, 1]), pd.Series([5.0, 6.0, 7.0])

    def read(k):
        return price.iloc[k], price.values[k], price.to_numpy()[-k], plain[k], max(price) + sum(price[1:])

    assert list(zip(*dpl.transform(policy, range(3), read), strict=True)) == list(map(read, range(3)))
    frame = pd.DataFrame(np.arange(9).reshape(3, 3))
    assert dpl.transform(policy, range(3), lambda k: frame.iloc[k, 1]).tolist() == frame[1].tolist()
    by_label = [lambda k: price[k], lambda k: plain[1:][k], lambda k: k in plain, lambda k: frame[k][0]]
    for function in [*by_label, price.__getitem__, lambda k: sum(frame)]:
        with pytest.raises(dpl.CompileError):
            dpl.transform(policy, range(2), function)
    with pytest.raises(IndexError, match="iloc"):
        dpl.transform(policy, range(2), lambda k: plain[-k])


def test_an_order_of_categories_is_kept_or_refused(pd, pa):
    ascending, descending = (pd.Categorical([10, 30, 20], each, ordered=True) for each in ([10, 20, 30], [30, 20, 10]))
    assert dpl.argsort(dpl.par, ascending).tolist() == ascending.argsort().tolist()
    assert dpl.argsort(dpl.par, descending.codes).tolist() == descending.argsort().tolist()
    for x in (descending, pd.Series(descending), pa.array(descending), pa.chunked_array([pa.array(descending)])):
        with pytest.raises(TypeError, match="codes"):
            dpl.argsort(dpl.par, x)


def test_nulls_are_found_at_any_depth(pd, pa):
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], [5.0, None])
    rows = pa.array([[1.0, None]], pa.list_(pa.float64(), 2))
    wrapped = [pa.ExtensionArray.from_storage(pa.opaque(each.type, "a", "b"), each) for each in (runs, rows)]
    for x in (rows, *wrapped, pa.chunked_array(wrapped[:1]), pa.array([{"a": None}]), [[runs]]):
        with pytest.raises(TypeError, match=r"nulls|nested"):
            dpl.copy(dpl.par, x)
    for x in ([[pd.NA]], [np.array([1, None])], [collections.deque([1, None])], [pd.Series([None], dtype=object)]):
        with pytest.raises(TypeError, match="nulls"):
            dpl.asarray(x, dpl.par, dtype=float)


def test_a_list_that_is_nested_without_end_is_refused():
    endless = []
    endless += [endless, endless]
    deep, doubling = (
        functools.reduce(lambda inner, _, n=n: [inner] * n, range(depth), 1) for n, depth in [(1, 5000), (2, 60)]
    )
    for x in (endless, deep, doubling):
        with pytest.raises(ValueError, match="nested"):
            dpl.copy(dpl.par, x)
