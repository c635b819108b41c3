"""Arrays with several strides, whose rows end in the middle of chunks, and at different places in each operand."""

import numpy as np

import pydpl as dpl

POLICY = dpl.par.with_threads(3)


def test_every_kernel_walks_rows_in_order():
    x = np.random.default_rng(11).integers(0, 9, (31, 20, 301))[::-1, 1:-1, 299:0:-1]
    frame = np.full((x.size // 13, 15), -1)
    out, flat = frame[:, 1:-1], x.reshape(-1)

    assert dpl.reduce(POLICY, x) == flat.sum()
    assert np.array_equal(dpl.copy_if(POLICY, x, lambda v: v > 4), flat[flat > 4])
    dpl.transform(POLICY, x, lambda v: v * 2, out=out)
    assert np.array_equal(out.reshape(-1), flat * 2)
    dpl.exclusive_scan(POLICY, x, out=out)
    assert np.array_equal(out.reshape(-1), np.cumsum(flat) - flat)
    assert (frame[:, [0, -1]] == -1).all()
