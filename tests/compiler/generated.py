"""Seeded generators of Python source: expressions of mixed types, and functions full of control flow."""

import ast
import functools
import re
from typing import NamedTuple

from differential import REALS, function_of, in_python

_FORMS = [
    *(
        f"({{}} {symbol} {{}})"
        for symbol in [
            "+",
            "-",
            "*",
            "+",
            "-",
            "*",
            "/",
            "//",
            "%",
            "&",
            "|",
            "^",
            "<<",
            ">>",
            "<",
            "<=",
            "==",
            "!=",
            ">",
            ">=",
        ]
    ),
    *("(-{})", "(~{})", "abs({})", "(not {})", "np.sqrt({})", "np.sign({})", "np.fmod({}, {})", "np.square({})"),
    *("np.float16({})", "np.float32({})", "np.float64({})", "bool({})", "float({})"),
]
_INTEGER_FORMS = [*(f"np.{name}({{}})" for name in REALS[1:-2]), "np.minimum({}, {})", "np.maximum({}, {})", "int({})"]
_CHOICES = ["({1} if {0} else {2})", "({1} and {2})", "({1} or {2})", "min({1}, {2})", "({1}, {2})[bool({0})]"]
CAPTURED = {"count": 5, "ratio": -1.25, "flag": True}


def expressions(rng, columns, how_many):
    """Grow expressions from smaller ones, keeping those to which Python gives one type on every row."""
    leaves = ["a", "b"] * 4 + ["1", "2", "-3", "100", "0.5", "True", *CAPTURED]
    types = {leaf: type(in_python(function_of(leaf, CAPTURED), columns)[0]) for leaf in leaves}
    grown = []
    while len(grown) < how_many:
        operands = [rng.choice(rng.choice([leaves, grown or leaves])) for _ in range(3)]
        forms = list(_FORMS)
        if not any("float" in types[each].__name__ for each in operands[:2]):
            forms += _INTEGER_FORMS
        if types[operands[1]] is types[operands[2]]:
            forms += _CHOICES * 3
        candidate = rng.choice(forms).format(*operands)
        is_long_shift = "<<" in candidate and types[operands[0]] in (int, bool) and types[operands[1]] is int
        is_unsigned_int = candidate.startswith("int(") and types[operands[0]].__name__ == "uint64"
        is_wanted = candidate not in types and len(candidate) < 200 and not (is_long_shift or is_unsigned_int)
        if is_wanted and (found := _only_type(candidate, columns)):
            types[candidate] = found
            grown.append(candidate)
    return grown


def _only_type(expression, columns):
    try:
        values = in_python(function_of(expression, CAPTURED), columns)
    except (TypeError, ArithmeticError, ValueError):
        return None
    # Python's integers have no width, and `int` of a uint64 is unsigned in a kernel.
    too_wide = any(type(value) is int and abs(value) >= 2**31 for value in values)
    return type(values[0]) if len(set(map(type, values))) == 1 and not too_wide else None


HELPERS = """
def mix(x, y, z=3, *, flip=False):
    return (y - x if flip else x - y) + z

def ordered(x, y):
    if x < y:
        return x, y
    return y, x

def bump(vector, by):
    vector[0] += by
    return vector
"""


