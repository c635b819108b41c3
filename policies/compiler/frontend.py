"""A function's control flow: its blocks in order, its loops, and the variables that are live in each block."""

import dataclasses
import dis
import inspect
from types import CodeType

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
    loop_headers: set[int]


@remembered
def flow_of(code: Code) -> Flow:
    _refuse_hidden_control(code)
    blocks = blocks_of(code.latest)
    order = _reverse_postorder(blocks, 0)
    position = {label: index for index, label in enumerate(order)}
    headers = {after for label in order for after in blocks[label][-1].detail if position[after] <= position[label]}
    blocks = {label: blocks[label] for label in order}
    _refuse_late_binding(code, blocks)
    return Flow(blocks, _live_variables(blocks), headers)


def _refuse_hidden_control(code: Code) -> None:
    """Refuse the constructs whose control flow is not in their jumps."""
    source = code.latest
    instructions = list(dis.get_instructions(source))

    def refusal(construct: str, instruction: dis.Instruction) -> RefusalError:
        line = (instruction.positions and instruction.positions.lineno) or source.co_firstlineno
        return RefusalError(f"{construct} is not supported", Location(code.digest, line - source.co_firstlineno))

    for each in instructions:
        is_inner = isinstance(each.argval, CodeType) and each.argval.co_name.endswith(("comp>", "genexpr>"))
        if is_inner or each.opname == "LOAD_FAST_AND_CLEAR":
            raise refusal("a comprehension or generator expression", each)
        if each.opname in ("BEFORE_WITH", "LOAD_SPECIAL"):
            raise refusal("`with`", each)
        if each.opname == "YIELD_VALUE":
            raise refusal("`yield` or `await`", each)
    if source.co_flags & _SUSPENDS:
        raise refusal("a generator or coroutine", instructions[0])
    if handlers := dis.Bytecode(source).exception_entries:  # type: ignore[attr-defined]
        first = next(at for at, each in enumerate(instructions) if each.offset == handlers[0].start)
        # A `try:` on a line of its own leaves a NOP.
        raise refusal("`try`", instructions[first - (instructions[first - 1].opname == "NOP")])


def _refuse_late_binding(code: Code, blocks: dict[int, list[Statement]]) -> None:
    """An inner function takes its variables' values when it is made, so they must not change afterwards."""
    for block in blocks.values():
        for at, made in enumerate(block):
            if made.operation == "function" and (shared := made.detail[0].latest.co_freevars):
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
