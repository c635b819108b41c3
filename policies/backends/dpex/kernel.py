"""Makes a numba-dpex kernel around a routine of pydpl's typed IR, and has numba-dpex compile it to SPIR-V.

The kernel is not made from the user's function, because Numba would give that its own types, which are not NumPy 2's.
The routine is linked into the kernel as LLVM IR instead, and an intrinsic calls it.
"""

import ctypes
import functools
from typing import Any

from ...compiler.ir import Routine, failures_of
from ...execution.queue import Binary
from ...support.errors import CompileError
from .render import SpirModule

_ROUTINE = "pydpl_routine"


@functools.cache
def target() -> tuple[Any, ...]:
    """Return all that the SPIR-V depends on besides its source."""
    import numba
    import numba_dpex as dpex

    return dpex.__version__, numba.__version__, dpex.config.DPEX_OPT, dpex.config.DEBUG


def compile_entry(entry: Routine, stops_early: bool) -> Binary:
    """`entry` takes what is packed at an address, then an integer of the launch and the number of its work-item.

    With `stops_early`, an item does nothing once another has failed or the call has been cancelled.
    """
    import numba_dpex as dpex
    from numba import types
    from numba_dpex.core.exceptions import InternalError
    from numba_dpex.core.types.kernel_api.index_space_ids import NdItemType

    run_routine = _intrinsic_for(SpirModule(entry).render(_ROUTINE, 2, "alwaysinline"))

    def run_item(item: Any, packed: int, status: Any, step: int) -> None:
        if stops_early and status[0] != 0:
            return
        failure = run_routine(packed, step, item.get_global_id(0))
        if failure != 0:
            status[0] = failure

    signature = types.void(NdItemType(1), types.uint64, dpex.USMNdArray(1, "C", types.int32, "host"), types.int64)
    try:
        module = dpex.kernel(run_item).get_compile_result(signature).kernel_device_ir_module
    except InternalError as error:
        raise CompileError(f"numba-dpex could not compile the kernel. Leave `compiler` out. It says: {error}") from None
    return Binary((module.kernel_name, module.kernel_bitcode), failures_of([entry]))


def flattened_status(memory: Any) -> list[Any]:
    """Return the kernel arguments that numba-dpex makes of `status`: size, item size, data, shape and stride."""
    size, item_size = ctypes.c_longlong(1), ctypes.c_longlong(4)
    return [size, item_size, memory, size, item_size]


def _intrinsic_for(text: str) -> Any:
    import llvmlite.binding as llvm
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic

    def link_and_call(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        library = context.codegen().create_library(_ROUTINE)
        library.add_llvm_module(module)
        context.active_code_library.add_linking_library(library)
        passed = [builder.inttoptr(arguments[0], ir.IntType(8).as_pointer(addrspace=1)), *arguments[1:]]
        routine = ir.Function(builder.module, ir.FunctionType(ir.IntType(32), [each.type for each in passed]), _ROUTINE)
        return builder.call(routine, passed)

    def run_routine(typing_context: Any, packed: Any, step: Any, item: Any) -> Any:
        return types.int32(types.uint64, types.int64, types.int64), link_and_call

    return intrinsic(target="spirv")(run_routine)
