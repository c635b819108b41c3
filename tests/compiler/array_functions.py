"""Functions of rows, small arrays, lists and objects. Each takes a vector of 3, a 3 x 3 matrix and an integer."""

import dataclasses
import enum
import itertools
import math
from typing import NamedTuple

import numpy as np

_random = np.random.default_rng(14)
CENTRES = _random.normal(size=(5, 3))
MANY_CENTRES = _random.normal(size=(40, 3))
LONG, OTHER_LONG = _random.normal(size=(2, 7, 1030))
WEIGHTS = _random.normal(size=(3, 50))
COUNTS = _random.integers(-100, 100, (7, 300), np.int8)
SIZE, BINS = 4, 64
RATES = {"low": 0.5, "high": 2.0}
PRICES = {0: 1.5, 2: 2.5, 5: 4.0}
GRAVITY = np.array([0.0, 0.0, -9.8])

FUNCTIONS = []


def listed(function):
    FUNCTIONS.append(function)
    return function


@listed
def arithmetic(v, m, k):
    return (
        v / np.linalg.norm(v),
        -m * v + 2,
        np.sqrt(abs(m)) ** 2,
        v[:, None] - v,
        (v > 0) & (v < 1),
        v.astype("f4") * 0.5,
    )


@listed
def products(v, m, k):
    return (
        m @ v,
        v @ m,
        m @ m.T,
        np.dot(v, v),
        np.cross(v, m[0]),
        np.outer(v, m[:, 1]),
        np.trace(m),
        v.dot(CENTRES.T).max(),
    )


@listed
def reductions(v, m, k):
    whole = m.sum(), m.prod(), m.mean(), m.min(), np.max(m), m.argmin(), np.argmax(m), (m > 1).any(), np.all(m > -2)
    along = (
        m.sum(axis=0),
        m.max(1, keepdims=True),
        m.argmin(axis=1),
        np.mean(m, axis=-1),
        (m > 0).sum(),
        m.std(),
        np.var(v),
    )
    return whole, along, sum(v), min(v), max(v, key=abs), any(v > 1), all(v), sum(m), math.prod(v)


@listed
def generators(v, m, k):
    return (
        sum(x * x for x in v if x > 0),
        max(m[i, j] for i in range(3) for j in range(i + 1)),
        any(v[i] > 0 for i in range(k % 3 + 1)),
        all(c[0] < 1 for c in CENTRES),
        min((x for x in v if x > 1), default=-1.0),
        sum(x * row for x, row in zip(v, m, strict=True)),
        tuple(2 * x for x in v),
        math.fsum(x for x in v),
    )


@listed
def nearest(v, m, k):
    return (
        np.argmin([((v - c) ** 2).sum() for c in CENTRES]),
        np.argmin([np.linalg.norm(v - c) for c in MANY_CENTRES]),
        ((MANY_CENTRES - v) ** 2).sum(axis=1).argmin(),
        min(range(len(CENTRES)), key=lambda j: np.abs(CENTRES[j] - v).sum()),
    )


@listed
def making(v, m, k):
    a = np.zeros(SIZE)
    a[k % SIZE] = 2
    a[-1] += 1
    grid = np.full((2, SIZE - 1), k, np.int32)
    grid[1] = [1, 2, 3]
    blank = np.empty_like(v)
    blank[:] = 7
    return a, grid, blank, np.eye(3, k=1), np.ones_like(m, bool), np.array([[v[0], 1], [k, 0.5]]), np.array([v, v + 1])


@listed
def rearranging(v, m, k):
    joined = np.concatenate((v, [1.0], m[0, :2]))
    return m.reshape(-1)[::2], np.diag(v), np.diag(m), joined, m[::-1, 1:].copy(), v[[2, 0]], np.sort(v), m.T.ravel()


@listed
def sharing(v, m, k):
    def scale(target, factor):
        target *= factor
        return target[1]

    a = m.copy()
    same, column, turned = a, a[:, 0], a.T
    same[0, 1] = 5
    column += 1
    turned[2, 0] = -1
    row = scale(a, 2)
    row[2] = 0
    for line in a:
        line[1] += line[0]
    a[1:] = a[:-1]
    a[a < 0] = 0
    return a, column


@listed
def iterating(v, m, k):
    x, before = v, np.zeros(3)
    for _ in range(k % 4):
        before, x = x, m @ x
        x /= np.linalg.norm(x)
    total, best = 0, CENTRES[0] * 1
    for c in CENTRES:
        total = total + c * v
        step = c - v
        if step[0] > best[0]:
            best = step
    return x, before, total, best, v if k % 2 else -v


@listed
def edit_distance(v, m, k):
    above, here = np.arange(41).copy(), np.zeros(41, np.int64)
    for i in range(k % 5 + 1):
        here[0] = i + 1
        for j in range(40):
            here[j + 1] = min(here[j] + 1, above[j + 1] + 1, above[j] + (COUNTS[0, i] % 3 != COUNTS[1, j] % 3))
        above, here = here, above
    return above[-1]


