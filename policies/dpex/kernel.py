"""Makes a numba-dpex kernel around a routine of pydpl's typed IR, and has numba-dpex compile it to SPIR-V.

The kernel is not made from the user's function, because Numba would give that its own types, which are not NumPy 2's.
The routine is linked into the kernel as LLVM IR instead, and an intrinsic calls it.
"""

from typing import Any

from ..compiler.ir import Routine, failures_of
from ..queue import Binary
from .render import SpirModule

_ROUTINE = "pydpl_routine"
PACKED_AT = 64


def compile_entry(entry: Routine) -> Binary:
    import numba_dpex as dpex
    from numba import types
    from numba_dpex.core.types.kernel_api.index_space_ids import NdItemType

    run_routine = _intrinsic(SpirModule(entry).render(_ROUTINE, 1, "alwaysinline"))

    def run_items(work_item: Any, mailbox: Any, items: int) -> None:
        item = work_item.get_global_id(0)
        if item < items:
            failure = run_routine(mailbox, item)
            if failure != 0:
                mailbox[0] = failure

    signature = types.void(NdItemType(1), dpex.USMNdArray(1, "C", types.int32, "shared"), types.int64)
    module = dpex.kernel(run_items).get_compile_result(signature).kernel_device_ir_module
    return Binary((module.kernel_name, module.kernel_bitcode), failures_of([entry]))


def _intrinsic(text: str) -> Any:
    import llvmlite.binding as llvm
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        library = context.codegen().create_library(_ROUTINE)
        library.add_llvm_module(module)
        context.active_code_library.add_linking_library(library)
        mailbox, item = arguments
        words = context.make_array(signature.args[0])(context, builder, mailbox).data
        packed = builder.gep(builder.bitcast(words, ir.IntType(8).as_pointer(1)), [item.type(PACKED_AT)])
        routine = ir.Function(builder.module, ir.FunctionType(ir.IntType(32), [packed.type, item.type]), _ROUTINE)
        return builder.call(routine, [packed, item])

    def run_routine(typing_context: Any, mailbox: Any, item: Any) -> Any:
        return types.int32(mailbox, types.int64), call

    return intrinsic(target="spirv")(run_routine)
