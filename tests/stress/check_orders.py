"""Everything that takes `key`, `comp` and `reverse`. The oracles work on the elements' ranks, which are integers."""

import elements
import numpy as np
from check_searches import near_copy
from elements import assert_permutation, assert_same, fetched
from trial import applied, checks, first, itself, leading


def exceeds(a, b):
    return a > b


def exceeds_in_disguise(a, b):
    """A sort takes the plain one as the default order reversed, and only this one by merging."""
    return bool(a > b)


class Order:
    """An order, and elements `x` that it is strict and weak on."""

    def __init__(self, t, shape=None, *, has_nans=True):
        kind = t.choose("order", ["plain", "plain", "plain", "lead", "verdict", "pair", "comp", "comp"])
        self.t, self.has_nans = t, has_nans and kind != "comp"
        self.x = t.values(t.dtype(), shape, has_nans=self.has_nans)
        lead, passes = leading(self.x.dtype), t.predicate(self.x)
        self.key = {"plain": itself, "verdict": passes, "pair": lambda v: (passes(v), lead(v))}.get(kind, lead)
        self.keywords = {"reverse": t.choose("reverse", [False, False, True])}
        if self.key is not itself:
            self.keywords["key"] = self.key
        if kind == "comp":
            self.keywords["comp"] = exceeds if t.choose("plain", [True, False, False]) else exceeds_in_disguise
        self.sign = -1 if self.keywords["reverse"] != (kind == "comp") else 1

    def ranks(self, x):
        return self.sign * elements.ranks(applied(self.key, x))

    def joint_ranks(self, x, y):
        return np.split(self.ranks(np.concatenate([x, y])), [len(x)])

    def argsort(self, x, axis=None):
        return np.argsort(self.ranks(x), axis, kind="stable")

    def sorted(self, x, axis=None):
        return np.take_along_axis(x, self.argsort(x, axis), axis)

    def like_x(self):
        """Return a range of any length, many of whose elements are in `x`."""
        t = self.t
        strangers = t.values(self.x.dtype, (t.position(t.n),), has_nans=self.has_nans)
        shared = self.x[t.rng.random(t.n) < t.rng.choice([0, 0.01, 0.5, 1])]
        return np.concatenate([shared, strangers[: t.rng.choice([0, len(strangers)])]])

    def assert_sorted_like(self, found, expected):
        """Require the same keys at each position, whichever of the equal elements hold them."""
        assert np.array_equal(*self.joint_ranks(found.ravel(), expected.ravel())), "not in order"


@checks("sort", "stable_sort", "sorted", "argsort")
def sorts(t):
    order = Order(t, t.shape())
    x, axis = order.x, t.choose("axis", [None, None, *range(-1, order.x.ndim)])
    keywords = {**order.keywords, "axis": axis}
    expected = order.argsort(x, axis) if t.name == "argsort" else order.sorted(x, axis)
    if t.name == "stable_sort":
        t.leaves(expected, x, **keywords)
    elif t.name == "sort":
        operand = t.writable(x)
        t.call(operand.given, **keywords)
        assert_permutation(operand.contents(), x, axis)
        order.assert_sorted_like(operand.contents(), expected)
    else:
        t.gives(expected, t.input(x), **keywords)


@checks("sort_by_key", "stable_sort_by_key")
def sorts_pairs(t):
    order, values = Order(t), t.values(t.dtype())
    operands, positions = (t.writable(order.x), t.writable(values)), order.argsort(order.x)
    t.call(*(each.given for each in operands), **order.keywords)
    found = [each.contents() for each in operands]
    order.assert_sorted_like(found[0], order.x[positions])
    (assert_same if "stable" in t.name else assert_permutation)(
        elements.joined([field for each in found for field in elements.fields(each)]),
        elements.joined([field[positions] for each in (order.x, values) for field in elements.fields(each)]),
    )


@checks("segmented_sort")
def sorts_segments(t):
    order, offsets = Order(t), t.offsets(t.n)
    segments = np.searchsorted(offsets, np.arange(t.n), "right")
    t.leaves(order.x[np.lexsort((order.ranks(order.x), segments))], order.x, t.input(offsets), **order.keywords)


