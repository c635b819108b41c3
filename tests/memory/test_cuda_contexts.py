"""Two contexts on one GPU are two places, with the driver's peer copy between them."""

import itertools

import numpy as np
import pytest

import pydpl as dpl

DATA = np.arange(3_000_001) % 7


def current_context():
    from cuda.bindings import driver

    return int(driver.cuCtxGetCurrent()[1])


def test_a_call_leaves_the_current_context_alone(other_context):
    before = current_context()
    assert dpl.reduce(other_context, DATA) == DATA.sum()
    assert current_context() == before


def test_a_scan_reaches_the_other_context_by_peer_copy(cuda, other_context):
    assert other_context.device == cuda.device
    for here, there in itertools.permutations((cuda, other_context)):
        x, out = dpl.asarray(DATA, here), dpl.zeros(len(DATA), np.int64, there)

        with dpl.trace() as t:
            dpl.inclusive_scan(here, x, out=out)

        assert dpl.route(x, out) == "peer"
        assert [(each.route, each.nbytes) for each in t.transfers] == [("peer", DATA.nbytes)]
        assert np.array_equal(out, np.cumsum(DATA))


def test_the_other_contexts_memory_is_out_of_a_strict_policys_reach(cuda, other_context):
    with pytest.raises(dpl.AccessError, match="context"):
        dpl.reduce(cuda.strict, dpl.zeros(3, np.int64, other_context))


def test_a_box_crosses_by_peer_copy(cuda, other_context):
    host, expected = np.arange(6 * 7 * 8).reshape(6, 7, 8), np.zeros((6, 7, 8), np.int64)
    source, target = dpl.asarray(host, cuda), dpl.asarray(expected, other_context)

    with dpl.trace() as t:
        dpl.copy(cuda.nowait, source[1:4, ::2, 2:5], out=target[3:, :4, ::3]).result()

    expected[3:, :4, ::3] = host[1:4, ::2, 2:5]
    assert np.array_equal(target, expected)
    assert [each.route for each in t.transfers] == ["peer"]


@pytest.mark.parametrize("memory", ["device", "host", "shared"])
def test_a_foreign_array_is_traced_to_its_context(cuda, other_context, memory):
    class Foreign:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    x = Foreign(dpl.asarray(DATA, other_context, memory=memory))

    assert dpl.route(x, other_context) == "direct"
    assert dpl.route(x, cuda) == ("peer" if memory == "device" else "host")
    assert dpl.reduce(cuda, x) == dpl.reduce(other_context.strict, x) == DATA.sum()
