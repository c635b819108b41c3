"""A user's program, which mypy must accept in strict mode. It also runs, with each asserted type checked."""

import functools
import math
import operator
from typing import Any, Literal, assert_type

import numpy as np

import pydpl as dpl
from pydpl import stl, views
from pydpl.algorithms.signatures import Fields, Scalar, Unknown
from pydpl.policies.calls.array import PlacedArray

NDArray = np.ndarray[Any, Any]
Floats = np.ndarray[tuple[int], np.dtype[np.float32]]
Pair = tuple[NDArray, NDArray]
InHost = Literal["host"]


def numbers() -> Floats:
    return np.arange(6, dtype=np.float32)


def untyped() -> Any:
    return np.arange(6)


def weighted(value: float, weight: float) -> float:
    return value * weight


def plain_results(policy: dpl.Policy) -> None:
    x = np.arange(6)
    assert_type(dpl.count_if(policy, x, lambda v: v > 2), int)
    assert_type(dpl.count(policy=policy, x=x, value=2), int)
    assert_type(dpl.all_of(policy, (x, x), lambda a, b: a == b), bool)
    assert_type(dpl.find(policy, x, 9), int | None)
    assert_type(dpl.minmax_element(policy, x), tuple[int, int] | None)
    assert_type(dpl.partition(policy, x, functools.partial(operator.lt, 2)), int)
    assert_type(dpl.sort(policy, x, key=abs, axis=np.int64(0)), None)
    assert_type(dpl.rotate(policy, x, np.int64(2)), None)
    assert_type(dpl.random.Generator(1).random(), np.float64)
    assert_type(dpl.random.Generator(1).random(np.float32), np.float32)


def new_results(policy: dpl.Policy) -> None:
    x = np.arange(6)
    assert_type(dpl.inclusive_scan(policy, x), NDArray)
    assert_type(dpl.inclusive_scan(policy, x, lambda a, b: a + b, out=None), NDArray)
    assert_type(dpl.inclusive_scan(policy, x=[1, 2], op=max), NDArray)
    assert_type(dpl.copy(policy, b"ab"), NDArray)
    assert_type(dpl.copy(policy, range(6)), NDArray)
    assert_type(dpl.copy(policy, (1, 2)), NDArray)
    assert_type(dpl.copy(policy, (x, x)), Pair)
    assert_type(dpl.copy(policy, (x, x, x)), tuple[Any, ...])
    assert_type(dpl.copy(policy, (x, (x, x))), tuple[Any, ...])
    assert_type(dpl.argsort(policy, (x, x)), NDArray)
    assert_type(dpl.histogram(policy, x, 2, [0, 6]), NDArray)
    assert_type(dpl.top_k(policy, x, 2), Pair)
    assert_type(dpl.top_k(policy, (x, x), 2), tuple[Pair, NDArray])
    assert_type(dpl.partition_copy(policy, x, lambda v: v > 2), Pair)
    assert_type(dpl.reduce_by_segment(policy, keys=x, values=x), Pair)
    assert_type(dpl.reduce_by_segment(policy, x, (x, x)), tuple[Any, Any])
    assert_type(dpl.inclusive_scan_by_segment(policy, x, x), NDArray)
    assert_type(dpl.reduce(policy, numbers()), np.float32)
    assert_type(dpl.reduce(policy, (x, x)), tuple[Any, ...])


def results_of_functions(policy: dpl.Policy) -> None:
    x = np.arange(6)
    assert_type(dpl.transform(policy, (x, x), weighted), NDArray)
    assert_type(dpl.transform(policy, x, lambda v: math.sqrt(v)), NDArray)
    assert_type(dpl.transform(policy, x, lambda v: v * 2), NDArray | Any)
    assert_type(dpl.transform(policy, x, lambda v: (v, -v)), tuple[NDArray | Any, ...])
    assert_type(dpl.transform(policy.nowait, x, math.sqrt), dpl.Future[NDArray])
    assert_type(dpl.transform_inclusive_scan(policy, x, math.sqrt, lambda a, b: a + b), NDArray)


def reductions(policy: dpl.Policy) -> None:
    x, grid = np.arange(6), np.ones((2, 3))
    assert_type(dpl.reduce(policy, np.ones(3, np.int8)), np.int64)
    assert_type(dpl.reduce(policy, numbers(), dtype=np.float64), np.float64)
    assert_type(dpl.reduce(policy, dpl.copy(policy, x)), Scalar)
    assert_type(dpl.reduce(policy, x, lambda a, b: a + b, init=1), Scalar)
    assert_type(dpl.reduce(policy.nowait, x, max), dpl.Future[Scalar])
    assert_type(dpl.transform_reduce(policy, (x, x), weighted), Scalar)
    assert_type(dpl.transform_reduce(policy, x, lambda v: v * v), Scalar | Any)
    assert_type(dpl.transform_reduce(policy, x, lambda v: (v, v)), tuple[Any, ...])
    largest = dpl.reduce(policy, x, max)
    share: float = dpl.reduce(policy, grid, max)
    assert x[largest] * share == 1 + largest - 1 > 0


