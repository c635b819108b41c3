"""A function's control flow: its blocks in order, its loops, and the variables that are live in each block."""

import dataclasses
import dis
import inspect
import itertools
import types

from ..support.caches import remembered
from .bytecode import Statement, blocks_of
from .code import Code, Location
from .diagnostics import RefusalError

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclasses.dataclass
class Flow:
    """A function's blocks, each ending in a jump, branch, return or raise, whose `detail` lists its successors."""

    blocks: dict[int, list[Statement]]
    """In reverse postorder, so that only a loop's back edges lead to an earlier block."""
    live: dict[int, set[str]]
    loops: dict[int, list[int]]
    """By its header, the other blocks of each loop, in order."""
    filters: set[int]
    """The headers of the loops of comprehensions that leave items out."""


@remembered
def flow_of(code: Code) -> Flow:
    _refuse_hidden_control(code)
    blocks = blocks_of(code.latest)
    order = _reverse_postorder(blocks, 0)
    position = {label: index for index, label in enumerate(order)}
    headers = {after for label in order for after in blocks[label][-1].detail if position[after] <= position[label]}
    blocks = {label: blocks[label] for label in order}
    _refuse_late_binding(code, blocks)
    _finish_lists(blocks)
    loops = {header: _body(blocks, header, order[position[header] :]) for header in headers}
    filters = {header for header in headers if _may_skip_item(blocks, header)}
    return Flow(blocks, _live_variables(blocks), loops, filters)


def _finish_lists(blocks: dict[int, list[Statement]]) -> None:
    """A display is built as a tuple, because `(*a, b)` starts as a list too. Make it a list if no more is added."""
    for block in blocks.values():
        for at, made in reversed(list(enumerate(block))):
            if made.operation in ("display", "extend"):
                reachable = (label for after in block[-1].detail for label in _reverse_postorder(blocks, after))
                later = itertools.chain(block[at + 1 :], (each for label in reachable for each in blocks[label]))
                use = next(
                    (each for each in later if made.target in each.operands), made._replace(operation="as tuple")
                )
                if use.operation != "as tuple" and not (use.operation == "extend" and use.operands[0] == made.target):
                    block.insert(at + 1, made._replace(operation="list", operands=(made.target,)))


def _body(blocks: dict[int, list[Statement]], header: int, later: list[int]) -> list[int]:
    """Return the blocks after a header that lead back to it."""
    inside, size = {header}, 0
    while size < len(inside):
        size = len(inside)
        inside.update(label for label in reversed(later) if not inside.isdisjoint(blocks[label][-1].detail))
    return [label for label in later[1:] if label in inside]


def _may_skip_item(blocks: dict[int, list[Statement]], header: int) -> bool:
    """Whether a round of a comprehension's loop can end with neither an item nor a round of its next loop."""
    cursor, rest = blocks[header][0].operands[:1], {}
    for label, statements in blocks.items():
        for each in statements:
            if each.operation in ("append", "yield") and cursor and cursor[0] in each.operands[2:]:
                rest[label] = each.operands[each.operands.index(cursor[0]) + 1 :]
    inner = {name for names in rest.values() for name in names}
    pending, seen = list(blocks[header][-1].detail[:1]) if rest else [], set(rest)
    while pending and (label := pending.pop()) != header:
        first = blocks[label][0]
        if label not in seen and not (first.operation == "iternext" and first.operands[0] in inner):
            seen.add(label)
            pending += blocks[label][-1].detail
    return bool(rest) and label == header


def _refuse_hidden_control(code: Code) -> None:
    """Refuse the constructs whose control flow is not in their jumps."""
    source = code.latest
    instructions = list(dis.get_instructions(source))

    def refusal(construct: str, instruction: dis.Instruction) -> RefusalError:
        line = (instruction.positions and instruction.positions.lineno) or source.co_firstlineno
        return RefusalError(f"{construct} is not supported", Location(code.digest, line - source.co_firstlineno))

    for each in instructions:
        if each.opname in ("BEFORE_WITH", "LOAD_SPECIAL"):
            raise refusal("`with`", each)
        if each.opname == "YIELD_VALUE" and not code.is_generator:
            raise refusal("`yield` or `await`", each)
    if source.co_flags & _SUSPENDS and not code.is_generator:
        raise refusal("a generator or coroutine", instructions[0])
    # Comprehensions and generators have handlers too, which only clean up.
    catching = {each.offset for each in instructions if each.opname == "PUSH_EXC_INFO"}
    if handlers := [each for each in dis.Bytecode(source).exception_entries if each.target in catching]:  # type: ignore[attr-defined]
        first = next(at for at, each in enumerate(instructions) if each.offset == handlers[0].start)
        # A `try:` on a line of its own leaves a NOP.
        raise refusal("`try`", instructions[first - (instructions[first - 1].opname == "NOP")])


def _assigns_outside(inner: types.CodeType) -> bool:
    return any(
        each.opname == "STORE_DEREF" and each.argval in inner.co_freevars for each in dis.get_instructions(inner)
    )


def _refuse_late_binding(code: Code, blocks: dict[int, list[Statement]]) -> None:
    """An inner function takes its variables' values when it is made, so they must not change afterwards."""
    for block in blocks.values():
        for at, made in enumerate(block):
            if made.operation != "function":
                continue
            inner = made.detail[0]
            if inner.is_comprehension and _assigns_outside(inner.latest):
                reason = "`:=` in a comprehension is not supported. Write a loop, or call a function for each item"
                raise RefusalError(reason, Location(code.digest, made.offset))
            if not inner.is_comprehension and (shared := inner.latest.co_freevars):
                reachable = (label for after in block[-1].detail for label in _reverse_postorder(blocks, after))
                for later in (*block[at:], *(statement for label in reachable for statement in blocks[label])):
                    if later.target in shared:
                        reason = f"assigning to `{later.target}` after making an inner function that uses it"
                        raise RefusalError(f"{reason} is not supported", Location(code.digest, later.offset))


def _reverse_postorder(blocks: dict[int, list[Statement]], entry: int) -> list[int]:
    seen, order = {entry}, []
    stack = [(entry, list(blocks[entry][-1].detail))]
    while stack:
        label, pending = stack[-1]
        if not pending:
            order.append(label)
            stack.pop()
        elif (after := pending.pop()) not in seen:
            seen.add(after)
            stack.append((after, list(blocks[after][-1].detail)))
    return order[::-1]


def _live_variables(blocks: dict[int, list[Statement]]) -> dict[int, set[str]]:
    live: dict[int, set[str]] = {label: set() for label in blocks}
    changed = True
    while changed:
        changed = False
        for label in reversed(blocks):
            names = set().union(*(live[after] for after in blocks[label][-1].detail))
            for statement in reversed(blocks[label]):
                names.discard(statement.target or "")
                names.update(statement.operands)
            changed |= names != live[label]
            live[label] = names
    return live
