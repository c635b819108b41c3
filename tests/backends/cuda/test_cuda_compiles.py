"""NVRTC needs no GPU, so every machine can check that each CUDA kernel builds, for the oldest GPU and a current one."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.backends.cuda import driver, jobs, replacements, source, tuning
from pydpl.policies.backends.cuda.queue import CudaQueue
from pydpl.policies.execution.queue import Queue
from pydpl.policies.memory.place import HOST
from pydpl.policies.operands import ranges
from pydpl.policies.operands.capture import capture
from pydpl.policies.operands.closures import node
from pydpl.policies.operands.order import make_order
from pydpl.policies.operands.slots import specialise
from pydpl.policies.primitives import Folding, single_pass

GPUS = {
    "sm_75": tuning.Limits(75, 40, 64 << 10, 1024, 4 << 20),
    "sm_90": tuning.Limits(90, 132, 228 << 10, 2048, 50 << 20),
}


class BuiltError(Exception):
    """Carries the first kernel of a call out of it, since nothing can run."""


class BuildingQueue(CudaQueue):
    def __init__(self, limits):
        Queue.__init__(self)
        self.place, self.limits = HOST, limits

    def __getattribute__(self, name):
        is_primitive = name != "run" and vars(CudaQueue).get(name) is CudaQueue.run
        return self.build_only if is_primitive else super().__getattribute__(name)

    def build_only(self, job):
        layouts = {slot.position: self.layout(job.leaves[slot.position], slot) for slot in job.info.memory}
        kernel = source.generate(job.info, specialise(job.info.type, layouts), self.limits)
        raise BuiltError(job.info.primitive, kernel, driver.compile_source(kernel.text, self.limits.architecture))


def calls(p, x):
    data, order = ranges.as_input(x), make_order(key=lambda a, b: a * b)
    counts = ranges.as_input(np.zeros(256, np.int64))
    return {
        "for_each": lambda: dpl.transform(p, x, lambda a, b: (a // 3, b**2)),
        "reduce": lambda: dpl.reduce(p, x),
        "scan": lambda: dpl.exclusive_scan(p, x, lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), init=(1, 0)),
        "select": lambda: dpl.partition_copy(p, x, lambda a, b: a < b),
        "find_first": lambda: dpl.find(p, x, (1, 2)),
        "fold_segments": lambda: replacements.fold_segments(
            p, data, counts, range(9), Folding(p, data.element, np.add), data
        ),
        "reduce_rows": lambda: dpl.reduce(p, tuple(np.tile(each, (3, 4)) for each in x), axis=1),
        "reduce_runs": lambda: dpl.reduce_by_segment(p, x, x),
        "scan_runs": lambda: dpl.inclusive_scan(p, tuple(each.reshape(4, -1) for each in x), axis=1),
        "merge": lambda: dpl.merge(p, x, x),
        "sort_tiles": lambda: dpl.sort(p, x, comp=lambda a, b: a[1] > b[1]),
        "radix_pass": lambda: single_pass.run(p, node(jobs.RadixPass, data, data, order, 0, counts), data.size),
        "tally": lambda: single_pass.run(p, node(jobs.Tally, counts, capture(np.zeros(4, np.int64))), counts.size),
    }


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("primitive", calls(None, np.ones(1)))
def test_the_kernel_builds_and_its_tile_fits(gpu, primitive):
    policy = dpl.Policy(BuildingQueue(GPUS[gpu]))
    with pytest.raises(BuiltError) as built:
        calls(policy, (np.ones(64, np.int16), np.ones(64, np.float32)))[primitive]()

    name, kernel, machine_code = built.value.args
    assert name == primitive
    assert machine_code.startswith(b"\x7fELF")
    assert kernel.shared_bytes * kernel.shape.blocks_per_multiprocessor <= GPUS[gpu].shared_bytes
