"""Writes a job's CUDA source: its routines, the glue that gives them the names that kernels use, and a kernel.

An array that can move as vectors is compiled as a *cell*: its pointer is to the one element at hand. The
glue points that at a register in a kernel's fast path, and at the array itself in its ragged end.
"""

import functools
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any, NamedTuple

from ..compiler import ir, render_c
from ..compiler.diagnostics import Failure
from ..compiler.memory_access import stored_parts
from ..compiler.program import Program
from ..compiler.render_c import c_struct, c_type, members
from ..compiler.types import PY_INT, Instance, Layout, Stream, Type, scalar_type
from ..errors import CompileError
from ..jobs import Plan
from ..slots import part_offsets, slots_of, specialise
from . import tuning

_MOST_ARGUMENT_BYTES = 4000
_HEAVY_INSTRUCTIONS = 400
_FILES = {
    "for_each": ("for_each",),
    "reduce": ("warp", "slots", "reduce"),
    "scan": ("warp", "slots", "look_back", "tile", "scan"),
}
_AS_CUDA_TYPE = {"int32": "int", "uint32": "unsigned", "int64": "long long", "uint64": "unsigned long long"}


def _atomics() -> dict[tuple[str, str], str]:
    table = {("add", "float32"): "atomicAdd((float*){0}, {1})", ("add", "float64"): "atomicAdd((double*){0}, {1})"}
    for machine, kind in _AS_CUDA_TYPE.items():
        bits = _AS_CUDA_TYPE["u" + machine.removeprefix("u")]
        table["min", machine], table["max", machine] = (f"atomic{f}(({kind}*){{0}}, {{1}})" for f in ("Min", "Max"))
        table["add", machine], table["exchange", machine] = (
            f"atomic{f}(({bits}*){{0}}, {{1}})" for f in ("Add", "Exch")
        )
        table["compare_exchange", machine] = f"atomicCAS(({bits}*){{0}}, {{1}}, {{2}})"
    return table


CUDA = render_c.Dialect(
    inline="INLINE",
    outlined="static __device__ __noinline__",
    address_space="",
    bitcasts={
        "float32": "__uint_as_float({})",
        "float64": "__longlong_as_double({})",
        **dict.fromkeys(("int32", "uint32"), "__float_as_uint({})"),
        **dict.fromkeys(("int64", "uint64"), "__double_as_longlong({})"),
    },
    float32_suffix="f",
    atomics=_atomics(),
)


class KernelSource(NamedTuple):
    text: str
    shape: tuning.Shape
    failures: list[Failure]


class _Vectored(NamedTuple):
    """An array that moves as vectors."""

    member: int
    """The number of its pointer in the job's struct."""
    dtype: Any
    is_output: bool

    def declaration(self) -> str:
        parts = stored_parts(scalar_type(self.dtype))
        machine = parts[0] if self.dtype.isnative else f"uint{8 * ir.size_of(parts[0])}"
        return f"Pack<{c_type(machine)}, VECTOR * {len(parts)}> p{self.member};"

    @property
    def in_memory(self) -> str:
        return f"call.job.p{self.member} + i * {self.dtype.itemsize}"

    @property
    def in_register(self) -> str:
        return f"(pointer_t)&{'outputs' if self.is_output else 'inputs'}.p{self.member} + k * {self.dtype.itemsize}"


def _run(job: Any, i: int) -> None:
    job.run(i)


def _load(job: Any, i: int) -> Any:
    return job.load(i)


def _store(job: Any, i: int, value: Any) -> None:
    job.store(i, value)


def _combine(job: Any, left: Any, right: Any) -> Any:
    return job.fold.combine(left, right)


def _chain(job: Any, left: Any, right: Any) -> Any:
    return job.fold.chain(left, right)


def _widen(job: Any, value: Any) -> Any:
    return job.fold.widen(value)


def _narrow(job: Any, value: Any) -> Any:
    return job.fold.narrow(value)