@checks("partial_sort", "nth_element")
def sorts_a_part(t):
    order = Order(t, (t.n + 1,))
    operand, k = t.writable(order.x), t.position(t.n + (t.name == "partial_sort"))
    t.call(operand.given, k, **order.keywords)
    assert_permutation(operand.contents(), order.x)
    ranks = order.ranks(operand.contents())
    if t.name == "partial_sort":
        assert np.array_equal(ranks[:k], np.sort(ranks)[:k])
    else:
        assert (ranks[:k] <= ranks[k]).all() and (ranks[k:] >= ranks[k]).all()


@checks("partial_sort_copy", "top_k")
def takes_the_first(t):
    order, k = Order(t, t.shape()), t.position(t.n + 2)
    if t.name == "top_k":
        positions = np.argsort(-order.ranks(order.x), None, kind="stable")[:k]
        values, indices = t.call(t.input(order.x), k, **order.keywords)
        assert_same(fetched(indices), positions)
        assert_same(fetched(values), order.x.ravel()[positions])
    else:
        t.gives(order.sorted(order.x)[:k], t.input(order.x), k, **order.keywords)


@checks("inplace_merge")
def merges_in_place(t):
    order, middle = Order(t), t.position(t.n)
    x = np.concatenate([order.sorted(part) for part in np.split(order.x, [middle])])
    t.leaves(order.sorted(x), x, middle, **order.keywords)


def _is_matched(ranks, others):
    """Return whether each of a sorted range has a partner in the other: the k-th of equals pairs with the k-th."""
    copies_before = np.arange(len(ranks)) - np.searchsorted(ranks, ranks)
    return copies_before < np.searchsorted(others, ranks, "right") - np.searchsorted(others, ranks)


@checks("merge", "set_union", "set_intersection", "set_difference", "set_symmetric_difference", "includes")
def combines(t):
    order = Order(t)
    x, y = [order.sorted(each) for each in (order.x, order.like_x())][:: t.rng.choice([1, 1, -1])]
    ranks = order.joint_ranks(x, y)
    in_y, in_x = _is_matched(*ranks), _is_matched(*ranks[::-1])
    if t.name == "includes":
        t.returns(bool(in_x.all()), t.input(x), t.input(y), **order.keywords)
        return
    kept = {
        "merge": [x, y],
        "set_union": [x, y[~in_x]],
        "set_intersection": [x[in_y]],
        "set_difference": [x[~in_y]],
        "set_symmetric_difference": [x[~in_y], y[~in_x]],
    }[t.name]
    t.gives(order.sorted(np.concatenate(kept)), t.input(x), t.input(y), **order.keywords, has_room=t.name != "merge")


@checks("lower_bound", "upper_bound", "binary_search")
def bisects(t):
    order = Order(t)
    x, sought = order.sorted(order.x), order.like_x()
    ranks = order.joint_ranks(x, sought)
    lower, upper = np.searchsorted(*ranks), np.searchsorted(*ranks, "right")
    expected = {"lower_bound": lower, "upper_bound": upper, "binary_search": lower < upper}[t.name]
    t.gives(expected, t.input(x), t.input(applied(order.key, sought)), **order.keywords)


@checks("min_element", "max_element", "minmax_element")
def finds_extremes(t):
    order = Order(t, t.shape())
    keys, ranks = applied(order.key, order.x).ravel(), order.ranks(order.x)
    nan = None if keys.dtype.names else first(elements.is_nan(keys))
    least, most = (int(ranks.argmin()), int(ranks.argmax())) if nan is None and ranks.size else (nan, nan)
    answers = {"min_element": least, "max_element": most, "minmax_element": (least, most) if ranks.size else None}
    t.returns(answers[t.name], t.input(order.x), **order.keywords)


@checks("is_sorted", "is_sorted_until", "is_heap", "is_heap_until")
def tests_the_order(t):
    order, is_heap = Order(t), "heap" in t.name
    x = near_copy(t, order.sorted(order.x)[:: -1 if is_heap else 1])
    ranks = order.ranks(x)
    breaks = first(ranks[1:] > ranks[np.arange(len(x) - 1) // 2] if is_heap else ranks[1:] < ranks[:-1])
    length = len(x) if breaks is None else breaks + 1
    t.returns(length if "until" in t.name else breaks is None, t.input(x), **order.keywords)


@checks("lexicographical_compare")
def compares_words(t):
    order = Order(t)
    x, y = (order.x, near_copy(t, order.x))[:: t.rng.choice([1, -1])]
    left, right = (ranks.tolist() for ranks in order.joint_ranks(x, y))
    t.returns(left < right, t.input(x), t.input(y), **order.keywords)
