"""Random programs on two policies, run blocking, `nowait` and recorded. All three agree with NumPy, and bit for bit.

A program is a list of steps over numbered values. A step's operands are any earlier values of the right kind, so under
`nowait` and in a recording they are often futures, of numbers or of arrays whose length is not yet known.
"""

import functools
import itertools
import operator
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from effort import seeds
from samples import check, integers, is_odd, on, stable_order, tens

import pydpl as dpl

SIZES = (0, 1, 17, 1025, 4097, 20_001)
STEPS = 14


class Operation(NamedTuple):
    takes: str
    """The kinds of the operands. "alike" is an array of integers as long as the first operand."""
    gives: str | None
    """The kind of the result. With None, the operation writes to an operand."""
    call: Callable
    oracle: Callable


def shifted(p, x, amount):
    return dpl.transform(p, x, lambda v: v + amount)


def sevenths(v):
    return np.float32(v % 1000) / np.float32(7)


def assign(x, values):
    x[:] = values


def heads(x):
    return x[np.append(True, x[1:] != x[:-1])[: len(x)]]


def merged(p, x, y):
    return dpl.merge(p, dpl.sorted(p, x), dpl.sorted(p, y))


def sums_by_key(keys, values):
    distinct, groups = np.unique(keys, return_inverse=True)
    sums = np.zeros(len(distinct), np.int64)
    np.add.at(sums, groups, values)
    return sums


OPERATIONS = {
    "transform": Operation("ints", "ints", lambda p, x: dpl.transform(p, x, tens), tens),
    "subtract": Operation("ints alike", "ints", lambda p, *xs: dpl.transform(p, xs, operator.sub), operator.sub),
    "captured": Operation("ints int", "ints", shifted, operator.add),
    "view": Operation("ints", "ints", lambda p, x: dpl.copy(p, dpl.views.reverse(x)), lambda x: x[::-1].copy()),
    "reduce": Operation("ints", "int", dpl.reduce, np.sum),
    "reduce a slice": Operation("ints", "int", lambda p, x: dpl.reduce(p, x[3:-5]), lambda x: x[3:-5].sum()),
    "count_if": Operation("ints", "count", lambda p, x: dpl.count_if(p, x, is_odd), lambda x: is_odd(x).sum()),
    "scan": Operation("ints", "ints", dpl.inclusive_scan, np.cumsum),
    "scan from": Operation(
        "ints int", "ints", lambda p, x, n: dpl.exclusive_scan(p, x, init=n), lambda x, n: np.cumsum(x) - x + n
    ),
    "copy_if": Operation("ints", "ints", lambda p, x: dpl.copy_if(p, x, is_odd), lambda x: x[is_odd(x)]),
    "unique_copy": Operation("ints", "ints", dpl.unique_copy, heads),
    "argsort": Operation("ints", "ints", dpl.argsort, stable_order),
    "top_k": Operation("ints", "ints", lambda p, x: dpl.top_k(p, x, 10)[0], lambda x: np.sort(x)[::-1][:10].copy()),
    "merge": Operation("ints ints", "ints", merged, lambda x, y: np.sort(np.append(x, y))),
    "reduce_by_key": Operation("ints alike", "ints", lambda p, *xs: dpl.reduce_by_key(p, *xs)[1], sums_by_key),
    "sort": Operation("ints", None, dpl.sort, np.ndarray.sort),
    "fill a slice": Operation("ints int", None, lambda p, x, n: dpl.fill(p, x[:9], n), lambda x, n: x[:9].fill(n)),
    "scan into": Operation(
        "ints alike", None, lambda p, x, y: dpl.inclusive_scan(p, x, out=y), lambda x, y: assign(y, np.cumsum(x))
    ),
    # Floats are never negative and never compared, so rounding cannot grow into a large difference from the oracle.
    "to floats": Operation("ints", "floats", lambda p, x: dpl.transform(p, x, sevenths), lambda x: x % 1000 / 7),
    "reduce floats": Operation("floats", "float", dpl.reduce, np.sum),
    "scan floats": Operation("floats", "float sums", dpl.inclusive_scan, np.cumsum),
    "captured float": Operation("floats float", "floats", shifted, operator.add),
}
# The operations that make numbers and unknown lengths come up more often, since the others feed on them.
CHOICES = [*OPERATIONS, "copy_if", "copy_if", "reduce", "reduce floats", "fail", "drop", "drop"]


class Step(NamedTuple):
    name: str
    operands: tuple[int, ...]
    result: int | None
    side: int
    """Which of the two policies runs it."""