@functools.cache
def _file(name: str) -> str:
    return f'#line 1 "{name}.cuh"\n' + resources.files(__package__).joinpath("kernels", f"{name}.cuh").read_text()


def generate(plan: Plan, kind: Instance, limits: tuning.Limits) -> KernelSource:
    return _Generator(plan, kind).generate(limits)


class _Generator:
    def __init__(self, plan: Plan, kind: Instance) -> None:
        if ir.packing(kind.parts).size > _MOST_ARGUMENT_BYTES:
            raise CompileError(
                f"A call captures more than {_MOST_ARGUMENT_BYTES} bytes of numbers. Put them in an array."
            )
        self.plan, self.program = plan, Program()
        layouts = {slot.position: getattr(slot.type, "layout", Layout()) for slot in slots_of(kind)}
        pointers = part_offsets(kind)
        self.vectored = []
        for slot in plan.used:
            is_output = slot.position in plan.overwritten
            if layouts[slot.position].vector and (is_output or slot.position not in plan.writes):
                layouts[slot.position] = Layout(cell=True)
                self.vectored.append(_Vectored(pointers[slot.position], slot.type.dtype, is_output))
        self.kind = specialise(plan.type, layouts)
        self.types: dict[str, Type] = {}
        if plan.primitive != "for_each":
            self.types = {"Value": plan.fold_type("accumulator"), "Carry": plan.fold_type("carry")}

    def _entries(self) -> dict[str, tuple[Callable[..., Any], str, tuple[str, ...]]]:
        """By name: the function, the C type that it returns, and those of its parameters."""
        if self.plan.primitive == "for_each":
            return {"run": (_run, "void", ("int64_t",))}
        entries: dict[str, Any] = {
            "load": (_load, "Value", ("int64_t",)),
            "combine": (_combine, "Value", ("Value", "Value")),
            "chain": (_chain, "Carry", ("Carry", "Carry")),
            "widen": (_widen, "Carry", ("Value",)),
            "narrow": (_narrow, "Value", ("Carry",)),
        }
        return entries | ({"store": (_store, "void", ("int64_t", "Value"))} if self.plan.primitive == "scan" else {})

    def generate(self, limits: tuning.Limits) -> KernelSource:
        entries = self._entries()
        routines = {
            name: self.program.entry(function, self.kind, *(self.types.get(each, PY_INT) for each in parameters))
            for name, (function, _, parameters) in entries.items()
        }
        source = render_c.Source(list(routines.values()), CUDA)
        value_bytes = ir.packing(self.types["Value"].parts).size if self.types else 0
        is_heavy = self.plan.loops or max(map(ir.inlined_size, routines.values())) > _HEAVY_INSTRUCTIONS
        sizes = [each.dtype.itemsize for each in self.vectored]
        shape = tuning.choose(self.plan.primitive, limits, sizes, value_bytes, is_heavy)
        glue = [self._wrappers(name, source, routines[name], *entries[name][1:]) for name in entries]
        pieces = [_file("prelude"), '#line 1 "generated"', *self._constants(shape, limits), *self._declarations()]
        pieces += [source.text, *glue, *map(_file, _FILES[self.plan.primitive])]
        return KernelSource("\n".join(pieces), shape, list(source.failures))

    def _constants(self, shape: tuning.Shape, limits: tuning.Limits) -> list[str]:
        numbers = {name.upper(): int(value) for name, value in shape._asdict().items()}
        if self.types:
            numbers["COMMUTES"] = int(self.plan.type.field("fold").field("commutes").value)
        if self.plan.primitive == "scan":
            numbers["EXCLUSIVE"] = int(self.plan.type.field("exclusive").value)
        lines = [f"constexpr int {name} = {value};" for name, value in numbers.items()]
        lines += ["#define UNROLLED(times) (UNROLLS ? (times) : 1)", "#define GRID_CONSTANT __grid_constant__"]
        source, inputs = self.kind.field("source"), [each for each in self.vectored if not each.is_output]
        if (
            self.types
            and isinstance(source, Stream)
            and source.layout.cell
            and source.dtype.itemsize * shape.vector == 16
        ):
            value = self.types["Value"]
            if source.dtype == getattr(value, "dtype", None) and stored_parts(value) == value.parts:  # type: ignore[arg-type]
                lines.append(f"#define VERBATIM_INPUT p{inputs[0].member}")
        return lines

    def _declarations(self) -> list[str]:
        lines = [c_struct(name, each.parts) for name, each in {"Job": self.kind, **self.types}.items()]
        lines.append("struct Call { Launch launch; Job job; };")
        inputs, outputs = ([each for each in self.vectored if each.is_output == side] for side in (False, True))
        reads = (f"read_pack<Once>(inputs.p{each.member}, {each.in_memory});" for each in inputs)
        writes = (f"write_pack(outputs.p{each.member}, {each.in_memory});" for each in outputs)
        lines += [
            f"struct Inputs {{ {' '.join(each.declaration() for each in inputs)} }};",
            f"struct Outputs {{ {' '.join(each.declaration() for each in outputs)} }};",
            "template <bool Once>",
            f"INLINE void fetch(const Call& call, int64_t i, Inputs& inputs) {{ {' '.join(reads)} }}",
            f"INLINE void put(const Call& call, int64_t i, const Outputs& outputs) {{ {' '.join(writes)} }}",
        ]
        if self.types:
            seed = ", ".join(f"call.job.p{1 + at}" for at in range(len(self.types["Carry"].parts)))
            lines.append("INLINE bool is_seeded(const Call& call) { return call.job.p0; }")
            lines.append(f"INLINE Carry seed(const Call& call) {{ return {{{seed}}}; }}")
        return lines

    def _wrappers(
        self, name: str, source: render_c.Source, routine: ir.Routine, returns: str, parameters: Sequence[str]
    ) -> str:
        names = ["i" if kind == "int64_t" else f"operand{at}" for at, kind in enumerate(parameters)]
        declared = [
            "const Call& call",
            *(f"const {kind}& {each}" for kind, each in zip(parameters, names, strict=True)),
        ]
        passed = [
            argument
            for kind, each in zip(parameters, names, strict=True)
            for argument in (members(each, self.types[kind].parts) if kind in self.types else [each])
        ]
        results = [f"result{at}" for at in range(len(routine.returned))]
        # After a failure an operator gives back its left operand, which at least is a value it has seen before.
        stand_in = "" if returns == "void" else "operand0" if parameters[0] == returns else "{}"
        before = "".join(
            f"{c_type(part.machine)} {each}; " for part, each in zip(routine.returned, results, strict=True)
        )

        def wrapper(more: list[str], pointers: dict[int, str]) -> str:
            job = [pointers.get(at, member) for at, member in enumerate(members("call.job", self.kind.parts))]
            call = f"{source.names[routine]}({', '.join([*job, *passed, *(f'&{each}' for each in results)])})"
            failed = f"{{ report(call.launch.failure, call.launch.status, failure); return {stand_in}; }}"
            body = f"if (int failure = {call}) {failed}" if routine.can_fail else f"{call};"
            after = "" if returns == "void" else f" return {{{', '.join(results)}}};"
            return f"INLINE {returns} {name}({', '.join(declared + more)}) {{ {before}{body}{after} }}"

        if "i" not in names:
            return wrapper([], {})
        sides = {"run": (False, True), "load": (False,), "store": (True,)}[name]
        cells = [each for each in self.vectored if each.is_output in sides]
        registers = ["int k", *(("Inputs& inputs", "Outputs& outputs")[side] for side in sides)]
        return "\n".join(
            [
                wrapper([], {each.member: each.in_memory for each in cells}),
                wrapper(registers, {each.member: each.in_register for each in cells}),
            ]
        )
