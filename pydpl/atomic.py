"""Updates of a captured array that stay right when many elements make them at once.

They can only be called inside a function that an algorithm runs. `index` is an integer, or a tuple with
one for each axis. `value` is converted to the array's type as an assignment would convert it.

>>> counts = np.zeros(3, np.int64)
>>> dpl.for_each(dpl.par, [2, 0, 2], lambda v: add(counts, v, 1))
>>> counts
array([1, 0, 2])
"""

from .policies.compiler.atomics import update as _update
from .policies.compiler.builder import Builder, Intrinsic
from .policies.compiler.ir import Value

__all__ = ["add", "compare_exchange", "exchange", "fetch_add", "fetch_max", "fetch_min", "max", "min"]


@Intrinsic
def add(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Add `value` to `array[index]`."""
    return _update(builder, "add", array, index, value, fetch=False)


@Intrinsic
def min(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Lower `array[index]` to `value`. A NaN wins, as in `np.minimum`."""
    return _update(builder, "min", array, index, value, fetch=False)


@Intrinsic
def max(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Raise `array[index]` to `value`. A NaN wins, as in `np.maximum`."""
    return _update(builder, "max", array, index, value, fetch=False)


@Intrinsic
def fetch_add(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Do `add`, and return the old value.

    >>> taken = np.zeros(1, np.int64)
    >>> dpl.transform(dpl.seq, [2, 5, 1], lambda size: fetch_add(taken, 0, size))
    array([0, 2, 7])
    """
    return _update(builder, "add", array, index, value, fetch=True)


@Intrinsic
def fetch_min(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Do `min`, and return the old value."""
    return _update(builder, "min", array, index, value, fetch=True)


@Intrinsic
def fetch_max(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Do `max`, and return the old value."""
    return _update(builder, "max", array, index, value, fetch=True)


@Intrinsic
def exchange(builder: Builder, array: Value, index: Value, value: Value) -> Value:
    """Store `value` in `array[index]`, and return the old value."""
    return _update(builder, "exchange", array, index, value, fetch=True)


@Intrinsic
def compare_exchange(builder: Builder, array: Value, index: Value, expected: Value, value: Value) -> Value:
    """Store `value` if `array[index]` has the same bits as `expected`. Return the old value either way.

    >>> owner = np.full(2, -1)
    >>> dpl.copy_if(dpl.seq, [1, 0, 1], lambda k: compare_exchange(owner, k, -1, 7) == -1)
    array([1, 0])
    """
    return _update(builder, "compare_exchange", array, index, expected, value, fetch=True)
