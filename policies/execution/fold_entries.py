"""The functions of a reduce or scan that kernels written in C call by name."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """A function of the job and some parameters. Types are named as in C."""

    function: Callable[..., Any]
    returns: str
    parameters: tuple[str, ...] = ()


def _combine(job: Any, left: Any, right: Any) -> Any:
    return job.fold.combine(left, right)


def _chain(job: Any, left: Any, right: Any) -> Any:
    return job.fold.chain(left, right)


def _widen(job: Any, value: Any) -> Any:
    return job.fold.widen(value)


def _narrow(job: Any, value: Any) -> Any:
    return job.fold.narrow(value)


def _is_seeded(job: Any) -> Any:
    return job.seeded


def _seed(job: Any) -> Any:
    return job.seed


FOLD_ENTRIES = {
    "combine": Entry(_combine, "Value", ("Value", "Value")),
    "chain": Entry(_chain, "Carry", ("Carry", "Carry")),
    "widen": Entry(_widen, "Carry", ("Value",)),
    "narrow": Entry(_narrow, "Value", ("Carry",)),
    "is_seeded": Entry(_is_seeded, "Flag"),
    "seed": Entry(_seed, "Carry"),
}
