"""Grouping, joins, windows and ragged work, against data frames, SciPy and PyTorch."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import pydpl as dpl

from ..clocks import CupyWall, Wall
from ..footprint import pool_peak, resident_growth

CPU_ENTRIES, GPU_ENTRIES = 2 * 10**7, 10**8
SPREADS = {
    "equal": lambda keys, count: keys * 0,
    "zipf": lambda keys, count: (count ** (keys / count) - 1) // 1,
    "multiples": lambda keys, count: keys * 2**32,
    "scattered": lambda keys, count: keys * 1_000_003,
}
"""Ways to make other keys from uniform ones, in NumPy or PyTorch."""
DEGREES = {
    "4": lambda rng, size: np.full(size // 4, 4),
    "100": lambda rng, size: np.full(size // 100, 100),
    "power_law": lambda rng, size: np.minimum(rng.zipf(2.0, size // 10), 10**6),
}


def entries(count, size=CPU_ENTRIES):
    """The values are small whole numbers, so every grouping of their sum gives the same bits."""
    rng = np.random.default_rng(count)
    return rng.integers(count, size=size), rng.integers(-3, 4, size).astype(float)


def gpu_entries(torch, count):
    keys, values = (torch.randint(*ends, (GPU_ENTRIES,), device="cuda") for ends in ((0, count), (-3, 4)))
    return keys, values.double()


def csr(degrees, size):
    """Return weights, columns and offsets. A row's columns lie near the diagonal, as a mesh's do."""
    rng = np.random.default_rng(0)
    offsets = np.r_[0, DEGREES[degrees](rng, size).cumsum()]
    rows, count = len(offsets) - 1, offsets[-1]
    columns = (np.arange(count) * rows // count + rng.integers(200, size=count)) % rows
    return rng.random(count), columns.astype(np.int32), offsets.astype(np.int32)


def sparse_product(policy, weights, columns, offsets, x):
    products = dpl.views.transform((weights, columns), lambda w, j: w * x[j])
    return lambda: dpl.segmented_reduce(policy, products, offsets)


def fastest_first(**peers):
    for peer in [*peers.values()] * 2:
        peer()
    return dict(sorted(peers.items(), key=lambda item: item[1].best))


def in_duckdb(query, **frames):
    connection = pytest.importorskip("duckdb").connect()
    for name, frame in frames.items():
        connection.register("given", frame.to_arrow())
        connection.execute(f"create table {name} as select * from given")
    return Wall(lambda: connection.execute(query).fetchnumpy())


@pytest.mark.parametrize(("count", "floor"), [(100, 3), (10**4, 3), (10**6, 2)])
def test_cpu_sum_by_key(compare, count, floor):
    (keys, values), polars = entries(count), pytest.importorskip("polars")
    frame = polars.DataFrame({"k": keys, "v": values})
    peers = fastest_first(
        Polars=Wall(lambda: frame.group_by("k").sum().sort("k")),
        DuckDB=in_duckdb("select k, sum(v) from t group by k order by k", t=frame),
    )

    compare(ours := Wall(lambda: dpl.reduce_by_key(dpl.par, keys, values)), peers, floor=floor, rounds=3)

    assert np.array_equal(ours.result, peers["Polars"].result.to_numpy().T)


@pytest.mark.parametrize("count", [100, 10**4, 10**6])
def test_cpu_sum_by_index(compare, count):
    keys, values = entries(count)

    ours = Wall(lambda: dpl.reduce_by_index(dpl.par, keys, values, size=count))
    compare(ours, {"np.bincount": (theirs := Wall(lambda: np.bincount(keys, values)))}, floor=1.2, rounds=5)

    assert np.array_equal(ours.result, theirs.result)


@pytest.mark.parametrize("count", [100, 10**6])
@pytest.mark.parametrize("spread", [*SPREADS, "distinct"])
def test_cpu_uneven_keys(compare, spread, count):
    keys, values = entries(count)
    rng = np.random.default_rng(0)
    uneven = rng.permutation(len(keys)) if spread == "distinct" else SPREADS[spread](keys, count).astype(int)

    ours, uniform = (Wall(lambda k=k: dpl.reduce_by_key(dpl.par, k, values)) for k in (uneven, keys))
    compare(ours, {"uniform": uniform}, floor=1 / 3, rounds=2)

    assert ours.result[1].sum() == values.sum()


@pytest.mark.parametrize("scale", [1, 2**32, 1_000_003])
def test_cpu_join(compare, scale):
    polars, rng = pytest.importorskip("polars"), np.random.default_rng(0)
    left, right = rng.integers(10**6, size=10**7) * scale, rng.permutation(10**6) * scale
    a, b = (polars.DataFrame({"k": keys}).with_row_index(name) for keys, name in ((left, "i"), (right, "j")))
    peers = fastest_first(
        Polars=Wall(lambda: a.join(b, on="k", maintain_order="left_right").select("i", "j")),
        DuckDB=in_duckdb("select i, j from a join b using (k) order by i, j", a=a, b=b),
    )

    compare(ours := Wall(lambda: dpl.join(dpl.par, left, right)), peers, floor=1, rounds=3)

    assert np.array_equal(ours.result, peers["Polars"].result.to_numpy().T)


@pytest.mark.parametrize("width", [10, 10_000])
@pytest.mark.parametrize("name", ["max", "sum"])
def test_cpu_windows(compare, name, width):
    x = np.random.default_rng(0).random(10**7)
    rolling = getattr(pytest.importorskip("polars").Series(x), f"rolling_{name}")

    ours = Wall(lambda: dpl.window_reduce(dpl.par, x, width, {"max": max, "sum": np.add}[name]))
    compare(ours, {"Polars": (theirs := Wall(lambda: rolling(width)))}, floor=1, rounds=5)

    assert np.allclose(ours.result, theirs.result[width - 1 :].to_numpy())


@pytest.mark.parametrize("second", ["integers", "floats"])
def test_cpu_argsort_by_two_columns(compare, second):
    polars, rng = pytest.importorskip("polars"), np.random.default_rng(0)
    a = rng.integers(1000, size=CPU_ENTRIES)
    b = rng.integers(10**6, size=len(a)) if second == "integers" else rng.random(len(a))
    frame = polars.DataFrame({"a": a, "b": b})

    ours = Wall(lambda: dpl.argsort(dpl.par, (a, b)))
    theirs = Wall(lambda: frame.select(polars.arg_sort_by("a", "b", maintain_order=True)))
    compare(ours, {"Polars": theirs}, floor=1.5, rounds=1)

    assert np.array_equal(ours.result, theirs.result.to_numpy().ravel())


@pytest.mark.parametrize("degrees", DEGREES)
def test_cpu_sparse_product(compare, degrees):
    parts = csr(degrees, 10**7)
    x = np.random.default_rng(0).random(len(parts[2]) - 1)
    matrix = pytest.importorskip("scipy.sparse").csr_array(parts, (len(x), len(x)))

    ours = Wall(sparse_product(dpl.par, *parts, x))
    compare(ours, {"SciPy": (theirs := Wall(lambda: matrix @ x))}, floor=1.3)

    assert np.allclose(ours.result, theirs.result)


@pytest.mark.parametrize("degrees", ["4", "power_law"])
def test_cpu_breadth_first_search(compare, degrees):
    sparse, graphs = pytest.importorskip("scipy.sparse"), pytest.importorskip("scipy.sparse.csgraph")
    path = Path(__file__).parents[2] / "examples" / "breadth_first_search.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    weights, _, offsets = csr(degrees, 10**7)
    targets = np.random.default_rng(0).integers(len(offsets) - 1, size=len(weights), dtype=np.int32)
    graph = sparse.csr_array((weights, targets, offsets), (len(offsets) - 1,) * 2)

    ours = Wall(lambda: example.distances(dpl.par, offsets, targets, 0))
    theirs = Wall(lambda: graphs.breadth_first_order(graph, 0, return_predecessors=False))
    compare(ours, {"SciPy": theirs}, floor=1, rounds=5)

    assert np.array_equal(np.flatnonzero(ours.result >= 0), np.sort(theirs.result))
    assert (np.diff(ours.result[theirs.result]) >= 0).all()


# For 10^7 entries: the call, the number of distinct keys, and the most bytes for each entry, result included.
KEYED_CALLS = {
    "index_100": (lambda p, k, v: dpl.reduce_by_index(p, k, v, size=100), 100, 1),
    "index_million": (lambda p, k, v: dpl.reduce_by_index(p, k, v, size=10**6), 10**6, 20),
    "key_million": (dpl.reduce_by_key, 10**6, 56),
    "key_distinct": (dpl.reduce_by_key, 2**62, 72),
    "expand": (lambda p, k, v: dpl.expand(p, v, k), 3, 18),
    "join": (lambda p, k, v: dpl.join(p, k, dpl.views.iota(10**6)), 10**6, 44),
    "window": (lambda p, k, v: dpl.window_reduce(p, v, 1000), 1, 26),
}


@pytest.mark.parametrize("name", KEYED_CALLS)
@pytest.mark.parametrize("where", ["cpu", "gpu"])
def test_memory_of_keyed_work(request, limit_memory, where, name):
    call, count, most = KEYED_CALLS[name]
    policy = dpl.par if where == "cpu" else request.getfixturevalue("gpu")
    keys, values = (dpl.asarray(each, policy) for each in entries(count, 10**7))
    call(policy, keys, values)

    def work():
        call(policy, keys, values)

    held = 0 if where == "cpu" else keys.nbytes + values.nbytes
    limit_memory(resident_growth(work) if where == "cpu" else pool_peak(policy, work) - held, most=most * len(keys))


@pytest.mark.parametrize("name", KEYED_CALLS)
def test_cpu_keyed_work_at_ten_times_the_size(compare, name):
    call, count, _ = KEYED_CALLS[name]
    keys, values = entries(count, 5 * 10**7)
    tenths = list(zip(np.split(keys, 10), np.split(values, 10), strict=True))

    def in_tenths():
        for tenth in tenths:
            call(dpl.par, *tenth)

    compare(ours := Wall(lambda: call(dpl.par, keys, values)), {"ten tenths": Wall(in_tenths)}, floor=0.7, rounds=1)

    assert len(ours.result)


@pytest.mark.parametrize("by", ["index", "key"])
@pytest.mark.parametrize(("count", "floor"), [(100, 1.5), (10**6, 0.7)])
def test_gpu_sum_by_key(compare, torch, count, floor, by):
    keys, values = gpu_entries(torch, count)
    calls = {
        "index": lambda: dpl.reduce_by_index(dpl.auto, keys, values, size=count),
        "key": lambda: dpl.reduce_by_key(dpl.auto, keys, values)[1],
    }

    ours, theirs = CupyWall(calls[by]), CupyWall(lambda: torch.bincount(keys, values))
    compare(ours, {"torch.bincount": theirs}, floor=floor)

    assert torch.equal(ours.result, theirs.result)


@pytest.mark.parametrize("count", [100, 10**6])
def test_gpu_repeatable_sum_by_index(compare, torch, count):
    keys, values = gpu_entries(torch, count)
    ours = CupyWall(lambda: dpl.reduce_by_index(dpl.auto, keys, values, size=count))
    theirs = CupyWall(lambda: values.new_zeros(count).index_add_(0, keys, values))

    torch.use_deterministic_algorithms(True)
    try:
        compare(ours, {"index_add_": theirs}, floor=3, rounds=2)
    finally:
        torch.use_deterministic_algorithms(False)

    assert torch.equal(ours.result, theirs.result)


@pytest.mark.parametrize("count", [100, 10**6])
@pytest.mark.parametrize("spread", [*SPREADS, "distinct"])
def test_gpu_uneven_keys(compare, torch, spread, count):
    keys, values = gpu_entries(torch, count)
    uneven = torch.randperm(len(keys), device="cuda") if spread == "distinct" else SPREADS[spread](keys, count).long()

    ours, uniform = (CupyWall(lambda k=k: dpl.reduce_by_key(dpl.auto, k, values)) for k in (uneven, keys))
    compare(ours, {"uniform": uniform}, floor=1 / 3, rounds=3)

    assert ours.result[1].sum() == values.sum()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("degrees", DEGREES)
def test_gpu_sparse_product(compare, torch, degrees):
    weights, columns, offsets = (torch.as_tensor(each, device="cuda") for each in csr(degrees, 4 * 10**7))
    x = torch.rand(len(offsets) - 1, device="cuda").double()
    matrix = torch.sparse_csr_tensor(offsets, columns, weights, (len(x), len(x)))

    ours = CupyWall(sparse_product(dpl.auto, weights, columns, offsets, x))
    compare(ours, {"cuSPARSE": (theirs := CupyWall(lambda: matrix @ x))}, floor=1)

    assert torch.allclose(ours.result, theirs.result)


@pytest.mark.parametrize("lengths", ["tiny", "huge", "mixed"])
def test_gpu_segments_against_a_flat_reduce(compare, torch, lengths):
    x, tiny = torch.randint(2**30, (2**26,), device="cuda").int(), torch.arange(0, 2**26 + 1, 64, device="cuda")
    offsets = torch.cat([tiny[: {"tiny": 2**20, "huge": 1, "mixed": 2**19}[lengths]], tiny[-1:]])

    ours, flat = CupyWall(lambda: dpl.segmented_reduce(dpl.auto, x, offsets)), CupyWall(lambda: dpl.reduce(dpl.auto, x))
    compare(ours, {"flat": flat}, floor=0.7)

    assert ours.result.sum() == flat.result


def test_gpu_histogram(compare, torch):
    x = torch.rand(GPU_ENTRIES, device="cuda")

    ours = CupyWall(lambda: dpl.histogram(dpl.auto, x, 256, (0, 1)))
    compare(ours, {"torch.histc": (theirs := CupyWall(lambda: torch.histc(x, 256, 0, 1)))}, floor=1.2)

    assert torch.equal(ours.result, theirs.result.long())


@pytest.mark.parametrize("counts", ["even", "giant"])
def test_gpu_expand(compare, torch, counts):
    x = torch.arange(GPU_ENTRIES // 4, device="cuda")
    repeats = torch.full_like(x, 4) if counts == "even" else 1 + (x == len(x) // 2) * 3 * len(x)

    ours, theirs = CupyWall(lambda: dpl.expand(dpl.auto, x, repeats)), CupyWall(lambda: x.repeat_interleave(repeats))
    compare(ours, {"torch.repeat_interleave": theirs}, floor=1.5, rounds=5)

    assert torch.equal(ours.result, theirs.result)
