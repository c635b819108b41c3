"""`for_each`, `reduce` and `scan` over a team. Algorithms that need no more than these run unchanged.

Order: each piece is folded on its own, the first from the job's seed, and the totals are chained from left to right.
So the carry is always on the left, and `init` is applied once.
"""

from collections.abc import Sequence
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import seq
from ..policies.compiler import ir
from ..policies.compiler.types import PY_BOOL, Static, Stream, Type, scalars
from ..policies.execution import binding
from ..policies.execution.jobs import Copy, Job, JobInfo, Reduce, Scan, job_info
from ..policies.memory.buffer import Buffer
from ..policies.memory.copies import require_writable
from ..policies.operands import folds, ranges
from ..policies.operands.capture import capture
from ..policies.primitives import workspace
from ..policies.primitives.segments import OfCarries
from .cutting import cut, guides_in, leaf_count, members_of
from .operands import name_of
from .overlap import with_inputs_read_first
from .placement import Placement
from .spread import Part, Spread
from .team import Piece, Team
from .transport import Move

Carry = Sequence[Any]


def run_job(team: Team, job: Job, strict: bool) -> Any:
    """Stands for `binding.run`."""
    for slot in job.info.written:
        _require_writable(job.leaves[slot.position])
    if not job.size:
        return None
    if _is_plain_copy(job):
        source, target = with_inputs_read_first(job)
        return _copy(team, source, target, strict)
    work = _Work(team, job, strict)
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


class _Work:
    def __init__(self, team: Team, job: Job, strict: bool) -> None:
        self.team, self.given, self.strict = team, job, strict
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

    def _run(self, info: JobInfo, number: int, leaves: list[Any]) -> Any:
        policy = self.team.local(self.pieces[number].member, self.strict)
        return binding.run(policy, Job(info, leaves, self.pieces[number].size))

    def for_each(self) -> None:
        self.team.agree(self.step)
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
        carry = self.info.fold_type("carry")
        return self.team.shared(f"{self.step}, in {carry}", carries, sum(map(ir.size_of, carry.parts)))

    def _prefixes(self, pieces: Sequence[Piece]) -> list[Carry]:
        """Return the carry after each piece."""
        fields = self.info.type.items[: len(Reduce.field_names)]
        info, count = job_info(Reduce.of(*fields)), sum(map(leaf_count, fields))

        def total(number: int) -> Carry:
            seeded, *rest = self.placement.leaves[number][:count]
            return self._run(info, number, [seeded and not number, *rest])

        totals = self._shared(self.team.each(pieces, total))
        fold, first, _ = members_of(self.given.info.type)[Reduce.field_names.index("fold")]
        return _chained(totals, fold, info.fold_type("carry"), self.given.leaves[first : first + leaf_count(fold)])


def _chained(totals: list[Carry], fold: Type, carry: Type, captured: list[Any]) -> list[Carry]:
    """Scan the totals on the host. Every process does, with the same bits."""
    if len(totals) < 2:
        return totals
    table, readers = workspace.scratch(seq, carry, len(totals)), [iter(total) for total in totals]
    columns = [leaf.owner for leaf in table.leaves]
    for column, field in zip(columns, scalars(carry), strict=True):
        column[:] = [folds.decode(field, reader) for reader in readers]
    chain = OfCarries.of(fold, Static(carry), Static(carry), Static(False))
    info = job_info(Scan.of(PY_BOOL, carry, table.type, chain, table.type, Static(False)))
    leaves = [False, *totals[0], *table.leaves, *captured, *table.leaves]
    binding.run(seq, Job(info, leaves, table.size))
    return [[part for field in row for part in capture(field).leaves] for row in zip(*columns, strict=True)]
