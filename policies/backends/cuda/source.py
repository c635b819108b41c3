"""Writes a job's CUDA source: its routines, the glue that gives them the names that kernels use, and a kernel.

An array that can move as vectors is compiled as a *cell*: its pointer is to the one element at hand. The
glue points that at a register in a kernel's fast path, and at the array itself in its ragged end.
"""

import functools
import itertools
from importlib import resources
from typing import Any, NamedTuple

from ...compiler import ir, render_c
from ...compiler.diagnostics import Failure
from ...compiler.memory_access import stored_parts
from ...compiler.program import Program
from ...compiler.render_c import c_struct, c_type, members
from ...compiler.types import PY_INT, Array, Instance, Layout, scalar_type
from ...execution.c_entries import Entry, late_positions, prologue_in_c, routines_of
from ...execution.jobs import JobInfo
from ...operands.slots import leaves_of_field, part_offsets, slots_of, specialise
from ...support.errors import CompileError
from . import driver, rounding, tuning
from .recipes import recipe_for

_MOST_CAPTURED_BYTES = driver.MOST_ARGUMENT_BYTES // 1000 * 1000
"""The rest is for `Launch`."""
_HEAVY_INSTRUCTIONS = 400
_STREAMED_SIDES = {"run": (False, True), "load": (False,), "key": (False,), "guide": (False,), "store": (True,)}
"""The entries whose first parameter is the index being worked on, and whether they touch inputs or outputs."""
_PREFETCHED_FIELDS = ("source", "left", "right")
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
    address_space="",
    bitcasts={
        "float32": "__uint_as_float({})",
        "float64": "__longlong_as_double({})",
        **dict.fromkeys(("int32", "uint32"), "__float_as_uint({})"),
        **dict.fromkeys(("int64", "uint64"), "__double_as_longlong({})"),
    },
    float32_suffix="f",
    atomics=_atomics(),
    prefetch='asm volatile("prefetch.global.L2 [%0];" ::"l"({}));',
)


class KernelSource(NamedTuple):
    text: str
    shape: tuning.Shape
    shared_bytes: int
    failures: list[Failure]


class _Vectored(NamedTuple):
    """An array that moves as vectors."""

    member: int
    """The number of its pointer in the job's struct."""
    dtype: Any
    is_output: bool
    is_backwards: bool

    def declaration(self) -> str:
        parts = stored_parts(scalar_type(self.dtype))
        machine = parts[0] if self.dtype.isnative else f"uint{8 * ir.size_of(parts[0])}"
        return f"Pack<{c_type(machine)}, VECTOR * {len(parts)}> p{self.member};"

    @property
    def in_memory(self) -> str:
        return f"call.job.p{self.member} {'-' if self.is_backwards else '+'} i * {self.dtype.itemsize}"

    @property
    def vector_in_memory(self) -> str:
        return self.in_memory + f" - (VECTOR - 1) * {self.dtype.itemsize}" * self.is_backwards

    @property
    def in_register(self) -> str:
        side, k = "outputs" if self.is_output else "inputs", "(VECTOR - 1 - k)" if self.is_backwards else "k"
        return f"(pointer_t)&{side}.p{self.member} + {k} * {self.dtype.itemsize}"


@functools.cache
def _file(name: str) -> str:
    return f'#line 1 "{name}.cuh"\n' + resources.files(__package__).joinpath("kernels", f"{name}.cuh").read_text()


def generate(info: JobInfo, kind: Instance, prologue: Instance | None, limits: tuning.Limits) -> KernelSource:
    """A prologue's positions count the size, and then the job's parts."""
    return _Generator(info, kind, prologue).generate(limits)


