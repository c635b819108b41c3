"""Spreads heat over a plate with a recorded stencil, and draws the plate before and after as a PNG.

python examples/heat_equation.py [DEVICE] [SIDE] [STEPS] [PICTURE]
"""

import struct
import sys
import time
import zlib
from pathlib import Path

import numpy as np

import pydpl as dpl

RATE = 0.2
"""The diffusivity, times the time step, over the square of the spacing. Above 0.25 the steps are unstable."""
COLOURS = np.array([(10, 10, 50), (120, 30, 110), (230, 80, 40), (250, 200, 60), (255, 255, 230)])


def warmed(w):
    return w[0, 0] + RATE * (w[-1, 0] + w[1, 0] + w[0, -1] + w[0, 1] - 4 * w[0, 0])


def hot_shapes(policy, side):
    """Return a cold plate with a hot ring and a hot bar on it."""

    def temperature(i, j):
        y, x = i / side, j / side
        is_ring = 0.15**2 < (x - 0.35) ** 2 + (y - 0.4) ** 2 < 0.25**2
        return np.float32(is_ring or (0.75 < x < 0.9 and y > 0.3))

    return dpl.transform(policy, dpl.views.indices((side, side)), temperature)


def diffuse(policy, plate, steps):
    """Return the plate after so many steps. Its edges are insulated, so no heat leaves it."""
    now, then = dpl.copy(policy, plate), dpl.empty(plate.shape, plate.dtype, policy)

    def advance(p, source, target):
        dpl.transform(p, dpl.views.stencil(source, 1, boundary="edge"), warmed, out=target)

    def two_steps(p):
        # `out=now` alone would be right too, but would copy the plate at each step.
        advance(p, now, then)
        advance(p, then, now)

    dpl.record(policy, two_steps)(times=steps // 2)
    if steps % 2:
        advance(policy, now, now)
    return np.asarray(now)


def diffuse_with_numpy(plate, steps):
    for _ in range(steps):
        padded = np.pad(plate, 1, "edge")
        plate = plate + RATE * (padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * plate)
    return plate


def png_of(temperatures):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    levels, stops = np.linspace(0, 1, 256), np.linspace(0, 1, len(COLOURS))
    palette = np.stack([np.interp(levels, stops, channel) for channel in COLOURS.T], axis=1).astype(np.uint8)
    rows = np.pad(np.round(255 * temperatures).astype(np.uint8), ((0, 0), (1, 0)))  # A row starts with its filter, 0.
    header = struct.pack(">2I5B", *temperatures.shape[::-1], 8, 3, 0, 0, 0)
    parts = {b"IHDR": header, b"PLTE": palette.tobytes(), b"IDAT": zlib.compress(rows.tobytes()), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts.items())


def timed(work):
    began = time.perf_counter()
    return work(), 1e3 * (time.perf_counter() - began)


def main(device=None, side="384", steps="1000", picture="heat.png"):
    policy, steps = dpl.device_policy(device), int(steps)
    plate = hot_shapes(policy, int(side))

    diffuse(policy, plate, 2 + steps % 2)  # The first run compiles the kernel.
    found, ours = timed(lambda: diffuse(policy, plate, steps))
    expected, theirs = timed(lambda: diffuse_with_numpy(np.asarray(plate), steps))

    if not np.allclose(found, expected, atol=1e-5):
        raise SystemExit("The temperatures differ from NumPy's.")
    Path(picture).write_bytes(png_of(np.hstack([np.asarray(plate), found])))
    print(f"{steps:,} steps on {policy.device.id}: {ours:.1f} ms. NumPy agrees, and takes {theirs:.1f} ms.")
    print(f"The picture is in {picture}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