class Programs:
    """Writes functions of `a` and `b` whose variables all keep the type of `a`, and whose loops all end."""

    def __init__(self, rng):
        self.rng = rng

    def function(self, name):
        body = ["c, d, fuel = a + b, a - b, 40", *self._block(3, False), "return a + 2 * b + 3 * c + 5 * d"]
        return "\n".join([f"def {name}(a, b):", *_indented(body)])

    def _fill(self, forms, depth):
        makers = {
            "V": lambda: self.rng.choice("abcd"),
            "N": lambda: str(self.rng.randint(1, 5)),
            "E": lambda: self._value(depth - 1),
            "C": lambda: self._condition(depth - 1),
        }
        head, *fields = self.rng.choice(forms).split("$")
        return head + "".join(makers[field[0]]() + field[1:] for field in fields)

    def _value(self, depth):
        if depth <= 0:
            return self._fill(["$V", "$V", "($V + $N)"], 0)
        forms = ["$V", "($E + $E)", "($E - $E)", "($E * $N)", "($E % $N)", "($E // $N)", "($E if $C else $E)"]
        forms += ["($V := $E)", "($E and $E)", "($E or $E)", "min($E, $E)", "mix($E, $E if $C else $E)"]
        forms += ["mix(y=$E, x=$E, flip=$C)", "mix(*ordered($E, $E), $E)", "($E, $E, $E)[bool($C) - 2]"]
        return self._fill([*forms, "(lambda v, w=$E: v - w)($E)", "(*ordered($E, $E), $E)[1:][0]"], depth)

    def _condition(self, depth):
        forms = ["($E < $E)", "($E != $E)", "($E % 2 == 0)", "($E < $E <= $E)", "($E in ($E, $N))"]
        return self._fill(forms + ["(not $C)", "($C and $C)", "($C or $C)", "($C if $C else $C)"] * (depth > 0), depth)

    def _block(self, depth, in_loop):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self._statement(depth, in_loop)]

    def _statement(self, depth, in_loop):
        kind = self.rng.choice(["simple", "simple", "exit", *["if", "for", "while"] * (depth > 0)])
        if kind == "simple":
            forms = ["$V = $E", "$V += $E", "$V = $V = $E", "$V, $V = $V, $V", "$V, $V, $V = $V, $E, $V"]
            return [self._fill([*forms, "$V, ($V, $V) = $E, ordered($E, $E)", "a, b, c, d = b, c, d, a"], 3)]
        if kind == "exit":
            return [self._fill(["if $C: return $E", *["if $C: break", "if $C: continue"] * 2 * in_loop], 2)]
        body = self._block(depth - 1, in_loop or kind != "if")
        if kind == "if":
            head = self._fill(["if $C:", "if $E:"], 3)
        elif kind == "for":
            ranges = ["range($N)", "range(int($E % 4))", "range($N, int($V % 3), -2)", "reversed(range(3))", "(4, 1)"]
            head = f"for i{depth} in {self._fill(ranges, 2)}:"
            body.insert(0, self._fill([f"$V += i{depth}"], 0))
        else:
            head = self._fill(["while $C:", "while True:", "while ($V := $E) != $V:"], 2)
            body = ["if (fuel := fuel - 1) < 0: break", *body]
        otherwise = ["else:", *_indented(self._block(depth - 1, in_loop))] if self.rng.random() < 0.4 else []
        return [head, *_indented(body), *otherwise]


class ArrayPrograms(Programs):
    """Writes functions whose variables `u`, `v` and `w` are vectors, `m` a matrix, `s` a list and `r` a long row.

    They share elements and change them in every way. A kernel may refuse a function that changes an array under two
    names, but must never give another result.
    """

    def __init__(self, rng, length):
        self.rng, self.length = rng, length

    def function(self, name):
        start = [
            "c, d, fuel = a + b, a - b, 12",
            f"u, v, w = np.full({self.length}, a), np.arange({self.length}) * b, r[:{self.length}] + c",
            "m, s, t = np.array([u, v]), [a, b, c], {'p': a, 'q': b}",
        ]
        result = "return a + 2 * b + 3 * c + 5 * d + t['p'] - t['q'], u, v, w, m, s, r.sum()"
        body = [re.sub("return .*", result, line) for line in self._block(2, False)]
        return "\n".join([f"def {name}(a, b, r):", *_indented([*start, *body, result])])

    def _fill(self, forms, depth):
        text = super()._fill(forms, depth)
        makers = {
            "U": lambda: self.rng.choice("uvw"),
            "I": lambda: self._fill(["$V % 3", "-1", "0", "1", "2"], 0),
            "A": lambda: self._vector(depth - 1),
        }
        head, *fields = text.split("?")
        return head + "".join(makers[field[0]]() + field[1:] for field in fields)

    def _vector(self, depth):
        forms = ["?U", "?U", "m[0]", "m[$V % 2]", "?U[::-1]", f"r[1:{self.length + 1}]"]
        if depth > 0:
            forms += ["(?A + ?A)", "(?A * $E)", "(?A - ?A)", "(?A % 7)", "np.where(?A > $E, ?A, ?A)", "?A.copy()"]
            forms += ["(m.T @ ?A[:2])", "m.sum(axis=0)", "np.array([x + $V for x in ?A])", "(?A if $C else ?A)"]
        return self._fill(forms, depth)

    def _value(self, depth):
        if depth <= 0 or self.rng.random() < 0.5:
            return self._fill(["$V", "$V", "?U[?I]", "s[?I]", "t['p']", "m[1, ?I]", "r[$V % 50]"], 0)
        forms = ["($E + $E)", "($E - $E)", "?A.sum()", "?A.max()", "?A.argmin()", "(?A @ ?A)", "min(s)", "($E % 5)"]
        return self._fill([*forms, "sum((x for x in ?A if x > $V), a)", "(r * $E - r[::-1])[$V % 9:].min()"], depth)

    def _statement(self, depth, in_loop):
        if self.rng.random() < 0.4:
            return super()._statement(depth, in_loop)
        forms = [
            "?U = ?A",
            "?U = ?A + 1",
            "?U += ?A",
            "?U[?I] = $E",
            "?U[1:] = ?A[:-1]",
            "u, v = v, u",
            "m[?I % 2] = ?A",
        ]
        forms += ["m[:, ?I] -= $E", "m = m[::-1] * 2", "s[?I] += $E", "s = [x + $V for x in s]", "t['q'] += $E"]
        return [self._fill([*forms, "r[2:] = r[:-2] + $E", "r *= 3", "bump(?A, $E)", "?U = bump(?A, $E)"], 2)]


