"""Types one function and emits its IR, in the same walk.

Blocks are visited in order, each with the values of its variables. Where paths meet, a variable that
differs between them takes their common type and new storage. A loop's header does not yet know what its
back edges will bring, so it assumes that nothing changes; if that proves wrong, the walk starts again.
"""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from . import bounds, builtin_calls, journals, messages, objects
from .builder import Builder, UnreachableError, compose, tuple_of
from .bytecode import Statement
from .code import Code, Location
from .constants import literal
from .conversion import assigned, convert, present, truth
from .diagnostics import RefusalError
from .frontend import flow_of
from .ir import Constant, Instruction, Operand, Routine, Value, Variable
from .promotion import UNBOUND, NoCommonTypeError, join
from .types import (
    NONE,
    PY_INT,
    Builtin,
    Composite,
    ExceptionClass,
    Function,
    Maybe,
    Namespace,
    Raisable,
    Slice,
    Tuple,
    Type,
    Unsupported,
    checked,
)

if TYPE_CHECKING:
    from .program import Program

_RESULT = "the result"
_EXIT = -1
_MOST_WALKS = 200
Variables = dict[str, Value]


class _Edge(NamedTuple):
    block: int
    variables: Variables
    where: Location | None


class Lowering:
    def __init__(
        self,
        program: "Program",
        code: Code,
        arguments: Variables,
        outside: Callable[[str], Value] | None,
        on_behalf_of: Location | None,
        is_exact: bool,
    ) -> None:
        """`arguments` hold a user function's captures too; pydpl's own functions look theirs up in `outside`."""
        self.program = program
        self.code = code
        self.flow = flow_of(code)
        self.arguments = arguments
        self.outside = outside
        self.on_behalf_of = on_behalf_of
        self.is_exact = is_exact
        # The loop headers and variables that were taken for counters, and proved not to be.
        self.not_counting: set[tuple[int, str]] = set()
        # For each loop header and variable that changes in the loop: its type, and which of its parts change.
        self.changing: dict[tuple[int, str], tuple[Type, frozenset[int]]] = {}

    def run(self) -> Routine:
        for _ in range(_MOST_WALKS):
            self.settled = True
            routine = self._walk()
            if self.settled:
                return routine
        raise RefusalError("the types in this loop never settle", Location(self.code.digest, 0))

    def _walk(self) -> Routine:
        routine = Routine()
        builder = self.builder = Builder(self.program, routine, self.on_behalf_of)
        builder.is_exact = self.is_exact
        self.inputs = {}
        for name, argument in self.arguments.items():
            parts = tuple(p if isinstance(p, Constant) else builder.variable(p.machine) for p in argument.parts)
            routine.parameters += [part for part in parts if isinstance(part, Variable)]
            self.inputs[name] = Value(argument.type, parts)
        parameters = {name: value for name, value in self.inputs.items() if not name.startswith("outside ")}
        self.edges: dict[int, list[_Edge]] = {0: [_Edge(0, parameters, builder.where)]}
        self.headers: dict[int, _Edge] = {}
        try:
            for label, statements in self.flow.blocks.items():
                if label in self.edges:
                    self._block(statements, self._enter(label, self.flow.live[label]))
            if _EXIT in self.edges:
                routine.result = self._enter(_EXIT, {_RESULT})[_RESULT]
                builder.append("return", (), routine.returned)
        except RefusalError as refusal:
            if self.outside is None and builder.where is not None:
                refusal.where.append(builder.where)
            raise
        return routine

    def _block(self, statements: list[Statement], variables: Variables) -> None:
        try:
            for statement in statements:
                if self.outside is None:
                    self.builder.where = Location(self.code.digest, statement.offset)
                self.program.count_statement()
                result = self._statement(statement, variables)
                if statement.target is not None and result is not None:
                    variables[statement.target] = result
        except UnreachableError:
            pass

    def _enter(self, label: int, live: set[str]) -> Variables:
        builder, edges = self.builder, self.edges.pop(label)
        is_header = label in self.flow.loop_headers
        if len(edges) == 1 and not is_header:
            builder.block, builder.where = edges[0].block, edges[0].where
            return dict(edges[0].variables)
        builder.where = edges[-1].where
        merged = {name: self._merged(label, name, edges) for name in sorted(live)}
        entry = _Edge(builder.new_block(), merged, builder.where)
        for edge in edges:
            self._connect(edge, entry)
        if is_header:
            self.headers[label] = entry
        builder.block = entry.block
        return dict(merged)

    def _merged(self, label: int, name: str, edges: list[_Edge]) -> Value:
        values = [edge.variables.get(name, Value(UNBOUND)) for edge in edges]
        in_loop, differing = self.changing.get((label, name), (values[0].type, frozenset()))
        common = self._join(name, in_loop, *(value.type for value in values))
        if any(value.type is not common for value in values) or in_loop is not common:
            return self.builder.fresh(common)
        columns = enumerate(zip(*(value.parts for value in values), strict=True))
        parts = (
            self.builder.variable(column[0].machine) if at in differing or len(set(column)) > 1 else column[0]
            for at, column in columns
        )
        merged = Value(common, tuple(parts))
        if self.is_exact and common is PY_INT and merged != values[0]:
            self._bound(label, name, merged, values)
        return merged

    def _bound(self, label: int, name: str, merged: Value, values: list[Value]) -> None:
        known = bounds.hull(*(self.builder.bounds_of(value.parts[0]) for value in values))
        if label not in self.flow.loop_headers:
            self.builder.bounded(merged.parts[0], known)
        elif bounds.can_count(known) and (label, name) not in self.not_counting:
            self.builder.bounded(merged.parts[0], bounds.COUNTER)

    def _stops_counting(self, assumed: Value, brought: Value) -> bool:
        if assumed.type is not PY_INT or not self.builder.bounds_of(assumed.parts[0]).counts:
            return False
        return brought.type is not PY_INT or not bounds.can_count(self.builder.bounds_of(brought.parts[0]))

    def _join(self, name: str, *types: Type) -> Type:
        try:
            common = functools.reduce(join, types)
        except NoCommonTypeError as mismatch:
            what = name if name == _RESULT else "this expression" if name.startswith("$") else f"`{name}`"
            raise RefusalError(f"{what} differs between paths, and {mismatch}") from None
        return common if self.is_exact else checked(common)

    def _connect(self, edge: _Edge, entry: _Edge) -> None:
        builder = self.builder
        builder.block, builder.where = edge.block, edge.where
        targets: list[Operand] = []
        sources: list[Operand] = []
        for name, value in entry.variables.items():
            targets += value.parts
            sources += convert(builder, edge.variables.get(name, Value(UNBOUND)), value.type).parts
        builder.assign(targets, sources)
        builder.append("jump", detail=(entry.block,))

    def _leave(self, label: int, variables: Variables) -> None:
        edge = _Edge(self.builder.block, variables, self.builder.where)
        if label not in self.headers:
            self.edges.setdefault(label, []).append(edge)
            return
        header = self.headers[label]
        for name, assumed in header.variables.items():
            brought = variables.get(name, Value(UNBOUND))
            before = self.changing.get((label, name), (assumed.type, frozenset[int]()))
            # Another back edge of this loop may already have widened it.
            common = self._join(name, before[0], assumed.type, brought.type)
            differing = frozenset(range(len(common.parts)))
            if assumed.type is brought.type is before[0]:
                differing = before[1] | {at for at in differing if assumed.parts[at] != brought.parts[at]}
            if (common, differing) != before:
                self.changing[label, name] = common, differing
                self.settled = False
            if self._stops_counting(assumed, brought):
                self.not_counting.add((label, name))
                self.settled = False
        if self.settled:
            self._connect(edge, header)
            self.builder.routine.back_edges.add(edge.block)
            self.builder.routine.loops = True
            if self.outside is None:
                self.builder.routine.user_loops[header.block] = _most_rounds(self.flow.blocks[label][0], header)

    def _statement(self, statement: Statement, variables: Variables) -> Value | None:
        builder, detail = self.builder, statement.detail
        operands = [variables.get(name, Value(UNBOUND)) for name in statement.operands]
        if not (statement.operation == "copy" and statement.operands[0].startswith("$")):
            operands = [assigned(builder, *pair) for pair in zip(operands, statement.operands, strict=True)]
        match statement.operation:
            case "copy":
                return objects.usable(operands[0]) if isinstance(operands[0].type, Unsupported) else operands[0]
            case "outside":
                return objects.usable(
                    self.inputs[f"outside {detail}"] if self.outside is None else self.outside(detail)
                )
            case "constant":
                return self.program.limited(literal(detail)) if isinstance(detail, bytes) else literal(detail)
            case "operator":
                result = objects.operate(builder, detail, *operands)
                return self.program.limited(result) if detail in ("add", "mul") else result
            case "item":
                return objects.subscript(builder, operands[0], literal(detail))
            case "attribute":
                return objects.attribute(builder, operands[0], detail)
            case "tuple":
                return self.program.limited(tuple_of(operands))
            case "concatenate":
                return self.program.limited(tuple_of([item for each in operands for item in self._starred(each)]))
            case "slice":
                return compose(Slice(()), operands)
            case "format":
                return messages.formatted(builder, *operands)
            case "text":
                return messages.joined(operands)
            case "unpack":
                return objects.unpack(builder, operands[0], detail)
            case "getiter":
                return objects.iterate(builder, operands[0])
            case "iternext":
                pair, variables[statement.operands[0]] = objects.step(builder, operands[0])
                return pair
            case "setitem":
                objects.assign_item(builder, *operands)
            case "call":
                split = len(operands) - len(detail)
                return builder.call(*operands[:split], keywords=dict(zip(detail, operands[split:], strict=True)))
            case "apply":
                return self._apply(*operands)
            case "function":
                return self._inner_function(operands, *detail)
            case "jump":
                self._leave(detail[0], variables)
            case "branch":
                self._branch(operands[0], detail, variables)
            case "return":
                self._leave(_EXIT, {_RESULT: operands[0]})
            case "raise":
                self._raise(operands[0] if operands else Value(NONE))
            case _:
                raise RefusalError(f"{detail} is not supported")
        return None

    def _branch(self, condition: Value, targets: tuple[int, int], variables: Variables) -> None:
        builder = self.builder
        outcome = truth(builder, condition)
        if isinstance(outcome, Constant):
            self._leave(targets[not outcome.number], variables)
            return
        blocks = builder.new_block(), builder.new_block()
        builder.append("branch", (), [outcome], blocks)
        instructions = builder.routine.blocks[builder.block]
        definitions = {each.results[0]: each for each in instructions if each.operation in ("and", "xor")}
        for builder.block, label, taken in zip(blocks, targets, (True, False), strict=True):
            flags = set(_implied(outcome, taken, definitions))
            self._leave(label, {name: _narrowed(value, flags) for name, value in variables.items()})

    def _starred(self, sequence: Value) -> list[Value]:
        sequence = present(self.builder, sequence)
        if not isinstance(sequence.type, Tuple):
            raise RefusalError(f"only a tuple can be unpacked with `*`, not {sequence.type}")
        return sequence.items

    def _apply(self, function: Value, arguments: Value, keywords: Value | None = None) -> Value:
        if keywords and not isinstance(keywords.type, Namespace):
            raise RefusalError("only a `**` parameter can be unpacked with `**`")
        named = dict(zip(keywords.type.names, keywords.items, strict=True)) if keywords else {}
        return self.builder.call(function, *self._starred(arguments), keywords=named)

    def _inner_function(self, operands: list[Value], code: Code, present: tuple[bool, bool]) -> Value:
        source = code.latest
        cells = operands.pop(0).items if present[0] else []
        defaults = operands.pop(0).items if present[1] else []
        captured = {f"outside {name}": cell for name, cell in zip(source.co_freevars, cells, strict=True)}
        for name in code.globals:
            key = f"outside {name}"
            captured[key] = self.inputs[key] if self.outside is None else self.outside(name)
        captured.update(zip(source.co_varnames[source.co_argcount - len(defaults) :], defaults, strict=False))
        if code.raises_values and journals.CAPTURED_AS in self.inputs:
            captured[journals.CAPTURED_AS] = self.inputs[journals.CAPTURED_AS]
        template: Composite = Function((), tuple(captured), code)
        return compose(template, list(captured.values()))

    def _raise(self, exception: Value) -> None:
        raised = exception.type
        if isinstance(raised, ExceptionClass) or (
            isinstance(raised, Builtin) and builtin_calls.is_exception(raised.name)
        ):
            exception = self.builder.call(exception)
        if not isinstance(exception.type, Raisable):
            raise RefusalError(f"`raise` needs an exception, not {raised}")
        raise journals.fail(self.builder, exception, self.inputs.get(journals.CAPTURED_AS))


def _most_rounds(first: Statement, header: _Edge) -> Operand | None:
    """Return the length of a loop's sequence, given its first statement, or None if it is a `while` loop."""
    return header.variables[first.operands[0]].items[1].parts[0] if first.operation == "iternext" else None


def _implied(condition: Operand, outcome: bool, definitions: dict[Variable, Instruction]) -> Iterator[Operand]:
    """Yield the flags that must be true if a condition has this outcome."""
    pending = [(condition, outcome)]
    while pending:
        condition, outcome = pending.pop()
        if outcome:
            yield condition
        if isinstance(condition, Variable) and (made := definitions.get(condition)):
            if made.operation == "xor" and made.operands[1] == Constant("bool", True):
                pending.append((made.operands[0], not outcome))
            elif made.operation == "and" and outcome:
                pending += [(operand, True) for operand in made.operands]


def _narrowed(value: Value, true_flags: set[Operand]) -> Value:
    """After `if x is not None`, `x` has its plain type."""
    return value.items[0] if isinstance(value.type, Maybe) and value.parts[0] in true_flags else value