def keys_and_axes(policy: dpl.Policy) -> None:
    x, grid = np.arange(6), np.ones((2, 3))
    assert_type(dpl.reduce_by_index(policy, x, x), NDArray)
    assert_type(dpl.window_reduce(policy, x, 2), NDArray)
    assert_type(dpl.join(policy, x, x), Pair)
    assert_type(dpl.join(policy, left=x, right=x), tuple[Any, Any])
    assert_type(dpl.expand(policy, x, x), NDArray | Any)
    assert_type(dpl.reduce(policy, grid, axis=0), NDArray | Any)
    assert_type(dpl.transform_reduce(policy, grid, math.sqrt, axis=1), NDArray | Any)
    assert_type(dpl.shuffle(policy, x, seed=1), None)


def results_of_views(policy: dpl.Policy) -> None:
    x, grid = np.arange(6), np.ones((2, 3))
    assert_type(views.reverse(x)[0], Scalar)
    assert_type(views.zip(views.rows(grid), x[:2]), views.ShapedView[InHost, Fields])
    assert_type(views.transform(views.stencil(grid, 0), lambda w: w[0, 0]), views.ShapedView[InHost, Unknown])
    assert_type(dpl.copy(policy, views.reverse(x)), NDArray)
    assert_type(dpl.copy(policy, views.rows(grid)), NDArray)
    assert_type(dpl.copy(policy, views.enumerate(x)), tuple[Any, ...])
    assert_type(dpl.copy(policy, views.iota(6)), PlacedArray | Any)
    assert_type(dpl.copy(policy, views.transform(x, lambda v: v * 2)), NDArray | Any)
    assert_type(dpl.transform(policy, views.broadcast(grid, x[:3]), weighted), NDArray)
    assert_type(dpl.reduce(policy, views.transform(x, math.sqrt)), Scalar)
    assert_type(dpl.reduce(policy, views.iota(6)), Scalar)


def recordings(policy: dpl.Policy) -> None:
    x = numbers()
    assert_type(dpl.record(policy, lambda p: dpl.reduce(p, x))(times=2), np.float32)
    assert_type(dpl.record(policy.nowait, lambda p: dpl.reduce(p, x))(), dpl.Future[np.float32])
    assert_type(dpl.record(policy, lambda p: [dpl.reduce(p, x)])(), Any)
    assert_type(dpl.record(policy, lambda p: None)(), Any)
    assert_type(dpl.count(dpl.auto, x, 1), int)


def what_cannot_be_known(policy: dpl.Policy) -> None:
    x = np.arange(6)
    assert_type(dpl.transform(policy, untyped(), math.sqrt), Any)
    assert_type(dpl.count(untyped(), x, 1), Any)
    assert_type(functools.partial(dpl.count, policy)(x, 1), Any)
    view = views.reverse(x)
    print(lambda p: dpl.top_k(p, x, 2)[1], lambda i: view[i] + 1)
    assert_type(dpl.copy(policy, untyped()), Any)
    assert_type(dpl.copy(policy, (untyped(), x)), Any)
    assert_type(dpl.copy(policy, x, out=untyped()), Any)
    assert_type(dpl.reduce(policy, untyped()), Any)
    any_view: views.View = views.zip(x, x)
    assert_type(dpl.copy(policy, any_view), Any)


def given_outputs(policy: dpl.Policy, maybe: Floats | None = None) -> None:
    x, out = np.arange(6), numbers()
    assert_type(dpl.transform(policy, x, lambda v: v * 2, out=out), Floats)
    assert_type(dpl.copy(policy, (x, x), out=(out, numbers())), tuple[Floats, Floats])
    assert_type(dpl.copy_if(policy, x, lambda v: v > 2, out=views.reverse(out)), views.View[InHost, Scalar])
    assert_type(dpl.scatter(policy, x, x, out=out), Floats)
    assert_type(dpl.reduce(policy, (x,), out=(views.discard(1),)), tuple[views.View])
    dpl.copy(policy, x, out=maybe).sum()


def futures(policy: dpl.Policy) -> None:
    later, x = policy.nowait.strict, np.arange(6)
    assert_type(later, dpl.NowaitPolicy)
    assert_type(dpl.count(later, x, 2), dpl.Future[int])
    assert_type(dpl.sort(later, x), dpl.Future[None])
    assert_type(dpl.copy(later, x, out=numbers()), dpl.Future[Floats])
    scanned = dpl.inclusive_scan(later, x, lambda a, b: a + b)
    assert_type(scanned, dpl.Future[NDArray])
    assert_type(dpl.copy(policy, scanned), NDArray)
    assert_type(dpl.copy(policy, x, out=scanned), NDArray)
    dpl.rotate(later, x, dpl.count(later, x, 2))
    dpl.exclusive_scan(later, x, init=dpl.reduce(later, x))
    later.wait()


