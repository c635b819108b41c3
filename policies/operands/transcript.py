"""A reading that writes down its checks and fetches, and gives the walk variables in place of values."""

import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..compiler.code import code_of
from ..compiler.constants import number_of
from ..compiler.types import record_type
from ..interop import tensors
from ..interop.foreign import as_buffer, is_used_in_place
from ..memory.buffer import CONTIGUOUS, WRITABLE, Buffer, dense_strides, header_at
from ..memory.mappings import aliases, is_alias, shift_of
from ..memory.place import HOST
from ..support.errors import TrackedTensorError
from ..support.integers import integers
from ..support.script import ARGUMENT, Script, Variable
from ..support.sizes import ALL_MEMORY, address_in, cell, size_of
from .forms import Outcome, rebuilt
from .reading import Reading, Stored, UnusualError

_MODEST = 2**62
"""Arithmetic on smaller bounds stays within what a kernel's integers hold."""


class Transcript(Reading):
    is_transcribed = True

    def __init__(self, place: Any) -> None:
        super().__init__()
        self.place, self.script = place, Script()
        self.lines: list[str] = []
        self.values: dict[str, Variable] = {}
        self.facts: list[Any] = []
        """The constants in the lines. With the lines they make the call's signature."""
        self.producers: list[Variable] = []
        """The calls whose pending results are among the arguments."""
        self.gates: list[Any] = []
        """For those that can fail: the address of the last status word, and its mailbox."""
        self.has_unknown_future = False
        self._from_futures: list[Variable] = []

    def follow(self, at: str, step: str) -> str:
        self.lines.append(f"{(name := self.script.new_name())} = {step.format(at)}")
        return name

    def _unpacked(self, text: str, count: int) -> list[str]:
        names = [self.script.new_name() for _ in range(count)]
        self.lines.append(f"[{', '.join(names)}] = {text}")
        return names

    def require(self, at: str, condition: str, *constants: Any) -> None:
        self.facts += constants
        self.lines.append(f"if not ({condition.format(at, *map(self.script.constant, constants))}): return MISSED")

    def require_code(self, at: str, function: Any) -> None:
        self.require(
            at,
            "type({0}) is {1} and ({0}.__code__ is {2} or {0}.__code__ == {2})",
            types.FunctionType,
            function.__code__,
        )
        self.facts[-1] = code_of(function.__code__)  # Equal code shares its plans, wherever it was written.

    def unusual(self) -> None:
        raise UnusualError

    def value(self, at: str, value: Any) -> Any:
        name = at if at.isidentifier() else self.follow(at, "{}")
        return self.values.setdefault(name, Variable(self.script, name, ARGUMENT, value))

    def integer(self, at: str, value: int) -> Any:
        return size_of(self.value(at, value))

    def number(self, at: str, value: Any) -> tuple[Any, ...]:
        (scalar, parts), cls = number_of(value), type(value)  # type: ignore[misc]
        if cls is int and scalar.kind == "i":
            self.require(at, f"type({{0}}) is int and {-(2**63)} <= {{0}} < {2**63}")
            return (self.integer(at, value),)
        if cls in (float, bool) or (isinstance(value, np.generic) and scalar.kind in "biuf"):
            self.require(at, "type({0}) is {1}", cls)
            return (self.value(at if scalar.weak else f"{type(parts[0]).__name__}({at})", parts[0]),)
        found = self.follow(at, f"{self.script.source(number_of)}({{}})")
        self.require(found, "{0}[0] is {1}", scalar)
        return tuple(map(self.value, self._unpacked(f"{found}[1]", len(parts)), parts))

    def integers(self, at: str, value: range) -> Any:
        if not all(abs(each) < _MODEST for each in (value.start, value.stop, value.step)):
            self.require(at, "type({0}) is range and ({0}.start, {0}.stop, {0}.step) == {1}", value.__reduce__()[1])
            return value
        self.require(at, f"type({{0}}) is range and abs({{0}}.start) < {_MODEST} > abs({{0}}.stop)")
        self.require(at, "{0}.step == 1" if value.step == 1 else f"1 != {{0}}.step and abs({{0}}.step) < {_MODEST}")
        step = 1 if value.step == 1 else self.integer(f"{at}.step", value.step)
        return integers(self.integer(f"len({at})", len(value)), self.integer(f"{at}.start", value.start), step)

    def stored(self, at: str, number: Stored) -> Any:
        self.require(at, "type({0}) is {1} and {0}.code == {2}", Stored, number.code)
        return cell(number.code, address_in(self.value(f"{at}.address", number.address)), 0, None)

    def _sizes(self, text: str, examples: tuple[int, ...]) -> tuple[Any, ...]:
        return tuple(map(self.integer, self._unpacked(text, len(examples)), examples))

    def _require_dtype(self, at: str, dtype: np.dtype[Any]) -> None:
        # The fields of a user's own dtype can be renamed in place.
        self.require(at, "{0}.dtype is {1} or {0}.dtype == {1}", record_type(dtype) if dtype.names else dtype)

    def _strides(self, text: str, like: Buffer, shape: tuple[int, ...], unit: int = 1) -> tuple[int, ...]:
        """`text` gives them in units of so many bytes. Those of a dense array are checked, which saves guards."""
        if like.strides != dense_strides(like.shape, like.dtype.itemsize):
            return tuple(unit * each for each in self._sizes(text, tuple(each // unit for each in like.strides)))
        in_units = dense_strides(shape, like.dtype.itemsize // unit)
        if len(shape) < 3:
            self.require(text, f"{{0}} == {self.script.source(in_units)}")
        else:
            self.require(text, f"{{0}} == {self.script.call(dense_strides, shape, like.dtype.itemsize // unit)}")
        return tuple(unit * each for each in in_units)

    def _like(self, like: Buffer, address: str, shape: Any, strides: Any, owner: str, pending: Any) -> Buffer:
        return Buffer(
            address_in(self.value(address, like.address)), shape, strides, like.dtype, self.value(owner, like.owner),
            like.writable, like.label, like.place, like.kind, like.library, pending,
        )  # fmt: skip

    def array(self, at: str, array: Any, label: str) -> Buffer:
        cls = type(array)
        if cls is not np.ndarray and not is_used_in_place(cls):
            raise UnusualError
        try:
            like = as_buffer(array, label)
        except TrackedTensorError as met:
            self.require(at, "type({0}) is {1} and {2}({0})", cls, tensors.is_tracked)
            met.at = at
            raise
        self.require(at, "type({0}) is {1}", cls)
        if cls is np.ndarray:
            return self._numpy_array(at, like)
        if hasattr(cls, "_pydpl_current"):
            return self.buffer(self.follow(at, "{}._pydpl_current()"), like)
        if (description := tensors.description_of(array, like)) is None:
            return self.buffer(self.follow(at, f"{self.script.source(as_buffer)}({{}}, 'an operand')"), like)
        self.require(at, description.condition, *description.constants)
        shape = self._sizes(f"{at}.shape", like.shape)
        strides = self._strides(description.strides.format(at), like, shape, description.stride_bytes)
        address = self.follow(at, description.address)
        self.require(address, f"{{0}} or 0 in {self.script.source(shape)}")
        return self._like(like, address, shape, strides, at, tensors.current_stream(self.script, like))

    def _numpy_array(self, at: str, like: Buffer) -> Buffer:
        if is_alias(like.owner):
            raise UnusualError
        base = self.follow(at, "{}.base")
        self.require(base, "{0} is None or type({0}) is {1} and {0}.base is None or not {2}({0})", np.ndarray, is_alias)
        self._require_dtype(at, like.dtype)
        header = f"{self.script.source(header_at)}({self.script.source(ALL_MEMORY)}, id({at}))"
        address, rank, flags = self._unpacked(header, 3)
        found = header_at(ALL_MEMORY, id(like.owner))[2] & (CONTIGUOUS | WRITABLE)
        self.require(flags, f"{rank} == {len(like.shape)} and {{0}} & {CONTIGUOUS | WRITABLE} == {found}")
        is_vector = len(like.shape) == 1
        shape = (self.integer(f"len({at})", like.size),) if is_vector else self._sizes(f"{at}.shape", like.shape)
        is_dense = found & CONTIGUOUS
        strides = dense_strides(shape, like.dtype.itemsize) if is_dense else self._sizes(f"{at}.strides", like.strides)
        return self._like(like, address, shape, strides, at, None)

    def buffer(self, at: str, buffer: Buffer) -> Buffer:
        if type(buffer) is not Buffer or (buffer.place is HOST and shift_of(buffer.address)):
            raise UnusualError
        if buffer.place is HOST:
            self.require(at, f"not ({self.script.constant(aliases)} and {{1}}({{0}}.address))", shift_of)
        self.require(at, "type({0}) is {1} and {0}.place is {2}", Buffer, buffer.place)
        described = (buffer.kind, buffer.library, bool(buffer.writable))
        self.require(at, "{0}.kind == {1} and {0}.library == {2} and {0}.writable == {3}", *described)
        self._require_dtype(at, buffer.dtype)
        shape = self._sizes(f"{at}.shape", buffer.shape)
        if buffer.library == "numpy" and buffer.pending is None:
            self.require(at, "{0}.pending is None")
        pending = (
            None
            if buffer.library == "numpy" and buffer.pending is None
            else self.value(f"{at}.pending", buffer.pending)
        )
        strides = self._strides(f"{at}.strides", buffer, shape)
        return self._like(buffer, f"{at}.address", shape, strides, f"{at}.owner", pending)

    def future(self, at: str, future: Any) -> tuple[str | None, Any]:
        self.require(at, "type({0}) is {1}", type(future))
        call, named = future._pydpl_call, self.follow(at, "{}._pydpl_call")
        if (pending := call.pending_result) is not None and pending[0].place is self.place:
            return None, self._pending_result(self.value(named, call), *pending)
        self.require(named, "{0}.pending_result is None or {0}.pending_result[0].place is not {1}", self.place)
        if call.has_result:
            self.require(named, "{0}.has_result")
            return self.follow(named, "{}.result"), call.result
        self.require(named, "not {0}.has_result")
        self.has_unknown_future = True
        return None, future

    def _pending_result(self, call: Variable, form: Any, gaps: tuple[Any, ...]) -> Outcome:
        named_form, named_gaps = self._unpacked(f"{call.text}.pending_result", 2)
        self.require(named_form, "{0} is {1}", form)
        remaining = zip(self._unpacked(named_gaps, len(gaps)), gaps, strict=True)
        self.producers.append(call)
        if form.can_fail:
            self.gates.append((address_in(self.value(*next(remaining))), self.value(*next(remaining))))
        return Outcome(_result_of, (call,), rebuilt(form.structure, self._filler(remaining)))

    def _filler(self, remaining: Iterator[tuple[str, Any]]) -> Callable[[str], Any]:
        """Equal values become one variable, so that the planner can tell that two results have one length."""

        def fill(kind: str) -> Any:
            name, example = next(remaining)
            for known in self._from_futures:
                if known.is_address == (kind == "address") and _are_same(known.example, example):
                    self.require(name, f"{{0}} {'==' if type(example) is int else 'is'} {known.text}")
                    break
            else:
                self._from_futures.append(known := self.value(name, example))
            return known if kind == "object" else address_in(known) if kind == "address" else size_of(known)

        return fill


def _are_same(one: Any, other: Any) -> bool:
    return one == other if type(one) is type(other) is int else one is other


def _result_of(call: Any) -> Any:
    return call.value()
