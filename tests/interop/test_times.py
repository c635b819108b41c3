"""A time of NumPy's, Python's or pandas' keeps its value at any unit, and its time zone, or is refused."""

import datetime
import operator
from datetime import UTC, date, timedelta

import numpy as np
import pytest

import pydpl as dpl

DAYS = np.array(["2021-03-01", "2021-03-05", "2021-03-09"], "M8[ns]")
FIRST, LAST = datetime.datetime.min, datetime.datetime(9999, 12, 31)
NOON = datetime.datetime(2021, 3, 5, 12)


def test_a_time_that_the_unit_cannot_hold_still_compares(policy):
    assert dpl.count_if(policy, DAYS, lambda t: FIRST < t < LAST) == 3
    assert dpl.lower_bound(policy, DAYS, [FIRST, NOON, LAST]).tolist() == [0, 2, 3]
    with pytest.raises(OverflowError, match=r"out of bounds|Overflow when converting"):
        dpl.transform(policy, DAYS, lambda t: LAST - t)


@pytest.mark.parametrize("units", [("ns", "D"), ("Y", "us"), ("W", "M"), ("7h", "2s")], ids="-".join)
def test_comparisons_across_units_are_exact(backend, units):
    def spread(unit):
        moments = np.array([FIRST, "1700-01-01", "1970-01-01", NOON, "2262-01-01", LAST], "M8[us]")
        return np.array([*(moments[1:-1] if unit == "ns" else moments), "NaT"], "M8[us]").astype(f"M8[{unit}]")

    left, right = (each.ravel() for each in np.meshgrid(*map(spread, units)))
    results = dpl.transform(backend, (left, right), lambda a, b: (a < b, a <= b, a == b, a != b, a > b))
    for result, compare in zip(results, [operator.lt, operator.le, operator.eq, operator.ne, operator.gt], strict=True):
        np.testing.assert_array_equal(result, compare(left.astype("M8[us]"), right.astype("M8[us]")))


CENTURIES = timedelta(days=100_000)
OVERFLOWS = {
    "sum": lambda p: dpl.transform(p, DAYS, lambda t: t + CENTURIES),
    "cast": lambda p: dpl.transform(p, [LAST], lambda t: t.astype("M8[ns]")),
    "store": lambda p: dpl.copy(p, [LAST], out=DAYS[:1].copy()),
    "constant": lambda p: dpl.count_if(p, DAYS, lambda t: t < np.datetime64("9999-01-01", "ns")),
    "init": lambda p: dpl.reduce(p, DAYS, min, init=LAST),
    "fill": lambda p: dpl.fill(p, DAYS.copy(), np.datetime64("9999")),
    "list": lambda p: dpl.copy(p, [LAST, DAYS[0] + np.timedelta64(1, "ns")]),
    "asarray": lambda p: dpl.asarray([LAST], p, dtype="M8[ns]"),
    "merge": lambda p: dpl.merge(p, DAYS, [LAST]),
}


@pytest.mark.parametrize("case", OVERFLOWS)
def test_a_time_never_wraps_around(case):
    with pytest.raises(OverflowError, match=r"out of bounds|Overflow when converting"):
        OVERFLOWS[case](dpl.par)


def test_a_value_is_not_cut_to_the_unit_of_an_array(backend):
    days = DAYS.astype("M8[D]")
    with pytest.raises(ValueError, match="whole number"):
        dpl.fill(backend, days, NOON)
    dpl.fill(backend, days, LAST)
    assert days.tolist() == [LAST.date()] * 3


def test_times_of_python_and_pandas_are_data(backend, pd):
    wanted = [datetime.datetime(2021, 3, 4), pd.Timestamp("2021-03-09"), date(2021, 3, 1), pd.NaT]
    assert dpl.lower_bound(backend, DAYS, wanted).tolist() == [1, 2, 0, 3]
    assert dpl.lower_bound(backend, DAYS, NOON) == dpl.lower_bound(backend.nowait, DAYS, NOON).result() == 2
    assert dpl.transform(backend, range(2), lambda i: wanted[i]).tolist() == wanted[:2]
    assert dpl.reduce(backend, (timedelta(1), pd.Timedelta(1))) == pd.Timedelta(days=1, nanoseconds=1)
    assert dpl.copy(backend, [[LAST], [DAYS[0]]]).tolist() == [[LAST], [datetime.datetime(2021, 3, 1)]]
    assert dpl.copy(backend, [timedelta(1), pd.NaT]).tolist() == [timedelta(1), None]
    assert dpl.asarray([(DAYS[0], 1)], backend, dtype="M8[D], i4").tolist() == [(date(2021, 3, 1), 1)]
    longest = timedelta(timedelta.max.days)
    assert dpl.count_if(backend, DAYS - DAYS[0], lambda gap: gap < longest) == 3


