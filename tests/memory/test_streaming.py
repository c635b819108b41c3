"""Host data that is larger than the device, and the limits on memory."""

import gc
import os
import pty
import termios
import tracemalloc

import numpy as np
import pytest
from samples import compose

import pydpl as dpl

LIMIT = 1 << 20
N = 500_003


@pytest.fixture
def small(device, monkeypatch):
    """A device with LIMIT bytes to spare."""
    gc.collect()
    pool = device._queue.place.pool
    monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str(1 << 60))
    monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str((1 << 60) - pool.room() + LIMIT))
    return device


def test_a_memmap_streams_through_the_device(small, tmp_path):
    data = np.arange(N) % 1001
    data.tofile(tmp_path / "x")
    x = np.memmap(tmp_path / "x", np.int64, "r")
    out = np.memmap(tmp_path / "out", np.int64, "w+", shape=N)

    with dpl.trace() as t:
        assert dpl.exclusive_scan(small, x, init=7, out=out) is out

    assert np.array_equal(out, np.cumsum(data) - data + 7)
    assert sum(each.nbytes for each in t.transfers) == 2 * data.nbytes
    assert {kernel.device for kernel in t.kernels} == {small.device}
    assert dpl.reduce(small, x, init=7) == data.sum() + 7
    assert np.array_equal(dpl.transform(small, dpl.views.enumerate(x), lambda i, v: i * v), np.arange(N) * data)


def test_chunks_keep_their_order(small):
    scales, shifts = np.random.default_rng(0).integers(0, 2**32, (2, N), np.uint32) | 1
    expected = dpl.inclusive_scan(dpl.seq, (scales, shifts), compose)
    assert np.array_equal(dpl.inclusive_scan(small, (scales, shifts), compose), expected)
    assert dpl.reduce(small, (scales, shifts), compose) == (expected[0][-1], expected[1][-1])


@pytest.mark.parametrize(
    ("read", "written"),
    [(np.s_[:], np.s_[:]), (np.s_[:-1], np.s_[1:]), (np.s_[::-1], np.s_[:]), (np.s_[:, :300], np.s_[:, -300:])],
    ids=["in place", "shifted", "reversed", "boxes"],
)
def test_strided_and_overlapping_operands_stream(small, read, written):
    x = (np.arange(700 * 700) % 11).reshape(700, 700)
    expected = x.copy()
    expected[written] = np.cumsum(x[read]).reshape(x[written].shape)
    dpl.inclusive_scan(small, x[read], out=x[written])
    assert np.array_equal(x, expected)


def test_streamed_float32_sums_are_accurate_and_repeatable(small, monkeypatch):
    x, results = np.full(4 * N, 0.1, np.float32), set()
    for threads in ("1", "5"):
        monkeypatch.setenv("PYDPL_NUM_THREADS", threads)
        results.add((scanned := dpl.inclusive_scan(small, x)).tobytes())
    assert len(results) == 1
    assert np.abs(scanned / np.cumsum(x, dtype=np.float64) - 1).max() <= 1e-5


