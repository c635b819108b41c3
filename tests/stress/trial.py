"""One random call of an algorithm.

What decides the kernels (types, layouts, places, options) is drawn by `choose`, which repeats for every size of a
seed, so that one compile serves many sizes. The values are drawn from `rng`.
"""

import itertools
import math
import random

import elements
import layouts
import numpy as np
from elements import assert_same, fetched, fields, is_tuple, joined, unjoined

import pydpl as dpl

CHECKS = {}
"""From the name of each algorithm to a function of a `Trial` that checks it."""


def checks(*names):
    def register(check):
        CHECKS.update(dict.fromkeys(names, check))
        return check

    return register


def first_part(v):
    return v[0]


def first_field(v):
    return v["tag"]


def last_field(v):
    return v["cell"]


def real_part(v):
    return v.real


def itself(v):
    return v


def leading(dtype):
    """Return a function from an element, or an array of them, to a part that `<` works on."""
    if dtype.names:
        return first_part if is_tuple(dtype) else first_field if "tag" in dtype.names else last_field
    return real_part if dtype.kind == "c" else itself


def applied(function, *arrays):
    """Return what NumPy makes of a function of elements when it is given whole arrays."""
    with np.errstate(all="ignore"):
        return fetched(function(*map(unjoined, arrays)))


class Operand:
    """An array or a tuple of arrays, perhaps behind a view."""

    def __init__(self, trial, values, is_writable, may_be_lazy):
        self.is_tuple = is_tuple(values.dtype)
        lazy = ["reverse", "permute", *["transform"] * (not is_writable)] * (may_be_lazy and values.ndim == 1)
        view = trial.choose("view", [None] * 12 + lazy)
        self.order = slice(None, None, -1) if view == "reverse" else ...
        if view == "permute":
            self.order = trial.rng.permutation(len(values))
        stored = np.empty_like(values)
        stored[self.order] = values
        self.parts = [trial.placed(part, is_writable) for part in (fields(stored) if self.is_tuple else [stored])]
        given = tuple(part.given for part in self.parts) if self.is_tuple else self.parts[0].given
        arguments = {"reverse": (), "permute": (self.order,), "transform": (itself,)}
        self.given = given if view is None else getattr(dpl.views, view)(given, *arguments[view])

    def contents(self):
        parts = [part.contents() for part in self.parts]
        return (joined(parts) if self.is_tuple else parts[0])[self.order]


