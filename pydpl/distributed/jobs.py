"""`for_each`, `reduce` and `scan` over a team. Algorithms that need no more than these run unchanged.

Order: each piece is folded on its own, the first from the job's seed, and the totals are chained from left to right.
So the carry is always on the left, and `init` is applied once.
"""

import contextvars
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ..policies import primitives
from ..policies.calls.dispatch import Algorithm
from ..policies.calls.policy import seq
from ..policies.compiler import ir
from ..policies.compiler.types import FLOAT64, PY_BOOL, Builtin, Static, Stream, Type, scalars
from ..policies.execution import binding
from ..policies.execution.executor import Executor
from ..policies.execution.jobs import Copy, Job, JobInfo, Reduce, Scan, job_info
from ..policies.memory.buffer import Buffer
from ..policies.memory.copies import deliver, require_writable
from ..policies.operands import folds, ranges
from ..policies.operands.arguments import Operand
from ..policies.operands.capture import capture
from ..policies.operands.forms import after_wait
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from ..policies.primitives.segments import OfCarries
from ..policies.support.caches import remembered
from .cutting import cut, guides_in, leaf_count, members_of
from .operands import name_of
from .overlap import with_inputs_read_first
from .placement import Placement
from .spread import Part, Spread
from .team import Piece, Team
from .transport import Move

_ADDITION = folds.as_operator(Builtin("np.add"))
Carry = Sequence[Any]
noted_work: contextvars.ContextVar[list["Work"] | None] = contextvars.ContextVar("work", default=None)
"""Where the jobs of a call that may be repeated are listed."""


def with_work_noted(call: Callable[[], Any]) -> tuple[Any, list["Work"]]:
    token = noted_work.set(works := list[Work]())
    try:
        return call(), works
    finally:
        noted_work.reset(token)


def run_job(team: Team, job: Job, strict: bool) -> Any:
    """Stands for `binding.run`."""
    for slot in job.info.written:
        _require_writable(job.leaves[slot.position])
    if not job.size:
        return None
    if _is_plain_copy(job) and noted_work.get() is None:
        source, target = with_inputs_read_first(job)
        return _copy(team, source, target, strict)
    work = Work(team, job, strict)
    if (noted := noted_work.get()) is not None:
        noted.append(work)
    return getattr(work, job.info.primitive)()


def _require_writable(leaf: Buffer) -> None:
    if isinstance(leaf, Spread) and not leaf.writable:
        raise ValueError(f"{leaf.label} would be written, but a segment of it is read-only. Pass a writable array.")
    for buffer in leaf.held():
        require_writable(buffer)


def _is_plain_copy(job: Job) -> bool:
    kind = job.info.type
    if kind.cls is not Copy or type(kind.items[0]) is not Stream:
        return False
    is_flat = all(len(leaf.shape) == 1 for leaf in job.leaves)
    return is_flat and kind.items[0] is kind.items[1] and isinstance(job.leaves[1], Spread)


def _copy(team: Team, source: Buffer, target: Spread, strict: bool) -> None:
    """Elements that change owner go straight to their places, with no stand-in."""
    pieces = cut(team, target.size, [target, source] if isinstance(source, Spread) else [target])
    near, ends, moves = [], [], []
    for piece in pieces:
        (sink,) = target.within(piece.start, piece.stop)
        if isinstance(source, Spread):
            (origin,) = source.within(piece.start, piece.stop)
        else:
            origin = Part(piece.member, piece.size, source.sliced(range(piece.start, piece.stop)))
        if origin.member == piece.member or not team.transport.spans_processes:
            near.append(piece)
            ends.append((origin.buffer, sink.buffer))
        else:
            moves.append(Move(origin.member, origin.buffer, sink.member, sink.buffer))

    def copy_near(number: int) -> None:
        policy = team.local(near[number].member, strict and not isinstance(source, Spread))
        primitives.copy(policy, *(ranges.of_buffer(end) for end in ends[number] if end is not None))

    step = f"a copy of {target.size} elements of {target.dtype}"
    # An exchange agrees too. But a call that Ctrl-C ends in its first round must have nothing left to write.
    if not (moves and team.transport.has_met):
        team.agree(step)
    if moves:
        team.transport.move(moves, step)
    team.each(near, copy_near)


