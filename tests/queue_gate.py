"""Holds a queue with a kernel that spins on a flag, so that a test of what is pending does not depend on timing."""

import contextlib
import gc
import threading

import numpy as np
import pytest

import pydpl as dpl

SECONDS_OF_PATIENCE = 10
# A caller that blocks while it holds the GIL would keep the timer from opening the gate, so the kernel gives up too.
MOST_SPINS = {"cpu": 2**31 - 1, "gpu": 2**25}


def _host_flags(policy):
    flags = dpl.zeros(2, np.int32, policy, memory="host")
    return flags, np.asarray(flags).fill


def _gpu_flags():
    """A GPU's atomic on host memory would overwrite the host's store. A copy on a stream of its own gets through."""
    cupy = pytest.importorskip("cupy")
    flags, stream = cupy.zeros(2, np.int32), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()

    def store(value):
        source = np.full(2, value, np.int32)
        flags.data.copy_from_host_async(source.ctypes.data, source.nbytes, stream)
        stream.synchronize()

    return flags, store


def flags_for(policy):
    """Return two flags that a running kernel can read, and a function that sets both from the host."""
    return _gpu_flags() if policy.device.backend == "cuda" else _host_flags(policy)


class Gate:
    """`spin` is a function for `for_each` that does not return while the gate is shut. The gate starts open."""

    def __init__(self, policy):
        flags, self._store = flags_for(policy)
        most = MOST_SPINS[policy.device.kind]

        def spin(i):
            while dpl.atomic.fetch_add(flags, 0, 0) == 0 and dpl.atomic.fetch_add(flags, 1, 1) < most:
                pass

        self.spin, self.was_forced = spin, False
        self._store(1)

    def _force(self):
        self.was_forced = True
        self._store(1)

    @contextlib.contextmanager
    def shut(self, patience=SECONDS_OF_PATIENCE):
        """If the block outlasts `patience`, the gate opens and `was_forced` is set."""
        self.was_forced, timer = False, threading.Timer(patience, self._force)
        self._store(0)
        timer.start()
        gc.disable()  # Freeing an earlier test's memory may wait for the whole device.
        try:
            yield
        finally:
            gc.enable()
            timer.cancel()
            timer.join()
            self._store(1)


def behind_gate(policy, calls, operands=tuple):
    """Run `calls(*operands())` while the policy's queue is held, and fail if that waits or a future of its is done.

    `calls` returns a sequence. So does this, once the futures in it are done and their errors collected.

    Loading a kernel or growing a pool may wait for the whole device. So there are two rehearsals, each with new
    operands: one with the gate open, and one, whose futures are pending, with a gate that soon gives way.
    """
    gate = Gate(policy)
    for patience in (0, 0.5, SECONDS_OF_PATIENCE):
        made = futures = None  # The last round's memory goes back to its pool while the gate is open.
        arguments = operands()
        with gate.shut(patience) if patience else contextlib.nullcontext():
            holder = dpl.for_each(policy.nowait, range(1), gate.spin)
            made = calls(*arguments)
            futures = [each for each in made if isinstance(each, dpl.Future)]
            were_done = [future.done() for future in (holder, *futures)]
        holder.result(60)
        for future in futures:
            future.exception(60)
    assert not (gate.was_forced or were_done[0]), "the caller waited for the queue"
    assert not any(were_done), "a call overtook the work ahead of it"
    return made
