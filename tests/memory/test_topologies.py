"""The choice of route, on simulated devices whose memory is the host's."""

import ctypes
import logging

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.memory.device_place import DevicePlace
from pydpl.policies.memory.place import HOST, Device
from pydpl.policies.memory.pool import allocate
from pydpl.policies.memory.transfer import CHUNK_BYTES, PeerRefusedError
from pydpl.policies.support.threads import MOST_THREADS

DATA = np.arange(1000)


class Simulated(DevicePlace):
    """Like a driver, it takes only its own memory or the host's. It records what it is asked to do."""

    wants_pinned = True
    queue = interface = dlpack_device = borrowers_work = wait_for_other_libraries = kind_at = allocate_for_mailboxes = (
        None
    )

    def __init__(self, name, backend="cuda", peers=(), refuses=False, memory=1 << 40):
        super().__init__(Device(name, name, backend, "gpu", memory), name, name)
        self.peers, self.refuses, self.capacity = peers, refuses, memory
        self.blocks, self.calls, self.most_pinned = {}, [], 0

    def held(self, kind):
        return sum(block.nbytes for block, its_kind in self.blocks.values() if its_kind == kind)

    def allocate(self, nbytes, kind):
        if kind == "device" and self.held(kind) + nbytes > self.capacity:
            raise MemoryError
        block = np.empty(nbytes, np.uint8)
        self.blocks[block.ctypes.data] = block, kind
        self.calls.append("allocate")
        self.most_pinned = max(self.most_pinned, self.held("host"))
        return block.ctypes.data, block.ctypes.data

    def free(self, handle, kind):
        del self.blocks[handle]

    def recognises(self, address):
        return any(0 <= address - start < block.nbytes for start, (block, _) in list(self.blocks.items()))

    def fill(self, target, byte):
        ctypes.memset(target.address, byte, target.nbytes)

    def copy(self, source, target):
        assert {source.place, target.place} <= {self, HOST}
        ctypes.memmove(target.address, source.address, source.nbytes)

    def enable_peer(self, source):
        self.calls.append("enable")
        return None if source.name in self.peers else f"no link from {source}"

    def copy_from_peer(self, source, target):
        self.calls.append("peer")
        if self.refuses:
            raise PeerRefusedError("the link is down")
        ctypes.memmove(target.address, source.address, source.nbytes)


def array_on(place, data=DATA):
    array = dpl.Array(allocate(place, data.shape, data.dtype))
    return dpl.copy(dpl.par, data, out=array)


def copied(source, target, caplog):
    """Return the routes that a copy took, and its log."""
    x, out = array_on(source), array_on(target, -DATA)
    caplog.clear()
    with dpl.trace() as t, caplog.at_level(logging.DEBUG, "pydpl"):
        dpl.copy(dpl.par, x, out=out)
    assert np.array_equal(out, DATA)
    assert [each.route for each in t.transfers] == [dpl.route(x, out)]
    return t.transfers[0].route, caplog.text


def test_linked_devices_copy_directly_and_others_through_the_host(caplog):
    a, b, c = Simulated("a", peers="b"), Simulated("b", peers="a"), Simulated("c", peers="a")

    assert [copied(*pair, caplog)[0] for pair in [(a, b), (b, a), (a, c), (a, b)]] == ["peer"] * 4
    for source, target in [(c, a), (b, c)]:
        route, log = copied(source, target, caplog)
        assert route == "host"
        assert f"no link from {source}" in log
    assert b.calls.count("enable") == 1


def test_back_ends_are_never_peers(caplog):
    target = Simulated("b", "sycl", peers="a")
    route, log = copied(Simulated("a"), target, caplog)
    assert (route, "enable" in target.calls) == ("host", False)
    assert "different back ends" in log


def test_a_refused_peer_copy_goes_through_the_host_and_is_not_tried_again(caplog):
    source, target = Simulated("a"), Simulated("b", peers="a", refuses=True)
    for _ in range(2):
        route, log = copied(source, target, caplog)
        assert route == "host"
        assert "the link is down" in log
    assert target.calls.count("peer") == 1


def test_pinned_staging_is_bounded():
    source, target, data = Simulated("a"), Simulated("b"), np.arange(8 * CHUNK_BYTES // 8)

    out = dpl.copy(dpl.par, array_on(source, data), out=dpl.Array(allocate(target, data.shape, data.dtype)))

    assert np.array_equal(out, data)
    assert 0 < source.most_pinned <= MOST_THREADS * CHUNK_BYTES < data.nbytes
    assert target.most_pinned <= MOST_THREADS * CHUNK_BYTES < data.nbytes


def test_memory_is_reused():
    place = Simulated("a")
    for size in (1000, 1000, 990):
        array_on(place, DATA[:size])
    assert place.calls == ["allocate"]


def test_the_pool_is_emptied_before_memory_runs_out():
    place, byte = Simulated("small", memory=1 << 20), np.dtype(np.uint8)
    allocate(place, (1 << 15,), byte)
    assert place.held("device") == 1 << 15

    everything = allocate(place, (1 << 20,), byte)

    assert place.held("device") == everything.nbytes
    with pytest.raises(MemoryError, match="4,096 bytes on small"):
        allocate(place, (4096,), byte)


def test_a_failure_while_freeing_is_logged(caplog, monkeypatch):
    def fail(handle, kind):
        raise dpl.DeviceError("the device is gone")

    place = Simulated("a", memory=1 << 16)
    monkeypatch.setattr(place, "free", fail)

    array_on(place)

    assert "the device is gone" in caplog.text
    assert np.array_equal(array_on(place), DATA)
