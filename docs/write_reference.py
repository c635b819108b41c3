"""Writes docs/reference.md from the docstrings. Run it after changing one: python docs/write_reference.py"""

import inspect
import re
from collections import ChainMap
from pathlib import Path
from typing import NamedTuple

import pydpl as dpl
from pydpl import stl
from pydpl.algorithms import (
    expanding,
    extremes,
    finding,
    folds,
    grouping,
    histograms,
    maps,
    moves,
    ragged,
    replacing,
    runs,
    selecting,
    sorted_ranges,
    sorting,
    windows,
)

PAGE = Path(__file__).with_name("reference.md")

OPENING = """<!-- Written by docs/write_reference.py from the docstrings. Edit those, and run it. -->

# Reference

This page lists every public name. Each entry is also what `help` shows. [Algorithms](algorithms.md) has the rules that
all the algorithms share, for results, order, accumulators and axes. In a cost, n is the number of elements.
"""

PUBLIC_NAMES = {
    getattr(namespace, name): prefix + name
    for namespace, prefix in [(dpl, ""), (dpl.views, "views."), (dpl.atomic, "atomic."), (dpl.random, "random.")]
    for name in namespace.__all__
    if callable(getattr(namespace, name))
}


class Section(NamedTuple):
    title: str
    introduction: str
    members: list


def defined_in(module):
    """Return its public functions and classes, in the order of the source."""
    own = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
    return [each for each in own if callable(each) and each in PUBLIC_NAMES]


def family(title, module, *others):
    return Section(title, described(module, module), [*defined_in(module), *others])


def sections():
    return [
        family("Visit and map", maps),
        family("Replace", replacing),
        family("Move", moves),
        family("Reduce and scan", folds),
        family("Find and test", finding),
        family("Extremes and order", extremes),
        family("Select and partition", selecting),
        family("Sorts", sorting),
        family("Sorted ranges", sorted_ranges),
        family("Runs and keys", runs),
        family("Folds by index", grouping),
        family("Expand and join", expanding),
        family("Sliding windows", windows),
        family("Ragged arrays", ragged),
        family("Histograms", histograms),
        family("Views", dpl.views),
        family("Atomics", dpl.atomic),
        family("Random numbers", dpl.random, dpl.shuffle),
        Section(
            "Policies and devices",
            "`dpl.seq`, `dpl.unseq`, `dpl.par`, `dpl.par_unseq` and `dpl.auto` are ready-made [policies](policies.md).",
            [dpl.Policy, dpl.device_policy, dpl.devices, dpl.Device, dpl.NowaitPolicy, dpl.Future, dpl.record],
        ),
        Section(
            "Arrays and memory",
            "[Data](data.md) and [Data movement](data-movement.md) explain these.",
            [dpl.asarray, dpl.empty, dpl.zeros, dpl.Array, dpl.make_direct_iterator, dpl.route, dpl.trace, dpl.Trace],
        ),
        Section(
            "Distributed arrays",
            "[Distributed arrays](distributed.md) explains these.",
            [dpl.distributed_policy, dpl.mpi_policy, dpl.from_segments, dpl.DistributedArray],
        ),
        Section(
            "Errors",
            "Bad arguments raise `TypeError`, `ValueError` or `IndexError`, and exhausted memory raises `MemoryError`.",
            [dpl.Error, dpl.CompileError, dpl.AccessError, dpl.DeviceError],
        ),
    ]


def parameters(function):
    """Return the signature as a call would spell it, without annotations."""
    signature = inspect.signature(getattr(function, "lower", function))  # An atomic is compiled by `lower`.
    given = [each for each in signature.parameters.values() if each.name not in ("builder", "self")]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", re.sub(r"<built-in function (\w+)>", r"operator.\1", text))


def described(thing, module):
    """Return a docstring as Markdown. Its example names functions as a user would, not as their module does."""
    prose, prompt, example = inspect.getdoc(thing).partition(">>>")
    names = {each.__name__: f"dpl.{name}" for each, name in PUBLIC_NAMES.items() if imports(module, each)}
    example = re.sub(r"(?<![\w.])\w+(?=\()", lambda name: names.get(name[0], name[0]), example)
    return prose.strip() + (f"\n\n```pycon\n{prompt}{example}\n```" if example else "")


def imports(module, thing):
    return vars(module).get(thing.__name__) is thing


def one_line(thing):
    return " ".join((inspect.getdoc(thing) or "").partition(">>>")[0].split())


def link(title, text=None):
    anchor = re.sub(r"[.+]", "", title).lower().replace(" ", "-")
    return f"[{text or title}](#{anchor})"


def contents():
    yield "| Family | Names |\n|---|---|"
    for title, _, members in sections():
        yield f"| {link(title)} | {', '.join(link(PUBLIC_NAMES[each], each.__name__) for each in members)} |"
    yield f"| {link('The C++ form')} | everything in `pydpl.stl` |"


def attributes(kind):
    """Yield a list of a class's public methods and properties, but for those of a base that has its own entry."""
    bases = [each for each in kind.__mro__ if each is kind or each not in PUBLIC_NAMES]
    bare = [name for name in inspect.get_annotations(kind) if not name.startswith("_")]
    for name, member in ChainMap(*map(vars, bases)).items():
        if name.startswith("_") or not (inspect.isfunction(member) or isinstance(member, property)):
            continue
        spelling = name + (parameters(member) if inspect.isfunction(member) else "")
        if prose := one_line(member):
            yield f"- `{spelling}`: {prose}"
        else:
            bare.append(spelling)
    if bare:
        yield f"- It has {', '.join(f'`{each}`' for each in bare)}."


def entry(thing):
    yield f"### {PUBLIC_NAMES[thing]}"
    is_called = not inspect.isclass(thing) or thing is dpl.random.Generator  # Functions make the other classes.
    yield f"`dpl.{PUBLIC_NAMES[thing]}{parameters(thing) if is_called else ''}`"
    yield described(thing, inspect.getmodule(thing))
    if inspect.isclass(thing) and (listed := "\n".join(attributes(thing))):
        yield listed


def cpp_form():
    yield "## The C++ form\n\n[Porting](porting.md#from-onedpl) says how it differs from C++ and from the above.\n"
    yield "| In `pydpl.stl` | |\n|---|---|"
    for name in stl.__all__:
        thing = getattr(stl, name)
        prose = one_line(thing) if name == thing.__name__ else f"Another name for `{thing.__name__}`."
        yield f"| `{name}{'' if inspect.isclass(thing) else parameters(thing)}` | {prose} |"


def page():
    parts = [OPENING.strip(), "\n".join(contents())]
    for title, introduction, members in sections():
        parts += [f"## {title}", introduction, *(part for each in members for part in entry(each))]
    return "\n\n".join([*parts, "\n".join(cpp_form())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
