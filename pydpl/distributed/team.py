"""A team stands where a queue does: the primitives hand it their jobs, and it runs them piece by piece."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ..policies.calls.policy import Policy
from ..policies.execution.executor import Executor
from ..policies.execution.jobs import Job
from ..policies.memory.place import HOST
from ..policies.operands.ranges import Range
from ..policies.support.lazy import LazyModule
from ..policies.support.threads import run_together
from .spread import Part, Spread
from .transport import Transport

T = TypeVar("T")
_replacements = LazyModule(f"{__package__}.replacements")
_plans = LazyModule(f"{__package__}.plans")


class Piece(NamedTuple):
    """Positions that one member works on."""

    member: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


class Team:
    is_team = True
    native = None
    folds_in_order = False
    place = HOST
    """For the few values that are in no segment."""
    replacements = f"{__package__}.replacements"

    def __init__(self, transport: Transport, policies: Mapping[int, Policy], public: Callable[["Team"], Any]) -> None:
        self.transport, self.size = transport, transport.size
        self.policies = policies
        """Of this process's members."""
        self.first = next(iter(policies.values()))
        self.widens = all(policy._queue.widens for policy in policies.values())
        self.grain, self.parallel_items = self.first._queue.grain, self.first._queue.parallel_items
        self.stream, self.plans = transport.stream, dict[Any, Any]()
        self.public = public(self)
        """The policy that users have for it."""

    def policy(self, strict: bool = False) -> Executor:
        """Return what algorithms run under, within a call."""
        return Executor(self, strict)  # type: ignore[arg-type]

    def local(self, member: int, strict: bool = False) -> Executor:
        return Executor(self.policies[member]._queue, strict or self.policies[member]._is_strict)

    def reaches(self, member: int, part: Part) -> bool:
        """Whether a member works on a part without a move. Every process gives the same answer."""
        if part.buffer is None or self.transport.spans_processes:
            return part.member == member
        return self.policies[member]._queue.place.reaches(part.buffer)

    def adopted(self, spread: Spread) -> Spread:
        """Return it with its parts given to the members of this team."""
        if spread.team is self:
            return spread
        if not self.transport.numbers_as(spread.team.transport):
            raise ValueError(
                f"{spread.label} is distributed over other processes than those of this policy. "
                "Collect it with np.asarray, and distribute that."
            )
        adopted = spread.with_parts([part._replace(member=self._nearest(part)) for part in spread.parts])
        adopted.team = self
        return adopted

    def _nearest(self, part: Part) -> int:
        preferred = part.member % self.size
        return next((member for member in (preferred, *self.policies) if self.reaches(member, part)), preferred)

    def each(self, pieces: Sequence[Piece], step: Callable[[int], T]) -> dict[int, T]:
        """Run `step` on the number of each piece of this process, with all members at once."""
        if self.transport.spans_processes:  # Then it has one member.
            return {number: step(number) for number, piece in enumerate(pieces) if piece.member in self.policies}
        numbers: dict[int, list[int]] = {}
        for number, piece in enumerate(pieces):
            if piece.member in self.policies:
                numbers.setdefault(piece.member, []).append(number)
        outcomes: dict[int, T] = {}
        errors: dict[int, Exception] = {}

        def work(own: list[int]) -> None:
            for number in own:
                try:
                    outcomes[number] = step(number)
                except Exception as error:
                    errors[number] = error
                    return

        if len(numbers) == 1:
            work(*numbers.values())
        else:
            run_together([functools.partial(work, own) for own in numbers.values()])
        if errors:
            raise errors[min(errors)]
        return outcomes

    def each_member(self, step: Callable[[int], T]) -> dict[int, T]:
        return self.each([Piece(member, 0, 0) for member in range(self.size)], step)

    def shared(self, step: str, values: dict[int, T], nbytes_each: int = 0) -> list[T]:
        """Return what `each` gave in all processes, in order."""
        return [value for _, value in sorted(self.transport.share(step, values, nbytes_each * len(values)).items())]

    def agree(self, step: str) -> None:
        """Go on only if every process has got this far without an error."""
        self.transport.agree(step)

    def finish(self, step: Callable[[], None]) -> None:
        self.transport.finish(step)

    def run_job(self, job: Job, strict: bool) -> Any:
        return _replacements.run_job(self, job, strict)

    def transcript(self) -> Any:
        return _plans.SegmentTranscript(self)

    def repeat(self, *recording: Any) -> None:
        _replacements.repeat(self, *recording)

    def isolated(self, operand: Any, outputs: Sequence[Range]) -> Any:
        return _replacements.isolated(operand, outputs)


def team_of(policy: Executor) -> Team:
    team: Any = policy._queue
    assert isinstance(team, Team)
    return team
