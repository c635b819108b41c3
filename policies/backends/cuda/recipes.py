"""For each primitive: its kernel's files, and the types and functions that those expect the glue to define."""

from typing import Any, NamedTuple

from ...compiler.types import BOOL, INT32, INT64, NONE, Tuple, Type, map_scalars, strong
from ...execution.c_entries import FOLD_ENTRIES, Entry
from ...execution.jobs import JobInfo
from ...operands.analysis import element_of
from .jobs import MergePass
from .tuning import Shape

INDEX = "int64_t"
_SINGLES: dict[str, Type] = {"Flag": BOOL, "Small": INT32, "Large": INT64}
_LOOKING_BACK = ("slots", "warp", "look_back", "prefetch")


class Recipe(NamedTuple):
    files: tuple[str, ...]
    types: dict[str, Type]
    entries: dict[str, Entry]
    held: Type | None = None
    """What a tile holds in shared memory."""
    flags: tuple[tuple[str, int], ...] = ()
    shape: Shape | None = None
    """Where the job decides it. Such a job also says, in its last field, how many `blocks` it takes."""


def _right_shift(job: Any) -> Any:
    return job.right_shift


def _tile_start(job: Any, tile: int, size: int) -> int:
    return tile * size


def _item_of(job: Any, judged: Any) -> Any:
    return judged[1]


def recipe_for(info: JobInfo) -> Recipe:
    """A job's class may give its own `recipe(info)`."""
    recipe: Recipe = getattr(
        info.type.cls, "recipe", _folding if "fold" in info.type.cls.field_names else recipe_without_fold
    )(info)
    return recipe._replace(types=_SINGLES | recipe.types)


def _folding(info: JobInfo) -> Recipe:
    job: Any = info.type.cls
    value = info.fold_type("accumulator")
    types = {"Value": value, "Carry": info.fold_type("carry")}
    entries = {**FOLD_ENTRIES, "load": Entry(job.load, "Value", (INDEX,))}
    if info.primitive == "reduce":
        commutes = info.type.field("fold").field("commutes").value
        return Recipe(("slots", "warp", "stretch", info.primitive), types, entries, None, (("COMMUTES", commutes),))
    if info.primitive in ("scan_runs", "reduce_runs"):
        return _within_runs(info, types)
    if info.primitive == "reduce_segments":
        return _segments(job, types, entries)
    if info.primitive == "fold_tables":
        return _tables(info, types)
    if info.primitive == "scan":
        entries["store"] = Entry(job.store, "void", (INDEX, "Value"))
        flags = (("EXCLUSIVE", info.type.field("exclusive").value),)
        return Recipe((*_LOOKING_BACK, "tile", "one_run", "scan"), types, entries, value, flags)
    item = info.selected_type
    entries |= {
        "load": Entry(job.load, "Judged", (INDEX,)),
        "item_of": Entry(_item_of, "Item", ("Judged",)),
        "first_position": Entry(job.first_position, "Large"),
        "keep": Entry(job.keep, "void", (INDEX, "Item")),
        "drop": Entry(job.drop, "void", (INDEX, "Item")),
    }
    types |= {"Item": item, "Judged": Tuple((BOOL, item))}
    flags = (("KEEPS_DROPPED", info.keeps_dropped),)
    return Recipe((*_LOOKING_BACK, "select"), types, entries, item, flags)


def _segments(job: Any, types: dict[str, Type], entries: dict[str, Entry]) -> Recipe:
    entries |= {
        "offset": Entry(job.offset, "Large", (INDEX,)),
        "cut": Entry(job.cut, "Cut", (INDEX,)),
        "emit": Entry(job.put, "void", (INDEX, "Carry")),
        "emit_empty": Entry(job.put_empty, "void", (INDEX,)),
        "refuse": Entry(job.refuse, "void"),
    }
    files = (*_LOOKING_BACK, "tile", "reduce_segments")
    return Recipe(files, types | {"Cut": Tuple((INT64,) * 2)}, entries, types["Value"])


