"""CPython's stack machine to blocks of statements. The only module that knows what each instruction does.

The stack's slot n becomes the variable `$n`. Every path into an instruction leaves the stack equally deep,
so slots need no renaming where paths meet. An instruction that is not known here ends its block with an
"unsupported" statement, which is an error if it can be reached.
"""

import dis
import enum
import opcode
import re
import sys
from types import CodeType
from typing import Any, NamedTuple

from .code import code_of, is_injected


class Statement(NamedTuple):
    """`target = operation(*operands)`, where operands are variables and `detail` is whatever is constant."""

    operation: str
    target: str | None
    operands: tuple[str, ...]
    detail: Any
    offset: int


class _Slot(enum.Enum):
    VALUE = "a value"
    NULL = "nothing"
    """The filler beside a callable that has no `self`."""
    CURSOR = "the state of a loop"
    ASSERTION = "an assertion"
    """AssertionError, to be raised as soon as it has been called."""


class _UnsupportedError(Exception):
    pass


_BINARY = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul"}
_BINARY |= {"<<": "lshift", ">>": "rshift", "&": "and_", "|": "or_", "^": "xor", "[]": "getitem"}
_COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
_UNARY = {"UNARY_NEGATIVE": "neg", "UNARY_POSITIVE": "pos", "UNARY_INVERT": "invert", "UNARY_NOT": "not_"}
_UNARY |= {"TO_BOOL": "truth"}
_IGNORED = {"RESUME", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "PRECALL", "KW_NAMES", "MAKE_CELL", "COPY_FREE_VARS"}
_IGNORED |= {"SET_FUNCTION_ATTRIBUTE"}
_CONSTRUCTS = {
    **dict.fromkeys(("DELETE_GLOBAL", "DELETE_FAST", "DELETE_SUBSCR", "DELETE_DEREF", "DELETE_ATTR"), "`del`"),
    "MAP_ADD": "a dict comprehension",
    "STORE_GLOBAL": "assigning to a global",
    "IMPORT_NAME": "`import`",
    "BUILD_SET": "a set",
    "LOAD_BUILD_CLASS": "`class`",
    "LOAD_SUPER_ATTR": "`super`",
    "MATCH_CLASS": "a class pattern",
    "MATCH_MAPPING": "a mapping pattern",
    "MATCH_SEQUENCE": "a sequence pattern",
}
_DEFAULTS, _KEYWORD_DEFAULTS, _CLOSURE = 1, 2, 8
_SCRATCH = "$scratch"
_INLINED_OVER_GENERATORS = (all, any, tuple, list, set)
"""Python 3.14 has a loop of its own for a call of one of these, which it takes after a test that we make fail."""
STEP, STATE = ".step", ".state"
"""The hidden parameters of a generator expression. It is compiled as a loop that folds its items into a state."""


def blocks_of(source: CodeType) -> dict[int, list[Statement]]:
    """Return the blocks by label. The entry is 0, and the last statement's `detail` lists a block's successors."""
    return _Reader(source).read()


