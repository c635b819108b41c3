"""Bytecode to blocks of untyped statements. The only module that touches Numba, and only on a cache miss."""

import dataclasses
import dis
import functools
import inspect
import types
import warnings
from typing import Any, NamedTuple

from .code import Code, Location, code_of
from .diagnostics import RefusalError


class Statement(NamedTuple):
    """`target = operation(*operands)`, where operands are variables and `detail` is whatever is constant."""

    operation: str
    target: str | None
    operands: tuple[str, ...]
    detail: Any
    offset: int


@dataclasses.dataclass
class Flow:
    """A function's blocks, each ending in a jump, branch, return or raise, whose `detail` lists its successors."""

    blocks: dict[int, list[Statement]]
    """In reverse postorder, so that only a loop's back edges lead to an earlier block."""
    live: dict[int, set[str]]
    loop_headers: set[int]


class _Outside(NamedTuple):
    """Stands in for a global or a closure cell, to tell those from the helpers that Numba inserts."""

    name: str


_CONSTRUCTS = {
    "STORE_GLOBAL": "assigning to a global",
    "DELETE_GLOBAL": "`del`",
    "DELETE_FAST": "`del`",
    "DELETE_SUBSCR": "`del`",
    "STORE_ATTR": "assigning to an attribute",
    "IMPORT_NAME": "`import`",
    "BUILD_MAP": "a dict",
    "BUILD_CONST_KEY_MAP": "a dict",
    "BUILD_SET": "a set",
    "LOAD_FAST_AND_CLEAR": "a comprehension",
    "BEFORE_WITH": "`with`",
    "LOAD_SPECIAL": "`with`",
    "PUSH_EXC_INFO": "`try`",
    "YIELD_VALUE": "`yield`",
    "RETURN_GENERATOR": "a generator or coroutine",
    "LOAD_BUILD_CLASS": "`class`",
    "MATCH_CLASS": "a class pattern",
    "MATCH_MAPPING": "a mapping pattern",
    "MATCH_SEQUENCE": "a sequence pattern",
    "UNPACK_EX": "a starred assignment",
}


def flow_of(code: Code) -> Flow:
    _refuse_constructs(code)
    return _translate(code)


def _refuse_constructs(code: Code) -> None:
    """Name what cannot be compiled in the user's terms, and catch what Numba would silently mistranslate."""
    source = code.latest
    instructions = list(dis.get_instructions(source))
    loops = [range(each.argval, each.offset) for each in instructions if "JUMP_BACKWARD" in each.opname]
    assigned = set(code.parameters)
    for instruction in instructions:
        name = instruction.argval
        construct = _CONSTRUCTS.get(instruction.opname)
        if instruction.opname == "STORE_DEREF":
            if name in source.co_freevars:
                construct = f"assigning to the nonlocal `{name}`"
            elif name in assigned or any(instruction.offset in loop for loop in loops):
                construct = f"reassigning `{name}`, which an inner function uses,"
            assigned.add(name)
        elif isinstance(name, types.CodeType) and name.co_name.endswith(("comp>", "genexpr>")):
            construct = "a comprehension"
        if construct:
            line = (instruction.positions and instruction.positions.lineno) or source.co_firstlineno
            raise RefusalError(f"{construct} is not supported", Location(code.digest, line - source.co_firstlineno))
    if source.co_flags & inspect.CO_VARKEYWORDS:
        raise RefusalError("a `**` parameter is not supported", Location(code.digest, 0))


@functools.cache
def _translate(code: Code) -> Flow:
    from numba.core.compiler import run_frontend

    source = code.latest
    stand_in = types.FunctionType(
        source,
        {"__name__": __name__, **{name: _Outside(name) for name in source.co_names}},
        closure=tuple(types.CellType(_Outside(name)) for name in source.co_freevars),
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            untyped = run_frontend(stand_in, emit_dels=False).blocks
    except Exception as error:
        line = getattr(getattr(error, "loc", None), "line", None) or source.co_firstlineno
        reason = str(error).strip().splitlines()[0]
        where = Location(code.digest, line - source.co_firstlineno)
        raise RefusalError(f"its bytecode cannot be read ({reason})", where) from error
    blocks = {
        label: [_statement(each, source.co_firstlineno) for each in block.body if type(each).__name__ != "Del"]
        for label, block in untyped.items()
    }
    order = _reverse_postorder(blocks)
    position = {label: index for index, label in enumerate(order)}
    headers = {after for label in order for after in blocks[label][-1].detail if position[after] <= position[label]}
    blocks = {label: blocks[label] for label in order}
    return Flow(blocks, _live_variables(blocks), headers)


def _statement(node: Any, first_line: int) -> Statement:
    target = None
    match type(node).__name__:
        case "Assign":
            target = node.target.name
            operation, operands, detail = _expression(node.value)
        case "SetItem":
            operation, operands, detail = "setitem", [node.target, node.index, node.value], None
        case "Jump":
            operation, operands, detail = "jump", [], (node.target,)
        case "Branch":
            operation, operands, detail = "branch", [node.cond], (node.truebr, node.falsebr)
        case "Return":
            operation, operands, detail = "return", [node.value], ()
        case "Raise":
            operation, operands, detail = "raise", [node.exception] if node.exception else [], ()
        case other:
            operation, operands, detail = "unsupported", [], other
    return Statement(operation, target, tuple(each.name for each in operands), detail, node.loc.line - first_line)


def _expression(node: Any) -> tuple[str, list[Any], Any]:
    match node.op if type(node).__name__ == "Expr" else type(node).__name__:
        case "Var":
            return "copy", [node], None
        case "Arg":
            return "argument", [], node.name
        case "Global" | "FreeVar" if isinstance(node.value, _Outside):
            return "outside", [], node.value.name
        case "Const" | "Global":
            return "constant", [], node.value
        case "cast":
            return "copy", [node.value], None
        case "binop":
            return "operator", [node.lhs, node.rhs], node.fn.__name__
        case "inplace_binop":
            return "operator", [node.lhs, node.rhs], node.immutable_fn.__name__
        case "unary":
            return "operator", [node.value], node.fn.__name__
        case "getitem":
            return "operator", [node.value, node.index], "getitem"
        case "static_getitem":
            return "item", [node.value], node.index
        case "pair_first" | "pair_second":
            return "item", [node.value], int(node.op == "pair_second")
        case "getattr":
            return "attribute", [node.value], node.attr
        case "build_tuple":
            return "tuple", node.items, None
        case "build_list":
            return "unsupported", [], "a list (use a tuple)"
        case "exhaust_iter":
            return "unpack", [node.value], node.count
        case "getiter" | "iternext":
            return node.op, [node.value], None
        case "call" if not getattr(node, "varkwarg", None):
            keywords = dict(node.kws)
            starred = [node.vararg] if node.vararg else []
            return "call", [node.func, *node.args, *starred, *keywords.values()], (bool(starred), tuple(keywords))
        case "make_function":
            present = (node.closure is not None, node.defaults is not None)
            return "function", [each for each in (node.closure, node.defaults) if each], (code_of(node.code), present)
        case "null" | "undef":
            return "constant", [], Ellipsis
        case other:
            return "unsupported", [], f"this expression ({other})"


def _reverse_postorder(blocks: dict[int, list[Statement]]) -> list[int]:
    entry = min(blocks)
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
