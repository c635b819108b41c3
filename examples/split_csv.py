"""Splits CSV text into rows and fields, where a quoted field may hold commas, newlines and doubled quotes.

python examples/split_csv.py [DEVICE]
"""

import csv
import io
import operator
import random
import sys

import numpy as np

import pydpl as dpl

QUOTE, COMMA, NEWLINE = b'",\n'


def split(policy, data):
    """Return the position of the byte that ends each field, and the number of each row's last field."""
    if data and data[-1] != NEWLINE:
        data += b"\n"
    text = dpl.asarray(np.frombuffer(data, np.uint8), policy)
    # A byte is quoted if an odd number of quotes lead up to it. A doubled quote counts twice, and so changes nothing.
    quoted = dpl.transform_inclusive_scan(policy, text, lambda byte: byte == QUOTE, operator.xor)
    ends = dpl.indices_if(policy, (text, quoted), lambda byte, inside: byte in (COMMA, NEWLINE) and not inside)
    return ends, dpl.indices_if(policy, dpl.views.permute(text, ends), lambda byte: byte == NEWLINE)


def unquoted(field):
    field = field.removesuffix("\r")
    return field[1:-1].replace('""', '"') if field.startswith('"') else field


def read_rows(policy, data):
    ends, last_fields = (each.tolist() for each in split(policy, data))
    fields = [unquoted(data[before + 1 : end].decode()) for before, end in zip([-1, *ends], ends, strict=False)]
    return [fields[before + 1 : last + 1] for before, last in zip([-1, *last_fields], last_fields, strict=False)]


def main(device=None):
    policy, choose = dpl.device_policy(device), random.Random(0).choice
    samples = ["", "42", "plain", "naïve", "one, two", 'she said "no"', "first line\nsecond line", '","']
    file = io.StringIO()
    csv.writer(file).writerows([choose(samples) for _ in range(choose([2, 3, 7]))] for _ in range(50_000))

    rows = read_rows(policy, file.getvalue().encode())

    if rows != list(csv.reader(io.StringIO(file.getvalue()))):
        raise SystemExit("The rows differ from the csv module's.")
    print(f"{sum(map(len, rows)):,} fields in {len(rows):,} rows on {policy.device.id}: the csv module agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