class _Reader:
    def __init__(self, source: CodeType) -> None:
        self.source = source
        self.instructions = list(dis.get_instructions(source))
        self.label_at = {each.offset: label for label, each in enumerate(self.instructions)}
        self.stack: list[_Slot] = []
        self.pending: list[tuple[int, list[_Slot], int]] = [(0, [], 0)]
        self.statements: list[Statement] = []
        self.line = 0
        self.is_generator = source.co_name == "<genexpr>"
        self.early_end = len(self.instructions)

    def read(self) -> dict[int, list[Statement]]:
        blocks = {self.early_end: [Statement("return", None, (STATE,), (), 0)]}
        while self.pending:
            label, self.stack, self.line = self.pending.pop()
            if label not in blocks:
                self.statements = blocks[label] = []
                try:
                    self._read_block(label)
                except _UnsupportedError as construct:
                    self._emit("unsupported", None, (), str(construct))
                    self._emit("raise", None, (), ())
        return blocks

    def _read_block(self, at: int) -> None:
        while True:
            instruction = self.instructions[at]
            if instruction.positions and instruction.positions.lineno:
                self.line = instruction.positions.lineno - self.source.co_firstlineno
            if not (instruction.opname in _IGNORED or self._control(at) or self._access(at) or self._build(at)):
                self._compute(instruction)
            if self.statements and self.statements[-1].operation in ("jump", "branch", "return", "raise"):
                return
            at += 1
            if self.instructions[at].is_jump_target:
                self._emit("jump", None, (), (self._reach(at),))
                return

    def _emit(self, operation: str, target: str | None, operands: Any = (), detail: Any = None) -> None:
        self.statements.append(Statement(operation, target, tuple(operands), detail, self.line))

    def _push(self, operation: str, operands: Any = (), detail: Any = None, slot: _Slot = _Slot.VALUE) -> None:
        self._emit(operation, f"${len(self.stack)}", operands, detail)
        self.stack.append(slot)

    def _pop(self, count: int = 1) -> list[str]:
        """Take slots off the stack, and return the names of those that are not NULL, lowest first."""
        taken = list(enumerate(self.stack))[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return [f"${depth}" for depth, slot in taken if slot is not _Slot.NULL]

    def _named(self, from_top: int) -> str:
        return f"${len(self.stack) - from_top}"

    def _reach(self, label: int, growth: int = 0) -> int:
        """Note that a block is entered with the present stack, grown or cut by so many slots."""
        stack = [*self.stack, *[_Slot.NULL] * growth][: len(self.stack) + growth]
        self.pending.append((label, stack, self.line))
        return label

    def _control(self, at: int) -> bool:
        instruction = self.instructions[at]
        name, argument = re.sub("_FORWARD|_BACKWARD|_NO_INTERRUPT", "", instruction.opname), instruction.argval
        if name == "JUMP":
            self._emit("jump", None, (), (self._reach(self.label_at[argument]),))
        elif "JUMP_IF" in name:
            (condition,) = self._pop()
            if name.endswith("NONE"):
                self._emit("constant", _SCRATCH)
                self._emit("operator", condition, (condition, _SCRATCH), "is_")
            onward = self._reach(at + 1)
            self.stack += [_Slot.VALUE] * name.endswith("OR_POP")
            targets = self._reach(self.label_at[argument]), onward
            self._emit("branch", None, [condition], targets[::-1] if "FALSE" in name or "NOT" in name else targets)
        elif name == "FOR_ITER":
            cursor = self._named(1 + (self.stack[-1] is _Slot.NULL))
            self.stack[int(cursor[1:])] = _Slot.CURSOR
            done = self._reach(self.label_at[argument], _growth(instruction))
            self._emit("iternext", _SCRATCH, [cursor])
            self._push("item", [_SCRATCH], 0)
            self._emit("item", _SCRATCH, [_SCRATCH], 1)
            self._emit("branch", None, [_SCRATCH], (self._reach(at + 1), done))
        elif name in ("RETURN_VALUE", "RETURN_CONST"):
            if name == "RETURN_CONST":
                self._push("constant", (), argument)
            self._emit("return", None, [STATE] if self.is_generator else self._pop(), ())
        elif name == "RETURN_GENERATOR":
            self._push("constant")
        elif name == "YIELD_VALUE":
            self._emit("yield", _SCRATCH, [STEP, STATE, *self._pop(), *self._cursors(0)])
            self._emit("item", STATE, [_SCRATCH], 0)
            self._push("item", [_SCRATCH], 1)
            self._emit("branch", None, [self._named(1)], (self.early_end, self._reach(at + 1)))
        elif name == "RAISE_VARARGS":
            self._emit("raise", None, self._pop(argument)[:1], ())
        elif name == "LOAD_GLOBAL" and is_injected(argument):
            self._skip_explanation(at)
        else:
            return False
        return True

    def _cursors(self, lowest: int) -> list[str]:
        """Return the loops that are open, from this depth of the stack up."""
        return [f"${depth}" for depth in range(lowest, len(self.stack)) if self.stack[depth] is _Slot.CURSOR]

    def _skip_explanation(self, at: int) -> None:
        """pytest rewrites `assert`, to explain a failure before raising it. Keep only the user's own message."""
        while self.instructions[at].opname != "RAISE_VARARGS":
            if self.instructions[at].argval == "_format_assertmsg":
                self.stack = [_Slot.NULL]
                self._push("constant", (), AssertionError, _Slot.ASSERTION)
                self._emit("jump", None, (), (self._reach(at + 1),))
                return
            at += 1
        self._push("constant", (), AssertionError)
        self._emit("raise", None, self._pop(), ())

    def _access(self, at: int) -> bool:
        """Read an instruction that moves values between the stack, variables and attributes."""
        instruction = self.instructions[at]
        name, argument = instruction.opname, instruction.argval
        if name == "LOAD_FAST_AND_CLEAR":
            self._push("save", [argument])
            return True
        if moves := re.findall("(LOAD|STORE)_(?:FAST|DEREF|CLOSURE)", name):
            for move, variable in zip(moves, argument if len(moves) > 1 else [argument], strict=True):
                (self._load if move == "LOAD" else self._store)(variable)
            return True
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                self._push("constant", (), argument)
            case "LOAD_ASSERTION_ERROR":
                self._push("constant", (), AssertionError)
            case "LOAD_COMMON_CONSTANT":
                constant = vars(opcode)["_common_constants"][instruction.arg]
                self._push("constant", (), None if constant in _INLINED_OVER_GENERATORS else constant)
            case "LOAD_GLOBAL" | "LOAD_ATTR" | "LOAD_METHOD":
                owner = [] if name == "LOAD_GLOBAL" else self._pop()
                nulls = [_Slot.NULL] * (_growth(instruction) - (not owner))
                null_is_first = sys.version_info < (3, 13)
                self.stack += nulls * null_is_first
                self._push("attribute" if owner else "outside", owner, argument)
                self.stack += nulls * (not null_is_first)
            case "PUSH_NULL":
                self.stack.append(_Slot.NULL)
            case "POP_TOP" | "END_FOR" | "POP_ITER":
                self._pop(-_growth(instruction))
            case "COPY":
                self._push("copy", [self._named(argument)], slot=self.stack[-argument])
            case "SWAP":
                top, other = self._named(1), self._named(argument)
                for target, source in ((_SCRATCH, top), (top, other), (other, _SCRATCH)):
                    self._emit("copy", target, [source])
                self.stack[-1], self.stack[-argument] = self.stack[-argument], self.stack[-1]
            case _:
                return False
        return True

    def _load(self, variable: str) -> None:
        if variable in self.source.co_freevars:
            self._push("outside", (), variable)
        else:
            self._push("copy", [variable])

    def _store(self, variable: str) -> None:
        if variable in self.source.co_freevars:
            raise _UnsupportedError(f"assigning to the nonlocal `{variable}`")
        self._emit("copy", variable, self._pop())

    def _build(self, at: int) -> bool:
        """Read an instruction that makes a tuple, a list, a dict, a text, a function or a call."""
        instruction = self.instructions[at]
        argument = instruction.arg or 0
        match _name_of(instruction):
            case "BUILD_TUPLE":
                self._push("tuple", self._pop(argument))
            case "BUILD_LIST":
                self._push("display", self._pop(argument))
            case "LIST_APPEND" if argument > 1:
                (item,) = self._pop()
                self._emit("append", None, [self._named(argument), item, *self._cursors(len(self.stack) - argument)])
            case "LIST_APPEND" | "LIST_EXTEND" as name:
                if name == "LIST_APPEND":
                    self._push("tuple", self._pop())
                self._push("extend", self._pop(2))
            case "LIST_TO_TUPLE":
                self._push("as tuple", self._pop())
            case "BUILD_MAP":
                self._push("dict", self._pop(2 * argument))
            case "BUILD_CONST_KEY_MAP":
                *values, keys = self._pop(argument + 1)
                self._push("keyed", [keys, *values])
            case "DICT_MERGE" | "DICT_UPDATE" as name:
                self._push("update", self._pop(2), name == "DICT_MERGE")
            case "BUILD_SLICE":
                self._push("slice", self._pop(argument))
            case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
                operands = self._pop(1 - _growth(instruction))
                self._convert(operands[0], argument & 3)
                self._push("format", operands)
            case "CONVERT_VALUE":
                self._convert(self._named(1), argument)
            case "BUILD_STRING":
                self._push("text", self._pop(argument))
            case "MAKE_FUNCTION":
                self._make_function(at)
            case "CALL" | "CALL_KW":
                self._call(at)
            case "CALL_FUNCTION_EX":
                self._push("apply", self._pop(1 - _growth(instruction)))
            case _:
                return False
        return True

    def _convert(self, value: str, conversion: int) -> None:
        """Apply an f-string's `!s`, `!r` or `!a`."""
        if conversion:
            self._emit("constant", _SCRATCH, (), str if conversion == 1 else repr)
            self._emit("call", value, (_SCRATCH, value), ())

    def _call(self, at: int) -> None:
        keywords = ()
        for before in self.instructions[at - 1 : max(at - 5, 0) : -1]:
            if self.instructions[at].opname == "CALL_KW" or before.opname == "KW_NAMES":
                keywords = self.source.co_consts[before.arg or 0]
            if keywords or before.opname not in ("PRECALL", "EXTENDED_ARG"):
                break
        if self.instructions[at].opname == "CALL_KW":
            self._pop()
        count = self.instructions[at].argval + 2
        raises = _Slot.ASSERTION in self.stack[-count:]
        self._push("call", self._pop(count), keywords)
        if raises:
            self._emit("raise", None, self._pop(), ())

    def _make_function(self, at: int) -> None:
        flags = self.instructions[at].arg or 0
        after = at + 1
        while self.instructions[after].opname == "SET_FUNCTION_ATTRIBUTE":
            flags |= self.instructions[after].arg or 0
            after += 1
        if flags & _KEYWORD_DEFAULTS:
            raise _UnsupportedError("an inner function with keyword-only defaults")
        *extras, _ = self._pop(1 + flags.bit_count())
        closure, defaults = extras[-1:] * bool(flags & _CLOSURE), extras[:1] * bool(flags & _DEFAULTS)
        code = code_of(self.instructions[at - 1].argval)
        self._push("function", closure + defaults, (code, (bool(closure), bool(defaults))))

    def _compute(self, instruction: dis.Instruction) -> None:
        match name := _name_of(instruction):
            case "BINARY_OP":
                operator = _BINARY[instruction.argrepr.rstrip("=")]
                is_in_place = instruction.argrepr.endswith("=")
                self._push("operator", self._pop(2), f"i{operator.rstrip('_')}" if is_in_place else operator)
            case "BINARY_SUBSCR" | "BINARY_SLICE":
                if name == "BINARY_SLICE":
                    self._push("slice", self._pop(2))
                self._push("operator", self._pop(2), "getitem")
            case "COMPARE_OP":
                self._push("operator", self._pop(2), _COMPARISONS[instruction.argval])
                if instruction.argrepr.startswith("bool"):
                    self._push("operator", self._pop(), "truth")
            case "IS_OP" | "CONTAINS_OP":
                self._push("operator", self._pop(2)[::-1], "is_" if name == "IS_OP" else "contains")
                if instruction.arg:
                    self._push("operator", self._pop(), "not_")
            case "STORE_SUBSCR" | "STORE_SLICE":
                if name == "STORE_SLICE":
                    self._push("slice", self._pop(2))
                value, sequence, key = self._pop(3)
                self._emit("setitem", None, (sequence, key, value))
            case "STORE_ATTR":
                self._emit("setattr", None, self._pop(2)[::-1], instruction.argval)
            case "UNPACK_SEQUENCE" | "UNPACK_EX":
                count, starred = _growth(instruction) + 1, instruction.argval % 256 if name == "UNPACK_EX" else None
                self._emit("unpack", _SCRATCH, self._pop(), (count, starred))
                for position in reversed(range(count)):
                    self._push("item", [_SCRATCH], position)
            case "GET_ITER":
                self._push("getiter", self._pop())
                self.stack += [_Slot.NULL] * _growth(instruction)
            case _ if name in _UNARY:
                self._push("operator", self._pop(), _UNARY[name])
            case _:
                raise _UnsupportedError(_CONSTRUCTS.get(name, f"this construct (Python's instruction {name})"))


def _name_of(instruction: dis.Instruction) -> str:
    """Since Python 3.12, some instructions are arguments of one called CALL_INTRINSIC."""
    is_intrinsic = instruction.opname.startswith("CALL_INTRINSIC")
    return instruction.argrepr.removeprefix("INTRINSIC_") if is_intrinsic else instruction.opname


def _growth(instruction: dis.Instruction) -> int:
    """Return how much an instruction adds to the stack's depth, if it takes its jump."""
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