def test_streaming_makes_do_with_the_room_that_is_left(small):
    ballast = dpl.empty(LIMIT - LIMIT // 16, np.uint8, small)
    assert dpl.reduce(small, np.ones(N, np.int64)) == N
    assert len(ballast) < LIMIT


def test_streams_on_several_queues_share_the_limit(small):
    x = np.ones(N, np.int64)
    scans = [dpl.inclusive_scan(dpl.device_policy(small.device).nowait, x) for _ in range(5)]
    assert all(np.array_equal(scan.result(), np.arange(1, N + 1)) for scan in scans)


def test_an_error_in_one_chunk_stops_the_stream(small):
    table, indices = np.arange(5), np.zeros(N, np.int64)
    indices[N // 2] = 5
    with pytest.raises(IndexError):
        dpl.transform(small, indices, lambda i: table[i])
    assert dpl.reduce(small, indices) == 5


def test_gather_and_scatter_take_a_large_table_in_slabs(small):
    table, shuffled = np.arange(N) * 3, np.random.default_rng(0).permutation(N)
    assert np.array_equal(dpl.gather(small, table, shuffled - N), table[shuffled])
    assert dpl.gather(small, table, [-1, 5]).tolist() == [3 * N - 3, 15]

    out, expected = np.full(N, -1), np.full(N, -1)
    expected[shuffled[::2]] = table[::2]
    assert np.array_equal(dpl.scatter(small, table[::2], shuffled[::2], out=out), expected)

    with pytest.raises(IndexError):
        dpl.gather(small, table, [N])


def test_a_table_in_slabs_may_overlap_the_other_operands(small):
    shuffled = np.random.default_rng(0).permutation(N)
    x, y = shuffled.copy(), shuffled.copy()

    dpl.gather(small, x, x, out=x)
    dpl.scatter(small, y, y, out=y)

    assert np.array_equal(x, shuffled[shuffled])
    assert np.array_equal(y, np.arange(N))


def test_the_limit_raises_memory_error_and_is_lifted_by_dropping_arrays(small):
    held = dpl.empty(LIMIT // 2 + 1, np.uint8, small)
    with pytest.raises(MemoryError, match=f"{LIMIT // 2:,} bytes on {small.device.id}"):
        dpl.empty(LIMIT // 2, np.uint8, small)
    del held
    assert len(dpl.empty(LIMIT, np.uint8, small)) == LIMIT


@pytest.mark.parametrize("memory", ["device", "shared"])
@pytest.mark.parametrize("nbytes", [1 << 46, 1 << 70])
def test_more_than_the_device_has(device, nbytes, memory):
    with pytest.raises(MemoryError, match=device.device.id):
        dpl.empty(nbytes, np.uint8, device, memory=memory)
    assert dpl.reduce(device, [1, 2]) == 3


def test_staging_is_bounded_whatever_the_size(device, monkeypatch):
    pool, peaks = device._queue.place.pool, []
    allocate, before = pool.allocate, pool.used_bytes.total()

    def recording(nbytes, kind):
        allocation = allocate(nbytes, kind)
        peaks.append(pool.used_bytes.total() - before)
        return allocation

    monkeypatch.setattr(pool, "allocate", recording)
    monkeypatch.setenv("PYDPL_NUM_THREADS", "64")
    x = np.ones(40 << 20, np.int64)

    dpl.inclusive_scan(device, x, out=x)

    assert x[-1] == len(x)
    assert max(peaks) <= 256 << 20


def test_a_fold_in_place_needs_under_a_hundredth_of_its_input(backend, monkeypatch):
    x = dpl.zeros(1 << 22, np.int64, backend)
    dpl.inclusive_scan(backend, x[:99], out=x[:99])
    dpl.reduce(backend, x[:99])
    if backend.device.backend != "host":
        monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str(1 << 60))
        used = (1 << 60) - backend._queue.place.pool.room()
        monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str(used + x.nbytes // 100))
    dpl.reduce(backend, x)
    tracemalloc.start()
    try:
        dpl.inclusive_scan(backend, x, out=x)
        dpl.reduce(backend, x)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes // 100
    finally:
        tracemalloc.stop()


STREAM = """
    import os
    from pydpl.policies.support import threads
    threads._SECONDS_BEFORE_PROGRESS = 0
    os.environ["PYDPL_MEMORY_LIMIT"] = "1000000"
    assert dpl.reduce(dpl.device_policy(sys.argv[1]), np.ones(1000_000, np.int64)) == 1000_000
"""


def test_a_slow_stream_shows_progress_only_on_a_terminal(device, run_script):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    try:
        run_script(STREAM, device.device.id, stderr=terminal)
        os.write(terminal, b"end")
        assert b"chunk" in os.read(screen, 1 << 16)
    finally:
        os.close(screen)
        os.close(terminal)
    assert "chunk" not in run_script(STREAM, device.device.id).stderr
