"""The limits of GPUs that the test machines do not have, and a way to hold a real GPU to them."""

import collections
import ctypes
import struct

from pydpl.policies.backends.cuda.tuning import Limits

GPUS = {
    "sm_70": Limits(70, 80, 96 << 10, 2048, 6 << 20),  # V100
    "sm_75": Limits(75, 40, 64 << 10, 1024, 4 << 20),  # T4
    "sm_80": Limits(80, 108, 164 << 10, 2048, 40 << 20),  # A100
    "sm_86": Limits(86, 82, 100 << 10, 1536, 6 << 20),  # RTX 3090
    "sm_89": Limits(89, 24, 100 << 10, 1536, 24 << 20),  # RTX 4060
    "sm_90": Limits(90, 132, 228 << 10, 2048, 50 << 20),  # H100
    "sm_100": Limits(100, 148, 228 << 10, 2048, 126 << 20),  # B200
    "sm_120": Limits(120, 170, 100 << 10, 1536, 96 << 20),  # RTX 5090
}


def _reserved_bytes(architecture):
    """The shared memory that the driver keeps for each block."""
    return 1 << 10 if architecture >= 80 else 0


def _static_shared_bytes(cubin):
    """Read the size of the kernel's section of shared memory from the ELF file."""
    (table,), (step, count, of_names) = struct.unpack_from("<Q", cubin, 0x28), struct.unpack_from("<3H", cubin, 0x3A)
    Section = collections.namedtuple("Section", "name offset size")
    sections = [Section(*struct.unpack_from("<I20x2Q", cubin, table + step * i)) for i in range(count)]
    names = cubin[sections[of_names].offset :]
    return sum(each.size for each in sections if ctypes.string_at(names[each.name :]) == b".nv.shared.kernel")


def block_bytes(kernel, cubin, architecture):
    """Return all the shared memory that one block of a generated kernel takes."""
    return kernel.shared_bytes + _static_shared_bytes(cubin) + _reserved_bytes(architecture)


def impose(gpu):
    """From now on this process's GPUs run that one's code, by way of PTX, and refuse a block that it could not hold."""
    from pydpl.policies.backends.cuda import driver
    from pydpl.policies.backends.cuda.place import CudaPlace
    from pydpl.policies.backends.cuda.queue import CudaQueue

    limits, real_load, real_compile = GPUS[gpu], CudaQueue.load, driver.compile_source

    def load(queue, code, shared_bytes, *more):
        function, api = real_load(queue, code, shared_bytes, *more), queue.place.api
        with queue.place:
            outcome = api.cuFuncGetAttribute(
                api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.value
            )
        needed = driver.check(outcome, "describing a kernel") + shared_bytes + _reserved_bytes(limits.architecture)
        assert needed <= limits.shared_bytes, f"{gpu} has not the {needed} bytes of shared memory that a block needs"
        return function

    def compile_source(text, architecture):
        is_imposed = architecture == limits.architecture
        return driver.compile_for(text, f"compute_{architecture}") if is_imposed else real_compile(text, architecture)

    CudaPlace.limits, CudaQueue.load, driver.compile_source = limits, load, compile_source