def random_program(seed):
    """Return the first values, the steps, and the values that NumPy is left with."""
    chance = random.Random(seed)
    size, side = chance.choice(SIZES), 0
    first = {0: integers(size, seed=seed), 1: integers(size, 9, seed), 2: integers(chance.choice(SIZES), seed=seed + 1)}
    first[3] = np.random.default_rng(seed).random(size, np.float32)
    values = {key: x.astype(np.float64 if key == 3 else np.int64) for key, x in first.items()}
    kinds, steps = {0: "ints", 1: "ints", 2: "ints", 3: "floats"}, []

    def pick(kind, length=None):
        keys = [key for key in values if kinds[key] == kind and (length is None or len(values[key]) == length)]
        return chance.choice(keys + keys[-1:] * 2) if keys else None  # The newest is the likeliest to be pending.

    while len(steps) < STEPS:
        name, result = chance.choice(CHOICES), None
        side ^= chance.random() < 0.25
        if name == "drop":
            used = [key for step in steps[-2:] for key in step.operands if key in values and key != 0]
            if not used:
                continue
            operands = [chance.choice(used)]
            del values[operands[0]]
        elif name == "fail":
            operands = [pick("ints"), pick("ints")]
        else:
            operation, operands = OPERATIONS[name], []
            for kind in operation.takes.split():
                operands.append(pick("ints", len(values[operands[0]])) if kind == "alike" else pick(kind))
            if None in operands:
                continue
            value = operation.oracle(*(values[key] for key in operands))
            if operation.gives:
                result = len(kinds)
                values[result], kinds[result] = value, operation.gives
        steps.append(Step(name, tuple(operands), result, side))
    return first, steps, values


def fail(p, x, victim):
    """Make a call that fails, and two that depend on it. The last of them must leave `victim` alone."""
    gathered = dpl.gather(p, x, dpl.views.repeat(2**40, 3))
    total = dpl.reduce(p, gathered)
    return gathered, total, dpl.fill(p, victim, total)


def take(step, p, values):
    """Make the step's calls and update `values`. Return what they return."""
    if step.name == "drop":
        del values[step.operands[0]]
        return None
    call = fail if step.name == "fail" else OPERATIONS[step.name].call
    returned = call(p, *(values[key] for key in step.operands))
    if step.result is not None:
        values[step.result] = returned
    return returned


def run_blocking(policies, steps, values):
    for step in steps:
        if step.name == "fail":
            with pytest.raises(IndexError):
                take(step, policies[step.side], values)
        else:
            take(step, policies[step.side], values)
    return values


def run_nowait(policies, steps, values):
    failures = []
    for step in steps:
        if step.name == "fail":
            failures += take(step, policies[step.side].nowait, values)
        else:
            take(step, policies[step.side].nowait, values)
    assert [type(future.exception(60)) for future in failures] == [IndexError] * len(failures)
    for policy in policies:
        policy.wait()
    return {key: value.result() if isinstance(value, dpl.Future) else value for key, value in values.items()}


def body(steps, values, p):
    values = dict(values)
    for step in steps:
        take(step, p, values)
    return values


def run_recorded(policies, steps, values):
    """A recording has one policy, and returns nothing if it fails. So the program is cut into several."""
    for (side, fails), group in itertools.groupby(steps, lambda step: (step.side, step.name == "fail")):
        part = list(group)
        run = dpl.record(policies[side], functools.partial(body, part, values))
        if fails:
            with pytest.raises(IndexError):
                run()
        else:
            can_repeat = all(step.result is not None or step.name == "drop" for step in part)
            values = run(times=2 if can_repeat else 1)
    return values


@pytest.fixture(params=["par par", "sycl par", "sycl sycl", "cuda par", "cuda cuda"])
def policies(request, named_policy):
    """Two of one name are two queues on one device."""
    first, second = map(named_policy, request.param.split())
    return first, dpl.device_policy(first.device) if first == second else second


@pytest.mark.parametrize("seed", seeds(12))
@pytest.mark.one_in(6)
def test_three_ways_agree_with_numpy_and_each_other(policies, seed):
    first, steps, expected = random_program(seed)
    listing = "\n".join(map(str, steps))

    blocking, *others = (
        run(policies, steps, {key: on(policies[(key + seed) % 2], x) for key, x in first.items()})
        for run in (run_blocking, run_nowait, run_recorded)
    )

    for key, wanted in expected.items():
        note = f"value {key} of\n{listing}"
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(np.asarray(blocking[key]), wanted, rtol=1e-4, err_msg=note)
        else:
            check(blocking[key], wanted, note)
        for way, values in zip(("nowait", "recorded"), others, strict=True):
            assert type(values[key]) is type(blocking[key]), f"{way}: {note}"
            check(values[key], blocking[key], f"{way}: {note}")
