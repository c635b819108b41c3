"""LLVM text to machine code for this processor, and machine code into the process."""

import ctypes
import functools
import hashlib
import itertools
import sys
from typing import TYPE_CHECKING, Any

import llvmlite

from ...compiler.cache import cached
from ...compiler.ir import Routine, failures_of
from ...execution.queue import Binary
from ...support.forks import compiling
from ...support.lazy import LazyModule
from .linking import link

if TYPE_CHECKING:
    from .vector_math import variants
else:  # A run with a warm cache does not need it.
    variants = LazyModule(f"{__package__}.vector_math.variants")

_PLACEHOLDER = "pydpl_kernel"
_LEGACY_INLINING = 250
"""Clang's threshold at -O3. With none the legacy pipeline has no inliner at all."""
_MOST_INLINED_CALLS = 8
"""Of one function of vector math. A fold has dozens of copies of a user's function, and would be slow to compile."""


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _ask_for_target() -> tuple[Any, ...]:
    llvm = _llvm()
    return llvm.llvm_version_info, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _processor() -> list[Any] | None:
    """What the system says of an x86 processor, and what NumPy has found, which differs under an emulator."""
    try:
        with open("/proc/cpuinfo") as description:
            first = list(itertools.takewhile(str.strip, description))
        core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
        found = core.__cpu_features__
    except (OSError, KeyError, AttributeError):
        return None
    said = [line for line in first if line.startswith(("vendor_id", "cpu family", "model", "flags"))]
    return [*said, found] if any(line.startswith("flags") for line in said) else None


@functools.cache
def target() -> tuple[Any, ...]:
    """Return all that machine code depends on besides its source. With a warm cache this does not load LLVM."""
    if (processor := _processor()) is None:
        return _ask_for_target()
    return cached(("target", llvmlite.__version__, processor), _ask_for_target)


def _new_machine() -> Any:
    _, processor, features = target()
    family = _llvm().Target.from_default_triple()
    # By default a JIT's code loads a 64-bit address for every constant, which slows vector math by up to a third.
    model = {"codemodel": "small", "reloc": "pic"} if family.name == "x86-64" else {}
    return family.create_target_machine(processor, features, opt=2, jit=True, **model)


_machine = functools.cache(_new_machine)


def has_feature(name: str) -> bool:
    """Whether kernels are compiled for a processor with this extension, as LLVM names it."""
    return f"+{name}" in target()[2].split(",")


def _parsed(text: str) -> Any:
    module = _llvm().parse_assembly(text)
    module.triple, module.data_layout = _machine().triple, str(_machine().target_data)
    module.verify()
    return module


def optimise(text: str) -> Any:
    module = _parsed(text)
    _run_passes(module, only_inline=False)
    return module


def _run_passes(module: Any, *, only_inline: bool) -> None:
    llvm = _llvm()
    if not hasattr(llvm, "create_pass_builder"):
        return _run_legacy_passes(module, only_inline)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    passes = llvm.create_pass_builder(_machine(), options)
    manager = llvm.create_new_module_pass_manager() if only_inline else passes.getModulePassManager()
    if only_inline:
        manager.add_always_inliner_pass()
        manager.add_global_dead_code_eliminate_pass()
    manager.run(module, passes)
    # llvmlite never frees a manager, which would leak about 100 KiB for each kernel.
    llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(manager)
    manager.detach()


def _run_legacy_passes(module: Any, only_inline: bool) -> None:
    """For llvmlite before 0.44, which numba-dpex holds in place."""
    passes = _llvm().create_module_pass_manager()
    if only_inline:
        passes.add_always_inliner_pass()
        passes.add_global_dce_pass()
    else:
        builder = _llvm().create_pass_manager_builder()
        builder.opt_level, builder.inlining_threshold = 3, _LEGACY_INLINING
        builder.loop_vectorize = builder.slp_vectorize = True
        _machine().add_analysis_passes(passes)
        builder.populate(passes)
    passes.run(module)


@functools.cache
def _definition(variant: "variants.Variant") -> str:
    def define() -> str:
        return str(optimise(variants.VariantModule(variant, has_feature("avx512f")).render(variant.symbol, 0)))

    return cached(("vector math", target(), variant), define)


def _define_variants(module: Any) -> None:
    """Give an optimised kernel the vector math that it calls."""
    for variant, calls in variants.called_in(str(module)).items():
        module.link_in(_parsed(_definition(variant)))
        function = module.get_function(variant.symbol)
        function.linkage = "internal"
        if calls <= _MOST_INLINED_CALLS:
            function.add_function_attribute("alwaysinline")
    module.get_global_variable(variants.LIST).linkage = "internal"
    _run_passes(module, only_inline=True)


def compile_entry(entry: Routine, passed_directly: int) -> Binary:
    # Vector math needs a fused multiply-add, which every 64-bit Arm processor has.
    has_fma = has_feature("fma") or _machine().triple.startswith(("aarch64", "arm64"))
    source = variants.KernelModule(entry, has_fma)
    text = source.render(_PLACEHOLDER, passed_directly)
    # All kernels are loaded side by side, so each needs a name of its own.
    symbol = f"{_PLACEHOLDER}_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    module = optimise(text.replace(_PLACEHOLDER, symbol))
    if source.declared:
        _define_variants(module)
    return Binary((symbol, _machine().emit_object(module)), failures_of([entry]))


@functools.cache
def _engine() -> Any:
    engine = _llvm().create_mcjit_compiler(_llvm().parse_assembly(""), _new_machine())
    # Never disposed of: threads may be inside its code while the interpreter exits.
    engine.close = lambda: None
    return engine


@functools.cache
def _linked_by_llvm(symbol: str, code: bytes) -> int:
    _engine().add_object_file(_llvm().ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return int(_engine().get_function_address(symbol))


def load(binary: Binary) -> tuple[int, Any]:
    """Return the address of a binary's function, and what keeps it loaded."""
    symbol, code = binary.code
    with compiling:
        return link(code, symbol) or (_linked_by_llvm(symbol, code), None)


def load_for_good(binary: Binary) -> int:
    """For code that threads may be inside while the interpreter exits."""
    address, memory = load(binary)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    return address