class _Generator:
    def __init__(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> None:
        self.prologue, self.prologue_parts = prologue, prologue.parts if prologue else ()
        if ir.packing(kind.parts + self.prologue_parts).size > _MOST_CAPTURED_BYTES:
            raise CompileError(
                f"A call captures more than {_MOST_CAPTURED_BYTES} bytes of numbers. Put them in an array."
            )
        self.info, self.recipe = info, recipe_for(info)
        layouts = {slot.position: getattr(slot.type, "layout", Layout()) for slot in slots_of(kind)}
        pointers, source = part_offsets(kind), leaves_of_field(kind, "source")
        # A kernel that loads its output's guide on its own fetches that with the source.
        read = [*source, *(leaves_of_field(kind, "sink") if "guide" in self.recipe.entries else ())]
        self.vectored = []
        self.prefetched = {side: self._dense_streams(kind, side, layouts) for side in _PREFETCHED_FIELDS}
        for slot in info.used:
            is_output = slot.position in info.overwritten
            is_input = slot.position in read and slot.position not in info.writes
            if layouts[slot.position].vector and (is_output or is_input):
                rank = layouts[slot.position].rank
                layouts[slot.position] = Layout(rank, cell=True)
                self.vectored.append(_Vectored(pointers[slot.position], slot.type.dtype, is_output, rank > 0))
        self.kind = specialise(info.type, layouts)

    def _dense_streams(self, kind: Instance, field: str, layouts: dict[int, Layout]) -> list[tuple[int, int]]:
        """Return the pointer's number and the stride of each array that a field reads as it lies, or backwards."""
        if not (leaves := leaves_of_field(kind, field)):
            return []
        slots = slots_of(kind.field(field))
        positions = [leaves[slot.position] for slot in slots if slot.streamed]
        # The array of `Rows` comes just before their positions. It knows its first stride only if they are adjacent.
        rows = [
            (part_offsets(kind)[leaves[slot.position]], stride)
            for slot, following in itertools.pairwise(slots)
            if following.streamed and not slot.captured and isinstance(slot.type, Array) and slot.type.known
            if (stride := slot.type.known[slot.type.layout.rank])
        ]
        streams = ((slot, layouts[slot.position]) for slot in self.info.used if slot.position in positions)
        return rows + [
            (part_offsets(kind)[slot.position], slot.type.dtype.itemsize * (-1 if layout.rank else 1))
            for slot, layout in streams
            if layout.vector or not layout.rank
        ]

    def _work(self, routines: dict[str, ir.Routine]) -> tuning.Work:
        info, held = self.info, self.recipe.held
        # Bisecting offsets is a loop, but one that runs once for many elements.
        loops = any(routines[each].loops for each in ("load", "combine")) if "cut" in routines else info.loops
        is_short = max(map(ir.inlined_size, routines.values())) <= _HEAVY_INSTRUCTIONS
        is_heavy = loops or not is_short
        # A test with side effects should run as few times past a find as it can.
        is_heavy |= info.primitive == "find_first" and bool(info.writes)
        source = leaves_of_field(self.kind, "source")
        is_by_index = info.primitive == "fold_tables"
        read_in_order = self.prefetched["source"] or self.prefetched["left"]
        return tuning.Work(
            vector_bytes=[each.dtype.itemsize for each in self.vectored],
            held_bytes=0 if held is None else ir.packing(held.parts).size,
            read_bytes=sum(abs(stride) for _, stride in read_in_order),
            reads_only_vectors={member for member, _ in read_in_order} <= {each.member for each in self.vectored},
            is_heavy=is_heavy,
            is_short=is_short,
            most=info.type.field("most").value if info.primitive == "sort_tiles" else None,
            is_small=info.primitive == "radix_pass" and info.type.field("is_small").value,
            table=(info.type.field("shared").value[0], info.type.field("seeded").value) if is_by_index else None,
            is_padded=held is not None and sorted(map(ir.size_of, held.parts)) == [4, 8],
            gathers=any(slot.position in source and not slot.streamed for slot in info.used),
        )

    def generate(self, limits: tuning.Limits) -> KernelSource:
        recipe, program = self.recipe, Program()
        routines = {
            name: program.entry(entry.function, self.kind, *(recipe.types.get(c, PY_INT) for c in entry.parameters))
            for name, entry in recipe.entries.items()
        }
        opening = routines_of(self.prologue, program)
        source, work = rounding.Source([*routines.values(), *opening.values()], CUDA), self._work(routines)
        own_shape = recipe.shape and recipe.shape._replace(unrolls=recipe.shape.unrolls and not work.is_heavy)
        shape = own_shape or tuning.choose(self.info.primitive, limits, work)
        test = routines.get("before") or routines.get("load")
        numbers = {
            **{name.upper(): value for name, value in shape._asdict().items()},
            **dict(recipe.flags),
            # Whether nobody could tell that a comparison or test was run on more elements than needed, or stale ones.
            "IS_HARMLESS": not (work.is_heavy or test is None or test.can_fail),
            "HAS_PROLOGUE": bool(opening),
            "HAS_LATE_OPERANDS": bool({*late_positions(self.prologue)} - {1 + at for at in self._conditions()}),
            "IS_SIZE_LATE": 0 in late_positions(self.prologue),
            "HAS_PLANNING_BLOCKS": self.info.primitive == "merge",
            "FETCHES_VECTORS": any(not each.is_output for each in self.vectored),
            "PUTS_VECTORS": any(each.is_output for each in self.vectored),
        }
        pieces = [
            _file("prelude"),
            '#line 1 "generated"',
            *(f"constexpr int {name} = {int(value)};" for name, value in numbers.items()),
            *self._declarations(),
            source.text,
            *(self._wrappers(name, source, routines[name], entry) for name, entry in recipe.entries.items()),
            *self._opening(source, opening),
            *map(_file, ("entry", *recipe.files)),
        ]
        return KernelSource("\n".join(pieces), shape, tuning.shared_bytes(shape, work), list(source.failures))

    def _conditions(self) -> list[int]:
        """Return the number of the job's part that says whether to run at all, if it has one."""
        return [part_offsets(self.kind)[leaf] for leaf in leaves_of_field(self.kind, "condition")]

    def _opening(self, source: render_c.Source, routines: dict[str, ir.Routine]) -> list[str]:
        """Return the functions that entry.cuh calls."""
        given, parts = members("call.prologue", self.prologue_parts), ("int64", *self.kind.parts)
        arguments = ["call.launch.size", *(f"call.job.p{at}" for at in range(len(self.kind.parts)))]
        condition = next((arguments[1 + at] for at in self._conditions()), "true")
        body = prologue_in_c(self.prologue, routines, source.names.__getitem__, given, arguments, parts, condition)
        nothing = "seed(call)" if "seed" in self.recipe.entries else "0LL" * (self.info.primitive == "find_first")
        leaving = nothing and f"leave_result(call.launch, {nothing});"
        return [
            f"INLINE bool complete_arguments(Call& call) {{ {body} }}",
            f"INLINE void leave_empty_result(const Call& call) {{ {leaving} }}",
        ]

    def _declarations(self) -> list[str]:
        inputs, outputs = ([each for each in self.vectored if each.is_output == side] for side in (False, True))
        reads = (f"read_pack<Once>(inputs.p{each.member}, {each.vector_in_memory});" for each in inputs)
        parts = (
            f"read_part(inputs.p{each.member}, {each.vector_in_memory}, count, VECTOR, {int(each.is_backwards)});"
            for each in inputs
        )
        writes = (f"write_pack(outputs.p{each.member}, {each.vector_in_memory});" for each in outputs)
        return [
            *(c_struct(name, each.parts) for name, each in {"Job": self.kind, **self.recipe.types}.items()),
            c_struct("Prologue", self.prologue_parts),
            f"struct Call {{ Launch launch; Job job; {'Prologue prologue; ' * bool(self.prologue_parts)}}};",
            f"struct Inputs {{ {' '.join(each.declaration() for each in inputs)} }};",
            f"struct Outputs {{ {' '.join(each.declaration() for each in outputs)} }};",
            "template <bool Once>",
            f"INLINE void fetch(const Call& call, int64_t i, Inputs& inputs) {{ {' '.join(reads)} }}",
            f"INLINE void fetch_part(const Call& call, int64_t i, int count, Inputs& inputs) {{ {' '.join(parts)} }}",
            f"INLINE void put(const Call& call, int64_t i, const Outputs& outputs) {{ {' '.join(writes)} }}",
            *(
                f"INLINE void prefetch_{side}(const Call& call, int64_t i, int count) {{ "
                + "".join(f"prefetch_items(call.job.p{at}, {stride}, i, count); " for at, stride in arrays)
                + "}"
                for side, arrays in self.prefetched.items()
            ),
        ]

    def _wrappers(self, name: str, source: render_c.Source, routine: ir.Routine, entry: Entry) -> str:
        types, (_, returns, parameters) = self.recipe.types, entry
        sides = _STREAMED_SIDES.get(name, ())
        names = ["i" if sides and not at else f"operand{at}" for at in range(len(parameters))]
        declared, passed = ["const Call& call"], []
        for kind, each in zip(parameters, names, strict=True):
            declared.append(f"const {kind}& {each}")
            passed += members(each, types[kind].parts) if kind in types else [each]
        results = {f"result{at}": c_type(part.machine) for at, part in enumerate(routine.returned)}
        # After a failure an operator gives back its left operand, which at least is a value it has seen before.
        stand_in = "" if returns == "void" else "operand0" if parameters[:1] == (returns,) else "{}"
        before = "".join(f"{kind} {each}; " for each, kind in results.items())

        def wrapper(more: list[str], pointers: dict[int, str], defers: bool = False) -> str:
            """One that defers leaves a failure for its caller to report. With no branch, its loads overlap others."""
            job = [pointers.get(at, member) for at, member in enumerate(members("call.job", self.kind.parts))]
            call = f"{source.names[routine]}({', '.join([*job, *passed, *(f'&{each}' for each in results)])})"
            noted = "failed = failed ? failed : failure" if defers else "report(call.launch, failure)"
            failed, more = f"{{ {noted}; return {stand_in}; }}", [*more, *["int& failed"] * defers]
            body = f"if (int failure = {call}) {failed}" if routine.can_fail else f"{call};"
            after = "" if returns == "void" else f" return {{{', '.join(results)}}};"
            return f"INLINE {returns} {name}({', '.join(declared + more)}) {{ {before}{body}{after} }}"

        cells = [each for each in self.vectored if each.is_output in sides]
        in_memory = {each.member: each.in_memory for each in cells}
        if not sides:
            return wrapper([], in_memory)
        registers = ["int k", *(("Inputs& inputs", "Outputs& outputs")[side] for side in sides)]
        forms = [(registers[:0], in_memory), (registers, {each.member: each.in_register for each in cells})]
        ways = (False, True) if name == "load" else (False,)
        return "\n".join(wrapper(more, pointers, defers) for more, pointers in forms for defers in ways)
