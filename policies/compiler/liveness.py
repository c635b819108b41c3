"""Which of a routine's parameters its results and its effects need."""

import functools

from .ir import Operand, Routine

_EFFECTS = ("store", "atomic", "require", "fail", "put")


def needed_parameters(root: Routine) -> frozenset[int]:
    """It errs towards more: a routine that does anything needs the conditions of all its branches."""

    @functools.cache
    def has_effects(routine: Routine) -> bool:
        return any(
            has_effects(each.detail) if each.operation == "call" else each.operation in _EFFECTS
            for each in routine.instructions()
        )

    @functools.cache
    def needed(routine: Routine, results: tuple[bool, ...]) -> frozenset[int]:
        if not any(results) and not has_effects(routine):
            return frozenset()
        live, count, backwards = set[Operand](), -1, [*routine.instructions()][::-1]
        while len(live) > count:
            count = len(live)
            for operation, made, operands, detail in backwards:
                if operation == "call":
                    live.update(operands[at] for at in needed(detail, tuple(each in live for each in made)))
                elif operation == "return":
                    live.update(each for each, is_needed in zip(operands, results, strict=True) if is_needed)
                elif not made or operation in _EFFECTS or not live.isdisjoint(made):
                    live.update(operands)
        return frozenset(at for at, each in enumerate(routine.parameters) if each in live)

    return needed(root, (True,) * len(root.returned))
