"""Types one function and emits its IR, in the same walk.

Blocks are visited in order, each with the values of its variables. The walk starts again whenever it learns that it has
assumed too little: of a loop (junctions.py), or of a small array (heap.py).
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import arrays, classes, journals, lending, lists, mappings, messages, objects
from .builder import Builder, UnreachableError, compose, resolved, tuple_of
from .bytecode import Statement
from .code import Code, Location
from .constants import literal
from .conversion import assigned, present, truth
from .diagnostics import RefusalError, exception_named
from .frontend import flow_of
from .heap import MOST_UNROLLED, Heap, Plan, ReplanError, UnrollError
from .ir import Constant, Instruction, Operand, Routine, Value, Variable, inlined_size
from .junctions import RESULT, Edge, Junctions, Learnt, Variables
from .origins import SizeNeededError, parameters_behind
from .promotion import UNBOUND
from .types import NONE, Builtin, Composite, ExceptionClass, Function, Generator, Maybe, Raisable, Slice, Unsupported

if TYPE_CHECKING:
    from .program import Program

_EXIT = -1
_MOST_WALKS = 2000
_MOST_ROUNDS = 256
"""Of unrolled loops that are inside one another."""
_LARGEST_UNROLLED = 10_000
_SPENT = Unsupported("a generator can be used once, where it is made or passed. Make a list of it")


class Manner(NamedTuple):
    """How a function is compiled, besides its arguments."""

    on_behalf_of: Location | None
    is_exact: bool
    is_kernel: bool
    is_called_by_kernel: bool
    """If so it takes and returns elements, in which an array is a tuple of its numbers."""


class Lowering:
    def __init__(
        self,
        program: "Program",
        code: Code,
        arguments: Variables,
        outside: Callable[[str], Value] | None,
        manner: Manner,
    ) -> None:
        """`arguments` hold a user function's captures too; pydpl's own functions look theirs up in `outside`."""
        self.program = program
        self.code = code
        self.flow = flow_of(code)
        self.arguments = arguments
        self.outside = outside
        self.manner = manner
        self.lent = [name for name in arguments if name[0] == "@" and name[1:]]
        self.learnt = Learnt()
        self.may_unroll = True

    def run(self) -> Routine:
        learnt = self.learnt
        for _ in range(_MOST_WALKS):
            try:
                routine = self._walk()
            except UnrollError as wish:
                learnt.unrolled.update(wish.headers)
            except ReplanError as need:
                if need.home in self.lent:
                    raise
                learnt.plans[need.home] = learnt.plans.get(need.home, Plan())._replace(**need.change)
            else:
                if not self.junctions.settled:
                    continue
                if not learnt.unrolled or not self.may_unroll or inlined_size(routine) <= _LARGEST_UNROLLED:
                    return routine
                learnt.unrolled.clear()
                self.may_unroll = False
            learnt.changing.clear()
        raise RefusalError("the types in this loop never settle", Location(self.code.digest, 0))

    def _walk(self) -> Routine:
        routine = Routine()
        builder = self.builder = Builder(self.program, routine, self.manner.on_behalf_of)
        builder.is_exact, builder.is_kernel = self.manner.is_exact, self.manner.is_kernel
        builder.heap = Heap(builder, self.learnt.plans)
        self.junctions = Junctions(builder, self.learnt, self.lent)
        self.rounds: list[tuple[int, int]] = []
        self.inputs = {}
        for name, argument in self.arguments.items():
            parts = tuple(p if isinstance(p, Constant) else builder.variable(p.machine) for p in argument.parts)
            routine.parameters += [part for part in parts if isinstance(part, Variable)]
            self.inputs[name] = (
                Value(argument.type, parts) if builder.is_kernel else resolved(Value(argument.type, parts))
            )
        try:
            self.junctions.edges[0] = [Edge(0, self._parameters(), builder.where)]
            self._visit(list(self.flow.blocks))
            if _EXIT in self.junctions.edges:
                routine.result = self._result()
                builder.append("return", (), routine.returned)
        except RefusalError as refusal:
            if isinstance(refusal, SizeNeededError):
                refusal.positions = parameters_behind(routine, refusal.operands)
            if self.outside is None and builder.where is not None:
                refusal.where.append(builder.where)
            raise
        routine.blocks[0][:0] = builder.heap.allocations
        return routine

    def _parameters(self) -> Variables:
        variables = {name: value for name, value in self.inputs.items() if not name.startswith("outside ")}
        self.builder.heap.variables = variables
        if self.manner.is_called_by_kernel:
            variables |= {name: arrays.thawed(self.builder, value) for name, value in list(variables.items())}
        return variables

    def _result(self) -> Value:
        variables = self.builder.heap.variables = self._enter(_EXIT, {RESULT}, False)
        if len(variables) == 1 or self.manner.is_called_by_kernel:
            return variables[RESULT]
        return lending.hand_back(self.builder, variables[RESULT], self.lent)

    def _enter(self, label: int, live: set[str], is_header: bool) -> Variables:
        return self.junctions.enter((*(number for number, _ in self.rounds), label), live, is_header)

    def _visit(self, labels: Sequence[int]) -> None:
        edges = self.junctions.edges
        for label in labels:
            if label not in edges:
                continue
            body = self.flow.loops.get(label)
            if body is not None and (count := self._rounds_to_unroll(label)) is not None:
                for number in range(count + 1):
                    if label in edges:
                        self.rounds.append((number, count))
                        self._block(label, False)
                        self._visit(body)
                        self.rounds.pop()
            else:
                self._block(label, body is not None)
                self._visit(body or ())
                self.junctions.headers.pop(label, None)

    def _rounds_to_unroll(self, header: int) -> int | None:
        if header not in self.learnt.unrolled:
            return None
        cursor = self.junctions.edges[header][0].variables[self.flow.blocks[header][0].operands[0]]
        count = cursor.items[1].known
        is_few = count is not None and count * math.prod(each for _, each in self.rounds) <= _MOST_ROUNDS
        return count if is_few and count <= MOST_UNROLLED else None

    def _block(self, label: int, is_header: bool) -> None:
        builder, statements = self.builder, self.flow.blocks[label]
        variables = builder.heap.variables = self._enter(label, self.flow.live[label], is_header)
        if (
            is_header
            and statements[0].operation == "iternext"
            and self.may_unroll
            and label not in self.learnt.unrolled
        ):
            _, count, position = variables[statements[0].operands[0]].items
            builder.heap.loops[position.parts[0]] = label, count.parts[0]
        with contextlib.suppress(UnreachableError):
            for number, statement in enumerate(statements):
                if self.outside is None:
                    builder.where = Location(self.code.digest, statement.offset)
                builder.heap.site = (*self.rounds, label, number)
                self.program.count_statement()
                try:
                    result = self._statement(statement, variables)
                except SizeNeededError as need:
                    builder.heap.prefer_constant(need.operands)
                    raise
                if statement.target is not None and result is not None:
                    variables[statement.target] = result

    def _leave(self, label: int, variables: Variables) -> None:
        if self.junctions.leave(label, variables) and self.outside is None:
            header = self.junctions.headers[label].entry
            self.builder.routine.user_loops[header.block] = _most_rounds(self.flow.blocks[label][0], header)

    def _statement(self, statement: Statement, variables: Variables) -> Value | None:
        builder, detail = self.builder, statement.detail
        operands = [variables.get(name, Value(UNBOUND)) for name in statement.operands]
        if statement.operation != "save" and not (statement.operation == "copy" and statement.operands[0][0] == "$"):
            operands = [assigned(builder, *pair) for pair in zip(operands, statement.operands, strict=True)]
        match statement.operation:
            case "copy":
                return self._copy(statement, operands[0], variables)
            case "save" | "as tuple":
                return operands[0]
            case "outside":
                return objects.usable(
                    self.inputs[f"outside {detail}"] if self.outside is None else self.outside(detail)
                )
            case "constant":
                return self.program.limited(literal(detail)) if isinstance(detail, bytes) else literal(detail)
            case "operator":
                result = objects.operate(builder, detail, *operands)
                return self.program.limited(result) if detail in ("add", "mul", "iadd", "imul") else result
            case "item":
                return objects.subscript(builder, operands[0], literal(detail))
            case "attribute":
                return objects.attribute(builder, operands[0], detail)
            case "tuple" | "display":
                return self.program.limited(tuple_of(operands))
            case "extend":
                return self.program.limited(tuple_of([*operands[0].items, *objects.all_items(builder, operands[1])]))
            case "list":
                return lists.make(builder, operands[0].items)
            case "append":
                self._append(statement.operands[2:], *operands)
            case "yield":
                return self._yield(statement.operands[3:], *operands)
            case "dict":
                return mappings.make(builder, zip(operands[::2], operands[1::2], strict=True))
            case "keyed":
                return mappings.make(builder, zip(operands[0].items, operands[1:], strict=True))
            case "update":
                return mappings.updated(builder, operands[0], operands[1], detail)
            case "slice":
                return compose(Slice(()), operands)
            case "format":
                return messages.formatted(builder, objects.shown(builder, operands[0]), *operands[1:])
            case "text":
                return messages.joined(operands)
            case "unpack":
                return objects.unpack(builder, operands[0], *detail)
            case "getiter":
                return objects.iterate(builder, operands[0])
            case "iternext":
                pair, variables[statement.operands[0]] = objects.step(builder, operands[0])
                return pair
            case "setitem":
                objects.assign_item(builder, *operands)
            case "setattr":
                classes.assign(builder, present(builder, operands[0]), detail, operands[1])
            case "call" if isinstance(operands[0].type, Function) and operands[0].type.code.is_generator:
                return compose(Generator(()), operands)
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
                result = arrays.frozen(builder, operands[0]) if self.manner.is_called_by_kernel else operands[0]
                self._leave(_EXIT, variables | {RESULT: result})
            case "raise":
                self._raise(operands[0] if operands else Value(NONE))
            case _:
                raise RefusalError(f"{detail} is not supported")
        return None

    def _copy(self, statement: Statement, value: Value, variables: Variables) -> Value:
        if isinstance(value.type, Generator) and self.outside is None:
            if statement.target and statement.target[0] != "$":
                raise RefusalError(_SPENT.description)
            if statement.operands[0][0] != "$":
                variables[statement.operands[0]] = Value(_SPENT)
        return objects.usable(value) if isinstance(value.type, Unsupported) else value

    def _append(self, names: Sequence[str], target: Value, item: Value, *cursors: Value) -> None:
        open_loops = (label for label in self.flow.filters if self.flow.blocks[label][0].operands[0] in names)
        is_filtered = any(self.builder.heap.site[-2] in self.flow.loops[label] for label in open_loops)
        lists.append(self.builder, target, item, cursors, is_filtered)

    def _yield(self, names: Sequence[str], step: Value, state: Value, item: Value, *cursors: Value) -> Value:
        if step.type is not NONE:
            return self.builder.call(step, state, item)
        self._append(names, state, item, *cursors)
        return tuple_of([state, literal(False)])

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

    def _apply(self, function: Value, arguments: Value, keywords: Value | None = None) -> Value:
        named = mappings.as_keywords(self.builder, keywords) if keywords else {}
        return self.builder.call(function, *objects.all_items(self.builder, arguments), keywords=named)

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
        if isinstance(raised, ExceptionClass) or (isinstance(raised, Builtin) and exception_named(raised.name)):
            exception = self.builder.call(exception)
        if not isinstance(exception.type, Raisable):
            raise RefusalError(f"`raise` needs an exception, not {raised}")
        raise journals.fail(self.builder, exception, self.inputs.get(journals.CAPTURED_AS))


def _most_rounds(first: Statement, header: Edge) -> Operand | None:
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
