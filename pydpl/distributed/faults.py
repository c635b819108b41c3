"""Errors on their way from one rank to the others."""

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..policies.support.errors import Error


class DisagreementError(Error, ValueError, TypeError):
    """The ranks did not make the same call. It may be sizes or types that differ, so it is both kinds of error."""


def disagreement(calls: Sequence[str]) -> DisagreementError:
    other = next(rank for rank, call in enumerate(calls) if call != calls[0])
    return DisagreementError(
        "The ranks disagree. Each must make the same calls in the same order, with the same sizes and types, but\n"
        f"  rank 0 is in {calls[0]}\n  rank {other} is in {calls[other]}"
    )


def _descendants(cls: type[BaseException]) -> Iterator[type[BaseException]]:
    yield cls
    for child in cls.__subclasses__():
        yield from _descendants(child)


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


class Fault(NamedTuple):
    """An error in a form that can always be sent, even if its class is local or its arguments cannot be pickled."""

    pickled: bytes
    ancestry: list[str]
    message: str

    @staticmethod
    def of(error: BaseException) -> "Fault":
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
        return Fault(pickled, [_name(cls) for cls in type(error).__mro__], str(error))

    def error(self, rank: int) -> BaseException:
        error: BaseException
        try:
            error = pickle.loads(self.pickled)
        except Exception:
            known = {_name(cls): cls for cls in _descendants(BaseException)}
            cls = next(known[name] for name in self.ancestry if name in known)
            error = cls.__new__(cls, self.message)
        error.add_note(f"Raised on rank {rank}.")
        return error