def test_times_are_made_inside_a_function(backend, pd):
    def later(t, k):
        return (
            t + timedelta(days=2) > datetime.datetime(2021, 3, 6),
            t - pd.Timedelta("4D") == pd.Timestamp(2021, 3, 1),
            t + timedelta(int(k), hours=-12) >= datetime.datetime(2021, 3, 6, 12),
        )

    results = dpl.transform(backend, (DAYS, range(1, 4)), later)
    assert list(zip(*results, strict=True)) == list(map(later, pd.DatetimeIndex(DAYS), range(1, 4)))
    for clock in (lambda t: t < pd.Timestamp("now"), lambda t: t < np.datetime64("today")):
        with pytest.raises(dpl.CompileError, match="clock"):
            dpl.count_if(backend, DAYS, clock)


def test_a_histogram_of_times(backend):
    assert dpl.histogram(backend, DAYS, 2).tolist() == [1, 2]
    assert dpl.histogram(backend, DAYS[:1], 4).tolist() == np.histogram([0], 4)[0].tolist()
    assert dpl.histogram(backend, DAYS, [FIRST, NOON, LAST]).tolist() == [2, 1]
    ticks = np.arange(11)
    found = dpl.histogram(backend, ticks.astype("m8[s]"), 4, (timedelta(0), timedelta(seconds=9)))
    assert found.tolist() == np.histogram(ticks, 4, (0, 9))[0].tolist()
    with pytest.raises(ValueError, match="NaT"):
        dpl.histogram(backend, np.array([0, "NaT"], "M8[s]"), 2)


USES = {
    "function": lambda x, moment: dpl.count_if(dpl.par, x, lambda t: t < moment),
    "captured": lambda x, moment: dpl.count_if(dpl.par, range(3), lambda i: x[i] < moment),
    "count": lambda x, moment: 2 + dpl.count(dpl.par, x, moment),
    "values": lambda x, moment: dpl.lower_bound(dpl.par, x, [moment])[0],
    "init": lambda x, moment: 2 * (dpl.reduce(dpl.par, x, max, init=moment) == DAYS[-1]),
    "bins": lambda x, moment: dpl.histogram(dpl.par, x, [moment - timedelta(30), moment])[0],
    "range": lambda x, moment: dpl.histogram(dpl.par, x, 1, (moment - timedelta(30), moment))[0],
    "merge": lambda x, moment: len(dpl.merge(dpl.par, x, [moment])) - 2,
}


@pytest.mark.parametrize("use", USES)
def test_a_time_zone_is_never_dropped(pd, pa, use):
    naive, aware = pd.Series(DAYS), NOON.replace(tzinfo=UTC)
    in_tokyo = naive.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for x, right, wrong in [(in_tokyo, aware, NOON), (pa.array(in_tokyo), aware, NOON), (naive, NOON, aware)]:
        assert USES[use](x, right) == 2
        with pytest.raises(TypeError, match="time zone"):
            USES[use](x, wrong)


def test_a_zoned_column_under_every_policy(policy, pd):
    in_tokyo = pd.Series(DAYS).dt.tz_localize("Asia/Tokyo")
    expected = (in_tokyo < datetime.datetime(2021, 3, 4, 16, tzinfo=UTC)).sum()
    assert dpl.count_if(policy, in_tokyo, lambda t: t < datetime.datetime(2021, 3, 4, 16, tzinfo=UTC)) == expected
    with pytest.raises(TypeError, match="time zone"):
        dpl.count_if(policy, in_tokyo, lambda t: t + timedelta(1) < NOON)
    with pytest.raises(TypeError, match="time zone"):
        dpl.copy(policy, [NOON, in_tokyo[0]])
