"""Solves a sparse, symmetric, positive definite system by conjugate gradients, with one recorded iteration.

python examples/conjugate_gradients.py [DEVICE] [SIDE OF A POISSON GRID | MATRIX MARKET FILE]
"""

import operator
import sys
import time

import numpy as np
import scipy.io
import scipy.sparse
import scipy.sparse.linalg

import pydpl as dpl

TOLERANCE = 1e-8
STEPS_BETWEEN_CHECKS = 10


def ratio(a, b):
    """The residual can reach zero between two checks. The steps after that must change nothing."""
    return a / b if b != 0 else 0.0


def solve(policy, matrix, b):
    """Return x such that `matrix @ x` is `b`, for a matrix in CSR form."""
    weights, columns, offsets = (dpl.asarray(each, policy) for each in (matrix.data, matrix.indices, matrix.indptr))
    x, q = dpl.zeros(len(b), b.dtype, policy), dpl.empty(len(b), b.dtype, policy)
    r, d = dpl.asarray(b.copy(), policy), dpl.asarray(b.copy(), policy)

    def iteration(p):
        # The sums are futures. They stay on the device, where the functions that capture them read them.
        dpl.segmented_reduce(p, dpl.views.transform((weights, columns), lambda w, j: w * d[j]), offsets, out=q)
        rr = dpl.transform_reduce(p, r, lambda v: v * v)
        dq = dpl.transform_reduce(p, (d, q), operator.mul)
        dpl.transform(p, (x, r, d, q), lambda x, r, d, q: (x + ratio(rr, dq) * d, r - ratio(rr, dq) * q), out=(x, r))
        new = dpl.transform_reduce(p, r, lambda v: v * v)
        dpl.transform(p, (r, d), lambda r, d: r + ratio(new, rr) * d, out=d)
        return new

    step, small_enough = dpl.record(policy, iteration), TOLERANCE**2 * (b @ b)
    for _ in range(0, 10 * len(b), STEPS_BETWEEN_CHECKS):  # As many as SciPy allows.
        if step(times=STEPS_BETWEEN_CHECKS) <= small_enough:
            return np.asarray(x)
    raise SystemExit("The iteration does not converge. Is the matrix positive definite?")


def poisson(side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def read_matrix(path):
    matrix = scipy.sparse.csr_array(scipy.io.mmread(path, spmatrix=False))
    if matrix.dtype.kind == "c" or matrix.shape[0] != matrix.shape[1] or (matrix != matrix.T).nnz:
        raise SystemExit(f"Conjugate gradients needs a real, symmetric matrix, and {path} holds another kind.")
    return matrix.astype(np.float64)


def timed(work):
    began = time.perf_counter()
    return work(), 1e3 * (time.perf_counter() - began)


def main(device=None, problem="256"):
    policy = dpl.device_policy(device)
    matrix = poisson(int(problem)) if problem.isdigit() else read_matrix(problem)
    b = np.random.default_rng(0).random(matrix.shape[0])

    solve(policy, matrix, b)  # The first run compiles the kernels.
    x, ours = timed(lambda: solve(policy, matrix, b))
    (expected, _), theirs = timed(lambda: scipy.sparse.linalg.cg(matrix, b, rtol=TOLERANCE))

    # Both stop on the size of the residual, so that is the measure in which they must be close.
    if not np.linalg.norm(matrix @ (x - expected)) <= 100 * TOLERANCE * np.linalg.norm(b):
        raise SystemExit("The solution differs from SciPy's.")
    print(f"{len(b):,} unknowns on {policy.device.id}: {ours:.1f} ms. SciPy agrees, and takes {theirs:.1f} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
