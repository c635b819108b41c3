"""Order and overlap, for each way in which an operand can arrive."""

import gc
import pickle
import weakref
from multiprocessing import shared_memory

import numpy as np
import pytest
from queue_gate import Gate
from samples import check, on

import pydpl as dpl
from pydpl.policies.support import caches

N = 50_000


def after_a_slow_write(write, read):
    """Return `read(a)`, called while `write(p, a)`, which writes ones, is still held up on another queue."""
    other, a = dpl.device_policy("host").nowait, np.zeros(2, np.int64)
    gate = Gate(dpl.par)
    write(other, a.copy()), read(a.copy()), dpl.for_each(other, range(1), gate.spin), other.wait()
    with gate.shut(patience=0.05):
        dpl.for_each(other, range(1), gate.spin)
        prepared = write(other, a)
        found = read(a if prepared is None else prepared)
    other.wait()
    return found


def fill(p, a):
    dpl.fill(p, a, 1)


class Copying:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values.copy()


def frame(a, other_type):
    return pytest.importorskip("pandas").DataFrame({"a": a, "b": np.zeros(2, other_type)}, copy=False)


COPIED = {
    "list": (lambda a: [a, a], 4),
    "nested list": (lambda a: [[a], [a]], 4),
    "object": (Copying, 2),
    "frame": (lambda a: frame(a, np.int64), 2),
    "mixed frame": (lambda a: frame(a, np.int32), 2),
    "chunks": (lambda a: pytest.importorskip("pyarrow").chunked_array([a, a]), 4),
}


@pytest.mark.parametrize("name", COPIED)
def test_an_operand_that_is_copied_on_its_way_in_has_the_pending_writes(backend, name):
    wrap, total = COPIED[name]
    assert after_a_slow_write(fill, lambda a: dpl.reduce(backend, wrap(a))) == total


@pytest.mark.parametrize("reach", [lambda f: f, lambda f: f[:], lambda f: dpl.views.reverse(f)])
def test_a_write_through_a_future_is_ordered(backend, reach):
    def through(p, a):
        dpl.fill(p, reach(dpl.asarray(a, p)), 1)

    assert after_a_slow_write(through, lambda a: dpl.reduce(backend, a)) == 2


def test_an_array_inside_a_tuple_init_has_the_pending_writes(backend):
    zeros = np.zeros(1, np.int64)

    def read(a):
        return dpl.reduce(backend.nowait, (zeros, zeros), init=(5, a[0, ...])).result()

    assert after_a_slow_write(fill, read) == (5, 1)


@pytest.fixture(params=["file", "part of a file", "shared memory"])
def mapped_twice(request, tmp_path):
    if request.param == "shared memory":
        first = shared_memory.SharedMemory(create=True, size=8 * N)
        request.addfinalizer(first.unlink)
        blocks = request.node.blocks = first, shared_memory.SharedMemory(first.name)
        return [np.ndarray(N, np.int64, each.buf) for each in blocks]
    skipped = 1024 * (request.param != "file")
    whole = np.memmap(tmp_path / "numbers", np.int64, "w+", shape=skipped + N)
    return whole[skipped:], np.asarray(np.memmap(tmp_path / "numbers", np.int64, "r+", 8 * skipped))


def test_one_memory_at_two_addresses(backend, mapped_twice):
    dpl.reverse_copy(backend, np.arange(N), out=np.empty(N, np.int64))
    for first, second in (mapped_twice, mapped_twice[::-1]):
        first[:] = np.arange(N)
        dpl.reverse_copy(backend, first, out=second)
        check(first, np.arange(N)[::-1])

    first[:] = 0
    total = after_a_slow_write(lambda p, a: fill(p, first[:2]), lambda a: dpl.reduce(backend, second[:2]))
    assert total == 2


def test_equal_ranges_that_start_elsewhere(backend):
    def start_of(numbers):
        return dpl.transform(backend, range(1), lambda _: numbers.start).tolist()

    assert [start_of(each) for each in (range(0), range(0), range(5, 5))] == [[0], [0], [5]]


def test_record_types_that_are_equal_stay_independent(backend):
    def records(**metadata):
        return np.zeros(3, np.dtype([("left", "i2"), ("right", "i2")], **metadata))

    for _ in range(2):
        marked, plain = (dpl.copy(backend, each) for each in (records(metadata={"unit": "m"}), records()))
        assert (marked.dtype.metadata, plain.dtype.metadata) == ({"unit": "m"}, None)
        assert plain.dtype.names == ("left", "right")
        plain.dtype.names = marked.dtype.names = ("a", "b")
    given = records()
    dpl.reduce(backend, given).dtype.names = given.dtype.names = ("c", "d")
    assert dpl.reduce(backend, records()).dtype.names == ("left", "right")
    assert dpl.copy(backend, given).dtype.names == ("c", "d")


def test_a_bound_method_does_not_keep_its_array_alive(backend):
    table = np.arange(5)
    alive = weakref.ref(table)
    for _ in range(3):
        assert dpl.transform_reduce(backend, on(backend, [1, 2]), table.__getitem__) == 3
    del table
    gc.collect()
    assert alive() is None


def test_kernels_that_are_no_longer_used_are_unloaded(backend, monkeypatch):
    x = on(backend, np.arange(3))
    step = dpl.record(backend, lambda p: dpl.transform_reduce(p, x, lambda v: v + 77))
    step(times=2)
    dpl.transform(backend, x, lambda v: v + 78)
    kernel = list(backend._queue.kernels.values())[-1]
    failures, kernel = kernel.binary.failures, None
    holders = len(gc.get_referrers(failures))

    monkeypatch.setattr(caches, "MOST_KERNELS", 1)
    assert dpl.transform(backend, x, lambda v: v + 79).tolist() == [79, 80, 81]
    gc.collect()

    assert len(backend._queue.kernels) == 1
    assert len(gc.get_referrers(failures)) == holders - 1
    assert step(times=2) == 3 + 3 * 77


def test_sycl_never_builds_a_kernel_twice(sycl):
    """dpctl cannot free one, so each build would take memory for good."""
    x, built = on(sycl, np.arange(3)), sycl._queue.place.built
    dpl.transform(sycl, x, lambda v: v + 78)
    count = len(built)
    sycl._queue.kernels.clear()
    sycl._plans.clear()
    assert dpl.transform(sycl, x, lambda v: v + 78).tolist() == [78, 79, 80]
    assert len(sycl._queue.kernels) == 1 and len(built) == count


def test_a_view_can_be_pickled():
    view = dpl.views.zip(dpl.views.iota(5)[1:], dpl.views.repeat(2, 4))
    check(dpl.copy(dpl.par, pickle.loads(pickle.dumps(view))), (np.arange(1, 5), np.full(4, 2)))


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_pytorch_hears_of_a_write(cuda, where):
    torch = pytest.importorskip("torch")
    t, w = torch.ones(3, device=where), torch.ones(3, device=where, requires_grad=True)
    step = dpl.record(dpl.auto, lambda p: dpl.fill(p, t, 2))
    for write in (
        lambda: dpl.fill(dpl.auto, t, 0),
        lambda: dpl.sort(dpl.auto, t),
        lambda: dpl.copy(cuda, [1.0] * 3, out=t),
        step,
    ) * 2:
        y = (w * t).sum()
        write()
        with pytest.raises(RuntimeError, match="inplace"):
            y.backward()
    y = (w * t).sum()
    dpl.inclusive_scan(dpl.auto, t)
    y.backward()
