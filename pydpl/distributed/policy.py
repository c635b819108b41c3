"""The policies of teams."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self, TypeVar, cast, overload

import numpy as np

from ..policies.backends.host.queue import HostQueue
from ..policies.calls.auto import AutoPolicy
from ..policies.calls.dispatch import Algorithm
from ..policies.calls.future import Future
from ..policies.calls.host_work import HostWork, after_producers
from ..policies.calls.policy import NowaitPolicy, Policy, par, require_policy, unseq
from ..policies.execution.executor import Executor
from ..policies.execution.plan import HOST_WORK, Miss
from ..policies.memory.place import Device
from ..policies.operands.arguments import read_range
from ..policies.operands.reading import Reading, waiting
from ..policies.support.errors import DeviceError
from . import calls, creation
from .array import DistributedArray, allocated
from .jobs import noted_work, with_work_noted
from .operands import Arguments, as_ranges, described
from .plans import PLANNED, Planning, Plans, Values
from .team import Team, team_of
from .transport import Transport

T = TypeVar("T")


class TeamPolicy(Policy):
    """What `distributed_policy` and `mpi_policy` return."""

    __slots__ = ()
    _makes: DistributedArray
    """Tells type checkers what `asarray`, `empty` and `zeros` return."""

    def __init__(self, team: Team, strict: bool = False, nowait: bool = False) -> None:
        super().__init__(team, strict, nowait)  # type: ignore[arg-type]

    @property
    def policies(self) -> tuple[Policy, ...]:
        """The policies that work on the segments of this process."""
        return tuple(team_of(self).policies.values())

    @property
    def device(self) -> Device:
        """The device of this process's first segment."""
        return team_of(self).first.device

    @property
    def queue(self) -> Any:
        """The native queue of this process's first segment."""
        return team_of(self).first.queue

    @property
    def strict(self) -> Self:
        """This policy, but raising `AccessError` for operands that do not line up, or that it would collect."""
        return super().strict

    @property
    def nowait(self) -> "NowaitTeamPolicy":
        """This policy, but with every call returning a `Future` at once."""
        return cast(NowaitTeamPolicy, super().nowait)

    def _new_variant(self, strict: bool, nowait: bool) -> Policy:
        return (NowaitTeamPolicy if nowait else TeamPolicy)(team_of(self), strict, nowait)

    def wait(self) -> None:
        """Wait for this process's part of all calls, and raise the first error that nobody has collected."""
        self._stream.drain()
        for policy in self.policies:
            policy._stream.wait_for_native()
        self._stream.wait()

    def __repr__(self) -> str:
        team = team_of(self)
        is_mpi = team.transport.spans_processes
        made = f"mpi_policy(<{team.size} ranks>, {team.first})" if is_mpi else f"distributed_policy({[*self.policies]})"
        return f"dpl.{made}{'.strict' * self._is_strict}{'.nowait' * self._is_nowait}"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self} belongs to this process. Make another where it is needed.")

    def _call(self, algorithm: Algorithm, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        run = functools.partial(calls.run, team_of(self), self._is_strict, algorithm)
        if not self._is_nowait:
            has_plans = (
                algorithm.body in PLANNED and team_of(self).transport.spans_processes and noted_work.get() is None
            )
            if has_plans and type(outcome := algorithm.start(self, args, kwargs, may_plan=False)) is not Miss:
                return outcome
            self._stream.drain()
            now = functools.partial(run, lambda: algorithm.frozen(waiting(), algorithm.bound(args, kwargs)))
            if not has_plans:
                return now()
            result, works = with_work_noted(now)
            if len(works) == 1 and works[0].is_local:
                algorithm.start(Planning(self, works[0], result), args, kwargs)
            return result
        try:
            arguments = algorithm.frozen(reading := Reading(), algorithm.bound(args, kwargs))
        except Exception as error:
            if not team_of(self).transport.spans_processes:
                raise
            # The other ranks may have found nothing wrong, and will be waiting in this call.
            return self._submit(HostWork(functools.partial(run, functools.partial(_raise, error)), (), self._stream))
        later = functools.partial(run, lambda: algorithm.frozen(after_producers(), arguments))
        return self._submit(HostWork(later, reading.touched, self._stream, algorithm.gives_view))

    def _take(self, plans: Plans, key: Any, values: Values) -> Any:
        """Take a call whose arguments a reader has followed."""
        if self._is_nowait or (plan := plans.get(key)) is None:
            return HOST_WORK
        self._stream.drain()
        return plan.run(values)

    def _collectively(self, name: str, x: Any, work: Callable[[], T]) -> T:
        """Do something that is no algorithm as one blocking call."""
        self._stream.drain()
        return team_of(self).transport.call(
            lambda: described(name, {"x": as_ranges("x", read_range(Reading(), "", x, "x"), ())}), work
        )

    def _run_collected(self, executor: Executor, algorithm: Algorithm, arguments: Arguments) -> Any:
        """Take over a call under another policy that has met one of its arrays."""
        return calls.run_under_plain_policy(executor, algorithm, arguments)

    def _allocated(self, sizes: list[int], dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> DistributedArray:
        return allocated(team_of(self), sizes, dtype, row_shape)


def _raise(error: Exception) -> NoReturn:
    raise error


class NowaitTeamPolicy(TeamPolicy, NowaitPolicy):
    __slots__ = ()
    _makes: Future[DistributedArray]  # type: ignore[assignment]


def _as_member(policy: Policy) -> Policy:
    if isinstance(require_policy(policy), TeamPolicy):
        raise TypeError("A team's members are host or device policies, not other teams. List their members instead.")
    if isinstance(policy, AutoPolicy):
        raise TypeError("A team's members say where its segments live, which dpl.auto cannot. Name their devices.")
    # Segments are folded apart, so `seq` could not keep its order, and its float32 sums are less accurate.
    return Policy((unseq if policy._queue.folds_in_order else policy)._queue, policy._is_strict)


def distributed_policy(policies: Iterable[Policy]) -> TeamPolicy:
    """Return a policy that works on one segment with each of `policies`, all at once.

    >>> team = distributed_policy([dpl.par, dpl.par, dpl.par])
    >>> y = dpl.zeros(5, np.int64, team, sizes=[4, 0, 1])
    >>> dpl.inclusive_scan(team, dpl.asarray(np.arange(5), team), out=y).tolist()
    [0, 1, 3, 6, 10]
    """
    if isinstance(policies, Policy):
        raise TypeError("distributed_policy takes a list of policies, one for each segment.")
    members = dict(enumerate(map(_as_member, policies)))
    if not members:
        raise ValueError("distributed_policy needs at least one policy.")
    return Team(Transport(len(members)), members, TeamPolicy).public


def mpi_policy(comm: Any = None, local: Policy = par) -> TeamPolicy:
    """Return a policy that works on one segment in each rank of `comm` (by default, all ranks), with `local`.

    Every rank must make this call, and then each call under the policy. Ranks that may use the same cores divide
    them, unless `local` or PYDPL_NUM_THREADS sets a thread count.
    """
    try:
        from .mpi import transport_of
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f'MPI cannot be loaded ({error}). Install it with: pip install "pydpl[mpi]" mpich') from error
    transport = transport_of(comm)
    transport.stream.drain()
    member, cores = transport.call(lambda: "mpi_policy()", lambda: (_as_member(local), transport.share_of_cores()))
    queue = member._queue
    if (
        isinstance(queue, HostQueue)
        and queue.is_parallel
        and not (queue.threads or os.environ.get("PYDPL_NUM_THREADS"))
    ):
        member = member.with_threads(cores)
    return Team(transport, {transport.rank: member}, TeamPolicy).public


@overload
def from_segments(segments: Iterable[Any], team: NowaitPolicy) -> Future[DistributedArray]: ...  # type: ignore[overload-overlap]
@overload
def from_segments(segments: Iterable[Any], team: Policy) -> DistributedArray: ...
def from_segments(segments: Iterable[Any], team: Policy) -> Any:
    """Return a distributed array over existing arrays, without a copy. They may differ only in their first axis.

    There is one for each policy of `team`. Under MPI each rank passes a list of its own one.

    >>> from_segments([np.arange(3), np.arange(1)], distributed_policy([dpl.par, dpl.par])).tolist()
    [0, 1, 2, 0]
    """
    if not isinstance(team, TeamPolicy):
        raise TypeError(f"`team` must be a distributed_policy or an mpi_policy, not {team!r}.")
    return creation.from_segments(team, segments)
