"""Rounds to the 16-bit floats with the GPU's own instructions. The library's arithmetic takes several times as long."""

from ...compiler import render_c
from ...compiler.ir import Instruction
from ...compiler.library import bfloats, halves

_SHORTCUTS = {
    halves.round_to_half: (530, "{ .reg .b16 h; cvt.rn.f16.f32 h, %1; cvt.f32.f16 %0, h; }"),
    bfloats.round_to_half: (800, "{ .reg .b32 pair; cvt.rn.bf16x2.f32 pair, %1, 0f00000000; mov.b32 %0, pair; }"),
}
"""By the function that it stands for: the oldest architecture that has it, and PTX from a float to a float."""


class Source(render_c.Source):
    def _statement(self, instruction: Instruction) -> str:
        operation, results, operands, callee = instruction
        plain = super()._statement(instruction)
        if operation != "call" or not operands or not callee.origin or callee.origin[0] not in _SHORTCUTS:
            return plain
        (oldest, ptx), result, given = _SHORTCUTS[callee.origin[0]], results[0].name, self._value(operands[0])
        # The instructions drop the sign of a NaN.
        short = f'asm("{ptx}" : "=f"({result}) : "f"({given})); {result} = copysignf({result}, {given});'
        return f"\n#if __CUDA_ARCH__ >= {oldest}\n  {short}\n#else\n  {plain}\n#endif"
