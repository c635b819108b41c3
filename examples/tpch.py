"""Runs TPC-H's queries 1 and 3 over generated Arrow columns, and checks the answers against pandas.

python examples/tpch.py [DEVICE] [ORDERS]
"""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa

import pydpl as dpl
from pydpl import views

LAST_SHIPPING_DAY = np.datetime64("1998-12-01") - np.timedelta64(90, "D")
TODAY, BUILDING = np.datetime64("1995-03-15"), 1


def generate(count):
    """Return the tables customer, orders and lineitem. Letters are stored as bytes, and market segments as numbers."""
    rng, customers = np.random.default_rng(0), max(1, count // 10)
    customer = {"custkey": np.arange(1, customers + 1), "mktsegment": rng.integers(5, size=customers, dtype=np.uint8)}
    orders = {
        "orderkey": 4 * np.arange(count) + 1,
        "custkey": rng.integers(1, customers + 1, count),
        "orderdate": np.datetime64("1992-01-01") + rng.integers(2406, size=count),
        "shippriority": np.zeros(count, np.int32),
    }
    order = np.repeat(np.arange(count), rng.integers(1, 8, count))
    shipdate, quantity = orders["orderdate"][order] + rng.integers(1, 122, len(order)), rng.integers(1, 51, len(order))
    is_open = shipdate > np.datetime64("1995-06-17")
    lineitem = {
        "orderkey": orders["orderkey"][order],
        "quantity": quantity,
        "extendedprice": quantity * rng.uniform(900, 2100, len(order)).round(2),
        "discount": rng.integers(11, size=len(order)) / 100,
        "tax": rng.integers(9, size=len(order)) / 100,
        "returnflag": np.where(is_open, ord("N"), rng.choice([*b"AR"], len(order))).astype(np.uint8),
        "linestatus": np.where(is_open, ord("O"), ord("F")).astype(np.uint8),
        "shipdate": shipdate,
    }
    return pa.table(customer), pa.table(orders), pa.table(lineitem)


def rows_where(policy, table, column, condition, wanted):
    """Return the `wanted` columns of the rows that pass. They are views, so nothing is copied until it is used."""
    rows = dpl.indices_if(policy, dpl.asarray(table[column], policy), condition)
    return tuple(views.permute(dpl.asarray(table[name], policy), rows) for name in wanted.split())


def pricing_summary(policy, lineitem):
    """Query 1: sums and means for each return flag and line status."""
    wanted = "returnflag linestatus quantity extendedprice discount tax"
    flag, status, *amounts = rows_where(policy, lineitem, "shipdate", lambda day: day <= LAST_SHIPPING_DAY, wanted)

    def terms(quantity, price, discount, tax):
        return quantity, price, price * (1 - discount), price * (1 - discount) * (1 + tax), discount, 1

    keys, sums = dpl.reduce_by_key(policy, (flag, status), views.transform(tuple(amounts), terms))
    quantity, price, discounted, charge, discount, count = map(np.asarray, sums)
    means = quantity / count, price / count, discount / count
    return np.column_stack([*map(np.asarray, keys), quantity, price, discounted, charge, *means, count])


def shipping_priority(policy, customer, orders, lineitem):
    """Query 3: the ten unshipped orders of one market segment that bring the most revenue."""
    (buyers,) = rows_where(policy, customer, "mktsegment", lambda segment: segment == BUILDING, "custkey")
    wanted = "custkey orderkey orderdate shippriority"
    buyer, *placed = rows_where(policy, orders, "orderdate", lambda day: day < TODAY, wanted)
    key, day, priority = dpl.gather(policy, tuple(placed), dpl.join(policy, buyer, buyers)[0])
    wanted = "orderkey extendedprice discount"
    order, price, discount = rows_where(policy, lineitem, "shipdate", lambda day: day > TODAY, wanted)

    items, partners = dpl.join(policy, order, key)
    revenues = views.transform(views.permute((price, discount), items), lambda price, off: price * (1 - off))
    unshipped, revenue = dpl.reduce_by_key(policy, partners, revenues)

    key, day, priority = (views.permute(column, unshipped) for column in (key, day, priority))
    best = dpl.partial_sort_copy(policy, (key, revenue, day, priority), 10, key=lambda row: (-row[1], row[2]))
    return np.column_stack([np.asarray(column).astype(float) for column in best])


def with_pandas(*tables):
    customer, orders, items = (table.to_pandas(date_as_object=False) for table in tables)
    items["revenue"] = items.extendedprice * (1 - items.discount)
    items["charge"] = items.revenue * (1 + items.tax)
    groups = items[items.shipdate <= LAST_SHIPPING_DAY].groupby(["returnflag", "linestatus"])
    sums = groups[["quantity", "extendedprice", "revenue", "charge"]].sum()
    summary = pd.concat([sums, groups[["quantity", "extendedprice", "discount"]].mean(), groups.size()], axis=1)

    placed = orders[orders.orderdate < TODAY].merge(customer[customer.mktsegment == BUILDING])
    unshipped = items[items.shipdate > TODAY].merge(placed)
    totals = unshipped.groupby(["orderkey", "orderdate", "shippriority"], as_index=False).revenue.sum()
    best = totals.sort_values(["revenue", "orderdate"], ascending=[False, True]).head(10)
    best["orderdate"] = (best.orderdate - pd.Timestamp(0)).dt.days
    return summary.reset_index().to_numpy(), best[["orderkey", "revenue", "orderdate", "shippriority"]].to_numpy()


def main(device=None, orders=20_000):
    policy, tables = dpl.device_policy(device), generate(int(orders))

    answers = pricing_summary(policy, tables[2]), shipping_priority(policy, *tables)

    for found, expected in zip(answers, with_pandas(*tables), strict=True):
        if found.shape != expected.shape or not np.allclose(found, expected, rtol=1e-10):
            raise SystemExit("The answers differ from those of pandas.")
    print(f"Queries 1 and 3 over {len(tables[2]):,} line items on {policy.device.id}: pandas agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
