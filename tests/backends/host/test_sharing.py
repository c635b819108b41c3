"""How blocks are shared among threads, which must never show in a result."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views
from pydpl.policies.backends.host.queue import HostQueue


def harmonic(count):
    total = 0.0
    for k in range(count):
        total += 1 / (k + 1)
    return total


@pytest.mark.parametrize("size", [1, 64, 257, 511, 140_000])
def test_a_reduce_with_loops_has_the_same_bits_on_any_threads(size):
    counts = np.arange(size) % 9
    policies = [dpl.unseq, *map(dpl.par.with_threads, (2, 5, 5))]

    found = {dpl.transform_reduce(policy, counts, harmonic, init=0.1) for policy in policies}
    late = dpl.copy_if(dpl.par.nowait, np.r_[counts, [-1] * 700], lambda count: count >= 0)

    assert found == {dpl.transform_reduce(dpl.par.nowait, late, harmonic, init=0.1).result()}
    assert found.pop() == pytest.approx(0.1 + sum(map(harmonic, counts)))


def test_a_few_costly_elements_are_shared_out(monkeypatch):
    policy, launches = dpl.Policy(HostQueue("par", 7)), []
    launch = policy._stream.launch
    monkeypatch.setattr(policy._stream, "launch", lambda *how: launches.append(how[2:4]) or launch(*how))

    dpl.transform_reduce(policy, np.arange(64), harmonic, init=0.1)

    assert launches == [(64, 7)]


def test_a_reduce_that_was_brief_may_be_long_or_fail_next():
    def checked(count):
        assert count >= 0
        return harmonic(count)

    policy, brief, long = dpl.par.with_threads(3), np.ones(100, int), np.full(100, 20_000)
    for _ in range(5):
        assert [dpl.transform_reduce(policy, brief, checked) for _ in range(5)] == [100] * 5
        with pytest.raises(AssertionError):
            dpl.transform_reduce(policy, np.r_[1, 1, -1, brief], checked)
        assert dpl.transform_reduce(policy, long, checked) == pytest.approx(100 * harmonic(20_000))


@pytest.mark.parametrize("threads", [2, 7, 200])
def test_a_map_visits_each_block_once(threads):
    for size in (3, 1000, 100_003):
        visits = np.zeros(size)
        dpl.transform(
            dpl.par.with_threads(threads), (visits, views.repeat(1, size)), lambda v, n: v + harmonic(n), out=visits
        )
        assert (visits == 1).all()
