"""Passes small arrays to a function and back, since a routine takes and returns only scalars.

The homes that its arguments view go with them, as further arguments. They are numbered anew, so that one routine serves
all its callers. The result has the homes that the routine has changed, and the new ones that it returns views of.
"""

from collections.abc import Callable, Collection, Mapping

from . import arrays
from .builder import Builder, compose, index
from .heap import ALIASES, Formula, Held, homes_in, map_locals
from .ir import Value
from .promotion import join
from .types import Aliases, Composite, Local


class Returned(Composite):
    """A result, what is known of aliases, and the contents of `homes`."""

    homes: tuple[str, ...]
    changed: tuple[str, ...]


def _renamed(value: Value, change: Callable[[Local], Local]) -> Value:
    return Value(map_locals(value.type, change), value.parts)


def lend(builder: Builder, arguments: Mapping[str, Value]) -> tuple[dict[str, Value], dict[str, str]]:
    """Return the arguments with their homes, and the caller's name for each of those."""
    heap = builder.heap
    names = {home: f"@{number}" for number, home in enumerate(heap.reachable(each.type for each in arguments.values()))}
    passed = {**arguments, **{name: heap.variables[home] for home, name in names.items()}}
    passed = {
        name: _renamed(value, lambda each: Local(names[each.home], *each.fields[1:])) for name, value in passed.items()
    }
    passed[ALIASES] = heap.aliases_as({name: [home] for home, name in names.items()})
    return passed, {name: home for home, name in names.items()}


def hand_back(builder: Builder, result: Value, lent: Collection[str]) -> Value:
    """At a routine's end."""
    heap = builder.heap
    changed = [home for home in lent if home in heap.changed]
    contents = {home: heap.variables[home] for home in changed if not heap.variables[home].type.is_in_memory}
    made = [home for home in heap.reachable([result.type]) if home not in lent]
    for home in made:
        held = heap.variables[home]
        if isinstance(held.type, Held) and held.type.is_in_memory:  # That ends with the routine.
            rows = [heap.read(home, index(position)).parts for position in range(held.type.count)]
            held = Value(Held(held.type.element, held.type.count, False), tuple(part for row in rows for part in row))
        contents[home] = held
    aliases = heap.aliases_as({home: [home] for home in (*lent, *made)})
    if not contents and not changed and aliases.type is Aliases():
        return result
    return compose(Returned((), tuple(contents), tuple(changed)), [result, aliases, *contents.values()])


def take_back(builder: Builder, returned: Value, lent: Mapping[str, str]) -> Value:
    """In its caller."""
    heap, prefix = builder.heap, builder.heap.new_home()

    def named(home: str) -> str:
        return lent.get(home) or prefix + home

    def adopted(array: Local) -> Local:
        home = named(array.home)
        return Local(home, join(array.element, heap.plan(home).element), *array.fields[2:])

    if not isinstance(returned.type, Returned):
        return _renamed(returned, adopted)
    result, aliases, *contents = returned.items
    for home in returned.type.changed:
        heap.note_changed(lent[home])
    for home, held in zip(map(named, returned.type.homes), contents, strict=True):
        _install(builder, home, _renamed(held, adopted))
    for one, other in aliases.type.twins:
        if one not in lent:
            heap.note_copied(named(one), [named(other) if isinstance(other, str) else other])
    heap.relate(stale=map(named, aliases.type.stale))
    return _renamed(result, adopted)


def _install(builder: Builder, home: str, held: Value) -> None:
    heap, kind = builder.heap, held.type
    if not isinstance(kind, Formula):
        elements = arrays.split(kind.element, held.parts, kind.count)
        heap.hold(home, join(kind.element, heap.plan(home).element), kind.count, elements)
    elif heap.plan(home).is_eager:
        arrays.tabulate(builder, held.items[1].parts, held.items[0], home=home)
    else:
        heap.variables[home] = held


def has_homes(values: Collection[Value]) -> bool:
    return any(homes_in(each.type) for each in values)