class Work:
    def __init__(self, team: Team, job: Job, strict: bool) -> None:
        self.team, self.given, self.strict = team, job, strict
        self.call_name, self._is_first = team.transport.call_name, not team.transport.has_met
        info, leaves = job.info, with_inputs_read_first(job)
        # A map runs where its output lives, so nothing is sent back. A fold runs where its input does.
        fields = members_of(info.type)[:: -1 if info.primitive == "for_each" else 1]
        guides = [
            guide
            for kind, first, is_streamed in fields
            if is_streamed
            for guide in guides_in(kind, leaves[first : first + leaf_count(kind)])
        ]
        self.pieces = cut(team, job.size, guides)
        self.step = f"a {info.primitive} of {job.size} elements"
        self.step += "".join(f", into {name_of(leaves[slot.position].dtype)}" for slot in info.written)
        reads = (info.reads | info.writes) - info.overwritten
        self.placement = Placement(team, info.type, leaves, self.pieces, strict, reads, info.writes)
        self.info = job_info(self.placement.type)
        self._snapshots = [
            (original, copy)
            for slot in info.used
            for original, copy in zip(job.leaves[slot.position].held(), leaves[slot.position].held(), strict=True)
            if copy is not original
        ]
        self._is_kept = False

    def _run(self, info: JobInfo, number: int, leaves: list[Any]) -> Any:
        member, size = self.pieces[number].member, self.pieces[number].size
        if not self._is_kept:
            return binding.run(self.team.local(member, self.strict), Job(info, leaves, size))
        policy = self.team.policies[member]
        return _planned(info, number)(
            policy.strict if self.strict else policy, Range(info.type, leaves, size, (size,), None)
        )

    @property
    def is_repeatable(self) -> bool:
        """Whether `again` would see what has been written to the operands since."""
        is_ready = self.placement.traffic.is_repeatable and not any(copy.repeats for _, copy in self._snapshots)
        return is_ready and self.info.primitive != "scan" and not self.info.prints

    @property
    def is_local(self) -> bool:
        """Whether this process has at most one kernel to run, on its own segments, and the call did nothing before."""
        traffic = self.placement.traffic
        is_in_place = not (self._snapshots or traffic.has_fetched or traffic.has_to_send_back)
        return self._is_first and is_in_place and self.is_repeatable and len(self.placement.leaves) < 2

    def keep_without_arrays(self) -> None:
        self._is_kept = True
        for leaves in (self.given.leaves, self.placement.given, *self.placement.leaves.values()):
            leaves[:] = [None if isinstance(each, Buffer) else each for each in leaves]

    def replace(self, first: int, new: list[Any]) -> None:
        for leaves in (self.given.leaves, *self.placement.leaves.values()):
            leaves[first : first + len(new)] = new

    def again(self) -> Any:
        """The ranks have agreed on this work before. They meet only to exchange something, or if it can fail."""
        self._is_kept = True
        for pair in self._snapshots:
            deliver(*pair)
        self.placement.traffic.fetch_again()
        if self.info.primitive == "reduce":
            return self.reduce()
        self._map()
        if self.info.can_fail:
            self.team.agree(self.step)
        return None

    def for_each(self) -> None:
        self.team.agree(self.step)
        self._map()

    def _map(self) -> None:
        self.team.each(self.pieces, lambda number: self._run(self.info, number, self.placement.leaves[number]))
        self.placement.traffic.send_back()

    def reduce(self) -> Carry:
        return self._prefixes(self.pieces)[-1]

    def scan(self) -> Carry:
        """Two readings and one writing, except that nothing needs the last piece's total in advance."""
        seeds = self._prefixes(self.pieces[:-1])

        def scan_piece(number: int) -> Carry:
            leaves = self.placement.leaves[number]
            if number:
                leaves[: 1 + len(seeds[0])] = True, *seeds[number - 1]
            return self._run(self.info, number, leaves)

        carries, last = self.team.each(self.pieces, scan_piece), len(self.pieces) - 1
        self.placement.traffic.send_back()
        return self._shared({last: carries[last]} if last in carries else {})[0]

    def _shared(self, carries: dict[int, Carry]) -> list[Carry]:
        step, nbytes = self._sharing
        return self.team.shared(step, carries, nbytes)

    @functools.cached_property
    def _sharing(self) -> tuple[str, int]:
        carry = self.info.fold_type("carry")
        return f"{self.step}, in {carry}", sum(map(ir.size_of, carry.parts))

    def _prefixes(self, pieces: Sequence[Piece]) -> list[Carry]:
        """Return the carry after each piece."""
        info, count = _reduce_within(self.info.type)

        def total(number: int) -> Carry:
            seeded, *rest = self.placement.leaves[number][:count]
            return self._run(info, number, [seeded and not number, *rest])

        totals = self._shared(self.team.each(pieces, total))
        fold, carry, captured = _fold_within(self.given.info)
        return _chained(totals, fold, carry, self.given.leaves[captured])


@remembered
def _reduce_within(kind: Any) -> tuple[JobInfo, int]:
    """Return the reduce that a reduce or scan starts with, and how many leaves it has."""
    fields = kind.items[: len(Reduce.field_names)]
    return job_info(Reduce.of(*fields)), sum(map(leaf_count, fields))


@remembered
def _fold_within(info: JobInfo) -> tuple[Type, Type, slice]:
    """Return the types of a job's fold and of its carry, and where the fold's leaves are."""
    fold, first, _ = members_of(info.type)[Reduce.field_names.index("fold")]
    return fold, info.fold_type("carry"), slice(first, first + leaf_count(fold))


@remembered
def _planned(info: JobInfo, piece: int) -> Callable[..., Any]:
    """Each has readers of its own, so that the first to be tried is the right one."""
    return Algorithm(_whole_job, (), False).call


def _whole_job(policy: Executor, job: Operand) -> Any:
    """A job, passed as if it were a range, so that it gets a plan."""
    whole = ranges.contents_of(job)
    carry = binding.run(policy, Job(job_info(whole.type), whole.leaves, whole.size))
    return carry and after_wait(tuple, tuple(carry))


def _chained(totals: list[Carry], fold: Type, carry: Type, captured: list[Any]) -> list[Carry]:
    """Scan the totals on the host. Every process does, with the same bits."""
    if len(totals) < 2:
        return totals
    if fold.field("op") is _ADDITION and carry is FLOAT64:  # type: ignore[attr-defined]
        return [(total,) for total in itertools.accumulate(total for (total,) in totals)]
    table, readers = workspace.scratch(seq, carry, len(totals)), [iter(total) for total in totals]
    columns = [leaf.owner for leaf in table.leaves]
    for column, field in zip(columns, scalars(carry), strict=True):
        column[:] = [folds.decode(field, reader) for reader in readers]
    chain = OfCarries.of(fold, Static(carry), Static(carry), Static(False))
    info = job_info(Scan.of(PY_BOOL, carry, table.type, chain, table.type, Static(False)))
    leaves = [False, *totals[0], *table.leaves, *captured, *table.leaves]
    binding.run(seq, Job(info, leaves, table.size))
    return [[part for field in row for part in capture(field).leaves] for row in zip(*columns, strict=True)]
