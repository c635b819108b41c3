"""Writes the OpenCL C for a kernel whose work-items each call one routine."""

from collections.abc import Callable, Sequence
from importlib import resources

from ..compiler import render_c
from ..compiler.ir import size_of
from ..compiler.program import Program
from ..compiler.types import PY_INT, Type
from ..queue import Binary

KERNEL_NAME = "run_items"
PAST_CACHE = "#define PAST_CACHE\n"
"""Put before a kernel's text, makes its stores non-temporal."""


def _atomics() -> dict[tuple[str, str], str]:
    names = {"add": "add", "min": "min", "max": "max", "exchange": "xchg", "compare_exchange": "cmpxchg"}
    return {
        (operation, machine): f"{'atomic' if size_of(machine) == 4 else 'atom'}_{name}("
        f"(volatile global {machine}_t*){{0}}, {{1}}{', {2}' * (name == 'cmpxchg')})"
        for operation, name in names.items()
        for machine in ("int32", "uint32", "int64", "uint64")
    }


OPENCL = render_c.Dialect(
    inline="static inline __attribute__((always_inline))",
    address_space="global ",
    bitcasts={
        "float32": "as_float((uint)({}))",
        "float64": "as_double((ulong)({}))",
        **{"int32": "as_int({})", "uint32": "as_uint({})", "int64": "as_long({})", "uint64": "as_ulong({})"},
    },
    float32_suffix="",
    atomics=_atomics(),
    pins_checked_flags=True,
    store="STORE({}, {});",
)


def generate(function: Callable[..., None], parameters: Sequence[Type]) -> Binary:
    """`function` takes `parameters`, which are packed in one struct, and then the number of its work-item."""
    entry = Program().entry(function, *parameters, PY_INT)
    source = render_c.Source([entry], OPENCL)
    parts = [part for parameter in parameters for part in parameter.parts]
    arguments = ", ".join([*render_c.members("packed", parts), "item"])
    kernel = f"""
kernel void {KERNEL_NAME}(Packed packed, long items, volatile global int* status) {{
  const long item = get_global_id(0);
  if (item >= items) return;
  const int failure = {source.names[entry]}({arguments});
  if (STORES_NEED_FENCE || (failure && !*status)) atomic_cmpxchg(status, 0, failure);
}}"""
    prelude = resources.files(__package__).joinpath("prelude.cl").read_text()
    # A kernel's arguments may not contain pointers, so addresses travel as integers.
    text = "\n".join([prelude, render_c.c_struct("Packed", parts, "uint64"), source.text, kernel])
    return Binary(text, list(source.failures))
