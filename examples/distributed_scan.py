"""One scan over several devices or MPI ranks, into an output that is cut at other points than the input.

python examples/distributed_scan.py
mpiexec -n 3 python examples/distributed_scan.py --mpi
"""

import argparse

import numpy as np

import pydpl as dpl


def make_team(options):
    """Return the policy, and whether this process is the one that prints."""
    if not options.mpi:
        ids = options.devices or [*(device.id for device in dpl.devices()), "host"]
        return dpl.distributed_policy([dpl.device_policy(each) for each in ids]), True
    from mpi4py import MPI

    rank, ids = MPI.COMM_WORLD.rank, options.devices or [None]
    return dpl.mpi_policy(local=dpl.device_policy(ids[rank % len(ids)])), rank == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mpi", action="store_true", help="use the ranks of mpiexec, not the devices of one process")
    parser.add_argument("--devices", nargs="+", metavar="ID", help='such as "cuda:0", "opencl:cpu" or "host"')
    parser.add_argument("--size", type=int, default=1_000_000)
    options = parser.parse_args()
    team, speaks = make_team(options)
    n = options.size

    # A view is evaluated where each segment lives, so no process ever holds the whole input.
    x = dpl.asarray(dpl.views.iota(n), team)
    others = [size // 2 for size in x.sizes[1:]]
    y = dpl.zeros(n, np.int64, team, sizes=[n - sum(others), *others])

    with dpl.trace() as trace:
        dpl.inclusive_scan(team, x, out=y)

    # Under MPI this is collective: every rank must take part, not only the one that prints.
    found = np.asarray(y)
    if not np.array_equal(found, np.cumsum(np.arange(n))):
        raise SystemExit("The scan differs from NumPy's.")
    if speaks:
        print(f"{team}\ninput segments:  {x.sizes}\noutput segments: {y.sizes}\n\n{trace}\n")
        print(f"{found} agrees with NumPy.")


if __name__ == "__main__":
    main()
