"""Runs jobs on a GPU, by work-groups in which neighbouring lanes touch neighbouring elements."""

from typing import Any

import numpy as np

from ..compiler import ir
from ..compiler.types import PY_INT, Instance
from ..jobs import Job, Plan
from ..memory.pool import allocate
from ..rounding import divide_up
from .group_source import USUAL_LANES, of_groups, tile_for
from .mailbox import mailbox
from .queue import Kernel, Launch, SyclQueue

_MOST_MAP_GROUPS = 1 << 14


def _map_column(job: Any, size: int, stride: int, item: int) -> None:
    while item < size:
        job.run(item)
        item += stride


class GpuQueue(SyclQueue):
    most_chunks = 1024
    """Enough groups to fill a GPU, and few enough that each can fold the totals of all before it."""

    def build(self, plan: Plan, kind: Instance) -> Kernel:
        if plan.primitive == "for_each":
            return self._build_items(plan, kind, _map_column, PY_INT)
        return self._build(plan, kind, (), "groups", lambda: of_groups(plan, kind, self.place.traits))

    def for_each(self, job: Job) -> None:
        kernel = self.kernel_for(job)
        lanes = min(USUAL_LANES, self.place.traits.most_lanes, kernel.native.work_group_size)
        groups = min(divide_up(job.size, lanes), _MOST_MAP_GROUPS)
        with mailbox(self.place) as box:
            self._launch(kernel, job, (job.size,), box, [Launch(groups, lanes, (groups * lanes,))])

    def reduce(self, job: Job) -> tuple[Any, ...]:
        kernel, value = self.kernel_for(job), job.plan.fold_type("accumulator")
        lanes, run = tile_for(value, self.place.traits)
        lanes = min(lanes, kernel.native.work_group_size)  # A kernel that needs many registers allows fewer.
        chunk = lanes * run * divide_up(job.size, lanes * run * self.most_chunks)
        chunks = divide_up(job.size, chunk)
        totals = allocate(self.place, (chunks * ir.packing(value.parts).size,), np.dtype(np.uint8))

        def launch(numbers: range, finishing: bool) -> Launch:
            return Launch(len(numbers), lanes, (job.size, chunk, totals.address, numbers.start, finishing))

        if chunks == 1:
            launches = [launch(range(1), True)]
        elif job.plan.primitive == "scan":
            launches = [launch(range(chunks - 1), False), launch(range(chunks), True)]
        else:
            launches = [launch(range(chunks), False), launch(range(chunks, chunks + 1), True)]
        carry = ir.packing(job.plan.fold_type("carry").parts)
        with mailbox(self.place, carry.size) as box:
            self._launch(kernel, job, (), box, launches, totals)
            return carry.unpack(box.read(carry.size))

    def scan(self, job: Job) -> tuple[Any, ...]:
        return self.reduce(job)
