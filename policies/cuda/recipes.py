"""For each primitive: its kernel's files, and the types and functions that those expect the glue to define."""

from typing import Any, NamedTuple

from ..analysis import element_of
from ..compiler.types import BOOL, INT32, INT64, NONE, Tuple, Type, map_scalars, strong
from ..fold_entries import FOLD_ENTRIES, Entry
from ..jobs import Plan
from .jobs import MergePass

INDEX = "int64_t"
_SINGLES: dict[str, Type] = {"Flag": BOOL, "Small": INT32, "Large": INT64}
_LOOKING_BACK = ("slots", "warp", "look_back", "prefetch")


class Recipe(NamedTuple):
    files: tuple[str, ...]
    types: dict[str, Type]
    entries: dict[str, Entry]
    held: Type | None = None
    """What a tile holds in shared memory."""
    flags: tuple[tuple[str, bool], ...] = ()


def _right_shift(job: Any) -> Any:
    return job.right_shift


def _item_of(job: Any, judged: Any) -> Any:
    return judged[1]


def recipe_for(plan: Plan) -> Recipe:
    recipe = _folding(plan) if "fold" in plan.type.cls.field_names else _other(plan)
    return recipe._replace(types=_SINGLES | recipe.types)


def _folding(plan: Plan) -> Recipe:
    job: Any = plan.type.cls
    value = plan.fold_type("accumulator")
    types = {"Value": value, "Carry": plan.fold_type("carry")}
    entries = {**FOLD_ENTRIES, "load": Entry(job.load, "Value", (INDEX,))}
    if plan.primitive == "reduce_rows":
        entries["length_of_rows"] = Entry(job.length_of_rows, "Large")
        entries["emit"] = Entry(job.put, "void", (INDEX, "Value"))
    if plan.primitive in ("reduce", "reduce_rows"):
        commutes = plan.type.field("fold").field("commutes").value
        return Recipe(("slots", "warp", "stretch", plan.primitive), types, entries, None, (("COMMUTES", commutes),))
    if plan.primitive in ("scan_runs", "reduce_runs"):
        return _within_runs(plan, types)
    if plan.primitive == "fold_segments":
        assert isinstance(value, Tuple)
        entries |= {
            "load": Entry(job.load, "Item", (INDEX,)),
            "paired": Entry(job.paired, "Value", (INDEX, "Item")),
            "start_of": Entry(job.start_of, "Large", (INDEX,)),
            "segment_at": Entry(job.segment_at, "Large", (INDEX, INDEX)),
            "emit": Entry(job.put, "void", (INDEX, "Value")),
        }
        types["Item"] = value.items[1]
        return Recipe((*_LOOKING_BACK, "tile", "fold_segments"), types, entries, types["Item"])
    if plan.primitive == "scan":
        entries["store"] = Entry(job.store, "void", (INDEX, "Value"))
        flags = (("EXCLUSIVE", plan.type.field("exclusive").value),)
        return Recipe((*_LOOKING_BACK, "tile", "one_run", "scan"), types, entries, value, flags)
    item = plan.selected_type
    entries |= {
        "load": Entry(job.load, "Judged", (INDEX,)),
        "item_of": Entry(_item_of, "Item", ("Judged",)),
        "first_position": Entry(job.first_position, "Large"),
        "keep": Entry(job.keep, "void", (INDEX, "Item")),
        "drop": Entry(job.drop, "void", (INDEX, "Item")),
    }
    types |= {"Item": item, "Judged": Tuple((BOOL, item))}
    flags = (("KEEPS_DROPPED", plan.keeps_dropped),)
    return Recipe((*_LOOKING_BACK, "select"), types, entries, item, flags)


def _within_runs(plan: Plan, types: dict[str, Type]) -> Recipe:
    job: Any = plan.type.cls
    value, key = types["Value"], strong(element_of(plan.type.field("keys")))
    assert isinstance(value, Tuple)
    entries = {
        **FOLD_ENTRIES,
        "load": Entry(job.load, "Item", (INDEX,)),
        "key": Entry(job.key, "Key", (INDEX,)),
        "key_at": Entry(job.key_at, "Key", (INDEX,)),
        "differ": Entry(job.starts_run, "Flag", ("Key", "Key")),
        "length_of_runs": Entry(job.length_of_runs, "Large"),
        "extend": Entry(job.extend, "Item", ("Item", "Item")),
        "opened": Entry(job.opened, "Item", ("Item",)),
        "counted": Entry(job.counted, "Value", (INDEX, "Item")),
        "item_of": Entry(_item_of, "Item", ("Value",)),
    }
    flags = [("BY_KEYS", plan.type.field("differ") is not NONE)]
    if plan.primitive == "scan_runs":
        entries |= {"initial": Entry(job.initial, "Item"), "store": Entry(job.store, "void", (INDEX, "Item"))}
        flags.append(("EXCLUSIVE", plan.type.field("exclusive").value))
    else:
        entries["emit_key"] = Entry(job.put_key, "void", (INDEX, "Key"))
        entries["emit_total"] = Entry(job.put_total, "void", (INDEX, "Item"))
    files = (*_LOOKING_BACK, "tile", "runs", "scan" if plan.primitive == "scan_runs" else "reduce_runs")
    return Recipe(files, types | {"Item": value.items[1], "Key": key}, entries, value.items[1], tuple(flags))


def _other(plan: Plan) -> Recipe:
    job: Any = plan.type.cls
    if plan.primitive == "for_each":
        return Recipe(("for_each",), {}, {"run": Entry(job.run, "void", (INDEX,))})
    if plan.primitive == "find_first":
        return Recipe(("slots", "find_first"), {}, {"load": Entry(job.load, "Flag", (INDEX,))})
    if plan.primitive == "tally":
        entries = {
            "load": Entry(job.load, "Bins", (INDEX,)),
            "add": Entry(job.add, "void", (INDEX, INDEX)),
            "shared_bin_count": Entry(job.shared_bin_count, "Large"),
        }
        bins = map_scalars(element_of(plan.type.field("source")), lambda _: INT32)
        return Recipe(("slots", "tally"), {"Bins": bins}, entries)
    item = strong(element_of(plan.type.field("source" if plan.primitive == "radix_pass" else "left")))
    entries = {"emit": Entry(job.put, "void", (INDEX, "Item"))}
    if plan.primitive == "radix_pass":
        entries |= {
            "element_at": Entry(job.element_at, "Item", (INDEX,)),
            "digit_of": Entry(job.digit_of, "Small", ("Item",)),
            "count_of": Entry(job.count_of, "Large", (INDEX,)),
        }
        return Recipe(("slots", "prefetch", "radix_pass"), {"Item": item}, entries, item)
    entries |= {
        "from_left": Entry(job.from_left, "Item", (INDEX,)),
        "before": Entry(job.before, "Flag", ("Item", "Item")),
        "refuse": Entry(job.refuse, "void"),
    }
    if plan.primitive == "merge":
        entries["from_right"] = Entry(job.from_right, "Item", (INDEX,))
        entries["right_shift"] = Entry(_right_shift, "Large")
        entries["bounds"] = Entry(job.bounds, "Bounds", (INDEX,))
    types = {"Item": item, "Bounds": Tuple((INT64,) * 3)}
    return Recipe(("slots", "tile_merge", plan.primitive), types, entries, item, (("HAS_ONE_INPUT", job is MergePass),))
