"""Numbers the lines of a text, counts its words and finds its longest line, on the best device here.

Then it scans from every place that it finds into every other. It exits with status 1 if any result is wrong.
"""

import argparse
import array
import itertools
import sys
import sysconfig
import time
from collections import namedtuple
from pathlib import Path

import numpy as np

import pydpl as dpl
from pydpl import stl

NEWLINE = ord("\n")

Stretch = namedtuple("Stretch", "size head tail longest")
"""Some consecutive bytes: how many, how many before the first newline and after the last, and their longest line."""


def is_space(byte):
    return (byte == 32) | ((byte >= 9) & (byte <= 13))


class WithPydpl:
    def __init__(self, policy, data):
        self.policy = policy
        self.text = dpl.asarray(np.frombuffer(data, np.uint8), policy)
        self.numbers = dpl.empty(len(data), number_type(data), policy)

    def line_numbers(self):
        return dpl.transform_exclusive_scan(self.policy, self.text, lambda b: b == NEWLINE, init=1, out=self.numbers)

    def word_count(self):
        pairs = self.text[:-1], self.text[1:]
        first = sum(not is_space(byte) for byte in self.text[:1].tolist())
        return dpl.transform_reduce(self.policy, pairs, lambda a, b: is_space(a) & ~is_space(b), init=first)

    def longest_line(self):
        # Joining stretches is associative, but swapping the two gives another text: it does not commute.
        *_, longest = dpl.transform_reduce(
            self.policy,
            self.text,
            lambda byte: Stretch(1, 0, 0, 0) if byte == NEWLINE else Stretch(1, 1, 1, 1),
            lambda left, right: Stretch(
                left.size + right.size,
                left.size + right.head if left.head == left.size else left.head,
                left.tail + right.size if right.tail == right.size else right.tail,
                max(left.longest, left.tail + right.head, right.longest),
            ),
            init=Stretch(0, 0, 0, 0),
        )
        return longest


class WithNumpy:
    def __init__(self, data):
        self.text = np.frombuffer(data, np.uint8)
        self.numbers = np.empty(len(data), number_type(data))

    def line_numbers(self):
        self.numbers[:1] = 1
        np.equal(self.text[:-1], NEWLINE, out=self.numbers[1:])
        return np.cumsum(self.numbers, dtype=self.numbers.dtype, out=self.numbers)

    def word_count(self):
        spaces = is_space(self.text)
        return np.count_nonzero(spaces[:-1] & ~spaces[1:]) + np.count_nonzero(~spaces[:1])

    def longest_line(self):
        return np.diff(np.flatnonzero(self.text == NEWLINE), prepend=-1, append=len(self.text)).max() - 1


def number_type(data):
    return np.int32 if len(data) < 2**31 - 1 else np.int64


def in_plain_python(data):
    lines, numbers = data.split(b"\n"), array.array("q")
    for number, line in enumerate(lines, start=1):
        numbers += array.array("q", [number]) * (len(line) + 1)
    numbers.pop()  # No newline follows the last piece.
    words = sum(len(line.split()) for line in lines)
    return {"line_numbers": numbers, "word_count": words, "longest_line": max(map(len, lines))}


def timed(work, repeats=5):
    """Return the result, and the milliseconds of the first call and of the best."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append((time.perf_counter() - began) * 1e3)
    return result, times[0], min(times)


def analyse_text(data):
    policy = dpl.device_policy()
    print(f"Device: {policy.device.id} ({policy.device.name})\n")
    ours, numpys, all_right = WithPydpl(policy, data), WithNumpy(data), True
    print(f"{'':14}{'result':>16}{'first call':>14}{'pydpl':>12}{'NumPy':>12}{'ratio':>9}  plain Python")
    for task, expected in in_plain_python(data).items():
        result, first, best = timed(getattr(ours, task))
        theirs, _, their_best = timed(getattr(numpys, task))
        result = np.asarray(result)
        is_right = np.array_equal(result, expected) and np.array_equal(theirs, expected)
        all_right &= is_right
        shown = f"{result:,}" if result.ndim == 0 else f"1 to {result[-1]:,}" if len(result) else "none"
        times = f"{first:11.1f} ms{best:9.2f} ms{their_best:9.2f} ms{their_best / best:8.1f}x"
        print(f"{task.replace('_', ' '):14}{shown:>16}{times}  {'agrees' if is_right else 'DISAGREES'}")
    print("The text is on the device before timing starts. A first call compiles, unless its kernel is cached.")
    return all_right


def find_places():
    """Return a policy for each device and, since each context is a place, for one more context on a SYCL device."""
    places = {}
    for device in dpl.devices():
        policy = places[device.id] = dpl.device_policy(device)
        if device.backend == "sycl":
            import dpctl

            native = policy.queue.sycl_device
            places[f"{device.id}'"] = dpl.device_policy(dpctl.SyclQueue(dpctl.SyclContext([native]), native))
    return places


def scan_between_places():
    print("\nA scan of 0..9 through direct iterators from each place into each, and then for_each adding 100")
    places, all_right = find_places(), True
    expected, width = list(itertools.accumulate(range(10))), max(map(len, places))
    for (source_name, source), (target_name, target) in itertools.product(places.items(), repeat=2):
        x, y = dpl.asarray(np.arange(10), source), dpl.zeros(10, np.int64, target)
        first, result = stl.make_direct_iterator(x), stl.make_direct_iterator(y)
        end = stl.inclusive_scan(source, first, first + 10, result)
        scanned = y.tolist()
        stl.for_each(source, result, end, lambda v: v + 100)
        is_right = scanned == expected and y.tolist() == [each + 100 for each in expected]
        all_right &= is_right
        pair = f"{source_name:{width}} -> {target_name:{width}}  {dpl.route(x, y):6}"
        print(f"{pair}  {scanned} then [{y[0]} ... {y[9]}]  {'right' if is_right else 'WRONG'}")
    if any(name.endswith("'") for name in places):
        print("A ' marks a second context on the same device.")
    if len(places) == 1:
        print("The host is the only place here. `make demo EXTRAS=sycl` adds a SYCL device that runs on the CPU.")
    return all_right


def standard_library():
    root = Path(sysconfig.get_path("stdlib"))
    paths = (path for path in sorted(root.rglob("*.py")) if "site-packages" not in path.relative_to(root).parts)
    return b"".join(path.read_bytes() for path in paths if path.is_file())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="default: the sources of Python's standard library")
    file = parser.parse_args().file
    try:
        data = file.read_bytes() if file else standard_library()
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    print(f"Text: {file or 'the standard library'}, {len(data):,} bytes")
    return 0 if all([analyse_text(data), scan_between_places()]) else 1


if __name__ == "__main__":
    sys.exit(main())