def _tables(info: JobInfo, types: dict[str, Type]) -> Recipe:
    job: Any = info.type.cls
    entries = {
        **FOLD_ENTRIES,
        "load": Entry(job.load, "Indexed", (INDEX,)),
        "item_of": Entry(_item_of, "Value", ("Indexed",)),
        "extent_of": Entry(job.extent_of, "Extent", (INDEX,)),
        "row_for": Entry(job.row_for, "Row", (INDEX, INDEX)),
        "emit": Entry(job.put, "void", (INDEX, INDEX, "Carry")),
    }
    types |= {"Indexed": Tuple((INT64, types["Value"])), "Extent": Tuple((INT64,) * 2), "Row": Tuple((INT64,) * 3)}
    (bits, has_copies), has_opening = (info.type.field(name).value for name in ("shared", "seeded"))
    flags = (("CELL_BITS", bits), ("HAS_COPIES", has_copies), ("HAS_OPENING", has_opening))
    return Recipe(("slots", "warp", "fold_tables"), types, entries, types["Carry"], flags)


def _within_runs(info: JobInfo, types: dict[str, Type]) -> Recipe:
    job: Any = info.type.cls
    value, key = types["Value"], strong(element_of(info.type.field("keys")))
    assert isinstance(value, Tuple)
    entries = {
        **FOLD_ENTRIES,
        "load": Entry(job.load, "Item", (INDEX,)),
        "key": Entry(job.key, "Key", (INDEX,)),
        "key_at": Entry(job.key_at, "Key", (INDEX,)),
        "differ": Entry(job.starts_run, "Flag", ("Key", "Key")),
        "first_head": Entry(job.first_head, "Large", (INDEX,)),
        "next_head": Entry(job.next_head, "Large", (INDEX,)),
        "extend": Entry(job.extend, "Item", ("Item", "Item")),
        "opened": Entry(job.opened, "Item", ("Item",)),
        "counted": Entry(job.counted, "Value", (INDEX, "Item")),
        "item_of": Entry(_item_of, "Item", ("Value",)),
    }
    flags = [("BY_KEYS", info.type.field("differ") is not NONE)]
    if info.primitive == "scan_runs":
        entries |= {"initial": Entry(job.initial, "Item"), "store": Entry(job.store, "void", (INDEX, "Item"))}
        flags.append(("EXCLUSIVE", info.type.field("exclusive").value))
    else:
        entries["emit_key"] = Entry(job.put_key, "void", (INDEX, "Key"))
        entries["emit_total"] = Entry(job.put_total, "void", (INDEX, "Item"))
    files = (*_LOOKING_BACK, "tile", "runs", "scan" if info.primitive == "scan_runs" else "reduce_runs")
    return Recipe(files, types | {"Item": value.items[1], "Key": key}, entries, value.items[1], tuple(flags))


def recipe_without_fold(info: JobInfo) -> Recipe:
    job: Any = info.type.cls
    if info.primitive == "for_each":
        return Recipe(("for_each",), {}, {"run": Entry(job.run, "void", (INDEX,))})
    if info.primitive == "find_first":
        return Recipe(("slots", "find_first"), {}, {"load": Entry(job.load, "Flag", (INDEX,))})
    if info.primitive == "tally":
        entries = {
            "load": Entry(job.load, "Bins", (INDEX,)),
            "add": Entry(job.add, "void", (INDEX, INDEX)),
            "shared_bin_count": Entry(job.shared_bin_count, "Large"),
        }
        bins = map_scalars(element_of(info.type.field("source")), lambda _: INT32)
        return Recipe(("slots", "tally"), {"Bins": bins}, entries)
    item = strong(element_of(info.type.field("source" if "source" in job.field_names else "left")))
    entries = {"emit": Entry(job.put, "void", (INDEX, "Item"))}
    if info.primitive == "rank_sort":
        entries |= {
            "element_at": Entry(job.element_at, "Item", (INDEX,)),
            "key_of": Entry(job.key_of, "Key", ("Item",)),
        }
        return Recipe(("rank_sort",), {"Item": item, "Key": info.type.field("key_type").value}, entries)
    if info.primitive == "radix_pass":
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
    if info.primitive == "merge":
        entries["from_right"] = Entry(job.from_right, "Item", (INDEX,))
        entries["right_shift"] = Entry(_right_shift, "Large")
        entries["tile_start"] = Entry(_tile_start, "Large", (INDEX, INDEX))
        entries["bounds"] = Entry(job.bounds, "Bounds", (INDEX,))
    types = {"Item": item, "Bounds": Tuple((INT64,) * 3)}
    files = ("slots", "tile_merge", *["tile_sort"] * (info.primitive != "merge"), info.primitive)
    return Recipe(files, types, entries, item, (("HAS_ONE_INPUT", issubclass(job, MergePass)),))