def _indented(lines):
    return [f"    {line}" for line in lines]


_ON_INTEGERS = [
    *(f"({{}} {symbol} {{}})" for symbol in ["+", "-", "*", "//", "%", "&", "|", "^"] * 2),
    *("(-{})", "(~{})", "abs({})", "min({}, {})", "max({}, {})", "({} if a else {})", "({} ** 2)", "({} ** 3)"),
    *("({} << 1)", "({} >> 11)", "({} << ({} & 63))", "({} >> ({} & 127))", "({} % 2**64)", "int(float({}))"),
    *("math.gcd({}, {})", "math.lcm({}, {})", "round({}, -2)", "({}).bit_length()", "({}).bit_count()"),
]
_TO_OTHER_TYPES = [
    *(
        f"({{}} {symbol} {other})"
        for symbol in ["<", "<=", "==", "!=", ">"]
        for other in ("{}", "float(a)", "float(b)")
    ),
    *["({} / {})", "float({})", "({} * 0.5)", "({} - float(b))", "bool({})"] * 2,
]
_LARGE = ["1", "(-3)", "1000", "(2**53 + 1)", "(2**63 - 1)", "(-2**63)", "(2**63)", "(2**64 - 59)"]


def on_python_numbers(rng, how_many):
    """Return expressions of `int()` and `float()` of `a` and `b`. Those that give no integer start with a space."""

    def whole(depth):
        if depth == 0:
            return rng.choice(["int(a)", "int(b)", "int(a)", "int(b)", rng.choice(_LARGE)])
        return rng.choice(_ON_INTEGERS).format(whole(depth - 1), whole(rng.randrange(depth)))

    others = [" " + rng.choice(_TO_OTHER_TYPES).format(whole(rng.randrange(3)), whole(0)) for _ in range(how_many // 2)]
    return others + [whole(rng.randint(1, 3)) for _ in range(how_many - len(others))]


def is_whole(expression):
    return not expression.startswith(" ")


class Outcome(NamedTuple):
    value: object
    """None if Python raises."""
    fits: bool
    """Whether a kernel must give the value. Otherwise it may raise OverflowError."""

    @property
    def overflows(self):
        return self.value is not None and not self.fits


@functools.cache
def _steps(expression):
    """Return a function that gives the value of an expression, and then of every part of it."""
    parts = [
        each for each in ast.walk(ast.parse(expression.strip())) if isinstance(each, ast.BinOp | ast.UnaryOp | ast.Call)
    ]
    computed = [text for text in map(ast.unparse, parts) if text not in ("2 ** 63", "2 ** 64", "2 ** 64 - 59")]
    return function_of(f"({expression}, {', '.join(computed)})")


def in_64_bits(expression, a, b):
    try:
        steps = _steps(expression)(a, b)
    except (ArithmeticError, ValueError):
        return Outcome(None, False)
    return Outcome(steps[0], all(-(2**63) <= each < 2**63 for each in steps if type(each) is int))
