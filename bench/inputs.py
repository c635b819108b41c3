"""Data for the benchmarks."""

DTYPES = ("int32", "float32")
CPU_SIZE = 2**26
GPU_SIZE = 2**28
ADDITIONS = {"builtin": (), "lambda": (lambda a, b: a + b,)}
"""By name, the arguments that choose the operator."""


def small_numbers(library, size, dtype):
    """Return a NumPy or CuPy array of random whole numbers from -3 to 3.

    Their sums stay far below 2^24, so even in float32 every grouping gives the same bits, and results must be equal.
    """
    numbers = library.random.RandomState(size).randint(-3, 4, size, dtype="int32")
    return numbers.astype(dtype, copy=False)
