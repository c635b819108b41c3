"""Runs jobs on a GPU, by work-groups in which neighbouring lanes touch neighbouring elements."""

from typing import Any

from ...compiler import ir
from ...compiler.types import PY_INT, Instance
from ...execution.jobs import Job, JobInfo
from ...support.sizes import divide_up
from .group_source import AFTER_JOB, USUAL_LANES, of_groups, tile_for
from .queue import Kernel, Launch, Schedule, SyclQueue

_MOST_MAP_GROUPS = 1 << 14


def _map_column(job: Any, size: int, stride: int, item: int) -> None:
    while item < size:
        job.run(item)
        item += stride


class GpuQueue(SyclQueue):
    most_chunks = 1024
    """Enough groups to fill a GPU, and few enough that each can fold the totals of all before it."""

    def build(self, info: JobInfo, kind: Instance) -> Kernel:
        if info.primitive == "for_each":
            return self._build_items(info, kind, _map_column, PY_INT)
        return self._build(info, kind, AFTER_JOB, "groups", lambda: of_groups(info, kind, self.place.traits))

    def schedule(self, job: Job) -> Schedule:
        kernel = self.kernel_for(job)
        # A kernel that needs many registers allows fewer lanes than the device does.
        lanes = min(USUAL_LANES, self.place.traits.most_lanes, kernel.native.work_group_size)
        if job.info.primitive != "for_each":
            return self._schedule_fold(job, kernel, lanes)
        size, groups = job.size, min(divide_up(job.size, lanes), _MOST_MAP_GROUPS)
        return Schedule(kernel, [Launch(groups, lanes, (groups * lanes,))], lambda memory: (size,))

    def _schedule_fold(self, job: Job, kernel: Kernel, most_lanes: int) -> Schedule:
        size, value = job.size, job.info.fold_type("accumulator")
        tile = tile_for(value, self.place.traits)
        lanes = min(tile.lanes, most_lanes)
        chunk = lanes * tile.run * divide_up(size, lanes * tile.run * self.most_chunks)
        chunks = divide_up(size, chunk)
        # Each is of groups, the first one's chunk, and whether they finish.
        if chunks == 1:
            steps = [(1, 0, True)]
        elif job.info.primitive == "scan":
            steps = [(chunks - 1, 0, False), (chunks, 0, True)]
        else:
            steps = [(chunks, 0, False), (1, chunks, True)]
        launches = [Launch(groups, lanes, (first, finishing)) for groups, first, finishing in steps]
        totals_bytes, carry = chunks * ir.packing(value.parts).size, ir.packing(job.info.fold_type("carry").parts)
        return Schedule(kernel, launches, lambda memory: (size, chunk, memory), totals_bytes, carry)
