"""A CUDA policy for a machine with no GPU. It plans and generates every kernel, but its stream only keeps a log."""

import ctypes

import numpy as np
from cuda_cards import GPUS

import pydpl as dpl
from pydpl.policies.backends.cuda import driver, source
from pydpl.policies.backends.cuda.queue import CudaQueue, _Kernel
from pydpl.policies.execution.queue import Binary
from pydpl.policies.execution.stream import Stream
from pydpl.policies.memory.device_place import DevicePlace
from pydpl.policies.memory.place import Device


class PretendPlace(DevicePlace):
    wants_pinned = False
    interface = dlpack_device = borrowers_work = wait_for_other_libraries = kind_at = None
    enable_peer = copy_from_peer = None

    def __init__(self):
        super().__init__(Device("pretend", "pretend", "cuda", "gpu", 1 << 34), "pretend", self)
        self.blocks, self.log = {}, []

    def allocate(self, nbytes, kind):
        block = np.zeros(nbytes, np.uint8)
        self.blocks[block.ctypes.data] = block
        return block.ctypes.data, block.ctypes.data

    def allocate_for_mailboxes(self, nbytes):
        return self.allocate(nbytes, "host")

    def free(self, handle, kind):
        del self.blocks[handle]

    def recognises(self, address):
        return True

    def fill(self, target, byte):
        pass  # Only for the pattern of PYDPL_DEBUG.

    def copy(self, source, target):
        self.log.append("wait")
        ctypes.memmove(target.address, source.address, source.nbytes)


class LoggingStream(Stream):
    is_synchronous = False

    def launch(self, kernel, *arguments):
        self.place.log.append(kernel.name)

    def clear(self, address, nbytes):
        self.place.log.append("clear")

    def upload(self, address, table):
        self.place.log.append("upload")

    def mark(self):
        return "event"

    def end_of_blocking_call(self, work):
        return self.wait_for_native

    def wait_for_event(self, event, seconds):
        if seconds != 0:
            self.wait_for_native()
        return True

    def wait_for_native(self):
        self.place.log.append("wait")


class PretendQueue(CudaQueue):
    """`built` lists each kernel's primitive, whether it has a prologue, and its source, shape and machine code."""

    def __init__(self, gpu, compiles, is_generic):
        self.place, self.limits, self.compiles = PretendPlace(), GPUS[gpu], compiles
        self.stream, self.kernels, self.plans, self.built = LoggingStream(self.place), {}, {}, []
        self.place.queue = self
        if is_generic:
            self.replacements = None

    def build(self, info, kind, prologue):
        kernel = source.generate(info, kind, prologue, self.limits)
        code = self.compiles and driver.compile_for(kernel.text, f"sm_{self.limits.architecture}")
        self.built.append((info.primitive, prologue is not None, kernel, code))
        return _Kernel(info.primitive, Binary(code, kernel.failures), None, kernel.shape, 0, kernel.shared_bytes, None)


def pretend_gpu(gpu="sm_90", *, compiles=False, is_generic=False):
    """With `is_generic` it has only `for_each`, `reduce` and `scan`, as a SYCL device does."""
    return dpl.Policy(PretendQueue(gpu, compiles, is_generic))