@listed
def histogram(v, m, k):
    def count(into, value):
        into[value % BINS] += 1

    counts = [0] * BINS
    for value in COUNTS[k % 7]:
        count(counts, value)
    return max(counts), counts.index(max(counts)), counts[k], np.array(counts)


@listed
def lists(v, m, k):
    sums = [0] * 3
    for i, x in enumerate(v):
        sums[i] += x
    table = [[m[i][j] * (i + 1) for j in range(3)] for i in range(2)]
    table[1][k % 3] = 0.0
    first, *rest = sums
    pairs = [(i, x) for i, x in enumerate(reversed(v), 1)]
    copy = sums[1:]
    copy[0] = 9
    return (
        sums,
        table,
        first,
        rest,
        pairs[k % 3],
        [*v, 1.0] * 1 + copy,
        sums == list(v),
        0.0 in table[1],
        sorted(v),
        len(table),
    )


@listed
def loops(v, m, k):
    total = 0.0
    for i, j in itertools.product(range(3), (0, 2)):
        total += m[i, j] * (i - j)
    for i, j in itertools.product(range(k % 3), repeat=2):
        total += i * j
    for a, b, c in zip(v, m[0], range(5), strict=False):
        total += a * b * c
    for part in (v, m[1] + 1):
        total += part.sum()
    return total


@listed
def linear_algebra(v, m, k):
    positive = m @ m.T + np.eye(3)
    norms = np.linalg.norm(m), np.linalg.norm(v, 1), np.linalg.norm(v, np.inf), np.linalg.norm(m, axis=0)
    return np.linalg.det(m), np.linalg.inv(m), np.linalg.solve(m, v), np.linalg.cholesky(positive), norms


@listed
def larger_linear_algebra(v, m, k):
    a = LONG[:, k : k + 7][:7, :7] + np.eye(7)
    return np.linalg.solve(a, np.ones(7)), np.linalg.det(a), (a @ a)[k % 7]


@listed
def long_rows(v, m, k):
    a, b = LONG[k % 7], OTHER_LONG[k % 7]
    gap = a - b
    weights = np.exp(a - a.max())
    return (
        (gap**2).sum(),
        gap[k],
        (weights / weights.sum() * b).mean(),
        np.where(a > 0, a, b)[k:].argmax(),
        a[: 2 * k] @ b[: 2 * k],
        np.tanh(v @ WEIGHTS).sum(),
        COUNTS[k % 7].sum(),
        (LONG @ a).max(),
        len(gap),
    )


@listed
def dicts(v, m, k):
    state = {"total": 0, "best": -math.inf, "vector": np.zeros(3)}
    for x in v:
        state["total"] += x
        state["best"] = max(state["best"], x)
        state["vector"] += x
    rates = dict(RATES, none=0.0)
    return (
        *(state["total"], state["best"], state["vector"]),
        sum(rates.values()),
        "low" in rates,
        rates.get("other", 3.0),
        PRICES.get(k, 0.0),
        {0: 1, 1: 10}[k % 2],
        sum(key * value for key, value in PRICES.items()),
    )


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float = 1.0

    @property
    def length(self):
        return math.hypot(self.x, self.y)

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return dataclasses.replace(self, x=factor * self.x)

    @classmethod
    def diagonal(cls, size):
        return cls(size, size)


@dataclasses.dataclass
class Body:
    position: np.ndarray
    speed: np.ndarray
    steps: int = 0

    def advance(self, dt):
        self.speed += dt * GRAVITY
        self.position += dt * self.speed
        self.steps += 1


class Span(NamedTuple):
    low: float
    high: float = 1.0

    def width(self):
        return self.high - self.low

    def hull(self, other):
        return Span(min(self.low, other.low), max(self.high, other.high))


OFFSET, UNIT = Point(0.5, 0.25), Span(0.0)


@listed
def objects(v, m, k):
    point = 2 * Point(v[0]) + Point.diagonal(v[1]) + OFFSET
    body = Body(v.copy(), speed=np.ones(3))
    for _ in range(k % 3):
        body.advance(0.5)
    span = Span(v[0]).hull(UNIT)
    return point.x, point.length, point == OFFSET, body.position, body.steps, span.width()


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2.5
    GAS = 4

    def heated(self):
        return Phase.GAS if self is Phase.LIQUID else Phase.LIQUID


class Move(enum.IntEnum):
    STAY, LEFT, RIGHT = 0, -1, 1


class Access(enum.Flag):
    READ, WRITE = 1, 2


START, TURN = Phase.SOLID, Move.LEFT


@listed
def enums(v, m, k):
    phase = START
    for x in v:
        if x > 0:
            phase = phase.heated()
    match phase:
        case Phase.SOLID:
            energy = 0
        case Phase.LIQUID | Phase.GAS if k > 2:
            energy = 1
        case _:
            energy = 2
    match k % 3 - 1:
        case Move.LEFT:
            place = TURN * 10
        case 0:
            place = Move.RIGHT
        case other:
            place = Move(other).value + len(Move)
    access = Access.READ | Access.WRITE if k % 2 else Access.READ
    return phase.value, energy, place, phase is START, Access.WRITE in access, sum(each.value for each in Move), TURN
