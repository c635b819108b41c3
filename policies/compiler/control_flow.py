"""The order of a routine's blocks, and its loops. Each loop has one way in, through its first block."""

from collections.abc import Collection, Iterable

from .ir import Routine


class ControlFlow:
    def __init__(self, routine: Routine) -> None:
        self.successors: list[tuple[int, ...]] = [
            block[-1].detail if block and block[-1].operation in ("jump", "branch") else () for block in routine.blocks
        ]
        self.order = self._reverse_postorder()
        """Each block comes after all that lead to it, except by repeating a loop."""
        self._predecessors: dict[int, list[int]] = {block: [] for block in self.order}
        for block in self.order:
            for target in self.successors[block]:
                self._predecessors[target].append(block)
        rank = {block: position for position, block in enumerate(self.order)}
        self.loops: dict[int, set[int]] = {}
        """The blocks of each loop, by its first."""
        for first, sources in self._predecessors.items():
            if repeating := [block for block in sources if rank[block] >= rank[first]]:
                self.loops[first] = self.leading_to(repeating, first, rank)

    def _reverse_postorder(self) -> list[int]:
        finished, seen, path = [], {0}, [0]
        while path:
            following = next((each for each in self.successors[path[-1]] if each not in seen), None)
            if following is None:
                finished.append(path.pop())
            else:
                seen.add(following)
                path.append(following)
        return finished[::-1]

    def leading_to(self, ends: Iterable[int], first: int, among: Collection[int]) -> set[int]:
        """Return `ends`, and the blocks `among` these from which one is reached without coming to `first` again."""
        found, pending = set(), list(ends)
        while pending:
            if (block := pending.pop()) not in found and block in among:
                found.add(block)
                pending += self._predecessors[block] if block != first else ()
        return found

    def exits(self, first: int) -> set[int]:
        """Return the blocks that a loop is left for."""
        return {target for block in self.loops[first] for target in self.successors[block]} - self.loops[first]
