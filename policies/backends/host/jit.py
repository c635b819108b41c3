"""LLVM text to machine code for this processor, and machine code into the process."""

import ctypes
import functools
import hashlib
import itertools
import sys
from typing import Any

import llvmlite

from ...compiler.cache import cached
from ...compiler.ir import Routine, failures_of
from ...execution.queue import Binary
from ...support.forks import compiling
from .linking import link

_PLACEHOLDER = "pydpl_kernel"
_LEGACY_INLINING = 250
"""Clang's threshold at -O3. With none the legacy pipeline has no inliner at all."""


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
    return _llvm().Target.from_default_triple().create_target_machine(processor, features, opt=2, jit=True)


_machine = functools.cache(_new_machine)


def optimise(text: str) -> Any:
    llvm = _llvm()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = _machine().triple, str(_machine().target_data)
    module.verify()
    (_run_passes if hasattr(llvm, "create_pass_builder") else _run_legacy_passes)(llvm, module)
    return module


def _run_passes(llvm: Any, module: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    passes = llvm.create_pass_builder(_machine(), options)
    manager = passes.getModulePassManager()
    manager.run(module, passes)
    # llvmlite never frees a manager, which would leak about 100 KiB for each kernel.
    llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(manager)
    manager.detach()


def _run_legacy_passes(llvm: Any, module: Any) -> None:
    """For llvmlite before 0.44, which numba-dpex holds in place."""
    builder, passes = llvm.create_pass_manager_builder(), llvm.create_module_pass_manager()
    builder.opt_level, builder.inlining_threshold = 3, _LEGACY_INLINING
    builder.loop_vectorize = builder.slp_vectorize = True
    _machine().add_analysis_passes(passes)
    builder.populate(passes)
    passes.run(module)


def compile_entry(entry: Routine, passed_directly: int) -> Binary:
    from ...compiler import render_llvm

    text = render_llvm.render(entry, _PLACEHOLDER, passed_directly)
    # All kernels are loaded side by side, so each needs a name of its own.
    symbol = f"{_PLACEHOLDER}_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    code = _machine().emit_object(optimise(text.replace(_PLACEHOLDER, symbol)))
    return Binary((symbol, code), failures_of([entry]))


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
