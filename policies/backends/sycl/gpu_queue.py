"""Runs jobs on a GPU, by work-groups in which neighbouring lanes touch neighbouring elements."""

from typing import Any

from ...compiler import ir
from ...compiler.types import PY_INT, Instance
from ...execution.jobs import Job, JobInfo
from ...execution.steps import Steps
from ...memory.mailboxes import CONTENTS_OFFSET
from ...support.sizes import at_most, divide_up, is_late, larger, smaller
from .group_source import AFTER_JOB, USUAL_LANES, of_groups, tile_for
from .queue import Kernel, Schedule, SyclQueue

_MOST_MAP_GROUPS = 1 << 14


def _map_column(job: Any, size: int, stride: int, item: int) -> None:
    while item < size:
        job.run(item)
        item += stride


class GpuQueue(SyclQueue):
    most_chunks = 1024
    """Enough groups to fill a GPU, and few enough that each can fold the totals of all before it."""

    def build(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> Kernel:
        if info.primitive == "for_each":
            return self._build_items(info, kind, prologue, _map_column, PY_INT)
        traits = self.place.traits
        return self._build(
            info, (kind, *AFTER_JOB), prologue, "groups", lambda: of_groups(info, kind, prologue, traits)
        )

    def schedule(self, steps: Steps, job: Job, kind: Instance) -> Schedule:
        # A kernel that needs many registers allows fewer lanes than the device does. They decide a fold's bits, so
        # they are those of the kernel without a prologue.
        most_lanes = self.kernel_for(job.info, kind, None).native.work_group_size
        lanes = min(USUAL_LANES, self.place.traits.most_lanes, most_lanes)
        if job.info.primitive != "for_each":
            return self._schedule_fold(steps, job, lanes)
        groups = smaller(divide_up(at_most(job.size), lanes), _MOST_MAP_GROUPS)
        return Schedule([job.size], [(groups, lanes, groups * lanes)])

    def _schedule_fold(self, steps: Steps, job: Job, most_lanes: int) -> Schedule:
        size, value, carry = job.size, job.info.fold_type("accumulator"), job.info.fold_type("carry")
        tile = tile_for(value, self.place.traits)
        lanes = min(tile.lanes, most_lanes)
        chunk = lanes * tile.run * larger(divide_up(size, lanes * tile.run * self.most_chunks), 1)
        chunks = (
            smaller(divide_up(at_most(size), lanes * tile.run), self.most_chunks)
            if is_late(size)
            else divide_up(size, chunk)
        )
        # Each ends with whether its groups finish.
        if chunks == 1:
            launches = [(1, lanes, True)]
        elif job.info.primitive == "scan":
            launches = [(chunks - 1, lanes, False), (chunks, lanes, True)]
        else:
            launches = [(chunks, lanes, False), (1, lanes, True)]
        box, totals = steps.mailbox(ir.packing(carry.parts).size), steps.scratch(chunks * ir.packing(value.parts).size)
        return Schedule([size, chunk, totals], launches, box, [CONTENTS_OFFSET + at for at in ir.offsets(carry.parts)])
