"""Linear algebra on small arrays. The compiler unrolls these loops for a matrix that fits in registers."""

from typing import Any

import numpy as np


def squared_size(value: Any) -> Any:
    return value.real * value.real + value.imag * value.imag if value.dtype.kind == "c" else value * value


def length_from(sum_of_squares: Any) -> Any:
    """Unlike that of `np.sqrt`, its derivative at 0 is 0."""
    return np.sqrt(sum_of_squares)


def cross(a: Any, b: Any) -> Any:
    return np.array((a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]))


def flat_cross(a: Any, b: Any) -> Any:
    return a[0] * b[1] - a[1] * b[0]


def vector_norm(x: Any, order: Any, axis: Any, keepdims: Any) -> Any:
    sizes = np.abs(x)
    if order == np.inf:
        return sizes.max(axis, keepdims=keepdims)
    if order == -np.inf:
        return sizes.min(axis, keepdims=keepdims)
    if order == 0:
        return (sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    if order == 1:
        return sizes.sum(axis, keepdims=keepdims)
    return (sizes**order).sum(axis, keepdims=keepdims) ** (1 / order)


def matrix_norm(x: Any, order: Any, axis: None, keepdims: Any) -> Any:
    totals = np.abs(x).sum(0, keepdims=True) if order == 1 or order == -1 else np.abs(x).sum(1, keepdims=True)
    return totals.max(keepdims=keepdims) if order > 0 else totals.min(keepdims=keepdims)


def _swap_if(condition: Any, matrix: Any, one: int, other: int, first_column: int) -> None:
    for column in range(first_column, matrix.shape[1]):
        upper, lower = matrix[one, column], matrix[other, column]
        matrix[one, column], matrix[other, column] = (
            np.where(condition, lower, upper),
            np.where(condition, upper, lower),
        )


def _eliminate(a: Any, b: Any) -> Any:
    """Make `a` upper triangular, with partial pivoting, and do the same to the rows of `b`.

    Rows are swapped by choices and not by a pivot's index, so that every index stays a constant. Returns whether the
    number of swaps is odd. Below the diagonal, `a` is left with numbers that mean nothing.
    """
    is_odd = False
    for k in range(len(a)):
        for row in range(k + 1, len(a)):
            is_larger = np.abs(a[row, k]) > np.abs(a[k, k])
            _swap_if(is_larger, a, k, row, k)
            if b is not None:
                _swap_if(is_larger, b, k, row, 0)
            is_odd ^= is_larger
        pivot = np.where(a[k, k] == 0, 1, a[k, k])
        for row in range(k + 1, len(a)):
            factor = a[row, k] / pivot
            for column in range(k + 1, len(a)):
                a[row, column] -= factor * a[k, column]
            if b is not None:
                for column in range(b.shape[1]):
                    b[row, column] -= factor * b[k, column]
    return is_odd


def det(matrix: Any) -> Any:
    a = matrix.copy()
    is_odd = _eliminate(a, None)
    product = a.diagonal().prod()
    return np.where(is_odd, 0 - product, product + 0)


def solve(matrix: Any, right: Any, dtype: Any) -> Any:
    a, solution = np.array(matrix, dtype), np.array(right, dtype)
    b = solution[:, None] if solution.ndim == 1 else solution
    _eliminate(a, b)
    if (a.diagonal() == 0).any():
        raise np.linalg.LinAlgError("Singular matrix")
    for k in range(len(a) - 1, -1, -1):
        for column in range(b.shape[1]):
            value = b[k, column]
            for later in range(k + 1, len(a)):
                value -= a[k, later] * b[later, column]
            b[k, column] = value / a[k, k]
    return solution


def inv(matrix: Any) -> Any:
    return solve(matrix, np.eye(len(matrix), dtype=matrix.dtype), matrix.dtype)


def cholesky(matrix: Any) -> Any:
    lower = np.zeros_like(matrix)
    for row in range(len(lower)):
        for column in range(row + 1):
            value = matrix[row, column]
            for k in range(column):
                value -= lower[row, k] * np.conjugate(lower[column, k])
            if column < row:
                lower[row, column] = value / lower[column, column]
            elif value.real <= 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            else:
                lower[row, row] = np.sqrt(value.real)
    return lower