class Trial:
    def __init__(self, name, policy, homes, seed, n, repetition):
        """`homes` are the pairs of a policy and a kind of its memory where operands may be."""
        self.name, self.homes, self.n = name, homes, n
        self._form, self.rng = random.Random(f"{name} {seed}"), np.random.default_rng((seed, n, repetition))
        self._shapes = np.random.default_rng((seed, n))
        self._team = policy if hasattr(policy, "policies") else None
        self.choices, self._inputs = [f"n={n}", f"repetition={repetition}"], []
        self.policy = policy.nowait if self.choose("nowait", [False, False, True]) else policy
        self._is_plain = self.choose("plain", [False, False, True])
        self._may_overlap = self.choose("overlap", [False, False, True])

    def choose(self, what, options):
        chosen = self._form.choice(options)
        self.choices.append(f"{what}={getattr(chosen, '__name__', chosen)}")
        return chosen

    def position(self, stop):
        """Return a number from 0 to `stop`, often at or near an end."""
        distance = int((stop + 1) ** self.rng.random()) - 1
        return int(self.rng.choice([0, stop, distance, stop - distance, *self.rng.integers(stop + 1, size=2)]))

    def shape(self, ranks=(1, 1, 1, 2, 3)):
        return layouts.shape_of(self.n, self.choose("rank", ranks), self._shapes)

    def dtype(self, options=elements.ALL):
        return self.choose("dtype", options)

    def values(self, dtype, shape=None, **kind):
        """Return elements of which one, a few or all are distinct: at random, in runs or in order."""
        shape = (self.n,) if shape is None else shape
        n = math.prod(shape)
        distinct = min(self.rng.choice([1, 2, 5, 300, n, n, n]), n)
        picks = self.rng.integers(max(distinct, 1), size=n)
        pool = elements.random_values(self.rng, dtype, distinct, **kind)
        arrangement = self.rng.integers(6)
        if arrangement == 0:
            pool, picks = pool[np.argsort(elements.ranks(pool))], np.sort(picks)[:: self.rng.choice([1, -1])]
        elif arrangement == 1:
            picks = picks[np.cumsum(self.heads(n)) - 1]
        return pool[picks].reshape(shape)

    def heads(self, n):
        """Return whether each position starts a run. Runs are short, long, or both."""
        rates = float(max(n, 1)) ** -self.rng.random(2)
        heads = self.rng.random(n) < np.where(np.arange(n) < self.position(n), *rates)
        heads[:1] = True
        return heads

    def offsets(self, n, *, may_be_empty=True):
        starts = np.flatnonzero(self.heads(n))
        if may_be_empty:
            starts = np.repeat(starts, self.rng.choice([1, 1, 1, 3], len(starts)))
        return np.append(starts, n).astype(self.choose("offsets", ["int64", "int32", "uint32"]))

    def one_of(self, x, **kind):
        """Return an element as a 0-d array, which is nearly always one of `x`."""
        if x.size and self.rng.random() < 0.9:
            return x.ravel()[self.position(x.size - 1), ...].copy()
        return elements.random_values(self.rng, x.dtype, 1, **kind).reshape(())

    def predicate(self, x):
        lead = leading(x.dtype)
        limit = applied(lead, self.one_of(x))[()]
        return lambda v: lead(v) < limit

    def equality(self, x):
        """Return an `eq`, as the arguments that pass it and as a function of two arrays."""
        if self.choose("eq", [False, True]):
            passes = self.predicate(x)

            def alike(a, b):
                return passes(a) == passes(b)

            return {"eq": alike}, lambda a, b: applied(alike, a, b)
        return {}, lambda a, b: a == b

    def placed(self, values, is_writable):
        policy, memory = self.homes[0] if self._is_plain else self.choose("home", self.homes)
        options = layouts.ON_HOST if policy.device.backend == "host" else layouts.ANYWHERE
        layout = "dense" if self._is_plain else self.choose("layout", options)
        array = layouts.Guarded(values, layout, policy, memory, is_writable)
        if self._team and values.ndim == 1 and self.choose("distributed", [True, True, True, False]):
            cuts = [0, *sorted(self.position(len(values)) for _ in self._team.policies[1:]), len(values)]
            array.given = dpl.from_segments([array.given[a:b] for a, b in itertools.pairwise(cuts)], self._team)
        return array

    def input(self, values):
        operand = Operand(self, values, self._may_overlap, not self._is_plain)
        self._inputs.append((operand, values))
        return operand.given

    def writable(self, values, may_be_lazy=True):
        return Operand(self, values, True, may_be_lazy and not self._is_plain)

    def call(self, *arguments, **keywords):
        """Return the algorithm's result, having checked that it left its inputs alone."""
        result = getattr(dpl, self.name)(self.policy, *arguments, **keywords)
        result = result.result() if isinstance(result, dpl.Future) else result
        for operand, values in self._inputs:
            assert_same(operand.contents(), values)
        return result

    def returns(self, expected, *arguments, **keywords):
        """For results that are Python's: counts, positions, truths and None."""
        result = self.call(*arguments, **keywords)
        assert (type(result), result) == (type(expected), expected)

    def gives(self, expected, *arguments, has_room=False, is_computed=False, **keywords):
        """Check a result that may be new or go to `out`. That `has_room` to spare if its length depends on the data."""
        if self.choose("out", [False, True]):
            before = self.values(expected.dtype, (len(expected) + self.position(9),) if has_room else expected.shape)
            out = self.writable(before, may_be_lazy=not has_room)
            if self._may_overlap and self.rng.random() < 0.5 and (shared := self._input_to_hold(expected, has_room)):
                out, before = shared
            result = self.call(*arguments, **keywords, out=out.given)
            whole = np.concatenate([expected, before[len(expected) :]]) if has_room else expected
            assert_same(out.contents(), whole, is_computed=is_computed)
            if not has_room:
                assert result is out.given
                return
        else:
            result = self.call(*arguments, **keywords)
        assert_same(fetched(result), expected, is_computed=is_computed)

    def _input_to_hold(self, result, has_room):
        """Return an input that the result can be written over, and its values. It is no longer expected to last."""
        for position, (_, values) in enumerate(self._inputs):
            fits = values.ndim == 1 and len(values) >= len(result) if has_room else values.shape == result.shape
            if fits and values.dtype == result.dtype:
                self.choices.append(f"out=input {position}")
                return self._inputs.pop(position)
        return None

    def leaves(self, expected, x, *arguments, **keywords):
        """Check what an algorithm that works in place makes of `x`, and return its result."""
        operand = self.writable(x)
        result = self.call(operand.given, *arguments, **keywords)
        assert_same(operand.contents(), expected.reshape(x.shape))
        return result


def scalar(element):
    """Return a 0-d array as the value that an algorithm takes."""
    return unjoined(element[()])


def first(flags):
    return int(np.argmax(flags)) if flags.any() else None


def run_heads(x, equal):
    return np.append(np.ones(min(len(x), 1), bool), ~equal(x[:-1], x[1:]))