async def awaited(policy: dpl.NowaitPolicy) -> bool:
    return await dpl.is_sorted(policy, [1, 2])


def policies_are_interchangeable(other: dpl.Policy) -> None:
    policy = dpl.par
    policy = dpl.device_policy("host")
    for each in [policy, other, dpl.seq.strict, dpl.par.with_threads(np.int64(2))]:
        made = dpl.zeros(6, int, each)
        assert_type(made.shape, tuple[int, ...])
        assert_type(dpl.count(each, made, 0), int)
    policy = policy.nowait
    assert_type(dpl.count(policy, [1], 1).result(), int)
    on_host: NDArray = dpl.inclusive_scan(dpl.par, dpl.zeros(6, int, dpl.par))
    on_host += dpl.asarray([1], dpl.par).sum()


def device_arrays(device: dpl.Policy) -> None:
    x: dpl.Array = dpl.asarray(np.arange(6), device)
    assert_type(dpl.inclusive_scan(device, x), dpl.Array)
    assert_type(dpl.copy(device, (x[1:], range(5))), tuple[dpl.Array, dpl.Array])
    assert_type(dpl.transform(device, x, math.sqrt), dpl.Array)
    assert_type(dpl.copy(device, views.reverse(x)), dpl.Array)
    assert_type(dpl.copy(device.nowait, x), dpl.Future[dpl.Array])
    assert_type(dpl.copy(device, np.arange(6), out=x), dpl.Array)
    assert_type(dpl.reduce_by_key(device, x, x), tuple[dpl.Array, dpl.Array])
    assert_type(dpl.copy(device, dpl.zeros(6, int, device)).memory, str)
    assert_type(dpl.empty(6, int, device.nowait).result().device, dpl.Device)
    first, second = dpl.asarray((np.arange(6), [0] * 6), device)
    dpl.swap_ranges(device, first, second)


def distributed_arrays(policy: dpl.Policy) -> None:
    team = dpl.distributed_policy([policy, policy])
    x = dpl.asarray(np.arange(6), team)
    assert_type(x[1:], dpl.DistributedArray)
    assert_type(dpl.zeros(6, int, team.strict, sizes=[6, 0]), dpl.DistributedArray)
    assert_type(dpl.empty(6, int, team.nowait), dpl.Future[dpl.DistributedArray])
    assert_type(dpl.from_segments([np.ones(1), np.ones(1)], team), dpl.DistributedArray)
    assert_type(dpl.inclusive_scan(team, x, out=x), dpl.DistributedArray)
    assert_type(dpl.transform(team, x, math.sqrt), dpl.DistributedArray)
    assert_type(dpl.reduce(team, x), Scalar)
    assert_type(dpl.count(team.nowait, x, 0), dpl.Future[int])


def views_and_iterators(policy: dpl.Policy) -> None:
    x = np.arange(6)
    assert_type(views.transform(views.zip(x, x), weighted)[1:], views.View[InHost, Scalar])
    first, last, counts = stl.begin(x), stl.end(x), np.zeros(6, int)
    assert_type(last - first, int)
    assert_type(last - np.int64(1), stl.Iterator)
    assert_type(1 + first >= first, bool)
    assert_type(stl.make_reverse_iterator(last).base() == last, Any)
    assert_type(stl.find(policy, first, last, 2), stl.Iterator)
    assert_type(stl.count(policy, first, last, 2), int)
    assert_type(stl.is_sorted(policy, first, last), bool)
    assert_type(stl.sort(policy, first, last, lambda a, b: a > b), None)
    assert_type(stl.minmax_element(policy, first, last), tuple[stl.Iterator, stl.Iterator])
    end = stl.unique(policy.nowait, first, last)
    assert_type(end, dpl.Future[stl.Iterator])
    stl.for_each(policy, first, end, lambda v: dpl.atomic.add(counts, v, 1))


def mistakes(policy: dpl.Policy, x: NDArray) -> None:
    """Never run. Strict mode reports an `ignore` that hides nothing, so each of these must be an error."""
    dpl.find(policy, x, 1) + 1  # type: ignore[operator]
    dpl.count(policy.nowait, x, 1) + 1  # type: ignore[operator]
    dpl.count(policy, x, 1).result()  # type: ignore[attr-defined]
    dpl.inclusive_scan(x, x)  # type: ignore[call-overload]
    dpl.inclusive_scan(policy, x, initial=1)  # type: ignore[call-overload]
    dpl.copy_if(policy, x)  # type: ignore[call-overload]
    dpl.rotate(policy, x, 1.5)  # type: ignore[call-overload]
    stl.sort(policy, x, x)  # type: ignore[call-overload]
    dpl.transform(policy, x, lambda v: v * 2).shap  # type: ignore[union-attr]  # noqa: B018
    dpl.transform(policy, x, 2)  # type: ignore[call-overload]
    len(dpl.reduce(policy, x, max))  # type: ignore[arg-type]
