"""How a kernel hands numbers to the host, for `print` and for the message of an exception.

A function that may do either captures a `Journal`, whose memory of 8-byte cells is supplied when its job is bound (see
execution/journals.py). Other functions have none, and so pay nothing.

For `print` the cells are three counters and then records. A record is the length of a template, the template, and the
template's cells. For an exception they are a claim, the failure's `fingerprint`, and the cells of its template. The
first failure to put the journal's token in the claim writes the rest.
"""

from typing import Any

import numpy as np

from . import machine, messages
from .builder import Builder, Intrinsic, UnreachableError, compose, index, tuple_of
from .diagnostics import Failure, RefusalError
from .ir import Constant, Operand, Value
from .types import ADDRESS, NONE, PY_INT, Array, Layout, Message, Node, Scalar

CAPTURED_AS = "outside $journal"
MOST_LINES = 1000
LINES, KEPT, USED, FIRST_RECORD = range(4)
CLAIM, FINGERPRINT, FIRST_NUMBER = range(3)
CELLS_FOR_A_FAILURE = 512
CELL = np.dtype(np.int64)


class Cells(Array):
    """A job *writes* those that it prints to, which makes that a side effect, and *reads* those for a failure."""


@Intrinsic
def _update(builder: Builder, operation: Value, address: Value, cell: Value, number: Value) -> Value:
    at = builder.offset(address.parts[0], index(8 * cell.known))
    return Value(PY_INT, (builder.emit("atomic", "int64", at, number.parts[0], detail=operation.type.value),))


@Intrinsic
def _store(builder: Builder, address: Value, first: Value, record: Value) -> None:
    start = builder.offset(address.parts[0], builder.compute("mul", first.parts[0], index(8)))
    for cell, part in enumerate(record.parts):
        stored = builder.cast(part, "uint8") if part.machine == "bool" else part
        builder.append("store", (), (builder.offset(start, index(8 * cell)), stored), True)


@machine.rare
def _append(address: Any, room: int, token: int, record: Any) -> None:
    if room and _update("add", address, LINES, 1) < MOST_LINES:
        first = FIRST_RECORD + _update("add", address, USED, len(record))
        if first + len(record) <= room:
            _store(address, first, record)
            _update("add", address, KEPT, 1)


@machine.rare
def _claim(address: Any, room: int, token: int, record: Any) -> None:
    if room and _update("exchange", address, CLAIM, token) != token:
        _store(address, FINGERPRINT, record)


def _write(builder: Builder, how: Any, journal: Value, record: list[Operand]) -> None:
    cells, token = journal.items
    place = Value(ADDRESS, cells.parts[:1]), Value(PY_INT, cells.parts[1:2]), token
    builder.call(how, *place, tuple_of([Value(Scalar(part.machine), (part,)) for part in record]))


@Intrinsic
def _print(builder: Builder, journal: Value, /, *items: Value, **options: Value) -> None:
    separator, end = (options.pop(name, Value(NONE)) for name in ("sep", "end"))
    if options.keys() - {"flush"} or not all(
        each.type is NONE or messages.is_message(each) for each in (separator, end)
    ):
        raise RefusalError("`print` always writes to sys.stdout, and takes only `flush`, and text for `sep` and `end`")
    template, cells = messages.templates.template_of(compose(Message((), "print"), [separator, end, *items]))
    if messages.templates.has_unknown(template):
        raise RefusalError("`print` shows numbers, tuples and text. Print an array's elements, or an enum's value")
    text = np.frombuffer(template.encode().ljust(len(template) + -len(template) % 8), CELL).tolist()
    builder.routine.prints = True
    builder.routine.writes.update(journal.items[0].type.slots)
    _write(builder, _append, journal, [*map(index, (len(text), *text)), *cells])


class Journal(Node):
    """It also stands for `print`."""

    cells: Any
    token: int
    __call__ = _print


JOURNAL = Journal.of(Cells(CELL, Layout(1)), PY_INT)


def fail(builder: Builder, exception: Value, journal: Value | None) -> UnreachableError:
    """Raise a `Raisable`."""
    kind, known = exception.type, [_plain(messages.shown(item)) for item in exception.items]
    split = len(known) - len(kind.keywords)
    keywords = tuple(zip(kind.keywords, known[split:], strict=True))
    failure = Failure(kind.exception, tuple(known[:split]), builder.where, keywords)
    template, cells = messages.templates.template_of(tuple_of(exception.items))
    if journal is not None and journal.items[0].type.slots and 0 < len(cells) <= CELLS_FOR_A_FAILURE - FIRST_NUMBER:
        slots = journal.items[0].type.slots
        failure = failure._replace(template=template, journal=slots[0])
        builder.routine.reads.update(slots)
        _write(builder, _claim, journal, [Constant("int64", failure.fingerprint), *cells])
    builder.routine.can_fail = True
    builder.append("fail", detail=failure)
    return UnreachableError()


def _plain(known: Any) -> Any:
    known = known.item() if isinstance(known, np.integer | np.floating | np.bool_) else known
    return known if isinstance(known, int | float | None) else str(known)
